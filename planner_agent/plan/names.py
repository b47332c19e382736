"""Which subtask a name stands for, and which id a new one gets.

A name that is assigned again makes a new version: `rows`, then `rows__2`. Only a repair replaces a subtask.
A call that is nested in a line is that line's helper, `rows__search`. A call with no name is `search_1`.
"""

import re
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import count

from planner_agent.plan.corrections import is_worded_alike, may_be_correction
from planner_agent.plan.dag import Plan
from planner_agent.plan.refs import ITEM
from planner_agent.plan.subtask import Subtask

_VERSION = re.compile(r"(.+)__(\d+)")
_PROBLEMS = ("failed", "contradicted")
NOT_BEGUN = ("pending", "skipped")


@dataclass(frozen=True)
class Before:
    """What came before the lines that are being read."""

    plan: Plan = field(default_factory=Plan)
    statuses: Mapping[str, str] = field(default_factory=dict)
    earlier_turns: Mapping[str, str] = field(default_factory=dict)
    """By name, the addresses of their results."""
    is_repair: bool = False


def name_of(id: str) -> str:
    return version[1] if (version := _VERSION.fullmatch(id)) else id


def statement_of(id: str) -> str:
    """The id of the line that it is a helper of, or its own."""
    owner = id.rpartition("__")[0]
    return owner if owner and name_of(id) == id else id


def helpers_of(id: str, subtasks: Mapping[str, Subtask]) -> list[str]:
    found: dict[str, None] = {}
    stack = [id]
    while stack:
        for need in subtasks[stack.pop()].needs:
            is_helper = need.startswith(f"{id}__") and need.rpartition("__")[0] == id and name_of(need) == need
            if is_helper and need in subtasks and need not in found:
                found[need] = None
                stack.append(need)
    return list(found)


def is_bare_call(id: str, callee: str) -> bool:
    return bool(re.fullmatch(rf"{re.escape(callee)}_\d+", id))


def versions_in(plan: Plan) -> dict[str, list[str]]:
    """By name, its ids from the first to the latest."""

    def number(id: str) -> int:
        return int(version[2]) if (version := _VERSION.fullmatch(id)) else 1

    versions: dict[str, list[str]] = {}
    for id in sorted((subtask.id for subtask in plan.subtasks), key=number):
        versions.setdefault(name_of(id), []).append(id)
    return versions


def latest_versions(plan: Plan) -> dict[str, str]:
    return {name: ids[-1] for name, ids in versions_in(plan).items()}


class Names:
    def __init__(self, inputs: Collection[str], before: Before) -> None:
        self.inputs, self.before = inputs, before
        self.planned = {subtask.id: subtask for subtask in before.plan.subtasks}
        self.written: set[str] = set()
        """The ids that these lines have given."""
        self.copied: list[str] = []
        """The finished calls with no name that the last statement repeats word for word."""
        self.corrected: set[str] = set()
        """The waiting calls with no name that these lines have replaced with other text."""
        self.in_question: set[str] = set()
        """The waiting calls with no name beside which these lines add one that may be meant in their place."""
        self.carried_over: set[str] = set()
        """The names of earlier turns that the present statement reads before it assigns them."""
        self._planned_ids = latest_versions(before.plan)
        self._latest = dict(self._planned_ids)
        self._numbers: dict[str, Iterator[int]] = {}  # by the stem of an id
        self._versions = versions_in(before.plan)
        self._replacing: dict[str, str] = {}  # by name, the subtask that the present statement takes the place of
        troubled = [id for id in self.planned if before.is_repair and before.statuses.get(id) in _PROBLEMS]
        self._affected = {*troubled, *before.plan.descendants(*troubled)} if troubled else set()

    def __contains__(self, name: str) -> bool:
        return name in self._latest or self._is_taken(name) or name in self.before.earlier_turns

    def id_of(self, name: str) -> str:
        """A name that is not known yet may be assigned further down."""
        return self._latest.get(name, name)

    def planned_id(self, name: str) -> str:
        """What the name stood for before these lines."""
        return self._planned_ids.get(name, name)

    def has_value(self, name: str) -> bool:
        """Whether a block that may not assign the name leaves a value in it. What a repair replaces is gone."""
        id = self.id_of(name)
        if id in self.written or id in self.inputs:
            return True
        return id != self._replacing.get(name) if id in self.planned else name in self.carried_over

    def begin_repair(self, names: Iterable[str], sources: Collection[str], builds_on: Collection[str]) -> None:
        """Find the version of each name that a statement writes again. The name then means the version before that.

        `sources` are the texts of the statement and its calls. `builds_on` are the names that it makes from themselves.
        """
        self._replacing = {}
        for name in names:
            versions = self._versions.get(name_of(name), [])
            passed = max((n + 1 for n, id in enumerate(versions) if id in self.written), default=0)
            left = versions[passed:] if name == name_of(name) else [id for id in versions[passed:] if id == name]
            same = [id for id in left if self.planned[id].task in sources]
            if not (same or (left and name not in builds_on)):
                continue
            candidates = same or left
            id = next((id for id in candidates if self.before.statuses.get(id) != "done"), candidates[-1])
            self._replacing[name] = id
            self._latest[name_of(name)] = versions[max(versions.index(id) - 1, 0)]

    def assign(self, name: str, used: Collection[str]) -> str:
        """The id for a line that assigns this name, and that uses these ids."""
        id = self._replacing.get(name, self.id_of(name))
        replaces = name in self._replacing and id not in self.written and id not in used
        uses_earlier_turn = name in self.before.earlier_turns and name in used
        if not replaces and (self._is_taken(id) or uses_earlier_turn or id == ITEM):
            id = self._next_free(f"{name}__", 2)
        self._latest[name_of(name) if replaces else name] = id
        self.written.add(id)
        if not self._affected.isdisjoint(used):
            self._affected.add(id)
        return id

    def for_bare_calls(self, calls: Sequence[tuple[str, str]]) -> list[str]:
        """The ids for one statement's calls that have no name, each given as its callee and its source.

        In a repair, any call of its tool replaces one that has failed. One that still waits is replaced only by its
        own text or a correction, since another call may be meant beside it. A finished one that is copied out with
        the rest of its block stays as it is.
        """
        statuses = self.before.statuses
        same: list[str | None] = []
        for callee, source in calls:
            ids = [id for id in self._replaceable(callee) if self.planned[id].task == source and id not in same]
            same.append(min(ids, key=lambda id: statuses[id] == "done", default=None))
        changed: list[str | None] = []
        for (callee, source), match in zip(calls, same, strict=True):
            ids = [id for id in self._replaceable(callee) if not match and id not in [*same, *changed]]
            failed = [id for id in ids if statuses[id] == "failed"]
            similar = [id for id in ids if statuses[id] in NOT_BEGUN and self._may_correct(source, self.planned[id])]
            corrected = [id for id in similar if is_worded_alike(source, self.planned[id].task)]
            changed.append(next(iter(failed or corrected), None))
            self.in_question.update(() if failed or corrected else similar)
        self.corrected |= {id for id in changed if id and statuses[id] != "failed"}
        replaced = [id for id in (*same, *changed, *self._replacing.values()) if id]
        is_rewritten = any(statuses.get(id) != "done" for id in replaced)

        # It may be meant anew, or the whole plan may have been copied out.
        self.copied = [] if is_rewritten else list(filter(None, same))

        given = []
        for (callee, _), match, other in zip(calls, same, changed, strict=True):
            id = (match or other) if is_rewritten else None
            given.append(id or self._next_free(f"{callee}_", 1))
            self.written.add(given[-1])
        return given

    def _may_correct(self, source: str, old: Subtask) -> bool:
        """Another check is a further guard, and never takes the place of one."""
        return old.check is None and may_be_correction(source, old.task, set(map(name_of, self._affected)))

    def _replaceable(self, callee: str) -> list[str]:
        ids = self.planned if self.before.is_repair else ()
        return [id for id in ids if id not in self.written and is_bare_call(id, callee)]

    def for_helper(self, owner: str, callee: str) -> str:
        stem = f"{owner}__{re.sub('_+', '_', callee).strip('_')}"
        id = next(id for n in count(1) if (id := f"{stem}{n}" if n > 1 else stem) not in self.written)
        self.written.add(id)
        return id

    def _is_taken(self, id: str) -> bool:
        return id in self.written or id in self.planned or id in self.inputs

    def _next_free(self, stem: str, first: int) -> str:
        ids = (f"{stem}{n}" for n in self._numbers.setdefault(stem, count(first)))
        return next(id for id in ids if not self._is_taken(id) and id not in self.before.earlier_turns)
