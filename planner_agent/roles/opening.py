"""The planner's conversation as messages. The re-planner and the responder go on with the same one."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from langchain_core.messages import AIMessage, BaseMessage, HumanMessage, SystemMessage

from planner_agent import prompts
from planner_agent.limits import Limits
from planner_agent.plan.wire import ANSWER
from planner_agent.prompts import extras, planning
from planner_agent.prompts.evidence import block, blocks, shrunk
from planner_agent.roles.situation import Situation
from planner_agent.text import preview

_EARLIER_RESULTS = "Made in that turn, and usable by name"


@dataclass(frozen=True)
class Opening:
    tools: str
    instructions: str
    looks: bool = False
    """Whether the planner sees the results and writes the answer."""
    has_template: bool = False
    remembers: bool = False
    acts: bool = True
    """Whether any tool or worker may have effects."""

    def messages(
        self, situation: Situation, limits: Limits, scale: float, said: Sequence[str] = ()
    ) -> list[BaseMessage]:
        """Up to the goal, and then what has been `said`: the model's message first."""
        system = prompts.join(
            planning.planner(self.looks, self.has_template, self.acts),
            self.tools,
            extras.REMEMBER if self.remembers else None,
            self.instructions,
            situation.standing_orders,
        )
        earlier, results, shown = [], "", set[str]()
        for message in earlier_turns(situation, limits, scale):
            if message.type == "human":
                message, results = HumanMessage(prompts.join(results, message.text)), ""
            elif turn := situation.past.turns.get(message.id or ""):
                lines = "\n".join(situation.past.lines(message.id or ""))
                results = prompts.section(_EARLIER_RESULTS, block("names", shrunk(lines, scale)))
                shown.update(turn.effects if scale == 1 else ())
            earlier.append(message)
        inputs = blocks({name: preview(value, 1000) for name, value in situation.inputs.items()}, scale)
        other_effects = [effect for effect in situation.earlier_effects if effect.id not in shown]
        ask = prompts.join(
            results,
            prompts.section("Inputs, usable by name", inputs),
            replace(situation, earlier_effects=other_effects).earlier_effects_text(scale),
            situation.goal_text,
        )
        later = [HumanMessage(shrunk(text, scale, 500)) if n % 2 else AIMessage(text) for n, text in enumerate(said)]
        return [SystemMessage(system), *earlier, extras.with_attachments(ask, situation.attachments), *later]


def earlier_turns(situation: Situation, limits: Limits, scale: float) -> list[BaseMessage]:
    """The conversation, with each answer in the form in which the planner would have written it."""
    said = situation.conversation(limits, scale)
    return [AIMessage(f"{ANSWER} {each.text}", id=each.id) if each.type == "ai" else each for each in said]
