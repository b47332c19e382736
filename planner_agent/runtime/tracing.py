"""One span for a piece of our own work, so that the calls in it nest under it in any tracer."""

from collections.abc import Callable, Coroutine
from dataclasses import replace
from typing import Any, TypeVar

from langchain_core.runnables.config import (
    get_async_callback_manager_for_config,
    get_callback_manager_for_config,
    patch_config,
)

from planner_agent.runtime import pregel
from planner_agent.runtime.run import Site

T = TypeVar("T")


async def traced(site: Site, name: str, task: str, work: Callable[[Site], Coroutine[Any, Any, T]]) -> T:
    async def tell(method: Callable[..., Any], *args: Any, **kwargs: Any) -> Any:
        return await method(*args, **kwargs) if site.io.loop else method(*args, **kwargs)

    if not pregel.handlers(site.config):
        return await work(site)
    get_manager = get_async_callback_manager_for_config if site.io.loop else get_callback_manager_for_config
    span = await tell(get_manager(site.config).on_chain_start, None, {"task": task}, name=name)
    try:
        outcome = await work(replace(site, config=patch_config(site.config, callbacks=span.get_child())))
    except BaseException as error:
        await tell(span.on_chain_error, error)
        raise
    await tell(span.on_chain_end, {"result": getattr(outcome, "result", outcome)})
    return outcome
