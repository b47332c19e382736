"""The steps that the plan has already chosen: a subtask's seeded call, and the further calls of its loop."""

from collections.abc import Mapping
from typing import Any

from planner_agent.plan.subtask import LAST
from planner_agent.react.input import SubtaskInput
from planner_agent.react.loop import ReactLoop
from planner_agent.react.steps import History, ReactStep, ToolRequest, observed_in
from planner_agent.runtime.computing import filled_in, is_true
from planner_agent.runtime.run import CallContext
from planner_agent.sandbox import CodeError
from planner_agent.storage.codec import digest

LOOP_CALLS = 100
_POLL = 1.0  # seconds between identical calls, unless the loop says


async def seeded_step(ctx: CallContext, loop: ReactLoop, input: SubtaskInput, history: History) -> ReactStep | None:
    """None where a model must choose."""
    subtask = input.subtask
    if subtask.args is None or input.steps or (history and subtask.until is None):
        return None
    if subtask.until is None:
        return ReactStep(requests=[await _call(ctx, loop, input, 0, input.values)])

    made = len(history)
    values = input.values | {LAST: replies_in(history[-1:])[0] if history else None}
    try:
        if history and await is_true(ctx, ("until", made), subtask.until, values):
            return ReactStep(ending="result")
    except CodeError as error:
        return ReactStep(ending="failed", text=str(error))
    if made >= min(subtask.at_most or LOOP_CALLS, ctx.run.limits.max_subtasks):
        return ReactStep(
            ending="failed", text=f"The loop stopped at its bound of {made} calls, before `{subtask.until}`."
        )
    request = await _call(ctx, loop, input, made, values)
    if history and ctx.run.effects.recorded((ctx.attempt, made, 0, 0)) is None:  # a resumed run does not wait again
        wait = subtask.every
        if wait is None:
            wait = _POLL if digest(request.args) == digest(history[-1].requests[0].args) else 0
        await ctx.scope.sleep(wait)
    return ReactStep(requests=[request])


def replies_in(history: History) -> list[Any]:
    return [
        seen.observation if seen.artifact is None else seen.artifact
        for seen in observed_in(history)
        if seen.outcome == "ok"
    ]


async def _call(
    ctx: CallContext, loop: ReactLoop, input: SubtaskInput, number: int, values: Mapping[str, Any]
) -> ToolRequest:
    name, args = input.subtask.tool, input.subtask.args
    assert name and args is not None
    tool = loop.tools.get(name)
    if tool and tool.effects and input.empty_replies:
        empty = input.empty_replies[0]
        fault = f"{name} was not called, because {empty!r} gave an empty reply, and that is one of its arguments."
        return ToolRequest("seeded", name, {}, fault, fault_is_final=True)
    try:
        return ToolRequest("seeded", name, await filled_in(ctx, ("args", number), args, values))
    except CodeError as error:
        return ToolRequest("seeded", name, {}, str(error), fault_is_final=input.must_be_exact)
