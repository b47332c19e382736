"""The time in a live run, between its events."""

from time import monotonic

from planner_agent.events import Event


class Clock:
    def __init__(self) -> None:
        self._began: float | None = None

    def hear(self, event: Event) -> None:
        self._began = monotonic() - event["at"]

    @property
    def now(self) -> float:
        return 0 if self._began is None else monotonic() - self._began
