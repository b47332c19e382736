"""What a view knows of one subtask: its attempts, its items, and the few words that sum them up."""

from collections import Counter
from dataclasses import dataclass, field
from typing import Literal, NamedTuple

from planner_agent.events import Event, ModelCalled, SubtaskEnded, ToolStarted
from planner_agent.plan import Subtask
from planner_agent.plan.subtask import is_computed
from planner_agent.results import Status
from planner_agent.view.text import count, duration

Shown = Status | Literal["not taken", "dropped"]
OPEN = ("running", "waiting")
_JUDGED = ("done", "failed", "contradicted")


class Span(NamedTuple):
    kind: Literal["model", "tool", "work"]
    start: float
    end: float
    label: str


def model_span(call: ModelCalled) -> Span:
    return Span("model", max(0, call["at"] - call["seconds"]), call["at"], call["role"])


@dataclass
class Attempt:
    """One go at a subtask. A pause does not end it; a replacement does."""

    spec: Subtask
    start: float
    status: Shown = "running"
    ended: SubtaskEnded | None = None
    events: list[Event] = field(default_factory=list)
    unfinished: dict[tuple[str | None, ...], ToolStarted] = field(default_factory=dict)

    def end(self, now: float) -> float:
        return max(self.start, self.ended["at"] if self.ended else now)

    @property
    def fell_back(self) -> bool:
        return self.ended is not None and self.ended.get("fell_back", False)

    @property
    def trouble(self) -> str:
        """The error, the observation that contradicted the plan, or why only some items of a fan-out ran."""
        if self.ended is None:
            return ""
        is_partly_skipped = self.status == "skipped" and "tally" in self.ended
        if self.status not in ("failed", "contradicted") and not is_partly_skipped:
            return ""
        if self.spec.check is not None and self.status == "contradicted":
            return (self.ended["error"] or "").partition("\n")[2]  # the values; its first line repeats the check
        return self.ended["error"] or self.ended["output"] or ""

    def spans(self, now: float) -> list[Span]:
        """The time spent working. What is left of the attempt is waiting."""
        end = self.end(now)
        spans = [Span("tool", call["at"], max(call["at"], end), call["tool"]) for call in self.unfinished.values()]
        for event in self.events:
            if event["type"] == "model_called":
                spans.append(model_span(event))
            elif event["type"] == "tool_ended":
                spans.append(Span("tool", max(0, event["at"] - event["seconds"]), event["at"], event["tool"]))
        if not spans and self.spec.for_each is None and self.status in _JUDGED:
            return [Span("work", self.start, end, "code" if is_computed(self.spec) else self.spec.worker or "work")]
        return spans


@dataclass
class Task:
    """A subtask, or one child of a fan-out, through all revisions."""

    id: str
    spec: Subtask
    status: Shown = "pending"
    badge: str = ""
    """Which re-plan or round brought it in or took it out."""
    attempts: list[Attempt] = field(default_factory=list)
    children: dict[str, "Task"] = field(default_factory=dict)
    tally: Counter[str] = field(default_factory=Counter)
    """The statuses of the children that belong to the current attempt."""
    parent: "Task | None" = field(default=None, repr=False, compare=False)
    counted: bool = False

    def forget_items(self) -> None:
        """Count them afresh. Their rows and traces stay."""
        self.tally.clear()
        for child in self.children.values():
            child.counted = False

    @property
    def items(self) -> list["Task"]:
        """The children in the order of their items, less those that were only ever filtered out."""
        taken = (c for c in self.children.values() if any(attempt.status != "not taken" for attempt in c.attempts))
        return sorted(taken, key=lambda child: (len(child.id), child.id))

    @property
    def trouble(self) -> str:
        shown = self.attempts and self.status in ("failed", "contradicted", "skipped", "dropped")
        return self.attempts[-1].trouble if shown else ""

    @property
    def note(self) -> str:
        """Its outcome, or else how long it took."""
        if outcome := self.outcome:
            return outcome
        if self.status not in _JUDGED or not self.attempts:
            return ""
        return duration(self.attempts[-1].end(0) - self.attempts[-1].start)

    @property
    def outcome(self) -> str:
        """What its status leaves unsaid."""
        if self.tally.total():
            return self._item_counts()
        if self.status not in _JUDGED or not self.attempts:
            return ""
        last = self.attempts[-1]
        if last.ended and last.ended["reused"]:
            return "reused"
        if last.fell_back:
            return "fell back"
        if self.spec.for_each is not None and last.ended and last.ended["output"] == "[]":
            return "no items"
        if self.spec.check is not None and self.status != "failed":
            return "passed" if self.status == "done" else "false"
        if self.spec.until is not None:
            return count(sum(event["type"] == "tool_ended" for event in last.events), "call")
        return ""

    def _item_counts(self) -> str:
        done, left_out, total = self.tally["done"], self.tally["not taken"], self.tally.total()
        if isinstance(self.spec.for_each, list):
            total = len(self.spec.for_each)
        elif self.status in OPEN:
            return f"{done} done"  # items are heard of only as they start, so the total is not yet known
        if not left_out:
            counts = f"{done}/{total}"
        elif done + left_out == total:
            counts = f"{done} of {total} taken"
        else:
            counts = f"{done}/{total - left_out}, {left_out} not taken"
        if self.status not in OPEN and (fell_back := sum(item.attempts[-1].fell_back for item in self.items)):
            counts += f", {fell_back} fell back"
        return counts
