"""Asking a person before a tool is called."""

from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, Literal

from langchain_core.messages import ToolCall
from langchain_core.messages.tool import tool_call
from langgraph.prebuilt import ToolRuntime
from langgraph.prebuilt.tool_node import ToolCallRequest

from planner_agent.errors import SetupError
from planner_agent.plan.dag import unknown
from planner_agent.react.steps import ToolRequest
from planner_agent.react.tools import Tool
from planner_agent.results import Step
from planner_agent.runtime.review import decide, rejection_text
from planner_agent.runtime.run import CallContext, Review
from planner_agent.storage.codec import digest
from planner_agent.text import arguments_text, call_text, jsonable, preview

InterruptOn = Mapping[str, bool | Mapping[str, Any]]
_DECISIONS = ["approve", "edit", "reject", "respond"]
_IN_DOUBT, _ALREADY_CALLED = "In an earlier turn,", "This subtask has already called"
WARNINGS = (_IN_DOUBT, _ALREADY_CALLED)
"""How the lines begin that we add to a call's description."""


@dataclass(frozen=True)
class Reach:
    """The tools that an agent or a worker can call, by name, those of the agents inside it included."""

    guarded: frozenset[str] = frozenset()
    unguarded: frozenset[str] = frozenset()
    """Those that a foreign graph calls without asking anyone, where we cannot step in."""

    @classmethod
    def of_tools(cls, tools: Iterable[Tool]) -> "Reach":
        reach = cls()
        for tool in tools:
            marks = tool.tool.metadata or {}  # `as_tool` lists what its agent can call
            guarded = frozenset([tool.name, *marks.get("guarded_tools", ())])
            reach |= cls(guarded, frozenset(marks.get("unguarded_tools", ())))
        return reach

    def __or__(self, other: "Reach") -> "Reach":
        return Reach(self.guarded | other.guarded, self.unguarded | other.unguarded)


class Approvals:
    """One `interrupt_on`."""

    def __init__(self, interrupt_on: InterruptOn | None = None, reach: Reach | None = None) -> None:
        """Raises `SetupError` unless every rule can be enforced on the tools in `reach`."""
        reach = reach or Reach()
        self._rules: dict[str, Mapping[str, Any]] = {}
        for name, rule in (interrupt_on or {}).items():
            if name not in reach.guarded | reach.unguarded:  # a misspelt name would let the call through unasked
                raise SetupError(f"interrupt_on names an {unknown(name, sorted(reach.guarded), 'tool')}")
            if rule is False:
                continue
            if name in reach.unguarded:
                raise SetupError(
                    f"interrupt_on names {name!r}, but a worker's own graph can call it without asking. Add it to that "
                    "graph's HumanInTheLoopMiddleware, or use Worker(tools=[...]) or `react_graph` in its place."
                )
            self._rules[name] = {"allowed_decisions": _DECISIONS} if rule is True else rule
            allowed = self._rules[name].get("allowed_decisions")
            if not allowed or set(allowed) - set(_DECISIONS):
                raise SetupError(f"interrupt_on[{name!r}] needs `allowed_decisions` from {_DECISIONS}.")

    @property
    def names(self) -> Collection[str]:
        return self._rules.keys()

    async def review(self, ctx: CallContext, call: ToolCall, state: Mapping[str, Any]) -> Review | None:
        name, args = call["name"], call["args"]
        rule = self._rules.get(name)
        if rule is None or ("when" in rule and not rule["when"](_as_request(ctx, call, dict(state)))):
            return None
        text = rule.get("description")
        if callable(text):
            text = text(call, state, ctx.runtime)
        text = text or f"Tool execution requires approval: {name}({arguments_text(args)})"
        for doubt in ctx.run.effects.in_doubt_from_earlier_turns():
            if doubt.call.name == name:
                text += f"\n{_IN_DOUBT} {name}({arguments_text(doubt.call.args)}) may already have taken effect."
        text += _what_it_follows(ctx, name, args)
        action = {"name": name, "args": jsonable(args), "description": text}
        return Review(action, {"action_name": name, "allowed_decisions": list(rule["allowed_decisions"])})


def _what_it_follows(ctx: CallContext, name: str, args: dict[str, Any]) -> str:
    """In work that runs again, a rejection undoes no earlier call, and an edit makes another beside it."""
    made = [call for call in ctx.run.effects.made_before(ctx.caller) if call.name == name]
    if not made:
        return ""
    wanted = digest(args)
    if same := next((call for call in made if digest(call.args) == wanted), None):
        return (
            f"\n{_ALREADY_CALLED} {call_text(same)}. "
            "If you approve, that is not repeated unless `redo` or `repeat` has asked for it."
        )
    return f"\n{_ALREADY_CALLED} {preview(', '.join(map(call_text, made)), 600)}."


@dataclass(frozen=True)
class Reviewed:
    """A request as it stands after approval."""

    request: ToolRequest
    decision: Literal["approve", "edit"] | None = None
    answer: Step | None = None
    """The person's own, if the call is not to be made."""
    asked: ToolRequest | None = None
    """The request before the person edited it."""


async def review_calls(
    ctx: CallContext, step: int, requests: Sequence[ToolRequest], state: Mapping[str, Any]
) -> list[Reviewed]:
    """Put the calls that need it to a person, in one question. Raises `Paused` until they have decided."""
    reviewed = [Reviewed(request) for request in requests]
    asked = {n: review for n, request in enumerate(requests) if (review := await _review(ctx, request, state))}
    if not asked:
        return reviewed
    actions, configs = [review.action for review in asked.values()], [review.config for review in asked.values()]
    about = [(requests[n].name, requests[n].args) for n in asked]
    decisions = decide(ctx, ("approval", step), actions, configs, about)
    for (n, review), decision in zip(asked.items(), decisions, strict=True):
        reviewed[n] = _decided(requests[n], review.action["args"], decision)
    return reviewed


async def _review(ctx: CallContext, request: ToolRequest, state: Mapping[str, Any]) -> Review | None:
    """The first rule that applies counts."""
    if request.fault:
        return None
    call = tool_call(name=request.name, args=request.args, id=request.id)
    for approver in ctx.approvers:
        if request.name in approver.names and (review := await approver.review(ctx, call, state)):
            return review
    return None


def _decided(request: ToolRequest, shown: dict[str, Any], decision: dict[str, Any]) -> Reviewed:
    if decision["type"] == "approve":
        return Reviewed(request, "approve")
    if decision["type"] == "edit":
        edited = decision["edited_action"]
        # An object was shown as its description; left alone, it is still the object.
        args = {
            key: request.args[key] if key in shown and shown[key] == value else value
            for key, value in edited["args"].items()
        }
        return Reviewed(replace(request, name=edited.get("name", request.name), args=args), "edit", asked=request)
    if decision["type"] == "respond":
        return Reviewed(request, answer=Step(observation=decision["message"]))
    text = rejection_text(request.name, decision)
    return Reviewed(request, answer=Step(observation=text, outcome="rejected"))


def _as_request(ctx: CallContext, call: ToolCall, state: dict[str, Any]) -> ToolCallRequest:
    ours = ctx.runtime
    runtime = ToolRuntime(state, ours.context, ctx.config, ours.stream_writer, call["id"], ours.store)
    return ToolCallRequest(call, None, state, runtime)
