"""Where a worker saves a subtask's steps: in the coordinator's checkpointer if it has it, or else in the log."""

import asyncio
from collections.abc import Iterable
from typing import Any

from langchain_core.runnables import RunnableConfig
from langgraph.checkpoint.base import BaseCheckpointSaver, ChannelVersions, Checkpoint, CheckpointMetadata
from langgraph.checkpoint.memory import InMemorySaver

from planner_agent.concurrency.scope import Scope, drive
from planner_agent.runtime.config import saver_of, thread_of
from planner_agent.runtime.run import CallContext
from planner_agent.storage.journal import Journal
from planner_agent.storage.records import Saved
from planner_agent.temporal.log import Log
from planner_agent.temporal.messages import Order


def _may_be_shared(saver: Any) -> bool:
    return isinstance(saver, BaseCheckpointSaver) and not isinstance(saver, InMemorySaver)


async def leave_mark(ctx: CallContext) -> None:
    """Equal settings do not make one database, as with SQLite on two machines. Finding this mark does."""
    saver, run = saver_of(ctx.config), ctx.run
    if _may_be_shared(saver) and not run.journal.has_mark():
        marks = await Journal.open(ctx.scope, saver, thread_of(ctx.config), f"{run.id}.mark")
        await marks.save_mark(ctx.scope)
        run.journal.remember_mark()


async def shared_saver(scope: Scope, saver: Any, order: Order) -> BaseCheckpointSaver[Any] | None:
    if order.saved or not _may_be_shared(saver):
        return None
    marks = await Journal.open(scope, saver, order.thread, f"{order.run}.mark")
    return saver if marks.has_mark() else None


class LogSaver(InMemorySaver):
    """Copies each new entry of its tables to the log, from which the next worker fills its own."""

    def __init__(self, log: Log, past: Iterable[Saved]) -> None:
        super().__init__()
        self._log = log
        for saved in past:
            self.blobs.update(saved.blobs)
            for (thread, namespace, id), checkpoint in saved.checkpoints.items():
                self.storage[thread][namespace][id] = checkpoint
            for address, writes in saved.writes.items():
                self.writes[address].update(writes)

    def put(
        self,
        config: RunnableConfig,
        checkpoint: Checkpoint,
        metadata: CheckpointMetadata,
        new_versions: ChannelVersions,
    ) -> RunnableConfig:
        # The rest of a config would be copied into the checkpoint, and may hold a key.
        place = {name: config["configurable"].get(name) for name in _ADDRESS}
        stored = super().put({"configurable": place}, checkpoint, metadata, new_versions)
        thread, namespace, id = address = _address(stored)
        blobs = [(thread, namespace, *version) for version in new_versions.items()]
        self._log.say(Saved({address: self.storage[thread][namespace][id]}, {b: self.blobs[b] for b in blobs}))
        return stored

    def put_writes(self, config: RunnableConfig, *args: Any, **kwargs: Any) -> None:
        drive(self._log.deliver(None, self._write(config, *args, **kwargs)))

    async def aput_writes(self, config: RunnableConfig, *args: Any, **kwargs: Any) -> None:
        await self._log.deliver(asyncio.get_running_loop(), self._write(config, *args, **kwargs))

    def _write(self, config: RunnableConfig, writes: Any, task_id: str, task_path: str = "") -> Saved:
        super().put_writes(config, writes, task_id, task_path)
        address = _address(config)
        new = {key: write for key, write in list(self.writes[address].items()) if key[0] == task_id}
        return Saved(writes={address: new})


_ADDRESS = ("thread_id", "checkpoint_ns", "checkpoint_id")


def _address(config: RunnableConfig) -> tuple[str, str, str]:
    thread, namespace, id = (config["configurable"][name] for name in _ADDRESS)
    return thread, namespace, id
