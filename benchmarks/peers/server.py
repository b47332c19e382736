"""An OpenAI-compatible server on the loopback interface that takes as long as a hosted model would."""

import asyncio
import multiprocessing
import socket
from collections import Counter
from collections.abc import AsyncIterator, Iterator
from contextlib import contextmanager
from math import ceil
from time import monotonic, process_time
from typing import Any

import uvicorn
from starlette.applications import Starlette
from starlette.requests import Request
from starlette.responses import JSONResponse, Response, StreamingResponse
from starlette.routing import Route

from benchmarks.peers.model import BYTES_A_TOKEN, compact, reply_to
from benchmarks.peers.outline import Outline

FIRST_TOKEN = 0.5
AN_INPUT_TOKEN = 0.00004
AN_OUTPUT_TOKEN = 1 / 60
RUN_HEADER = "x-run"


def tokens(text: str) -> int:
    return ceil(len(text.encode()) / BYTES_A_TOKEN)


class _Endpoint:
    def __init__(self, outlines: dict[str, Outline], scale: float) -> None:
        self._outlines, self._scale = outlines, scale
        self._tokens: Counter[str] = Counter()

    async def tally(self, request: Request) -> Response:
        return JSONResponse({"tokens": self._tokens, "cpu": process_time()})

    async def complete(self, request: Request) -> Response:
        arrived, body, run = monotonic(), await request.json(), request.headers[RUN_HEADER]
        reply = reply_to(self._outlines[run], body["messages"])
        read = tokens(compact([body[key] for key in ("messages", "tools", "response_format") if key in body]))
        written = tokens(reply.text + "".join(map(compact, reply.calls)))
        self._tokens[run] += read + written
        usage = {"prompt_tokens": read, "completion_tokens": written, "total_tokens": read + written}
        head = {"id": f"{run}-{self._tokens[run]}", "created": 0, "model": body["model"]}
        calls = [
            {
                "index": n,
                "id": f"call_{len(body['messages'])}_{n}",
                "type": "function",
                "function": {"name": call["name"], "arguments": compact(call["arguments"])},
            }
            for n, call in enumerate(reply.calls)
        ]
        message = {"role": "assistant"} | ({"tool_calls": calls} if calls else {})
        ending = {"index": 0, "finish_reason": "tool_calls" if calls else "stop"}

        async def wait_for(token: int) -> None:
            due = FIRST_TOKEN + read * AN_INPUT_TOKEN + token * AN_OUTPUT_TOKEN
            await asyncio.sleep(arrived + due * self._scale - monotonic())

        def event(choice: dict[str, Any], **more: Any) -> str:
            return f"data: {compact({**head, 'object': 'chat.completion.chunk', 'choices': [choice], **more})}\n\n"

        async def stream() -> AsyncIterator[str]:
            for start in range(0, len(reply.text), BYTES_A_TOKEN):
                end = start + BYTES_A_TOKEN
                await wait_for(tokens(reply.text[:end]))
                yield event({"index": 0, "delta": {"role": "assistant", "content": reply.text[start:end]}})
            await wait_for(written)
            yield event({**ending, "delta": message}, usage=usage) + "data: [DONE]\n\n"

        if body.get("stream"):
            return StreamingResponse(stream(), media_type="text/event-stream")
        await wait_for(written)
        choice = {**ending, "message": {**message, "content": reply.text or None}}
        return JSONResponse({**head, "object": "chat.completion", "choices": [choice], "usage": usage})


def _serve(listener: socket.socket, outlines: dict[str, Outline], scale: float) -> None:
    endpoint = _Endpoint(outlines, scale)
    routes = [Route("/chat/completions", endpoint.complete, methods=["POST"]), Route("/tally", endpoint.tally)]
    config = uvicorn.Config(Starlette(routes=routes), log_level="warning", timeout_keep_alive=3600)
    uvicorn.Server(config).run([listener])


@contextmanager
def serving(outlines: dict[str, Outline], scale: float) -> Iterator[str]:
    """The address of a fresh process that is given the outlines, by run, and nothing else."""
    with socket.create_server(("127.0.0.1", 0)) as listener:
        listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        address = f"http://127.0.0.1:{listener.getsockname()[1]}"
        spawn = multiprocessing.get_context("spawn")
        process = spawn.Process(target=_serve, args=(listener, outlines, scale), daemon=True)
        process.start()
    try:
        yield address
    finally:
        process.kill()
        process.join()
