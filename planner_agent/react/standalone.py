"""The ReAct graph alone, as `react_graph`: it takes messages, has a run of its own, and keeps checkpoints."""

from collections.abc import Callable, Sequence
from typing import Any, Unpack

from langchain_core.messages import BaseMessage, ToolMessage

from planner_agent.examples import Examples
from planner_agent.marks import ToolLike
from planner_agent.media import MARK
from planner_agent.models.faults import Refused
from planner_agent.models.model import Model, ModelLike
from planner_agent.react.approval import InterruptOn, Reach
from planner_agent.react.graph import NODES, Progress
from planner_agent.react.input import SubtaskInput
from planner_agent.react.loop import ReactLoop
from planner_agent.react.protocols import PROTOCOLS, ToolMode
from planner_agent.react.stages import (
    GraphOptions,
    GraphWithTools,
    ReactOutput,
    ReactState,
    Stage,
    ended,
    stage_graph,
)
from planner_agent.react.steps import History, ReactStep, steps_of
from planner_agent.react.tools import Toolbox
from planner_agent.react.transcript import observation_text
from planner_agent.runtime.budget import Unfinishable
from planner_agent.runtime.run import CallContext
from planner_agent.text import media_in

Extras = Callable[[History], dict[str, Any]]
"""Fills the keys that a strategy adds to the output."""


class ReactGraph(GraphWithTools):
    """The compiled graph that `react_graph` gives."""

    loop: ReactLoop
    options: GraphOptions


def react_graph(
    model: ModelLike,
    tools: Sequence[ToolLike] = (),
    *,
    system_prompt: str = "",
    examples: Examples = (),
    tool_mode: ToolMode | None = None,
    interrupt_on: InterruptOn | None = None,
    **options: Unpack[GraphOptions],
) -> ReactGraph:
    """The reason, act, observe loop over `messages`. It also gives `answer`, `status`, `steps` and `usage`."""
    loop = ReactLoop.of(
        Model.of(model), Toolbox(tools), system_prompt, interrupt_on, tool_mode=tool_mode, examples=examples
    )
    return loop_graph(loop, {"name": "react", **options})


def loop_graph(
    loop: ReactLoop, options: GraphOptions, output: type[Any] = ReactOutput, extras: Extras = lambda history: {}
) -> ReactGraph:
    stages = {name: (_stage(name, loop, extras), following) for name, (_, following) in NODES.items()}
    stages["act"] = stages["act"][0], ["act", *stages["act"][1]]  # it pauses for a person by leading to itself
    graph = stage_graph(ReactGraph, stages, options, output)
    graph.loop, graph.options, graph.reach = loop, options, Reach.of_tools(loop.tools)
    return graph


def _stage(name: str, loop: ReactLoop, extras: Extras) -> Stage:
    advance, _ = NODES[name]

    async def stage(ctx: CallContext, input: SubtaskInput, state: ReactState) -> dict[str, Any]:
        try:
            progress = await advance(ctx, loop, input, state["moves"])
        except (Unfinishable, Refused) as error:
            progress = Progress([*state["moves"], ReactStep(ending="failed", text=str(error))], "observe")
        history, result = progress.history, progress.result
        update: dict[str, Any] = {"moves": history, "next": progress.next}
        if name != "observe":
            return update
        messages = _tool_messages(history[-1])
        if result:
            answer = result.output if result.status == "done" else str(result.error)
            update |= ended(ctx, result.status, answer, history[-1].message)
            messages += update["messages"]
        return {**update, "messages": messages, "steps": steps_of(history), **extras(history)}

    return stage


def _tool_messages(step: ReactStep) -> list[BaseMessage]:
    """The step's calls and their outcomes. Only native calls have a form that other agents can read."""
    if not (step.observed and step.form == "native"):
        return []
    messages = PROTOCOLS["native"].replay(step, list(map(observation_text, step.observed)))
    for message in messages:  # a later turn finds the images and files there
        found = media_in((seen.observation for seen in step.observed), MARK.findall(message.text))
        if found and isinstance(message, ToolMessage):
            message.artifact = [media.block for media in found.values()]
    return messages
