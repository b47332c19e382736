"""What a coordinator and a worker say to each other about one subtask."""

from dataclasses import dataclass, field
from typing import Any, Literal
from uuid import uuid4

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


# From Temporal.


@dataclass(frozen=True)
class Cancelled:
    pass


@dataclass(frozen=True)
class Closed:
    why: str


Ask = AskEffect | AskBudget
Routine = Began | Saved | Streamed | Spent
"""These can wait a moment for others to travel with."""
Message = Routine | Alarmed | Ask | Withdrawn | Outcome | Ended | Attached | Reply | Cancelled | Closed
