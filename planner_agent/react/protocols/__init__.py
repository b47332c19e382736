"""The ways in which a model asks for a call: native tool calls, JSON, or the ReAct paper's plain text."""

from typing import Literal

from planner_agent.react.protocols.base import ToolProtocol
from planner_agent.react.protocols.json import JsonProtocol
from planner_agent.react.protocols.native import NativeProtocol
from planner_agent.react.protocols.text import TextProtocol

ToolMode = Literal["native", "schema", "json", "text"]

PROTOCOLS: dict[str, ToolProtocol] = {
    "native": NativeProtocol(),
    "schema": JsonProtocol(constrained=True),
    "json": JsonProtocol(constrained=False),
    "text": TextProtocol(),
}
