"""A lock that logic may hold across its waits, in a sync run or an async one."""

import threading
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

from planner_agent.concurrency.scope import Scope, Signal


class Mutex:
    def __init__(self) -> None:
        self._lock, self._freed = threading.Lock(), Signal()

    @asynccontextmanager
    async def held(self, scope: Scope) -> AsyncIterator[None]:
        await scope.until(lambda: self._lock.acquire(blocking=False), self._freed)
        try:
            yield
        finally:
            self._lock.release()
            self._freed.notify()
