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
