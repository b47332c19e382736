"""The rules for calls with effects. `Effects` is the one owner of a run's gate and ledger.

`calls.py` takes each such call through two steps:

1. `admit` waits at the gate, and decides whether the call is made. It is not if it is in doubt, or if its subtask
   has acted before (`reuse.py`). If it is, its intent is saved.
2. `finish` saves how it ended.

An agent may be nested in a call of another. Its calls then obey, and are entered in, every run around it too.
"""

import threading
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass, replace
from itertools import pairwise
from typing import Literal, Protocol

from planner_agent.concurrency.scope import Scope
from planner_agent.results import Call, Effect, InDoubt, Step
from planner_agent.runtime.gate import Gate, Parked
from planner_agent.runtime.identity import Identities
from planner_agent.runtime.ledger import EARLIER_RUN, KEPT, Entry, Ledger, effect_id
from planner_agent.runtime.reuse import Beside, PlanView, decide, earlier_calls, failures_made_up_for, left_undone
from planner_agent.runtime.steers import Steers
from planner_agent.runtime.thread_ledger import ThreadLedger
from planner_agent.storage.codec import digest
from planner_agent.storage.journal import Journal
from planner_agent.storage.records import CallRecord, Intent, Key
from planner_agent.text import call_text

__all__ = ["EARLIER_RUN", "Caller", "EffectRequest", "Effects", "EffectsCoordinator", "Parked", "in_doubt"]

_POLL = 0.05
_WITHIN = "within"  # begins the key of a nested agent's call


def in_doubt(call: Call, why: str, advice: str = "") -> Step:
    text = f"In doubt: {why}, so it may or may not have taken effect. It will not be repeated. Check, or report this."
    return Step(call=call, outcome="in_doubt", observation=text + advice)


@dataclass(frozen=True)
class EffectRequest:
    """A call with effects that wants to begin."""

    call: Call
    identity: str
    step: int = 0
    """Of the ReAct loop."""
    decision: Literal["approve", "edit"] | None = None
    """What a person has said to this very call."""


class EffectsCoordinator(Protocol):
    """The run that a subtask belongs to, as seen from another process. Its gate and ledger have the last word."""

    async def admit(self, scope: Scope, key: Key, request: EffectRequest) -> CallRecord | None:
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
    line: str
    acting: bool = False
    """Whether it is itself the inside of a call with effects."""


class Effects:
    def __init__(
        self,
        run: str,
        journal: Journal,
        outer: Caller | None = None,
        coordinator: EffectsCoordinator | None = None,
        thread: ThreadLedger | None = None,
    ) -> None:
        """`outer` is the call of another agent inside which this run takes place."""
        self._run, self._journal = run, journal
        self._outer: list[Caller] = [outer, *outer.effects._outer] if outer else []
        self._root: Effects = outer.effects._root if outer else self
        self._coordinator: EffectsCoordinator | None = self._root._coordinator if outer else coordinator
        self._thread: ThreadLedger | None = self._root._thread if outer else thread
        self._deciding: threading.Lock = self._root._deciding if outer else threading.Lock()
        self._gate = Gate()
        self._ledger = Ledger(journal, self._thread.settlement if self._thread else lambda effect: None)
        self._plan: PlanView | None = None
        self._past: list[Effect] = []
        self._past_doubts: list[Effect] = []
        self.identities = Identities()

    # What comes before the run.

    async def recall_earlier_turns(self, scope: Scope) -> None:
        if self._thread and not self._outer:
            self._set_past(await self._thread.before(scope, self._journal))

    async def inherit(self, scope: Scope, effects: Sequence[Effect], kept: Collection[str] = ()) -> None:
        """Take on the calls of the run that this one repeats or forks. The results of the `kept` subtasks stay."""
        known = {entry.intent.id for entry in self._ledger}
        for effect in effects:
            if effect.id in known:
                continue
            is_kept = effect.subtask in kept and not effect.superseded
            attempt = KEPT if is_kept else f"{EARLIER_RUN} {digest(effect.attempt)}"
            identity = effect.identity or self.identities.of(effect.call.name, effect.call.args)
            line = effect.line or effect.subtask
            intent = Intent(effect.subtask, attempt, effect.call, effect.id, identity, line, effect.step)
            intent = replace(
                intent, waived=effect.waived, reused_after=effect.reused_after, instead_of=effect.instead_of
            )
            outcome = "in_doubt" if effect.outcome == "running" else effect.outcome
            step = Step(call=effect.call, outcome=outcome, observation=effect.observation, artifact=effect.artifact)
            await self._save(scope, self._ledger.enter((EARLIER_RUN, effect.id), intent), step)
        self._set_past(self._past)

    def _set_past(self, effects: list[Effect]) -> None:
        own = {entry.intent.id for entry in self._ledger}
        self._past = [effect for effect in effects if effect.id not in own]
        self._past_doubts = [effect for effect in self._past if effect.outcome == "in_doubt" and not effect.waived]

    # What the scheduler says.

    def obey(self, steers: Steers) -> None:
        """Look for steers before each call, and let none begin until the scheduler has dealt with them."""
        self._gate.steers = steers

    def hold(self) -> None:
        """Let no call begin until the next `follow`."""
        self._gate.shut()

    def follow(self, plan: PlanView, *, allowed: bool, parking: bool, heard: Iterable[str], steers_done: int) -> None:
        """Take the scheduler's view of the plan.

        `heard` are the attempts whose results it has just taken in. With `parking`, a call that finds the gate shut
        gives up its wait.
        """
        self._plan = plan
        self._gate.set(allowed, parking, heard, steers_done)

    def objection_to_result(self, caller: Caller) -> str | None:
        """Why an attempt that reused calls cannot count as done, if there is a reason."""
        if not (self._plan and self._ledger.of_line(caller.line)):
            return None
        held = left_undone(self._ledger, self._plan, caller.attempt, caller.subtask, caller.line)
        return held.why if held else None

    # What a worker says.

    def raise_alarm(self, attempt: str) -> None:
        """Shut the gate from the moment that an attempt sees a contradiction, until the scheduler has heard."""
        self._gate.raise_alarm(attempt)
        if self._coordinator and not self._outer:
            self._coordinator.raise_alarm()

    def has_alarm(self, attempt: str) -> bool:
        return self._gate.has_alarm(attempt)

    def withdraw_alarm(self, attempt: str) -> None:
        """The attempt begins again and may see otherwise, unless it saw the contradiction in a call with effects."""
        if self._gate.has_alarm(attempt) and attempt not in self.contradicted_attempts():
            self._gate.withdraw_alarm(attempt)

    # The steps of one call.

    def outcome_after_a_crash(self, key: Key) -> CallRecord | None:
        """For a call that this run has no record of. None if it had not begun."""
        for effects, own_key in self._keys_of(key):
            if entry := effects._ledger.get(own_key):
                if (record := effects._journal.call(own_key)) is not None and not isinstance(record, Step):
                    return record
                outcome = effects._ledger.outcome(entry)
                if outcome is None:
                    return in_doubt(entry.intent.call, "the run was interrupted during this call")
                found_not_made = record is None and outcome.outcome != "ok"
                return [] if found_not_made else outcome  # with no questions, it is tried again
        return None

    def is_open(self, caller: Caller) -> bool:
        return self._shut_gate(caller) is None

    async def wait_at_gate(self, scope: Scope, caller: Caller) -> None:
        while gate := self._shut_gate(caller):
            await gate.wait(scope)
            if gate.is_parking and gate is self._shut_gate(caller):
                raise Parked
        scope.check()

    async def admit(self, scope: Scope, caller: Caller, key: Key, request: EffectRequest) -> CallRecord | None:
        """Wait until the call may begin, and save its intent. If it may not, gives its record."""
        steers = self._root._gate.steers
        await self.wait_at_gate(scope, caller)
        await steers.look(scope)
        if self._shut_gate(caller):
            return []  # it waits elsewhere, since here it may be holding an exclusive tool that other runs need
        places = self._places(caller, key, request)
        while any(effects._earlier_attempt_is_acting(intent) for effects, _, intent in places):
            await scope.sleep(_POLL)
            await self.wait_at_gate(scope, caller)

        if stand_in := await self._stand_in(scope, places, request):
            return stand_in
        if self._coordinator:
            record = await self._coordinator.admit(scope, self._key_outside(key), request)
            if record is not None:
                return record
        entries = []
        for effects, own_key, intent in reversed(places):  # outermost first, since later turns read only that one
            with self._deciding:
                entry = effects._ledger.enter(own_key, intent, running=True)
                entry.is_tentative = True
            entries.append(entry)
            await effects._save(scope, entry)
        # Saving took a moment, so look again: first at the gate, since a re-plan cancels before it opens that.
        # A steer that this look misses was saved after the intent, when the call had begun.
        await steers.look(scope)
        with self._deciding:
            if self._shut_gate(caller) or scope.stopped:
                return []
            for entry in entries:
                entry.is_tentative = False
        return None

    async def enter_reused(self, scope: Scope, caller: Caller, key: Key, request: EffectRequest) -> None:
        """A run further out has used up an earlier call for this one. The nested runs enter it as their own.

        Otherwise their repairs would find no call to reuse, and make it again.
        """
        for effects, own_key, intent in self._places(caller, key, request):
            if effects._ledger.get(own_key) or not effects._outer:
                return
            with self._deciding:
                entry = effects._ledger.enter(own_key, intent, running=True)
                entry.is_tentative = True
            await effects._save(scope, entry)

    async def finish(self, scope: Scope, key: Key, record: CallRecord | None) -> None:
        """Save how the call ended. With None that is unknown, and so it is in doubt if it had begun."""
        places = self._keys_of(key)
        try:
            for effects, own_key in places:
                is_its_business = effects is self or effects._ledger.get(own_key)
                if record is not None and is_its_business and effects._journal.call(own_key) is None:
                    await effects._journal.save_call(scope, own_key, record)
        finally:
            for effects, own_key in places:
                effects.lose_sight_of(own_key)
            if self._coordinator and self._ledger.get(key):
                await self._coordinator.finish(scope, self._key_outside(key), self._journal.call(key))

    def recorded(self, key: Key) -> CallRecord | None:
        """How the call under this key ended, with any doubt about it settled if a person has done that."""
        entry = self._ledger.get(key)
        record = self._journal.call(key)
        if entry and isinstance(record, Step):
            return self._ledger.outcome(entry)
        return record

    # For a call that is made in another process, and is then finished like any other.

    async def grant(self, scope: Scope, caller: Caller, key: Key, request: EffectRequest) -> CallRecord | None:
        """None lets the call begin. A key is granted once: after that it has an outcome, or is in doubt."""
        if (record := self.recorded(key)) is not None:
            return record
        if (record := self.outcome_after_a_crash(key)) is None:
            record = await self.admit(scope, caller, key, request)
        if record is not None:
            await self.finish(scope, key, record)
        return record

    def lose_sight_of(self, key: Key) -> None:
        """The call is no longer under way here. Unless it has an outcome by now, it is in doubt."""
        if entry := self._ledger.get(key):
            entry.running = False

    # What the ledger holds.

    @property
    def any_begun(self) -> bool:
        """Whether this run, or one around it, has begun any call with effects."""
        return bool(self._ledger or self._root._ledger)

    @property
    def earlier_turns(self) -> list[Effect]:
        """The calls of the thread's other runs, in short."""
        return self._root._past

    def report(self, shown: Collection[str] | None = None) -> list[Effect]:
        """Every call that began. `shown` are the attempts whose results are part of the run's."""
        with self._deciding:  # so that a re-planner is told of exactly the calls that the gate has let through
            return self._ledger.report(None if shown is None else {*shown, KEPT})

    def made_by_earlier_attempts(self, caller: Caller) -> list[Call]:
        entries = (entry for entry in self._ledger.of_line(caller.line) if entry.intent.attempt != caller.attempt)
        return [entry.intent.call for entry in entries if entry.reused_by is None and self._ledger.was_made(entry)]

    def made_before(self, caller: Caller) -> list[Call]:
        """By earlier attempts at the caller's subtask, or at those around it."""
        return [call for each in (caller, *self._outer) for call in each.effects.made_by_earlier_attempts(each)]

    def in_doubt(self) -> list[InDoubt]:
        """This run's calls in doubt."""
        entries = (entry for entry in self._ledger if self._ledger.standing(entry) == "in_doubt")
        intents = (entry.intent for entry in entries if not entry.intent.waived)
        return [InDoubt(subtask=intent.subtask, call=intent.call, id=intent.id) for intent in intents]

    def in_doubt_from_earlier_turns(self) -> list[InDoubt]:
        return [InDoubt(subtask=effect.subtask, call=effect.call, id=effect.id) for effect in self._root._past_doubts]

    def contradicted_attempts(self) -> set[str]:
        """The attempts in which a call with effects reported a contradiction. A nested agent mends its own."""
        own = (entry for entry in self._ledger if entry.key[0] != _WITHIN)
        return {entry.intent.attempt for entry in own if self._ledger.standing(entry) == "contradiction"}

    # Deciding.

    def _places(self, caller: Caller, key: Key, request: EffectRequest) -> list[tuple["Effects", Key, Intent]]:
        """This run and each around it, with the key and the intent under which that knows the call."""
        id = effect_id(self._journal, (self._run, *key))
        intent = Intent(caller.subtask, caller.attempt, request.call, id, request.identity, caller.line, request.step)
        places, within = [(self, key, intent)], {self._run: caller.attempt}
        instead_of: list[str] = []
        for inner, each in pairwise([caller, *self._outer]):
            if plan := inner.effects._plan:
                instead_of = [*instead_of, *failures_made_up_for(inner.effects._ledger, plan, inner.subtask)]
            # A nested agent's calls count as steps in the order in which they began.
            step = len(each.effects._ledger.of_line(each.line))
            outside = replace(intent, subtask=each.subtask, attempt=each.attempt, line=each.line, step=step)
            outside = replace(outside, within=within, instead_of=instead_of or None)
            places.append((each.effects, self._key_outside(key), outside))
            within = {**within, each.effects._run: each.attempt}
        return places

    def _are_side_by_side(self, first: Intent, second: Intent) -> bool:
        """Of two calls that a run around this one knows: whether a plan inside that run leaves them unordered."""
        one, other = first.within or {}, second.within or {}
        for effects in (self, *(each.effects for each in self._outer)):
            run, plan = effects._run, effects._plan
            if plan and run in one and run in other and plan.are_side_by_side(one[run], other[run]):
                return True
        return False

    def _earlier_attempt_is_acting(self, intent: Intent) -> bool:
        """A call with effects outlives its cancelled subtask, and what to do next depends on how it ends."""
        return self._plan is not None and any(
            entry.running for entry in earlier_calls(self._ledger, self._plan, intent)
        )

    async def _stand_in(
        self, scope: Scope, places: list[tuple["Effects", Key, Intent]], request: EffectRequest
    ) -> Step | None:
        """The outcome of a call that is not to be made."""
        call = request.call
        if any(effects._ledger.is_in_doubt(request.identity) for effects, _, _ in places):
            return in_doubt(call, "the same call was begun earlier, with no known outcome")
        for doubt in self._root._past_doubts:
            if doubt.identity == request.identity and not request.decision:
                text = (
                    f"{call_text(call)} was not called. The same call was begun in an "
                    f"earlier turn, and may or may not have taken effect. A person must settle it (id {doubt.id})."
                )
                return Step(call=call, outcome="rejected", observation=text)
        for effects, key, intent in places:
            if step := await effects._reuse(scope, key, intent, request.decision == "edit", self._are_side_by_side):
                return step
        return None

    async def _reuse(self, scope: Scope, key: Key, intent: Intent, edited: bool, beside: Beside) -> Step | None:
        if self._plan is None:
            return None
        with self._deciding:  # so that two calls side by side cannot both use one earlier call
            earlier = decide(self._ledger, self._plan, intent, edited, beside)
            if not isinstance(earlier, Entry):
                return Step(call=intent.call, outcome="held", observation=earlier.why) if earlier else None
            call, identity = earlier.intent.call, earlier.intent.identity
            is_swapped = identity != intent.identity
            intent = replace(intent, call=call, identity=identity, reuses=earlier.key, is_swapped=is_swapped)
            entry = self._ledger.enter(key, intent, running=True)
        outcome = self._ledger.outcome(earlier)
        assert outcome
        outcome = outcome.model_copy(update={"reused": True})
        try:
            await self._save(scope, entry, outcome)
        finally:
            entry.running = False
        return outcome

    async def _save(self, scope: Scope, entry: Entry, outcome: Step | None = None) -> None:
        if self._thread and not self._outer:
            await self._thread.note_acting(scope, self._journal)
        await self._ledger.save(scope, entry, outcome)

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

    def _keys_of(self, key: Key) -> list[tuple["Effects", Key]]:
        """Each run that knows the call, outermost first, with its key there. Records are saved in this order."""
        return [*((outer.effects, self._key_outside(key)) for outer in reversed(self._outer)), (self, key)]

    def _key_outside(self, key: Key) -> Key:
        """The key under which the runs around this one, and their coordinator, know the call."""
        return (_WITHIN, self._run, *key) if self._outer else key
