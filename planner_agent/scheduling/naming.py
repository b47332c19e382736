"""Work is named by what it is: the subtask, and the attempts that it rests on.

So when the plan changes, each subtask finds its attempt again, finished or running, unless something under it has
changed. These names are a stored format: a paused run finds its records by them.
"""

from collections import Counter
from collections.abc import Iterable, Sequence
from typing import Any

from planner_agent.plan import Subtask
from planner_agent.plan.schemas import json_schema
from planner_agent.scheduling.attempts import Attempt, Node
from planner_agent.storage.codec import Packer, digest


def fingerprint(subtask: Subtask) -> dict[str, Any]:
    """What makes a subtask the same one. Fields at their defaults are left out, so that new ones change no key."""
    schema = subtask.output_schema and json_schema(subtask.output_schema)
    fields = vars(subtask) | {"for_each": subtask.for_each is not None, "output_schema": schema}
    return {name: value for name, value in fields.items() if value is not None and value is not False}


def work_name(subtask: Subtask, needs: Iterable[Attempt]) -> str:
    return digest(fingerprint(subtask), *map(_basis, needs))


def gathering_name(id: str, children: Iterable[Attempt]) -> str:
    """Of a fan-out's own result, which is put together from its children's."""
    return digest(id, *map(_basis, children))


class ChildNames:
    """Names the children of one fan-out, as their items arrive.

    A child is named by its item and not by its place, so it survives a change to the other items.
    """

    def __init__(self, id: str, stem: str = "", needs: Sequence[Attempt] = ()) -> None:
        self._id, self._stem, self._needs = id, stem, needs
        self._names: Counter[str] = Counter()
        self._lines: Counter[str] = Counter()

    def name(self, child: Node, cells: Iterable[Attempt]) -> str:
        packer = Packer(share=False, canonical=True)
        name = digest(self._stem, child.item, packer=packer)
        if packer.lossy:  # an item that cannot be read cannot be told from one in another list
            name = digest(name, child.id, *map(_basis, [*self._needs, *cells]))
        self._names[name] += 1
        return f"{name}{self._names[name]}"

    def line(self, item: Any) -> str:
        """Unlike its name, a child's line stays the same when its subtask is rewritten."""
        name = digest(item)
        self._lines[name] += 1
        return f"{self._id}[{name[:16]}-{self._lines[name]}]"


def children_lines(id: str, items: Sequence[Any]) -> list[str]:
    return list(map(ChildNames(id).line, items))


def _basis(need: Attempt) -> str:
    return f"{need.key} {need.usable}"
