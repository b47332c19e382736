"""Our next message in the planner's conversation: what has happened since its last."""

from dataclasses import dataclass

from langchain_core.messages import BaseMessage, HumanMessage

from planner_agent import prompts
from planner_agent.facts import Exchange
from planner_agent.limits import Limits
from planner_agent.plan.subtask import is_one_call
from planner_agent.plan.writing import write_subtask
from planner_agent.prompts import planning
from planner_agent.prompts.attaching import with_media
from planner_agent.prompts.briefing import show_results
from planner_agent.prompts.effects import effects_text
from planner_agent.results import Effect, owner_of
from planner_agent.roles.opening import Opening
from planner_agent.roles.situation import Situation
from planner_agent.text import preview
from planner_agent.workers.registry import WorkerRegistry


@dataclass
class News:
    """A prompt, which remembers the message that it came to at the last scale."""

    opening: Opening
    registry: WorkerRegistry
    situation: Situation
    limits: Limits
    request: str
    """What follows the results."""
    share: float = 1
    """Of the room that results have."""
    lists_every_effect: bool = False
    scale: float = 1

    def __call__(self, scale: float) -> list[BaseMessage]:
        self.scale = scale
        *said, news = [*self.situation.said.messages, *self.exchange().messages]
        messages = [*self.opening.messages(self.situation, self.limits, scale, said), HumanMessage(news)]
        return with_media(messages, self.situation.holders(), scale)

    def exchange(self) -> Exchange:
        situation, said = self.situation, self.situation.said
        results = show_results(situation.plan, situation.results, set(situation.unseen), self.scale * self.share)
        edited = prompts.section(planning.EDITED, self._plan()) if said.messages and said.is_behind else None
        news = (
            prompts.join(edited, results.text, self._effects(results.cut), self.request) or "There are no new results."
        )
        # A plan that no model wrote takes the place of the model's first message.
        first = [] if said.messages else [f"{self._plan()}\nend"]
        return Exchange([*first, news], situation.finished, results.cut, len(situation.effects))

    def _plan(self) -> str:
        aliases = self.registry.all_tools.aliases
        return "\n".join(preview(write_subtask(subtask, aliases)) for subtask in self.situation.plan.subtasks)

    def _is_shown(self, effect: Effect, planned: set[str]) -> bool:
        """Whether a result shows it. A fan-out's does so item by item."""
        owner = owner_of(effect.subtask)
        return owner in planned and not (self.lists_every_effect and owner == effect.subtask)

    def _effects(self, cut: list[str]) -> str:
        situation = self.situation
        planned = {each.id for each in situation.plan.subtasks if is_one_call(each) and each.id in situation.finished}
        if self.lists_every_effect:  # except where a failure is set out item by item already
            planned = {id for id in planned if situation.results[id].status != "done" and id not in cut}
        effects = [
            effect
            for n, effect in enumerate(situation.effects)
            if effect.superseded
            or effect.outcome in ("in_doubt", "running")
            or (n >= situation.said.effects and not self._is_shown(effect, planned))
        ]
        title = "Calls with effects so far" if self.lists_every_effect else "Calls with effects that no result shows"
        return prompts.section(
            title, effects_text(effects, self.scale * self.share, replies=not self.lists_every_effect)
        )
