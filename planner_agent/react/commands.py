"""Reading a `Command` that a tool or a hook returns."""

from typing import Any

from langchain_core.messages import BaseMessage, convert_to_messages
from langgraph.types import Command

from planner_agent.runtime.user_state import GOTO


def update_in(command: Command[Any]) -> dict[str, Any]:
    update = dict(command.update or {})
    if command.goto or command.graph:
        update[GOTO] = repr(command.goto)
    return update


def split_commands(returned: Any) -> tuple[Any, dict[str, Any]]:
    """A tool's reply, and its update to the state. Of a `Command`'s messages, the tool's own is the reply."""
    parts = returned if isinstance(returned, list) else [returned]
    if not any(isinstance(part, Command) for part in parts):
        return returned, {}
    update: dict[str, Any] = {}
    messages: list[BaseMessage] = []
    for part in parts:
        own = update_in(part) if isinstance(part, Command) else {"messages": [part]}
        said = own.pop("messages", [])
        messages += convert_to_messages(said if isinstance(said, list) else [said])
        update |= own
    replies = [message for message in messages if message.type == "tool"] or messages
    return (replies[-1] if replies else None), update
