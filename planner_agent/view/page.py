"""A run as one HTML file that needs no network. It is drawn here; its script only links and replays."""

import json
from base64 import b64encode
from hashlib import sha256
from string import Template

from planner_agent.events import Event
from planner_agent.view.diagram import ICONS
from planner_agent.view.graphs import dag
from planner_agent.view.markup import Content, Markup, asset, join, tag
from planner_agent.view.run_view import RunView
from planner_agent.view.sections import heading, revision, trace, trace_title
from planner_agent.view.text import one_line, printable
from planner_agent.view.timeline import timeline


def _stage(run_view: RunView) -> Markup:
    """The plan as it was from the last re-plan that changed it."""
    changed = [replan for replan in run_view.replans if replan.changes]
    name = f"Re-plan {changed[-1].number}" if changed else "First plan"
    return tag(
        "div.stage", dag(run_view).svg(alone=False), data_since=changed[-1].end if changed else 0, data_name=name
    )


def _section(title: str, name: str, content: Content) -> Markup:
    return tag("section", tag("h2", title), tag(f"div.{name}", content))


def _earlier_stages(events: list[Event]) -> list[Markup]:
    run_view, stages = RunView(), []
    for event in events:
        if event["type"] == "plan_revised" and any(event["patch"].values()) and not event.get("within"):
            stages.append(_stage(run_view))
        run_view.add(event)
    return stages


def page(run_view: RunView, events: list[Event]) -> str:
    sections = [
        _section("Timeline", "timeline", timeline(run_view).svg(alone=False)) if events else None,
        _section("Re-plans", "revisions", map(revision, run_view.replans)) if run_view.replans else None,
        _section("Answer", "text.answer", run_view.answer) if run_view.answer else None,
    ]
    traces = (
        tag("article.trace", tag("h3", trace_title(task)), trace(task), data_trace=task.id, hidden="")
        for task in run_view.rows()
    )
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
        stages=join([_earlier_stages(events), _stage(run_view)]),
        sections=join(sections),
        traces=join(traces),
        replay=json.dumps(replay, ensure_ascii=False).replace("<", "\\u003c"),
        script=script,
        script_hash=b64encode(sha256(script.encode()).digest()).decode(),
    )
