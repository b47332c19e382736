"""The `plan` node: it opens the turn and gets a plan, or ends the turn with a direct answer."""

from dataclasses import dataclass, replace
from typing import Any

from langchain_core.runnables import RunnableConfig

from planner_agent.concurrency.scope import Scope
from planner_agent.errors import PlanError
from planner_agent.facts import Earlier, Fact, Halted, Planned
from planner_agent.limits import Limits
from planner_agent.models.faults import Refused
from planner_agent.nodes.answer import AnswerStream
from planner_agent.nodes.draft import Draft
from planner_agent.nodes.state import AgentState, PlannerState
from planner_agent.nodes.turn import (
    PlannerRun,
    account,
    begin_turn,
    note_plan,
    open_turn,
    situation_in,
    turn_of,
    updated,
)
from planner_agent.plan import Plan
from planner_agent.results import Effect, RunStatus, effects_from_steps, owner_of, was_made
from planner_agent.roles.planner import Planner
from planner_agent.roles.repair import Feedback
from planner_agent.roles.review import Rejected, reviewed
from planner_agent.roles.situation import Situation
from planner_agent.runtime.budget import Unfinishable
from planner_agent.runtime.config import Session, session_of
from planner_agent.runtime.run import CallContext, Paused
from planner_agent.scheduling.driver import Inbox


@dataclass(frozen=True)
class PlanNode:
    planner: Planner
    limits: Limits
    review: bool = False
    answers: bool = True
    """False where even a direct answer must pass through `respond`, to be given a type."""

    async def __call__(self, scope: Scope, config: RunnableConfig, given: AgentState) -> dict[str, Any]:
        last = given.get("turn")
        is_resumed = last is not None and last.next == "plan"
        update = {} if is_resumed else begin_turn(given, config)
        state = updated(given, update)
        turn = turn_of(state)
        ctx, run = await open_turn(scope, config, state, self.limits)
        turn.await_answer(run)
        earlier = given.get("earlier")
        if not run.journal.events:
            ctx.emit("run_started", goal=turn.goal, origin=(earlier and earlier.origin) or turn.id)
            await run.recover(scope, given.get("effects", ()), given.get("in_doubt", ()))
        if self.planner.memory and not is_resumed:
            state["preferences"] = update["preferences"] = list(await self.planner.memory.recall(ctx, turn.goal))

        stream, plans = AnswerStream(ctx), run.scheduler.state.plans
        try:
            # The journal has a plan already if the run died just after saving it.
            answer = None if plans else await self._plan(ctx, run, state, earlier, stream, update)
        except Paused as paused:
            return update | account(run) | {"turn": await turn.pause(ctx, "plan", paused.questions)}
        except (PlanError, Unfinishable, Refused, Rejected) as error:
            if isinstance(error, PlanError) and (turn.given or self.planner.role.function):
                raise  # the mistake is in the user's own code
            reason = _why_no_plan(error)
            return await self._end(
                ctx, state, update, stream, reason.partition("\nThe planner wrote:")[0], "failed", reason
            )
        if answer is not None:
            return await self._end(ctx, state, update, stream, answer, "done", "No tool was needed.")
        await run.journal.flush(scope)  # so that the turn counts a record, and a lost journal is noticed
        following = turn.then("schedule", reviewed=self.review)
        return update | {"plan": plans[0] if plans else None, "turn": following, "earlier": None}

    async def _plan(
        self,
        ctx: CallContext,
        run: PlannerRun,
        state: PlannerState,
        earlier: Earlier | None,
        stream: AnswerStream,
        update: dict[str, Any],
    ) -> str | None:
        """Give the scheduler the plan, or the start of it. If there is a direct answer instead, give that."""
        situation, session = situation_in(state, run), session_of(ctx.config)
        if earlier:
            plan, run.is_rerun = earlier.planned.plan, True
            unchanged = [each.id for each in plan.subtasks if earlier.planned.directives.get(each.id) != "written"]
            self.planner.check(plan, situation.inputs, run.limits, known_good=unchanged)
            effects = earlier.ledger or effects_from_steps(earlier.effects)
            since = await run.effects_of_kin(ctx.scope, effects)
            planned = _without_overtaken(earlier.planned, since)
            await run.effects.inherit(ctx.scope, [*effects, *since], planned.kept)
            await run.scheduler.record(ctx, planned)
            return None
        written: Plan | str | Inbox
        if turn_of(state).given:
            written = await self._given_plan(ctx, situation)
        elif self.planner.role.model and session and not (self.review or session.has_breakpoints):
            written = await self._begin_writing(ctx, situation, stream, session)
        else:
            written = await self.planner.write(ctx, situation, 0, [], self._draft(situation, stream, None))
        if isinstance(written, str):
            return written
        if isinstance(written, Inbox):
            run.draft = written
            return None
        plan = await self._review(ctx, situation, written, update) if self.review else written
        await run.scheduler.record(ctx, Planned(plan))
        return None

    async def _given_plan(self, ctx: CallContext, situation: Situation) -> Plan:
        journal = ctx.run.journal
        # While it is under review, the state may already show a later proposal.
        if self.review and journal.given_plan() is None:
            await journal.save_given_plan(ctx.scope, situation.plan)
        plan = journal.given_plan() or situation.plan
        self.planner.check(plan, situation.inputs, ctx.run.limits)
        return plan

    async def _begin_writing(
        self, ctx: CallContext, situation: Situation, stream: AnswerStream, session: Session
    ) -> Plan | str | Inbox:
        """Return at the first closed subtask, with the inbox into which the rest will come.

        The planner's stream then outlives this node, so it runs in the session's scope.
        """
        inbox, lasting = Inbox(), replace(ctx, scope=session.scope.child())
        draft = self._draft(situation, stream, inbox)
        written: list[Plan | str] = []

        async def write() -> Fact | None:
            try:
                written.append(await self.planner.write(lasting, situation, 0, [], draft))
            except (PlanError, Unfinishable, Refused) as error:
                if not draft.has_started_work:
                    raise
                return Halted(_why_no_plan(error))
            return Planned(written[0]) if isinstance(written[0], Plan) else None

        inbox.expect(lasting.scope, write)
        await ctx.scope.until(lambda: inbox.items, inbox)
        if isinstance(inbox.items[0], BaseException):
            raise inbox.items[0]
        return inbox if draft.has_started_work else written[0]

    def _draft(self, situation: Situation, stream: AnswerStream, inbox: Inbox | None) -> Draft:
        answer = stream if self.answers else None
        return Draft(self.planner.registry, situation.inputs, self.limits.max_subtasks, answer, inbox)

    async def _review(self, ctx: CallContext, situation: Situation, plan: Plan, update: dict[str, Any]) -> Plan:
        async def write_again(round: int, feedback: Feedback) -> Plan:
            other = await self.planner.write(ctx, situation, round, feedback)
            if isinstance(other, str):
                raise Rejected(f"A person rejected the plan, and the planner made no other: {other}")
            return other

        def check(proposal: Plan) -> None:
            self.planner.check(proposal, situation.inputs, ctx.run.limits)

        def show_in_state(proposal: Plan) -> None:
            update["plan"] = proposal

        final = await reviewed(ctx, ("plan",), plan, check, write_again if self.planner.role else None, show_in_state)
        return final.model_copy(update={"goal": plan.goal})

    async def _end(
        self,
        ctx: CallContext,
        state: PlannerState,
        update: dict[str, Any],
        stream: AnswerStream,
        answer: str,
        status: RunStatus,
        reason: str,
    ) -> dict[str, Any]:
        """The update for a turn in which there is nothing to run."""
        turn = turn_of(state)
        empty = Plan(goal=turn.goal)
        if status == "done" and not self.answers:
            return update | {
                "plan": empty,
                "answer": answer,
                "status": status,
                "reason": reason,
                "turn": turn.then("respond"),
            }
        ended = await stream.finish(note_plan(turn, empty, ctx.config), answer, status, reason)
        return update | ended | {"plan": empty, "messages": [*update.get("messages", []), *ended["messages"]]}


def _without_overtaken(planned: Planned, since: list[Effect]) -> Planned:
    """A result is not kept if another rerun has since acted in its subtask, or in one that it rests on."""
    ids = {subtask.id for subtask in planned.plan.subtasks}
    overtaken = {effect.subtask for effect in since if effect.subtask in planned.kept and was_made(effect)}
    overtaken |= planned.plan.descendants(*(set(map(owner_of, overtaken)) & ids))

    def stays(id: str) -> bool:
        is_corrected = not planned.kept[id].reused
        return (
            is_corrected or planned.directives.get(owner_of(id)) == "keep" or overtaken.isdisjoint([id, owner_of(id)])
        )

    return replace(planned, kept={id: result for id, result in planned.kept.items() if stays(id)})


def _why_no_plan(error: Exception) -> str:
    return f"No valid plan was made. {error}" if isinstance(error, PlanError) else str(error)
