"""Marks on tools that tell the scheduler how freely it may call them."""

from collections.abc import Callable
from typing import Any, overload

from langchain_core.tools import BaseTool

from planner_agent.compat.tools import says_read_only
from planner_agent.errors import SetupError
from planner_agent.functions import FunctionTool, function_tool
from planner_agent.plan import Plan

ToolLike = BaseTool | Callable[..., Any] | dict[str, Any]
"""A dict is one of a provider's built-in tools."""


def to_tool(like: ToolLike) -> BaseTool:
    if isinstance(like, BaseTool):
        return like
    if isinstance(like, Plan):
        raise SetupError("Only a planner can call a plan. Put it in the `tools` of the agent itself, as it is.")
    if not callable(like):
        raise SetupError(f"A tool must be a function or a LangChain tool, not {type(like).__name__}.")
    return function_tool(like)


def _marked(like: ToolLike, **marks: Any) -> BaseTool:
    original = to_tool(like)
    return original.model_copy(update={"metadata": {**(original.metadata or {}), **marks}})


@overload
def read_only(tool: Callable[..., Any]) -> FunctionTool: ...
@overload
def read_only(tool: BaseTool) -> BaseTool: ...
def read_only(tool: ToolLike) -> BaseTool:
    """A copy marked free of side effects: it may start while the plan is unfinished, and be called again."""
    return _marked(tool, read_only=True)


@overload
def exclusive(tool: Callable[..., Any], at_once: int = 1, *, resource: str | None = None) -> FunctionTool: ...
@overload
def exclusive(tool: BaseTool, at_once: int = 1, *, resource: str | None = None) -> BaseTool: ...
def exclusive(tool: ToolLike, at_once: int = 1, *, resource: str | None = None) -> BaseTool:
    """A copy of which only `at_once` calls run together, in all runs. With 1, calls keep their written order.

    Tools that name the same `resource`, such as "browser", share the limit and the order.
    """
    if at_once < 1:
        raise SetupError("`at_once` must be at least 1.")
    return _marked(tool, max_concurrency=at_once, **({"resource": resource} if resource else {}))


def is_read_only(tool: BaseTool) -> bool:
    return says_read_only(tool.metadata or {})
