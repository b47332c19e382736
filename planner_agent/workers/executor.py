"""The port through which the scheduler has subtasks run, and the executor that runs them in this process."""

from contextlib import AbstractAsyncContextManager, nullcontext
from typing import Any, Protocol

from langgraph.types import Interrupt

from planner_agent.concurrency.scope import Stopped
from planner_agent.facts import Finished
from planner_agent.models.faults import Refused
from planner_agent.react.input import SubtaskInput
from planner_agent.react.steps import steps_of
from planner_agent.results import Step, SubtaskResult
from planner_agent.runtime.budget import Unfinishable
from planner_agent.runtime.run import CallContext, Paused
from planner_agent.workers.foreign import run_foreign
from planner_agent.workers.registry import DEFAULT, WorkerRegistry
from planner_agent.workers.sub_plans import SubPlanner, run_sub_plan


class Executor(Protocol):
    """Where subtasks run. One that runs them in another process also uses `remote.py`."""

    def for_agent(self, registry: WorkerRegistry) -> "Executor":
        """The executor that runs this agent's subtasks. Called once, when the agent is built."""

    async def run(self, ctx: CallContext, input: SubtaskInput) -> Finished:
        """One attempt, to wherever it stops. Only a fault of set-up, or a bug, is raised.

        When `ctx.scope` is stopped it must return soon, with the status `pending` unless it has a result.
        """


class LocalExecutor:
    def __init__(self, registry: WorkerRegistry) -> None:
        self._registry = registry

    def for_agent(self, registry: WorkerRegistry) -> "LocalExecutor":
        return LocalExecutor(registry)

    async def run(self, ctx: CallContext, input: SubtaskInput) -> Finished:
        worker = self._registry.workers[input.subtask.worker or DEFAULT]
        try:
            if isinstance(worker, SubPlanner):  # it holds no slot, since its own subtasks need them
                return await run_sub_plan(ctx, input, worker)
            async with _slot(ctx):
                return await self._work(ctx, input)
        except (Paused, Unfinishable, Refused, Stopped) as cause:
            return _stopped_short(ctx.attempt, input.id, cause, [])

    async def _work(self, ctx: CallContext, input: SubtaskInput) -> Finished:
        name = input.subtask.worker or DEFAULT
        if subgraph := self._registry.subgraph_for(input.subtask):
            ran = await subgraph.run(ctx, input)
            if ran.result:
                return Finished(ctx.attempt, ran.result)
            assert ran.stopped_by
            return _stopped_short(ctx.attempt, input.id, ran.stopped_by, steps_of(ran.history))
        result = await run_foreign(ctx, input, name, self._registry.workers[name], self._registry.model)
        return Finished(ctx.attempt, result)


def _slot(ctx: CallContext) -> AbstractAsyncContextManager[None]:
    """Each level's scheduler counts only its own subtasks, so with sub-plans `max_parallel` is also kept here."""
    slots = ctx.run.slots
    # After a crash, one that has shut the gate must not queue behind those that wait at it.
    if slots is None or ctx.run.effects.has_alarm(ctx.attempt):
        return nullcontext()
    return slots.held(ctx.scope)


def _stopped_short(attempt: str, id: str, cause: BaseException, steps: list[Step]) -> Finished:
    if isinstance(cause, Paused):
        questions = [_naming_subtask(question, id) for question in cause.questions]
        return Finished(attempt, SubtaskResult(id=id, status="waiting", steps=steps), questions)
    if isinstance(cause, Stopped):
        return Finished(attempt, SubtaskResult(id=id, status="pending", steps=steps))
    return Finished(attempt, SubtaskResult(id=id, status="failed", error=str(cause), steps=steps), mendable=False)


def _naming_subtask(question: Interrupt[Any], subtask: str) -> Interrupt[Any]:
    """A request from a worker's own middleware says which subtask it is about, as ours do."""
    if not (isinstance(question.value, dict) and "action_requests" in question.value):
        return question
    value = {**question.value, "subtask": question.value.get("subtask") or subtask}
    return Interrupt(value, question.id, response_schema=question.response_schema)
