"""An agent as a node of another graph, or as a tool of another agent."""

from collections.abc import Callable, Mapping
from typing import Any

from langchain_core.runnables import Runnable, RunnableConfig, RunnableLambda
from langchain_core.tools import BaseTool, StructuredTool, ToolException

from planner_agent.compat.config import configurable, with_entries
from planner_agent.compiled import PlannerAgent
from planner_agent.errors import Vetoed
from planner_agent.results import Step, leaves, unshown_bars
from planner_agent.runtime.config import AMEND_STEP, AS_TOOL
from planner_agent.runtime.run import parent_of


def _messages_in(state: Any) -> dict[str, Any]:
    return {"messages": state["messages"] if isinstance(state, Mapping) else state.messages}


def _answer_out(result: dict[str, Any]) -> dict[str, Any]:
    return {"messages": result["messages"][-1:]}


def as_node(
    agent: Runnable[Any, Any],
    *,
    input: Callable[[Any], dict[str, Any]] = _messages_in,
    output: Callable[[dict[str, Any]], Any] = _answer_out,
) -> Runnable[Any, Any]:
    """`input` maps the parent's state to the agent's input, and `output` its result to the parent's update.

    By default only `messages` crosses, so the parent's own `plan`, `status` or `results` stay as they are.
    """

    def sync(state: Any, config: RunnableConfig) -> Any:
        return output(agent.invoke(input(state), config))

    async def async_(state: Any, config: RunnableConfig) -> Any:
        return output(await agent.ainvoke(input(state), config))

    return RunnableLambda(sync, async_, name=agent.get_name())


def _marked(config: RunnableConfig) -> RunnableConfig:
    return with_entries(config, {AS_TOOL: True})


def _seen_from_outside(result: dict[str, Any], steps: list[Step]) -> dict[str, Any]:
    """What the calling agent's step must show of this run's calls, and a tool's reply cannot carry."""
    if result["status"] != "done":
        if held := next((step for step in steps if step.outcome == "held"), None):
            return {"outcome": "held", "observation": held.observation}
        if any(step.outcome == "in_doubt" for step in steps):
            return {"outcome": "in_doubt"}
    return {"reused": any(step.reused for step in steps) and not result["effects"]}


def as_tool(
    agent: PlannerAgent,
    *,
    name: str | None = None,
    description: str = "Plans and carries out a goal of several steps, and reports the result.",
) -> BaseTool:
    """A tool of one argument, `goal`. Its artifact is the agent's `structured_response`, if it has one.

    A run that is not `done` gives an error, whose text is the partial answer.
    """

    def read(result: dict[str, Any], config: RunnableConfig) -> tuple[str, Any]:
        steps = [step for leaf in leaves(result["results"].values()) for step in leaf.steps] + unshown_bars(result)
        if amend := configurable(config).get(AMEND_STEP):
            amend(_seen_from_outside(result, steps))
        if result["status"] != "done":
            rejected = any(step.outcome == "rejected" for step in steps)
            nested = parent_of(config) is not None
            raise (Vetoed if rejected and nested else ToolException)(result["answer"])
        return result["answer"], result.get("structured_response")

    def sync(goal: str, config: RunnableConfig) -> tuple[str, Any]:
        return read(agent.invoke({"goal": goal}, _marked(config)), config)

    async def async_(goal: str, config: RunnableConfig) -> tuple[str, Any]:
        return read(await agent.ainvoke({"goal": goal}, _marked(config)), config)

    return StructuredTool.from_function(
        sync,
        async_,
        name=name or agent.get_name(),
        description=description,
        response_format="content_and_artifact",
        handle_tool_error=True,
        metadata={
            "read_only": agent.registry.read_only,
            "is_planner_agent": True,
            "guarded_tools": sorted(agent.reach.guarded),
            "unguarded_tools": sorted(agent.reach.unguarded),
        },
    )
