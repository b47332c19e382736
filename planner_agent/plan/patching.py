"""What a reply's lines come to, beyond what each says alone: a plan's earlier results, and a whole patch."""

from collections.abc import Sequence

from planner_agent.errors import PlanError
from planner_agent.plan.code import names_in
from planner_agent.plan.dag import Patch
from planner_agent.plan.lines import with_dependants
from planner_agent.plan.names import NOT_BEGUN, Names, helpers_of, is_bare_call
from planner_agent.plan.subtask import Subtask

_UNFINISHED = ("pending", "running", "waiting")


def recalled(subtasks: Sequence[Subtask], answer: str | None, names: Names) -> list[Subtask]:
    """A subtask for each result of an earlier turn that the lines use and do not define."""
    used = [*(name for subtask in subtasks for name in subtask.needs), *(names_in(answer) if answer else ())]
    return [
        Subtask(id=name, task="From an earlier turn", recall=names.before.earlier_turns[name])
        for name in dict.fromkeys(used)
        if name in names.before.earlier_turns
        and not any(name in each for each in (names.written, names.planned, names.inputs))
    ]


def completed(patch: Patch, names: Names, acting: set[str]) -> Patch:
    """The patch, with what follows from it. `acting` are those of its subtasks that may have effects."""
    planned, statuses = names.planned, names.before.statuses
    if both := sorted(names.corrected.intersection(patch.keep)):
        raise PlanError(f"The patch keeps {both[0]} and also writes it again. To make both calls, name the new one.")
    if unclear := sorted(names.in_question - {*patch.keep, *patch.drop, *names.written}):
        raise PlanError(
            f"{unclear[0]} still waits, and the patch adds a call like it. "
            f"Write `{unclear[0]} = ...` to replace it, or keep({unclear[0]}) to make both calls."
        )

    def whole_lines(ids: list[str]) -> list[str]:
        known = (id for id in ids if id in planned)
        return list(dict.fromkeys([*ids, *(helper for id in known for helper in helpers_of(id, planned))]))

    written = {subtask.id: subtask for subtask in patch.add}
    helpers = [id for id in whole_lines(list(written)) if id not in written or _is_helper(id, written)]
    # A helper that is only written out again with its line stays as it is, or the line's finished items would not.
    unchanged = {id for id in helpers if statuses.get(id) == "done" and _is_copy(written.get(id), planned.get(id))}
    add = [subtask for subtask in patch.add if subtask.id not in unchanged]
    needed = {name for subtask in (planned | written).values() for name in subtask.needs}
    left_over = [id for id in helpers if id not in written and (id not in needed or statuses.get(id) != "done")]
    drop = list(dict.fromkeys([*whole_lines(patch.drop), *left_over]))
    begun = {id for id in planned if statuses.get(id) not in NOT_BEGUN}
    drop = with_dependants(patch.model_copy(update={"drop": drop}), names.before.plan, staying=begun).drop
    drop = [id for id in drop if id not in written or id in patch.drop]

    changed = {*drop, *written}
    again = names.before.plan.descendants(*(id for id in (*(each.id for each in add), *patch.redo) if id in planned))
    placed = acting | {id for id in written if _stands_for_checks(planned.get(id), planned)}
    add = [_in_its_place(each, names, changed, {*again, *patch.redo}) if each.id in placed else each for each in add]
    keep = [id for id in whole_lines(patch.keep) if (id not in written and id not in drop) or id in patch.keep]
    redo = [id for id in whole_lines(patch.redo) if id not in drop or id in patch.redo]
    return Patch(add=add, drop=drop, redo=redo, keep=keep, answer=patch.answer)


def _is_copy(new: Subtask | None, old: Subtask | None) -> bool:
    """It may lack the edges that came from the lines above it."""
    if new is None or old is None or not set(new.depends_on) <= set(old.depends_on):
        return False
    return new.model_copy(update={"depends_on": old.depends_on}) == old


def _stands_for_checks(subtask: Subtask | None, planned: dict[str, Subtask]) -> bool:
    """Whether it is a check through which the effects below it wait for earlier checks."""
    if subtask is None or subtask.check is None:
        return False
    return any(id in planned and planned[id].check is not None for id in subtask.depends_on)


def _is_helper(id: str, written: dict[str, Subtask]) -> bool:
    owner = id.rpartition("__")[0]
    return owner in written and id in helpers_of(owner, written)


def _in_its_place(subtask: Subtask, names: Names, changed: set[str], again: set[str]) -> Subtask:
    """An effect still waits for what the plan has above it, though the patch does not write that out.

    That is each check that is yet to be judged, or to be judged `again`, and for a call with no name, those before it.
    """
    old = names.planned.get(subtask.id)
    waited_for = old.depends_on if old else []
    keeps_order = is_bare_call(subtask.id, subtask.id.rpartition("_")[0])
    waits = []
    for id, above in names.planned.items():
        if id == subtask.id:
            break
        status = names.before.statuses.get(id)
        is_open = id in again or status in _UNFINISHED
        is_check = above.check is not None
        still_holds = id in waited_for and (is_check or keeps_order) and (is_open or status == "done")
        if id not in changed and (still_holds or (is_check and is_open)):
            waits.append(id)
    depends_on = list(dict.fromkeys([*subtask.depends_on, *waits]))
    is_as_before = set(depends_on) == set(waited_for)  # in another order it would be other work
    return subtask.model_copy(update={"depends_on": waited_for if is_as_before else depends_on})
