"""One run at a time on a thread."""

import _thread
import asyncio
import json
import subprocess
import sys
import threading
from contextlib import aclosing, closing

import pytest
from langgraph.checkpoint.base import BaseCheckpointSaver
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.checkpoint.sqlite import SqliteSaver
from langgraph.checkpoint.sqlite.aio import AsyncSqliteSaver
from langgraph.types import Command

from benchmarks.double_approval import PLACES, PLAN, build
from planner_agent import PlannerError, create_planner_agent, react_graph
from planner_agent.errors import ThreadBusyError
from planner_agent.testing import ScriptedModel
from tests.support.paths import ROOT

APPROVE = Command(resume={"decisions": [{"type": "approve"}]})
ASK = {"interrupt_on": {"pay": True}}
KINDS = ["memory", ":memory:", "SQLite", "Postgres", "Postgres pool"]

every_kind = pytest.mark.parametrize("kind", KINDS)
on_disk = pytest.mark.parametrize("kind", ["SQLite", "Postgres", "Postgres pool"])


async def stored(saver, thread):
    return await asyncio.to_thread(lambda: [(saved.config, saved.pending_writes) for saved in saver.list(thread)])


@pytest.mark.parametrize("kind", [*KINDS, "Postgres pipeline"])
async def test_a_second_run_is_refused_and_changes_nothing(connect, start, bank, thread):
    first, second = [build("alone", [bank.pay], await connect(), **ASK) for _ in range(2)]
    await start(first, {"plan": PLAN}, thread)
    paying = start(first, APPROVE, thread)
    await bank.paying()
    before = await stored(first.checkpointer, thread)

    for agent in (first, second):
        for input in (APPROVE, None, {"plan": PLAN}):
            with pytest.raises(ThreadBusyError, match=thread["configurable"]["thread_id"]):
                await start(agent, input, thread)

    assert await stored(first.checkpointer, thread) == before
    assert (await asyncio.to_thread(second.get_state, thread)).next == ("schedule",)
    bank.go.set()
    assert (await paying)["status"] == (await start(second, APPROVE, thread))["status"] == "done"
    assert bank.payments == [100]


@every_kind
async def test_other_threads_run_meanwhile(connect, start, bank, thread):
    agent = build("alone", [bank.pay], await connect())
    paying = start(agent, {"plan": PLAN}, thread)
    await bank.paying()

    others = [{"configurable": {"thread_id": f"{thread}{n}"}} for n in range(3)]
    results = await asyncio.gather(*(start(agent, {"plan": PLAN}, other) for other in others))

    assert [result["status"] for result in results] == ["done"] * 3
    with pytest.raises(ThreadBusyError):
        await start(build("alone", [bank.pay], await connect()), None, thread)
    bank.go.set()
    await paying


async def test_another_checkpointer_has_threads_of_its_own(start, bank, thread):
    paying = start(build("alone", [bank.pay], InMemorySaver()), {"plan": PLAN}, thread)
    await bank.paying()

    assert (await start(build("alone", [bank.pay], InMemorySaver()), {"plan": PLAN}, thread))["status"] == "done"
    bank.go.set()
    await paying


async def test_an_unknown_checkpointer_is_locked_in_this_process(start, bank, thread):
    class Unknown(BaseCheckpointSaver):
        def __init__(self):
            inner = InMemorySaver()
            for name in ("get_tuple", "put", "put_writes"):
                vars(self).update({name: getattr(inner, name), f"a{name}": getattr(inner, f"a{name}")})

    saver = Unknown()
    graph = react_graph(
        ScriptedModel(subtasks={"react": [("pay", {"amount": 1}), "Paid."]}), [bank.pay], checkpointer=saver
    )
    paying = start(graph, {"messages": [("user", "Pay")]}, thread)
    await bank.paying()

    with pytest.raises(ThreadBusyError):
        await start(graph.with_config(thread), None)
    bank.go.set()
    assert (await paying)["answer"] == "Paid."


@on_disk
@pytest.mark.parametrize("mode", ["async"])
async def test_a_sync_run_on_an_async_checkpointer_is_locked(connect, bank, thread):
    first, second = [build("alone", [bank.pay], await connect()) for _ in range(2)]
    paying = asyncio.create_task(asyncio.to_thread(first.invoke, {"plan": PLAN}, thread))
    await bank.paying()

    with pytest.raises(ThreadBusyError):
        await second.ainvoke(None, thread)
    bank.go.set()
    assert (await paying)["status"] == (await second.ainvoke(None, thread))["status"] == "done"


@every_kind
async def test_an_error_frees_the_thread_and_leaves_nothing(connect, start, bank, thread, kind, address, tmp_path):
    first, second = [build("alone", [bank.pay], await connect(), **ASK) for _ in range(2)]
    bank.go.set()
    await start(first, {"plan": PLAN}, thread)

    with pytest.raises(PlannerError, match="decisions"):
        await start(first, Command(resume="yes"), thread)

    assert (await start(second, APPROVE, thread))["status"] == "done"
    assert list(tmp_path.glob("*.lock")) == []
    if kind.startswith("Postgres"):
        assert ask_postgres(address, "SELECT * FROM pg_locks WHERE locktype = 'advisory'") == []


def ask_postgres(address, query):
    import psycopg

    with psycopg.connect(address) as connection:
        return connection.execute(query).fetchall()


@pytest.mark.parametrize("kind", ["Postgres pool"])
async def test_a_pool_outlives_the_loss_of_the_connection_with_its_locks(connect, start, bank, thread, address):
    agent = build("alone", [bank.pay], await connect())
    paying = start(agent, {"plan": PLAN}, thread)
    await bank.paying()

    ended = ask_postgres(address, "SELECT pg_terminate_backend(pid, 9000) FROM pg_locks WHERE locktype = 'advisory'")

    assert ended == [(True,)]
    assert (await start(agent, {"plan": PLAN}, {"configurable": {"thread_id": str(thread)}}))["status"] == "done"
    bank.go.set()
    assert (await paying)["status"] == "done"


@every_kind
@pytest.mark.parametrize("mode", ["sync"])
@pytest.mark.parametrize("ending", ["closed", "abandoned"])
async def test_a_stream_that_is_left_frees_the_thread(connect, bank, thread, ending):
    first, second = [build("alone", [bank.pay], await connect()) for _ in range(2)]
    bank.go.set()

    if ending == "closed":
        with closing(first.stream({"plan": PLAN}, thread)) as chunks:
            next(chunks)
            with pytest.raises(ThreadBusyError, match="until it is closed"):
                second.invoke(None, thread)
    else:
        for _ in first.stream({"plan": PLAN}, thread):
            break

    assert second.invoke(None, thread)["status"] == "done"


@every_kind
@pytest.mark.parametrize("mode", ["async"])
@pytest.mark.parametrize("ending", ["closed", "abandoned", "abandoned events"])
async def test_an_async_stream_that_is_left_frees_the_thread(connect, bank, thread, ending):
    agent = build("alone", [bank.pay], await connect())
    bank.go.set()

    if ending == "closed":
        async with aclosing(agent.astream({"plan": PLAN}, thread)) as chunks:
            await anext(chunks)
    elif ending == "abandoned":
        async for _ in agent.astream({"plan": PLAN}, thread):
            break
    else:
        async for event in agent.astream_events({"plan": PLAN}, thread):
            if event["name"] == "schedule":
                break

    assert (await agent.ainvoke({"plan": PLAN}, thread))["status"] == "done"


def test_a_stream_that_is_left_as_its_loop_ends_frees_the_thread(bank, thread, tmp_path):
    bank.go.set()

    async def leave():
        async with AsyncSqliteSaver.from_conn_string(str(tmp_path / "runs.db")) as saver:
            async for _ in build("alone", [bank.pay], saver).astream({"plan": PLAN}, thread):
                break

    asyncio.run(leave())

    with SqliteSaver.from_conn_string(str(tmp_path / "runs.db")) as saver:
        assert build("alone", [bank.pay], saver).invoke({"plan": PLAN}, thread)["status"] == "done"


@on_disk
@pytest.mark.parametrize("mode", ["async"])
async def test_a_cancel_at_any_moment_frees_the_thread(connect, bank, thread):
    first, second = [build("alone", [bank.pay], await connect(), **ASK) for _ in range(2)]

    for turns in (1, 2, 3, 5, 8, 13, 40, 100, 300):
        task = asyncio.create_task(first.ainvoke({"plan": PLAN}, thread))
        for _ in range(turns):
            await asyncio.sleep(0)
        task.cancel()
        await asyncio.wait([task])

        assert "__interrupt__" in await second.ainvoke({"plan": PLAN}, thread)


def test_ctrl_c_frees_the_thread(thread, tmp_path):
    heard = threading.Event()

    def pay(amount: int) -> str:
        """Pay."""
        if not heard.is_set():
            _thread.interrupt_main()
            heard.wait(1)
        return "paid"

    with SqliteSaver.from_conn_string(str(tmp_path / "runs.db")) as saver:
        agent = create_planner_agent(None, [pay], checkpointer=saver)
        with pytest.raises(KeyboardInterrupt):
            agent.invoke({"plan": PLAN}, thread)
        heard.set()

        assert list(tmp_path.glob("*.lock")) == []
        assert agent.invoke({"plan": PLAN}, thread)["status"] == "done"


HOLDER = """
import sys, time
from benchmarks.double_approval import PLAN, SAVERS, build

def pay(amount: int) -> str:
    "Pay."
    print("paying", flush=True)
    time.sleep(100)

database, address, thread = sys.argv[1:]
with SAVERS[database, "sync"].from_conn_string(address) as saver:
    build("alone", [pay], saver).invoke({"plan": PLAN}, {"configurable": {"thread_id": thread}})
"""


@pytest.mark.parametrize("kind", ["SQLite", "Postgres"])
async def test_a_kill_frees_the_thread(connect, start, bank, thread, kind, address, tmp_path):
    agent = build("alone", [bank.pay], await connect())
    command = [sys.executable, "-c", HOLDER, kind, address, thread["configurable"]["thread_id"]]
    with subprocess.Popen(command, cwd=ROOT, stdout=subprocess.PIPE) as holder:
        try:
            assert holder.stdout.readline() == b"paying\n"
            with pytest.raises(ThreadBusyError):
                await start(agent, None, thread)
        finally:
            holder.kill()

    result = await start(build("alone", [bank.pay], await connect()), None, thread)

    assert (len(result["in_doubt"]), bank.payments) == (1, [])
    assert list(tmp_path.glob("*.lock")) == []


def test_two_processes_that_approve_at_once_pay_once():
    command = [sys.executable, "-m", "benchmarks.double_approval", "--trials", "2"]

    ran = subprocess.run(command, cwd=ROOT, capture_output=True, text=True)

    assert ran.returncode == 0, ran.stdout + ran.stderr
    rows = [json.loads(line) for line in ran.stdout.splitlines()]
    assert {(row["place"], row["paid once"]) for row in rows} == {(place, 2) for place in PLACES}
