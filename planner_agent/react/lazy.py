"""Tools whose code does nothing until it is awaited, although LangChain takes them for sync."""

import asyncio
from functools import wraps
from inspect import isasyncgen, isasyncgenfunction, iscoroutine
from typing import Any

from langchain_core.tools import BaseTool

from planner_agent.results import Step
from planner_agent.runtime.outcomes import with_async_iterator_read


def as_async_if_generator(tool: BaseTool) -> BaseTool:
    """An async generator is read on the run's event loop, like any async tool."""
    function = getattr(tool, "func", None) or getattr(tool, "coroutine", None)
    if not isasyncgenfunction(function):
        return tool

    @wraps(function)
    async def start(*args: Any, **kwargs: Any) -> Any:
        return function(*args, **kwargs)

    return tool.model_copy(update={"func": None, "coroutine": start})


def awaited(step: Step) -> Step:
    """For what a sync wrapper around async code returns. Each sync call has a thread of its own, with no loop."""

    async def finish() -> Step:
        value = await step.observation if iscoroutine(step.observation) else step.observation
        return await with_async_iterator_read(step.model_copy(update={"observation": value}))

    return asyncio.run(finish()) if iscoroutine(step.observation) or isasyncgen(step.observation) else step
