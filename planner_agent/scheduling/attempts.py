"""A place in the DAG, the attempt that fills it, and every way in which an attempt's status can change."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, field
from typing import Any, Literal

from planner_agent.plan import Subtask
from planner_agent.results import Status, SubtaskResult

Trigger = Literal["start", "finish", "answer", "resolve", "cancel"]

# For each status, what can happen to an attempt and the statuses that this can lead to.
#
#   start    A slot is free, and all that the attempt needs has settled.
#   finish   Its worker has stopped: with a result, with a question for a person, or to be started again.
#            It is skipped if one of its calls was held, because it has acted before.
#   answer   A person has answered its question.
#   resolve  It gets a result without running: it is skipped, a fan-out is gathered, or a `rerun` keeps a result.
#   cancel   A revision has replaced or dropped it, or the run was halted.
#
# A status with no way out is final. To try again is to make a new attempt.
TRANSITIONS: dict[Status, dict[Trigger, set[Status]]] = {
    "pending": {
        "start": {"running"},
        "resolve": {"done", "failed", "contradicted", "skipped"},
        "cancel": {"cancelled"},
    },
    "running": {
        "finish": {"done", "failed", "contradicted", "skipped", "waiting", "pending"},
        "cancel": {"cancelled"},
    },
    "waiting": {
        "answer": {"pending"},
        "cancel": {"cancelled"},
    },
    "done": {},
    "failed": {},
    "contradicted": {},
    "skipped": {},
    "cancelled": {},
}
UNFINISHED = tuple(status for status, ways_out in TRANSITIONS.items() if ways_out)


class InvalidState(AssertionError):
    """The scheduler has broken one of its own rules. This is a bug."""


@dataclass(slots=True, eq=False)
class Attempt:
    """One try at a piece of work. `name` is the same for a retry; `key` is not, so a late result finds no taker."""

    name: str
    key: str
    status: Status = "pending"
    result: SubtaskResult | None = None
    questions: list[Any] = field(default_factory=list)
    mendable: bool = True
    """False where no other plan would help."""
    verdict: Literal["accepted", "lost"] | None = None
    """Whether dependants may use an attempt that failed or was contradicted. None while that is undecided."""
    cleared: Collection[str] = ()
    """Subtasks written after its contradiction was seen, which may use it whatever the verdict."""
    held: bool = False
    """It stopped at a call that may be made only if a patch says `redo`."""
    vetoed: bool = False
    """Nothing may do without it: it is a check, was rejected or is in doubt, or a contradiction or such stopped it."""
    acts_before: int = 0
    """How many attempts had acted when it finished."""
    finished_at: int = 0
    """How many attempts had finished with it, if it ran."""
    seen_at: int | None = None
    """The number of the first revision whose writer had seen its result."""

    def transition(self, trigger: Trigger, status: Status) -> None:
        """The only place where a status changes."""
        if status not in TRANSITIONS[self.status].get(trigger, ()):
            raise InvalidState(f"{trigger!r} cannot make a {self.status} attempt {status}.")
        self.status = status

    @property
    def finished(self) -> bool:
        return self.status not in UNFINISHED

    @property
    def usable(self) -> bool:
        return self.status == "done" or self.verdict == "accepted"

    @property
    def merely_failed(self) -> bool:
        """Whether `allow_partial` gets past it, as it does not past a check, a false premise, a doubt or a no."""
        return self.status != "contradicted" and not self.vetoed


@dataclass(frozen=True)
class Work:
    """What a node is to get: the attempt of this name, old or new. With `result`, a new one has nothing to run."""

    name: str
    result: SubtaskResult | None = None
    mendable: bool = True
    vetoed: bool = False
    cleared: Collection[str] = ()


@dataclass(slots=True, eq=False)
class Node:
    """A subtask of the current plan, or a child of a fan-out. It has no attempt until all it needs has settled."""

    id: str
    subtask: Subtask
    needs: list[str]
    rank: int = 0
    """The length of the longest chain that begins here."""
    waits_for: int = 0
    """How many of its needs have not settled; once it has fanned out, of its children; for a child, of its cells."""
    flows_from: Collection[str] = ()
    """The needs whose items it takes one by one. It waits only until they have fanned out."""
    holes: dict["Node", str] = field(default_factory=dict)
    """The failed items that it would take for good ones, each with the fan-out in which it has left None."""
    attempt: Attempt | None = None
    settled: bool = False
    """Its attempt has finished, and awaits no re-plan."""
    parent: "Node | None" = None
    item: Any = None
    line: str = ""
    """Names the work across revisions: the id, or for a child, a name that follows its item."""
    cells: Sequence[Any] = ()
    """What a child's item is made of, one for each source: a value, or the child of another fan-out."""
    position: int = 0
    arrival: int = 0
    """Of a child: see `children.arrival_of`."""
    followers: list["Node"] = field(default_factory=list)
    """The children of other fan-outs that wait for this one as a cell."""
    is_gap: bool = False
    """A child that stands where the fan-out before it has no output. It has nothing to run, and is no failure."""
    is_blocked: bool = False
    """A child that stands where the fan-out before it has no output, and may not do without one."""
    is_filtered_before: bool = False
    children: list["Node"] = field(default_factory=list)
    may_grow: bool = False
    """A fan-out whose list is still being written. It is never gathered: another node takes its place."""
    lines: set[str] = field(default_factory=set)
    """Those of its children that have their items."""

    @property
    def is_left_out(self) -> bool:
        """Whether it is a child that a filter has taken out of the output."""
        result = self.attempt and self.attempt.result
        is_filtered = self.subtask.where is not None and (self.is_gap or bool(result and not result.taken))
        return self.is_filtered_before or is_filtered

    @property
    def result(self) -> SubtaskResult:
        attempt = self.attempt
        if attempt and attempt.result and attempt.result.status == attempt.status:
            result = attempt.result
            if result.id == self.id and result.item is self.item:
                return result
            # A child's attempt follows its item, which may have moved in the list.
            return result.model_copy(update={"id": self.id, "item": self.item})
        children = [child.result for child in self.children]
        status = attempt.status if attempt else _status_of_fan_out(children)
        return SubtaskResult(id=self.id, status=status, children=children, item=self.item)


def _status_of_fan_out(children: list[SubtaskResult]) -> Status:
    statuses = {child.status for child in children}
    if "running" in statuses:
        return "running"
    return "waiting" if "waiting" in statuses else "pending"


def cancelled(result: SubtaskResult, reason: str) -> SubtaskResult:
    children = [cancelled(child, reason) if child.status in UNFINISHED else child for child in result.children]
    return result.model_copy(update={"status": "cancelled", "error": reason, "children": children})


def skipped(id: str, need: SubtaskResult) -> SubtaskResult:
    what = "failed" if need.status == "failed" else f"was {need.status}"
    root_cause = need.error if need.status == "skipped" else f"Needs {need.id!r}, which {what}: {need.error}"
    return SubtaskResult(id=id, status="skipped", error=root_cause)
