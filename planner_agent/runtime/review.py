"""Questions for a person, in the shapes of LangChain's human-in-the-loop middleware."""

from collections.abc import Sequence
from typing import Any

from langchain_core.runnables import RunnableConfig
from langgraph.types import Interrupt

from planner_agent.errors import PlannerError, SetupError
from planner_agent.runtime import pregel
from planner_agent.runtime.codec import digest
from planner_agent.runtime.journal import Key
from planner_agent.runtime.run import Site


def decide(site: Site, place: Key, requests: Sequence[dict[str, Any]], configs: Sequence[dict[str, Any]]) -> Any:
    """One decision for each request. Raises `Paused` until a person has made them."""
    value = {"action_requests": list(requests), "review_configs": list(configs), "subtask": site.subtask}
    return site.run.answer(Interrupt(value, id=digest(site.run.id, site.key, *place)))["decisions"]


def need_checkpointer(site: Site) -> None:
    if not pregel.saver(site.config):
        raise SetupError(
            "Pausing for a person needs a checkpointer. Pass checkpointer=InMemorySaver() "
            'and invoke with config={"configurable": {"thread_id": "..."}}.'
        )


async def take_answers(site: Site, config: RunnableConfig, questions: Sequence[Interrupt]) -> None:
    """Save the answers that the graph was resumed with."""
    answers = pregel.given_answers(config, questions)
    fresh = [q for q in questions if q.id in answers and not site.run.answered(q)]
    for question in fresh:  # all are checked before any is saved, so a mistake can be put right
        _check(question.value, answers[question.id])
    for question in fresh:
        await site.run.journal.put(site.io, ("answer", question.id), answers[question.id])


def is_review(value: Any) -> bool:
    """Whether an interrupt's value asks for decisions."""
    return isinstance(value, dict) and {"action_requests", "review_configs"} <= value.keys()


def _check(request: Any, answer: Any) -> None:
    if not is_review(request):
        return
    configs = request["review_configs"]
    decisions = answer.get("decisions") if isinstance(answer, dict) else None
    if not isinstance(decisions, list) or len(decisions) != len(configs):
        raise PlannerError(
            f'Resume with {{"decisions": [...]}} holding {len(configs)} decision(s), such as {{"type": "approve"}}.'
        )
    for decision, config in zip(decisions, configs, strict=True):
        kind = decision.get("type") if isinstance(decision, dict) else None
        if kind not in config["allowed_decisions"]:
            allowed = ", ".join(config["allowed_decisions"])
            raise PlannerError(f"The decision's type on {config['action_name']!r} must be one of: {allowed}.")
        edited = decision.get("edited_action")
        if kind == "edit" and not (isinstance(edited, dict) and isinstance(edited.get("args"), dict)):
            raise PlannerError('An edit needs "edited_action": {"name": ..., "args": {...}}.')
        if kind == "respond" and "message" not in decision:
            raise PlannerError('A response needs a "message".')
