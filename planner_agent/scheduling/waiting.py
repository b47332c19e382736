"""An attempt that waits for a person many times reports all of its steps each time. Each is saved only once."""

from contextlib import suppress
from dataclasses import replace

from planner_agent.facts import Fact, Finished
from planner_agent.results import Step


class SavedSteps:
    """It is given a run's facts in the order of its journal: those that are loaded, then those that are saved."""

    def __init__(self) -> None:
        self._last: dict[str, list[Step]] = {}  # by attempt, as of its latest wait

    def shortened(self, fact: Fact) -> Fact:
        """The fact as it is saved."""
        if not (isinstance(fact, Finished) and fact.result.status == "waiting"):
            return fact
        before, steps = self._last.get(fact.key, []), fact.result.steps
        self._last[fact.key] = steps
        same = _count_same(before, steps)
        return _with_steps(fact, steps[same:], same) if same else fact

    def whole(self, fact: Fact) -> Fact:
        """A saved fact as it was."""
        if not (isinstance(fact, Finished) and fact.result.status == "waiting"):
            return fact
        if fact.same_steps:
            fact = _with_steps(fact, [*self._last[fact.key][: fact.same_steps], *fact.result.steps], 0)
        self._last[fact.key] = fact.result.steps
        return fact


def _with_steps(fact: Finished, steps: list[Step], same: int) -> Finished:
    return replace(fact, result=fact.result.model_copy(update={"steps": steps}), same_steps=same)


def _count_same(before: list[Step], now: list[Step]) -> int:
    """An earlier step may have changed, such as when a person has settled a call in doubt."""
    same = 0
    with suppress(Exception):  # comparing a tool's objects runs their code, and tables refuse it
        while same < min(len(before), len(now)) and before[same] == now[same]:
            same += 1
    return same
