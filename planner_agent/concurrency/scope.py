"""Waiting, spawning and stopping, so that logic is written once for sync and async runs.

Logic is `async def` over a `Scope`. In a sync run the scope blocks its thread and never suspends, so `drive`
runs the coroutine to its end with no event loop. Our own code stops by cooperation, at its next wait.
"""

import asyncio
import threading
from collections.abc import AsyncIterator, Awaitable, Callable, Coroutine
from contextlib import asynccontextmanager, suppress
from contextvars import copy_context
from functools import cache, partial
from operator import attrgetter
from time import monotonic
from typing import Any, Generic, TypeVar

from planner_agent.concurrency.threads import Threads

T = TypeVar("T")

GRACE = 2.0
"""Seconds that a stopped run waits for calls already under way."""


class Stopped(BaseException):
    """The work was cancelled. Not an Exception, so that no `except Exception` carries on."""


def drive(coroutine: Coroutine[Any, Any, T]) -> T:
    try:
        coroutine.send(None)
    except StopIteration as end:
        return end.value  # type: ignore[no-any-return]
    coroutine.close()
    raise RuntimeError("A sync run awaited something that needs an event loop.")


class Signal:
    """Says that something changed. Any thread or loop may wait for it or notify it."""

    def __init__(self) -> None:
        self.wakers: set[Callable[[], object]] = set()

    def notify(self) -> None:
        for wake in list(self.wakers):
            wake()


class Task(Signal, Generic[T]):
    """Work on a thread or an event loop. Only work on a loop can be cancelled."""

    done = False
    error: BaseException | None = None
    cancel: Callable[[], object] | None = None
    _value: T

    def result(self) -> T:
        if self.error:
            raise self.error
        return self._value

    def settle(self, work: Callable[[], T]) -> None:
        try:
            self._value = work()
        except BaseException as error:
            self.error = error
        self.done = True
        self.notify()


@cache
def _background_loop() -> asyncio.AbstractEventLoop:
    # One loop for good: the clients inside async-only tools stay bound to the loop that first used them.
    loop = asyncio.new_event_loop()
    threading.Thread(target=loop.run_forever, name="planner-agent-loop", daemon=True).start()
    return loop


_background_lock = threading.Lock()
_is_stopped = attrgetter("_stopped")
_FRESH_THREADS = Threads(reuse=False)


class Scope:
    """A scope of work. Stopping it stops the scopes made from it. One that `reuses` threads must be closed."""

    def __init__(self, loop: asyncio.AbstractEventLoop | None, *parents: "Scope", reuses: bool = False) -> None:
        self.loop = loop
        self._stop = Signal()
        self._stopped = False
        self._above: tuple[Scope, ...] = tuple(scope for parent in parents for scope in (parent, *parent._above))
        self._threads = Threads(reuse=True) if reuses else _FRESH_THREADS
        self._tasks: dict[Task[Any], bool] = {}  # True where the task is sure to end soon after a stop

    def child(self) -> "Scope":
        """A scope that can be stopped alone. Its tasks are joined with this one's."""
        child = Scope(self.loop, self)
        child._tasks, child._threads = self._tasks, self._threads
        return child

    @property
    def stopped(self) -> bool:
        return self._stopped or any(map(_is_stopped, self._above))

    def stop(self) -> None:
        self._stopped = True
        self._stop.notify()

    def check(self) -> None:
        if self.stopped:
            raise Stopped

    async def until(self, ready: Callable[[], object], signal: Signal, timeout: float | None = None) -> bool:
        """Wait until `ready()`, which is tried after each notice. False if time ran out."""
        self.check()
        if ready():
            return True
        deadline = None if timeout is None else monotonic() + timeout
        alarm = _LoopAlarm(self.loop) if self.loop else _ThreadAlarm()
        signals = [signal, self._stop, *(scope._stop for scope in self._above)]
        for each in signals:
            each.wakers.add(alarm.ring)
        try:
            while True:
                self.check()
                if ready():
                    return True
                left = None if deadline is None else deadline - monotonic()
                if left is not None and left <= 0:
                    return False
                await alarm.wait(left)
        finally:
            for each in signals:
                each.wakers.discard(alarm.ring)

    async def wait(self, task: Task[Any], timeout: float | None = None) -> bool:
        return await self.until(lambda: task.done, task, timeout)

    async def sleep(self, seconds: float) -> None:
        await self.until(lambda: False, self._stop, seconds)

    async def call(self, sync: Callable[..., T], async_: Callable[..., Awaitable[T]], *args: Any) -> T:
        """Call whichever twin fits this run, here and now."""
        return await async_(*args) if self.loop else sync(*args)

    async def transact(self, sync: Callable[..., T], async_: Callable[..., Awaitable[T]], *args: Any) -> T:
        """`call` for a database, where a transaction that is cut off would keep its lock."""
        return await self.shield(async_, *args) if self.loop else sync(*args)

    async def shield(self, call: Callable[..., Awaitable[T]], /, *args: Any, **kwargs: Any) -> T:
        """If the caller is cancelled the call goes on, and `close` waits for it."""

        async def logic() -> T:
            return await call(*args, **kwargs)

        here = Scope(asyncio.get_running_loop())  # foreign code may be on another loop than ours
        here._tasks = self._tasks
        task = here.spawn(logic)
        await here.wait(task)
        return task.result()

    def spawn(self, logic: Callable[[], Coroutine[Any, Any, T]]) -> Task[T]:
        """Run our own logic beside the caller."""
        task = self.launch(lambda: drive(logic()), logic, ours=True)
        task.cancel = None
        return task

    async def gather(self, *logics: Callable[[], Coroutine[Any, Any, T]]) -> list[T]:
        """Run all to their ends, then raise the first error if there was one."""
        if len(logics) == 1:
            return [await logics[0]()]
        tasks = [self.spawn(logic) for logic in logics]
        for task in tasks:
            await Scope(self.loop).wait(task)
        return [task.result() for task in tasks]

    def launch(
        self, sync: Callable[[], T] | None, async_: Callable[[], Coroutine[Any, Any, T]] | None, ours: bool = False
    ) -> Task[T]:
        """Start code that may block or hang."""
        task: Task[T] = Task()
        self._tasks[task] = ours or bool(self.loop and async_)

        def settle(work: Callable[[], T]) -> None:
            task.settle(work)
            self._tasks.pop(task, None)

        if async_ and self.loop:
            future: Any = self.loop.create_task(async_())
        elif sync:
            self._threads.start(partial(copy_context().run, settle, sync))
            return task
        else:
            assert async_
            with _background_lock:
                future = asyncio.run_coroutine_threadsafe(async_(), _background_loop())
        task.cancel = future.cancel
        future.add_done_callback(lambda _: settle(future.result))
        return task

    async def close(self, patient: bool = False) -> None:
        """Stop, and wait for what is left. Threads in foreign code are waited for only if `patient`."""
        self.stop()
        self._threads.close()
        waiter, begun = Scope(self.loop), monotonic()
        seen: set[Task[Any]] = set()
        cancelled = None
        while left := [(t, prompt) for t, prompt in list(self._tasks.items()) if t not in seen]:
            try:
                for task, prompt in left:
                    if prompt or patient:
                        # Our own tasks may themselves wait out the grace period, so they get a second more.
                        patience = GRACE + 1 if prompt else GRACE
                        await waiter.wait(task, begun + patience - monotonic())
                    seen.add(task)
            except asyncio.CancelledError as error:  # LangGraph cancels a node that is already stopping
                cancelled = error
        if cancelled:
            raise cancelled


@asynccontextmanager
async def async_scope() -> AsyncIterator[Scope]:
    """A scope on the running loop. Leaving it waits for a write that a cancel would cut off."""
    scope = Scope(asyncio.get_running_loop())
    try:
        yield scope
    finally:
        await scope.close()


class _ThreadAlarm:
    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._lock.acquire()

    def ring(self) -> None:
        with suppress(RuntimeError):  # already rung
            self._lock.release()

    async def wait(self, timeout: float | None) -> None:
        # Ctrl-C may be delivered to any thread, and the main one acts on it only when it wakes.
        longest = 0.1 if threading.current_thread() is threading.main_thread() else threading.TIMEOUT_MAX
        self._lock.acquire(timeout=longest if timeout is None else min(timeout, longest))


class _LoopAlarm:
    def __init__(self, loop: asyncio.AbstractEventLoop) -> None:
        self._loop, self._thread = loop, threading.get_ident()
        self._sleeper: asyncio.Future[None] | None = None

    def ring(self) -> None:
        # On the loop's own thread, this runs only while the waiter sleeps or is about to look again.
        if threading.get_ident() != self._thread:
            with suppress(RuntimeError):  # the loop has closed
                self._loop.call_soon_threadsafe(self.ring)
        elif self._sleeper and not self._sleeper.done():
            self._sleeper.set_result(None)

    async def wait(self, timeout: float | None) -> None:
        self._sleeper = self._loop.create_future()
        timer = None if timeout is None else self._loop.call_later(timeout, self.ring)
        try:
            await self._sleeper
        finally:
            if timer:
                timer.cancel()
