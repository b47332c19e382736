"""The observe step: whether the loop is over, and with what result."""

from dataclasses import dataclass
from typing import Any

from planner_agent import prompts
from planner_agent.react.act import READ_MORE
from planner_agent.react.input import SubtaskInput
from planner_agent.react.loop import ReactLoop
from planner_agent.react.seeded import replies_in
from planner_agent.react.steps import History, ReactStep, observed_in, steps_of
from planner_agent.results import Call, Status, SubtaskResult
from planner_agent.runtime.outcomes import reads_as_error
from planner_agent.runtime.run import CallContext
from planner_agent.text import as_text, call_text, is_plain, preview

_MOST_FAULTS = 3


@dataclass(frozen=True)
class SeededOutput:
    value: Any


def observe(ctx: CallContext, loop: ReactLoop, input: SubtaskInput, history: History) -> SubtaskResult | None:
    """The result, or None if the loop goes on."""
    last = history[-1]

    def result(status: Status, output: Any = None, error: str | None = None) -> SubtaskResult:
        artifact = None if status in ("failed", "skipped") else _artifact(input, history)
        steps = steps_of(history)
        return SubtaskResult(id=input.id, status=status, output=output, artifact=artifact, error=error, steps=steps)

    def done(output: Any, caveat: str | None = None) -> SubtaskResult:
        if not (error := _unmended_failure(loop, input, history)):
            return result("done", output, caveat)
        words = preview(last.text or output, 500)
        if not (instead := [call_text(call) for call in _later_calls(history) if call.effects]):
            return result("failed", error=f"{error}\nThe worker found no other way, and wrote: {words}")
        # Those calls may be another way, or only tell someone of the failure. The re-planner can keep the output.
        calls = preview(", ".join(instead), 300)
        return result("failed", output, f"{error}\nThe worker then called {calls}, and wrote: {words}")

    first_seen = {seen.outcome: seen.observation for seen in reversed(last.observed)}
    if "contradiction" in first_seen:
        return result("contradicted", first_seen["contradiction"], first_seen["contradiction"])
    if "rejected" in first_seen and input.conversation is None:  # or the subtask's dependants would go ahead
        return result("failed", error=first_seen["rejected"])
    if "held" in first_seen:
        return result("skipped", error=first_seen["held"])
    if input.subtask.until is not None and not input.steps:
        failure = next((preview(seen.observation) for seen in last.observed if seen.outcome != "ok"), last.text)
        if failure or last.ending:  # what it has so far is kept, in case the re-planner finds that enough
            return result("failed" if failure else "done", replies_in(history), failure or None)
        return None
    if _seeded_call_fails_subtask(loop, input, history):
        reply = last.observed[0].observation
        if last.requests[0].fault:  # no call was made
            return SubtaskResult(id=input.id, status="failed", error=preview(reply))
        # The reply is kept as the output, in case the re-planner finds that it is no error.
        return result("failed", reply if reads_as_error(reply) else None, preview(reply))

    seeded = seeded_output(input, history)
    if seeded and (last.ending == "result" or not input.subtask.assumes):
        return result("done", seeded.value)
    is_direct = bool(last.observed) and all(seen.direct for seen in last.observed)
    if is_direct and not (input.subtask.assumes or input.subtask.output_schema):
        texts = [as_text(seen.observation) for seen in last.observed]
        return done("\n".join(texts))
    if last.ending == "result" and input.conversation is None and (doubt := _unchecked_doubt(history)):
        return result("failed", error=f"{doubt} The worker did not check, and wrote: {preview(last.text, 500)}")
    if last.ending == "result":
        limit = ctx.run.limits.max_steps
        was_told_to_conclude = not loop.max_steps and is_last_chance(history[:-1], limit)
        caveat = f"It was cut off by the limit max_steps={limit}, so its result may be incomplete."
        return done(input.typed(last.text, None), caveat if was_told_to_conclude else None)
    if _ends_with_its_calls(input, last):
        replies = replies_in([last])
        return done(replies[0] if len(replies) == 1 else replies)
    if last.ending == "contradiction":
        return result("contradicted", seeded.value if seeded else last.text, last.text)
    if last.ending == "failed":
        return result("failed", error=last.text)
    if why := _reason_to_give_up(history, loop.max_steps or ctx.run.limits.max_steps):
        return result("failed", error=why)
    return None


def is_last_chance(history: History, max_steps: int) -> bool:
    return bool(history) and _model_turns(history) + 1 >= max_steps


def seeded_output(input: SubtaskInput, history: History) -> SeededOutput | None:
    """The seeded call's observation, if that is the subtask's output."""
    if not (input.is_one_call and history):
        return None
    seen = history[0].observed[0]
    if seen.outcome != "ok" or any(step.requests for step in history[1:]):
        return None
    try:
        return SeededOutput(input.typed(seen.observation, None))
    except ValueError:
        return None


def _ends_with_its_calls(input: SubtaskInput, step: ReactStep) -> bool:
    """Whether the worker has said that these calls are its last, so that no model call need report them."""
    subtask = input.subtask
    must_report = input.conversation is not None or subtask.assumes or subtask.output_schema or subtask.final
    says_so = step.thought.rstrip(" .\n").endswith(prompts.LAST_CALLS)
    return says_so and not must_report and bool(step.observed) and all(seen.outcome == "ok" for seen in step.observed)


def _unchecked_doubt(history: History) -> str | None:
    """A worker that has looked at nothing since a call in doubt cannot know that its task is done."""
    for seen in reversed(observed_in(history)):
        if seen.outcome == "in_doubt":
            return str(seen.observation)
        if seen.outcome == "ok":
            break
    return None


def _unmended_failure(loop: ReactLoop, input: SubtaskInput, history: History) -> str | None:
    """The error of a seeded call for which no later call has made up. For an effect, only its own tool surely can."""
    if input.subtask.args is None or input.steps:
        return None
    seeded = observed_in(history)[0]
    tool = loop.tools.get(history[0].requests[0].name)
    acts = bool(tool and tool.effects)
    if seeded.outcome != "error" or (input.subtask.follow_up and not acts):  # its words are what the plan asks for
        return None
    is_mended = any(not acts or loop.tools.get(call.name) is tool for call in _later_calls(history))
    return None if is_mended else preview(seeded.observation)


def _later_calls(history: History) -> list[Call]:
    """Those after the seeded one that succeeded."""
    later = observed_in(history)[1:]
    return [seen.call for seen in later if seen.call and seen.outcome == "ok" and seen.call.name != READ_MORE]


def _reason_to_give_up(history: History, max_steps: int) -> str | None:
    if len(history) >= _MOST_FAULTS and all(step.fault for step in history[-_MOST_FAULTS:]):
        return f"The model gave no usable reply. {history[-1].fault}"
    if _model_turns(history) >= max_steps:
        return f"The limit max_steps={max_steps} was reached."
    return None


def _model_turns(history: History) -> int:
    return sum(step.message is not None for step in history)


def _seeded_call_fails_subtask(loop: ReactLoop, input: SubtaskInput, history: History) -> bool:
    """Whether a seeded call that went wrong ends the subtask. Otherwise its worker may find another way."""
    if len(history) != 1 or input.subtask.args is None or input.steps or not history[0].observed:
        return False
    seen = history[0].observed[0]
    if seen.outcome == "ok":
        return False
    if input.reviewed or input.must_be_exact:  # a person or the plan allows this call, and no other way
        return True
    tool = loop.tools.get(history[0].requests[0].name)
    is_error_reply = reads_as_error(seen.observation) or bool(tool and tool.replies_with_errors)
    # A worker's words would take the place of the reply, and flow on into whatever needs it.
    is_bad_data = history[0].requests[0].fault_is_final or is_error_reply
    return input.is_one_call and seen.outcome == "error" and is_bad_data


def _artifact(input: SubtaskInput, history: History) -> Any:
    """What a `Ref` passes in place of the output."""
    subtask = input.subtask
    if subtask.output_schema or subtask.until is not None:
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
