"""Asking for prompt caching, where a provider caches only what is marked: Anthropic and Bedrock."""

from collections.abc import Sequence
from typing import Any

from langchain_core.language_models import BaseChatModel
from langchain_core.messages import BaseMessage, SystemMessage

CACHE_CONTROL = {"type": "ephemeral"}


def takes_marks(chat: BaseChatModel) -> bool:
    explicit = ((chat.profile or {}).get("cache") or {}).get("explicit")
    return isinstance(explicit, dict) and "max_breakpoints" in explicit


def has_marks(messages: Sequence[BaseMessage], tools: Sequence[Any]) -> bool:
    """Ours would clash with someone else's: a request may have only four, with the longer-lived ones first."""
    blocks = [block for message in messages if isinstance(message.content, list) for block in message.content]
    return any(isinstance(each, dict) and each.keys() & {"cache_control", "cachePoint"} for each in [*blocks, *tools])


def with_system_marked(messages: list[BaseMessage]) -> list[BaseMessage]:
    """Other subtasks and later goals share the tools and the system prompt, but nothing after them."""
    first, *rest = messages
    if not (isinstance(first, SystemMessage) and isinstance(first.content, str) and first.content):
        return messages
    return [SystemMessage([{"type": "text", "text": first.content, "cache_control": CACHE_CONTROL}]), *rest]
