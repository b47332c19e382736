"""A tool's empty reply must not reach an effect's arguments unless a model or a person has seen it."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass

from planner_agent.plan import Expr, Ref, Subtask
from planner_agent.plan.refs import ITEM, carried_refs
from planner_agent.plan.subtask import is_one_call
from planner_agent.results import owner_of
from planner_agent.runtime.outcomes import is_empty
from planner_agent.scheduling.attempts import Node

_FARTHEST = 20  # computed subtasks through which a reply is followed


@dataclass(frozen=True)
class EmptyReplies:
    nodes: Mapping[str, Node]
    is_function: Callable[[Subtask], bool]
    has_seen: Callable[[Node, Node], bool]
    """Whether whoever wrote the first subtask had seen the second's result."""

    def reaching(self, node: Node) -> list[str]:
        """The subtasks whose empty replies its arguments would hold."""
        found = self._behind(node, node.subtask.args, {})
        return list(dict.fromkeys(owner_of(each.id) for each in found))

    def _behind(self, node: Node, value: object, known: dict[Node, list[Node]]) -> list[Node]:
        found = []
        for source in (each for ref in carried_refs(value) for each in self._picked(node, ref)):
            result, subtask = source.result, source.subtask
            if result.status != "done" or not result.taken or result.fell_back or self.has_seen(node, source):
                continue
            if subtask.compute is not None:
                if source not in known and len(known) < _FARTHEST:
                    known[source] = []
                    behind = self._behind(source, Expr(subtask.compute), known)
                    # An empty list that is joined to another leaves no hole.
                    known[source] = behind if is_empty(result.value) or not isinstance(result.value, list) else []
                found += known.get(source, [])
            elif (self.is_function(subtask) or is_one_call(subtask)) and is_empty(result.value):
                found.append(source)
        return found

    def _picked(self, node: Node, ref: Ref) -> Iterator[Node]:
        """Of a fan-out, only an item that is picked out is a reply. Its whole list is ours."""
        position = ref.path[0] if ref.path and isinstance(ref.path[0], int) else None
        cells: list[object]
        if ref.id == ITEM and node.parent:
            cells = list(node.cells)
            cells = cells if position is None or len(cells) == 1 else cells[position:][:1]
        elif (need := self.nodes.get(ref.id)) and need.subtask.for_each is not None:
            rows = [] if position is None else [child for child in need.children if not child.is_left_out]
            cells = [*rows[position:][:1]]
        else:
            cells = [need]
        return (cell for cell in cells if isinstance(cell, Node))
