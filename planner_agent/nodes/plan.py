"""The planning node."""

from dataclasses import dataclass, replace
from typing import Any, cast

from langchain_core.runnables import RunnableConfig

from planner_agent.errors import PlanError
from planner_agent.limits import Limits
from planner_agent.memory import Memory
from planner_agent.models.faults import Refused
from planner_agent.nodes.answering import Speaker, account
from planner_agent.nodes.drafting import Feedback, Rejected, reviewed
from planner_agent.nodes.planning import Draft, Planning
from planner_agent.nodes.roles import Player
from planner_agent.nodes.state import PlannerState
from planner_agent.nodes.turns import begin, leave, turn_of, updated
from planner_agent.plan import Plan
from planner_agent.results import RunStatus
from planner_agent.runtime import pregel
from planner_agent.runtime.budget import Unfinishable
from planner_agent.runtime.io import IO
from planner_agent.runtime.run import Paused
from planner_agent.scheduling.driver import Inbox
from planner_agent.scheduling.messages import Drafted, Halted, Planned
from planner_agent.scheduling.progress import Progress
from planner_agent.scheduling.team import Team

_NO_TOOL = "No tool was needed."


@dataclass(frozen=True)
class PlanNode:
    player: Player
    team: Team
    limits: Limits
    review: bool = False
    memory: Memory | None = None
    answers: bool = True
    """False where even a direct answer must pass through `respond`, to be given a type."""

    async def __call__(self, io: IO, config: RunnableConfig, state: PlannerState) -> dict[str, Any]:
        last = state.get("turn")
        update = {} if last and last.next == "plan" else begin(state, config)
        state = updated(state, update)
        turn = turn_of(state)
        site = await turn.enter(io, config, self.limits)
        if not site.run.journal.events:
            site.emit("run_started", goal=turn.goal)
        if self.memory and update:
            state["preferences"] = update["preferences"] = list(await self.memory.recall(site, turn.goal))
        progress, speaker = Progress.of(site.run, state["inputs"]), Speaker(site)
        planning = Planning(site, state, self.player, self.team, self.memory)

        async def end(answer: str, status: RunStatus, reason: str) -> dict[str, Any]:
            empty = Plan(goal=turn.goal)
            if status == "done" and not self.answers:
                return update | {
                    "plan": empty,
                    "answer": answer,
                    "status": status,
                    "reason": reason,
                    "turn": turn.then("respond"),
                }
            ended = await speaker.finish(leave(turn, empty, config), answer, status, reason)
            return update | ended | {"plan": empty, "messages": [*update.get("messages", []), *ended["messages"]]}

        try:
            planned = None if progress.machine.plans else await self._plan(planning, speaker, update)
        except Paused as paused:
            return update | account(site) | {"turn": await turn.pause(site, "plan", paused.questions)}
        except (PlanError, Unfinishable, Refused, Rejected) as error:
            if isinstance(error, PlanError) and (turn.given or self.player.function):
                raise
            return await end(_no_plan(error).partition("\nThe planner wrote:")[0], "failed", _no_plan(error))
        if isinstance(planned, str):
            return await end(planned, "done", _NO_TOOL)
        if isinstance(planned, Inbox):
            progress.draft = planned
            return update | {"plan": None, "turn": turn.then("schedule")}
        if planned:
            await progress.record(site, planned)
        return update | {"plan": progress.machine.plans[0], "turn": turn.then("schedule"), "earlier": None}

    async def _plan(self, planning: Planning, speaker: Speaker, update: dict[str, Any]) -> Planned | str | Inbox:
        """The plan, a direct answer, or the inbox into which the rest of the plan will come."""
        site, state = planning.site, planning.state
        journal, session = site.run.journal, pregel.configurable(site.config).get(pregel.SESSION)
        if earlier := cast(dict[str, Any], state).get("earlier"):
            planning.check(earlier.planned.plan)
            await site.run.ledger.inherit(site.io, earlier.effects)
            return cast(Planned, earlier.planned)
        first: Plan | str
        if turn_of(state).given:
            # While it is under review, the state may already show a later proposal.
            if self.review and ("given",) not in journal.records:
                await journal.put(site.io, ("given",), state["plan"])
            planning.check(first := cast(Plan, journal.records.get(("given",), state["plan"])))
        else:
            early = self.player.model and session and not (self.review or session.breakpoints)
            inbox = Inbox() if early else None
            draft = Draft(
                self.team, state["inputs"], self.limits.max_subtasks, speaker if self.answers else None, inbox
            )
            if inbox and session:
                lasting = replace(planning, site=replace(site, io=session.io.child()))
                return await _hand_over(site.io, lasting, draft, inbox)
            first = await planning.write(0, [], draft)
        if isinstance(first, str):
            return first
        return Planned(await self._review(planning, first, update) if self.review else first)

    async def _review(self, planning: Planning, plan: Plan, update: dict[str, Any]) -> Plan:
        async def again(round: int, feedback: Feedback) -> Plan:
            other = await planning.write(round, feedback)
            if isinstance(other, str):
                raise Rejected(f"A person rejected the plan, and the planner made no other: {other}")
            return other

        def show(proposal: Plan) -> None:
            update["plan"] = proposal

        final = await reviewed(planning.site, ("plan",), plan, planning.check, again if self.player else None, show)
        return final.model_copy(update={"goal": plan.goal})


async def _hand_over(io: IO, planning: Planning, draft: Draft, inbox: Inbox) -> Planned | str | Inbox:
    """Return at the first closed subtask. The stream outlives this node, and `schedule` takes the rest."""

    async def write() -> Any:
        try:
            plan = await planning.write(0, [], draft)
        except (PlanError, Unfinishable, Refused) as error:
            if not draft.sent:
                raise
            return Halted(_no_plan(error))
        return plan if isinstance(plan, str) else Planned(plan)

    inbox.expect(planning.site.io, write)
    await io.until(lambda: inbox.items, inbox)
    if isinstance(first := inbox.items[0], BaseException):
        raise first
    return inbox if isinstance(first, Drafted) else cast(Planned | str, first)


def _no_plan(error: Exception) -> str:
    return f"No valid plan was made. {error}" if isinstance(error, PlanError) else str(error)
