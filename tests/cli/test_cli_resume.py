"""The command as a real process against a scripted model server: killed, stopped, paused and answered."""

import json
import shlex
import signal
import sys
import threading

import pytest

from tests.support.command import command, started, terminal, wait_until
from tests.support.loopback import Loopback, Say
from tests.support.paths import MCP_SERVER

pytestmark = pytest.mark.timeout(300)  # several processes start in each test, slowly on a busy machine

TOOLS = """
import time
from pathlib import Path
from langgraph.types import interrupt
from planner_agent import read_only

def _log(line):
    with open("calls.txt", "a", encoding="utf-8") as file:
        print(line, file=file)
    while Path(f"hold {line}").exists():
        time.sleep(0.02)
    return line

@read_only
def look(at: str):
    return _log(f"look {at}")

def send(to: str, copies: int = 1):
    return _log(f"send {to} {copies!r}")

@read_only
def ask():
    return _log(f"told {interrupt('Which city?')}")
"""


@pytest.fixture(autouse=True)
def tools(tmp_path):
    (tmp_path / "tools.py").write_text(TOOLS)


def run(server, *options):
    return ["run", "Do it", "--model", "mock", "--base-url", server.url, "--tools", "tools.py", *options]


def calls(folder):
    log = folder / "calls.txt"
    return sorted(log.read_text(encoding="utf-8").splitlines()) if log.exists() else []


def test_a_killed_run_resumes_from_elsewhere_and_repeats_no_effect(tmp_path):
    (tmp_path / "hold send bob 1").touch()
    (elsewhere := tmp_path / "elsewhere").mkdir()
    with Loopback(planner='a = send(to="ann")\nb = send(to="bob").after(a)\nend') as server:
        with started(tmp_path, *run(server, "--json", "--save", "run.json")) as process:
            wait_until(lambda: len(calls(tmp_path)) == 2)
            second = command(tmp_path, "resume")
            assert second.returncode == 2 and "in use by another process" in second.stderr
            process.kill()
        done = command(tmp_path, "resume", cwd=elsewhere)
        assert len(server.asked("planner")) == 1
    result = json.loads(done.stdout)
    assert calls(tmp_path) == ["send ann 1", "send bob 1"]
    assert (done.returncode, result["results"]["a"]["output"]) == (3, "send ann 1")
    assert [doubt["subtask"] for doubt in result["in_doubt"]] == ["b"]
    assert 'In doubt: send(to="bob") in b' in done.stderr
    assert (tmp_path / "run.json").exists()
    assert command(tmp_path, "runs").stdout.split() == [result["run"], "partial", "Do", "it"]
    assert "no unfinished run" in command(tmp_path, "resume").stderr


def test_ctrl_c_stops_and_says_how_to_go_on(tmp_path):
    (hold := tmp_path / "hold look b").touch()
    with Loopback(planner='a = look(at="a")\nb = look(at="b").after(a)\nc = send(to="c").after(b)\nend') as server:
        with started(tmp_path, *run(server)) as process:
            wait_until(lambda: len(calls(tmp_path)) == 2)
            process.send_signal(signal.SIGINT)
            _, err = process.communicate()
        assert process.returncode == 130 and "Traceback" not in err
        assert calls(tmp_path) == ["look a", "look b"]
        hold.unlink()
        done = command(tmp_path, *shlex.split(err.partition("To go on: planner-agent")[2]))
    assert (done.returncode, done.stdout) == (0, "Answer.\n")
    assert calls(tmp_path) == ["look a", "look b", "look b", "send c 1"]


def test_a_run_pauses_without_a_terminal_and_is_answered_at_one(tmp_path):
    plan = """q = ask()
other = look(at="x")
a = send(to="a", copies=1).after(q)
b = send(to="b", copies=1).after(a)
c = send(to="c").after(b)
d = send(to="d").after(b)
end"""
    with Loopback(planner=plan) as server:
        paused = command(tmp_path, *run(server, "--approve", "send"))
        assert (paused.returncode, paused.stdout, calls(tmp_path)) == (4, "", ["look x"])
        assert "Waiting: Which city?" in paused.stderr and "planner-agent resume" in paused.stderr
        with terminal(tmp_path, "resume") as person:
            person.expect("Your answer", "서울")
            person.expect('send(to="a", copies=1)', "")  # a bare Enter approves nothing
            person.expect("Type one of these", "a")
            person.expect('send(to="b", copies=1)', "edit")
            person.expect("to [b]", "")
            person.expect("copies [1]", "2")
            for choice, prompt, text in [("res", "The result", "Sent by hand"), ("rej", "Why", "Too late")]:
                person.expect("wants to call", choice)
                person.expect(prompt, text)
            person.wait()
        told = "\n".join(request.text for request in server.requests)
    assert calls(tmp_path) == ["look x", "send a 1", "send b 2", "told 서울"]
    assert "Sent by hand" in told and "Too late" in told


def test_the_planners_question_is_put_at_the_terminal(tmp_path):
    (tmp_path / "tools.py").write_text(f"{TOOLS}\nfrom planner_agent.tools import ask_user\nTOOLS = [send, ask_user]")
    plan = 'room = ask_user("Which room?", ["12", "14"])\ns = send(to=room)\nend'
    with Loopback(planner=plan) as server, terminal(tmp_path, *run(server)) as person:
        person.expect("Which room? (12 / 14)")
        person.expect("Your answer", "14")  # it stays text, though it reads as JSON
        person.wait()
    assert calls(tmp_path) == ["send 14 1"]


def test_a_plan_is_rejected_then_edited_and_the_answer_streams(tmp_path):
    edit = "import pathlib, sys; p = pathlib.Path(sys.argv[1]); p.write_text(p.read_text().replace('second', 'third'))"
    seen, streamed = threading.Event(), []

    def wait():
        streamed.append(seen.wait(90))

    plans = ['a = look(at="first")\nend', 'a = look(at="second")\nend']
    with (
        Loopback(planner=plans, responder=Say(["answer: One,\n", wait, "two.\x1b[2J"])) as server,
        terminal(
            tmp_path, *run(server, "--review"), env={"EDITOR": shlex.join([sys.executable, "-c", edit])}
        ) as person,
    ):
        person.expect("approve, edit or reject", "r")
        person.expect("What should change", "Look elsewhere")
        person.expect("approve, edit or reject", "e")
        person.expect("One,\r\n")
        seen.set()
        assert person.wait() == 0
        assert "\x1b[2Ktwo.\ufffd[2J\r\n" in person.screen  # the board makes way, and the escape is defused
    assert streamed == [True]
    assert "Look elsewhere" in server.asked("planner")[1].text
    assert calls(tmp_path) == ["look third"]


def test_an_mcp_server_asks_the_person(tmp_path):
    pytest.importorskip("fastmcp")
    with (
        Loopback(planner="table = seat()\nend") as server,
        terminal(tmp_path, *run(server, "--mcp", shlex.join([sys.executable, MCP_SERVER]))) as person,
    ):
        person.expect("accept, decline or cancel", "a")
        person.expect("size (integer)", "4")
        person.expect("name (string)", "")
        assert person.wait() == 0
    assert "Seated {'size': 4}" in server.asked("responder")[0].text


NESTED = """
from planner_agent import as_tool, create_planner_agent
from planner_agent.testing import ScriptedModel

inner = create_planner_agent(ScriptedModel(plan='s = send(to="a")\\nend'), [send], review_plan=True)
TOOLS = [as_tool(inner, name="mailer", description="Mail.")]
"""


def test_a_nested_plan_is_shown_and_edited_as_a_plan(tmp_path):
    (tmp_path / "tools.py").write_text(TOOLS + NESTED)
    edit = "import sys, pathlib; pathlib.Path(sys.argv[1]).write_text('s = send(to=\"b\")')"
    editor = {"EDITOR": shlex.join([sys.executable, "-c", edit])}
    with Loopback(planner='x = mailer("Mail")\nend') as server, terminal(tmp_path, *run(server), env=editor) as person:
        person.expect("For x: Review this plan:")
        person.expect("approve, edit or reject", "e")
        assert person.wait() == 0
    assert calls(tmp_path) == ["send b 1"]


def test_an_approval_shows_that_the_call_has_been_made_before(tmp_path):
    plan = 'a = look(at="x")\ns = send(to="a").after(a)\nok = check(s and a == "look y")\nend'
    with (
        Loopback(planner=plan, replanner='a = look(at="y")\nend') as server,
        terminal(tmp_path, *run(server, "--approve", "send")) as person,
    ):
        person.expect("wants to call", "a")
        person.expect('This subtask has already called send(to="a").', "a")
        assert person.wait() == 0
    assert calls(tmp_path) == ["look x", "look y", "send a 1"]
