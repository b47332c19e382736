"""Asking a model for the lines of a plan or a patch, and following them as they stream."""

import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any, Generic, Protocol, TypeVar

from planner_agent import prompts
from planner_agent.errors import PlanError
from planner_agent.facts import Exchange
from planner_agent.models.model import Model, ModelCall
from planner_agent.models.reply import Reply
from planner_agent.plan import Patch, Plan, Subtask
from planner_agent.plan.lookahead import Lookahead
from planner_agent.plan.wire import Reader
from planner_agent.roles.repair import Feedback, Unusable, ask_until_usable
from planner_agent.runtime.run import CallContext
from planner_agent.storage.records import Key
from planner_agent.text import preview

T = TypeVar("T")
_TEMPLATE_LINE = re.compile(r"""^\W*answer\s*=[\s(fr]*["']""", re.M)


@dataclass(frozen=True)
class Written(Generic[T]):
    """What a role has come to, and what that has added to the conversation."""

    value: T
    exchange: Exchange


class Follower(Protocol):
    """Acts on a reply while it is written."""

    @property
    def has_started_work(self) -> bool:
        """If it has, the reply can no longer be taken for an answer."""

    def hear(self, reader: Reader, subtasks: Sequence[Subtask], answer: str | None) -> None:
        """More text has come, which has closed these subtasks. `answer` is all of one so far."""

    def hear_part(self, fan_out: Subtask) -> None:
        """The line being written is a fan-out over a list, which has these items so far."""

    def commit(self, written: Written[Any]) -> bool:
        """All lines are whole and valid, and only the template is left. Gives whether they will now be run."""

    def restart(self) -> None: ...


class NoValidLines(PlanError):
    """The model has tried, and its repairs have not helped."""

    replies: Sequence[str] = ()


class TemplateLost(Exception):
    """The reply broke off or went wrong in its template. Its lines are running already, so it is not asked again.

    Its text says what could not be read, and is empty where the provider failed.
    """


@dataclass
class Lines(Generic[T]):
    """One request for lines, with its repairs."""

    new_reader: Callable[[], Reader]
    build: Callable[[Reader], T]
    """Raises `PlanError` unless the lines are valid."""
    exchange: Callable[[], Exchange] = Exchange
    """As far as our own message, if the request has one."""
    follower: Follower | None = None

    def __post_init__(self) -> None:
        self._said: Feedback = []
        self._reader, self._lookahead = self.new_reader(), Lookahead()
        self._heard = self._fault = ""
        self._said_before = self._passed_on = 0
        self._is_at_template = self._is_committed = self._wants_report = False

    async def ask(self, ctx: CallContext, model: Model, place: Key, call: ModelCall, feedback: Feedback) -> Written[T]:
        """Raises `PlanError` in the end."""
        self._said = list(feedback)
        call = replace(call, listener=self if self.follower else None)
        try:
            return await ask_until_usable(ctx, model, place, call, self._read, self._complaint, self._said)
        except Unusable as last:
            problems = last.fault.problems if isinstance(last.fault, PlanError) else [str(last.fault)]
            problems = [*problems, f"The {call.role} wrote: {preview(last.reply.text)}"]
            if self._is_committed:
                raise TemplateLost(str(last.fault)) from None
            if last.reply.refusal:
                raise PlanError(*problems) from None
            error = NoValidLines(*problems)
            error.replies = [*self.sent_back, last.reply.text]
            raise error from None

    @property
    def sent_back(self) -> list[str]:
        """The replies that could not be used."""
        return [reply for reply, complaint in self._said if complaint.startswith(prompts.REPAIR[:20])]

    def read(self, reply: Reply) -> T:
        if reply.refusal:
            raise PlanError(f"The model refused: {reply.refusal}")
        reader = self.new_reader()
        reader.feed(reply.text)
        if reply.cut and not reader.ended:
            raise PlanError("The reply was cut off at the limit on output. Make it shorter.")
        reader.close()
        self._wants_report = reader.wants_report or reader.at_template
        return self._built(reader)

    def _built(self, reader: Reader) -> T:
        """An unclear name is asked about once. If the model stands by it, the plan's own line is meant."""
        if names := reader.unclear_names:
            doubt = (
                f"{', '.join(names)} is used above its line, and an earlier turn has that name too. Rename the new one."
            )
            if not any(doubt in complaint for _, complaint in self._said):
                raise PlanError(doubt)
        return self.build(reader)

    def are_lines(self, reader: Reader) -> bool:
        """Whether what has been read so far is surely no answer."""
        return True

    def answer_so_far(self, reader: Reader, heard: str) -> str | None:
        return reader.answer

    def _read(self, reply: Reply) -> Written[T]:
        return self._written(self.read(reply), reply.text)

    def _complaint(self, fault: Exception) -> str:
        self._fault = str(fault)
        return prompts.REPAIR.format(problems=fault)

    def _written(self, value: Any, text: str) -> Written[T]:
        exchange = self.exchange()
        messages = [*exchange.messages, *(message for pair in self._said for message in pair), text]
        return Written(value, replace(exchange, messages=messages, wants_report=self._wants_report))

    # As the listener of the model call.

    def feed(self, text: str) -> None:
        assert self.follower
        if self._is_at_template:
            return
        self._heard += text
        self._reader.feed(text)
        subtasks = self._reader.subtasks[self._passed_on :] if self.are_lines(self._reader) else []
        self._passed_on += len(subtasks)
        self.follower.hear(self._reader, subtasks, self.answer_so_far(self._reader, self._heard))
        if fan_out := self._fan_out_so_far():
            self.follower.hear_part(fan_out)
        self._is_at_template = self._reader.at_template
        if self._is_at_template and self._reader.subtasks and not self._reader.problems:
            try:
                value = self._built(self._reader)
            except PlanError:
                return  # the whole reply goes back
            # The template counts only once the reply has ended with it, so it is no part of what is committed.
            assert isinstance(value, Plan | Patch)
            start = _TEMPLATE_LINE.search(self._heard)
            lines = self._heard[: start.start() if start else None] + "end"
            self._wants_report, self._said_before = True, len(self._said)
            self._is_committed = self.follower.commit(self._written(value.model_copy(update={"answer": None}), lines))

    def _fan_out_so_far(self) -> Subtask | None:
        """None unless its list has a new item."""
        closed = self._lookahead.closed(self._heard)
        if closed is None:
            return None
        reader = self.new_reader()
        new = reader.feed(closed)[self._passed_on :]
        is_plain = self.are_lines(reader) and not (reader.problems or reader.changes_the_plan)
        return new[0] if len(new) == 1 and is_plain else None

    def restart(self) -> None:
        assert self.follower
        if self._is_committed:
            raise TemplateLost(self._fault if len(self._said) > self._said_before else "")
        self._reader, self._heard, self._is_at_template = self.new_reader(), "", False
        self._passed_on, self._lookahead = 0, Lookahead()
        self.follower.restart()
