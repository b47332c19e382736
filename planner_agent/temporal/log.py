"""A workflow's history as a log that both sides append to, with signals, and both follow.

Everyone sees one order of messages, and whoever takes over from a dead process reads it from the start.
"""

import asyncio
import zlib
from collections import deque
from collections.abc import AsyncIterator, Callable
from math import inf
from typing import Any

from langgraph.checkpoint.serde.jsonplus import JsonPlusSerializer
from temporalio.api.history.v1 import HistoryEvent
from temporalio.client import WorkflowHandle
from temporalio.converter import DataConverter, WorkflowSerializationContext
from temporalio.service import RPCError, RPCStatusCode

from planner_agent.concurrency.scope import Scope, Signal
from planner_agent.runtime.budget import Unfinishable
from planner_agent.storage.codec import pack, unpack
from planner_agent.temporal.messages import Ask, Began, Cancelled, Closed, Message, Outcome, Routine

COORDINATOR = 0
"""A worker signs with the number of its try, from 1."""
MAX_BYTES = 2_000_000  # a little under the server's own limit
# Each signal and each poll costs the server several milliseconds, so a short subtask is spared most of them.
_LINGER = 0.05
_FIRST_POLL = 0.25
_serde = JsonPlusSerializer(allowed_msgpack_modules=None)  # strict: it imports nothing, and has no pickle


class TooLarge(Unfinishable):
    pass


def decode(data: bytes) -> Any:
    return unpack(_serde.loads_typed(("msgpack", zlib.decompress(data))))


class Log(Signal):
    """Any thread may speak. `hear` is called on the event loop that runs `follow`."""

    def __init__(self, converter: DataConverter, speaker: int, hear: Callable[[int, Message], None]) -> None:
        super().__init__()
        self._converter, self._speaker, self._hear = converter, speaker, hear
        self._unsent: deque[bytes | None] = deque()  # None asks to cancel the workflow
        self._over = self._urgent = False
        self._expecting = speaker != 1  # a first try has no past to read

    def encode(self, value: Any) -> bytes:
        data = zlib.compress(_serde.dumps_typed(pack(value))[1], level=1)
        if len(data) > (inf if self._converter.external_storage else MAX_BYTES):
            raise TooLarge(
                f"The subtask's data is {len(data) / 1e6:.1f} MB compressed, and Temporal takes 2 MB. "
                "Pass a path or a URL in its place, or give the executor a data_converter with external_storage."
            )
        return data

    def say(self, message: Message, urgent: bool = False) -> bytes:
        self._unsent.append(entry := self.encode(message))
        if urgent or not isinstance(message, Routine):
            self._urgent = True
        if isinstance(message, Ask):
            self._expecting = True
        self.notify()
        return entry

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
            await scope.until(lambda: self._urgent, self, _LINGER)
            self._urgent = False
            batch: list[bytes] = []
            size = 0
            for entry in list(unsent):
                if entry is None or (batch and size + len(entry) > MAX_BYTES):
                    break
                batch.append(entry)
                size += len(entry) + 64  # each payload has a header
            try:
                await (handle.signal(f"said-by-{self._speaker}", args=batch) if batch else handle.cancel())
            except RPCError as error:
                if error.status == RPCStatusCode.NOT_FOUND:  # it has closed, as the reader is about to see
                    return
                raise
            for _ in range(len(batch) or 1):
                unsent.popleft()
            self.notify()

    async def _read(self, handle: WorkflowHandle[Any, Any], namespace: str) -> None:
        converter = self._converter.with_context(
            WorkflowSerializationContext(namespace=namespace, workflow_id=handle.id)
        )
        latest = 0
        await Scope(asyncio.get_running_loop()).until(lambda: self._expecting, self, _FIRST_POLL)
        async for event in _history(handle):
            if event.HasField("workflow_execution_cancel_requested_event_attributes"):
                self._hear(COORDINATOR, Cancelled())
            signal = event.workflow_execution_signaled_event_attributes
            if not signal.signal_name.startswith("said-by-"):
                continue
            speaker = int(signal.signal_name.removeprefix("said-by-"))
            for message in map(decode, await converter.decode(signal.input.payloads)):
                if isinstance(message, Began):
                    latest = max(latest, speaker)
                # A worker that was taken for dead may still be there. Only what it did to the world counts.
                if speaker in (COORDINATOR, latest) or isinstance(message, Outcome):
                    self._hear(speaker, message)
        self._hear(COORDINATOR, Closed(_why(event)))


async def _history(handle: WorkflowHandle[Any, Any]) -> AsyncIterator[HistoryEvent]:
    events = handle.fetch_history_events(wait_new_event=True)
    while True:
        try:
            async for event in events:
                yield event
            return
        except RPCError as error:  # a poll times out if this process was suspended; it keeps its place
            if error.status not in (RPCStatusCode.CANCELLED, RPCStatusCode.DEADLINE_EXCEEDED):
                raise


def _why(last: HistoryEvent) -> str:
    if not last.HasField("workflow_execution_failed_event_attributes"):
        return f"Its workflow was ended from outside ({last.WhichOneof('attributes')})."
    cause = last.workflow_execution_failed_event_attributes.failure.cause
    return f"Its worker died or broke down on every try ({cause.message})."
