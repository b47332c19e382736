"""The gate at which calls with effects wait. Only `effects.py` uses it."""

from collections.abc import Iterable

from planner_agent.concurrency.scope import Scope, Signal, Stopped
from planner_agent.runtime.steers import Steers


class Parked(Stopped):
    """The gate will stay shut until the graph has moved on. The subtask goes on from its records later."""


class Gate:
    """Open only while the plan is whole and saved, and no contradiction or steer awaits a re-plan."""

    def __init__(self) -> None:
        self._allowed = True
        self._parking = False
        # Attempts that have seen a contradiction of which the scheduler has not yet heard.
        self._alarms: set[str] = set()
        self._changed = Signal()
        self.steers = Steers()
        self._steers_done = 0

    @property
    def is_open(self) -> bool:
        return self._allowed and not self._alarms and self.steers.count <= self._steers_done

    @property
    def is_parking(self) -> bool:
        """Whether it is no use waiting, because the gate can open only after the graph has stopped."""
        return self._parking

    def shut(self) -> None:
        self._allowed = False

    def set(self, allowed: bool, parking: bool, heard: Iterable[str], steers_done: int) -> None:
        """Take the scheduler's view, which now includes the results of the attempts in `heard`."""
        self._allowed, self._parking = allowed, parking
        self._alarms.difference_update(heard)
        self._steers_done = steers_done
        self._changed.notify()

    def raise_alarm(self, attempt: str) -> None:
        self._alarms.add(attempt)

    def has_alarm(self, attempt: str) -> bool:
        return attempt in self._alarms

    def withdraw_alarm(self, attempt: str) -> None:
        self._alarms.discard(attempt)
        self._changed.notify()

    async def wait(self, scope: Scope) -> None:
        await scope.until(lambda: self.is_open or self._parking, self._changed)
