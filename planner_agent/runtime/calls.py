"""The one way in which foreign code is run: a tool, a function worker, or a graph.

Each call is keyed and recorded. One with effects also goes through the steps in `effects.py`.
"""

from collections.abc import Callable, Collection, Coroutine
from dataclasses import dataclass, replace
from inspect import iscoroutine, iscoroutinefunction
from itertools import count
from typing import Any
from uuid import uuid4

from langchain_core.callbacks import BaseCallbackManager
from langchain_core.runnables import RunnableConfig
from langchain_core.runnables.config import var_child_runnable_config
from langgraph.errors import GraphInterrupt

from planner_agent.compat.config import isolated_config
from planner_agent.concurrency.scope import GRACE, Scope, Stopped, Task
from planner_agent.concurrency.slots import Slots
from planner_agent.errors import Contradiction, SetupError, Vetoed
from planner_agent.results import Call, Outcome, Step, was_made
from planner_agent.runtime.budget import Unfinishable
from planner_agent.runtime.cache import outdate_cached_reads
from planner_agent.runtime.config import PARENT, SESSION, saver_of
from planner_agent.runtime.effects import EffectRequest, in_doubt
from planner_agent.runtime.meter import METER, Meter, Refusal
from planner_agent.runtime.outcomes import (
    leaves_outcome_unknown,
    reads_as_error,
    with_async_iterator_read,
    with_iterator_read,
)
from planner_agent.runtime.review import rejections_in
from planner_agent.runtime.run import CallContext, Paused
from planner_agent.storage.codec import digest, lost_in
from planner_agent.storage.records import CallRecord, Key
from planner_agent.storage.savers import with_shielded_writes
from planner_agent.text import describe_error, error_text

_LOST = "An argument could not be saved, and was lost when the run stopped: {}"
_BUSY = "The tool is still busy with a call that timed out."
_MADE = "made"  # ends the key of the calls that a worker made before it paused
_LOOP_HINT = " If this async tool is bound to your own event loop, use `await agent.ainvoke(...)`."

Answers = list[dict[str, Any]]
"""For each time that a call has paused, the answers with which it went on."""


@dataclass(frozen=True)
class Invocation:
    """Foreign code in its sync form, its async form or both. Each takes a config and gives a `Step`."""

    sync: Callable[[RunnableConfig], Step] | None
    async_: Callable[[RunnableConfig], Coroutine[Any, Any, Step]] | None
    timeout: float | None = None
    slots: Slots | None = None
    atomic: bool = False
    """One action, which is left to finish when its subtask is cancelled. A worker stops at its next call."""
    error_replies: bool = False
    """Whether a reply that reads as an error fails the call."""
    approved: Collection[str] = ()
    """The tools that it may call although `interrupt_on` names them: itself, or those that it asks about itself."""
    on_start: Callable[[], None] = lambda: None
    trusted: bool = False
    """Part of the agent itself, so that its errors are raised, not observed."""
    hides_rejections: bool = False
    """It tells its model of a person's rejection and goes on, so only the answers that it was given show one."""

    @classmethod
    def of(
        cls, function: Callable[[Any], Any], argument: Callable[[RunnableConfig], Any], trusted: bool = False
    ) -> "Invocation":
        """A sync or async function of one argument."""

        def sync(config: RunnableConfig) -> Step:
            output = function(argument(config))
            if iscoroutine(output):
                output.close()
                raise SetupError(f"{function!r} returned a coroutine. Define it with `async def`.")
            return Step(observation=output)

        async def async_(config: RunnableConfig) -> Step:
            return Step(observation=await function(argument(config)))

        if iscoroutinefunction(function) or iscoroutinefunction(type(function).__call__):
            return cls(None, async_, trusted=trusted)
        return cls(sync, None, trusted=trusted)


async def perform(
    ctx: CallContext, place: Key, call: Call, invocation: Invocation, request: EffectRequest | None = None
) -> Step:
    """The outcome of the call at this place in the subtask, from the journal if it has been made.

    A call with effects comes with its `request`. Code that paused for a person runs again from its top, under the
    next key, once there is an answer.
    """
    run, journal = ctx.run, ctx.run.journal
    answers: Answers = []
    for resumes in count():
        key = (ctx.attempt, *place, resumes)
        record = run.effects.recorded(key)
        if record is None and request:
            record = await _make_effect(ctx, key, request, invocation, answers)
        elif record is None:
            record = await _make_read(ctx, key, call, invocation, answers)
        if isinstance(record, Step):
            return record
        if record and not any(map(run.answered, record)):
            raise Paused(*record)
        # Later answers belong to later pauses; this one keeps the answers that it was resumed with.
        given = journal.resumed_with(key)
        if given is None:
            given = {question.id: run.answer(question) for question in record if run.answered(question)}
            await journal.save_resumed_with(ctx.scope, key, given)
        if given:
            answers.append(given)
    raise AssertionError


async def _make_read(ctx: CallContext, key: Key, call: Call, invocation: Invocation, answers: Answers) -> CallRecord:
    record: CallRecord | None = _lost_argument(ctx, call)
    if record is None and invocation.slots and not await invocation.slots.acquire(ctx.scope):
        record = _step(call, "error", _BUSY)
    if record is None:
        record = _screened(ctx, await _run(ctx, key, call, invocation, answers), invocation)
    await record_read(ctx, key, record)
    return record


async def read_unrecorded(ctx: CallContext, call: Call, invocation: Invocation) -> CallRecord:
    """For a tool's read that has no place yet. Its key is a fresh one, so no other call finds what it checkpoints."""
    return _lost_argument(ctx, call) or await _run(ctx, (uuid4().hex, 0), call, invocation, [])


async def record_read(ctx: CallContext, key: Key, record: CallRecord) -> None:
    if isinstance(record, Step) and record.outcome == "contradiction":
        ctx.run.effects.raise_alarm(ctx.attempt)  # saved only with the result, so no resume finds the gate open
    else:
        await ctx.run.journal.save_call(ctx.scope, key, record)


async def _make_effect(
    ctx: CallContext, key: Key, request: EffectRequest, invocation: Invocation, answers: Answers
) -> CallRecord:
    effects, record = ctx.run.effects, None
    try:
        record = await _admit(ctx, key, request, invocation.slots)
        if record is None:
            record = await _run(ctx, key, request.call, invocation, answers)
            record = _screened(ctx, record, invocation)
        elif isinstance(record, Step) and record.reused:
            await effects.enter_reused(ctx.scope, ctx.caller, key, request)
        if isinstance(record, Step) and record.outcome == "contradiction":
            effects.raise_alarm(ctx.attempt)
        return record
    finally:
        await effects.finish(ctx.scope, key, record)
        await outdate_cached_reads(ctx)


async def _admit(ctx: CallContext, key: Key, request: EffectRequest, slots: Slots | None) -> CallRecord | None:
    """None if the call may begin, and it then has one of the slots. Otherwise its record."""
    effects, caller = ctx.run.effects, ctx.caller
    if (known := effects.outcome_after_a_crash(key)) is not None:
        return known
    if lost := _lost_argument(ctx, request.call):
        return lost
    await outdate_cached_reads(ctx)  # now too, in case the process dies in the call
    if slots is None:
        return await effects.admit(ctx.scope, caller, key, request)
    # Other runs share the slots, so none is held while this run's gate is shut.
    while True:
        await effects.wait_at_gate(ctx.scope, caller)
        if not await slots.acquire(ctx.scope):
            return _step(request.call, "error", _BUSY)
        if effects.is_open(caller):
            break
        slots.release(None)
    is_admitted = False
    try:
        record = await effects.admit(ctx.scope, caller, key, request)
        is_admitted = record is None
        return record
    finally:
        if not is_admitted:
            slots.release(None)


def _screened(ctx: CallContext, record: CallRecord, invocation: Invocation) -> CallRecord:
    if ctx.run.hooks and isinstance(record, Step) and not invocation.trusted:
        return ctx.run.hooks.screened(ctx, record)
    return record


def _lost_argument(ctx: CallContext, call: Call) -> Step | None:
    lost = lost_in(call.args) if ctx.run.journal.resumed or ctx.run.is_rerun else []
    return _step(call, "error", _LOST.format(lost[0].description)) if lost else None


async def _run(ctx: CallContext, key: Key, call: Call, invocation: Invocation, answers: Answers) -> CallRecord:
    """Run the code, and give back its slot."""
    task, timed_out = None, False
    outlives_subtask = call.effects and invocation.atomic
    scope = (ctx.outer if outlives_subtask and ctx.outer else ctx.scope).child()
    try:
        if not call.effects:
            scope.check()
        invocation.on_start()
        inside = replace(ctx, scope=scope, acting=call.effects)
        meter = Meter(inside, invocation.approved, call.name if invocation.atomic else None)
        config = _foreign_config(inside, digest(ctx.run.id, *key[:-1]), answers, meter)
        task = _launch(scope, config, invocation)
        try:
            timed_out = not await scope.wait(task, invocation.timeout)
        except Stopped:
            # A call with effects gets a moment more, since without its outcome it would be in doubt.
            if not (call.effects and await Scope(scope.loop).wait(task, GRACE)):
                raise
        on_borrowed_loop = not (invocation.sync or scope.loop)
        if timed_out:
            return _timed_out(call, invocation, on_borrowed_loop)
        record = _outcome(call, task, invocation, on_borrowed_loop)
        if meter.doubts and not (isinstance(record, Step) and record.outcome == "in_doubt"):
            record = in_doubt(call, "; ".join(meter.doubts.values()))  # whatever the code made of it
        if invocation.hides_rejections and isinstance(record, Step):
            record = _with_rejections(ctx, key, record)
        return record if invocation.atomic else await _with_calls_made(ctx, key, record, meter.made)
    finally:
        scope.stop()
        if task and task.cancel:
            task.cancel()
        if invocation.slots:
            invocation.slots.release(task, hung=timed_out)


def _earlier_pauses(key: Key) -> list[Key]:
    *place, resumes = key
    assert isinstance(resumes, int)
    return [(*place, n) for n in range(resumes)]


def _with_rejections(ctx: CallContext, key: Key, step: Step) -> Step:
    journal = ctx.run.journal
    rejections = []
    for pause in _earlier_pauses(key):
        questions, given = journal.call(pause), journal.resumed_with(pause) or {}
        for question in questions if isinstance(questions, list) else ():
            if question.id in given:
                rejections += rejections_in(question.value, given[question.id])
    if not rejections or step.outcome not in ("ok", "error"):
        return step
    return step.model_copy(update={"outcome": "rejected", "observation": "\n".join(rejections)})


async def _with_calls_made(ctx: CallContext, key: Key, record: CallRecord, made: list[Step]) -> CallRecord:
    """A worker that ends badly has the calls that it made as its artifact, so that it is known to have acted."""
    journal = ctx.run.journal
    if not isinstance(record, Step):
        if made:  # a graph goes on from its checkpoint, so they will not be seen again
            await journal.save_call(ctx.scope, (*key, _MADE), Step(artifact=made))
        return record
    if was_made(record):
        return record
    saved = (journal.call((*pause, _MADE)) for pause in _earlier_pauses(key))
    made = [*(step for each in saved if isinstance(each, Step) for step in each.artifact), *made]
    return record.model_copy(update={"artifact": [*made, *(record.artifact or ())]}) if made else record


def _launch(scope: Scope, config: RunnableConfig, invocation: Invocation) -> Task[Step]:
    def sync() -> Step:
        assert invocation.sync
        var_child_runnable_config.set(config)
        return with_iterator_read(invocation.sync(config))

    async def async_() -> Step:
        assert invocation.async_
        var_child_runnable_config.set(config)
        try:
            return await with_async_iterator_read(await invocation.async_(config))
        except SystemExit as error:  # it would take the event loop down with it
            raise RuntimeError(f"exit({error.code!r}) was called") from error

    return scope.launch(sync if invocation.sync else None, async_ if invocation.async_ else None)


def _foreign_config(ctx: CallContext, name: str, answers: Answers, meter: Meter) -> RunnableConfig:
    """The code gets a namespace of its own, a meter on its model calls, and this call as the parent of any agent."""
    saver = saver_of(ctx.config)
    config = isolated_config(ctx.config, name, answers, saver and with_shielded_writes(saver, ctx.scope))
    config["configurable"] |= {SESSION: None, PARENT: ctx}
    callbacks = config.get("callbacks")
    if isinstance(callbacks, BaseCallbackManager):
        config["callbacks"] = callbacks = callbacks.copy()
        callbacks.add_handler(meter)
    else:
        config["callbacks"] = [*(callbacks or ()), meter]
    config["metadata"] = {**config.get("metadata", {}), METER: id(meter)}
    return config


def _timed_out(call: Call, invocation: Invocation, on_borrowed_loop: bool) -> Step:
    what = f"it timed out after {invocation.timeout:g} s (tool_timeout)"
    hint = _LOOP_HINT if on_borrowed_loop else ""
    if call.effects:
        return in_doubt(call, what, hint)
    return _step(call, "error", f"The call failed: {what}.{hint}")


def _outcome(call: Call, task: Task[Step], invocation: Invocation, on_borrowed_loop: bool) -> CallRecord:
    match task.error:
        case None:
            step = task.result().model_copy(update={"call": call})
            if step.outcome == "ok" and invocation.error_replies and reads_as_error(step.observation):
                return step.model_copy(update={"outcome": "error"})
            return step
        case GraphInterrupt(args=[questions, *_]) if questions:
            return list(questions)
        case Refusal(__cause__=BaseException() as cause):
            raise cause
        case error if invocation.trusted and not isinstance(error, GraphInterrupt):
            raise error
        case Contradiction() as seen:
            return _step(call, "contradiction", error_text(seen))
        case Vetoed() as veto:
            return _step(call, "rejected", error_text(veto))
        case Unfinishable() | SetupError() | KeyboardInterrupt() | Stopped() as error:
            raise error
        case error if call.effects and leaves_outcome_unknown(error):
            return in_doubt(call, f"it ended with {describe_error(error)}")
        case error:
            hint = _LOOP_HINT if on_borrowed_loop and "loop" in str(error) else ""
            return _step(call, "error", describe_error(error) + hint)


def _step(call: Call, outcome: Outcome, observation: str) -> Step:
    return Step(call=call, outcome=outcome, observation=observation)
