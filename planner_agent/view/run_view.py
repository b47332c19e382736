"""The view model: what the events so far say about a run. Every picture is drawn from it."""

from collections import Counter
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from math import inf
from typing import Any, Literal, NamedTuple

from planner_agent.events import Event, ModelCalled, PlanRevised, SubtaskEnded, ToolStarted
from planner_agent.plan import Patch, Plan, Subtask
from planner_agent.results import Problem, Status
from planner_agent.view.text import count, duration

Shown = Status | Literal["dropped"]
OPEN = ("running", "waiting")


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
    status: Status = "running"
    ended: SubtaskEnded | None = None
    events: list[Event] = field(default_factory=list)
    unfinished: dict[tuple[str | None, ...], ToolStarted] = field(default_factory=dict)

    def end(self, now: float) -> float:
        return max(self.start, self.ended["at"] if self.ended else now)

    @property
    def trouble(self) -> str:
        """The error, or the observation that contradicted the plan."""
        if self.ended is None or self.status not in ("failed", "contradicted"):
            return ""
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
        if not spans and self.spec.for_each is None and self.status in ("done", "failed", "contradicted"):
            return [Span("work", self.start, end, self.spec.worker or "work")]
        return spans


@dataclass
class Task:
    """A subtask, or one child of a fan-out, through all revisions."""

    id: str
    spec: Subtask
    status: Shown = "pending"
    badge: str = ""
    """Which re-plan brought it in or took it out."""
    attempts: list[Attempt] = field(default_factory=list)
    children: dict[str, "Task"] = field(default_factory=dict)
    tally: Counter[str] = field(default_factory=Counter)
    """The statuses of the children that belong to the current attempt."""
    parent: "Task | None" = field(default=None, repr=False, compare=False)
    counted: bool = False

    @property
    def seconds(self) -> float:
        """How long the last attempt took, once it has ended."""
        return self.attempts[-1].end(0) - self.attempts[-1].start if self.attempts else 0

    @property
    def trouble(self) -> str:
        shown = self.attempts and self.status in ("failed", "contradicted", "dropped")
        return self.attempts[-1].trouble if shown else ""

    @property
    def note(self) -> str:
        if total := self.tally.total():
            items = self.spec.for_each
            return f"{self.tally['done']}/{len(items) if isinstance(items, list) else total}"
        if self.status not in ("done", "failed", "contradicted") or not self.attempts:
            return ""
        ended = self.attempts[-1].ended
        return "reused" if ended and ended["reused"] else duration(self.seconds)


@dataclass
class Replan:
    number: int
    start: float
    problems: list[Problem]
    end: float | None = None
    added: list[Subtask] = field(default_factory=list)
    replaced: list[Subtask] = field(default_factory=list)
    dropped: list[Subtask] = field(default_factory=list)
    kept: list[Subtask] = field(default_factory=list)

    @property
    def changes(self) -> dict[str, list[Subtask]]:
        groups = {"dropped": self.dropped, "added": self.added, "replaced": self.replaced}
        return {verb: group for verb, group in groups.items() if group}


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
        self.replans: list[Replan] = []
        self.planned: list[tuple[float, str]] = []
        """When the planner closed each subtask."""
        self.calls: list[ModelCalled] = []
        self.changes: list[tuple[float, str, Shown, str]] = []
        """Time, subtask, status and note, in order: all that a replay needs."""
        for event in events:
            self.add(event)

    @classmethod
    def of_plan(cls, plan: Plan) -> "RunView":
        run_view = cls()
        run_view.status = "planned"
        run_view._adopt(plan)
        return run_view

    def add(self, event: Event) -> None:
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
            spec = Subtask.model_validate(event["spec"])
            self.task(spec.id).spec = spec
            self.planned.append((event["at"], spec.id))
        elif event["type"] == "plan_ready":
            self._adopt(Plan.model_validate(event["plan"]))
        elif event["type"] == "replan_started":
            self._replan(event["at"]).problems = [Problem(**problem) for problem in event["problems"]]
        elif event["type"] == "plan_revised":
            self._revise(event)
        elif event["type"] == "run_ended":
            self.status, self.reason, self.answer = event["status"], event["reason"], event["answer"]
        elif event["subtask"] is None:
            return
        elif event["type"] == "subtask_started":
            self._start(self.task(event["subtask"]), event["at"], event.get("item"))
        elif event["type"] == "subtask_ended":
            self._end(self.task(event["subtask"]), event)
        else:
            self._step(self.task(event["subtask"]), event)

    @property
    def replanning(self) -> bool:
        return bool(self.replans) and self.replans[-1].end is None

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
        """Every subtask in the order of its first start, each fan-out followed by its children."""
        tasks = sorted(self.tasks.values(), key=lambda task: task.attempts[0].start if task.attempts else inf)
        return [row for task in tasks for row in (task, *task.children.values())]

    def critical_path(self) -> list[str]:
        """By measured time for a run that has ended, by depth for a plan, and none in between."""
        if self.status in ("running", "paused", "stopped"):
            return []
        seconds = {id: task.seconds for id, task in self.tasks.items()}
        path = self.plan.critical_path(seconds if any(seconds.values()) else None)
        return path if len(path) > 1 else []

    def own_spans(self) -> list[Span]:
        """The calls of the planner, the re-planner and the responder."""
        return [model_span(call) for call in self.calls if call["subtask"] is None and not call.get("within")]

    def summary(self) -> list[str]:
        statuses: Counter[str] = Counter(task.status for task in self.tasks.values() if task.status != "dropped")
        total = count(statuses.total(), "subtask")
        if self.status == "planned":
            return [total, count(len(self.plan.levels()), "level")]
        facts = [f"{statuses['done']:,} of {total} done"] if self.tasks else []
        facts += [f"{statuses[name]:,} {name}" for name in (*OPEN, "failed", "contradicted") if statuses[name]]
        facts += [count(len(self.replans), "re-plan")] if self.replans else []
        return [*facts, duration(self.now)]

    def _set(self, task: Task, status: Shown) -> None:
        if parent := task.parent:
            parent.tally[task.status] -= task.counted
            parent.tally[status] += 1
            task.counted = True
        elif status == "pending" or (status == "running" and task.status not in OPEN):
            task.tally.clear()
            for child in task.children.values():
                child.counted = False
        task.status = status
        shown = parent or task
        self.changes.append((self.now, shown.id, shown.status, shown.note))

    def _adopt(self, plan: Plan) -> None:
        self.plan, self.goal = plan, self.goal or plan.goal
        tasks = {spec.id: self.task(spec.id) for spec in plan.subtasks}
        for spec in plan.subtasks:
            tasks[spec.id].spec = spec
        # What the planner streamed and then took back stays in the picture only if it ran.
        for id, task in self.tasks.items():
            if id not in tasks and (task.attempts or task.badge):
                tasks[id] = task
                self._set(task, "dropped")
        self.tasks = tasks

    def _replan(self, at: float) -> Replan:
        if not self.replanning:
            self.replans.append(Replan(len(self.replans) + 1, at, []))
        return self.replans[-1]

    def _revise(self, event: PlanRevised) -> None:
        patch = Patch.model_validate(event["patch"])
        if not (patch or self.replanning):
            return  # no re-planner was asked
        replan = self._replan(event["at"])
        replan.end, replan.problems = self.now, [Problem(**problem) for problem in event["problems"]]
        before = {id: task.spec for id, task in self.tasks.items() if task.status != "dropped"}
        after = {id: spec for id, spec in before.items() if id not in patch.drop}
        for spec in patch.add:
            after[spec.id] = self.task(spec.id).spec = spec
            (replan.replaced if spec.id in before else replan.added).append(spec)
        replan.dropped = [spec for id, spec in before.items() if id not in after]
        replan.kept = [spec for id, spec in before.items() if after.get(id) is spec]
        for verb, group in replan.changes.items():
            for spec in group:
                self.tasks[spec.id].badge = f"{verb} in re-plan {replan.number}"
                self._set(self.tasks[spec.id], "dropped" if verb == "dropped" else "pending")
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
        status = event["status"]
        begun = task.attempts and task.attempts[-1].status in OPEN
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
