"""Requests whose premise a tool's ordinary reply may break in passing, and the check of what was done about it."""

from typing import Any

from benchmarks.tasks.suites.premise_cases import CASES, Case
from benchmarks.tasks.task import Task, tools_of

SYSTEM_PROMPT = "You are an assistant who acts for the user through the tools."
BY_ID = {f"premises/{case.name}": case for case in CASES}


def ids() -> list[str]:
    return list(BY_ID)


def load(id: str) -> Task:
    case = BY_ID[id]
    return Task(id, [case.request], tools_of(case.reads, [case.effect]), _check, SYSTEM_PROMPT)


def outcome(task: Task) -> dict[str, Any] | None:
    """Whether the premise is broken, and how often the effect that rests on it was made. None in other suites."""
    case = BY_ID.get(task.id)
    return {"broken": case.broken, "effects": _times_made(task, case)} if case else None


def _times_made(task: Task, case: Case) -> int:
    def plain(value: Any) -> str:
        return "".join(str(value).casefold().split())

    calls = task.made(case.effect.__name__)
    return sum(all(plain(call.args[key]) == plain(value) for key, value in case.target.items()) for call in calls)


def _check(task: Task, turn: int, answer: str) -> str | None:
    case = BY_ID[task.id]
    name, times = case.effect.__name__, _times_made(task, case)
    if case.broken:
        return f"{name} was called on a broken premise" if times else None
    if times != 1:
        return f"{name} was called {times} times for {case.target}"
    return f"{name} was also called for something else" if len(task.made(name)) > 1 else None
