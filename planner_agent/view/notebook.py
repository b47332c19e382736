"""A plan or a run as a notebook's output: images and `<details>`, which survive in an untrusted notebook."""

from collections.abc import Iterable, Iterator

from planner_agent.view.graphs import dag
from planner_agent.view.markup import Content, Markup, asset, tag
from planner_agent.view.plain import as_text
from planner_agent.view.run_view import RunView
from planner_agent.view.sections import heading, listing, outcome, question, revision
from planner_agent.view.tasks import Task
from planner_agent.view.timeline import timeline
from planner_agent.view.traces import template_trace, trace, trace_title


def bundle(run_view: RunView) -> dict[str, str]:
    html = tag(
        "div.planner-view.tex2jax_ignore.mathjax_ignore",  # or a "$" in a label would start a formula
        tag("style", asset("colours.css"), asset("text.css"), asset("notebook.css")),
        heading(run_view),
        map(question, run_view.questions()) if run_view.status == "paused" else None,
        _run(run_view),
    )
    return {"text/html": str(html), "text/plain": as_text(run_view)}


def _run(run_view: RunView) -> Content:
    ran = any(task.attempts for task in run_view.tasks.values())
    # An output that is still being replaced would snap shut whatever the reader had unfolded.
    settled = run_view.status != "running"
    return [
        dag(run_view).img() if run_view.tasks else None,
        _fold("Plan as text", listing(run_view)) if run_view.tasks and settled else None,
        map(revision, run_view.replans),
        _fold("Timeline", timeline(run_view).img(), open=not run_view.path) if ran else None,
        _fold("Traces", _traces(run_view, run_view.tasks.values())) if ran and settled else None,
        _fold("Answer template", template_trace(run_view.template)) if run_view.template and settled else None,
        _fold("Answer", tag("div.text", run_view.answer, dir="auto"), open=True) if run_view.answer else None,
    ]


def _fold(title: Content, *content: Content, open: bool = False) -> Markup:
    return tag("details", tag("summary", title), content, open="" if open else None)


def _traces(run_view: RunView, tasks: Iterable[Task]) -> Iterator[Markup]:
    for task in tasks:
        if task.attempts:
            subplans = (run_view.subplans[key] for attempt in task.attempts for key in attempt.subplans)
            inner = (tag("div.subplan", tag("b", "Sub-plan"), outcome(subplan), _run(subplan)) for subplan in subplans)
            yield _fold(
                trace_title(task), tag("div.trace", trace(run_view, task), inner, _traces(run_view, task.items))
            )
