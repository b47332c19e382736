"""How long pictures take to draw, and how much `watch` slows a run. Latencies are simulated.

python benchmarks/drawing.py
"""

import random
import sys
import time
from collections.abc import Callable
from functools import partial
from statistics import median
from typing import Any

from jupyter_client.manager import run_kernel

from planner_agent import Limits, Plan, Subtask, create_planner_agent, show, watch
from planner_agent.testing import ScriptedModel
from planner_agent.view.layout import layout

REPEATS = 3


def layered(size: int, levels: int) -> Plan:
    """Each subtask needs one to three of the level before; one in five also needs any earlier subtask."""
    rng, width, subtasks = random.Random(0), size // levels, []
    for index in range(size):
        start = index // width * width
        needs = rng.sample(range(start - width, start), min(width, rng.randint(1, 3))) if start else []
        needs += [rng.randrange(start)] if start and rng.random() < 0.2 else []
        task = "Compare the quarterly revenue of two suppliers"
        subtasks.append(Subtask(id=f"s{index}", task=task, depends_on=[f"s{need}" for need in needs]))
    return Plan(goal="Benchmark", subtasks=subtasks)


def timed(work: Callable[[], Any]) -> tuple[float, float]:
    """Wall and CPU seconds."""
    wall, cpu = time.perf_counter(), time.process_time()
    work()
    return time.perf_counter() - wall, time.process_time() - cpu


def runner(size: int, levels: int, latency: float) -> tuple[Any, dict[str, Plan]]:
    limits = Limits(max_parallel=size, max_subtasks=size, max_model_calls=2 * size)
    return create_planner_agent(ScriptedModel(latency=latency), limits=limits), {"plan": layered(size, levels)}


def afresh(draw: Callable[[], Any]) -> float:
    layout.cache_clear()
    return timed(draw)[1]


def drawing() -> None:
    print("subtasks  levels  plan (SVG)  run (notebook)  run (HTML file)   CPU seconds, median")
    for size, levels in [(50, 10), (500, 10), (500, 100), (5000, 10)]:
        agent, input = runner(size, levels, 0)
        view = show(agent.invoke(input))
        jobs = [input["plan"].to_svg, view._repr_mimebundle_, view.to_html]
        plan, cell, page = (median(afresh(job) for _ in range(REPEATS)) for job in jobs)
        print(f"{size:8}  {levels:6}  {plan:10.2f}  {cell:14.2f}  {page:15.2f}")


def watching() -> None:
    print("subtasks  invoke   watch  slower by  extra CPU   seconds, median of alternating runs")
    for size, levels in [(6, 3), (30, 5), (200, 10), (500, 10)]:
        agent, input = runner(size, levels, 1)
        rows = []
        for _ in range(REPEATS):
            layout.cache_clear()
            rows.append(timed(partial(agent.invoke, input)) + timed(partial(watch, agent, input)))
        plain, plain_cpu, watched, watched_cpu = map(median, zip(*rows, strict=True))
        slower, extra = watched / plain - 1, watched_cpu - plain_cpu
        print(f"{size:8}  {plain:6.2f}  {watched:6.2f}  {slower:9.1%}  {extra:9.2f}")


def _relay(message: dict[str, Any]) -> None:
    content = message["content"]
    print(content.get("text", "\n".join(content.get("traceback", []))), end="", flush=True)


if __name__ == "__main__":
    drawing()
    with run_kernel() as kernel:  # a real one, so that `watch` draws and sends its pictures
        cell = f"import sys; sys.path[:0] = {sys.path[:1]!r}; import drawing; drawing.watching()"
        kernel.execute_interactive(cell, output_hook=_relay)
