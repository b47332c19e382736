"""Claude refuses a thinking block unless the system prompt, the tools and the messages before it are as they were.

Our conversations only grow, but some changes cannot be avoided: a prompt shrinks to fit, `find_tools` adds a tool, or
a later turn lacks the calls of an earlier one. So each reply notes what came before it, and where that has changed,
it is sent back without its thinking.
"""

import hashlib
import json
from collections.abc import Sequence
from typing import Any

from langchain_core.messages import AIMessage, BaseMessage

PREFIX = "planner_prefix"
"""The key in a reply's `response_metadata` for the digest of its request."""

# Anthropic's two names, Bedrock's, and LangChain's standard one.
_THINKING = ("thinking", "redacted_thinking", "reasoning_content", "reasoning")


def without_stale_thinking(messages: Sequence[BaseMessage], tools: Sequence[Any]) -> tuple[list[BaseMessage], str]:
    """The messages to send, and the digest to note on their reply."""
    prefix, sent = hashlib.sha256(_encoded(list(tools))), []
    for message in messages:
        is_stale = isinstance(message, AIMessage) and message.response_metadata.get(PREFIX) != prefix.hexdigest()
        if is_stale and isinstance(message.content, list):
            kept = [block for block in message.content if block and not _is_thinking(block)]
            message = message.model_copy(update={"content": kept})
        prefix.update(_encoded([message.type, message.content, getattr(message, "tool_calls", None)]))
        sent.append(message)
    return sent, prefix.hexdigest()


def _is_thinking(block: Any) -> bool:
    return isinstance(block, dict) and block.get("value", block).get("type") in _THINKING


def _encoded(value: Any) -> bytes:
    return json.dumps(value, sort_keys=True, default=str).encode()
