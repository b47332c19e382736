"""What a worker is given."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

from langchain_core.messages import BaseMessage, HumanMessage

from planner_agent import prompts
from planner_agent.citations import check_citations
from planner_agent.plan import Subtask
from planner_agent.plan.refs import ITEM
from planner_agent.plan.schemas import conform, json_schema
from planner_agent.plan.subtask import is_one_call
from planner_agent.prompts import extras
from planner_agent.prompts.evidence import blocks, result_texts
from planner_agent.results import Step, SubtaskResult
from planner_agent.text import as_text, is_plain, parse_json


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
    replies: list[str] = field(default_factory=list)
    """Which of its `values` are a tool's reply as it came."""
    already_made: list[str] = field(default_factory=list)
    """The calls with effects that earlier attempts at the subtask made, in words."""
    conversation: list[BaseMessage] | None = None
    """Set when the loop runs alone, where it takes the place of the brief."""

    @property
    def is_one_call(self) -> bool:
        """Whether the subtask is its seeded call, whose reply is the output."""
        return is_one_call(self.subtask) and not self.steps

    @property
    def may_only_judge(self) -> bool:
        """A person who approved one call has not approved whatever a worker might do after it."""
        return self.reviewed and self.is_one_call

    @cached_property
    def values(self) -> dict[str, Any]:
        """What a `Ref` can name."""
        item = {} if self.subtask.for_each is None else {ITEM: self.item}
        return self.inputs | {id: result.value for id, result in self.needs.items()} | item

    @cached_property
    def sources(self) -> dict[str, str]:
        # A child of a fan-out has its item, so it is not shown the whole list.
        shown = [name for name in self.inputs if name != self.subtask.for_each or self.subtask.mentions(name)]
        return {name: as_text(self.inputs[name]) for name in shown} | result_texts(self.needs.values())

    @cached_property
    def opening(self) -> list[BaseMessage]:
        return self.conversation or [HumanMessage(self.brief(readable=True))]

    def typed(self, output: Any, steps: Sequence[Step] | None) -> Any:
        """`output` as the subtask's `output_schema`, its citations checked against `steps`. Raises ValueError."""
        if not (schema := self.subtask.output_schema):
            return output
        value = conform(parse_json(output) if isinstance(output, str) else output, schema)
        if steps is not None:
            earlier = [step for result in self.needs.values() for step in result.evidence]
            check_citations(value, [*earlier, *(step for step in steps if step.outcome == "ok")])
        return value

    def brief(self, scale: float = 1, readable: bool = False) -> str:
        """All of it in words. With `readable`, a text that is cut says how to read the rest."""
        subtask = self.subtask
        lines = [f"Your subtask: {subtask.task}"]
        if subtask.for_each is not None:
            lines.append(f"Item: {as_text(self.item)}")
        if subtask.assumes:
            lines.append(f"Assumption to check: {subtask.assumes}")
        if subtask.output_schema:
            schema = as_text(json_schema(subtask.output_schema))
            lines.append(f"Give the result as JSON that fits this schema: {schema}")
        if subtask.final:
            lines.append(prompts.FINAL)
        has_objects = not all(map(is_plain, self.values.values()))
        return prompts.join(
            extras.goal_text(self.goal, self.today, self.preferences),
            blocks(self.sources, scale, readable),
            prompts.OBJECTS if has_objects else None,
            prompts.section(prompts.ALREADY_MADE, "\n".join(self.already_made)),
            "\n".join(lines),
        )
