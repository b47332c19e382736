"""Write-once records of a run, each saved before it takes effect.

A record is found by its key, never by the order of calls, so a resumed run cannot mix two up. With a
checkpointer, the journal is one checkpoint in a namespace of its own, and each record a pending write on it:
saving costs one insert, and loading one read. A record's large values go on the journal's shelf first, where each
is stored once.

Keys are a stored format, and no other file spells one out.
"""

import threading
from collections import Counter
from collections.abc import Iterator
from math import inf
from typing import Any, cast
from uuid import UUID

from langchain_core.runnables import RunnableConfig
from langgraph.checkpoint.base import BaseCheckpointSaver, empty_checkpoint
from langgraph.types import Interrupt

from planner_agent.concurrency.scope import Scope
from planner_agent.errors import SetupError
from planner_agent.events import Event
from planner_agent.facts import Fact, Steered
from planner_agent.plan import Plan
from planner_agent.results import Effect, Step
from planner_agent.storage.codec import digest, pack, unpack
from planner_agent.storage.moved import unknown_data
from planner_agent.storage.pieces import Cutter
from planner_agent.storage.records import (
    Acted,
    CallRecord,
    Closed,
    Intent,
    Key,
    PastTurn,
    Round,
    SavedReply,
    Settlement,
)
from planner_agent.storage.shelf import Shelf, Shelved

FORMAT = 2
_KINDS = {"reply", "intent", "call", "answer", "resumed", "facts", "given", "learned", "round", "coordinator", "events"}
_KINDS |= {"acted", "summary", "settled", "steered"}  # in the journal of a whole thread
_KINDS |= {"results", "past", "update", "steer"}
_LARGE = 4096  # bytes from which a value is worth a second insert


class Journal:
    def __init__(self, name: str = "", saver: BaseCheckpointSaver[Any] | None = None, thread: object = None) -> None:
        self.name = name
        self.events: list[Event] = []
        self.resumed = False
        """Whether it was loaded from a checkpointer."""
        self.size = 0
        """How many records the checkpointer holds."""
        self.outer: Journal | None = None
        """For a sub-plan, the journal of the plan around it, which has copies of its events."""
        self._saver, self._thread = saver, str(thread)
        self._address: RunnableConfig | None = None  # of its checkpoint, once that exists
        self._shelf = Shelf(saver, self._thread, name) if saver else None
        self._records: dict[Key, Any] = {}
        self._counts: Counter[Key] = Counter()  # of the records under each first two parts of a key
        self._next_number = self._saved_events = 0
        self._lock = threading.Lock()

    @classmethod
    async def open(cls, scope: Scope, saver: BaseCheckpointSaver[Any] | None, thread: object, name: str) -> "Journal":
        """Load the journal of this name, or begin it. Without a checkpointer it lives in memory."""
        journal = cls(name, saver, thread)
        journal._load(await journal._read(scope))
        return journal

    @classmethod
    async def read(cls, scope: Scope, saver: BaseCheckpointSaver[Any], thread: object, name: str) -> "Journal":
        """A copy in memory, for who does not hold the thread. Nothing that is saved in it reaches the checkpointer."""
        journal = await cls.open(scope, saver, thread, name)
        journal._saver = None
        return journal

    async def branch(self, scope: Scope, name: str, size: int) -> "Journal | None":
        """Another journal that begins with this one's first `size` records. None if their order was not saved."""
        writes = (await self._read(scope))[:size]
        if not size or any("number" not in write for write in writes):
            return None
        branch = await Journal.open(scope, self._saver, self._thread, name)
        for write in writes:
            if tuple(write["key"]) not in branch._records:  # a crash may have left it half copied
                branch.events += write["events"]
                await branch._save(scope, tuple(write["key"]), write["value"])
        branch.resumed = True
        return branch

    # Model replies. The speaker is a role and the subtask that it works on.

    def reply(self, speaker: str, key: Key) -> SavedReply | None:
        return self._records.get(("reply", speaker, *key))

    def replies(self) -> list[SavedReply]:
        return [record for key, record in list(self._records.items()) if key[0] == "reply"]

    def count_replies(self, speaker: str) -> int:
        return self._counts["reply", speaker]

    async def save_reply(self, scope: Scope, speaker: str, key: Key, reply: SavedReply) -> None:
        await self._save(scope, ("reply", speaker, *key), reply)

    def remember_reply(self, speaker: str, key: Key, reply: SavedReply) -> None:
        """Keep it in this process only."""
        self._remember(("reply", speaker, *key), reply)

    # Calls of foreign code. Intents belong to the ledger.

    def intents(self) -> Iterator[tuple[Key, Intent]]:
        return ((key[1:], intent) for key, intent in list(self._records.items()) if key[0] == "intent")

    async def save_intent(self, scope: Scope, key: Key, intent: Intent) -> None:
        await self._save(scope, ("intent", *key), intent)

    def call(self, key: Key) -> CallRecord | None:
        return self._records.get(("call", *key))

    async def save_call(self, scope: Scope, key: Key, record: CallRecord) -> None:
        await self._save(scope, ("call", *key), record)

    def steps(self) -> list[Step]:
        """The outcome of every call."""
        return [record for key, record in list(self._records.items()) if key[0] == "call" and isinstance(record, Step)]

    def has_begun(self, place: Key) -> bool:
        """Whether the call at this place has an intent or a record."""
        return any((kind, *place, 0) in self._records for kind in ("intent", "call"))

    # Updates to the user's state keys, in the order in which they were applied.

    def updates(self) -> list[dict[str, Any]]:
        return [record for key, record in list(self._records.items()) if key[0] == "update"]

    def has_update(self, key: Key) -> bool:
        return ("update", *key) in self._records

    async def save_update(self, scope: Scope, key: Key, update: dict[str, Any]) -> None:
        await self._save(scope, ("update", *key), update)

    # A person's answers, by the id of the question.

    def has_answer(self, question: str) -> bool:
        return ("answer", question) in self._records

    def answer(self, question: str) -> Any:
        return self._records["answer", question]

    def answers(self) -> list[Any]:
        return [record for key, record in list(self._records.items()) if key[0] == "answer"]

    async def save_answer(self, scope: Scope, question: str, answer: Any) -> None:
        await self._save(scope, ("answer", question), answer)

    def remember_answer(self, question: str, answer: Any) -> None:
        """Keep it in this process only."""
        self._remember(("answer", question), answer)

    def resumed_with(self, key: Key) -> dict[str, Any] | None:
        """The answers with which the call that paused at this key went on."""
        return self._records.get(("resumed", *key))

    async def save_resumed_with(self, scope: Scope, key: Key, answers: dict[str, Any]) -> None:
        await self._save(scope, ("resumed", *key), answers)

    # The scheduler's facts, in numbered batches.

    def facts(self, batch: int) -> list[Fact] | None:
        return self._records.get(("facts", batch))

    async def save_facts(self, scope: Scope, batch: int, facts: list[Fact]) -> None:
        await self._save(scope, ("facts", batch), facts)

    # Planning.

    def given_plan(self) -> Plan | None:
        """The plan that came with the input, if it was put up for review."""
        return self._records.get(("given",))

    async def save_given_plan(self, scope: Scope, plan: Plan) -> None:
        await self._save(scope, ("given",), plan)

    def has_learned(self, round: int) -> bool:
        """Whether the preferences that the planner quoted in this round of review are in the memory."""
        return ("learned", round) in self._records

    async def save_learned(self, scope: Scope, round: int) -> None:
        await self._save(scope, ("learned", round), True)

    # Attempts that run in another process.

    def rounds(self, attempt: str) -> list[Round]:
        return [cast(Round, self._records["round", attempt, n]) for n in range(self._counts["round", attempt])]

    async def save_round(self, scope: Scope, attempt: str, round: Round) -> None:
        await self._save(scope, ("round", attempt, self._counts["round", attempt]), round)

    def has_mark(self) -> bool:
        """Whether the coordinator has marked this checkpointer as its own."""
        return ("coordinator",) in self._records

    async def save_mark(self, scope: Scope) -> None:
        await self._save(scope, ("coordinator",), True)

    def remember_mark(self) -> None:
        """Keep it in this process only."""
        self._remember(("coordinator",), True)

    def paused_calls(self) -> Iterator[Interrupt[Any]]:
        """The questions that came out of foreign code or another process."""
        for key, record in self._records.items():
            if key[0] == "round":
                yield from record.questions
            elif key[0] == "call" and isinstance(record, list):
                yield from record

    # The journal of a whole thread: which of its runs have acted, what they did, and what a person has settled.

    def acted(self) -> list[Acted]:
        return [record for key, record in self._records.items() if key[0] == "acted"]

    async def save_acted(self, scope: Scope, acted: Acted) -> None:
        await self._save(scope, ("acted", acted.journal, acted.session), acted)

    def summary(self, acted: Acted) -> list[Effect] | None:
        return self._records.get(("summary", acted.journal, acted.session))

    async def save_summary(self, scope: Scope, acted: Acted, effects: list[Effect]) -> None:
        await self._save(scope, ("summary", acted.journal, acted.session), effects)

    def settlement(self, effect: str) -> Settlement | None:
        return self._records.get(("settled", effect))

    async def save_settlement(self, scope: Scope, effect: str, settlement: Settlement) -> None:
        await self._save(scope, ("settled", effect), settlement)

    def steered(self) -> list[str]:
        """The runs that a person has steered."""
        return [str(key[1]) for key in self._records if key[0] == "steered"]

    async def save_steered(self, scope: Scope, run: str) -> None:
        await self._save(scope, ("steered", run), True)

    # A run's log of steers, which is a small journal of its own.

    def steers(self) -> list[Steered | Closed]:
        return [self._records["steer", place] for place in range(len(self._records))]

    async def save_steer(self, scope: Scope, place: int, entry: Steered | Closed) -> None:
        """The checkpointer keeps the first entry that is saved for a place. Open the journal again to see which."""
        await self._save(scope, ("steer", place), entry)

    # A finished turn: its results by name, and in a small journal of its own, what later turns are told of them.

    def results(self) -> dict[str, Any]:
        return dict(self._records.get(("results",), {}))

    async def save_results(self, scope: Scope, values: dict[str, Any]) -> None:
        await self._save(scope, ("results",), values)

    def past_turn(self) -> PastTurn | None:
        return self._records.get(("past",))

    async def save_past_turn(self, scope: Scope, turn: PastTurn) -> None:
        await self._save(scope, ("past",), turn)

    # Events travel with the next record that is saved.

    async def flush(self, scope: Scope, before: float = inf) -> None:
        """Save the events that no record has carried, if the first of them came `before` this time."""
        unsaved = self.events[self._saved_events :] if self._saver else []
        if unsaved and unsaved[0]["at"] < before:
            await self._save(scope, ("events", self.events[-1]["at"].hex()), None)

    @property
    def _place(self) -> RunnableConfig:
        return {"configurable": {"thread_id": self._thread, "checkpoint_ns": f"journal:{self.name}"}}

    async def _read(self, scope: Scope) -> list[dict[str, Any]]:
        """The saved writes, in the order in which they were made."""
        saver = self._saver
        if not (saver and (saved := await scope.call(saver.get_tuple, saver.aget_tuple, self._place))):
            return []
        if saved.checkpoint["channel_values"].get("format", FORMAT) > FORMAT:
            raise SetupError("A newer planner-agent saved this run. Upgrade to resume it.")
        self._address, self.resumed = saved.config, True
        writes = [unpack(write[2]) for write in saved.pending_writes or ()]
        if shelved := [write for write in writes if type(write["value"]) is Shelved]:
            assert self._shelf
            pieces = await self._shelf.load(scope)
            for write in shelved:
                write["value"] = pieces.join(write["value"].piece)
        return sorted(writes, key=lambda write: (write.get("number", -1), write["at"]))  # format 1 has no numbers

    def _load(self, writes: list[dict[str, Any]]) -> None:
        for write in writes:
            if write["key"][0] not in _KINDS:
                raise unknown_data(f"a record of the kind {write['key'][0]!r}")
            self._remember(tuple(write["key"]), write["value"])
            self.events += write["events"]
            self._next_number = write.get("number", -1) + 1
        self.size, self._saved_events = len(writes), len(self.events)

    def _remember(self, key: Key, value: object) -> None:
        self._records[key] = value
        self._counts[key[:2]] += 1

    async def _save(self, scope: Scope, key: Key, value: object) -> None:
        if saver := self._saver:
            address = self._address or await self._create(scope, saver)
            packed = await self._pack(scope, value)
            with self._lock:
                events, number = self.events[self._saved_events :], self._next_number
                self._saved_events += len(events)
                self._next_number += 1
            at = events[0]["at"] if events else 0
            write = pack({"key": list(key), "events": events, "at": at, "number": number}) | {"value": packed}
            name = str(UUID(digest(*key)))
            await scope.transact(saver.put_writes, saver.aput_writes, address, [("record", write)], name)
            with self._lock:
                if key not in self._records:
                    self.size += 1
            if self.outer and any(event["type"] == "model_called" for event in events):
                # A resumed run counts what it has spent from its own events.
                await self.outer._save(scope, ("events", self.name, number), None)
        self._remember(key, value)

    async def _pack(self, scope: Scope, value: object) -> Any:
        """The value as it is stored, or if it is large, a reference to it once it has been saved."""
        cutter = Cutter(_LARGE)
        packed = cutter.pack(value)
        if not cutter.pieces:
            return packed
        assert self._shelf
        shelved = Shelved(self._shelf.name, cutter.add(packed))
        await self._shelf.save(scope, cutter.pieces)
        return pack(shelved)

    async def _create(self, scope: Scope, saver: BaseCheckpointSaver[Any]) -> RunnableConfig:
        checkpoint = empty_checkpoint()
        checkpoint["id"] = str(UUID(digest(self.name)))  # fixed, so that creating it twice does no harm
        versions = {"format": saver.get_next_version(None, None)}
        checkpoint["channel_values"], checkpoint["channel_versions"] = {"format": FORMAT}, versions
        metadata = {"source": "update", "step": -1, "parents": {}}
        address = await scope.transact(saver.put, saver.aput, self._place, checkpoint, metadata, versions)
        self._address = address
        return address
