"""A journal is found through the checkpoints before it, so no node begins until those are saved.

LangGraph's server, and by default any graph of the user's, save them in the background while the next node runs.
"""

import asyncio

from langchain_core.runnables import RunnableConfig

from planner_agent.compat.loops import Save, checkpoint_saves
from planner_agent.concurrency.scope import GRACE, Scope, Signal
from planner_agent.runtime.config import saver_of


async def await_checkpoints(scope: Scope, config: RunnableConfig) -> None:
    """Raises the checkpointer's error if one could not be saved."""
    for save in checkpoint_saves(config):
        if save.done() or await _wait(scope, config, save):
            save.result()


async def _wait(scope: Scope, config: RunnableConfig, save: Save) -> bool:
    ended, timeout = Signal(), None
    if isinstance(save, asyncio.Future):
        save.get_loop().call_soon_threadsafe(save.add_done_callback, lambda _: ended.notify())
        # A sync call inside an async node blocks the very loop that saves. That can work at all only with a
        # checkpointer that is not bound to the loop, such as the one in memory.
        if scope.loop is not save.get_loop() and not hasattr(saver_of(config), "loop"):
            timeout = GRACE
    else:
        save.add_done_callback(lambda _: ended.notify())
    return await scope.until(save.done, ended, timeout)
