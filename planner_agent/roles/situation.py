"""What a role may know of the turn."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from langchain_core.messages import AIMessage, BaseMessage, HumanMessage

from planner_agent import prompts
from planner_agent.conversation import Conversation
from planner_agent.limits import MAX_MEDIA, Limits
from planner_agent.media import MARK, Found
from planner_agent.plan import Plan
from planner_agent.plan.names import Before
from planner_agent.prompts import extras, steering
from planner_agent.prompts.effects import EARLIER_TURNS, effects_text
from planner_agent.results import Effect, Problem, Revision, RunStatus, SubtaskResult, steers_in
from planner_agent.runtime.budget import estimate_tokens
from planner_agent.runtime.past import Past
from planner_agent.text import jsonable, media_in, preview

_LATESTS_SHARE = 0.6
_WORKERS_SHARE = 1 / 8  # of `max_history_tokens`


@dataclass(frozen=True)
class Situation:
    goal: str
    today: str
    messages: Sequence[BaseMessage]
    history: int
    """How many of the messages came before the turn's own."""
    inputs: dict[str, Any]
    preferences: list[str]
    plan: Plan
    results: dict[str, SubtaskResult]
    revisions: list[Revision]
    problems: list[Problem]
    effects: list[Effect]
    earlier_effects: list[Effect]
    """Those of the thread's earlier turns."""
    earlier_steers: list[str]
    """Those of the thread's last turn, if it did not end."""
    status: RunStatus | None
    reason: str
    direct_answer: str
    """What the planner answered by itself, where that must still be given a type."""
    state: Mapping[str, Any]
    """The graph's whole state, for a role that is a function."""
    past: Past
    said: Conversation
    finished: dict[str, str]
    """By subtask, the key of its finished attempt."""
    changes: list[str]
    """What people have done to calls, which the plan does not show."""
    legend: str
    """What the plan's tools say of their replies, once it has run."""

    def before(self, is_repair: bool = False) -> Before:
        statuses = {id: result.status for id, result in self.results.items()}
        return Before(self.plan, statuses, self.past.names, is_repair)

    @property
    def unseen(self) -> list[str]:
        """The subtasks that have finished since the planner last saw results."""
        return [id for id, key in self.finished.items() if self.said.shown.get(id) != key]

    @property
    def is_planned_by_model(self) -> bool:
        """False while the plan is one that a person, a function or a file gave."""
        return bool(self.said.messages)

    @property
    def steers(self) -> str:
        """What a person has told this run so far, as a section of a prompt."""
        return steers_text(self.revisions)

    @property
    def goal_text(self) -> str:
        return extras.goal_text(self.goal, self.today, self.preferences)

    def earlier_effects_text(self, scale: float) -> str:
        return prompts.join(
            prompts.section(EARLIER_TURNS, effects_text(self.earlier_effects, scale / 4, replies=True)),
            prompts.section(steering.SAID_EARLIER, "\n".join(self.earlier_steers)),
        )

    def earlier_words(self, limits: Limits, is_the_data: bool = False) -> str:
        """The end of the conversation, for a worker. Where that is all its data, it gets as much as the planner."""
        said = self.conversation(limits, 1 if is_the_data else _WORKERS_SHARE)
        return "\n".join(f"{'User' if each.type == 'human' else 'Assistant'}: {each.text}" for each in said)

    def media_for(self, text: str) -> list[dict[str, Any]]:
        """The last images and files that a text marks."""
        return [media.block for media in media_in(self.holders(), MARK.findall(text)[-MAX_MEDIA:]).values()]

    def holders(self) -> Iterator[Any]:
        """The values that may hold the images and files which a role's prompt marks."""
        yield from (message.content for message in reversed(self.messages))
        yield from (result.output for result in self.results.values())
        yield self.inputs
        yield from (step.observation for result in self.results.values() for step in result.evidence)
        yield from (effect.observation for effect in self.effects)

    @property
    def attachments(self) -> list[dict[str, Any]]:
        """The images and files in the message that holds the goal."""
        asked = self.messages[self.history : self.history + 1]
        blocks = [block for message in asked if isinstance(message.content, list) for block in message.content]
        return [block for block in blocks if isinstance(block, dict) and block.get("type") != "text"]

    @property
    def standing_orders(self) -> str:
        """System messages in the input."""
        orders = (str(message.text) for message in self.messages if message.type == "system")
        return "\n\n".join(dict.fromkeys(orders))

    def conversation(self, limits: Limits, scale: float) -> list[BaseMessage]:
        """What user and assistant said before this turn: the most recent that fits, as plain text."""
        room = int(limits.max_history_tokens * scale)
        kept: list[BaseMessage] = []
        for message in reversed(self.messages[: self.history]):
            marks = _marks_in(message) if message.type == "human" else ""
            if message.type in ("human", "ai") and (message.text or marks):
                # A long one leaves room for what led to it. The latest is often what the goal is about.
                is_whole = not kept and estimate_tokens(message.text) <= room * _LATESTS_SHARE
                text = preview(str(message.text), len(message.text) if is_whole else max(room, 200))
                text = prompts.join(text, marks) if marks else text
                room -= estimate_tokens(text)
                if room < 0:
                    break
                kept.append(HumanMessage(text) if message.type == "human" else AIMessage(text, id=message.id))
        while kept and kept[-1].type != "human":  # providers want the user to speak first
            kept.pop()
        return kept[::-1]


def steers_text(revisions: Sequence[Revision]) -> str:
    return prompts.section(steering.SAID, "\n".join(steers_in(revisions)))


def _marks_in(message: BaseMessage) -> str:
    found: Found = {}
    if isinstance(message.content, list):
        jsonable(message.content, found)
    return " ".join(found)
