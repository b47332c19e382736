"""The `replan` node: it turns contradictions and failures into a revision, while the other subtasks go on."""

from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from typing import Any, cast

from langchain_core.runnables import RunnableConfig

from planner_agent.concurrency.scope import Scope
from planner_agent.errors import PlanError
from planner_agent.facts import Exchange, Revised
from planner_agent.limits import Limits
from planner_agent.models.faults import Refused
from planner_agent.nodes.draft import Draft, may_write_beside
from planner_agent.nodes.edits import edited_plan
from planner_agent.nodes.state import PlannerState
from planner_agent.nodes.steering import not_followed
from planner_agent.nodes.turn import PlannerRun, effects_beside, open_turn, progress, situation_in, turn_of
from planner_agent.nodes.verdict import is_users_word
from planner_agent.notice import NO_OTHER_WAY
from planner_agent.plan import Patch
from planner_agent.plan.lines import with_dependants
from planner_agent.results import Problem, Revision, by_id, is_steer
from planner_agent.roles.given import with_plans_opened
from planner_agent.roles.lines import Written
from planner_agent.roles.repair import Feedback
from planner_agent.roles.replanner import Replanner
from planner_agent.roles.review import Editing, Rejected, reviewed_patch
from planner_agent.roles.situation import Situation
from planner_agent.runtime.budget import Unfinishable
from planner_agent.runtime.run import CallContext, Paused
from planner_agent.scheduling.announcing import problems_json
from planner_agent.scheduling.driver import Revise
from planner_agent.storage.codec import digest
from planner_agent.text import preview


@dataclass(frozen=True)
class ReplanNode:
    replanner: Replanner
    limits: Limits
    review: bool = False

    async def __call__(self, scope: Scope, config: RunnableConfig, state: PlannerState) -> dict[str, Any]:
        turn = turn_of(state)
        ctx, run = await open_turn(scope, config, state, self.limits)
        if edited_plan(run, state):  # at a breakpoint, a person has done this node's job
            return {"turn": turn.then("schedule")}
        turn.await_answer(run)

        already_saved = run.scheduler.state.replans != turn.replans  # just before a crash
        if state["contradictions"] and not already_saved:
            try:
                await self._replan(ctx, run, self.prepare(run, state, state["contradictions"]))
            except Paused as paused:
                # The problems stay those that the person is asked about.
                shown = progress(run, turn.goal) | {"contradictions": state["contradictions"]}
                return shown | {"turn": await turn.pause(ctx, "replan", paused.questions)}
        now = run.scheduler.state
        revised = {"plan": now.plans[-1], "revisions": list(now.revisions), "contradictions": []}
        return revised | {"turn": turn.then("schedule", replans=now.replans)}

    def prepare(self, run: PlannerRun, state: PlannerState, problems: list[Problem]) -> Revise:
        """Look at the run as it is now. What is returned may take its time while the run moves on."""
        now = run.scheduler.state
        results = now.results()
        seen = {"plan": now.plans[-1], "results": results, "revisions": list(now.revisions)}
        seen |= {"effects": effects_beside(results, run), "contradictions": problems}
        situation = situation_in(cast(PlannerState, {"inputs": {}, **state, **seen}), run)
        number, may_replan = now.replans, now.may_replan(problems, self.limits.max_replans)
        steer = now.open_steer if is_steer(problems) else None
        # A steer may take the number of a re-plan that was begun before a pause, but not its records or its review.
        name = f"steer {number}" if steer else number

        async def revise(ctx: CallContext) -> Revised:
            if not may_replan:
                return _revised(problems, note=f"The limit max_replans={self.limits.max_replans} was reached.")
            # A repair might make effects that a run which is to stop early was not asked for.
            if not (self.replanner.role or steer) or (now.up_to and any(problem.subtask for problem in problems)):
                return _revised(problems)
            ctx.emit_once(f"replan {name}", "replan_started", problems=problems_json(problems))
            if steer and steer.patch:
                with suppress(PlanError):  # a revision has overtaken it, so the re-planner must see what was meant
                    patch = with_plans_opened(steer.patch, situation.plan, self.replanner.registry, situation.inputs)
                    patch = with_dependants(patch, situation.plan)
                    self.replanner.check(patch, situation, self.limits)
                    return Revised(Revision(patch=patch, problems=problems))
            if not self.replanner.role:
                return _revised(problems, note="There is no re-planner.")
            if not (
                self.replanner.role.model and self.replanner.opening.has_template and may_write_beside(ctx, self.review)
            ):
                return await self._write(ctx, situation, name, None)
            draft = Draft(self.replanner.registry, as_fact=partial(_revised, problems))
            await draft.write_beside(ctx, run, lambda lasting: self._write(lasting, situation, name, draft))
            return cast(Revised, draft.inbox.items[0])

        return revise

    async def _replan(self, ctx: CallContext, run: PlannerRun, revise: Revise) -> None:
        driver, run.driver = run.driver, None
        if driver is None:  # nothing is running
            await run.scheduler.record(ctx, await revise(ctx))
            return
        async with driver.held_by(ctx):
            await driver.replan(ctx, revise)
        run.driver = driver

    async def _write(self, ctx: CallContext, situation: Situation, name: int | str, draft: Draft | None) -> Revised:
        """With an empty patch, its note says why."""
        place = (name, digest([problem.subtask for problem in situation.problems]))

        async def write(round: int, feedback: Feedback) -> Written[Patch]:
            return await self.replanner.write(ctx, situation, (*place, round), feedback, draft)

        def check(patch: Patch) -> None:
            self.replanner.check(patch, situation, ctx.run.limits)

        try:
            written = await write(0, [])
            if written.value and self.review:
                editing = Editing(self.replanner.registry, situation.inputs, situation.before(is_repair=True))
                written = await reviewed_patch(ctx, name, written, editing, check, write)
        except (PlanError, Unfinishable, Refused, Rejected) as error:
            return _revised(situation.problems, note=f"The plan was not revised. {preview(str(error), 600)}")
        is_dealt_with = written.value or is_users_word(situation.problems, by_id(situation.results.values()))
        return _revised(situation.problems, written, "" if is_dealt_with else NO_OTHER_WAY)


def _revised(problems: list[Problem], written: Written[Patch] | None = None, note: str = "") -> Revised:
    written = written or Written(Patch(), Exchange())
    followed = not (note and is_steer(problems))
    if not followed:
        note = f"{not_followed(problems[0].observation)} {note}"
    revision = Revision(patch=written.value, problems=problems, followed=followed)
    return Revised(revision, note, exchange=written.exchange)
