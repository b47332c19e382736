"""A provider's built-in tools, such as its web search. They are dicts, and run inside a worker's model call."""

from collections.abc import Sequence
from typing import Any

from planner_agent.errors import SetupError

BuiltIn = dict[str, Any]


def name_of(tool: BuiltIn) -> str:
    """Anthropic gives a name, OpenAI a type, and Gemini a single key."""
    return str(tool.get("name") or tool.get("type") or next(iter(tool), ""))


def accepted(tool: BuiltIn) -> BuiltIn:
    if not tool or tool.keys() & {"function", "function_declarations", "parameters", "input_schema", "properties"}:
        raise SetupError("A dict that only describes a function cannot be run. Give the function or a LangChain tool.")
    if str(tool.get("type")).startswith("mcp"):
        raise SetupError(
            "The calls that a provider makes to an MCP server cannot be approved, recorded or made only once. "
            "Give the server's tools through `langchain.mcp.MCPAdapter`."
        )
    return tool


def note_on(tools: Sequence[BuiltIn]) -> list[str]:
    """The line for the planner's listing, if there are any."""
    names = ", ".join(map(name_of, tools))
    return [f'Only inside a task("..."), whose worker has them built in: {names}'] if tools else []
