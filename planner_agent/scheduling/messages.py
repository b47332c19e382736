"""What goes into the state machine (facts, named for what happened) and what comes out (commands)."""

from dataclasses import dataclass, field
from typing import Any

from planner_agent.plan import Plan, Subtask
from planner_agent.results import Revision, Step, SubtaskResult


@dataclass(frozen=True)
class Drafted:
    """The planner has closed one subtask and is still writing."""

    subtask: Subtask


@dataclass(frozen=True)
class Planned:
    """The plan is whole. It supersedes the draft."""

    plan: Plan
    kept: dict[str, SubtaskResult] = field(default_factory=dict)
    """Results of an earlier run, which stand in for running these subtasks."""
    steps: dict[str, list[Step]] = field(default_factory=dict)
    """Steps from which these subtasks go on."""


@dataclass(frozen=True)
class Finished:
    """An attempt has stopped. Its status may also be `waiting`, or `pending` to be started again."""

    key: str
    result: SubtaskResult
    questions: list[Any] = field(default_factory=list)
    mendable: bool = True
    """False where no other plan would help: a limit was reached, or the provider is down."""


@dataclass(frozen=True)
class Answered:
    key: str


@dataclass(frozen=True)
class Revised:
    """The re-planner has dealt with the revision's problems. With an empty patch, `note` says why."""

    revision: Revision
    note: str = ""


@dataclass(frozen=True)
class Halted:
    reason: str


Fact = Drafted | Planned | Finished | Answered | Revised | Halted


@dataclass(frozen=True)
class Start:
    key: str
    id: str
    subtask: Subtask
    item: Any
    needs: dict[str, SubtaskResult]
    steps: list[Step]


@dataclass(frozen=True)
class Cancel:
    key: str


@dataclass(frozen=True)
class Report:
    """A subtask has a new result."""

    result: SubtaskResult


Command = Cancel | Report
