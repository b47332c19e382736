"""A run's progress in a terminal, or as plain lines in a pipe."""

from collections.abc import Iterator
from contextlib import contextmanager
from threading import Lock
from typing import Protocol

from rich.console import Console, Group, RenderableType
from rich.live import Live
from rich.spinner import Spinner
from rich.table import Table
from rich.text import Text

from planner_agent.events import Event
from planner_agent.plan import Patch
from planner_agent.view.captions import detail, terms
from planner_agent.view.run_view import RunView
from planner_agent.view.tasks import Task
from planner_agent.view.text import count, one_line

# In the order in which they get a row when there is no room for all.
_MARKS = {
    "waiting": ("‖", "magenta"),
    "running": ("▸", "blue"),
    "failed": ("✗", "red"),
    "contradicted": ("!", "yellow"),
    "pending": ("○", "dim"),
    "done": ("✓", "green"),
    "not taken": ("⊣", "cyan"),
    "skipped": ("»", "dim"),
    "cancelled": ("⊘", "dim"),
    "dropped": ("−", "dim"),
}
_MOST_ROWS = 20


class Take(Protocol):
    def __call__(self, event: Event, *, past: bool = False) -> None:
        """`past` marks an event from before a resume: it counts, but prints no line again."""


@contextmanager
def progress(console: Console) -> Iterator[Take]:
    """Yields a function that takes each event of a run."""
    run_view, lock = RunView(), Lock()
    animated = console.is_terminal and not console.is_dumb_terminal
    spinner = Spinner("dots", style="blue")

    def board() -> RenderableType:
        with lock:
            room = console.height - (5 if run_view.template else 4)
            return _board(run_view, spinner, max(1, min(_MOST_ROWS, room)))

    def take(event: Event, *, past: bool = False) -> None:
        with lock:
            asked = run_view.replanning
            run_view.add(event)
            lines = [] if past or event.get("within") else _news(run_view, event, animated, asked)
        is_warning = animated and bool(event.get("problems"))
        for line in lines:
            console.print(Text(line, "yellow" if is_warning else ""), soft_wrap=not animated)

    if not animated:
        yield take
        return
    # Standard output may be a pipe that waits for the answer, so it is left alone.
    with Live(console=console, get_renderable=board, refresh_per_second=8, redirect_stdout=False):
        try:
            yield take
            run_view.halt("paused")
        finally:
            run_view.halt("stopped")


def _news(run_view: RunView, event: Event, animated: bool, asked: bool) -> list[str]:
    """The lines that stay. A terminal has the rest on its board."""
    if event["type"] == "replan_started":
        replan = run_view.replans[-1]
        causes = [f"{p.kind}{f' in {p.subtask}' if p.subtask else ''}: {p.observation}" for p in replan.problems]
        return [one_line(f"re-plan {replan.number}, {cause}") for cause in causes]
    if event["type"] == "plan_revised" and (asked or Patch.model_validate(event["patch"])):
        change = run_view.revisions[-1]
        return [one_line(f"{change.name}: {change.outline}")]
    if animated:
        return []
    if event["type"] == "plan_ready":
        return [f"plan: {count(len(run_view.plan.subtasks), 'subtask')}"]
    if event["type"] == "run_ended":
        return [one_line(f"run {run_view.status}: {', '.join(run_view.summary())}. {run_view.reason}")]
    if event["type"] == "template_written":
        return [one_line(f"answer template: {event['code']}")]
    if event["subtask"] and event["type"] in ("subtask_started", "tool_started", "model_called"):
        task = run_view.task(event["subtask"])
        return [one_line(f"started {task.id}: {task.spec.task}")] if _begins_work(task, event) else []
    if event["type"] == "subtask_ended" and event["subtask"]:
        task = run_view.task(event["subtask"])
        if task.status == "dropped" and not task.attempts:
            return []
        if task.status == "not taken":
            return [] if task.parent else [one_line(f"not taken {task.id}: if {task.spec.when}")]
        line = f"{event['status']} {task.id}" + (f" ({task.note})" if task.note else "")
        return [one_line(f"{line}: {task.trouble}" if task.trouble else line)]
    return []


def _begins_work(task: Task, event: Event) -> bool:
    """A subtask with a condition starts by testing it. Only its first call shows that it is taken."""
    if task.spec.when is None and task.spec.where is None:
        return event["type"] == "subtask_started"
    attempt = task.attempts[-1]
    return event["type"] != "subtask_started" and len(attempt.events) + len(attempt.unfinished) == 1


def _board(run_view: RunView, spinner: Spinner, room: int) -> RenderableType:
    order = list(_MARKS)
    urgent = sorted(run_view.tasks.values(), key=lambda task: order.index(task.status))
    shown = {task.id for task in urgent[:room]}
    table = Table.grid(padding=(0, 1), expand=True)
    table.add_column(width=1)
    table.add_column(no_wrap=True, max_width=24)
    table.add_column(no_wrap=True, ratio=1)
    table.add_column(no_wrap=True, justify="right", style="dim")
    for task in run_view.tasks.values():
        if task.id in shown:
            mark = spinner if task.status == run_view.status == "running" else Text(*_MARKS[task.status])
            name = Text(one_line(task.id), "dim strike" if task.status == "dropped" else "bold")
            table.add_row(mark, name, _doing(task), Text("not taken" if task.status == "not taken" else task.note))
    if template := run_view.template:
        note = "not used" if template.is_discarded else "template"
        table.add_row(Text("=", "dim"), Text("answer", "bold"), Text(one_line(template.code), "dim"), Text(note))
    facts = run_view.summary() + ([f"{len(urgent) - room:,} not listed"] if len(urgent) > room else [])
    footer = Text.assemble((_phase(run_view), "bold"), (" · " + " · ".join(facts), "dim"))
    return Group(table, footer) if shown else Text(_phase(run_view), "bold")


def _phase(run_view: RunView) -> str:
    if run_view.status != "running":
        return run_view.status
    if run_view.replanning:
        return "re-planning"
    return "running" if run_view.plan.subtasks or run_view.changes else "planning"


def _doing(task: Task) -> Text:
    if task.trouble:
        return Text(one_line(task.trouble), _MARKS[task.status][1])
    text = Text(one_line(task.spec.task), "dim" if _MARKS[task.status][1] == "dim" else "")
    if task.status == "running":
        for call in task.attempts[-1].unfinished.values():
            text.append(f"  {one_line(call['tool'])}…", "blue")
    for term in filter(None, [*terms(task.spec), detail(task.spec)]):
        text.append(f"  {one_line(term)}", "dim")
    return text
