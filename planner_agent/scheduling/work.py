"""A place in the DAG, and the work that fills it."""

from collections.abc import Collection
from dataclasses import dataclass, field
from typing import Any, Literal

from planner_agent.plan import Subtask
from planner_agent.plan.schemas import json_schema
from planner_agent.results import Status, SubtaskResult

UNFINISHED = ("pending", "running", "waiting")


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
    cleared: Collection[str] = ()
    """Subtasks written after its contradiction was seen, which may use it whatever the verdict."""
    vetoed: bool = False
    """A person rejected it, or it rests on something that was rejected or contradicted."""

    @property
    def usable(self) -> bool:
        return self.status == "done" or self.verdict == "accepted"

    @property
    def merely_failed(self) -> bool:
        """Whether `allow_partial` gets past it, as it does not past a false premise or a person's no."""
        return self.status != "contradicted" and not self.vetoed

    @property
    def basis(self) -> str:
        """What the name of work that rests on this one depends on."""
        return f"{self.key} {self.usable}"


@dataclass(slots=True, eq=False)
class Node:
    """A subtask of the current plan, or a child of a fan-out. It has no work until all it needs has settled."""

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

    @property
    def result(self) -> SubtaskResult:
        work = self.work
        if work and (result := work.result) and result.status == work.status:
            # A child's work follows its item, which may have moved in the list.
            placed = result.id == self.id and result.item is self.item
            return result if placed else result.model_copy(update={"id": self.id, "item": self.item})
        children = [child.result for child in self.children]
        status: Status = work.status if work else "pending"
        if not work and (busy := {child.status for child in children} & {"running", "waiting"}):
            status = "running" if "running" in busy else "waiting"
        return SubtaskResult(id=self.id, status=status, children=children, item=self.item)


def fingerprint(subtask: Subtask) -> dict[str, Any]:
    """What makes a subtask the same one. Fields at their defaults are left out, so that new ones change no key."""
    schema = subtask.output_schema and json_schema(subtask.output_schema)
    fields = vars(subtask) | {"for_each": subtask.for_each is not None, "output_schema": schema}
    return {name: value for name, value in fields.items() if value is not None and value is not False}


def cancelled(result: SubtaskResult, reason: str) -> SubtaskResult:
    children = [cancelled(child, reason) if child.status in UNFINISHED else child for child in result.children]
    return result.model_copy(update={"status": "cancelled", "error": reason, "children": children})


def skipped(id: str, need: SubtaskResult) -> SubtaskResult:
    what = "failed" if need.status == "failed" else f"was {need.status}"
    root_cause = need.error if need.status == "skipped" else f"Needs {need.id!r}, which {what}: {need.error}"
    return SubtaskResult(id=id, status="skipped", error=root_cause)
