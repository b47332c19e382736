"""Facts: what the scheduler is told, each named for what happened. The journal keeps those that a resume needs."""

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
    """A person has answered a question that this attempt waits on."""

    key: str


@dataclass(frozen=True)
class Revised:
    """The re-planner has dealt with the revision's problems. With an empty patch, `note` says why."""

    revision: Revision
    note: str = ""


@dataclass(frozen=True)
class Halted:
    """The run must end now, with what it has."""

    reason: str


@dataclass(frozen=True)
class Prioritized:
    """This attempt should start before any other."""

    key: str


@dataclass(frozen=True)
class Ready:
    """The driver is ready to start work. A replay never says so, and therefore starts nothing."""


Fact = Drafted | Planned | Finished | Answered | Revised | Halted | Prioritized | Ready


@dataclass(frozen=True)
class Earlier:
    """What a `rerun` takes over from the run before it."""

    planned: Planned
    effects: list[tuple[str, Step]]
    """The calls with effects that were made, each with its subtask's id."""
