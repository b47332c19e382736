"""The coordinator's `interrupt_on` rules, for calls on a worker. They may hold functions, so they stay at home."""

from collections.abc import Collection, Mapping
from typing import Any

from langchain_core.messages import ToolCall

from planner_agent.react.input import SubtaskInput
from planner_agent.runtime.run import CallContext, Review
from planner_agent.temporal.inputs import with_markers, without_markers
from planner_agent.temporal.link import Link
from planner_agent.temporal.messages import AskReview


class LogApprover:
    """The `Approver` port, over the workflow's log."""

    def __init__(self, link: Link, names: Collection[str], input: SubtaskInput) -> None:
        self._link, self._names, self._input = link, frozenset(names), input

    @property
    def names(self) -> Collection[str]:
        return self._names

    async def review(self, ctx: CallContext, call: ToolCall, state: Mapping[str, Any]) -> Review | None:
        inputs = with_markers(state["inputs"], self._input.values)
        review: Review | None = await self._link.ask(ctx.scope, AskReview(call, {**state, "inputs": inputs}))
        return review


async def review_for_worker(ctx: CallContext, input: SubtaskInput, ask: AskReview) -> Review | None:
    """The first rule that applies counts."""
    state = {**ask.state, "inputs": without_markers(ask.state["inputs"], input.values)}
    for approver in ctx.approvers:
        if ask.call["name"] in approver.names and (review := await approver.review(ctx, ask.call, state)):
            return review
    return None
