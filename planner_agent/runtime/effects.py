"""What stands between a call with effects and the world: the gate, and the ledger of what has begun."""

from collections import defaultdict
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from planner_agent.results import Call, InDoubt, Step, owner_of
from planner_agent.runtime.codec import digest
from planner_agent.runtime.io import IO, Signal, Stopped
from planner_agent.runtime.journal import Journal, Key

if TYPE_CHECKING:
    from planner_agent.runtime.run import Site


class Parked(Stopped):
    """The gate will stay shut until the graph has moved on. The subtask goes on from its records later."""


class Gate(Signal):
    """Open only while the plan is whole and saved, and no contradiction is open."""

    def __init__(self) -> None:
        super().__init__()
        self.open = True
        self.parking = False
        self.alarms: set[str] = set()
        """Subtasks that have seen a contradiction which the scheduler has not yet heard of."""

    @property
    def clear(self) -> bool:
        return self.open and not self.alarms

    async def wait(self, io: IO) -> None:
        await io.until(lambda: self.clear or self.parking, self)

    # Where a subtask runs in another process, these two reach the run that it belongs to.

    async def ask(self, site: "Site", key: Key, call: Call, repeatable: bool) -> Any:
        """None if the call may begin, or else the record that stands in for it."""

    async def tell(self, site: "Site", key: Key) -> None:
        """The call is over. Its outcome, if there is one, is in the site's journal."""


@dataclass(frozen=True)
class Intent:
    """Saved before a call with effects begins, so that a resumed run knows that it may have happened."""

    subtask: str
    attempt: str
    call: Call


class Ledger:
    """The calls with effects of one run. The outcome of `("intent", *key)` is the record `("call", *key)`."""

    def __init__(self, journal: Journal) -> None:
        self._journal = journal
        self._begun: dict[str, list[Key]] = defaultdict(list)
        self._live: set[Key] = set()
        self.retired: Collection[str] = ()
        """Attempts that are no longer part of the plan."""
        for key, intent in journal.records.items():
            if key[0] == "intent":
                self._begun[digest(intent.call)].append(key[1:])

    def __bool__(self) -> bool:
        return bool(self._begun)

    async def begin(self, io: IO, key: Key, intent: Intent) -> None:
        self._live.add(key)
        await self._journal.put(io, ("intent", *key), intent)
        self._begun[digest(intent.call)].append(key)

    async def inherit(self, io: IO, made: Sequence[tuple[str, Step]]) -> None:
        """Take on the calls that these subtasks made in an earlier run."""
        for n, (subtask, step) in enumerate(made):
            assert step.call
            await self._journal.put(io, ("call", "earlier", n), step)
            await self.begin(io, ("earlier", n), Intent(subtask, "earlier", step.call))

    def end(self, key: Key) -> None:
        self._live.discard(key)

    def _intent(self, key: Key) -> Intent:
        return self._journal.records["intent", *key]  # type: ignore[no-any-return]

    def _outcome(self, key: Key) -> str:
        record = self._journal.records.get(("call", *key))
        if record is None:
            return "running" if key in self._live else "in_doubt"
        return record.outcome if isinstance(record, Step) else "paused"

    def doubts(self, call: Call) -> bool:
        return any(self._outcome(key) == "in_doubt" for key in self._begun.get(digest(call), ()))

    def contradicted(self) -> set[str]:
        """The attempts in which a call with effects reported a contradiction."""
        return {intent.attempt for intent, outcome in self.all() if outcome == "contradiction"}

    def in_doubt(self) -> list[InDoubt]:
        return [InDoubt(subtask=i.subtask, call=i.call) for i, outcome in self.all() if outcome == "in_doubt"]

    def all(self) -> list[tuple[Intent, str]]:
        return [(self._intent(key), self._outcome(key)) for keys in list(self._begun.values()) for key in keys]

    def earlier(self, intent: Intent) -> list[Key]:
        """The same call, made or still being made by an earlier attempt at the same subtask."""

        def preceded(other: Intent) -> bool:
            if other.subtask == intent.subtask:
                return other.attempt != intent.attempt
            # An item of a fan-out may have moved in its list. A sibling's call, though, is its own.
            gone = other.attempt == "earlier" or other.attempt in self.retired
            return gone and owner_of(other.subtask) == owner_of(intent.subtask)

        return [
            key
            for key in self._begun.get(digest(intent.call), ())
            if preceded(self._intent(key)) and self._outcome(key) in ("ok", "running")
        ]
