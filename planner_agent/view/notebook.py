"""A plan or a run as a notebook's output: images and `<details>`, which survive in an untrusted notebook."""

from collections.abc import Iterable, Iterator

from planner_agent.view.graphs import dag
from planner_agent.view.markup import Content, Markup, asset, tag
from planner_agent.view.sections import facts, heading, revision, trace, trace_title
from planner_agent.view.story import Story, Task
from planner_agent.view.text import one_line
from planner_agent.view.timeline import timeline


def _fold(title: Content, *content: Content, open: bool = False) -> Markup:
    return tag("details", tag("summary", title), content, open="" if open else None)


def _traces(tasks: Iterable[Task]) -> Iterator[Markup]:
    for task in tasks:
        if task.attempts:
            yield _fold(trace_title(task), tag("div.trace", trace(task), _traces(task.children.values())))


def as_text(story: Story) -> str:
    lines = [story.goal, facts(story) if story.status == "planned" else f"{story.status}: {facts(story)}"]
    for task in story.tasks.values():
        status = "" if story.status == "planned" else f"[{task.status}] "
        after = f" (after {', '.join(task.spec.needs)})" if task.spec.needs else ""
        lines.append(f"{status}{task.id}: {one_line(task.spec.task, 100)}{after}")
    lines += [f"re-plan {r.number}: {problem.observation}" for r in story.replans for problem in r.problems]
    return "\n".join(one_line(line) for line in lines if line)


def bundle(story: Story) -> dict[str, str]:
    ran = any(task.attempts for task in story.tasks.values())
    # An output that is still being replaced would snap shut whatever the reader had unfolded.
    settled = story.status != "running"
    html = tag(
        "div.planner-view.tex2jax_ignore.mathjax_ignore",  # or a "$" in a label would start a formula
        tag("style", asset("colours.css"), asset("text.css"), asset("notebook.css")),
        heading(story),
        dag(story).img() if story.tasks else None,
        map(revision, story.replans),
        _fold("Timeline", timeline(story).img(), open=True) if ran else None,
        _fold("Traces", _traces(story.tasks.values())) if ran and settled else None,
        _fold("Answer", tag("div.text", story.answer, dir="auto"), open=True) if story.answer else None,
    )
    return {"text/html": str(html), "text/plain": as_text(story)}
