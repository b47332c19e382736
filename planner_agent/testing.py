"""A scripted chat model, for tests and for trying things out without a key."""

import asyncio
import re
import time
from collections.abc import AsyncIterator, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

from langchain_core.language_models import BaseChatModel
from langchain_core.messages import AIMessage, AIMessageChunk, BaseMessage
from langchain_core.messages.ai import UsageMetadata
from langchain_core.messages.tool import tool_call, tool_call_chunk
from langchain_core.outputs import ChatGeneration, ChatGenerationChunk, ChatResult
from langchain_core.runnables import Runnable, ensure_config
from pydantic import Field

from planner_agent.errors import Contradiction
from planner_agent.plan import Patch, Plan
from planner_agent.plan.wire import ANSWER
from planner_agent.plan.writing import write
from planner_agent.react.tools import Toolbox, alias_of
from planner_agent.react.transcript import write_example_step
from planner_agent.results import Call, owner_of
from planner_agent.runtime.meter import ROLE
from planner_agent.text import as_text

__all__ = ["ScriptedCall", "ScriptedModel"]


@dataclass(frozen=True)
class ScriptedCall:
    """A call that the model received."""

    role: str
    subtask: str | None
    messages: list[BaseMessage]

    @property
    def prompt(self) -> str:
        return "\n".join(message.text for message in self.messages)


class ScriptedModel(BaseChatModel):
    """Replies by role and by subtask, in the text that a real model writes, so the real parsers run.

    A list is gone through once in each run, and its last entry repeats. Any entry may be a function of the
    prompt's messages, and an exception is raised as the provider's. Token counts are simulated.
    """

    plan: Any = None
    """A `Plan` or its text, or a list of them. With None, the planner answers directly."""
    subtasks: dict[str, Any] = Field(default_factory=dict)
    """Replies by subtask id: a final text, a `(tool, args)` pair, a list of pairs, a `(thought, tool, args)`
    triple or a `Contradiction`. A fan-out's children use `id[0]` or else `id`; `react_graph` uses "react"."""
    patches: list[Any] = Field(default_factory=list)
    """A `Patch` or its text for each call to the re-planner. After them it gives an empty patch."""
    answer: Any = "Scripted answer."
    sub_plans: dict[str, "str | ScriptedModel"] = Field(default_factory=dict)
    """By subtask id, the text of its sub-plan, or a script with that sub-plan's `plan`, `patches` and `answer`."""
    latency: float = 0
    """Simulated seconds before each reply, and before each line of a plan."""
    calls: list[ScriptedCall] = Field(default_factory=list, repr=False, exclude=True)

    @property
    def _llm_type(self) -> str:
        return "scripted"

    def _get_llm_string(self, stop: list[str] | None = None, **kwargs: Any) -> str:
        return repr([self.plan, self.subtasks, self.patches, self.answer, *self.sub_plans.items()])

    def bind_tools(self, tools: Sequence[Any], **kwargs: Any) -> Runnable[Any, AIMessage]:
        return self

    def _reply(self, messages: list[BaseMessage]) -> AIMessage:
        facts = ensure_config().get("metadata", {})
        role, subtask = facts.get(ROLE, "worker"), facts.get("subtask")
        turn = facts.get("planner_turn", sum(message.type == "ai" for message in messages))
        self.calls.append(ScriptedCall(role, subtask if role == "worker" else None, list(messages)))
        id = subtask or "react"
        replies = self.subtasks.get(id, self.subtasks.get(owner_of(id), f"Scripted result of {id}."))
        level = self.sub_plans.get(id, self.sub_plans.get(owner_of(id), self))
        if isinstance(level, str):
            level = ScriptedModel(plan=level, answer=self.answer)
        script = {
            "planner": level.plan,
            "replanner": [*level.patches, Patch()],
            "responder": level.answer,
            "reasoner": self.answer,
        }.get(role, replies)
        if role == "planner" and script is None:
            return AIMessage(f"{ANSWER} {_pick(level.answer, 0, messages)}")
        reply = _pick(script, turn, messages)
        if isinstance(reply, Plan | Patch):
            subtasks = reply.subtasks if isinstance(reply, Plan) else reply.add
            return AIMessage(write(reply, {s.tool: alias_of(s.tool) for s in subtasks if s.tool}))
        return _message(reply, turn, facts.get("planner_form", ""))

    def _whole(self, messages: list[BaseMessage]) -> AIMessage:
        message = self._reply(messages)
        read = sum(len(m.text) for m in messages) // 4 + 1
        written = len(f"{message.text}{message.tool_calls or ''}") // 4 + 1
        message.usage_metadata = UsageMetadata(input_tokens=read, output_tokens=written, total_tokens=read + written)
        return message

    def _chunks(self, messages: list[BaseMessage]) -> Iterator[tuple[float, ChatGenerationChunk]]:
        message = self._whole(messages)
        is_plan = ensure_config().get("metadata", {}).get(ROLE) in ("planner", "replanner")
        # A plan's line is known to have closed at the first character of the next.
        pieces = re.findall(r"[^\n]*\n\s*\S?|[^\n]+" if is_plan else r"\s*\S+|\s+", message.text)
        for n, piece in enumerate(pieces):
            pause = self.latency if is_plan or n == 0 else 0
            yield pause, ChatGenerationChunk(message=AIMessageChunk(content=piece))
        calls: list[Any] = [*message.tool_calls, *message.invalid_tool_calls]
        parts = [
            tool_call_chunk(name=call["name"], args=as_text(call["args"]), id=call["id"], index=n)
            for n, call in enumerate(calls)
        ]
        last = AIMessageChunk(
            content="",
            tool_call_chunks=parts,
            additional_kwargs=message.additional_kwargs,
            response_metadata=message.response_metadata,
            usage_metadata=message.usage_metadata,
            chunk_position="last",
        )
        yield 0 if pieces else self.latency, ChatGenerationChunk(message=last)

    def _generate(self, messages: list[BaseMessage], *args: Any, **kwargs: Any) -> ChatResult:
        message = self._whole(messages)
        if self.latency:
            time.sleep(self.latency)
        return ChatResult(generations=[ChatGeneration(message=message)])

    async def _agenerate(self, messages: list[BaseMessage], *args: Any, **kwargs: Any) -> ChatResult:
        message = self._whole(messages)
        await asyncio.sleep(self.latency)
        return ChatResult(generations=[ChatGeneration(message=message)])

    def _stream(self, messages: list[BaseMessage], *args: Any, **kwargs: Any) -> Iterator[ChatGenerationChunk]:
        for pause, chunk in self._chunks(messages):
            if pause:
                time.sleep(pause)
            yield chunk

    async def _astream(
        self, messages: list[BaseMessage], *args: Any, **kwargs: Any
    ) -> AsyncIterator[ChatGenerationChunk]:
        for pause, chunk in self._chunks(messages):
            await asyncio.sleep(pause)
            yield chunk


def _pick(script: Any, turn: int, messages: list[BaseMessage]) -> Any:
    reply = script[min(turn, len(script) - 1)] if isinstance(script, list) else script
    reply = reply(messages) if callable(reply) else reply
    if isinstance(reply, Exception) and not isinstance(reply, Contradiction):
        raise reply
    return reply


def _message(reply: Any, turn: int, protocol: str) -> AIMessage:
    if isinstance(reply, AIMessage):
        return reply.model_copy()
    calls = reply if isinstance(reply, list) else [reply]
    in_text = protocol in ("schema", "json", "text")
    if not (calls and all(isinstance(call, tuple) for call in calls)):
        text = f"CONTRADICTION: {reply}" if isinstance(reply, Contradiction) else as_text(reply)
        as_written = not in_text or (protocol == "text" and "Action" in text)
        return AIMessage(text if as_written else write_example_step(protocol, "", text, Toolbox()))
    thought = calls[0][0] if len(calls[0]) == 3 else ""
    if in_text:
        return AIMessage(
            write_example_step(protocol, thought, Call(name=alias_of(calls[0][-2]), args=calls[0][-1]), Toolbox())
        )
    made = [tool_call(name=alias_of(c[-2]), args=c[-1], id=f"call_{turn}_{n}") for n, c in enumerate(calls)]
    return AIMessage(thought, tool_calls=made)
