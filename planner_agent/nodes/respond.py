"""The `respond` node: it writes the answer and ends the turn, or leads to more work."""

from dataclasses import dataclass
from typing import Any

from langchain_core.runnables import RunnableConfig
from langgraph.graph import END

from planner_agent import prompts
from planner_agent.concurrency.scope import Scope
from planner_agent.errors import SetupError
from planner_agent.facts import Exchange, Revised
from planner_agent.limits import Limits
from planner_agent.models.model import Listener
from planner_agent.models.reply import split_thinking
from planner_agent.nodes.answer import AnswerStream, has_audience
from planner_agent.nodes.edits import edited_plan
from planner_agent.nodes.look import Looking
from planner_agent.nodes.results import keep_results
from planner_agent.nodes.state import PlannerState
from planner_agent.nodes.turn import PlannerRun, open_turn, situation_in
from planner_agent.nodes.verdict import end_not_run
from planner_agent.notice import notice
from planner_agent.results import Problem, Revision, RunStatus
from planner_agent.roles.direct import direct_answer
from planner_agent.roles.follow_up import FollowUp
from planner_agent.roles.look import Look
from planner_agent.roles.responder import Answer, Responder, listing, may_become_a_gap, partly_seen
from planner_agent.roles.situation import Situation
from planner_agent.roles.template import filled_template, named_value
from planner_agent.runtime.run import CallContext, Paused
from planner_agent.runtime.turn import Turn
from planner_agent.text import preview


@dataclass(frozen=True)
class RespondNode:
    responder: Responder
    limits: Limits
    find_gaps: bool = False
    look: Look | None = None
    """For a plan that a model wrote, where that model also answers."""
    review: bool = False
    gives_values: bool = False
    """For a sub-plan, whose template may name a value to hand back as it is."""

    async def __call__(self, scope: Scope, config: RunnableConfig, state: PlannerState) -> dict[str, Any]:
        turn = state.get("turn")
        if turn and (turn.next == END or turn.answered):
            return {"turn": turn.then(END)}
        if turn is None or (turn.questions and turn.next != "respond"):
            raise SetupError(
                "`respond` was reached before the work had ended. "
                'Route with add_conditional_edges("schedule", next_node, ...), so that the graph can pause.'
            )
        ctx, run = await open_turn(scope, config, state, self.limits)
        if run.is_steered:
            return _back_to_schedule(turn)
        turn.await_answer(run)
        situation, stream = situation_in(state, run), AnswerStream(ctx)
        status: RunStatus = situation.status or "partial"
        has_replans_left = run.scheduler.state.may_replan([], self.limits.max_replans)
        may_replan = self.find_gaps and has_replans_left and status == "done" and bool(situation.results)
        now = run.scheduler.state
        try:
            # After a crash the journal may hold a further round that the state does not show.
            has_gone_on = self.look and now.replans > turn.replans
            if self.look and not has_gone_on and edited_plan(run, state):  # at a breakpoint
                return {"turn": turn.then("schedule"), "status": None}
            answer = None if has_gone_on else await self._answer(ctx, run, situation, stream, may_replan)
        except Paused as paused:
            return {"turn": await turn.pause(ctx, "respond", paused.questions)}
        if answer is None:
            stream.restart()
            revised = {"plan": now.plans[-1], "revisions": list(now.revisions), "status": None}
            return revised | {"turn": turn.then("schedule", replans=now.replans)}

        if answer.gap is not None:
            stream.restart()
            gap = Problem(kind="gap", observation=answer.gap)
            return {"contradictions": [gap], "status": None, "turn": turn.then("replan")}
        if not await run.may_end(scope):
            stream.restart()
            return _back_to_schedule(turn)
        reason = situation.reason
        if answer.flaw and status == "done":
            status, reason = "partial", "\n".join([answer.flaw, *reason.splitlines()[1:]])
        elif answer.flaw and answer.flaw not in reason:
            reason = f"{reason}\n{answer.flaw}"
        text = answer.text or situation.direct_answer or listing(situation.plan, situation.results)
        if status != "done":  # said by us, since a model may leave it out
            text = prompts.join(text, notice(reason, situation.plan, situation.results))
        ended = await stream.finish(turn, text, status, reason)
        await keep_results(ctx, situation, stream.id)
        return ended | {"structured_response": answer.typed}

    async def _answer(
        self, ctx: CallContext, run: PlannerRun, situation: Situation, stream: AnswerStream, may_find_gap: bool
    ) -> Answer | None:
        """From the cheapest source that can be trusted. None if there are more lines to run instead."""
        responder, said = self.responder, situation.said
        if up_to := run.scheduler.state.up_to:
            reached = (situation.results[id] for id in up_to if id in situation.results)
            return Answer("\n".join(f"{each.id}: {preview(each.output)}" for each in reached if each.status == "done"))
        must_heed_steers = situation.steers and responder.role
        if not (must_heed_steers or said.fault) and (text := direct_answer(situation)):
            return Answer(text)
        if responder.is_plain and not said.fault and (text := await filled_template(ctx, situation)):
            return Answer(text, await named_value(ctx, situation) if self.gives_values else None)
        listener = _Relay(stream) if has_audience(ctx.config) else None
        if not (self.look and said.messages):
            place = (run.scheduler.state.replans,)
            answer = await responder.answer(ctx, situation, place, prompts.GAP if may_find_gap else "", listener)
            if said.fault and not answer.flaw:
                answer.flaw = end_not_run(said.fault)
            return answer
        has_news = any(situation.results[id].status not in ("skipped", "cancelled") for id in situation.unseen)
        if said.answer and responder.is_plain and not (has_news or said.fault):
            return Answer(said.answer, flaw=partly_seen(situation, said.cut))
        return await self._report_or_look(ctx, self.look, run, situation, stream, listener)

    async def _report_or_look(
        self,
        ctx: CallContext,
        look: Look,
        run: PlannerRun,
        situation: Situation,
        stream: AnswerStream,
        listener: Listener | None,
    ) -> Answer | None:
        """The responder's short way first, where it may do. What that finds missing leads to more lines."""
        responder, said, gap = self.responder, situation.said, None
        # Once the planner has been wrong that nothing more was needed, the short way would likely be a detour.
        may_report = said.wants_report and not (said.was_too_hopeful or said.fault)
        if may_report or situation.status == "failed" or (responder.worker_answer(situation) and not said.fault):
            follow_up = self._follow_up(look, run, situation) if may_report else None
            gap_rule = prompts.GAP if situation.status == "done" else ""
            place = (run.scheduler.state.replans,)
            answer = await responder.answer(
                ctx, situation, place, follow_up.gap_rule if follow_up else gap_rule, listener
            )
            gap = answer.gap
            # A reply of calls alone has left out the mark.
            if follow_up and (patch := follow_up.patch_in(gap or answer.text or "", run.limits)):
                revision = Revision(patch=patch, problems=[])
                await run.scheduler.record(ctx, Revised(revision, exchange=Exchange(wants_report=True)))
                return None
            if gap is None:
                return answer
            stream.restart()
        return await Looking(look, run, situation, stream, self.review, gap or "").answer(ctx)

    def _follow_up(self, look: Look, run: PlannerRun, situation: Situation) -> FollowUp | None:
        """Once in a turn, and not where calls are for a reviewer or for the planner's own instructions to decide."""
        leaves_a_round = situation.status == "done" and run.scheduler.state.rounds + 1 < run.limits.max_rounds
        is_up_to_the_planner = self.review or look.opening.instructions != self.responder.role.instructions
        if look.opening.acts or not leaves_a_round or is_up_to_the_planner or situation.said.has_followed_up:
            return None
        return FollowUp(look.registry, situation)


def _back_to_schedule(turn: Turn) -> dict[str, Any]:
    return {"turn": turn.then("schedule"), "status": None, "answer": ""}


class _Relay:
    """Passes the reply on as the answer, once it is clear that it is neither thinking nor a gap."""

    def __init__(self, stream: AnswerStream) -> None:
        self._stream, self._heard = stream, ""

    def feed(self, text: str) -> None:
        if self._stream.said:
            self._stream.say(text)
            return
        self._heard += text
        visible = split_thinking(self._heard)[1].lstrip()
        if not (may_become_a_gap(visible) or "<think>".startswith(visible)):
            self._stream.say(visible)

    def restart(self) -> None:
        self._heard = ""
        self._stream.restart()
