"""Marks on tools that tell the scheduler how freely it may call them."""

from collections.abc import Callable
from typing import Any

from langchain_core.tools import BaseTool, tool

from planner_agent.compat.tools import says_read_only, without_return_annotation
from planner_agent.errors import SetupError

ToolLike = BaseTool | Callable[..., Any]


def to_tool(like: ToolLike) -> BaseTool:
    if isinstance(like, BaseTool):
        return like
    if not callable(like):
        raise SetupError(f"A tool must be a function or a LangChain tool, not {type(like).__name__}.")
    description = None if like.__doc__ else like.__name__.replace("_", " ")
    try:
        return tool(like, description=description)
    except Exception:  # if the return annotation is not the cause, this raises the same again
        return tool(without_return_annotation(like), description=description)


def _marked(like: ToolLike, **marks: Any) -> BaseTool:
    original = to_tool(like)
    return original.model_copy(update={"metadata": {**(original.metadata or {}), **marks}})


def read_only(tool: ToolLike) -> BaseTool:
    """A copy marked free of side effects: it may start while the plan is unfinished, and be called again."""
    return _marked(tool, read_only=True)


def exclusive(tool: ToolLike, at_once: int = 1, *, resource: str | None = None) -> BaseTool:
    """A copy of which only `at_once` calls run together, in all runs. With 1, calls keep their written order.

    Tools that name the same `resource`, such as "browser", share the limit and the order.
    """
    if at_once < 1:
        raise SetupError("`at_once` must be at least 1.")
    return _marked(tool, max_concurrency=at_once, **({"resource": resource} if resource else {}))


def is_read_only(tool: BaseTool) -> bool:
    return says_read_only(tool.metadata or {})
