"""Wherever a cancel lands, it leaves no write half done or still to come, and so no lock on SQLite."""

import asyncio
import sqlite3
from contextlib import aclosing, asynccontextmanager, closing
from itertools import count

import anyio
import pytest
from langgraph.checkpoint.sqlite.aio import AsyncSqliteSaver
from langgraph.graph import START, MessagesState, StateGraph
from langgraph.store.sqlite.aio import AsyncSqliteStore

from planner_agent import Memory, Worker, asettle, asteer, aunsettled, create_planner_agent
from planner_agent.testing import ScriptedModel
from tests.support.marks import NO_WARNINGS

GOAL = {"goal": "Book a room"}

pytestmark = NO_WARNINGS


@pytest.fixture
def database(tmp_path):
    return str(tmp_path / "runs.db")


@asynccontextmanager
async def opened(database):
    async with AsyncSqliteSaver.from_conn_string(database) as saver:
        await saver.conn.executescript("PRAGMA synchronous=OFF")
        await saver.setup()
        yield saver


def cancelled_once(work):
    task = asyncio.create_task(work())
    return task, task.cancel


def cancelled_at_every_await(work):
    """As Starlette does when a client goes away."""
    scope = anyio.CancelScope()

    async def scoped():
        with scope:
            await work()

    return asyncio.create_task(scoped()), scope.cancel


async def cancel_in_write(number, connection, start, work):
    """Cancel the work while SQLite runs its write of this number. False if it has fewer."""
    loop, writes = asyncio.get_running_loop(), count()

    def trace(statement):
        if statement.startswith(("INSERT", "BEGIN")) and next(writes) == number:
            loop.call_soon_threadsafe(cancel)

    await connection.set_trace_callback(trace)
    task, cancel = start(work)
    await asyncio.wait([task])
    assert task.cancelled() or task.exception() is None
    await assert_nothing_is_left(connection)
    await connection.set_trace_callback(None)
    return next(writes) > number


async def assert_nothing_is_left(connection):
    assert asyncio.all_tasks() == {asyncio.current_task()}
    ((_, _, database),) = await connection.execute_fetchall("PRAGMA database_list")
    with closing(sqlite3.connect(database, timeout=0)) as another:
        another.execute("BEGIN IMMEDIATE")


async def follow(agent, config):
    async with aclosing(agent.astream(GOAL, config, stream_mode="custom")) as events:
        async for _ in events:
            pass


def on(thread):
    return {"configurable": {"thread_id": str(thread)}}


@pytest.mark.parametrize("start", [cancelled_once, cancelled_at_every_await])
@pytest.mark.parametrize("call", [lambda agent, config: agent.ainvoke(GOAL, config), follow], ids=["invoke", "stream"])
async def test_a_run_is_cancelled_in_each_of_its_writes(database, start, call):
    booked = []

    async def book() -> str:
        """Book a room."""
        booked.append(number)
        return "booked"

    async with opened(database) as saver:
        model = ScriptedModel(plan='room = book()\nanswer = f"{room}"', answer="booked")
        agent = create_planner_agent(model, [book], checkpointer=saver)
        for number in count():
            config = on(number)
            if not await cancel_in_write(number, saver.conn, start, lambda config=config: call(agent, config)):
                break
            result = await agent.ainvoke(None, config)
            expected = ("partial", 0) if result["in_doubt"] else ("done", 1)
            assert (result["status"], booked.count(number)) == expected

    assert number > 20


@pytest.mark.parametrize("start", [cancelled_once, cancelled_at_every_await])
async def test_a_run_is_cancelled_while_a_graph_of_the_users_works(database, start):
    """LangGraph saves that a node was cancelled only after it has stopped waiting for its writes."""
    waiting = asyncio.Barrier(21)

    async def wait(state):
        await waiting.wait()
        await asyncio.Event().wait()

    graph = StateGraph(MessagesState)
    for name in map(str, range(20)):
        graph.add_node(name, wait).add_edge(START, name)

    async with opened(database) as saver:
        agent = create_planner_agent(
            ScriptedModel(plan='room = task("Wait").by("waiter")\nend'),
            workers={"waiter": Worker(graph.compile(), read_only=True)},
            checkpointer=saver,
        )
        task, cancel = start(lambda: agent.ainvoke(GOAL, on(1)))
        await waiting.wait()
        cancel()
        await asyncio.wait([task])

        await assert_nothing_is_left(saver.conn)


async def test_a_steer_is_cancelled_in_each_of_its_writes(database):
    async with opened(database) as saver:
        model = ScriptedModel(plan='room = task("Book")\nend')
        agent = create_planner_agent(model, checkpointer=saver, review_plan=True)
        for number in count():
            await agent.ainvoke(GOAL, config := on(number))
            if not await cancel_in_write(
                number, saver.conn, cancelled_once, lambda config=config: asteer(agent, config, "Two rooms")
            ):
                break

    assert number > 2


async def test_settling_is_cancelled_in_its_write(database, thread):
    def book() -> str:
        """Book a room."""
        raise TimeoutError

    async with opened(database) as saver:
        model = ScriptedModel(plan="room = book()\nend", patches=["end"], answer="It may be booked.")
        agent = create_planner_agent(model, [book], checkpointer=saver)
        (doubt,) = (await agent.ainvoke(GOAL, thread))["in_doubt"]

        assert await cancel_in_write(0, saver.conn, cancelled_once, lambda: asettle(agent, thread, doubt, made=True))
        assert await aunsettled(agent, thread) == []


async def test_a_run_is_cancelled_while_it_reads_preferences(database):
    async with AsyncSqliteStore.from_conn_string(database) as store:
        await store.setup()
        agent = create_planner_agent(ScriptedModel(plan='answer = "Done"'), memory=Memory(store))
        loop = asyncio.get_running_loop()
        await store.conn.set_trace_callback(lambda sql: sql == "BEGIN" and loop.call_soon_threadsafe(task.cancel))
        task = asyncio.create_task(agent.ainvoke(GOAL, context={"user_id": "kim"}))
        await asyncio.wait([task])

        assert task.cancelled()
        assert await Memory(store).alist("kim") == {}  # an open transaction would refuse the next
