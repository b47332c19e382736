"""The records of a journal, apart from the scheduler's facts."""

from dataclasses import dataclass, field
from typing import Any

from langchain_core.messages import AIMessage
from langgraph.types import Interrupt

from planner_agent.results import Call, Step

Key = tuple[str | int, ...]
"""A place in a run, such as (attempt, step, number of the call, resumes so far)."""

CallRecord = Step | list[Interrupt[Any]]
"""How a call ended: its outcome, or the questions that it paused on. With no questions, it never began."""


@dataclass(frozen=True)
class SavedReply:
    message: AIMessage
    form: str = ""
    """The tool protocol that was asked for, by which the reply is read again."""


@dataclass(frozen=True)
class Intent:
    """Saved before a call with effects begins, so that a resumed run knows that it may have happened."""

    subtask: str
    attempt: str
    call: Call
    id: str = ""
    """Names the effect for a person, and in later runs."""
    identity: str = ""
    """The same for calls that are the same, however their arguments were spelt."""
    line: str = ""
    """The subtask's id, or for a child of a fan-out, a name that follows its item."""
    step: int = 0
    """Of the ReAct loop. Calls of one step have no order."""
    reuses: Key | None = None
    """Set where no call was made, because the earlier one under this key stood in for it."""
    waived: bool = False
    """It is in doubt, but a person has said how to go on."""
    reused_after: str = ""
    """For an inherited call that has been reused: the id of the last call to begin before that."""
    is_swapped: bool = False
    """It reuses a call with other arguments than were asked for, since a patch said `keep`."""
    within: dict[str, str] | None = None
    """For a nested agent's call: by each run inside this one, the attempt from which it came."""
    instead_of: list[str] | None = None
    """For a nested agent's call that is a fallback: the identities of the failed calls whose place it takes."""

    @property
    def is_a_whole_worker(self) -> bool:
        """Whether the call stands for a function or a foreign graph. See `workers/foreign.py`."""
        return self.call.args.keys() - {"item"} == {"subtask", "task"}


@dataclass(frozen=True)
class Acted:
    """A run on the thread has begun a call with effects. It says so once each time that it is invoked or resumed."""

    journal: str
    session: int
    place: str
    """Which of the thread's graphs it ran in."""
    beside: str
    """Runs that share this are part of one step of an outer graph, and so may be running at once."""
    origin: str = ""
    """See `RunStarted`."""


@dataclass(frozen=True)
class Settlement:
    """What a person has found out about a call in doubt."""

    made: bool
    result: Any = None


@dataclass(frozen=True)
class Closed:
    """The last entry in a run's log of steers."""

    by: str
    """The run itself or, if it was left unfinished, the thread's next."""


@dataclass(frozen=True)
class PastTurn:
    """What later turns are told of a turn's results. The values stay in its own journal."""

    journal: str
    lines: dict[str, str]
    """By name: its call, and a preview of its result."""
    effects: list[str]
    """The ids of the calls with effects that those lines show."""
    tools: list[str] = field(default_factory=list)
    """The names of the tools whose replies the results are, or are computed from."""


@dataclass(frozen=True)
class Saved:
    """New entries in the checkpoint tables of a remote worker that has no database."""

    checkpoints: dict[Any, Any] = field(default_factory=dict)
    blobs: dict[Any, Any] = field(default_factory=dict)
    writes: dict[Any, Any] = field(default_factory=dict)


@dataclass(frozen=True)
class Round:
    """A remote attempt that stopped short of a result, such as for a person. The next round goes on from it."""

    saved: list[Saved]
    questions: list[Interrupt[Any]]
