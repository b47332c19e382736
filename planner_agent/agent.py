"""The factory that wires the four nodes into one graph."""

from collections.abc import Sequence
from typing import Any

from langchain_core.messages import SystemMessage, convert_to_messages
from langchain_core.runnables.config import merge_configs
from langgraph.cache.base import BaseCache
from langgraph.graph import END, START, StateGraph
from langgraph.store.base import BaseStore
from langgraph.types import Checkpointer

from planner_agent.errors import PlannerError
from planner_agent.limits import Limits
from planner_agent.marks import ToolLike
from planner_agent.memory import Memory
from planner_agent.models.model import Model, ModelLike
from planner_agent.nodes.plan import PlanNode
from planner_agent.nodes.replan import ReplanNode
from planner_agent.nodes.respond import RespondNode
from planner_agent.nodes.roles import Player, RoleLike
from planner_agent.nodes.schedule import ScheduleNode
from planner_agent.nodes.state import PlannerInput, PlannerOutput, PlannerState, next_node
from planner_agent.nodes.structured import ResponseFormat
from planner_agent.nodes.turns import GOAL_OF_A_PLAN, NO_INPUT, as_plan
from planner_agent.react.approval import InterruptOn
from planner_agent.react.forms import ToolMode
from planner_agent.runtime.budget import Budget
from planner_agent.runtime.graph import Graph, Logic, Node
from planner_agent.scheduling.driver import Executor
from planner_agent.scheduling.team import Team, Workers
from planner_agent.text import storable


class _State(PlannerState, total=False):
    earlier: Any


class PlannerAgent(Graph):
    """The compiled graph that `create_planner_agent` gives."""

    private = ("turn", "earlier")
    team: Team
    executor: Executor | None

    def prepare(self, input: dict[str, Any]) -> dict[str, Any]:
        if not any(input.get(key) for key in ("goal", "messages", "plan")):
            raise PlannerError(NO_INPUT)
        if not isinstance(inputs := input.get("inputs") or {}, dict):
            raise PlannerError(f"`inputs` must be a dict of named values, not {type(inputs).__name__}.")
        # Whatever the input leaves out is cleared, so that nothing of the last turn is taken as given.
        own = {key: input.get(key) for key in ("goal", "plan", "earlier")}
        messages = input.get("messages") or []
        if "results" in input and messages and convert_to_messages(messages[-1:])[0].type == "human":
            own |= {"goal": None, "plan": None}  # an old result, passed back with a new message
        if not (own["goal"] or messages):
            # Said here, or an unanswered message on the thread would be taken for the goal.
            own["goal"] = as_plan(own["plan"]).goal or GOAL_OF_A_PLAN
        if isinstance(own["goal"], str):
            own["goal"] = storable(own["goal"])
        return {"messages": messages, **own, "inputs": inputs, "turn": None}


def create_planner_agent(
    model: ModelLike | None,
    tools: Sequence[ToolLike] = (),
    *,
    system_prompt: str | SystemMessage | None = None,
    workers: Workers | None = None,
    planner: RoleLike | None = None,
    replanner: RoleLike | None = None,
    responder: RoleLike | None = None,
    response_format: Any = None,
    memory: Memory | None = None,
    limits: Limits | None = None,
    review_plan: bool = False,
    interrupt_on: InterruptOn | None = None,
    tool_mode: ToolMode | None = None,
    executor: Executor | None = None,
    context_schema: type[Any] | None = None,
    checkpointer: Checkpointer = None,
    store: BaseStore | None = None,
    cache: BaseCache[Any] | None = None,
    name: str = "planner_agent",
) -> PlannerAgent:
    """A compiled graph that plans a goal as a DAG, runs it in parallel, repairs it and answers.

    `model` may be None when plans are given and every subtask is a seeded call or has its own worker.
    """
    limits = limits or Limits()
    shared = None if model is None else Model.of(model)
    system = str(system_prompt.text) if isinstance(system_prompt, SystemMessage) else system_prompt or ""
    format = None if response_format is None else ResponseFormat(response_format)
    team = Team(shared, tools, workers, system, interrupt_on, tool_mode, format.types if format else None)
    roles = {"planner": planner, "replanner": replanner, "responder": responder}
    players = {role: Player(role, given, shared, system) for role, given in roles.items()}
    for used in filter(None, [*(p.model for p in players.values()), *(loop.model for loop in team.loops.values())]):
        Budget(limits, None).price(used.name)  # a cost cap without prices is refused now, not mid-run

    plan = PlanNode(players["planner"], team, limits, review_plan, memory, answers=format is None)
    replan = ReplanNode(players["replanner"], team, limits, review_plan)
    # A person reviews revisions in the `replan` node. Otherwise `schedule` re-plans beside the running work.
    schedule = ScheduleNode(team, limits, None if review_plan else replan, executor)
    builder = StateGraph(_State, context_schema, output_schema=PlannerOutput)
    respond = RespondNode(players["responder"], limits, bool(players["replanner"]), format)
    # A node pauses by leading to itself.
    pausing = {"schedule", *(["plan", "replan"] if review_plan else [])}
    nodes: list[tuple[str, Logic, Player | None, list[str]]] = [
        ("plan", plan, players["planner"], ["schedule", END, *(["respond"] if format else [])]),
        ("schedule", schedule, None, ["plan", "replan", "respond"]),
        ("replan", replan, players["replanner"], ["schedule"]),
        ("respond", respond, players["responder"], ["replan", END]),
    ]
    for node, logic, player, following in nodes:
        builder.add_node(node, Node(node, logic), input_schema=_State)
        loop = [node] if node in pausing or (player and player.function) else []
        builder.add_conditional_edges(node, next_node, following + loop)
    builder.add_edge(START, "plan")
    agent = PlannerAgent.of(builder.compile(checkpointer, store=store, cache=cache, name=name), PlannerInput)
    agent.config = merge_configs(agent.config, {"metadata": {"lc_agent_name": name}})
    agent.team, agent.executor = team, executor
    return agent
