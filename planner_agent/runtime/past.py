"""The results of a thread's earlier turns, which a later plan may use by name.

A turn's are kept under the id of its answer, so they are gone once that message has left the state.
"""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from itertools import chain, count
from typing import Any, Self

from langchain_core.messages import BaseMessage
from langgraph.checkpoint.base import BaseCheckpointSaver

from planner_agent.concurrency.scope import Scope
from planner_agent.plan import Subtask
from planner_agent.plan.subtask import is_one_call
from planner_agent.storage.journal import Journal
from planner_agent.storage.records import PastTurn

_MOST_TURNS = 20


@dataclass(frozen=True)
class Past:
    saver: BaseCheckpointSaver[Any] | None = None
    thread: object = None
    turns: dict[str, PastTurn] = field(default_factory=dict)
    """By the id of the answer, the latest first."""

    @classmethod
    async def load(
        cls, scope: Scope, saver: BaseCheckpointSaver[Any], thread: object, messages: Sequence[BaseMessage], room: int
    ) -> Self:
        """The latest turns whose lines fit in `room` characters."""
        past = cls(saver, thread)
        answers = [message.id for message in reversed(messages) if message.type == "ai" and message.id]
        for id in answers[:_MOST_TURNS]:
            if turn := (await past._journal_of(scope, id)).past_turn():
                room -= sum(map(len, turn.lines.values()))
                if room < 0:
                    break
                past.turns[id] = turn
        return past

    @cached_property
    def names(self) -> dict[str, str]:
        """By the name that a plan may use, the address of the result. Of two with one name, the older gets a number."""
        own = {name for turn in self.turns.values() for name in turn.lines}
        names: dict[str, str] = {}
        for answer, turn in self.turns.items():
            for name in turn.lines:
                others = (other for n in count(1) if (other := f"{name}_{n}") not in own)
                names[next(each for each in chain([name], others) if each not in names)] = f"{name}@{answer}"
        return names

    def lines(self, answer: str) -> list[str]:
        """What the planner is shown of the turn with this answer."""
        turn, shown = self.turns.get(answer), {address: name for name, address in self.names.items()}
        return [f"{shown[f'{name}@{answer}']} = {line}" for name, line in turn.lines.items()] if turn else []

    def source_of(self, address: str) -> str | None:
        """The call that gave this result."""
        name, _, answer = address.rpartition("@")
        line = turn.lines.get(name) if (turn := self.turns.get(answer)) else None
        return line and line.partition(" -> ")[0]

    def tools_behind(self, subtasks: Iterable[Subtask]) -> list[str]:
        """The tools that these call, and those of the turns whose results they recall."""
        names: list[str] = []
        for subtask in subtasks:
            if subtask.tool and is_one_call(subtask):
                names.append(subtask.tool)
            elif subtask.recall and (turn := self.turns.get(subtask.recall.rpartition("@")[2])):
                names += turn.tools
        return list(dict.fromkeys(names))

    async def value(self, scope: Scope, address: str) -> Any:
        name, _, answer = address.rpartition("@")
        if turn := self.turns.get(answer):
            results = (await Journal.open(scope, self.saver, self.thread, turn.journal)).results()
            if name in results:
                return results[name]
        raise LookupError(
            f"The result {name or address!r} is from a turn that this thread does not have. Pass it in `inputs`."
        )

    async def save(self, scope: Scope, answer: str, journal: Journal, values: dict[str, Any], turn: PastTurn) -> None:
        await journal.save_results(scope, values)
        await (await self._journal_of(scope, answer)).save_past_turn(scope, turn)

    async def _journal_of(self, scope: Scope, answer: str) -> Journal:
        return await Journal.open(scope, self.saver, self.thread, f"turn {answer}")
