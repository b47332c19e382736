"""Tools from a real MCP server on standard input and output."""

import asyncio
import sys

import pytest
from pydantic import BaseModel

from planner_agent import Plan, Ref, Subtask, create_planner_agent
from planner_agent.testing import ScriptedModel
from tests.support.paths import MCP_SERVER

pytest.importorskip("fastmcp")
pytestmark = pytest.mark.filterwarnings("ignore::langchain_core._api.LangChainBetaWarning")


def test_results_pass_by_reference_and_the_read_only_hint_counts(run, tmp_path):
    from fastmcp.client import Client
    from fastmcp.client.transports import StdioTransport
    from langchain.mcp import MCPAdapter

    script = MCP_SERVER
    transport = StdioTransport(sys.executable, [script], cwd=str(tmp_path), keep_alive=False, log_file=tmp_path / "log")
    tools = asyncio.run(MCPAdapter(Client(transport)).list_tools())
    hello = Subtask(id="hello", task="Greet", tool="greet", args={"name": "민지"})
    keep = Subtask(id="keep", task="Note it", tool="note", args={"text": Ref("hello")})

    results = run(create_planner_agent(None, tools), {"plan": Plan(subtasks=[hello, keep])})["results"]

    assert (tmp_path / "note.txt").read_text(encoding="utf-8") == "Hello, 민지"
    assert [result.steps[0].call.effects for result in results.values()] == [False, True]


class Folder(BaseModel):
    name: str
    inside: list["Folder"] = []


class Size(BaseModel):
    files: int


def test_the_planner_is_told_the_output_schema(run):
    from fastmcp import FastMCP
    from langchain.mcp import MCPAdapter

    server = FastMCP("files")

    @server.tool
    def tree() -> Folder:
        """The tree."""

    @server.tool
    def sizes() -> list[Size]:
        """The sizes."""

    @server.tool
    def untyped():
        """Something."""

    model = ScriptedModel()
    run(create_planner_agent(model, asyncio.run(MCPAdapter(server).list_tools())), {"goal": "g"})

    prompt = model.calls[0].prompt
    assert "tree() -> Folder\nsizes() -> list[{files: int}]\nuntyped(): Something." in prompt
    assert "Folder = {name: str, inside: list[Folder]}" in prompt
