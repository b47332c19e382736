"""Running a small graph many times over, without two of LangGraph's fixed costs."""

from collections.abc import Mapping
from typing import Any

from langchain_core.runnables import Runnable, RunnableConfig
from langgraph.pregel._read import PregelNode

from planner_agent.compat.config import as_current
from planner_agent.compat.graph import Compiled
from planner_agent.compat.streams import handlers


class LeanRunner:
    """Runs a graph for its side effects. What the caller of an outer graph streams goes straight to that caller.

    LangGraph spends a whole step on copying the input into the state, and opens a span around each node even if
    nothing traces. In a run of a few quick steps, both count.
    """

    def __init__(self, graph: Compiled, first_node: str) -> None:
        (self._trigger,) = graph.nodes[first_node].triggers
        self._traced = graph.copy({"input_channels": [*graph.builder.channels, self._trigger]})
        nodes = {name: node.copy({"bound": _WithoutSpan(node), "writers": []}) for name, node in graph.nodes.items()}
        self._untraced = self._traced.copy({"nodes": nodes})

    def run(self, state: Mapping[str, Any], config: RunnableConfig) -> None:
        graph, config = self._choose(config)
        with as_current(None):  # or the node's own config would be merged in
            for _ in graph.stream({**state, self._trigger: None}, config, stream_mode=[]):
                pass

    async def arun(self, state: Mapping[str, Any], config: RunnableConfig) -> None:
        graph, config = self._choose(config)
        with as_current(None):
            async for _ in graph.astream({**state, self._trigger: None}, config, stream_mode=[]):
                pass

    def _choose(self, config: RunnableConfig) -> tuple[Compiled, RunnableConfig]:
        if handlers(config):
            return self._traced, config
        return self._untraced, {**config, "metadata": {}, "tags": [], "callbacks": None}


class _WithoutSpan(Runnable[Any, Any]):
    """A node, followed by the writers that put its update into the state."""

    def __init__(self, node: PregelNode) -> None:
        self._node = node

    def invoke(self, input: Any, config: RunnableConfig | None = None, **kwargs: Any) -> Any:
        return self._write(self._node.bound.invoke(input, config), config)

    async def ainvoke(self, input: Any, config: RunnableConfig | None = None, **kwargs: Any) -> Any:
        return self._write(await self._node.bound.ainvoke(input, config), config)

    def _write(self, update: Any, config: RunnableConfig | None) -> Any:
        for writer in self._node.flat_writers:
            writer.invoke(update, config)
        return update
