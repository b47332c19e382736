"""The scheduler as a state machine: facts in, commands out, with no clock and no I/O."""

from typing import Any

from planner_agent.plan import Plan
from planner_agent.results import Problem, Revision, Step, SubtaskResult, owner_of
from planner_agent.runtime.codec import digest
from planner_agent.scheduling.board import Board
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
from planner_agent.scheduling.work import UNFINISHED, Work, cancelled


class Machine:
    def __init__(self, slots: int, widest: int, inputs: dict[str, Any]) -> None:
        self.plans: list[Plan] = []
        """The whole plan, and each revision of it."""
        self.revisions: list[Revision] = []
        self.replans = 0
        self.notes: list[str] = []
        """Why problems went unmended, or the run was halted."""
        self.gaps: list[str] = []
        """What the answer was found to lack, and no patch supplied."""
        self.halted = False
        self.running: set[str] = set()
        self._slots, self._board = slots, Board(widest, inputs)
        self._dropped: dict[str, SubtaskResult] = {}
        self._steps: dict[str, list[Step]] = {}
        self._stopping: list[str] = []

    @property
    def problems(self) -> dict[str, Problem]:
        """What awaits a re-plan, by subtask."""
        return self._board.problems

    @property
    def retired(self) -> set[str]:
        return self._board.retired

    @property
    def effects_allowed(self) -> bool:
        return bool(self.plans) and not self.problems and not self.halted

    @property
    def waiting(self) -> dict[str, list[Any]]:
        """The open questions, by key."""
        works = (node.work for node in self._board.by_key.values())
        return {work.key: work.questions for work in works if work and work.status == "waiting"}

    def results(self) -> dict[str, SubtaskResult]:
        current = {id: node.result for id, node in self._board.nodes.items()}
        return current | {id: result for id, result in self._dropped.items() if id not in current}

    def unmet(self) -> list[SubtaskResult]:
        """The subtasks of the current plan that gave nothing usable."""
        return [node.result for node in self._board.nodes.values() if not (node.work and node.work.usable)]

    def dispatch(self) -> list[Start]:
        """Fill the free slots. A replay never calls this, so no other state may depend on it."""
        board, starts = self._board, []
        while len(self.running) < self._slots and (node := board.pop_ready()) and (work := node.work):
            work.status = "running"
            self.running.add(work.key)
            needs = {id: board.nodes[id].result for id in node.needs}
            steps = self._steps.get(node.id, [])
            starts.append(Start(work.key, id=node.id, subtask=node.subtask, item=node.item, needs=needs, steps=steps))
        return starts

    def hurry(self, key: str) -> bool:
        """Start this work before any other. False if it is not waiting for a slot."""
        node = self._board.by_key.get(key)
        if not (node and node.work and node.work.status == "pending"):
            return False
        self._board.enqueue(node, first=True)
        return True

    def apply(self, fact: Fact) -> list[Command]:
        board = self._board
        match fact:
            case Finished():
                self._finish(fact)
            case _ if self.halted:
                pass
            case Drafted(subtask):
                board.add(subtask)
            case Planned(plan, kept, steps):
                board.kept, self._steps = dict(kept), dict(steps)
                self.plans.append(plan)
                self._lay()
            case Answered(key):
                board.enqueue(board.by_key[key])
            case Revised():
                self._revise(fact)
            case Halted(reason):
                self._halt(reason)
        board.advance()
        commands: list[Command] = [*map(Cancel, self._stopping), *map(Report, board.news)]
        self._stopping, board.news = [], []
        return commands

    def _finish(self, fact: Finished) -> None:
        node, result = self._board.by_key.get(fact.key), fact.result
        if node is None or node.work is None or node.work.status not in UNFINISHED:
            # Too late to count, but the calls that a dropped subtask made are worth knowing.
            if (dropped := self._dropped.get(result.id)) and dropped.status == "cancelled":
                self._dropped[result.id] = dropped.model_copy(update={"steps": result.steps})
            return
        self.running.discard(fact.key)
        node.work.questions, node.work.mendable = fact.questions, fact.mendable
        node.work.vetoed = result.status == "failed" and any(step.outcome == "rejected" for step in result.steps)
        self._board.record(node, result)
        self._board.go_on(node)

    def _revise(self, fact: Revised) -> None:
        board, patch, old = self._board, fact.revision.patch, self.plans[-1]
        self.replans += 1
        self.notes += filter(None, [fact.note])
        self.gaps += [problem.observation for problem in fact.revision.problems if problem.kind == "gap" and not patch]
        touched = {*patch.drop, *(subtask.id for subtask in patch.add)}
        self._judge(fact.revision, touched)
        for id in patch.drop:
            result = board.nodes[id].result
            if result.status in (*UNFINISHED, "skipped"):
                board.news.append(result := cancelled(result, "Dropped by a re-plan."))
            self._dropped[id] = result
        if board.kept or self._steps:  # what an earlier run gave no longer holds once something under it changes
            stale = touched | old.descendants(*(touched & board.nodes.keys()))
            board.kept = {id: each for id, each in board.kept.items() if owner_of(id) not in stale}
            self._steps = {id: each for id, each in self._steps.items() if owner_of(id) not in stale}
        if patch:
            self.revisions.append(fact.revision)
            self.plans.append(old.apply(patch))
        self._lay()

    def _judge(self, revision: Revision, touched: set[str]) -> None:
        """Close the problems that the re-planner was asked about, and retry what it wrote again."""
        asked = {problem.subtask for problem in revision.problems}
        nodes, patch = self._board.nodes, revision.patch
        changed = {
            *patch.drop,
            *(s.id for s in patch.add if s.id in nodes and digest(s) != digest(nodes[s.id].subtask)),
        }
        for node in self._board.by_key.values():
            work, owner = node.work, (node.parent or node).id
            assert work
            if node.id in asked:
                # All dependants go on only if the re-planner has plainly looked at them.
                resting = {each.id for each in self._board.dependants[owner]}
                looked = bool(touched) and (resting <= touched or not resting.isdisjoint(changed))
                work.verdict = "accepted" if looked and work.status == "contradicted" else "lost"
            if work.status == "contradicted" and work.verdict:
                work.cleared = {*work.cleared, *touched}
            if owner in touched and work.status in ("failed", "contradicted", "skipped"):
                self._board.forget(work)

    def _lay(self) -> None:
        for id, work in self._board.lay(self.plans[-1]):
            if work.status != "pending" and id not in self._dropped:
                self._board.news.insert(0, SubtaskResult(id=id, status="cancelled", error="Replaced."))
            if work.status == "running":
                self.running.discard(work.key)
                self._stopping.append(work.key)

    def _halt(self, reason: str) -> None:
        self.halted = True
        self.notes.append(reason)
        self.problems.clear()
        self._stopping += sorted(self.running)
        self.running.clear()
        for top in self._board.nodes.values():
            for node in (*top.children, top):
                node.work = node.work or Work("", "")
                if node.work.status in UNFINISHED:
                    self._board.record(node, cancelled(node.result, reason))
