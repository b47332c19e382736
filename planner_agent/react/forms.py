"""The forms in which a model asks for a call: native tool calls, or JSON for servers that lack them."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Literal, Protocol

from langchain_core.messages import BaseMessage, HumanMessage, ToolMessage

from planner_agent import prompts
from planner_agent.models.reply import Reply
from planner_agent.react.job import Ending, Move, Request
from planner_agent.react.schemas import closed, loosen, strict
from planner_agent.react.tools import Toolbox
from planner_agent.text import as_text, parse_json

ToolMode = Literal["native", "schema", "json"]

_ENDING = re.compile(r"^[\s*#`]*(CONTRADICTION|FAILED)[*`]*:[\s*`]*(.*)", re.S | re.M)
_MARKUP = re.compile(
    r"<tool_calls?>|<function[=_ ]|<\|(?:tool|python_tag)|\[TOOL_CALLS\]|<｜tool|<invoke |"
    r"""\A[\s`\[]*(?:json\s*)?\{\s*"name":\s*"[^"]+",\s*"(?:arguments|parameters)":"""
)
MARKUP = "That was not a real tool call. Call the tool properly, or give the result."


@dataclass(frozen=True)
class Offer:
    """What the model may do in this turn."""

    tools: Toolbox
    must_call: str | None = None
    must_end: bool = False
    reports: bool = True
    """Whether it may report a contradiction or a failure."""


class Form(Protocol):
    def instructions(self, offer: Offer) -> str:
        """What the system prompt says about the form."""

    def options(self, offer: Offer) -> dict[str, Any]:
        """Further fields of the `Ask`."""

    def read(self, reply: Reply, tools: Toolbox, turn: int) -> Move: ...

    def replay(self, move: Move, observations: Sequence[str]) -> list[BaseMessage]:
        """A move that the model made in this form, and what came of it, as messages."""


def read_ending(text: str) -> tuple[Ending, str]:
    if marked := _ENDING.search(text):
        return "contradiction" if marked[1] == "CONTRADICTION" else "failed", marked[2].strip() or text
    return "result", text


def _ending(reply: Reply, text: str, thought: str, ending: Ending = "result") -> Move:
    if reply.refusal:
        return Move(
            thought, ending="failed", text=f"The model refused: {reply.refusal}", message=reply.message
        )
    fault = None
    if reply.cut:
        fault = "Your reply was cut off. Give a shorter one."
    elif not text.strip():
        fault = "Your reply was empty. Call a tool, or give the result."
    elif _MARKUP.search(text):
        fault = MARKUP
    elif ending == "result":
        ending, text = read_ending(text)
    return Move(thought, ending=None if fault else ending, text=text, fault=fault, message=reply.message)


class Native:
    def instructions(self, offer: Offer) -> str:
        return ""

    def options(self, offer: Offer) -> dict[str, Any]:
        return {"tools": [tool.spec for tool in offer.tools], "tool_choice": offer.must_call}

    def read(self, reply: Reply, tools: Toolbox, turn: int) -> Move:
        message = reply.message
        asked: list[Any] = [*message.tool_calls, *message.invalid_tool_calls]
        if not asked:
            return _ending(reply, reply.text, reply.reasoning)
        if len({call["id"] for call in asked if call["id"]}) < len(asked):  # each answer must name its call
            asked = [{**call, "id": f"call_{turn}_{n}"} for n, call in enumerate(asked)]
            valid = len(message.tool_calls)
            message = message.model_copy(
                update={"tool_calls": asked[:valid], "invalid_tool_calls": asked[valid:]}
            )
        requests = [
            Request(call["id"], call["name"], call["args"])
            if isinstance(call["args"], dict)
            else Request(
                call["id"], call["name"] or "", {}, f"The arguments are not valid JSON: {call['args']}"[:500]
            )
            for call in asked
        ]
        return Move(prompts.join(reply.reasoning, reply.text), requests, message=message)

    def replay(self, move: Move, observations: Sequence[str]) -> list[BaseMessage]:
        assert move.message
        answers = [
            ToolMessage(
                text,
                tool_call_id=request.id,
                name=request.name or None,
                status="success" if step.outcome == "ok" else "error",
            )
            for request, step, text in zip(move.requests, move.steps, observations, strict=True)
        ]
        return [move.message, *answers]


@dataclass(frozen=True)
class Json:
    constrained: bool

    def instructions(self, offer: Offer) -> str:
        tools = prompts.section("Tools", "\n".join(tool.line for tool in offer.tools))
        return prompts.join(prompts.JSON_FORM + prompts.JSON_ENDINGS * offer.reports, tools)

    def options(self, offer: Offer) -> dict[str, Any]:
        if not self.constrained:
            return {}
        actions = [
            closed(
                tool={"type": "string", "enum": [tool.alias]},
                args=strict(tool.parameters) if tool.parameters["properties"] else closed(),
            )
            for tool in offer.tools
            if not offer.must_end and offer.must_call in (None, tool.alias)
        ]
        if not offer.must_call:
            endings = ("result", "contradiction", "failed") if offer.reports else ("result",)
            actions += [closed(**{ending: {"type": "string"}}) for ending in endings]
        return {"schema": closed(thought={"type": "string"}, action={"anyOf": actions})}

    def read(self, reply: Reply, tools: Toolbox, turn: int) -> Move:
        if reply.refusal or reply.cut:
            return _ending(reply, "", "")
        try:
            data = parse_json(reply.text)
        except ValueError:
            data = None
        thought = as_text(data.get("thought", "")) if isinstance(data, dict) else ""
        match data.get("action", data) if isinstance(data, dict) else None:
            case {"tool": str(name), **rest} if isinstance(args := rest.get("args") or {}, dict):
                args = loosen(args, tool.parameters) if (tool := tools.get(name)) else args
                return Move(thought, [Request(f"call_{turn}", name, args)], message=reply.message)
            case {"contradiction": text}:
                return _ending(reply, as_text(text), thought, "contradiction")
            case {"failed": text}:
                return _ending(reply, as_text(text), thought, "failed")
            case {"result": text}:
                return _ending(reply, as_text(text), thought)
        return Move(
            thought, fault="Reply with one JSON object, in the form given above.", message=reply.message
        )

    def replay(self, move: Move, observations: Sequence[str]) -> list[BaseMessage]:
        assert move.message
        return [move.message, HumanMessage(f"Observation: {observations[0]}")]


FORMS: dict[str, Form] = {
    "native": Native(),
    "schema": Json(constrained=True),
    "json": Json(constrained=False),
}
