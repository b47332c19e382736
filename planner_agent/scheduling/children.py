"""The children of a fan-out, from the moment that its items are known until their results are gathered.

Where the items are another fan-out's children, each is a *cell* that settles in its own time, and the child that
stands on it is opened then. Nothing here changes an attempt: it says which work a node is to get.
"""

from collections.abc import Mapping, Sequence
from typing import Any

from planner_agent.plan import Each
from planner_agent.results import SubtaskResult
from planner_agent.scheduling.attempts import Attempt, Node, Work, skipped
from planner_agent.scheduling.edges import blocks
from planner_agent.scheduling.fanout import gather, is_zipped, value_in
from planner_agent.scheduling.naming import ChildNames, gathering_name, work_name
from planner_agent.scheduling.rework import Rework


class FanOut:
    """Gives a node its children, and follows them while their items arrive.

    A new item may be an old one that has been corrected, which can be told only from the whole list. So while an
    item that it has worked on before is missing, no child starts until every item is there.
    """

    def __init__(
        self,
        node: Node,
        rows: Sequence[tuple[Any, ...]],
        needs: Mapping[str, Attempt],
        earlier_lines: set[str],
        rework: Rework,
    ) -> None:
        subtask = node.subtask
        # A child sees its item and not the whole list.
        shared = [id for id in needs if id not in subtask.sources or subtask.mentions(id)]
        self._names = ChildNames(node.id, work_name(subtask, [needs[id] for id in shared]), list(needs.values()))
        self._node, self._rework = node, rework
        self._awaited, self._missing_lines = len(rows), set(earlier_lines)
        self.held_back: list[Node] = []
        for n, cells in enumerate(rows):
            child = Node(f"{node.id}[{n}]", subtask, shared, node.rank, parent=node, cells=cells, position=n)
            node.children.append(child)
            for cell in cells:
                if isinstance(cell, Node) and not cell.settled:
                    cell.followers.append(child)
                    child.waits_for += 1
        node.waits_for = len(rows)

    def open(self, child: Node) -> Work:
        """Each cell of its item has settled."""
        subtask, rework = child.subtask, self._rework
        values = tuple(map(value_in, child.cells))
        child.item = values if is_zipped(subtask) else values[0]
        before = {cell: cell.attempt for cell in child.cells if isinstance(cell, Node) and cell.attempt}
        name, child.line = self._names.name(child, before.values()), self._names.line(child.item)
        self._node.lines.add(child.line)
        self._awaited -= 1
        self._missing_lines.discard(child.line)

        if any(cell.is_left_out for cell in before):
            child.is_filtered_before = True
            return Work(f"filtered {name}", SubtaskResult(id=child.id, status="done", taken=False))
        holes = [cell for cell in before if cell.is_gap or (cell.result.status != "done" and value_in(cell) is None)]
        # A patch may pick out the failed items, to deal with them in another way.
        has_condition = subtask.where is not None or subtask.when is not None
        if not holes or (has_condition and all(rework.has_seen(child, h) and before[h].merely_failed for h in holes)):
            return Work(name)
        blocking = [cell for cell in holes if not cell.is_gap and blocks(child, cell, rework)]
        child.is_blocked, child.is_gap = bool(blocking), not blocking
        return Work(
            gathering_name(f"{name} {child.is_gap}", before.values()),
            skipped(child.id, (blocking or holes)[0].result),
            vetoed=not all(before[cell].merely_failed for cell in blocking),
        )

    def holds_back(self, child: Node) -> bool:
        if self._must_wait:
            self.held_back.append(child)
        return self._must_wait

    def release(self) -> list[Node]:
        """The children that were held back, and may now start."""
        if self._must_wait:
            return []
        released, self.held_back = self.held_back, []
        return released

    @property
    def _must_wait(self) -> bool:
        return self._awaited > 0 and (self._rework.is_rerun or bool(self._missing_lines))


def arrival_of(child: Node) -> int:
    """When its item was whole, by the order in which results came.

    Equal items are told apart by the order in which their children are opened. A draft, a revision and a replay
    each come to the children by another way, so only this order is the same for all of them.
    """
    cells = (cell for cell in child.cells if isinstance(cell, Node))
    return max((max(cell.arrival, cell.attempt.finished_at) for cell in cells if cell.attempt), default=0)


def gathered(node: Node) -> Work:
    """Every child of the fan-out has settled."""
    attempts = [child.attempt for child in node.children if child.attempt and not child.is_gap]
    # A dependant that every contradicted child has cleared may use the others' outputs.
    clearances = [set(each.cleared) for each in attempts if not each.usable]
    # A gap has a place in the output, so it is part of the name. Stored runs, which have no `Each`, leave it out.
    has_places = isinstance(node.subtask.for_each, Each)
    named = [child.attempt for child in node.children if child.attempt] if has_places else attempts
    return Work(
        gathering_name(node.id, named),
        gather(node.id, node.children),
        # A contradicted child has had its re-plan already.
        mendable=any(each.mendable and (each.status == "failed" or each.held) for each in attempts),
        vetoed=any(each.vetoed for each in attempts),
        cleared=set.intersection(*clearances) if clearances else (),
    )


def started_lines(node: Node) -> set[str]:
    """Those of the children that have worked on their items."""
    begun = (child for child in node.children if child.attempt and child.attempt.status != "pending")
    return {child.line for child in begun if not (child.is_gap or child.is_blocked)}
