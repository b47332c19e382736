"""A compiled graph with public hooks where LangGraph has only private ones."""

from collections.abc import Collection
from copy import copy
from dataclasses import replace
from functools import partial
from typing import Any, Self

from langchain_core.runnables import RunnableConfig
from langgraph._internal._config import ensure_config
from langgraph._internal._constants import CONFIG_KEY_DURABILITY, CONFIG_KEY_SCRATCHPAD
from langgraph.checkpoint.base import BaseCheckpointSaver
from langgraph.graph.state import CompiledStateGraph

from planner_agent.compat.config import configurable
from planner_agent.compat.loops import position_of
from planner_agent.errors import SetupError

Compiled = CompiledStateGraph[Any, Any, Any, Any]


class AdaptedGraph(Compiled):
    @classmethod
    def adapt(cls, compiled: Compiled, input_schema: type[Any], private: Collection[str]) -> Self:
        """Turn a compiled graph into one of this class. Callers see `input_schema`, and never the `private` keys."""
        compiled.__class__ = cls
        assert isinstance(compiled, cls)
        compiled.builder.input_schema = input_schema
        hide_keys(compiled, private)
        return compiled

    def adapt_checkpointer(self, checkpointer: BaseCheckpointSaver[Any]) -> BaseCheckpointSaver[Any]:
        """What to use in place of the checkpointer, be it the graph's own, a parent's or a server's."""
        return checkpointer

    def checkpointer_to_run(
        self, checkpointer: BaseCheckpointSaver[Any], full_config: RunnableConfig
    ) -> BaseCheckpointSaver[Any]:
        """What one call of `stream` uses in place of the adapted checkpointer."""
        return checkpointer

    def full_config(self, config: RunnableConfig | None) -> RunnableConfig:
        """The config that a call runs with, which takes in the graph's own and that of any node around the call."""
        return ensure_config(self.config, config)

    def checkpointer_for(self, full_config: RunnableConfig) -> BaseCheckpointSaver[Any] | None:
        found = self._resolve_checkpointer(full_config)
        return found if isinstance(found, BaseCheckpointSaver) else None

    def show_subgraph(self, node: str, subgraph: Compiled) -> None:
        """Have xray and `get_subgraphs` show it under the node. LangGraph finds only those in a closure."""
        self.nodes[node].subgraphs = [subgraph]

    def copy(self, update: dict[str, Any] | None = None) -> Self:
        copied = super().copy(update)
        copied.__dict__ = vars(self) | vars(copied)  # LangGraph keeps only the attributes that it knows
        return copied

    def _defaults(self, config: RunnableConfig, **options: Any) -> Any:
        if self._resolve_checkpointer(config):
            if "thread_id" not in config["configurable"]:
                raise SetupError('With a checkpointer, pass config={"configurable": {"thread_id": "..."}}.')
            # A journal is found through the checkpoint before it, which must therefore be saved first.
            if options.get("durability") is None and CONFIG_KEY_DURABILITY not in config["configurable"]:
                options["durability"] = "sync"
        modes, keys, before, after, checkpointer, *rest = super()._defaults(config, **options)
        return modes, keys, before, after, checkpointer and self.checkpointer_to_run(checkpointer, config), *rest

    def _apply_checkpointer_allowlist(self, checkpointer: Any) -> Any:
        if isinstance(checkpointer, BaseCheckpointSaver):
            return self.adapt_checkpointer(checkpointer)
        return checkpointer


def reserve_position(full_config: RunnableConfig) -> tuple[str, dict[str, Any]]:
    """The position of this call among the graphs that one node calls, and the config entries that keep it.

    LangGraph numbers them as they start, and a resume finds their checkpoints by those numbers. So the number
    must be drawn before anything is awaited.
    """
    scratchpad = configurable(full_config).get(CONFIG_KEY_SCRATCHPAD)
    if scratchpad is None:
        return position_of(full_config), {}
    number = scratchpad.subgraph_counter()
    entries = {CONFIG_KEY_SCRATCHPAD: replace(scratchpad, subgraph_counter=lambda: number)}
    return f"{position_of(full_config)}|{number}", entries


def hide_keys(graph: Compiled, keys: Collection[str]) -> None:
    """Keep these state keys out of every stream."""
    graph.stream_channels = [name for name in graph.stream_channels_list if name not in keys]


def with_private_keys(graph: Compiled, checkpointer: BaseCheckpointSaver[Any]) -> Compiled:
    """The graph with LangGraph's own `get_state`, which reads this checkpointer and gives the hidden keys too."""
    reader = copy(graph)
    if isinstance(graph, AdaptedGraph):
        vars(reader)["_state_checkpointer"] = lambda config: graph.adapt_checkpointer(checkpointer)
    reader.stream_channels = list(graph.builder.channels)
    for name in ("get_state", "aget_state"):
        vars(reader)[name] = partial(getattr(CompiledStateGraph, name), reader)
    return reader


def state_checkpointer(graph: Compiled, config: RunnableConfig) -> BaseCheckpointSaver[Any] | None:
    """The checkpointer that `get_state` would read."""
    found = graph._resolve_checkpointer(ensure_config(config))
    return found if isinstance(found, BaseCheckpointSaver) else None
