"""The current plan with its work: which subtask is unblocked by what.

Work is named by what it is: the subtask, and the work that it rests on. When the plan changes, the board is laid
afresh, and each subtask finds its work again, finished or running, unless something under it has changed.
"""

from collections import Counter, defaultdict, deque
from contextlib import suppress
from heapq import heappop, heappush
from itertools import count
from typing import Any, Literal

import networkx as nx

from planner_agent.plan import Plan, Subtask
from planner_agent.results import Problem, SubtaskResult
from planner_agent.runtime.codec import Packer, digest
from planner_agent.scheduling.fanout import gather, items_of
from planner_agent.scheduling.work import UNFINISHED, Node, Work, fingerprint, skipped


class Board:
    def __init__(self, widest: int, inputs: dict[str, Any]) -> None:
        self._widest, self._inputs = widest, inputs
        self.whole = False
        self.nodes: dict[str, Node] = {}
        self.by_key: dict[str, Node] = {}
        self.problems: dict[str, Problem] = {}
        self.kept: dict[str, SubtaskResult] = {}
        """Results of an earlier run, each used in place of running its subtask."""
        self.retired: set[str] = set()
        """The keys that a revision has taken off the board."""
        self.news: list[SubtaskResult] = []
        self.dependants: dict[str, list[Node]] = defaultdict(list)
        self._works: dict[str, Work] = {}
        self._attempts: Counter[str] = Counter()
        self._ready: list[tuple[int, int, Node]] = []
        self._order = count()
        self._unblocked: deque[Node] = deque()

    def lay(self, plan: Plan) -> list[tuple[str, Work]]:
        """Take up a whole plan. Gives the unfinished work that has no place in it, with its subtask's id."""
        before, was_whole, self.whole = self.by_key, self.whole, True
        self.nodes, self.by_key, self._ready = {}, {}, []
        self.dependants.clear()
        self.problems.clear()
        graph = plan.to_networkx()
        rank: dict[str, int] = {}
        for id in reversed(list(nx.topological_sort(graph))):
            rank[id] = 1 + max((rank[later] for later in graph.succ[id]), default=0)
        for subtask in plan.subtasks:
            self.add(subtask, rank[subtask.id])
        self.advance()
        self.retired = (self.retired | before.keys()) - self.by_key.keys()
        left = [(node.id, node.work) for key, node in before.items() if node.work and key not in self.by_key]
        orphans = [(id, work) for id, work in left if work.status in UNFINISHED]
        for _, work in orphans:
            # A draft is not saved, so what happens to one must leave no trace in later keys.
            self.forget(work, counts=was_whole)
        return orphans

    def add(self, subtask: Subtask, rank: int = 0) -> None:
        node = Node(subtask.id, subtask, [name for name in subtask.needs if name not in self._inputs], rank)
        self.nodes[node.id] = node
        for name in node.needs:
            self.dependants[name].append(node)
            node.waits_for += not (name in self.nodes and self.nodes[name].settled)
        if not node.waits_for:
            self._unblocked.append(node)

    def forget(self, work: Work, counts: bool = True) -> None:
        """If the same work is wanted again, it is a new attempt."""
        self._works.pop(work.name, None)
        self._attempts[work.name] += counts

    def enqueue(self, node: Node, first: bool = False) -> None:
        assert node.work
        node.work.status = "pending"
        heappush(self._ready, (-len(self.nodes) - 1 if first else -node.rank, next(self._order), node))

    def pop_ready(self) -> Node | None:
        """The one with the longest remaining path."""
        while self._ready:
            node = heappop(self._ready)[2]
            if node.work and node.work.status == "pending":
                return node
        return None

    def record(self, node: Node, result: SubtaskResult) -> None:
        assert node.work
        node.work.status, node.work.result = result.status, result
        self.news.append(node.result)

    def go_on(self, node: Node) -> None:
        """Queue the node's work, or let its dependants go on, unless the re-planner must first have its say."""
        work = node.work
        assert work and not node.settled
        if work.status == "pending":
            self.enqueue(node)
        if work.status in UNFINISHED:
            return
        if work.status == "failed" and not work.verdict:
            dependants = self.dependants[node.id]
            if node.parent or not work.mendable:
                work.verdict = "lost"
            elif not self.whole:
                return  # who needs it is not yet known
            elif dependants and not work.vetoed and all(each.subtask.allow_partial for each in dependants):
                work.verdict = "lost"
        if work.status in ("failed", "contradicted") and not work.verdict:
            kind: Literal["failure", "contradiction"] = "failure" if work.status == "failed" else "contradiction"
            self.problems[node.id] = Problem(kind=kind, subtask=node.id, observation=node.result.error or "")
            return
        node.settled = True
        for waiter in [node.parent] if node.parent else self.dependants[node.id]:
            waiter.waits_for -= 1
            if not waiter.waits_for:
                self._unblocked.append(waiter)

    def advance(self) -> None:
        # A queue, not recursion, since a failure may run down a very long chain.
        while self._unblocked:
            node = self._unblocked.popleft()
            (self._gather if node.children else self._open)(node)

    def _open(self, node: Node) -> None:
        """Everything that the node needs has settled."""
        subtask, source = node.subtask, node.subtask.for_each
        needs = {id: work for id in node.needs if (work := self.nodes[id].work)}
        name = _name(subtask, needs)
        lost = [id for id, work in needs.items() if not (work.usable or node.id in work.cleared)]
        if subtask.allow_partial:
            lost = [id for id in lost if not needs[id].merely_failed or (id == source and not self.nodes[id].children)]
        if name in self._works or node.id in self.kept or (source is None and not lost):
            self._attach(node, name)
        elif lost:
            vetoed = not all(needs[id].merely_failed for id in lost)
            self._attach(node, name, skipped(node.id, self.nodes[lost[0]].result), vetoed=vetoed)
        else:
            self._fan_out(node, name, needs)

    def _fan_out(self, node: Node, name: str, needs: dict[str, Work]) -> None:
        subtask, source = node.subtask, node.subtask.for_each
        try:
            items = source if isinstance(source, list) else self._items(str(source))
            if len(items) > self._widest:
                raise ValueError(f"{len(items)} items pass the limit max_subtasks={self._widest}.")
        except ValueError as error:
            text = f"Cannot run for each of {source!r}: {error}"
            return self._attach(node, digest(name, source), SubtaskResult(id=node.id, status="failed", error=text))
        # A child sees its item and not the whole list, so it survives a change to the others.
        shared = [id for id in needs if id != source or subtask.mentions(id)]
        stem = _name(subtask, {id: needs[id] for id in shared})
        node.children = [
            Node(f"{node.id}[{n}]", subtask, shared, node.rank, parent=node, item=item) for n, item in enumerate(items)
        ]
        node.waits_for = len(items)
        seen: Counter[str] = Counter()
        for child in node.children:
            packer = Packer(share=False, canonical=True)
            name = digest(stem, child.item, packer=packer)
            if packer.lossy:  # an item that cannot be read cannot be told from one in another list
                name = digest(name, child.id, *(work.basis for work in needs.values()))
            seen[name] += 1
            self._attach(child, f"{name}{seen[name]}")
        return None if items else self._gather(node)

    def _items(self, source: str) -> list[Any]:
        if source in self._inputs:
            return items_of(self._inputs[source])
        result = self.nodes[source].result
        if isinstance(result.output, str):
            with suppress(ValueError):  # a list that a worker wrote comes before the table that it read
                return items_of(result.output)
        return items_of(result.value)

    def _gather(self, node: Node) -> None:
        works = [child.work for child in node.children if child.work]
        result = gather(node.id, [child.result for child in node.children], [work.usable for work in works])
        vetoed = any(work.vetoed for work in works)
        # A contradicted child has had its re-plan already.
        mendable = any(work.status == "failed" and work.mendable for work in works)
        self._attach(node, digest(node.id, *(work.basis for work in works)), result, mendable=mendable, vetoed=vetoed)

    def _attach(self, node: Node, name: str, result: SubtaskResult | None = None, **traits: Any) -> None:
        """Give the node its work, old or new. With `result`, there is nothing to run."""
        node.work = self._works.get(name)
        if node.work is None:
            node.work = self._works[name] = Work(name, f"{name}-{self._attempts[name]}", **traits)
            if result is None and (result := self.kept.pop(node.id, None)) and result.status == "contradicted":
                node.work.verdict = "accepted"
            if result:
                self.record(node, result)
        self.by_key[node.work.key] = node
        self.go_on(node)


def _name(subtask: Subtask, needs: dict[str, Work]) -> str:
    return digest(fingerprint(subtask), *(work.basis for work in needs.values()))
