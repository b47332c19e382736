"""Acts for a remote subtask in its run: at the gate, in the ledger, the budget and the stream of events."""

from collections import deque
from collections.abc import Callable, Coroutine
from contextlib import suppress
from dataclasses import replace
from functools import partial
from typing import Any

from temporalio.converter import DataConverter

from planner_agent.results import Status, SubtaskResult
from planner_agent.runtime.budget import Hold, OverBudget
from planner_agent.runtime.calls import admit, already_made
from planner_agent.runtime.codec import digest
from planner_agent.runtime.effects import Parked
from planner_agent.runtime.io import GRACE, IO, Signal, Stopped, Task
from planner_agent.runtime.journal import Key
from planner_agent.runtime.run import Site
from planner_agent.scheduling.messages import Finished
from planner_agent.temporal import messages as m
from planner_agent.temporal.log import COORDINATOR, Log

_BUDGET_WAIT = 5  # seconds for which a worker's thread is kept waiting for room, before it asks again


class Supervisor(Signal):
    """Follows one workflow."""

    def __init__(self, site: Site, converter: DataConverter, on_worker: Callable[[], None]) -> None:
        super().__init__()
        self.log = Log(converter, COORDINATOR, self._hear)
        self.saved: list[m.Saved] = []
        self.parked = False
        self._site, self._on_worker = site, on_worker
        self._inbox: deque[m.Message | BaseException] = deque()
        self._attaching: m.Attached | None = None
        self._cancelled = False
        self._asks: dict[str, m.Ask] = {}
        """Those that have no reply in the log."""
        self._answering: dict[str, tuple[IO, Task[None]]] = {}
        self._granted: dict[str, Key] = {}
        self._holds: dict[int, Hold] = {}

    def attach(self) -> None:
        """The log has a past. No question is answered until it has been read, since it may hold the reply."""
        self._attaching = m.Attached()
        self.log.say(self._attaching)

    async def run(self, follow: Callable[[], Coroutine[Any, Any, None]]) -> m.Ended | None:
        """None if the run stopped first. The workflow is then left for a resumed run to find."""
        site = self._site

        async def following() -> None:
            try:
                await follow()
            except Exception as error:
                self._post(error)

        task = IO(None).launch(None, following)
        try:
            with suppress(Stopped):
                return await self._listen(site.io)
            self.log.cancel()
            with suppress(Stopped):  # a call with effects may be under way, and the run needs its outcome
                return await self._listen(site.outer or site.io)
            return await self._listen(IO(site.io.loop), GRACE)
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

    async def _listen(self, io: IO, timeout: float | None = None) -> m.Ended | None:
        while await io.until(lambda: self._inbox, self, timeout):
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
        result = SubtaskResult(id=self._site.subtask or "", status=status, error=error)
        return m.Ended(Finished(self._site.key, result))

    async def _take(self, message: m.Message) -> None:
        site = self._site
        match message:
            case m.Began():
                await self._forget_worker()
                # This worker may see otherwise than the last, unless that was in a call with effects.
                if site.key in site.run.gate.alarms and site.key not in site.run.ledger.contradicted():
                    site.run.gate.alarms.discard(site.key)
                    site.run.gate.notify()
            case m.Saved():
                self.saved.append(message)
            case m.Streamed(chunk, is_event):
                (self._emit if is_event else site.runtime.stream_writer)(chunk)
            case m.Alarmed():
                site.run.gate.alarms.add(site.key)
            case m.AskEffect() | m.AskBudget():
                self._asks[message.id] = message
            case m.Reply(id):
                self._asks.pop(id, None)
            case m.Withdrawn(id):
                await self._drop(id)
                if id in self._granted:
                    await self._settle(self._granted.pop(id), [])  # an empty pause: it never began
            case m.Outcome(key, record):
                await self._settle(key, record)
            case m.Spent(hold, amount) if hold in self._holds:
                self._holds.pop(hold).release(amount)
            case m.Cancelled():
                self._cancelled = True
            case m.Attached() if message == self._attaching:
                self._attaching = None
        for id, ask in self._asks.items():
            if not (self._attaching or id in self._answering):
                io = site.io.child()
                self._answering[id] = io, io.spawn(partial(self._answer, replace(site, io=io), ask))

    def _emit(self, event: dict[str, Any]) -> None:
        """Once, however often it is heard: workers and coordinators that take over go through it all again."""
        site = self._site
        if (step := digest(site.key, event["step"], event.get("within"))[:16]) not in site.run.told:
            site.run.told.add(step)
            event.update(step=step, at=site.run.clock)
            site.emit(**event)

    async def _answer(self, site: Site, ask: m.Ask) -> None:
        try:
            value = await (self._grant(site, ask) if isinstance(ask, m.AskEffect) else self._hold(site, ask))
            self.log.say(m.Reply(ask.id, value))
        except Parked:
            self.parked = True
            self.log.say(m.Reply(ask.id, parked=True))
        except OverBudget as error:
            self.log.say(m.Reply(ask.id, over_budget=str(error)))
        except Exception as error:
            self._post(error)

    async def _grant(self, site: Site, ask: m.AskEffect) -> Any:
        """None lets the call begin. A key is granted once: after that it has an outcome, or is in doubt."""
        records = site.run.journal.records
        if ("call", *ask.key) in records:
            return records["call", *ask.key]
        intent = records.get(("intent", *ask.key))
        if known := await already_made(site, intent.call if intent else ask.call, ask.repeatable):
            return known
        if (record := await admit(site, ask.key, ask.call, ask.repeatable)) is None:
            self._granted[ask.id] = ask.key
        else:
            await self._settle(ask.key, record)
        return record

    async def _settle(self, key: Key, record: Any) -> None:
        site, journal = self._site, self._site.run.journal
        if ("intent", *key) in journal.records and ("call", *key) not in journal.records:
            if record is not None:
                await journal.put(site.io, ("call", *key), record)
            site.run.ledger.end(key)
            await site.lineage[-1].run.gate.tell(site, key)

    async def _hold(self, site: Site, ask: m.AskBudget) -> bool:
        budget = site.run.budget
        hold = self._holds.setdefault(ask.hold, Hold(budget, ask.model, ask.input_tokens))
        claim = partial(hold.claim, ask.output_tokens, ask.may_wait)
        return await site.io.until(claim, budget.changed, _BUDGET_WAIT)

    async def _drop(self, id: str) -> None:
        self._asks.pop(id, None)
        if id in self._answering:
            io, task = self._answering.pop(id)
            io.stop()
            await IO(io.loop).wait(task)

    async def _forget_worker(self) -> None:
        """Its calls with effects that have no outcome are now in doubt, and its model calls may be billed."""
        for id in [*self._asks, *self._answering]:
            await self._drop(id)
        while self._granted:
            self._site.run.ledger.end(self._granted.popitem()[1])
        while self._holds:
            self._holds.popitem()[1].abandon()
