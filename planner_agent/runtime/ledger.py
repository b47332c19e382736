"""The ledger of one run's calls with effects. Nothing changes it but `effects.py`."""

from collections import defaultdict
from collections.abc import Callable, Collection, Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Literal

from planner_agent.concurrency.scope import Scope
from planner_agent.results import Effect, Outcome, Step, owner_of, was_made
from planner_agent.runtime.identity import Identities
from planner_agent.runtime.same_item import Arguments, comparable
from planner_agent.storage.codec import digest
from planner_agent.storage.journal import Journal
from planner_agent.storage.records import Intent, Key, Settlement

Standing = Outcome | Literal["running", "paused"]
EARLIER_RUN = "earlier"
"""Begins the attempt's key of a call that was inherited from another run, unless its result is kept too."""
KEPT = "kept"
"""In place of an attempt's key, for an inherited call whose result is kept too."""


@dataclass(eq=False)
class Entry:
    key: Key
    intent: Intent
    number: int
    """Its place in the order in which calls began."""
    running: bool = False
    is_tentative: bool = False
    """Its intent is being saved, after which the gate may still turn it back."""
    reused_by: "Entry | None" = None
    """The later entry for which this one stood in. That one can stand in for the next, and this one no more."""

    @cached_property
    def arguments(self) -> Arguments:
        return comparable(self.intent)

    @property
    def latest(self) -> "Entry":
        entry = self
        while entry.reused_by:
            entry = entry.reused_by
        return entry


def effect_id(journal: Journal, key: Key) -> str:
    return digest(journal.name, *key)[:12]


class Ledger:
    """An intent is saved before each call, and its outcome after it under the same key."""

    def __init__(self, journal: Journal, settlement: Callable[[str], Settlement | None]) -> None:
        self._journal, self._settlement = journal, settlement
        self._entries: dict[Key, Entry] = {}
        self._numbers: dict[str, int] = {}  # by id
        self._by_line: dict[str, list[Entry]] = defaultdict(list)
        self._by_subtask: dict[str, list[Entry]] = defaultdict(list)  # a fan-out's children are under its id
        self._lines: dict[str, set[str]] = defaultdict(set)  # by subtask
        self._by_identity: dict[str, list[Entry]] = defaultdict(list)
        self._maybe_in_doubt: dict[str, set[Entry]] = defaultdict(set)  # by identity
        self.has_inherited = False
        for key, intent in journal.intents():
            if not intent.id:  # it is of journal format 1
                identity = Identities().of(intent.call.name, intent.call.args)
                intent = replace(intent, id=effect_id(journal, key), identity=identity, line=intent.subtask)
            self.enter(key, intent)

    def __bool__(self) -> bool:
        return bool(self._entries)

    def __iter__(self) -> Iterator[Entry]:
        return iter(list(self._entries.values()))

    def get(self, key: Key) -> Entry | None:
        return self._entries.get(key)

    def of_line(self, line: str) -> list[Entry]:
        return self._by_line.get(line, [])

    def of_subtask(self, id: str) -> list[Entry]:
        return self._by_subtask.get(id, [])

    def subtasks(self) -> list[str]:
        return list(self._by_subtask)

    def lines(self, subtask: str) -> set[str]:
        return self._lines.get(subtask, set())

    def of_identity(self, identity: str) -> list[Entry]:
        return self._by_identity.get(identity, [])

    def is_since(self, entry: Entry, earlier: Entry) -> bool:
        """Whether it began after the earlier call was made or, if another run has reused that, last reused."""
        return entry.number > self._numbers.get(earlier.intent.reused_after, earlier.number)

    def enter(self, key: Key, intent: Intent, running: bool = False) -> Entry:
        """In memory, which takes no time, so that a decision and its entry can be made under one lock."""
        entry = self._entries[key] = Entry(key, intent, len(self._entries), running)
        self._numbers[intent.id] = entry.number
        self._by_line[intent.line].append(entry)
        self._by_subtask[owner_of(intent.subtask)].append(entry)
        self._lines[owner_of(intent.subtask)].add(intent.line)
        self._by_identity[intent.identity].append(entry)
        self._maybe_in_doubt[intent.identity].add(entry)
        if intent.attempt.startswith(EARLIER_RUN):
            self.has_inherited = True
        if intent.reuses is not None:
            self._entries[tuple(intent.reuses)].reused_by = entry
        return entry

    async def save(self, scope: Scope, entry: Entry, outcome: Step | None = None) -> None:
        """With the `outcome` of a call that is already over. That goes first, so no crash leaves it in doubt."""
        if outcome and self._journal.call(entry.key) is None:
            await self._journal.save_call(scope, entry.key, outcome)
        await self._journal.save_intent(scope, entry.key, entry.intent)

    def outcome(self, entry: Entry) -> Step | None:
        """As it was saved or, for a call in doubt, as a person has settled it."""
        record = self._journal.call(entry.key)
        step = record if isinstance(record, Step) else None
        is_unknown = step.outcome == "in_doubt" if step else record is None and not entry.running
        if is_unknown and (settlement := self._settlement(entry.intent.id)):
            inner = step.artifact if step else None  # a worker's other calls stand, whatever became of this one
            return settled_step(settlement).model_copy(update={"call": entry.intent.call, "artifact": inner})
        return step

    def standing(self, entry: Entry) -> Standing:
        if step := self.outcome(entry):
            return step.outcome
        if self._journal.call(entry.key) is not None:
            return "paused"
        return "running" if entry.running else "in_doubt"

    def was_made(self, entry: Entry) -> bool:
        step = self.outcome(entry)
        return step is not None and was_made(step)

    def is_in_doubt(self, identity: str) -> bool:
        candidates = self._maybe_in_doubt.get(identity, set())
        for entry in list(candidates):
            standing = self.standing(entry)
            if standing == "in_doubt" and not entry.intent.waived:
                return True
            if standing != "running":
                candidates.discard(entry)  # so that a thousand identical calls are not each compared with all
        return False

    def report(self, shown: Collection[str] | None = None) -> list[Effect]:
        """Every call that began. `shown` are the attempts whose results are part of the run's."""
        entries, effects = list(self), []
        reused_after = self._last_calls_before_reuses(entries)
        for entry in entries:
            intent, standing, step = entry.intent, self.standing(entry), self.outcome(entry)
            if standing == "paused" or not self._has_begun(entry):
                continue
            latest = entry.latest.intent
            effect = Effect(
                id=intent.id,
                subtask=latest.subtask,
                call=intent.call,
                outcome=standing,
                observation=step.observation if step else None,
                artifact=step.artifact if step else None,
                superseded=shown is not None and latest.attempt not in shown,
                waived=intent.waived,
                attempt=latest.attempt,
                identity=intent.identity,
                line=latest.line,
                step=latest.step,
                reused_after=reused_after.get(entry.latest, intent.reused_after),
                instead_of=latest.instead_of,
            )
            effects.append(effect)
        return effects

    def _has_begun(self, entry: Entry) -> bool:
        """Not if an earlier call stood in for it, in this run or in one around it."""
        if entry.intent.reuses is not None:
            return False
        if step := self.outcome(entry):
            return not step.reused
        standing = self.standing(entry)
        return not (standing == "paused" or (standing == "running" and entry.is_tentative))

    def _last_calls_before_reuses(self, entries: list[Entry]) -> dict[Entry, str]:
        """For each entry that reuses another, the id of the last call to begin before it."""
        found, last = {}, ""
        for entry in entries:
            if entry.intent.reuses is not None:
                found[entry] = last
            elif self._has_begun(entry):
                last = entry.intent.id
        return found


def settled_step(settlement: Settlement) -> Step:
    if not settlement.made:
        return Step(outcome="error", observation="A person has found that this call did not take effect.")
    if settlement.result is None:
        return Step(observation="A person has found that this call took effect.")
    return Step(observation=settlement.result)
