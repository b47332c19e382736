"""What an evaluation found: a row for each attempt, and a summary for each strategy."""

from collections.abc import Sequence
from dataclasses import dataclass
from statistics import fmean
from typing import Any

from pydantic import BaseModel
from rich.cells import cell_len

from planner_agent.evaluation.questions import Kind
from planner_agent.evaluation.scoring import Estimate
from planner_agent.view.markup import tag
from planner_agent.view.text import one_line


class Row(BaseModel):
    """One strategy's attempt at one question."""

    strategy: str
    id: str
    question: str
    setup: str
    answer: str = ""
    """Empty where the strategy gave up."""
    note: str = ""
    """Why it gave up, or which way it went."""
    crashed: bool = False
    """It raised an error or never reached its model. It counts as wrong, and a resumed evaluation tries it again."""
    exact: bool = False
    f1: float = 0
    seconds: float = 0
    calls: int | None = None
    tokens: int | None = None


@dataclass(frozen=True)
class Summary:
    """Time, calls and tokens are means for a question, or None if unknown."""

    n: int
    exact: Estimate
    f1: Estimate
    unanswered: int
    seconds: float
    calls: float | None
    tokens: float | None

    @classmethod
    def of(cls, rows: Sequence[Row]) -> "Summary":
        def mean(figures: list[Any]) -> float | None:
            return None if None in figures or not figures else fmean(figures)

        ran = [row for row in rows if not row.crashed]
        return cls(
            len(rows),
            Estimate.of([row.exact for row in rows]),
            Estimate.of([row.f1 for row in rows]),
            sum(not row.answer for row in rows),
            fmean(row.seconds for row in rows),
            mean([row.calls for row in ran]),
            mean([row.tokens for row in ran]),
        )


@dataclass(frozen=True, repr=False)
class Report:
    """Prints as a Markdown table, and shows as a table in a notebook."""

    kind: Kind
    rows: list[Row]

    @property
    def summary(self) -> dict[str, Summary]:
        names = dict.fromkeys(row.strategy for row in self.rows)
        return {name: Summary.of([row for row in self.rows if row.strategy == name]) for name in names}

    def _cells(self) -> list[list[str]]:
        metrics = ["Accuracy, %"] if self.kind == "fever" else ["Exact match, %", "F1, %"]
        table = [["Strategy", "n", *metrics, "No answer", "Seconds", "Calls", "Tokens"]]
        for name, s in self.summary.items():
            costs = [(s.seconds, ".1f"), (s.calls, ".1f"), (s.tokens, ",.0f")]
            table.append(
                [
                    *map(str, [one_line(name), s.n, *[s.exact, s.f1][: len(metrics)], s.unanswered]),
                    *("unknown" if figure is None else format(figure, form) for figure, form in costs),
                ]
            )
        return table

    def __repr__(self) -> str:
        head, *body = self._cells()
        widths = [max(map(cell_len, column)) for column in zip(head, *body, strict=True)]
        lines = [
            " | ".join(cell + " " * (width - cell_len(cell)) for cell, width in zip(row, widths, strict=True))
            for row in (head, ["-" * width for width in widths], *body)
        ]
        return "\n".join(f"| {line} |" for line in lines)

    def _repr_html_(self) -> str:
        head, *body = self._cells()
        rows = (tag("tr", (tag("td", cell) for cell in row)) for row in body)
        return str(tag("table", tag("thead", tag("tr", (tag("th", cell) for cell in head))), tag("tbody", rows)))
