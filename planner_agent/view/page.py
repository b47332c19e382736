"""A run as one HTML file that needs no network. It is drawn here; its script only links and replays."""

import json
from base64 import b64encode
from hashlib import sha256
from string import Template

from planner_agent.events import Event
from planner_agent.view.diagram import ICONS
from planner_agent.view.graphs import TEMPLATE_ID, dag
from planner_agent.view.markup import Content, Markup, asset, join, tag
from planner_agent.view.run_view import RunView
from planner_agent.view.sections import heading, revision, template_trace, trace, trace_title
from planner_agent.view.text import one_line, printable
from planner_agent.view.timeline import timeline


def _stage(run_view: RunView) -> Markup:
    """The plan as it was from the last re-plan or round that changed it."""
    name, since = "First plan", 0.0
    for change in run_view.revisions:
        if change.changes:
            # A round's subtasks start while it is being written; a re-plan's, once it is whole.
            name, since = change.name.capitalize(), change.start if change.kind == "round" else change.end or 0
    return tag("div.stage", dag(run_view).svg(alone=False), data_since=since, data_name=name)


def _section(title: str, name: str, content: Content) -> Markup:
    return tag("section", tag("h2", title), tag(f"div.{name}", content))


def _earlier_stages(whole: RunView, events: list[Event]) -> list[Markup]:
    ends = {change.position for change in whole.revisions if change.changes}
    run_view, stages = RunView(), []
    for position, event in enumerate(events):
        if position in ends:
            stages.append(_stage(run_view))
        run_view.add(event)
    return stages


def page(run_view: RunView, events: list[Event]) -> str:
    sections = [
        _section("Timeline", "timeline", timeline(run_view).svg(alone=False)) if events else None,
        _section("Re-plans", "revisions", map(revision, run_view.replans)) if run_view.replans else None,
        _section("Answer", "text.answer", run_view.answer) if run_view.answer else None,
    ]
    traces = [
        tag("article.trace", tag("h3", trace_title(task)), trace(task), data_trace=task.id, hidden="")
        for task in run_view.rows()
    ]
    if run_view.template:
        content = tag("h3", tag("b", "answer")), template_trace(run_view.template)
        traces.append(tag("article.trace", content, data_trace=TEMPLATE_ID, hidden=""))
    changes = [(at, printable(id), status, note) for at, id, status, note in run_view.changes]
    replay = {
        "seconds": run_view.now,
        "changes": changes,
        "planned": [(at, printable(id)) for at, id in run_view.planned],
        "icons": ICONS,
    }
    script = asset("page.js")
    return Template(asset("page.html")).substitute(
        title=join(one_line(run_view.goal, 80) or "Plan"),
        style="".join(asset(name) for name in ("colours.css", "picture.css", "text.css", "page.css")),
        heading=heading(run_view),
        stages=join([_earlier_stages(run_view, events), _stage(run_view)]),
        sections=join(sections),
        traces=join(traces),
        replay=json.dumps(replay, ensure_ascii=False).replace("<", "\\u003c"),
        script=script,
        script_hash=b64encode(sha256(script.encode()).digest()).decode(),
    )
