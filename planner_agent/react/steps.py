"""What the ReAct loop remembers: its history, a list of steps."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any, Literal

from langchain_core.messages import AIMessage

from planner_agent.results import Step

Ending = Literal["result", "contradiction", "failed"]


@dataclass(frozen=True)
class ToolRequest:
    """A call as it was asked for. With a `fault` it is answered without being made."""

    id: str
    name: str
    args: dict[str, Any]
    fault: str | None = None
    fault_is_final: bool = False
    """The fault lies in the plan's data, so it is no use asking the worker to try again."""


@dataclass(frozen=True)
class ReactStep:
    """One pass through the loop: calls, an ending, or a reply that could not be used (`fault`)."""

    thought: str = ""
    requests: list[ToolRequest] = field(default_factory=list)
    ending: Ending | None = None
    text: str = ""
    fault: str | None = None
    message: AIMessage | None = None
    """None where no model wrote the step: a seeded call, or a step given by a person."""
    form: str = ""
    """The name of the tool protocol in which the model wrote it."""
    observed: list[Step] = field(default_factory=list)
    """The outcome of each request, once the calls have been made."""


History = Sequence[ReactStep]


def observed_in(history: History) -> list[Step]:
    """The outcome of every call so far."""
    return [outcome for step in history for outcome in step.observed]


def steps_of(history: History) -> list[Step]:
    """The history as a result shows it: a `Step` for each call, and one for each thought that led to none."""
    shown = []
    for step in history:
        if step.observed:
            shown += step.observed
        elif not (step.fault or step.requests):
            shown.append(Step(thought=step.thought))
    return shown
