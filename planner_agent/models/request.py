"""One request to a model, under a deadline that we keep ourselves."""

import threading
from collections.abc import Callable, Sequence
from contextlib import aclosing, closing
from math import inf
from time import monotonic
from typing import Any

from langchain_core.messages import AIMessage, BaseMessage
from langchain_core.messages.ai import UsageMetadata
from langchain_core.messages.tool import ToolCallChunk
from langchain_core.runnables import Runnable, RunnableConfig
from langchain_core.runnables.config import var_child_runnable_config

from planner_agent.concurrency.scope import Scope, Stopped
from planner_agent.limits import MAX_REPLY_CHARS
from planner_agent.models.faults import Silent
from planner_agent.models.reply import is_commentary, join
from planner_agent.runtime.budget import Hold, Unfinishable, estimate_tokens


class Request:
    """Runs beside its caller, who can therefore walk away from a server that has gone silent."""

    def __init__(
        self,
        model: Runnable[Any, Any],
        options: dict[str, Any],
        messages: list[BaseMessage],
        config: RunnableConfig,
        hold: Hold,
        on_text: Callable[[str], None] | None,
        on_calls: Callable[[Sequence[ToolCallChunk]], None] | None,
    ) -> None:
        self._model, self._messages, self._config = model, messages, config
        self._options, self._hold, self._on_text, self._on_calls = options, hold, on_text, on_calls
        self.chunks: list[AIMessage] = []
        self._heard = monotonic()
        self._is_thinking = False
        self._commentary: set[int | None] = set()
        """The indexes of such blocks, since only the first chunk of each says what it is."""
        self._characters = self._tokens = 0
        self._abandoned = False
        # So that no chunk of an abandoned request reaches the next one's listener.
        self._lock = threading.Lock()

    async def send(self, scope: Scope, stream: bool, silence: float, timeout: float, client_watches: bool) -> AIMessage:
        """While a model thinks, its server may send only pings, which no client passes on.

        So if the `client_watches` the connection for silence, that time is left to it.
        """
        scope.check()
        deadline = monotonic() + timeout
        task = scope.launch(lambda: self._sync(stream), lambda: self._async(stream))
        try:
            while not task.done:
                silent_at = inf if client_watches and self._is_thinking else self._heard + silence
                left = min(silent_at, deadline) - monotonic()
                if left <= 0:
                    raise Silent(f"no reply for {silence:g} s (model_timeout)")
                await scope.wait(task, min(left, silence))
        finally:
            with self._lock:
                self._abandoned = True
            if task.cancel:
                task.cancel()
        if type(task.error).__name__ in ("LengthFinishReasonError", "ContentFilterFinishReasonError"):
            return _cut(task.error)
        task.result()
        return join(self.chunks)

    def _sync(self, stream: bool) -> None:
        var_child_runnable_config.set(self._config)
        if not stream:
            self._take(self._model.invoke(self._messages, self._config, **self._options))
            return
        chunks: Any = self._model.stream(self._messages, self._config, **self._options)
        with closing(chunks):
            for chunk in chunks:
                self._take(chunk)

    async def _async(self, stream: bool) -> None:
        var_child_runnable_config.set(self._config)
        if not stream:
            self._take(await self._model.ainvoke(self._messages, self._config, **self._options))
            return
        chunks: Any = self._model.astream(self._messages, self._config, **self._options)
        async with aclosing(chunks):
            async for chunk in chunks:
                self._take(chunk)

    def _take(self, chunk: AIMessage) -> None:
        with self._lock:
            if self._abandoned:
                raise Stopped
            self._hear(chunk)

    def _hear(self, chunk: AIMessage) -> None:
        self._heard = monotonic()
        self.chunks.append(chunk)
        text = chunk.content if isinstance(chunk.content, str) else str(chunk.text)
        parts = getattr(chunk, "tool_call_chunks", ())
        written = text + "".join(part["args"] or "" for part in parts)
        self._is_thinking = not written
        self._characters += len(written)
        if self._characters > MAX_REPLY_CHARS:
            raise Unfinishable(f"The model's reply passed {MAX_REPLY_CHARS:,} characters.")
        if written and not chunk.usage_metadata:
            self._tokens += max(1, estimate_tokens(written) - 1)
            self._hold.grow(self._tokens)
        if self._on_text and (said := self._without_commentary(chunk)):
            self._on_text(said)
        if parts and self._on_calls and getattr(chunk, "chunk_position", None) != "last":
            self._on_calls(parts)

    def _without_commentary(self, chunk: AIMessage) -> str:
        if isinstance(chunk.content, str):
            return chunk.content
        said = ""
        for block in chunk.content:
            if isinstance(block, str):
                said += block
            elif is_commentary(block):
                self._commentary.add(block.get("index", -1))
            elif block.get("type") == "text" and block.get("index") not in self._commentary:
                said += block.get("text") or ""
        return said


def _cut(error: Any) -> AIMessage:
    """OpenAI's client raises for a schema-bound reply that was cut."""
    message = AIMessage("", response_metadata={"finish_reason": "length"})
    if used := getattr(getattr(error, "completion", None), "usage", None):
        message.usage_metadata = UsageMetadata(
            input_tokens=used.prompt_tokens, output_tokens=used.completion_tokens, total_tokens=used.total_tokens
        )
    return message
