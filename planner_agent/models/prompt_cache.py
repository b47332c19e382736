"""Asking for prompt caching, where a provider caches only what is marked: Anthropic and Bedrock."""

from collections.abc import Sequence
from typing import Any

from langchain_core.language_models import BaseChatModel
from langchain_core.messages import BaseMessage, SystemMessage

_MARK = {"cache_control": {"type": "ephemeral"}}


def marked_for_cache(
    chat: BaseChatModel, messages: list[BaseMessage], options: dict[str, Any], may_go_on: bool
) -> tuple[list[BaseMessage], dict[str, Any]]:
    """A write to the cache costs more than plain input, so a conversation is written only if it `may_go_on`."""
    policy = ((chat.profile or {}).get("cache") or {}).get("explicit")
    takes_marks = isinstance(policy, dict) and "max_breakpoints" in policy
    if not takes_marks or _has_marks(messages, {**getattr(chat, "model_kwargs", {}), **options}):
        return messages, options
    # Other subtasks and later goals share the system prompt. Bedrock's client marks it along with the conversation.
    first, *rest = messages
    is_anthropic = any(cls.__name__ == "ChatAnthropic" for cls in type(chat).__mro__)
    if is_anthropic and isinstance(first, SystemMessage) and isinstance(first.content, str) and first.content:
        messages = [SystemMessage([{"type": "text", "text": first.content, **_MARK}]), *rest]
    return messages, {**options, **_MARK} if may_go_on else options


def _has_marks(messages: Sequence[BaseMessage], options: dict[str, Any]) -> bool:
    """Ours would clash with someone else's: a request may have only four, with the longer-lived ones first."""
    blocks = [block for message in messages if isinstance(message.content, list) for block in message.content]
    places = [options, *options.get("tools", ()), *blocks]
    return any(isinstance(each, dict) and each.keys() & {"cache_control", "cachePoint"} for each in places)
