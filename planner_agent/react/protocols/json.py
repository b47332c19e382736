"""Calls written as JSON, for servers that lack tool calls."""

import json
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

from langchain_core.messages import BaseMessage, HumanMessage

from planner_agent import prompts
from planner_agent.models.reply import Reply
from planner_agent.react.protocols.base import Offer, ending_step, tool_request
from planner_agent.react.schemas import closed, loosen, strict
from planner_agent.react.steps import Ending, ReactStep
from planner_agent.react.tools import Toolbox
from planner_agent.text import as_text

_ENDINGS: tuple[Ending, ...] = ("contradiction", "failed", "result")


def _first_object(text: str) -> dict[str, Any]:
    """Prose or a fence may be around it, and an invented observation after it. A cut one is never completed."""
    try:
        return dict(json.JSONDecoder(strict=False).raw_decode(text, text.index("{"))[0])
    except (ValueError, RecursionError):
        return {}


@dataclass(frozen=True)
class JsonProtocol:
    constrained: bool

    def instructions(self, offer: Offer) -> str:
        tools = prompts.section("Tools", "\n".join(tool.line for tool in offer.tools))
        form = prompts.JSON_FORM if offer.thinks else prompts.JSON_FORM.replace('"thought": "brief", ', "")
        if offer.reports:
            form += prompts.JSON_ENDINGS
        return prompts.join(form, tools)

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

    def read(self, reply: Reply, tools: Toolbox, turn: int) -> ReactStep:
        if reply.refusal or reply.cut:
            return ending_step(reply, "", "")
        data = _first_object(reply.text)
        thought, action = as_text(data.pop("thought", "")), data.get("action", data)
        given = {key: value for key, value in action.items() if value is not None} if isinstance(action, dict) else {}
        if isinstance(name := given.pop("tool", None), str):
            # Whatever else is there is the arguments: under one of their usual names, or beside the tool's.
            args = next((given[key] for key in ("args", "arguments", "parameters") if key in given), given)
            request = tool_request(f"call_{turn}", name, args)
            if self.constrained and (tool := tools.get(name)):
                request = replace(request, args=loosen(request.args, tool.parameters))
            return ReactStep(thought, [request], message=reply.message)
        for ending in _ENDINGS:
            if given.get(ending, "") not in ("", False) or (ending == "result" and ending in given):
                return ending_step(reply, as_text(given[ending]), thought, ending)
        fault = "Reply with one JSON object, in the form given above."
        return ReactStep(thought, text=reply.text, fault=fault, message=reply.message)

    def replay(self, step: ReactStep, observations: Sequence[str]) -> list[BaseMessage]:
        assert step.message
        return [step.message, HumanMessage(f"Observation: {observations[0]}")]
