"""Subtasks that use one exclusive resource take turns, in the order in which they are written."""

from collections import defaultdict, deque
from collections.abc import Callable, Iterator, Mapping

from planner_agent.plan import Subtask
from planner_agent.scheduling.attempts import Node


class Lanes:
    """A queue for each resource. Only the first node in it that has not settled may start."""

    def __init__(self, resource_of: Callable[[Subtask], object] = lambda subtask: None) -> None:
        self._resource_of = resource_of
        self._lanes: dict[object, deque[Node]] = defaultdict(deque)
        self._lane_of: dict[Node, deque[Node]] = {}
        self._next_child: dict[Node, int] = defaultdict(int)

    def add(self, node: Node) -> None:
        if (resource := self._resource_of(node.subtask)) is not None:
            self._lane_of[node] = self._lanes[resource]
            self._lane_of[node].append(node)

    def arrange(self, nodes: Mapping[str, Node]) -> None:
        """Queue a whole plan. Where a line needs a later one, that goes first, or they would wait for each other."""
        self._lanes.clear()
        self._lane_of.clear()
        self._next_child.clear()
        if any(self._resource_of(node.subtask) is not None for node in nodes.values()):
            for node in needs_first(nodes):
                self.add(node)

    def has(self, node: Node) -> bool:
        return (node.parent or node) in self._lane_of

    def may_start(self, node: Node) -> bool:
        return not self.has(node) or self._head(self._lane_of[node.parent or node]) is node

    def heads(self) -> Iterator[Node]:
        return filter(None, map(self._head, self._lanes.values()))

    def _head(self, lane: deque[Node]) -> Node | None:
        while lane and lane[0].settled:
            lane.popleft()
        if not lane:
            return None
        first = lane[0]
        while self._next_child[first] < len(first.children):
            child = first.children[self._next_child[first]]
            if not child.settled:
                return child
            self._next_child[first] += 1
        return first


def needs_first(nodes: Mapping[str, Node]) -> Iterator[Node]:
    """The written order, but with what a node needs before it. A stack, since a chain may be very long."""
    seen: set[str] = set()
    stack = [(node, False) for node in reversed([*nodes.values()])]
    while stack:
        node, needs_are_done = stack.pop()
        if needs_are_done:
            yield node
        elif node.id not in seen:
            seen.add(node.id)
            stack.append((node, True))
            stack += [(nodes[id], False) for id in reversed(node.needs) if id in nodes]
