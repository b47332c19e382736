"""The observe step: whether the loop is over, and with what result."""

from collections.abc import Sequence
from typing import Any

from planner_agent.react.acting import is_refused_repeat
from planner_agent.react.job import Job, Move
from planner_agent.results import Status, Step, SubtaskResult
from planner_agent.text import is_plain

_MOST_FAULTS = 3
_MOST_REPEATS = 2


def conclusion(job: Job, moves: Sequence[Move], max_steps: int) -> SubtaskResult | None:
    if not moves:
        return None
    last = moves[-1]

    def result(status: Status, output: Any = None, error: str | None = None) -> SubtaskResult:
        steps = steps_of(moves)
        artifact = None if status == "failed" else _artifact(job, moves)
        return SubtaskResult(id=job.id, status=status, output=output, artifact=artifact, error=error, steps=steps)

    seen = {step.outcome: step.observation for step in reversed(last.steps)}
    if "contradiction" in seen:
        return result("contradicted", seen["contradiction"], seen["contradiction"])
    if "rejected" in seen and job.conversation is None:  # or what follows it would go ahead
        return result("failed", error=seen["rejected"])
    direct = seeded_output(job, moves)
    if direct and (last.ending == "result" or not job.subtask.assumes):
        return result("done", direct[0])
    if last.ending == "result":
        return result("done", job.typed(last.text, None))
    if last.ending == "contradiction":
        return result("contradicted", direct[0] if direct else last.text, last.text)
    error = last.text if last.ending == "failed" else _reason_to_give_up(moves, max_steps)
    return None if error is None else result("failed", error=error)


def _reason_to_give_up(moves: Sequence[Move], max_steps: int) -> str | None:
    if len(moves) >= _MOST_FAULTS and all(move.fault for move in moves[-_MOST_FAULTS:]):
        return f"The model gave no usable reply. {moves[-1].fault} It wrote: {moves[-1].text[:300]!r}"
    if _repeats(moves) > _MOST_REPEATS:
        return "The model kept repeating the same call."
    return f"The limit max_steps={max_steps} was reached." if _turns(moves) >= max_steps else None


def is_last_chance(moves: Sequence[Move], max_steps: int) -> bool:
    return bool(moves) and (_turns(moves) + 1 >= max_steps or _repeats(moves) >= _MOST_REPEATS)


def steps_of(moves: Sequence[Move]) -> list[Step]:
    return [step for move in moves for step in move.steps or ([] if move.fault else [Step(thought=move.thought)])]


def _turns(moves: Sequence[Move]) -> int:
    return sum(move.message is not None for move in moves)


def _repeats(moves: Sequence[Move]) -> int:
    return sum(bool(move.steps) and all(map(is_refused_repeat, move.steps)) for move in moves)


def seeded_output(job: Job, moves: Sequence[Move]) -> tuple[Any] | None:
    """The seeded call's observation, if that is the output. It comes in a tuple, since it may be None."""
    if job.subtask.args is None or job.subtask.follow_up or job.steps or not moves:
        return None
    step = moves[0].steps[0]
    if step.outcome != "ok" or any(move.requests for move in moves[1:]):
        return None
    try:
        return (job.typed(step.observation, None),)
    except ValueError:
        return None


def _artifact(job: Job, moves: Sequence[Move]) -> Any:
    """What a `Ref` passes in place of the output."""
    if job.subtask.output_schema:
        return None
    if seeded_output(job, moves):
        return moves[0].steps[0].artifact
    asked = [step for step in steps_of(moves) if step.call and step.call.name == job.subtask.tool]
    if job.subtask.args is None and asked and asked[-1].outcome == "ok" and not is_plain(asked[-1].observation):
        return asked[-1].observation
    # A worker's own words stand for plain data, such as search hits, but cannot stand for a table.
    returned = [
        value for step in steps_of(moves) if step.outcome == "ok" for value in (step.observation, step.artifact)
    ]
    return next((value for value in reversed(returned) if _is_bulk(value)), None)


def _is_bulk(value: Any) -> bool:
    return isinstance(value, bytes) or bool(getattr(value, "shape", None))
