"""The scheduler as a state machine: facts in, commands out, with no clock and no I/O.

Each subtask of the plan is a `Node` in the `NodeGraph`. Once all that a node needs has *settled*, it is *opened*: it
gets an `Attempt`, or fans out into children that each get one (`children.py`). The attempt moves through the table in
`attempts.py`. When it has finished the node settles, which may open its dependants. An attempt that failed or was
contradicted is first a `Problem`, and settles only after a revision has judged it.

A revision builds all nodes afresh. Attempts are kept by name (`naming.py`, `revising.py`), so unchanged work is
found again.

The same facts always give the same state, which is how a run resumes: it replays those that were saved.
"""

from collections import defaultdict, deque
from collections.abc import Callable, Collection, Iterable, Sequence
from heapq import heappop, heappush
from itertools import count
from typing import Any, Literal

from planner_agent.facts import (
    Answered,
    Drafted,
    Fact,
    Finished,
    Halted,
    Planned,
    Prioritized,
    Ready,
    Resourced,
    Revised,
    Steered,
    Templated,
)
from planner_agent.plan import Plan, Subtask
from planner_agent.plan.refs import copy_of
from planner_agent.results import Problem, Revision, Status, SubtaskResult, is_steer, owner_of
from planner_agent.scheduling.attempts import UNFINISHED, Attempt, InvalidState, Node, Trigger, Work, cancelled, skipped
from planner_agent.scheduling.children import FanOut, arrival_of, gathered, started_lines
from planner_agent.scheduling.commands import Cancel, Command, Report, Start
from planner_agent.scheduling.edges import blocks, longest_chains
from planner_agent.scheduling.empties import EmptyReplies
from planner_agent.scheduling.fanout import itemwise_sources, numbers_filtered_items, rows_of
from planner_agent.scheduling.holes import unforeseen_holes
from planner_agent.scheduling.lanes import Lanes
from planner_agent.scheduling.naming import work_name
from planner_agent.scheduling.node_graph import NodeGraph
from planner_agent.scheduling.revising import KnownAttempts
from planner_agent.scheduling.rework import Rework
from planner_agent.storage.codec import digest
from planner_agent.storage.moved import unknown_data


class SchedulerState:
    def __init__(self, slots: int, widest: int, inputs: dict[str, Any]) -> None:
        """At most `slots` attempts run at once, and a fan-out has at most `widest` items."""
        self._slots, self._widest, self._inputs = slots, widest, inputs
        self.plans: list[Plan] = []
        """The whole plan, and each revision of it. Empty while the plan is a draft."""
        self.revisions: list[Revision] = []
        self.replans = 0
        """How many revisions there have been, empty ones included."""
        self.rounds = 0
        """How many of those were further rounds, and no repairs."""
        self.problems: dict[str, Problem] = {}
        """What awaits a re-plan, by subtask."""
        self.steers: list[Steered] = []
        self.steers_done = 0
        """How many steers a revision has dealt with. That is done one at a time, in their order."""
        self.notes: list[str] = []
        """Why problems went unmended, or the run was halted."""
        self.gaps: list[str] = []
        """What the answer was found to lack, and no patch supplied."""
        self.rejections: dict[str, str] = {}
        """The calls that were turned down, by subtask."""
        self.left_out: list[str] = []
        """What an earlier run left undone, and this plan has no line for."""
        self.halted = False
        self.up_to: list[str] = []
        """Where the run has been asked to stop."""
        self.left_for_later: set[str] = set()
        """The subtasks that those do not need. They stay pending."""
        self.running: set[str] = set()
        self._rework = Rework()
        self.graph = NodeGraph(self._rework)

        # What each revision begins afresh, with the graph.
        self._unblocked: deque[Node] = deque()
        self._arrived: list[tuple[int, str, int, Node]] = []  # a heap of the children that are to be opened
        self._queue: list[tuple[int, int, Node]] = []  # a heap of those that wait for a slot
        self._drafted: set[str] = set()  # of a further round that is still being written
        self._fan_outs: dict[Node, FanOut] = {}
        self._order = count()
        self._is_function: Callable[[Subtask], bool] = lambda subtask: False

        # What lasts through revisions.
        self._attempts = KnownAttempts()
        self._finishes = count(1)
        self._earlier_lines: dict[str, set[str]] = defaultdict(set)  # by fan-out
        self._dropped: dict[str, SubtaskResult] = {}
        self._commands: list[Command] = []
        self._touched: dict[str, Node] = {}

    def handle(self, fact: Fact) -> list[Command]:
        """The one entry point: nothing else changes what runs."""
        match fact:
            case Finished():
                self._finish(fact)
            case _ if self.halted and isinstance(fact, Fact):
                pass
            case Ready():
                self._fill_slots()
            case Drafted(subtask, is_whole):
                self._draft(subtask, is_whole)
            case Planned(plan):
                self._rework.begin(fact)
                self.up_to, self.left_out = fact.up_to, fact.left_out
                self.plans.append(plan)
                self._rebuild(drafted=set(self.graph.nodes))
            case Templated(code, replans):
                if replans == self.replans:
                    self._set_template(code)
            case Answered(key):
                self._transition(self.graph.by_key[key], "answer", "pending")
                self._enqueue(self.graph.by_key[key])
            case Prioritized(key):
                self._enqueue(self.graph.by_key[key], first=True)
            case Resourced(resource_of, is_function):
                self._is_function = is_function
                self.graph.lanes = Lanes(resource_of)
                self.graph.lanes.arrange(self.graph.nodes)
            case Steered():
                self.steers.append(fact)
            case Revised():
                self._revise(fact)
            case Halted(reason):
                self._halt(reason)
            case _:
                raise unknown_data(f"the fact {fact!r:.200}")
        self._open_unblocked()
        commands, self._commands = self._commands, []
        return commands

    def take_touched(self) -> list[Node]:
        """The nodes that were built, or given an attempt or children, since this was last called."""
        touched, self._touched = self._touched, {}
        return list(touched.values())

    # Reading the state.

    @property
    def is_draft(self) -> bool:
        """Whether the plan, or a further round of it, is still being written."""
        return not self.plans or bool(self._drafted)

    @property
    def open_steer(self) -> Steered | None:
        return self.steers[self.steers_done] if self.steers_done < len(self.steers) and not self.halted else None

    @property
    def next_problems(self) -> list[Problem]:
        """What the next re-plan is about. A steer goes first and alone, since it may do away with the rest."""
        return [self.open_steer.problem] if self.open_steer else list(self.problems.values())

    @property
    def effects_allowed(self) -> bool:
        return not (self.is_draft or self.problems or self.open_steer or self.halted)

    @property
    def needs_replan(self) -> bool:
        """Problems in a draft wait until the plan is whole."""
        return bool(self.problems or self.open_steer) and not self.is_draft

    def may_replan(self, problems: Sequence[Problem], limit: int) -> bool:
        if is_steer(problems):
            return True
        used = self._rework.replans_used
        return used <= limit if self.is_free(problems) else used < limit

    def is_free(self, problems: Sequence[Problem]) -> bool:
        """Whether a re-plan for these problems has been counted already, or does not count."""
        return self._rework.is_free(problems)

    def results(self) -> dict[str, SubtaskResult]:
        current = {id: node.result for id, node in self.graph.nodes.items()}
        return current | {id: result for id, result in self._dropped.items() if id not in current}

    def validate(self) -> None:
        """Raise `InvalidState` unless all that should hold between two facts does. It takes time: tests call it."""

        def require(holds: object, rule: str, node: Node | None = None) -> None:
            if not holds:
                raise InvalidState(f"{node.id}: {rule}" if node else rule)

        running = {key for key, node in self.graph.by_key.items() if node.attempt and node.attempt.status == "running"}
        require(self.running == running, "`running` holds the running attempts")
        require(len(running) <= self._slots, "no more attempts run than there are slots")
        require(self.graph.retired.isdisjoint(self.graph.by_key), "a retired attempt has no place in the plan")
        queued = {node for _, _, node in self._queue}
        for node in (each for top in self.graph.nodes.values() for each in (top, *top.children)):
            attempt = node.attempt
            if self.halted:
                require(attempt and attempt.finished, "a halt ends every attempt", node)
                continue
            if node.children or node.parent:
                unsettled = sum(isinstance(other, Node) and not other.settled for other in node.children or node.cells)
            else:
                unsettled = 0 if attempt else sum(self._must_wait(node, id) for id in node.needs)
            require(node.waits_for == unsettled, "it counts what it waits for", node)
            is_waiting = unsettled > 0 or node.may_grow
            require((attempt is None) == is_waiting, "it has an attempt once it waits for nothing", node)
            require(not node.settled or (attempt and attempt.finished), "only finished work settles", node)
            if attempt and attempt.status == "pending":
                is_held_back = self.graph.lanes.has(node) or (
                    node.parent and node in self._fan_outs[node.parent].held_back
                )
                is_held_back = is_held_back or node.subtask.id in self.left_for_later
                require(node in queued or is_held_back, "a pending attempt waits for a slot", node)
            if attempt and attempt.finished and not self.is_draft:
                require(node.settled != (node.id in self.problems), "finished work is settled or a problem", node)

    # Running.

    def _transition(self, node: Node, trigger: Trigger, status: Status) -> None:
        assert node.attempt
        node.attempt.transition(trigger, status)
        if status == "running":
            self.running.add(node.attempt.key)
        else:
            self.running.discard(node.attempt.key)

    def _conclude(self, node: Node, trigger: Trigger, result: SubtaskResult) -> None:
        assert node.attempt
        self._transition(node, trigger, result.status)
        node.attempt.result, node.attempt.acts_before = result, self._rework.acts
        self._commands.append(Report(node.result))

    def _enqueue(self, node: Node, first: bool = False) -> None:
        """The node with the longest chain after it gets the next slot."""
        priority = len(self.graph.nodes) + 1 if first else node.rank
        heappush(self._queue, (-priority, next(self._order), node))

    def _fill_slots(self) -> None:
        for head in self.graph.lanes.heads():
            if head.attempt and head.attempt.status == "pending" and len(self.running) < self._slots:
                self._enqueue(head)
        while self._queue and len(self.running) < self._slots:
            node = heappop(self._queue)[2]
            assert node.attempt
            if node.attempt.status != "pending":  # it was queued twice, or finished in a replay
                continue
            if node.subtask.id in self.left_for_later:
                continue
            if not self.graph.lanes.may_start(node):  # it is queued again when its turn has come
                continue
            if node.parent and self._fan_outs[node.parent].holds_back(node):
                continue
            self._transition(node, "start", "running")
            self._commands.append(self._start_of(node, node.attempt))

    def _start_of(self, node: Node, attempt: Attempt) -> Start:
        return Start(
            attempt.key,
            node.id,
            node.line,
            node.subtask,
            item=node.item if node.subtask.sources else copy_of(node.item),  # or it is part of the plan
            needs={id: self.graph.nodes[id].result for id in node.needs},
            steps=self._rework.steps.get(node.id, []),
            empty_replies=EmptyReplies(self.graph.nodes, self._is_function, self._rework.has_seen).reaching(node),
            holes_in=next(iter((node.parent or node).holes.values()), None),
        )

    def _finish(self, fact: Finished) -> None:
        node, result = self.graph.by_key.get(fact.key), fact.result
        if fact.acted:
            self._rework.note_act(result.id)
        if node is None or node.attempt is None or node.attempt.finished:
            # Too late to count, but the calls that a dropped subtask made are worth knowing.
            if (dropped := self._dropped.get(result.id)) and dropped.status == "cancelled":
                self._dropped[result.id] = dropped.model_copy(update={"steps": result.steps})
            return
        attempt = node.attempt
        # Answers and starts are not saved, so a replay goes through them here.
        if attempt.status == "waiting":
            self._transition(node, "answer", "pending")
        if attempt.status == "pending":
            self._transition(node, "start", "running")
        attempt.questions, attempt.mendable = fact.questions, fact.mendable
        attempt.finished_at = next(self._finishes)
        rejected = [step.observation for step in result.steps if step.outcome == "rejected"]
        if rejected and result.status == "failed":
            attempt.vetoed, self.rejections[node.id] = True, rejected[0]
        if fact.acted and result.status == "failed" and any(step.outcome == "in_doubt" for step in result.steps):
            attempt.vetoed = True
        if result.status == "skipped":
            # The re-planner is asked only about what a patch has brought about, never about a person's `rerun`.
            attempt.held, attempt.mendable = True, owner_of(node.id) in self._rework.revised
        self._conclude(node, "finish", result)
        self._proceed(node)

    def _proceed(self, node: Node) -> None:
        """Queue the node's attempt, or let its dependants go on, unless the re-planner must first have its say."""
        attempt = node.attempt
        assert attempt and not node.settled
        if attempt.status == "pending":
            self._enqueue(node)
        if not attempt.finished:
            return
        has_failed = attempt.status == "failed" or attempt.held
        if has_failed and not attempt.verdict:
            if node.parent or not attempt.mendable:  # a child's failure is judged as its fan-out's
                attempt.verdict = "lost"
            elif not self.plans or node.id in self._drafted:
                return  # who needs it is not yet known
            elif not attempt.vetoed and self._all_dependants_do_without(node):
                attempt.verdict = "lost"
        if (has_failed or attempt.status == "contradicted") and not attempt.verdict:
            kind: Literal["failure", "contradiction"] = "failure" if has_failed else "contradiction"
            self.problems[node.id] = Problem(kind=kind, subtask=node.id, observation=node.result.error or "")
            return
        node.settled = True
        if node.parent:
            self._release([*node.followers, node.parent])
        else:
            self._release(
                each for each in self.graph.dependants[node.id] if not (node.children and node.id in each.flows_from)
            )

    def _release(self, waiters: Iterable[Node]) -> None:
        for waiter in waiters:
            waiter.waits_for -= 1
            if not waiter.waits_for:
                self._unblocked.append(waiter)

    def _all_dependants_do_without(self, node: Node) -> bool:
        dependants = self.graph.dependants[node.id]
        return bool(dependants) and all(each.subtask.allow_partial for each in dependants)

    def _halt(self, reason: str) -> None:
        self.halted = True
        self.notes.append(reason)
        self.problems.clear()
        self._commands += map(Cancel, sorted(self.running))
        for top in self.graph.nodes.values():
            for node in (*top.children, top):
                node.attempt = node.attempt or Attempt(name="", key="")
                if not node.attempt.finished:
                    self._conclude(node, "cancel", cancelled(node.result, reason))

    # Opening nodes.

    def _draft(self, subtask: Subtask, is_whole: bool) -> None:
        if self.plans:  # a further round, whose writer has seen all that there is
            self._rework.note_written(
                [subtask.id], () if self._drafted else self.graph.nodes.values(), self.replans + 1
            )
            self._drafted.add(subtask.id)
        node = self._add(subtask)  # if it was drafted in part, its children find their attempts again
        node.may_grow = not is_whole
        self.graph.lanes.add(node)

    def _add(self, subtask: Subtask, rank: int = 0) -> Node:
        needs = [name for name in subtask.needs if name not in self._inputs]
        node = self._touched[subtask.id] = Node(subtask.id, subtask, needs, rank, line=subtask.id)
        self.graph.add(node)
        self._await_needs(node)
        return node

    def _await_needs(self, node: Node) -> None:
        node.waits_for = sum(self._must_wait(node, id) for id in node.needs)
        if not node.waits_for:
            self._unblocked.append(node)

    def _must_wait(self, node: Node, id: str) -> bool:
        need = self.graph.nodes.get(id)
        return not (need and (need.settled or (need.children and id in node.flows_from)))

    def _open_unblocked(self) -> None:
        # A queue, not recursion, since a failure may run down a very long chain.
        while self._unblocked or self._arrived:
            if not self._unblocked:
                self._open_child(heappop(self._arrived)[-1])
                continue
            node = self._unblocked.popleft()
            if node.parent:
                node.arrival = arrival_of(node)
                heappush(self._arrived, (node.arrival, node.parent.id, node.position, node))
            elif not node.children:
                self._open(node)
            elif not node.may_grow:
                self._attach(node, gathered(node))

    def _open(self, node: Node) -> None:
        """Everything that the node needs has settled, or has fanned out where it takes items one by one."""
        node.holes = unforeseen_holes(self.graph.nodes, node, self._rework.has_seen) if self.replans else {}
        flowing = [id for id in node.flows_from if self.graph.nodes[id].children]
        needs = {id: attempt for id in node.needs if id not in flowing and (attempt := self.graph.nodes[id].attempt)}
        name = work_name(node.subtask, needs.values())
        blocking = (id for id in needs if blocks(node, self.graph.nodes[id], self._rework))
        missing = [id for id in blocking if not self._fails_by_item(node, id)]
        is_kept = node.id in self._rework.kept
        if missing and not is_kept:
            vetoed = not all(needs[id].merely_failed for id in missing)
            self._attach(node, Work(name, skipped(node.id, self.graph.nodes[missing[0]].result), vetoed=vetoed))
        elif node.subtask.for_each is None or is_kept or self._recall(node, name):
            self._attach(node, Work(name))
        else:
            self._fan_out(node, name, needs)

    def _fails_by_item(self, node: Node, id: str) -> bool:
        """Whether a failed item of this need stops only the node's own child for that item."""
        need = self.graph.nodes[id]
        if need.subtask.assumes or numbers_filtered_items(node.subtask, self.graph.subtasks):
            return False
        return bool(need.children) and id in itemwise_sources(node.subtask)

    def _fan_out(self, node: Node, name: str, needs: dict[str, Attempt]) -> None:
        subtask = node.subtask
        try:
            rows = rows_of(subtask, self.graph.nodes, self._inputs)
            if len(rows) > self._widest:
                raise ValueError(f"{len(rows)} items pass the limit max_subtasks={self._widest}.")
        except ValueError as error:
            source = ", ".join(map(repr, subtask.sources)) or "its list"
            failure = SubtaskResult(id=node.id, status="failed", error=f"Cannot run for each of {source}: {error}")
            self._attach(node, Work(digest(name, subtask.for_each), failure))
            return
        if not rows:
            self._attach(node, gathered(node))
            return
        self._fan_outs[node] = FanOut(node, rows, needs, self._earlier_lines[node.id], self._rework)
        self._touched |= {each.id: each for each in (node, *node.children)}
        self._unblocked += (child for child in node.children if not child.waits_for)
        self._release(each for each in self.graph.dependants[node.id] if node.id in each.flows_from)

    def _open_child(self, child: Node) -> None:
        assert child.parent
        fan_out = self._fan_outs[child.parent]
        self._attach(child, fan_out.open(child))
        for held_back in fan_out.release():
            self._enqueue(held_back)

    def _attach(self, node: Node, work: Work) -> None:
        name, self._touched[node.id] = work.name, node
        carried = None if work.result else self._rework.carried.get(node.line)
        node.attempt = carried or self._recall(node, name)
        if node.attempt is None:
            node.attempt = self._attempts.add(work)
            node.attempt.vetoed |= node.subtask.check is not None
            result = work.result or self._rework.take_kept(node)
            if result and result.status == "contradicted":  # a `rerun` keeps one only if it was planned around
                node.attempt.verdict = "accepted"
            if result:
                self._conclude(node, "resolve", result)
        if work.cleared:
            node.attempt.cleared = {*node.attempt.cleared, *work.cleared}
        self.graph.by_key[node.attempt.key] = node
        self._rework.note_attempt(node.line, node.attempt)
        self.graph.retired.discard(node.attempt.key)
        self._proceed(node)

    def _recall(self, node: Node, name: str) -> Attempt | None:
        """The attempt of this name. One that a revision took out comes back only if its world is still the same."""
        attempt = self._attempts.get(name)
        if not (attempt and attempt.key in self.graph.retired):
            return attempt
        if self._rework.is_outdated(node.line, attempt, self.graph.ancestors(owner_of(node.id))):
            self._attempts.forget(attempt)
        return self._attempts.get(name)

    # Revising the plan.

    def _revise(self, fact: Revised) -> None:
        revision, patch = fact.revision, fact.revision.patch
        plan = self.plans[-1].apply(patch) if patch else self.plans[-1]
        self.replans += 1
        self.rounds += not revision.problems
        was_steered = is_steer(revision.problems)
        self.steers_done += was_steered and not fact.is_taken_over
        if fact.note and not was_steered:
            self.notes.append(fact.note)
        # A draft is not saved, so a replay must come to the same without it.
        drafted, self._drafted = self._drafted, set()
        self.graph.nodes = {id: node for id, node in self.graph.nodes.items() if id not in drafted}
        shown = fact.exchange.shown
        seen = [node for id, node in self.graph.nodes.items() if node.attempt and node.attempt.key == shown.get(id)]
        self._rework.note_written([*patch.keep, *(subtask.id for subtask in patch.add)], seen, self.replans)
        self._rework.revise(fact, self.graph.nodes, self.plans[-1], plan)
        self._attempts.judge(fact, self.graph.by_key.values(), self.graph.dependants, drafted)
        for id in patch.drop:
            result = self.graph.nodes[id].result
            if result.status in (*UNFINISHED, "skipped"):
                result = cancelled(result, "Dropped by a re-plan.")
                self._commands.append(Report(result))
            self._dropped[id] = result
        if patch or was_steered:
            self.revisions.append(revision)
            self.plans.append(plan)
        else:
            self.gaps += [problem.observation for problem in revision.problems if problem.kind == "gap"]
        self._set_template(patch.answer)
        self._rebuild(drafted)
        if was_steered and fact.note:  # nobody can say which effects it forbids
            self._halt(fact.note)

    def _set_template(self, code: str | None) -> None:
        if self.plans[-1].answer != code:
            self.plans[-1] = self.plans[-1].model_copy(update={"answer": code})

    def _rebuild(self, drafted: Collection[str]) -> None:
        """Build the DAG of the latest plan, and cancel the unfinished attempts that have no place in it."""
        plan, before = self.plans[-1], self.graph.by_key
        for fan_out in self._fan_outs:
            if fan_out.id not in drafted:
                self._earlier_lines[fan_out.id] |= started_lines(fan_out)
        self._queue, self._fan_outs = [], {}
        self.graph.clear(plan.subtasks)
        if self.up_to:
            targets = self.graph.subtasks.keys() & self.up_to
            self.left_for_later = self.graph.subtasks.keys() - targets - plan.ancestors(*targets)
        self.problems.clear()
        ranks = longest_chains(plan)
        for subtask in plan.subtasks:
            self._add(subtask, ranks[subtask.id])
        self.graph.lanes.arrange(self.graph.nodes)
        self._open_unblocked()
        self.graph.retired = (self.graph.retired | before.keys()) - self.graph.by_key.keys()

        cancellations: list[Command] = []
        for key, node in before.items():
            if key in self.graph.by_key or not node.attempt:
                continue
            was_draft = owner_of(node.id) in drafted
            if node.attempt.finished:
                if was_draft:
                    self._attempts.forget(node.attempt, was_draft)
                continue
            if node.attempt.status == "running":
                cancellations.append(Cancel(key))
            if node.attempt.status != "pending" and node.id not in self._dropped:
                cancellations.append(Report(SubtaskResult(id=node.id, status="cancelled", error="Replaced.")))
            self._transition(node, "cancel", "cancelled")
            self._attempts.forget(node.attempt, was_draft)
        self._commands[:0] = cancellations  # before any result of the attempts that replace them
