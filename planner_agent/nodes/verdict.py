"""How a run has ended, and why."""

from planner_agent.results import InDoubt, RunStatus, SubtaskResult, by_id
from planner_agent.scheduling.machine import SchedulerState
from planner_agent.text import arguments_text, preview, storable

_MOST_EXPLAINED, _MOST_NAMED = 5, 10


def verdict(state: SchedulerState, in_doubt: list[InDoubt]) -> tuple[RunStatus, str]:
    lines = _unmet(state)
    for doubt in in_doubt:
        lines.append(
            f"In doubt: {doubt.call.name}({arguments_text(doubt.call.args)}) may or may not have taken effect."
        )
    lines += [f"Missing: {gap}" for gap in state.gaps]
    if not (lines or state.halted):
        return "done", "The plan was carried out."
    results = by_id(state.results().values()).values()
    gave_something = state.plans and any(result.status in ("done", "contradicted") for result in results)
    reason = "\n".join([*lines, *dict.fromkeys(state.notes)])
    return "partial" if gave_something else "failed", storable(reason)


def _unmet(state: SchedulerState) -> list[str]:
    """The root causes are explained, and the subtasks that they kept from running are only named."""
    unmet = state.unmet()
    causes = [result for result in unmet if result.status in ("failed", "contradicted")] or unmet
    explained = [result for result in causes if result.error not in state.notes][:_MOST_EXPLAINED]
    lines = list(map(_explain, explained))
    explained_ids = {result.id for result in explained}
    if rest := [result.id for result in unmet if result.id not in explained_ids]:
        more = f" and {len(rest) - _MOST_NAMED} more" if len(rest) > _MOST_NAMED else ""
        lines.append(f"Not done: {', '.join(rest[:_MOST_NAMED])}{more}.")
    return lines


def _explain(result: SubtaskResult) -> str:
    what = "failed" if result.status == "failed" else f"was {result.status}"
    return f"Subtask {result.id!r} {what}: {preview(result.error, 600)}"
