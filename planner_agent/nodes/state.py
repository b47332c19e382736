"""The state that the nodes share."""

from typing import Annotated, Any

from langchain_core.messages import AnyMessage
from langgraph.graph import add_messages
from typing_extensions import TypedDict

from planner_agent.events import Event
from planner_agent.facts import Earlier
from planner_agent.plan import Plan
from planner_agent.results import Effect, InDoubt, Problem, Revision, RunStatus, SubtaskResult
from planner_agent.runtime.turn import Turn
from planner_agent.storage.savers import GivenInputs
from planner_agent.usage import Usage


def _mark_as_given(old: dict[str, Any], new: dict[str, Any] | None) -> dict[str, Any]:
    return GivenInputs(new or {})


class _Work(TypedDict, total=False):
    goal: str | None
    messages: Annotated[list[AnyMessage], add_messages]
    plan: Plan | None
    inputs: Annotated[dict[str, Any], _mark_as_given]


class PlannerInput(_Work, total=False):
    """One of `goal`, `messages` and `plan` is needed. Only `messages` carries over to the next turn."""

    up_to: str | list[str] | None
    """With a `plan`: run only these subtasks and what they need."""


class PlannerOutput(_Work, total=False):
    answer: str
    structured_response: Any
    """The answer as `response_format`, or None."""
    status: RunStatus | None
    """None until the work has ended."""
    reason: str
    results: dict[str, SubtaskResult]
    revisions: list[Revision]
    contradictions: list[Problem]
    """What awaits a re-plan."""
    effects: list[Effect]
    """Every call with effects that the run began."""
    in_doubt: list[InDoubt]
    """Those whose outcome is unknown, and any from the thread's earlier turns that have not been settled."""
    preferences: list[str]
    """What `memory` recalled for this turn."""
    usage: Usage
    events: list[Event]


class PlannerState(PlannerInput, PlannerOutput, total=False):
    """The state of a graph that is wired by hand: the agent's input and result. Subclass it to add keys."""

    turn: Turn | None
    """The nodes' own bookkeeping."""


class AgentState(PlannerState, total=False):
    """The state of the graph that `create_planner_agent` builds."""

    earlier: Earlier | None
    """Set by `rerun`."""


def next_node(state: PlannerState) -> str:
    """For `add_conditional_edges` after any of the nodes: "plan", "schedule", "replan", "respond" or END."""
    assert state["turn"]
    return state["turn"].next
