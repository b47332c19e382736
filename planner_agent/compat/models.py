"""What LangChain's chat models know about themselves, but do not say in public."""

from collections.abc import Mapping, Sequence
from typing import Any

from langchain_core.language_models import BaseChatModel


def model_name(chat: BaseChatModel) -> str:
    return str(getattr(chat, "model_name", None) or getattr(chat, "model", None) or chat._llm_type)


def model_settings(chat: BaseChatModel) -> str:
    """The text by which LangChain's own cache tells one model from another."""
    return chat._get_llm_string()


def streams_chat_completions(chat: Any, options: Mapping[str, Any], tools: Sequence[Any]) -> bool:
    """Whether a `ChatOpenAI` would stream this request, and through Chat Completions, not the Responses API."""
    streams = chat._should_stream(async_api=False, stream=True, tools=tools)
    return bool(streams) and not chat._use_responses_api({**options, **chat.model_kwargs, "tools": tools})


def uses_responses_api(chat: Any) -> bool:
    return bool(chat._use_responses_api(chat.model_kwargs))
