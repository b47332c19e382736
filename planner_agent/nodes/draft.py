"""Following a model's stream, so that work starts before its lines are whole, and runs while it writes its template."""

from collections.abc import Callable, Coroutine, Sequence
from dataclasses import replace
from typing import Any

from planner_agent.concurrency.scope import Task
from planner_agent.facts import Drafted, Fact, Planned, Revised, Templated
from planner_agent.nodes.answer import AnswerStream
from planner_agent.nodes.turn import PlannerRun
from planner_agent.plan import Subtask
from planner_agent.plan.lookahead import extends
from planner_agent.plan.subtask import is_one_call
from planner_agent.plan.wire import Reader
from planner_agent.roles.lines import TemplateLost, Written
from planner_agent.runtime.config import session_of
from planner_agent.runtime.run import CallContext
from planner_agent.scheduling.driver import Inbox
from planner_agent.workers.registry import WorkerRegistry

AsFact = Callable[[Written[Any]], Planned | Revised]


class Draft:
    """Posts each closed subtask to its inbox, and the words of an answer to the `answer` stream."""

    def __init__(
        self,
        registry: WorkerRegistry,
        room: int = 0,
        answer: AnswerStream | None = None,
        as_fact: AsFact | None = None,
    ) -> None:
        """At most `room` subtasks start early. Without `as_fact`, nothing does."""
        self._registry, self._room, self._answer, self._as_fact = registry, room if as_fact else 0, answer, as_fact
        self.inbox = Inbox()
        self._posted = 0
        self._part: Subtask | None = None
        self._is_committed = False

    @property
    def has_started_work(self) -> bool:
        return self._posted > 0 or self._is_committed

    def hear(self, reader: Reader, subtasks: Sequence[Subtask], answer: str | None) -> None:
        if self._answer and self._answer.said:  # what began as an answer starts no work
            self._room = 0
        for subtask in subtasks:
            if reader.problems or reader.changes_the_plan:
                self._room = 0  # nothing more starts until the lines are whole
            self._post(subtask, is_whole=True)
        if self._answer and answer and not self._posted:
            self._answer.say(answer[len(self._answer.said) :])

    def hear_part(self, fan_out: Subtask) -> None:
        """Only plain reads start, since the rest of the line may yet leave their items out."""
        registry = self._registry
        is_read = is_one_call(fan_out) and not registry.vocabulary.may_act(fan_out)
        needs_approval = any(fan_out.tool in approver.names for approver in registry.approvers(fan_out))
        if is_read and not (needs_approval or fan_out.needs) and registry.resource_of(fan_out) is None:
            self._post(fan_out, is_whole=False)

    def _post(self, subtask: Subtask, is_whole: bool) -> None:
        part, self._part = self._part, None if is_whole else subtask
        posted = self._posted if part else self._posted + 1  # a fan-out that grows is still one subtask
        if posted > self._room or self._registry.faults_in(subtask) or (part and not extends(subtask, part)):
            self._room = 0
        if self._room:
            self._posted = posted
            self.inbox.post(Drafted(subtask, is_whole))

    def commit(self, written: Written[Any]) -> bool:
        if self._as_fact:
            self._is_committed = True
            self.inbox.post(self._as_fact(written))
        return self._is_committed

    def restart(self) -> None:
        if self._answer:
            self._answer.restart()
        if self._posted:  # the second try may give the same ids to other work
            self._room = 0

    async def write_beside(
        self, ctx: CallContext, run: PlannerRun, write: Callable[[CallContext], Coroutine[Any, Any, Fact | None]]
    ) -> None:
        """Return once the inbox has its first item: a closed subtask, or what `write` gives.

        The model's stream then outlives the node, so it runs in the session's scope.
        """
        session = session_of(ctx.config)
        assert session
        lasting, template = replace(ctx, scope=session.scope.child()), Task[Templated | None]()
        replans = run.scheduler.state.replans + bool(run.scheduler.state.plans)
        run.scheduler.templates.append(template)

        async def write_and_keep_template() -> Fact | None:
            code, fault = None, ""
            try:
                fact = await write(lasting)
                if not self._is_committed:
                    return fact
                code = _template_in(fact)
            except TemplateLost as lost:
                fault = str(lost)
            except Exception:
                if not self._is_committed:  # otherwise only the template is lost, and a model will answer
                    raise
            finally:
                template.settle(lambda: Templated(code, replans, fault) if code or fault else None)
            return None

        self.inbox.expect(lasting.scope, write_and_keep_template)
        await ctx.scope.until(lambda: self.inbox.items, self.inbox)
        if isinstance(self.inbox.items[0], BaseException):
            raise self.inbox.items[0]


def _template_in(fact: Fact | None) -> str | None:
    if isinstance(fact, Planned):
        return fact.plan.answer
    return fact.revision.patch.answer if isinstance(fact, Revised) else None


def may_write_beside(ctx: CallContext, is_reviewed: bool) -> bool:
    session = session_of(ctx.config)
    return bool(session and not (is_reviewed or session.has_breakpoints))
