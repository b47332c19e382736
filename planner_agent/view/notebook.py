"""A plan or a run as a notebook's output: images and `<details>`, which survive in an untrusted notebook."""

from collections.abc import Iterable, Iterator

from planner_agent.view.graphs import dag
from planner_agent.view.markup import Content, Markup, asset, tag
from planner_agent.view.run_view import RunView, Task
from planner_agent.view.sections import facts, heading, revision, trace, trace_title
from planner_agent.view.text import one_line
from planner_agent.view.timeline import timeline


def _fold(title: Content, *content: Content, open: bool = False) -> Markup:
    return tag("details", tag("summary", title), content, open="" if open else None)


def _traces(tasks: Iterable[Task]) -> Iterator[Markup]:
    for task in tasks:
        if task.attempts:
            yield _fold(trace_title(task), tag("div.trace", trace(task), _traces(task.children.values())))


def as_text(run_view: RunView) -> str:
    lines = [
        run_view.goal,
        facts(run_view) if run_view.status == "planned" else f"{run_view.status}: {facts(run_view)}",
    ]
    for task in run_view.tasks.values():
        status = "" if run_view.status == "planned" else f"[{task.status}] "
        after = f" (after {', '.join(task.spec.needs)})" if task.spec.needs else ""
        lines.append(f"{status}{task.id}: {one_line(task.spec.task, 100)}{after}")
    lines += [f"re-plan {r.number}: {problem.observation}" for r in run_view.replans for problem in r.problems]
    return "\n".join(one_line(line) for line in lines if line)


def bundle(run_view: RunView) -> dict[str, str]:
    ran = any(task.attempts for task in run_view.tasks.values())
    # An output that is still being replaced would snap shut whatever the reader had unfolded.
    settled = run_view.status != "running"
    html = tag(
        "div.planner-view.tex2jax_ignore.mathjax_ignore",  # or a "$" in a label would start a formula
        tag("style", asset("colours.css"), asset("text.css"), asset("notebook.css")),
        heading(run_view),
        dag(run_view).img() if run_view.tasks else None,
        map(revision, run_view.replans),
        _fold("Timeline", timeline(run_view).img(), open=True) if ran else None,
        _fold("Traces", _traces(run_view.tasks.values())) if ran and settled else None,
        _fold("Answer", tag("div.text", run_view.answer, dir="auto"), open=True) if run_view.answer else None,
    )
    return {"text/html": str(html), "text/plain": as_text(run_view)}
