"""Checkpoints whose large values are on a shelf, so that a pause or a re-plan stores only what has changed.

A graph goes on filling the shelf that its checkpoint came from. Once most of that shelf is no longer needed, it
begins another, so loading a checkpoint costs about as much as the state in it, however long the thread.
"""

import asyncio
import threading
from collections.abc import AsyncIterator, Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial, wraps
from typing import Any

from langchain_core.runnables import RunnableConfig
from langgraph.checkpoint.base import (
    BaseCheckpointSaver,
    ChannelVersions,
    Checkpoint,
    CheckpointMetadata,
    CheckpointTuple,
    empty_checkpoint,
)
from langgraph.checkpoint.serde.types import INTERRUPT
from langgraph.constants import START

from planner_agent.concurrency.scope import Scope, drive
from planner_agent.storage.pieces import Cutter, Pieces
from planner_agent.storage.shelf import Shelf, Shelved

# `messages` and a user's own keys are left as LangGraph stores them, for whatever else reads checkpoints.
_PLANNERS = {"plan", "inputs", "results", "revisions", "contradictions", "in_doubt", "effects", "events", "earlier"}
_KEYS = _PLANNERS | {"turn", "structured_response", "preferences", "steps", "moves", "scores"}
_SMALLEST = 1024  # bytes
_SLACK = 65_536  # bytes that a shelf may hold in vain, however little of it is needed
_MOST_GRAPHS = 256  # whose shelves are remembered. One that is forgotten begins another.

_STORE_ALL = {"langgraph.checkpoint.sqlite"}
_STORE_CHANGES = {"langgraph.checkpoint.memory", "langgraph.checkpoint.postgres"}
_SERVERS = ("langgraph_api", "langgraph_runtime")

Loaded = dict[tuple[str, str], tuple[Shelf, Pieces]]
"""By thread and name."""


def _packages(saver: BaseCheckpointSaver[Any]) -> set[str]:
    return {".".join(kind.__module__.split(".")[:3]) for kind in type(saver).__mro__}


def _can_shelve(saver: BaseCheckpointSaver[Any]) -> bool:
    """A server reads checkpoints by itself, and another checkpointer may let old pending writes expire."""
    packages = _packages(saver)
    is_a_servers = any(package.startswith(_SERVERS) for package in packages)
    return not is_a_servers and bool(packages & (_STORE_ALL | _STORE_CHANGES))


def _graph(config: RunnableConfig) -> tuple[str, str]:
    return str(config["configurable"]["thread_id"]), config["configurable"].get("checkpoint_ns", "")


def _is_ours(channel: str, value: Any, has_turn: bool) -> bool:
    """Only a graph with a `turn` is ours. Another that is lent the checkpointer may have keys of the same names."""
    if value is None or issubclass(type(value), str | int | float):  # Postgres keeps these in the checkpoint's row
        return False
    if channel == START:
        return type(value) is dict and "turn" in value
    return channel == INTERRUPT or (has_turn and channel in _KEYS)


@dataclass(frozen=True)
class _Cut:
    value: Any
    top: str | None
    """The piece that stands for the value. None if it stays in the checkpoint."""
    pieces: dict[str, bytes]


class _Step:
    """A step of a graph saves each new value twice, as a node's write and in the next checkpoint. It is cut once."""

    def __init__(self, start: object = None) -> None:
        self.start = start
        self._cuts: dict[str, _Cut] = {}
        self._lock = threading.Lock()  # a sync run makes both saves at the same time

    def cut(self, channel: str, value: Any) -> _Cut:
        with self._lock:
            cut = self._cuts.pop(channel, None)
            if cut is None or cut.value is not value:
                cut = self._cuts[channel] = _cut(channel, value)
            return cut


def _cut(channel: str, value: Any) -> _Cut:
    whole = list(value) if channel == INTERRUPT and type(value) is tuple else value
    cutter = Cutter(_SMALLEST, table=whole)
    packed = cutter.pack(whole)
    is_shelved = cutter.pieces or cutter.lossy  # left in the checkpoint, a cycle would be cut at another place
    return _Cut(value, cutter.add(packed) if is_shelved else None, cutter.pieces)


class Shelving:
    """Saves to and loads from `typed`, a view of `saver` that can store our types. Shelves are in `saver`."""

    def __init__(self, saver: BaseCheckpointSaver[Any], typed: BaseCheckpointSaver[Any]) -> None:
        self._saver, self._typed = saver, typed
        self._shelves_values = _can_shelve(saver)
        self._stores_all = not _packages(saver) & _STORE_CHANGES
        self._filling: dict[tuple[str, str], Shelf] = {}
        self._step = _Step()
        self._lock = threading.Lock()

    def methods(self) -> dict[str, Callable[..., Any]]:
        """What a checkpointer needs in place of its own methods."""
        methods: dict[str, Callable[..., Any]] = {"list": self._list, "alist": self._alist}
        twins: dict[str, Callable[..., Any]] = {
            "get_tuple": self._get_tuple,
            "put": self._put,
            "put_writes": self._put_writes,
        }
        for name, logic in twins.items():
            # LangGraph reads from the signature whether `put_writes` takes a task's path.
            methods[name] = wraps(getattr(self._typed, name))(_sync(logic))
            methods[f"a{name}"] = wraps(getattr(self._typed, f"a{name}"))(_async(logic))
        return methods

    # Saving.

    async def _put(
        self,
        scope: Scope,
        config: RunnableConfig,
        checkpoint: Checkpoint,
        metadata: CheckpointMetadata,
        new_versions: ChannelVersions,
    ) -> RunnableConfig:
        values = checkpoint["channel_values"]
        stored = [(channel, value) for channel, value in values.items() if self._stores_all or channel in new_versions]
        shelved = await self._shelve(scope, config, stored, has_turn="turn" in checkpoint["channel_versions"])
        checkpoint = {**checkpoint, "channel_values": {**values, **dict(shelved)}}
        return await scope.call(self._typed.put, self._typed.aput, config, checkpoint, metadata, new_versions)

    async def _put_writes(
        self, scope: Scope, config: RunnableConfig, writes: Sequence[tuple[str, Any]], *args: Any, **kwargs: Any
    ) -> None:
        writes = await self._shelve(scope, config, writes, has_turn=any(channel == "turn" for channel, _ in writes))
        put, aput = partial(self._typed.put_writes, **kwargs), partial(self._typed.aput_writes, **kwargs)
        await scope.call(put, aput, config, writes, *args)

    async def _shelve(
        self, scope: Scope, config: RunnableConfig, values: Sequence[tuple[str, Any]], has_turn: bool
    ) -> Sequence[tuple[str, Any]]:
        """The channels' values, with a reference in place of each large one, which has been saved."""
        if not self._shelves_values:
            return values
        shelf, step = self._shelf_to_fill(config), self._step_from(config)
        pieces: dict[str, bytes] = {}
        stored = []
        for channel, value in values:
            if _is_ours(channel, value, has_turn):
                cut = step.cut(channel, value)
                if cut.top:
                    value = Shelved(shelf.name, cut.top)
                    pieces |= cut.pieces
            stored.append((channel, value))
        await shelf.save(scope, pieces)
        return stored

    def _shelf_to_fill(self, config: RunnableConfig) -> Shelf:
        graph = thread, _ = _graph(config)
        with self._lock:
            # A checkpoint's id sorts by time, so the latest shelf has the last name.
            shelf = self._filling.get(graph) or Shelf(self._saver, thread, empty_checkpoint()["id"])
            self._remember(graph, shelf)
        return shelf

    def _step_from(self, config: RunnableConfig) -> _Step:
        """Both saves of a step name the checkpoint from which it began."""
        start = _graph(config), config["configurable"].get("checkpoint_id")
        with self._lock:
            if self._step.start != start:
                self._step = _Step(start)
            return self._step

    def _remember(self, graph: tuple[str, str], shelf: Shelf | None) -> None:
        self._filling.pop(graph, None)
        if shelf:
            self._filling[graph] = shelf
        if len(self._filling) > _MOST_GRAPHS:
            del self._filling[next(iter(self._filling))]

    # Loading.

    async def _get_tuple(self, scope: Scope, config: RunnableConfig) -> CheckpointTuple | None:
        loaded: Loaded = {}
        if saved := await scope.call(self._typed.get_tuple, self._typed.aget_tuple, config):
            saved = await self._whole(scope, saved, loaded)
        # Every run begins with this call, so it never trusts what was known before the thread was deleted.
        with self._lock:
            self._remember(_graph(config), _worth_filling(loaded))
            self._step = _Step()
        return saved

    def _list(self, *args: Any, **kwargs: Any) -> Iterator[CheckpointTuple]:
        loaded: Loaded = {}
        for saved in list(self._typed.list(*args, **kwargs)):  # a checkpointer holds its lock until it has listed all
            yield drive(self._whole(Scope(None), saved, loaded))

    async def _alist(self, *args: Any, **kwargs: Any) -> AsyncIterator[CheckpointTuple]:
        loaded: Loaded = {}
        for saved in [each async for each in self._typed.alist(*args, **kwargs)]:
            yield await self._whole(Scope(asyncio.get_running_loop()), saved, loaded)

    async def _whole(self, scope: Scope, saved: CheckpointTuple, loaded: Loaded) -> CheckpointTuple:
        thread, _ = _graph(saved.config)

        async def whole(value: Any) -> Any:
            if type(value) is not Shelved:
                return value
            if (thread, value.shelf) not in loaded:
                shelf = Shelf(self._saver, thread, value.shelf)
                loaded[thread, value.shelf] = shelf, await shelf.load(scope)
            _, pieces = loaded[thread, value.shelf]
            return pieces.join(value.piece)

        values = {channel: await whole(value) for channel, value in saved.checkpoint["channel_values"].items()}
        writes = saved.pending_writes and [(task, key, await whole(value)) for task, key, value in saved.pending_writes]
        return saved._replace(checkpoint={**saved.checkpoint, "channel_values": values}, pending_writes=writes)


def _worth_filling(loaded: Loaded) -> Shelf | None:
    """The latest shelf, unless most of it is dead weight. Copying the rest then costs less than that weight did."""
    if not loaded:
        return None
    shelf, pieces = loaded[max(loaded)]
    return shelf if pieces.bytes_held() <= 2 * pieces.bytes_used() + _SLACK else None


def _sync(logic: Callable[..., Any]) -> Callable[..., Any]:
    return lambda *args, **kwargs: drive(logic(Scope(None), *args, **kwargs))


def _async(logic: Callable[..., Any]) -> Callable[..., Any]:
    async def method(*args: Any, **kwargs: Any) -> Any:
        return await logic(Scope(asyncio.get_running_loop()), *args, **kwargs)

    return method
