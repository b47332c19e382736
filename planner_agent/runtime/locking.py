"""What a graph or a node locks while it runs.

- One of our graphs, called by itself, locks its thread.
- Inside a graph of the user's it locks its own position, so that its siblings can run beside it.
- A node that is wired by hand locks its position and its run.
- Whatever runs under one of these locks nothing more.
"""

from collections.abc import Mapping
from contextlib import AsyncExitStack
from typing import Any

from langchain_core.runnables import RunnableConfig
from langgraph.graph import END

from planner_agent.compat.config import is_nested, with_entries
from planner_agent.compat.graph import AdaptedGraph, reserve_position
from planner_agent.compat.loops import position_of
from planner_agent.concurrency.scope import Scope
from planner_agent.locks.lock import ThreadLock
from planner_agent.runtime.config import saver_of, session_of, thread_of
from planner_agent.runtime.run import new_run_id, parent_of
from planner_agent.runtime.turn import Turn
from planner_agent.storage.journal import Journal
from planner_agent.storage.savers import underlying


async def lock_graph(
    scope: Scope, unlock: AsyncExitStack, graph: AdaptedGraph, config: RunnableConfig
) -> RunnableConfig:
    """Lock for one call of the graph. Gives the config to make that call with."""
    full = graph.full_config(config)
    saver, thread = underlying(graph.checkpointer_for(full)), thread_of(full)
    if saver is None or thread is None:
        return config
    if not is_nested(full):
        await _hold(ThreadLock(scope, saver, thread), unlock)
        return config
    if parent_of(full):
        return config
    position, entries = reserve_position(full)
    await _hold(ThreadLock(scope, saver, thread, position), unlock)
    return with_entries(config, entries)


async def lock_node(scope: Scope, unlock: AsyncExitStack, config: RunnableConfig, state: Any) -> Any:
    """Lock for one visit of a node. Gives the state to run the node on."""
    saver = saver_of(config)
    if saver is None or session_of(config) or parent_of(config):
        return state
    # The node either begins a run or goes on with the one in the state, which another resume may have taken
    # to another node.
    parts = {position_of(config), new_run_id(config)}
    if (turn := _turn_in(state)) and turn.next != END:
        parts.add(turn.id)
    for part in sorted(parts):
        await _hold(ThreadLock(scope, saver, thread_of(config), part), unlock)
    return await _without_stale_run(scope, config, state)


async def _hold(lock: ThreadLock, unlock: AsyncExitStack) -> None:
    unlock.push_async_callback(lock.release)
    await lock.acquire()


async def _without_stale_run(scope: Scope, config: RunnableConfig, state: Any) -> Any:
    """Between two hand-wired nodes nothing is locked. If another resume has worked meanwhile, load its records."""
    turn = _turn_in(state)
    run = turn._run if turn else None  # noqa: SLF001
    if turn is None or run is None:
        return state
    saved = await Journal.open(scope, saver_of(config), thread_of(config), run.journal.name)
    if saved.size <= run.journal.size:
        return state
    return {**state, "turn": Turn(**dict(turn))}


def _turn_in(state: Any) -> Turn | None:
    turn = state.get("turn") if isinstance(state, Mapping) else None
    return turn if isinstance(turn, Turn) else None
