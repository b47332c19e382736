"""What the answer of an unfinished run ends with: its reason, for a user who has not seen the plan's names."""

from collections import Counter
from collections.abc import Mapping

from planner_agent.plan import Plan
from planner_agent.plan.subtask import is_one_call
from planner_agent.results import SubtaskResult, leaves
from planner_agent.text import preview

NO_OTHER_WAY = "The re-planner found no other way."
NOT_DONE = "Not done: "
_OPENING = "Not finished. "


def failure_of(result: SubtaskResult) -> str:
    """As the reason has it."""
    return f"Subtask {result.id!r} failed: {preview(result.error, 600)}"


def notice(reason: str, plan: Plan, results: Mapping[str, SubtaskResult]) -> str:
    """A planned call goes by its tool, unless the plan has several lines with that tool."""
    lines_with = Counter(subtask.tool for subtask in plan.subtasks)
    tools = {each.id: each.tool for each in plan.subtasks if is_one_call(each) and lines_with[each.tool] == 1}
    for result in (results[id] for id in tools if id in results and _surely_failed(results[id])):
        reason = reason.replace(failure_of(result), f"{tools[result.id]} failed: {_message_of(result)}")
    lines = []
    for line in reason.split("\n"):
        if line.startswith(NOT_DONE):
            ids = line.removeprefix(NOT_DONE).removesuffix(".").split(", ")
            lines.append(f"{NOT_DONE}{', '.join(tools.get(id) or id for id in ids)}.")
        elif line != NO_OTHER_WAY:
            lines.append(line)
    return _OPENING + "\n".join(lines)


def without_notice(answer: str) -> str:
    said, found, _ = f"\n\n{answer}".rpartition(f"\n\n{_OPENING}")
    return said.strip() if found else answer


def _surely_failed(result: SubtaskResult) -> bool:
    steps = (step for leaf in leaves([result]) for step in leaf.steps)
    return result.status == "failed" and not any(step.outcome in ("in_doubt", "rejected") for step in steps)


def _message_of(result: SubtaskResult) -> str:
    match result.output:
        case {"error": str(message), **others} if not others:
            return preview(message, 600)
    return preview(result.error, 600)
