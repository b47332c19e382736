"""The responder: from the results to the answer."""

import re
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

from langchain_core.messages import BaseMessage, SystemMessage

from planner_agent import prompts
from planner_agent.limits import Limits
from planner_agent.models.faults import Refused
from planner_agent.models.model import Listener, ModelCall
from planner_agent.models.reply import Reply
from planner_agent.plan import Plan
from planner_agent.plan.dag import ends_of
from planner_agent.plan.names import name_of
from planner_agent.plan.parsing import RESULT
from planner_agent.plan.subtask import is_one_call
from planner_agent.prompts.attaching import with_media
from planner_agent.prompts.briefing import Shown, show_results
from planner_agent.prompts.effects import SUPERSEDED, effects_text
from planner_agent.prompts.evidence import block, shrunk
from planner_agent.prompts.extras import with_attachments
from planner_agent.prompts.planning import AS_ONE_TASK
from planner_agent.results import SubtaskResult, has_acted, leaves
from planner_agent.roles.response_format import ResponseFormat
from planner_agent.roles.role import BoundRole
from planner_agent.roles.situation import Situation
from planner_agent.runtime.budget import Unfinishable
from planner_agent.runtime.run import CallContext
from planner_agent.storage.records import Key
from planner_agent.text import as_text, describe_error, is_long_table, preview

GAP = "GAP:"
"""Begins a reply that says what is missing, in place of an answer."""
# It may be in a fence or in bold. After other words it counts only before a call, since an answer may have such a line.
_GAP_MARK = re.compile(rf"\A(?:```\s*+)?\**+{GAP}|^{GAP}(?=\s*+\w++\()", re.M)


@dataclass
class Answer:
    text: str | None = None
    typed: Any = None
    flaw: str | None = None
    """Why it is not all that it should be."""
    gap: str | None = None
    """What the responder, if it was asked, says is missing. Its reply is then no answer."""


@dataclass(frozen=True)
class Responder:
    role: BoundRole
    format: ResponseFormat | None = None

    @property
    def is_plain(self) -> bool:
        """Whether an answer that someone else has written will do."""
        return not (self.role.customised or self.role.function or self.format)

    async def answer(
        self, ctx: CallContext, situation: Situation, place: Key, gap_rule: str, listener: Listener | None
    ) -> Answer:
        """`gap_rule` tells it what to reply if something is missing. It is empty where nothing more can run."""
        answer = Answer()  # filled in step by step, so that a limit reached half-way loses nothing
        try:
            if self.role.function:
                given = await self.role.call(ctx, place, situation.state)
                answer.text = None if given is None else as_text(given)
                answer.typed = self.format.validate(given) if self.format else None
            elif situation.status != "failed":
                if self.format:
                    await self._fill_type(answer, ctx, situation, place, self.format)
                if not (answer.text or answer.flaw):
                    await self._fill_text(answer, ctx, situation, place, gap_rule, listener)
        except (Unfinishable, Refused) as error:
            answer.flaw = f"The answer could not be written. {error}"
        return answer

    def prompt(self, situation: Situation, limits: Limits, gap_rule: str, scale: float) -> list[BaseMessage]:
        rules = f"{prompts.RESPONDER} {gap_rule}".strip()
        problems = [problem for revision in situation.revisions for problem in revision.problems]
        seen = [preview(problem.observation, 500) for problem in problems if problem.kind == "contradiction"]
        superseded = [effect for effect in situation.effects if effect.superseded]
        ask = prompts.join(
            block("draft", situation.direct_answer) if situation.direct_answer else None,
            shrunk(situation.legend, scale),
            _evidence(situation, scale).text,
            prompts.section("Seen on the way, and planned around", "\n".join(seen)),
            prompts.section(
                "Calls with effects that no result shows", effects_text(superseded, scale / 4, replies=True)
            ),
            notes_for(situation),
            situation.goal_text,
            situation.steers,
        )
        messages = [
            SystemMessage(prompts.join(rules, self.role.instructions, situation.standing_orders)),
            *situation.conversation(limits, scale / 2),
            with_attachments(ask, situation.attachments),
        ]
        return with_media(messages, situation.holders(), scale)

    def cut_results(self, situation: Situation, scale: float) -> set[str]:
        """The subtasks whose results the prompt does not show whole."""
        return set(_evidence(situation, scale).cut)

    def worker_answer(self, situation: Situation) -> str | None:
        """The text of a `final` subtask, where that can be the answer."""
        # A worker has heard neither the responder's own instructions nor the input's system messages.
        # Nor has it heard of anything that must be owned up to.
        remarks = [line for line in situation.reason.splitlines()[1:] if line != AS_ONE_TASK]
        is_plain = not (self.role.customised or situation.standing_orders or situation.steers or remarks)
        return _final_text(situation.plan, situation.results) if situation.status == "done" and is_plain else None

    async def _fill_type(
        self, answer: Answer, ctx: CallContext, situation: Situation, place: Key, format: ResponseFormat
    ) -> None:
        """Where a model has to write part of it, its JSON is the answer's text too."""
        filled = format.assemble(situation.plan, situation.results)
        if filled:
            with suppress(ValueError):  # enough where the other fields have defaults
                answer.typed = format.complete(filled)
        try:
            if format.left(filled) and self.role.model:
                prompt = _Prompt(self, situation, ctx.run.limits, gap_rule="")
                answer.typed = await format.write(ctx, self.role.model, place, prompt, filled, situation.results)
                answer.text = as_text(answer.typed)
                if not filled:  # what code has put in is whole
                    answer.flaw = partly_seen(situation, self.cut_results(situation, prompt.scale))
            else:
                answer.typed = format.complete(filled)
        except ValueError as error:
            answer.flaw = f"The answer does not fit response_format. {describe_error(error)}"

    async def _fill_text(
        self,
        answer: Answer,
        ctx: CallContext,
        situation: Situation,
        place: Key,
        gap_rule: str,
        listener: Listener | None,
    ) -> None:
        if final := self.worker_answer(situation):
            answer.text = final
            return
        if not self.role.model:
            return
        prompt = _Prompt(self, situation, ctx.run.limits, gap_rule)
        call = ModelCall("responder", prompt, listener=listener, cacheable=lambda reply: bool(reply.text))
        reply = await self.role.model.ask(ctx, place, call)
        written = answer_in(reply, reply.text)
        answer.text, answer.gap = written.text, _gap_in(reply.text) if gap_rule else None
        answer.flaw = written.flaw or partly_seen(situation, self.cut_results(situation, prompt.scale))


def answer_in(reply: Reply, text: str) -> Answer:
    if reply.refusal or not text:
        return Answer(flaw=f"The model wrote no answer. {reply.refusal or ''}".strip())
    return Answer(text, flaw="The answer was cut off at the model's limit on output." if reply.cut else None)


def _gap_in(text: str) -> str | None:
    found = _GAP_MARK.search(text)
    return text[found.end() :].strip("`* \n") if found else None


def may_become_a_gap(start: str) -> bool:
    """Whether a reply that begins so must be kept from the user for now."""
    return GAP.startswith(start.lstrip("`* \n")[: len(GAP)])


def notes_for(situation: Situation) -> str:
    """What the answer must own up to."""
    if situation.status != "done":
        return prompts.join(*situation.changes, prompts.section("Not finished", situation.reason))
    # Below the line that says that the plan was carried out. Superseded calls have a section of their own.
    notes = (line for line in situation.reason.splitlines()[1:] if not line.startswith((SUPERSEDED, AS_ONE_TASK)))
    return prompts.section("Also say", "\n".join([*situation.changes, *notes]))


def partly_seen(situation: Situation, cut: set[str]) -> str | None:
    """Why the answer may be incomplete. A result that a later subtask has used need not be seen again."""
    ends = [id for id in ends_of(situation.plan) if id in cut or is_long_table(situation.results[id].output)]
    if not ends:
        return None
    named = preview(", ".join(ends), 300)
    return f"The answer was written from only a part of these results, which did not fit: {named}."


@dataclass
class _Prompt:
    """Remembers how far it had to be shrunk."""

    responder: Responder
    situation: Situation
    limits: Limits
    gap_rule: str
    scale: float = 1

    def __call__(self, scale: float) -> list[BaseMessage]:
        self.scale = scale
        return self.responder.prompt(self.situation, self.limits, self.gap_rule, scale)


def _evidence(situation: Situation, scale: float) -> Shown:
    kept = {id for revision in situation.revisions for id in revision.patch.keep}
    results = dict(situation.results)
    for result in (results[id] for id in kept & results.keys()):
        if result.status == "failed" and result.output is not None and not result.children:  # it only looked so
            results[result.id] = result.model_copy(update={"status": "done", "error": None})
    return show_results(situation.plan, results, {each.id for each in situation.plan.subtasks}, scale, has_plan=False)


def _final_text(plan: Plan, results: dict[str, SubtaskResult]) -> str | None:
    """A final subtask speaks for the run only if no other result would go unsaid, and a worker wrote it."""
    ends = ends_of(plan)
    if len(ends) != 1 or not (last := plan[ends[0]]).final or is_one_call(last):
        return None
    result = results[last.id]
    return result.output if result.status == "done" and isinstance(result.output, str) else None


def _has_output(result: SubtaskResult) -> bool:
    return any(leaf.status == "done" and leaf.taken for leaf in leaves([result]))


def listing(plan: Plan, results: dict[str, SubtaskResult]) -> str:
    """The answer where no model writes one."""
    ends = [results[id] for id in ends_of(plan)]
    if ends and name_of(ends[-1].id) == RESULT and all(end.status == "done" for end in ends):  # what `return` gave
        return as_text(ends[-1].output)
    have_output = all(end.status == "done" and end.taken for end in ends)
    if len(ends) == 1 and have_output:
        return as_text(ends[0].output)
    # What a later line has used is only a step on the way, unless it acted.
    used = {name for each in plan.subtasks if _has_output(results[each.id]) for name in each.needs}
    telling = [results[each.id] for each in plan.subtasks if each.id not in used or has_acted(results[each.id])]
    shown = ends if have_output else telling
    return "\n".join(f"{result.id}: {preview(result.output)}" for result in shown if result.output is not None)
