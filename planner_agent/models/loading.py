"""From a model string to a chat model."""

import os
from typing import Any
from urllib.parse import urlsplit

from langchain_core.language_models import BaseChatModel
from pydantic import SecretStr

from planner_agent.errors import SetupError

NO_KEY = "none"
WAYS_TO_A_MODEL = """Choose a model in one of these ways:
  hosted       set OPENAI_API_KEY and use "openai:gpt-5.4-mini", or another provider's "provider:model"
  your server  give its base URL and the model's name (Ollama, vLLM, llama.cpp, LM Studio)
  no key       use "local", a small demo model that needs the `local` extra, or "local:PATH.gguf\""""


def load_model(name: str, base_url: str | None = None) -> BaseChatModel:
    """`name` is "local", "local:PATH.gguf" or an `init_chat_model` string."""
    provider, _, rest = name.partition(":")
    if provider == "local":
        from planner_agent.local import local_model

        return local_model(rest)

    from langchain.chat_models import init_chat_model

    options: dict[str, Any] = {}
    named_url = os.environ.get("OPENAI_API_BASE") or os.environ.get("OPENAI_BASE_URL")
    if base_url:
        # Names such as "qwen3:8b" are the server's own, not "provider:model".
        name = rest if provider == "openai" else name
        options = {"model_provider": "openai", "base_url": base_url, "api_key": _key_for(base_url, named_url)}
    elif provider == "openai" or name.startswith(("gpt-", "o1", "o3", "o4")):
        # Some of OpenAI's models take tools only through its Responses API; other servers may lack it.
        options["use_responses_api"] = not named_url or named_url.startswith("https://api.openai.com/")
    if options:
        options["stream_chunk_timeout"] = None  # or async streams would time out before `model_timeout`
    try:
        model: BaseChatModel = init_chat_model(name, **options)
    except Exception as error:
        cause = str(error).strip().partition("\n")[0]
        raise SetupError(f"Cannot set up the model {name!r}: {cause}\n{WAYS_TO_A_MODEL}") from error
    return model


def _key_for(base_url: str, named_url: str | None) -> SecretStr:
    """OPENAI_API_KEY crosses a network in clear text only to an address that the environment pairs it with."""
    try:
        url = urlsplit(base_url)
    except ValueError:
        url = urlsplit("")
    if url.scheme not in ("http", "https") or not url.hostname:
        raise SetupError("The base URL must begin with http:// or https://, as in http://localhost:11434/v1.")
    private = url.scheme == "https" or url.hostname in ("localhost", "127.0.0.1", "::1")
    paired = base_url.rstrip("/") == (named_url or "").rstrip("/")
    key = os.environ.get("OPENAI_API_KEY", "").strip() if private or paired else ""
    return SecretStr(key or NO_KEY)
