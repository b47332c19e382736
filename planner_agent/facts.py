"""Facts: what the scheduler is told, each named for what happened. The journal keeps those that a resume needs."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any, Literal

from planner_agent.plan import Patch, Plan, Subtask
from planner_agent.results import Effect, Problem, Revision, Step, SubtaskResult

Directive = Literal["written", "listed", "redo", "keep", "format 1"]
"""What a patch or a `rerun` has said of a subtask: it wrote it, or it named it in `redo` or in `keep`.

A fan-out is `listed` if it may act on new items, but not anew on those that it has done.

Work that was planned under journal format 1 ends under its rule: an identical call is reused, and any other made.
"""


@dataclass(frozen=True)
class Exchange:
    """What a plan or a revision has added to the planner's conversation."""

    messages: list[str] = field(default_factory=list)
    """Ours and the model's by turns. The conversation begins with the model's, and each exchange ends with one."""
    shown: dict[str, str] = field(default_factory=dict)
    """By subtask, the key of the finished attempt that whoever wrote the revision had seen."""
    cut: list[str] = field(default_factory=list)
    """The subtasks whose results the messages show only in part."""
    effects: int = 0
    """How many calls with effects had begun."""
    answer: str | None = None
    """What the re-planner answered in place of a patch."""
    wants_report: bool = False
    """The model expects that only the answer is left to write, for which a shorter prompt will do."""
    was_edited: bool = False
    """A person has changed what the last message says."""
    meant_to_call: list[str] | None = None
    """Set where no valid plan came, so that the goal is one subtask: the tools that the invalid ones named."""
    hinted_at: list[str] = field(default_factory=list)
    """The tools with effects that those only seemed to mean."""


@dataclass(frozen=True)
class Drafted:
    """The planner has closed one subtask, of the plan or of a further round, and is still writing."""

    subtask: Subtask
    is_whole: bool = True
    """False for a fan-out whose list is still being written. It is drafted again with more items."""


@dataclass(frozen=True)
class Planned:
    """The plan is whole. It supersedes the draft."""

    plan: Plan
    kept: dict[str, SubtaskResult] = field(default_factory=dict)
    """Results of an earlier run, which stand in for running these subtasks."""
    steps: dict[str, list[Step]] = field(default_factory=dict)
    """Steps from which these subtasks go on."""
    directives: dict[str, Directive] = field(default_factory=dict)
    """What a `rerun` says of the calls that these subtasks made in the earlier run."""
    is_format_1: bool = False
    exchange: Exchange = field(default_factory=Exchange)
    up_to: list[str] = field(default_factory=list)
    """If there are any, only these subtasks and what they need are started."""
    left_out: list[str] = field(default_factory=list)
    """What the run before a `rerun` left undone, and the plan has no line for. See `RunEnded`."""


@dataclass(frozen=True)
class Templated:
    """The planner has written the `answer` line of a plan that is already running."""

    code: str | None
    replans: int
    """How many revisions there had been. After another, the template no longer holds."""
    fault: str = ""
    """What could not be read in it or after it, and so was not run."""


@dataclass(frozen=True)
class Finished:
    """An attempt has stopped. Its status may also be `waiting`, or `pending` to be started again."""

    key: str
    result: SubtaskResult
    questions: list[Any] = field(default_factory=list)
    mendable: bool = True
    """False where no other plan would help: a limit was reached, or the provider is down."""
    acted: bool = False
    """Whether it may have changed the world."""
    same_steps: int = 0
    """Only in the journal: how many first steps are left out, since the attempt had them when it last waited."""


@dataclass(frozen=True)
class Answered:
    """A person has answered a question that this attempt waits on."""

    key: str


@dataclass(frozen=True)
class Steered:
    """A person has given the run a new instruction. It is saved in the run's log of steers, not among its facts."""

    id: str
    message: str
    patch: Patch | None = None
    """Set where the person wrote the change, which `message` then describes."""

    @property
    def problem(self) -> Problem:
        return Problem(kind="steer", observation=self.message)


@dataclass(frozen=True)
class Revised:
    """The re-planner has dealt with the revision's problems. With an empty patch, `note` says why.

    A steer may need no change. So only a `note` says that one could not be followed, and that halts the run.
    """

    revision: Revision
    note: str = ""
    is_edit: bool = False
    """A person, or a node of the user's own, wrote the patch. That does not use up a re-plan."""
    is_format_1: bool = False
    """In that format of the journal, a patch that changed one dependant of a contradiction let the others go on."""
    exchange: Exchange = field(default_factory=Exchange)
    is_taken_over: bool = False
    """Its steer was given to the run before a `rerun`, and so is not in this run's log."""


@dataclass(frozen=True)
class Halted:
    """The run must end now, with what it has."""

    reason: str


@dataclass(frozen=True)
class Prioritized:
    """This attempt should start before any other."""

    key: str


@dataclass(frozen=True)
class Resourced:
    """The driver says which subtasks use an exclusive resource, and so must run in their written order."""

    resource_of: Callable[[Subtask], object]
    is_function: Callable[[Subtask], bool] = lambda subtask: False
    """Whether its worker is a function, whose reply no model sees."""


@dataclass(frozen=True)
class Ready:
    """The driver is ready to start work. A replay never says so, and therefore starts nothing."""


Fact = (
    Drafted | Planned | Templated | Finished | Answered | Steered | Revised | Halted | Prioritized | Resourced | Ready
)


@dataclass(frozen=True)
class Earlier:
    """What a `rerun` takes over from the run before it."""

    planned: Planned
    effects: list[tuple[str, Step]] = field(default_factory=list)
    """Only in format 1, in place of `ledger`: the steps that had effects, each with its subtask's id."""
    ledger: list[Effect] = field(default_factory=list)
    origin: str = ""
    """See `RunStarted`."""
    steers: list[str] = field(default_factory=list)
    """What a person has told that run."""
