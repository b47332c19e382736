"""The provider's own tool calls."""

import json
import re
from collections.abc import Sequence
from typing import Any

from langchain_core.messages import AIMessage, BaseMessage, ToolMessage
from langchain_core.messages.tool import tool_call

from planner_agent import prompts
from planner_agent.models.reply import Reply
from planner_agent.react.protocols.base import MARKUP, Offer, ending_step, tool_request
from planner_agent.react.steps import ReactStep, ToolRequest
from planner_agent.react.tools import Toolbox

_WRITTEN_CALL = re.compile(r"(?:```\w*+)?[\s`\[]*+(?:functions\.)?(\w++)\(.*\)[\s`\]]*+", re.S)
_CALL_BLOCKS = ("function_call", "tool_use", "tool_call", "tool_call_chunk", "invalid_tool_call")


def _repaired(message: AIMessage, requests: Sequence[ToolRequest]) -> AIMessage:
    """The message with these calls. OpenAI refuses a reasoning item unless the items after it keep their ids."""
    calls = [tool_call(id=request.id, name=request.name, args=request.args) for request in requests]
    content, waiting = message.content, list(calls)
    if isinstance(content, list):
        blocks, content = content, []
        for block in blocks:
            if isinstance(block, str) or block.get("type") not in _CALL_BLOCKS:
                content.append(block)
            elif waiting and block["type"] == "function_call":
                call = waiting.pop(0)
                content.append(
                    block | {"call_id": call["id"], "name": call["name"], "arguments": json.dumps(call["args"])}
                )
            elif waiting and block["type"] != "tool_use":  # which the client writes again from `tool_calls`
                content.append({**waiting.pop(0), "extras": block.get("extras", {})})
    return message.model_copy(update={"content": content, "tool_calls": calls, "invalid_tool_calls": []})


class NativeProtocol:
    def instructions(self, offer: Offer) -> str:
        return "" if offer.thinks else "Write no reasoning: only call tools, then give the result."

    def options(self, offer: Offer) -> dict[str, Any]:
        return {"tools": [tool.spec for tool in offer.tools], "tool_choice": offer.must_call}

    def read(self, reply: Reply, tools: Toolbox, turn: int) -> ReactStep:
        message = reply.message
        asked: list[Any] = [*message.tool_calls, *message.invalid_tool_calls]
        if not asked and "pause_turn" in reply.finish:  # amid Anthropic's own tools; it goes on when it is sent back
            return ReactStep(prompts.join(reply.reasoning, reply.text), message=message)
        if not asked or reply.refusal:
            if (written := _WRITTEN_CALL.fullmatch(reply.text)) and tools.get(written[1]):
                return ReactStep(reply.reasoning, text=reply.text, fault=MARKUP, message=message)
            return ending_step(reply, reply.text, reply.reasoning)
        # Unless it is plain which call was cut, any may be: a part of its arguments, or none, can read as an object.
        if reply.cut and not (message.invalid_tool_calls and all(call["args"] for call in asked)):
            return ending_step(reply, reply.text, reply.reasoning)
        named = len({call["id"] for call in asked if call["id"]}) == len(asked)  # each answer must name its call
        requests = [
            tool_request(call["id"] if named else f"call_{turn}_{n}", call["name"] or "unnamed", call["args"])
            for n, call in enumerate(asked)
        ]
        # Servers parse the calls that are sent back to them, and refuse broken ones.
        if not named or any(r.fault or r.name == "unnamed" for r in requests):
            message = _repaired(message, requests)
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
