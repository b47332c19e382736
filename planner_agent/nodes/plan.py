"""The planning node."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any, cast

from langchain_core.messages import AIMessage, BaseMessage, HumanMessage, SystemMessage
from langchain_core.runnables import RunnableConfig

from planner_agent import prompts
from planner_agent.errors import PlanError, SetupError
from planner_agent.limits import Limits
from planner_agent.models.faults import Refused
from planner_agent.nodes.answering import Speaker, account
from planner_agent.nodes.drafting import Feedback, Rejected, compose, reviewed
from planner_agent.nodes.roles import Player
from planner_agent.nodes.state import PlannerState
from planner_agent.nodes.turns import as_plan, begin, conversation, leave, standing_orders
from planner_agent.plan import Plan
from planner_agent.plan.wire import ANSWER, Reader
from planner_agent.prompts.evidence import blocks
from planner_agent.results import RunStatus
from planner_agent.runtime import pregel
from planner_agent.runtime.budget import Unfinishable
from planner_agent.runtime.io import IO
from planner_agent.runtime.run import Paused, Site
from planner_agent.runtime.turn import Turn
from planner_agent.scheduling.driver import Inbox
from planner_agent.scheduling.messages import Drafted, Halted, Planned
from planner_agent.scheduling.progress import Progress
from planner_agent.scheduling.team import Team
from planner_agent.text import as_text, preview


class _Draft:
    """Follows the planner's stream: passes on each closed subtask, or the words of a direct answer."""

    def __init__(
        self, new_reader: Callable[[], Reader], team: Team, most: int, speaker: Speaker, inbox: Inbox | None
    ) -> None:
        self._new_reader, self._team, self._most, self._speaker, self._inbox = (
            new_reader,
            team,
            most,
            speaker,
            inbox,
        )
        self._reader = new_reader()
        self.sent: set[str] = set()

    def feed(self, text: str) -> None:
        for subtask in self._reader.feed(text):
            # After the first fault, nothing more starts until the plan is whole.
            if self._reader.problems or subtask.id in self.sent or self._team.faults_in(subtask):
                self._inbox = None
            if self._inbox and len(self.sent) < self._most and subtask.id not in self._reader.inputs:
                self.sent.add(subtask.id)
                self._inbox.post(Drafted(subtask))
        if self._reader.answer and not self.sent:
            self._speaker.say(self._reader.answer[len(self._speaker.said) :])

    def restart(self) -> None:
        self._reader = self._new_reader()
        self._speaker.restart()
        if self.sent:
            self._inbox = None


class Planner:
    def __init__(self, player: Player, team: Team, limits: Limits, review: bool) -> None:
        self._player, self._team, self._limits, self._review = player, team, limits, review
        self._system = prompts.join(prompts.PLANNER, team.describe(), player.instructions)

    async def __call__(self, io: IO, config: RunnableConfig, state: PlannerState) -> dict[str, Any]:
        last = state.get("turn")
        update = {} if last and last.next == "plan" else begin(state, config)
        messages = [*state.get("messages", []), *update.get("messages", [])]
        state = cast(PlannerState, {"inputs": {}, **state, **update, "messages": messages})
        turn = cast(Turn, state["turn"])
        site = await turn.enter(io, config, self._limits)
        if not site.run.journal.events:
            site.emit("run_started", goal=turn.goal)
        progress, speaker = Progress.of(site.run, state["inputs"]), Speaker(site)

        async def end(answer: str, status: RunStatus, reason: str) -> dict[str, Any]:
            empty = Plan(goal=turn.goal)
            ended = await speaker.finish(leave(turn, empty, config), answer, status, reason)
            return (
                update
                | ended
                | {"plan": empty, "messages": [*update.get("messages", []), *ended["messages"]]}
            )

        try:
            planned = None if progress.machine.plans else await self._settle(site, state, speaker, update)
        except Paused as paused:
            return update | account(site) | {"turn": await turn.pause(site, "plan", paused.questions)}
        except (PlanError, Unfinishable, Refused, Rejected) as error:
            if isinstance(error, PlanError) and (turn.given or self._player.function):
                raise
            return await end(_no_plan(error).partition("\nThe planner wrote:")[0], "failed", _no_plan(error))
        if isinstance(planned, str):
            return await end(planned, "done", "No tool was needed.")
        if isinstance(planned, Inbox):
            progress.draft = planned
            return update | {"plan": None, "turn": turn.then("schedule")}
        if planned:
            await progress.record(site, planned)
        return update | {"plan": progress.machine.plans[0], "turn": turn.then("schedule"), "earlier": None}

    async def _settle(
        self, site: Site, state: PlannerState, speaker: Speaker, update: dict[str, Any]
    ) -> Planned | str | Inbox:
        """The plan, a direct answer, or the inbox into which the rest of the plan will come."""
        turn = cast(Turn, state["turn"])

        def check(plan: Plan) -> None:
            if not plan.subtasks:
                raise PlanError("The plan has no subtasks.")
            self._team.check(plan, state["inputs"], self._limits)

        if earlier := cast(dict[str, Any], state).get("earlier"):
            check(earlier.planned.plan)
            await site.run.ledger.inherit(site.io, earlier.effects)
            return cast(Planned, earlier.planned)
        session = site.config.get("configurable", {}).get(pregel.SESSION)
        if turn.given:
            # While it is under review, the state may already show a later proposal.
            if self._review and ("given",) not in site.run.journal.records:
                await site.run.journal.put(site.io, ("given",), state["plan"])
            first: Plan | str = cast(Plan, site.run.journal.records.get(("given",), state["plan"]))
            check(cast(Plan, first))
        elif self._player.model and session and not (self._review or session.breakpoints):
            return await self._hand_over(replace(site, io=session.io.child()), site.io, state, speaker, check)
        else:
            first = await self._write(site, state, 0, [], check, self._draft(state, speaker, None))
        if isinstance(first, str) or not self._review:
            return first if isinstance(first, str) else Planned(first)

        async def again(round: int, feedback: Feedback) -> Plan:
            plan = await self._write(site, state, round, feedback, check, None)
            if isinstance(plan, str):
                raise Rejected(f"A person rejected the plan, and the planner made no other: {plan}")
            return plan

        def show(plan: Plan) -> None:
            update["plan"] = plan

        plan = await reviewed(site, ("plan",), first, check, again if self._player else None, show)
        return Planned(plan.model_copy(update={"goal": turn.goal}))

    async def _hand_over(
        self, site: Site, io: IO, state: PlannerState, speaker: Speaker, check: Callable[[Plan], None]
    ) -> Planned | str | Inbox:
        """Return at the first closed subtask. The stream outlives this node, and `schedule` takes the rest."""
        inbox = Inbox()
        draft = self._draft(state, speaker, inbox)

        async def write() -> Any:
            try:
                plan = await self._write(site, state, 0, [], check, draft)
            except (PlanError, Unfinishable, Refused) as error:
                if not draft.sent:
                    raise
                return Halted(_no_plan(error))
            return plan if isinstance(plan, str) else Planned(plan)

        inbox.expect(site.io, write)
        await io.until(lambda: inbox.items, inbox)
        if isinstance(first := inbox.items[0], BaseException):
            raise first
        return inbox if isinstance(first, Drafted) else cast(Planned | str, first)

    def _draft(self, state: PlannerState, speaker: Speaker, inbox: Inbox | None) -> _Draft:
        def new_reader() -> Reader:
            return Reader(self._team.all_tools.signatures, state["inputs"])

        return _Draft(new_reader, self._team, self._limits.max_subtasks, speaker, inbox)

    async def _write(
        self,
        site: Site,
        state: PlannerState,
        round: int,
        feedback: Feedback,
        check: Callable[[Plan], None],
        draft: _Draft | None,
    ) -> Plan | str:
        turn, player = cast(Turn, state["turn"]), self._player
        if player.function:
            said = [HumanMessage(fault) for _, fault in feedback]
            given = await player.call(
                site, (round,), {**state, "plan": None, "messages": [*state["messages"], *said]}
            )
            if not isinstance(given, str):
                check(given := as_plan(given).model_copy(update={"goal": turn.goal}))
            return cast(Plan | str, given)
        if not player.model:
            raise SetupError(
                'This agent has no model to plan with. Give it one, or invoke it with {"plan": ...}.'
            )

        def prompt(scale: float) -> list[BaseMessage]:
            past = conversation(state["messages"], turn, scale)
            inputs = blocks(
                {name: preview(as_text(value), 1000) for name, value in state["inputs"].items()}, scale
            )
            ask = prompts.join(
                prompts.section("Inputs, usable like ids", inputs),
                f"Today is {turn.today}. Goal: {turn.goal}",
            )
            return [
                SystemMessage(prompts.join(self._system, standing_orders(state["messages"]))),
                *(AIMessage(f"{ANSWER} {m.text}") if m.type == "ai" else m for m in past),
                HumanMessage(ask),
            ]

        def build(reader: Reader) -> Plan | str:
            if reader.answer is not None and not (draft and draft.sent):
                return reader.answer.strip()
            check(plan := Plan(goal=turn.goal, subtasks=reader.subtasks))
            return plan

        inputs = state["inputs"]
        return await compose(
            site, player.model, "planner", (round,), prompt, feedback, self._team, inputs, build, draft
        )


def _no_plan(error: Exception) -> str:
    return f"No valid plan was made. {error}" if isinstance(error, PlanError) else str(error)
