"""Carries out the state machine's commands, and tells it what happened."""

from collections import deque
from collections.abc import Callable, Coroutine
from dataclasses import replace
from functools import partial
from typing import Any, Protocol

from planner_agent.react.job import Job
from planner_agent.results import Problem
from planner_agent.runtime import pregel
from planner_agent.runtime.effects import Parked
from planner_agent.runtime.io import GRACE, IO, Signal
from planner_agent.runtime.run import Site
from planner_agent.runtime.tracing import traced
from planner_agent.scheduling.messages import Answered, Fact, Finished, Halted, Revised, Start
from planner_agent.scheduling.progress import Progress
from planner_agent.text import preview

Replan = Callable[[Site, Progress, list[Problem]], Callable[[], Coroutine[Any, Any, Revised]]]


class Executor(Protocol):
    """Where subtasks run. The default, a `Team`, runs them in this process."""

    async def run(self, site: Site, job: Job) -> Finished: ...


class Inbox(Signal):
    """Facts from other threads and tasks, in the order in which they happened."""

    def __init__(self) -> None:
        super().__init__()
        self.items: deque[Fact | BaseException] = deque()

    def post(self, item: Fact | BaseException) -> None:
        self.items.append(item)
        self.notify()

    def expect(self, io: IO, work: Callable[[], Coroutine[Any, Any, Fact]]) -> None:
        async def deliver() -> None:
            try:
                self.post(await work())
            except BaseException as error:
                self.post(error)

        io.spawn(deliver)


class Driver:
    """Runs until nothing more can happen without a person, or without the graph moving on."""

    def __init__(
        self, site: Site, progress: Progress, executor: Executor, job: Callable[..., Job], replan: Replan | None
    ) -> None:
        self._site, self._progress, self._machine = site, progress, progress.machine
        self._executor, self._job, self._replan = executor, job, replan
        self._inbox: Inbox = progress.draft or Inbox()
        self._scope = site.io.child()
        self._attempts: dict[str, IO] = {}
        """Cancelled attempts stay here until they report, since one may be in a call with effects."""
        self._replanning = False

    async def run(self) -> None:
        site, machine, inbox = self._site, self._machine, self._inbox
        run = site.run
        try:
            answered = [key for key, asked in machine.waiting.items() if any(map(run.answered, asked))]
            await self._tell(*map(Answered, answered))
            while not machine.halted and (self._attempts or self._replanning or not machine.plans):
                if run.time_left() <= 0 or not await site.io.until(lambda: inbox.items, inbox, run.time_left()):
                    await self._tell(Halted(run.out_of_time))
                    break
                # All that has arrived is taken at once, so contradictions that come together share a re-plan.
                arrived = [inbox.items.popleft() for _ in range(len(inbox.items))]
                errors = [item for item in arrived if isinstance(item, BaseException)]
                if errors:
                    self._scope.stop()
                await self._tell(*(item for item in arrived if not isinstance(item, BaseException)))
                if errors:
                    raise errors[0]
        finally:
            self._scope.stop()
            run.gate.open = False
            self._progress.draft = None
        await site.io.until(lambda: len(inbox.items) >= len(self._attempts), inbox, 2 * GRACE)

    async def _tell(self, *facts: Fact) -> None:
        machine, gate = self._machine, self._site.run.gate
        ended = [fact for fact in facts if isinstance(fact, Finished)]
        if any(fact.result.status in ("failed", "contradicted") for fact in ended):
            gate.open = False  # saving takes a moment
        for cancel in await self._progress.record(self._site, *facts):
            self._attempts[cancel.key].stop()
        for fact in ended:
            del self._attempts[fact.key]
        self._replanning &= not any(isinstance(fact, Revised) for fact in facts)
        troubled = bool(machine.problems and machine.plans)
        gate.open = machine.effects_allowed
        gate.parking = troubled and not self._replan
        gate.alarms -= {fact.key for fact in ended}
        gate.notify()
        if self._scope.stopped or gate.parking:
            return
        if (parent := self._site.run.parent) and any(fact.result.status == "pending" for fact in ended):
            parent.io.check()
            raise Parked  # at the gate of a run around this one
        if troubled and self._replan and not self._replanning:
            self._replanning = True
            site = replace(self._site, io=self._scope)
            self._inbox.expect(self._scope, self._replan(site, self._progress, list(machine.problems.values())))
        for start in machine.dispatch():
            self._start(start)

    def _start(self, start: Start) -> None:
        io = self._attempts[start.key] = self._scope.child()
        config = pregel.subtask_config(self._site.config, start.id, start.key)
        site = Site(io, config, self._site.run, start.id, start.key, outer=self._scope)
        job = self._job(subtask=start.subtask, id=start.id, item=start.item, needs=start.needs, steps=start.steps)
        site.emit("subtask_started", **({} if start.subtask.for_each is None else {"item": preview(start.item, 200)}))
        attempt = partial(traced, site, start.id, start.subtask.task, lambda site: self._executor.run(site, job))
        self._inbox.expect(io, attempt)
