"""Any callable as a LangChain tool."""

import re
from collections.abc import Callable
from functools import partial
from inspect import isasyncgenfunction, isclass, iscoroutinefunction, isroutine, signature, unwrap
from types import MethodType
from typing import Any, get_type_hints

from langchain_core.tools import StructuredTool

from planner_agent.compat.tools import parameter_hints, without_return_annotation
from planner_agent.errors import SetupError
from planner_agent.text import describe_error


class FunctionTool(StructuredTool):
    """A tool that can still be called as its function was, also as a method."""

    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        function = self.func or self.coroutine
        assert function
        return function(*args, **kwargs)

    def __get__(self, instance: object, owner: type | None = None) -> "FunctionTool":
        function = self.func or self.coroutine
        if instance is None or not function or list(signature(function).parameters)[:1] != ["self"]:
            return self
        marks = self.metadata or {}
        if "max_concurrency" in marks:  # each access makes a copy, and all copies for one object share the limit
            marks = {"resource": f"{self.name} of {id(instance)}", **marks}
        form = "func" if self.func else "coroutine"
        return self.model_copy(update={form: MethodType(function, instance), "metadata": marks})


def function_tool(like: Callable[..., Any]) -> FunctionTool:
    try:
        is_plain = (isroutine(like) or isclass(like)) and not isinstance(like, partial)  # a routine since Python 3.14
        function = like if is_plain else _as_function(like)
        try:
            return _from_function(function)
        except Exception:  # if the return annotation is not the cause, this raises the same again
            return _from_function(without_return_annotation(function))
    except Exception as error:
        raise SetupError(f"{_name_of(like)!r} cannot be made a tool: {describe_error(error)}") from error


def _from_function(function: Callable[..., Any]) -> FunctionTool:
    description = None if function.__doc__ else function.__name__.replace("_", " ")
    func, coroutine = (None, function) if iscoroutinefunction(function) else (function, None)
    tool = FunctionTool.from_function(func, coroutine, description=description)
    assert isinstance(tool, FunctionTool)
    return tool


def _name_of(like: Any) -> str:
    if isinstance(name := getattr(like, "__name__", None), str):
        return name
    if isinstance(like, partial):
        return _name_of(like.func)
    return re.sub(r"(?<=[a-z0-9])(?=[A-Z])", "_", type(like).__name__).lower()


def _as_function(like: Callable[..., Any]) -> Callable[..., Any]:
    """A partial or a callable object. What a partial has bound, such as a key, is no parameter for a model."""
    inner: Any = like
    bound: set[str] = set()
    while isinstance(inner, partial):
        bound, inner = bound | inner.keywords.keys(), inner.func
    code = inner if isroutine(unwrap(inner)) else inner.__call__

    def call(*args: Any, **kwargs: Any) -> Any:
        return like(*args, **kwargs)

    async def acall(*args: Any, **kwargs: Any) -> Any:
        return await like(*args, **kwargs)

    async def each(*args: Any, **kwargs: Any) -> Any:
        async for item in like(*args, **kwargs):
            yield item

    function: Callable[..., Any] = call
    if iscoroutinefunction(code):
        function = acall
    elif isasyncgenfunction(code):
        function = each
    try:
        hints = get_type_hints(code, include_extras=True)
    except Exception:
        hints = parameter_hints(code)
    whole = signature(like)
    free = [p.replace(annotation=hints.get(name, p.empty)) for name, p in whole.parameters.items() if name not in bound]
    vars(function)["__signature__"] = whole.replace(parameters=free, return_annotation=hints.get("return", whole.empty))
    function.__annotations__ = {p.name: hints[p.name] for p in free if p.name in hints}
    function.__name__ = function.__qualname__ = _name_of(like)
    function.__doc__ = getattr(like, "__dict__", {}).get("__doc__") or code.__doc__ or inner.__doc__
    return function
