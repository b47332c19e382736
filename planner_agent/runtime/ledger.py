"""The ledger of one run's calls with effects. Only `effects.py` uses it."""

from collections import defaultdict
from collections.abc import Collection
from typing import Literal

from planner_agent.concurrency.scope import Scope
from planner_agent.results import Call, Outcome, Step, owner_of
from planner_agent.storage.codec import digest
from planner_agent.storage.journal import Journal
from planner_agent.storage.records import Intent, Key

Standing = Outcome | Literal["running", "paused"]
EARLIER_RUN = "earlier"
"""In place of an attempt's key, for a call that a `rerun` has inherited."""


class Ledger:
    """An intent is saved before each call, and its outcome after it under the same key."""

    def __init__(self, journal: Journal) -> None:
        self._journal = journal
        self._intents: dict[Key, Intent] = {}
        self._by_call: dict[str, list[Key]] = defaultdict(list)
        self._running: set[Key] = set()
        for key, intent in journal.intents():
            self._index(key, intent)

    def __bool__(self) -> bool:
        return bool(self._intents)

    def intent(self, key: Key) -> Intent | None:
        return self._intents.get(key)

    def entries(self) -> list[tuple[Key, Intent, Standing]]:
        return [(key, intent, self._standing(key)) for key, intent in list(self._intents.items())]

    async def begin(self, scope: Scope, key: Key, intent: Intent) -> None:
        self._running.add(key)
        await self._journal.save_intent(scope, key, intent)
        self._index(key, intent)

    def end(self, key: Key) -> None:
        """The call is no longer under way. Unless it has an outcome by now, it is in doubt."""
        self._running.discard(key)

    async def add(self, scope: Scope, key: Key, intent: Intent, outcome: Step) -> None:
        """Enter a call that was made elsewhere. The outcome is saved first, so that no crash leaves it in doubt."""
        await self._journal.save_call(scope, key, outcome)
        await self._journal.save_intent(scope, key, intent)
        self._index(key, intent)

    def is_in_doubt(self, call: Call) -> bool:
        return any(self._standing(key) == "in_doubt" for key in self._by_call.get(digest(call), ()))

    def made_earlier(self, intent: Intent, retired: Collection[str]) -> Key | None:
        """The same call, made or still being made by an earlier attempt at the same subtask."""

        def preceded(other: Intent) -> bool:
            if other.subtask == intent.subtask:
                return other.attempt != intent.attempt
            # An item of a fan-out may have moved in its list. A sibling's call, though, is its own.
            gone = other.attempt == EARLIER_RUN or other.attempt in retired
            return gone and owner_of(other.subtask) == owner_of(intent.subtask)

        for key in reversed(self._by_call.get(digest(intent.call), ())):
            if preceded(self._intents[key]) and self._standing(key) in ("ok", "running"):
                return key
        return None

    def _index(self, key: Key, intent: Intent) -> None:
        self._intents[key] = intent
        self._by_call[digest(intent.call)].append(key)

    def _standing(self, key: Key) -> Standing:
        record = self._journal.call(key)
        if record is None:
            return "running" if key in self._running else "in_doubt"
        return record.outcome if isinstance(record, Step) else "paused"
