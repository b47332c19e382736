"""Commands: what the state machine asks of the driver."""

from dataclasses import dataclass
from typing import Any

from planner_agent.plan import Subtask
from planner_agent.results import Step, SubtaskResult


@dataclass(frozen=True)
class Start:
    """Run one attempt, and answer with a `Finished` of the same key."""

    key: str
    id: str
    line: str
    subtask: Subtask
    item: Any
    needs: dict[str, SubtaskResult]
    steps: list[Step]
    empty_replies: list[str]
    """The subtasks whose empty replies would reach its arguments, with nobody having seen them."""
    holes_in: str | None
    """A fan-out with failed items, which it, or a line that it rests on, would take for good ones."""


@dataclass(frozen=True)
class Cancel:
    key: str


@dataclass(frozen=True)
class Report:
    """A subtask has a new result."""

    result: SubtaskResult


Command = Start | Cancel | Report
