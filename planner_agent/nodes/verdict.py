"""How a run has ended, and why."""

from collections.abc import Collection, Mapping, Sequence

from planner_agent.conversation import Conversation
from planner_agent.notice import NOT_DONE, failure_of
from planner_agent.prompts.effects import SUPERSEDED, WORKED_AROUND
from planner_agent.prompts.planning import AS_ONE_TASK
from planner_agent.questions import QUESTION
from planner_agent.results import (
    Effect,
    InDoubt,
    Problem,
    RunStatus,
    SubtaskResult,
    by_id,
    is_steer,
    leaves,
    owner_of,
    was_made,
)
from planner_agent.roles.planner import is_only_a_template
from planner_agent.scheduling.machine import SchedulerState
from planner_agent.text import call_text, preview, storable

_CARRIED_OUT = "The plan was carried out."
_NO_CALL = "No tool was called."
_MOST_EXPLAINED, _MOST_NAMED = 5, 10


def verdict(state: SchedulerState, in_doubt: list[InDoubt], effects: list[Effect]) -> tuple[RunStatus, str]:
    """The status and the reason. If it is done, any lines after the first are things that the answer should say."""
    results = by_id(state.results().values())
    shortfalls = _left_for_later(state) + _unmet(state) + state.left_out
    shortfalls += [f"In doubt: {call_text(doubt.call)} may or may not have taken effect." for doubt in in_doubt]
    changes = [revision for revision in state.revisions if revision.patch]
    if changes and not state.plans[-1].subtasks and not is_users_word(changes[-1].problems, results):
        shortfalls.append("A re-plan dropped every subtask.")
    shortfalls += [f"Missing: {gap}" for gap in state.gaps]
    caveats = [result for result in results.values() if result.status == "done" and result.error]
    shortfalls += [f"Subtask {result.id!r}: {result.error}" for result in caveats[:_MOST_EXPLAINED]]

    remarks = _superseded(effects) + _called_off(state, results)
    remarks += [
        f"{WORKED_AROUND} {each.id!r}, where {preview(each.error, 600)}" for each in state.graph.worked_around()
    ]
    for each in state.graph.accepted_errors():
        remarks.append(f"{WORKED_AROUND} {each.id!r}, which failed: {preview(each.error, 600)}")
    for id, rejection in state.rejections.items():
        line = _rejected(id, rejection)
        if id in results and results[id].status == "done":  # in another way, which was approved where it had to be
            remarks.append(line)
        elif not any(preview(rejection, 600) in each for each in shortfalls):
            shortfalls.append(line)

    if not (shortfalls or state.halted):
        only_answers = state.plans and is_only_a_template(state.plans[-1]) and not effects
        return "done", storable("\n".join([_NO_CALL if only_answers else _CARRIED_OUT, *remarks]))
    gave_something = state.plans and any(result.status in ("done", "contradicted") for result in results.values())
    may_have_acted = in_doubt or any(map(was_made, effects))
    reason = "\n".join([*shortfalls, *remarks, *dict.fromkeys(state.notes)])
    return "partial" if gave_something or may_have_acted else "failed", storable(reason)


def left_out(state: SchedulerState, fault: str) -> list[str]:
    """What is undone and has no line in the plan. `fault` is what was wrong with the lines that were never run."""
    results = by_id(state.results().values())
    planned = {subtask.id for plan in state.plans[-1:] for subtask in plan.subtasks}
    dropped = [
        _rejected(id, rejection)
        for id, rejection in state.rejections.items()
        if id not in results or (owner_of(id) not in planned and results[id].status != "done")
    ]
    return [*state.left_out, *dropped, *([end_not_run(fault)] if fault else [])]


def end_not_run(fault: str) -> str:
    return f"The end of the plan could not be run. {preview(fault, 600)}"


def _rejected(id: str, rejection: str) -> str:
    return f"Subtask {id!r}: {preview(rejection, 600)}"


def _called_off(state: SchedulerState, results: Mapping[str, SubtaskResult]) -> list[str]:
    dropped = (id for revision in state.revisions if is_steer(revision.problems) for id in revision.patch.drop)
    ids = [id for id in dict.fromkeys(dropped) if id in results and results[id].status == "cancelled"]
    return [f"Left out at the user's request: {preview(', '.join(ids), 300)}."] if ids else []


def is_users_word(problems: Sequence[Problem], results: Mapping[str, SubtaskResult]) -> bool:
    """Whether nothing has gone wrong: the user has steered, or has replied with none of a question's options."""
    raised = [results.get(problem.subtask or "") for problem in problems]
    return is_steer(problems) or (bool(raised) and all(result and _is_reply(result) for result in raised))


def _is_reply(result: SubtaskResult) -> bool:
    call = result.steps[-1].call if result.steps else None
    return result.status == "contradicted" and call is not None and call.name == QUESTION


def after_no_plan(
    status: RunStatus,
    reason: str,
    said: Conversation,
    acting: Collection[str],
    results: Mapping[str, SubtaskResult],
    effects: list[Effect],
) -> tuple[RunStatus, str]:
    """The verdict where the goal ran as one task. A model that cannot plan may also claim work that it never did.

    `acting` are the tools with effects.
    """
    steps = [step for result in leaves(results.values()) for step in result.steps]
    tried = {each.call.name for each in steps if each.call} | {effect.call.name for effect in effects}
    worked = {step.call.name for step in steps if step.call and step.outcome == "ok"}
    worked |= {effect.call.name for effect in effects if was_made(effect)}
    missing = [name for name in said.meant_to_call or () if name not in worked and (name in acting or not worked)]
    if not missing and worked.isdisjoint(acting):  # a hint is only a guess, so any effect will do
        missing = said.hinted_at
    if not missing or status == "failed":
        return status, f"{reason if tried else reason.replace(_CARRIED_OUT, _NO_CALL, 1)}\n{AS_ONE_TASK}"
    lines = []
    if uncalled := [name for name in missing if name not in tried]:
        lines.append(f"These tools were never called: {_some(uncalled)}.")
    if failed := [name for name in missing if name in tried]:
        lines.append(f"These tools were called, but with no known success: {_some(failed)}.")
    rest = reason.removeprefix(_CARRIED_OUT).splitlines()
    return "partial", "\n".join(filter(None, [*lines, *rest, AS_ONE_TASK]))


def _superseded(effects: list[Effect]) -> list[str]:
    calls = [call_text(effect.call) for effect in effects if effect.superseded and was_made(effect)]
    if not calls:
        return []
    return [f"{SUPERSEDED}: {_some(calls)}."]


def _some(names: list[str]) -> str:
    more = f" and {len(names) - _MOST_NAMED} more" if len(names) > _MOST_NAMED else ""
    return ", ".join(names[:_MOST_NAMED]) + more


def _is_left(result: SubtaskResult, state: SchedulerState) -> bool:
    return result.status == "pending" and result.id in state.left_for_later


def _left_for_later(state: SchedulerState) -> list[str]:
    if not state.up_to:
        return []
    left = [result.id for result in state.graph.unmet() if _is_left(result, state)]
    rest = f"Not run yet: {_some(left)}." if left else "The answer has not been written."
    return [f"Stopped on request at {_some(state.up_to)}. {rest}"]


def _unmet(state: SchedulerState) -> list[str]:
    """The root causes are explained, and the subtasks that they kept from running are only named."""
    unmet = [result for result in state.graph.unmet() if not _is_left(result, state)]
    causes = [result for result in unmet if result.status in ("failed", "contradicted") or result.steps] or unmet
    explained = [result for result in causes if result.error not in state.notes][:_MOST_EXPLAINED]
    lines = list(map(_explain, explained))
    explained_ids = {result.id for result in explained}
    if rest := [result.id for result in unmet if result.id not in explained_ids]:
        lines.append(f"{NOT_DONE}{_some(rest)}.")
    return lines


def _explain(result: SubtaskResult) -> str:
    if _is_reply(result):
        return preview(result.error, 600)
    if result.status == "failed":
        return failure_of(result)
    return f"Subtask {result.id!r} was {result.status}: {preview(result.error, 600)}"
