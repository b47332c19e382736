"""The place of one model call or read-only tool call in the agent's cache."""

from dataclasses import dataclass
from typing import Any
from uuid import uuid4

from langgraph.cache.base import BaseCache

from planner_agent.compat.config import configurable
from planner_agent.concurrency.scope import Scope
from planner_agent.runtime.config import cache_of
from planner_agent.runtime.run import CallContext
from planner_agent.storage.codec import Packer, digest, unpack

_NAMESPACE = ("planner_agent",)
_WORLD = "world"  # the key of a value that changes with each effect
# Settings that differ between two calls by one user.
_PER_CALL = ("checkpoint_", "__", "thread_id", "run_id", "langgraph_request_id", "x-")


@dataclass(frozen=True)
class CacheEntry:
    scope: Scope
    cache: BaseCache[Any]
    key: str

    async def get(self) -> Any:
        found = await self.scope.call(self.cache.get, self.cache.aget, [(_NAMESPACE, self.key)])
        return next((unpack(value) for value in found.values()), None)

    async def set(self, value: Any) -> None:
        packer = Packer()
        packed = packer.pack(value)
        if not packer.lossy:
            await self.scope.call(self.cache.set, self.cache.aset, {(_NAMESPACE, self.key): (packed, None)})


def cache_entry(ctx: CallContext, *what: Any) -> CacheEntry | None:
    """Each user and context has entries of its own."""
    if (cache := cache_of(ctx.config)) is None:
        return None
    packer = Packer(share=False)
    key = digest(ctx.runtime.context, _identity(ctx), *what, packer=packer)
    if packer.lossy:  # an object that cannot be read cannot be told from another user's
        return None
    return CacheEntry(ctx.scope, cache, key)


async def read_entry(ctx: CallContext, *what: Any) -> CacheEntry | None:
    """For a read-only tool call. Its entry is not found again once the agent has had any effect."""
    if (cache := cache_of(ctx.config)) is None:
        return None
    return cache_entry(ctx, await CacheEntry(ctx.scope, cache, _WORLD).get(), *what)


async def outdate_cached_reads(ctx: CallContext) -> None:
    """For all users and processes that share the cache, since they share the world too."""
    if (cache := cache_of(ctx.config)) is not None:
        await CacheEntry(ctx.scope, cache, _WORLD).set(uuid4().hex)


def _identity(ctx: CallContext) -> list[Any]:
    """All that may tell users apart besides the context: the signed-in user and the caller's own settings."""
    server = ctx.runtime.server_info
    user = server.user.identity if server and server.user else None
    settings = [(name, value) for name, value in configurable(ctx.config).items() if not name.startswith(_PER_CALL)]
    return [user, sorted(settings)]
