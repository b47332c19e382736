"""What the tool knows and the model does not: every result, and how many calls it takes to find."""

import asyncio
import random
import secrets
import string
from collections import Counter
from contextvars import ContextVar

from langchain_core.tools import tool

from benchmarks.peers.jobs import Job
from benchmarks.peers.model import padded
from benchmarks.peers.outline import LEAD, NAME, REPLACED, TAG, Part, Step, part_of

OBSERVATION_TOKENS = 800
LATENCY_SIGMA = 0.9  # of a lognormal with a median of 1 s


class WrongRun(Exception):
    """A contender quoted what it cannot have seen, left work out, or gave a wrong answer."""


class World:
    """One run of one job. Its timings follow from the job's id; its names are drawn afresh."""

    def __init__(self, job: Job, scale: float = 1) -> None:
        self.job, self._scale = job, scale
        self._secret = secrets.token_hex(8)
        self.key = secrets.token_hex(8)
        self.calls: Counter[tuple[int, int, int]] = Counter()
        self._refused: list[str] = []
        self._stale: Part | None = None
        """The entry of a list that turns out to be wrong."""
        if job.false_premise:
            source = min(job.lengths)
            self._stale = source, self._draw("stale").randint(1, job.lengths[source])

    async def search(self, query: str) -> str:
        try:
            step, item, call = self._check(query)
        except WrongRun as error:
            self._refused.append(str(error))
            raise
        self.calls[step.number, item, call] += 1
        await asyncio.sleep(self.latency(step, item, call) * self._scale)
        return padded(self._finding(step, item, call), OBSERVATION_TOKENS)

    def verify(self, answer: str) -> None:
        if self._refused:
            raise WrongRun(self._refused[0])
        outline = self.job.outline
        wanted = {name for step in outline.ends for name in self._results(step.number)}
        if {match[0] for match in NAME.finditer(answer)} != wanted:
            raise WrongRun(f"The answer should name {sorted(wanted)}: {answer[:600]}")

    @property
    def repeated(self) -> int:
        return self.calls.total() - len(self.calls)

    def latency(self, step: Step, item: int, call: int) -> float:
        return self._draw("latency", step.number, item, call).lognormvariate(0, LATENCY_SIGMA)

    def calls_for(self, step: Step, item: int) -> int:
        calls = self._draw("calls", step.number, item).randint(2, 4) if self.job.outline.deep else 1
        return self._draw("noticed").randint(1, calls) if (step.each, item) == self._stale else calls

    def _check(self, query: str) -> tuple[Step, int, int]:
        """The call that the query stands for, if it quotes all that this call rests on."""
        if not (tag := TAG.search(query)):
            raise WrongRun(f"No step is named in {query!r}.")
        step = self.job.outline.steps[int(tag[1])]
        item = next((item for number, item in map(part_of, NAME.finditer(query)) if number == step.each), 0)
        call = int(lead[3]) if (lead := LEAD.search(query)) else 0
        quotes = [self._lead(step.number, item, call)] if call else []
        for need in step.needs:
            quotes += [self._name(need, item)] if need == step.each else self._results(need)
        if missing := [quote for quote in quotes if quote not in query]:
            raise WrongRun(f"{query!r} does not quote {missing[0]}, on which it depends.")
        return step, item, call

    def _finding(self, step: Step, item: int, call: int) -> str:
        if call + 1 < self.calls_for(step, item):
            return f"For more, see {self._lead(step.number, item, call + 1)}."
        if self._stale and (step.each, item) == self._stale:
            successor = self._name(self._stale[0], self.job.lengths[self._stale[0]] + 1)
            return f"{self._name(*self._stale)} {REPLACED} {successor}."
        items = range(1, self.job.lengths[step.number] + 1) if step.number in self.job.lengths else [item]
        return f"Found: {', '.join(self._name(step.number, item) for item in items)}."

    def _results(self, number: int) -> list[str]:
        """The names that a step has found once the job is done."""
        each = self.job.outline.steps[number].each
        source = number if each is None else each
        items = list(range(1, self.job.lengths[source] + 1)) if source in self.job.lengths else [0]
        if self._stale and self._stale[0] == each:
            items[self._stale[1] - 1] = len(items) + 1
        return [self._name(number, item) for item in items]

    def _name(self, number: int, item: int) -> str:
        return f"{self._letters(8, number, item).title()}_{number}.{item}"

    def _lead(self, number: int, item: int, call: int) -> str:
        return f"ref-{self._letters(6, number, item, call)}-{number}.{item}.{call}"

    def _letters(self, size: int, *place: int) -> str:
        return "".join(random.Random(f"{self._secret} {place}").choices(string.ascii_lowercase, k=size))

    def _draw(self, *place: object) -> random.Random:
        return random.Random(f"{self.job.id} {place}")


CURRENT: ContextVar[World] = ContextVar("world")
"""Set for each run, so that one agent serves every job."""


@tool
async def search(query: str) -> str:
    """Search the records."""
    return await CURRENT.get().search(query)
