"""A run while it is alive, and the place in it from which a call is made."""

from dataclasses import dataclass
from time import monotonic
from typing import Any, cast

from langchain_core.runnables import RunnableConfig
from langgraph.cache.base import BaseCache
from langgraph.runtime import Runtime
from langgraph.types import Interrupt

from planner_agent.errors import SetupError
from planner_agent.events import Event
from planner_agent.limits import MAX_AGENT_NESTING, Limits
from planner_agent.runtime import pregel
from planner_agent.runtime.budget import Budget
from planner_agent.runtime.codec import Packer, digest, unpack
from planner_agent.runtime.effects import Gate, Ledger
from planner_agent.runtime.io import IO
from planner_agent.runtime.journal import Journal


class Paused(Exception):
    """The work needs a person's answer. It goes on from its records once there is one."""

    def __init__(self, *questions: Interrupt) -> None:
        super().__init__()
        self.questions = list(questions)


class Run:
    """Everything here is rebuilt from the journal on resume; nothing here is put in a checkpoint."""

    def __init__(self, id: str, limits: Limits, journal: Journal, parent: "Site | None") -> None:
        self.id, self.limits, self.journal, self.parent = id, limits, journal, parent
        self.budget: Budget = Budget(limits, parent.run.budget if parent else None, journal.events)
        if len(self.budget.chain) > MAX_AGENT_NESTING:
            raise SetupError(f"Agents are nested more than {MAX_AGENT_NESTING} deep. Does one call itself?")
        self.gate = Gate()
        self.ledger = Ledger(journal)
        self.unreachable: set[int] = set()
        """Models that have used up their retries, so that later calls fail at once."""
        self.told: set[object] = {event.get("step") for event in journal.events}
        self.progress: Any = None
        """The scheduler's state, which belongs to the layer above."""
        self.nested: dict[str, Journal] = {}
        self._zero = monotonic() - max((event["at"] for event in journal.events), default=0)

    @classmethod
    async def open(cls, io: IO, config: RunnableConfig, id: str, limits: Limits) -> "Run":
        parent: Site | None = pregel.configurable(config).get(pregel.PARENT)
        saver = pregel.saver(config)
        journal = await Journal.open(io, saver, pregel.configurable(config).get("thread_id"), id)
        if parent and not saver:  # a nested run that was parked must find its records again
            journal = parent.run.nested.setdefault(id, journal)
        return cls(id, limits, journal, parent)

    @property
    def clock(self) -> float:
        return monotonic() - self._zero

    def time_left(self, last: bool = False) -> float:
        """Only the call that writes the answer (`last`) may use the final tenth, of at most 30 seconds."""
        limit = self.limits.run_timeout
        return limit - (0 if last else min(limit / 10, 30)) - self.clock

    @property
    def out_of_time(self) -> str:
        return f"The limit run_timeout={self.limits.run_timeout:g} was reached."

    def answered(self, question: Interrupt) -> bool:
        return ("answer", question.id) in self.journal.records

    def answer(self, question: Interrupt) -> Any:
        """The person's answer. Raises `Paused` until there is one."""
        if not self.answered(question):
            raise Paused(question)
        return self.journal.records["answer", question.id]


@dataclass(frozen=True)
class Site:
    """Where in a run some work takes place. Model and tool calls are made from one."""

    io: IO
    config: RunnableConfig
    run: Run
    subtask: str | None = None
    key: str = ""
    """Names one attempt at the subtask."""
    outer: IO | None = None
    """The scope around the subtask's. A call with effects outlives a cancelled subtask, but not this."""
    acting: bool = False
    """Whether this is the inside of a call with effects."""

    @property
    def runtime(self) -> Runtime[Any]:
        return pregel.runtime(self.config)

    @property
    def lineage(self) -> list["Site"]:
        """This site, and the calls in other runs that it is nested in, from the inside out."""
        return [self, *(self.run.parent.lineage if self.run.parent else ())]

    def emit(self, type: str, **fields: Any) -> None:
        self._send({"type": type, "at": self.run.clock, "subtask": self.subtask, **fields})

    def emit_once(self, step: str, type: str, **fields: Any) -> None:
        """For a step of a subtask, which is gone over again each time the subtask resumes."""
        if (step := f"{digest(self.key)[:12]}.{step}") not in self.run.told:
            self.run.told.add(step)
            self.emit(type, step=step, **fields)

    def _send(self, event: dict[str, Any]) -> None:
        kept = event["type"] != "answer_token"
        if kept:
            self.run.journal.events.append(cast(Event, event))
        if not (parent := self.run.parent):
            self.runtime.stream_writer(event)
        elif kept:
            within = [parent.subtask or "", *event.get("within", ())]
            parent._send({**event, "at": parent.run.clock, "within": within})

    def cache_entry(self, *what: Any) -> "CacheEntry | None":
        """The place for one call in the agent's cache. Each user and context has its own."""
        if (cache := pregel.cache(self.config)) is None:
            return None
        packer = Packer(share=False)
        key = digest(self.runtime.context, pregel.identity(self.config), *what, packer=packer)
        # An object that cannot be read cannot be told from another user's.
        return None if packer.lossy else CacheEntry(self.io, cache, key)


@dataclass(frozen=True)
class CacheEntry:
    io: IO
    cache: BaseCache[Any]
    key: str

    async def get(self) -> Any:
        found = await self.io.call(self.cache.get, self.cache.aget, [(("planner_agent",), self.key)])
        return next((unpack(value) for value in found.values()), None)

    async def set(self, value: Any) -> None:
        packer = Packer()
        packed = packer.pack(value)
        if not packer.lossy:
            await self.io.call(self.cache.set, self.cache.aset, {(("planner_agent",), self.key): (packed, None)})
