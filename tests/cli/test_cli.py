"""The command against a scripted model server: options, output and errors."""

import json
import os
import shlex
import subprocess
import sys
from pathlib import Path

import pytest

from tests.support.command import command
from tests.support.loopback import KEY, Error, Loopback, Say
from tests.support.paths import MCP_SERVER

SUM = 'total = calculator(expression="2 + 3")\nend'


def on(server):
    return ["--model", "mock", "--base-url", server.url]


def test_help_imports_no_framework():
    argv = [sys.executable, "-X", "importtime", "-m", "planner_agent", "--help"]
    done = subprocess.run(argv, capture_output=True, text=True, check=True)
    imported = {line.rpartition("|")[2].strip().partition(".")[0] for line in done.stderr.splitlines()}
    assert "resume" in done.stdout and "typer" in imported
    assert not [name for name in imported if name.startswith(("lang", "openai", "temporal", "networkx"))]


def test_a_korean_goal_in_an_ascii_locale_with_no_key_kept(tmp_path):
    env = {"LC_ALL": "C", "PYTHONUTF8": "0", "PYTHONCOERCECLOCALE": "0", "OPENAI_API_KEY": KEY}
    (tmp_path / "docs").mkdir()
    (tmp_path / "docs" / "a.md").write_text("서울은 주말에 비가 옵니다.", encoding="utf-8")
    with Loopback(planner='날씨 = search(query="서울")\nend', responder="비가 와요.") as server:
        files = ["--docs", "docs", "--save", "run.json", "--html", "run.html"]
        done = command(tmp_path, "run", "서울 날씨는?", *on(server), *files, env=env)
    assert (done.returncode, done.stdout) == (0, "비가 와요.\n")
    assert "done 날씨" in done.stderr and "\x1b" not in done.stderr
    assert "서울 날씨는?" in server.asked("planner")[0].text
    assert "주말에 비가" in server.asked("responder")[0].text
    assert server.requests[0].headers["authorization"] == f"Bearer {KEY}"
    (kept,) = (tmp_path / "runs").iterdir()
    assert (kept.stat().st_mode & 0o777, kept.parent.stat().st_mode & 0o777) == (0o600, 0o700)
    assert not any(KEY.encode() in path.read_bytes() for path in [kept, *tmp_path.glob("run.*")])


def test_json_is_alone_on_standard_output(cli):
    Path("mine.py").write_text(
        "from os.path import dirname\n"
        "print('loading')\n"
        "def _helper(): ...\n"
        "def double(n: int):\n"
        "    from langgraph.config import get_stream_writer\n"
        "    get_stream_writer()('halfway')\n"
        "    print('doubling')\n"
        "    return 2 * n\n"
    )
    with Loopback(planner="x = double(n=21)\nend") as server:
        done = cli("run", "-", "--tools", "mine.py", "--json", *on(server), input="Double 21")
    result = json.loads(done.stdout)
    assert (result["goal"], result["status"], result["results"]["x"]["output"]) == ("Double 21", "done", 42)
    assert "doubling" in done.stderr
    assert not any(name in server.asked("planner")[0].text for name in ("_helper(", "dirname("))


def test_a_list_names_the_tools(cli):
    Path("mine.py").write_text("def offered(): ...\ndef withheld(): ...\nTOOLS = [offered]\n")
    with Loopback() as server:
        cli("run", "Hi", "--tools", "mine.py", *on(server))
    assert "offered" in server.requests[0].text and "withheld" not in server.requests[0].text


def test_a_saved_run_is_shown(cli):
    with Loopback(planner=SUM, responder="Five.") as server:
        cli("run", "Add", "--save", "run.json", *on(server))
    done = cli("show", "run.json", "--html", "run.html")
    assert "[done] total" in done.stdout and done.stdout.endswith("Five.\n")
    assert "Five." in Path("run.html").read_text(encoding="utf-8")


def test_an_answer_that_starts_again_reaches_a_pipe_once(cli):
    with Loopback(planner=SUM, responder=[Say("It is perhaps fo", then="drop"), "Five."]) as server:
        assert cli("run", "Add", *on(server)).stdout == "Five.\n"


@pytest.mark.parametrize(("plan", "code"), [("", 1), ('good = calculator(expression="1")\n', 3)])
def test_exit_codes_follow_the_status(cli, plan, code):
    with Loopback(planner=f'{plan}bad = task("Try")\nend', worker=Error(400)) as server:
        done = cli("run", "Try", "--max-replans", "0", *on(server))
    assert done.exit_code == code and "Not finished" in done.stdout


def test_the_model_comes_from_the_environment(cli):
    with Loopback() as server:
        named = cli("run", "Hi", env={"PLANNER_AGENT_MODEL": "qwen3:8b", "PLANNER_AGENT_BASE_URL": server.url})
        default = cli("run", "Hi", env={"OPENAI_API_KEY": KEY, "OPENAI_BASE_URL": server.url})
    assert named.stdout == default.stdout == "Hello.\n"
    assert [request.body["model"] for request in server.requests] == ["qwen3:8b", "gpt-5.4-mini"]


def test_without_a_model_one_message_gives_the_ways(cli):
    done = cli("run", "Hi")
    assert done.exit_code == 2
    assert all(way in done.stderr for way in ("OPENAI_API_KEY", "--base-url", '"local"'))


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (["--docs", "absent"], "no folder at absent"),
        (["--tools", "absent.py"], "no Python file"),
        (["--tools", "broken.py"], "broken.py, line 2: ZeroDivisionError"),
        (["--tools", "empty.py"], "has no tools"),
        (["--approve", "calculater"], "calculater"),
        (["--html", "absent/run.html"], "--html needs"),
        (["--max-parallel", "0"], "--max-parallel"),
        (["--base-url", "http://me:secret@127.0.0.1/v1"], "no password"),
        ([], "key"),
    ],
)
def test_a_set_up_fault_is_one_message_and_leaves_no_run(cli, options, message):
    Path("broken.py").write_text("x = 0\n1 / x\n")
    Path("empty.py").touch()
    with Loopback(planner=Error(401, "Incorrect API key")) as server:
        done = cli("run", "Hi", *on(server), *options)
    assert (done.exit_code, done.stdout) == (2, "") and message in done.stderr
    assert not list(Path().glob("runs/*"))


@pytest.mark.parametrize(
    ("args", "message"),
    [
        (["run", " "], "goal is empty"),
        (["resume"], "no unfinished run"),
        (["resume", "../bad"], "no run '../bad'"),
        (["resume", "bad"], "not a database"),
        (["show", "absent.json"], "absent.json"),
        (["show", "runs/bad.sqlite"], "not JSON"),
    ],
)
def test_bad_arguments(cli, args, message):
    Path("runs").mkdir()
    Path("runs/bad.sqlite").write_text("not what it seems " * 20)
    done = cli(*args)
    assert done.exit_code == 2 and message in done.stderr


def test_an_mcp_command_is_started_once_and_ends_with_the_run(cli):
    pytest.importorskip("fastmcp")
    with Loopback(planner='hi = greet(name="민지")\nsaved = note(text=hi)\nend') as server:
        done = cli("run", "Greet", "--mcp", shlex.join([sys.executable, MCP_SERVER]), "--json", *on(server))
    assert done.exit_code == 0, done.output
    assert Path("note.txt").read_text(encoding="utf-8") == "Hello, 민지"
    results = json.loads(done.stdout)["results"]
    assert [results[id]["steps"][0]["call"]["effects"] for id in ("hi", "saved")] == [False, True]
    assert "chatter" not in done.output
    (pid,) = Path("servers.txt").read_text().split()
    with pytest.raises(ProcessLookupError):
        os.kill(int(pid), 0)


@pytest.mark.parametrize("written", [r"tools\server.py", r'"my tools\server.py"', r"my\ server.py"])
def test_an_mcp_command_keeps_the_backslashes_of_a_path(cli, written):
    pytest.importorskip("fastmcp")
    path = written.strip('"').replace("\\ ", " ")
    Path(path).write_text("raise SystemExit('It was found')", encoding="utf-8")
    with Loopback() as server:
        done = cli("run", "Hi", "--mcp", f"{shlex.quote(sys.executable)} {written}", *on(server))
    assert "It was found" in done.stderr


def test_an_mcp_file_names_tools_by_server_and_is_not_kept(cli):
    pytest.importorskip("fastmcp")
    entry = {"command": sys.executable, "args": [MCP_SERVER], "env": {"GREETING": "Hey", "TOKEN": KEY}}
    Path("my servers.json").write_text(json.dumps({"mcpServers": {"desk": entry}}), encoding="utf-8-sig")
    with Loopback(planner='hi = desk_greet(name="Jo")\nend') as server:
        assert cli("run", "Greet", "--mcp", "my servers.json", *on(server)).exit_code == 0
    assert "Hey, Jo" in server.asked("responder")[0].text
    assert KEY.encode() not in next(Path("runs").iterdir()).read_bytes()


@pytest.mark.parametrize(
    ("mcp", "message"),
    [
        (shlex.join([sys.executable, "-c", "raise SystemExit('no token given')"]), "no token given"),
        ("./absent-server", "absent-server"),
        ("absent.json", "No such file"),
    ],
)
def test_an_mcp_server_that_does_not_start(cli, mcp, message):
    pytest.importorskip("fastmcp")
    with Loopback() as server:
        done = cli("run", "Hi", "--mcp", mcp, *on(server))
    assert done.exit_code == 2 and message in done.stderr.partition(f"{mcp!r}:")[2]


def test_skipped_documents_are_named(cli):
    Path("docs").mkdir()
    Path("docs/a.md").write_text("Parking is free.")
    Path("docs/b.hwp").write_text("x")
    with Loopback(planner="answer: Hi") as server:
        done = cli("run", "Hi", "--docs", "docs", *on(server))
    assert done.exit_code == 0 and "b.hwp: not a supported format" in done.stderr


def test_a_piped_goal_in_korean_windows_encoding(cli):
    with Loopback(planner="answer: Hi") as server:
        cli("run", "-", *on(server), input="연차는 며칠인가요?".encode("cp949"))
    assert "연차는 며칠인가요?" in server.asked("planner")[0].text
