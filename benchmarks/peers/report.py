"""Figures as Markdown tables."""

from collections.abc import Iterable, Sequence

Figures = dict[str, dict[str, dict[str, float]]]
"""By suite and contender: `seconds` and `tokens` a job."""


def markdown(header: Sequence[str], rows: Iterable[Sequence[object]]) -> str:
    return "\n".join(f"| {' | '.join(map(str, row))} |" for row in [header, ["---"] * len(header), *rows])


def table(figures: Figures) -> str:
    rows = [
        [suite, *(f"{each['seconds']:.1f} s, {each['tokens'] / 1000:.1f}k" for each in row.values())]
        for suite, row in figures.items()
    ]
    return markdown(["seconds, tokens", *next(iter(figures.values()))], rows)
