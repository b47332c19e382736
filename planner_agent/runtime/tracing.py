"""One span for a piece of our own work, so that the calls in it nest under it in any tracer."""

from collections.abc import Callable, Coroutine
from dataclasses import replace
from typing import Any, TypeVar

from langchain_core.runnables.config import (
    get_async_callback_manager_for_config,
    get_callback_manager_for_config,
    patch_config,
)

from planner_agent.compat.streams import handlers
from planner_agent.runtime.run import CallContext

T = TypeVar("T")


async def traced(ctx: CallContext, name: str, task: str, work: Callable[[CallContext], Coroutine[Any, Any, T]]) -> T:
    async def tell(method: Callable[..., Any], *args: Any, **kwargs: Any) -> Any:
        return await method(*args, **kwargs) if ctx.scope.loop else method(*args, **kwargs)

    if not handlers(ctx.config):
        return await work(ctx)
    get_manager = get_async_callback_manager_for_config if ctx.scope.loop else get_callback_manager_for_config
    span = await tell(get_manager(ctx.config).on_chain_start, None, {"task": task}, name=name)
    try:
        outcome = await work(replace(ctx, config=patch_config(ctx.config, callbacks=span.get_child())))
    except BaseException as error:
        await tell(span.on_chain_error, error)
        raise
    await tell(span.on_chain_end, {"result": getattr(outcome, "result", outcome)})
    return outcome
