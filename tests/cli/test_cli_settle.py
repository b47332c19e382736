"""Settling a call in doubt at the command line, and going on from there. The model server is scripted."""

import json
import shlex
from pathlib import Path

import pytest

from tests.support.command import started, terminal, wait_until
from tests.support.loopback import Loopback

pytestmark = pytest.mark.timeout(300)

TOOLS = """
import time
from pathlib import Path

def _log(line):
    with open("calls.txt", "a", encoding="utf-8") as file:
        print(line, file=file)
    while Path(f"hold {line}").exists():
        time.sleep(0.02)
    if (flag := Path(f"cut {line}")).exists():
        flag.unlink()
        raise TimeoutError
    return line

def pay(amount: int):
    return _log(f"pay {amount}")

def mail(text: str):
    return _log(f"mail {text}")

def ship():
    return _log("ship")
"""
RECEIPT = 'first = mail(text="hello")\np = pay(amount=5).after(first)\nm = mail(text=p)\n'
BEFORE = ["mail hello", "pay 5"]
FINDINGS = pytest.mark.parametrize(
    ("finding", "after"),
    [(["--made", "--result", "영수증 9"], ["mail 영수증 9"]), (["--not-made"], ["pay 5", "mail pay 5"])],
    ids=["made", "not made"],
)


@pytest.fixture(autouse=True)
def tools(tmp_path):
    (tmp_path / "tools.py").write_text(TOOLS)


def serving(plan=RECEIPT):
    return Loopback(planner=f"{plan}end", worker="FAILED: timed out", replanner="end")


def run(server, *options):
    return ["run", "Do it", "--model", "mock", "--base-url", server.url, "--tools", "tools.py", "--json", *options]


def calls():
    log = Path("calls.txt")
    return log.read_text(encoding="utf-8").splitlines() if log.exists() else []


def in_doubt(cli, server, *options):
    """The ids of a run whose payment timed out, and of its calls in doubt."""
    Path("cut pay 5").touch()
    result = json.loads(cli(*run(server, *options)).stdout)
    return result["run"], *(doubt["id"] for doubt in result["in_doubt"])


@FINDINGS
def test_a_finished_run_goes_on_with_the_work_that_the_doubt_blocked(cli, finding, after):
    with serving() as server:
        id, call = in_doubt(cli, server)
        assert cli("settle", id).stdout == f"{call}  pay(amount=5) in p\n"
        assert (cli("resume", id).exit_code, calls()) == (3, BEFORE)

        settled = cli("settle", id, call, *finding)
        assert settled.exit_code == 0 and f"To go on: planner-agent resume {id}" in settled.stderr
        assert cli("runs").stdout.split()[:2] == [id, "settled"]
        done = cli("resume")
        requests = len(server.requests)
        again = cli("resume", id)
        assert (again.stdout, len(server.requests), len(server.asked("planner"))) == (done.stdout, requests, 1)
    result = json.loads(done.stdout)
    assert (done.exit_code, result["in_doubt"], calls()) == (0, [], BEFORE + after)
    assert "In doubt" not in done.stderr and "in_doubt" not in [effect["outcome"] for effect in result["effects"]]
    assert cli("runs").stdout.split()[:2] == [id, "done"]
    assert "no call in doubt" in cli("settle", id).stderr


@FINDINGS
def test_a_killed_run_goes_on_with_the_finding(cli, tmp_path, finding, after):
    (hold := Path("hold pay 5")).touch()
    with serving() as server:
        with started(tmp_path, *run(server)):
            wait_until(lambda: calls() == BEFORE)
            id = cli("runs").stdout.split()[0]
            assert "in use by another process" in cli("settle", id).stderr
        hold.unlink()
        cli("settle", id, cli("settle", id).stdout.split()[0], *finding)
        assert (cli("resume").exit_code, calls()) == (0, BEFORE + after)
        assert len(server.asked("responder")) == 1


def test_a_paused_run_goes_on_with_the_finding_once_it_is_answered(cli, tmp_path):
    with serving(f"{RECEIPT}s = ship()\n") as server:
        id, call = in_doubt(cli, server, "--approve", "ship")
        cli("settle", id, call, "--made", "--result", "receipt")
        paused = cli("resume")
        assert (paused.exit_code, json.loads(paused.stdout)["in_doubt"]) == (4, [])
        with terminal(tmp_path, "resume") as person:
            person.expect("wants to call ship", "a")
            assert person.wait() == 0
    assert sorted(calls()) == sorted([*BEFORE, "ship", "mail receipt"])


def test_a_doubt_that_is_left_stays_listed_and_is_not_repeated(cli):
    Path("cut pay 6").touch()
    with serving(f"{RECEIPT}q = pay(amount=6)\n") as server:
        id, *_ = in_doubt(cli, server)
        ids = {line.split()[-1]: line.split()[0] for line in cli("settle", id).stdout.splitlines()}
        cli("settle", id, ids["p"], "--made", "--result", "receipt")
        partial = cli("resume")
        assert [doubt["id"] for doubt in json.loads(partial.stdout)["in_doubt"]] == [ids["q"]]
        requests = len(server.requests)
        assert (cli("resume", id).exit_code, len(server.requests)) == (3, requests)
        cli("settle", id, ids["q"], "--made")
        assert cli("resume").exit_code == 0
    assert sorted(calls()) == sorted([*BEFORE, "pay 6", "mail receipt"])


def test_the_printed_command_works_without_the_model_or_the_tools(cli, monkeypatch):
    Path("cut pay 5").touch()
    with serving() as server:
        said = cli(*run(server)).stderr
    Path("tools.py").unlink()
    monkeypatch.delenv("PLANNER_AGENT_RUNS_DIR")
    settled = cli(*shlex.split(said.partition("If it did not: planner-agent")[2].splitlines()[0]))
    assert settled.exit_code == 0 and "Settled as not made: pay(amount=5) in p" in settled.stderr


def test_a_mistake_is_explained_and_changes_nothing(cli):
    with serving() as server:
        id, call = in_doubt(cli, server)
    for arguments, words in [
        (["nope"], "There is no run 'nope'"),
        ([id, "--made"], "Name the call"),
        ([id, call], "either --made or --not-made"),
        ([id, call, "--made", "--not-made"], "either --made or --not-made"),
        ([id, call, "--not-made", "--result", "x"], "--result goes with --made"),
        ([id, "nope", "--made"], f"In doubt: {call}"),
    ]:
        refused = cli("settle", *arguments)
        assert refused.exit_code == 2 and words in refused.stderr
    assert cli("runs").stdout.split()[:2] == [id, "partial"]

    cli("settle", id, call, "--made")
    assert "nothing has changed" in cli("settle", id, call, "--made").stderr
    assert "with another result" in cli("settle", id, call, "--made", "--result", "late").stderr
    refused = cli("settle", id, call, "--not-made")
    assert refused.exit_code == 2 and "already been settled as made" in refused.stderr
