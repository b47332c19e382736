"""Watches the model and tool calls made inside foreign code: counts them, and refuses those that must not begin."""

from collections.abc import Collection, Iterator
from contextlib import contextmanager
from typing import Any
from uuid import UUID

from langchain_core.callbacks import BaseCallbackHandler
from langchain_core.messages import BaseMessage, ToolMessage
from langchain_core.outputs import LLMResult

from planner_agent.compat.tools import says_read_only
from planner_agent.errors import SetupError
from planner_agent.results import Call, Step
from planner_agent.runtime.budget import Hold, OverBudget, estimate_tokens
from planner_agent.runtime.outcomes import leaves_outcome_unknown
from planner_agent.runtime.run import CallContext
from planner_agent.text import call_text, describe_error

ROLE = "planner_role"
"""The metadata key on our own model calls, which count themselves."""
METER = "planner_meter"
"""The metadata key that names the innermost meter over a call."""


def charge(ctx: CallContext, hold: Hold, role: str, began: float, message: BaseMessage | None) -> None:
    usage = getattr(message, "usage_metadata", None) or {}
    tokens = {name: usage.get(name) for name in ("input_tokens", "output_tokens")}
    cost = hold.settle(**tokens, details=usage.get("input_token_details"))
    ctx.emit("model_called", role=role, seconds=ctx.run.clock - began, **tokens, cost=cost, cached=False)


class Refusal(BaseException):
    """Ends foreign code, carrying any cause. LangChain would log an `Exception`, and the code might retry it."""


@contextmanager
def _refusing() -> Iterator[None]:
    try:
        yield
    except (OverBudget, SetupError) as error:
        raise Refusal from error


class Meter(BaseCallbackHandler):
    run_inline = raise_error = True
    ignore_chain = ignore_retriever = ignore_custom_event = True

    def __init__(self, ctx: CallContext, approved: Collection[str] = (), tool: str | None = None) -> None:
        """`tool` names the foreign code, if that is itself a tool."""
        self._ctx, self._approved, self._tool = ctx, approved, tool
        self._acting: dict[UUID, Call] = {}
        self.made: list[Step] = []
        """The calls with effects that the code has made through LangChain tools."""
        self.doubts: dict[str, str] = {}
        """For each tool that was cut off in such a call, what happened."""
        self._open: dict[UUID, tuple[Hold, float]] = {}

    def on_tool_start(self, serialized: dict[str, Any], input_str: str, *, run_id: UUID, **kwargs: Any) -> None:
        self._ctx.scope.check()
        name, metadata = serialized.get("name", ""), kwargs.get("metadata") or {}
        if metadata.get(METER) != id(self):
            return
        if name not in self._approved and any(name in each.names for each in self._ctx.approvers):
            raise Refusal from SetupError(
                f"`interrupt_on` names {name!r}, but a tool or a worker called it in a way that cannot be put to a "
                "person. Give the tool to a ReAct worker, or ask with `interrupt()` and call its plain function."
            )
        if name in self.doubts:  # whatever its arguments, since without the schema two spellings look like two calls
            raise Refusal
        # One of our own agents records each of its calls itself.
        has_effects = not (says_read_only(metadata) or metadata.get("is_planner_agent"))
        if self._ctx.acting and has_effects and name != self._tool:
            args = kwargs.get("inputs")
            self._acting[run_id] = Call(name=name, args={"input": input_str} if args is None else args)

    def on_tool_end(self, output: Any, *, run_id: UUID, **kwargs: Any) -> None:
        call, is_message = self._acting.pop(run_id, None), isinstance(output, ToolMessage)
        if call and not (is_message and output.status == "error"):
            self.made.append(Step(call=call, observation=output.content if is_message else output))

    def on_tool_error(self, error: BaseException, *, run_id: UUID, **kwargs: Any) -> None:
        if (call := self._acting.pop(run_id, None)) and leaves_outcome_unknown(error):
            text = f"its call {call_text(call)} ended with {describe_error(error)}"
            self.doubts[call.name] = text

    def on_chat_model_start(
        self, serialized: Any, messages: list[list[BaseMessage]], *, run_id: UUID, **kwargs: Any
    ) -> None:
        ctx, metadata = self._ctx, kwargs.get("metadata") or {}
        ctx.scope.check()
        # Under nested agents several meters see one call; the innermost counts it.
        if ROLE in metadata or metadata.get(METER) != id(self):
            return
        size = sum(estimate_tokens(message.text) for message in messages[0])
        with _refusing():
            hold = Hold(ctx.run.budget, metadata.get("ls_model_name", "model"), size)
            hold.claim(ctx.run.budget.longest_reply)
        self._open[run_id] = hold, ctx.run.clock

    def on_llm_end(self, response: LLMResult, *, run_id: UUID, **kwargs: Any) -> None:
        if run_id in self._open:
            hold, began = self._open.pop(run_id)
            with _refusing():
                charge(self._ctx, hold, "worker", began, getattr(response.generations[0][0], "message", None))

    def on_llm_error(self, error: BaseException, *, run_id: UUID, **kwargs: Any) -> None:
        if run_id in self._open:
            self._open.pop(run_id)[0].release()
