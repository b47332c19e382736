"""The ReAct graph: reason, act, observe. Its nodes and edges are defined here, once.

`standalone.py` compiles it over `messages`, as `react_graph`. `subgraph.py` compiles it to run subtasks.
"""

from collections.abc import Callable, Coroutine
from dataclasses import dataclass
from typing import Any

from langgraph.graph import END

from planner_agent.react.act import act
from planner_agent.react.input import SubtaskInput
from planner_agent.react.loop import ReactLoop
from planner_agent.react.observe import observe
from planner_agent.react.reason import reason
from planner_agent.react.steps import History
from planner_agent.results import SubtaskResult
from planner_agent.runtime.run import CallContext


@dataclass(frozen=True)
class Progress:
    """Where the loop stands after a node."""

    history: History
    next: str
    result: SubtaskResult | None = None


Advance = Callable[[CallContext, ReactLoop, SubtaskInput, History], Coroutine[Any, Any, Progress]]


async def _reason(ctx: CallContext, loop: ReactLoop, input: SubtaskInput, history: History) -> Progress:
    step = await reason(ctx, loop, input, history)
    return Progress([*history, step], "act" if step.requests else "observe")


async def _act(ctx: CallContext, loop: ReactLoop, input: SubtaskInput, history: History) -> Progress:
    step = await act(ctx, loop, input, history)
    return Progress([*history[:-1], step], "observe")


async def _observe(ctx: CallContext, loop: ReactLoop, input: SubtaskInput, history: History) -> Progress:
    result = observe(ctx, loop, input, history)
    return Progress(history, END if result else "reason", result)


# Each node, and those that may follow it.
NODES: dict[str, tuple[Advance, list[str]]] = {
    "reason": (_reason, ["act", "observe"]),
    "act": (_act, ["observe"]),
    "observe": (_observe, ["reason", END]),
}
