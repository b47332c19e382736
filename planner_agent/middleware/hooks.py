"""The hooks that take the state and give an update: before and after the agent, and before and after a model."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from langchain_core.messages import AIMessage, BaseMessage
from langchain_core.runnables import RunnableConfig
from langgraph.graph import add_messages
from langgraph.types import Command

from planner_agent.compat.config import as_current, runtime_of
from planner_agent.concurrency.mutex import Mutex
from planner_agent.errors import SetupError
from planner_agent.middleware.schema import ENDED
from planner_agent.middleware.stack import Middleware, forms
from planner_agent.plan.refs import copy_of
from planner_agent.react.commands import update_in
from planner_agent.results import Call, Step
from planner_agent.runtime.budget import Unfinishable
from planner_agent.runtime.calls import Invocation, perform
from planner_agent.runtime.run import CallContext
from planner_agent.storage.codec import digest
from planner_agent.storage.records import Key

_NUMBERED = "unnamed-"


class Through(BaseException):
    """Carries its cause past the wrapping hooks, which would take it for a failure and try again."""


@dataclass(frozen=True)
class Hooked:
    """What some hooks have made of the messages."""

    messages: list[BaseMessage]
    ending: str | None = None
    """Set if one has jumped to the end: the answer that it left."""


class StateHooks:
    """Runs them one at a time in a run, since each may read a count and write it back."""

    def __init__(self) -> None:
        self.turn = Mutex()

    async def run(
        self, ctx: CallContext, stack: Sequence[Middleware], hook: str, place: Key, messages: Sequence[BaseMessage]
    ) -> Hooked:
        """Each one's outcome is recorded, so it may pause for a person, and a resumed run does not repeat it."""
        return await self._run(ctx, stack, hook, place, messages, recorded=True)

    async def run_in_node(
        self, ctx: CallContext, stack: Sequence[Middleware], hook: str, messages: Sequence[BaseMessage]
    ) -> Hooked:
        """As plain code of the node, for where none of the run's work is under way."""
        return await self._run(ctx, stack, hook, (), messages, recorded=False)

    async def _run(
        self,
        ctx: CallContext,
        stack: Sequence[Middleware],
        hook: str,
        place: Key,
        messages: Sequence[BaseMessage],
        recorded: bool,
    ) -> Hooked:
        now = list(messages)
        for middleware in stack:
            name = f"{middleware.name}.{hook}"
            async with self.turn.held(ctx.scope):
                invocation = _invocation(middleware, hook, ctx.run.state.values, now)
                if recorded:
                    step = await perform(ctx, (name, *place), Call(name=name), invocation)
                else:
                    step = await _call(ctx, invocation)
                update = dict(step.update)
                jump = update.pop("jump_to", None)
                await ctx.run.state.apply(ctx.scope, (ctx.attempt, name, *place), update, name)
            is_changed = step.observation is not None
            now = step.observation if is_changed else now
            if jump == "end":
                last = now[-1] if is_changed and now else None
                said = str(last.text) if isinstance(last, AIMessage) else ""
                return Hooked(now, said or f"{name} ended the run.")
            if jump:
                raise SetupError(f"{name} jumps to {jump!r}, but a plan has no such place; only 'end' is followed.")
        return Hooked(now)


async def end_run(ctx: CallContext, answer: str) -> Unfinishable:
    """No further call begins. Gives the error that ends the caller's work."""
    await ctx.run.state.apply(ctx.scope, (ENDED,), {ENDED: answer}, "A middleware")
    return Unfinishable(answer)


def check_not_ended(ctx: CallContext) -> None:
    if ENDED in ctx.run.state.values:
        raise Unfinishable(ctx.run.state.values[ENDED])


def gist(messages: Sequence[BaseMessage]) -> str:
    """The same for messages that say the same."""
    return digest([(each.type, each.content, getattr(each, "tool_calls", None)) for each in messages])


async def _call(ctx: CallContext, invocation: Invocation) -> Step:
    sync, async_ = invocation.sync, invocation.async_
    with as_current(ctx.config):
        task = ctx.scope.launch(
            (lambda: sync(ctx.config)) if sync else None, (lambda: async_(ctx.config)) if async_ else None
        )
    await ctx.scope.wait(task)
    return task.result()


def _invocation(middleware: Middleware, hook: str, values: dict[str, Any], messages: list[BaseMessage]) -> Invocation:
    """Its step has the hook's update, and as its observation the messages, if the hook has changed them."""
    shown: list[Any] = [_own_copy(message, n) for n, message in enumerate(messages)]  # hooks also edit them in place
    state = {**values, "messages": shown}

    def outcome(returned: Any) -> Step:
        update = update_in(returned) if isinstance(returned, Command) else dict(returned or {})
        merged: Any = add_messages(list(shown), update.pop("messages", []))
        after = [m.model_copy(update={"id": None}) if m.id.startswith(_NUMBERED) else m for m in merged]
        return Step(observation=None if gist(after) == gist(messages) else after, update=update)

    sync, async_ = forms(middleware, hook)

    async def run_async(config: RunnableConfig) -> Step:
        assert async_
        return outcome(await async_(state, runtime_of(config)))

    run_sync = (lambda config: outcome(sync(state, runtime_of(config)))) if sync else None
    return Invocation(run_sync, run_async if async_ else None, trusted=True)


def _own_copy(message: BaseMessage, n: int) -> BaseMessage:
    fields = {"id": message.id or f"{_NUMBERED}{n}", "content": copy_of(message.content)}
    if isinstance(message, AIMessage):
        fields["tool_calls"] = copy_of(message.tool_calls)
    return message.model_copy(update=fields)
