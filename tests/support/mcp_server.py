"""A real MCP server on standard input and output, for the command's tests."""

import os
import sys
from pathlib import Path

from fastmcp import Context, FastMCP
from mcp.types import ElicitRequest, ElicitRequestFormParams, InputRequiredResult

server = FastMCP("notes")


@server.tool(annotations={"readOnlyHint": True})
def greet(name: str) -> str:
    """Greet someone."""
    return f"{os.environ.get('GREETING', 'Hello')}, {name}"


@server.tool
def note(text: str) -> str:
    """Write a note."""
    Path("note.txt").write_text(text, encoding="utf-8")
    return "noted"


@server.tool
def seat(context: Context) -> str | InputRequiredResult:
    """Seat a party, after asking its size."""
    if context.input_responses:
        return f"Seated {context.input_responses['party'].content}"
    schema = {
        "type": "object",
        "properties": {"size": {"type": "integer"}, "name": {"type": "string"}},
        "required": ["size"],
    }
    form = ElicitRequestFormParams(message="How many?", requested_schema=schema)
    return InputRequiredResult(input_requests={"party": ElicitRequest(params=form)})


if __name__ == "__main__":
    with open("servers.txt", "a") as started:
        print(os.getpid(), file=started)
    print("chatter from the server", file=sys.stderr)
    server.run(show_banner=False)
