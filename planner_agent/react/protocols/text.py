"""The ReAct paper's protocol: `Thought:`, `Action: search[...]`, `Observation:` and `finish[...]`, as plain text."""

import json
import re
from collections.abc import Sequence
from contextlib import suppress
from typing import Any

from langchain_core.messages import AIMessage, BaseMessage, HumanMessage

from planner_agent import prompts
from planner_agent.models.reply import Reply
from planner_agent.react.protocols.base import Offer, ending_step
from planner_agent.react.steps import ReactStep, ToolRequest
from planner_agent.react.tools import Tool, Toolbox
from planner_agent.results import Call
from planner_agent.text import as_text

ENVIRONMENT = "text_environment"
"""The mark on a tool that is given, whole, each action that names no other tool."""

_LABEL = re.compile(r"^[ \t>#*]*(thought|action|observation)(?: ?\d+)?\**:(?:\*\*)?", re.I | re.M)
_INLINE_ACTION = re.compile(r"(?<=[.!?] )(?=Action(?: \d+)?: \w+\[)")
_OPENING = re.compile(r"(\w+) ?\[")
_BARE_ENDING = re.compile(r"OK\.?\Z|(?:CONTRADICTION|FAILED):")
_MALFORMED = "That is not a valid action. Write one line, Action: tool[input] or Action: finish[answer]."


def split_step(text: str) -> tuple[str, str]:
    """The thought and the first action. Whatever follows, such as an invented observation, is dropped."""
    thought, *labelled = _LABEL.split(_INLINE_ACTION.sub("\n", text))
    for label, body in zip(labelled[::2], labelled[1::2], strict=True):
        if label.lower() == "action":
            action = body.strip().lstrip("`")
            call = split_action(action)
            return thought.strip(), f"{call[0]}[{call[1]}]" if call else action.partition("\n")[0].strip("` \r")
        if label.lower() == "observation":
            break
        thought += body
    return thought.strip(), ""


def split_action(action: str) -> tuple[str, str] | None:
    """The name and the input of `name[input]`. The input may hold brackets of its own."""
    if not (opening := _OPENING.match(action)):
        return None
    depth, line = 0, action.partition("\n")[0].rstrip()
    for bracket in re.finditer(r"[\[\]]", action):
        depth += 1 if bracket[0] == "[" else -1
        if not depth and (line.count("]") <= line.count("[") or not line.endswith("]")):
            return opening[1], action[opening.end() : bracket.start()]
    return (opening[1], line[opening.end() : -1]) if line.endswith("]") else None


def write_step(thought: str, action: str) -> str:
    return (f"Thought: {thought}\n" if thought else "") + (f"Action: {action}" if action else "")


def write_action(call: Call, tools: Toolbox) -> str:
    tool, first = tools.get(call.name), next(iter(call.args), None)
    bare = len(call.args) == 1 and (tool is None or first == _sole_parameter(tool))
    text = as_text(call.args[first] if bare and first else call.args) if call.args else ""
    return text if tool and _is_environment(tool) else f"{tool.alias if tool else call.name}[{text}]"


def _is_environment(tool: Tool) -> bool:
    return bool((tool.tool.metadata or {}).get(ENVIRONMENT))


def _sole_parameter(tool: Tool) -> str | None:
    """The parameter that a bare input fills."""
    names = tool.parameters.get("required") or list(tool.parameters["properties"])[:1]
    return names[0] if len(names) == 1 else None


def _arguments(tool: Tool | None, text: str) -> dict[str, Any]:
    value: Any = text
    with suppress(ValueError, RecursionError):
        value = json.loads(text)
    known = tool.parameters["properties"] if tool else {}
    if isinstance(value, dict) and (tool is None or (value and tool.knows_all(value))):
        return value
    if tool is None or not (name := _sole_parameter(tool)) or not text:
        return {}  # the loop names the arguments that are missing
    kinds = [option.get("type") for option in known[name].get("anyOf", [known[name]])]
    return {name: text if "string" in kinds and not isinstance(value, str) else value}


def _usage(tool: Tool) -> str:
    description = " ".join(tool.description.split())
    if _is_environment(tool):
        return f"Any other action goes to the environment as you write it. {description}"
    if len(tool.parameters["properties"]) > 1:
        return f"{tool.alias}[a JSON object of arguments], for {tool.line}"
    return f"{tool.alias}[{_sole_parameter(tool) or ''}]: {description}"


class TextProtocol:
    def instructions(self, offer: Offer) -> str:
        form = write_step("your reasoning" if offer.thinks else "", "one action")
        finish = "finish[answer]: Give the answer, and end."
        if offer.reports:
            finish += " Or finish[CONTRADICTION: what you saw], or finish[FAILED: why]."
        actions = "\n".join([finish, *map(_usage, offer.tools)])
        return prompts.join(
            f"Reply in this form, then stop and wait for the observation:\n{form}", prompts.section("Actions", actions)
        )

    def options(self, offer: Offer) -> dict[str, Any]:
        # Only to save tokens: `read` drops an invented observation where a server takes no `stop`.
        return {"options": {"stop": ["\nObservation"]}}

    def read(self, reply: Reply, tools: Toolbox, turn: int) -> ReactStep:
        thought, action = split_step(reply.text)
        call = split_action(action)
        if reply.refusal or (reply.cut and not call) or (not action and _BARE_ENDING.match(thought)):
            return ending_step(reply, thought, "")
        said = write_step(thought, action).strip()
        thought, message = prompts.join(reply.reasoning, thought), AIMessage(said)
        name, text = (call[0], call[1].strip()) if call else ("", "")
        if name.lower() == "finish":
            return ending_step(Reply(message), text, thought)
        tool = tools.get(name) or tools.get(name.lower())
        if action and not tool and name != "read_more" and (world := next(filter(_is_environment, tools), None)):
            request = ToolRequest(f"call_{turn}", world.name, {"action": action})
        elif call:
            request = ToolRequest(f"call_{turn}", tool.name if tool else name, _arguments(tool, text))
        else:
            return ReactStep(thought, text=said, fault=_MALFORMED, message=message)
        return ReactStep(thought, [request], message=message)

    def replay(self, step: ReactStep, observations: Sequence[str]) -> list[BaseMessage]:
        assert step.message
        return [step.message, HumanMessage(f"Observation: {observations[0]}")]
