"""The forms in which a model asks for a call: native tool calls, or JSON for servers that lack them."""

import json
import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, Literal, Protocol

from langchain_core.messages import BaseMessage, HumanMessage, ToolMessage
from langchain_core.messages.tool import tool_call

from planner_agent import prompts
from planner_agent.models.reply import Reply
from planner_agent.plan.refs import MAX_NESTING
from planner_agent.react.job import Ending, Move, Request
from planner_agent.react.schemas import closed, loosen, strict
from planner_agent.react.text_form import Text
from planner_agent.react.tools import Toolbox
from planner_agent.text import as_text

ToolMode = Literal["native", "schema", "json", "text"]

# A mark begins a line. One in a code fence is part of the result, so fences are matched too, and passed over.
_ENDING = re.compile(
    r"^```(?:(?!\n```).)*+\n```|^[ \t*#`]*+(CONTRADICTION|FAILED|Contradiction)[*`]*+:[\s*`]*+", re.S | re.M
)
_MARKUP = re.compile(
    r"<tool_calls?>|<function[=_ ]|<\|(?:tool|python_tag|channel)|\[TOOL_CALLS\]|<｜tool|<invoke |to=functions\.|"
    r"""\A[\s`\[]*+(?:json\s*+)?\{\s*"(?:name|tool)":\s*"[^"]+",\s*"(?:arguments|parameters|args)":"""
)
_WRITTEN_CALL = re.compile(r"(?:```\w*+)?[\s`\[]*+(?:functions\.)?(\w++)\(.*\)[\s`\]]*+", re.S)
_ENDINGS: tuple[Ending, ...] = ("contradiction", "failed", "result")
MARKUP = "That was not a real tool call. Call the tool properly, or give the result."


@dataclass(frozen=True)
class Offer:
    """What the model may do in this turn."""

    tools: Toolbox
    must_call: str | None = None
    must_end: bool = False
    reports: bool = True
    """Whether it may report a contradiction or a failure."""
    thinks: bool = True
    """False for Act-only: the model is asked for no thoughts."""


class Form(Protocol):
    def instructions(self, offer: Offer) -> str:
        """What the system prompt says about the form."""

    def options(self, offer: Offer) -> dict[str, Any]:
        """Further fields of the `Ask`."""

    def read(self, reply: Reply, tools: Toolbox, turn: int) -> Move: ...

    def replay(self, move: Move, observations: Sequence[str]) -> list[BaseMessage]:
        """A move that the model made in this form, and what came of it, as messages."""


def read_ending(text: str) -> tuple[Ending, str]:
    for marked in _ENDING.finditer(text):
        if marked[1]:
            return "failed" if marked[1] == "FAILED" else "contradiction", text[marked.end() :].strip() or text
    return "result", text


def _ending(reply: Reply, text: str, thought: str, ending: Ending = "result") -> Move:
    if reply.refusal:
        return Move(thought, ending="failed", text=f"The model refused: {reply.refusal}", message=reply.message)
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


def _request(id: str, name: str, args: Any) -> Request:
    if not isinstance(args, dict):
        return Request(id, name, {}, f"The arguments are not a valid JSON object: {args}"[:500])
    level: list[Any] = [args]
    for _ in range(MAX_NESTING):
        inner = (v for each in level for v in (each.values() if isinstance(each, dict) else each))
        if not (level := [value for value in inner if isinstance(value, dict | list)]):
            return Request(id, name, args)
    return Request(id, name, {}, f"The arguments are nested more than {MAX_NESTING} deep.")


def _is_call(block: Any) -> bool:
    return isinstance(block, dict) and block.get("type") in ("function_call", "tool_use", "tool_call")


class Native:
    def instructions(self, offer: Offer) -> str:
        return "" if offer.thinks else "Write no reasoning: only call tools, then give the result."

    def options(self, offer: Offer) -> dict[str, Any]:
        return {"tools": [tool.spec for tool in offer.tools], "tool_choice": offer.must_call}

    def read(self, reply: Reply, tools: Toolbox, turn: int) -> Move:
        message = reply.message
        asked: list[Any] = [*message.tool_calls, *message.invalid_tool_calls]
        if not asked:
            if (written := _WRITTEN_CALL.fullmatch(reply.text)) and tools.get(written[1]):
                return Move(reply.reasoning, text=reply.text, fault=MARKUP, message=message)
            return _ending(reply, reply.text, reply.reasoning)
        if reply.cut and not all(call["args"] for call in asked):  # arguments that never began read as {}
            return _ending(reply, reply.text, reply.reasoning)
        named = len({call["id"] for call in asked if call["id"]}) == len(asked)  # each answer must name its call
        requests = [
            _request(call["id"] if named else f"call_{turn}_{n}", call["name"] or "unnamed", call["args"])
            for n, call in enumerate(asked)
        ]
        # Servers parse the calls that are sent back to them, and refuse broken ones.
        if not named or any(r.fault or r.name == "unnamed" for r in requests):
            calls = [tool_call(id=request.id, name=request.name, args=request.args) for request in requests]
            blocks = message.content
            kept = blocks if isinstance(blocks, str) else [b for b in blocks if not _is_call(b)]
            message = message.model_copy(update={"content": kept, "tool_calls": calls, "invalid_tool_calls": []})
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


def _first_object(text: str) -> dict[str, Any]:
    """Prose or a fence may be around it, and an invented observation after it. A cut one is never completed."""
    try:
        return dict(json.JSONDecoder(strict=False).raw_decode(text, text.index("{"))[0])
    except (ValueError, RecursionError):
        return {}


@dataclass(frozen=True)
class Json:
    constrained: bool

    def instructions(self, offer: Offer) -> str:
        tools = prompts.section("Tools", "\n".join(tool.line for tool in offer.tools))
        form = prompts.JSON_FORM if offer.thinks else prompts.JSON_FORM.replace('"thought": "brief", ', "")
        return prompts.join(form + prompts.JSON_ENDINGS * offer.reports, tools)

    def options(self, offer: Offer) -> dict[str, Any]:
        if not self.constrained:
            return {}
        actions = [
            closed(tool={"type": "string", "enum": [tool.alias]}, args=strict(tool.parameters))
            for tool in offer.tools
            if not offer.must_end and offer.must_call in (None, tool.alias)
        ]
        if not offer.must_call:
            endings = ("result", "contradiction", "failed") if offer.reports else ("result",)
            actions += [closed(**{ending: {"type": "string"}}) for ending in endings]
        thought = {"thought": {"type": "string"}} if offer.thinks else {}
        return {"schema": closed(**thought, action={"anyOf": actions})}

    def read(self, reply: Reply, tools: Toolbox, turn: int) -> Move:
        if reply.refusal or reply.cut:
            return _ending(reply, "", "")
        data = _first_object(reply.text)
        thought, action = as_text(data.pop("thought", "")), data.get("action", data)
        given = {key: value for key, value in action.items() if value is not None} if isinstance(action, dict) else {}
        if isinstance(name := given.pop("tool", None), str):
            # Whatever else is there is the arguments: under one of their usual names, or beside the tool's.
            args = next((given[key] for key in ("args", "arguments", "parameters") if key in given), given)
            request = _request(f"call_{turn}", name, args)
            if self.constrained and (tool := tools.get(name)):
                request = replace(request, args=loosen(request.args, tool.parameters))
            return Move(thought, [request], message=reply.message)
        for ending in _ENDINGS:
            if given.get(ending, "") not in ("", False) or (ending == "result" and ending in given):
                return _ending(reply, as_text(given[ending]), thought, ending)
        fault = "Reply with one JSON object, in the form given above."
        return Move(thought, text=reply.text, fault=fault, message=reply.message)

    def replay(self, move: Move, observations: Sequence[str]) -> list[BaseMessage]:
        assert move.message
        return [move.message, HumanMessage(f"Observation: {observations[0]}")]


FORMS: dict[str, Form] = {
    "native": Native(),
    "schema": Json(constrained=True),
    "json": Json(constrained=False),
    "text": Text(_ending),
}
