"""Workers that are not the ReAct graph: a function, or any other graph. Each attempt is one call of it."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

from langchain_core.messages import BaseMessage, HumanMessage, SystemMessage
from langchain_core.runnables import Runnable, RunnableConfig

from planner_agent import prompts
from planner_agent.compat.agents import tools_of
from planner_agent.compat.config import runtime_of
from planner_agent.models.faults import Refused
from planner_agent.models.model import Model, ModelCall
from planner_agent.models.reply import Reply, split_thinking
from planner_agent.plan.refs import ITEM, copy_of
from planner_agent.prompts.attaching import with_media
from planner_agent.prompts.evidence import OBSERVATION_CHARS, cut
from planner_agent.prompts.extras import with_attachments
from planner_agent.react.input import SubtaskInput
from planner_agent.react.protocols.base import read_ending
from planner_agent.react.reason import report_contradiction
from planner_agent.results import Call, Outcome, Status, Step, SubtaskResult, leaves, unshown_bars
from planner_agent.runtime.calls import Invocation, perform
from planner_agent.runtime.effects import EffectRequest
from planner_agent.runtime.graph import Graph
from planner_agent.runtime.outcomes import reads_as_error
from planner_agent.runtime.run import CallContext
from planner_agent.text import describe_error, preview, shown_text
from planner_agent.workers.sharing import changes, state_for
from planner_agent.workers.worker import SubtaskContext, Worker


async def run_foreign(
    ctx: CallContext, input: SubtaskInput, name: str, worker: Worker, judge: Model | None
) -> SubtaskResult:
    """`judge` checks the subtask's assumption against what a function returns. A graph is asked to do that itself."""
    runner = worker.runner
    assert runner is not None
    is_graph = isinstance(runner, Runnable)
    if isinstance(runner, Runnable):
        invocation = _graph(ctx, runner, input, worker.instructions, await state_for(ctx, runner))
    else:
        invocation = replace(_function(runner, input), error_replies=worker.error_replies)
    about = {"subtask": input.id, "task": input.subtask.task}
    if input.subtask.for_each is not None:
        about[ITEM] = copy_of(input.item)
    # Our own graphs gate and record each of their calls themselves.
    call = Call(name=name, args=about, effects=not (worker.read_only or isinstance(runner, Graph)))
    request = EffectRequest(call, _identity(ctx, name, input)) if call.effects else None
    step = await perform(ctx, ("worker",), call, invocation, request)
    if step.update and not step.reused:
        await ctx.run.state.apply(ctx.scope, (ctx.attempt, "worker"), step.update, f"The worker {name!r}")
    inner: list[Step] = step.artifact or []
    # A graph's own words are no evidence, so only its calls are kept, and any effect or rejection of the whole.
    is_kept = call.effects or not is_graph or (step.outcome == "rejected" and not isinstance(runner, Graph))
    whole = [step.model_copy(update={"artifact": None})] if is_kept else []

    def result(status: Status, output: Any = None, error: str | None = None) -> SubtaskResult:
        return SubtaskResult(id=input.id, status=status, output=output, error=error, steps=[*inner, *whole])

    if step.outcome == "contradiction":
        return result("contradicted", step.observation, step.observation)
    if step.outcome == "held":
        return result("skipped", error=step.observation)
    if step.outcome != "ok":
        is_reply = not is_graph and reads_as_error(step.observation)
        return result("failed", step.observation if is_reply else None, preview(step.observation))
    is_judged = input.subtask.assumes and not is_graph
    if judge and is_judged and (seen := await judge_assumption(ctx, judge, input, step.observation)):
        return result("contradicted", step.observation, seen)
    try:
        return result("done", input.typed(step.observation, inner if is_graph else None))
    except ValueError as error:
        return result("failed", error=f"The output does not fit its schema: {describe_error(error)}")


def _identity(ctx: CallContext, name: str, input: SubtaskInput) -> str:
    """A worker's arguments are all that it is given."""
    subtask = input.subtask
    given = {f"value of {id}": value for id, value in input.values.items()}
    return ctx.run.effects.identities.of(
        name, {"task": subtask.task, "tool": subtask.tool, "args": subtask.args, **given}
    )


async def judge_assumption(ctx: CallContext, model: Model, input: SubtaskInput, output: Any) -> str | None:
    """What in the output contradicts the assumption, if anything does."""

    def prompt(scale: float) -> list[BaseMessage]:
        seen = f"Observation:\n{cut(shown_text(output), int(OBSERVATION_CHARS * scale))}"
        messages = [SystemMessage(prompts.VET), HumanMessage(prompts.join(input.brief(scale), seen, prompts.JUDGE))]
        return with_media(messages, input.holders([Step(observation=output)]), scale)

    def may_save(reply: Reply) -> bool:
        return report_contradiction(ctx, read_ending(reply.text)[0] == "contradiction")

    reply = await model.ask(ctx, ("judge",), ModelCall("worker", prompt, before_saving=may_save))
    ending, text = read_ending(reply.text)
    if ending != "contradiction" and (reply.cut or reply.refusal):
        raise Refused("The assumption was not checked, because the model did not finish its reply.")
    return text if ending == "contradiction" else None


def _function(function: Callable[[SubtaskContext], Any], input: SubtaskInput) -> Invocation:
    def context(config: RunnableConfig) -> SubtaskContext:
        needs = input.needs.items()
        inputs = input.inputs | {
            id: need.value for id, need in needs if need.status == "done" or need.value is not None
        }
        inputs |= input.given
        missing = {id: need.error or need.status for id, need in needs if need.status in ("failed", "skipped")}
        subtask = input.subtask
        if subtask.args:
            subtask = subtask.model_copy(update={"args": copy_of(subtask.args)})
        return SubtaskContext(input.goal, subtask, inputs, input.item, runtime_of(config), missing, input.preferences)

    return Invocation.of(function, context)


def _graph(
    ctx: CallContext, graph: Runnable[Any, Any], input: SubtaskInput, instructions: str, shared: dict[str, Any]
) -> Invocation:
    brief = prompts.join(instructions, input.brief(), prompts.REPORT if input.subtask.assumes else None)
    start: dict[str, Any] = {
        **copy_of(shared),
        "messages": with_media([with_attachments(brief, input.attachments)], input.holders()),
    }
    if isinstance(graph, Graph) and "inputs" in graph.channels:
        start["inputs"] = input.values

    def read(state: dict[str, Any]) -> Step:
        """The outcome, with the calls that the graph made as its artifact."""
        last = state["messages"][-1]
        thought, said = split_thinking(str(last.text))
        if thought.strip():
            ctx.emit_once("worker", "thought", text=preview(thought.strip()))
        ending, text = read_ending(said if said == last.text else said.lstrip())
        status = state["status"] if isinstance(graph, Graph) else "done"
        calls = _calls_in(state, isinstance(graph, Graph))
        # A planner agent may have got round a rejection, and then says that it is done. A bare loop always does.
        stopped = _stopped_by(calls) if status != "done" or "results" not in state else None
        output: Any = text
        outcome: Outcome = "error" if ending == "failed" or status != "done" else "ok"
        if ending == "contradiction" or status == "contradicted":
            outcome = "contradiction"
        elif stopped:
            output, outcome = stopped.observation, stopped.outcome
        elif outcome == "ok" and state.get("structured_response") is not None:
            output = state["structured_response"]
        elif not text.strip() or last.text == brief:
            output, outcome = "The worker gave no reply.", "error"
        return Step(observation=output, outcome=outcome, artifact=calls, update=changes(ctx, shared, state))

    async def async_(config: RunnableConfig) -> Step:
        return read(await graph.ainvoke(start, config))

    return Invocation(
        lambda config: read(graph.invoke(start, config)),
        async_,
        approved=tools_of(graph)[1],
        hides_rejections=not isinstance(graph, Graph),
    )


def _stopped_by(calls: list[Step]) -> Step | None:
    """A call that was held or rejected, or one in doubt after which the graph has looked at nothing."""
    unmade = [step for step in calls if step.outcome in ("held", "rejected")]
    begun = [step for step in calls if step.outcome in ("ok", "in_doubt")]
    unchecked = [step for step in begun[-1:] if step.outcome == "in_doubt"]
    return next(iter(unmade + unchecked), None)


def _calls_in(state: dict[str, Any], ours: bool) -> list[Step]:
    if ours:
        results = leaves(state.get("results", {}).values())
        steps = [*state.get("steps", ()), *(step for result in results for step in result.steps)]
        return [step for step in steps if step.call] + unshown_bars(state)
    asked = {call["id"]: call for m in state["messages"] for call in getattr(m, "tool_calls", ())}
    return [
        Step(
            call=Call(name=call["name"], args=call["args"]),
            observation=message.content,
            outcome="error" if message.status == "error" else "ok",
        )
        for message in state["messages"]
        if message.type == "tool" and (call := asked.get(message.tool_call_id))
    ]
