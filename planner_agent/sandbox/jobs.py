"""On whose behalf code runs. Each run and each fan-out has a share of the processes, so none starves another."""

import threading
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field
from time import monotonic
from typing import Any

from planner_agent.plan.refs import ITEM
from planner_agent.plan.subtask import ERROR, LAST
from planner_agent.sandbox.inputs import Input, input_of

OF_ONE_ITEM = (ITEM, LAST, ERROR)
PER_RUN = 16
PER_FAN_OUT = 4
MAX_OVERRUNS = 8
_PAUSE = 1.0  # seconds: long enough to end the waiting items, and over before a repaired plan starts


class Batch:
    """What the items of one fan-out have in common."""

    def __init__(self) -> None:
        self.slots = threading.Semaphore(PER_FAN_OUT)
        self._inputs: dict[str, tuple[Any, Input]] = {}
        self._converting = threading.Lock()
        self._overruns = 0
        self._refuses_until = 0.0

    def input_of(self, name: str, value: Any) -> Input:
        if name in OF_ONE_ITEM:
            return input_of(value)
        with self._converting:
            if name not in self._inputs or self._inputs[name][0] is not value:
                self._inputs[name] = value, input_of(value)
            return self._inputs[name][1]

    def note(self, overran: bool) -> None:
        self._overruns = self._overruns + 1 if overran else 0
        if self._overruns >= MAX_OVERRUNS:
            self._refuses_until = monotonic() + _PAUSE

    def check(self) -> None:
        """Otherwise code that never ends would take its full time for each of a thousand items."""
        if monotonic() < self._refuses_until:
            self._refuses_until = monotonic() + _PAUSE
            raise InterruptedError(f"{MAX_OVERRUNS} other items in a row were stopped at its limits")


@dataclass
class Share:
    """One run's."""

    slots: threading.Semaphore = field(default_factory=lambda: threading.Semaphore(PER_RUN))
    batches: dict[str, Batch] = field(default_factory=dict)


class Job:
    """Computing that another thread can cancel."""

    def __init__(self, share: Share | None = None, fan_out: str | None = None) -> None:
        self._share = share or Share()
        self.batch = None if fan_out is None else self._share.batches.setdefault(fan_out, Batch())
        self._is_cancelled = False
        self._kill: Callable[[], None] | None = None
        self._lock = threading.Lock()

    def cancel(self) -> None:
        with self._lock:
            self._is_cancelled = True
            if self._kill:
                self._kill()

    def check(self) -> None:
        if self._is_cancelled:
            raise InterruptedError("it was cancelled")

    @contextmanager
    def turn(self, of_all: threading.Semaphore) -> Iterator[None]:
        """Wait for a place among its fan-out's, its run's and everybody's."""
        own = [self.batch.slots] if self.batch else []
        with ExitStack() as taken:
            for slots in (*own, self._share.slots, of_all):
                while not slots.acquire(timeout=0.1):
                    self.check()
                taken.callback(slots.release)
            if self.batch:
                self.batch.check()
            yield

    @contextmanager
    def stoppable_by(self, kill: Callable[[], None]) -> Iterator[None]:
        with self._lock:
            self.check()
            self._kill = kill
        try:
            yield
        finally:
            with self._lock:
                self._kill = None
