"""The worker's side of one subtask: a run of its own, whose gate, rules and budget defer to the coordinator."""

from dataclasses import replace
from typing import Any

from langgraph.checkpoint.base import BaseCheckpointSaver
from langgraph.runtime import Runtime

from planner_agent.compat.config import detached_config, with_entries
from planner_agent.compiled import PlannerAgent
from planner_agent.concurrency.scope import Scope, Stopped
from planner_agent.errors import PlannerError, SetupError
from planner_agent.facts import Finished
from planner_agent.react.input import SubtaskInput
from planner_agent.results import Status, SubtaskResult
from planner_agent.runtime.config import CACHE
from planner_agent.runtime.run import CallContext
from planner_agent.runtime.thread_ledger import ThreadLedger
from planner_agent.storage.journal import Journal
from planner_agent.storage.records import Settlement
from planner_agent.temporal import messages as m
from planner_agent.temporal.approval import LogApprover
from planner_agent.temporal.caching import outdate, world_of
from planner_agent.temporal.grants import is_unknown
from planner_agent.temporal.inputs import on_demand
from planner_agent.temporal.link import Link, LogCoordinator
from planner_agent.temporal.marks import wrongly_read_only
from planner_agent.temporal.saving import LogSaver, shared_saver
from planner_agent.temporal.wire import Unsendable, why_unsendable
from planner_agent.workers.executor import LocalExecutor
from planner_agent.workers.registry import DEFAULT
from planner_agent.workers.remote import remote_context


async def attempt(agent: PlannerAgent, link: Link, order: m.Order) -> None:
    """Run the subtask to wherever it stops, and say how it ended."""

    def ending(status: Status, error: str | None = None, fault: str | None = None) -> m.Ended:
        result = SubtaskResult(id=order.input.id, status=status, error=error)
        return m.Ended(Finished(order.key, result, mendable=False), fault)

    link.log.say(m.Began())
    try:
        await link.scope.until(lambda: link.caught_up, link)
        if order.is_stub:
            order = await link.ask(link.scope, m.AskOrder())
        _check_same_agent(agent, order)
        runner = agent.registry.workers[order.input.subtask.worker or DEFAULT].runner
        # A nested agent keeps its inputs in its state.
        input = on_demand(link, order.input, fetch_all=isinstance(runner, PlannerAgent))
        finished = await LocalExecutor(agent.registry).run(await _enter(agent, link, order, input), input)
        why = why_unsendable(finished.result.value)
        ended = ending("failed", f"The output {why}") if why else m.Ended(finished)
        await link.log.deliver(None, ended)
    except Unsendable as error:
        await link.log.deliver(None, ending("failed", str(error)))
    except Stopped:
        await link.log.deliver(None, ending("pending"))
    except PlannerError as error:
        await link.log.deliver(None, ending("pending", fault=str(error)))


def _check_same_agent(agent: PlannerAgent, order: m.Order) -> None:
    subtask = order.input.subtask
    faults = agent.registry.faults_in(subtask) or [
        f"It marks {path!r} read-only, and the coordinator does not."
        for path in wrongly_read_only(agent.registry, subtask, order.with_effects)
    ]
    if faults:
        raise SetupError(f"It serves another agent, or another version of it: {faults[0]}")


async def _enter(agent: PlannerAgent, link: Link, order: m.Order, input: SubtaskInput) -> CallContext:
    scope, log = link.scope, link.log
    saver = await shared_saver(scope, agent.checkpointer, order) or LogSaver(log, [*order.saved, *link.saved])
    journal = await Journal.open(scope, saver, order.thread, f"{order.run}.{order.key}")
    for id, answer in order.answers.items():
        journal.remember_answer(id, answer)

    async def on_effect(scope: Scope) -> None:
        await outdate(scope, agent.cache, ctx.run)  # also where the subtask may not read from it

    if order.guarded is None:
        approvers = agent.registry.approvers(input.subtask)
    else:
        approvers = (LogApprover(link, order.guarded, input),) if order.guarded else ()
    runtime = Runtime(context=order.context, store=agent.store, stream_writer=link.stream)
    ctx = remote_context(
        scope,
        detached_config(saver, order.thread, runtime),
        LogCoordinator(link, order.limits, on_effect),
        journal,
        run_id=order.run,
        limits=order.limits,
        subtask=input.id,
        attempt=order.key,
        approvers=approvers,
        thread=await _resolve_doubts(link, journal, saver),
    )
    # A worker may have died between saving these and saying them.
    for event in journal.events:
        log.say(m.Streamed(event, is_event=True))
    for key, _ in journal.intents():
        if (record := journal.call(key)) is not None:
            log.say(m.Outcome(key, record))

    if order.may_cache and order.world == await world_of(scope, agent.cache, ctx.run):
        return replace(ctx, config=with_entries(ctx.config, {CACHE: agent.cache}))
    return ctx


async def _resolve_doubts(link: Link, journal: Journal, saver: BaseCheckpointSaver[Any]) -> ThreadLedger:
    """The coordinator may know more than these records: a late outcome, or what a person has settled."""
    settled = ThreadLedger(Journal(), saver, thread=None, place="", beside="")  # in memory only
    doubts = {key: intent for key, intent in journal.intents() if is_unknown(journal.call(key))}
    findings = await link.ask(link.scope, m.AskFindings(list(doubts))) if doubts else []
    for (key, intent), finding in zip(doubts.items(), findings, strict=True):
        if isinstance(finding, Settlement):
            await settled.settle(link.scope, intent.id, finding)
        elif finding is not None and journal.call(key) is None:
            await journal.save_call(link.scope, key, finding)
    return settled
