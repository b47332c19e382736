"""The suites, and which of their tasks a run takes."""

from collections.abc import Callable
from dataclasses import dataclass
from importlib.util import find_spec
from pathlib import Path

from benchmarks.tasks.suites import bfcl, dojo, premises, questions, records
from benchmarks.tasks.task import Task


@dataclass(frozen=True)
class Suite:
    ids: Callable[..., list[str]]
    load: Callable[..., Task]
    count: int
    """How many tasks to run when no number is given."""
    modules: tuple[str, ...] = ()
    install: str = ""
    file: str = ""
    """Its file in the data folder. With one, `ids` and `load` take its path as their last argument."""


SUITES = {
    "dojo": Suite(dojo.ids, dojo.load, 20, ("agentdojo",), "pip install agentdojo"),
    "bfcl": Suite(bfcl.ids, bfcl.load, 8, ("bfcl_eval", "mpmath"), "pip install --no-deps bfcl-eval mpmath"),
    "musique": Suite(questions.musique_ids, questions.musique, 6, file="musique.jsonl"),
    "fanout": Suite(questions.fanout_ids, questions.fanout, 6, file="fanoutqa.jsonl"),
    "records": Suite(records.ids, records.load, 5),
    "premises": Suite(premises.ids, premises.load, 20),
}


def lacking(name: str, data: Path | None = None) -> str | None:
    """What a suite needs and does not have."""
    suite = SUITES[name]
    if not all(map(find_spec, suite.modules)):
        return f"it needs `{suite.install}`"
    if suite.file and not (data and (data / suite.file).is_file()):
        return f"it needs --data DIR with {suite.file} in it; docs/benchmark.md says where to get the file"
    return None


def select(name: str, count: int, skip: int = 0, data: Path | None = None) -> list[str]:
    """The same ids each time, and none that is held out."""
    suite = SUITES[name]
    return suite.ids(*_path(suite, data))[skip : skip + count]


def load(id: str, data: Path | None = None) -> Task:
    """The task, with a fresh world."""
    suite = SUITES[id.partition("/")[0]]
    return suite.load(id, *_path(suite, data))


def _path(suite: Suite, data: Path | None) -> list[Path]:
    return [(data or Path()) / suite.file] if suite.file else []
