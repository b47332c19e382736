"""Following a plan through its drafts and revisions."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from planner_agent.events import PlanRevised
from planner_agent.plan import Patch, Plan, Subtask
from planner_agent.plan.code import names_in
from planner_agent.results import Problem
from planner_agent.view.changes import Kind, PlanChange, kind_of
from planner_agent.view.task_log import TaskLog
from planner_agent.view.tasks import Task


@dataclass
class Template:
    """The plan's `answer` line."""

    code: str
    needs: tuple[str, ...]
    is_discarded: bool = False
    """It is known not to have given the answer. No event says that it has."""


class PlanLog:
    def __init__(self, log: TaskLog) -> None:
        self.plan = Plan()
        """Empty until the planner has finished."""
        self.revisions: list[PlanChange] = []
        self.template: Template | None = None
        self.planned: list[tuple[float, str]] = []
        """When the planner closed each subtask."""
        self._log = log
        self._is_planned = False
        self._drafted: dict[str, Subtask] = {}  # announced, and not yet in a whole plan or round

    @property
    def replanning(self) -> bool:
        return self._is_writing("re-plan", "steer")

    def reset(self, task: Task, at: float) -> None:
        """The latest revision has changed the subtask, or what it rests on."""
        change = self.revisions[-1] if self.revisions else None
        has_run = bool(task.attempts) and task.status != "skipped"
        if change and has_run and task.id in change.before and not task.badge.endswith(change.name):
            change.again.append(task.spec)
            task.describe(task.spec, f"run again in {change.name}", self._log.position)
        self._log.reset(task, at)

    def keep(self, task: Task) -> None:
        """It was reset, but all that it needs has come out the same."""
        if self.revisions and task.spec in self.revisions[-1].again:
            self.revisions[-1].again.remove(task.spec)
            task.describe(task.spec, f"kept in {self.revisions[-1].name}", self._log.position)

    def set_template(self, code: str | None) -> None:
        self.template = None if code is None else Template(code, names_in(code))

    def draft(self, spec: Subtask, at: float) -> None:
        task, badge = self._log.task(spec.id), ""
        if spec.id not in self._drafted:  # a fan-out comes again as its list grows
            self.planned.append((at, spec.id))
        self._drafted[spec.id] = spec
        if self._is_planned:
            round = self._round(at)
            round.added = list(self._drafted.values())
            badge = f"added in {round.name}"
        task.describe(spec, badge, self._log.position)
        if task.status == "dropped":
            self._log.reset(task, at)

    def adopt(self, plan: Plan) -> None:
        self.plan = plan
        self._is_planned, self._drafted = True, {}
        self.set_template(plan.answer)
        tasks = {spec.id: self._log.task(spec.id) for spec in plan.subtasks}
        for spec in plan.subtasks:
            if tasks[spec.id].spec != spec:
                tasks[spec.id].describe(spec, "", self._log.position)
        for task in [task for id, task in self._log.tasks.items() if id not in tasks]:
            self._withdraw(task)
        self._log.tasks = tasks | self._log.tasks

    def _withdraw(self, task: Task) -> None:
        """What the planner streamed and then took back stays in the picture only if it ran."""
        if task.attempts:
            task.describe(task.spec, "taken back by the planner", self._log.position)
            self._log.set(task, "dropped")
        else:
            del self._log.tasks[task.id]

    def _is_writing(self, *kinds: Kind) -> bool:
        return bool(self.revisions) and self.revisions[-1].kind in kinds and self.revisions[-1].end is None

    def _begin(self, kind: Kind, at: float) -> None:
        number = sum(change.kind == kind for change in self.revisions) + (2 if kind == "round" else 1)
        self.revisions.append(PlanChange(kind, number, at, self._log.position, position=self._log.position))

    def replan(self, at: float, given: list[dict[str, Any]]) -> PlanChange:
        problems = [Problem(**problem) for problem in given]
        kind = kind_of(problems)
        if not self._is_writing(kind):
            if self.replanning:  # its patch was awaiting review when a steer came
                self.revisions.pop()
            self._begin(kind, at)
        self.revisions[-1].problems = problems
        return self.revisions[-1]

    def _round(self, at: float) -> PlanChange:
        if not self._is_writing("round"):
            self._begin("round", at)
        return self.revisions[-1]

    def revise(self, event: PlanRevised) -> None:
        patch = Patch.model_validate(event["patch"])
        self.set_template(patch.answer)
        drafted, self._drafted = self._drafted, {}
        for id in drafted.keys() - {spec.id for spec in patch.add}:
            self._withdraw(self._log.tasks[id])
        if self.replanning or (patch and event["problems"]) or any(p["kind"] == "steer" for p in event["problems"]):
            change = self.replan(event["at"], event["problems"])
            change.position = self._log.position
        elif patch:
            change = self._round(event["at"])
        else:  # no re-planner was asked, or a round came to nothing
            if self._is_writing("round"):
                self.revisions.pop()
            return
        change.end, change.was_edited = event["at"], event.get("edited", False)
        self._apply(patch, change, drafted)

    def _apply(self, patch: Patch, change: PlanChange, drafted: Mapping[str, Subtask]) -> None:
        before = {
            id: task.spec for id, task in self._log.tasks.items() if task.status != "dropped" and id not in drafted
        }
        written = {spec.id for spec in patch.add}
        change.before = before
        change.added = [spec for spec in patch.add if spec.id not in before]
        change.replaced = [spec for spec in patch.add if spec.id in before]
        change.dropped = [spec for id, spec in before.items() if id in patch.drop and id not in written]
        for verb, group in change.changes.items():
            for spec in group:
                task = self._log.task(spec.id)
                task.describe(spec, f"{verb} in {change.name}", self._log.position)
                if verb == "dropped":
                    self._log.set(task, "dropped")
                elif task.status == "dropped":
                    self._log.reset(task, change.start)
        if self.plan.subtasks:
            self.plan = self.plan.apply(patch)
