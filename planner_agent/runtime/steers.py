"""The steers of one run: a short log in the checkpointer, which others add to while the run holds its thread.

A place in the log is written once, since a checkpointer ignores a second write of one name. So whoever wants the
next place writes it and reads it back. The run ends by taking the next place for a mark that closes the log. A steer
therefore comes either before that mark, where the run finds it, or not at all.
"""

import threading
from time import monotonic
from typing import Any
from weakref import WeakValueDictionary

from langgraph.checkpoint.base import BaseCheckpointSaver

from planner_agent.concurrency.mutex import Mutex
from planner_agent.concurrency.scope import Scope, Signal
from planner_agent.facts import Steered
from planner_agent.storage.journal import Journal
from planner_agent.storage.records import Closed

_LOOK_EVERY = 0.4  # seconds

# `InMemorySaver` looks for an earlier write and then writes, which two threads could both do.
_writers: WeakValueDictionary[str, Mutex] = WeakValueDictionary()
_writers_guard = threading.Lock()


class Steers(Signal):
    """It notifies when a look has found more. Without a checkpointer it stays empty."""

    def __init__(self, saver: BaseCheckpointSaver[Any] | None = None, thread: object = None, run: str = "") -> None:
        super().__init__()
        self._saver, self._thread, self._run = saver, thread, run
        self._journal = Journal(f"steers {run}", saver, thread)
        self._found: dict[int, Steered] = {}  # by place, so that looks side by side can only add to it
        self._looked_at = monotonic()
        self.closed: Closed | None = None

    @property
    def count(self) -> int:
        return len(self._found)

    def after(self, count: int) -> list[Steered]:
        """Those that have been found, without the first `count`."""
        return [self._found[n] for n in range(count, self.count)]

    async def look_if_due(self, scope: Scope) -> None:
        if monotonic() >= self._looked_at + _LOOK_EVERY:
            await self.look(scope)

    async def look(self, scope: Scope) -> None:
        if self._saver is None or self.closed:
            return
        before, self._looked_at = self.count, monotonic()
        self._journal = journal = await Journal.open(scope, self._saver, self._thread, self._journal.name)
        for place, entry in enumerate(journal.steers()):
            if isinstance(entry, Closed):
                self.closed = entry
            else:
                self._found[place] = entry
        if self.count > before:
            self.notify()

    async def add(self, scope: Scope, steer: Steered) -> bool:
        """False if something has come since the last look."""
        place = self.count
        await self._write(scope, steer)
        return place in self._found and self._found[place].id == steer.id

    async def close_after(self, scope: Scope, count: int) -> bool:
        """Close the log, unless it holds more than `count` steers. Gives whether it does not."""
        if self.count <= count:
            await self._write(scope, Closed(self._run))
        return self.count <= count

    async def close(self, scope: Scope, by: str = "") -> None:
        """Close the log, whatever it holds. `by` is the run that does so, if it is another."""
        count = -1
        while count < self.count:
            count = self.count
            await self._write(scope, Closed(by or self._run))

    async def _write(self, scope: Scope, entry: Steered | Closed) -> None:
        if self._saver is None or self.closed:
            return
        with _writers_guard:
            mutex = _writers.setdefault(self._run, Mutex())
        async with mutex.held(scope):
            await self._journal.save_steer(scope, self.count, entry)
        await self.look(scope)
