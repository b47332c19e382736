"""Questions for a person, in the shapes of LangChain's human-in-the-loop middleware."""

from collections.abc import Sequence
from itertools import islice
from typing import Any

from langchain_core.runnables import RunnableConfig
from langgraph.types import Interrupt

from planner_agent.compat.config import given_answers
from planner_agent.errors import PlannerError, SetupError
from planner_agent.questions import is_proposal, is_question, is_review, option_in
from planner_agent.runtime.config import saver_of
from planner_agent.runtime.run import CallContext
from planner_agent.storage.codec import digest
from planner_agent.storage.journal import Journal
from planner_agent.storage.records import Key
from planner_agent.text import arguments_text, preview


def decide(
    ctx: CallContext,
    place: Key,
    requests: Sequence[dict[str, Any]],
    configs: Sequence[dict[str, Any]],
    about: object = None,
) -> Any:
    """One decision for each request. Raises `Paused` until a person has made them.

    An answer holds only for what the question was `about`. If that has changed, the person is asked again.
    """
    value = {"action_requests": list(requests), "review_configs": list(configs), "subtask": ctx.subtask}
    id = digest(ctx.run.id, ctx.attempt, *place)
    if about is not None and not ctx.run.journal.has_answer(id):  # journal format 1 has answers under the bare id
        id = digest(id, about)
    return ctx.run.answer(Interrupt(value, id=id))["decisions"]


def need_checkpointer(ctx: CallContext) -> None:
    if not saver_of(ctx.config):
        raise SetupError(
            "Pausing for a person needs a checkpointer. Pass checkpointer=InMemorySaver() "
            'and invoke with config={"configurable": {"thread_id": "..."}}.'
        )


def by_interrupt(decisions: list[Any], questions: Sequence[Interrupt]) -> dict[str, Any] | None:
    """One list of decisions, shared out in order. None unless it has exactly one for each open action."""
    if not all(is_review(question.value) for question in questions):
        return None
    counts = {question.id: len(question.value["action_requests"]) for question in questions}
    if sum(counts.values()) != len(decisions):
        return None
    left = iter(decisions)
    return {id: {"decisions": list(islice(left, count))} for id, count in counts.items()}


def checked_answers(config: RunnableConfig, questions: Sequence[Interrupt]) -> dict[str, Any]:
    """The answers that the graph was resumed with. All are checked before any is used, so a mistake does no harm."""
    answers = given_answers(config, questions) if questions else {}
    for question in questions:
        if question.id in answers:
            _check(question.value, answers[question.id])
    return answers


def _decided(request: Any, answer: Any) -> list[tuple[dict[str, Any], dict[str, Any]]]:
    """Each action with its decision. The middleware may also ask about each call alone."""
    if is_review(request):
        pairs = zip(request["action_requests"], answer["decisions"], strict=False)
        return [(action if isinstance(action, dict) else {}, decision) for action, decision in pairs]
    if isinstance(request, dict) and request.get("type") == "tool_approval" and isinstance(answer, dict):
        return [(request, answer)]
    return []


def rejections_in(request: Any, answer: Any) -> list[str]:
    """What a person has rejected in this answer, in words."""
    decided = _decided(request, answer)
    return [rejection_text(action.get("name"), each) for action, each in decided if each.get("type") == "reject"]


def were_foreseen(journal: Journal) -> bool:
    """Whether people have done only what a plan can allow for: approve, or choose one of a question's options."""
    asked = (each for each in journal.paused_calls() if is_question(each.value) and journal.has_answer(each.id))
    chosen = {each.id for each in asked if option_in(journal.answer(each.id), each.value["options"]) is not None}
    return len(chosen) == sum(not _only_approves(answer) for answer in journal.answers())


def _only_approves(answer: Any) -> bool:
    decisions = answer.get("decisions") if isinstance(answer, dict) else None
    return isinstance(decisions, list) and all(each == {"type": "approve"} for each in decisions)


def changes_in(request: Any, answer: Any) -> list[str]:
    """What a person has done to calls, other than approve or reject them, in words."""
    changes = []
    for action, decision in _decided(request, answer):
        edited = decision.get("edited_action")
        if decision.get("type") == "respond":
            changes.append(
                f"A person answered in place of a call, which was not made: {preview(decision.get('message'), 300)}"
            )
        elif decision.get("type") == "edit" and isinstance(edited, dict) and not is_proposal(action):
            name = edited.get("name", action.get("name"))
            changes.append(f"A person changed a call to {name}({arguments_text(edited.get('args', {}))}).")
    return changes


def rejection_text(tool: object, decision: dict[str, Any]) -> str:
    return f"A person rejected the call to {tool}: {decision.get('message') or 'No reason was given.'}"


def _check(request: Any, answer: Any) -> None:
    if is_question(request) and not (isinstance(answer, str) and answer.strip()):
        raise PlannerError(f"Resume with the user's reply to {preview(request['question'], 200)!r}, as text.")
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
