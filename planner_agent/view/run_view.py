"""The view model: what the events so far say about a run. Every picture is drawn from it."""

from collections import Counter
from collections.abc import Iterable, Iterator
from math import inf
from typing import Literal, NamedTuple, cast

from planner_agent.events import Event, ModelCalled, Question, SubtaskEnded
from planner_agent.plan import Plan, Subtask
from planner_agent.view.changes import PlanChange
from planner_agent.view.plan_log import PlanLog, Template
from planner_agent.view.task_log import TaskLog
from planner_agent.view.tasks import OPEN, UNFINISHED, Span, Task, model_span
from planner_agent.view.text import count, duration

Halt = Literal["paused", "stopped", "unfinished"]
_STEPS = ("model_called", "thought", "tool_started", "tool_ended")


class Asking(NamedTuple):
    """An open question, and who asks it. With no `task`, it is the run itself."""

    question: Question
    run_view: "RunView"
    task: Task | None = None

    @property
    def who(self) -> str:
        return " › ".join([*self.run_view.path, self.task.id]) if self.task else "The run"


class RunView:
    def __init__(self, events: Iterable[Event] = ()) -> None:
        self.goal = self.answer = self.reason = ""
        self.status = "running"
        self.now = 0.0
        self.log = TaskLog()
        self.plan_log = PlanLog(self.log)
        self.calls: list[ModelCalled] = []
        self.subplans: dict[str, RunView] = {}
        """The runs of planner agents inside its subtasks, by `key`."""
        self.key = "top"
        self.path: list[str] = []
        """Of a sub-plan: the subtasks around it, outermost first."""
        self.since, self.offset = 0, 0.0
        """The position and the time at which it began, in the outermost run."""
        self.ended_at: int | None = None
        self._interrupts: list[Question] = []
        self._running_inside: dict[tuple[str, str], RunView] = {}
        for event in events:
            self.add(event)

    @classmethod
    def of_plan(cls, plan: Plan) -> "RunView":
        run_view = cls()
        run_view.status, run_view.goal = "planned", plan.goal
        run_view.plan_log.adopt(plan)
        return run_view

    # Reading it.

    @property
    def tasks(self) -> dict[str, Task]:
        return self.log.tasks

    @property
    def plan(self) -> Plan:
        return self.plan_log.plan

    @property
    def revisions(self) -> list[PlanChange]:
        return self.plan_log.revisions

    @property
    def template(self) -> Template | None:
        return self.plan_log.template

    def task(self, id: str) -> Task:
        return self.log.task(id)

    def rows(self) -> list[Task]:
        """Every subtask in the order of its first start, each fan-out followed by its items."""
        tasks = sorted(self.tasks.values(), key=lambda task: task.attempts[0].start if task.attempts else inf)
        return [row for task in tasks for row in (task, *task.items)]

    def with_subplans(self) -> Iterator["RunView"]:
        yield self
        for subplan in self.subplans.values():
            yield from subplan.with_subplans()

    def find(self, key: str) -> "RunView":
        """A sub-plan's key is that of the plan around it, and one more part."""
        return self if key == self.key else self.find(key.rpartition("-")[0]).subplans[key]

    def subplans_of(self, task: Task) -> list["RunView"]:
        """Those of its latest attempt."""
        return [self.subplans[key] for attempt in task.attempts[-1:] for key in attempt.subplans]

    @property
    def replans(self) -> list[PlanChange]:
        """The revisions that have a cause: re-plans and steers."""
        return [change for change in self.revisions if change.kind != "round"]

    def questions(self) -> list[Asking]:
        """The open ones. A subtask also waits on those of its sub-plans, but it is the innermost that asks."""
        asked = [each for subplan in self.subplans.values() for each in subplan.questions()]
        passed_on = {each.question["id"] for each in asked}
        for task in self.rows():
            asked += [Asking(question, self, task) for question in task.questions if question["id"] not in passed_on]
        passed_on = {each.question["id"] for each in asked}
        asked += [Asking(question, self) for question in self._interrupts if question["id"] not in passed_on]
        # A list of decisions answers them in the order of the interrupts, so no other order may be shown.
        places = {question["id"]: place for place, question in enumerate(self._interrupts)}
        return sorted(asked, key=lambda each: places.get(each.question["id"], inf))

    def critical_path(self) -> list[str]:
        """By measured time for a run that has ended, by depth for a plan, and none in between."""
        if self.ended_at is None and self.status != "planned":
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
        named = (*OPEN, "failed", "contradicted", "skipped", "cancelled", "not taken")
        facts += [f"{statuses[name]:,} {name}" for name in named if statuses[name]]
        kinds = Counter(change.kind for change in self.revisions)
        facts += [count(kinds["round"] + 1, "round")] if kinds["round"] else []
        facts += [count(number, kind) for kind, number in kinds.items() if kind != "round"]
        return [*facts, duration(self.now)]

    def _own_seconds(self, task: Task) -> float:
        """Chained fan-outs overlap, so a task's time counts from when its needs had ended."""
        if not task.attempts:
            return 0
        needs = (self.tasks[id] for id in task.spec.needs if id in self.tasks)
        last = task.attempts[-1]
        start = max([last.start, *(need.attempts[-1].end(0) for need in needs if need.attempts)])
        return max(0, last.end(0) - start)

    # Following the run.

    def add(self, event: Event, position: int | None = None) -> None:
        self.log.position = self.log.position + 1 if position is None else position
        self.now = max(self.now, event["at"])
        if event["type"] == "model_called":
            self.calls.append(event)
        if event.get("within"):
            self._add_nested(event)
        elif event["type"] == "subtask_planned":
            self.plan_log.draft(Subtask.model_validate(event["spec"]), event["at"])
        elif event["subtask"] is None:
            self._add_own(event)
        else:
            self._add_to_task(self.task(event["subtask"]), event)

    def tick(self, now: float) -> None:
        """Time has passed with no event."""
        if self.status == "running":
            self.now = max(self.now, now)
            for subplan in self.subplans.values():
                subplan.tick(self.now + self.offset - subplan.offset)

    def halt(self, why: Halt, questions: Iterable[Question] = ()) -> None:
        """No more events come, though the run may not have ended."""
        if self.status == "running":
            self.status, self._interrupts = why, list(questions)
            for subplan in self.subplans.values():
                subplan.halt(why)

    def _add_own(self, event: Event) -> None:
        if event["type"] == "run_started":
            self.goal = event["goal"]
        elif event["type"] == "plan_ready":
            self.plan_log.adopt(Plan.model_validate(event["plan"]))
            self.goal = self.goal or self.plan.goal
        elif event["type"] == "replan_started":
            self.plan_log.replan(event["at"], event["problems"])
        elif event["type"] == "plan_revised":
            self.plan_log.revise(event)
        elif event["type"] == "subtasks_reset":
            for id in event["ids"]:
                self.plan_log.reset(self.task(id), event["at"])
        elif event["type"] == "template_written":
            self.plan_log.set_template(event["code"])
        elif event["type"] == "run_ended":
            self.status, self.reason, self.answer = event["status"], event["reason"], event["answer"]
            self.ended_at = self.log.position
            if self.template and self.status != "done":
                self.template.is_discarded = True
        elif event["type"] == "model_called" and event["role"] == "responder" and self.template:
            self.template.is_discarded = True

    def _add_to_task(self, task: Task, event: Event) -> None:
        if event["type"] == "subtask_started":
            if task.status not in (*UNFINISHED, "dropped"):  # release 0.1.0 sent no reset
                self.plan_log.reset(task, event["at"])
            self.log.start(task, event["at"], event.get("item"))
        elif event["type"] == "subtask_ended":
            self._end(task, event)
        elif event["type"] == "fanned_out":
            self.log.fan_out(task, event["items"], event["at"])
        elif event["type"] in _STEPS:
            self.log.step(task, event)

    def _end(self, task: Task, event: SubtaskEnded) -> None:
        self.log.end(task, event)
        if event["status"] not in UNFINISHED:
            for subplan in self.subplans_of(task):
                subplan.cut_off(self.log.position)
        if "kept_from" in event and not task.parent:
            self.plan_log.keep(task)

    # Sub-plans.

    def _add_nested(self, event: Event) -> None:
        """A planner agent inside a subtask has a view of its own. The steps of any other graph join the subtask's."""
        (id, *deeper), (run, *deeper_runs) = event["within"], event.get("runs") or [""]
        if not id:
            return
        task = self.task(id)
        if event["type"] == "run_started" and not deeper:
            self._running_inside[id, run] = self._open_subplan(task, event["at"])
        if subplan := self._running_inside.get((id, run)):
            at = max(0, event["at"] + self.offset - subplan.offset)
            inner = {key: value for key, value in event.items() if key not in ("within", "runs")} | {"at": at}
            if deeper:
                inner |= {"within": deeper, "runs": deeper_runs}
            subplan.add(cast(Event, inner), self.log.position)
            if event["type"] in ("model_called", "tool_ended"):
                self.log.latest_attempt(task, event["at"]).inner_calls.append(event)
        elif event["type"] in _STEPS:
            self.log.step(task, event)

    def _open_subplan(self, task: Task, at: float) -> "RunView":
        subplan = RunView()
        subplan.since, subplan.offset = self.log.position, self.offset + at
        subplan.key, subplan.path = f"{self.key}-{subplan.since}", [*self.path, task.id]
        self.subplans[subplan.key] = subplan
        self.log.latest_attempt(task, at).subplans.append(subplan.key)
        return subplan

    def cut_off(self, position: int) -> None:
        """The subtask around it has ended."""
        if self.status == "running":
            self.status, self.log.position = "stopped", position
            self.log.cancel_unfinished()
            for subplan in self.subplans.values():
                subplan.cut_off(position)
