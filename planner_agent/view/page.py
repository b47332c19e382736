"""A run as one HTML file that needs no network. It is drawn here; its script only selects, searches and replays.

The run and each sub-plan have a *board*, and one board shows at a time. A board has a *stage* for its first plan
and for each revision: the DAG and the text as they were at that revision's last moment.
"""

import json
from base64 import b64encode
from collections import defaultdict
from hashlib import sha256
from itertools import accumulate
from string import Template
from typing import Any, NamedTuple

from planner_agent.events import Event
from planner_agent.view.changes import PlanChange
from planner_agent.view.diagram import ICONS
from planner_agent.view.graphs import TEMPLATE_ID, dag
from planner_agent.view.markup import Content, Markup, asset, join, tag
from planner_agent.view.run_view import RunView
from planner_agent.view.sections import facts, heading, listing, pill, question, revision
from planner_agent.view.text import one_line, readable
from planner_agent.view.timeline import timeline
from planner_agent.view.traces import template_trace, trace, trace_title

_STYLES = ("colours.css", "picture.css", "text.css", "page.css")
_SCRIPTS = ("board.js", "select.js", "zoom.js", "search.js", "replay.js")
_MOST_STAGES = 30


class _Stage(NamedTuple):
    picture: Markup
    text: Markup


def page(run_view: RunView, events: list[Event]) -> str:
    boards = list(run_view.with_subplans())
    stages = _stages(run_view, events)
    replay = {
        "times": list(accumulate((round(event["at"], 4) for event in events), max)),
        "boards": {board.key: _history(board) for board in boards},
        "icons": ICONS,
    }
    questions = run_view.questions()
    script = '"use strict";\n' + "\n".join(map(asset, _SCRIPTS))
    return Template(asset("page.html")).substitute(
        title=join(one_line(run_view.goal, 80) or "Plan"),
        style="".join(map(asset, _STYLES)),
        heading=heading(run_view),
        questions=_section("Waiting for a person", "questions", map(question, questions)) if questions else "",
        paths=join(_on(board, _path(board)) for board in boards[1:]),
        stages=join(_on(board, (stage.picture for stage in stages[board.key])) for board in boards),
        texts=join(_on(board, (stage.text for stage in stages[board.key])) for board in boards),
        sections=join(_on(board, _sections(board)) for board in boards),
        traces=join(_on(board, _traces(board)) for board in boards),
        replay=json.dumps(replay, ensure_ascii=False, separators=(",", ":")).replace("<", "\\u003c"),
        script=script,
        script_hash=b64encode(sha256(script.encode()).digest()).decode(),
    )


def _on(board: RunView, content: Content) -> Markup:
    return tag("div.board", content, data_board=board.key, hidden="" if board.path else None)


def _section(title: str, name: str, content: Content, since: int | None = None) -> Markup:
    return tag(f"section.{name}-section", tag("h2", title), tag(f"div.{name}", content), data_since=since)


def _sections(board: RunView) -> Content:
    return [
        _section("Timeline", "timeline", timeline(board).svg(alone=False)) if board.status != "planned" else None,
        [_section("Revisions", "revisions", map(revision, board.replans), first.since) for first in board.replans[:1]],
        _section("Answer", "answer", tag("div.text", board.answer), board.ended_at) if board.answer else None,
    ]


def _path(board: RunView) -> Content:
    """The way back from a sub-plan."""
    outer = board.key.rpartition("-")[0]
    back = tag("button", "← Back", data_board=outer, data_id=board.path[-1])
    about = tag("span.facts.total", pill(board.status), " ", facts(board))
    return tag("nav.path", back, tag("b", f"Sub-plan of {' › '.join(board.path)}"), about)


def _traces(board: RunView) -> list[Markup]:
    traces = {task.id: (trace_title(task), trace(board, task, replayed=True)) for task in board.rows()}
    if board.template:
        traces[TEMPLATE_ID] = tag("b", "answer"), template_trace(board.template)
    return [
        tag("article.trace", tag("h3", title, tabindex="-1"), body, data_trace=id, hidden="")
        for id, (title, body) in traces.items()
    ]


def _history(board: RunView) -> dict[str, Any]:
    statuses: dict[str, list[tuple[int, str, str]]] = {task.id: [] for task in board.rows()}
    for position, id, status, note in board.log.history:
        if id in statuses:
            statuses[id].append((position, status, note))
    by_id = [(readable(id), each) for id, each in statuses.items()]
    written = [(readable(id), task.versions[0].since) for id, task in board.tasks.items()]
    return {"offset": board.offset, "seconds": board.now, "statuses": by_id, "written": written}


def _stages(whole: RunView, events: list[Event]) -> dict[str, list[_Stage]]:
    """By board. The run is gone through again, and each board is drawn just before each of its revisions."""
    stages: dict[str, list[_Stage]] = defaultdict(list)
    ends = {
        change.position: board.key
        for board in whole.with_subplans()
        for change in _thinned([change for change in board.revisions if change.changes])
    }
    earlier = RunView()
    for position, event in enumerate(events[: max(ends, default=-1) + 1]):
        if key := ends.get(position):
            stages[key].append(_stage(earlier.find(key), until=position))
        earlier.add(event)
    for board in whole.with_subplans():
        stages[board.key].append(_stage(board, until=None))
    return stages


def _thinned(changes: list[PlanChange]) -> list[PlanChange]:
    """Each stage holds the whole plan, so a run with very many has only its first and its latest."""
    return changes[:1] + changes[1:][2 - _MOST_STAGES :]


def _stage(board: RunView, until: int | None) -> _Stage:
    changes = [change for change in board.revisions if change.changes]
    name = changes[-1].name.capitalize() if changes else "First plan"
    picture = tag("div.stage", dag(board).svg(alone=False), data_name=name, data_ends=until)
    return _Stage(picture, listing(board))
