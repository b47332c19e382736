"""Acts for a remote subtask in its run: at the gate, in the ledger, the budget and the stream of events."""

from collections import deque
from collections.abc import Callable, Coroutine
from contextlib import suppress
from dataclasses import replace
from functools import partial
from typing import Any

from temporalio.converter import DataConverter

from planner_agent.concurrency.scope import GRACE, Scope, Signal, Stopped, Task
from planner_agent.facts import Finished
from planner_agent.react.input import SubtaskInput
from planner_agent.results import Status, SubtaskResult
from planner_agent.runtime.budget import Hold, OverBudget
from planner_agent.runtime.effects import Parked
from planner_agent.runtime.run import CallContext
from planner_agent.storage.codec import digest
from planner_agent.storage.records import Saved
from planner_agent.temporal import messages as m
from planner_agent.temporal.approval import review_for_worker
from planner_agent.temporal.grants import Grants
from planner_agent.temporal.inputs import answer_about_inputs
from planner_agent.temporal.log import COORDINATOR, Log
from planner_agent.temporal.server import Server
from planner_agent.temporal.wire import Unsendable

_BUDGET_WAIT = 5  # seconds for which a worker's thread is kept waiting for room, before it asks again


class Supervisor(Signal):
    """Follows one workflow."""

    def __init__(
        self,
        ctx: CallContext,
        input: SubtaskInput,
        order: m.Order,
        *,
        server: Server,
        converter: DataConverter,
        heartbeat_timeout: float,
        on_worker: Callable[[], None],
    ) -> None:
        """`input` is whole, unlike the order's."""
        super().__init__()
        self.log = Log(server, converter, COORDINATOR, self._hear)
        self.saved: list[Saved] = []
        self.parked = False
        self._ctx, self._input, self._order, self._on_worker = ctx, input, order, on_worker
        self._inbox: deque[m.Message | BaseException] = deque()
        self._attaching: m.Attached | None = None
        self._cancelled = False
        self._asks: dict[str, m.Ask] = {}
        """Those that have no reply in the log."""
        self._answering: dict[str, tuple[Scope, Task[None]]] = {}
        self._grants = Grants(ctx, heartbeat_timeout)
        self._holds: dict[int, Hold] = {}

    def attach(self) -> None:
        """The log has a past. No question is answered until it has been read, since it may hold the reply."""
        self._attaching = m.Attached()
        self.log.say(self._attaching)

    async def run(self, follow: Callable[[], Coroutine[Any, Any, None]]) -> m.Ended | None:
        """None if the run stopped first. The workflow is then left for a resumed run to find."""
        ctx = self._ctx

        async def following() -> None:
            try:
                await follow()
            except Exception as error:
                self._post(error)

        task = Scope(None).launch(None, following)
        try:
            with suppress(Stopped):
                return await self._listen(ctx.scope)
            self.log.cancel()
            with suppress(Stopped):  # a call with effects may be under way, and the run needs its outcome
                return await self._listen(ctx.outer or ctx.scope)
            return await self._listen(Scope(ctx.scope.loop), GRACE)
        finally:
            await self._forget_worker()
            assert task.cancel
            task.cancel()

    def _hear(self, speaker: int, message: m.Message) -> None:
        if speaker != COORDINATOR:
            self._on_worker()
        self._post(message)

    def _post(self, item: m.Message | BaseException) -> None:
        self._inbox.append(item)
        self.notify()

    async def _listen(self, scope: Scope, timeout: float | None = None) -> m.Ended | None:
        while await scope.until(lambda: self._inbox, self, timeout):
            match item := self._inbox.popleft():
                case BaseException():
                    raise item
                case m.Ended():
                    return item
                case m.Closed(why):
                    return self._ending("pending") if self._cancelled else self._ending("failed", why)
                case _:
                    await self._take(item)
        return None

    def _ending(self, status: Status, error: str | None = None) -> m.Ended:
        result = SubtaskResult(id=self._ctx.subtask or "", status=status, error=error)
        return m.Ended(Finished(self._ctx.attempt, result))

    async def _take(self, message: m.Message) -> None:
        ctx, effects = self._ctx, self._ctx.run.effects
        match message:
            case m.Began():
                await self._forget_worker()
                effects.withdraw_alarm(ctx.attempt)
            case Saved():
                self.saved.append(message)
            case m.Streamed(chunk, is_event=True):
                self._emit(chunk)
            case m.Streamed(chunk):
                ctx.runtime.stream_writer(chunk)
            case m.Alarmed():
                effects.raise_alarm(ctx.attempt)
            case _ if isinstance(message, m.Ask):
                self._asks[message.id] = message
            case m.Reply(id):
                if isinstance(answered := self._asks.pop(id, None), m.AskEffect):
                    self._grants.note_reply(answered, message)
            case m.Withdrawn(id):
                await self._drop(id)
                await self._grants.withdraw(id)
            case m.Outcome(key, record):
                await self._grants.finish(key, record)
            case m.StillActing():
                self._grants.keep_waiting()
            case m.Spent(hold, amount) if hold in self._holds:
                self._holds.pop(hold).release(amount)
            case m.Cancelled():
                self._cancelled = True
            case m.Attached() if message == self._attaching:
                self._attaching = None
        for id, ask in self._asks.items():
            if not (self._attaching or id in self._answering):
                scope = ctx.scope.child()
                self._answering[id] = scope, scope.spawn(partial(self._answer, replace(ctx, scope=scope), ask))

    def _emit(self, event: dict[str, Any]) -> None:
        """Once, however often it is heard: workers and coordinators that take over go through it all again."""
        ctx = self._ctx
        step = digest(ctx.attempt, event["step"], event.get("within"))[:16]
        if ctx.run.first_time(step):
            event.update(step=step, at=ctx.run.clock)
            ctx.emit(**event)

    async def _answer(self, ctx: CallContext, ask: m.Ask) -> None:
        try:
            self.log.say(m.Reply(ask.id, await self._value_for(ctx, ask)))
        except Parked:
            self.parked = True
            self.log.say(m.Reply(ask.id, parked=True))
        except OverBudget as error:
            self.log.say(m.Reply(ask.id, over_budget=str(error)))
        except Unsendable as error:
            about = f"The input {ask.name!r} cannot be used here. " if isinstance(ask, m.AskInput) else ""
            self.log.say(m.Reply(ask.id, unsendable=f"{about}{error}"))
        except Exception as error:
            self._post(error)

    async def _value_for(self, ctx: CallContext, ask: m.Ask) -> Any:
        match ask:
            case m.AskEffect():
                return await self._grants.grant(ctx.scope, ask)
            case m.AskFindings(keys):
                return [await self._grants.finding(ctx.scope, key) for key in keys]
            case m.AskBudget():
                return await self._hold(ctx, ask)
            case m.AskReview():
                return await review_for_worker(ctx, self._input, ask)
            case m.AskOrder():
                return self._order
            case _:
                return answer_about_inputs(self._input, ask)

    async def _hold(self, ctx: CallContext, ask: m.AskBudget) -> bool:
        budget = ctx.run.budget
        hold = self._holds.setdefault(ask.hold, Hold(budget, ask.model, ask.input_tokens))
        claim = partial(hold.claim, ask.output_tokens, ask.may_wait)
        return await ctx.scope.until(claim, budget.changed, _BUDGET_WAIT)

    async def _drop(self, id: str) -> None:
        self._asks.pop(id, None)
        if id in self._answering:
            scope, task = self._answering.pop(id)
            scope.stop()
            await Scope(scope.loop).wait(task)

    async def _forget_worker(self) -> None:
        """Its calls with effects that have no outcome are now in doubt, and its model calls may be billed."""
        for id in [*self._asks, *self._answering]:
            await self._drop(id)
        self._grants.lose_worker()
        while self._holds:
            self._holds.popitem()[1].abandon()
