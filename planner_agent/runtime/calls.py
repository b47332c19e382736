"""The one way in which foreign code is run: a tool, a function worker, or a graph.

Each call is keyed and recorded. One with effects waits at the gate and saves its intent first.
"""

from collections.abc import Callable, Coroutine
from dataclasses import dataclass, replace
from inspect import iscoroutine, iscoroutinefunction
from itertools import count
from typing import Any

from langchain_core.runnables import RunnableConfig
from langchain_core.runnables.config import var_child_runnable_config
from langgraph.errors import GraphInterrupt

from planner_agent.errors import Contradiction, SetupError, Vetoed
from planner_agent.results import Call, Outcome, Step
from planner_agent.runtime import pregel
from planner_agent.runtime.budget import Unfinishable
from planner_agent.runtime.codec import digest, lost_in
from planner_agent.runtime.effects import Gate, Intent, Parked
from planner_agent.runtime.io import GRACE, IO, Stopped, Task
from planner_agent.runtime.journal import Key
from planner_agent.runtime.meter import Meter, Refusal
from planner_agent.runtime.run import Paused, Site
from planner_agent.runtime.slots import Slots
from planner_agent.text import describe_error

_DOUBT = "In doubt: {}, so it may or may not have taken effect. It will not be repeated. Check, or report this."
_BEGUN_EARLIER = _DOUBT.format("the same call was begun earlier, with no known outcome")
_LOST = "An argument could not be saved, and was lost when the run stopped: {}"
_LOOP_HINT = " If this async tool is bound to your own event loop, use `await agent.ainvoke(...)`."


@dataclass(frozen=True)
class Code:
    """Foreign code in its sync form, its async form or both. Each takes a config and gives a `Step`."""

    sync: Callable[[RunnableConfig], Step] | None
    async_: Callable[[RunnableConfig], Coroutine[Any, Any, Step]] | None
    timeout: float | None = None
    slots: Slots | None = None
    atomic: bool = False
    """One action, which is left to finish when its subtask is cancelled. A worker stops at its next call."""
    repeatable: bool = False
    """An earlier attempt's identical call does not stand in for this one."""
    on_start: Callable[[], None] = lambda: None
    trusted: bool = False
    """Part of the agent itself, so that its errors are raised, not observed."""

    @classmethod
    def of(
        cls, function: Callable[[Any], Any], argument: Callable[[RunnableConfig], Any], trusted: bool = False
    ) -> "Code":
        """A sync or async function of one argument."""

        def sync(config: RunnableConfig) -> Step:
            output = function(argument(config))
            if iscoroutine(output):
                output.close()
                raise SetupError(f"{function!r} returned a coroutine. Define it with `async def`.")
            return Step(observation=output)

        async def async_(config: RunnableConfig) -> Step:
            return Step(observation=await function(argument(config)))

        is_async = iscoroutinefunction(function) or iscoroutinefunction(type(function).__call__)
        return cls(None if is_async else sync, async_ if is_async else None, trusted=trusted)


async def perform(site: Site, place: Key, call: Call, code: Code) -> Step:
    """The outcome of the call at this place in the subtask, from the journal if it has been made."""
    run = site.run
    answers: list[dict[str, Any]] = []
    for resumes in count():
        key = (site.key, *place, resumes)
        record = run.journal.records.get(("call", *key))
        if record is None:
            record = await _make(site, key, call, code, answers)
        if isinstance(record, Step):
            if record.outcome in ("ok", "in_doubt") and ("intent", *key) in run.journal.records:
                await _tell_outer_runs(site, key, call, record)
            return record
        if record and not any(map(run.answered, record)):
            raise Paused(*record)
        # Later answers belong to later pauses; this one keeps the answers that it was resumed with.
        used = ("resumed", *key)
        if used not in run.journal.records:
            await run.journal.put(site.io, used, {q.id: run.answer(q) for q in record if run.answered(q)})
        answers += filter(None, [run.journal.records[used]])
    raise AssertionError


async def _tell_outer_runs(site: Site, key: Key, call: Call, outcome: Step) -> None:
    """They report a doubt too, and keep a replacement of this run from repeating the call."""
    for outer in site.lineage[1:]:
        name = ("within", site.run.id, *key)
        if ("intent", *name) not in outer.run.journal.records:
            await outer.run.journal.put(site.io, ("call", *name), outcome)
            await outer.run.ledger.begin(site.io, name, Intent(outer.subtask or "", outer.key, call))
            outer.run.ledger.end(name)


async def _make(site: Site, key: Key, call: Call, code: Code, answers: list[dict[str, Any]]) -> Any:
    run = site.run
    if ("intent", *key) in run.journal.records:
        record: Any = _step(call, "in_doubt", _DOUBT.format("the run was interrupted during this call"))
    elif run.journal.resumed and (lost := lost_in(call.args)):
        record = _step(call, "error", _LOST.format(lost[0].description))
    elif call.effects and (known := await already_made(site, call, code.repeatable)):
        record = known
    elif code.slots and not await code.slots.acquire(site.io):
        record = _step(call, "error", "The tool is still busy with a call that timed out.")
    else:
        try:
            record = await _run(site, key, call, code, answers)
            if isinstance(record, Step) and record.outcome == "contradiction":
                run.gate.alarms.add(site.key)
                if not call.effects:  # saved only with the result, so no resume finds it with the gate open
                    return record
            await run.journal.put(site.io, ("call", *key), record)
            return record
        finally:
            run.ledger.end(key)
            if ("intent", *key) in run.journal.records:
                await site.lineage[-1].run.gate.tell(site, key)
    await run.journal.put(site.io, ("call", *key), record)
    return record


async def already_made(site: Site, call: Call, repeatable: bool) -> Step | None:
    """A replaced subtask does not repeat what it did before, and nothing repeats a call in doubt."""
    for each in () if repeatable else site.lineage:
        ledger, records = each.run.ledger, each.run.journal.records
        while earlier := ledger.earlier(Intent(each.subtask or "", each.key, call)):
            if ("call", *earlier[-1]) in records:
                return records["call", *earlier[-1]]  # type: ignore[no-any-return]
            await site.io.sleep(0.05)
    if any(each.run.ledger.doubts(call) for each in site.lineage):
        return _step(call, "in_doubt", _BEGUN_EARLIER)
    return None


def _shut_gate(site: Site) -> Gate | None:
    begun = False
    for each in site.lineage:
        # A call with effects cannot be parked half-way, so an agent inside one is left to finish.
        begun |= each.acting
        if not (each.run.gate.clear or (begun and each.run.gate.parking)):
            return each.run.gate
    return None


async def admit(site: Site, key: Key, call: Call, repeatable: bool) -> Any:
    """Wait until a call with effects may begin, and save its intent. If it may not, gives its record."""
    while gate := _shut_gate(site):
        await gate.wait(site.io)
        if gate.parking and gate is _shut_gate(site):
            raise Parked
    site.io.check()
    if (known := await site.lineage[-1].run.gate.ask(site, key, call, repeatable)) is not None:
        return known
    await site.run.ledger.begin(site.io, key, Intent(site.subtask or "", site.key, call))
    # Saving took a moment, so look again: first at the gate, since a re-plan cancels before it opens that.
    # The call is certain not to have begun, and a pause with no question is tried again.
    return [] if _shut_gate(site) or site.io.stopped else None


async def _run(site: Site, key: Key, call: Call, code: Code, answers: list[dict[str, Any]]) -> Any:
    """A `Step`, or the questions that the code paused on."""
    run, task, late = site.run, None, False
    outer = site.outer or site.io
    scope = (outer if call.effects and code.atomic else site.io).child()
    try:
        if not call.effects:
            scope.check()
        elif (known := await admit(site, key, call, code.repeatable)) is not None:
            return known
        code.on_start()
        task = _launch(replace(site, io=scope, acting=call.effects), digest(run.id, *key[:-1]), code, answers)
        try:
            late = not await scope.wait(task, code.timeout)
        except Stopped:
            if not (call.effects and await IO(scope.loop).wait(task, GRACE)):
                raise
        if late:
            what = f"it timed out after {code.timeout:g} s (tool_timeout)"
            hint = _LOOP_HINT if not (code.sync or scope.loop) else ""
            if call.effects:
                return _step(call, "in_doubt", _DOUBT.format(what) + hint)
            return _step(call, "error", f"The call failed: {what}.{hint}")
        if isinstance(task.error, Refusal) and task.error.__cause__:
            raise task.error.__cause__
        if code.trusted and task.error and not isinstance(task.error, GraphInterrupt):
            raise task.error
        return _outcome(call, task, borrowed_loop=not (code.sync or scope.loop))
    finally:
        scope.stop()
        if task and task.cancel:
            task.cancel()
        if code.slots:
            code.slots.release(task, hung=late)


def _launch(site: Site, name: str, code: Code, answers: list[dict[str, Any]]) -> Task[Step]:
    meter = Meter(site)
    config = pregel.foreign_config(site.config, name, answers, site, meter)
    config["metadata"] = {**config.get("metadata", {}), "planner_meter": id(meter)}

    def sync() -> Step:
        assert code.sync
        var_child_runnable_config.set(config)
        return code.sync(config)

    async def async_() -> Step:
        assert code.async_
        var_child_runnable_config.set(config)
        try:
            return await code.async_(config)
        except SystemExit as error:  # it would take the event loop down with it
            raise RuntimeError(f"exit({error.code!r}) was called") from error

    return site.io.launch(code.sync and sync, code.async_ and async_)


def _outcome(call: Call, task: Task[Step], borrowed_loop: bool) -> Any:
    match task.error:
        case None:
            return task.result().model_copy(update={"call": call})
        case GraphInterrupt(args=[questions, *_]) if questions:
            return list(questions)
        case Contradiction() as seen:
            return _step(call, "contradiction", str(seen))
        case Vetoed() as veto:
            return _step(call, "rejected", str(veto))
        case Unfinishable() | SetupError() | Parked() | KeyboardInterrupt() | Stopped() as error:
            raise error
        case error:
            hint = _LOOP_HINT if borrowed_loop and "loop" in str(error) else ""
            return _step(call, "error", describe_error(error) + hint)


def _step(call: Call, outcome: Outcome, observation: str) -> Step:
    return Step(call=call, outcome=outcome, observation=observation)
