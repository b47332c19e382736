"""Back-off shared by every call to one model, so that parallel subtasks do not stampede a busy provider."""

import threading
from math import inf
from time import monotonic

from planner_agent.concurrency.scope import Scope, Signal


class Throttle(Signal):
    """A window of calls in flight, which halves when the provider is busy and widens with each success."""

    def __init__(self, widest: float = inf) -> None:
        super().__init__()
        self.successes = 0
        self._widest = self._window = widest
        self._flying = 0
        self._not_before = 0.0
        self._lock = threading.Lock()

    def _take(self) -> bool:
        with self._lock:
            free = self._flying + 1 <= self._window and monotonic() >= self._not_before
            if free:
                self._flying += 1
        return free

    async def enter(self, scope: Scope, timeout: float) -> bool:
        deadline = monotonic() + timeout
        while (left := deadline - monotonic()) > 0:
            pause = self._not_before - monotonic()
            if await scope.until(self._take, self, min(left, pause if pause > 0 else 0.25)):
                return True
        return False

    def leave(self, succeeded: bool) -> None:
        with self._lock:
            self._flying -= 1
            if succeeded:
                self.successes += 1
                self._window = min(self._window + 0.5, self._widest)
        self.notify()

    def back_off(self, seconds: float) -> None:
        with self._lock:
            if monotonic() >= self._not_before:  # refusals of one burst narrow the window once
                self._window = max(1, min(self._window, self._flying + 1) / 2)
            self._not_before = max(self._not_before, monotonic() + seconds)
