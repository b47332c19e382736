"""The parts from which the nodes are built. Here, and nowhere else, a small model gets the treatment in `small/`."""

from collections.abc import Mapping, Sequence

from pydantic import BaseModel

from planner_agent.errors import SetupError
from planner_agent.limits import Limits
from planner_agent.marks import ToolLike
from planner_agent.memory import Memory
from planner_agent.models.model import Model
from planner_agent.plan import Plan
from planner_agent.react.approval import InterruptOn
from planner_agent.react.loop import Policy
from planner_agent.react.protocols import ToolMode
from planner_agent.roles.opening import Opening
from planner_agent.roles.planner import Planner
from planner_agent.roles.replanner import Replanner
from planner_agent.roles.responder import Responder
from planner_agent.roles.response_format import ResponseFormat
from planner_agent.roles.role import BoundRole
from planner_agent.roles.saved_plans import add_plans
from planner_agent.small.roles import SmallPlanner, SmallReplanner, SmallResponder
from planner_agent.small.worker import judge_and_read
from planner_agent.workers.registry import WorkerRegistry, Workers


def make_registry(
    model: Model | None,
    tools: Sequence[ToolLike | Plan],
    workers: Workers | None,
    limits: Limits,
    system_prompt: str = "",
    interrupt_on: InterruptOn | None = None,
    tool_mode: ToolMode | None = None,
    types: Mapping[str, type[BaseModel]] | None = None,
) -> WorkerRegistry:
    plans = [tool for tool in tools if isinstance(tool, Plan)]
    if name := next((plan.name for plan in plans if plan.name in (interrupt_on or ())), None):
        raise SetupError(f"interrupt_on names the plan {name!r}. Name the tools that it calls, or use `review_plan`.")
    others = [tool for tool in tools if not isinstance(tool, Plan)]
    registry = WorkerRegistry(model, others, workers, system_prompt, interrupt_on, tool_mode, types, _policy_for)
    add_plans(registry, plans, limits)
    return registry


def is_small(model: Model | None) -> bool:
    return bool(model and model.hints.get("small"))


def make_planner(role: BoundRole, registry: WorkerRegistry, opening: Opening, memory: Memory | None) -> Planner:
    kind = SmallPlanner if is_small(role.model) else Planner
    return kind(role, registry, opening, memory)


def make_replanner(role: BoundRole, registry: WorkerRegistry, opening: Opening | None = None) -> Replanner:
    """It goes on with the planner's conversation, if there is an `opening`."""
    kind = SmallReplanner if is_small(role.model) else Replanner
    if opening is None:
        return kind(role, registry, Opening(registry.description, role.instructions))
    return kind(role, registry, opening, role.own_instructions)


def make_responder(role: BoundRole, format: ResponseFormat | None) -> Responder:
    kind = SmallResponder if is_small(role.model) else Responder
    return kind(role, format)


def _policy_for(model: Model | None) -> Policy | None:
    return judge_and_read if is_small(model) else None
