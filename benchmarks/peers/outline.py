"""What the simulated model knows of a job before it starts, and how it reads the rest from a prompt."""

import re
from dataclasses import dataclass

# Each carries its step and item, so that the model can tell what it has read. Only the letters are secret.
NAME = re.compile(r"\b[A-Z][a-z]{7}_(\d+)\.(\d+)")
LEAD = re.compile(r"\bref-[a-z]{6}-(\d+)\.(\d+)\.(\d+)")
TAG = re.compile(r"\[q(\d+)\]")
REPLACED = "has been replaced by"

Part = tuple[int, int]
"""A step's number and an item's. Items count from 1; a step that is no fan-out has only item 0."""


@dataclass(frozen=True)
class Step:
    number: int
    text: str
    needs: tuple[int, ...] = ()
    each: int | None = None
    """The one of `needs` that finds the list over which this step fans out."""

    @property
    def id(self) -> str:
        return max(re.findall("[a-z]+", self.text.lower()), key=len, default="step") + str(self.number)

    @property
    def question(self) -> str:
        return f"{self.text} [q{self.number}]"


@dataclass(frozen=True)
class Outline:
    """The same for every contender. It holds no result, no length of a list and no count of calls."""

    steps: tuple[Step, ...]
    """In an order in which they can run; a step's number is its index."""
    deep: bool
    """Whether a step takes several calls."""

    @property
    def ends(self) -> list[Step]:
        needed = {number for step in self.steps for number in step.needs}
        return [step for step in self.steps if step.number not in needed]

    def finds_list(self, number: int) -> bool:
        return any(step.each == number for step in self.steps)

    def wanted(self, step: Step) -> str:
        """What a worker is told to give back."""
        if self.finds_list(step.number):
            return "List the names as JSON"
        return "Report what you find" if step in self.ends else "Give only the name"


def part_of(match: re.Match[str]) -> Part:
    return int(match[1]), int(match[2])


class Seen:
    """The names and leads that stand in one request. The model has no other source of them."""

    def __init__(self, text: str) -> None:
        self.names = {part_of(match): match[0] for match in NAME.finditer(text)}
        self.leads = {part_of(match): match[0] for match in LEAD.finditer(text)}  # the latest wins
        changes = re.finditer(f"{NAME.pattern} {REPLACED} ({NAME.pattern})", text)
        self.replaced = {part_of(match): (int(match[4]), int(match[5])) for match in changes}

    def found(self, number: int) -> list[str]:
        return [name for part, name in self.names.items() if part[0] == number and part not in self.replaced]

    def items(self, step: Step) -> list[int]:
        if step.each is None:
            return [0]
        return [part[1] for part in self.names if part[0] == step.each and part not in self.replaced]

    def is_done(self, step: Step) -> bool:
        if step.each is None:
            return bool(self.found(step.number))
        items = self.items(step)
        return bool(items) and all((step.number, item) in self.names for item in items)

    def query(self, step: Step, item: int) -> str:
        """The next call of a step, with whatever it has to quote."""
        words = [step.question]
        for need in step.needs:
            words += [self.names[need, item]] if need == step.each else self.found(need)
        return " ".join(filter(None, [*words, self.leads.get((step.number, item))]))
