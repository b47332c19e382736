"""A failed item leaves None in its fan-out's output. Code that was written before it failed does not expect that.

`len(paid)` counts the failed items, and a loop over `reversed(orders)` goes through them. So once a patch has gone on
from such a fan-out, no effect may rest on such code until its line is written again.
"""

from collections.abc import Callable, Iterator, Mapping
from typing import Any

from planner_agent.plan import Each, Ref, Subtask
from planner_agent.scheduling.attempts import Node
from planner_agent.scheduling.fanout import gave_something


def unforeseen_holes(nodes: Mapping[str, Node], node: Node, has_seen: Callable[[Node, Node], bool]) -> str | None:
    """A fan-out from whose whole output it computes, where nobody who wrote that code knew of a failed item."""
    if node.subtask.allow_partial:
        return None
    stack, visited = [(node, _without_plain_refs(node.subtask))], set()
    while stack:
        reader, subtask = stack.pop()
        for id in _read_whole(subtask):
            failed = (each for child in nodes[id].children for each in _failed_behind(child)) if id in nodes else ()
            if any(not (has_seen(node, each) or has_seen(reader, each)) for each in failed):
                return id
        for id in (*reader.subtask.reads, *reader.subtask.sources):
            need = nodes.get(id)
            if need and id not in visited and need.subtask.compute is not None and not need.subtask.allow_partial:
                visited.add(id)
                stack.append((need, need.subtask))
    return None


def _without_plain_refs(subtask: Subtask) -> Subtask:
    """A list that is passed on as it is shows its own holes."""

    def computed(values: dict[str, Any] | None) -> dict[str, Any]:
        return {name: value for name, value in (values or {}).items() if not isinstance(value, Ref) or value.path}

    return subtask.model_copy(update={"args": computed(subtask.args), "given": computed(subtask.given)})


def _read_whole(subtask: Subtask) -> list[str]:
    """A fan-out over another's items is not among them, since it leaves out each failed one."""
    sources = subtask.for_each.sources if isinstance(subtask.for_each, Each) else ()
    return [*subtask.reads, *(source.id for source in sources if isinstance(source, Ref) and source.path)]


def _failed_behind(child: Node) -> Iterator[Node]:
    """The failures that have left a hole in this child's place, if a patch has gone on from them."""
    if child.is_left_out or gave_something(child):
        return
    if child.is_gap:
        yield from (each for cell in child.cells if isinstance(cell, Node) for each in _failed_behind(cell))
    elif child.attempt and child.attempt.seen_at:  # or else the plan itself has allowed for it
        yield child
