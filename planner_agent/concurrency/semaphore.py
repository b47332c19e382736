"""A semaphore for sync and async runs. It wakes one waiter at a time, in order, since there may be a thousand."""

import threading
from collections import deque
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

from planner_agent.concurrency.scope import Scope, Signal


class Semaphore:
    def __init__(self, size: int) -> None:
        self._size, self._lock = size, threading.Lock()
        self._holders: set[Signal] = set()
        self._waiters: deque[Signal] = deque()

    @asynccontextmanager
    async def held(self, scope: Scope) -> AsyncIterator[None]:
        ticket = Signal()
        with self._lock:
            self._waiters.append(ticket)
        try:
            self._admit()
            await scope.until(lambda: ticket in self._holders, ticket)
            yield
        finally:
            with self._lock:
                if ticket in self._holders:
                    self._holders.remove(ticket)
                else:
                    self._waiters.remove(ticket)
            self._admit()

    def _admit(self) -> None:
        with self._lock:
            while self._waiters and len(self._holders) < self._size:
                ticket = self._waiters.popleft()
                self._holders.add(ticket)
                ticket.notify()
