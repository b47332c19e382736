"""The planner looks at the results, and in that one call either answers or writes more lines."""

import re
from collections.abc import Sequence
from dataclasses import dataclass

from planner_agent import prompts
from planner_agent.errors import PlanError
from planner_agent.limits import Limits
from planner_agent.models.model import ModelCall
from planner_agent.models.reply import Reply, split_thinking
from planner_agent.plan import Patch
from planner_agent.plan.wire import Reader
from planner_agent.prompts import planning
from planner_agent.roles.lines import Follower, Lines, Written
from planner_agent.roles.news import News
from planner_agent.roles.opening import Opening
from planner_agent.roles.repair import Feedback
from planner_agent.roles.responder import Answer, answer_in, notes_for, partly_seen
from planner_agent.roles.role import BoundRole
from planner_agent.roles.situation import Situation
from planner_agent.roles.unrun import check_template, effects_meant_in
from planner_agent.runtime.run import CallContext
from planner_agent.storage.records import Key
from planner_agent.workers.registry import WorkerRegistry

_PLAN_ENDS = re.compile(r"^\W*(?:(?:end|report)\W*(?:#.*\s*)?\Z|answer\s*=\s*\(?\s*f?[\"'])", re.M)


@dataclass(frozen=True)
class Look:
    role: BoundRole
    registry: WorkerRegistry
    opening: Opening
    own_instructions: str = ""
    """Those of the responder that the opening lacks."""

    def check(self, patch: Patch, situation: Situation, limits: Limits) -> None:
        self.registry.check(situation.plan.apply(patch), situation.inputs, limits, situation.results)

    async def ask(
        self,
        ctx: CallContext,
        situation: Situation,
        place: Key,
        may_go_on: bool,
        feedback: Feedback,
        draft: Follower | None,
        gap: str = "",
    ) -> Written[Patch | Answer]:
        """Raises `PlanError` if it writes only lines that cannot be used."""
        assert self.role.model

        def build(reader: Reader) -> Patch | Answer:
            if not may_go_on:
                raise PlanError(planning.NO_MORE_LINES)
            patch = reader.patch
            if not patch and patch.answer is None:
                raise PlanError("It holds neither a line nor an answer. Begin an answer with `answer:`.")
            check_template(reader, lines.sent_back, self.registry, situation.effects)
            self.check(patch, situation, ctx.run.limits)
            return patch

        knows_the_style = self.opening.acts or any(planning.STYLE in each for each in situation.said.messages)
        request = prompts.join(
            situation.steers,
            notes_for(situation),
            prompts.section(planning.NOT_RUN, situation.said.fault),
            prompts.section(planning.MISSING, gap),
            None if may_go_on else planning.ANSWER_NOW,
            None if knows_the_style else planning.STYLE,
            self.own_instructions,
        )
        news = News(self.opening, self.registry, situation, ctx.run.limits, request)
        before = situation.before()
        lines: _LinesOrAnswer = _LinesOrAnswer(
            lambda: self.registry.reader(situation.inputs, before), build, news.exchange, draft
        )
        written = await lines.ask(ctx, self.role.model, place, ModelCall("responder", news), feedback)
        if isinstance(answer := written.value, Answer) and not answer.flaw:
            # Earlier messages are cut too where the conversation has had to shrink.
            earlier = situation.said.cut if news.scale == 1 else situation.said.shown.keys()
            cut = {*(id for id in earlier if id not in situation.unseen), *written.exchange.cut}
            answer.flaw = self._never_called([*lines.sent_back, situation.said.fault]) or partly_seen(situation, cut)
        return written

    def _never_called(self, sent_back: Sequence[str]) -> str | None:
        """An answer that follows lines which could not be run may claim their work."""
        names = effects_meant_in(sent_back, self.registry)
        return f"The last lines, which were to call {', '.join(names)}, could not be run." if names else None


class _LinesOrAnswer(Lines[Patch | Answer]):
    """An answer need not be marked as one, so only its end, or a call in it, shows a reply to be lines."""

    def read(self, reply: Reply) -> Patch | Answer:
        reader = self.new_reader()
        reader.feed(f"{reply.text}\n\n")
        if reader.answer is not None:
            return answer_in(reply, reader.answer.strip())
        if _PLAN_ENDS.search(reply.text) or (reader.has_calls and (reader.ended or not reader.is_prose)):
            return super().read(reply)
        if reader.has_calls:
            raise PlanError(
                "If these are lines to run, write them alone. If this is the answer, begin it with `answer:`."
            )
        return answer_in(reply, reply.text)

    def are_lines(self, reader: Reader) -> bool:
        return reader.has_calls and not reader.is_prose

    def answer_so_far(self, reader: Reader, heard: str) -> str | None:
        """Of an answer that is not marked, only the first line, since lines of a plan may follow it."""
        if not reader.is_prose:
            return reader.answer
        return split_thinking(heard)[1].lstrip().partition("\n")[0]
