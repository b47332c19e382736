"""The re-planner: from the problems of a running plan to a valid patch."""

from dataclasses import dataclass

from langchain_core.messages import BaseMessage, HumanMessage, SystemMessage

from planner_agent import prompts
from planner_agent.limits import Limits
from planner_agent.models.model import Model, ModelCall
from planner_agent.plan import Patch
from planner_agent.plan.wire import Reader
from planner_agent.plan.writing import write_subtask
from planner_agent.prompts.evidence import blocks, result_texts
from planner_agent.results import Problem, SubtaskResult, by_id
from planner_agent.roles.repair import Feedback, ask_for_lines
from planner_agent.roles.role import BoundRole
from planner_agent.roles.situation import Situation
from planner_agent.runtime.run import CallContext
from planner_agent.storage.records import Key
from planner_agent.text import arguments_text, preview
from planner_agent.workers.registry import WorkerRegistry

_SCALE = 0.25  # of the room that results get when the answer is written from them


@dataclass(frozen=True)
class Replanner:
    role: BoundRole
    registry: WorkerRegistry

    def check(self, patch: Patch, situation: Situation, limits: Limits) -> None:
        self.registry.check(situation.plan.apply(patch), situation.inputs, limits)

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
            return [SystemMessage(system), HumanMessage(self._describe(ctx, situation, scale * _SCALE))]

        def build(reader: Reader) -> Patch:
            patch = Patch(add=reader.subtasks, drop=reader.drop)
            self.check(patch, situation, ctx.run.limits)
            return patch

        call = ModelCall("replanner", prompt)
        return await ask_for_lines(ctx, model, place, call, feedback, self.registry, situation.inputs, build)

    def _describe(self, ctx: CallContext, situation: Situation, scale: float) -> str:
        subtasks, results = situation.plan.subtasks, situation.results
        aliases = self.registry.all_tools.aliases
        lines = [f"{preview(write_subtask(s, aliases))}  # {results[s.id].status}" for s in subtasks]
        known = [results[s.id] for s in subtasks if results[s.id].status in ("done", "contradicted", "failed")]
        effects = [
            f"{intent.subtask}: {intent.call.name}({arguments_text(intent.call.args)}): {standing}"
            for intent, standing in ctx.run.effects.entries()[-50:]
        ]
        earlier = [preview(revision.observation, 300) for revision in situation.revisions]
        every = by_id(results.values())
        problems = [_describe_problem(problem, every.get(problem.subtask or "")) for problem in situation.problems]
        return prompts.join(
            situation.goal_text,
            prompts.section("Inputs, usable like ids", ", ".join(situation.inputs)),
            prompts.section("Plan", "\n".join(lines)),
            prompts.section("Results", blocks(result_texts(known), scale)),
            prompts.section("Calls with effects so far", "\n".join(effects)),
            prompts.section("Earlier problems", "\n".join(earlier)),
            prompts.section("Problems", "\n".join(problems)),
        )


def _describe_problem(problem: Problem, result: SubtaskResult | None) -> str:
    where = f" in {problem.subtask}" if problem.subtask else ""
    text = f"{problem.kind}{where}: {preview(problem.observation)}"
    calls = [step for step in result.steps if step.call] if result else []
    if calls and (call := calls[-1].call) and (seen := preview(calls[-1].observation, 1000)) not in text:
        text += f"\n  Its last call, {call.name}({arguments_text(call.args)}), gave: {seen}"
    return text
