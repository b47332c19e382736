"""The worker's side of one subtask: a run of its own, whose gate and budget defer to the coordinator."""

from itertools import count
from typing import TYPE_CHECKING, Any
from weakref import WeakKeyDictionary

from langgraph.runtime import Runtime
from temporalio.converter import DataConverter

from planner_agent.errors import PlannerError, SetupError
from planner_agent.events import is_event
from planner_agent.limits import Limits
from planner_agent.results import Call, Status, SubtaskResult
from planner_agent.runtime import pregel
from planner_agent.runtime.budget import Budget, Hold, OverBudget
from planner_agent.runtime.codec import Packer
from planner_agent.runtime.effects import Gate, Parked
from planner_agent.runtime.io import IO, Signal, Stopped, drive
from planner_agent.runtime.journal import Journal, Key
from planner_agent.runtime.run import Run, Site
from planner_agent.scheduling.messages import Finished
from planner_agent.temporal import messages as m
from planner_agent.temporal.log import Log, TooLarge
from planner_agent.temporal.saving import LogSaver, shared_saver

if TYPE_CHECKING:
    from planner_agent.agent import PlannerAgent

PATIENCE = 300
"""Seconds without a reply after which a worker frees its slot. A coordinator starts the subtask again."""


def unsendable(value: Any) -> str | None:
    packer = Packer()
    packer.pack(value)
    if not packer.lossy:
        return None
    return f"is or holds an object that cannot be sent to another process ({type(value).__name__})."


class Link(Signal):
    """One try's end of the log."""

    def __init__(self, converter: DataConverter, number: int) -> None:
        super().__init__()
        self.log, self.io = Log(converter, number, self._hear), IO(None)
        self.saved: list[m.Saved] = []
        """By earlier tries."""
        self.caught_up = number == 1
        self._number = number
        self._replies: dict[str, m.Reply] = {}

    def _hear(self, speaker: int, message: m.Message) -> None:
        match message:
            case m.Reply(id):
                self._replies.setdefault(id, message)
            case m.Saved() if not self.caught_up:
                self.saved.append(message)
            case m.Began() if speaker == self._number:
                self.caught_up = True
            case m.Began() if speaker > self._number:
                self.io.stop()
            case m.Cancelled() | m.Closed() | m.Ended():
                self.io.stop()
        self.notify()

    async def ask(self, io: IO, ask: m.Ask) -> Any:
        self.log.say(ask)
        try:
            if not await io.until(lambda: ask.id in self._replies, self, PATIENCE):
                self.io.stop()
                raise Stopped
        except BaseException:
            self.log.say(m.Withdrawn(ask.id))
            raise
        reply = self._replies[ask.id]
        if reply.parked:
            raise Parked
        if reply.over_budget:
            raise OverBudget(reply.over_budget)
        return reply.value


class _Alarms(set[str]):
    def __init__(self, log: Log) -> None:
        self._log = log

    def add(self, key: str) -> None:
        super().add(key)
        self._log.say(m.Alarmed())


class RemoteGate(Gate):
    def __init__(self, link: Link) -> None:
        super().__init__()
        self._link, self.alarms = link, _Alarms(link.log)

    async def ask(self, site: Site, key: Key, call: Call, repeatable: bool) -> Any:
        return await self._link.ask(site.io, m.AskEffect(_whole(site, key), call, repeatable))

    async def tell(self, site: Site, key: Key) -> None:
        record = site.run.journal.records.get(("call", *key))
        await self._link.log.deliver(site.io.loop, m.Outcome(_whole(site, key), record))


def _whole(site: Site, key: Key) -> Key:
    """The coordinator's ledger also holds the calls of agents that are nested in the subtask."""
    return ("within", site.run.id, *key) if site.run.parent else key


class RemoteBudget(Budget):
    def __init__(self, chain: list[Limits], link: Link) -> None:
        super().__init__(chain[-1], None)
        self._link = link
        self._sized = any(Budget(limits, None).metered for limits in chain)
        self._granted: WeakKeyDictionary[Hold, tuple[int, int]] = WeakKeyDictionary()
        self._numbers = count()

    def reserve(self, hold: Hold, output_tokens: int, may_wait: bool) -> bool:
        number, granted = self._granted.get(hold) or (next(self._numbers), 0)
        if granted and (output_tokens <= granted or not self._sized):
            return True
        wanted = max(output_tokens, granted * 5 // 4)  # or a long reply would ask at every few tokens
        self._granted[hold] = number, granted
        ask = m.AskBudget(number, hold.model, hold.input_tokens, wanted, may_wait)
        if not drive(self._link.ask(self._link.io, ask)):
            self.changed.notify()  # so that it asks again
            return False
        self._granted[hold] = number, wanted
        return True

    def release(self, hold: Hold, spent: tuple[float, float, float]) -> None:
        if held := self._granted.pop(hold, None):
            self._link.log.say(m.Spent(held[0], spent))


async def attempt(agent: "PlannerAgent", link: Link, order: m.Order) -> None:
    """Run the subtask to wherever it stops, and say how it ended."""

    def ending(status: Status, error: str | None = None, fault: str | None = None) -> m.Ended:
        result = SubtaskResult(id=order.job.id, status=status, error=error)
        return m.Ended(Finished(order.key, result, mendable=False), fault)

    link.log.say(m.Began())
    try:
        await link.io.until(lambda: link.caught_up, link)
        if faults := agent.team.faults_in(order.job.subtask):
            raise SetupError(f"It serves another agent, or another version of it: {faults[0]}")
        finished = await agent.team.run(await _enter(agent, link, order), order.job)
        why = unsendable(finished.result.value)
        ended = ending("failed", f"The output {why}") if why else m.Ended(finished)
        await link.log.deliver(None, ended)
    except TooLarge as error:
        await link.log.deliver(None, ending("failed", str(error)))
    except Stopped:
        await link.log.deliver(None, ending("pending"))
    except PlannerError as error:
        await link.log.deliver(None, ending("pending", fault=str(error)))


async def _enter(agent: "PlannerAgent", link: Link, order: m.Order) -> Site:
    """The subtask's place in a run that holds only its own records."""
    io, log = link.io, link.log
    saver = await shared_saver(io, agent.checkpointer, order) or LogSaver(log, [*order.saved, *link.saved])
    journal = await Journal.open(io, saver, order.thread, f"{order.run}.{order.key}")
    for id, answer in order.answers.items():
        journal.keep(("answer", id), answer)
    run = Run(order.run, order.limits[0], journal, None)
    run.gate, run.budget = RemoteGate(link), RemoteBudget(order.limits, link)
    for limits in reversed(order.limits[:-1]):
        run.budget = Budget(limits, run.budget)

    def stream(chunk: Any) -> None:
        if ours := is_event(chunk):
            chunk.setdefault("step", m.new_id())  # saved with the event, so that it can be told from others
        log.say(m.Streamed(chunk, ours))

    runtime = Runtime(context=order.context, store=agent.store, stream_writer=stream)
    config = pregel.detached_config(saver, order.thread, runtime, agent.cache if order.may_cache else None)
    config = pregel.subtask_config(config, order.job.id, order.key)
    site = Site(io, config, run, order.job.id, order.key, outer=IO(None))
    # A worker may have died between saving these and saying them.
    for event in journal.events:
        stream(event)
    for kind, *key in list(journal.records):
        if kind == "intent" and key[0] == order.key:
            await run.gate.tell(site, tuple(key))
    return site
