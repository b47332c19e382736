"""Which subtask a name stands for, and which id a new one gets.

A name that is assigned again makes a new version: `rows`, then `rows__2`. Only a repair replaces a subtask.
A call that is nested in a line is that line's helper, `rows__search`. A call with no name is `search_1`.
"""

import re
from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass, field
from itertools import count

from planner_agent.plan.dag import Plan
from planner_agent.plan.refs import ITEM
from planner_agent.plan.subtask import Subtask

_VERSION = re.compile(r"(.+)__(\d+)")


@dataclass(frozen=True)
class Before:
    """What came before the lines that are being read."""

    plan: Plan = field(default_factory=Plan)
    statuses: Mapping[str, str] = field(default_factory=dict)
    earlier_turns: Collection[str] = ()
    """The names of their results."""
    is_repair: bool = False


def name_of(id: str) -> str:
    return version[1] if (version := _VERSION.fullmatch(id)) else id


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


def latest_versions(plan: Plan) -> dict[str, str]:
    def number(id: str) -> int:
        return int(version[2]) if (version := _VERSION.fullmatch(id)) else 1

    return {name_of(id): id for id in sorted((subtask.id for subtask in plan.subtasks), key=number)}


class Names:
    def __init__(self, inputs: Collection[str], before: Before) -> None:
        self.inputs, self.before = inputs, before
        self.planned = {subtask.id: subtask for subtask in before.plan.subtasks}
        self.written: set[str] = set()
        """The ids that these lines have given."""
        self._planned_ids = latest_versions(before.plan)
        self._latest = dict(self._planned_ids)

    def __contains__(self, name: str) -> bool:
        return name in self._latest or self._is_taken(name) or name in self.before.earlier_turns

    def id_of(self, name: str) -> str:
        """A name that is not known yet may be assigned further down."""
        return self._latest.get(name, name)

    def planned_id(self, name: str) -> str:
        """What the name stood for before these lines."""
        return self._planned_ids.get(name, name)

    def has_value(self, name: str) -> bool:
        """Whether a block that may not assign the name leaves a value in it. A repair does not keep the old one."""
        id = self.id_of(name)
        return id in self.written or id in self.inputs or (id in self.planned and not self.before.is_repair)

    def assign(self, name: str, used: Collection[str]) -> str:
        """The id for a line that assigns this name, and that uses these ids."""
        id = self.id_of(name)
        replaces = self.before.is_repair and id in self.planned and id not in self.written
        uses_earlier_turn = name in self.before.earlier_turns and name in used
        if not (replaces and id not in used) and (self._is_taken(id) or uses_earlier_turn or id == ITEM):
            id = self._first_free(f"{name}__{n}" for n in count(2))
        self._latest[name] = id
        self.written.add(id)
        return id

    def for_bare_call(self, callee: str, source: str) -> str:
        """In a repair, a call that has failed or still waits is replaced by writing it again."""
        mine = [
            subtask
            for id, subtask in self.planned.items()
            if self.before.is_repair and id not in self.written and re.fullmatch(rf"{re.escape(callee)}_\d+", id)
        ]
        status = self.before.statuses
        same = (each.id for each in mine if each.task == source and status[each.id] in ("failed", "pending", "skipped"))
        failed = (each.id for each in mine if status[each.id] == "failed")
        id = next(same, None) or next(failed, None) or self._first_free(f"{callee}_{n}" for n in count(1))
        self.written.add(id)
        return id

    def for_helper(self, owner: str, callee: str) -> str:
        stem = f"{owner}__{re.sub('_+', '_', callee).strip('_')}"
        id = next(id for n in count(1) if (id := f"{stem}{n}" if n > 1 else stem) not in self.written)
        self.written.add(id)
        return id

    def _is_taken(self, id: str) -> bool:
        return id in self.written or id in self.planned or id in self.inputs

    def _first_free(self, ids: Iterable[str]) -> str:
        return next(id for id in ids if not self._is_taken(id) and id not in self.before.earlier_turns)
