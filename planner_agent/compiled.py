"""The graph that the factory gives: how it takes its input, and shows its state."""

import asyncio
import warnings
from typing import TYPE_CHECKING, Any

from langchain_core.messages import convert_to_messages
from langchain_core.runnables import RunnableConfig, ensure_config
from langgraph.types import StateSnapshot

from planner_agent.compat.config import is_nested
from planner_agent.concurrency.scope import Scope, drive
from planner_agent.errors import PlannerError
from planner_agent.nodes.snapshot import brought_up_to_date
from planner_agent.nodes.turn import GOAL_OF_A_PLAN, NO_INPUT
from planner_agent.plan.inputs import checked_inputs, filled_goal
from planner_agent.react.stages import GraphWithTools
from planner_agent.roles.planner import as_plan
from planner_agent.text import storable
from planner_agent.workers.executor import Executor
from planner_agent.workers.registry import WorkerRegistry

if TYPE_CHECKING:  # LangChain's agents take a quarter of a second to import, so they load only for who uses them
    from planner_agent.nodes.app import App


class PlannerAgent(GraphWithTools):
    """The compiled graph that `create_planner_agent` gives."""

    registry: WorkerRegistry
    executor: Executor | None
    app: "App | None" = None

    def get_state(self, config: RunnableConfig, *, subgraphs: bool = False) -> StateSnapshot:
        """As in LangGraph, but the latest state also shows what the running node has done so far."""
        state = super().get_state(config, subgraphs=subgraphs)
        return drive(brought_up_to_date(Scope(None), self, config, state))

    async def aget_state(self, config: RunnableConfig, *, subgraphs: bool = False) -> StateSnapshot:
        """`get_state` for async code. LangGraph's server answers a client with this."""
        state = await super().aget_state(config, subgraphs=subgraphs)
        return await brought_up_to_date(Scope(asyncio.get_running_loop()), self, config, state)

    def prepare(self, input: dict[str, Any]) -> dict[str, Any]:
        if not any(input.get(key) for key in ("goal", "messages", "plan")):
            raise PlannerError(NO_INPUT)
        if not isinstance(inputs := input.get("inputs") or {}, dict):
            raise PlannerError(f"`inputs` must be a dict of named values, not {type(inputs).__name__}.")
        # Whatever the input leaves out is cleared, so that nothing of the last turn is taken as given.
        own = {key: input.get(key) for key in ("goal", "plan", "earlier", "up_to")}
        messages = input.get("messages") or []
        if isinstance(messages, list | tuple | str):  # a `DeltaChannel` would give a text another id at each reading
            messages = convert_to_messages(messages if isinstance(messages, list) else [messages])
        if "results" in input and messages and convert_to_messages(messages[-1:])[0].type == "human":
            own |= {"goal": None, "plan": None}  # an old result, passed back with a new message
        plan = None if own["plan"] is None else as_plan(own["plan"])
        if plan and plan.parameters:  # before the thread is touched
            inputs = checked_inputs(plan, inputs)
        if plan and not (own["goal"] or messages):
            # Said here, or an unanswered message on the thread would be taken for the goal.
            own["goal"] = filled_goal(plan, inputs) or GOAL_OF_A_PLAN
        if isinstance(own["goal"], str):
            own["goal"] = storable(own["goal"])
        # As a node of another graph, it is given all of that graph's state.
        if (unknown := sorted(input.keys() - self.channels.keys())) and not is_nested(ensure_config()):
            warnings.warn(f"The input has {unknown}, which `state_schema` lacks, so no tool sees that.", stacklevel=1)
        own |= {key: input[key] for key in (self.app.input_keys if self.app else ()) if key in input}
        return {"messages": messages, **own, "inputs": inputs, "turn": None}
