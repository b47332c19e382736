"""The provider's own tool calls."""

import re
from collections.abc import Sequence
from typing import Any

from langchain_core.messages import BaseMessage, ToolMessage
from langchain_core.messages.tool import tool_call

from planner_agent import prompts
from planner_agent.models.reply import Reply
from planner_agent.react.protocols.base import MARKUP, Offer, ending_step, tool_request
from planner_agent.react.steps import ReactStep
from planner_agent.react.tools import Toolbox

_WRITTEN_CALL = re.compile(r"(?:```\w*+)?[\s`\[]*+(?:functions\.)?(\w++)\(.*\)[\s`\]]*+", re.S)


def _is_call(block: Any) -> bool:
    return isinstance(block, dict) and block.get("type") in ("function_call", "tool_use", "tool_call")


class NativeProtocol:
    def instructions(self, offer: Offer) -> str:
        return "" if offer.thinks else "Write no reasoning: only call tools, then give the result."

    def options(self, offer: Offer) -> dict[str, Any]:
        return {"tools": [tool.spec for tool in offer.tools], "tool_choice": offer.must_call}

    def read(self, reply: Reply, tools: Toolbox, turn: int) -> ReactStep:
        message = reply.message
        asked: list[Any] = [*message.tool_calls, *message.invalid_tool_calls]
        if not asked:
            if (written := _WRITTEN_CALL.fullmatch(reply.text)) and tools.get(written[1]):
                return ReactStep(reply.reasoning, text=reply.text, fault=MARKUP, message=message)
            return ending_step(reply, reply.text, reply.reasoning)
        if reply.cut and not all(call["args"] for call in asked):  # arguments that never began read as {}
            return ending_step(reply, reply.text, reply.reasoning)
        named = len({call["id"] for call in asked if call["id"]}) == len(asked)  # each answer must name its call
        requests = [
            tool_request(call["id"] if named else f"call_{turn}_{n}", call["name"] or "unnamed", call["args"])
            for n, call in enumerate(asked)
        ]
        # Servers parse the calls that are sent back to them, and refuse broken ones.
        if not named or any(r.fault or r.name == "unnamed" for r in requests):
            calls = [tool_call(id=request.id, name=request.name, args=request.args) for request in requests]
            blocks = message.content
            kept = blocks if isinstance(blocks, str) else [b for b in blocks if not _is_call(b)]
            message = message.model_copy(update={"content": kept, "tool_calls": calls, "invalid_tool_calls": []})
        return ReactStep(prompts.join(reply.reasoning, reply.text), requests, message=message)

    def replay(self, step: ReactStep, observations: Sequence[str]) -> list[BaseMessage]:
        assert step.message
        answers = [
            ToolMessage(
                text,
                tool_call_id=request.id,
                name=request.name or None,
                status="success" if seen.outcome == "ok" else "error",
            )
            for request, seen, text in zip(step.requests, step.observed, observations, strict=True)
        ]
        return [step.message, *answers]
