"""The ReAct loop. `reason`, `act` and `observe` are the nodes of `react_graph`; `run` steps through them itself."""

from collections.abc import Sequence
from copy import copy
from dataclasses import replace

from langchain_core.messages import BaseMessage, SystemMessage
from langchain_core.tools import StructuredTool

from planner_agent import prompts
from planner_agent.errors import SetupError
from planner_agent.examples import Examples
from planner_agent.models.faults import Refused
from planner_agent.models.model import Ask, Model
from planner_agent.models.reply import Reply
from planner_agent.plan.refs import resolve
from planner_agent.prompts.extras import with_attachments
from planner_agent.react.acting import READ_MORE, Acting
from planner_agent.react.approval import Approvals, InterruptOn
from planner_agent.react.catalogue import LONG, Catalogue
from planner_agent.react.fallback import best_form, step_down
from planner_agent.react.forms import FORMS, MARKUP, Offer, ToolMode
from planner_agent.react.job import Job, Move, Request
from planner_agent.react.observing import conclusion, is_last_chance, seeded_output, steps_of
from planner_agent.react.small import glance
from planner_agent.react.tools import Tool, Toolbox
from planner_agent.react.transcript import CUT_MARK, few_shot, say, transcript
from planner_agent.results import SubtaskResult
from planner_agent.runtime.run import Site
from planner_agent.text import as_text, describe_error, preview


def _read_more(source: str, start: int) -> None:
    """Read on in a text that was cut."""


_READ_MORE = Tool(StructuredTool.from_function(_read_more, name=READ_MORE))
_READ_MORE.alias = READ_MORE


class React:
    def __init__(
        self,
        model: Model | None,
        tools: Toolbox,
        instructions: str = "",
        interrupt_on: InterruptOn | None = None,
        tool_mode: ToolMode | None = None,
        *,
        examples: Examples = (),
        thinks: bool = True,
        max_steps: int | None = None,
    ) -> None:
        """`max_steps` is a limit of its own, at which it gives up without being told to conclude."""
        if tool_mode not in (None, *FORMS):
            raise SetupError(f"tool_mode must be one of {', '.join(FORMS)}, not {tool_mode!r}.")
        self.model, self.tools, self.instructions = model, tools, instructions
        self.approvals = Approvals(interrupt_on)
        self.examples, self.thinks, self.max_steps = examples, thinks, max_steps
        self._pinned = tool_mode or (model.hints.get("tool_mode") if model else None)
        self._catalogue = Catalogue(tools) if len(tools) > LONG else None
        self._callable = self._catalogue.tools if self._catalogue else tools

    def within(self, instructions: str, interrupt_on: InterruptOn) -> "React":
        """This loop as a worker of an agent."""
        loop = copy(self)
        loop.instructions = prompts.join(instructions, self.instructions)
        loop.approvals = Approvals(interrupt_on)
        return loop

    async def run(self, site: Site, job: Job, moves: list[Move]) -> SubtaskResult:
        """`moves` is filled as the loop goes, so that the caller has the steps however it ends."""
        moves += self.opening(job)
        while True:
            if moves and moves[-1].requests and not moves[-1].steps:
                moves[-1] = await self.act(site, job, moves)
            if result := self.observe(site, job, moves):
                return result
            moves.append(await self.reason(site, job, moves))

    def opening(self, job: Job) -> list[Move]:
        """The moves that are given: steps to go on from, or the seeded call."""
        subtask = job.subtask
        if job.steps:
            return [
                Move(s.thought, [Request("given", s.call.name, s.call.args)], steps=[s]) if s.call else Move(s.thought)
                for s in job.steps
            ]
        if subtask.tool is None or subtask.args is None:
            return []
        try:
            args, fault = resolve(subtask.args, job.values, as_text), None
        except (LookupError, TypeError) as error:
            args, fault = {}, f"A reference in the arguments does not fit its value: {describe_error(error)}"
        return [Move(requests=[Request("seeded", subtask.tool, args, fault)])]

    async def reason(self, site: Site, job: Job, moves: Sequence[Move]) -> Move:
        """One model call. It also judges `assumes`, so checking costs no call of its own."""
        model = self.model
        if model is None:
            seen = next((f": {preview(step.observation)}" for move in moves for step in move.steps), ".")
            return Move(ending="failed", text=f"There is no model to go on with{seen}")
        shown = await self._catalogue.offer(site.io, job, moves) if self._catalogue else self.tools
        if model.hints.get("small") and (glanced := await glance(site, model, job, moves)):
            return glanced
        while True:
            ask = self._ask(site, job, moves, model, shown)
            try:
                reply = await model.ask(site, (len(moves),), ask)
                break
            except Refused as refusal:
                if not step_down(model, ask, str(refusal), bool(self._pinned)):
                    raise
        move = self._read(job, reply, moves)
        ignored = move.fault == MARKUP and any(earlier.fault == MARKUP for earlier in moves)
        if ask.tool_choice and move.ending == "result":
            move = replace(move, ending=None, fault=f"Call {ask.tool_choice} first.")
            ignored = True
        if ignored and reply.form == "native":  # the server took the tools and dropped them
            model.lacks.add("native")
        if move.thought:
            site.emit_once(str(len(moves)), "thought", text=preview(move.thought))
        return move

    async def act(self, site: Site, job: Job, moves: Sequence[Move]) -> Move:
        return replace(moves[-1], steps=await Acting(site, job, moves, self._callable, self.approvals).run())

    def observe(self, site: Site, job: Job, moves: Sequence[Move]) -> SubtaskResult | None:
        """The result, if the loop is over."""
        return conclusion(job, moves, self.max_steps or site.run.limits.max_steps)

    def _ask(self, site: Site, job: Job, moves: Sequence[Move], model: Model, shown: Toolbox) -> Ask:
        name = self._pinned or best_form(model)
        form, alone = FORMS[name], job.conversation is not None
        must_end = not self.max_steps and is_last_chance(moves, site.run.limits.max_steps)
        first = None if moves or not job.subtask.tool else self.tools.aliases.get(job.subtask.tool)
        whole = transcript(job, moves, self.tools, name, 1)
        was_cut = any(CUT_MARK in str(message.content) for message in whole)
        offer = Offer(Toolbox([*shown, _READ_MORE]) if was_cut else shown, first, must_end, not alone, self.thinks)
        options = form.options(offer)
        if "tool_choice" in model.lacks:
            options.pop("tool_choice", None)
        told, played = few_shot(self.examples, name, self.tools, self.thinks)
        system = prompts.join(
            prompts.REACT if alone else prompts.WORKER, self.instructions, form.instructions(offer), told
        )

        def prompt(scale: float) -> list[BaseMessage]:
            messages = list(whole) if scale == 1 else transcript(job, moves, self.tools, name, scale)
            if first:
                say(messages, f"Begin by calling {first}.")
            elif seeded_output(job, moves):
                say(messages, prompts.JUDGE)
            elif must_end:
                say(messages, prompts.CONCLUDE)
            if job.attachments:
                messages[0] = with_attachments(messages[0].text, job.attachments)
            return [SystemMessage(system), *played, *messages]

        def ending(reply: Reply) -> str | None:
            move = self._read(job, reply, moves)
            return "failed" if move.fault else move.ending

        return Ask(
            "worker",
            prompt,
            form=name,
            sound=lambda reply: ending(reply) != "failed",
            alarming=lambda reply: (
                not alone and "contradiction" in reply.text.lower() and ending(reply) == "contradiction"
            ),
            **options,
        )

    def _read(self, job: Job, reply: Reply, moves: Sequence[Move]) -> Move:
        move = replace(FORMS[reply.form].read(reply, self._callable, len(moves)), form=reply.form)
        if move.ending == "result" and not seeded_output(job, moves):
            try:
                job.typed(move.text, steps_of(moves))
            except ValueError as error:
                return replace(move, ending=None, fault=f"The result does not fit the schema: {describe_error(error)}")
        return move
