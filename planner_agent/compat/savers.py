"""What LangGraph's checkpointers and loops keep to themselves about saving."""

import asyncio
import concurrent.futures
from functools import partial
from inspect import getclosurevars, isfunction
from typing import Any

from langchain_core.runnables import RunnableConfig
from langgraph._internal._constants import CONFIG_KEY_CALL

from planner_agent.compat.config import configurable

Save = asyncio.Future[Any] | concurrent.futures.Future[Any]


def postgres_cursor(saver: Any) -> Any:
    """A context manager, async if the checkpointer is, for a cursor that takes its turn on the connection."""
    return saver._cursor()


def checkpoint_saves(config: RunnableConfig) -> list[Save]:
    """The saving of the latest checkpoint of the node's graph, and of each graph around that one."""
    saves = []
    while loop := _loop_of(config):
        if save := getattr(loop, "_put_checkpoint_fut", None):  # none until this call of the graph has made one
            saves.append(save)
        config = loop.config
    return saves


def _loop_of(config: RunnableConfig) -> Any:
    """The loop that runs the node. Only the hook behind `@task` leads to it."""
    call = configurable(config).get(CONFIG_KEY_CALL)
    if isfunction(call):  # wrapped, in a node with a timeout
        call = getclosurevars(call).nonlocals.get("call")
    if not isinstance(call, partial):
        return None
    return call.keywords["schedule_task"].__self__
