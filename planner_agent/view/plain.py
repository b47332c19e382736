"""A plan or a run as plain text."""

from collections.abc import Iterator

from planner_agent.view.captions import QUESTIONS, detail, terms
from planner_agent.view.run_view import RunView
from planner_agent.view.sections import facts
from planner_agent.view.tasks import Task
from planner_agent.view.text import one_line, readable


def as_text(run_view: RunView) -> str:
    about = facts(run_view) if run_view.status == "planned" else f"{run_view.status}: {facts(run_view)}"
    return "\n".join(filter(None, [one_line(run_view.goal), about, *_lines(run_view), *question_lines(run_view)]))


def question_lines(run_view: RunView) -> Iterator[str]:
    for asking in run_view.questions():
        yield readable(f"{asking.who} {QUESTIONS[asking.question['kind']]} {asking.question['text']}")


def _lines(run_view: RunView) -> Iterator[str]:
    for task in run_view.tasks.values():
        status = "" if run_view.status == "planned" else f"[{task.status}] "
        yield one_line(f"{status}{task.id}: {one_line(task.spec.task, 100)}{_remarks(task)}")
        for each in (task, *task.items):
            for subplan in run_view.subplans_of(each):
                heading = [one_line(f"{each.id}: {each.spec.task}")] if each.parent else []
                yield from (f"    {line}" for line in (*heading, *_lines(subplan)))
    if template := run_view.template:
        yield one_line(f"answer template{' (not used)' if template.is_discarded else ''}: {template.code}")
    for change in run_view.revisions:
        yield from (one_line(f"{change.name}: {problem.observation}") for problem in change.problems)
        if change.end is not None or change.kind == "round":
            yield one_line(f"{change.name}: {change.outline}")


def _remarks(task: Task) -> str:
    spec = task.spec
    after = f"after {', '.join(spec.needs)}" if spec.needs else ""
    remarks = [one_line(each, 80) for each in (detail(spec), *terms(spec), task.outcome) if each]
    said = "; ".join(filter(None, [*remarks, after]))
    return f" ({said})" if said else ""
