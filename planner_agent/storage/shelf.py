"""Where the pieces of large values are kept: on the thread that refers to them, so that they are deleted with it.

A shelf is one checkpoint in a namespace of its own. Each save adds its new pieces as one pending write, so loading
takes one read. A very large piece gets a shelf to itself, under its own name, and so is on the thread only once,
whichever runs, turns and nested agents hold it.
"""

import threading
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any
from uuid import UUID

from langchain_core.runnables import RunnableConfig
from langgraph.checkpoint.base import BaseCheckpointSaver, empty_checkpoint

from planner_agent.concurrency.scope import Scope, Signal
from planner_agent.storage.codec import digest
from planner_agent.storage.pieces import Pieces

_ALONE = 32_768  # bytes from which a piece is worth a read of its own


@dataclass(frozen=True)
class Shelved:
    """Stands in a checkpoint or a record for a value that is on a shelf."""

    shelf: str
    piece: str


class Shelf:
    def __init__(self, saver: BaseCheckpointSaver[Any], thread: str, name: str) -> None:
        self.name = name
        self._saver, self._thread = saver, thread
        self._rows = _Rows(saver, thread, name)
        self._saved: set[str] = set()
        self._writing, self._written = threading.Lock(), Signal()

    async def load(self, scope: Scope) -> Pieces:
        found = {}
        for name, data in (await self._rows.read(scope)).items():
            if data is None:
                data = (await _Rows(self._saver, self._thread, name).read(scope)).get(name)
            if data is not None:
                found[name] = data
        self._saved.update(found)
        return Pieces(found, self._saver.serde)

    async def save(self, scope: Scope, pieces: Mapping[str, bytes]) -> None:
        """When this returns they are all in the checkpointer, and may be referred to."""
        if self._saved.issuperset(pieces):
            return
        # One at a time, or two saves of one value would both store it. A stopped run must still save its outcomes.
        await Scope(scope.loop).until(lambda: self._writing.acquire(blocking=False), self._written)
        try:
            new: dict[str, bytes | None] = {name: data for name, data in pieces.items() if name not in self._saved}
            for name in new:
                if len(pieces[name]) >= _ALONE:
                    await _Rows(self._saver, self._thread, name).write(scope, {name: pieces[name]})
                    new[name] = None
            if new:
                await self._rows.write(scope, new)
                self._saved.update(new)
        finally:
            self._writing.release()
            self._written.notify()


class _Rows:
    """A shelf as the checkpointer has it. None stands for a piece that has a shelf to itself."""

    def __init__(self, saver: BaseCheckpointSaver[Any], thread: str, name: str) -> None:
        self._saver, self._name = saver, name
        self._place: RunnableConfig = {"configurable": {"thread_id": thread, "checkpoint_ns": f"values:{name}"}}
        self._address: RunnableConfig | None = None  # of its checkpoint, once that exists

    async def read(self, scope: Scope) -> dict[str, bytes | None]:
        saved = await scope.call(self._saver.get_tuple, self._saver.aget_tuple, self._place)
        if saved is None:
            return {}
        self._address = saved.config
        return {name: data for write in saved.pending_writes or () for name, data in write[2].items()}

    async def write(self, scope: Scope, pieces: Mapping[str, bytes | None]) -> None:
        saver = self._saver
        if self._address is None:
            checkpoint = empty_checkpoint()
            checkpoint["id"] = str(UUID(digest(self._name)))  # fixed, so that creating it twice does no harm
            metadata = {"source": "update", "step": -1, "parents": {}}
            self._address = await scope.transact(saver.put, saver.aput, self._place, checkpoint, metadata, {})
        name = str(UUID(digest(*pieces)))  # a checkpointer ignores a second write of the same name
        await scope.transact(saver.put_writes, saver.aput_writes, self._address, [("pieces", pieces)], name)
