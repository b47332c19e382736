"""SayCan's score tables as one picture: a panel for each step, with bars for say, can and their product."""

from planner_agent.strategies.table import Score, Table
from planner_agent.view.markup import Markup, Picture, join, tag
from planner_agent.view.text import clip, count

_ROWS, _ROW, _HEAD, _MARGIN = 5, 20, 48, 16
_NAME, _BAR, _COLUMN = 160, 44, 82
_PANEL = _NAME + 3 * _COLUMN + _MARGIN
_COLUMNS = {"say": "model", "can": "tool", "say × can": "work"}


def _shown(table: Table) -> list[Score]:
    """The skill that was taken, and those that the model favoured most."""
    taken = table.taken
    others = sorted((row for row in table.rows if row is not taken), key=lambda row: -row.say)
    return [taken, *others[: _ROWS - 1]]


def _row(row: Score, y: float, style: str) -> Markup:
    parts = [tag(f"text{style}", clip(row.skill, _NAME - 8, 12), x=0, y=y)]
    for n, (value, colour) in enumerate(zip((row.say, row.can, row.score), _COLUMNS.values(), strict=True)):
        x = _NAME + n * _COLUMN
        parts += [
            tag("rect.bar.wait", x=x, y=y - 9, width=_BAR, height=9, rx=2),
            tag(f"rect.bar.{colour}", x=x, y=y - 9, width=_BAR * value, height=9, rx=2),
            tag("text.note", f"{value:.2f}", x=x + _BAR + 4, y=y),
        ]
    return join(parts)


def _panel(number: int, table: Table) -> Markup:
    taken, wanted = table.taken, table.wanted
    source = "log-probabilities" if table.source == "logprobs" else "a ranking"
    return join(
        [
            tag("text.title", clip(f"{number}. {taken.skill}", _PANEL - 2 * _MARGIN, 13), x=0, y=12),
            tag("text.note", f"say from {source}", x=0, y=30),
            (tag("text.note", name, x=_NAME + n * _COLUMN, y=30) for n, name in enumerate(_COLUMNS)),
            (
                _row(row, _HEAD + n * _ROW, ".name" if row is taken else ".trouble" if row is wanted else "")
                for n, row in enumerate(_shown(table))
            ),
        ]
    )


def picture(tables: list[Table]) -> Picture:
    height = _HEAD + _ROW * max((len(_shown(table)) for table in tables), default=0) + 4
    panels = (
        tag("g", _panel(n + 1, table), transform=f"translate({_MARGIN + n % 2 * _PANEL} {_MARGIN + n // 2 * height})")
        for n, table in enumerate(tables)
    )
    width = _MARGIN + min(len(tables), 2) * _PANEL
    label = f"SayCan's scores for {count(len(tables), 'step')}"
    return Picture(join(panels), width, _MARGIN + -(-len(tables) // 2) * height, label)
