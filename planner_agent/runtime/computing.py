"""Filling in a subtask's values when it runs."""

from collections.abc import Awaitable, Callable, Mapping
from contextlib import suppress
from typing import Any, TypeVar
from weakref import WeakKeyDictionary

from planner_agent.plan.refs import Expr, Ref, exprs_in, resolve
from planner_agent.results import Step, owner_of
from planner_agent.runtime.run import CallContext
from planner_agent.sandbox import CodeError, evaluate
from planner_agent.sandbox.direct import NeedsSandbox, direct_value, truth
from planner_agent.sandbox.jobs import Job, Share
from planner_agent.sandbox.shapes import shape
from planner_agent.storage.journal import Journal
from planner_agent.storage.records import Key
from planner_agent.text import as_text, describe_error

T = TypeVar("T")

_shares: WeakKeyDictionary[Journal, Share] = WeakKeyDictionary()
"""By its journal, which the copies of a run have in common."""


async def value_of(ctx: CallContext, code: str, values: Mapping[str, Any], for_people: bool = False) -> Any:
    """For a value that is saved as a result. Raises `CodeError`, as do the others here."""
    try:
        value = direct_value(code, values)
    except NeedsSandbox:
        value = await _beside(ctx, lambda job: evaluate(code, values, "people" if for_people else "value", job))
    if ctx.run.hooks:
        ctx.run.hooks.note_computed(value)
    return value


async def is_true(ctx: CallContext, place: Key, code: str, values: Mapping[str, Any]) -> bool:
    async def test() -> bool:
        with suppress(NeedsSandbox, TypeError, ValueError):  # `evaluate` reports a value that has no truth
            return truth(direct_value(code, values))
        return bool(await _beside(ctx, lambda job: evaluate(code, values, "truth", job)))

    return await _recorded(ctx, place, test)


async def filled_in(ctx: CallContext, place: Key, given: dict[str, Any], values: Mapping[str, Any]) -> dict[str, Any]:
    """Arguments with their references and expressions replaced by what they stand for."""
    computed: dict[str, Any] = {}
    codes: list[str] = []
    for code in dict.fromkeys(expr.code for expr in exprs_in(given)):
        try:
            computed[code] = direct_value(code, values)
        except NeedsSandbox:
            codes.append(code)

    def compute(job: Job) -> dict[str, Any]:
        return {code: evaluate(code, values, job=job) for code in codes}

    if codes:
        computed |= await _recorded(ctx, place, lambda: _beside(ctx, compute))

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


async def _recorded(ctx: CallContext, place: Key, compute: Callable[[], Awaitable[T]]) -> T:
    """Code may read the clock, and a resumed run must take the same way, with the arguments that were approved."""
    journal, key = ctx.run.journal, (ctx.attempt, "computed", *place)
    record = journal.call(key)
    if not isinstance(record, Step):
        record = Step(observation=await compute())
        await journal.save_call(ctx.scope, key, record)
    value: T = record.observation
    return value


async def _beside(ctx: CallContext, compute: Callable[[Job], T]) -> T:
    """On a thread, since the sandbox blocks."""
    id = ctx.subtask or ""
    job = Job(_shares.setdefault(ctx.run.journal, Share()), fan_out=None if owner_of(id) == id else owner_of(id))
    task = ctx.scope.launch(lambda: compute(job), None)
    try:
        await ctx.scope.wait(task)
    finally:
        job.cancel()  # if the subtask was stopped, its code stops too
    return task.result()
