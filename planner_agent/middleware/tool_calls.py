"""One tool call inside the `wrap_tool_call` hooks.

The hooks and all their tries are one call in the ledger. So what is recorded, and what any model is later told, is
the reply as the hooks have left it.
"""

import asyncio
import json
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, replace
from typing import Any

from langchain_core.messages import ToolMessage
from langchain_core.messages.tool import tool_call
from langchain_core.runnables import RunnableConfig
from langgraph.errors import GraphInterrupt
from langgraph.prebuilt import ToolRuntime
from langgraph.prebuilt.tool_node import ToolCallRequest
from langgraph.types import Command

from planner_agent.compat.config import runtime_of
from planner_agent.compat.middleware import chain_async_tool_hooks, chain_tool_hooks
from planner_agent.errors import Contradiction, SetupError, Vetoed
from planner_agent.middleware.data import keeping_all
from planner_agent.middleware.hooks import Through
from planner_agent.middleware.stack import Middleware, forms
from planner_agent.plan.refs import copy_of
from planner_agent.react.commands import split_commands
from planner_agent.react.steps import ToolRequest
from planner_agent.react.tools import Tool
from planner_agent.results import Step
from planner_agent.runtime.budget import Unfinishable
from planner_agent.runtime.calls import Invocation
from planner_agent.runtime.outcomes import leaves_outcome_unknown, with_async_iterator_read, with_iterator_read
from planner_agent.runtime.run import CallContext
from planner_agent.storage.codec import digest
from planner_agent.text import as_text


def usable_forms(hooks: Sequence[Middleware], tool: Tool) -> tuple[bool, bool]:
    """Whether the hooks and the tool can run as one sync call, and as one async call."""
    both = [forms(each, "wrap_tool_call") for each in hooks]
    sync = all(sync for sync, _ in both) and tool.is_sync
    async_ = all(async_ for _, async_ in both)
    if not (sync or async_):
        name = next(each.name for each, (_, async_) in zip(hooks, both, strict=True) if not async_)
        raise SetupError(f"The call of {tool.name!r} can only be async, so {name} needs `awrap_tool_call`.")
    return sync, async_


class _Final(BaseException):
    """An outcome that no hook may change or try again, such as a doubt inside a nested agent."""

    def __init__(self, step: Step) -> None:
        self.step = step


@dataclass
class WrappedToolCall:
    ctx: CallContext
    hooks: Sequence[Middleware]
    tool: Tool
    request: ToolRequest
    state: dict[str, Any]

    def __post_init__(self) -> None:
        self.raised: Exception | None = None
        """By a hook. It ends the run, once the call's outcome has been saved."""
        self._replies: list[tuple[Any, Step]] = []
        self._errors: list[Exception] = []
        self._outcome = Step()

    def around(self, plain: Invocation) -> Invocation:
        def sync(config: RunnableConfig) -> Step:
            def handle(request: ToolCallRequest) -> ToolMessage | Command[Any]:
                inner = self._inner(request)
                assert inner.sync
                with self._trying():
                    return self._as_reply(with_iterator_read(inner.sync(config)))

            chain = chain_tool_hooks([each.wrap_tool_call for each in self.hooks])
            assert chain
            with self._ending():
                self._outcome = self._as_step(chain(self._request(config), handle))
            return self._outcome

        async def async_(config: RunnableConfig) -> Step:
            async def handle(request: ToolCallRequest) -> ToolMessage | Command[Any]:
                inner = self._inner(request)
                with self._trying():
                    if inner.async_:
                        return self._as_reply(await with_async_iterator_read(await inner.async_(config)))
                    assert inner.sync
                    return self._as_reply(with_iterator_read(await asyncio.to_thread(inner.sync, config)))

            chain = chain_async_tool_hooks([each.awrap_tool_call for each in self.hooks])
            assert chain
            with self._ending():
                self._outcome = self._as_step(await chain(self._request(config), handle))
            return self._outcome

        can_sync, can_async = usable_forms(self.hooks, self.tool)
        # A sync tool gets a thread of its own, as it does without hooks.
        is_async = can_async and bool(plain.async_ or not can_sync)
        return replace(plain, sync=sync if can_sync else None, async_=async_ if is_async else None)

    @property
    def _has_acted(self) -> bool:
        return self.tool.effects and any(step.outcome == "ok" for _, step in self._replies)

    def _request(self, config: RunnableConfig) -> ToolCallRequest:
        ours, id = runtime_of(config), self.request.id
        runtime = ToolRuntime(self.state, ours.context, config, ours.stream_writer, id, ours.store)
        call = tool_call(name=self.tool.name, args=copy_of(self.request.args), id=id)
        return ToolCallRequest(call, self.tool.tool, self.state, runtime)

    def _inner(self, request: ToolCallRequest) -> Invocation:
        name, args = self.tool.name, request.tool_call["args"]
        if request.tool is None or {request.tool.name, request.tool_call["name"]} != {name}:
            raise Through from SetupError(f"A middleware put another tool in place of {name!r}. Use `after_model`.")
        needs_approval = any(name in approver.names for approver in self.ctx.approvers)
        if needs_approval and digest(args) != digest(self.request.args):
            raise Through from SetupError(
                f"A middleware changed the arguments of {name!r}, which a person approves as they are shown. "
                "Change them in `after_model`, which comes before the approval."
            )
        tool = self.tool if request.tool is self.tool.tool else Tool(request.tool)
        return tool.invocation(args, self.request.id, request.state, 0, lambda: None)

    @contextmanager
    def _trying(self) -> Iterator[None]:
        """Around the tool itself."""
        try:
            yield
        except GraphInterrupt:
            raise
        except Exception as error:
            self._errors.append(error)
            is_in_doubt = self.tool.effects and leaves_outcome_unknown(error)
            if is_in_doubt or isinstance(error, Contradiction | Vetoed | Unfinishable | SetupError):
                raise Through from error
            raise

    @contextmanager
    def _ending(self) -> Iterator[None]:
        """Around the hooks."""
        try:
            yield
        except _Final as final:
            self._outcome = final.step
        except (Through, Exception) as caught:
            error = caught.__cause__ if isinstance(caught, Through) else caught
            assert isinstance(error, Exception)
            is_the_tools = any(error is each for each in self._errors)
            if is_the_tools and (isinstance(caught, Through) or not self._has_acted):
                raise error from error.__cause__
            if isinstance(error, GraphInterrupt | Contradiction) and not self._has_acted:
                raise
            if isinstance(error, GraphInterrupt):
                error = SetupError("A middleware paused after a call with effects, which a resume would repeat.")
            self.raised = error
            stopped = f"A middleware stopped this call with {type(error).__name__}."
            self._outcome = self._failed(Step(observation=stopped, outcome="error"))

    def _as_reply(self, step: Step) -> ToolMessage | Command[Any]:
        if step.outcome not in ("ok", "error"):
            raise _Final(step)
        content = step.observation if _is_blocks(step.observation) else as_text(step.observation)
        self._replies.append((copy_of(content), step))
        status = "success" if step.outcome == "ok" else "error"
        message = ToolMessage(
            content, tool_call_id=self.request.id, name=self.tool.name, artifact=step.artifact, status=status
        )
        return Command(update={**step.update, "messages": [message]}) if step.update else message

    def _as_step(self, returned: Any) -> Step:
        """A reply that the hooks have left alone is still the object that the tool returned."""
        message, update = split_commands(returned)
        if not isinstance(message, ToolMessage):
            return Step(observation=message, update=update)
        observation, artifact = message.content, message.artifact
        if same := next((step for content, step in reversed(self._replies) if content == message.content), None):
            observation = same.observation
        elif self._replies:
            last = self._replies[-1][1]
            if artifact is last.artifact:
                artifact = None  # a plan would read it in place of the changed reply
            if isinstance(observation, str) and not isinstance(last.observation, str):
                observation = _as_data(observation)
        step = Step(observation=observation, artifact=artifact, update=update, reused=bool(same and same.reused))
        return self._failed(step) if message.status == "error" else step

    def _failed(self, step: Step) -> Step:
        """A call that has acted all the same must not look as if it were safe to make again. See `was_made`."""
        return step.model_copy(update={"outcome": "error", "artifact": [Step()] if self._has_acted else step.artifact})


def _is_blocks(value: Any) -> bool:
    kinds = ("text", "image", "image_url", "file", "audio")
    return type(value) is list and bool(value) and all(type(b) is dict and b.get("type") in kinds for b in value)


def _as_data(text: str) -> Any:
    with suppress(ValueError):
        return json.loads(text, object_pairs_hook=keeping_all)
    return text
