"""`compare`: two runs side by side, by plan, outputs, time and tokens."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from os import PathLike
from typing import Any

from rich.cells import cell_len

from planner_agent.plan import Plan, Subtask
from planner_agent.results import SubtaskResult, owner_of
from planner_agent.text import is_only_described, jsonable
from planner_agent.usage import Spend, usage_of
from planner_agent.view.differences import differences
from planner_agent.view.markup import Markup, asset, tag
from planner_agent.view.reading import events_of
from planner_agent.view.saved import File, load_run
from planner_agent.view.text import count, duration, one_line, printable

_COLUMNS = ("", "Plan", "Status", "Output", "Time", "Tokens")
_ABSENT = "–"


@dataclass(frozen=True)
class Row:
    """One subtask, role or whole run. Each cell but the first says what was and what is."""

    cells: tuple[str, ...]
    notes: list[str]
    is_changed: bool = False


class Comparison:
    """Draws itself as a notebook cell's last value, and prints as plain text."""

    def __init__(self, before: "_Run", after: "_Run") -> None:
        self._before, self._after = before, after
        self._subtasks = {id: self._subtask(id) for id in dict.fromkeys([*after.subtasks, *before.subtasks])}
        self._rows = [*self._subtasks.values(), *self._roles(), self._whole()]

    @property
    def changed(self) -> list[str]:
        """The ids of the subtasks whose line, status or output differs, or could not be compared."""
        return [id for id, row in self._subtasks.items() if row.is_changed]

    def _subtask(self, id: str) -> Row:
        a, b = self._before, self._after
        if id in a.subtasks and id in b.subtasks:
            notes = _edits(a.subtasks[id], b.subtasks[id])
            line = "changed" if notes else "same"
        else:
            line, only = ("added", b) if id in b.subtasks else ("dropped", a)
            notes = [f"task: {one_line(only.subtasks[id].task, 160)}"]
        output, changes = self._output(id)
        is_changed = line != "same" or a.status(id) != b.status(id) or output not in ("same", "")
        cells = (id, line, _pair(a.status(id), b.status(id)), output, _pair(a.time(id), b.time(id)))
        return Row((*cells, _pair(a.tokens(id), b.tokens(id))), notes + changes, is_changed)

    def _output(self, id: str) -> tuple[str, list[str]]:
        runs = self._before, self._after
        a, b = (run.result_of(id) for run in runs)
        if a is None or b is None:
            return "", []
        errors = differences(a.error, b.error, "error")
        has_output = [each.status == "done" or each.output is not None for each in (a, b)]
        if not all(has_output):
            return "differs" if errors else "", errors
        values = [[each.output, each.artifact] for each in (a, b)]
        if any(run.is_saved for run in runs):  # a file has only JSON forms
            if any(id in run.described for run in runs) or is_only_described(values):
                return "unknown", ["A saved run has only a description of this output."]
            values = jsonable(values)
        changes = differences(values[0][0], values[1][0], "output")
        changes += differences(values[0][1], values[1][1], "artifact") + errors
        return "differs" if changes else "same", changes

    def _roles(self) -> Iterator[Row]:
        """The model calls that belong to no subtask."""
        runs = self._before, self._after
        for role in dict.fromkeys(call["role"] for run in runs for call in run.own_calls):
            calls = [[call for call in run.own_calls if call["role"] == role] for run in runs]
            times = [duration(sum(call["seconds"] for call in each)) if each else _ABSENT for each in calls]
            tokens = [_tokens(usage_of(each)) for each in calls]
            yield Row((f"({role})", "", "", "", _pair(*times), _pair(*tokens)), [])

    def _whole(self) -> Row:
        a, b = self._before, self._after
        answers = differences(a.run.get("answer"), b.run.get("answer"), "answer")
        notes = differences(a.run.get("goal"), b.run.get("goal"), "goal")
        if not (a.is_saved or b.is_saved):
            notes += differences(a.run.get("inputs", {}), b.run.get("inputs", {}), "inputs")
        notes += differences(a.plan.answer, b.plan.answer, "template") + answers
        if a.usage.calls or b.usage.calls:
            notes.append(f"model calls: {_pair(str(a.usage.calls), str(b.usage.calls))}")
        if a.usage.cost or b.usage.cost:
            costs = ("unknown" if run.usage.cost is None else f"{run.usage.cost:.4g}" for run in (a, b))
            notes.append(f"cost: {_pair(*costs)}")
        status = _pair(*(run.run.get("status") or "unfinished" for run in (a, b)))
        time, tokens = _pair(duration(a.seconds), duration(b.seconds)), _pair(_tokens(a.usage), _tokens(b.usage))
        return Row(("Whole run", "", status, "differs" if answers else "same", time, tokens), notes)

    def __repr__(self) -> str:
        rows = [Row(_COLUMNS, []), *self._rows]
        table = [[one_line(cell, 40) for cell in row.cells] for row in rows]
        widths = [max(map(cell_len, column)) for column in zip(*table, strict=True)]
        lines = []
        for row, cells in zip(rows, table, strict=True):
            padded = (cell + " " * (width - cell_len(cell)) for cell, width in zip(cells, widths, strict=True))
            lines += ["  ".join(padded).rstrip(), *(f"    {note}" for note in row.notes)]
        return printable("\n".join(lines))

    def _repr_mimebundle_(self, **_: Any) -> dict[str, str]:
        html = tag(
            "div.planner-view.planner-comparison.tex2jax_ignore.mathjax_ignore",
            tag("style", asset("colours.css"), asset("text.css"), asset("notebook.css"), asset("comparison.css")),
            tag("div.goal", tag("b", one_line(self._after.run.get("goal") or "", 600)), dir="auto"),
            tag("div.facts", f"{len(self.changed):,} of {count(len(self._subtasks), 'subtask')} changed"),
            tag("table", tag("thead", tag("tr", (tag("th", name) for name in _COLUMNS))), map(_html, self._rows)),
        )
        return {"text/html": str(html), "text/plain": repr(self)}


def compare(before: Mapping[str, Any] | File, after: Mapping[str, Any] | File) -> Comparison:
    """How two runs differ in plan, outputs, time and tokens. Each is a result, a snapshot or a saved run's path."""
    return Comparison(_Run(before), _Run(after))


class _Run:
    """One side of a comparison."""

    def __init__(self, run: Mapping[str, Any] | File) -> None:
        run = getattr(run, "value", run)  # as version="v2" wraps it
        self.run: Mapping[str, Any] = load_run(run) if isinstance(run, str | PathLike) else run
        events = events_of(self.run, "hidden")
        self.is_saved = "messages" not in self.run
        self.plan: Plan = self.run.get("plan") or Plan()
        self.subtasks = {subtask.id: subtask for subtask in self.plan.subtasks}
        self.usage = usage_of(events)
        self.described = set(map(owner_of, self.run.get("described", ())))
        own = [event for event in events if not event.get("within")]
        self.own_calls = [event for event in own if event["type"] == "model_called" and event["subtask"] is None]
        self.seconds = max((event["at"] for event in own), default=0)
        self._spans: dict[str, tuple[float, float]] = {}  # from a subtask's first start to its last end
        for event in own:
            id = owner_of(event["subtask"] or "")
            if event["type"] == "subtask_started":
                self._spans.setdefault(id, (event["at"], event["at"]))
            elif event["type"] == "subtask_ended" and id in self._spans and "kept_from" not in event:
                self._spans[id] = self._spans[id][0], event["at"]

    def result_of(self, id: str) -> SubtaskResult | None:
        return self.run.get("results", {}).get(id) if id in self.subtasks else None

    def status(self, id: str) -> str:
        if result := self.result_of(id):
            return result.status if result.taken else "not taken"
        return "pending" if id in self.subtasks else _ABSENT

    def time(self, id: str) -> str:
        result = self.result_of(id)
        if result is None or result.status in ("pending", "running", "waiting"):
            return _ABSENT
        if result.reused:
            return "reused"
        return duration(self._spans[id][1] - self._spans[id][0]) if id in self._spans else _ABSENT

    def tokens(self, id: str) -> str:
        return _tokens(self.usage.by_subtask.get(id, Spend())) if id in self.subtasks else _ABSENT


def _edits(before: Subtask, after: Subtask) -> list[str]:
    return [line for name, value in before for line in differences(value, getattr(after, name), name)]


def _pair(before: str, after: str) -> str:
    return before if before == after else f"{before} → {after}"


def _tokens(spend: Spend) -> str:
    if not spend.calls:
        return _ABSENT
    return "unknown" if spend.tokens is None else f"{spend.tokens:,}"


def _html(row: Row) -> Markup:
    name, *cells = row.cells
    marked = (tag("td.changed" if _is_a_change(n, cell) else "td", cell) for n, cell in enumerate(cells))
    notes = tag("td", tag("div.seen.text", "\n".join(row.notes)), colspan=len(cells))
    return tag("tbody", tag("tr", tag("th", name), marked), tag("tr.notes", tag("td"), notes) if row.notes else None)


def _is_a_change(column: int, cell: str) -> bool:
    """Times and tokens always differ a little, so they are not marked."""
    return cell in ("added", "dropped", "changed", "differs", "unknown") or (column == 1 and "→" in cell)
