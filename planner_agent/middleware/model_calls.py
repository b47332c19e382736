"""One model call inside the `wrap_model_call` hooks."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any, cast

from langchain.agents.middleware import ModelRequest, ModelResponse
from langchain_core.messages import AIMessage, BaseMessage, SystemMessage
from langgraph.errors import GraphInterrupt

from planner_agent import prompts
from planner_agent.compat.config import as_current
from planner_agent.compat.middleware import chain_async_model_hooks, chain_model_hooks
from planner_agent.concurrency.scope import drive
from planner_agent.errors import SetupError
from planner_agent.middleware.hooks import Through, end_run
from planner_agent.middleware.schema import WITHHELD
from planner_agent.middleware.stack import Stack
from planner_agent.models.faults import Fault, Refused
from planner_agent.models.model import Model, ModelCall
from planner_agent.react.commands import update_in
from planner_agent.react.tools import Toolbox
from planner_agent.runtime.budget import OverBudget, Unfinishable
from planner_agent.runtime.run import CallContext

_NOT_NOW = "These tools are not available now, so do not call them:"
_WAITED_OUT = (Fault.PASSING, Fault.BUSY, Fault.SILENT, Fault.UNREACHABLE)


class TooLong(BaseException):
    """The prompt has to shrink, and the hooks must then see it again."""


def asker(ctx: CallContext, is_planner: bool = False) -> str:
    """Whose request it is, as a key of `WITHHELD`. A planner has no attempt, and each sub-plan has its own planner."""
    attempt = "" if is_planner else ctx.attempt
    return f"{ctx.run.id} {attempt}" if ctx.run.outer else attempt


class WrappedModelCall:
    def __init__(
        self, ctx: CallContext, stack: Stack, tools: Toolbox, model: Model, call: ModelCall, turn: int, may_shrink: bool
    ) -> None:
        self._ctx, self._stack, self._tools, self._model, self._call = ctx, stack, tools, model, call
        self._turn, self._may_shrink = turn, may_shrink
        self._own_system = ""
        self._has_asked = self._has_reply = False
        self._failures: list[tuple[Exception, Exception]] = []
        """Each error of a provider that the hooks were given, with the one of ours that it stands for."""
        self._withheld: list[str] = []
        self.updates: list[dict[str, Any]] = []

    async def reply(self, prompt: list[BaseMessage], conversation: Sequence[BaseMessage]) -> AIMessage:
        """The hooks see the app's own system prompt, which they may replace, and never the role's."""
        ctx, stack = self._ctx, self._stack
        if prompt and prompt[0].type == "system":
            self._own_system, prompt = str(prompt[0].text), prompt[1:]
        request: ModelRequest[Any] = ModelRequest(
            model=self._model.chat,
            messages=cast(Any, prompt),
            system_message=stack.system,
            tool_choice=self._call.tool_choice,
            tools=[*(tool.tool for tool in self._tools), *filter(_is_built_in, self._call.tools)],
            state=cast(Any, {**ctx.run.state.values, "messages": list(conversation)}),
            runtime=ctx.runtime,
        )
        try:
            with as_current(ctx.config):
                response = await self._through_hooks(request)
        except Through as through:
            assert through.__cause__
            raise through.__cause__ from None
        except GraphInterrupt:
            raise SetupError("`wrap_model_call` cannot pause a run. Call `interrupt()` in `before_model`.") from None
        except Exception as error:
            if ours := next((ours for theirs, ours in self._failures if theirs is error), None):
                raise ours from None
            raise
        message = next((each for each in reversed(response.result) if isinstance(each, AIMessage)), AIMessage(""))
        if self._failures and not self._has_reply:  # a hook's words about the failure are no plan and no result
            raise await end_run(ctx, str(message.text))
        return message

    def withheld_update(self) -> dict[str, Any]:
        """The planner reads of its tools in the prompt, so one that a hook takes away must be refused when called."""
        known = self._ctx.run.state.values.get(WITHHELD, {})
        if known.get(asker(self._ctx), []) == self._withheld:
            return {}
        return {WITHHELD: {**known, asker(self._ctx): self._withheld}}

    async def _through_hooks(self, request: ModelRequest[Any]) -> ModelResponse[Any]:
        hooks = self._stack.around_model
        if not hooks:
            return await self._handle(request)
        if self._ctx.scope.loop:
            async_chain = chain_async_model_hooks([each.awrap_model_call for each in hooks])
            assert async_chain
            result = await async_chain(request, self._handle)
        else:
            chain = chain_model_hooks([each.wrap_model_call for each in hooks])
            assert chain
            result = chain(request, lambda request: drive(self._handle(request)))
        self.updates = list(map(update_in, result.commands))
        return result.model_response

    async def _handle(self, request: ModelRequest[Any]) -> ModelResponse[Any]:
        """The innermost handler. Only a provider's own error is raised to the hooks."""
        failure: Exception | None = None

        def on_failure(error: Exception, fault: Fault, words: str) -> None:
            nonlocal failure
            failure = error
            if self._stack.retries_models and fault in _WAITED_OUT:
                raise Unfinishable(f"The model call failed. {words}")  # or every try of theirs would be eight of ours

        try:
            call = replace(self._as_call(request), on_failure=on_failure)
            if self._has_asked and call.listener:
                call.listener.restart()
            self._has_asked = True
            model = self._model if request.model is self._model.chat else Model.of(request.model)
            message = await model.ask_provider(self._ctx, call, self._turn)
        except Exception as error:
            gave_up = isinstance(error, Unfinishable | SetupError | Refused) and not isinstance(error, OverBudget)
            if not (failure and gave_up):
                raise Through from error
            self._failures.append((failure, error))
        else:
            self._has_reply = True
            return ModelResponse([message])
        raise failure

    def _as_call(self, request: ModelRequest[Any]) -> ModelCall:
        call = self._call
        names = [tool.name for tool in request.tools if not isinstance(tool, dict)]
        built_in = [tool for tool in request.tools if isinstance(tool, dict)]
        if not all(map(self._tools.get, names)) or any(tool not in call.tools for tool in built_in):
            raise SetupError("A middleware added a tool to a request. Give it in `tools`, and let the hook remove it.")
        if request.response_format is not None:
            raise SetupError("A middleware set a request's `response_format`. Give it when you build the agent.")
        if request.tool_choice not in (call.tool_choice, None, "auto"):
            raise SetupError("A middleware set `tool_choice`, but the plan chooses the calls. Say it in the prompt.")
        withheld = [tool for tool in self._tools if tool.name not in names]
        self._withheld, aliases = [tool.name for tool in withheld], [tool.alias for tool in withheld]
        own = prompts.join(self._own_system, f"{_NOT_NOW} {', '.join(aliases)}" if aliases else None)
        messages = [*_system(own, request.system_message), *request.messages]

        def prompt(scale: float) -> list[BaseMessage]:
            if scale < 1 and self._may_shrink:
                raise TooLong
            return messages

        functions = [spec for spec in call.tools if not (_is_built_in(spec) or spec["function"]["name"] in aliases)]
        return replace(
            call,
            prompt=prompt,
            tools=[*functions, *built_in],
            tool_choice=None if call.tool_choice in aliases else call.tool_choice,
            options={**call.options, **request.model_settings},
        )


def _is_built_in(spec: dict[str, Any]) -> bool:
    return "function" not in spec


def _system(own: str, theirs: SystemMessage | None) -> list[BaseMessage]:
    """The app's comes last, so that a cache mark on it covers ours too."""
    if theirs is None or isinstance(theirs.content, str):
        text = prompts.join(own, theirs.text if theirs else None)
        return [SystemMessage(text)] if text else []
    return [SystemMessage([{"type": "text", "text": own}, *theirs.content]) if own else theirs]
