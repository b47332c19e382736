"""The worker's side of one subtask: a run of its own, whose gate and budget defer to the coordinator."""

from itertools import count
from typing import Any
from weakref import WeakKeyDictionary

from langgraph.runtime import Runtime
from temporalio.converter import DataConverter

from planner_agent.agent import PlannerAgent
from planner_agent.compat.config import detached_config, with_entries
from planner_agent.concurrency.scope import Scope, Signal, Stopped, drive
from planner_agent.errors import PlannerError, SetupError
from planner_agent.events import is_event
from planner_agent.facts import Finished
from planner_agent.limits import Limits
from planner_agent.results import Status, SubtaskResult
from planner_agent.runtime.budget import Amount, Budget, Hold, OverBudget
from planner_agent.runtime.config import CACHE
from planner_agent.runtime.effects import EffectRequest, Parked
from planner_agent.runtime.run import CallContext
from planner_agent.storage.codec import Packer
from planner_agent.storage.journal import Journal
from planner_agent.storage.records import CallRecord, Key, Saved
from planner_agent.temporal import messages as m
from planner_agent.temporal.log import Log, TooLarge
from planner_agent.temporal.saving import LogSaver, shared_saver
from planner_agent.workers.executor import LocalExecutor
from planner_agent.workers.remote import remote_context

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
        self.log, self.scope = Log(converter, number, self._hear), Scope(None)
        self.saved: list[Saved] = []
        """By earlier tries."""
        self.caught_up = number == 1
        self._number = number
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

    async def ask(self, scope: Scope, ask: m.Ask) -> Any:
        self.log.say(ask)
        try:
            if not await scope.until(lambda: ask.id in self._replies, self, PATIENCE):
                self.scope.stop()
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


class LogCoordinator:
    """The `Coordinator` port, over the workflow's log."""

    def __init__(self, link: Link, limits: list[Limits]) -> None:
        self._link = link
        self._metered = any(Budget(each).metered for each in limits)
        # For each hold, its number in the log and the output tokens that it has been granted.
        self._granted: WeakKeyDictionary[Hold, tuple[int, int]] = WeakKeyDictionary()
        self._numbers = count()

    async def admit(self, scope: Scope, key: Key, request: EffectRequest) -> CallRecord | None:
        ask = m.AskEffect(key, request.call, request.identity, request.step, request.decision)
        record: CallRecord | None = await self._link.ask(scope, ask)
        return record

    async def finish(self, scope: Scope, key: Key, record: CallRecord | None) -> None:
        await self._link.log.deliver(scope.loop, m.Outcome(key, record))

    def raise_alarm(self) -> None:
        self._link.log.say(m.Alarmed())

    def reserve(self, hold: Hold, output_tokens: int, may_wait: bool) -> bool:
        number, granted = self._granted.get(hold) or (next(self._numbers), 0)
        if granted and (output_tokens <= granted or not self._metered):
            return True
        wanted = max(output_tokens, granted * 5 // 4)  # or a long reply would ask at every few tokens
        self._granted[hold] = number, granted
        ask = m.AskBudget(number, hold.model, hold.input_tokens, wanted, may_wait)
        if not drive(self._link.ask(self._link.scope, ask)):
            return False
        self._granted[hold] = number, wanted
        return True

    def release(self, hold: Hold, spent: Amount) -> None:
        if held := self._granted.pop(hold, None):
            self._link.log.say(m.Spent(held[0], spent))


async def attempt(agent: PlannerAgent, link: Link, order: m.Order) -> None:
    """Run the subtask to wherever it stops, and say how it ended."""

    def ending(status: Status, error: str | None = None, fault: str | None = None) -> m.Ended:
        result = SubtaskResult(id=order.input.id, status=status, error=error)
        return m.Ended(Finished(order.key, result, mendable=False), fault)

    link.log.say(m.Began())
    try:
        await link.scope.until(lambda: link.caught_up, link)
        if faults := agent.registry.faults_in(order.input.subtask):
            raise SetupError(f"It serves another agent, or another version of it: {faults[0]}")
        finished = await LocalExecutor(agent.registry).run(await _enter(agent, link, order), order.input)
        why = unsendable(finished.result.value)
        ended = ending("failed", f"The output {why}") if why else m.Ended(finished)
        await link.log.deliver(None, ended)
    except TooLarge as error:
        await link.log.deliver(None, ending("failed", str(error)))
    except Stopped:
        await link.log.deliver(None, ending("pending"))
    except PlannerError as error:
        await link.log.deliver(None, ending("pending", fault=str(error)))


async def _enter(agent: PlannerAgent, link: Link, order: m.Order) -> CallContext:
    scope, log = link.scope, link.log
    saver = await shared_saver(scope, agent.checkpointer, order) or LogSaver(log, [*order.saved, *link.saved])
    journal = await Journal.open(scope, saver, order.thread, f"{order.run}.{order.key}")
    for id, answer in order.answers.items():
        journal.remember_answer(id, answer)

    def stream(chunk: Any) -> None:
        if ours := is_event(chunk):
            chunk.setdefault("step", m.new_id())  # saved with the event, so that it can be told from others
        log.say(m.Streamed(chunk, ours))

    runtime = Runtime(context=order.context, store=agent.store, stream_writer=stream)
    config = detached_config(saver, order.thread, runtime)
    config = with_entries(config, {CACHE: agent.cache if order.may_cache else None})
    coordinator = LogCoordinator(link, order.limits)
    ctx = remote_context(
        scope,
        config,
        coordinator,
        journal,
        run_id=order.run,
        limits=order.limits,
        subtask=order.input.id,
        attempt=order.key,
        approvers=agent.registry.approvers(order.input.subtask),
    )
    # A worker may have died between saving these and saying them.
    for event in journal.events:
        stream(event)
    await ctx.run.effects.repeat_outcomes(scope, order.key)
    return ctx
