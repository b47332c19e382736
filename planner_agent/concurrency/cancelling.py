"""Cleaning up after a cancel, although more may follow. Under AnyIO, and so Starlette, one comes at every await."""

import asyncio
from typing import TypeVar

T = TypeVar("T")


async def await_to_end(task: asyncio.Task[T], *, pass_cancel: bool) -> T:
    """A cancel is raised only once the task has ended. With `pass_cancel` the task gets the first, and no other."""
    cancel = None
    while not task.done():
        try:
            await asyncio.wait([task])
        except asyncio.CancelledError as error:
            if pass_cancel and cancel is None:
                task.cancel(*error.args[:1])
            cancel = error
    if cancel and (task.cancelled() or task.exception() is None):
        raise cancel
    return task.result()
