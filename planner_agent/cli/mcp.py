"""The tools of MCP servers, connected for as long as the run lasts."""

import asyncio
import os
import re
import shlex
from collections.abc import Callable, Coroutine, Iterator
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryFile
from typing import Any, TextIO, TypeVar

from langchain_core.tools import BaseTool

from planner_agent.cli.mcp_config import Server, read_servers
from planner_agent.cli.output import say
from planner_agent.compat.tools import suppress_langchain_beta_warning
from planner_agent.concurrency.scope import Scope, drive
from planner_agent.errors import SetupError, missing_extra
from planner_agent.text import describe_error

T = TypeVar("T")
START_SECONDS = 120  # `npx` and `uvx` may have to download the server first


@contextmanager
def mcp_tools(server: str) -> Iterator[list[BaseTool]]:
    """`server` is a command, or a JSON file of servers, whose tools are named `server_tool`."""
    try:
        with suppress_langchain_beta_warning():
            from langchain.mcp import MCPAdapter
        servers = read_servers(Path(server).expanduser()) if _is_file(server) else None
    except ImportError:
        raise missing_extra("--mcp", "mcp") from None
    except (SetupError, ValueError) as error:
        raise SetupError(f"Cannot use --mcp {server!r}: {error}") from error
    if servers == {}:
        say(f"No server in {server} is switched on.", "yellow")
        yield []
        return

    # A server's log would break up the progress display. It is shown only if the server does not start.
    with TemporaryFile("w+", encoding="utf-8", errors="replace") as log:
        try:
            adapter = MCPAdapter(_group(servers, log) if servers else _client(server, log))
            _on_tool_loop(lambda: asyncio.wait_for(adapter.__aenter__(), START_SECONDS))
            tools = _on_tool_loop(adapter.list_tools)
            if servers:
                tools = _on_tool_loop(lambda: _offered(tools, adapter.client, servers))
        except Exception as error:
            log.seek(0)
            notes = getattr(error, "__notes__", [])  # they name the servers of a group that failed
            lines = [f"Cannot start the MCP server {server!r}: {describe_error(error)}", *notes, log.read()[-2000:]]
            raise SetupError("\n".join(lines).strip()) from error
        try:
            yield tools
        finally:
            _on_tool_loop(lambda: adapter.__aexit__(None, None, None))


def _is_file(server: str) -> bool:
    """A command may end in the name of a JSON file too."""
    return server.lower().endswith((".json", ".jsonc")) and (os.path.isfile(server) or len(_words(server)) == 1)


def _client(server: str, log: TextIO) -> Any:
    from fastmcp.client import Client
    from fastmcp.client.transports import StdioTransport

    command, *args = _words(server)
    return Client(StdioTransport(command, args, keep_alive=False, log_file=log))


def _group(servers: dict[str, Server], log: TextIO) -> Any:
    from fastmcp.client.group import ClientGroup
    from fastmcp.client.transports import StdioTransport

    group = ClientGroup.from_config({"mcpServers": {name: server.config for name, server in servers.items()}})
    for client in group.clients.values():
        if isinstance(client.transport, StdioTransport):
            client.transport.keep_alive, client.transport.log_file = False, log
    return group


async def _offered(tools: list[BaseTool], group: Any, servers: dict[str, Server]) -> list[BaseTool]:
    offered = []
    for tool in tools:
        route = await group.resolve_tool(tool.name)
        if servers[route.server_name].offers(route.upstream_name):
            offered.append(tool)
    return offered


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
