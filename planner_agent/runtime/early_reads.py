"""The read-only calls of one attempt that began while the reply that asks for them was still streaming.

Such a call has no record and no event until the act step takes it over, so one that is dropped leaves nothing behind.
"""

from collections.abc import Sequence
from dataclasses import dataclass, field

from langchain_core.runnables import RunnableConfig

from planner_agent.concurrency.scope import Scope, Task
from planner_agent.results import Step
from planner_agent.storage.records import CallRecord


@dataclass(frozen=True)
class EarlyRead:
    request: object
    """As it streamed. The call counts only if the whole reply has an equal request in its place."""
    began: float
    scope: Scope
    task: Task[CallRecord]

    async def outcome(self, scope: Scope) -> Step | None:
        """None if it asked a person. The answer must find the call under its real key, so it is made again."""
        try:
            await scope.wait(self.task)
        finally:
            self.scope.stop()
        record = self.task.result()
        return record if isinstance(record, Step) else None


@dataclass(frozen=True)
class EarlyReads:
    config: RunnableConfig
    """The subtask's own. A read outlives the reason step, so it cannot be traced as part of that."""
    started: dict[int, EarlyRead] = field(default_factory=dict)
    """By position in the latest reply."""

    def keep_only(self, requests: Sequence[object]) -> None:
        """Stop and forget each read that is not one of these requests, in its place."""
        for n, read in list(self.started.items()):
            if n >= len(requests) or requests[n] != read.request:
                read.scope.stop()
                del self.started[n]
