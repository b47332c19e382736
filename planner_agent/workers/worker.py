"""What a user gives as a worker, and what a function worker is given."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import KW_ONLY, dataclass
from typing import Any

from langchain_core.runnables import Runnable
from langgraph.runtime import Runtime

from planner_agent.examples import Examples
from planner_agent.marks import ToolLike
from planner_agent.models.model import ModelLike
from planner_agent.plan import Subtask
from planner_agent.react.protocols import ToolMode


@dataclass(frozen=True)
class SubtaskContext:
    """What a function worker is given."""

    goal: str
    subtask: Subtask
    inputs: Mapping[str, Any]
    """The outputs of what it depends on, by id, and the run's named inputs."""
    item: Any
    runtime: Runtime[Any]
    missing: Mapping[str, str]
    """With `allow_partial`: why each input that failed, wholly or in part, did so."""
    preferences: Sequence[str]


Runner = Runnable[Any, Any] | Callable[[SubtaskContext], Any]


@dataclass(frozen=True)
class Worker:
    """A named worker. Without a `runner` it is the ReAct loop, by default with the agent's model and tools."""

    runner: Runner | None = None
    """A compiled graph over `messages`, or a sync or async function of one `SubtaskContext`."""
    _: KW_ONLY
    description: str = ""
    read_only: bool = False
    """A runner's calls cannot be seen, so it counts as one call with effects unless this is set."""
    error_replies: bool = True
    """False for a function whose good results may begin with "Error", or have an `error` or `errors` key."""
    model: ModelLike | None = None
    tools: Sequence[ToolLike] | None = None
    instructions: str = ""
    examples: Examples = ()
    tool_mode: ToolMode | None = None
