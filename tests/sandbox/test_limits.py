"""What code cannot reach, and what stops it."""

import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import pytest

from planner_agent import Each, Limits, Plan, Subtask, create_planner_agent
from planner_agent.sandbox import CodeError, evaluate, jobs
from planner_agent.sandbox.interpreter import Interpreter
from planner_agent.sandbox.pool import pool
from planner_agent.testing import ScriptedModel

FOREVER = "while True:\n    pass\n0"


def computed(id, code, **fields):
    return Subtask(id=id, task="Compute", compute=code, **fields)


def wait_until(is_so):
    deadline = time.monotonic() + 30
    while not is_so():
        assert time.monotonic() < deadline
        time.sleep(0.01)


def test_there_are_no_files_network_or_environment(error, tmp_path, monkeypatch):
    (tmp_path / "note").write_text("private")
    monkeypatch.setenv("SANDBOX_NOTE", "private")
    read = "Path = 0\nfrom pathlib import Path\nPath(path).read_text()"

    assert "PermissionError" in error(read, path=str(tmp_path / "note"))
    assert "not supported" in error("os = 0\nimport os\nos.getenv('SANDBOX_NOTE')")
    assert "ModuleNotFoundError" in error("import socket\n0")


def test_a_runaway_fails_only_its_own_subtask(carry_out, limits):
    limits(seconds=0.5)
    stubborn = "while True:\n    try:\n        sum(range(10**12))\n    except Exception:\n        pass\n0"

    results = carry_out(computed("loop", FOREVER), computed("stubborn", stubborn), computed("fine", "1 + 1"))

    assert "time limit" in results["loop"].error and "time limit" in results["stubborn"].error
    assert results["fine"].output == 2


def test_sleeping_does_not_escape_the_limit(value):
    assert value("sleep = 0\nfrom time import sleep\n[sleep(3600) for _ in range(100)][0]") is None


@pytest.mark.parametrize("code", ["'a' * 10**10", "10**10**10", "[[0] * 10**6 for _ in range(10**4)]"])
def test_memory_is_limited(error, value, limits, code):
    limits(memory=50 << 20)

    assert "memory limit" in error(code)
    assert value("1 + 1") == 2


def test_endless_recursion_fails(error):
    assert "RecursionError" in error("def f(n):\n    return f(n + 1)\nf(0)")


@pytest.mark.parametrize("code", ["['a' * 10**6] * 101", "(b'a' * 10**6,) * 101", "range(10**12)", "itertools.count()"])
def test_a_huge_result_is_refused(error, code):
    assert "too large" in error(code)


def test_a_runs_runaways_starve_no_other_run_and_end_with_it(limits):
    limits(seconds=50)
    share = jobs.Share()
    runaways = [jobs.Job(share) for _ in range(jobs.PER_RUN + 2)]
    agent = create_planner_agent(ScriptedModel(), [])

    with ThreadPoolExecutor(len(runaways)) as threads:
        running = [threads.submit(evaluate, FOREVER, {}, job=job) for job in runaways]
        try:
            wait_until(lambda: len(pool()._busy) == jobs.PER_RUN)
            result = agent.invoke({"plan": Plan(goal="g", subtasks=[computed("fine", "1 + 1")])})
            assert not any(each.done() for each in running)
        finally:
            for job in runaways:
                job.cancel()

    assert result["results"]["fine"].output == 2
    assert all(isinstance(each.exception(), CodeError) for each in running)


def test_a_fan_out_of_runaways_starves_no_other_subtask_and_stops_with_its_run(run, limits):
    limits(seconds=50)
    seen = threading.Event()

    def wait_for_runaways() -> int:
        """Wait."""
        wait_until(lambda: len(pool()._busy) == jobs.PER_FAN_OUT)
        seen.set()
        return 1

    subtasks = [
        computed("loops", FOREVER, for_each=Each(list(range(20)))),
        Subtask(id="one", task="Wait", tool="wait_for_runaways", args={}),
        computed("fine", "one + 1"),
    ]
    agent = create_planner_agent(ScriptedModel(), [wait_for_runaways], limits=Limits(run_timeout=8))

    result = run(agent, {"plan": Plan(goal="g", subtasks=subtasks)})

    assert seen.is_set() and result["results"]["fine"].output == 2
    wait_until(lambda: not pool()._busy)


def test_code_does_not_begin_in_a_process_that_was_stopped_while_it_started():
    with closing(Interpreter()) as interpreter:
        interpreter.kill()
        interpreter.reset(seconds=1, memory=10**8, zone="UTC", helpers="")

        with pytest.raises(ChildProcessError):
            interpreter.run("1", {})


def test_a_fan_out_whose_code_never_ends_is_given_up(carry_out, limits):
    limits(seconds=0.2)

    loops = carry_out(computed("loops", FOREVER, for_each=Each(list(range(100)))))["loops"]

    assert all(child.status == "failed" for child in loops.children)
    assert sum("other items in a row" in child.error for child in loops.children) > 50
