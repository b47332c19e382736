"""A compiled graph with public hooks where LangGraph has only private ones."""

from collections.abc import Collection
from typing import Any, Self

from langchain_core.runnables import RunnableConfig
from langgraph._internal._constants import CONFIG_KEY_DURABILITY
from langgraph.checkpoint.base import BaseCheckpointSaver
from langgraph.graph.state import CompiledStateGraph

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
        return super()._defaults(config, **options)

    def _apply_checkpointer_allowlist(self, checkpointer: Any) -> Any:
        if isinstance(checkpointer, BaseCheckpointSaver):
            return self.adapt_checkpointer(checkpointer)
        return checkpointer


def hide_keys(graph: Compiled, keys: Collection[str]) -> None:
    """Keep these state keys out of every stream."""
    graph.stream_channels = [name for name in graph.stream_channels_list if name not in keys]
