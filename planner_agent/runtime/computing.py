"""Filling in a subtask's values when it runs."""

from collections.abc import Callable, Mapping
from typing import Any, TypeVar

from planner_agent.plan.refs import Expr, Ref, as_data, exprs_in, resolve
from planner_agent.results import Step
from planner_agent.runtime.run import CallContext
from planner_agent.sandbox import CodeError, evaluate
from planner_agent.sandbox.values import shape
from planner_agent.storage.records import Key
from planner_agent.text import as_text, describe_error

T = TypeVar("T")


async def value_of(ctx: CallContext, code: str, values: Mapping[str, Any], for_people: bool = False) -> Any:
    """For a value that is saved as a result. Raises `CodeError`, as do the others here."""
    return await _beside(ctx, lambda: evaluate(code, values, for_people))


async def is_true(ctx: CallContext, place: Key, code: str, values: Mapping[str, Any]) -> bool:
    def truth() -> bool:
        value = as_data(evaluate(code, values))
        return len(value) > 0 if getattr(value, "shape", None) else bool(value)

    return await _recorded(ctx, place, truth)


async def filled_in(ctx: CallContext, place: Key, given: dict[str, Any], values: Mapping[str, Any]) -> dict[str, Any]:
    """Arguments with their references and expressions replaced by what they stand for."""
    codes = [expr.code for expr in exprs_in(given)]
    computed = await _recorded(ctx, place, lambda: {code: evaluate(code, values) for code in codes}) if codes else {}

    def fill_in(part: Ref | Expr) -> Any:
        if isinstance(part, Expr):
            return computed[part.code]
        try:
            return part.pick(values)
        except (LookupError, TypeError) as error:
            real = f"\n{shape(part.id, values[part.id])}" if part.id in values else ""
            raise CodeError(
                f"A reference in the arguments does not fit its value: {describe_error(error)}{real}"
            ) from None

    resolved: dict[str, Any] = resolve(given, fill_in, as_text)
    return resolved


async def _recorded(ctx: CallContext, place: Key, compute: Callable[[], T]) -> T:
    """Code may read the clock, and a resumed run must take the same way, with the arguments that were approved."""
    journal, key = ctx.run.journal, (ctx.attempt, "computed", *place)
    record = journal.call(key)
    if not isinstance(record, Step):
        record = Step(observation=await _beside(ctx, compute))
        await journal.save_call(ctx.scope, key, record)
    value: T = record.observation
    return value


async def _beside(ctx: CallContext, compute: Callable[[], T]) -> T:
    task = ctx.scope.launch(compute, None)
    await ctx.scope.wait(task)
    return task.result()
