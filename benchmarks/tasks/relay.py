"""The real `ChatOpenAI`, with its requests answered from a folder at a simulated speed. No socket is opened."""

import asyncio
import json
from collections.abc import AsyncIterator, Awaitable, Callable
from functools import partial
from math import ceil
from time import monotonic
from typing import Any

import httpx
from langchain_openai import ChatOpenAI
from pydantic import SecretStr

from benchmarks.tasks.folder import Folder, Reply, Request, compact, key_of
from benchmarks.tasks.usage import Usage

FIRST_TOKEN = 0.5  # simulated seconds
AN_INPUT_TOKEN = 0.00004
TOKENS_A_SECOND = 60
BYTES_A_TOKEN = 4
_CHUNK = 16  # characters
_POLL = 0.2
_MEANINGFUL = ("messages", "tools", "tool_choice", "response_format")

Source = Callable[[Request], Awaitable[Reply]]


def relayed_model(folder: Folder, usage: Usage, pace: float = 1) -> ChatOpenAI:
    async def kept_or_asked(request: Request) -> Reply:
        key = key_of(request)
        if not folder.reply(key):
            usage.waited = True
            folder.ask(request)
        while not (reply := folder.reply(key)):
            await asyncio.sleep(_POLL)
        return reply

    return simulated_model(kept_or_asked, usage, pace)


def simulated_model(source: Source, usage: Usage, pace: float) -> ChatOpenAI:
    """Async only. `pace` is real seconds a simulated second."""
    transport = httpx.MockTransport(partial(_respond, source, usage, pace))
    return ChatOpenAI(
        model="relay",
        base_url="http://relay.invalid",
        api_key=SecretStr("unused"),
        http_client=httpx.Client(transport=transport),
        http_async_client=httpx.AsyncClient(transport=transport),
        max_retries=0,
        stream_usage=True,
        stream_chunk_timeout=None,
    )


def _tokens(text: str) -> int:
    return ceil(len(text.encode()) / BYTES_A_TOKEN)


async def _respond(source: Source, usage: Usage, pace: float, sent: httpx.Request) -> httpx.Response:
    body = json.loads(sent.content)
    request = {field: body[field] for field in _MEANINGFUL if field in body}
    usage.calls += 1
    reply = await source(request)
    began, key, text = monotonic(), key_of(request), reply["text"]
    read, written = _tokens(compact(request)), _tokens(text + "".join(map(compact, reply["calls"])))
    usage.counted += 1
    usage.tokens += read + written  # in full, even if the caller hangs up

    # Ids come back in the next request, so they have to be the same in every replay.
    calls = [
        {"index": index, "id": f"call_{key[:8]}{index}", "type": "function", "function": call}
        for index, call in enumerate(reply["calls"])
    ]
    closing = {"role": "assistant", "tool_calls": calls} if calls else {"role": "assistant"}
    finish = "tool_calls" if calls else "stop"
    counts = {"prompt_tokens": read, "completion_tokens": written, "total_tokens": read + written}

    def completion(kind: str, counts: dict[str, int] | None = None, **choice: Any) -> str:
        choices = [{"index": 0, **choice}]
        return compact({"id": key, "object": kind, "created": 0, "model": "relay", "choices": choices, "usage": counts})

    async def reach(token: int) -> None:
        seconds = FIRST_TOKEN + read * AN_INPUT_TOKEN + token / TOKENS_A_SECOND
        await asyncio.sleep(began + seconds * pace - monotonic())

    async def events() -> AsyncIterator[bytes]:
        chunk = partial(completion, "chat.completion.chunk")
        for end in range(_CHUNK, len(text) + _CHUNK, _CHUNK):
            await reach(_tokens(text[:end]))
            yield f"data: {chunk(delta={'role': 'assistant', 'content': text[end - _CHUNK : end]})}\n\n".encode()
        await reach(written)
        yield f"data: {chunk(counts, delta=closing, finish_reason=finish)}\n\ndata: [DONE]\n\n".encode()

    if body.get("stream"):
        return httpx.Response(200, headers={"content-type": "text/event-stream"}, content=events())
    await reach(written)
    whole = completion("chat.completion", counts, message=closing | {"content": text or None}, finish_reason=finish)
    return httpx.Response(200, headers={"content-type": "application/json"}, content=whole)
