"""How close a run comes to its plan's critical path. Durations are simulated: each worker sleeps."""

import argparse
import asyncio
import random
import time
from collections.abc import Iterator
from itertools import count, islice
from pathlib import Path
from statistics import fmean

import networkx as nx

from benchmarks.peers.jobs import Record, read_records
from benchmarks.peers.report import markdown
from planner_agent import Plan, Subtask, SubtaskContext, Worker, create_planner_agent


def seeded() -> Iterator[Record]:
    for rng in map(random.Random, count()):
        steps = [
            {"id": n, "depends_on": [m for m in range(n) if rng.random() < 0.35], "seconds": rng.lognormvariate(0, 1.5)}
            for n in range(rng.randint(3, 10))
        ]
        yield {"steps": steps}


def critical_path(record: Record) -> float:
    steps = {step["id"]: step for step in record["steps"]}
    ends: dict[int, float] = {}
    for id in nx.topological_sort(nx.DiGraph({id: step["depends_on"] for id, step in steps.items()}).reverse()):
        ends[id] = steps[id]["seconds"] + max((ends[need] for need in steps[id]["depends_on"]), default=0)
    return max(ends.values())


def plan_of(record: Record, seconds: float) -> Plan:
    """Scaled so that its critical path takes `seconds`. A subtask's text is its duration."""
    scale = seconds / critical_path(record)
    subtasks = [
        Subtask(id=step["id"], task=str(step["seconds"] * scale), depends_on=step["depends_on"])
        for step in record["steps"]
    ]
    return Plan(goal="Wait", subtasks=subtasks)


def _sleep(context: SubtaskContext) -> None:
    time.sleep(float(context.subtask.task))


async def _asleep(context: SubtaskContext) -> None:
    await asyncio.sleep(float(context.subtask.task))


def makespans(plans: list[Plan], mode: str) -> list[tuple[float, float]]:
    """Each run's seconds on the clock and of CPU."""
    worker = Worker(_sleep if mode == "sync" else _asleep, read_only=True)
    agent = create_planner_agent(None, workers={"default": worker})
    times = []
    for plan in [plans[0], *plans]:  # the first run pays for imports
        began, cpu = time.monotonic(), time.process_time()
        result = agent.invoke({"plan": plan}) if mode == "sync" else asyncio.run(agent.ainvoke({"plan": plan}))
        times.append((time.monotonic() - began, time.process_time() - cpu))
        assert result["status"] == "done", result["reason"]
    return times[1:]


def main() -> None:
    parser = argparse.ArgumentParser("python -m benchmarks.makespan", description=__doc__)
    parser.add_argument("--data", type=Path, metavar="DIR", help="holds asynchow.jsonl (default: seeded graphs)")
    parser.add_argument("--jobs", type=int, default=40, metavar="N", help="graphs to run (default: 40)")
    parser.add_argument("--seconds", type=float, default=0.5, help="each critical path's length (default: 0.5)")
    args = parser.parse_args()
    if not (args.jobs > 0 and args.seconds > 0):
        parser.error("--jobs and --seconds must be positive")
    records = read_records(args.data / "asynchow.jsonl") if args.data else seeded()
    try:
        plans = [plan_of(record, args.seconds) for record in islice(filter(critical_path, records), args.jobs)]
    except (OSError, ValueError, KeyError) as error:
        parser.error(f"cannot read the task graphs: {type(error).__name__}: {error}")
    rows = []
    for mode in ("sync", "async"):
        times = makespans(plans, mode)
        ratios = [seconds / args.seconds for seconds, _ in times]
        mean, cpu = fmean(ratios), f"{1000 * fmean(cpu for _, cpu in times):.0f} ms"
        rows.append([mode, f"{mean:.3f}", f"{max(ratios):.3f}", cpu])
    print(markdown(["makespan over critical path", "mean", "worst", "CPU a run"], rows))


if __name__ == "__main__":
    main()
