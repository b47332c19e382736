"""A limit on how many calls to one tool run at once, across threads, loops and runs."""

import threading
from typing import Any

from planner_agent.concurrency.scope import Scope, Signal, Task


class Slots(Signal):
    def __init__(self, size: int) -> None:
        super().__init__()
        self.size = size
        self._taken = 0
        self._hung: set[Task[Any]] = set()
        self._lock = threading.Lock()

    async def acquire(self, scope: Scope) -> bool:
        """False when every slot is held by a call that timed out and has still not returned."""
        acquired = False

        def attempt() -> bool:
            nonlocal acquired
            with self._lock:
                acquired = self._taken < self.size
                if acquired:
                    self._taken += 1
            return acquired or len(self._hung) >= self.size

        await scope.until(attempt, self)
        return acquired

    def release(self, task: Task[Any] | None, hung: bool = False) -> None:
        """Free the slot once `task` has really ended: an abandoned call may still be using the tool."""
        freed = False

        def free() -> None:
            nonlocal freed
            with self._lock:
                if not freed:  # the task's end and the check below may both lead here
                    self._taken -= 1
                    freed = True
                if task:
                    self._hung.discard(task)
            self.notify()

        if task:
            if hung and not task.cancel:
                self._hung.add(task)
                self.notify()
            task.wakers.add(free)
        if not task or task.done:
            free()
