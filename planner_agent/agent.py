"""The factory that wires the four nodes into one graph, and the nodes one by one for a graph of your own."""

from collections.abc import Sequence
from functools import cache as once
from functools import partial
from typing import TYPE_CHECKING, Any

from langchain_core.messages import SystemMessage
from langgraph.cache.base import BaseCache
from langgraph.graph import END, START, StateGraph
from langgraph.store.base import BaseStore
from langgraph.types import Checkpointer

from planner_agent import prompts
from planner_agent.compiled import PlannerAgent
from planner_agent.errors import SetupError
from planner_agent.limits import Limits
from planner_agent.marks import ToolLike
from planner_agent.memory import Memory
from planner_agent.models.model import Model, ModelLike
from planner_agent.nodes.plan import PlanNode
from planner_agent.nodes.replan import ReplanNode
from planner_agent.nodes.respond import RespondNode
from planner_agent.nodes.schedule import ScheduleNode
from planner_agent.nodes.state import AgentState, PlannerInput, PlannerOutput
from planner_agent.parts import is_small, make_planner, make_registry, make_replanner, make_responder
from planner_agent.plan import Plan
from planner_agent.prompts import sub_plans
from planner_agent.react.approval import InterruptOn
from planner_agent.react.protocols import ToolMode
from planner_agent.roles.look import Look
from planner_agent.roles.opening import Opening
from planner_agent.roles.response_format import ResponseFormat
from planner_agent.roles.role import BoundRole, RoleLike
from planner_agent.runtime.budget import Budget
from planner_agent.runtime.graph import Logic, Node, Router
from planner_agent.workers.executor import Executor, LocalExecutor
from planner_agent.workers.registry import WorkerRegistry, Workers
from planner_agent.workers.sharing import FILES, keys_of
from planner_agent.workers.sub_plans import PLANNER, SubPlanner

if TYPE_CHECKING:  # LangChain's agents take a quarter of a second to import, so they load only for who uses them
    from langchain.agents.middleware import AgentMiddleware

    from planner_agent.middleware.stack import Stack
    from planner_agent.nodes.app import App

_PRIVATE = ("turn", "earlier", "up_to")


def create_planner_agent(
    model: ModelLike | None,
    tools: Sequence[ToolLike | Plan] | None = (),
    *,
    system_prompt: str | SystemMessage | None = None,
    middleware: "Sequence[AgentMiddleware[Any, Any, Any]]" = (),
    state_schema: type[Any] | None = None,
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

    `model` may be None when plans are given and every subtask is a planned call or has its own worker.
    """
    # Copies, since the agent for sub-plans is built later.
    limits, tools, workers = limits or Limits(), list(tools or ()), dict(workers or {})
    shared = None if model is None else Model.of(model)
    system = str(system_prompt.text) if isinstance(system_prompt, SystemMessage) else system_prompt or ""
    stack = None
    if middleware:
        from planner_agent.middleware.stack import Stack

        stack = Stack(middleware, system_prompt)
        # The system prompt joins each request after the hooks, which may replace it.
        tools, interrupt_on, system = [*stack.tools, *tools], stack.approvals(interrupt_on), ""
    if middleware and cache is not None:
        raise SetupError("What `cache` serves would pass no middleware. Leave it out, or cache in a hook.")
    if executor and (middleware or state_schema):
        raise SetupError(
            "`middleware` and `state_schema` do not reach subtasks in another process. Leave out `executor`, or give "
            "them to a `create_agent` graph in `workers=`."
        )
    format = None if response_format is None else ResponseFormat(response_format)
    types = format.types if format else None
    planning = BoundRole("planner", planner, shared, system)
    replanning = BoundRole("replanner", replanner, shared, system)
    responding = BoundRole("responder", responder, shared, system)
    if limits.max_depth:
        _check_sub_plans(workers, planning, executor)

    def workers_at(level: Limits) -> Workers:
        """The user's, and the agent one level down if these limits leave room for it."""
        if not level.max_depth:
            return workers
        below = level.model_copy(update={"max_depth": level.max_depth - 1})
        sub_planner = SubPlanner(agent=once(partial(sub_agent, below)), judge=shared or planning.model)
        return {**workers, PLANNER: sub_planner}

    def sub_agent(level: Limits) -> PlannerAgent:
        """It has no approvals, memory, hooks or state keys of its own, since its run shares the outer run's."""
        fitting = tools if level.max_depth else [tool for tool in tools if not _has_sub_plan(tool, registry)]
        own = make_registry(shared, fitting, workers_at(level), level, system, None, tool_mode, types)
        # Its answer is a worker's result, so what the responder is told about the user's answer does not apply.
        reporting = BoundRole("responder", None, planning.model or shared, prompts.join(system, sub_plans.PLANNER))
        roles = planning.also_told(sub_plans.PLANNER), replanning, reporting
        builder = StateGraph(AgentState, output_schema=PlannerOutput)
        _wire(builder, own, roles, level, review_plan, stack, LocalExecutor(own), is_sub_plan=True)
        return PlannerAgent.adapt(builder.compile(name=PLANNER), PlannerInput, private=_PRIVATE)

    registry = make_registry(shared, tools, workers_at(limits), limits, system, interrupt_on, tool_mode, types)
    models = [planning.model, replanning.model, responding.model, *(loop.model for loop in registry.loops.values())]
    for priced in {name for used in filter(None, models) for name in used.names}:
        Budget(limits).price(priced)  # a cost cap without prices is refused now, not mid-run

    app = None
    shares_files = not executor and any(FILES in keys_of(worker.runner) for worker in registry.workers.values())
    if stack or state_schema or shares_files:
        from planner_agent.nodes.app import App

        app = App(stack, state_schema, shares_files, registry, limits, context_schema)
    builder = app.builder if app else StateGraph(AgentState, context_schema, output_schema=PlannerOutput)

    bound = executor.for_agent(registry) if executor else LocalExecutor(registry)
    _wire(builder, registry, (planning, replanning, responding), limits, review_plan, stack, bound, format, memory, app)

    compiled = builder.compile(checkpointer, store=store, cache=cache, name=name)
    agent = PlannerAgent.adapt(compiled, app.input_schema if app else PlannerInput, private=_PRIVATE)
    # Not by `merge_configs`, which would keep the config of any node or request in which the agent is built.
    agent.config = {"metadata": {"lc_agent_name": name}}
    agent.registry, agent.executor, agent.reach, agent.app = registry, executor, registry.reach, app
    if subgraph := next(iter(registry.subgraphs.values()), None):  # all have the same nodes, so one stands for all
        agent.show_subgraph("schedule", subgraph.graph)
    return agent


def _has_sub_plan(tool: ToolLike | Plan, registry: WorkerRegistry) -> bool:
    return isinstance(tool, Plan) and any(map(registry.has_sub_plan, registry.plans[tool.name].subtasks))


def _check_sub_plans(workers: Workers, planning: BoundRole, executor: Executor | None) -> None:
    if PLANNER in workers:
        raise SetupError(f"With max_depth, the worker {PLANNER!r} is the agent itself. Rename your worker.")
    if not planning:
        raise SetupError("With max_depth, the agent needs a model or a `planner` to write its sub-plans.")
    if executor:
        raise SetupError(
            "Sub-plans do not run in another process. Leave out max_depth or `executor`, or give a second planner "
            "agent in `workers=`."
        )


def _flat(limits: Limits | None) -> Limits:
    """The limits of a node in a graph that is wired by hand."""
    if limits and limits.max_depth:
        raise SetupError("max_depth needs `create_planner_agent`. Here, give a planner agent in `workers=`.")
    return limits or Limits()


def _wire(
    builder: StateGraph[Any, Any, Any, Any],
    registry: WorkerRegistry,
    roles: tuple[BoundRole, BoundRole, BoundRole],
    limits: Limits,
    review_plan: bool,
    stack: "Stack | None",
    executor: Executor,
    format: ResponseFormat | None = None,
    memory: Memory | None = None,
    app: "App | None" = None,
    is_sub_plan: bool = False,
) -> None:
    """Add the four nodes and their edges."""
    planning, replanning, responding = roles
    responder_role = make_responder(responding, format)
    # The planner sees the results and goes on, if its own model is the one that answers.
    looks = bool(planning.model) and planning.model is responding.model and not (format or is_small(planning.model))
    looks = looks and limits.max_rounds > 0
    has_template = responder_role.is_plain and not (stack and stack.reads_replies)
    acts = not registry.read_only
    opening = Opening(registry.description, planning.instructions, looks, has_template, bool(memory), acts)
    look = Look(responding, registry, opening, responding.own_instructions) if looks else None

    plan = PlanNode(make_planner(planning, registry, opening, memory), limits, review_plan, answers=format is None)
    replan = ReplanNode(make_replanner(replanning, registry, opening), limits, review_plan)
    schedule = ScheduleNode(registry, executor, limits, replan)
    respond = RespondNode(responder_role, limits, bool(replanning), look, review_plan, gives_values=is_sub_plan)

    def add(name: str, logic: Logic, following: list[str], may_pause: bool) -> None:
        node = Node(name, app.around(name, logic) if app else logic, limits)
        builder.add_node(name, node, input_schema=builder.state_schema)
        # A node pauses for a person by leading to itself.
        builder.add_conditional_edges(name, Router(), [*following, name] if may_pause or app else following)

    after_plan = ["schedule", END, "respond"] if format else ["schedule", END]
    builder.add_edge(START, app.add_first_node() if app else "plan")
    add("plan", plan, after_plan, may_pause=review_plan or bool(planning.function))
    add("schedule", schedule, ["plan", "replan", "respond"], may_pause=True)
    add("replan", replan, ["schedule"], may_pause=review_plan or bool(replanning.function))
    add("respond", respond, ["schedule", "replan", END], may_pause=bool(responding.function) or (review_plan and looks))


def plan_node(
    planner: RoleLike,
    tools: Sequence[ToolLike | Plan] = (),
    *,
    workers: Workers | None = None,
    limits: Limits | None = None,
    review: bool = False,
    memory: Memory | None = None,
) -> Node:
    """Turns `goal` or `messages` into `plan`, or into `answer` when no tool is needed."""
    role, registry = BoundRole("planner", planner), make_registry(None, tools, workers, limits or Limits())
    opening = Opening(registry.description, role.instructions, remembers=bool(memory))
    return Node("plan", PlanNode(make_planner(role, registry, opening, memory), _flat(limits), review))


def schedule_node(
    model: ModelLike | None = None,
    tools: Sequence[ToolLike | Plan] = (),
    *,
    workers: Workers | None = None,
    limits: Limits | None = None,
    replanner: RoleLike | None = None,
    system_prompt: str = "",
    interrupt_on: InterruptOn | None = None,
    tool_mode: ToolMode | None = None,
) -> Node:
    """Runs `plan` into `results`. Without a `replanner`, it returns `contradictions` for your own edge."""
    limits = _flat(limits)
    shared = None if model is None else Model.of(model)
    registry = make_registry(shared, tools, workers, limits, system_prompt, interrupt_on, tool_mode)
    replan = None
    if replanner is not None:
        replan = ReplanNode(make_replanner(BoundRole("replanner", replanner, shared, system_prompt), registry), limits)
    return Node("schedule", ScheduleNode(registry, LocalExecutor(registry), limits, replan), limits)


def replan_node(
    replanner: RoleLike,
    tools: Sequence[ToolLike | Plan] = (),
    *,
    workers: Workers | None = None,
    limits: Limits | None = None,
    review: bool = False,
) -> Node:
    """Turns `contradictions` into a revised `plan`. It leads back to `schedule`."""
    role, registry = BoundRole("replanner", replanner), make_registry(None, tools, workers, limits or Limits())
    return Node("replan", ReplanNode(make_replanner(role, registry), _flat(limits), review))


def respond_node(
    responder: RoleLike | None = None,
    *,
    response_format: Any = None,
    limits: Limits | None = None,
    find_gaps: bool = False,
) -> Node:
    """Writes `answer` from `results`. With `find_gaps` it may set `contradictions` and lead to `replan`."""
    format = None if response_format is None else ResponseFormat(response_format)
    return Node(
        "respond", RespondNode(make_responder(BoundRole("responder", responder), format), limits or Limits(), find_gaps)
    )
