"""A task: what the user says, tools over a world of its own, and a check of the outcome."""

import asyncio
import copy
import inspect
import random
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from typing import Any

from langchain_core.tools import BaseTool, StructuredTool, ToolException, create_schema_from_function

Function = Callable[..., Any]
Check = Callable[["Task", int, str], str | None]
"""From the task, the number of a turn and its answer, to what is wrong. Called once after each turn."""

LATENCY_SIGMA = 0.9  # of a lognormal whose median is 1 s


@dataclass(frozen=True)
class Tool:
    name: str
    description: str
    schema: Any
    function: Function
    """Raises `ToolException` for a call that fails."""
    read_only: bool = False


@dataclass
class Call:
    tool: str
    args: dict[str, Any]
    reply: Any = None
    failed: bool = False


@dataclass
class Task:
    """Good for one run, since its tools change its world."""

    id: str
    turns: list[str]
    tools: list[Tool]
    check: Check
    system_prompt: str | None = None
    calls: list[Call] = field(default_factory=list)

    def call(self, name: str, /, **args: Any) -> Any:
        """Call a tool at once, and keep a record of it."""
        tool = next(tool for tool in self.tools if tool.name == name)
        self.calls.append(call := Call(name, copy.deepcopy(args)))
        try:
            call.reply = copy.deepcopy(tool.function(**args))  # or a later effect could change an earlier reply
        except ToolException as error:
            call.reply, call.failed = str(error), True
            raise
        return copy.deepcopy(call.reply)

    def made(self, name: str) -> list[Call]:
        """The calls of a tool that did not fail."""
        return [call for call in self.calls if call.tool == name and not call.failed]

    def latency(self, name: str) -> float:
        """Simulated seconds for a tool's next call. Seeded by its number, so that wording does not change it."""
        number = sum(call.tool == name for call in self.calls)
        return random.Random(f"{self.id} {name} {number}").lognormvariate(0, LATENCY_SIGMA)

    def timed(self, tool: Tool, pace: float = 1) -> BaseTool:
        """The tool as an agent gets it. `pace` is real seconds a simulated second."""

        async def run(**given: Any) -> Any:
            seconds = self.latency(tool.name)
            try:
                return self.call(tool.name, **given)
            finally:
                await asyncio.sleep(seconds * pace)

        return StructuredTool(
            name=tool.name, description=tool.description, args_schema=tool.schema, coroutine=run, handle_tool_error=True
        )


def tools_of(reads: Iterable[Function], effects: Iterable[Function] = ()) -> list[Tool]:
    """Tools from annotated functions with docstrings."""

    def described(function: Function, read_only: bool) -> Tool:
        schema = create_schema_from_function(function.__name__, function)
        return Tool(function.__name__, inspect.getdoc(function) or "", schema, function, read_only)

    return [*(described(each, True) for each in reads), *(described(each, False) for each in effects)]


def row_with(rows: Iterable[dict[str, Any]], **wanted: Any) -> dict[str, Any]:
    """The row with these values, or a tool's error."""
    for row in rows:
        if wanted.items() <= row.items():
            return row
    raise ToolException(f"There is no record with {wanted}.")
