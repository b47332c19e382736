"""The scheduler as a state machine: facts in, commands out, with no clock and no I/O.

Work is named by what it is: the subtask and the work that it rests on. When the plan changes, the DAG is
built afresh, and each subtask finds its work again, finished or running, unless something under it changed.
"""

from collections import Counter, defaultdict, deque
from dataclasses import dataclass, field
from heapq import heappop, heappush
from itertools import count
from typing import Any, Literal

import networkx as nx

from planner_agent.plan import Plan, Subtask
from planner_agent.plan.schemas import json_schema
from planner_agent.results import Problem, Revision, Status, Step, SubtaskResult
from planner_agent.runtime.codec import digest
from planner_agent.scheduling.fanout import gather, items_of
from planner_agent.scheduling.messages import (
    Answered,
    Cancel,
    Command,
    Drafted,
    Fact,
    Finished,
    Halted,
    Planned,
    Report,
    Revised,
    Start,
)

_UNFINISHED = ("pending", "running", "waiting")


@dataclass(slots=True, eq=False)
class Work:
    """One attempt. `name` is the same for a retry; `key` is not, so a late result finds no taker."""

    name: str
    key: str
    status: Status = "pending"
    result: SubtaskResult | None = None
    questions: list[Any] = field(default_factory=list)
    mendable: bool = True
    verdict: Literal["accepted", "lost"] | None = None
    """Whether dependants may use work that failed or was contradicted. None while that is undecided."""

    @property
    def usable(self) -> bool:
        return self.status == "done" or self.verdict == "accepted"


@dataclass(slots=True, eq=False)
class Node:
    id: str
    subtask: Subtask
    needs: list[str]
    rank: int = 0
    waits_for: int = 0
    work: Work | None = None
    settled: bool = False
    parent: "Node | None" = None
    item: Any = None
    children: list["Node"] = field(default_factory=list)


class Machine:
    def __init__(self, slots: int, widest: int, inputs: dict[str, Any]) -> None:
        self._slots, self._widest, self._inputs = slots, widest, inputs
        self.plans: list[Plan] = []
        """The whole plan, and each revision of it."""
        self.revisions: list[Revision] = []
        self.replans = 0
        self.notes: list[str] = []
        """Why problems went unmended, or the run was halted."""
        self.gaps: list[str] = []
        """What the answer was found to lack, and no patch supplied."""
        self.halted = False
        self.problems: dict[str, Problem] = {}
        self.running: set[str] = set()
        self._nodes: dict[str, Node] = {}
        self._dependants: dict[str, list[Node]] = defaultdict(list)
        self._works: dict[str, Work] = {}
        self._by_key: dict[str, Node] = {}
        self._attempts: Counter[str] = Counter()
        self._dropped: dict[str, SubtaskResult] = {}
        self._kept: dict[str, SubtaskResult] = {}
        self._steps: dict[str, list[Step]] = {}
        self._ready: list[tuple[int, int, Node]] = []
        self._order = count()
        self._unblocked: deque[Node] = deque()
        self._commands: list[Command] = []

    # What the driver may ask.

    @property
    def effects_allowed(self) -> bool:
        return bool(self.plans) and not self.problems and not self.halted

    @property
    def waiting(self) -> dict[str, list[Any]]:
        """The open questions, by key."""
        works = (node.work for node in self._by_key.values())
        return {work.key: work.questions for work in works if work and work.status == "waiting"}

    def results(self) -> dict[str, SubtaskResult]:
        current = {id: self._result(node) for id, node in self._nodes.items()}
        return current | {id: result for id, result in self._dropped.items() if id not in current}

    def unmet(self) -> list[SubtaskResult]:
        """The subtasks of the current plan that gave nothing usable."""
        return [self._result(node) for node in self._nodes.values() if not (node.work and node.work.usable)]

    def dispatch(self) -> list[Start]:
        """Fill the free slots, longest remaining path first."""
        starts = []
        while self._ready and len(self.running) < self._slots and not self.halted:
            node = heappop(self._ready)[2]
            if node.work and node.work.status == "pending":
                node.work.status = "running"
                self.running.add(node.work.key)
                needs = {name: self._result(self._nodes[name]) for name in node.needs}
                starts.append(
                    Start(
                        node.work.key, node.id, node.subtask, node.item, needs, self._steps.get(node.id, [])
                    )
                )
        return starts

    def hurry(self, key: str) -> bool:
        """Start this work before any other. False if it is not waiting for a slot."""
        node = self._by_key.get(key)
        if not (node and node.work and node.work.status == "pending"):
            return False
        heappush(self._ready, (-len(self._nodes) - 1, next(self._order), node))
        return True

    def apply(self, fact: Fact) -> list[Command]:
        match fact:
            case Drafted(subtask):
                self._add(subtask, rank=0)
            case Planned(plan, kept, steps):
                self._kept, self._steps = dict(kept), dict(steps)
                self._install(plan)
            case Finished():
                self._finish(fact)
            case Answered(key):
                self._enqueue(self._by_key[key])
            case Revised():
                self._revise(fact)
            case Halted(reason):
                self._halt(reason)
        self._advance()
        commands, self._commands = self._commands, []
        return commands

    # Facts.

    def _finish(self, fact: Finished) -> None:
        node, result = self._by_key.get(fact.key), fact.result
        if node is None or node.work is None or node.work.status not in _UNFINISHED:
            if (dropped := self._dropped.get(result.id)) and dropped.status == "cancelled":
                self._dropped[result.id] = dropped.model_copy(update={"steps": result.steps})
            return
        self.running.discard(fact.key)
        node.work.questions, node.work.mendable = fact.questions, fact.mendable
        self._record(node, result)
        if result.status == "pending":
            self._enqueue(node)
        else:
            self._settle(node)

    def _revise(self, fact: Revised) -> None:
        patch, old = fact.revision.patch, self.plans[-1]
        self.replans += 1
        self.notes += filter(None, [fact.note])
        self.gaps += [p.observation for p in fact.revision.problems if p.kind == "gap" and not patch]
        touched = {*patch.drop, *(subtask.id for subtask in patch.add)}
        answered = {problem.subtask for problem in fact.revision.problems}
        for node in list(self._by_key.values()):
            work, owner = node.work, (node.parent or node).id
            assert work
            if work.status == "contradicted" and patch and (node.id in answered or work.verdict):
                # Dependants go on only where the re-planner has plainly looked at them.
                rest = old.descendants(owner)
                work.verdict = "accepted" if not rest or rest & touched else work.verdict
            if node.id in answered:
                work.verdict = work.verdict or "lost"
            if owner in touched and work.status in ("failed", "contradicted", "skipped"):
                self._forget(work)
                self._kept.pop(node.id, None)
        for id in touched:
            self._kept.pop(id, None)
            self._steps.pop(id, None)
        for id in patch.drop:
            result = self._result(self._nodes[id])
            if result.status in (*_UNFINISHED, "skipped"):
                result = _cancelled(result, "Dropped by a re-plan.")
                self._commands.append(Report(result))
            self._dropped[id] = result
        if patch:
            self.revisions.append(fact.revision)
            # What an earlier run gave no longer holds where something under it has changed.
            stale = old.descendants(*(touched & self._nodes.keys())) | touched if self._kept else set()
            self._kept = {
                id: result for id, result in self._kept.items() if id.partition("[")[0] not in stale
            }
        self._install(old.apply(patch) if patch else old)

    def _halt(self, reason: str) -> None:
        self.halted = True
        self.notes.append(reason)
        self.problems.clear()
        self._commands += map(Cancel, sorted(self.running))
        self.running.clear()
        for node in [
            *(child for top in self._nodes.values() for child in top.children),
            *self._nodes.values(),
        ]:
            work = node.work = node.work or Work("", "")
            if work.status in _UNFINISHED:
                self._record(node, _cancelled(self._result(node), reason))

    # Building the DAG.

    def _install(self, plan: Plan) -> None:
        before, was_whole = self._by_key, bool(self.plans)
        if not self.plans or self.plans[-1] is not plan:
            self.plans.append(plan)
        self._nodes, self._by_key, self._ready = {}, {}, []
        self._dependants.clear()
        self.problems.clear()
        graph = plan.to_networkx()
        rank: dict[str, int] = {}
        for id in reversed(list(nx.topological_sort(graph))):
            rank[id] = 1 + max((rank[later] for later in graph.succ[id]), default=0)
        for subtask in plan.subtasks:
            self._add(subtask, rank[subtask.id])
        self._advance()
        for key, node in before.items():
            work = node.work
            if key in self._by_key or work is None or work.status not in _UNFINISHED:
                continue
            # A draft is not saved, so what happens to one must leave no trace in later keys.
            self._forget(work, counts=was_whole)
            if work.status != "pending" and node.id not in self._dropped:
                self._commands.append(
                    Report(SubtaskResult(id=node.id, status="cancelled", error="Replaced."))
                )
            if work.status == "running":
                self.running.discard(key)
                self._commands.append(Cancel(key))

    def _forget(self, work: Work, counts: bool = True) -> None:
        self._works.pop(work.name, None)
        self._attempts[work.name] += counts

    def _add(self, subtask: Subtask, rank: int) -> None:
        node = Node(subtask.id, subtask, [name for name in subtask.needs if name not in self._inputs], rank)
        self._nodes[node.id] = node
        for name in node.needs:
            self._dependants[name].append(node)
            node.waits_for += not (name in self._nodes and self._nodes[name].settled)
        if not node.waits_for:
            self._unblocked.append(node)

    # Moving on. A queue, not recursion, since a failure may run down a very long chain.

    def _advance(self) -> None:
        while self._unblocked and not self.halted:
            node = self._unblocked.popleft()
            if node.children:
                self._gather(node)
            else:
                self._open(node)

    def _open(self, node: Node) -> None:
        """Everything that the node needs has settled."""
        subtask = node.subtask
        needs = {id: work for id in node.needs if (work := self._nodes[id].work)}
        basis = [_fingerprint(subtask), [(work.key, work.usable) for work in needs.values()]]
        name = digest(*basis)
        if name in self._works or node.id in self._kept:
            return self._attach(node, name)
        lost = [self._result(self._nodes[id]) for id, work in needs.items() if not work.usable]
        source = subtask.for_each
        if subtask.allow_partial:
            lost = [result for result in lost if result.id == source and not result.children]
        if lost:
            cause = (
                lost[0].error
                if lost[0].status == "skipped"
                else f"Needs {lost[0].id!r}, which {_what(lost[0])}"
            )
            return self._attach(node, name, SubtaskResult(id=node.id, status="skipped", error=cause))
        if source is None:
            return self._attach(node, name)
        try:
            items = self._items(source)
        except ValueError as error:
            failure = SubtaskResult(
                id=node.id, status="failed", error=f"Cannot run for each of {source!r}: {error}"[:600]
            )
            return self._attach(node, digest(name, source), failure)
        # A child sees its item and not the whole list, so it survives a change to the others.
        shared = [name for name in node.needs if name != source or subtask.mentions(name)]
        stem = digest(basis[0], [(needs[name].key, needs[name].usable) for name in shared])
        seen: Counter[str] = Counter()
        node.children = [
            Node(f"{node.id}[{n}]", subtask, shared, node.rank, parent=node, item=item)
            for n, item in enumerate(items)
        ]
        node.waits_for = len(items)
        for child in node.children:
            name = digest(stem, child.item)
            seen[name] += 1
            self._attach(child, f"{name}{seen[name]}")
        return None if items else self._gather(node)

    def _items(self, source: str | list[Any]) -> list[Any]:
        if isinstance(source, str):
            value = (
                self._inputs[source] if source in self._inputs else self._result(self._nodes[source]).value
            )
        items = source if isinstance(source, list) else items_of(value)
        if len(items) > self._widest:
            raise ValueError(f"{len(items)} items pass the limit max_subtasks={self._widest}.")
        return items

    def _gather(self, node: Node) -> None:
        works = [child.work for child in node.children if child.work]
        result = gather(
            node.id, [self._result(child) for child in node.children], [work.usable for work in works]
        )
        # A contradicted child has had its re-plan already.
        mendable = any(work.status == "failed" and work.mendable for work in works)
        self._attach(node, digest(node.id, [(work.key, work.usable) for work in works]), result, mendable)

    def _attach(
        self, node: Node, name: str, result: SubtaskResult | None = None, mendable: bool = True
    ) -> None:
        """Give the node its work, old or new. With `result`, there is nothing to run."""
        if not (work := self._works.get(name)):
            work = self._works[name] = Work(name, f"{name}-{self._attempts[name]}", mendable=mendable)
            if (
                result is None
                and (result := self._kept.pop(node.id, None))
                and result.status == "contradicted"
            ):
                work.verdict = "accepted"
            node.work = work
            if result:
                self._record(node, result)
        node.work = work
        self._by_key[work.key] = node
        if work.status == "pending":
            self._enqueue(node)
        else:
            self._settle(node)

    def _enqueue(self, node: Node) -> None:
        assert node.work
        node.work.status = "pending"
        heappush(self._ready, (-node.rank, next(self._order), node))

    def _record(self, node: Node, result: SubtaskResult) -> None:
        assert node.work
        node.work.status, node.work.result = result.status, result
        self._commands.append(Report(self._result(node)))

    def _settle(self, node: Node) -> None:
        """Let dependants go on, unless the re-planner must first have its say."""
        work = node.work
        assert work and not node.settled
        if work.status in _UNFINISHED:
            return
        if work.status == "failed" and not work.verdict:
            dependants = self._dependants[node.id]
            if node.parent or not work.mendable:
                work.verdict = "lost"
            elif not self.plans:
                return  # who needs it is not yet known
            elif dependants and all(dependant.subtask.allow_partial for dependant in dependants):
                work.verdict = "lost"
        if work.status in ("failed", "contradicted") and not work.verdict:
            kind: Any = "failure" if work.status == "failed" else "contradiction"
            self.problems[node.id] = Problem(
                kind=kind, subtask=node.id, observation=self._result(node).error or ""
            )
            return
        node.settled = True
        for waiter in [node.parent] if node.parent else self._dependants[node.id]:
            waiter.waits_for -= 1
            if not waiter.waits_for:
                self._unblocked.append(waiter)

    def _result(self, node: Node) -> SubtaskResult:
        work = node.work
        if work and work.result and work.result.status == work.status:
            placed = work.result.id == node.id and work.result.item is node.item
            return (
                work.result if placed else work.result.model_copy(update={"id": node.id, "item": node.item})
            )
        children = [self._result(child) for child in node.children]
        status = work.status if work else "pending"
        if children:
            status = next(
                (s for s in ("running", "waiting") if any(c.status == s for c in children)), "pending"
            )
        return SubtaskResult(id=node.id, status=status, children=children, item=node.item)


def _fingerprint(subtask: Subtask) -> list[Any]:
    schema = subtask.output_schema and json_schema(subtask.output_schema)
    fields = vars(subtask) | {"for_each": subtask.for_each is not None, "output_schema": schema}
    return [[name, fields[name]] for name in sorted(fields) if fields[name] not in (None, False)]


def _cancelled(result: SubtaskResult, reason: str) -> SubtaskResult:
    children = [
        _cancelled(child, reason) if child.status in _UNFINISHED else child for child in result.children
    ]
    return result.model_copy(update={"status": "cancelled", "error": reason, "children": children})


def _what(result: SubtaskResult) -> str:
    return f"{'failed' if result.status == 'failed' else f'was {result.status}'}: {result.error}"
