"""Following the subtasks of one plan through the events that concern them."""

from collections import Counter
from typing import NamedTuple

from planner_agent.events import Event, SubtaskEnded
from planner_agent.plan import Each, Ref, Subtask
from planner_agent.view.tasks import OPEN, UNFINISHED, Attempt, Entry, Shown, Task, Version


class StatusChange(NamedTuple):
    position: int
    id: str
    status: Shown
    note: str


class TaskLog:
    def __init__(self) -> None:
        self.tasks: dict[str, Task] = {}
        self.history: list[StatusChange] = []
        """All that a replay needs."""
        self.position = -1
        """Of the event in hand."""

    def task(self, id: str) -> Task:
        """Made on first mention: the stream of a resumed run names subtasks whose plan it never carried."""
        name, bracket, index = id.partition("[")
        if name not in self.tasks:
            self.tasks[name] = Task(name, [Version(Subtask(id=name, task=""), "", self.position)])
        parent = self.tasks[name]
        if not bracket:
            return parent
        if id not in parent.children:
            version = Version(parent.spec.model_copy(update={"for_each": None}), "", self.position)
            place = int(index[:-1]) if index[:-1].isdecimal() else len(parent.children)
            child = parent.children[id] = Task(id, [version], parent=parent, index=place)
            if child.is_counted and parent.total is None:
                parent.tally["pending"] += 1
        return parent.children[id]

    def set(self, task: Task, status: Shown) -> None:
        before, task.status = task.status, status
        self._record(task)
        if (parent := task.parent) and task.is_counted and parent.status in UNFINISHED:
            parent.tally[before] -= 1
            parent.tally[status] += 1
            self._follow_items(parent)

    def start(self, task: Task, at: float, item: str | None = None) -> None:
        if parent := task.parent:
            self._label(task, item)
            self._open_fan_out(parent, at)
        attempt = self._open_attempt(task, at)
        attempt.status, attempt.ended = "running", None
        self.set(task, "running")

    def end(self, task: Task, event: SubtaskEnded) -> None:
        status: Shown = event["status"] if event.get("taken", True) else "not taken"
        was_open = bool(task.attempts) and task.attempts[-1].is_open
        if task.parent and not was_open and status != "cancelled":
            self._label(task, event.get("item"))
            self._open_fan_out(task.parent, event["at"])
        if "tally" in event:
            task.tally = Counter(event["tally"])
            task.total = task.tally.total()
        elif task.children and status != "cancelled" and (not was_open or task.spec.for_each is None):
            self._count_items(task, 0)  # it had some before a revision, or as a draft

        if self._is_back(task, event):
            task.attempts[-1].voided = None
        elif was_open or (status != "pending" and task.status != "dropped"):
            attempt = self._open_attempt(task, event["at"])
            attempt.status, attempt.ended, attempt.ended_at = status, event, self.position
            if event.get("questions"):
                attempt.entries.append(Entry(event, self.position, self.position))
        if task.status != "dropped":
            self.set(task, status)

    def reset(self, task: Task, at: float) -> None:
        if task.attempts:
            task.attempts[-1].voided = at
        if not task.parent:
            task.total, task.tally = 0, Counter()
        self.set(task, "pending")

    def fan_out(self, task: Task, items: int, at: float) -> None:
        self._open_fan_out(task, at)
        self._count_items(task, items)
        self._follow_items(task)

    def step(self, task: Task, event: Event) -> None:
        attempt, since = self.latest_attempt(task, event["at"]), self.position
        if event["type"] == "tool_started" or event["type"] == "tool_ended":
            call = event["subtask"], event["tool"], event["args"]
            if event["type"] == "tool_started":
                attempt.unfinished[call] = Entry(event, since, since)
                return
            # A call with effects outlives an attempt that was cancelled.
            attempt = next((each for each in reversed(task.attempts) if call in each.unfinished), attempt)
            if begun := attempt.unfinished.pop(call, None):
                since = begun.since
        attempt.entries.append(Entry(event, since, self.position))

    def latest_attempt(self, task: Task, at: float) -> Attempt:
        if not task.attempts:
            self.start(task, at)
        return task.attempts[-1]

    def cancel_unfinished(self) -> None:
        for task in self.tasks.values():
            for each in (*task.children.values(), task):
                if each.status in UNFINISHED:
                    self.set(each, "cancelled")

    def _record(self, task: Task) -> None:
        task.absent = self._count_absent(task)
        self.history.append(StatusChange(self.position, task.id, task.status, task.note))

    def _count_absent(self, task: Task) -> int:
        """Items flow from one fan-out to the next by place, so each that was filtered out leaves an empty one."""
        spec, not_taken = task.spec, task.tally["not taken"]
        if not not_taken or (spec.where is None and spec.when is None):
            return not_taken
        match spec.for_each:
            case str(id) | Each(sources=[Ref(id=id, path=())]) if id in self.tasks:
                source = self.tasks[id]
                return min(not_taken, source.absent if source.spec.where is None else source.tally["not taken"])
        return 0

    def _open_attempt(self, task: Task, at: float) -> Attempt:
        if not (task.attempts and task.attempts[-1].is_open):
            task.attempts.append(Attempt(task.spec, at, self.position))
        return task.attempts[-1]

    def _is_back(self, task: Task, event: SubtaskEnded) -> bool:
        """Whether a revision has turned out to leave its last attempt as it was."""
        ended = task.attempts[-1].ended if task.attempts else None
        if ended is None or event.get("kept_from") != task.id:
            return False
        return (ended["status"], ended["output"], ended["error"]) == (event["status"], event["output"], event["error"])

    def _label(self, child: Task, item: str | None) -> None:
        assert child.parent
        spec = child.parent.spec
        words = spec.task if item is None else item
        child.describe(spec.model_copy(update={"for_each": None, "task": words}), "", self.position)

    def _open_fan_out(self, task: Task, at: float) -> None:
        if task.status == "dropped":
            return
        self._open_attempt(task, at)
        if task.status not in UNFINISHED:  # release 0.1.0 sent no reset
            task.status, task.tally = "pending", Counter(child.status for child in task.children.values())

    def _count_items(self, task: Task, total: int) -> None:
        """Items past the end of a list that has shrunk are dropped, and come back if it grows again."""
        task.total = total
        for child in task.children.values():
            status = child.status
            if not child.is_counted:
                status = "dropped"
            elif status == "dropped":
                status = (
                    child.attempts[-1].status if child.attempts and child.attempts[-1].voided is None else "pending"
                )
            if status != child.status:
                child.status = status
                self._record(child)
        task.tally = Counter(child.status for child in task.children.values() if child.is_counted)
        task.tally["pending"] += total - task.tally.total()

    def _follow_items(self, task: Task) -> None:
        """Until a fan-out ends, its status is that of its most active item."""
        active: list[Shown] = [status for status in OPEN if task.tally[status] > 0]
        task.status = active[0] if active else "pending"
        self._record(task)
