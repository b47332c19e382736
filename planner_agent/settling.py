"""Finding the calls in doubt on a thread, and saying whether each was made."""

import asyncio
from typing import Any

from langchain_core.runnables import RunnableConfig
from langgraph.checkpoint.base import BaseCheckpointSaver
from langgraph.graph.state import CompiledStateGraph

from planner_agent.concurrency.scope import Scope, async_scope, drive
from planner_agent.errors import PlannerError, SetupError
from planner_agent.results import InDoubt
from planner_agent.runtime.config import thread_of
from planner_agent.runtime.thread_ledger import ThreadLedger
from planner_agent.storage.codec import digest
from planner_agent.storage.records import Settlement
from planner_agent.storage.savers import underlying

Agent = CompiledStateGraph[Any, Any, Any, Any]


def unsettled(agent: Agent, config: RunnableConfig) -> list[InDoubt]:
    """The thread's calls in doubt, from all its runs, also one that crashed. A call that is under way is among them."""
    return drive(_unsettled(Scope(None), agent, config))


async def aunsettled(agent: Agent, config: RunnableConfig) -> list[InDoubt]:
    """`unsettled` for async code."""
    return await _unsettled(Scope(asyncio.get_running_loop()), agent, config)


def settle(agent: Agent, config: RunnableConfig, call: InDoubt | str, *, made: bool, result: Any = None) -> None:
    """Say whether a call in doubt took effect. `call` is an entry of `in_doubt`, or its id.

    A resumed run or a `rerun` on the thread then makes a call that was not made. For one that was, it goes on with
    `result` as the tool's reply.
    """
    drive(_settle(Scope(None), agent, config, call, Settlement(made, result)))


async def asettle(agent: Agent, config: RunnableConfig, call: InDoubt | str, *, made: bool, result: Any = None) -> None:
    """`settle` for async code."""
    async with async_scope() as scope:
        await _settle(scope, agent, config, call, Settlement(made, result))


async def _open(scope: Scope, agent: Agent, config: RunnableConfig) -> ThreadLedger:
    saver, thread = underlying(agent.checkpointer), thread_of(config)
    if not isinstance(saver, BaseCheckpointSaver) or thread is None:
        raise SetupError(
            "Calls are settled on a thread, so this needs a checkpointer and a thread_id. "
            "Without them, tell `rerun` how to go on with `repeat` or `outputs`."
        )
    return await ThreadLedger.open(scope, saver, thread)


async def _doubts(scope: Scope, ledger: ThreadLedger) -> list[InDoubt]:
    effects = (
        effect for effect in await ledger.everything(scope) if effect.outcome == "in_doubt" and not effect.waived
    )
    return [InDoubt(subtask=effect.subtask, call=effect.call, id=effect.id) for effect in effects]


async def _unsettled(scope: Scope, agent: Agent, config: RunnableConfig) -> list[InDoubt]:
    return await _doubts(scope, await _open(scope, agent, config))


async def _settle(scope: Scope, agent: Agent, config: RunnableConfig, call: InDoubt | str, finding: Settlement) -> None:
    ledger, id = await _open(scope, agent, config), call.id if isinstance(call, InDoubt) else call
    if earlier := ledger.settlement(id):
        if earlier.made != finding.made:
            raise PlannerError(f"The call {id!r} has already been settled as {'made' if earlier.made else 'not made'}.")
        if digest(earlier.result) != digest(finding.result):
            raise PlannerError(f"The call {id!r} has already been settled, with another result.")
        return
    ids = [doubt.id for doubt in await _doubts(scope, ledger)]
    if id not in ids:
        raise PlannerError(
            f"This thread has no call in doubt with the id {id!r}. In doubt: {', '.join(ids) or 'none'}."
        )
    await ledger.settle(scope, id, finding)
