"""What the tool protocols share: their interface, and how the end of a subtask is read."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Protocol

from langchain_core.messages import BaseMessage

from planner_agent.models.reply import Reply
from planner_agent.plan.refs import MAX_NESTING
from planner_agent.react.steps import Ending, ReactStep, ToolRequest
from planner_agent.react.tools import Toolbox

# A mark begins a line. One in a code fence is part of the result, so fences are matched too, and passed over.
_ENDING = re.compile(
    r"^```(?:(?!\n```).)*+\n```|^[ \t*#`]*+(CONTRADICTION|FAILED|Contradiction)[*`]*+:[\s*`]*+", re.S | re.M
)
_MARKUP = re.compile(
    r"<tool_calls?>|<function[=_ ]|<\|(?:tool|python_tag|channel)|\[TOOL_CALLS\]|<｜tool|<invoke |to=functions\.|"
    r"""\A[\s`\[]*+(?:json\s*+)?\{\s*"(?:name|tool)":\s*"[^"]+",\s*"(?:arguments|parameters|args)":"""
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
    thinks: bool = True
    """False for Act-only: the model is asked for no thoughts."""


class ToolProtocol(Protocol):
    def instructions(self, offer: Offer) -> str:
        """What the system prompt says about the protocol."""

    def options(self, offer: Offer) -> dict[str, Any]:
        """Further fields of the `ModelCall`."""

    def read(self, reply: Reply, tools: Toolbox, turn: int) -> ReactStep: ...

    def replay(self, step: ReactStep, observations: Sequence[str]) -> list[BaseMessage]:
        """A step that the model wrote in this protocol, and what came of it, as messages."""


def read_ending(text: str) -> tuple[Ending, str]:
    for marked in _ENDING.finditer(text):
        if not marked[1]:
            continue
        rest = text[marked.end() :].strip() or text
        if marked[1] != "FAILED":
            return "contradiction", rest
        if _is_about_itself(text[: marked.start()].strip(), rest):
            return "failed", rest
    return "result", text


def _is_about_itself(before: str, rest: str) -> bool:
    """Whether a FAILED mark is the worker's own, and not a line in a report of other things that failed.

    It is if it opens the reply, or if it closes a reply that until then is one paragraph of whole sentences.
    """
    return not before or ("\n" not in before and before[-1] in ".!?。" and "\n" not in rest)


def ending_step(reply: Reply, text: str, thought: str, ending: Ending = "result") -> ReactStep:
    """The step for a reply that asks for no call."""
    if reply.refusal:
        return ReactStep(thought, ending="failed", text=f"The model refused: {reply.refusal}", message=reply.message)
    fault = None
    if reply.cut:
        fault = f"Your reply was cut off ({', '.join(sorted(reply.finish))}). Give a shorter one."
    elif not text.strip():
        fault = "Your reply was empty. Call a tool, or give the result."
    elif _MARKUP.search(text):
        fault = MARKUP
    elif ending == "result":
        ending, text = read_ending(text)
    return ReactStep(thought, ending=None if fault else ending, text=text, fault=fault, message=reply.message)


def tool_request(id: str, name: str, args: Any) -> ToolRequest:
    if not isinstance(args, dict):
        return ToolRequest(id, name, {}, f"The arguments are not a valid JSON object: {args}"[:500])
    level: list[Any] = [args]  # level by level, since recursion is what such a value would break
    for _ in range(MAX_NESTING):
        inner = (v for each in level for v in (each.values() if isinstance(each, dict) else each))
        if not (level := [value for value in inner if isinstance(value, dict | list)]):
            return ToolRequest(id, name, args)
    return ToolRequest(id, name, {}, f"The arguments are nested more than {MAX_NESTING} deep.")
