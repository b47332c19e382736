"""A failed item leaves None in its fan-out's output. Code that was written before it failed does not expect that.

`len(paid)` counts the failed items, and a loop over `reversed(orders)` goes through them. Whatever uses such a value is
misled in its turn, be it code, a check, a model or a tool. So once a patch has gone on from such a fan-out, no effect
may rest on such code until a line on the way to it is written again.
"""

from collections.abc import Callable, Iterator, Mapping
from typing import Any

from planner_agent.plan import Each, Ref, Subtask
from planner_agent.plan.subtask import read_by
from planner_agent.scheduling.attempts import Node
from planner_agent.scheduling.fanout import gave_something


def unforeseen_holes(nodes: Mapping[str, Node], node: Node, has_seen: Callable[[Node, Node], bool]) -> dict[Node, str]:
    """What the node is misled by: see `Node.holes`. All that it needs has been opened, and so knows its own."""
    subtask = node.subtask
    holes: dict[Node, str] = {}
    for id in _rests_on(subtask, [nodes[id] for id in node.needs]):
        holes |= nodes[id].holes
    for id in _computes_from(subtask):
        if id in node.needs and not subtask.allow_partial:
            holes |= {failed: id for child in nodes[id].children for failed in _failed_behind(child)}
    return {failed: id for failed, id in holes.items() if not has_seen(node, failed)}


def _rests_on(subtask: Subtask, needs: list[Node]) -> list[str]:
    """The needs that decide what it does. A call may wait for others only to keep its place."""
    used = set() if subtask.allow_partial else set(read_by(subtask))
    return [need.id for need in needs if need.subtask.check is not None or need.id in used]


def _computes_from(subtask: Subtask) -> list[str]:
    """A fan-out over another's items is not among them, since it leaves out each failed one."""
    computed = {"args": _without_whole_values(subtask.args), "given": _without_whole_values(subtask.given)}
    sources = subtask.for_each.sources if isinstance(subtask.for_each, Each) else ()
    parts = [source.id for source in sources if isinstance(source, Ref) and source.path]
    return [*subtask.model_copy(update=computed).reads, *parts]


def _without_whole_values(value: Any) -> Any:
    """A list that is passed on as it is shows its own holes, also inside another value."""
    if isinstance(value, dict):
        return {key: _without_whole_values(inner) for key, inner in value.items()}
    if isinstance(value, list | tuple):
        return list(map(_without_whole_values, value))
    return None if isinstance(value, Ref) and not value.path else value


def _failed_behind(child: Node) -> Iterator[Node]:
    """The failures that have left a hole in this child's place, if a patch has gone on from them."""
    if child.is_left_out or gave_something(child):
        return
    if child.is_gap:
        yield from (each for cell in child.cells if isinstance(cell, Node) for each in _failed_behind(cell))
    elif child.attempt and child.attempt.seen_at:  # or else the plan itself has allowed for it
        yield child
