"""Write-once records of a run, each saved before it takes effect.

A record is found by its key, never by the order of calls, so a resumed run cannot mix two up. With a
checkpointer, the journal is one checkpoint in a namespace of its own, and each record a pending write on it:
saving costs one insert, and loading one read.
"""

import threading
from collections import Counter
from typing import Any
from uuid import UUID

from langchain_core.runnables import RunnableConfig
from langgraph.checkpoint.base import BaseCheckpointSaver, empty_checkpoint

from planner_agent.errors import SetupError
from planner_agent.events import Event
from planner_agent.runtime.codec import digest, pack, unpack
from planner_agent.runtime.io import IO

FORMAT = 1
Key = tuple[str | int, ...]


class Journal:
    def __init__(self) -> None:
        self.records: dict[Key, Any] = {}
        self.counts: Counter[Key] = Counter()
        """How many records there are under each first two parts of a key."""
        self.events: list[Event] = []
        self.resumed = False
        self._saver: BaseCheckpointSaver[Any] | None = None
        self._address: RunnableConfig = {}
        self._saved_events = 0
        self._lock = threading.Lock()

    @classmethod
    async def open(cls, io: IO, saver: BaseCheckpointSaver[Any] | None, thread: Any, name: str) -> "Journal":
        journal = cls()
        if saver is None:
            return journal
        place = {"thread_id": str(thread), "checkpoint_ns": f"journal:{name}"}
        journal._saver = saver
        if saved := await io.call(saver.get_tuple, saver.aget_tuple, {"configurable": place}):
            if saved.checkpoint["channel_values"].get("format", FORMAT) > FORMAT:
                raise SetupError("A newer planner-agent saved this run. Upgrade to resume it.")
            journal._address, journal.resumed = saved.config, True
            journal._load([unpack(write[2]) for write in saved.pending_writes or ()])
        else:
            # A fixed id, so that two processes that open it at once share one journal.
            checkpoint = empty_checkpoint()
            checkpoint["id"] = str(UUID(digest(name)))
            versions = {"format": saver.get_next_version(None, None)}
            checkpoint["channel_values"], checkpoint["channel_versions"] = {"format": FORMAT}, versions
            metadata = {"source": "update", "step": -1, "parents": {}}
            address = {"configurable": place}
            journal._address = await io.call(saver.put, saver.aput, address, checkpoint, metadata, versions)
        return journal

    def _load(self, writes: list[Any]) -> None:
        for write in sorted(writes, key=lambda write: write["at"]):
            self.keep(tuple(write["key"]), write["value"])
            self.events += write["events"]
        self._saved_events = len(self.events)

    def keep(self, key: Key, value: Any) -> None:
        """Remember a record without saving it."""
        self.records[key] = value
        self.counts[key[:2]] += 1

    async def put(self, io: IO, key: Key, value: Any) -> None:
        """Save a record, and with it the events since the last one."""
        if saver := self._saver:
            with self._lock:
                events = self.events[self._saved_events :]
                self._saved_events += len(events)
            at = events[0]["at"] if events else 0
            write = pack({"key": list(key), "value": value, "events": events, "at": at})
            name = str(UUID(digest(*key)))
            await io.call(saver.put_writes, saver.aput_writes, self._address, [("record", write)], name)
        self.keep(key, value)

    async def flush(self, io: IO) -> None:
        if self._saver and self._saved_events < len(self.events):
            await self.put(io, ("events", self.events[-1]["at"].hex()), None)
