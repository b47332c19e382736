"""`watch`: run an agent and show it as it goes."""

import sys
from collections import deque
from collections.abc import Callable, Iterator, Mapping
from contextlib import AbstractContextManager, aclosing, closing, contextmanager
from contextvars import copy_context
from threading import Event as Flag
from threading import Thread
from time import thread_time
from typing import Any, cast, get_args, get_type_hints

from rich.console import Console

from planner_agent.events import Event
from planner_agent.questions import questions_in
from planner_agent.results import Reasoning
from planner_agent.view.clock import Clock
from planner_agent.view.notebook import bundle
from planner_agent.view.reading import proposal
from planner_agent.view.reasoning import check_reasoning, shown_events
from planner_agent.view.run_view import Halt, RunView
from planner_agent.view.terminal import Take, progress

_STREAM = {"stream_mode": ["custom", "updates", "values"], "subgraphs": False, "version": "v1"}
_FIELDS = {get_args(get_type_hints(kind)["type"])[0]: kind.__required_keys__ for kind in get_args(Event)}
_PAUSE = 0.25
_TICK = 1.0
"""Seconds between redraws while nothing happens but that the clock runs."""
_SHARE = 0.02
"""Of the run's time, the most that redrawing may take. A large plan is redrawn less often."""


def watch(
    agent: Any, input: Any, config: Any = None, *, reasoning: Reasoning = "full", **kwargs: Any
) -> dict[str, Any]:
    """Like `agent.invoke`, with one live output in a notebook, and progress on standard error elsewhere."""
    with _reading(input, reasoning) as reader, closing(agent.stream(input, config, **_STREAM, **kwargs)) as stream:
        for mode, chunk in stream:
            reader.read(mode, chunk)
        return reader.finish()


async def awatch(
    agent: Any, input: Any, config: Any = None, *, reasoning: Reasoning = "full", **kwargs: Any
) -> dict[str, Any]:
    """Like `agent.ainvoke`; see `watch`."""
    with _reading(input, reasoning) as reader:
        async with aclosing(agent.astream(input, config, **_STREAM, **kwargs)) as stream:
            async for mode, chunk in stream:
                reader.read(mode, chunk)
        return reader.finish()


class _Reader:
    """Passes on a stream's events, and builds from the rest what `invoke` would have returned."""

    def __init__(self, input: Any, take: Take, interrupts: list[Any]) -> None:
        self.take, self.interrupts = take, interrupts
        # On a new turn, the state's first events may be those of the turn before.
        self.resuming = input is None or getattr(input, "resume", None) is not None
        self.values: dict[str, Any] = {}

    def read(self, mode: str, chunk: Any) -> None:
        if not isinstance(chunk, Mapping):
            return
        if mode == "updates":
            self.interrupts += chunk.get("__interrupt__", ())
        elif mode == "values":
            self.values = dict(chunk)
            if self.resuming:
                self.resuming = False
                for event in chunk.get("events", ()):
                    self.take(event, past=True)
        elif (fields := _FIELDS.get(str(chunk.get("type")))) and fields <= chunk.keys():
            self.take(cast(Event, chunk))  # tools may write anything else to the same stream

    def finish(self) -> dict[str, Any]:
        for event in proposal(self.values):
            self.take(event)
        return self.values | ({"__interrupt__": self.interrupts} if self.interrupts else {})


@contextmanager
def _reading(input: Any, reasoning: Reasoning) -> Iterator[_Reader]:
    interrupts: list[Any] = []
    with _screen(reasoning, interrupts) as take:
        yield _Reader(input, take, interrupts)


def _screen(reasoning: Reasoning, interrupts: list[Any]) -> AbstractContextManager[Take]:
    check_reasoning(reasoning)
    ipython = sys.modules.get("IPython")
    if ipython and hasattr(ipython.get_ipython(), "kernel"):
        return _cell(sys.modules["IPython.display"].display, reasoning, interrupts)
    return progress(Console(stderr=True), interrupts)


@contextmanager
def _cell(display: Callable[..., Any], reasoning: Reasoning, interrupts: list[Any]) -> Iterator[Take]:
    """One output, replaced in place by a thread of its own, so that the run never waits for a picture."""
    run_view, finished, clock = RunView(), Flag(), Clock()
    inbox: deque[Event] = deque()
    output = display(bundle(run_view), raw=True, display_id=True)

    def catch_up() -> None:
        for event in shown_events([inbox.popleft() for _ in range(len(inbox))], reasoning):
            run_view.add(event)

    def take(event: Event, *, past: bool = False) -> None:
        inbox.append(event)
        clock.hear(event)

    def paint() -> None:
        pause = _PAUSE
        while not finished.wait(pause):
            if inbox or clock.now - run_view.now >= _TICK:
                began = thread_time()
                catch_up()
                run_view.tick(clock.now)
                output.update(bundle(run_view), raw=True)
                pause = max(_PAUSE, (thread_time() - began) / _SHARE)

    painter = Thread(target=copy_context().run, args=[paint], name="planner-agent-watch", daemon=True)
    painter.start()
    unended: Halt = "stopped"
    try:
        yield take
        unended = "paused"
    finally:
        finished.set()
        painter.join()
        catch_up()
        run_view.halt(unended, questions_in(interrupts))
        output.update(bundle(run_view), raw=True)
