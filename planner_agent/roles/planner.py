"""The planner: from a goal to a valid plan, or to a direct answer."""

from collections.abc import Collection
from dataclasses import dataclass, replace
from typing import Any, Protocol

from langchain_core.messages import AIMessage, BaseMessage, SystemMessage
from pydantic import ValidationError

from planner_agent import prompts
from planner_agent.errors import PlanError, SetupError
from planner_agent.limits import Limits
from planner_agent.memory import Memory
from planner_agent.models.model import Listener, ModelCall
from planner_agent.plan import Plan
from planner_agent.plan.wire import ANSWER, Reader
from planner_agent.prompts import extras
from planner_agent.prompts.evidence import blocks
from planner_agent.roles.repair import Feedback, ask_for_lines
from planner_agent.roles.role import BoundRole
from planner_agent.roles.situation import Situation
from planner_agent.runtime.run import CallContext
from planner_agent.text import describe_error, preview
from planner_agent.workers.registry import WorkerRegistry


class DraftListener(Listener, Protocol):
    """Follows the plan while it is written."""

    @property
    def has_started_work(self) -> bool:
        """If it has, the reply can no longer be taken for a direct answer."""


def as_plan(given: Any) -> Plan:
    try:
        return given if isinstance(given, Plan) else Plan.model_validate(given)
    except ValidationError as error:
        raise PlanError(f"The given plan is invalid: {describe_error(error)}") from None


@dataclass(frozen=True)
class Planner:
    role: BoundRole
    registry: WorkerRegistry
    memory: Memory | None = None

    def check(self, plan: Plan, inputs: Collection[str], limits: Limits, known_good: Collection[str] = ()) -> None:
        if not plan.subtasks:
            raise PlanError("The plan has no subtasks.")
        self.registry.check(plan, inputs, limits, known_good)

    async def write(
        self, ctx: CallContext, situation: Situation, round: int, feedback: Feedback, draft: DraftListener | None = None
    ) -> Plan | str:
        """A valid plan or a direct answer. `round` counts the plans that a reviewer has turned down."""
        if self.role.function:
            return await self._ask_function(ctx, situation, round, feedback)
        if not self.role.model:
            raise SetupError('This agent has no model to plan with. Give it one, or invoke it with {"plan": ...}.')

        def build(reader: Reader) -> tuple[Plan | str, list[str]]:
            if reader.answer is not None and not (draft and draft.has_started_work):
                return reader.answer.strip(), reader.remember
            if reader.redo or reader.keep:
                raise PlanError("Write each subtask on one line that begins with `id = `.")
            plan = Plan(goal=situation.goal, subtasks=reader.subtasks)
            self.check(plan, situation.inputs, ctx.run.limits)
            return plan, reader.remember

        call = replace(self.model_call(situation, ctx.run.limits), listener=draft)
        written, quotes = await ask_for_lines(
            ctx, self.role.model, (round,), call, feedback, self.registry, situation, build
        )
        # Learnt once only, since a reviewer may resume the run as another user.
        if self.memory and quotes and not ctx.run.journal.has_learned(round):
            await self.memory.learn(ctx, situation.goal, quotes)
            await ctx.run.journal.save_learned(ctx.scope, round)
        return written

    def model_call(self, situation: Situation, limits: Limits) -> ModelCall:
        def prompt(scale: float) -> list[BaseMessage]:
            system = prompts.join(
                prompts.PLANNER,
                self.registry.description,
                extras.REMEMBER if self.memory else None,
                self.role.instructions,
                situation.standing_orders,
            )
            inputs = blocks({name: preview(value, 1000) for name, value in situation.inputs.items()}, scale)
            ask = prompts.join(
                prompts.section("Inputs, usable like ids", inputs),
                situation.earlier_effects_text(scale),
                situation.goal_text,
            )
            earlier = earlier_turns(situation, limits, scale)
            return [SystemMessage(system), *earlier, extras.with_attachments(ask, situation.attachments)]

        return ModelCall("planner", prompt)

    async def _ask_function(self, ctx: CallContext, situation: Situation, round: int, feedback: Feedback) -> Plan | str:
        given = await self.role.call(ctx, (round,), {**situation.state, "plan": None}, [said for _, said in feedback])
        if isinstance(given, str):
            return given
        plan = as_plan(given).model_copy(update={"goal": situation.goal})
        self.check(plan, situation.inputs, ctx.run.limits)
        return plan


def earlier_turns(situation: Situation, limits: Limits, scale: float) -> list[BaseMessage]:
    """The conversation, with each answer in the form in which the planner would have written it."""
    said = situation.conversation(limits, scale)
    return [AIMessage(f"{ANSWER} {message.text}") if message.type == "ai" else message for message in said]
