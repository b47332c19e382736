"""Two processes approve the same payment at the same moment. It must be made once.

    python -m benchmarks.double_approval --trials 100

Each row is one database, one way of calling and one place for the agent. No model is called.
"""

import argparse
import asyncio
import json
import multiprocessing
import sys
import tempfile
import time
from collections import Counter
from contextlib import ExitStack
from itertools import product
from pathlib import Path
from uuid import uuid4

from langgraph.checkpoint.sqlite import SqliteSaver
from langgraph.checkpoint.sqlite.aio import AsyncSqliteSaver
from langgraph.graph import END, START, StateGraph
from langgraph.types import Command

from planner_agent import (
    Plan,
    PlannerState,
    Subtask,
    as_node,
    create_planner_agent,
    next_node,
    respond_node,
    schedule_node,
    with_planner_types,
)
from planner_agent.errors import ThreadBusyError
from tests.support.postgres import available, postgres_server

PLACES = ("alone", "nested", "wired")
PLAN = Plan(subtasks=[Subtask(id="payment", task="Pay", tool="pay", args={"amount": 100})])
PATIENCE = 60  # seconds, after which a process counts as hung

SAVERS = {("SQLite", "sync"): SqliteSaver, ("SQLite", "async"): AsyncSqliteSaver}
if available():
    from langgraph.checkpoint.postgres import PostgresSaver
    from langgraph.checkpoint.postgres.aio import AsyncPostgresSaver

    SAVERS |= {("Postgres", "sync"): PostgresSaver, ("Postgres", "async"): AsyncPostgresSaver}


def build(place, tools, saver, **options):
    """The agent by itself, as a node of another graph, or as nodes wired by hand."""
    if place == "alone":
        return create_planner_agent(None, tools, checkpointer=saver, **options)
    builder = StateGraph(PlannerState)
    if place == "nested":
        agent = create_planner_agent(None, tools, **options)
        node = as_node(agent, input=lambda state: {"plan": state["plan"]}, output=lambda r: {"status": r["status"]})
        builder.add_node("agent", node).add_edge(START, "agent")
    else:
        builder.add_node("schedule", schedule_node(None, tools, **options)).add_node("respond", respond_node())
        builder.add_conditional_edges("schedule", next_node, {"schedule": "schedule", "respond": "respond"})
        builder.add_edge(START, "schedule").add_edge("respond", END)
    return builder.compile(with_planner_types(saver))


def approve(database, address, mode, place, log, config, question, together, outcomes):
    """One of the two processes."""
    answer = Command(resume={question: {"decisions": [{"type": "approve"}]}})

    def sync():
        with SAVERS[database, mode].from_conn_string(address) as saver:
            graph = payer(place, log, saver)
            graph.get_state(config)
            together.wait(PATIENCE)
            return graph.invoke(answer, config)

    async def async_():
        async with SAVERS[database, mode].from_conn_string(address) as saver:
            graph = payer(place, log, saver)
            await graph.aget_state(config)
            together.wait(PATIENCE)
            return await graph.ainvoke(answer, config)

    try:
        outcomes.put((sync() if mode == "sync" else asyncio.run(async_()))["status"])
    except ThreadBusyError:
        outcomes.put("refused")
    except Exception as error:
        outcomes.put(repr(error))


def payer(place, log, saver):
    def pay(amount: int) -> str:
        """Pay."""
        with log.open("a") as file:
            file.write("x")
        time.sleep(0.05)
        return "paid"

    return build(place, [pay], saver, interrupt_on={"pay": True})


def trial(database, address, mode, place, folder):
    """How many payments were made, how the two processes ended, and the status that the thread is left with."""
    config, log = {"configurable": {"thread_id": uuid4().hex}}, folder / "payments"
    log.write_text("")
    with SAVERS[database, "sync"].from_conn_string(address) as saver:
        saver.setup()
        question = payer(place, log, saver).invoke({"plan": PLAN}, config)["__interrupt__"][0].id

    forks = multiprocessing.get_context("fork")  # imports take seconds, so each process is forked from this one
    together, outcomes = forks.Barrier(2), forks.Queue()
    job = (database, address, mode, place, log, config, question, together, outcomes)
    processes = [forks.Process(target=approve, args=job, daemon=True) for _ in range(2)]
    for process in processes:
        process.start()
    endings = [outcomes.get(timeout=PATIENCE) for _ in processes]
    for process in processes:
        process.join()

    with SAVERS[database, "sync"].from_conn_string(address) as saver:
        status = payer(place, log, saver).get_state(config).values.get("status")
    return len(log.read_text()), endings, status


def measure(database, address, mode, place, folder, trials):
    row, endings = {"database": database, "mode": mode, "place": place, "trials": trials, "paid once": 0}, Counter()
    for _ in range(trials):
        payments, ended, status = trial(database, address, mode, place, folder)
        row["paid once"] += payments == 1 and status == "done"
        endings.update(ended)
    return row | {"endings": dict(endings)}


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--trials", type=int, default=100)
    parser.add_argument("--places", nargs="+", choices=PLACES, default=PLACES)
    options = parser.parse_args()
    sound = True
    with ExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        addresses = {"SQLite": str(folder / "runs.db")}
        if available():
            addresses["Postgres"] = stack.enter_context(postgres_server())
        for place, (database, mode) in product(options.places, SAVERS):
            row = measure(database, addresses[database], mode, place, folder, options.trials)
            print(json.dumps(row), flush=True)
            sound &= row["paid once"] == row["trials"] and row["endings"].keys() <= {"done", "refused"}
    return 0 if sound else 1


if __name__ == "__main__":
    sys.exit(main())
