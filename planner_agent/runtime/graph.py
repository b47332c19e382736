"""Our logic as LangGraph nodes, and the compiled graph that stops all of its work when its caller stops."""

import asyncio
import threading
from abc import abstractmethod
from collections.abc import AsyncGenerator, AsyncIterator, Callable, Coroutine, Generator, Iterator
from contextlib import AsyncExitStack, aclosing
from contextvars import ContextVar, copy_context
from dataclasses import replace
from typing import Any

from langchain_core.runnables import Runnable, RunnableConfig, ensure_config
from langgraph.checkpoint.base import BaseCheckpointSaver
from langgraph.errors import GraphBubbleUp
from langgraph.types import Command

from planner_agent.compat.config import is_nested, with_entries
from planner_agent.compat.graph import AdaptedGraph
from planner_agent.concurrency.cancelling import await_to_end
from planner_agent.concurrency.scope import GRACE, Scope, drive
from planner_agent.errors import PlannerError, SetupError
from planner_agent.limits import Limits
from planner_agent.runtime.config import CACHE, SESSION, Session, session_of
from planner_agent.runtime.durability import await_checkpoints
from planner_agent.runtime.locking import lock_graph, lock_node
from planner_agent.runtime.review import by_interrupt
from planner_agent.runtime.run import enclosing_scopes
from planner_agent.storage.savers import with_planner_types, with_shielded_writes

Logic = Callable[[Scope, RunnableConfig, Any], Coroutine[Any, Any, Any]]
_batch: ContextVar[tuple[Scope, ...]] = ContextVar("planner_batch", default=())


class AsyncOrSync(Runnable[Any, Any]):
    """A node whose `run` serves both `invoke` and `ainvoke`."""

    def invoke(self, input: Any, config: RunnableConfig | None = None, **kwargs: Any) -> Any:
        return drive(self.run(None, config or {}, input))

    async def ainvoke(self, input: Any, config: RunnableConfig | None = None, **kwargs: Any) -> Any:
        return await self.run(asyncio.get_running_loop(), config or {}, input)

    @abstractmethod
    async def run(self, loop: asyncio.AbstractEventLoop | None, config: RunnableConfig, state: Any) -> Any:
        """`loop` is None in a sync run."""


class Commit(GraphBubbleUp):
    """Ends a node at once with this update, so that a checkpoint holds it before the node is entered again."""

    def __init__(self, update: dict[str, Any]) -> None:
        self.update = update


class Node(AsyncOrSync):
    """Runs its logic in a scope of its own, so that nothing it has started outlives it."""

    def __init__(self, name: str, logic: Logic, limits: Limits | None = None) -> None:
        """A node that schedules has `limits`, for whoever replays its journal."""
        self.name, self._logic, self.limits = name, logic, limits

    async def run(self, loop: asyncio.AbstractEventLoop | None, config: RunnableConfig, state: Any) -> Any:
        scope = Scope(loop, *enclosing_scopes(config), reuses=True)
        interrupted = False
        async with AsyncExitStack() as unlock:
            try:
                scope.check()
                state = await lock_node(scope, unlock, config, state)
                await await_checkpoints(scope, config)
                return await self._logic(scope, config, state)
            except Commit as commit:
                return commit.update
            except BaseException as error:
                interrupted = not isinstance(error, Exception)
                raise
            finally:
                await scope.close(patient=interrupted)


class Router(Runnable[Any, str]):
    """The conditional edge to the node that the turn names. LangGraph would send a plain function to a thread."""

    name = "next_node"

    def invoke(self, input: Any, config: RunnableConfig | None = None, **kwargs: Any) -> str:
        return str(input["turn"].next)

    async def ainvoke(self, input: Any, config: RunnableConfig | None = None, **kwargs: Any) -> str:
        return self.invoke(input)


def _aside(scope: Scope, work: Callable[[], Any]) -> Any:
    """Wait for work on another thread, which Ctrl-C does not reach."""
    task = scope.launch(work, None)
    drive(scope.wait(task))
    return task.result()


def _stepped_aside(session: Session, chunks: Generator[Any]) -> Iterator[Any]:
    # LangGraph waits for running nodes on its way out. It is stepped on another thread, so that Ctrl-C
    # lands here and the nodes are told to stop first.
    stepper, stepping = Scope(None, reuses=True), threading.Lock()
    context, end = copy_context(), object()

    def step() -> Any:
        with stepping:
            return context.run(next, chunks, end)

    try:
        while (chunk := _aside(stepper, step)) is not end:
            yield chunk
    finally:
        session.scope.stop()
        if stepping.acquire(timeout=2 * GRACE):
            try:
                context.run(chunks.close)
            finally:
                stepping.release()
        drive(stepper.close())


async def _stepped_in_tasks(session: Session, chunks: AsyncGenerator[Any]) -> AsyncGenerator[Any]:
    # A second cancel would keep LangGraph from stopping its nodes and waiting for them, so it is given only one.
    context, end = copy_context(), object()

    async def step() -> Any:
        return await anext(chunks, end)

    try:
        while (chunk := await await_to_end(asyncio.create_task(step(), context=context), pass_cancel=True)) is not end:
            yield chunk
    finally:
        session.scope.stop()
        await await_to_end(asyncio.create_task(chunks.aclose(), context=context), pass_cancel=False)


class Graph(AdaptedGraph):
    """A compiled graph like any other, with safer defaults."""

    def prepare(self, input: dict[str, Any]) -> dict[str, Any]:
        """The input of a new turn, as it is written to the state."""
        return {**input, "turn": None}

    def adapt_checkpointer(self, checkpointer: BaseCheckpointSaver[Any]) -> BaseCheckpointSaver[Any]:
        return with_planner_types(checkpointer)

    def checkpointer_to_run(
        self, checkpointer: BaseCheckpointSaver[Any], full_config: RunnableConfig
    ) -> BaseCheckpointSaver[Any]:
        session = session_of(full_config)
        return with_shielded_writes(checkpointer, session.scope) if session else checkpointer

    def stream(self, input: Any, config: RunnableConfig | None = None, **options: Any) -> Iterator[Any]:
        refuse_to_block(self.checkpointer_for(self.full_config(config)), "`await agent.ainvoke(...)` or `astream`")
        session = self._session(Scope(None, *_batch.get()), config, options)
        try:
            input, config = drive(self._begin(session, input, config))
            yield from _stepped_aside(session, super().stream(input, config, **options))  # type: ignore[arg-type]
        finally:
            drive(session.close())

    async def astream(self, input: Any, config: RunnableConfig | None = None, **options: Any) -> AsyncIterator[Any]:
        session = self._session(Scope(asyncio.get_running_loop()), config, options)
        try:
            input, config = await self._begin(session, input, config)
            stream: Any = super().astream(input, config, **options)
            async with aclosing(_stepped_in_tasks(session, stream)) as chunks:
                async for chunk in chunks:
                    yield chunk
        finally:
            session.scope.stop()
            await await_to_end(asyncio.create_task(session.close()), pass_cancel=False)

    def batch(self, *args: Any, **options: Any) -> list[Any]:
        # As in `stream`: LangChain waits for every run on its way out, so they are told to stop first.
        scope, batch = Scope(None), super().batch

        def runs() -> list[Any]:
            _batch.set((scope,))
            return batch(*args, **options)

        try:
            return _aside(scope, runs)  # type: ignore[no-any-return]
        finally:
            drive(scope.close(patient=True))

    def _session(self, scope: Scope, config: RunnableConfig | None, options: dict[str, Any]) -> Session:
        def nodes(given: Any) -> frozenset[str]:
            return frozenset(self.nodes if given == "*" else given)

        modes = options.get("stream_mode") or self.stream_mode
        return Session(
            scope,
            stops_before=nodes(options.get("interrupt_before") or self.interrupt_before_nodes),
            stops_after=nodes(options.get("interrupt_after") or self.interrupt_after_nodes),
            streams_events="custom" in modes or is_nested(ensure_config(config)),
        )

    async def _begin(self, session: Session, input: Any, config: RunnableConfig | None) -> tuple[Any, RunnableConfig]:
        """Lock the thread. Gives the input and the config for LangGraph."""
        if isinstance(input, dict):
            input = self.prepare(input)
        elif not (input is None or isinstance(input, Command)):
            raise PlannerError(f"The input must be a dict, not {type(input).__name__}.")
        entries: dict[str, Any] = {SESSION: session}
        if self.cache is not None:
            entries[CACHE] = self.cache
        locked = await lock_graph(session.scope, session.unlock, self, with_entries(config or {}, entries))
        if isinstance(input, Command):
            input = await self._addressed(session.scope, input, config or {})
        return input, locked

    async def _addressed(self, scope: Scope, command: Command[Any], config: RunnableConfig) -> Command[Any]:
        """`create_agent` asks about a step's calls in one interrupt, so its callers give one list of decisions."""
        decisions = command.resume.get("decisions") if isinstance(command.resume, dict) else None
        full = self.full_config(config)
        if not (isinstance(decisions, list) and decisions[1:] and self.checkpointer_for(full)) or is_nested(full):
            return command
        asked = (await scope.call(self.get_state, self.aget_state, config)).interrupts
        by_id = by_interrupt(decisions, asked) if len(asked) > 1 else None
        return replace(command, resume=by_id) if by_id else command

    def _repr_mimebundle_(self, **kwargs: Any) -> dict[str, Any]:
        from planner_agent.view import graph_bundle  # LangGraph's own picture needs a public web service

        return graph_bundle(self.get_graph())


def refuse_to_block(checkpointer: object, instead: str) -> None:
    """For a sync call, which would hang if the checkpointer needed the caller's own event loop."""
    try:
        running = asyncio.get_running_loop()
    except RuntimeError:
        return
    if getattr(checkpointer, "loop", None) is running:
        raise SetupError(
            f"{type(checkpointer).__name__} needs the event loop that a sync call would block. Use {instead}."
        )
