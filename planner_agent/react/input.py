"""What a worker is given."""

import json
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

from langchain_core.messages import BaseMessage, HumanMessage

from planner_agent import prompts
from planner_agent.citations import check_citations
from planner_agent.media import MARK
from planner_agent.plan import Subtask
from planner_agent.plan.refs import ITEM, Each, exprs_in
from planner_agent.plan.schemas import conform, json_schema
from planner_agent.plan.subtask import is_one_call
from planner_agent.prompts import extras
from planner_agent.prompts.evidence import RESULTS_CHARS, blocks, result_texts, shrunk
from planner_agent.results import Step, SubtaskResult
from planner_agent.text import as_text, is_plain, parse_json, shown_text


@dataclass(frozen=True)
class SubtaskInput:
    """One attempt at one subtask. It holds only data, so it can be sent to another process."""

    goal: str
    subtask: Subtask
    id: str
    """The subtask's id, or `id[0]` for a child of a fan-out."""
    item: Any = None
    needs: dict[str, SubtaskResult] = field(default_factory=dict)
    inputs: dict[str, Any] = field(default_factory=dict)
    today: str = ""
    preferences: list[str] = field(default_factory=list)
    attachments: list[dict[str, Any]] = field(default_factory=list)
    """Images and files that came with the goal."""
    steps: list[Step] = field(default_factory=list)
    """Steps to go on from; the last is a thought that a person edited."""
    reviewed: bool = False
    """Whether a person has approved the plan."""
    empty_replies: list[str] = field(default_factory=list)
    """The subtasks whose empty replies would reach its arguments, with nobody having seen them."""
    given: dict[str, Any] = field(default_factory=dict)
    """The values of the subtask's `given`."""
    earlier: str = ""
    """What the user and the agent said before the goal."""
    orders: str = ""
    """The system messages in the input."""
    already_made: list[str] = field(default_factory=list)
    """The calls with effects that earlier attempts at the subtask made, in words."""
    conversation: list[BaseMessage] | None = None
    """Set when the loop runs alone, where it takes the place of the brief."""
    earlier_media: list[dict[str, Any]] = field(default_factory=list)
    """The images and files that `earlier` marks."""
    upstream: list[SubtaskResult] = field(default_factory=list)
    """The results behind `needs`, if it may cite them."""
    legend: str = ""
    """What the tools whose replies it is shown say of them, unless it has those tools."""

    @property
    def evidence(self) -> list[SubtaskResult]:
        """What its citations may quote, besides its own calls."""
        return [*self.needs.values(), *self.upstream]

    @property
    def is_one_call(self) -> bool:
        """Whether the subtask is its seeded call, whose reply is the output."""
        return is_one_call(self.subtask) and not self.steps

    @property
    def may_only_judge(self) -> bool:
        """A person who approved one call has not approved whatever a worker might do after it."""
        return self.reviewed and self.is_one_call

    @property
    def must_be_exact(self) -> bool:
        """Whether the plan has its own way with a failed call, or computes it, so that no worker may improvise."""
        subtask = self.subtask
        has_code = any(code is not None for code in (subtask.until, subtask.fallback, subtask.when, subtask.where))
        return self.is_one_call and (has_code or isinstance(subtask.for_each, Each) or any(exprs_in(subtask.args)))

    @cached_property
    def values(self) -> dict[str, Any]:
        """What a `Ref` can name."""
        item = {} if self.subtask.for_each is None else {ITEM: self.item}
        return self.inputs | {id: self._value_of(result) for id, result in self.needs.items()} | item

    def _value_of(self, need: SubtaskResult) -> Any:
        """An error reply is kept as the output, in case a patch accepts it. `allow_partial` does without it."""
        return None if self.subtask.allow_partial and need.status == "failed" and not need.children else need.value

    @cached_property
    def sources(self) -> dict[str, str]:
        # A child of a fan-out has its item, so it is not shown the whole list.
        subtask = self.subtask
        hidden = {name for name in subtask.sources if not subtask.mentions(name)}
        needs = list(self.needs.values())
        if subtask.given or subtask.ask:  # it is shown what the plan has picked out, and not the whole of that
            hidden |= set(subtask.reads)
            needs = [need for need in needs if need.id in subtask.depends_on]
        texts = {name: shown_text(self.inputs[name]) for name in self.inputs if name not in hidden}
        texts |= result_texts(needs) | {name: shown_text(value) for name, value in self.given.items()}
        for need in self.needs.values():  # a reference passes the artifact, but an image is in the content
            if need.artifact is not None and any(value is need.artifact for value in self.given.values()):
                content = shown_text(need.output)
                if MARK.search(content):
                    texts[f"shown by {need.id}"] = content
        return texts

    def holders(self, steps: Sequence[Step] = ()) -> Iterator[Any]:
        """The values that may hold the images and files which its prompt marks, after these steps."""
        yield from (step.observation for step in reversed(steps))
        yield from (self.given, self.item, self.earlier_media)
        yield from (need.output for need in self.needs.values())
        yield from (child.item for need in self.needs.values() for child in need.children)
        yield from (getattr(message, "artifact", None) for message in self.conversation or ())
        for name in self.inputs:  # on Temporal, reading one fetches it
            if name in self.sources and MARK.search(self.sources[name][0:RESULTS_CHARS]):
                yield self.inputs[name]

    @cached_property
    def opening(self) -> list[BaseMessage]:
        return self.conversation or [HumanMessage(self.brief(readable=True))]

    def typed(self, output: Any, steps: Sequence[Step] | None) -> Any:
        """`output` as the subtask's `output_schema`, its citations checked against `steps`. Raises ValueError."""
        if not (schema := self.subtask.output_schema):
            return as_asked(output, self.subtask.task) if self.subtask.ask else output
        value = conform(parse_json(output) if isinstance(output, str) else output, schema)
        if steps is not None:
            check_citations(value, self.evidence, (step for step in steps if step.outcome == "ok"))
        return value

    def brief(self, scale: float = 1, readable: bool = False) -> str:
        """All of it in words. With `readable`, a text that is cut says how to read the rest."""
        subtask = self.subtask
        lines = [f"Your subtask: {subtask.task}"]
        if subtask.for_each is not None and not subtask.given:
            lines.append(f"Item: {shown_text(self.item)}")
        if subtask.assumes:
            lines.append(f"Assumption to check: {subtask.assumes}")
        if subtask.output_schema:
            schema = as_text(json_schema(subtask.output_schema))
            lines.append(f"Give the result as JSON that fits this schema: {schema}")
        if subtask.final:
            lines.append(prompts.FINAL)
        has_objects = not all(map(is_plain, self.values.values()))
        return prompts.join(
            prompts.section("Standing orders", self.orders),
            prompts.section("Said earlier", self.earlier),
            extras.goal_text(self.goal, self.today, self.preferences),
            shrunk(self.legend, scale),
            blocks(self.sources, scale, readable),
            prompts.OBJECTS if has_objects and not subtask.ask else None,
            prompts.section(prompts.ALREADY_MADE, "\n".join(self.already_made)),
            "\n".join(lines),
        )


def as_asked(reply: str, task: str) -> Any:
    """Code goes on from the reply to an `ask`. Digits stay text unless it asks for JSON, since "1.10" may be a name."""
    with suppress(ValueError):
        if "json" in task.lower():
            return json.loads(reply)
    with suppress(ValueError):
        if reply.lstrip().startswith(("{", "[", "```")) or reply.strip() in ("true", "false", "null"):
            return parse_json(reply)
    return reply
