"""The planner's part: from a goal to a valid plan, or to a direct answer."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, cast

from langchain_core.messages import AIMessage, BaseMessage, HumanMessage, SystemMessage

from planner_agent import prompts
from planner_agent.errors import PlanError, SetupError
from planner_agent.memory import Memory
from planner_agent.nodes import small
from planner_agent.nodes.answering import Speaker
from planner_agent.nodes.drafting import Feedback, compose
from planner_agent.nodes.roles import Player
from planner_agent.nodes.state import PlannerState
from planner_agent.nodes.turns import as_plan, attachments, conversation, goal_text, standing_orders
from planner_agent.plan import Plan
from planner_agent.plan.wire import ANSWER, Reader
from planner_agent.prompts import extras
from planner_agent.prompts.evidence import blocks
from planner_agent.runtime.run import Site
from planner_agent.scheduling.driver import Inbox
from planner_agent.scheduling.messages import Drafted
from planner_agent.scheduling.team import Team
from planner_agent.text import preview


class Draft:
    """Follows the planner's stream: posts each closed subtask, or speaks the words of a direct answer."""

    def __init__(
        self, team: Team, inputs: Mapping[str, Any], most: int, speaker: Speaker | None, inbox: Inbox | None
    ) -> None:
        self._team, self._inputs, self._most, self._speaker, self._inbox = team, inputs, most, speaker, inbox
        self._reader = team.reader(inputs)
        self.sent: set[str] = set()

    def feed(self, text: str) -> None:
        for subtask in self._reader.feed(text):
            clash = subtask.id in self.sent or subtask.id in self._inputs
            if clash or self._reader.problems or self._team.faults_in(subtask) or len(self.sent) >= self._most:
                self._inbox = None  # nothing more starts until the plan is whole
            if self._inbox:
                self.sent.add(subtask.id)
                self._inbox.post(Drafted(subtask))
        if self._speaker and self._reader.answer and not self.sent:
            self._speaker.say(self._reader.answer[len(self._speaker.said) :])

    def restart(self) -> None:
        self._reader = self._team.reader(self._inputs)
        if self._speaker:
            self._speaker.restart()
        if self.sent:
            self._inbox = None


@dataclass(frozen=True)
class Planning:
    """One turn's planning."""

    site: Site
    state: PlannerState
    player: Player
    team: Team
    memory: Memory | None

    def check(self, plan: Plan) -> None:
        if not plan.subtasks:
            raise PlanError("The plan has no subtasks.")
        self.team.check(plan, self.state["inputs"], self.site.run.limits)

    async def write(self, round: int, feedback: Feedback, draft: Draft | None = None) -> Plan | str:
        site, state, goal = self.site, self.state, self.state["goal"] or ""
        if self.player.function:
            messages = [*state["messages"], *(HumanMessage(fault) for _, fault in feedback)]
            given = await self.player.call(site, (round,), {**state, "plan": None, "messages": messages})
            if not isinstance(given, str):
                self.check(given := as_plan(given).model_copy(update={"goal": goal}))
            return cast(Plan | str, given)
        if not (model := self.player.model):
            raise SetupError('This agent has no model to plan with. Give it one, or invoke it with {"plan": ...}.')

        def build(reader: Reader) -> tuple[Plan | str, list[str]]:
            if reader.answer is not None and not (draft and draft.sent):
                return reader.answer.strip(), reader.remember
            self.check(plan := Plan(goal=goal, subtasks=reader.subtasks))
            return plan, reader.remember

        team, inputs = self.team, state["inputs"]
        grammar = small.grammar(team, state) if model.hints.get("small") else None
        written, quotes = await compose(
            site, model, "planner", (round,), self._prompt, feedback, team, inputs, build, draft, grammar
        )
        if self.memory and quotes and ("learned", round) not in site.run.journal.records:
            await self.memory.learn(site, goal, quotes)
            await site.run.journal.put(site.io, ("learned", round), True)  # a reviewer may resume as another user
        return written

    def _prompt(self, scale: float) -> list[BaseMessage]:
        state = self.state
        system = prompts.join(
            prompts.PLANNER,
            self.team.description,
            extras.REMEMBER if self.memory else None,
            self.player.instructions,
            standing_orders(state),
        )
        said = conversation(state, self.site.run.limits, scale)
        past = [AIMessage(f"{ANSWER} {m.text}") if m.type == "ai" else m for m in said]
        if self.player.model and self.player.model.hints.get("small"):
            return small.planner_prompt(self.team, state, self.player, past)
        inputs = blocks({name: preview(value, 1000) for name, value in state["inputs"].items()}, scale)
        ask = prompts.join(prompts.section("Inputs, usable like ids", inputs), goal_text(state))
        return [SystemMessage(system), *past, extras.with_attachments(ask, attachments(state))]
