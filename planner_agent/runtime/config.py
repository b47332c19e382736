"""Our own entries in a config. LangGraph neither saves nor streams them."""

from contextlib import AsyncExitStack
from dataclasses import dataclass, field
from typing import Any

from langchain_core.runnables import RunnableConfig
from langgraph.cache.base import BaseCache
from langgraph.checkpoint.base import BaseCheckpointSaver

from planner_agent.compat.config import checkpointer_of, configurable, hidden_key
from planner_agent.concurrency.scope import Scope
from planner_agent.storage.savers import underlying

PARENT = hidden_key("parent")
"""The `CallContext` of the call that this graph runs inside, if one of our agents made that call."""
SESSION = hidden_key("session")
CACHE = hidden_key("cache")
AMEND_STEP = hidden_key("amend_step")
"""A function through which an agent that is a tool sets fields of its caller's step."""
AS_TOOL = hidden_key("as_tool")
ATTACH = hidden_key("attach")
"""In a node's config, the function that gives a run its middleware and the user's state keys."""


@dataclass(frozen=True)
class Session:
    """One call of `stream` on one of our own graphs. A graph that is wired by hand has none.

    Work that must outlive a node belongs to it: the planner's stream, and the subtasks that run during a re-plan.
    """

    scope: Scope
    stops_before: frozenset[str]
    stops_after: frozenset[str]
    """The nodes with a breakpoint."""
    streams_events: bool
    """Whether the caller may be reading the custom stream."""
    lasting_scopes: set[Scope] = field(default_factory=set)
    """Scopes that one node has left to the next. They are closed with the session if the graph stops between."""
    unlock: AsyncExitStack = field(default_factory=AsyncExitStack)
    """Frees the thread, once nothing of the session is left to write to it."""

    @property
    def has_breakpoints(self) -> bool:
        return bool(self.stops_before or self.stops_after)

    async def close(self) -> None:
        self.scope.stop()
        async with self.unlock:
            for scope in list(self.lasting_scopes):
                await scope.close(patient=True)
            await self.scope.close()


def session_of(config: RunnableConfig) -> Session | None:
    return configurable(config).get(SESSION)


def cache_of(config: RunnableConfig) -> BaseCache[Any] | None:
    return configurable(config).get(CACHE)


def saver_of(config: RunnableConfig) -> BaseCheckpointSaver[Any] | None:
    """The user's own checkpointer, without our view of it."""
    found = underlying(checkpointer_of(config))
    return found if isinstance(found, BaseCheckpointSaver) else None


def thread_of(config: RunnableConfig) -> object:
    return configurable(config).get("thread_id")
