"""The tools of MCP servers, connected for as long as the run lasts."""

import asyncio
import json
import os
import re
import shlex
from collections.abc import Callable, Coroutine, Iterator
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryFile
from typing import Any, TextIO, TypeVar

from langchain_core.tools import BaseTool

from planner_agent.compat.tools import suppress_langchain_beta_warning
from planner_agent.concurrency.scope import Scope, drive
from planner_agent.errors import SetupError, missing_extra
from planner_agent.text import describe_error

T = TypeVar("T")
START_SECONDS = 120  # `npx` and `uvx` may have to download the server first


@contextmanager
def mcp_tools(server: str) -> Iterator[list[BaseTool]]:
    """`server` is a command, or a JSON file of `mcpServers`, whose tools are named `server_tool`."""
    try:
        with suppress_langchain_beta_warning():
            from langchain.mcp import MCPAdapter
    except ImportError:
        raise missing_extra("--mcp", "mcp") from None

    # A server's log would break up the progress display. It is shown only if the server does not start.
    with TemporaryFile("w+", encoding="utf-8", errors="replace") as log:
        try:
            adapter = MCPAdapter(_client(server, log))
            _on_tool_loop(lambda: asyncio.wait_for(adapter.__aenter__(), START_SECONDS))
            tools = _on_tool_loop(adapter.list_tools)
        except Exception as error:
            log.seek(0)
            message = f"Cannot start the MCP server {server!r}: {describe_error(error)}\n{log.read()[-2000:]}"
            raise SetupError(message.strip()) from error
        try:
            yield tools
        finally:
            _on_tool_loop(lambda: adapter.__aexit__(None, None, None))


def _client(server: str, log: TextIO) -> Any:
    from fastmcp.client import Client
    from fastmcp.client.group import ClientGroup
    from fastmcp.client.transports import StdioTransport

    command, *args = _words(server)
    if not (server.lower().endswith(".json") and (not args or Path(server).is_file())):
        return Client(StdioTransport(command, args, keep_alive=False, log_file=log))
    group = ClientGroup.from_config(json.loads(Path(server).read_bytes()))
    for client in group.clients.values():
        if isinstance(client.transport, StdioTransport):
            client.transport.keep_alive, client.transport.log_file = False, log
    return group


def _words(command: str) -> list[str]:
    """Quotes group words. A backslash is part of a Windows path, unless elsewhere it escapes a space or a quote."""
    lexer = shlex.shlex(command, posix=True)
    lexer.whitespace_split, lexer.commenters = True, ""
    if os.name == "nt":
        lexer.quotes = '"'  # an apostrophe may be part of a path
    if os.name == "nt" or not re.search(r"""\\[ "']""", command):
        lexer.escape = ""
    return list(lexer)


def _on_tool_loop(work: Callable[[], Coroutine[Any, Any, T]]) -> T:
    """A connection belongs to one event loop: the one on which a sync run calls async tools."""
    scope = Scope(None)
    task = scope.launch(None, work)
    drive(scope.wait(task))
    return task.result()
