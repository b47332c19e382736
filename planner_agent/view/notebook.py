"""A plan or a run as a notebook's output: images and `<details>`, which survive in an untrusted notebook."""

from collections.abc import Iterable, Iterator

from planner_agent.view.captions import detail, terms
from planner_agent.view.graphs import dag
from planner_agent.view.markup import Content, Markup, asset, tag
from planner_agent.view.run_view import RunView
from planner_agent.view.sections import facts, heading, revision, template_trace, trace, trace_title
from planner_agent.view.tasks import Task
from planner_agent.view.text import one_line
from planner_agent.view.timeline import timeline


def _fold(title: Content, *content: Content, open: bool = False) -> Markup:
    return tag("details", tag("summary", title), content, open="" if open else None)


def _traces(tasks: Iterable[Task]) -> Iterator[Markup]:
    for task in tasks:
        if task.attempts:
            yield _fold(trace_title(task), tag("div.trace", trace(task), _traces(task.items)))


def _remarks(task: Task) -> str:
    spec = task.spec
    after = f"after {', '.join(spec.needs)}" if spec.needs else ""
    remarks = [one_line(each, 80) for each in (detail(spec), *terms(spec), task.outcome) if each]
    said = "; ".join(filter(None, [*remarks, after]))
    return f" ({said})" if said else ""


def as_text(run_view: RunView) -> str:
    lines = [
        run_view.goal,
        facts(run_view) if run_view.status == "planned" else f"{run_view.status}: {facts(run_view)}",
    ]
    for task in run_view.tasks.values():
        status = "" if run_view.status == "planned" else f"[{task.status}] "
        lines.append(f"{status}{task.id}: {one_line(task.spec.task, 100)}{_remarks(task)}")
    if template := run_view.template:
        lines.append(f"answer template{' (not used)' if template.is_discarded else ''}: {template.code}")
    for change in run_view.revisions:
        if change.kind == "round":
            lines.append(f"{change.name}: {change.outline}")
        lines += [f"{change.name}: {problem.observation}" for problem in change.problems]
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
        _fold("Answer template", template_trace(run_view.template)) if run_view.template and settled else None,
        _fold("Answer", tag("div.text", run_view.answer, dir="auto"), open=True) if run_view.answer else None,
    )
    return {"text/html": str(html), "text/plain": as_text(run_view)}
