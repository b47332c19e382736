"""What the plan itself does of a subtask, in the run's own process: its condition, its code and its fallback."""

from dataclasses import replace

from planner_agent.concurrency.scope import Stopped
from planner_agent.facts import Finished
from planner_agent.plan.code import names_in
from planner_agent.plan.subtask import ERROR
from planner_agent.react.fitting import why_it_does_not_fit
from planner_agent.react.input import SubtaskInput
from planner_agent.results import SubtaskResult
from planner_agent.runtime.computing import filled_in, is_true, value_of
from planner_agent.runtime.run import CallContext
from planner_agent.sandbox import CodeError
from planner_agent.sandbox.shapes import shape
from planner_agent.workers.executor import Executor


async def run_subtask(ctx: CallContext, input: SubtaskInput, executor: Executor) -> Finished:
    """One attempt. The executor is asked only if a worker is needed."""
    subtask = input.subtask
    condition = subtask.where if subtask.when is None else subtask.when
    try:
        if condition is not None and not await is_true(ctx, ("when",), condition, input.values):
            return Finished(ctx.attempt, SubtaskResult(id=input.id, status="done", taken=False))
        if subtask.given:
            input = replace(input, given=await filled_in(ctx, ("given",), subtask.given, input.values))
        computed = await _computed(ctx, input)
        finished = Finished(ctx.attempt, computed) if computed else await executor.run(ctx, input)
        if subtask.fallback is not None and _may_fall_back(input, finished):
            return replace(finished, result=await _fallback(ctx, input, subtask.fallback, finished.result))
        return finished
    except CodeError as error:
        return Finished(ctx.attempt, SubtaskResult(id=input.id, status="failed", error=str(error)))
    except Stopped:
        return Finished(ctx.attempt, SubtaskResult(id=input.id, status="pending"))


async def _computed(ctx: CallContext, input: SubtaskInput) -> SubtaskResult | None:
    subtask, id = input.subtask, input.id
    try:
        if subtask.compute is not None:
            value = await value_of(ctx, subtask.compute, input.values, for_people=subtask.template)
            return SubtaskResult(id=id, status="done", output=value)
        if subtask.recall is not None:
            recalled = await ctx.run.past.value(ctx.scope, subtask.recall)
            if ctx.run.hooks:
                ctx.run.hooks.note_computed(recalled)
            return SubtaskResult(id=id, status="done", output=recalled)
    except (CodeError, LookupError) as error:
        return SubtaskResult(id=id, status="failed", error=str(error))
    if why := why_it_does_not_fit(input):
        return SubtaskResult(id=id, status="failed", error=why)
    if subtask.check is None:
        return None
    if await is_true(ctx, ("check",), subtask.check, input.values):
        return SubtaskResult(id=id, status="done", output=True)
    ctx.run.effects.raise_alarm(ctx.attempt)
    shapes = (shape(name, input.values[name]) for name in names_in(subtask.check)[:5])
    seen = "\n".join([f"This is false: {subtask.check} ({subtask.task})", *shapes])
    return SubtaskResult(id=id, status="contradicted", output=False, error=seen)


def _may_fall_back(input: SubtaskInput, finished: Finished) -> bool:
    """Not after a person's no, a call in doubt or a spent budget, nor where the plan could not make its call."""
    result = finished.result
    is_plain_failure = all(step.outcome in ("ok", "error") for step in result.steps)
    was_tried = bool(result.steps) or not input.is_one_call
    return result.status == "failed" and finished.mendable and is_plain_failure and was_tried


async def _fallback(ctx: CallContext, input: SubtaskInput, code: str, failed: SubtaskResult) -> SubtaskResult:
    try:
        output = await value_of(ctx, code, input.values | {ERROR: failed.error})
    except CodeError as error:
        return failed.model_copy(update={"error": f"{failed.error}\nIts fallback failed too: {error}"})
    return failed.model_copy(update={"status": "done", "output": output, "error": None, "fell_back": True})
