"""The suites: task graphs from public files, or seeded ones of the same kinds."""

import json
import random
from collections import defaultdict
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from itertools import count, islice
from pathlib import Path
from typing import Any

import networkx as nx

from benchmarks.peers.outline import NAME, TAG, Outline, Step

Record = dict[str, Any]
Shape = list[list[int]]
"""For each step, the steps that it needs."""

_FEWEST_ITEMS = 3
_LONGEST_QUERY = 200


@dataclass(frozen=True)
class Job:
    id: str
    goal: str
    outline: Outline
    lengths: dict[int, int]
    """The length of the list that a step finds, by the step's number."""
    false_premise: bool = False


def _hops(rng: random.Random) -> Shape:
    shapes: list[Shape] = [[[], [0]], [[], []], [[], [], [0], [1]]]
    return rng.choices(shapes, [5, 3, 2])[0]


def _fan(fewest: int, most: int) -> Callable[[random.Random], Shape]:
    return lambda rng: [[], *[[0]] * round(rng.triangular(fewest, most, fewest))]


def _workflow(rng: random.Random) -> Shape:
    size = rng.choices([2, 3, 4, 5, 7], [12, 45, 30, 9, 4])[0]
    return [[earlier for earlier in range(step) if rng.random() < 0.4] for step in range(size)]


@dataclass(frozen=True)
class Suite:
    file: str
    shape: Callable[[random.Random], Shape]
    deep: bool = False
    fans: bool = False
    """Whether steps with the same dependencies stand for the items of a list that has to be found."""
    fewest_steps: int = 1
    false_premise: bool = False


SUITES = {
    "short": Suite("2wiki.jsonl", _hops),
    "fan-out": Suite("fanoutqa.jsonl", _fan(4, 9), fans=True),
    "workflow": Suite("worfbench.jsonl", _workflow, deep=True),
    "research": Suite("fanoutqa.jsonl", _fan(4, 9), deep=True, fans=True),
    "wide": Suite("fanoutqa.jsonl", _fan(9, 16), deep=True, fans=True, fewest_steps=10),
    "repair": Suite("fanoutqa.jsonl", _fan(9, 16), deep=True, fans=True, fewest_steps=10, false_premise=True),
}


def load(name: str, size: int, data: Path | None = None) -> list[Job]:
    """The first `size` jobs that fit the suite."""
    suite = SUITES[name]
    records = read_records(data / suite.file) if data else _seeded(suite)
    jobs = (job_of(record, suite) for record in records if len(record["steps"]) >= suite.fewest_steps)
    return list(islice(filter(None, jobs), size))


def read_records(path: Path) -> Iterator[Record]:
    for line in path.read_text(encoding="utf-8-sig").split("\n"):
        if line.strip():
            yield json.loads(line)


def _seeded(suite: Suite) -> Iterator[Record]:
    for seed in count():
        shape = suite.shape(random.Random(seed))
        steps = [{"id": id, "depends_on": needs} for id, needs in enumerate(shape)]
        yield {"id": f"{suite.file}-{seed}", "steps": steps}


def job_of(record: Record, suite: Suite) -> Job | None:
    """None for a graph that no planner could write down before it has seen a list."""
    texts = {step["id"]: _text(step) for step in record["steps"]}
    graph = nx.DiGraph({step["id"]: step["depends_on"] for step in record["steps"]}).reverse()
    if graph.nodes - texts or not nx.is_directed_acyclic_graph(graph):
        raise ValueError(f"The steps of {record['id']} have a cycle or an unknown dependency.")
    graph = nx.transitive_reduction(graph)
    siblings = defaultdict(list)
    for id in nx.lexicographical_topological_sort(graph, key=list(texts).index):
        needs = frozenset(graph.pred[id])
        siblings[needs if suite.fans and needs else id].append(id)
    groups: list[list[Any]] = []
    for ids in siblings.values():
        groups += [ids] if len(ids) >= _FEWEST_ITEMS else [[id] for id in ids]
    numbers = {id: number for number, ids in enumerate(groups) for id in ids}
    steps, lengths = [], {}
    for number, ids in enumerate(groups):
        before = sorted({numbers[id] for id in graph.pred[ids[0]]})
        if sum(len(groups[need]) for need in before) != len(graph.pred[ids[0]]):
            return None  # it needs some items of a list and not the others
        if len(ids) == 1:
            steps.append(Step(number, texts[ids[0]], tuple(before)))
            continue
        source = before[-1]
        if len(groups[source]) > 1 or source in lengths:
            return None
        lengths[source] = len(ids)
        steps.append(Step(number, _common([texts[id] for id in ids]), tuple(before), each=source))
    if suite.false_premise and not lengths:
        return None
    goal = _plain(record.get("question") or " ".join(step.text for step in steps))
    return Job(str(record["id"]), goal, Outline(tuple(steps), suite.deep), lengths, suite.false_premise)


def _text(step: Record) -> str:
    if step.get("relation"):  # the subject of a dependent triple gives away an earlier result
        return _plain(f"{step['relation']} of {'' if step['depends_on'] else step.get('subject', '')}")
    return _plain(step.get("text") or "What do the public records say about this subject?")[:_LONGEST_QUERY]


def _plain(text: str) -> str:
    return " ".join(TAG.sub("", NAME.sub("", text)).split())


def _common(texts: list[str]) -> str:
    """The wording that the items of a fan-out share, without the names in it."""
    words = [text.split() for text in texts]
    return " ".join(word for word in words[0] if 2 * sum(word in other for other in words) > len(words))
