"""Runs each task with each contender, and judges and times it."""

import asyncio
import gc
from collections.abc import AsyncIterator, Callable, Sequence
from dataclasses import asdict, dataclass
from pathlib import Path
from time import monotonic
from typing import Any

from langchain_core.language_models import BaseChatModel

from benchmarks.tasks import suites
from benchmarks.tasks.contenders import CONTENDERS
from benchmarks.tasks.folder import Reply, Request
from benchmarks.tasks.relay import simulated_model
from benchmarks.tasks.report import Result
from benchmarks.tasks.suites import premises
from benchmarks.tasks.usage import Usage
from planner_agent import Limits

ROUNDS = 4  # a replay may take another course, and so wait for new replies
_STAGGER = 0.2  # simulated seconds between two starts


@dataclass(frozen=True)
class Setup:
    model: Callable[[Usage], BaseChatModel]
    """Makes the model of one run, which reports to that run's `Usage`."""
    limits: Limits
    at_once: int
    data: Path | None = None
    pace: float = 1
    """Real seconds a simulated second. The times mean something only at 1."""


class Run:
    def __init__(self, id: str, contender: str, setup: Setup) -> None:
        self.task, self.contender, self.usage = suites.load(id, setup.data), contender, Usage()
        self._agent = CONTENDERS[contender](setup.model(self.usage), self.task, setup.pace, setup.limits)

    async def play(self) -> Result:
        turns, seconds, raised = [], 0.0, None
        config = {"configurable": {"thread_id": "benchmark"}}
        for number, text in enumerate(self.task.turns):
            began = monotonic()
            try:
                state = await self._agent.ainvoke({"messages": [{"role": "user", "content": text}]}, config)
            except Exception as error:
                raised = f"{type(error).__name__}: {error}"[:500]
                break
            seconds += monotonic() - began
            turns.append(self._judge(number, state))
        faults = [f"turn {number}: {turn['fault']}" for number, turn in enumerate(turns, 1) if turn["fault"]]
        usage = self.usage
        return Result(
            task=self.task.id,
            contender=self.contender,
            fault=raised or next(iter(faults), None),
            raised=bool(raised),
            # A run that broke off would look fast and cheap.
            seconds=None if raised or usage.waited else round(seconds, 3),
            tokens=None if raised or usage.counted < usage.calls else usage.tokens,
            model_calls=None if raised else usage.calls,
            premise=premises.outcome(self.task),
            turns=turns,
            calls=[asdict(call) for call in self.task.calls],
        )

    def _judge(self, number: int, state: dict[str, Any]) -> dict[str, Any]:
        answer = str(state["messages"][-1].text)
        try:
            fault = self.task.check(self.task, number, answer)
        except Exception as error:  # some public checks assume that what they look for is there
            fault = f"the check raised {error!r}"
        problems = [problem for revision in state.get("revisions", []) for problem in revision.problems]
        return {
            "user": self.task.turns[number],
            "answer": answer,
            "fault": fault,
            "status": state.get("status"),
            "reason": state.get("reason"),
            "problems": [{"kind": problem.kind, "observation": problem.observation} for problem in problems],
        }


async def run_all(ids: Sequence[str], contenders: Sequence[str], setup: Setup) -> AsyncIterator[Result]:
    """Results as they come. A run that waited for a reader is played again, and its later result stands."""
    await _warm_up(contenders)
    pending = [(id, contender) for id in ids for contender in contenders]
    for _ in range(ROUNDS):
        runs = [Run(id, contender, setup) for id, contender in pending]  # before any clock starts
        async for result in _play_together(runs, setup):
            yield result
        pending = [(run.task.id, run.contender) for run in runs if run.usage.waited]


async def _play_together(runs: list[Run], setup: Setup) -> AsyncIterator[Result]:
    slots, door = asyncio.Semaphore(setup.at_once), asyncio.Lock()

    async def play(run: Run) -> Result:
        async with slots:
            async with door:
                await asyncio.sleep(_STAGGER * setup.pace)
            return await run.play()

    playing = [asyncio.create_task(play(run)) for run in runs]
    gc.freeze()  # or a full collection walks every imported library in the middle of someone's run
    try:
        for ended in asyncio.as_completed(playing):
            yield await ended
    finally:
        gc.unfreeze()
        for each in playing:
            each.cancel()


async def _warm_up(contenders: Sequence[str]) -> None:
    """A contender's first run pays for imports, so it is one that is not timed."""

    async def greet(request: Request) -> Reply:
        return Reply(text="answer: Hello.", calls=[])

    setup = Setup(lambda usage: simulated_model(greet, usage, 0), Limits(), at_once=1, pace=0)
    for contender in contenders:
        await Run(premises.ids()[0], contender, setup).play()
