"""The act step: the calls of one step, checked, approved and made side by side."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

from langchain_core.messages import HumanMessage

from planner_agent.concurrency.scope import Stopped
from planner_agent.limits import MAX_CALLS_A_TURN
from planner_agent.media import MARK, unmarked
from planner_agent.plan.dag import unknown
from planner_agent.plan.subtask import is_one_call
from planner_agent.prompts.evidence import OBSERVATION_CHARS
from planner_agent.react.approval import Reviewed, review_calls
from planner_agent.react.input import SubtaskInput
from planner_agent.react.loop import ReactLoop
from planner_agent.react.steps import History, ReactStep, ToolRequest, observed_in
from planner_agent.react.tools import Tool, Toolbox
from planner_agent.react.transcript import observations
from planner_agent.results import Call, Step
from planner_agent.runtime.cache import CacheEntry, read_entry
from planner_agent.runtime.calls import perform, record_read
from planner_agent.runtime.early_reads import EarlyRead
from planner_agent.runtime.effects import EffectRequest, Parked
from planner_agent.runtime.run import CallContext, Paused
from planner_agent.storage.codec import digest
from planner_agent.text import arguments_text, media_in, preview

READ_MORE = "read_more"
_UNMADE = Step(observation="Not completed, because another call contradicted the plan.", outcome="error")
_NOT_REVIEWED = "A person reviewed the plan, and it does not let this subtask make other calls with effects."
_ONLY_READS = "This subtask only reads. If it cannot be done without an effect, reply FAILED, and say which."
_REFUSED_BACK_THEN = "You have made this exact call already, so it was not repeated."


async def act(ctx: CallContext, loop: ReactLoop, input: SubtaskInput, history: History) -> ReactStep:
    """The last step of the history, with the outcomes of its calls."""
    step = history[-1]
    if loop.approvals.names and loop.approvals not in ctx.own_approvers:
        ctx = replace(ctx, own_approvers=(*ctx.own_approvers, loop.approvals))
    acting = _Acting(input, history, loop.callable_tools)
    by_model = step.message is not None
    asked = await ctx.run.hooks.review(ctx, acting.number, step, acting.tools) if ctx.run.hooks else step.requests
    requests = [checked(request, n, acting.tools, input, by_model, history) for n, request in enumerate(asked)]
    reviewed = [Reviewed(request) for request in requests]
    if ctx.approvers:
        reviewed = await review_calls(
            ctx, acting.number, requests, ctx.run.state.shown_with(tool_state(input, history))
        )
    first, *rest = await acting.make_all(ctx, reviewed)
    return replace(step, observed=[first.model_copy(update={"thought": step.thought}), *rest])


def has_reply(ctx: CallContext, step: int) -> bool:
    """Whether the journal holds the model's reply for this step of the attempt."""
    return ctx.run.journal.reply(f"worker:{ctx.subtask}", (ctx.attempt, step)) is not None


def tool_state(input: SubtaskInput, history: History, beside: Sequence[ToolRequest] = ()) -> dict[str, Any]:
    """What a tool sees as the graph's state. `calls` are those that succeeded, then those `beside` it in its step."""
    made = [seen.call for seen in observed_in(history) if seen.call and seen.outcome == "ok"]
    return {
        "messages": input.conversation or [HumanMessage(input.subtask.task)],
        "goal": input.goal,
        "subtask": input.subtask,
        "inputs": input.values,
        "calls": made + [Call(name=request.name, args=request.args) for request in beside],
    }


def checked(
    request: ToolRequest, n: int, tools: Toolbox, input: SubtaskInput, by_model: bool, history: History
) -> ToolRequest:
    """A step's nth request under the tool's own name, with references filled in, or with the fault that it has."""
    if request.fault or request.name == READ_MORE:
        return request
    tool = tools.get(request.name)
    if tool is None:
        return replace(request, fault=f"That is an {unknown(request.name, tools.signatures, 'tool')}")
    args = request.args
    if by_model:
        args = {key: _referent(value, input) for key, value in tool.with_real_names(args).items()}
        if found := media_in(input.holders(observed_in(history)), MARK.findall(str(request.args))):
            args = unmarked(args, found)
    fault = tool.fault_in(args)
    if n >= MAX_CALLS_A_TURN:
        fault = f"Only {MAX_CALLS_A_TURN} calls are made in one turn."
    elif tool.effects and input.may_only_judge and by_model:
        fault = _NOT_REVIEWED
    elif tool.effects and by_model and _is_planned_read(input, tools):
        fault = _ONLY_READS
    return ToolRequest(request.id, tool.name, args, fault)


def _is_planned_read(input: SubtaskInput, tools: Toolbox) -> bool:
    """Such a line waits for no check, and its worker does not know which effects the other lines have."""
    planned = tools.get(input.subtask.tool or "")
    return is_one_call(input.subtask) and planned is not None and not planned.effects


def _referent(value: Any, input: SubtaskInput) -> Any:
    """A model passes an object that it cannot write out as {"$ref": "its id"}."""
    name = value.get("$ref") if isinstance(value, dict) and len(value) == 1 else None
    return input.values.get(name, value) if isinstance(name, str) else value


@dataclass(frozen=True)
class _Acting:
    input: SubtaskInput
    history: History
    tools: Toolbox

    @property
    def number(self) -> int:
        """Of the step that is carried out."""
        return len(self.history) - 1

    async def make_all(self, ctx: CallContext, reviewed: list[Reviewed]) -> list[Step]:
        """Raises `Paused` or `Parked`, once every call that can end has ended, if one could not."""
        # Calls that use one exclusive resource keep their order; all others have a lane each.
        lanes: dict[object, list[int]] = {}
        for n, each in enumerate(reviewed):
            tool = self.tools.get(each.request.name)
            lanes.setdefault(tool.slots if tool and tool.stateful else n, []).append(n)
        inner = replace(ctx, scope=ctx.scope.child(), outer=ctx.outer or ctx.scope)
        outcomes: dict[int, Step] = {}
        halts: list[Paused | Parked] = []

        async def run_lane(numbers: list[int]) -> None:
            try:
                for n in numbers:
                    outcomes[n] = await self._make(inner, n, reviewed[n])
                    if outcomes[n].outcome == "contradiction":
                        inner.scope.stop()  # or a sibling would wait at the gate that this has just shut
            except (Paused, Parked) as halt:
                halts.append(halt)
            except Stopped:
                ctx.scope.check()  # only a stop from outside goes further

        await inner.scope.gather(*(partial(run_lane, numbers) for numbers in lanes.values()))
        if halts and not any(seen.outcome == "contradiction" for seen in outcomes.values()):
            questions = [question for halt in halts if isinstance(halt, Paused) for question in halt.questions]
            raise Paused(*questions) if questions else halts[0]
        return [outcomes.get(n) or _answering(each.request, _UNMADE) for n, each in enumerate(reviewed)]

    def _was_passed_over(self, ctx: CallContext, n: int) -> bool:
        """Whether the model has already answered this step without the call having been made.

        Journal format 1 refused repeated calls without a record. A resumed run must not make them after all.
        """
        journal = ctx.run.journal
        if not (journal.resumed and has_reply(ctx, self.number + 1)):
            return False
        return journal.call((ctx.attempt, self.number, n, 0)) is None

    async def _make(self, ctx: CallContext, n: int, reviewed: Reviewed) -> Step:
        """The outcome of the step's nth request."""
        request = reviewed.request
        tool, began = self.tools.get(request.name), ctx.run.clock
        early = ctx.early_reads.started.pop(n, None) if ctx.early_reads else None
        about = {"tool": request.name, "args": arguments_text(request.args)}

        def on_start() -> None:
            nonlocal began
            began = ctx.run.clock
            ctx.emit("tool_started", **about)

        if request.name == READ_MORE:
            seen = _answering(request, self._read_more(request.args))
        elif request.fault or tool is None:
            fault = request.fault or f"There is no tool {request.name!r}."
            seen = _answering(request, Step(observation=fault, outcome="error"))
        elif reviewed.answer:
            seen = _answering(request, reviewed.answer)
            if ctx.run.hooks:
                seen = ctx.run.hooks.screened(ctx, seen)
        elif tool.effects and self._was_passed_over(ctx, n):
            seen = _answering(request, Step(observation=_REFUSED_BACK_THEN, outcome="error"))
        elif early and (outcome := await self._take_over(ctx, n, early, on_start)):
            seen, began = outcome, early.began
        else:
            seen = await self._call_tool(ctx, n, tool, reviewed, on_start)
        if seen.update and not seen.reused:
            await ctx.run.state.apply(
                ctx.scope, (ctx.attempt, self.number, n), seen.update, f"The tool {request.name!r}"
            )
        if tool and tool.tool.return_direct and seen.outcome == "ok":
            seen = seen.model_copy(update={"direct": True})
        ended = {"seconds": ctx.run.clock - began, "outcome": seen.outcome, "observation": preview(seen.observation)}
        ctx.emit_once(f"{self.number}.{n}", "tool_ended", **about, **ended, **_marks(reviewed, seen))
        return seen

    async def _take_over(self, ctx: CallContext, n: int, early: EarlyRead, on_start: Callable[[], None]) -> Step | None:
        """The outcome of a read that is already under way. None if it has to be made again."""
        on_start()
        if seen := await early.outcome(ctx.scope):
            await record_read(ctx, (ctx.attempt, self.number, n, 0), seen)
        return seen

    async def _call_tool(
        self, ctx: CallContext, n: int, tool: Tool, reviewed: Reviewed, on_start: Callable[[], None]
    ) -> Step:
        request = reviewed.request
        entry = await self._cache_entry(ctx, tool, request)
        if entry and (cached := await entry.get()):
            return _answering(request, cached)
        hooks, state = ctx.run.hooks, {}
        if tool.reads_state or hooks:
            state = ctx.run.state.shown_with(tool_state(self.input, self.history, self.history[-1].requests[:n]))
        invocation = tool.invocation(request.args, request.id, state, ctx.run.limits.tool_timeout, on_start)
        # One of our own agents gates and records each of its calls itself.
        call = Call(name=tool.name, args=request.args, effects=tool.effects and not tool.is_agent)
        effect = None
        if call.effects:
            identity = ctx.run.effects.identities.of(tool.name, tool.validated(request.args))
            effect = EffectRequest(call, identity, self.number, reviewed.decision)
        make = partial(perform, ctx, (self.number, n), call, request=effect)
        seen = await (hooks.call_tool(ctx, tool, request, state, invocation, make) if hooks else make(invocation))
        if tool.is_agent:
            seen = seen.model_copy(update={"call": call.model_copy(update={"effects": tool.effects})})
        if entry and seen.outcome == "ok":
            await entry.set(seen)
        return seen

    async def _cache_entry(self, ctx: CallContext, tool: Tool, request: ToolRequest) -> CacheEntry | None:
        if not tool.identity or ctx.run.hooks or ctx.run.effects.any_begun:  # an effect may change what is read
            return None
        entry = await read_entry(ctx, tool.identity, request.args)
        earlier = (seen.call for seen in observed_in(self.history) if seen.call and seen.call.name == tool.name)
        if entry and any(digest(call.args) == digest(request.args) for call in earlier):
            return None  # a worker that asks again wants to see what has changed
        return entry

    def _read_more(self, args: dict[str, Any]) -> Step:
        sources = self.input.sources | observations(self.history)
        source, start = str(args.get("source")), args.get("start", 0)
        if source not in sources or not isinstance(start, int):
            return Step(observation=f"Give a whole number and one of: {', '.join(sources)}"[:1000], outcome="error")
        text, end = sources[source], start + OBSERVATION_CHARS - 200
        more = f"\n[More from start={end}]" if end < len(text) else ""
        return Step(observation=text[start:end] + more)


def _marks(reviewed: Reviewed, seen: Step) -> dict[str, Any]:
    """For a call's event: how it came about, where it was not simply asked for and made."""
    marks: dict[str, Any] = {}
    if seen.reused:
        marks["reused"] = True
    if asked := reviewed.asked:
        marks["edited_from"] = f"{asked.name}({arguments_text(asked.args)})"
    if reviewed.answer and reviewed.answer.outcome == "ok":
        marks["answered"] = True
    return marks


def _answering(request: ToolRequest, outcome: Step) -> Step:
    """The outcome as the answer to a request for which no call was made."""
    return outcome.model_copy(update={"call": Call(name=request.name, args=request.args)})
