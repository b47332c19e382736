"""What a view knows of one subtask: its versions, its attempts, its items, and the few words that sum them up.

A *position* is an event's index in its run. A replay goes by positions, since many events share one moment.
"""

from collections import Counter
from dataclasses import dataclass, field
from typing import Literal, NamedTuple

from planner_agent.events import Event, ModelCalled, Question, SubtaskEnded
from planner_agent.plan import Subtask
from planner_agent.plan.subtask import is_computed
from planner_agent.results import Status
from planner_agent.view.text import count, duration

Shown = Status | Literal["not taken", "dropped"]
OPEN: tuple[Shown, ...] = ("running", "waiting")
UNFINISHED = ("pending", *OPEN)
_JUDGED = ("done", "failed", "contradicted")


class Span(NamedTuple):
    kind: Literal["model", "tool", "work"]
    start: float
    end: float
    label: str


def model_span(call: ModelCalled) -> Span:
    return Span("model", max(0, call["at"] - call["seconds"]), call["at"], call["role"])


class Entry(NamedTuple):
    """A line of a trace, with the positions at which it began and ended."""

    event: Event
    since: int
    ended_at: int


class Version(NamedTuple):
    spec: Subtask
    badge: str
    since: int


@dataclass
class Attempt:
    """One go at a subtask. A pause does not end it; a revision that changes its work does."""

    spec: Subtask
    start: float
    since: int
    status: Shown = "running"
    ended: SubtaskEnded | None = None
    ended_at: int = 0
    voided: float | None = None
    """When a revision changed the subtask, or what it rests on."""
    entries: list[Entry] = field(default_factory=list)
    unfinished: dict[tuple[str | None, str, str], Entry] = field(default_factory=dict)
    """The tool calls that have begun, by subtask, tool and arguments."""
    inner_calls: list[Event] = field(default_factory=list)
    """The model and tool calls of its sub-plans, which have traces of their own."""
    subplans: list[str] = field(default_factory=list)
    """Keys of `RunView.subplans`."""

    @property
    def events(self) -> list[Event]:
        return [*(entry.event for entry in self.entries), *self.inner_calls]

    @property
    def is_open(self) -> bool:
        return self.status in UNFINISHED and self.voided is None

    def end(self, now: float) -> float:
        if self.ended:
            return max(self.start, self.ended["at"])
        return max(self.start, now if self.voided is None else self.voided)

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
        end, spans = self.end(now), []
        for event in (*self.events, *(entry.event for entry in self.unfinished.values())):
            if event["type"] == "model_called":
                spans.append(model_span(event))
            elif event["type"] == "tool_started":
                spans.append(Span("tool", event["at"], max(event["at"], end), event["tool"]))
            elif event["type"] == "tool_ended":
                spans.append(Span("tool", max(0, event["at"] - event["seconds"]), event["at"], event["tool"]))
        if not spans and self.spec.for_each is None and self.status in _JUDGED:
            return [Span("work", self.start, end, "code" if is_computed(self.spec) else self.spec.worker or "work")]
        return spans


@dataclass(eq=False)
class Task:
    """A subtask, or one child of a fan-out, through all revisions."""

    id: str
    versions: list[Version]
    status: Shown = "pending"
    attempts: list[Attempt] = field(default_factory=list)
    children: dict[str, "Task"] = field(default_factory=dict)
    total: int | None = None
    """How many items it has now. Runs of release 0.1.0 do not say."""
    tally: Counter[str] = field(default_factory=Counter)
    """The statuses of the items that it has now."""
    absent: int = 0
    """Places in `total` whose items an earlier fan-out has filtered out. `tally` has them as not taken."""
    parent: "Task | None" = field(default=None, repr=False)
    index: int = 0
    """An item's place in its list."""

    @property
    def spec(self) -> Subtask:
        return self.versions[-1].spec

    @property
    def badge(self) -> str:
        """What the latest revision to touch it has done."""
        return self.versions[-1].badge

    def describe(self, spec: Subtask, badge: str, position: int) -> None:
        if not self.attempts and not self.badge and not badge:  # a draft, or a stand-in for one
            self.versions.clear()
        elif (spec, badge) == (self.spec, self.badge):
            return
        self.versions.append(Version(spec, badge, position))

    @property
    def is_counted(self) -> bool:
        """Whether it is one of the items that its fan-out has now."""
        return self.parent is not None and (self.parent.total is None or self.index < self.parent.total)

    @property
    def items(self) -> list["Task"]:
        """The children in the order of their items, less those that were only ever filtered out."""
        taken = (c for c in self.children.values() if any(attempt.status != "not taken" for attempt in c.attempts))
        return sorted(taken, key=lambda child: child.index)

    @property
    def events(self) -> list[Event]:
        """Of all its attempts, and its items'."""
        tasks = (self, *self.children.values())
        return [event for task in tasks for attempt in task.attempts for event in attempt.events]

    @property
    def _ended(self) -> SubtaskEnded | None:
        return self.attempts[-1].ended if self.attempts else None

    @property
    def output(self) -> str:
        return (self._ended["output"] or "") if self._ended and self.status in ("done", "contradicted") else ""

    @property
    def questions(self) -> list[Question]:
        return self._ended.get("questions", []) if self._ended and self.status == "waiting" else []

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

    def note_at(self, now: float) -> str:
        """Its note, or for how long it has been running."""
        if self.status == "running" and self.attempts and not self.note:
            return duration(max(0, now - self.attempts[-1].start))
        return self.note

    @property
    def outcome(self) -> str:
        """What its status leaves unsaid."""
        if self.total or self.tally.total():
            return self._item_counts()
        if self.status not in _JUDGED or not (ended := self._ended):
            return ""
        if ended["reused"]:
            return "reused"
        if ended.get("edited"):
            return "edited"
        if "kept_from" in ended:
            return "kept"
        if ended.get("fell_back"):
            return "fell back"
        if self.spec.for_each is not None and ended["output"] == "[]":
            return "no items"
        if self.spec.check is not None and self.status != "failed":
            return "passed" if self.status == "done" else "false"
        if self.spec.until is not None:
            return count(sum(entry.event["type"] == "tool_ended" for entry in self.attempts[-1].entries), "call")
        return ""

    def _item_counts(self) -> str:
        done, left_out = self.tally["done"], self.tally["not taken"] - self.absent
        total = (self.total or self.tally.total()) - self.absent
        if self.total is None and self.status in UNFINISHED:
            return f"{done} done"
        if not total:
            return "no items"
        if not left_out:
            counts = f"{done}/{total}"
        elif done + left_out == total:
            counts = f"{done} of {total} taken"
        else:
            counts = f"{done}/{total - left_out}, {left_out} not taken"
        if self.status in UNFINISHED:
            return counts
        if fell_back := sum(item.attempts[-1].fell_back for item in self.items if item.is_counted):
            counts += f", {fell_back} fell back"
        return f"{counts}, reused" if self._ended and self._ended["reused"] else counts
