"""Which tools a graph from `create_agent`, or one with a `ToolNode`, can call."""

from typing import Any

from langgraph.prebuilt import ToolNode
from langgraph.pregel import Pregel


def middleware_of(graph: Any) -> list[object]:
    """Those of its middleware that have a node."""
    nodes = graph.nodes.values() if isinstance(graph, Pregel) else ()
    return [getattr(getattr(node.bound, "func", None), "__self__", None) for node in nodes]


def tools_of(graph: Any) -> tuple[set[str], set[str]]:
    """The names of its tools, and of those that its own middleware puts to a person. Empty if they cannot be seen."""
    while hasattr(graph, "bound"):  # as from `with_retry`
        graph = graph.bound
    names: set[str] = set()
    asked: set[str] = set()
    for node in graph.nodes.values() if isinstance(graph, Pregel) else ():
        if isinstance(node.bound, ToolNode):
            names.update(node.bound.tools_by_name)
        middleware = getattr(getattr(node.bound, "func", None), "__self__", None)
        asked.update(getattr(middleware, "interrupt_on", ()))
        for inner_names, inner_asked in map(tools_of, node.subgraphs):
            names |= inner_names
            asked |= inner_asked
    return names, asked
