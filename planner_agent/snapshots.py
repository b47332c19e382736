"""Looking at a run from outside it, while it is running, paused or dead."""

import asyncio
from typing import Any

from langchain_core.runnables import RunnableConfig
from langgraph.graph.state import CompiledStateGraph

from planner_agent.concurrency.scope import Scope, drive
from planner_agent.nodes.snapshot import snapshot_of

Agent = CompiledStateGraph[Any, Any, Any, Any]


def snapshot(agent: Agent, config: RunnableConfig) -> dict[str, Any]:
    """The thread's latest run as it stands, in the shape of a result. It takes no lock and writes nothing.

    `status` is None until the run has ended, and `paused` says whether it has stopped for a person. A run that has
    crashed looks like one that is running. So a call with effects that is under way is among those `in_doubt`.
    """
    return drive(snapshot_of(Scope(None), agent, config))


async def asnapshot(agent: Agent, config: RunnableConfig) -> dict[str, Any]:
    """`snapshot` for async code."""
    return await snapshot_of(Scope(asyncio.get_running_loop()), agent, config)
