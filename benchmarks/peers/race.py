"""Runs every job with every contender, mixed on one event loop so that all meet the same load."""

import asyncio
import gc
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from statistics import fmean
from time import monotonic, process_time
from typing import Any

from langchain_openai import ChatOpenAI
from openai import DefaultAsyncHttpxClient
from pydantic import SecretStr

from benchmarks.peers.contenders import CONTENDERS
from benchmarks.peers.jobs import Job, load
from benchmarks.peers.server import RUN_HEADER, serving
from benchmarks.peers.waves import Work
from benchmarks.peers.world import CURRENT, World

_TICK = 0.02
_STAGGER = 0.2  # simulated seconds between two starts


@dataclass
class Run:
    suite: str
    contender: str
    world: World
    seconds: float = 0
    tokens: int = 0


@dataclass(frozen=True)
class Load:
    """How far the machine, and not the simulation, set the pace."""

    wall: float
    agents_cpu: float
    server_cpu: float
    lag: float
    """How late a timer fired, on average."""


async def race(
    suites: Mapping[str, Sequence[Job]], contenders: Sequence[str], scale: float, at_once: int
) -> tuple[list[Run], Load]:
    """Raises `WrongRun` unless every run was right."""
    runs = [
        Run(suite, contender, World(job, scale))
        for suite, jobs in reversed(list(suites.items()))  # the longest first, so that the end is not idle
        for job in jobs
        for contender in contenders
    ]
    # Untimed, since a first call pays for imports.
    warm_ups = [Run("warm-up", contender, World(load("short", 1)[0], 0)) for contender in contenders]
    outlines = {run.world.key: run.world.job.outline for run in [*warm_ups, *runs]}
    with serving(outlines, scale) as address:
        async with DefaultAsyncHttpxClient(trust_env=False, event_hooks={"request": [_sign]}) as client:
            model = ChatOpenAI(
                model="simulated",
                base_url=address,
                api_key=SecretStr("unused"),
                max_retries=0,
                http_async_client=client,
            )
            agents = {contender: CONTENDERS[contender](model) for contender in contenders}
            await asyncio.gather(*(_time(run, agents[run.contender], scale) for run in warm_ups))
            before = (await client.get(f"{address}/tally")).json()
            began, cpu = monotonic(), process_time()
            lag = await _time_all(runs, agents, scale, at_once)
            wall, cpu = monotonic() - began, process_time() - cpu
            after = (await client.get(f"{address}/tally")).json()
    for run in runs:
        run.tokens = after["tokens"][run.world.key]
    return runs, Load(wall, cpu, after["cpu"] - before["cpu"], lag)


async def _sign(request: Any) -> None:
    if world := CURRENT.get(None):
        request.headers[RUN_HEADER] = world.key


async def _time(run: Run, agent: Work, scale: float) -> None:
    CURRENT.set(run.world)
    try:
        began = monotonic()
        answer = await agent(run.world.job.goal)
        run.seconds = (monotonic() - began) / scale
        run.world.verify(answer)
    except Exception as error:
        error.add_note(f"{run.contender} on {run.suite} job {run.world.job.id}")
        raise


async def _time_all(runs: list[Run], agents: dict[str, Work], scale: float, at_once: int) -> float:
    slots, lags = asyncio.Semaphore(at_once), [0.0]

    async def watch() -> None:
        while True:
            due = monotonic() + _TICK
            await asyncio.sleep(_TICK)
            lags.append(monotonic() - due)

    gc.freeze()  # or a full collection walks every imported library in the middle of someone's run
    watcher = asyncio.create_task(watch())
    try:
        async with asyncio.TaskGroup() as group:
            for run in runs:
                await slots.acquire()
                task = group.create_task(_time(run, agents[run.contender], scale))
                task.add_done_callback(lambda _: slots.release())
                await asyncio.sleep(_STAGGER * scale)
    finally:
        watcher.cancel()
        gc.unfreeze()
    return fmean(lags)
