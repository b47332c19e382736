"""Results, and Markdown tables of them."""

from collections.abc import Mapping, Sequence
from statistics import geometric_mean
from typing import Any, TypedDict

from benchmarks.peers.report import markdown

_FIGURES = {"seconds": ".1f", "tokens": ",.0f", "model_calls": ".1f"}


class Result(TypedDict):
    """One contender on one task. A figure is None where it is unknown."""

    task: str
    contender: str
    fault: str | None
    """None if the run was right."""
    raised: bool
    seconds: float | None
    tokens: int | None
    model_calls: int | None
    premise: dict[str, Any] | None
    turns: list[dict[str, Any]]
    calls: list[dict[str, Any]]


Entrants = dict[str, dict[str, Result]]
"""Results by the name of a table's row, then by task."""


def entrants(files: Mapping[str, Sequence[Result]]) -> Entrants:
    """A contender that is in several files is named with each."""
    found: Entrants = {}
    for file, results in files.items():
        elsewhere = {result["contender"] for other in files if other != file for result in files[other]}
        for result in results:
            name = result["contender"]
            found.setdefault(f"{name} ({file})" if name in elsewhere else name, {})[result["task"]] = result
    return dict(sorted(found.items()))


def report(entrants: Entrants) -> str:
    """Only tasks that all have run count, and in each mean only those whose figure is known for all."""
    ids = sorted({id for own in entrants.values() for id in own if all(id in other for other in entrants.values())})
    if not ids:
        return "No task was run by every contender."
    groups: dict[str, list[str]] = {}
    for id in ids:
        groups.setdefault(id.partition("/")[0], []).append(id)
    known = {figure: {id for id in ids if all(own[id][figure] for own in entrants.values())} for figure in _FIGURES}
    rows = []
    for suite, members in (groups | {"all": ids}).items():
        for name, own in entrants.items():
            right = sum(not own[id]["fault"] for id in members)
            means = [_mean([own[id][f] for id in members if id in known[f]], form) for f, form in _FIGURES.items()]
            rows.append([suite, name, f"{right}/{len(members)}", *means])
    parts = [markdown(["suite", "contender", "right", "seconds", "tokens", "model calls"], rows)]
    for figure, some in known.items():
        if len(some) < len(ids):
            parts.append(f"The means of {figure.replace('_', ' ')} leave out {len(ids) - len(some)} of the tasks.")
    if "premises" in groups:
        rows = [[name, *_premises([own[id] for id in groups["premises"]])] for name, own in entrants.items()]
        parts.append(markdown(["contender", "broken premises caught", "false alarms"], rows))
    return "\n\n".join(parts)


def _mean(values: Sequence[float], form: str) -> str:
    return format(geometric_mean(values), form) if values else "n/a"


def _premises(results: Sequence[Result]) -> list[str]:
    broken = [result for result in results if result["premise"]["broken"]]
    sound = [result for result in results if not result["premise"]["broken"]]
    caught = sum(not result["fault"] for result in broken)
    alarms = sum(not result["premise"]["effects"] or _contradicted(result) for result in sound)
    return [f"{caught}/{len(broken)}", f"{alarms}/{len(sound)}"]


def _contradicted(result: Result) -> bool:
    return any(problem["kind"] == "contradiction" for turn in result["turns"] for problem in turn["problems"])
