import asyncio
import threading
from contextlib import AsyncExitStack
from uuid import uuid4

import pytest
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.checkpoint.sqlite import SqliteSaver
from langgraph.checkpoint.sqlite.aio import AsyncSqliteSaver


class Bank:
    """A tool whose first payment lasts until it is let go."""

    def __init__(self):
        self.payments, self.entered, self.go = [], threading.Event(), threading.Event()

    def pay(self, amount: int) -> str:
        """Pay."""
        self.payments.append(amount)
        if not self.entered.is_set():
            self.entered.set()
            assert self.go.wait(60)
        return "paid"

    async def paying(self):
        assert await asyncio.to_thread(self.entered.wait, 60)


@pytest.fixture
def bank():
    bank = Bank()
    yield bank
    bank.go.set()


@pytest.fixture
def thread():
    return {"configurable": {"thread_id": uuid4().hex}}  # the Postgres database is shared


@pytest.fixture(params=["sync", "async"])
def mode(request):
    return request.param


@pytest.fixture
def start(mode):
    """Starts a run beside the test, and gives its task."""

    def start(graph, *args, **options):
        if mode == "sync":
            return asyncio.create_task(asyncio.to_thread(graph.invoke, *args, **options))
        return asyncio.create_task(graph.ainvoke(*args, **options))

    return start


@pytest.fixture
def address(request, kind, tmp_path):
    if kind.startswith("Postgres"):
        return request.getfixturevalue("postgres")
    return ":memory:" if kind == ":memory:" else str(tmp_path / "runs.db")


@pytest.fixture
async def connect(kind, mode, address):
    """Gives another checkpointer on the same database, or the same one if the database is in memory."""
    opened = []

    async def connect():
        if not (opened and kind in ("memory", ":memory:")):
            opened.append(await open_saver(stack, kind, mode, address))
        return opened[-1]

    async with AsyncExitStack() as stack:
        yield connect


async def open_saver(stack, kind, mode, address):
    if kind == "memory":
        return InMemorySaver()
    sync, async_ = SqliteSaver, AsyncSqliteSaver
    if kind.startswith("Postgres"):
        from langgraph.checkpoint.postgres import PostgresSaver as sync
        from langgraph.checkpoint.postgres.aio import AsyncPostgresSaver as async_
        from psycopg_pool import AsyncConnectionPool, ConnectionPool

    pool = {"min_size": 1, "max_size": 1, "kwargs": {"autocommit": True}, "open": False}
    options = {"pipeline": True} if kind == "Postgres pipeline" else {}
    if kind.startswith("Postgres"):
        with sync.from_conn_string(address) as saver:
            saver.setup()
    if kind == "Postgres pool" and mode == "sync":
        return sync(stack.enter_context(ConnectionPool(address, **pool)))
    if kind == "Postgres pool":
        return async_(await stack.enter_async_context(AsyncConnectionPool(address, **pool)))
    if mode == "sync":
        return stack.enter_context(sync.from_conn_string(address, **options))
    return await stack.enter_async_context(async_.from_conn_string(address, **options))
