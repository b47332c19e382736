"""The nodes of the current plan, and all that can be read from them. Only the state machine changes them."""

from collections import defaultdict
from collections.abc import Callable
from typing import Any

from planner_agent.facts import Directive
from planner_agent.plan import Subtask
from planner_agent.plan.expressions import is_stand_in
from planner_agent.results import SubtaskResult
from planner_agent.scheduling.attempts import Node
from planner_agent.scheduling.fanout import flowing_sources
from planner_agent.scheduling.lanes import Lanes
from planner_agent.scheduling.rework import Rework


class NodeGraph:
    def __init__(self, rework: Rework) -> None:
        self.nodes: dict[str, Node] = {}
        self.by_key: dict[str, Node] = {}
        """The nodes and children that have an attempt, by its key."""
        self.dependants: dict[str, list[Node]] = defaultdict(list)
        self.lanes = Lanes()
        self.subtasks: dict[str, Subtask] = {}
        """All that are written, including those below the last node so far."""
        self.retired: set[str] = set()
        """The keys of the attempts that a revision has taken out of the plan."""
        self._rework = rework

    def clear(self, subtasks: list[Subtask]) -> None:
        """Begin afresh, for a plan with these subtasks."""
        self.nodes, self.by_key, self.dependants = {}, {}, defaultdict(list)
        self.subtasks = {subtask.id: subtask for subtask in subtasks}

    def add(self, node: Node) -> None:
        subtask = self.subtasks[node.id] = node.subtask
        self.nodes[node.id] = node
        if subtask.for_each is not None:
            node.flows_from = flowing_sources(subtask, self.subtasks)
        for name in node.needs:
            self.dependants[name].append(node)

    # Subtasks and their edges.

    def has(self, subtask: str) -> bool:
        return subtask in self.nodes

    def subtask(self, id: str) -> Subtask | None:
        return self.nodes[id].subtask if id in self.nodes else None

    def lines(self, subtask: str) -> set[str]:
        return self.nodes[subtask].lines if subtask in self.nodes else set()

    def first_lines(self, subtask: str) -> set[str]:
        return self._rework.first_lines.get(subtask, set())

    def directive(self, subtask: str, line: str) -> Directive | None:
        return self._rework.directive(subtask, line)

    def ancestors(self, subtask: str) -> set[str]:
        found: set[str] = set()
        stack = [subtask]
        while stack:
            node = self.nodes.get(stack.pop())
            new = set(node.needs) - found if node else set()
            found |= new
            stack += new
        return found

    def sources(self, item: str) -> dict[str, str]:
        """For an item of chained fan-outs, such as `mail[2]`: by each earlier fan-out, the line that it comes from."""
        id, _, position = item.rstrip("]").partition("[")
        found: dict[str, str] = {}
        stack = self.nodes[id].children[int(position) :][:1] if position and id in self.nodes else []
        while stack:
            child = stack.pop()
            for cell in child.cells:
                if isinstance(cell, Node) and cell.parent and not child.subtask.mentions(cell.parent.id):
                    stack += [] if cell.parent.id in found else [cell]
                    found[cell.parent.id] = cell.line
        return found

    def stand_ins(self, subtask: str) -> list[str]:
        """The subtasks that make the calls of its fallback."""
        return [node.id for node in self.dependants.get(subtask, ()) if is_stand_in(node.subtask)]

    def are_side_by_side(self, first: str, second: str) -> bool:
        """Whether nothing orders the attempt with the second key after that with the first."""
        one, other = self.by_key.get(first), self.by_key.get(second)
        if one is None or other is None or one is other or (self.lanes.has(one) and self.lanes.has(other)):
            return False
        # A later round needs no edge to come after the rounds before it.
        return self._rework.were_written_together(one, other) and not self._rests_on(other, one)

    def _rests_on(self, node: Node, other: Node) -> bool:
        """Of a fan-out whose items it takes one by one, an item rests only on its own."""
        id = other.subtask.id
        return id in self.ancestors(node.subtask.id) and self.sources(node.id).get(id, other.line) == other.line

    # Attempts and their results.

    @property
    def waiting(self) -> dict[str, list[Any]]:
        """The open questions, by the key of their attempt."""
        attempts = (node.attempt for node in self.by_key.values() if node.attempt)
        return {attempt.key: attempt.questions for attempt in attempts if attempt.status == "waiting"}

    @property
    def questions(self) -> list[Any]:
        return [question for asked in self.waiting.values() for question in asked]

    def answered_attempts(self, is_answered: Callable[[Any], bool]) -> list[str]:
        """The keys of the waiting attempts of which a question has been answered."""
        return [key for key, asked in self.waiting.items() if any(map(is_answered, asked))]

    def is_pending(self, key: str) -> bool:
        node = self.by_key.get(key)
        return bool(node and node.attempt and node.attempt.status == "pending")

    def shown_attempts(self) -> set[str]:
        """The keys of the attempts whose outputs are in the results."""
        attempts = (node.attempt for node in self.by_key.values() if node.attempt)
        return {attempt.key for attempt in attempts if attempt.status in ("done", "contradicted")}

    def finished_attempts(self) -> dict[str, str]:
        """By subtask, the key of its attempt, if that has finished."""
        return {id: node.attempt.key for id, node in self.nodes.items() if node.attempt and node.attempt.finished}

    def worked_around(self) -> list[SubtaskResult]:
        """The fan-outs' failed items, and the failed look-ups, that a patch has dealt with in another way."""
        nodes = (node for id, node in self.nodes.items() if id in self._rework.worked_around or self._is_bypassed(id))
        return [
            node.result for node in nodes if node.attempt and not node.attempt.usable and node.attempt.merely_failed
        ]

    def _is_bypassed(self, id: str) -> bool:
        """Whether the lines that rested on it are all still there, and nothing waits for it any more."""
        lines = self._rework.meant_for.get(id)
        return lines is not None and lines <= self.nodes.keys() and not self.dependants.get(id)

    def accepted_errors(self) -> list[SubtaskResult]:
        """The subtasks that failed, and that a patch has kept all the same."""
        attempts = ((node, node.attempt) for node in self.nodes.values() if node.attempt)
        return [node.result for node, attempt in attempts if attempt.status == "failed" and attempt.usable]

    def unmet(self) -> list[SubtaskResult]:
        """The subtasks that gave nothing usable."""
        met = {result.id for result in self.worked_around()}
        nodes = (node for id, node in self.nodes.items() if id not in met)
        return [node.result for node in nodes if not (node.attempt and node.attempt.usable)]
