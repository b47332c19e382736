"""The re-planner: from the problems of a running plan to a valid patch."""

from dataclasses import dataclass, replace

from planner_agent import prompts
from planner_agent.errors import PlanError
from planner_agent.facts import Exchange
from planner_agent.limits import Limits
from planner_agent.models.model import Model, ModelCall
from planner_agent.plan import Patch, Subtask
from planner_agent.plan.lines import with_helpers
from planner_agent.plan.names import helpers_of, statement_of
from planner_agent.plan.wire import Reader
from planner_agent.plan.writing import write_subtask
from planner_agent.prompts import planning, steering
from planner_agent.prompts.briefing import title_of
from planner_agent.results import Problem, SubtaskResult, by_id, is_steer, owner_of, was_made
from planner_agent.roles.given import with_plans_opened
from planner_agent.roles.lines import Follower, Lines, Written
from planner_agent.roles.news import News
from planner_agent.roles.opening import Opening
from planner_agent.roles.repair import Feedback
from planner_agent.roles.role import BoundRole
from planner_agent.roles.situation import Situation
from planner_agent.roles.unrun import check_template
from planner_agent.runtime.run import CallContext
from planner_agent.storage.codec import digest
from planner_agent.storage.records import Key
from planner_agent.text import arguments_text, preview
from planner_agent.workers.registry import WorkerRegistry

_SHARE = 0.5  # of the room that results get when the answer is written from them
_MOST_NAMED = 50


@dataclass(frozen=True)
class Replanner:
    role: BoundRole
    registry: WorkerRegistry
    opening: Opening
    own_instructions: str = ""
    """Those that the opening lacks."""

    def check(self, patch: Patch, situation: Situation, limits: Limits) -> None:
        untouched = {each.id for each in situation.plan.subtasks} - {each.id for each in patch.add}
        self.registry.check(situation.plan.apply(patch), situation.inputs, limits, untouched)

    async def write(
        self, ctx: CallContext, situation: Situation, place: Key, feedback: Feedback, draft: Follower | None = None
    ) -> Written[Patch]:
        """A valid patch. An empty one means that it knows no other way or, after a steer, that the plan fits."""
        if self.role.model:
            return await self.ask_model(ctx, self.role.model, situation, place, feedback, draft)
        given = await self.role.call(ctx, place, situation.state, [said for _, said in feedback])
        patch = Patch.model_validate(given or {})
        if is_steer(situation.problems) and not patch:  # the function may know nothing of steers
            raise PlanError("The re-planner returned no patch. To go on unchanged, it must `keep` a subtask.")
        patch = with_helpers(with_plans_opened(patch, situation.plan, self.registry, situation.inputs), situation.plan)
        self.check(patch, situation, ctx.run.limits)
        return Written(patch, Exchange(shown=situation.finished))

    async def ask_model(
        self,
        ctx: CallContext,
        model: Model,
        situation: Situation,
        place: Key,
        feedback: Feedback,
        draft: Follower | None,
    ) -> Written[Patch]:
        answer = None

        def build(reader: Reader) -> Patch:
            nonlocal answer
            answer = reader.answer
            if answer is not None and is_steer(situation.problems) and _unfinished(situation):
                raise PlanError(steering.STILL_TO_RUN)  # they would run, whatever the answer says
            patch = reader.patch if answer is None else Patch()  # to give up drops nothing, so the run is not `done`
            check_template(reader, lines.sent_back, self.registry, situation.effects)
            self.check(patch, situation, ctx.run.limits)
            if undecided := self._undecided(patch, situation):
                raise PlanError(*undecided)
            return patch

        request = self._request(situation)
        news = News(self.opening, self.registry, situation, ctx.run.limits, request, _SHARE, lists_every_effect=True)
        before = situation.before(is_repair=True)
        lines: Lines[Patch] = Lines(lambda: self.registry.reader(situation.inputs, before), build, news.exchange, draft)
        written = await lines.ask(ctx, model, place, ModelCall("replanner", news), feedback)
        return replace(written, exchange=replace(written.exchange, answer=answer and answer.strip()))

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

    def _request(self, situation: Situation) -> str:
        after_effects = [planning.AFTER_EFFECTS] if situation.effects or situation.earlier_effects else []
        if is_steer(situation.problems):
            return prompts.join(
                *situation.changes,
                situation.steers,
                prompts.section(steering.SAYS_NOW, situation.problems[0].observation),
                prompts.section("Still to finish", preview(", ".join(_unfinished(situation)))),
                " ".join([steering.FOLLOW_WITH, planning.REPLAN, *after_effects, steering.ALREADY_FITS]),
                self.own_instructions,
            )
        results = situation.results
        every = by_id(results.values())
        problems = [_describe_problem(problem, every.get(problem.subtask or "")) for problem in situation.problems]
        ids = [subtask.id for subtask in situation.plan.subtasks]
        held = situation.plan.descendants(*{owner_of(each.subtask) for each in situation.problems if each.subtask})
        left = [id for id in ids if id not in situation.finished or results[id].status == "skipped"]
        waiting = [title_of(situation.plan[id]) for id in [id for id in left if id in held][:_MOST_NAMED]]
        return prompts.join(
            *situation.changes,
            situation.steers,
            prompts.section(planning.OPENED, self._opened_lines(situation)),
            prompts.section("Problems", "\n".join(problems)),
            prompts.section("Waiting on these", "\n".join(waiting)),
            prompts.section("Still to finish", preview(", ".join(id for id in left if id not in held))),
            " ".join(
                [planning.REPLAN, *after_effects, planning.ANSWER_INSTEAD if self.opening.looks else planning.GIVE_UP]
            ),
            self.own_instructions,
        )

    def _opened_lines(self, situation: Situation) -> str:
        """Of the saved plans in which there is a problem. The planner has written only their calls."""
        if not (self.registry.plans and situation.said.messages):
            return ""
        subtasks = {subtask.id: subtask for subtask in situation.plan.subtasks}
        owners = {statement_of(owner_of(problem.subtask)) for problem in situation.problems if problem.subtask}
        if is_steer(situation.problems):  # it may be about any of them
            owners = set(map(statement_of, subtasks))
        lines = [{owner, *helpers_of(owner, subtasks)} for owner in owners & subtasks.keys()]
        ids = {id for line in lines if any(self.registry.calls_plan(subtasks[id]) for id in line) for id in line}
        aliases = self.registry.all_tools.aliases
        return "\n".join(preview(write_subtask(subtask, aliases)) for id, subtask in subtasks.items() if id in ids)


def _unfinished(situation: Situation) -> list[str]:
    return [subtask.id for subtask in situation.plan.subtasks if subtask.id not in situation.finished]


def _call_of(subtask: Subtask) -> str:
    what = subtask.task if subtask.args is None else subtask.args
    return digest(subtask.worker, subtask.tool, what, subtask.for_each)


def _describe_problem(problem: Problem, result: SubtaskResult | None) -> str:
    where = f" in {problem.subtask}" if problem.subtask else ""
    if result and result.children and problem.kind == "failure":  # its result, above, names the items
        return f"{problem.kind}{where}"
    text = f"{problem.kind}{where}: {preview(problem.observation)}"
    calls = [step for step in result.steps if step.call] if result else []
    if calls and (call := calls[-1].call) and (seen := preview(calls[-1].observation, 1000)) not in text:
        text += f"\n  Its last call, {call.name}({arguments_text(call.args)}), gave: {seen}"
    return text
