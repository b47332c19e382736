"""The rules for calls with effects. `Effects` is the one owner of a run's gate and ledger.

A call with effects goes through three steps, all driven by `calls.py`:

1. `stand_in` says whether it must not be made, because it was made before or is in doubt.
2. `admit` waits at the gate and saves the call's intent.
3. `finish` notes that it is over.

An agent may be nested in a call of another, so each step looks at every run around this one too.
"""

from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass
from typing import Protocol

from planner_agent.concurrency.scope import Scope
from planner_agent.results import Call, InDoubt, Step
from planner_agent.runtime.gate import Gate, Parked
from planner_agent.runtime.ledger import EARLIER_RUN, Ledger, Standing
from planner_agent.storage.journal import Journal
from planner_agent.storage.records import CallRecord, Intent, Key

__all__ = ["Caller", "Effects", "EffectsCoordinator", "Parked", "in_doubt"]

_POLL = 0.05


def in_doubt(call: Call, why: str, advice: str = "") -> Step:
    text = f"In doubt: {why}, so it may or may not have taken effect. It will not be repeated. Check, or report this."
    return Step(call=call, outcome="in_doubt", observation=text + advice)


class EffectsCoordinator(Protocol):
    """The run that a subtask belongs to, as seen from another process. Its gate and ledger have the last word."""

    async def admit(self, scope: Scope, key: Key, call: Call, repeatable: bool) -> CallRecord | None:
        """None if the call may begin, or else the record that stands in for it."""

    async def finish(self, scope: Scope, key: Key, record: CallRecord | None) -> None:
        """The call is over. The record is None where its outcome is unknown."""

    def raise_alarm(self) -> None:
        """The subtask has seen a contradiction."""


@dataclass(frozen=True)
class Caller:
    """Who makes a call."""

    effects: "Effects"
    subtask: str
    attempt: str
    acting: bool = False
    """Whether it is itself the inside of a call with effects."""

    def intent(self, call: Call) -> Intent:
        return Intent(self.subtask, self.attempt, call)


class Effects:
    def __init__(
        self, run: str, journal: Journal, outer: Caller | None = None, coordinator: EffectsCoordinator | None = None
    ) -> None:
        """`outer` is the call of another agent inside which this run takes place."""
        self._run, self._journal = run, journal
        self._gate, self._ledger = Gate(), Ledger(journal)
        self._outer: list[Caller] = [outer, *outer.effects._outer] if outer else []
        self._coordinator: EffectsCoordinator | None = outer.effects._coordinator if outer else coordinator
        self._retired: Collection[str] = ()

    # What the scheduler says.

    def hold(self) -> None:
        """Let no call begin until the next `follow`."""
        self._gate.shut()

    def follow(self, *, allowed: bool, parking: bool, heard: Iterable[str], retired: Collection[str]) -> None:
        """Take the scheduler's view of the plan.

        `heard` are the attempts whose results it has just taken in, and `retired` all those that a revision has
        taken out of the plan. With `parking`, a call that finds the gate shut gives up its wait.
        """
        self._retired = retired
        self._gate.set(allowed, parking, heard)

    async def inherit(self, scope: Scope, made: Sequence[tuple[str, Step]]) -> None:
        """Take on the calls that these subtasks made in an earlier run."""
        for n, (subtask, step) in enumerate(made):
            assert step.call
            await self._ledger.add(scope, (EARLIER_RUN, n), Intent(subtask, EARLIER_RUN, step.call), step)

    # What a worker says.

    def raise_alarm(self, attempt: str) -> None:
        """Shut the gate from the moment that an attempt sees a contradiction, until the scheduler has heard."""
        self._gate.raise_alarm(attempt)
        if self._coordinator and not self._outer:
            self._coordinator.raise_alarm()

    def withdraw_alarm(self, attempt: str) -> None:
        """The attempt begins again and may see otherwise, unless it saw the contradiction in a call with effects."""
        if self._gate.has_alarm(attempt) and attempt not in self.contradicted_attempts():
            self._gate.withdraw_alarm(attempt)

    # The steps of one call.

    async def stand_in(self, scope: Scope, caller: Caller, call: Call, repeatable: bool) -> Step | None:
        """A replaced subtask does not repeat what it did before, and nothing repeats a call in doubt."""
        lineage = [caller, *self._outer]
        if not repeatable:
            for each in lineage:
                if made := await each.effects._made_earlier(scope, each.intent(call)):
                    return made
        if any(each.effects._ledger.is_in_doubt(call) for each in lineage):
            return in_doubt(call, "the same call was begun earlier, with no known outcome")
        return None

    async def admit(self, scope: Scope, caller: Caller, key: Key, call: Call, repeatable: bool) -> CallRecord | None:
        """Wait until the call may begin, and save its intent. If it may not, gives its record."""
        while gate := self._shut_gate(caller):
            await gate.wait(scope)
            if gate.is_parking and gate is self._shut_gate(caller):
                raise Parked
        scope.check()
        if self._coordinator:
            record = await self._coordinator.admit(scope, self._key_outside(key), call, repeatable)
            if record is not None:
                return record
        await self._ledger.begin(scope, key, caller.intent(call))
        # Saving took a moment, so look again: first at the gate, since a re-plan cancels before it opens that.
        if self._shut_gate(caller) or scope.stopped:
            return []
        return None

    async def finish(self, scope: Scope, key: Key) -> None:
        """The call is over. Unless its record has been saved by now, it is in doubt."""
        self._ledger.end(key)
        if self._coordinator and self._ledger.intent(key):
            await self._coordinator.finish(scope, self._key_outside(key), self._journal.call(key))

    async def tell_outer_runs(self, scope: Scope, key: Key, outcome: Step) -> None:
        """They report a doubt too, and keep a replacement of this run from repeating the call."""
        intent = self._ledger.intent(key)
        if intent is None or outcome.outcome not in ("ok", "in_doubt"):
            return
        for outer in self._outer:
            if not outer.effects._ledger.intent(self._key_outside(key)):
                await outer.effects._ledger.add(scope, self._key_outside(key), outer.intent(intent.call), outcome)

    # The same steps, for a call that is made in another process.

    async def grant(self, scope: Scope, caller: Caller, key: Key, call: Call, repeatable: bool) -> CallRecord | None:
        """None lets the call begin. A key is granted once: after that it has an outcome, or is in doubt."""
        if (record := self._journal.call(key)) is not None:
            return record
        intent = self._ledger.intent(key)
        if known := await self.stand_in(scope, caller, intent.call if intent else call, repeatable):
            return known
        if (record := await self.admit(scope, caller, key, call, repeatable)) is not None:
            await self.take_outcome(scope, key, record)
        return record

    async def take_outcome(self, scope: Scope, key: Key, record: CallRecord | None) -> None:
        """A granted call is over. The record is None where its outcome is unknown."""
        if self._ledger.intent(key) and self._journal.call(key) is None:
            if record is not None:
                await self._journal.save_call(scope, key, record)
            await self.finish(scope, key)

    def lose_sight_of(self, key: Key) -> None:
        """The process that was granted this call is gone."""
        self._ledger.end(key)

    async def repeat_outcomes(self, scope: Scope, attempt: str) -> None:
        """Tell the coordinator again, since a worker may have died between saving an outcome and sending it."""
        for key, _, _ in self._ledger.entries():
            if key[0] == attempt:
                await self.finish(scope, key)

    # What the ledger holds.

    def has_begun(self, key: Key) -> bool:
        return self._ledger.intent(key) is not None

    @property
    def any_begun(self) -> bool:
        """Whether this run, or one around it, has begun any call with effects."""
        return bool(self._ledger) or any(outer.effects._ledger for outer in self._outer)

    def entries(self) -> list[tuple[Intent, Standing]]:
        return [(intent, standing) for _, intent, standing in self._ledger.entries()]

    def in_doubt(self) -> list[InDoubt]:
        doubtful = (intent for intent, standing in self.entries() if standing == "in_doubt")
        return [InDoubt(subtask=intent.subtask, call=intent.call) for intent in doubtful]

    def contradicted_attempts(self) -> set[str]:
        """The attempts in which a call with effects reported a contradiction."""
        return {intent.attempt for intent, standing in self.entries() if standing == "contradiction"}

    async def _made_earlier(self, scope: Scope, intent: Intent) -> Step | None:
        while key := self._ledger.made_earlier(intent, self._retired):
            if isinstance(record := self._journal.call(key), Step):
                return record
            await scope.sleep(_POLL)  # the replaced attempt is still in the call
        return None

    def _shut_gate(self, caller: Caller) -> Gate | None:
        """The innermost gate that holds the caller back."""
        acting = False
        for each in (caller, *self._outer):
            gate = each.effects._gate
            # A call with effects cannot be parked half-way, so an agent inside one is left to finish.
            acting = acting or each.acting
            if not gate.is_open and not (acting and gate.is_parking):
                return gate
        return None

    def _key_outside(self, key: Key) -> Key:
        """The key under which the runs around this one, and their coordinator, know the call."""
        return ("within", self._run, *key) if self._outer else key
