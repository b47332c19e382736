"""Getting a valid plan or patch out of a model, and past a person."""

from collections.abc import Callable, Collection, Coroutine
from itertools import count
from typing import Any, TypeVar

from langchain_core.messages import AIMessage, BaseMessage, HumanMessage
from pydantic import ValidationError

from planner_agent import prompts
from planner_agent.errors import PlanError
from planner_agent.models.model import Ask, Listener, Model
from planner_agent.models.reply import Reply
from planner_agent.plan import Patch, Plan
from planner_agent.plan.wire import Reader
from planner_agent.plan.writing import write
from planner_agent.runtime.journal import Key
from planner_agent.runtime.review import decide
from planner_agent.runtime.run import Site
from planner_agent.scheduling.team import Team
from planner_agent.text import as_text, describe_error, jsonable, preview

REPAIRS = 2
T = TypeVar("T")
Proposal = TypeVar("Proposal", Plan, Patch)
Feedback = list[tuple[str, str]]
"""What was written, and what was wrong with it."""


async def compose(
    site: Site,
    model: Model,
    role: str,
    place: Key,
    prompt: Callable[[float], list[BaseMessage]],
    feedback: Feedback,
    team: Team,
    inputs: Collection[str],
    build: Callable[[Reader], T],
    listener: Listener | None = None,
    grammar: str | None = None,
) -> T:
    """Ask until `build` accepts the reply, handing its exact errors back. Raises `PlanError` in the end."""

    def read(reply: Reply) -> T:
        if reply.refusal:
            raise PlanError(f"The model refused: {reply.refusal}")
        reader = team.reader(inputs)
        reader.feed(reply.text)
        if reply.cut and not reader.ended:
            raise PlanError("The reply was cut off at the limit on output. Make it shorter.")
        reader.close()
        return build(reader)

    def sound(reply: Reply) -> bool:
        try:
            read(reply)
        except PlanError:
            return False
        return True

    said = list(feedback)
    options = {"extra_body": {"grammar": grammar}} if grammar else {}

    def with_feedback(scale: float) -> list[BaseMessage]:
        return prompt(scale) + [m for wrote, fault in said for m in (AIMessage(wrote), HumanMessage(fault))]

    for attempt in count():
        ask = Ask(role, with_feedback, options=options, listener=listener, sound=sound)
        reply = await model.ask(site, (*place, attempt), ask)
        try:
            return read(reply)
        except PlanError as error:
            if attempt == REPAIRS or reply.refusal:
                raise PlanError(*error.problems, f"The {role} wrote: {preview(reply.text)}") from None
            said.append((preview(reply.text, 20_000) or "(nothing)", prompts.REPAIR.format(problems=error)))
        if listener:
            listener.restart()
    raise AssertionError


class Rejected(Exception):
    """A person turned the proposal down and gave nothing to go on."""


def _edited(proposal: Proposal, shown: dict[str, Any], given: dict[str, Any]) -> Proposal:
    """An object was shown as its description. In a subtask that was left alone, it is still the object."""
    field = "subtasks" if isinstance(proposal, Plan) else "add"
    originals = {
        as_text(spec): subtask for spec, subtask in zip(shown.get(field, ()), getattr(proposal, field), strict=True)
    }
    if isinstance(specs := given.get(field), list):
        given = {**given, field: [originals.get(as_text(spec), spec) for spec in specs]}
    return type(proposal).model_validate(given)


async def reviewed(
    site: Site,
    place: Key,
    proposal: Proposal,
    check: Callable[[Proposal], object],
    again: Callable[[int, Feedback], Coroutine[Any, Any, Proposal]] | None,
    shown: Callable[[Proposal], object] = lambda proposal: None,
) -> Proposal:
    """Put the proposal to a person until it is approved or validly edited. Raises `Paused` meanwhile."""
    name = "plan" if isinstance(proposal, Plan) else "revision"
    feedback: Feedback = []
    note = ""
    for round in count():
        shown(proposal)
        args = jsonable(proposal.model_dump(exclude_defaults=True))
        request = {"name": name, "args": args, "description": f"{note}Review this {name}:\n{write(proposal)}"}
        config = {"action_name": name, "allowed_decisions": ["approve", "edit", "reject"]}
        (decision,) = decide(site, (*place, round), [request], [config])
        if decision["type"] == "approve":
            return proposal
        if decision["type"] == "reject":
            if not (again and decision.get("message")):
                raise Rejected(f"A person rejected the {name}. {decision.get('message', '')}".strip())
            feedback.append((write(proposal), f"A person rejected this: {decision['message']}\nWrite it again."))
            proposal, note = await again(round + 1, feedback), ""
            continue
        try:
            edited = _edited(proposal, args, decision["edited_action"]["args"])
            check(edited)
            return edited
        except (PlanError, ValidationError) as error:
            note = f"That edit is invalid: {describe_error(error)}\n"
    raise AssertionError
