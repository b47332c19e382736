"""Our logic as LangGraph nodes, and the compiled graph that stops all of its work when its caller stops."""

import asyncio
import threading
from collections.abc import AsyncIterator, Callable, Coroutine, Generator, Iterator
from contextlib import aclosing, suppress
from contextvars import ContextVar, copy_context
from dataclasses import dataclass
from typing import Any, ClassVar, Self

from langchain_core.runnables import Runnable, RunnableConfig, ensure_config
from langgraph.checkpoint.base import BaseCheckpointSaver
from langgraph.graph.state import CompiledStateGraph
from langgraph.types import Command

from planner_agent.errors import PlannerError, SetupError
from planner_agent.runtime import pregel
from planner_agent.runtime.io import GRACE, IO, drive
from planner_agent.runtime.savers import with_planner_types

Logic = Callable[[IO, RunnableConfig, Any], Coroutine[Any, Any, Any]]
_batch: ContextVar[tuple[IO, ...]] = ContextVar("planner_batch", default=())


@dataclass(frozen=True)
class Session:
    """One call of `stream`. Work that must outlive a node, such as the planner's stream, runs in its scope."""

    io: IO
    breakpoints: bool
    heard: bool
    """Whether the caller may be reading the custom stream."""


class Node(Runnable[Any, Any]):
    """One piece of logic as a node for both `invoke` and `ainvoke`."""

    def __init__(self, name: str, logic: Logic) -> None:
        self.name, self._logic = name, logic

    def invoke(self, input: Any, config: RunnableConfig | None = None, **kwargs: Any) -> Any:
        return drive(self._run(None, config or {}, input))

    async def ainvoke(self, input: Any, config: RunnableConfig | None = None, **kwargs: Any) -> Any:
        return await self._run(asyncio.get_running_loop(), config or {}, input)

    async def _run(self, loop: asyncio.AbstractEventLoop | None, config: RunnableConfig, state: Any) -> Any:
        conf = pregel.configurable(config)
        io = IO(loop, *(conf[name].io for name in (pregel.SESSION, pregel.PARENT) if conf.get(name)), reuses=True)
        interrupted = False
        try:
            io.check()
            return await self._logic(io, config, state)
        except BaseException as error:
            interrupted = not isinstance(error, Exception)
            raise
        finally:
            await io.close(patient=interrupted)


def _aside(io: IO, work: Callable[[], Any]) -> Any:
    """Wait for work on another thread, which Ctrl-C does not reach."""
    task = io.launch(work, None)
    drive(io.wait(task))
    return task.result()


class Graph(CompiledStateGraph[Any, Any, Any, Any]):
    """A compiled graph like any other, with safer defaults."""

    private: ClassVar[tuple[str, ...]] = ()
    """State keys that stay out of every stream."""

    @classmethod
    def of(cls, compiled: CompiledStateGraph[Any, Any, Any, Any], input_schema: type[Any]) -> Self:
        """`input_schema` is the one that callers see. The builder's also has the private keys that `prepare` sets."""
        compiled.__class__ = cls
        compiled.builder.input_schema = input_schema
        compiled.stream_channels = [name for name in compiled.stream_channels_list if name not in cls.private]
        return compiled  # type: ignore[return-value]

    def copy(self, update: dict[str, Any] | None = None) -> Self:
        copied = super().copy(update)
        copied.__dict__ = vars(self) | vars(copied)  # LangGraph keeps only the attributes that it knows
        return copied

    def prepare(self, input: dict[str, Any]) -> dict[str, Any]:
        """The input of a new turn, as it is written to the state."""
        return {**input, "turn": None}

    def _begin(self, io: IO, input: Any, config: RunnableConfig | None, options: dict[str, Any]) -> Any:
        stops = [options.get("interrupt_before"), options.get("interrupt_after")]
        modes = options.get("stream_mode") or self.stream_mode
        heard = "custom" in modes or pregel.is_nested(ensure_config(config))
        session = Session(io, any([*stops, self.interrupt_before_nodes, self.interrupt_after_nodes]), heard)
        ours = {pregel.SESSION: session} | ({} if self.cache is None else {pregel.CACHE: self.cache})
        config = pregel.with_entries(config or {}, ours)
        if not (input is None or isinstance(input, dict | Command)):
            raise PlannerError(f"The input must be a dict, not {type(input).__name__}.")
        return self.prepare(input) if isinstance(input, dict) else input, config

    def stream(self, input: Any, config: RunnableConfig | None = None, **options: Any) -> Iterator[Any]:
        io, stepper = IO(None, *_batch.get()), IO(None, reuses=True)
        with suppress(RuntimeError):  # no loop is running
            if getattr(self.checkpointer, "loop", None) is asyncio.get_running_loop():
                raise SetupError(
                    f"{type(self.checkpointer).__name__} needs the event loop that a sync call would block. "
                    "Use `await agent.ainvoke(...)` or `astream`."
                )
        chunks: Generator[Any] = super().stream(*self._begin(io, input, config, options), **options)  # type: ignore[assignment]
        # LangGraph waits for running nodes on its way out. It is stepped on another thread, so that Ctrl-C
        # lands here and the nodes are told to stop first.
        context, end, stepping = copy_context(), object(), threading.Lock()

        def step() -> Any:
            with stepping:
                return context.run(next, chunks, end)

        try:
            while (chunk := _aside(stepper, step)) is not end:
                yield chunk
        finally:
            io.stop()
            if stepping.acquire(timeout=2 * GRACE):
                try:
                    context.run(chunks.close)
                finally:
                    stepping.release()
            drive(stepper.close())
            drive(io.close())

    def batch(self, *args: Any, **options: Any) -> list[Any]:
        # As in `stream`: LangChain waits for every run on its way out, so they are told to stop first.
        io, batch = IO(None), super().batch

        def runs() -> list[Any]:
            _batch.set((io,))
            return batch(*args, **options)

        try:
            return _aside(io, runs)  # type: ignore[no-any-return]
        finally:
            drive(io.close(patient=True))

    async def astream(self, input: Any, config: RunnableConfig | None = None, **options: Any) -> AsyncIterator[Any]:
        io = IO(asyncio.get_running_loop())
        try:
            chunks: Any = super().astream(*self._begin(io, input, config, options), **options)
            async with aclosing(chunks):
                try:
                    async for chunk in chunks:
                        yield chunk
                finally:
                    io.stop()
        finally:
            await io.close()

    def _defaults(self, config: RunnableConfig, **options: Any) -> Any:
        if self._resolve_checkpointer(config):
            if "thread_id" not in config["configurable"]:
                raise SetupError('With a checkpointer, pass config={"configurable": {"thread_id": "..."}}.')
            # A journal is found through the checkpoint before it, which must therefore be saved first.
            if options.get("durability") is None and pregel.DURABILITY not in config["configurable"]:
                options["durability"] = "sync"
        return super()._defaults(config, **options)

    def _apply_checkpointer_allowlist(self, checkpointer: Any) -> BaseCheckpointSaver[Any] | None:
        return with_planner_types(checkpointer) if isinstance(checkpointer, BaseCheckpointSaver) else checkpointer

    def _repr_mimebundle_(self, **kwargs: Any) -> dict[str, Any]:
        from planner_agent.view import graph_bundle  # LangGraph's own picture needs a public web service

        return graph_bundle(self.get_graph())
