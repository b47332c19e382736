"""A real model, in real time, with the token counts that its provider reports."""

import os
from typing import Any
from urllib.parse import urlsplit

from langchain.chat_models import init_chat_model
from langchain_core.callbacks import BaseCallbackHandler
from langchain_core.language_models import BaseChatModel
from langchain_core.outputs import LLMResult

from benchmarks.tasks.usage import Usage


class _Meter(BaseCallbackHandler):
    run_inline = True

    def __init__(self, usage: Usage) -> None:
        self._usage = usage

    def on_chat_model_start(self, *args: Any, **kwargs: Any) -> None:
        self._usage.calls += 1

    def on_llm_end(self, response: LLMResult, **kwargs: Any) -> None:
        if reported := response.generations[0][0].message.usage_metadata:
            self._usage.counted += 1
            self._usage.tokens += reported["total_tokens"]


def hosted_model(name: str, base_url: str | None, usage: Usage) -> BaseChatModel:
    """`name` and `base_url` mean what they do to the `planner-agent` command."""
    paired_url = os.environ.get("OPENAI_API_BASE") or os.environ.get("OPENAI_BASE_URL") or ""
    options: dict[str, Any] = {}
    if base_url:
        name = name.removeprefix("openai:")  # any other colon is part of the server's own name for it
        options = {"model_provider": "openai", "base_url": base_url, "api_key": _key(base_url, paired_url)}
    elif name.startswith("openai:"):
        options = {"use_responses_api": not paired_url or paired_url.startswith("https://api.openai.com/")}
    if options:
        options |= {"stream_usage": True, "stream_chunk_timeout": None}
    return init_chat_model(name, callbacks=[_Meter(usage)], **options)


def _key(base_url: str, paired_url: str) -> str:
    """The key goes over a network unencrypted only to the address that the environment pairs it with."""
    url = urlsplit(base_url)
    if url.scheme not in ("http", "https") or not url.hostname:
        raise ValueError("the base URL must begin with http:// or https://")
    safe = url.scheme == "https" or url.hostname in ("localhost", "127.0.0.1", "::1")
    trusted = safe or base_url.rstrip("/") == paired_url.rstrip("/")
    return (trusted and os.environ.get("OPENAI_API_KEY", "").strip()) or "none"
