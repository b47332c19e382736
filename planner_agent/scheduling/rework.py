"""What patches and `rerun` have said about work that has run before."""

from collections import defaultdict, deque
from collections.abc import Iterable, Mapping, Sequence, Set

from planner_agent.facts import Directive, Planned, Revised
from planner_agent.plan import Plan, Subtask
from planner_agent.plan.names import statement_of
from planner_agent.plan.subtask import is_one_call
from planner_agent.results import Problem, Step, SubtaskResult, is_steer, owner_of
from planner_agent.scheduling.attempts import Attempt, Node
from planner_agent.scheduling.naming import fingerprint
from planner_agent.storage.codec import digest


class Rework:
    def __init__(self) -> None:
        self.kept: dict[str, SubtaskResult] = {}
        """Results of the run before a `rerun`, each used once in place of running its subtask."""
        self.steps: dict[str, list[Step]] = {}
        """Steps from which a `rerun` has these subtasks go on."""
        self.carried: dict[str, Attempt] = {}
        """By line: finished attempts that a patch keeps, though their subtask or what it needs has changed."""
        self.revised: set[str] = set()
        """The subtasks that a patch has made run again."""
        self.waived: set[str] = set()
        """The partly failed fan-outs that a patch has kept, so that all else goes on without the failed items."""
        self.worked_around: set[str] = set()
        """Those, and the ones that a patch has built on."""
        self.meant_for: dict[str, set[str]] = {}
        """By failed look-up whose value was to be used: the lines that rested on it when a patch came."""
        self.first_lines: dict[str, set[str]] = {}
        """By fan-out: the lines of its items when a patch first wrote it again."""
        self.is_rerun = False
        self.replans_used = 0
        self._written_at: dict[str, int] = {}  # by subtask, the number of the revision
        self.acts = 0
        """How many attempts have acted."""
        self._last_act: dict[str, int] = {}  # by subtask
        self._kept_items: dict[str, dict[str, deque[str]]] = {}  # ids in `kept`, by fan-out and item
        self._latest: dict[str, Attempt] = {}  # by line
        self._directives: dict[str, Directive] = {}  # by subtask, or by line for one child of a fan-out
        self._otherwise: Directive | None = None
        self._replanned_items: dict[str, set[str]] = {}

    def directive(self, subtask: str, line: str) -> Directive | None:
        return self._directives.get(line) or self._directives.get(subtask) or self._otherwise

    def has_seen(self, node: Node, need: Node) -> bool:
        """Whether whoever wrote the node's subtask had seen this result."""
        seen_at = need.attempt and need.attempt.seen_at
        return bool(seen_at and self._written_at.get(node.subtask.id, 0) >= seen_at)

    def were_written_together(self, one: Node, other: Node) -> bool:
        return self._written_at.get(one.subtask.id, 0) == self._written_at.get(other.subtask.id, 0)

    def does_without(self, node: Node, need: Node) -> bool:
        """Whether a patch lets the node go on without a fan-out's failed items."""
        fan_out = need.parent or need
        return bool(fan_out.children) and (fan_out.id in self.waived or self.has_seen(node, need))

    def note_written(self, ids: Iterable[str], seen: Iterable[Node], revision: int) -> None:
        self._written_at |= dict.fromkeys(ids, revision)
        for node in (each for top in seen for each in (top, *top.children)):
            if node.attempt and node.attempt.seen_at is None:
                node.attempt.seen_at = revision

    def begin(self, planned: Planned) -> None:
        self.is_rerun = bool(planned.kept or planned.directives)
        self.kept, self.steps = dict(planned.kept), dict(planned.steps)
        self._directives = dict(planned.directives)
        self._otherwise = "format 1" if planned.is_format_1 else None

    def take_kept(self, node: Node) -> SubtaskResult | None:
        """Where a `rerun` may have changed a fan-out's list, a child's result follows its item."""
        owner = owner_of(node.id)
        result = self.kept.get(node.id)
        is_corrected = result is not None and not result.reused
        if node.parent is None or is_corrected or self._directives.get(owner) not in ("keep", "written"):
            return self.kept.pop(node.id, None)
        if owner not in self._kept_items:
            self._kept_items[owner] = defaultdict(deque)
            for id, each in self.kept.items():
                if owner_of(id) == owner and each.reused:
                    self._kept_items[owner][digest(each.item)].append(id)
        ids = self._kept_items[owner][digest(node.item)]
        return self.kept.pop(ids.popleft(), None) if ids else None

    def note_act(self, subtask: str) -> None:
        self.acts += 1
        self._last_act[owner_of(subtask)] = self.acts

    def note_attempt(self, line: str, attempt: Attempt) -> None:
        self._latest[line] = attempt

    def is_outdated(self, line: str, attempt: Attempt, ancestors: Iterable[str]) -> bool:
        """Whether finished work that comes back into the plan may have been undone while it was out."""
        if self._otherwise == "format 1":
            return False
        was_replaced = self._latest.get(line, attempt) is not attempt
        return was_replaced or any(self._last_act.get(id, 0) > attempt.acts_before for id in ancestors)

    def is_free(self, problems: Sequence[Problem]) -> bool:
        """The items of one fan-out count as one re-plan, however far apart their first problems arrive.

        A person's steer does not count at all.
        """
        if is_steer(problems):
            return True
        ids = [problem.subtask or "" for problem in problems]
        return bool(ids) and all(id not in self._replanned_items.get(owner_of(id), {id}) for id in ids)

    def revise(self, fact: Revised, nodes: Mapping[str, Node], old: Plan, new: Plan) -> None:
        """`nodes` are those of the `old` plan."""
        self._count(fact)
        patch = fact.revision.patch
        written = {subtask.id for subtask in patch.add}
        again = {*written, *patch.redo}
        below = new.descendants(*again)
        stale = again | below | set(patch.drop)
        keep = set(patch.keep)
        if not fact.is_format_1:
            self._otherwise = None
            # Rewriting a partly failed fan-out runs only the items that are left, unless what it rested on changes.
            shaken = new.descendants(*(again & nodes.keys())) | set(patch.redo)
            keep |= {id for id in written - shaken if _partly_failed(nodes.get(id))}

        # Whatever was said of a subtask holds until it has run and something under it changes again.
        outdated = {id for id in stale if id not in nodes or _has_started(nodes[id]) or id in again}
        # But an item that has worked stays marked while its fan-out is still being repaired.
        in_repair = {id for id in written - set(patch.redo) if _partly_failed(nodes.get(id))}
        self._directives = {
            name: each
            for name, each in self._directives.items()
            if owner_of(name) not in outdated or (each == "listed" and owner_of(name) in in_repair - {name})
        }
        self.carried = {line: each for line, each in self.carried.items() if owner_of(line) not in stale - keep}
        self.kept = {id: each for id, each in self.kept.items() if owner_of(id) not in stale - keep}
        self.steps = {id: each for id, each in self.steps.items() if owner_of(id) not in stale}
        self.revised |= stale
        failed = {id for id in fact.exchange.shown if id in nodes and nodes[id].children and _is(nodes[id], "failed")}
        built_on = {name for each in patch.add if each.id not in nodes for name in (*each.reads, *each.sources)}
        self.waived = (self.waived | (failed & set(patch.keep))) - stale
        self.worked_around = (self.worked_around | self.waived | (failed & built_on)) - stale
        if not fact.is_format_1:
            self._note_failed_look_ups(nodes, old, stale)

        if not fact.is_format_1 and fact.revision.problems:  # a further round says nothing of calls made before
            for subtask in patch.add:
                before = nodes.get(subtask.id)
                self._directives |= _asked_for_by(subtask, before)
                if before and before.children:
                    self.first_lines.setdefault(subtask.id, set(before.lines))
        self._directives |= dict.fromkeys(patch.redo, "redo")
        self._directives |= dict.fromkeys(nodes.keys() & patch.keep, "keep")
        for id in keep & nodes.keys():
            self.carried |= {
                each.line: each.attempt for each in _leaves(nodes[id]) if each.attempt and _is(each, "done")
            }

    def _note_failed_look_ups(self, nodes: Mapping[str, Node], old: Plan, stale: Set[str]) -> None:
        used = {id for subtask in old.subtasks for id in (*subtask.reads, *subtask.sources)}
        for id in used & nodes.keys():
            if _is_failed_look_up(nodes[id]):
                self.meant_for.setdefault(id, set()).update(map(statement_of, old.descendants(id)))
        self.meant_for = {id: lines for id, lines in self.meant_for.items() if id not in stale}

    def _count(self, fact: Revised) -> None:
        problems = fact.revision.problems
        if problems and not (fact.is_edit or self.is_free(problems)):
            self.replans_used += 1
        for id in (problem.subtask for problem in problems if problem.subtask):
            if owner_of(id) != id:
                self._replanned_items.setdefault(owner_of(id), set()).add(id)


def _asked_for_by(subtask: Subtask, before: Node | None) -> dict[str, Directive]:
    """What it means that a patch has written this subtask."""
    if not (before and is_one_call(subtask) and digest(fingerprint(subtask)) == digest(fingerprint(before.subtask))):
        done = [leaf.line for leaf in before.children if _is(leaf, "done")] if before and _partly_failed(before) else []
        return {subtask.id: "written", **dict.fromkeys(done, "listed")}
    # A call that is only copied out again does not ask to be made with other arguments. But if it brought the
    # contradiction, to write it again is to ask for it again.
    again: dict[str, Directive] = {leaf.line: "redo" for leaf in _leaves(before) if _is(leaf, "contradicted")}
    return again if subtask.for_each is None else {subtask.id: "listed", **again}


def _leaves(node: Node) -> list[Node]:
    return node.children or [node]


def _is(node: Node, status: str) -> bool:
    return node.attempt is not None and node.attempt.status == status


def _is_failed_look_up(node: Node) -> bool:
    if node.children or not (_is(node, "failed") and (node.subtask.ask or is_one_call(node.subtask))):
        return False
    steps = node.result.steps
    return bool(node.subtask.ask or steps) and not any(step.call and step.call.effects for step in steps)


def _has_started(node: Node) -> bool:
    return any(each.attempt and each.attempt.status != "pending" for each in _leaves(node))


def _partly_failed(node: Node | None) -> bool:
    attempts = (child.attempt for child in node.children if child.attempt) if node else ()
    return any(each.held or each.status in ("failed", "contradicted") for each in attempts)
