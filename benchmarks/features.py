"""Every feature through every interface, at a usual size and ten times that. The model is scripted and instant."""

import argparse
import asyncio
import os
import random
import subprocess
import sys
import tempfile
from collections.abc import Callable, Iterator
from contextlib import ExitStack
from pathlib import Path
from time import perf_counter
from typing import Any
from uuid import uuid4

from langgraph.cache.memory import InMemoryCache
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.checkpoint.postgres import PostgresSaver
from langgraph.checkpoint.sqlite import SqliteSaver
from langgraph.checkpoint.sqlite.aio import AsyncSqliteSaver
from langgraph.types import Command

from benchmarks.peers.report import markdown
from planner_agent import Limits, Plan, Subtask, create_planner_agent, load_run, read_only, rerun, save_run, show
from planner_agent.plan.writing import write
from planner_agent.testing import ScriptedModel
from planner_agent.tools import search_documents
from tests.support.loopback import KEY, Loopback
from tests.support.postgres import postgres_server

GOAL = {"goal": "Measure"}
LIMITS = Limits(max_model_calls=100_000, max_subtasks=100_000)
REPEATS = 3
Case = tuple[str, Callable[[], object]]


@read_only
def look(query: str) -> str:
    """Look something up."""
    return f"{query} " * 200


def send(text: str) -> str:
    """Send a message."""
    return "sent"


def random_plan(size: int, rng: random.Random) -> Plan:
    """Each subtask is a seeded call and a model call, and needs up to two of the twenty before it."""
    subtasks = [
        Subtask(
            id=f"s{n}",
            task="Read it",
            tool="look",
            args={"query": f"thing {n}"},
            follow_up=True,
            depends_on=[f"s{m}" for m in rng.sample(range(max(0, n - 20), n), min(n, rng.randint(0, 2)))],
        )
        for n in range(size)
    ]
    return Plan(subtasks=subtasks)


def thread() -> Any:
    return {"configurable": {"thread_id": uuid4().hex}}


def runs(plan: Plan, folder: Path, postgres: str, stack: ExitStack) -> Iterator[Case]:
    def build(plan: Plan = plan, **options: Any) -> Any:
        return create_planner_agent(ScriptedModel(plan=plan), [look, send], limits=LIMITS, **options)

    async def with_async_sqlite() -> None:
        async with AsyncSqliteSaver.from_conn_string(str(folder / "async.db")) as saver:
            await build(checkpointer=saver).ainvoke(GOAL, thread())

    async def astream() -> None:
        async for _ in agent.astream(GOAL, stream_mode=["custom", "messages"], subgraphs=True):
            pass

    agent, cached = build(), build(cache=InMemoryCache())
    sqlite = stack.enter_context(SqliteSaver.from_conn_string(str(folder / "runs.db")))
    server = stack.enter_context(PostgresSaver.from_conn_string(postgres))
    server.setup()
    yield "`invoke`", lambda: agent.invoke(GOAL)
    yield "`ainvoke`", lambda: asyncio.run(agent.ainvoke(GOAL))
    yield "`stream`, events", lambda: list(agent.stream(GOAL, stream_mode="custom"))
    yield "`astream`, events and every token", lambda: asyncio.run(astream())
    for saver in (InMemorySaver(), sqlite, server):
        yield f"`{type(saver).__name__}`", lambda saver=saver: build(checkpointer=saver).invoke(GOAL, thread())
    yield "`AsyncSqliteSaver`", lambda: asyncio.run(with_async_sqlite())

    last = Subtask(id="last", task="Send", tool="send", args={"text": "x"})
    asking = build(Plan(subtasks=[*plan.subtasks, last]), checkpointer=sqlite, interrupt_on={"send": True})
    paused = [thread() for _ in range(REPEATS)]
    for config in paused:
        asking.invoke(GOAL, config)
    approve = Command(resume={"decisions": [{"type": "approve"}]})
    yield "Resume after an approval, SQLite", lambda: asking.invoke(approve, paused.pop())
    result = cached.invoke(GOAL)
    yield "A second run from the cache", lambda: cached.invoke(GOAL)
    yield "`rerun` of the last subtask", lambda: rerun(agent, result, outputs={plan.subtasks[-1].id: "fixed"})
    yield "`show`, in a notebook", lambda: show(result)._repr_mimebundle_()
    yield "The HTML page", lambda: show(result).to_html()
    yield "`save_run` and `load_run`", lambda: load_run(save_run(result, folder / "run.json"))


def command(plan: Plan, folder: Path, stack: ExitStack) -> Case:
    (folder / "tools.py").write_text("from benchmarks.features import look")
    server = stack.enter_context(Loopback(planner=write(plan)))
    env = os.environ | {"PLANNER_AGENT_RUNS_DIR": str(folder), "OPENAI_API_KEY": KEY}
    options = ["--model", "mock", "--base-url", server.url, "--tools", str(folder / "tools.py")]
    line = [sys.executable, "-m", "planner_agent", "run", "Measure", *options]
    return "The command, over HTTP, with start-up", lambda: subprocess.run(
        line, env=env, capture_output=True, check=True
    )


def documents(size: int, folder: Path, rng: random.Random) -> Case:
    words = [f"word{n}" for n in range(5000)]
    (docs := folder / "docs").mkdir()
    for n in range(size):
        (docs / f"{n}.md").write_text(" ".join(rng.choices(words, k=1000)))
    return "Index as many 9 KB files, and search", lambda: search_documents(docs).invoke({"query": "word1 word2"})


def measure(size: int, postgres: str) -> dict[str, float]:
    def best(work: Callable[[], object]) -> float:
        times = []
        for _ in range(REPEATS):
            began = perf_counter()
            work()
            times.append(perf_counter() - began)
        return min(times)

    rng = random.Random(size)
    plan = random_plan(size, rng)
    with ExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        cases = [*runs(plan, folder, postgres, stack), documents(size, folder, rng), command(plan, folder, stack)]
        return {name: best(work) for name, work in cases}


if __name__ == "__main__":
    parser = argparse.ArgumentParser("python -m benchmarks.features", description=__doc__)
    parser.add_argument("--size", type=int, default=30, help="subtasks in the usual plan")
    size = parser.parse_args().size
    with postgres_server() as url:
        small, large = measure(size, url), measure(10 * size, url)
    rows = [
        [name, f"{1000 * small[name]:,.0f}", f"{1000 * large[name]:,.0f}", f"{large[name] / small[name]:.1f}"]
        for name in small
    ]
    print(markdown(["", f"{size} subtasks, ms", f"{10 * size} subtasks, ms", "growth"], rows))
