"""The lock on a thread: an entry in this process, and a lock in the checkpointer's database where there is one."""

import asyncio
import os
import threading
from collections.abc import Awaitable, Callable
from contextlib import AsyncExitStack
from typing import Any
from weakref import WeakValueDictionary

from langgraph.checkpoint.base import BaseCheckpointSaver
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.checkpoint.sqlite import SqliteSaver
from langgraph.checkpoint.sqlite.aio import AsyncSqliteSaver

from planner_agent.concurrency.scope import GRACE, Scope, Signal, Task
from planner_agent.errors import ThreadBusyError
from planner_agent.locks.postgres import is_postgres, lock_postgres
from planner_agent.locks.sqlite import lock_sqlite
from planner_agent.storage.codec import digest

DatabaseLock = Callable[[Any, str, AsyncExitStack], Awaitable[bool]]
"""Tries to lock a name in a checkpointer's database, and pushes the unlocking on the stack."""

_TURNS_TO_CLOSE_A_STREAM = 20

_holders: WeakValueDictionary[tuple[int, int, str], "ThreadLock"] = WeakValueDictionary()
_holders_guard = threading.Lock()


class ThreadLock:
    """Used once. Call `release` however `acquire` has ended."""

    def __init__(self, scope: Scope, saver: BaseCheckpointSaver[Any], thread: object, part: str = "") -> None:
        """`scope` is that of the work under the lock. With `part`, only that part of the thread is locked."""
        self._scope, self._saver, self._thread = scope, saver, str(thread)
        self._name = digest(self._thread, part)
        self._caller = asyncio.current_task() if scope.loop else None
        self._keeper: Task[None] | None = None
        self._has_database_lock = self._released = False
        self._changed = Signal()

    async def acquire(self) -> None:
        """Raises `ThreadBusyError` if another run has it."""
        if not (await self._lock_in_process() and await self._lock_in_database()):
            raise ThreadBusyError(
                f"Another run is under way on thread {self._thread!r}. Try again when it has ended. "
                "A stream that was left early counts until it is closed."
            )

    async def release(self) -> None:
        self._released = True
        self._changed.notify()
        if self._keeper:
            await Scope(self._scope.loop).wait(self._keeper, 2 * GRACE)

    async def _lock_in_process(self) -> bool:
        holder = self._claim()
        if holder is self:
            return True
        if self._scope.loop:
            # After a `break`, asyncio closes the stream only in the next turns of the loop.
            for _ in range(_TURNS_TO_CLOSE_A_STREAM):
                await asyncio.sleep(0)
        if holder.is_ending:
            await self._scope.until(lambda: holder.is_free, holder._changed, 4 * GRACE)
        return self._claim() is self

    def _claim(self) -> "ThreadLock":
        """Whoever has the lock in this process, which is this one if nobody did."""
        key = (os.getpid(), id(_store_of(self._saver)), self._name)  # a forked child holds none of its parent's
        with _holders_guard:
            holder = _holders.get(key)
            if holder is None or holder.is_free:
                holder = _holders[key] = self
            return holder

    @property
    def is_ending(self) -> bool:
        return self._scope.stopped or bool(self._caller and self._caller.cancelling())

    @property
    def is_free(self) -> bool:
        return self._released and (self._keeper is None or self._keeper.done)

    async def _lock_in_database(self) -> bool:
        lock = _database_lock_for(self._saver)
        if lock is None:
            return True
        keeper = self._keeper = self._start_keeper(lock)
        keeper.wakers.add(self._changed.notify)
        await self._scope.until(lambda: self._has_database_lock or keeper.done, self._changed)
        if keeper.done:
            keeper.result()
        return self._has_database_lock

    def _start_keeper(self, lock: DatabaseLock) -> Task[None]:
        """The database's lock is kept by a task of its own, which no cancel or Ctrl-C stops halfway."""
        savers_loop = getattr(self._saver, "loop", None)

        async def keep(loop: asyncio.AbstractEventLoop | None) -> None:
            async with AsyncExitStack() as unlock:
                if await lock(self._saver, self._name, unlock):
                    self._has_database_lock = True
                    self._changed.notify()
                    await Scope(loop).until(lambda: self._released, self._changed)

        if savers_loop is None:
            return Scope(None).spawn(lambda: keep(None))
        if loop := self._scope.loop:
            return Scope(loop).spawn(lambda: keep(loop))
        # A sync run on an async checkpointer, whose loop runs on another thread.
        return Scope(None).launch(
            lambda: asyncio.run_coroutine_threadsafe(keep(savers_loop), savers_loop).result(), None
        )


def _database_lock_for(saver: BaseCheckpointSaver[Any]) -> DatabaseLock | None:
    if isinstance(saver, SqliteSaver | AsyncSqliteSaver):
        return lock_sqlite
    if is_postgres(saver):
        return lock_postgres
    return None


def _store_of(saver: BaseCheckpointSaver[Any]) -> object:
    """What a checkpointer shares with its copies."""
    if isinstance(saver, InMemorySaver):
        return saver.storage
    return getattr(saver, "conn", None) or saver
