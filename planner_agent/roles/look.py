"""The planner looks at the results, and in that one call either answers or writes more lines."""

import re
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
from planner_agent.roles.responder import GAP, Answer, answer_in, notes_for, partly_seen
from planner_agent.roles.role import BoundRole
from planner_agent.roles.situation import Situation
from planner_agent.runtime.run import CallContext
from planner_agent.storage.records import Key
from planner_agent.workers.registry import WorkerRegistry

_PLAN_ENDS = re.compile(r"^\W*(?:(?:end|report)\W*\Z|answer\s*=\s*\(?\s*f?[\"'])", re.M)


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
                raise PlanError(planning.ANSWER_NOW)
            patch = reader.patch
            if not patch and patch.answer is None:
                raise PlanError("It holds neither a line nor an answer. Begin an answer with `answer:`.")
            self.check(patch, situation, ctx.run.limits)
            return patch

        request = prompts.join(
            notes_for(situation),
            prompts.section(planning.MISSING, gap),
            None if may_go_on else planning.ANSWER_NOW,
            self.own_instructions,
        )
        news = News(self.opening, self.registry, situation, ctx.run.limits, request)
        before = situation.before()
        lines = _LinesOrAnswer(lambda: self.registry.reader(situation.inputs, before), build, news.exchange, draft)
        written = await lines.ask(ctx, self.role.model, place, ModelCall("responder", news), feedback)
        if isinstance(answer := written.value, Answer) and not answer.flaw:
            still_cut = situation.said.cut - set(situation.unseen)
            answer.flaw = partly_seen(situation, {*still_cut, *written.exchange.cut})
        return written


class _LinesOrAnswer(Lines[Patch | Answer]):
    def read(self, reply: Reply) -> Patch | Answer:
        """An answer need not be marked, so a reply is lines only if it ends as they do, or begins with a call."""
        reader = self.new_reader()
        reader.feed(f"{reply.text}\n")
        if reader.answer is not None:
            return answer_in(reply, reader.answer.strip())
        if _PLAN_ENDS.search(reply.text) or reader.begins_with_a_call:
            return super().read(reply)
        return answer_in(reply, reply.text)

    def answer_so_far(self, reader: Reader, heard: str) -> str | None:
        if not reader.is_prose:
            return reader.answer
        text = split_thinking(heard)[1].lstrip()
        return None if text.startswith(GAP) else text
