"""Cards and arrows as SVG: the one renderer behind plans, runs and the agent's own graph."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from functools import lru_cache
from itertools import pairwise

from planner_agent.view.labels import short_labels
from planner_agent.view.layout import Box, Edge, Point, layout
from planner_agent.view.markup import Content, Markup, Picture, join, tag
from planner_agent.view.text import clip, one_line, width, wrap

MARGIN = 20
_WIDTH, _PAD, _LINE, _HEAD = 204, 12, 16, 36
_ROOM = _WIDTH - 2 * _PAD
_NOTE = 46
# Bold letters are wider, so titles are measured above their size.
_TITLE = 13.7

# Strokes inside a disc, so that no status is told by colour alone.
ICONS = {
    "pending": "",
    "running": "M-1.6-2.6 2.6 0-1.6 2.6Z",
    "waiting": "M-1.8-2.8v5.6M1.8-2.8v5.6",
    "done": "M-3.2.2-1 2.4 3.2-2.2",
    "not taken": "M-3.4 0h4.2M2.4-2.8v5.6",
    "failed": "M-2.5-2.5l5 5m0-5-5 5",
    "contradicted": "M0-3.5v3.8M0 3.3v.2",
    "skipped": "M-3-2.5-.7 0-3 2.5M1-2.5 3.3 0 1 2.5",
    "cancelled": "M-2.8 2.8 2.8-2.8",
    "dropped": "M-3 0h6",
    "template": "M-2.8-1.6h5.6M-2.8 1.6h5.6",
}


@dataclass(frozen=True)
class Card:
    id: str
    title: str
    text: str = ""
    status: str | None = None
    note: str = ""
    details: tuple[str, ...] = ()
    trouble: str = ""
    badge: str = ""
    value: str = ""
    subplan: str | None = None
    """The key of the sub-plan that its last line opens."""
    subplan_note: str = ""
    stacked: bool = False
    critical: bool = False
    terminal: bool = False


@lru_cache(maxsize=64)
def icon(status: str, x: float, y: float) -> Markup:
    disc = tag("circle", r=7), tag("path", d=ICONS[status])
    return tag("g.icon", disc, transform=f"translate({x:.1f} {y:.1f})")


def titles(ids: Iterable[str]) -> dict[str, str]:
    """Each id, cut to fit its card."""
    return short_labels(ids, _ROOM - 20, _TITLE)


def _note_fits(card: Card) -> bool:
    return not card.note or 20 + width(card.title, _TITLE) + max(_NOTE, width(card.note, 11) + 4) <= _ROOM


def _lines(card: Card) -> list[tuple[str, str]]:
    return [
        *(("words", line) for line in wrap(card.text, _ROOM, 12, 4)),
        *(("detail", line) for detail in card.details for line in wrap(detail, _ROOM, 11, 2)),
        *(("value", line) for line in wrap(card.value, _ROOM, 11, 2)),
        *(("trouble", line) for line in wrap(card.trouble, _ROOM, 11, 3)),
        *(("badge", line) for line in wrap(card.badge, _ROOM, 11, 1)),
        *([] if _note_fits(card) else [("note", card.note)]),
        *(("opener", line) for line in wrap(card.subplan_note, _ROOM, 11, 1)),
    ]


def _size(card: Card, lines: list[tuple[str, str]]) -> Point:
    if card.status is None:
        return min(_WIDTH, max(96, round(width(card.title, _TITLE)) + 40)), _HEAD
    return _WIDTH, _HEAD + (_LINE * len(lines) + 4 if lines else 0)


def _card(card: Card, lines: list[tuple[str, str]], box: Box) -> Markup:
    def rect(kind: str, shift: int = 0) -> Markup:
        radius = _HEAD / 2 if card.terminal else 8
        at = shift or None
        return tag(f"rect.{kind}", x=at, y=at, width=box.width, height=box.height, rx=radius)

    head: Content
    if card.status is None:
        head = tag("text.title.middle", clip(card.title, _ROOM, _TITLE), x=box.width / 2, y=22.5)
    else:
        head = [
            icon(card.status, _PAD + 7, 18),
            tag("text.title", clip(card.title, _ROOM - 20, _TITLE), x=_PAD + 20, y=22.5),
            tag("text.note.end", card.note, x=_WIDTH - _PAD, y=22) if _note_fits(card) else None,
        ]
    name = card.id if "…" in card.title else card.title
    marks = {"critical": card.critical, "terminal": card.terminal}
    return tag(
        ".".join(["g.card", *(name for name, applies in marks.items() if applies)]),
        tag("title", one_line(f"{name}: {card.text}" if card.text else name, 1000)),
        [rect("frame.behind", 6), rect("frame.behind", 3)] if card.stacked else None,
        rect("frame"),
        rect("tint"),
        head,
        (tag(f"text.{kind}", line, x=_PAD, y=42 + _LINE * row) for row, (kind, line) in enumerate(lines)),
        transform=f"translate({box.x:.1f} {box.y:.1f})",
        data_id=card.id,
        data_status=card.status,
        data_subplan=card.subplan,
    )


def _arrow(points: list[Point], down: bool) -> list[Markup]:
    """The line stops short of its target, where the head takes over."""
    axis = int(down)
    sign = 1 if points[-1][axis] > points[0][axis] else -1
    dx, dy = (0, sign) if down else (sign, 0)
    x, y = points[-1]
    path = "M{:.1f} {:.1f}".format(*points[0])
    for (x0, y0), (x1, y1) in pairwise([*points[:-1], (x - 7 * dx, y - 7 * dy)]):
        if x0 == x1 or y0 == y1:
            path += f"L{x1:.1f} {y1:.1f}"
        elif down:
            path += f"C{x0:.1f} {(y0 + y1) / 2:.1f} {x1:.1f} {(y0 + y1) / 2:.1f} {x1:.1f} {y1:.1f}"
        else:
            path += f"C{(x0 + x1) / 2:.1f} {y0:.1f} {(x0 + x1) / 2:.1f} {y1:.1f} {x1:.1f} {y1:.1f}"
    return [tag("path.line", d=path), _head(x, y, dx, dy)]


def _head(x: float, y: float, dx: int, dy: int) -> Markup:
    return tag("path.head", d=f"M{x:.1f} {y:.1f}l{-8 * dx - 4 * dy} {-8 * dy - 4 * dx}l{8 * dy} {8 * dx}Z")


def _loop(box: Box) -> list[Markup]:
    """An arrow from a card to itself, in the gap on its right."""
    x, y = box.x + box.width, box.y + box.height / 2
    return [tag("path.line", d=f"M{x:.1f} {y - 8:.1f}h8a8 8 0 0 1 0 16"), _head(x, y + 8, -1, 0)]


def legend(entries: Iterable[tuple[Markup, str]], top: float, room: float) -> tuple[Markup, float]:
    """Samples, drawn around the origin, with their names. Returns the rows and where they end."""
    x, y, items = 0.0, top, []
    for sample, name in entries:
        needed = 24 + width(name, 11)
        if x and x + needed > room:
            x, y = 0, y + 22
        place = f"translate({MARGIN + x + 9:.0f} {y + 7:.0f})"
        items.append(tag("g", sample, tag("text.note", name, x=14, y=4), transform=place))
        x += needed + 14
    return tag("g.legend", items), y + 14


def diagram(cards: list[Card], edges: Mapping[Edge, str], label: str, *, down: bool | None = None) -> Picture:
    """`edges` gives each edge's style: `plain`, `critical` or `dashed`."""
    lines = {card.id: _lines(card) for card in cards}
    laid = layout(tuple((card.id, _size(card, lines[card.id])) for card in cards), tuple(edges), down)
    arrows = [
        tag(
            f"g.edge.{style}",
            _loop(laid.boxes[source]) if source == target else _arrow(laid.routes[source, target], laid.down),
            data_from=source,
            data_to=target,
        )
        for (source, target), style in sorted(edges.items(), key=lambda edge: edge[1] == "critical")
    ]
    boxes = (_card(card, lines[card.id], laid.boxes[card.id]) for card in cards)
    body = tag("g", arrows, boxes, transform=f"translate({MARGIN} {MARGIN})")

    statuses = {card.status for card in cards} - {"template"}
    key = [(tag("g", icon(name, 0, 0), data_status=name), name) for name in ICONS if name in statuses]
    key = [] if statuses == {"pending"} else key
    if "critical" in edges.values():
        key.append((tag("g.edge.critical", tag("path.line", d="M-8 0h16")), "critical path"))
    rows, bottom = legend(key, MARGIN + laid.height + 22, laid.width)
    height = (bottom if key else MARGIN + laid.height) + MARGIN
    return Picture(join([body, rows]), laid.width + 2 * MARGIN, height, label)
