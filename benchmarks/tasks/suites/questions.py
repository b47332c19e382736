"""MuSiQue (Trivedi et al., 2022) and FanOutQA (Zhu et al., 2024), answered through one keyword search."""

import re
import sqlite3
from collections.abc import Iterable
from functools import cache
from pathlib import Path
from typing import Any

from benchmarks.tasks.suites.public import held_out, json_lines, open_half
from benchmarks.tasks.task import Task, Tool, tools_of

SYSTEM_PROMPT = "Take your facts from the search tool, not from what you remember."
FANOUT_PERCENT = 80  # of the gold values, for an answer to be right


def musique_ids(path: Path) -> list[str]:
    return open_half(id for id, row in _rows("musique", path).items() if len(row["steps"]) >= 3)


def musique(id: str, path: Path) -> Task:
    row = _rows("musique", path)[id]

    def check(task: Task, turn: int, answer: str) -> str | None:
        found = any(_contains(answer, gold) for gold in (row["answer"], *row["aliases"]))
        return None if found else f"the answer is {row['answer']}"

    return Task(id, [row["question"]], _paragraph_search(path), check, SYSTEM_PROMPT)


def fanout_ids(path: Path) -> list[str]:
    return open_half(id for id, row in _rows("fanout", path).items() if isinstance(row["answer"], dict))


def fanout(id: str, path: Path) -> Task:
    row = _rows("fanout", path)[id]
    golds = _leaves(row["answer"])

    def check(task: Task, turn: int, answer: str) -> str | None:
        absent = [gold for gold in golds if not _contains(answer, gold)]
        enough = 100 * (len(golds) - len(absent)) >= FANOUT_PERCENT * len(golds)
        return None if enough else f"the answer lacks {absent}"

    return Task(id, [row["question"]], _step_search(path), check, SYSTEM_PROMPT)


@cache
def _rows(suite: str, path: Path) -> dict[str, dict[str, Any]]:
    """Held-out rows are dropped here, so that no search shows their text either."""
    return {id: row for row in json_lines(path) if not held_out(id := f"{suite}/{row['id']}")}


@cache
def _paragraph_search(path: Path) -> list[Tool]:
    rows = _rows("musique", path).values()
    return _search(f"{paragraph['title']}: {paragraph['text']}" for row in rows for paragraph in row["paragraphs"])


@cache
def _step_search(path: Path) -> list[Tool]:
    """FanOutQA comes without its pages, so this encyclopedia is simulated: each sub-question with its answer."""
    steps = [step for row in _rows("fanout", path).values() for step in row["steps"]]
    return _search(f"{step['text']} {step['answer']}" for step in steps if step.get("answer") is not None)


def _search(passages: Iterable[str]) -> list[Tool]:
    database = sqlite3.connect(":memory:", check_same_thread=False)
    database.execute("CREATE VIRTUAL TABLE passages USING fts5(text, tokenize=porter)")
    database.executemany("INSERT INTO passages VALUES (?)", zip(sorted(set(passages))))

    def search(query: str) -> str:
        """Search an encyclopedia by keywords. Returns the text of the top three passages."""
        terms = [f'"{word}"' for word in _words(query)]  # quoted, so that none is read as an operator
        best = "SELECT text FROM passages(?) ORDER BY rank LIMIT 3"
        hits = database.execute(best, [" OR ".join(terms)]).fetchall() if terms else []
        return "\n\n".join(hit[0] for hit in hits) or "No passage matches."

    return tools_of([search])


def _leaves(value: Any) -> list[Any]:
    if isinstance(value, dict):
        value = list(value.values())
    return [leaf for part in value for leaf in _leaves(part)] if isinstance(value, list) else [value]


def _words(text: str) -> list[str]:
    return re.findall(r"\w+", re.sub(r"(?<=\d),(?=\d{3})", "", text.casefold()))


def _contains(answer: str, gold: Any) -> bool:
    """As whole words, so that 5 is not found in 1950."""
    if isinstance(gold, float) and gold.is_integer():
        gold = int(gold)
    return f" {' '.join(_words(str(gold)))} " in f" {' '.join(_words(answer))} "
