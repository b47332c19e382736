"""Carries out the state machine's commands, and tells it what happened.

Attempts run on threads or tasks of their own and post their results to an inbox. Whichever node holds the driver
reads that inbox: `schedule`, and `replan` while it waits for the re-planner.
"""

from collections import deque
from collections.abc import AsyncIterator, Callable, Coroutine
from contextlib import asynccontextmanager
from dataclasses import replace
from functools import partial
from typing import Any

from planner_agent.concurrency.scope import GRACE, Scope, Signal
from planner_agent.facts import Answered, Fact, Finished, Halted, Ready, Resourced, Revised
from planner_agent.react.input import SubtaskInput
from planner_agent.results import SubtaskResult, was_made
from planner_agent.runtime.config import session_of
from planner_agent.runtime.effects import Parked
from planner_agent.runtime.run import CallContext, Paused, enclosing_scopes
from planner_agent.runtime.tracing import traced
from planner_agent.scheduling.announcing import ITEM_CHARS
from planner_agent.scheduling.commands import Cancel, Start
from planner_agent.scheduling.scheduler import Scheduler
from planner_agent.text import preview
from planner_agent.workers.executor import Executor
from planner_agent.workers.registry import WorkerRegistry
from planner_agent.workers.subtasks import run_subtask

Revise = Callable[[CallContext], Coroutine[Any, Any, Revised]]
_TICK = 0.2  # seconds


class Inbox(Signal):
    """Facts from other threads and tasks, in the order in which they happened. An error stands in for its fact."""

    def __init__(self) -> None:
        super().__init__()
        self.items: deque[Fact | BaseException | None] = deque()

    def post(self, item: Fact | BaseException | None) -> None:
        self.items.append(item)
        self.notify()

    def expect(self, scope: Scope, work: Callable[[], Coroutine[Any, Any, Fact | None]]) -> None:
        """Run the work beside the caller, and post what it gives. None only wakes the reader."""

        async def deliver() -> None:
            try:
                self.post(await work())
            except BaseException as error:
                self.post(error)

        scope.spawn(deliver)


class Driver:
    def __init__(
        self,
        ctx: CallContext,
        scheduler: Scheduler,
        executor: Executor,
        registry: WorkerRegistry,
        input_for: Callable[[Start, CallContext], SubtaskInput],
        inbox: Inbox | None = None,
    ) -> None:
        """`inbox` is the one into which the planner is still writing, if it is."""
        self._scheduler, self._state = scheduler, scheduler.state
        self._executor, self._registry, self._input_for = executor, registry, input_for
        self._inbox = inbox or Inbox()
        ctx.run.steers.wakers.add(self._inbox.notify)
        self._state.handle(Resourced(registry.resource_of, registry.is_function))
        # Not the node's own scope, since attempts go on from one node to the next.
        self._scope = Scope(ctx.scope.loop, *enclosing_scopes(ctx.config), reuses=True)
        self._ctx = replace(ctx, scope=self._scope)
        self._session = session_of(ctx.config)
        if self._session:
            self._session.lasting_scopes.add(self._scope)
        self._attempts: dict[str, Scope] = {}
        """Cancelled attempts stay here until they report, since one may be in a call with effects."""
        self._parking = False

    @asynccontextmanager
    async def held_by(self, ctx: CallContext) -> AsyncIterator[None]:
        """Attempts that start meanwhile are traced under this node. If it fails or is stopped, all of them stop."""
        self._ctx = replace(self._ctx, config={**self._ctx.config, "callbacks": ctx.config.get("callbacks")})
        try:
            yield
        except BaseException as error:
            await self._shut_down(patient=not isinstance(error, Exception))
            raise

    async def run(self) -> None:
        """Go on until a re-plan is needed, or nothing more can happen without a person."""
        self._parking = False
        await self._take_answers()
        await self._read_inbox(until=lambda: self._state.needs_replan or self._is_idle)
        await self._take_late_steers()

    async def run_and_park(self) -> None:
        """As `run`, for when the graph must stop before a re-plan.

        Once one is needed nothing new starts, and running attempts go on only as far as their next call with effects.
        """
        self._parking = True
        await self._take_answers()
        await self._read_inbox(until=lambda: self._is_idle)
        await self._take_late_steers()

    async def replan(self, ctx: CallContext, revise: Revise) -> None:
        """Have the plan revised, while the work that does not depend on that goes on.

        If the re-planner needs a person, the work is parked and `Paused` is raised.
        """
        before, pauses = self._state.replans, []

        async def revise_or_pause() -> Fact | None:
            try:
                return await revise(ctx)
            except Paused as pause:
                pauses.append(pause)
                return None

        self._inbox.expect(ctx.scope, revise_or_pause)
        await self._read_inbox(until=lambda: self._state.replans > before or bool(pauses))
        if pauses and not self._state.halted:
            await self.run_and_park()
            raise pauses[0]

    async def close(self) -> None:
        """Stop whatever is left after a halt, and give it a moment to save the outcomes of its calls."""
        inbox, waiter = self._inbox, Scope(self._scope.loop, *enclosing_scopes(self._ctx.config))
        # Unless time has run out, a call with effects that has begun is left to finish.
        await waiter.until(lambda: len(inbox.items) >= len(self._attempts), inbox, self._ctx.run.time_left())
        self._scope.stop()
        await waiter.until(lambda: len(inbox.items) >= len(self._attempts), inbox, 2 * GRACE)
        await self._shut_down(patient=False)

    @property
    def _is_idle(self) -> bool:
        return not (self._state.is_draft or self._attempts or self._inbox.items)

    async def _take_answers(self) -> None:
        await self._tell(*map(Answered, self._state.graph.answered_attempts(self._ctx.run.answered)))

    async def _take_late_steers(self) -> None:
        """So that nobody is asked, and no answer written, for a plan that is about to change."""
        if not (self._state.needs_replan or self._state.halted):
            await self._ctx.run.steers.look(self._scope)
            await self._scheduler.record(self._ctx, *self._scheduler.unheard_steers())

    async def _read_inbox(self, until: Callable[[], bool]) -> None:
        run, inbox, unheard = self._ctx.run, self._inbox, self._scheduler.unheard_steers

        def has_news() -> bool:
            return bool(inbox.items or unheard() or self._scheduler.has_written_template())

        while not (self._state.halted or until()):
            if run.time_left() <= 0:
                await self._tell(Halted(run.out_of_time))
                return
            await run.journal.flush(self._scope, before=run.clock - _TICK)  # so that a snapshot sees what has started
            await run.steers.look_if_due(self._scope)
            if not await self._scope.until(has_news, inbox, min(run.time_left(), _TICK)):
                continue
            # All that has arrived is taken at once, so contradictions that come together share a re-plan.
            arrived = [inbox.items.popleft() for _ in range(len(inbox.items))]
            errors = [item for item in arrived if isinstance(item, BaseException)]
            if errors:
                self._scope.stop()
            facts = [item for item in arrived if isinstance(item, Fact)]
            await self._tell(*self._scheduler.take_written_templates(), *facts, *unheard())
            if errors:
                raise errors[0]

    async def _tell(self, *facts: Fact) -> None:
        """Record the facts, carry out the commands that follow, and fill the free slots."""
        run = self._ctx.run
        finished = [fact for fact in facts if isinstance(fact, Finished)]
        if any(fact.result.status in ("failed", "contradicted", "skipped") for fact in finished):
            run.effects.hold()  # saving takes a moment, in which no effect may begin
        for command in await self._scheduler.record(self._ctx, *facts):
            if isinstance(command, Cancel):
                self._attempts[command.key].stop()
        for fact in finished:
            del self._attempts[fact.key]
        # Only now, since an attempt that a revision has cancelled must not slip through the gate.
        parked = self._parking and self._state.needs_replan
        self._scheduler.inform_effects(parked, heard=[fact.key for fact in finished])

        if self._scope.stopped or parked:
            return
        if run.parent and any(
            fact.result.status == "pending" and self._state.graph.is_pending(fact.key) for fact in finished
        ):
            run.parent.scope.check()
            raise Parked  # an attempt has given up at the gate of a run around this one
        if any(isinstance(fact, Revised) and fact.revision.problems for fact in facts):
            return  # `schedule` starts the revised plan
        for command in self._state.handle(Ready()):
            assert isinstance(command, Start)
            self._start(command)

    def _start(self, start: Start) -> None:
        scope = self._attempts[start.key] = self._scope.child()
        ctx = self._ctx.for_subtask(start.id, start.key, start.line, scope, self._registry.approvers(start.subtask))
        input = self._input_for(start, ctx)
        about = {} if start.subtask.for_each is None else {"item": preview(start.item, ITEM_CHARS)}
        ctx.emit("subtask_started", **about)
        attempt = partial(traced, ctx, start.id, start.subtask.task, partial(self._run, start, input))
        self._inbox.expect(scope, attempt)

    async def _run(self, start: Start, input: SubtaskInput, ctx: CallContext) -> Finished:
        if start.holes_in and self._registry.vocabulary.may_act(start.subtask):
            error = (
                f"It was not run, because it rests on code or a check that uses {start.holes_in!r}, which now has None "
                "for each failed item. Write it again so that it leaves those out, or drop it if it should not run."
            )
            return Finished(start.key, SubtaskResult(id=start.id, status="failed", error=error))
        finished = await run_subtask(ctx, input, self._executor)
        result = finished.result
        effects = [step for step in result.steps if step.call and step.call.effects]
        if any((was_made(step) or step.outcome == "in_doubt") and not step.reused for step in effects):
            finished = replace(finished, acted=True)
        if result.status == "done" and (objection := ctx.run.effects.objection_to_result(ctx.caller)):
            return replace(finished, result=result.model_copy(update={"status": "skipped", "error": objection}))
        if effects and all(step.reused for step in effects):
            return replace(finished, result=result.model_copy(update={"reused": True}))
        return finished

    async def _shut_down(self, patient: bool) -> None:
        self._ctx.run.effects.hold()
        self._ctx.run.steers.wakers.discard(self._inbox.notify)
        await self._scope.close(patient)
        if self._session:
            self._session.lasting_scopes.discard(self._scope)
