"""Starts a worker's read-only call as soon as that call has streamed, while the rest of the reply is being written."""

import json
from collections.abc import Sequence
from copy import deepcopy
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

from langchain_core.messages.tool import ToolCallChunk

from planner_agent.react.act import checked, tool_state
from planner_agent.react.input import SubtaskInput
from planner_agent.react.protocols.base import Offer, tool_request
from planner_agent.react.steps import History, ToolRequest
from planner_agent.react.tools import Tool, Toolbox
from planner_agent.results import Call
from planner_agent.runtime.calls import read_unrecorded
from planner_agent.runtime.config import cache_of
from planner_agent.runtime.early_reads import EarlyRead, EarlyReads
from planner_agent.runtime.run import CallContext


def early_starter(
    ctx: CallContext, tools: Toolbox, input: SubtaskInput, history: History, offer: Offer
) -> "EarlyStarter | None":
    """None where nothing can be gained, since a stream costs more than a whole reply."""
    if ctx.early_reads is None or offer.must_call or offer.must_end:
        return None
    if not any(_may_start_early(ctx, tool) for tool in offer.tools if tools.get(tool.name)):
        return None
    return EarlyStarter(ctx, ctx.early_reads, tools, input, history)


def _may_start_early(ctx: CallContext, tool: Tool) -> bool:
    if tool.effects or tool.slots or any(tool.name in approver.names for approver in ctx.approvers):
        return False
    # An agent keeps records of its own, and the act step may find the answer in the cache.
    return not (tool.is_agent or (tool.identity and cache_of(ctx.config) is not None))


@dataclass
class _Streamed:
    """One call, as far as it has been written."""

    id: str | None
    name: str = ""
    args: str = ""


class EarlyStarter:
    def __init__(
        self, ctx: CallContext, reads: EarlyReads, tools: Toolbox, input: SubtaskInput, history: History
    ) -> None:
        self._ctx, self._reads, self._tools, self._input, self._history = ctx, reads, tools, input, history
        self.restart()

    def restart(self) -> None:
        self._reads.keep_only([])
        self._calls: list[_Streamed] = []
        self._at_index: dict[int | None, _Streamed] = {}
        self._requests: list[ToolRequest] = []
        """Of the first calls, which are complete and have no effects."""

    def feed(self, parts: Sequence[ToolCallChunk]) -> None:
        for part in parts:
            self._add(part)
        while request := self._next_request():
            self._start(request)
            self._requests.append(request)

    def _add(self, part: ToolCallChunk) -> None:
        call = self._at_index.get(part["index"])
        # Some servers send each call whole, with no index or always the same one.
        if call is None or part["index"] is None or (part["id"] and part["id"] != call.id):
            call = self._at_index[part["index"]] = _Streamed(part["id"])
            self._calls.append(call)
        call.name += part["name"] or ""
        call.args += part["args"] or ""

    def _next_request(self) -> ToolRequest | None:
        """None also at a call with effects, which nothing after it may overtake."""
        waiting = self._calls[len(self._requests) :]
        if not (waiting and (id := waiting[0].id)):
            return None
        call, tool = waiting[0], self._tools.get(waiting[0].name)
        if tool is None or tool.effects:
            return None
        has_no_arguments = not call.args and len(waiting) > 1 and not tool.parameters.get("required")
        args = {} if has_no_arguments else _whole_object(call.args)
        return None if args is None else tool_request(id, call.name, args)

    def _start(self, streamed: ToolRequest) -> None:
        ctx, n = self._ctx, len(self._requests)
        request = checked(deepcopy(streamed), n, self._tools, self._input, True, self._history)  # a tool may change it
        tool = self._tools.get(request.name)
        if request.fault or tool is None or not _may_start_early(ctx, tool):
            return
        state = {}
        if tool.reads_state:
            state = ctx.run.state.shown_with(tool_state(self._input, self._history, self._requests))
        invocation = tool.invocation(request.args, request.id, state, ctx.run.limits.tool_timeout, lambda: None)
        own = replace(ctx, scope=ctx.scope.child(), config=self._reads.config)
        call = Call(name=tool.name, args=request.args, effects=False)
        began = ctx.run.clock
        task = own.scope.spawn(partial(read_unrecorded, own, call, invocation))
        self._reads.started[n] = EarlyRead(streamed, began, own.scope, task)


def _whole_object(text: str) -> Any:
    """None until the text is a whole JSON object, after which nothing valid can be added to it."""
    if not text.rstrip().endswith("}"):
        return None
    try:
        return json.loads(text, strict=False)
    except (ValueError, RecursionError):
        return None
