"""The planner: from a goal to a valid plan, or to a direct answer."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass
from itertools import count
from typing import Any

from pydantic import ValidationError

from planner_agent import prompts
from planner_agent.errors import PlanError, SetupError
from planner_agent.facts import Exchange
from planner_agent.limits import Limits
from planner_agent.memory import Memory
from planner_agent.models.model import ModelCall
from planner_agent.plan import Plan, Subtask
from planner_agent.plan.names import Before
from planner_agent.plan.wire import Reader
from planner_agent.prompts.attaching import with_media
from planner_agent.roles.given import bound, conversions
from planner_agent.roles.lines import Follower, Lines, Written
from planner_agent.roles.opening import Opening
from planner_agent.roles.repair import Feedback
from planner_agent.roles.role import BoundRole
from planner_agent.roles.situation import Situation
from planner_agent.roles.unrun import check_template, effects_meant_in
from planner_agent.runtime.run import CallContext
from planner_agent.text import describe_error
from planner_agent.workers.registry import DEFAULT, WorkerRegistry


def as_plan(given: Any) -> Plan:
    try:
        return given if isinstance(given, Plan) else Plan.model_validate(given)
    except ValidationError as error:
        raise PlanError(f"The given plan is invalid: {describe_error(error)}") from None


@dataclass(frozen=True)
class Planner:
    role: BoundRole
    registry: WorkerRegistry
    opening: Opening
    memory: Memory | None = None

    def check(self, plan: Plan, inputs: Collection[str], limits: Limits, known_good: Collection[str] = ()) -> None:
        if not plan.subtasks:
            raise PlanError("The plan has no subtasks.")
        self.registry.check(plan, inputs, limits, known_good)

    async def write(
        self, ctx: CallContext, situation: Situation, round: int, feedback: Feedback, draft: Follower | None = None
    ) -> Written[Plan | str]:
        """A valid plan or a direct answer. `round` counts the plans that a reviewer has turned down."""
        if self.role.function:
            return Written(await self._ask_function(ctx, situation, round, feedback), Exchange())
        if not self.role.model:
            raise SetupError('This agent has no model to plan with. Give it one, or invoke it with {"plan": ...}.')
        quotes: list[str] = []

        def build(reader: Reader) -> Plan | str:
            quotes[:] = reader.remember
            only_answers = reader.answer is not None or (reader.template and not reader.subtasks)
            has_started = bool(draft and draft.has_started_work)
            is_correction = bool(lines.sent_back) and not reader.subtasks
            if only_answers and ((has_started and not is_correction) or self._meant_to_work(lines.sent_back)):
                raise PlanError("Nothing has been run, so there is nothing to answer from. Write the plan.")
            if reader.answer is not None and has_started:  # code that it quoted was taken for lines, and began a run
                return _only_a_template(situation.goal, repr(reader.answer.strip()))
            if reader.answer is not None:
                return reader.answer.strip()
            if reader.drop or reader.redo or reader.keep:
                raise PlanError("There is no plan yet, so there is nothing to drop, redo or keep.")
            check_template(reader, lines.sent_back, self.registry)
            plan = reader.plan(situation.goal)
            if plan.answer and not plan.subtasks:
                plan = _only_a_template(plan.goal, plan.answer)
            self.check(plan, situation.inputs, ctx.run.limits)
            return plan

        before = Before(earlier_turns=situation.past.names)
        lines: Lines[Plan | str] = Lines(lambda: self.registry.reader(situation.inputs, before), build, follower=draft)
        written = await lines.ask(ctx, self.role.model, (round,), self.model_call(situation, ctx.run.limits), feedback)
        # Learnt once only, since a reviewer may resume the run as another user.
        if self.memory and quotes and not ctx.run.journal.has_learned(round):
            await self.memory.learn(ctx, situation.goal, quotes)
            await ctx.run.journal.save_learned(ctx.scope, round)
        return written

    def _meant_to_work(self, sent_back: Sequence[str]) -> bool:
        return bool(self.registry.tools_called_in(sent_back) or effects_meant_in(sent_back, self.registry))

    def model_call(self, situation: Situation, limits: Limits) -> ModelCall:
        return ModelCall(
            "planner",
            lambda scale: with_media(self.opening.messages(situation, limits, scale), situation.holders(), scale),
        )

    def as_one_task(self, situation: Situation) -> Plan | None:
        """The goal as one ReAct subtask, for when no valid plan has come. None if no worker could take it."""
        if DEFAULT not in self.registry.loops or not self.role.model:
            return None
        # No planner stands between the goal and this worker, so it is told what the planner was.
        task = prompts.join(situation.goal, self.role.own_instructions, situation.earlier_effects_text(1))
        id = next(id for n in count() if (id := "goal" + "_" * n) not in situation.inputs)
        return Plan(goal=situation.goal, subtasks=[Subtask(id=id, task=task, final=True)])

    async def _ask_function(self, ctx: CallContext, situation: Situation, round: int, feedback: Feedback) -> Plan | str:
        given = await self.role.call(ctx, (round,), {**situation.state, "plan": None}, [said for _, said in feedback])
        if isinstance(given, str):
            return given
        plan = as_plan(given)
        plan = bound(plan, self.registry, situation.inputs, first=conversions(plan, situation.inputs))
        plan = plan.model_copy(update={"goal": situation.goal})
        self.check(plan, situation.inputs, ctx.run.limits)
        return plan


def _only_a_template(goal: str, template: str) -> Plan:
    """It may still compute, and so needs a run."""
    return Plan(goal=goal, subtasks=[Subtask(id="answer", task="The answer", compute=template)], answer="answer")


def is_only_a_template(plan: Plan) -> bool:
    return plan.answer == "answer" and [(each.id, bool(each.compute)) for each in plan.subtasks] == [("answer", True)]
