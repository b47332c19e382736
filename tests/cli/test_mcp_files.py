"""Files of MCP servers, as editors and desktop apps write them."""

import json
import sys
from pathlib import Path

import pytest

from planner_agent.cli.mcp_config import read_servers
from tests.cli.test_cli import on
from tests.support.loopback import KEY, Loopback
from tests.support.paths import MCP_SERVER

pytest.importorskip("fastmcp")
DESK = {"command": sys.executable, "args": [MCP_SERVER]}


@pytest.fixture
def read(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("MINE", 'a"b\\${c}')
    monkeypatch.setenv("EMPTY", "")

    def read(entry):
        inputs = [{"id": "port", "default": "80"}]
        Path("mcp.json").write_text(json.dumps({"mcpServers": {"s": entry}, "inputs": inputs}))
        return read_servers(Path("mcp.json")).get("s")

    return read


def test_a_vs_code_file_with_disabled_servers_and_tools(cli, monkeypatch):
    monkeypatch.setenv("PLANNER_AGENT_INPUT_MY_KEY", KEY)
    desk = DESK | {"type": "stdio", "envFile": "${workspaceFolder}/my.env", "disabledTools": ["note"], "timeout": 60}
    desk["env"] = {"TOKEN": "${input:my-key}", "UNSET": None}
    off = {"command": "${NOT_SET}", "disabled": True}
    Path("work/.vscode").mkdir(parents=True)
    Path("work/my.env").write_text("GREETING=안녕하세요\n", encoding="cp949")
    text = f'// Ours\n{{"servers": {{"desk": {json.dumps(desk)}, /* later */ "off": {json.dumps(off)},}},}}'
    Path("work/.vscode/mcp.json").write_text(text, encoding="utf-16")

    with Loopback(planner='hi = desk_greet(name="Jo")\nend') as server:
        done = cli("run", "Greet", "--mcp", "work/.vscode/mcp.json", *on(server))

    assert done.exit_code == 0, done.stderr
    assert "안녕하세요, Jo" in server.asked("responder")[0].text
    listing = server.asked("planner")[0].text
    assert "desk_seat" in listing and "desk_note" not in listing
    assert Path("work/servers.txt").exists()  # it ran in the workspace
    assert KEY.encode() not in next(Path("runs").glob("*.*")).read_bytes()


def test_a_file_whose_servers_are_all_off_adds_no_tools(cli):
    Path("mcp.json").write_text(json.dumps({"mcp": {"servers": {"desk": DESK | {"enabled": False}}}}))
    with Loopback(planner="answer: Hi") as server:
        done = cli("run", "Hi", "--mcp", "mcp.json", *on(server))
    assert done.exit_code == 0 and "No server in mcp.json is switched on" in done.stderr
    assert not Path("servers.txt").exists()


@pytest.mark.parametrize(
    ("written", "value"),
    [
        ("<${MINE}>", '<a"b\\${c}>'),
        ("${env:MINE}", 'a"b\\${c}'),
        ("${MINE:-x}", 'a"b\\${c}'),
        ("${EMPTY}", ""),
        ("${EMPTY:-x}${NOT_SET:-http://a:1}${NOT_SET:-}", "xhttp://a:1"),
        ("${NOT_SET:-${EMPTY}/a}", "/a"),
        ("${input:port}", "80"),
        ("$MINE", "$MINE"),
    ],
)
def test_variables(read, written, value):
    local = read({"command": f" {written}", "args": [written], "env": {"A": written}}).config
    remote = read({"httpUrl": written, "headers": {"A": written}}).config
    assert {local["command"][1:], *local["args"], local["env"]["A"], remote["url"], remote["headers"]["A"]} == {value}


def test_an_argument_that_the_server_fills_in_itself_is_left(read):
    entry = {"command": "npx", "args": ["Authorization:${AUTH}", 80], "env": {"AUTH": "Bearer x"}}
    assert read(entry).config["args"] == ["Authorization:${AUTH}", "80"]


@pytest.mark.parametrize(
    ("fields", "offered"),
    [
        ({"includeTools": ["a", "b"], "excludeTools": ["b"]}, "a"),
        ({"tools": ["*"], "disabledTools": ["a"]}, "bc"),
        ({"tools": ["c"], "type": "local"}, "c"),
        ({"tools": []}, ""),
    ],
)
def test_lists_of_tools(read, fields, offered):
    assert "".join(filter(read(DESK | fields).offers, "abc")) == offered


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ('{"servers": {"s": {"command": "${NOT_SET}"}}}', "'s' uses ${NOT_SET}, but NOT_SET is not set"),
        ('{"servers": {"s": {"command": "${input:api-key}"}}}', "Set PLANNER_AGENT_INPUT_API_KEY"),
        ('{"servers": {"s": {"command": "${command:python.path}"}}}', "only VS Code"),
        ('{"servers": {"s": {"command": "x", "sandboxEnabled": true}}}', "sandbox"),
        ('{"servers": {"s": {"command": "x", "disabledTools": "note"}}}', "list of names"),
        ('{"servers": {"s": {"command": "x", "envFile": "absent.env"}}}', "absent.env"),
        ('{"servers": {"s": {"args": []}}}', "needs a `command` or a `url`"),
        ('{"servers": []}', "no `mcpServers` or `servers`"),
        ('{\n"servers" {}}', "line 2"),
    ],
)
def test_a_bad_file_is_explained(cli, text, cause):
    Path("mcp.json").write_text(text)
    with Loopback() as server:
        done = cli("run", "Hi", "--mcp", "mcp.json", *on(server))
    assert done.exit_code == 2 and cause in done.stderr
