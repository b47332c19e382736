"""Asking a person before a tool is called."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

from langgraph.prebuilt import ToolRuntime
from langgraph.prebuilt.tool_node import ToolCallRequest

from planner_agent.errors import SetupError
from planner_agent.react.steps import ToolRequest
from planner_agent.results import Step
from planner_agent.runtime.review import decide
from planner_agent.runtime.run import CallContext
from planner_agent.text import arguments_text, jsonable

InterruptOn = Mapping[str, bool | Mapping[str, Any]]
_DECISIONS = ["approve", "edit", "reject", "respond"]


class Approvals:
    def __init__(self, interrupt_on: InterruptOn | None = None) -> None:
        self.rules: dict[str, Mapping[str, Any]] = {}
        for name, rule in (interrupt_on or {}).items():
            if rule is not False:
                self.rules[name] = {"allowed_decisions": _DECISIONS} if rule is True else rule
                allowed = self.rules[name].get("allowed_decisions")
                if not allowed or set(allowed) - set(_DECISIONS):
                    raise SetupError(f"interrupt_on[{name!r}] needs `allowed_decisions` from {_DECISIONS}.")

    def review(
        self, ctx: CallContext, turn: int, requests: Sequence[ToolRequest], state: dict[str, Any]
    ) -> list[tuple[ToolRequest, Step | None]]:
        """Each request as it stands after review, with the person's own answer if it is not to be made."""
        reviewed: list[tuple[ToolRequest, Step | None]] = [(request, None) for request in requests]
        asked = {n: r for n, r in enumerate(requests) if not r.fault and self._applies(ctx, r, state)}
        if not asked:
            return reviewed
        actions = [self._action(ctx, request, state) for request in asked.values()]
        configs = [
            {"action_name": r.name, "allowed_decisions": list(self.rules[r.name]["allowed_decisions"])}
            for r in asked.values()
        ]
        decisions = decide(ctx, ("approval", turn), actions, configs)
        for (n, request), action, decision in zip(asked.items(), actions, decisions, strict=True):
            if decision["type"] == "edit":
                edited = decision["edited_action"]
                # An object was shown as its description; left alone, it is still the object.
                args = {
                    key: request.args[key] if key in action["args"] and action["args"][key] == value else value
                    for key, value in edited["args"].items()
                }
                reviewed[n] = replace(request, name=edited.get("name", request.name), args=args), None
            elif decision["type"] == "respond":
                reviewed[n] = request, Step(observation=decision["message"])
            elif decision["type"] == "reject":
                reason = decision.get("message") or "No reason was given."
                text = f"A person rejected the call to {request.name}: {reason}"
                reviewed[n] = request, Step(observation=text, outcome="rejected")
        return reviewed

    def _applies(self, ctx: CallContext, request: ToolRequest, state: dict[str, Any]) -> bool:
        rule = self.rules.get(request.name)
        if rule is None or "when" not in rule:
            return rule is not None
        ours = ctx.runtime
        runtime = ToolRuntime(state, ours.context, ctx.config, ours.stream_writer, request.id, ours.store)
        return bool(rule["when"](ToolCallRequest(_tool_call(request), None, state, runtime)))

    def _action(self, ctx: CallContext, request: ToolRequest, state: dict[str, Any]) -> dict[str, Any]:
        text = self.rules[request.name].get("description")
        if callable(text):
            text = text(_tool_call(request), state, ctx.runtime)
        default = f"Tool execution requires approval: {request.name}({arguments_text(request.args)})"
        return {"name": request.name, "args": jsonable(request.args), "description": text or default}


def _tool_call(request: ToolRequest) -> Any:
    return {"name": request.name, "args": request.args, "id": request.id, "type": "tool_call"}
