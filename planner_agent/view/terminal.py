"""A run's progress in a terminal, or as plain lines in a pipe."""

from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from threading import Lock
from typing import Any, Protocol

from rich.console import Console, Group, RenderableType
from rich.live import Live
from rich.spinner import Spinner
from rich.table import Table
from rich.text import Text

from planner_agent.events import Event
from planner_agent.plan import Patch
from planner_agent.questions import questions_in
from planner_agent.view.captions import detail, terms
from planner_agent.view.changes import cause_of, names
from planner_agent.view.clock import Clock
from planner_agent.view.labels import short_labels
from planner_agent.view.plain import question_lines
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
_MOST_ROWS, _ID_CELLS = 20, 28


class Take(Protocol):
    def __call__(self, event: Event, *, past: bool = False) -> None:
        """`past` marks an event from before a resume: it counts, but prints no line again."""


@contextmanager
def progress(console: Console, interrupts: Sequence[Any] = ()) -> Iterator[Take]:
    """Yields a function that takes each event of a run. What `interrupts` holds by the end is printed last."""
    run_view, lock, clock = RunView(), Lock(), Clock()
    animated = console.is_terminal and not console.is_dumb_terminal
    spinner = Spinner("dots", style="blue")

    def board() -> RenderableType:
        with lock:
            run_view.tick(clock.now)
            room = console.height - (5 if run_view.template else 4)
            return _board(run_view, spinner, max(1, min(_MOST_ROWS, room)))

    def take(event: Event, *, past: bool = False) -> None:
        with lock:
            asked = run_view.plan_log.replanning
            run_view.add(event)
            clock.hear(event)
            lines = [] if past or event.get("within") else _news(run_view, event, animated, asked)
        is_warning = animated and bool(event.get("problems"))
        for line in lines:
            console.print(Text(line, "yellow" if is_warning else ""), soft_wrap=not animated)

    with ExitStack() as screen:
        if animated:  # standard output may be a pipe that waits for the answer, so it is left alone
            screen.enter_context(
                Live(console=console, get_renderable=board, refresh_per_second=8, redirect_stdout=False)
            )
        try:
            yield take
            run_view.halt("paused", questions_in(interrupts))
        finally:
            run_view.halt("stopped")
    for line in question_lines(run_view) if interrupts else ():
        console.print(Text(line, "magenta" if animated else ""), soft_wrap=True)


def _news(run_view: RunView, event: Event, animated: bool, asked: bool) -> list[str]:
    """The lines that stay. A terminal has the rest on its board."""
    if event["type"] == "replan_started":
        replan = run_view.replans[-1]
        causes = [f"{cause_of(p)}{f' in {p.subtask}' if p.subtask else ''}: {p.observation}" for p in replan.problems]
        return [one_line(f"{replan.name}, {cause}") for cause in causes]
    if event["type"] == "plan_revised" and (asked or Patch.model_validate(event["patch"])):
        change = run_view.revisions[-1]
        return [one_line(f"{change.name}: {change.outline}")]
    if event["type"] == "subtasks_reset" and run_view.revisions and (change := run_view.revisions[-1]).again:
        return [one_line(f"{change.name}: run again {names(change.again)}")]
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
    return event["type"] != "subtask_started" and len(attempt.entries) + len(attempt.unfinished) == 1


def _board(run_view: RunView, spinner: Spinner, room: int) -> RenderableType:
    order = list(_MARKS)
    urgent = sorted(run_view.tasks.values(), key=lambda task: order.index(task.status))
    shown = {task.id for task in urgent[:room]}
    labels = short_labels(shown, _ID_CELLS, 2)  # a wide character is one em, and takes two cells
    table = Table.grid(padding=(0, 1), expand=True)
    table.add_column(width=1)
    table.add_column(no_wrap=True, max_width=_ID_CELLS)
    table.add_column(no_wrap=True, ratio=1)
    table.add_column(no_wrap=True, justify="right", style="dim")
    for task in run_view.tasks.values():
        if task.id in shown:
            mark = spinner if task.status == run_view.status == "running" else Text(*_MARKS[task.status])
            name = Text(labels[task.id], "dim strike" if task.status == "dropped" else "bold")
            note = "not taken" if task.status == "not taken" else task.note_at(run_view.now)
            table.add_row(mark, name, _doing(run_view, task), Text(note))
    if template := run_view.template:
        note = "not used" if template.is_discarded else "template"
        table.add_row(Text("=", "dim"), Text("answer", "bold"), Text(one_line(template.code), "dim"), Text(note))
    facts = run_view.summary() + ([f"{len(urgent) - room:,} not listed"] if len(urgent) > room else [])
    footer = Text.assemble((_phase(run_view), "bold"), (" · " + " · ".join(facts), "dim"))
    return Group(table, footer) if shown else Text(_phase(run_view), "bold")


def _phase(run_view: RunView) -> str:
    if run_view.status != "running":
        return run_view.status
    if run_view.plan_log.replanning:
        return "re-planning"
    return "running" if run_view.plan.subtasks or run_view.log.history else "planning"


def _doing(run_view: RunView, task: Task) -> Text:
    if task.trouble:
        return Text(one_line(task.trouble), _MARKS[task.status][1])
    text = Text(one_line(task.spec.task), "dim" if _MARKS[task.status][1] == "dim" else "")
    if task.status == "running":
        for _, tool, _ in task.attempts[-1].unfinished:
            text.append(f"  {one_line(tool)}…", "blue")
        for subplan in run_view.subplans_of(task):
            text.append(f"  sub-plan: {subplan.summary()[0]}", "blue")
    for term in filter(None, [*terms(task.spec), detail(task.spec)]):
        text.append(f"  {one_line(term)}", "dim")
    return text
