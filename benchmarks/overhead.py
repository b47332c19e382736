"""What the framework itself costs a subtask. Models are scripted, and they and the tools answer at once."""

import argparse
import asyncio
import multiprocessing
import resource
import subprocess
import sys
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from time import process_time
from typing import Any

from langchain.agents import create_agent
from langchain_core.language_models import BaseChatModel
from langchain_core.messages import AIMessage, BaseMessage
from langchain_core.outputs import ChatGeneration, ChatResult
from langchain_core.tools import StructuredTool

from benchmarks.peers.report import markdown
from benchmarks.peers.waves import asking, create_waves
from planner_agent import Limits, Plan, Subtask, Worker, create_planner_agent, read_only

REPEATS = 5
WIDTH = 10
SHAPES: dict[str, Callable[[int], list[int]]] = {
    "chain": lambda n: [n - 1] if n else [],
    "fan": lambda n: [0] if n else [],
    "layers": lambda n: [n - WIDTH, n // WIDTH * WIDTH - WIDTH + (n + 1) % WIDTH] if n >= WIDTH else [],
}
MODES = ("sync", "async")
_HEAVY = ("langgraph", "langchain_openai", "openai")
_LIGHT = {
    "from planner_agent import Plan": "from planner_agent import Plan",
    "planner-agent --help": "from planner_agent.cli import app; app(['--help'], standalone_mode=False)",
}


class InstantModel(BaseChatModel):
    """Calls the tool once if it has one, then gives a result."""

    @property
    def _llm_type(self) -> str:
        return "instant"

    def bind_tools(self, tools: Any, **options: Any) -> Any:
        return self.bind(has_tools=True)

    def _generate(self, messages: list[BaseMessage], *_: Any, **options: Any) -> ChatResult:
        call = {"name": "search", "args": {"query": "x"}, "id": "call"}
        acts = options.get("has_tools") and messages[-1].type != "tool"
        message = AIMessage("", tool_calls=[call]) if acts else AIMessage("done")
        return ChatResult(generations=[ChatGeneration(message=message)])

    async def _agenerate(self, messages: list[BaseMessage], *_: Any, **options: Any) -> ChatResult:
        return self._generate(messages, **options)


def _instant(query: Any) -> str:
    return "done"


async def _ainstant(query: Any) -> str:
    return "done"


SEARCH = StructuredTool.from_function(_instant, _ainstant, name="search", description="Search.")


def _invoke(graph: Any, input: dict[str, Any], mode: str) -> Any:
    return graph.invoke(input) if mode == "sync" else asyncio.run(graph.ainvoke(input))


def ours(kind: str, shape: str, size: int, mode: str) -> Callable[[], None]:
    """A run of a given plan, without a checkpointer."""
    limits = Limits(max_subtasks=size, max_model_calls=3 * size)
    if kind == "ReAct":
        agent = create_planner_agent(InstantModel(), [read_only(SEARCH)], limits=limits)
    elif kind == "create_agent":
        worker = Worker(create_agent(InstantModel(), [SEARCH]), read_only=True)
        agent = create_planner_agent(InstantModel(), workers={"default": worker}, limits=limits)
    else:
        worker = Worker(_instant if mode == "sync" else _ainstant, read_only=True)
        agent = create_planner_agent(None, workers={"default": worker}, limits=limits)
    subtasks = [Subtask(id=str(n), task="Do it", depends_on=list(map(str, SHAPES[shape](n)))) for n in range(size)]
    given = {"plan": Plan(goal="Measure", subtasks=subtasks)}

    def run() -> None:
        result = _invoke(agent, given, mode)
        assert result["status"] == "done", result["reason"]

    return run


def waves(kind: str, shape: str, size: int, mode: str) -> Callable[[], None]:
    model, sync = InstantModel(), mode == "sync"
    graph = create_waves(model, asking(create_agent(model, [SEARCH]), sync) if kind == "ReAct" else _ainstant, sync)
    plan = [{"id": str(n), "task": "Do it", "needs": list(map(str, SHAPES[shape](n)))} for n in range(size)]

    def run() -> None:
        assert len(_invoke(graph, {"goal": "Measure", "plan": plan}, mode)["results"]) == size

    return run


def cpu_ms(run: Callable[[], None], size: int, repeats: int = REPEATS) -> float:
    """A subtask's share of the best run."""
    times = []
    for _ in range(repeats):
        began = process_time()
        run()
        times.append(process_time() - began)
    return 1000 * min(times) / size


def against_create_agent(size: int = 100) -> str:
    contenders = {
        "Our ReAct subgraph": partial(ours, "ReAct"),
        "`create_agent` as our worker": partial(ours, "create_agent"),
        "`create_agent` in `Send` waves": partial(waves, "ReAct"),
        "A function as our worker": partial(ours, "function"),
        "A function in `Send` waves": partial(waves, "function"),
    }
    runs = {(name, mode): make("layers", size, mode) for name, make in contenders.items() for mode in MODES}
    # They take turns, so that a slow spell of the machine falls on all alike.
    rounds = [{key: cpu_ms(run, size, 1) for key, run in runs.items()} for _ in range(2 * REPEATS)]
    rows = [[name, *(f"{min(each[name, mode] for each in rounds):.2f}" for mode in MODES)] for name in contenders]
    return markdown(["subtask", *(f"{mode}, ms" for mode in MODES)], rows)


def _peak_mb() -> float:
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / (2**20 if sys.platform == "darwin" else 2**10)


def _grow(kind: str, shape: str, mode: str, sizes: list[int]) -> list[tuple[float, float]]:
    """Milliseconds a subtask and peak megabytes, for rising sizes."""
    return [
        (cpu_ms(ours(kind, shape, size, mode), size, max(1, min(REPEATS, 2000 // size))), _peak_mb()) for size in sizes
    ]


def growth(sizes: list[int]) -> str:
    rows = []
    for kind, shape in [*(("function", shape) for shape in SHAPES), ("ReAct", "layers")]:
        for mode in MODES:
            # A process each, since a peak of memory cannot be reset.
            with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
                costs = pool.submit(partial(_grow, kind, shape, mode, sizes)).result()
            ratio = costs[-1][0] / costs[0][0]
            cells = (f"{ms:.2f} ms, {mb:.0f} MB" for ms, mb in costs)
            rows.append([f"{kind}, {shape}", mode, *cells, f"{ratio:.2f}"])
    return markdown(["subtasks", "", *(f"{size:,}" for size in sizes), "growth"], rows)


def imports() -> str:
    rows = []
    for name, code in _LIGHT.items():
        probe = f"{code}\nimport sys; print(', '.join(m for m in {_HEAVY} if m in sys.modules) or 'none')"
        loaded = subprocess.check_output([sys.executable, "-c", probe], text=True).splitlines()[-1]
        rows.append([f"`{name}`", loaded])
    return markdown(["", "heavy imports"], rows)


if __name__ == "__main__":
    parser = argparse.ArgumentParser("python -m benchmarks.overhead", description=__doc__)
    parser.add_argument("--sizes", type=int, nargs="+", default=[100, 1000, 10_000], help="subtasks a plan")
    sizes = sorted(parser.parse_args().sizes)
    # Growth comes first: on Linux a child starts with its parent's peak of memory.
    for measure in (partial(growth, sizes), against_create_agent, imports):
        print(measure(), end="\n\n", flush=True)
