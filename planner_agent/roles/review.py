"""Getting a plan or a revision past a person."""

from collections.abc import Callable, Coroutine
from dataclasses import replace
from itertools import count
from typing import Any, TypeVar

from pydantic import ValidationError

from planner_agent.errors import PlanError
from planner_agent.plan import Patch, Plan
from planner_agent.plan.writing import write
from planner_agent.roles.lines import Written
from planner_agent.roles.repair import Feedback
from planner_agent.runtime.review import decide
from planner_agent.runtime.run import CallContext
from planner_agent.storage.records import Key
from planner_agent.text import as_text, describe_error, jsonable

Proposal = TypeVar("Proposal", Plan, Patch)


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
    ctx: CallContext,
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
        (decision,) = decide(ctx, (*place, round), [request], [config])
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


async def reviewed_patch(
    ctx: CallContext,
    number: int | str,
    written: Written[Patch],
    check: Callable[[Patch], object],
    write: Callable[[int, Feedback], Coroutine[Any, Any, Written[Patch]]],
) -> Written[Patch]:
    """As `reviewed`, for the revision of this number."""

    async def again(round: int, feedback: Feedback) -> Patch:
        nonlocal written
        written = await write(round, feedback)
        return written.value

    final = await reviewed(ctx, ("revision", number), written.value, check, again)
    return Written(final, replace(written.exchange, was_edited=final is not written.value))
