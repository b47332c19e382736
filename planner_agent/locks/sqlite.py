"""A lock file beside a SQLite database, which the system frees when its process dies.

The database's own file is never opened here: closing it would drop the locks that SQLite holds on it.
"""

import asyncio
import os
from collections.abc import Callable
from contextlib import AsyncExitStack, closing, suppress
from typing import TypeVar

from filelock import FileLock, Timeout
from langgraph.checkpoint.sqlite import SqliteSaver
from langgraph.checkpoint.sqlite.aio import AsyncSqliteSaver

from planner_agent.concurrency.scope import Scope
from planner_agent.errors import SetupError

T = TypeVar("T")

_FILE = "SELECT CAST(file AS BLOB) FROM pragma_database_list WHERE name = 'main'"


async def lock_sqlite(saver: SqliteSaver | AsyncSqliteSaver, name: str, unlock: AsyncExitStack) -> bool:
    database = await _file_of(saver)
    if not database:
        return True  # in memory, where no other process can reach it
    lock = await _off_the_loop(saver, lambda: _take(f"{database}-{name}.lock"))
    if lock is None:
        return False
    unlock.push_async_callback(_off_the_loop, saver, lambda: _remove(lock))
    return True


async def _file_of(saver: SqliteSaver | AsyncSqliteSaver) -> str:
    if isinstance(saver, SqliteSaver):
        with saver.lock, closing(saver.conn.execute(_FILE)) as cursor:
            (row,) = cursor.fetchall()
    else:
        await saver.setup()  # opens the connection
        async with saver.lock:
            (row,) = await saver.conn.execute_fetchall(_FILE)
    return os.fsdecode(row[0] or b"")


async def _off_the_loop(saver: SqliteSaver | AsyncSqliteSaver, work: Callable[[], T]) -> T:
    if isinstance(saver, SqliteSaver):
        return work()
    scope = Scope(asyncio.get_running_loop())
    task = scope.launch(work, None)
    await scope.wait(task)
    return task.result()


def _take(path: str) -> FileLock | None:
    lock = FileLock(path, blocking=False, thread_local=False)
    try:
        lock.acquire()
    except Timeout:
        return None
    except OSError as error:
        raise SetupError(f"Cannot lock the thread with a file beside the database: {error}") from error
    return lock


def _remove(lock: FileLock) -> None:
    # Deleted while it is still held. Whoever opened it just before finds it unlinked, and filelock refuses them.
    with suppress(OSError):
        os.unlink(lock.lock_file)
    lock.release()
