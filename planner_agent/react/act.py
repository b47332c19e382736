"""The act step: the calls of one step, checked, approved and made side by side."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

from langchain_core.messages import HumanMessage

from planner_agent.concurrency.scope import Stopped
from planner_agent.limits import MAX_CALLS_A_TURN
from planner_agent.plan.dag import unknown
from planner_agent.prompts.evidence import OBSERVATION_CHARS
from planner_agent.react.input import SubtaskInput
from planner_agent.react.loop import ReactLoop
from planner_agent.react.steps import History, ReactStep, ToolRequest, observed_in
from planner_agent.react.tools import Tool, Toolbox
from planner_agent.react.transcript import observations
from planner_agent.results import Call, Step
from planner_agent.runtime.cache import CacheEntry, cache_entry
from planner_agent.runtime.calls import perform
from planner_agent.runtime.effects import Parked
from planner_agent.runtime.run import CallContext, Paused
from planner_agent.storage.codec import digest
from planner_agent.text import arguments_text, preview

REPEAT = "You have made this exact call already, so it was not repeated. Use its result, or try something else."
READ_MORE = "read_more"
_UNMADE = Step(observation="Not completed, because another call contradicted the plan.", outcome="error")

Reviewed = list[tuple[ToolRequest, Step | None]]
"""Each request as it stands after approval, with the person's own answer if it is not to be made."""


async def act(ctx: CallContext, loop: ReactLoop, input: SubtaskInput, history: History) -> ReactStep:
    """The last step of the history, with the outcomes of its calls."""
    step = history[-1]
    acting = _Acting(input, history, loop.callable_tools)
    requests = [acting.checked(request, step.requests[:n]) for n, request in enumerate(step.requests)]
    reviewed: Reviewed = [(request, None) for request in requests]
    if loop.approvals.rules:
        reviewed = loop.approvals.review(ctx, acting.number, requests, tool_state(input, history))
    first, *rest = await acting.make_all(ctx, reviewed)
    return replace(step, observed=[first.model_copy(update={"thought": step.thought}), *rest])


def is_refused_repeat(step: Step) -> bool:
    return isinstance(step.observation, str) and step.observation == REPEAT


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


@dataclass(frozen=True)
class _Acting:
    input: SubtaskInput
    history: History
    tools: Toolbox

    @property
    def number(self) -> int:
        """Of the step that is carried out."""
        return len(self.history) - 1

    def checked(self, request: ToolRequest, before: Sequence[ToolRequest]) -> ToolRequest:
        """The request under the tool's own name, with references filled in, or with the fault that it has."""
        if request.fault or request.name == READ_MORE:
            return request
        tool = self.tools.get(request.name)
        if tool is None:
            return replace(request, fault=f"That is an {unknown(request.name, self.tools.signatures, 'tool')}")
        args = request.args
        if self.history[-1].message:  # a model wrote them
            args = {key: self._referent(value) for key, value in args.items()}
        fault = tool.fault_in(args)
        if len(before) >= MAX_CALLS_A_TURN:
            fault = f"Only {MAX_CALLS_A_TURN} calls are made in one turn."
        elif self._is_repeat(tool, args, [other.args for other in before if other.name == request.name]):
            fault = REPEAT
        return ToolRequest(request.id, tool.name, args, fault)

    async def make_all(self, ctx: CallContext, reviewed: Reviewed) -> list[Step]:
        """Raises `Paused` or `Parked`, once every call that can end has ended, if one could not."""
        # Calls to a stateful tool keep their order; all others have a lane each.
        lanes: dict[object, list[int]] = {}
        for n, (request, _) in enumerate(reviewed):
            tool = self.tools.get(request.name)
            lanes.setdefault(tool if tool and tool.stateful else n, []).append(n)
        inner = replace(ctx, scope=ctx.scope.child(), outer=ctx.outer or ctx.scope)
        outcomes: dict[int, Step] = {}
        halts: list[Paused | Parked] = []

        async def run_lane(numbers: list[int]) -> None:
            try:
                for n in numbers:
                    outcomes[n] = await self._make(inner, n, *reviewed[n])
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
        return [outcomes.get(n) or _answering(request, _UNMADE) for n, (request, _) in enumerate(reviewed)]

    def _referent(self, value: Any) -> Any:
        """A model passes an object that it cannot write out as {"$ref": "its id"}."""
        name = value.get("$ref") if isinstance(value, dict) and len(value) == 1 else None
        return self.input.values.get(name, value) if isinstance(name, str) else value

    def _is_repeat(self, tool: Tool, args: dict[str, Any], beside: list[dict[str, Any]]) -> bool:
        earlier = [seen for seen in observed_in(self.history) if seen.call and not is_refused_repeat(seen)]
        if tool.stateful:  # it may rightly get the same call again, unless that has stopped changing anything
            earlier = earlier[-2:]
        earlier = [seen for seen in earlier if seen.call and seen.call.name == tool.name]
        if not earlier and not (beside and tool.effects):
            return False
        name = digest(args)
        same = [seen for seen in earlier if seen.call and digest(seen.call.args) == name]
        made = name in map(digest, beside) or any(seen.outcome == "ok" or tool.is_agent for seen in same)
        if made and tool.effects and not tool.stateful:
            return True
        return len(same) >= 2 and digest(same[-1].observation) == digest(same[-2].observation)

    async def _make(self, ctx: CallContext, n: int, request: ToolRequest, answer: Step | None) -> Step:
        """The outcome of the step's nth request."""
        tool, began = self.tools.get(request.name), ctx.run.clock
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
        elif answer:
            seen = _answering(request, answer)
        else:
            seen = await self._call_tool(ctx, n, tool, request, on_start)
        ended = {"seconds": ctx.run.clock - began, "outcome": seen.outcome, "observation": preview(seen.observation)}
        ctx.emit_once(f"{self.number}.{n}", "tool_ended", **about, **ended)
        return seen

    async def _call_tool(
        self, ctx: CallContext, n: int, tool: Tool, request: ToolRequest, on_start: Callable[[], None]
    ) -> Step:
        entry = self._cache_entry(ctx, tool, request)
        if entry and (cached := await entry.get()):
            return _answering(request, cached)
        state = tool_state(self.input, self.history, self.history[-1].requests[:n]) if tool.reads_state else {}
        invocation = tool.invocation(request.args, request.id, state, ctx.run.limits.tool_timeout, on_start)
        # One of our own agents gates and records each of its calls itself.
        call = Call(name=tool.name, args=request.args, effects=tool.effects and not tool.is_agent)
        seen = await perform(ctx, (self.number, n), call, invocation)
        if tool.is_agent:
            seen = seen.model_copy(update={"call": call.model_copy(update={"effects": tool.effects})})
        if entry and seen.outcome == "ok":
            await entry.set(seen)
        return seen

    def _cache_entry(self, ctx: CallContext, tool: Tool, request: ToolRequest) -> CacheEntry | None:
        if not tool.identity or ctx.run.effects.any_begun:  # an effect may have changed what is read
            return None
        entry = cache_entry(ctx, tool.identity, request.args)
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


def _answering(request: ToolRequest, outcome: Step) -> Step:
    """The outcome as the answer to a request for which no call was made."""
    return outcome.model_copy(update={"call": Call(name=request.name, args=request.args)})
