"""The coordinator's account of the calls with effects that it has let a workflow's workers begin."""

from dataclasses import replace
from time import monotonic

from planner_agent.concurrency.scope import Scope, Signal
from planner_agent.results import Step
from planner_agent.runtime.cache import outdate_cached_reads
from planner_agent.runtime.effects import EffectRequest
from planner_agent.runtime.run import CallContext
from planner_agent.storage.records import CallRecord, Key, Settlement
from planner_agent.temporal import messages as m

_RECONNECTING = 5  # seconds that Temporal's client may take to find that the server is back


def is_unknown(record: CallRecord | None) -> bool:
    return record is None or (isinstance(record, Step) and record.outcome == "in_doubt")


class Grants(Signal):
    def __init__(self, ctx: CallContext, heartbeat_timeout: float) -> None:
        super().__init__()
        self._ctx, self._effects = ctx, ctx.run.effects
        self._open: dict[str, Key] = {}
        """The calls that have been granted and have no outcome, by the id of their ask."""
        self._patience = max(heartbeat_timeout, _RECONNECTING)
        self._deadline = 0.0  # for outcomes from a worker that was taken for dead

    async def grant(self, scope: Scope, ask: m.AskEffect) -> CallRecord | None:
        """None lets the call begin. Otherwise this is the record that stands in for it."""
        ctx, call, step, caller = self._ctx, ask.call, ask.step, self._ctx.caller
        await self._await_late_outcome(scope, ask.key)
        identity = ask.identity or self._effects.identities.of(call.name, call.args)  # release 0.1.0 sent none
        if ask.key[0] != ctx.attempt:  # of a nested agent's calls, only the order in which they began is known
            step = sum(intent.line == ctx.line for _, intent in ctx.run.journal.intents())
            # A worker that is itself one call with effects cannot be parked half-way.
            caller = replace(
                caller, acting=any(key[:2] == (ctx.attempt, "worker") for key in list(self._open.values()))
            )
        await outdate_cached_reads(ctx)  # now too, in case the outcome never comes
        record = await self._effects.grant(scope, caller, ask.key, EffectRequest(call, identity, step, ask.decision))
        if record is None:
            self._open[ask.id] = ask.key
        return record

    def note_reply(self, ask: m.AskEffect, reply: m.Reply) -> None:
        """It may be from an earlier coordinator."""
        if reply == m.Reply(ask.id) and self._ctx.run.journal.call(ask.key) is None:
            self._open[ask.id] = ask.key

    async def withdraw(self, ask: str) -> None:
        if ask in self._open:
            await self.finish(self._open[ask], [])  # an empty pause: it never began

    async def finish(self, key: Key, record: CallRecord | None) -> None:
        await self._effects.finish(self._ctx.scope, key, record)
        if key in list(self._open.values()):
            for ask in [ask for ask, other in list(self._open.items()) if other == key]:
                del self._open[ask]
            await outdate_cached_reads(self._ctx)
            self.notify()

    def lose_worker(self) -> None:
        """Its calls are in doubt, unless it turns out to be alive."""
        for key in list(self._open.values()):
            self._effects.lose_sight_of(key)
        self.keep_waiting()

    def keep_waiting(self) -> None:
        self._deadline = monotonic() + self._patience

    async def finding(self, scope: Scope, key: Key) -> CallRecord | Settlement | None:
        """The call's real outcome, or else what a person has found, if either is known."""
        await self._await_late_outcome(scope, key)
        record = self._ctx.run.journal.call(key)
        if not is_unknown(record):
            return record
        settled = self._effects.recorded(key) or self._effects.outcome_after_a_crash(key)
        if is_unknown(settled):
            return None
        if isinstance(settled, Step) and settled.outcome == "ok":
            return Settlement(made=True, result=settled.observation)
        return Settlement(made=False)

    async def _await_late_outcome(self, scope: Scope, key: Key) -> None:
        """After an outage Temporal takes live workers for dead. Their outcomes must not lose to a successor's doubt."""

        def is_over() -> bool:
            return key not in list(self._open.values())

        while not is_over() and monotonic() < self._deadline:
            await scope.until(is_over, self, self._deadline - monotonic())
