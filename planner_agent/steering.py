"""Giving a run a new instruction, from outside it."""

from contextlib import suppress
from uuid import uuid4

from langchain_core.runnables import RunnableConfig
from langgraph.checkpoint.base import BaseCheckpointSaver
from langgraph.graph import END, START

from planner_agent.compat.config import as_current, task_config
from planner_agent.compat.graph import with_private_keys
from planner_agent.compiled import PlannerAgent
from planner_agent.concurrency.scope import Scope, async_scope, drive
from planner_agent.errors import NoRunError, PlanError, PlannerError, SetupError
from planner_agent.facts import Steered
from planner_agent.limits import MAX_STEER_CHARS, MAX_STEERS
from planner_agent.nodes.snapshot import load_unfinished
from planner_agent.plan import Patch, Plan
from planner_agent.plan.lines import with_dependants
from planner_agent.plan.writing import write
from planner_agent.prompts.steering import CHANGE
from planner_agent.roles.given import with_plans_opened
from planner_agent.runtime.config import thread_of
from planner_agent.runtime.graph import refuse_to_block
from planner_agent.runtime.run import saved_run_id
from planner_agent.runtime.steers import Steers
from planner_agent.runtime.thread_ledger import ThreadLedger
from planner_agent.storage.codec import lost_in, pack, unpack
from planner_agent.storage.savers import underlying
from planner_agent.text import preview, storable


def steer(agent: PlannerAgent, config: RunnableConfig, message: str | Patch) -> None:
    """Give the thread's run a new instruction for the re-planner, or a change of its plan.

    The run may be under way in any thread or process, paused or dead. When this returns the steer is saved, and no
    further call with effects begins until the run has dealt with it. If this raises, nothing has changed:
    `NoRunError` says that there is no such run, and `PlanError` that the patch does not fit its plan.
    """
    refuse_to_block(underlying(getattr(agent, "checkpointer", None)), "`await asteer(...)`")
    with as_current(None):  # or a call from inside a node would read that node's namespace
        drive(_steer(Scope(None), agent, config, message))


async def asteer(agent: PlannerAgent, config: RunnableConfig, message: str | Patch) -> None:
    """`steer` for async code."""
    async with async_scope() as scope:
        with as_current(None):
            await _steer(scope, agent, config, message)


async def _steer(scope: Scope, agent: PlannerAgent, config: RunnableConfig, message: str | Patch) -> None:
    if not isinstance(agent, PlannerAgent):
        raise SetupError("Only an agent from `create_planner_agent` can be steered, and not a graph around it.")
    saver, thread = underlying(agent.checkpointer), thread_of(config)
    if not isinstance(saver, BaseCheckpointSaver) or thread is None:
        raise SetupError("A run is steered through its thread, so this needs a checkpointer and a thread_id.")
    config = {"configurable": {"thread_id": thread}}
    text = _text_of(message)
    if agent.app:
        text = agent.app.redacted(scope, config, text)
    steered = Steered(str(uuid4()), text, message if isinstance(message, Patch) else None)

    run = await _unfinished_run(scope, agent, config)
    await (await ThreadLedger.open(scope, saver, thread)).note_steered(scope, run)
    if await _unfinished_run(scope, agent, config) != run:  # a new turn may have looked for that note too early
        raise _no_run(thread)
    steers = Steers(saver, thread, run)
    await steers.look(scope)
    while not steers.closed:
        if steers.count >= MAX_STEERS:
            raise PlannerError(f"A run takes at most {MAX_STEERS} steers.")
        if steered.patch:
            await _check(scope, agent, config, steered.patch, steers)
        if await steers.add(scope, steered):
            return
    raise _no_run(thread)


def _text_of(message: str | Patch) -> str:
    if not isinstance(message, str | Patch):
        raise PlannerError(f"A steer must be text or a Patch, not {type(message).__name__}.")
    if not (message.strip() if isinstance(message, str) else message):
        raise PlannerError("The steer is empty.")
    if isinstance(message, Patch):
        if lost := lost_in(unpack(pack(message))):
            raise PlanError(
                f"The patch reaches the run through the checkpointer, which cannot store {lost[0].description}."
            )
        lines = write(message).removesuffix("\nend")
        return storable(preview(f"{CHANGE} {lines}"))
    if len(message) > MAX_STEER_CHARS:
        raise PlannerError(f"The steer has over {MAX_STEER_CHARS:,} characters.")
    return storable(message)


async def _unfinished_run(scope: Scope, agent: PlannerAgent, config: RunnableConfig) -> str:
    """Its id."""
    reader = with_private_keys(agent, underlying(agent.checkpointer))
    state = await scope.call(reader.get_state, reader.aget_state, config)
    turn, task = state.values.get("turn"), next(iter(state.tasks), None)
    if task and not turn and task.name == "plan":  # that node puts the id in the state only when it returns
        return saved_run_id(task_config(state.config, task))
    if task and turn and turn.next != END and task.name != START:
        return str(turn.id)
    raise _no_run(thread_of(config))


async def _check(scope: Scope, agent: PlannerAgent, config: RunnableConfig, patch: Patch, steers: Steers) -> None:
    """Against the latest revision, and the patches that are ahead of this one."""
    values, run, _ = await load_unfinished(scope, agent, config)
    if run is None:
        raise _no_run(thread_of(config))
    now = run.scheduler.state
    if not now.plans:
        raise PlanError("There is no plan to patch yet: it is being written or reviewed. Wait, or steer in words.")
    plan, inputs = now.plans[-1], values.get("inputs") or {}

    def applied(patch: Patch, plan: Plan) -> Plan:
        return plan.apply(with_dependants(with_plans_opened(patch, plan, agent.registry, inputs), plan))

    for ahead in steers.after(now.steers_done):
        if ahead.patch:
            with suppress(PlanError):
                plan = applied(ahead.patch, plan)
    untouched = {each.id for each in plan.subtasks} - {each.id for each in patch.add}
    agent.registry.check(applied(patch, plan), inputs, run.limits, untouched)


def _no_run(thread: object) -> NoRunError:
    return NoRunError(
        f"Thread {thread!r} has no run to steer: it has ended, or not yet begun. Send a new goal instead."
    )
