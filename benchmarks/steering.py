"""What it costs a run to look for steers, and how long `steer` takes. It uses no model, and an instant tool."""

import argparse
import statistics
import tempfile
from contextlib import ExitStack
from time import perf_counter
from typing import Any
from unittest.mock import patch
from uuid import uuid4

from langgraph.checkpoint.memory import InMemorySaver
from langgraph.checkpoint.sqlite import SqliteSaver

from planner_agent import Patch, Plan, Subtask, create_planner_agent, steer
from planner_agent.runtime.steers import Steers

REPEATS = 5


def note(number: int) -> str:
    """Has an effect."""
    return "noted"


def chain(length: int) -> Plan:
    def link(n: int) -> Subtask:
        return Subtask(id=f"n{n}", task="Note", tool="note", args={"number": n}, depends_on=[f"n{n - 1}"] if n else [])

    return Plan(subtasks=list(map(link, range(length))))


def measure(saver: Any, length: int) -> list[float]:
    """Milliseconds: for one effect, of that for looking, and for a steer in words and as a patch after all of them."""
    agent, thread = create_planner_agent(None, [note], checkpointer=saver), {"configurable": {"thread_id": uuid4().hex}}
    look, looking = Steers.look, []

    async def timed_look(*args: Any) -> None:
        begun = perf_counter()
        await look(*args)
        looking.append(perf_counter() - begun)

    plan, times = chain(length), [perf_counter()]
    with patch.object(Steers, "look", timed_look):
        agent.invoke({"plan": plan}, thread, interrupt_before=["respond"])
    times.append(perf_counter())
    for message in ("Stop there.", Patch(drop=[f"n{length - 1}"])):
        steer(agent, thread, message)
        times.append(perf_counter())
    seconds = [(times[1] - times[0]) / length, sum(looking) / length, times[2] - times[1], times[3] - times[2]]
    return [1000 * each for each in seconds]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--postgres", help="the URL of a database to measure too")
    url = parser.parse_args().postgres
    with ExitStack() as stack:
        folder = stack.enter_context(tempfile.TemporaryDirectory())
        savers: dict[str, Any] = {"In memory": InMemorySaver()}
        savers["SQLite"] = stack.enter_context(SqliteSaver.from_conn_string(f"{folder}/runs.db"))
        if url:
            from langgraph.checkpoint.postgres import PostgresSaver

            savers["Postgres"] = stack.enter_context(PostgresSaver.from_conn_string(url))
            savers["Postgres"].setup()
        print("| Checkpointer | Effects | One effect | Of that, looking | `steer` in words | `steer` with a patch |")
        print("|---|---|---|---|---|---|")
        for name, saver in savers.items():
            for length in (50, 500):
                columns = zip(*(measure(saver, length) for _ in range(REPEATS)), strict=True)
                print(
                    f"| {name} | {length} |", *(f"{statistics.median(each):.2f} ms |" for each in columns), flush=True
                )


if __name__ == "__main__":
    main()
