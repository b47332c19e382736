"""The ReAct graph as a subgraph under `schedule`, where it runs one attempt at a subtask.

It keeps no checkpoints. After a resume it starts from the top, and finds its model replies and the outcomes of its
calls in the run's journal.
"""

import asyncio
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

from langchain_core.runnables import RunnableConfig
from langchain_core.runnables.config import merge_configs
from langgraph.graph import END, START, StateGraph
from langgraph.types import Command
from typing_extensions import TypedDict

from planner_agent.compat.config import (
    as_current,
    configurable,
    hidden_key,
    subgraph_config,
    with_entries,
    with_runtime,
)
from planner_agent.compat.graph import hide_keys
from planner_agent.compat.streams import handlers
from planner_agent.compat.subgraph import LeanRunner
from planner_agent.concurrency.scope import Stopped
from planner_agent.models.faults import Refused
from planner_agent.react.act import has_reply
from planner_agent.react.graph import NODES, Progress
from planner_agent.react.input import SubtaskInput
from planner_agent.react.loop import ReactLoop
from planner_agent.react.observe import observe
from planner_agent.react.stages import (
    GraphOptions,
)
from planner_agent.react.steps import History, ReactStep, ToolRequest, steps_of
from planner_agent.react.tools import Toolbox
from planner_agent.results import Step, SubtaskResult
from planner_agent.runtime.budget import Unfinishable
from planner_agent.runtime.config import CACHE
from planner_agent.runtime.early_reads import EarlyReads
from planner_agent.runtime.graph import AsyncOrSync
from planner_agent.runtime.run import CallContext, Paused
from planner_agent.text import arguments_text, preview

_SUBTASK = hidden_key("subtask")
_NO_RECURSION_LIMIT = 2**31  # `max_steps` ends the loop, and the caller's limit is meant for the outer graph


class SubtaskState(TypedDict, total=False):
    subtask: str
    """Every update repeats the subtask's id, so that a reader of the stream can tell them apart."""
    steps: list[Step]
    history: History


@dataclass
class SubtaskRun:
    """One attempt at a subtask, as it passes through the graph. It ends with a `result`, or is `stopped_by`."""

    ctx: CallContext
    input: SubtaskInput
    history: History = ()
    result: SubtaskResult | None = None
    stopped_by: Paused | Unfinishable | Refused | Stopped | None = None


class ReactSubgraph:
    """The ReAct graph, compiled to run subtasks. `options` and `config` are those of a user's `react_graph`."""

    def __init__(
        self, loop: ReactLoop, options: GraphOptions | None = None, config: RunnableConfig | None = None
    ) -> None:
        self.loop, self._config = loop, config
        self._options: GraphOptions = options or {}
        builder = StateGraph(SubtaskState).add_edge(START, "reason")
        for name, (_, following) in NODES.items():
            # Any node ends the graph if the attempt has to stop short.
            builder.add_node(name, _SubtaskNode(name, loop), destinations=tuple(dict.fromkeys([*following, END])))
        self.graph = builder.compile(name=self._options.get("name", "react"))
        hide_keys(self.graph, ["history"])
        self._runner = LeanRunner(self.graph, "reason")

    @cached_property
    def without_tools(self) -> "ReactSubgraph":
        """For an `ask`."""
        loop = replace(self.loop, tools=Toolbox(), examples=(), policy=None)
        return ReactSubgraph(loop, self._options, self._config)

    async def run(self, ctx: CallContext, input: SubtaskInput) -> SubtaskRun:
        ctx = self._with_own_settings(ctx)
        _announce_given(ctx, input.steps)
        early_reads = EarlyReads(ctx.config)
        subtask = SubtaskRun(replace(ctx, early_reads=early_reads), input, _given_history(input))
        config = subgraph_config(subtask.ctx.config, input.id, ctx.attempt, {_SUBTASK: subtask})
        config["recursion_limit"] = _NO_RECURSION_LIMIT
        start: SubtaskState = {"subtask": input.id, "history": subtask.history}
        try:
            await ctx.scope.call(self._runner.run, self._runner.arun, start, config)
        finally:
            early_reads.keep_only([])
        return subtask

    def _with_own_settings(self, ctx: CallContext) -> CallContext:
        if not (self._config or self._options):
            return ctx
        config, run = ctx.config, ctx.run
        if self._config:
            with as_current(None):  # or it would be merged in too
                config = merge_configs(config, self._config)
        if (cache := self._options.get("cache")) is not None:
            config = with_entries(config, {CACHE: cache})
        if (store := self._options.get("store")) is not None and ctx.runtime.store is None:
            config = with_runtime(config, ctx.runtime.override(store=store))
        if limits := self._options.get("limits"):
            has_spent = run.journal.count_replies(f"worker:{ctx.subtask}")
            past = [event for event in run.journal.events if event["subtask"] == ctx.subtask] if has_spent else []
            run = run.within(limits, past)
        return replace(ctx, config=config, run=run)


def _given_history(input: SubtaskInput) -> History:
    """The steps that a `rerun` goes on from."""
    return [
        ReactStep(seen.thought, [ToolRequest("given", seen.call.name, seen.call.args)], observed=[seen])
        if seen.call
        else ReactStep(seen.thought)
        for seen in input.steps
    ]


def _announce_given(ctx: CallContext, steps: list[Step]) -> None:
    """The last is the thought that a person has written."""
    for n, step in enumerate(steps, 1):
        if n == len(steps):
            ctx.emit_once(f"given {n}", "thought", text=preview(step.thought), edited=True)
        elif step.thought:
            ctx.emit_once(f"given {n}", "thought", text=preview(step.thought))
        if step.call:
            call = {"tool": step.call.name, "args": arguments_text(step.call.args)}
            seen = {"outcome": step.outcome, "observation": preview(step.observation)}
            ctx.emit_once(f"given {n} call", "tool_ended", **call, **seen, seconds=0, reused=True)


def _has_begun(ctx: CallContext, step: int) -> bool:
    return has_reply(ctx, step) or ctx.run.journal.has_begun((ctx.attempt, step, 0))


class _SubtaskNode(AsyncOrSync):
    def __init__(self, name: str, loop: ReactLoop) -> None:
        self.name, self._loop = name, loop

    async def run(self, loop: asyncio.AbstractEventLoop | None, config: RunnableConfig, state: Any) -> Command[str]:
        subtask: SubtaskRun = configurable(config)[_SUBTASK]
        ctx = subtask.ctx
        if handlers(config):
            # Calls are traced and streamed as this node's. Their settings stay those of `schedule`, in whose
            # namespace a graph that a tool invokes finds its checkpoints again.
            ctx = replace(ctx, config={**config, "configurable": configurable(ctx.config)})
        update: SubtaskState = {"subtask": subtask.input.id}
        try:
            with as_current(ctx.config):
                progress = await self._advance(ctx, subtask, state["history"])
        except (Paused, Unfinishable, Refused, Stopped) as stop:
            subtask.stopped_by = stop  # the scheduler deals with these, and a trace should show no error
            return Command(update=update, goto=END)
        if self.name == "reason" and progress.history[-1].ending:
            # The model has concluded. A step of the graph only to say so would add a tenth to the subtask's cost.
            progress = Progress(progress.history, END, observe(ctx, self._loop, subtask.input, progress.history))
        subtask.result = progress.result
        update["history"] = progress.history
        if self.name == "observe" or progress.result:
            update["steps"] = steps_of(progress.history)
        return Command(update=update, goto=progress.next)

    async def _advance(self, ctx: CallContext, subtask: SubtaskRun, history: History) -> Progress:
        """This node's work. After a resume, `reason` also goes over the steps that are over, which is quicker."""
        name = str(self.name)
        while True:
            advance, _ = NODES[name]
            progress = await advance(ctx, self._loop, subtask.input, history)
            subtask.history = history = progress.history
            if progress.result or not (self.name == "reason" and _has_begun(ctx, len(history))):
                return progress
            name = progress.next
