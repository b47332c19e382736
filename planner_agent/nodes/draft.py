"""Following the planner's stream, so that work starts before the plan is whole."""

from collections.abc import Mapping
from typing import Any

from planner_agent.facts import Drafted
from planner_agent.nodes.answer import AnswerStream
from planner_agent.plan import Subtask
from planner_agent.scheduling.driver import Inbox
from planner_agent.workers.registry import WorkerRegistry


class Draft:
    """Posts each closed subtask to the `inbox`, and the words of a direct answer to the `answer` stream."""

    def __init__(
        self,
        registry: WorkerRegistry,
        inputs: Mapping[str, Any],
        max_subtasks: int,
        answer: AnswerStream | None,
        inbox: Inbox | None,
    ) -> None:
        self._registry, self._inputs, self._max_subtasks = registry, inputs, max_subtasks
        self._answer, self._inbox = answer, inbox
        self._reader = registry.reader(inputs)
        self._posted: set[str] = set()

    @property
    def has_started_work(self) -> bool:
        return bool(self._posted)

    def feed(self, text: str) -> None:
        for subtask in self._reader.feed(text):
            if self._is_doubtful(subtask):
                self._inbox = None  # nothing more starts until the plan is whole
            if self._inbox:
                self._posted.add(subtask.id)
                self._inbox.post(Drafted(subtask))
        if self._answer and self._reader.answer and not self._posted:
            self._answer.say(self._reader.answer[len(self._answer.said) :])

    def restart(self) -> None:
        self._reader = self._registry.reader(self._inputs)
        if self._answer:
            self._answer.restart()
        if self._posted:  # the second try may give the same ids to other work
            self._inbox = None

    def _is_doubtful(self, subtask: Subtask) -> bool:
        if subtask.id in self._posted or subtask.id in self._inputs or len(self._posted) >= self._max_subtasks:
            return True
        return bool(self._reader.problems or self._registry.faults_in(subtask))
