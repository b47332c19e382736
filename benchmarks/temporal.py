"""Subtasks on a real Temporal server on loopback. The model is not used: plans are given.

python -m benchmarks.temporal speedup    CPU-bound subtasks on two worker processes against one
python -m benchmarks.temporal load       many runs, each checked for lost and repeated subtasks
"""

import argparse
import asyncio
import os
import statistics
import sys
import tempfile
import time
from collections import Counter
from pathlib import Path

from planner_agent import Plan, Ref, Subtask, create_planner_agent, read_only
from planner_agent.temporal import TemporalExecutor
from tests.support.temporal_cluster import Workers, temporal_server

AGENT = "benchmarks.temporal:agent"
TARGET = 1.6


@read_only
def crunch(rounds: int) -> dict:
    """Keep a core busy, in pure Python."""
    value = 1
    for _ in range(rounds):
        value = value * 48271 % 2147483647
    return {"value": value, "pid": os.getpid()}


@read_only
def square(number: int) -> int:
    """The square of a number."""
    return number * number


def record(run: int, numbers: list[int], file: str) -> int:
    """Write down the sum of the numbers."""
    with open(file, "a") as ledger:
        print(run, file=ledger)
    return sum(numbers)


def build():
    executor = TemporalExecutor(os.environ["BENCHMARK_TEMPORAL"], worker_timeout=120)
    return create_planner_agent(None, [crunch, square, record], executor=executor)


def __getattr__(name):
    if name == "agent":
        return build()
    raise AttributeError(name)


def crunching(agent, subtasks: int, rounds: int) -> tuple[float, set[int]]:
    """The seconds that a run takes, and the processes that took part."""
    steps = [Subtask(id=f"s{n}", task="Crunch", tool="crunch", args={"rounds": rounds}) for n in range(subtasks)]
    began = time.perf_counter()
    result = agent.invoke({"plan": Plan(goal="Crunch", subtasks=steps)})
    assert result["status"] == "done", result["reason"]
    return time.perf_counter() - began, {each.output["pid"] for each in result["results"].values()}


def speedup(subtasks: int = 8, seconds: float = 1.0, repeats: int = 3) -> bool:
    began = time.process_time()
    crunch.func(1_000_000)
    rounds = int(1_000_000 * seconds / (time.process_time() - began))
    agent, medians = build(), []
    print(f"{subtasks} subtasks of {seconds:g} CPU second each; load average {os.getloadavg()[0]:.1f}")
    with Workers(AGENT) as workers:
        for number in (1, 2):
            workers.keep(number, "--slots", "1")
            while len(crunching(agent, 4, rounds // 20)[1]) < number:  # until each has started
                pass
            times = [crunching(agent, subtasks, rounds)[0] for _ in range(repeats)]
            medians.append(statistics.median(times))
            print(f"{number} worker(s): median {medians[-1]:.2f} s of", *(f"{t:.2f}" for t in times))
    print(f"speed-up {medians[0] / medians[1]:.2f} (target {TARGET})")
    return medians[0] / medians[1] >= TARGET


def load(runs: int, at_once: int = 8) -> bool:
    """Each run is nine reads side by side, and one effect that needs them all."""
    agent = build()
    with tempfile.TemporaryDirectory() as folder, Workers(AGENT) as workers:
        workers.keep(2)
        file = Path(folder, "effects")

        def given(run: int) -> dict:
            reads = [Subtask(id=f"s{n}", task="Square", tool="square", args={"number": run + n}) for n in range(9)]
            args = {"run": run, "numbers": [Ref(read.id) for read in reads], "file": str(file)}
            last = Subtask(id="sum", task="Record", tool="record", args=args)
            return {"plan": Plan(goal="Add squares", subtasks=[*reads, last])}

        began = time.perf_counter()
        results = asyncio.run(agent.abatch([given(run) for run in range(runs)], {"max_concurrency": at_once}))
        took = time.perf_counter() - began
        effects = Counter(map(int, file.read_text().split()))
    done = sum(each.status == "done" for result in results for each in result["results"].values())
    right = sum(
        result["results"]["sum"].output == sum((run + n) ** 2 for n in range(9)) for run, result in enumerate(results)
    )
    once = sum(effects[run] == 1 for run in range(runs))
    print(f"{done} of {10 * runs} subtasks done; of {runs} runs, {right} right and {once} with one effect")
    print(f"{took:.0f} s, {10 * runs / took:.1f} subtasks a second; load average {os.getloadavg()[0]:.1f}")
    return (done, right, once) == (10 * runs, runs, runs)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("part", choices=["speedup", "load"])
    parser.add_argument("--runs", type=int, default=200, help="for load")
    options = parser.parse_args()
    with temporal_server() as address:
        os.environ["BENCHMARK_TEMPORAL"] = address
        sys.exit(not (speedup() if options.part == "speedup" else load(options.runs)))
