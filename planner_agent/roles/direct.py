"""The answer that a tool with `return_direct` gives, with no model call."""

from planner_agent.plan.dag import ends_of
from planner_agent.results import leaves
from planner_agent.roles.situation import Situation
from planner_agent.text import as_text


def direct_answer(situation: Situation) -> str | None:
    """None if there is no such reply, or if the plan has other results, which would go unsaid."""
    plan, replies = situation.plan, {}
    for subtask in plan.subtasks:
        results = leaves([situation.results[subtask.id]]) if subtask.id in situation.results else []
        steps = [step for result in results if result.status == "done" for step in result.steps if step.direct]
        if steps:
            replies[subtask.id] = "\n".join(as_text(step.observation) for step in steps)
    if not replies:
        return None
    unsaid = set(ends_of(plan)) - replies.keys() - plan.descendants(*replies)
    others = (subtask.id for subtask in plan.subtasks if subtask.id in unsaid and subtask.check is None)
    if any(situation.results[id].taken for id in others if id in situation.results):
        return None
    return "\n".join(replies.values())
