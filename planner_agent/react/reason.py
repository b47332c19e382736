"""The reason step: one model call, which chooses calls or ends the subtask. It also judges `assumes`."""

from dataclasses import dataclass, replace

from langchain_core.messages import BaseMessage, HumanMessage, SystemMessage
from langchain_core.tools import StructuredTool

from planner_agent import prompts
from planner_agent.models.faults import Refused
from planner_agent.models.model import Model, ModelCall
from planner_agent.models.reply import Reply
from planner_agent.prompts.attaching import with_media
from planner_agent.prompts.extras import with_attachments
from planner_agent.react.act import READ_MORE, has_reply
from planner_agent.react.early import early_starter
from planner_agent.react.fallback import best_protocol, step_down
from planner_agent.react.fitting import why_it_is_cut
from planner_agent.react.input import SubtaskInput
from planner_agent.react.loop import ReactLoop
from planner_agent.react.observe import is_last_chance, seeded_output
from planner_agent.react.protocols import PROTOCOLS
from planner_agent.react.protocols.base import MARKUP, Offer
from planner_agent.react.seeded import seeded_step
from planner_agent.react.steps import History, ReactStep, observed_in, steps_of
from planner_agent.react.tools import Tool, Toolbox
from planner_agent.react.transcript import CUT_MARK, few_shot, say, transcript
from planner_agent.runtime.run import CallContext
from planner_agent.text import describe_error, preview


def _read_more(source: str, start: int) -> None:
    """Read on in a text that was cut."""


_READ_MORE = Tool(StructuredTool.from_function(_read_more, name=READ_MORE))
_READ_MORE.alias = READ_MORE


async def reason(ctx: CallContext, loop: ReactLoop, input: SubtaskInput, history: History) -> ReactStep:
    """The next step."""
    if seeded := await seeded_step(ctx, loop, input, history):  # the planner has done the reasoning
        return seeded
    if loop.model is None:
        seen = observed_in(history)
        detail = f": {preview(seen[0].observation)}" if seen else "."
        return ReactStep(ending="failed", text=f"There is no model to go on with{detail}")
    if loop.policy and (chosen := await loop.policy(ctx, loop, input, history)):
        return chosen
    step = await _Prompting(ctx, loop, loop.model, input, history).next_step()
    if thought := _thought_in(step):
        ctx.emit_once(str(len(history)), "thought", text=preview(thought))
    return step


def _thought_in(step: ReactStep) -> str:
    """In a reply that could not be used, reasoning cannot be told from the rest. So all of it counts as a thought."""
    if not step.fault:
        return step.thought
    return step.text if step.thought in step.text else prompts.join(step.thought, step.text)


def report_contradiction(ctx: CallContext, contradicts: bool) -> bool:
    """For `ModelCall.before_saving`. A reply that contradicts the plan holds all effects from this moment.

    It is saved only as part of its subtask's result, so that no resumed run finds it with the gate open.
    """
    if contradicts:
        ctx.run.effects.raise_alarm(ctx.attempt)
    return not contradicts


def _role(input: SubtaskInput, history: History) -> str:
    if input.conversation is not None:
        return prompts.REACT
    if seeded_output(input, history):
        return prompts.VET
    return prompts.ASK if input.subtask.ask else prompts.WORKER


@dataclass
class _Prompting:
    ctx: CallContext
    loop: ReactLoop
    model: Model
    input: SubtaskInput
    history: History
    scale: float = 1
    """How far the last prompt had to be shrunk."""

    @property
    def _pinned_protocol(self) -> str | None:
        """The protocol that the user has chosen, if any. It is kept whatever the server says."""
        if self.loop.tools.built_in:
            return "native"
        return self.loop.tool_mode or self.model.hints.get("tool_mode")

    async def next_step(self) -> ReactStep:
        call, reply = await self._ask()
        step = self._read(reply)
        if self.input.subtask.ask and self.scale < 1 and (why := why_it_is_cut(self.input, self.scale)):
            return ReactStep(ending="failed", text=why)
        if self.ctx.early_reads:
            self.ctx.early_reads.keep_only(step.requests)
        tools_ignored = step.fault == MARKUP and any(earlier.fault == MARKUP for earlier in self.history)
        if call.tool_choice and step.ending == "result":
            step = replace(step, ending=None, fault=f"Call {call.tool_choice} first.")
            tools_ignored = not self.model.is_claude  # which cannot be forced while it thinks
        if tools_ignored and reply.form == "native":  # the server took the tools and dropped them
            self.model.lacks.add("native")
        return step

    async def _ask(self) -> tuple[ModelCall, Reply]:
        """Ask again without each feature that the server refuses."""
        shown = self.loop.tools
        if seeded_output(self.input, self.history):  # it only judges the reply
            shown = Toolbox()
        elif catalogue := self.loop.catalogue:
            shown = await catalogue.offer(self.ctx.scope, self.input, self.history)
        while True:
            call = self._call(shown)
            try:
                return call, await self.model.ask(self.ctx, (len(self.history),), call)
            except Refused as refusal:
                if not step_down(self.model, call, str(refusal), bool(self._pinned_protocol)):
                    raise

    def _call(self, shown: Toolbox) -> ModelCall:
        loop, input, history = self.loop, self.input, self.history
        name = self._pinned_protocol or best_protocol(self.model)
        protocol = PROTOCOLS[name]
        is_native = name == "native"
        is_subtask = input.conversation is None
        must_end = not loop.max_steps and is_last_chance(history, self.ctx.run.limits.max_steps)
        first_call = None
        if input.subtask.tool and not (history and history[0].message is None):  # which the plan or a person has made
            first_call = loop.tools.aliases.get(input.subtask.tool)
        must_call = None if history else first_call

        # A saved reply needs no prompt, and a resume goes over every step so far.
        whole = [] if has_reply(self.ctx, len(history)) else transcript(input, history, loop.tools, name, 1)
        # A tool that is added later would void the provider's cache, and Claude's thinking.
        may_be_cut = is_native and len(shown) > 0 and not self.model.hints.get("small")
        if may_be_cut or any(CUT_MARK in str(message.content) for message in whole):
            shown = Toolbox([*shown, _READ_MORE])
        offer = Offer(shown, must_call, must_end, reports=is_subtask, thinks=loop.thinks)
        options = protocol.options(offer)
        if loop.tools.built_in and not seeded_output(input, history):
            options["tools"] += loop.tools.built_in
        if "tool_choice" in self.model.lacks:
            options.pop("tool_choice", None)
        examples, example_turns = few_shot(loop.examples, name, loop.tools, loop.thinks)
        role = _role(input, history)
        system = prompts.join(role, loop.instructions, protocol.instructions(offer), examples)

        def prompt(scale: float) -> list[BaseMessage]:
            self.scale = scale
            messages = list(whole) if whole and scale == 1 else transcript(input, history, loop.tools, name, scale)
            if first_call:  # in every turn, so that the conversation only grows
                messages[0] = HumanMessage(f"{messages[0].text}\n\nBegin by calling {first_call}.")
            if seeded_output(input, history):
                say(messages, prompts.JUDGE)
            elif must_end:
                say(messages, prompts.CONCLUDE)
            if input.attachments:
                messages[0] = with_attachments(messages[0].text, input.attachments)
            return [
                SystemMessage(system),
                *example_turns,
                *with_media(messages, input.holders(observed_in(history)), scale),
            ]

        return ModelCall(
            "worker",
            prompt,
            form=name,
            call_listener=early_starter(self.ctx, loop.tools, input, history, offer) if is_native else None,
            cacheable=self._is_of_use,
            before_saving=lambda reply: report_contradiction(self.ctx, is_subtask and self._contradicts(reply)),
            **options,
        )

    def _is_of_use(self, reply: Reply) -> bool:
        step = self._read(reply)
        return not step.fault and step.ending != "failed"

    def _contradicts(self, reply: Reply) -> bool:
        # Most replies lack the word, which spares reading them twice.
        return "contradiction" in reply.text.lower() and self._read(reply).ending == "contradiction"

    def _read(self, reply: Reply) -> ReactStep:
        step = PROTOCOLS[reply.form].read(reply, self.loop.callable_tools, len(self.history))
        step = replace(step, form=reply.form)
        if step.ending == "result" and not seeded_output(self.input, self.history):
            try:
                self.input.typed(step.text, steps_of(self.history))
            except ValueError as error:
                return replace(step, ending=None, fault=f"The result does not fit the schema: {describe_error(error)}")
        return step
