"""What a coordinator and a worker say to each other about one subtask."""

from dataclasses import dataclass, field
from typing import Any, Literal
from uuid import uuid4

from langchain_core.messages import ToolCall

from planner_agent.facts import Finished
from planner_agent.limits import Limits
from planner_agent.react.input import SubtaskInput
from planner_agent.results import Call
from planner_agent.storage.records import CallRecord, Key, Saved


def new_id() -> str:
    return uuid4().hex


@dataclass(frozen=True)
class Order:
    """The workflow's input."""

    run: str
    thread: str
    key: str
    input: SubtaskInput
    limits: list[Limits]
    """Of the run, and of each run around it."""
    context: Any
    may_cache: bool
    saved: list[Saved]
    """What earlier rounds saved, where the worker has no checkpointer in common with the coordinator."""
    answers: dict[str, Any]
    guarded: list[str] | None = None
    """The tools for which the coordinator has an `interrupt_on` rule. Release 0.1.0 did not say."""
    with_effects: list[str] = field(default_factory=list)
    """The tools and workers that the coordinator's copy of the agent does not mark read-only."""
    world: str = ""
    """The state of the coordinator's cache. See `caching.py`."""
    is_stub: bool = False
    """The whole order is too large for a workflow's input, so the worker must ask for it."""


@dataclass(frozen=True)
class Withheld:
    """Stands for a named input that stays with the coordinator until it is used."""


@dataclass(frozen=True)
class Part:
    """Of a message that is too large for one signal."""

    id: str
    data: bytes
    is_last: bool


# From the worker.


@dataclass(frozen=True)
class Began:
    """A worker has taken the subtask. Whichever had it before no longer counts."""


@dataclass(frozen=True)
class Streamed:
    chunk: Any
    is_event: bool


@dataclass(frozen=True)
class Alarmed:
    """It has seen a contradiction."""


@dataclass(frozen=True)
class AskEffect:
    key: Key
    call: Call
    identity: str = ""
    step: int = 0
    decision: Literal["approve", "edit"] | None = None
    id: str = field(default_factory=new_id)


@dataclass(frozen=True)
class AskBudget:
    hold: int
    model: str
    input_tokens: int
    output_tokens: int
    may_wait: bool
    id: str = field(default_factory=new_id)


@dataclass(frozen=True)
class AskReview:
    """Whether a call needs a person's approval. `state` is what the rule's functions see."""

    call: ToolCall
    state: dict[str, Any]
    id: str = field(default_factory=new_id)


@dataclass(frozen=True)
class AskFindings:
    """What has become known of calls that the worker's own records leave in doubt."""

    keys: list[Key]
    id: str = field(default_factory=new_id)


@dataclass(frozen=True)
class AskOrder:
    id: str = field(default_factory=new_id)


@dataclass(frozen=True)
class AskInput:
    name: str
    id: str = field(default_factory=new_id)


@dataclass(frozen=True)
class AskText:
    """For a piece of an input's text, with the length of the whole."""

    name: str
    start: int | None
    stop: int | None
    id: str = field(default_factory=new_id)


@dataclass(frozen=True)
class AskBrief:
    """For the subtask in words, with the beginning of each input."""

    scale: float
    readable: bool
    id: str = field(default_factory=new_id)


@dataclass(frozen=True)
class StillActing:
    """A worker that has been stopped is still in a call with effects, and will send its outcome."""


@dataclass(frozen=True)
class Withdrawn:
    """The worker stopped before it had a reply, and so will not act on one."""

    id: str


@dataclass(frozen=True)
class Outcome:
    """Of a call with effects. The record is None where that is unknown."""

    key: Key
    record: CallRecord | None


@dataclass(frozen=True)
class Spent:
    hold: int
    amount: tuple[float, float, float]


@dataclass(frozen=True)
class Ended:
    finished: Finished
    fault: str | None = None
    """A fault of set-up, or a bug."""


# From the coordinator.


@dataclass(frozen=True)
class Attached:
    """A coordinator has found the workflow already there. All before this was said to an earlier one."""

    id: str = field(default_factory=new_id)


@dataclass(frozen=True)
class Reply:
    id: str
    value: Any = None
    parked: bool = False
    over_budget: str | None = None
    unsendable: str | None = None


# From Temporal.


@dataclass(frozen=True)
class Cancelled:
    pass


@dataclass(frozen=True)
class Closed:
    why: str


AskAboutInputs = AskInput | AskText | AskBrief
Ask = AskEffect | AskBudget | AskReview | AskFindings | AskOrder | AskAboutInputs
Routine = Began | Saved | Streamed | Spent
"""These can wait a moment for others to travel with."""
AboutEffects = Outcome | Withdrawn | StillActing
"""These count even from a worker that was taken for dead."""
Message = Routine | Alarmed | Ask | AboutEffects | Ended | Attached | Reply | Cancelled | Closed
