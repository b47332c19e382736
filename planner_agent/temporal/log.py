"""A workflow's history as a log that both sides append to, with signals, and both follow.

Everyone sees one order of messages, and whoever takes over from a dead process reads it from the start.
"""

import asyncio
from collections import deque
from collections.abc import AsyncIterator, Callable
from functools import partial
from typing import Any

from temporalio.api.history.v1 import HistoryEvent
from temporalio.client import WorkflowHandle
from temporalio.converter import DataConverter, WorkflowSerializationContext
from temporalio.service import RPCError, RPCStatusCode

from planner_agent.concurrency.scope import Scope, Signal
from planner_agent.temporal.messages import AboutEffects, Ask, Began, Cancelled, Closed, Message, Routine, new_id
from planner_agent.temporal.server import Server
from planner_agent.temporal.wire import PAYLOAD_BYTES, Assembler, encode, in_parts

COORDINATOR = 0
"""A worker signs with the number of its try, from 1."""
# A history holds 50 MB. What the coordinator says is in it once, but an argument of an effect six times.
_COORDINATOR_BYTES = 30_000_000
_WORKER_BYTES = 6_000_000
# Each signal and each poll costs the server several milliseconds, so a short subtask is spared most of them.
_LINGER = 0.05
_FIRST_POLL = 0.25
# The server's own words for its limits.
_TOO_MANY_SIGNALS = "exceeded workflow execution limit for signal events"
_PLACE_LOST = "branch token"  # the server may forget a reader's place when it terminates the workflow
_HISTORY_TOO_LONG = "Workflow history"


class Log(Signal):
    """Any thread may speak. `hear` is called on the event loop that runs `follow`."""

    def __init__(
        self, server: Server, converter: DataConverter, speaker: int, hear: Callable[[int, Message], None]
    ) -> None:
        super().__init__()
        self._server, self._converter, self._speaker, self._hear = server, converter, speaker, hear
        self._unsent: deque[bytes | None] = deque()  # None asks to cancel the workflow
        self._over = self._urgent = False
        self._expecting = speaker != 1  # a first try has no past to read
        self._signals = 0

    @property
    def fullness(self) -> float:
        """The share of the server's limit on signals that has been used."""
        return min(self._signals / self._server.max_signals, 1)

    def say(self, message: Message, urgent: bool = False) -> bytes:
        """Gives its last entry. Raises `Unsendable` if it is too large."""
        entries = [encode(message)]
        if not self._converter.external_storage:
            entries = in_parts(entries[0], _COORDINATOR_BYTES if self._speaker == COORDINATOR else _WORKER_BYTES)
        self._unsent.extend(entries)
        if urgent or not isinstance(message, Routine):
            self._urgent = True
        if isinstance(message, Ask):
            self._expecting = True
        self.notify()
        return entries[-1]

    def cancel(self) -> None:
        self._unsent.append(None)
        self._urgent = True
        self.notify()

    async def deliver(self, loop: asyncio.AbstractEventLoop | None, message: Message) -> None:
        """Say it, and wait until the server has it or never will."""
        entry = self.say(message, urgent=True)
        await Scope(loop).until(lambda: self._over or all(e is not entry for e in list(self._unsent)), self)

    async def flush(self, loop: asyncio.AbstractEventLoop | None, timeout: float) -> None:
        await Scope(loop).until(lambda: self._over or not self._unsent, self, timeout)

    async def follow(self, handle: WorkflowHandle[Any, Any], namespace: str) -> None:
        """Send and listen until the workflow has closed."""
        reading = asyncio.create_task(self._read(handle, namespace))
        writing = asyncio.create_task(self._write(handle))
        try:
            for task in asyncio.as_completed([reading, writing]):
                await task
                if reading.done():
                    return reading.result()
        finally:
            reading.cancel()
            writing.cancel()
            self._over = True
            self.notify()

    async def _write(self, handle: WorkflowHandle[Any, Any]) -> None:
        scope, unsent = Scope(asyncio.get_running_loop()), self._unsent
        while await scope.until(lambda: unsent, self):
            # The wait grows to minutes as the log fills, so that a tool that streams for hours does not fill it.
            await scope.until(lambda: self._urgent, self, _LINGER * 4096**self.fullness)
            self._urgent = False
            batch = self._next_batch()
            if not await self._send(handle, batch):
                return
            for _ in range(len(batch) or 1):
                unsent.popleft()
            self.notify()

    def _next_batch(self) -> list[bytes]:
        batch: list[bytes] = []
        size = 0
        for entry in list(self._unsent):
            if entry is None or (batch and size + len(entry) > PAYLOAD_BYTES):
                self._urgent = True  # what is left has waited already
                break
            batch.append(entry)
            size += len(entry) + 64  # each payload has a header
        return batch

    async def _send(self, handle: WorkflowHandle[Any, Any], batch: list[bytes]) -> bool:
        """An empty batch cancels the workflow. False if that has closed, as the reader is about to see."""
        # A signal that is sent again after an outage may have arrived before. Readers know it by this id.
        signal = partial(handle.signal, f"said-by-{self._speaker}", args=[encode(new_id()), *batch])
        try:
            try:
                await self._server.request(signal if batch else handle.cancel)
                return True
            except RPCError as error:
                if _TOO_MANY_SIGNALS not in error.message:
                    raise
            # The other side cannot be told by a signal.
            await self._server.request(partial(handle.terminate, reason=_TOO_MANY_SIGNALS))
        except RPCError as error:
            if error.status != RPCStatusCode.NOT_FOUND and _HISTORY_TOO_LONG not in error.message:
                raise
        return False

    async def _read(self, handle: WorkflowHandle[Any, Any], namespace: str) -> None:
        converter = self._converter.with_context(
            WorkflowSerializationContext(namespace=namespace, workflow_id=handle.id)
        )
        assembler, latest = Assembler(), 0
        seen: set[str] = set()
        await Scope(asyncio.get_running_loop()).until(lambda: self._expecting, self, _FIRST_POLL)
        async for event in self._history(handle):
            if event.HasField("workflow_execution_cancel_requested_event_attributes"):
                self._hear(COORDINATOR, Cancelled())
            signal = event.workflow_execution_signaled_event_attributes
            if not signal.signal_name.startswith("said-by-"):
                continue
            self._signals += 1
            speaker = int(signal.signal_name.removeprefix("said-by-"))
            for message in map(assembler.read, await converter.decode(signal.input.payloads)):
                if isinstance(message, str):  # the signal's id
                    if message in seen:
                        break
                    seen.add(message)
                elif message is not None:
                    if isinstance(message, Began):
                        latest = max(latest, speaker)
                    # A worker that was taken for dead may still be there. Only what it did to the world counts.
                    if speaker in (COORDINATOR, latest) or isinstance(message, AboutEffects):
                        self._hear(speaker, message)
        self._hear(COORDINATOR, Closed(_why(event, self._signals)))

    async def _history(self, handle: WorkflowHandle[Any, Any]) -> AsyncIterator[HistoryEvent]:
        pages, last = handle.fetch_history_events(wait_new_event=True), 0
        while True:
            try:
                await self._server.request(pages.fetch_next_page)  # it keeps its place when it fails
            except RPCError as error:
                if _PLACE_LOST not in error.message:
                    raise
                pages = handle.fetch_history_events(wait_new_event=True)
                continue
            for event in pages.current_page or ():
                if event.event_id > last:
                    last = event.event_id
                    yield event
            if pages.next_page_token is None:
                return


def _why(last: HistoryEvent, signals: int) -> str:
    reason = last.workflow_execution_terminated_event_attributes.reason
    if reason == _TOO_MANY_SIGNALS:
        return (
            f"It reached the Temporal server's limit of {signals:,} signals for one workflow before it could move to "
            "a new one. Split the subtask, or set `max_signals` to the server's limit if that is not 10,000."
        )
    if reason.startswith(_HISTORY_TOO_LONG):
        return (
            f"It reached a limit of the Temporal server: {reason} Split the subtask, pass paths in place of large "
            "values, or give the executor a data_converter with external_storage."
        )
    if not last.HasField("workflow_execution_failed_event_attributes"):
        return f"Its workflow was ended from outside ({last.WhichOneof('attributes')})."
    cause = last.workflow_execution_failed_event_attributes.failure.cause
    return f"Its worker died or broke down on every try ({cause.message})."
