"""The `plan` node: it opens the turn and gets a plan, or ends the turn with a direct answer."""

from dataclasses import dataclass, replace
from typing import Any

from langchain_core.runnables import RunnableConfig

from planner_agent.concurrency.scope import Scope
from planner_agent.errors import PlanError
from planner_agent.facts import Earlier, Exchange, Fact, Halted, Planned
from planner_agent.limits import Limits
from planner_agent.models.faults import Refused
from planner_agent.nodes.answer import AnswerStream
from planner_agent.nodes.draft import Draft, may_write_beside
from planner_agent.nodes.partial import cut_short
from planner_agent.nodes.state import AgentState, PlannerState
from planner_agent.nodes.steering import taken_over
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
from planner_agent.plan import Patch, Plan
from planner_agent.plan.names import Before
from planner_agent.plan.parsing import NO_TOOLS
from planner_agent.plan.printing import patch_text
from planner_agent.plan.wire import ANSWER
from planner_agent.results import Effect, RunStatus, effects_from_steps, owner_of, was_made
from planner_agent.roles.given import bound, check_recalls
from planner_agent.roles.lines import NoValidLines, Written
from planner_agent.roles.planner import Planner
from planner_agent.roles.repair import Feedback
from planner_agent.roles.review import Editing, Rejected, reviewed
from planner_agent.roles.situation import Situation
from planner_agent.roles.unrun import effects_hinted_in
from planner_agent.runtime.budget import Unfinishable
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
            if not self.answers or await run.may_end(scope):
                return await self._end(ctx, state, update, stream, answer, "done", "No tool was needed.")
            stream.restart()  # a steer has come, which the re-planner takes up from an empty plan
            await run.scheduler.record(ctx, Planned(Plan(goal=turn.goal), exchange=Exchange([f"{ANSWER} {answer}"])))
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
        situation = situation_in(state, run)
        if earlier:
            plan, run.is_rerun = earlier.planned.plan, True
            unchanged = [each.id for each in plan.subtasks if earlier.planned.directives.get(each.id) != "written"]
            self.planner.check(plan, situation.inputs, run.limits, known_good=unchanged)
            effects = earlier.ledger or effects_from_steps(earlier.effects)
            since = await run.effects_of_kin(ctx.scope, effects)
            planned = cut_short(_without_overtaken(earlier.planned, since), state.get("up_to"), self.planner.registry)
            await run.effects.inherit(ctx.scope, [*effects, *since], planned.kept)
            steers = taken_over(earlier, await run.steers_of_kin(ctx.scope), run.earlier_steers)
            await run.scheduler.record(ctx, planned, *steers)
            return None
        written: Written[Plan | str] | Inbox
        if turn_of(state).given:
            written = Written(await self._given_plan(ctx, situation), Exchange())
        elif self.planner.role.model and may_write_beside(ctx, self.review):
            written = await self._begin_writing(ctx, run, situation, stream)
        else:
            written = await self._write(ctx, situation, Draft(self.planner.registry, answer=self._audience(stream)))
        if isinstance(written, Inbox):
            run.draft = written
            return None
        if isinstance(written.value, str):
            return written.value
        planned = _planned(written)
        if self.review:
            planned = await self._review(ctx, situation, planned, state.get("up_to"), update)
        await run.scheduler.record(ctx, cut_short(planned, state.get("up_to"), self.planner.registry))
        return None

    async def _write(self, ctx: CallContext, situation: Situation, draft: Draft) -> Written[Plan | str]:
        try:
            return await self.planner.write(ctx, situation, 0, [], draft)
        except NoValidLines as error:
            if plan := self.planner.as_one_task(situation):
                registry = self.planner.registry
                meant, hinted = registry.tools_called_in(error.replies), effects_hinted_in(error.replies, registry)
                return Written(plan, Exchange(meant_to_call=meant, hinted_at=hinted))
            raise

    async def _given_plan(self, ctx: CallContext, situation: Situation) -> Plan:
        journal = ctx.run.journal
        # While it is under review, the state may already show a later proposal.
        if self.review and journal.given_plan() is None:
            await journal.save_given_plan(ctx.scope, situation.plan)
        given = journal.given_plan() or situation.plan
        plan = bound(given, self.planner.registry, situation.inputs)
        if given.source:
            check_recalls(plan, situation.past)
        self.planner.check(plan, situation.inputs, ctx.run.limits)
        return plan

    async def _begin_writing(
        self, ctx: CallContext, run: PlannerRun, situation: Situation, stream: AnswerStream
    ) -> Written[Plan | str] | Inbox:
        """Return at the first closed subtask, with the inbox into which the rest will come."""
        draft = Draft(self.planner.registry, self.limits.max_subtasks, self._audience(stream), _planned)
        written: list[Written[Plan | str]] = []

        async def write(lasting: CallContext) -> Fact | None:
            try:
                written.append(await self._write(lasting, situation, draft))
            except (PlanError, Unfinishable, Refused) as error:
                if not draft.has_started_work:
                    raise
                return Halted(_why_no_plan(error))
            return _planned(written[0]) if isinstance(written[0].value, Plan) else None

        await draft.write_beside(ctx, run, write)
        return draft.inbox if draft.has_started_work else written[0]

    def _audience(self, stream: AnswerStream) -> AnswerStream | None:
        return stream if self.answers else None

    async def _review(
        self, ctx: CallContext, situation: Situation, planned: Planned, up_to: Any, update: dict[str, Any]
    ) -> Planned:
        async def write_again(round: int, feedback: Feedback) -> Plan:
            nonlocal planned
            other = await self.planner.write(ctx, situation, round, feedback)
            if isinstance(other.value, str):
                raise Rejected(f"A person rejected the plan, and the planner made no other: {other.value}")
            planned = _planned(other)
            return planned.plan

        def check(proposal: Plan) -> None:
            self.planner.check(proposal, situation.inputs, ctx.run.limits)
            cut_short(Planned(proposal), up_to, self.planner.registry)

        def show_in_state(proposal: Plan) -> None:
            update["plan"] = proposal

        cut_short(planned, up_to, self.planner.registry)  # a wrong `up_to` is refused before anyone is asked
        again = write_again if self.planner.role else None
        before = Before(earlier_turns=situation.past.names)

        def written() -> str:
            if planned.exchange.messages or not (given := ctx.run.journal.given_plan()):
                return "".join(planned.exchange.messages[-1:])
            return patch_text(Patch(add=given.subtasks, answer=given.answer), NO_TOOLS, situation.inputs, before)

        editing = Editing(self.planner.registry, situation.inputs, before, written)
        final = await reviewed(ctx, ("plan",), planned.plan, editing, check, again, show_in_state)
        exchange = replace(planned.exchange, was_edited=final is not planned.plan)
        return Planned(final.model_copy(update={"goal": planned.plan.goal}), exchange=exchange)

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


def _planned(written: Written[Any]) -> Planned:
    return Planned(written.value, exchange=written.exchange)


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
