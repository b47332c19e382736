"""A real model with no key: llama.cpp on this computer, behind the ordinary `ChatOpenAI` client."""

from importlib.util import find_spec

import openai
from langchain_openai import ChatOpenAI
from pydantic import SecretStr

from planner_agent.errors import missing_extra
from planner_agent.local.server import server_for
from planner_agent.local.weights import DEMO_MODELS, gguf_file

__all__ = ["local_model"]

MAX_TOKENS = 1024
# Reading a prompt that fills the context is minutes of silence on a slow CPU.
LONGEST_SILENCE = 900.0


def local_model(spec: str = "") -> ChatOpenAI:
    """Serve a model on loopback until this process ends, and return a client for it.

    `spec` is "" for SmolLM3-3B (a small demo model), "360m" for the tiny SmolLM2-360M-Instruct, or the
    path of a GGUF file. The first two are downloaded on first use.
    """
    if not all(map(find_spec, ["xllamacpp", "gguf", "huggingface_hub"])):
        raise missing_extra("The local model", "local")
    path = gguf_file(spec)
    server = server_for(path)
    return ChatOpenAI(
        model=path.stem,
        base_url=f"{server.address}/v1",
        api_key=SecretStr(server.key),
        temperature=0,
        max_completion_tokens=MAX_TOKENS,
        stream_usage=True,
        use_responses_api=False,
        timeout=LONGEST_SILENCE,
        stream_chunk_timeout=LONGEST_SILENCE,
        max_retries=0,
        default_headers={"Connection": "close"},  # a kept one is bound to the event loop that opened it
        # Prompts stay on this computer, whatever proxy the environment names.
        openai_proxy=None,
        http_client=openai.DefaultHttpxClient(trust_env=False),
        http_async_client=openai.DefaultAsyncHttpxClient(trust_env=False),
        metadata={
            "planner_agent": {
                "tool_mode": "schema",
                "small": spec.lower() in DEMO_MODELS,
                "max_parallel": 1,
                "timeout": LONGEST_SILENCE,
            }
        },
    )
