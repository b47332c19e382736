"""What a reply's lines come to, beyond what each says alone: a plan's earlier results, and a whole patch."""

from collections.abc import Sequence

from planner_agent.plan.code import names_in
from planner_agent.plan.dag import Patch
from planner_agent.plan.names import Names, helpers_of
from planner_agent.plan.subtask import Subtask

_NOT_BEGUN = ("pending", "skipped")


def recalled(subtasks: Sequence[Subtask], answer: str | None, names: Names) -> list[Subtask]:
    """A subtask for each result of an earlier turn that the lines use and do not define."""
    used = [*(name for subtask in subtasks for name in subtask.needs), *(names_in(answer) if answer else ())]
    return [
        Subtask(id=name, task="From an earlier turn", recall=name)
        for name in dict.fromkeys(used)
        if name in names.before.earlier_turns
        and not any(name in each for each in (names.written, names.planned, names.inputs))
    ]


def completed(patch: Patch, names: Names, acting: set[str]) -> Patch:
    """The patch, with what follows from it. `acting` are those of its subtasks that may have effects."""
    planned, statuses = names.planned, names.before.statuses

    def with_helpers(ids: list[str]) -> list[str]:
        known = (id for id in ids if id in planned)
        return list(dict.fromkeys([*ids, *(helper for id in known for helper in helpers_of(id, planned))]))

    written = {subtask.id: subtask for subtask in patch.add}
    helpers = [id for id in with_helpers(list(written)) if id not in written or _is_helper(id, written)]
    # A helper that is only written out again with its line stays as it is, or the line's finished items would not.
    unchanged = {id for id in helpers if statuses.get(id) == "done" and written.get(id) == planned[id]}
    add = [subtask for subtask in patch.add if subtask.id not in unchanged]
    needed = {name for subtask in (planned | written).values() for name in subtask.needs}
    left_over = [id for id in helpers if id not in written and (id not in needed or statuses.get(id) != "done")]
    drop = _with_waiting(list(dict.fromkeys([*with_helpers(patch.drop), *left_over])), names, written)
    drop = [id for id in drop if id not in written or id in patch.drop]

    add = [_after_open_checks(each, names, {*drop, *written}) if each.id in acting else each for each in add]
    keep = [id for id in with_helpers(patch.keep) if (id not in written and id not in drop) or id in patch.keep]
    return Patch(add=add, drop=drop, redo=with_helpers(patch.redo), keep=keep, answer=patch.answer)


def _is_helper(id: str, written: dict[str, Subtask]) -> bool:
    owner = id.rpartition("__")[0]
    return owner in written and id in helpers_of(owner, written)


def _with_waiting(dropped: list[str], names: Names, written: dict[str, Subtask]) -> list[str]:
    """What only waits for a dropped subtask goes with it."""
    gone = dict.fromkeys(dropped)
    for id, subtask in names.planned.items():
        is_waiting = id not in written and names.before.statuses.get(id) in _NOT_BEGUN
        if is_waiting and any(need in gone and need not in written for need in subtask.needs):
            gone[id] = None
    return list(gone)


def _after_open_checks(subtask: Subtask, names: Names, changed: set[str]) -> Subtask:
    """An effect waits for every check above it, also for one in the plan that has not been judged yet."""
    checks = []
    for id, above in names.planned.items():
        if id == subtask.id:
            break
        if above.check is not None and id not in changed and names.before.statuses.get(id) in ("pending", "running"):
            checks.append(id)
    return subtask.model_copy(update={"depends_on": list(dict.fromkeys([*subtask.depends_on, *checks]))})
