"""The view model: what the events so far say about a run. Every picture is drawn from it."""

from collections import Counter
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from math import inf
from typing import Any, Literal

from planner_agent.events import Event, ModelCalled, PlanRevised, SubtaskEnded
from planner_agent.plan import Patch, Plan, Subtask
from planner_agent.plan.code import names_in
from planner_agent.results import Problem
from planner_agent.view.tasks import OPEN, Attempt, Shown, Span, Task, model_span
from planner_agent.view.text import count, duration


@dataclass
class PlanChange:
    """A re-plan, which mends problems, or a further round, in which the planner goes on from the results."""

    kind: Literal["re-plan", "round"]
    number: int
    start: float
    end: float | None = None
    position: int = 0
    """How many events came before the first that changed the DAG."""
    problems: list[Problem] = field(default_factory=list)
    added: list[Subtask] = field(default_factory=list)
    replaced: list[Subtask] = field(default_factory=list)
    dropped: list[Subtask] = field(default_factory=list)
    kept: list[Subtask] = field(default_factory=list)

    @property
    def name(self) -> str:
        return f"{self.kind} {self.number}"

    @property
    def changes(self) -> dict[str, list[Subtask]]:
        groups = {"dropped": self.dropped, "added": self.added, "replaced": self.replaced}
        return {verb: group for verb, group in groups.items() if group}

    @property
    def outline(self) -> str:
        return "; ".join(f"{verb} {_names(group)}" for verb, group in self.changes.items()) or "no change"


def _names(group: list[Subtask]) -> str:
    return ", ".join(spec.id for spec in group[:6]) + (f" and {len(group) - 6} more" if group[6:] else "")


@dataclass
class Template:
    """The plan's `answer` line."""

    code: str
    needs: tuple[str, ...]
    is_discarded: bool = False
    """It is known not to have given the answer. No event says that it has."""


def proposal(result: Mapping[str, Any]) -> list[Event]:
    """A plan that awaits review is in the state but in no event yet. This is its event, if there is one."""
    events = result.get("events", [])
    if not result.get("plan") or any(e["type"] in ("plan_ready", "run_ended") for e in events):
        return []
    return [{"type": "plan_ready", "at": 0, "subtask": None, "plan": result["plan"].model_dump()}]


class RunView:
    def __init__(self, events: Iterable[Event] = ()) -> None:
        self.goal = self.answer = self.reason = ""
        self.status = "running"
        self.now = 0.0
        self.plan = Plan()
        """Empty until the planner has finished."""
        self.tasks: dict[str, Task] = {}
        self.revisions: list[PlanChange] = []
        self.template: Template | None = None
        self.planned: list[tuple[float, str]] = []
        """When the planner closed each subtask."""
        self.calls: list[ModelCalled] = []
        self.changes: list[tuple[float, str, Shown, str]] = []
        """Time, subtask, status and note, in order: all that a replay needs."""
        self._position = -1
        self._is_planned = False
        self._drafted: dict[str, Subtask] = {}  # announced, and not yet in a whole plan or round
        for event in events:
            self.add(event)

    @classmethod
    def of_plan(cls, plan: Plan) -> "RunView":
        run_view = cls()
        run_view.status = "planned"
        run_view._adopt(plan)
        return run_view

    def add(self, event: Event) -> None:
        self._position += 1
        if event["type"] == "model_called":
            self.calls.append(event)
        if within := event.get("within"):
            if event["type"] in ("model_called", "thought", "tool_started", "tool_ended"):
                self._step(self.task(within[0]), event)
            return
        self.now = max(self.now, event["at"])
        if event["type"] == "run_started":
            self.goal = event["goal"]
        elif event["type"] == "subtask_planned":
            self._draft(Subtask.model_validate(event["spec"]), event["at"])
        elif event["type"] == "plan_ready":
            self._adopt(Plan.model_validate(event["plan"]))
        elif event["type"] == "replan_started":
            self._replan(event["at"]).problems = [Problem(**problem) for problem in event["problems"]]
        elif event["type"] == "plan_revised":
            self._revise(event)
        elif event["type"] == "template_written":
            self._set_template(event["code"])
        elif event["type"] == "run_ended":
            self.status, self.reason, self.answer = event["status"], event["reason"], event["answer"]
            if self.template and self.status != "done":
                self.template.is_discarded = True
        elif event["type"] == "fanned_out":
            return
        elif event["subtask"] is None:
            if self.template and event["type"] == "model_called" and event["role"] == "responder":
                self.template.is_discarded = True
        elif event["type"] == "subtask_started":
            self._start(self.task(event["subtask"]), event["at"], event.get("item"))
        elif event["type"] == "subtask_ended":
            self._end(self.task(event["subtask"]), event)
        else:
            self._step(self.task(event["subtask"]), event)

    @property
    def replans(self) -> list[PlanChange]:
        return [change for change in self.revisions if change.kind == "re-plan"]

    @property
    def rounds(self) -> list[PlanChange]:
        """Those after the first plan, which is round 1."""
        return [change for change in self.revisions if change.kind == "round"]

    @property
    def replanning(self) -> bool:
        return self._is_writing("re-plan")

    def halt(self, why: Literal["paused", "stopped"]) -> None:
        """No more events come. A run that has not ended is paused, or was stopped by an error."""
        if self.status == "running":
            self.status = why

    def task(self, id: str) -> Task:
        """Made on first mention: the stream of a resumed run names subtasks whose plan it never carried."""
        name, bracket, _ = id.partition("[")
        if name not in self.tasks:
            self.tasks[name] = Task(name, Subtask(id=name, task=""))
        parent = self.tasks[name]
        if bracket and id not in parent.children:
            parent.children[id] = Task(id, parent.spec.model_copy(update={"for_each": None}), parent=parent)
        return parent.children[id] if bracket else parent

    def rows(self) -> list[Task]:
        """Every subtask in the order of its first start, each fan-out followed by its items."""
        tasks = sorted(self.tasks.values(), key=lambda task: task.attempts[0].start if task.attempts else inf)
        return [row for task in tasks for row in (task, *task.items)]

    def critical_path(self) -> list[str]:
        """By measured time for a run that has ended, by depth for a plan, and none in between."""
        if self.status in ("running", "paused", "stopped"):
            return []
        seconds = {id: self._own_seconds(task) for id, task in self.tasks.items()}
        path = self.plan.critical_path(seconds if any(seconds.values()) else None)
        return path if len(path) > 1 else []

    def own_spans(self) -> list[Span]:
        """The calls of the planner, the re-planner and the responder."""
        return [model_span(call) for call in self.calls if call["subtask"] is None and not call.get("within")]

    def summary(self) -> list[str]:
        statuses: Counter[str] = Counter(task.status for task in self.tasks.values() if task.status != "dropped")
        total = count(statuses.total() - statuses["not taken"], "subtask")
        if self.status == "planned":
            return [total, count(len(self.plan.levels()), "level")]
        facts = [f"{statuses['done']:,} of {total} done"] if self.tasks else []
        named = (*OPEN, "failed", "contradicted", "not taken")
        facts += [f"{statuses[name]:,} {name}" for name in named if statuses[name]]
        facts += [count(len(self.rounds) + 1, "round")] if self.rounds else []
        facts += [count(len(self.replans), "re-plan")] if self.replans else []
        return [*facts, duration(self.now)]

    def _own_seconds(self, task: Task) -> float:
        """Chained fan-outs overlap, so a task's time counts from when its needs had ended."""
        if not task.attempts:
            return 0
        needs = (self.tasks[id] for id in task.spec.needs if id in self.tasks)
        last = task.attempts[-1]
        start = max([last.start, *(need.attempts[-1].end(0) for need in needs if need.attempts)])
        return max(0, last.end(0) - start)

    def _set(self, task: Task, status: Shown) -> None:
        if parent := task.parent:
            parent.tally[task.status] -= task.counted
            parent.tally[status] += 1
            task.counted = True
        elif status == "pending" or (status == "running" and task.status not in OPEN):
            task.forget_items()
        task.status = status
        shown = parent or task
        self.changes.append((self.now, shown.id, shown.status, shown.note))

    def _set_template(self, code: str | None) -> None:
        self.template = None if code is None else Template(code, names_in(code))

    def _draft(self, spec: Subtask, at: float) -> None:
        task = self.task(spec.id)
        task.spec = self._drafted[spec.id] = spec
        self.planned.append((at, spec.id))
        if self._is_planned:
            round = self._round(at)
            round.added.append(spec)
            task.badge = f"added in {round.name}"
            self._set(task, "pending")

    def _adopt(self, plan: Plan) -> None:
        self.plan, self.goal = plan, self.goal or plan.goal
        self._is_planned, self._drafted = True, {}
        self._set_template(plan.answer)
        tasks = {spec.id: self.task(spec.id) for spec in plan.subtasks}
        for spec in plan.subtasks:
            tasks[spec.id].spec = spec
        # What the planner streamed and then took back stays in the picture only if it ran.
        for id, task in self.tasks.items():
            if id not in tasks and (task.attempts or task.badge):
                tasks[id] = task
                self._set(task, "dropped")
        self.tasks = tasks

    def _is_writing(self, kind: str) -> bool:
        return bool(self.revisions) and self.revisions[-1].kind == kind and self.revisions[-1].end is None

    def _replan(self, at: float) -> PlanChange:
        if not self.replanning:
            self.revisions.append(PlanChange("re-plan", len(self.replans) + 1, at))
        return self.revisions[-1]

    def _round(self, at: float) -> PlanChange:
        if not self._is_writing("round"):
            self.revisions.append(PlanChange("round", len(self.rounds) + 2, at, position=self._position))
        return self.revisions[-1]

    def _revise(self, event: PlanRevised) -> None:
        patch = Patch.model_validate(event["patch"])
        self._set_template(patch.answer)
        drafted, self._drafted = self._drafted, {}
        for id in drafted.keys() - {spec.id for spec in patch.add}:
            self._withdraw(self.tasks[id])
        if self.replanning or (patch and event["problems"]):
            change = self._replan(event["at"])
            change.position, change.problems = self._position, [Problem(**problem) for problem in event["problems"]]
        elif patch:
            change = self._round(event["at"])
        else:  # no re-planner was asked, or a round came to nothing
            if self._is_writing("round"):
                self.revisions.pop()
            return
        change.end = self.now
        self._apply(patch, change, drafted)

    def _withdraw(self, task: Task) -> None:
        """What the planner streamed and then took back stays in the picture only if it ran."""
        if task.attempts:
            task.badge = "taken back by the planner"
            self._set(task, "dropped")
        else:
            del self.tasks[task.id]

    def _apply(self, patch: Patch, change: PlanChange, drafted: Mapping[str, Subtask]) -> None:
        before = {id: task.spec for id, task in self.tasks.items() if task.status != "dropped" and id not in drafted}
        written = {spec.id for spec in patch.add}
        change.added = [spec for spec in patch.add if spec.id not in before]
        change.replaced = [spec for spec in patch.add if spec.id in before]
        change.dropped = [spec for id, spec in before.items() if id in patch.drop and id not in written]
        change.kept = [spec for id, spec in before.items() if id not in patch.drop and id not in written]
        for verb, group in change.changes.items():
            for spec in group:
                task = self.task(spec.id)
                # Work that is written again as it was goes on, or keeps its result, and no event says so.
                is_same = spec == task.spec and spec.id not in patch.redo
                stands = is_same and (spec.id in drafted or task.status in (*OPEN, "done", "not taken"))
                task.spec, task.badge = spec, f"{verb} in {change.name}"
                if verb == "dropped":
                    self._set(task, "dropped")
                elif not stands:
                    self._set(task, "pending")
        if self.plan.subtasks:
            self.plan = self.plan.apply(patch)

    def _start(self, task: Task, at: float, item: str | None) -> None:
        if task.parent:
            words = task.parent.spec.task if item is None else item
            task.spec = task.parent.spec.model_copy(update={"for_each": None, "task": words})
            if task.parent.status not in ("running", "dropped"):
                self._start(task.parent, at, None)
        if task.attempts and task.status in OPEN:
            task.attempts[-1].status, task.attempts[-1].ended = "running", None
        else:
            task.attempts.append(Attempt(task.spec, at))
        self._set(task, "running")

    def _end(self, task: Task, event: SubtaskEnded) -> None:
        status: Shown = event["status"] if event.get("taken", True) else "not taken"
        begun = task.attempts and task.attempts[-1].status in OPEN
        if task.parent and task.parent.status == "pending" and not begun and status != "cancelled":
            self._start(task.parent, event["at"], None)  # its first item was filtered out or blocked upstream
        if "tally" in event:
            task.tally = Counter(event["tally"])
            for child in task.children.values():
                child.counted = True
        elif not begun and status != "cancelled":
            task.forget_items()  # a fan-out that had some before a re-plan, and now has none
        if not begun and status != "pending" and task.status != "dropped":
            task.attempts.append(Attempt(task.spec, event["at"]))  # settled without running
        if task.attempts and (last := task.attempts[-1]).status in OPEN:
            last.status, last.ended = "cancelled" if status == "pending" else status, event
        if task.status != "dropped":
            self._set(task, status)

    def _step(self, task: Task, event: Event) -> None:
        if not task.attempts:
            self._start(task, event["at"], None)
        attempt = task.attempts[-1]
        if event["type"] == "tool_started":
            attempt.unfinished[event["subtask"], event["tool"], event["args"]] = event
            return
        if event["type"] == "tool_ended":
            attempt.unfinished.pop((event["subtask"], event["tool"], event["args"]), None)
        attempt.events.append(event)
