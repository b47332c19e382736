"""The sandbox's processes: forks, deaths, threads and event loops."""

import asyncio
import os
import signal
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import pytest

from planner_agent import create_planner_agent
from planner_agent.sandbox import evaluate
from planner_agent.sandbox.pool import pool
from planner_agent.testing import ScriptedModel
from tests.sandbox.test_limits import wait_until

psutil = pytest.importorskip("psutil")

FORKING = """
import multiprocessing, os, sys, threading, time, psutil
from planner_agent import Plan, Subtask, create_planner_agent
from planner_agent.sandbox import evaluate, process
from planner_agent.sandbox.pool import pool
from planner_agent.testing import ScriptedModel

def double(n):
    plan = Plan(goal="g", subtasks=[Subtask(id="it", task="Double", compute="n * 2")])
    return create_planner_agent(ScriptedModel(), []).invoke({"plan": plan, "inputs": {"n": n}})["results"]["it"].output

def print_descendants():
    print(*(each.pid for each in psutil.Process().children(recursive=True)), flush=True)

process.SECONDS = 50
assert double(1) == 2
with multiprocessing.get_context("fork").Pool(2) as workers:
    theirs = workers.map_async(double, range(10))
    assert [double(n) for n in range(100, 110)] == list(range(200, 220, 2))
    assert theirs.get() == list(range(0, 20, 2))
    print_descendants()

if not (child := os.fork()):
    assert double(2) == 4
    print_descendants()
    sys.exit()  # unlike multiprocessing's, this exit frees what the child has inherited
assert os.waitpid(child, 0)[1] == 0
assert double(3) == 6

threading.Thread(target=evaluate, args=("while True: pass\\n0", {}), daemon=True).start()
while not pool()._busy:
    time.sleep(0.01)
assert double(4) == 8
print_descendants()
"""


def is_alive(pid):
    try:
        return psutil.Process(pid).status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False


@pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")
def test_forked_children_compute_without_a_path_and_no_process_is_left():
    ended = subprocess.run(
        [sys.executable, "-c", FORKING], env=os.environ | {"PATH": ""}, capture_output=True, text=True, timeout=45
    )

    assert ended.returncode == 0, ended.stderr
    pids = list(map(int, ended.stdout.split()))
    assert len(pids) > 5
    wait_until(lambda: not any(map(is_alive, pids)))


def test_a_killed_process_is_replaced(value, limits):
    assert value("1 + 1") == 2
    (idle,) = pool()._idle
    os.kill(idle.interpreter._pid, signal.SIGTERM)

    assert value("2 + 2") == 4


def test_each_of_many_threads_gets_its_own_value():
    with ThreadPoolExecutor(40) as threads:
        assert list(threads.map(lambda n: evaluate("n + 1", {"n": n}), range(300))) == list(range(1, 301))


def test_nothing_blocks_the_event_loop(limits):
    """LangGraph's dev server raises on a blocking call in the same way."""
    blockbuster = pytest.importorskip("blockbuster")
    agent = create_planner_agent(ScriptedModel(plan='n = sum([1, 2])\nok = check(n > 2, "big")\nanswer = f"{n}"'), [])
    guard = blockbuster.BlockBuster(scanned_modules=["planner_agent.sandbox", "planner_agent.runtime.computing"])

    guard.activate()
    try:
        assert asyncio.run(agent.ainvoke({"goal": "Add"}))["answer"] == "3"
    finally:
        guard.deactivate()
