"""An advisory lock in Postgres, which the server frees when its connection ends.

The sync and async drivers have the same methods, so one text serves both. Neither is imported, as they are an extra.
"""

import logging
from contextlib import AsyncExitStack
from dataclasses import dataclass
from inspect import isawaitable
from typing import Any

from planner_agent.compat.savers import postgres_cursor

logger = logging.getLogger(__name__)

# The table is a part of the key, since each schema of a database may have checkpoints of its own.
_KEY = "SELECT hashtextextended(%s, coalesce(to_regclass('checkpoints')::oid::bigint, 0)) AS value"
_LOCK = "SELECT pg_try_advisory_lock(%s::bigint) AS value"
_UNLOCK = "SELECT pg_advisory_unlock(%s::bigint) AS value"


@dataclass
class _Extra:
    """The one connection that holds the locks of all runs on a pool.

    It is not the pool's, or the runs could use up the pool and then wait for ever to save a checkpoint.
    """

    saver: Any
    users: int = 0


_extras: dict[object, _Extra] = {}
"""By the mutex of the checkpointer, which its copies share."""


def is_postgres(saver: object) -> bool:
    return any(kind.__module__.startswith("langgraph.checkpoint.postgres") for kind in type(saver).__mro__)


async def lock_postgres(saver: Any, name: str, unlock: AsyncExitStack) -> bool:
    key = await _ask(saver, _KEY, name)
    if not hasattr(saver.conn, "getconn"):
        return await _lock(saver, key, unlock)
    extra = await _join_extra(saver, unlock)
    try:
        return await _lock(extra.saver, key, unlock)
    except Exception:
        if not extra.saver.conn.closed:
            raise
    extra = await _join_extra(saver, unlock)  # the server had dropped it while it was idle
    return await _lock(extra.saver, key, unlock)


async def _lock(saver: Any, key: int, unlock: AsyncExitStack) -> bool:
    if not await _ask(saver, _LOCK, key):
        return False
    unlock.push_async_callback(_unlock, saver, key)
    return True


async def _unlock(saver: Any, key: int) -> None:
    if not await _ask(saver, _UNLOCK, key):
        logger.warning("A thread's lock could not be freed. Connect to Postgres directly or by a session-mode pooler.")


async def _join_extra(saver: Any, unlock: AsyncExitStack) -> _Extra:
    async with AsyncExitStack() as stack:
        await _enter(stack, saver.lock)
        extra = _extras.get(saver.lock)
        if extra is None or extra.saver.conn.closed:
            extra = _extras[saver.lock] = _Extra(await _connect_like(saver.conn))
        extra.users += 1
    unlock.push_async_callback(_leave_extra, saver, extra)
    return extra


async def _leave_extra(saver: Any, extra: _Extra) -> None:
    async with AsyncExitStack() as stack:
        await _enter(stack, saver.lock)
        extra.users -= 1
        if extra.users == 0:
            if _extras.get(saver.lock) is extra:
                del _extras[saver.lock]
            await _result(extra.saver.conn.close())


async def _connect_like(pool: Any) -> Any:
    """A checkpointer on a connection of its own, made with the pool's settings."""
    from langgraph.checkpoint.postgres import PostgresSaver
    from langgraph.checkpoint.postgres.aio import AsyncPostgresSaver
    from psycopg import AsyncConnection

    address = await _setting(pool.conninfo) or ""
    options = await _setting(pool.kwargs) or {}
    connection = await _result(pool.connection_class.connect(address, **{**options, "autocommit": True}))
    if isinstance(connection, AsyncConnection):
        return AsyncPostgresSaver(connection)
    return PostgresSaver(connection)


async def _setting(given: Any) -> Any:
    """A pool may be given a function in place of a value, for passwords that change."""
    return await _result(given()) if callable(given) else given


async def _ask(saver: Any, query: str, argument: object) -> Any:
    async with AsyncExitStack() as stack:
        cursor = await _enter(stack, postgres_cursor(saver))
        await _result(cursor.execute(query, (argument,)))
        row = await _result(cursor.fetchone())
    return row["value"]


async def _enter(stack: AsyncExitStack, manager: Any) -> Any:
    if hasattr(manager, "__aenter__"):
        return await stack.enter_async_context(manager)
    return stack.enter_context(manager)


async def _result(value: Any) -> Any:
    return await value if isawaitable(value) else value
