"""A worker's end of the log, and the coordinator's gate and budget as they are seen through it."""

from collections.abc import Awaitable, Callable
from itertools import count
from typing import Any
from weakref import WeakKeyDictionary

from temporalio.converter import DataConverter

from planner_agent.concurrency.scope import Scope, Signal, Stopped, drive
from planner_agent.events import is_event
from planner_agent.limits import Limits
from planner_agent.runtime.budget import Amount, Budget, Hold, OverBudget
from planner_agent.runtime.effects import EffectRequest, Parked
from planner_agent.storage.records import CallRecord, Key, Saved
from planner_agent.temporal import messages as m
from planner_agent.temporal.log import Log
from planner_agent.temporal.server import Server
from planner_agent.temporal.wire import Unsendable

PATIENCE = 300
"""Seconds without a reply after which a worker frees its slot. A coordinator starts the subtask again."""
_FULL_ENOUGH = 0.5  # the rest of the log is for the step that is under way


class Link(Signal):
    """One try's end of the log."""

    def __init__(self, server: Server, converter: DataConverter, number: int) -> None:
        super().__init__()
        self.log, self.scope = Log(server, converter, number, self._hear), Scope(None)
        self.saved: list[Saved] = []
        """By earlier tries."""
        self.caught_up = number == 1
        self.effects: set[Key] = set()
        """The calls with effects that have been asked for, and are not over."""
        self._number = number
        self._has_advanced = False  # beyond the saved steps, which each workflow goes over again
        self._replies: dict[str, m.Reply] = {}

    def _hear(self, speaker: int, message: m.Message) -> None:
        match message:
            case m.Reply(id):
                self._replies.setdefault(id, message)
            case Saved() if not self.caught_up:
                self.saved.append(message)
            case m.Began() if speaker == self._number:
                self.caught_up = True
            case m.Began() if speaker > self._number:
                self.scope.stop()
            case m.Cancelled() | m.Closed() | m.Ended():
                self.scope.stop()
        self.notify()

    def stream(self, chunk: Any) -> None:
        if not is_event(chunk):
            self.log.say(m.Streamed(chunk, is_event=False))
            return
        chunk.setdefault("step", m.new_id())  # saved with the event, so that it can be told from others
        self.log.say(m.Streamed(chunk, is_event=True))
        if chunk["type"] == "tool_started":
            self._has_advanced = True
        elif chunk["type"] == "tool_ended":
            self._move_on_if_full()

    def _move_on_if_full(self) -> None:
        """A call has just been saved, so a new workflow can go on from here, and loses no more than a read."""
        if self.log.fullness >= _FULL_ENOUGH and self._has_advanced and not self.effects:
            self.scope.stop()

    async def ask(self, scope: Scope, ask: m.Ask) -> Any:
        self.log.say(ask)
        try:
            if not await scope.until(lambda: ask.id in self._replies, self, PATIENCE):
                self.scope.stop()
                raise Stopped
        except BaseException:
            self.log.say(m.Withdrawn(ask.id))
            raise
        reply = self._replies.pop(ask.id)
        if reply.parked:
            raise Parked
        if reply.over_budget:
            raise OverBudget(reply.over_budget)
        if reply.unsendable:
            raise Unsendable(reply.unsendable)
        return reply.value

    def ask_blocking(self, ask: m.Ask) -> Any:
        """For code that cannot await. The log has an event loop of its own, so any thread may wait here."""
        return drive(self.ask(self.scope, ask))


class LogCoordinator:
    """The `Coordinator` port, over the workflow's log."""

    def __init__(self, link: Link, limits: list[Limits], on_effect: Callable[[Scope], Awaitable[None]]) -> None:
        """`on_effect` is awaited before and after each call with effects."""
        self._link, self._on_effect = link, on_effect
        self._metered = any(Budget(each).metered for each in limits)
        # For each hold, its number in the log and the output tokens that it has been granted.
        self._granted: WeakKeyDictionary[Hold, tuple[int, int]] = WeakKeyDictionary()
        self._numbers = count()

    async def admit(self, scope: Scope, key: Key, request: EffectRequest) -> CallRecord | None:
        ask = m.AskEffect(key, request.call, request.identity, request.step, request.decision)
        await self._on_effect(scope)
        self._link.effects.add(key)
        is_granted = False
        try:
            record: CallRecord | None = await self._link.ask(scope, ask)
            is_granted = record is None
            return record
        finally:
            if not is_granted:
                self._link.effects.discard(key)

    async def finish(self, scope: Scope, key: Key, record: CallRecord | None) -> None:
        await self._link.log.deliver(scope.loop, m.Outcome(key, record))
        self._link.effects.discard(key)
        await self._on_effect(scope)

    def raise_alarm(self) -> None:
        self._link.log.say(m.Alarmed())

    def reserve(self, hold: Hold, output_tokens: int, may_wait: bool) -> bool:
        number, granted = self._granted.get(hold) or (next(self._numbers), 0)
        if granted and (output_tokens <= granted or not self._metered):
            return True
        wanted = max(output_tokens, granted * 5 // 4)  # or a long reply would ask at every few tokens
        self._granted[hold] = number, granted
        ask = m.AskBudget(number, hold.model, hold.input_tokens, wanted, may_wait)
        if not self._link.ask_blocking(ask):
            return False
        self._granted[hold] = number, wanted
        return True

    def release(self, hold: Hold, spent: Amount) -> None:
        if held := self._granted.pop(hold, None):
            self._link.log.say(m.Spent(held[0], spent))
