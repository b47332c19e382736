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


def children_names(stem: str, children: Sequence[Node], needs: Sequence[Attempt]) -> list[str]:
    """A child is named by its item and not by its place, so it survives a change to the other items."""
    seen: Counter[str] = Counter()
    names = []
    for child in children:
        packer = Packer(share=False, canonical=True)
        name = digest(stem, child.item, packer=packer)
        if packer.lossy:  # an item that cannot be read cannot be told from one in another list
            name = digest(name, child.id, *map(_basis, needs))
        seen[name] += 1
        names.append(f"{name}{seen[name]}")
    return names


def children_lines(id: str, items: Sequence[Any]) -> list[str]:
    """Unlike its name, a child's line stays the same when its subtask is rewritten."""
    seen: Counter[str] = Counter()
    lines = []
    for item in map(digest, items):
        seen[item] += 1
        lines.append(f"{id}[{item[:16]}-{seen[item]}]")
    return lines


def _basis(need: Attempt) -> str:
    return f"{need.key} {need.usable}"
