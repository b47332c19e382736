"""The `schedule` node: it runs the plan's subtasks until they have ended, need a person, or need a re-plan."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cache, cached_property
from typing import Any

from langchain_core.runnables import RunnableConfig
from langgraph.graph import END

from planner_agent import prompts
from planner_agent.concurrency.scope import Scope
from planner_agent.errors import PlannerError, SetupError
from planner_agent.limits import Limits
from planner_agent.nodes.edits import adopt_edits
from planner_agent.nodes.replan import ReplanNode
from planner_agent.nodes.state import PlannerState
from planner_agent.nodes.turn import (
    PlannerRun,
    begin_turn,
    note_plan,
    open_turn,
    progress,
    situation_in,
    turn_of,
    updated,
)
from planner_agent.nodes.verdict import after_no_plan, verdict
from planner_agent.plan import Plan, Subtask
from planner_agent.plan.subtask import is_one_call
from planner_agent.react.fitting import has_own_data, is_named_in, is_too_large
from planner_agent.react.input import SubtaskInput
from planner_agent.results import SubtaskResult
from planner_agent.roles.planner import as_plan
from planner_agent.roles.situation import steers_text
from planner_agent.runtime.config import session_of
from planner_agent.runtime.run import CallContext, Paused
from planner_agent.runtime.turn import Turn
from planner_agent.scheduling.commands import Start
from planner_agent.scheduling.driver import Driver
from planner_agent.storage.codec import digest
from planner_agent.text import call_text
from planner_agent.workers.executor import Executor
from planner_agent.workers.legend import Legends
from planner_agent.workers.registry import WorkerRegistry


@dataclass(frozen=True)
class ScheduleNode:
    registry: WorkerRegistry
    executor: Executor
    limits: Limits
    replan: ReplanNode | None
    """For the re-plans that do not go through a `replan` node."""

    @cached_property
    def _legends(self) -> Legends:
        return Legends(self.registry)

    async def __call__(self, scope: Scope, config: RunnableConfig, state: PlannerState) -> dict[str, Any]:
        plan = None if state.get("plan") is None else as_plan(state["plan"])
        if state.get("up_to") is not None and not session_of(config):
            raise SetupError("`up_to` needs `create_planner_agent`, the one graph in which `rerun` can go on.")
        ended = state.get("turn")
        if ended and plan and not plan.subtasks and ended.next != "schedule":  # the planner has answered by itself
            return {"turn": ended.then("respond", answered=True)} if ended.next == END else {}
        update = _begin_turn_if_new(state, plan, config)
        state = updated(state, update)
        turn = turn_of(state)
        ctx, run = await open_turn(scope, config, state, self.limits)
        now = run.scheduler.state
        await adopt_edits(ctx, run, state, self.registry)
        if not (now.plans or run.draft):
            return {"turn": turn.then("plan")}  # the run died while the plan was being written
        # An edit of the plan, or a steer that has come during the pause, may make the questions void.
        if now.replans == turn.replans and len(now.steers) <= turn.steers:
            turn.await_answer(run)

        try:
            await self._run_subtasks(ctx, run, state)
            questions = [] if now.next_problems else now.graph.questions
        except Paused as paused:
            questions = paused.questions

        if not now.next_problems:
            await _await_templates(ctx, run)
        update |= progress(run, turn.goal)
        turn = note_plan(turn, update["plan"], config).model_copy(
            update={"replans": now.replans, "steers": len(now.steers)}
        )
        if questions:
            return update | {"turn": await turn.pause(ctx, "schedule", questions)}
        await run.journal.flush(scope)
        if now.next_problems:
            return update | {"turn": turn.then("replan"), "status": None}
        status, reason = verdict(now, run.effects.in_doubt(), update["effects"])
        if (said := run.scheduler.conversation).meant_to_call is not None:
            acting = {tool.name for tool in self.registry.all_tools if tool.effects}
            status, reason = after_no_plan(status, reason, said, acting, update["results"], update["effects"])
        legend = self._legends.of(update["plan"].subtasks, run.past)
        return update | {"turn": turn.then("respond", legend=legend), "status": status, "reason": reason}

    async def _run_subtasks(self, ctx: CallContext, run: PlannerRun, state: PlannerState) -> None:
        """If this returns with problems open, the graph goes to `replan`."""
        driver = run.driver
        if driver is None:
            input_for = _input_maker(state, run, self.registry, self._legends)
            driver = Driver(ctx, run.scheduler, self.executor, self.registry, input_for, run.draft)
        run.driver = run.draft = None
        now, session = run.scheduler.state, session_of(ctx.config)
        # Subtasks can go on through `replan` only if the graph is sure to come straight back here.
        may_stop = session and {"schedule", "replan"} & (session.stops_before | session.stops_after)
        async with driver.held_by(ctx):
            if may_stop or self.replan is None:
                await driver.run_and_park()
            else:
                await driver.run()
                while now.needs_replan:
                    problems = now.next_problems
                    if session and not now.is_free(problems) and now.may_replan(problems, self.limits.max_replans):
                        run.driver = driver
                        return
                    # A graph that is wired by hand cannot hand running work on. And what `max_replans` does not
                    # count could come a thousand times, so it is spared the two steps of the graph.
                    await driver.replan(ctx, self.replan.prepare(run, state, problems))
                    await driver.run()
            await driver.close()


async def _await_templates(ctx: CallContext, run: PlannerRun) -> None:
    scheduler = run.scheduler
    if not scheduler.state.halted:
        for writing in scheduler.templates:
            await ctx.scope.wait(writing, run.time_left())
        await scheduler.record(ctx, *scheduler.take_written_templates())
    scheduler.templates.clear()


def _begin_turn_if_new(state: PlannerState, plan: Plan | None, config: RunnableConfig) -> dict[str, Any]:
    """In a graph that is wired by hand, the plan may come from a node of the user's own."""
    turn = state.get("turn")
    if turn and turn.next != END and not (plan and turn.next == "respond" and _is_another_turn(turn, plan)):
        return {}
    if plan is None:
        raise PlannerError('The schedule node needs a Plan in state["plan"].')
    is_last_turns_goal = turn is not None and state.get("goal") == turn.goal
    goal = None if is_last_turns_goal else state.get("goal")
    # Of the last turn only its inputs matter, since this plan is new whatever that one left.
    last = turn and Turn(id=turn.id, inputs=turn.inputs)
    return begin_turn({**state, "goal": goal, "turn": last}, config)


def _is_another_turn(turn: Turn, plan: Plan) -> bool:
    """After finished work, a changed plan for the same goal extends it. Anything else is another turn."""
    return plan.goal not in ("", turn.goal) or digest(plan.model_copy(update={"goal": turn.goal})) == turn.left


def _upstream(run: PlannerRun, start: Start) -> list[SubtaskResult]:
    """A quote may have come to the subtask through code, other workers, or the inputs of a sub-plan."""
    now = run.scheduler.state
    behind = now.graph.ancestors(start.subtask.id) - start.needs.keys()
    return [*run.evidence, *(result for id, result in (now.results() if behind else {}).items() if id in behind)]


def _is_about(subtask: Subtask, name: str, run: PlannerRun) -> bool:
    """Its text may name an input that earlier lines have dealt with, as in "Merge these summaries of the report"."""
    if not is_named_in(subtask.task, name):
        return False
    now = run.scheduler.state
    return not any(name in above.needs for id in now.graph.ancestors(subtask.id) if (above := now.graph.subtask(id)))


def _input_maker(
    state: PlannerState, run: PlannerRun, registry: WorkerRegistry, legends: Legends
) -> Callable[[Start, CallContext], SubtaskInput]:
    situation = situation_in(state, run)
    orders = situation.standing_orders
    attachments, earlier = situation.attachments, situation.earlier_words(run.limits)
    media = situation.media_for(earlier)

    @cache
    def as_data() -> tuple[str, list[dict[str, Any]]]:
        words = situation.earlier_words(run.limits, is_the_data=True)
        return words, situation.media_for(words)

    def heard_by(subtask: Subtask) -> tuple[str, list[dict[str, Any]]]:
        """No name in a plan stands for an earlier message or its images. An `ask` with no data may well mean those."""
        if subtask.ask and not has_own_data(subtask):
            return as_data()
        return ("", []) if is_one_call(subtask) or (subtask.ask and not media) else (earlier, media)

    @cache
    def is_oversized(name: str) -> bool:
        return is_too_large(situation.inputs[name])

    def inputs_for(subtask: Subtask) -> dict[str, Any]:
        """An `ask` with data of its own does without those that it could not be shown whole, unless it needs them."""
        if not (subtask.ask and has_own_data(subtask)):
            return situation.inputs
        return {
            name: value
            for name, value in situation.inputs.items()
            if name in subtask.needs or not is_oversized(name) or _is_about(subtask, name, run)
        }

    def input_for(start: Start, ctx: CallContext) -> SubtaskInput:
        heard, heard_media = heard_by(start.subtask)
        return SubtaskInput(
            goal=situation.goal,
            subtask=start.subtask,
            id=start.id,
            item=start.item,
            needs=start.needs,
            inputs=inputs_for(start.subtask),
            today=situation.today,
            preferences=situation.preferences,
            attachments=attachments,
            steps=start.steps,
            reviewed=turn_of(state).reviewed,
            orders=prompts.join(orders, steers_text(run.scheduler.state.revisions)),
            empty_replies=start.empty_replies,
            earlier=heard,
            earlier_media=heard_media,
            upstream=_upstream(run, start) if registry.may_cite(start.subtask) else [],
            legend=legends.for_worker(start.subtask, run.scheduler.state.graph.subtask, run.past),
            already_made=list(map(call_text, run.effects.made_by_earlier_attempts(ctx.caller))),
        )

    return input_for
