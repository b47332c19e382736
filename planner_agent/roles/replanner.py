"""The re-planner: from the problems of a running plan to a valid patch."""

from dataclasses import dataclass

from langchain_core.messages import BaseMessage, HumanMessage, SystemMessage

from planner_agent import prompts
from planner_agent.errors import PlanError
from planner_agent.limits import Limits
from planner_agent.models.model import Model, ModelCall
from planner_agent.plan import Patch, Subtask
from planner_agent.plan.wire import Reader
from planner_agent.plan.writing import write_subtask
from planner_agent.prompts.effects import effects_text
from planner_agent.prompts.evidence import blocks, result_texts
from planner_agent.results import Problem, SubtaskResult, by_id, owner_of, was_made
from planner_agent.roles.repair import Feedback, ask_for_lines
from planner_agent.roles.role import BoundRole
from planner_agent.roles.situation import Situation
from planner_agent.runtime.run import CallContext
from planner_agent.storage.codec import digest
from planner_agent.storage.records import Key
from planner_agent.text import arguments_text, preview
from planner_agent.workers.registry import WorkerRegistry

_SCALE = 0.25  # of the room that results get when the answer is written from them


@dataclass(frozen=True)
class Replanner:
    role: BoundRole
    registry: WorkerRegistry

    def check(self, patch: Patch, situation: Situation, limits: Limits) -> None:
        untouched = {each.id for each in situation.plan.subtasks} - {each.id for each in patch.add}
        self.registry.check(situation.plan.apply(patch), situation.inputs, limits, untouched)

    async def write(self, ctx: CallContext, situation: Situation, place: Key, feedback: Feedback) -> Patch:
        """A valid patch. An empty one means that it knows no other way."""
        if self.role.model:
            return await self.ask_model(ctx, self.role.model, situation, place, feedback)
        given = await self.role.call(ctx, place, situation.state, [said for _, said in feedback])
        patch = Patch.model_validate(given or {})
        self.check(patch, situation, ctx.run.limits)
        return patch

    async def ask_model(
        self, ctx: CallContext, model: Model, situation: Situation, place: Key, feedback: Feedback
    ) -> Patch:
        def prompt(scale: float) -> list[BaseMessage]:
            system = prompts.join(prompts.REPLANNER, self.registry.description, self.role.instructions)
            return [SystemMessage(system), HumanMessage(self._describe(situation, scale * _SCALE))]

        def build(reader: Reader) -> Patch:
            patch = reader.patch
            self.check(patch, situation, ctx.run.limits)
            if undecided := self._undecided(patch, situation):
                raise PlanError(*undecided)
            return patch

        call = ModelCall("replanner", prompt)
        return await ask_for_lines(ctx, model, place, call, feedback, self.registry, situation, build)

    def _undecided(self, patch: Patch, situation: Situation) -> list[str]:
        """Subtasks that would repeat a call after a new effect, so that only `redo` or `keep` can say what is meant.

        What cannot be seen here is caught when the call is about to be made, at the price of another re-plan.
        """
        before = {subtask.id: subtask for subtask in situation.plan.subtasks}
        plan = situation.plan.apply(patch)
        changed = {
            each.id for each in patch.add if each.id not in before or _call_of(each) != _call_of(before[each.id])
        }
        new_effects = [id for id in [*changed, *patch.redo] if self.registry.is_one_effect(plan[id])]
        acted = {
            owner_of(effect.subtask) for effect in situation.effects if was_made(effect) or effect.outcome == "running"
        }
        decided = {*changed, *patch.redo, *patch.keep}
        return [
            f"Subtask {id!r} has already acted, and would run again after a new effect. "
            f"Write redo({id}) to make its calls again, or keep({id}) to let them stand."
            for id in sorted((plan.descendants(*new_effects) & acted) - decided)
        ]

    def _describe(self, situation: Situation, scale: float) -> str:
        subtasks, results = situation.plan.subtasks, situation.results
        aliases = self.registry.all_tools.aliases
        lines = [f"{preview(write_subtask(s, aliases))}  # {results[s.id].status}" for s in subtasks]
        known = [results[s.id] for s in subtasks if results[s.id].status in ("done", "contradicted", "failed")]
        earlier = [preview(revision.observation, 300) for revision in situation.revisions]
        every = by_id(results.values())
        problems = [_describe_problem(problem, every.get(problem.subtask or "")) for problem in situation.problems]
        return prompts.join(
            situation.goal_text,
            prompts.section("Inputs, usable like ids", ", ".join(situation.inputs)),
            prompts.section("Plan", "\n".join(lines)),
            prompts.section("Results", blocks(result_texts(known), scale)),
            situation.earlier_effects_text(scale),
            prompts.section("Calls with effects so far", effects_text(situation.effects, scale / _SCALE)),
            prompts.section("Earlier problems", "\n".join(earlier)),
            prompts.section("Problems", "\n".join(problems)),
        )


def _call_of(subtask: Subtask) -> str:
    what = subtask.task if subtask.args is None else subtask.args
    return digest(subtask.worker, subtask.tool, what, subtask.for_each)


def _describe_problem(problem: Problem, result: SubtaskResult | None) -> str:
    where = f" in {problem.subtask}" if problem.subtask else ""
    text = f"{problem.kind}{where}: {preview(problem.observation)}"
    calls = [step for step in result.steps if step.call] if result else []
    if calls and (call := calls[-1].call) and (seen := preview(calls[-1].observation, 1000)) not in text:
        text += f"\n  Its last call, {call.name}({arguments_text(call.args)}), gave: {seen}"
    return text
