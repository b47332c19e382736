"""Getting a plan or a revision past a person."""

import re
from collections.abc import Callable, Coroutine, Mapping
from contextlib import suppress
from dataclasses import dataclass, replace
from itertools import count
from typing import Any, TypeVar

from pydantic import ValidationError

from planner_agent.errors import PlanError
from planner_agent.plan import Patch, Plan
from planner_agent.plan.dag import Source
from planner_agent.plan.exact import with_objects_of
from planner_agent.plan.names import Before
from planner_agent.plan.parsing import reading_of, source_of_text
from planner_agent.plan.printing import patch_text
from planner_agent.plan.writing import write, write_subtask
from planner_agent.roles.given import bound, check_calls, with_plans_opened
from planner_agent.roles.lines import Written
from planner_agent.roles.repair import Feedback
from planner_agent.runtime.review import decide
from planner_agent.runtime.run import CallContext
from planner_agent.storage.codec import digest
from planner_agent.storage.records import Key
from planner_agent.text import as_text, describe_error, jsonable
from planner_agent.workers.registry import WorkerRegistry

Proposal = TypeVar("Proposal", Plan, Patch)
_LAST_LINE = re.compile(r"\n(end|report)$")


class Rejected(Exception):
    """A person turned the proposal down and gave nothing to go on."""


@dataclass(frozen=True)
class Editing:
    """A proposal as the text that a person reads, and back."""

    registry: WorkerRegistry
    inputs: Mapping[str, Any]
    before: Before
    written: Callable[[], str] = str
    """Gives the lines that the present proposal was read from."""

    def text_of(self, proposal: Plan | Patch) -> str:
        """Of a plan, only the lines, since its goal and its parameters cannot be changed here."""
        return self._with_calls(proposal) or patch_text(
            _as_patch(proposal), self.registry.vocabulary, self.inputs, self.before
        )

    def opened(self, proposal: Plan | Patch) -> str:
        """The subtasks that will run, where the text shows only the call of a saved plan."""
        if not self._with_calls(proposal):
            return ""
        lines = (write_subtask(each, self.registry.all_tools.aliases) for each in _as_patch(proposal).add)
        return "\n".join(["\n\nWith its saved plans opened, that is:", *lines])

    def _with_calls(self, proposal: Plan | Patch) -> str | None:
        """The lines as they were written, if they call a saved plan. Once opened, its arguments are hard to edit."""
        if not any(map(self.registry.calls_plan, _as_patch(proposal).add)):
            return None
        text = _LAST_LINE.sub("", self.written().strip()) + "\n"
        with suppress(PlanError):
            if digest(_as_patch(self._read(proposal, source_of_text(text)))) == digest(_as_patch(proposal)):
                return text
        return None

    def from_text(self, proposal: Plan | Patch, text: Any) -> Plan | Patch:
        if not isinstance(text, str):
            raise PlanError(f"`text` must be a string, not {type(text).__name__}.")
        source = source_of_text(text)
        if source.text.strip() == self.text_of(proposal).strip():
            return proposal
        return self._read(proposal, source)

    def _read(self, proposal: Plan | Patch, source: Source) -> Plan | Patch:
        reading = reading_of(source, self.registry.vocabulary, self.inputs, self.before)
        originals = {each.id: each for each in (proposal.subtasks if isinstance(proposal, Plan) else proposal.add)}
        reading.subtasks = [with_objects_of(originals.get(each.id, each), each) for each in reading.subtasks]
        check_calls(reading, self.registry)
        if isinstance(proposal, Plan):
            return Plan(**{**dict(proposal), "subtasks": reading.with_recalled(), "answer": reading.template})
        return reading.patch()

    def from_json(self, proposal: Plan | Patch, shown: dict[str, Any], given: dict[str, Any]) -> Plan | Patch:
        """An object was shown as its description. In a subtask that was left alone, it is still the object."""
        field = "subtasks" if isinstance(proposal, Plan) else "add"
        originals = {
            as_text(spec): subtask for spec, subtask in zip(shown.get(field, ()), getattr(proposal, field), strict=True)
        }
        if isinstance(specs := given.get(field), list):
            given = {**given, field: [originals.get(as_text(spec), spec) for spec in specs]}
        if isinstance(proposal, Plan):
            return bound(Plan.model_validate(given), self.registry, self.inputs)
        return with_plans_opened(Patch.model_validate(given), self.before.plan, self.registry, self.inputs)


def _as_patch(proposal: Plan | Patch) -> Patch:
    return Patch(add=proposal.subtasks, answer=proposal.answer) if isinstance(proposal, Plan) else proposal


async def reviewed(
    ctx: CallContext,
    place: Key,
    proposal: Proposal,
    editing: Editing,
    check: Callable[[Proposal], object],
    again: Callable[[int, Feedback], Coroutine[Any, Any, Proposal]] | None,
    shown: Callable[[Proposal], object] = lambda proposal: None,
) -> Proposal:
    """Put the proposal to a person until it is approved or validly edited. Raises `Paused` meanwhile."""
    name = "plan" if isinstance(proposal, Plan) else "revision"
    feedback: Feedback = []
    note, attempt = "", None
    for round in count():
        shown(proposal)
        args = jsonable(proposal.model_dump(exclude_defaults=True))
        text = editing.text_of(proposal)
        description = f"{note}Review this {name}:\n{text.rstrip()}{editing.opened(proposal)}"
        # After an invalid edit, `text` is that edit, so that the person's work is not lost.
        request = {"name": name, "args": args, "description": description, "text": attempt or text}
        config = {"action_name": name, "allowed_decisions": ["approve", "edit", "reject"]}
        (decision,) = decide(ctx, (*place, round), [request], [config])
        if decision["type"] == "approve":
            return proposal
        if decision["type"] == "reject":
            if not (again and decision.get("message")):
                raise Rejected(f"A person rejected the {name}. {decision.get('message', '')}".strip())
            feedback.append((write(proposal), f"A person rejected this: {decision['message']}\nWrite it again."))
            proposal, note, attempt = await again(round + 1, feedback), "", None
            continue
        given = decision["edited_action"]["args"]
        attempt = given["text"] if isinstance(given.get("text"), str) else None
        try:
            edited = (
                editing.from_text(proposal, given["text"])
                if "text" in given
                else editing.from_json(proposal, args, given)
            )
            assert isinstance(edited, type(proposal))
            check(edited)
            return edited
        except (PlanError, ValidationError) as error:
            note = f"That edit is invalid: {describe_error(error)}\n"
    raise AssertionError


async def reviewed_patch(
    ctx: CallContext,
    number: int | str,
    written: Written[Patch],
    editing: Editing,
    check: Callable[[Patch], object],
    write: Callable[[int, Feedback], Coroutine[Any, Any, Written[Patch]]],
) -> Written[Patch]:
    """As `reviewed`, for the revision of this number."""

    async def again(round: int, feedback: Feedback) -> Patch:
        nonlocal written
        written = await write(round, feedback)
        return written.value

    editing = replace(editing, written=lambda: "".join(written.exchange.messages[-1:]))
    final = await reviewed(ctx, ("revision", number), written.value, editing, check, again)
    return Written(final, replace(written.exchange, was_edited=final is not written.value))
