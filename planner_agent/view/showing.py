"""`show` and `save_html`: a plan, a result or a saved run, made visible."""

from collections.abc import Mapping
from os import PathLike
from pathlib import Path
from typing import Any

from planner_agent.events import Event
from planner_agent.plan import Plan
from planner_agent.results import Reasoning
from planner_agent.view.graphs import dag
from planner_agent.view.notebook import bundle
from planner_agent.view.page import page
from planner_agent.view.plain import as_text
from planner_agent.view.reading import read
from planner_agent.view.reasoning import check_reasoning
from planner_agent.view.run_view import RunView
from planner_agent.view.saved import File, load_run

Showable = Plan | Mapping[str, Any] | File


class View:
    """Draws itself as a notebook cell's last value, and prints as plain text."""

    def __init__(self, run_view: RunView, events: list[Event]) -> None:
        self._run_view, self._events = run_view, events

    def to_svg(self) -> str:
        """The DAG."""
        return str(dag(self._run_view).svg())

    def to_html(self) -> str:
        """The page that `save_html` writes."""
        return page(self._run_view, self._events)

    def _repr_mimebundle_(self, **_: Any) -> dict[str, str]:
        return bundle(self._run_view)

    def __repr__(self) -> str:
        return as_text(self._run_view)


def show(run: Showable, reasoning: Reasoning = "full") -> View:
    """A view of a result, a plan, or the saved run at a path. Hidden reasoning is absent from the output."""
    if isinstance(run, Plan):
        check_reasoning(reasoning)
        return View(RunView.of_plan(run), [])
    result = load_run(run) if isinstance(run, str | PathLike) else run
    return View(*read(result, reasoning))


def save_html(run: Showable, path: File, *, reasoning: Reasoning = "full") -> Path:
    """Writes one file that works offline: DAG, re-plans, timeline and traces, with a replay."""
    Path(path).write_text(show(run, reasoning).to_html(), encoding="utf-8")
    return Path(path)
