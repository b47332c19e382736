"""Keeps a worker's cache from serving a read that an effect on another machine has outdated.

The coordinator outdates its cache at each effect. A worker uses its own only while that is in the same state, which
after the first effect means that the two share a backend.
"""

from typing import Any

from langgraph.cache.base import BaseCache
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.runtime import Runtime

from planner_agent.compat.config import detached_config, with_entries
from planner_agent.concurrency.scope import Scope
from planner_agent.runtime.cache import outdate_cached_reads, read_entry
from planner_agent.runtime.config import CACHE
from planner_agent.runtime.run import CallContext, Run


async def world_of(scope: Scope, cache: BaseCache[Any] | None, run: Run) -> str:
    """A name for the cache's state, which changes with each effect."""
    entry = await read_entry(_as_nobody(scope, cache, run))
    return entry.key if entry else ""


async def outdate(scope: Scope, cache: BaseCache[Any] | None, run: Run) -> None:
    await outdate_cached_reads(_as_nobody(scope, cache, run))


def _as_nobody(scope: Scope, cache: BaseCache[Any] | None, run: Run) -> CallContext:
    """A context with no user and no settings, so that its entries have the same keys in every process."""
    return CallContext(scope, with_entries(detached_config(InMemorySaver(), "", Runtime()), {CACHE: cache}), run)
