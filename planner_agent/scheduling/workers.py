"""Who runs a subtask: the ReAct loop, a function, or a graph."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import KW_ONLY, dataclass, replace
from typing import Any

from langchain_core.messages import HumanMessage
from langchain_core.runnables import Runnable, RunnableConfig
from langgraph.runtime import Runtime

from planner_agent import prompts
from planner_agent.errors import Contradiction
from planner_agent.marks import ToolLike
from planner_agent.models.model import ModelLike
from planner_agent.plan import Subtask
from planner_agent.plan.refs import ITEM
from planner_agent.plan.schemas import conform
from planner_agent.react.forms import ToolMode, read_ending
from planner_agent.react.job import Job
from planner_agent.results import Call, Status, Step, SubtaskResult
from planner_agent.runtime import pregel
from planner_agent.runtime.calls import Code, perform
from planner_agent.runtime.graph import Graph
from planner_agent.runtime.run import Site
from planner_agent.text import describe_error, parse_json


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
    examples: Sequence[str] = ()
    tool_mode: ToolMode | None = None


async def run_foreign(site: Site, job: Job, name: str, worker: Worker) -> SubtaskResult:
    runner = worker.runner
    assert runner is not None
    code = _graph(runner, job) if isinstance(runner, Runnable) else _function(runner, job)
    # Our own graphs gate and record each of their calls themselves.
    effects = not (worker.read_only or isinstance(runner, Graph))
    about = {"subtask": job.id, "task": job.subtask.task} | (
        {} if job.subtask.for_each is None else {ITEM: job.item}
    )
    step = await perform(
        site, ("worker",), Call(name=name, args=about, effects=effects), replace(code, repeatable=True)
    )

    def result(status: Status, output: Any = None, error: str | None = None) -> SubtaskResult:
        return SubtaskResult(id=job.id, status=status, output=output, error=error, steps=[step])

    if step.outcome == "contradiction":
        return result("contradicted", step.observation, step.observation)
    if step.outcome != "ok":
        return result("failed", error=step.observation)
    output, schema = step.observation, job.subtask.output_schema
    try:
        return result(
            "done",
            conform(parse_json(output) if isinstance(output, str) else output, schema) if schema else output,
        )
    except ValueError as error:
        return result("failed", error=f"The output does not fit its schema: {describe_error(error)}")


def _function(function: Callable[[SubtaskContext], Any], job: Job) -> Code:
    def context(config: RunnableConfig) -> SubtaskContext:
        inputs = job.inputs | {
            id: r.value for id, r in job.needs.items() if r.status == "done" or r.value is not None
        }
        missing = {
            id: r.error or r.status for id, r in job.needs.items() if r.status in ("failed", "skipped")
        }
        return SubtaskContext(job.goal, job.subtask, inputs, job.item, pregel.runtime(config), missing)

    return Code.of(function, context)


def _graph(graph: Runnable[Any, Any], job: Job) -> Code:
    brief = prompts.join(job.brief(), prompts.REPORT if job.subtask.assumes else None)
    input: dict[str, Any] = {"messages": [HumanMessage(brief)]}
    if "inputs" in getattr(graph, "channels", ()) and isinstance(graph, Graph):
        input["inputs"] = job.values

    def read(state: dict[str, Any]) -> Step:
        if isinstance(graph, Graph) and state["status"] != "done":
            if state["status"] == "contradicted":
                raise Contradiction(state["answer"])
            return Step(observation=prompts.join(state.get("reason"), state["answer"]), outcome="error")
        if state.get("structured_response") is not None:
            return Step(observation=state["structured_response"])
        last = state["messages"][-1]
        ending, text = read_ending(str(last.text))
        if ending == "contradiction":
            raise Contradiction(text)
        if not text.strip() or last.text == brief:
            return Step(observation="The worker gave no reply.", outcome="error")
        return Step(observation=text, outcome="ok" if ending == "result" else "error")

    async def async_(config: RunnableConfig) -> Step:
        return read(await graph.ainvoke(input, config))

    return Code(lambda config: read(graph.invoke(input, config)), async_)
