"""Where a run's time went: one bar an attempt, under the calls of the planner."""

from collections.abc import Iterator
from math import floor, log10

from planner_agent.view.diagram import MARGIN, icon, legend
from planner_agent.view.labels import short_labels
from planner_agent.view.markup import Markup, Picture, join, tag
from planner_agent.view.run_view import RunView
from planner_agent.view.tasks import Attempt, Span, Task
from planner_agent.view.text import clip, duration, one_line, width

_LEFT, _PLOT, _RIGHT = 170, 660, 104
_TOP, _ROW, _BAR = 62, 24, 14
_KINDS = {"model": "model", "tool": "tool", "work": "function", "wait": "waiting"}


def _x(run_view: RunView, at: float) -> float:
    # A nested agent's clock or a late event must not leave the picture.
    return _LEFT + _PLOT * max(0, min(1, at / run_view.now if run_view.now else 0))


def _bar(run_view: RunView, kind: str, start: float, end: float, label: str) -> Markup:
    left = _x(run_view, start)
    return tag(
        f"rect.bar.{kind}",
        tag("title", one_line(f"{label}: {duration(end - start)}")),
        x=left,
        y=(_ROW - _BAR) / 2,
        width=max(2, _x(run_view, end) - left),
        height=_BAR,
        rx=3,
    )


def _attempt(run_view: RunView, attempt: Attempt) -> Iterator[Markup]:
    end = attempt.end(run_view.now)
    if attempt.spec.for_each is not None:  # the children do the work; this only brackets them
        yield tag("path.bracket", d=f"M{_x(run_view, attempt.start):.1f} 17v-5H{_x(run_view, end):.1f}v5")
    elif attempt.status != "not taken" and (attempt.events or end > attempt.start or attempt.status == "done"):
        yield _bar(run_view, "wait", attempt.start, end, "attempt")
    yield from (_bar(run_view, *span) for span in attempt.spans(run_view.now))
    if attempt.status not in ("done", "running", "pending"):
        mark = icon(attempt.status, round(_x(run_view, end), 1), _ROW / 2)
        yield tag("g", tag("title", one_line(attempt.trouble or attempt.status)), mark, data_status=attempt.status)


def _row(run_view: RunView, task: Task, label: str, y: float) -> Markup:
    indent = MARGIN + (14 if task.parent else 0)
    name = f"{task.id.removeprefix(task.parent.id)} {task.spec.task}" if task.parent else label
    note = task.status if task.status == "not taken" else task.note_at(run_view.now).partition(", ")[0]
    return tag(
        "g.row.gone" if task.status == "dropped" else "g.row",
        tag("title", one_line(f"{task.id}: {task.spec.task}")),
        tag("rect.lane", x=MARGIN - 8, width=_LEFT + _PLOT + _RIGHT - MARGIN, height=_ROW, rx=5),
        tag("text.detail" if task.parent else "text.name", clip(name, _LEFT - indent - 12, 12), x=indent, y=16),
        (_attempt(run_view, attempt) for attempt in task.attempts),
        tag("text.note.end", note, x=_LEFT + _PLOT + _RIGHT - MARGIN + 8, y=16),
        transform=f"translate(0 {y})",
        data_id=task.id,
    )


def _planner_row(run_view: RunView, spans: list[Span]) -> Iterator[Markup]:
    yield tag("text.detail", "plan and answer", x=MARGIN, y=16)
    for span in spans:
        yield _bar(run_view, *span)
        left = _x(run_view, span.start)
        if width(span.label, 10) + 10 < _x(run_view, span.end) - left:
            yield tag("text.inside", span.label, x=left + 5, y=15.5)
    for at, id in run_view.plan_log.planned:
        yield tag("path.tick", tag("title", f"{id} planned"), d=f"M{_x(run_view, at):.1f} 19l3 5h-6Z")


def _axis(run_view: RunView, bottom: float) -> Iterator[Markup]:
    seconds = max(run_view.now, 0.005)
    unit = 10.0 ** floor(log10(seconds / 8))
    step = next(unit * factor for factor in (1, 2, 5, 10) if seconds / (unit * factor) <= 8)
    for index in range(int(run_view.now / step) + 1):
        x = _x(run_view, index * step)
        yield tag("path.grid", d=f"M{x:.1f} {_TOP - 4}V{bottom}")
        yield tag("text.note.middle", f"{index * step:g} s", x=x, y=_TOP - 10)


def _revisions(run_view: RunView, bottom: float) -> Iterator[Markup]:
    """A band for each re-plan and steer, and a line where each further round begins."""
    free = 0.0
    for change in run_view.revisions:
        left, right = _x(run_view, change.start), _x(run_view, run_view.now if change.end is None else change.end)
        style = change.kind.replace("-", "")
        if change.kind == "round":
            yield tag("path.round", d=f"M{left:.1f} {_TOP - 4}V{bottom}")
        else:
            yield tag(f"rect.{style}", x=left, y=_TOP - 4, width=max(2, right - left), height=bottom - _TOP + 4)
        if left >= free:  # close labels would collide
            yield tag(f"text.{style}", change.name, x=left, y=bottom + 14)
            free = left + 62


def timeline(run_view: RunView) -> Picture:
    rows = [task for task in run_view.rows() if task.attempts]
    labels = short_labels(run_view.tasks, _LEFT - MARGIN - 12, 12)
    own = run_view.own_spans()
    spans = own + [span for task in rows for attempt in task.attempts for span in attempt.spans(run_view.now)]
    totals = {kind: sum(span.end - span.start for span in spans if span.kind == kind) for kind in _KINDS}
    work = sum(totals.values())
    verdict = f"{duration(work)} of work in {duration(run_view.now)}"
    verdict += f" ({work / run_view.now:.1f}×)" if run_view.now else ""

    first = _TOP + (_ROW + 4 if own or run_view.plan_log.planned else 0)
    bottom = first + _ROW * len(rows)
    key = [
        (tag(f"rect.bar.{kind}", x=-8, y=-6, width=16, height=12, rx=3), f"{name} {duration(total)}" if total else name)
        for kind, name in _KINDS.items()
        if (total := totals[kind]) or kind == "wait"
    ]
    key += [(tag("path.tick", d="M0-3l4 6h-8Z"), "subtask planned")] if run_view.plan_log.planned else []
    explained, end = legend(key, bottom + (28 if run_view.revisions else 14), _LEFT + _PLOT)
    content = [
        tag("text.title", verdict, x=MARGIN, y=28),
        tag(
            "g.axis", _axis(run_view, bottom), data_left=_LEFT, data_width=_PLOT, data_top=_TOP - 4, data_bottom=bottom
        ),
        _revisions(run_view, bottom),
        tag("g", _planner_row(run_view, own), transform=f"translate(0 {_TOP})") if first > _TOP else None,
        (_row(run_view, task, labels.get(task.id, ""), first + _ROW * index) for index, task in enumerate(rows)),
        explained,
    ]
    return Picture(join(content), _LEFT + _PLOT + _RIGHT, end + MARGIN, f"Timeline: {verdict}")
