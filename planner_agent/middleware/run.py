"""An agent's middleware in one run: what happens at each of the places where the run calls its `Hooks`."""

from collections.abc import Callable, Coroutine, Sequence
from dataclasses import replace
from typing import Any

from langchain.agents.middleware import PIIDetectionError
from langchain_core.messages import AIMessage, BaseMessage, ToolMessage
from langchain_core.messages.tool import tool_call

from planner_agent.errors import SetupError
from planner_agent.middleware.hooks import Hooked, StateHooks, check_not_ended, end_run, gist
from planner_agent.middleware.model_calls import TooLong, WrappedModelCall, asker
from planner_agent.middleware.pii import Screen, redact_input, redact_value
from planner_agent.middleware.schema import ENDED, WITHHELD
from planner_agent.middleware.stack import Stack
from planner_agent.middleware.tool_calls import WrappedToolCall
from planner_agent.models.model import Model, ModelCall
from planner_agent.models.reply import Reply
from planner_agent.plan.wire import ANSWER
from planner_agent.questions import QUESTION
from planner_agent.react.steps import ReactStep, ToolRequest
from planner_agent.react.tools import Tool, Toolbox
from planner_agent.results import Step
from planner_agent.runtime.calls import Invocation
from planner_agent.runtime.run import CallContext
from planner_agent.storage.records import Key
from planner_agent.workers.registry import WorkerRegistry

_SMALLEST_SCALE = 1 / 512


class RunHooks:
    def __init__(
        self,
        stack: Stack,
        registry: WorkerRegistry,
        conversation: Sequence[BaseMessage],
        inputs: Any = None,
        checked: int = 0,
    ) -> None:
        """`checked` is how many messages the conversation had when the turn began."""
        self._stack, self._registry, self.conversation = stack, registry, list(conversation)
        self._hooks, self._inputs, self._checked = StateHooks(), inputs, checked
        self._computed: list[Any] = []
        self._callees = {*(tool.name for tool in registry.all_tools), *registry.workers}
        self._blocked: PIIDetectionError | None = None
        """For a result, which has to be recorded first. The next call or the answer raises it."""
        self.reads_replies = stack.reads_replies
        self.holds_answer = stack.hides_output or bool(stack.after_agent)

    async def begin(self, ctx: CallContext) -> Hooked:
        """The conversation that the turn starts from."""
        hooked = await self._hooks.run_in_node(ctx, self._stack.before_agent, "before_agent", self.conversation)
        return replace(hooked, messages=redact_input(ctx, self._stack.pii, hooked.messages))

    async def conclude(self, ctx: CallContext, answer: str, id: str) -> tuple[str, list[BaseMessage] | None]:
        self._check_not_blocked()
        if ctx.run.outer:  # a sub-plan's answer is a worker's result, and the turn goes on
            return answer, None
        answer = self._screen(ctx).answer(ctx.run.state.values.get(ENDED, answer))
        messages = [*self.conversation, AIMessage(answer, id=id)]
        if added := messages[self._checked : -1]:  # by a resume, or by `update_state`
            messages[self._checked : -1] = redact_input(ctx, self._stack.pii, added)
        hooked = await self._hooks.run_in_node(ctx, self._stack.after_agent, "after_agent", messages)
        before = [each for each in hooked.messages if each.id != id]
        if hooked.messages and isinstance(last := hooked.messages[-1], AIMessage):
            answer, before = str(last.text), [each for each in before if each is not last]
        return answer, None if gist(before) == gist(self.conversation) else before

    async def ask(self, ctx: CallContext, place: Key, model: Model, call: ModelCall, turn: int) -> AIMessage:
        self._check_not_blocked()
        check_not_ended(ctx)
        place, listener = (call.role, *place), call.listener
        await self._count_model_call(ctx, place)
        if self._stack.hides_output:
            ctx = replace(ctx, config={**ctx.config, "tags": [*ctx.config.get("tags", ()), "nostream"]})
        # Nothing may act on a reply, or start one of its calls, before the hooks have seen it.
        call = replace(call, listener=None if self.reads_replies else listener, call_listener=None)
        scale = 1.0
        while True:
            system, prompt = await self._before_model(ctx, place, call.prompt(scale))
            tools, may_shrink = self._registry.all_tools, scale > _SMALLEST_SCALE
            wrapped = WrappedModelCall(ctx, self._stack, tools, model, call, turn, may_shrink)
            try:
                message = await wrapped.reply([*system, *prompt], self.conversation)
                break
            except TooLong:
                scale /= 2
        place = (*place, gist([message]))  # after a crash the model may have said something else
        async with self._hooks.turn.held(ctx.scope):
            for n, update in enumerate([wrapped.withheld_update(), *wrapped.updates]):
                await ctx.run.state.apply(ctx.scope, (ctx.attempt, *place, n), update, "A `wrap_model_call` hook")
        if not message.tool_calls:  # a reply with calls meets `after_model` in `review`
            message = await self._after_model(ctx, place, prompt, message)
        if listener and self.reads_replies:
            listener.feed(Reply(message).written)
        return message

    async def review(self, ctx: CallContext, number: int, step: ReactStep, tools: Toolbox) -> list[ToolRequest]:
        """`after_model` sees every call before it is made: a planned one too, as a message that asks for it."""
        is_planned = step.message is None
        place: Key = ("calls", number)
        begun = [ctx.run.journal.has_begun((ctx.attempt, number, n)) for n in range(len(step.requests))]
        if not any(begun):  # a resumed run still goes over what has been made
            self._check_not_blocked()
            check_not_ended(ctx)
        known = {
            request.id: tool_call(name=tool.name, args=request.args, id=request.id)
            for request in step.requests
            if not request.fault and (tool := tools.get(request.name)) and self._registry.all_tools.get(tool.name)
        }
        asking = (step.message or AIMessage("")).model_copy(update={"tool_calls": list(known.values()), "id": None})
        messages = [*self.conversation, asking]
        hooked = await self._hooks.run(ctx, self._stack.before_calls, "after_model", place, messages)
        added = await self._added(ctx, hooked, self.conversation)
        calls = {call["id"]: call for each in added if isinstance(each, AIMessage) for call in each.tool_calls}
        answers = {each.tool_call_id: str(each.text) for each in added if isinstance(each, ToolMessage)}
        if calls.keys() - known.keys():
            raise SetupError("An `after_model` hook added a tool call. It may only change, answer or remove one.")
        withheld = ctx.run.state.values.get(WITHHELD, {}).get(asker(ctx, is_planned), ())

        def reviewed(n: int, request: ToolRequest) -> ToolRequest:
            if request.id not in known:
                return request
            if request.id in answers or request.id not in calls:
                return replace(request, fault=f"Error: {answers.get(request.id, 'A middleware removed this call.')}")
            name, args = calls[request.id]["name"], calls[request.id]["args"]
            if name in withheld and not begun[n]:
                return replace(request, fault=f"Error: The tool {name!r} is not available now.")
            return replace(request, name=name, args=args)

        return [reviewed(n, request) for n, request in enumerate(step.requests)]

    async def call_tool(
        self,
        ctx: CallContext,
        tool: Tool,
        request: ToolRequest,
        state: dict[str, Any],
        invocation: Invocation,
        make: Callable[[Invocation], Coroutine[Any, Any, Step]],
    ) -> Step:
        if not (self._stack.around_tool and self._registry.all_tools.get(tool.name)):
            return await make(invocation)
        wrapped = WrappedToolCall(ctx, self._stack.around_tool, tool, request, state)
        step = await make(wrapped.around(invocation))
        if wrapped.raised:
            raise wrapped.raised
        return step

    def screened(self, ctx: CallContext, step: Step) -> Step:
        """Covers what `wrap_tool_call` does not: artifacts, errors, workers, and replies from a hook or a person."""
        is_input = bool(step.call and step.call.name == QUESTION)  # the user has typed it
        rules = [rule for rule in self._stack.pii if rule.apply_to_tool_results or (is_input and rule.apply_to_input)]
        if not (rules and step.call and step.call.name in self._callees):
            return step
        try:
            observation = redact_value(ctx, rules, step.observation)
        except PIIDetectionError as error:
            self._blocked = error
            observation = redact_value(ctx, rules, step.observation, may_block=False)
        artifact = redact_value(ctx, rules, step.artifact, may_block=False)  # no reason to stop a `create_agent`
        return step.model_copy(update={"observation": observation, "artifact": artifact})

    def as_output(self, ctx: CallContext, text: str) -> str:
        rules = [rule for rule in self._stack.pii if rule.apply_to_output]
        return str(redact_value(ctx, rules, text, may_block=False))

    def note_computed(self, value: Any) -> None:
        if self._stack.pii:
            self._computed.append(value)

    def _check_not_blocked(self) -> None:
        if self._blocked:
            raise self._blocked

    def _screen(self, ctx: CallContext, system: Sequence[BaseMessage] = ()) -> Screen:
        known = [*self.conversation, *system, *filter(None, [self._stack.system])]
        return Screen(ctx, self._stack.pii, known, self._callees, self._inputs, self._computed)

    async def _count_model_call(self, ctx: CallContext, place: Key) -> None:
        """A call counts from its start, so that calls side by side cannot pass a limit together."""
        state: Any
        for limit in self._stack.model_limits:
            key = (ctx.attempt, limit.name, *place)
            async with self._hooks.turn.held(ctx.scope):
                if ctx.run.state.has_applied(key):
                    continue
                state = {**ctx.run.state.values, "messages": []}
                if over := limit.before_model(state, ctx.runtime):
                    raise await end_run(ctx, over["messages"][-1].text)
                await ctx.run.state.apply(ctx.scope, key, limit.after_model(state, ctx.runtime) or {}, limit.name)

    async def _before_model(
        self, ctx: CallContext, place: Key, prompt: list[BaseMessage]
    ) -> tuple[list[BaseMessage], list[BaseMessage]]:
        """The role's system message, if it has one, and the other messages as the hooks have left them."""
        system = [each for each in prompt[:1] if each.type == "system"]
        messages = self._screen(ctx, system).prompt(prompt[len(system) :])
        if not self._stack.before_model:
            return system, messages
        hooked = await self._hooks.run(
            ctx, self._stack.before_model, "before_model", (*place, gist(messages)), messages
        )
        if hooked.ending:
            raise await end_run(ctx, hooked.ending)
        if gist(hooked.messages) == gist(messages):
            return system, hooked.messages
        return system, self._screen(ctx, system).prompt(hooked.messages)  # a hook may add a user's profile

    async def _after_model(
        self, ctx: CallContext, place: Key, prompt: list[BaseMessage], reply: AIMessage
    ) -> AIMessage:
        hooked = await self._hooks.run(ctx, self._stack.after_model, "after_model", place, [*prompt, reply])
        added = await self._added(ctx, hooked, prompt)
        return next((each for each in reversed(added) if isinstance(each, AIMessage)), AIMessage(""))

    async def _added(self, ctx: CallContext, hooked: Hooked, before: Sequence[BaseMessage]) -> list[BaseMessage]:
        """The reply as `after_model` has left it, and what it has put after that."""
        if hooked.ending:
            raise await end_run(ctx, hooked.ending.removeprefix(ANSWER).strip())
        kept = hooked.messages[: len(before)]
        if any(new is not old for new, old in zip(kept, before, strict=False)) and gist(kept) != gist(before):
            raise SetupError(
                "An `after_model` hook changed messages before the reply, but those are one call's prompt. "
                "Change a prompt in `before_model`, and the stored conversation in `after_agent`."
            )
        return hooked.messages[len(before) :]
