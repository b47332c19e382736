"""The observe step: whether the loop is over, and with what result."""

from dataclasses import dataclass
from typing import Any

from planner_agent.react.act import is_refused_repeat
from planner_agent.react.input import SubtaskInput
from planner_agent.react.loop import ReactLoop
from planner_agent.react.steps import History, observed_in, steps_of
from planner_agent.results import Status, SubtaskResult
from planner_agent.runtime.run import CallContext
from planner_agent.text import is_plain

_MOST_FAULTS = 3
_MOST_REPEATS = 2


@dataclass(frozen=True)
class SeededOutput:
    value: Any


def observe(ctx: CallContext, loop: ReactLoop, input: SubtaskInput, history: History) -> SubtaskResult | None:
    """The result, or None if the loop goes on."""
    last = history[-1]

    def result(status: Status, output: Any = None, error: str | None = None) -> SubtaskResult:
        artifact = None if status == "failed" else _artifact(input, history)
        steps = steps_of(history)
        return SubtaskResult(id=input.id, status=status, output=output, artifact=artifact, error=error, steps=steps)

    first_seen = {seen.outcome: seen.observation for seen in reversed(last.observed)}
    if "contradiction" in first_seen:
        return result("contradicted", first_seen["contradiction"], first_seen["contradiction"])
    if "rejected" in first_seen and input.conversation is None:  # or the subtask's dependants would go ahead
        return result("failed", error=first_seen["rejected"])

    seeded = seeded_output(input, history)
    if seeded and (last.ending == "result" or not input.subtask.assumes):
        return result("done", seeded.value)
    if last.ending == "result":
        return result("done", input.typed(last.text, None))
    if last.ending == "contradiction":
        return result("contradicted", seeded.value if seeded else last.text, last.text)
    if last.ending == "failed":
        return result("failed", error=last.text)
    if why := _reason_to_give_up(history, loop.max_steps or ctx.run.limits.max_steps):
        return result("failed", error=why)
    return None


def is_last_chance(history: History, max_steps: int) -> bool:
    return bool(history) and (_model_turns(history) + 1 >= max_steps or _repeats(history) >= _MOST_REPEATS)


def seeded_output(input: SubtaskInput, history: History) -> SeededOutput | None:
    """The seeded call's observation, if that is the subtask's output."""
    if input.subtask.args is None or input.subtask.follow_up or input.steps or not history:
        return None
    seen = history[0].observed[0]
    if seen.outcome != "ok" or any(step.requests for step in history[1:]):
        return None
    try:
        return SeededOutput(input.typed(seen.observation, None))
    except ValueError:
        return None


def _reason_to_give_up(history: History, max_steps: int) -> str | None:
    if len(history) >= _MOST_FAULTS and all(step.fault for step in history[-_MOST_FAULTS:]):
        return f"The model gave no usable reply. {history[-1].fault} It wrote: {history[-1].text[:300]!r}"
    if _repeats(history) > _MOST_REPEATS:
        return "The model kept repeating the same call."
    if _model_turns(history) >= max_steps:
        return f"The limit max_steps={max_steps} was reached."
    return None


def _model_turns(history: History) -> int:
    return sum(step.message is not None for step in history)


def _repeats(history: History) -> int:
    return sum(bool(step.observed) and all(map(is_refused_repeat, step.observed)) for step in history)


def _artifact(input: SubtaskInput, history: History) -> Any:
    """What a `Ref` passes in place of the output."""
    subtask = input.subtask
    if subtask.output_schema:
        return None
    if seeded_output(input, history):
        return history[0].observed[0].artifact
    observed = observed_in(history)
    planned = [seen for seen in observed if seen.call and seen.call.name == subtask.tool]
    if subtask.args is None and planned and planned[-1].outcome == "ok" and not is_plain(planned[-1].observation):
        return planned[-1].observation
    # A worker's own words stand for plain data, such as search hits, but cannot stand for a table.
    returned = [value for seen in observed if seen.outcome == "ok" for value in (seen.observation, seen.artifact)]
    return next((value for value in reversed(returned) if _is_bulk(value)), None)


def _is_bulk(value: Any) -> bool:
    return isinstance(value, bytes) or bool(getattr(value, "shape", None))
