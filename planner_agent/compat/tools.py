"""What LangChain's tools know about themselves, but do not say in public."""

from collections.abc import Mapping
from functools import wraps
from typing import Any

from langchain_core._api import suppress_langchain_beta_warning
from langchain_core.tools import BaseTool
from langgraph.prebuilt.tool_node import _get_all_injected_args as injected_args

__all__ = ["has_async_form", "has_sync_form", "injected_args", "suppress_langchain_beta_warning"]


def has_sync_form(tool: BaseTool) -> bool:
    if hasattr(tool, "coroutine"):
        return bool(getattr(tool, "func", None))
    return True


def has_async_form(tool: BaseTool) -> bool:
    """False where LangChain would only run the sync form on a pool thread."""
    if hasattr(tool, "coroutine"):
        return bool(tool.coroutine)
    return type(tool)._arun is not BaseTool._arun


def keeping_returns(tool: BaseTool, returns: list[Any]) -> BaseTool:
    """A copy that adds to `returns` what the tool's code returns, before LangChain makes a message of it.

    The code still runs on the original, so a tool that keeps state in its own fields does not lose it.
    """

    @wraps(tool._run)
    def run(*args: Any, **kwargs: Any) -> Any:
        returns.append(tool._run(*args, **kwargs))
        return returns[-1]

    @wraps(tool._arun)
    async def arun(*args: Any, **kwargs: Any) -> Any:
        returns.append(await tool._arun(*args, **kwargs))
        return returns[-1]

    copy = tool.model_copy()
    vars(copy).update(_run=run, _arun=arun)
    return copy


def says_read_only(metadata: Mapping[str, Any]) -> bool:
    """Whether a tool's metadata has our mark, or an MCP server's hint in any of the places where adapters put it."""
    hints = {**metadata, **metadata.get("mcp", {}).get("tool", {}).get("annotations", {})}
    return any(hints.get(name) is True for name in ("read_only", "read_only_hint", "readOnlyHint"))
