"""Who runs a subtask: the ReAct loop, a function, or a graph."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import KW_ONLY, dataclass, replace
from typing import Any

from langchain_core.runnables import Runnable, RunnableConfig
from langgraph.runtime import Runtime

from planner_agent import prompts
from planner_agent.examples import Examples
from planner_agent.marks import ToolLike
from planner_agent.models.model import ModelLike
from planner_agent.plan import Subtask
from planner_agent.plan.refs import ITEM
from planner_agent.prompts.extras import with_attachments
from planner_agent.react.forms import ToolMode, read_ending
from planner_agent.react.job import Job
from planner_agent.results import Call, Outcome, Status, Step, SubtaskResult, leaves
from planner_agent.runtime import pregel
from planner_agent.runtime.calls import Code, perform
from planner_agent.runtime.graph import Graph
from planner_agent.runtime.run import Site
from planner_agent.text import describe_error


@dataclass(frozen=True)
class SubtaskContext:
    """What a function worker is given."""

    goal: str
    subtask: Subtask
    inputs: Mapping[str, Any]
    """The outputs of what it depends on, by id, and the run's named inputs."""
    item: Any
    runtime: Runtime[Any]
    missing: Mapping[str, str]
    """With `allow_partial`: why each input that failed, wholly or in part, did so."""
    preferences: Sequence[str]


Runner = Runnable[Any, Any] | Callable[[SubtaskContext], Any]


@dataclass(frozen=True)
class Worker:
    """A named worker. Without a `runner` it is the ReAct loop, by default with the agent's model and tools."""

    runner: Runner | None = None
    """A compiled graph over `messages`, or a sync or async function of one `SubtaskContext`."""
    _: KW_ONLY
    description: str = ""
    read_only: bool = False
    """A runner's calls cannot be seen, so it counts as one call with effects unless this is set."""
    model: ModelLike | None = None
    tools: Sequence[ToolLike] | None = None
    instructions: str = ""
    examples: Examples = ()
    tool_mode: ToolMode | None = None


async def run_foreign(site: Site, job: Job, name: str, worker: Worker) -> SubtaskResult:
    runner = worker.runner
    assert runner is not None
    is_graph = isinstance(runner, Runnable)
    code = _graph(runner, job) if isinstance(runner, Runnable) else _function(runner, job)
    about = {"subtask": job.id, "task": job.subtask.task}
    if job.subtask.for_each is not None:
        about[ITEM] = job.item
    # Our own graphs gate and record each of their calls themselves.
    call = Call(name=name, args=about, effects=not (worker.read_only or isinstance(runner, Graph)))
    step = await perform(site, ("worker",), call, replace(code, repeatable=True))
    inner: list[Step] = step.artifact or []
    # A graph's own words are no evidence, so only its calls and any effect of the whole are kept.
    whole = [step.model_copy(update={"artifact": None})] if call.effects or not is_graph else []

    def result(status: Status, output: Any = None, error: str | None = None) -> SubtaskResult:
        return SubtaskResult(id=job.id, status=status, output=output, error=error, steps=[*inner, *whole])

    if step.outcome == "contradiction":
        return result("contradicted", step.observation, step.observation)
    if step.outcome != "ok":
        return result("failed", error=step.observation)
    try:
        return result("done", job.typed(step.observation, inner if is_graph else None))
    except ValueError as error:
        return result("failed", error=f"The output does not fit its schema: {describe_error(error)}")


def _function(function: Callable[[SubtaskContext], Any], job: Job) -> Code:
    def context(config: RunnableConfig) -> SubtaskContext:
        inputs = job.inputs | {id: r.value for id, r in job.needs.items() if r.status == "done" or r.value is not None}
        missing = {id: r.error or r.status for id, r in job.needs.items() if r.status in ("failed", "skipped")}
        return SubtaskContext(job.goal, job.subtask, inputs, job.item, pregel.runtime(config), missing, job.preferences)

    return Code.of(function, context)


def _graph(graph: Runnable[Any, Any], job: Job) -> Code:
    brief = prompts.join(job.brief(), prompts.REPORT if job.subtask.assumes else None)
    input: dict[str, Any] = {"messages": [with_attachments(brief, job.attachments)]}
    if isinstance(graph, Graph) and "inputs" in graph.channels:
        input["inputs"] = job.values

    def read(state: dict[str, Any]) -> Step:
        """The outcome, with the calls that the graph made as its artifact."""
        last = state["messages"][-1]
        ending, text = read_ending(str(last.text))
        status = state["status"] if isinstance(graph, Graph) else "done"
        output: Any = text
        outcome: Outcome = "error" if ending == "failed" or status != "done" else "ok"
        if ending == "contradiction" or status == "contradicted":
            outcome = "contradiction"
        elif outcome == "ok" and state.get("structured_response") is not None:
            output = state["structured_response"]
        elif not text.strip() or last.text == brief:
            output, outcome = "The worker gave no reply.", "error"
        return Step(observation=output, outcome=outcome, artifact=_calls_in(state, isinstance(graph, Graph)))

    async def async_(config: RunnableConfig) -> Step:
        return read(await graph.ainvoke(input, config))

    return Code(lambda config: read(graph.invoke(input, config)), async_)


def _calls_in(state: dict[str, Any], ours: bool) -> list[Step]:
    if ours:
        results = leaves(state.get("results", {}).values())
        steps = [*state.get("steps", ()), *(step for result in results for step in result.steps)]
        return [step for step in steps if step.call]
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
