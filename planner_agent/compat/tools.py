"""What LangChain's tools know about themselves, but do not say in public."""

from collections.abc import Callable, Mapping
from dataclasses import replace
from functools import wraps
from inspect import getclosurevars, getdoc, isfunction
from types import FunctionType
from typing import Any, get_type_hints

from langchain_core._api import suppress_langchain_beta_warning
from langchain_core.tools import BaseTool
from langgraph.prebuilt.tool_node import _get_all_injected_args, _InjectedArgs

__all__ = ["has_async_form", "has_sync_form", "injected_args", "suppress_langchain_beta_warning"]


def injected_args(tool: BaseTool) -> _InjectedArgs:
    try:
        found = _get_all_injected_args(tool)
    except Exception:  # it evaluates the return annotation too
        found = _get_all_injected_args(tool.model_copy(update={"func": without_return_annotation(code_of(tool))}))
    # LangGraph fills any parameter that is named `runtime`, also where that is a text for the model to give.
    if found.runtime == "runtime" and "runtime" not in found.all_injected_keys and _is_typed(tool, "runtime"):
        return replace(found, runtime=None)
    return found


def _is_typed(tool: BaseTool, name: str) -> bool:
    if isinstance(tool.args_schema, dict):
        return name in tool.args_schema.get("properties", ())
    field = getattr(tool.get_input_schema(), "model_fields", {}).get(name)
    return field is not None and field.annotation is not Any


def without_return_annotation(function: Callable[..., Any]) -> Callable[..., Any]:
    """LangChain has no use for it, but raises if it names something that is imported only for type checkers."""
    if not isfunction(function):
        return function
    copy = FunctionType(
        function.__code__, function.__globals__, function.__name__, function.__defaults__, function.__closure__
    )
    wraps(function)(copy)
    copy.__kwdefaults__ = function.__kwdefaults__
    copy.__annotations__ = {name: each for name, each in function.__annotations__.items() if name != "return"}
    return copy


def parameter_hints(code: Callable[..., Any]) -> dict[str, Any]:
    """Of a function or a method, whether or not its return annotation can be evaluated."""
    return get_type_hints(without_return_annotation(getattr(code, "__func__", code)), include_extras=True)


def code_of(tool: BaseTool) -> Callable[..., Any]:
    """The function or method that the tool's author wrote."""
    return getattr(tool, "func", None) or getattr(tool, "coroutine", None) or tool._run


def description_of(tool: BaseTool) -> str:
    """With the `Returns:` section, which `parse_docstring=True` drops."""
    first, *others = (getdoc(code_of(tool)) or "").split("\n\n")
    is_parsed = first and tool.description.startswith(first) and "Returns:" not in tool.description
    returns = [block for block in others if is_parsed and block.startswith("Returns:")]
    return "\n\n".join([tool.description, *returns])


def mcp_output_schema(tool: BaseTool) -> dict[str, Any] | None:
    """LangChain's adapter leaves it out of the tool. Its coroutine still holds the server's own description."""
    coroutine = getattr(tool, "coroutine", None)
    if not (isfunction(coroutine) and coroutine.__module__ == "langchain.mcp.tools"):
        return None
    return getattr(getclosurevars(coroutine).nonlocals.get("tool"), "output_schema", None)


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
