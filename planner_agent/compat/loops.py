"""The running graphs around a node, as LangGraph's own loops know them."""

import asyncio
import concurrent.futures
from collections.abc import Iterator
from functools import partial
from inspect import getclosurevars, isfunction
from typing import Any

from langchain_core.runnables import RunnableConfig
from langgraph._internal._constants import CONFIG_KEY_CALL

from planner_agent.compat.config import configurable, namespace_of

Save = asyncio.Future[Any] | concurrent.futures.Future[Any]


def checkpoint_saves(config: RunnableConfig) -> list[Save]:
    """The saving of the latest checkpoint of the node's graph, and of each graph around that one."""
    saves = (getattr(loop, "_put_checkpoint_fut", None) for loop, _ in _loops_and_tasks(config))
    return [save for save in saves if save]  # a resumed loop has none at first


def position_of(config: RunnableConfig) -> str:
    """Where the node is in the graphs around it. Unlike its namespace, this is the same on every checkpoint.

    Nodes that run side by side in one step have different positions.
    """
    position = namespace_of(config)
    for _, task in _loops_and_tasks(config):
        if task:
            position = position.replace(task.id, "") + repr(task.path)
    return position


def _loops_and_tasks(config: RunnableConfig) -> Iterator[tuple[Any, Any]]:
    """From the node outwards. Only the hook behind `@task` leads to them."""
    while True:
        call = configurable(config).get(CONFIG_KEY_CALL)
        if isfunction(call):  # wrapped, in a node with a timeout
            call = getclosurevars(call).nonlocals.get("call")
        if not isinstance(call, partial):
            return
        loop, task = call.keywords["schedule_task"].__self__, call.args[0]()
        yield loop, task
        config = loop.config
