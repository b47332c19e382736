"""Saved plans among an agent's tools: each is checked against the other tools, and offered to the planner."""

from collections.abc import Sequence
from graphlib import CycleError, TopologicalSorter

from planner_agent.errors import PlanError, SetupError
from planner_agent.limits import Limits
from planner_agent.plan import Plan
from planner_agent.plan.code import PROVIDED
from planner_agent.plan.wire import RESERVED
from planner_agent.roles.given import with_tools
from planner_agent.workers.registry import WorkerRegistry

_OURS = RESERVED | PROVIDED | {"ask", "check", "code", "recall", "keep", "redo", "print", "report"}


def add_plans(registry: WorkerRegistry, plans: Sequence[Plan], limits: Limits) -> None:
    """Raises `SetupError` for a plan that this agent could not run."""
    for plan in _callees_first(plans, registry):
        try:
            if not plan.subtasks:
                raise PlanError("It has no subtasks.")
            plan.to_text()  # raises for an object in its arguments, which no line could pass on
            ready = with_tools(plan, registry)
            ready = ready.model_copy(update={"parameters": ready.parameters | plan.all_parameters})
            registry.check(ready, ready.parameters, limits)
        except PlanError as error:
            raise SetupError(f"The plan {plan.name!r} cannot be a tool of this agent. {error}") from None
        registry.add_plan(ready)


def _callees_first(plans: Sequence[Plan], registry: WorkerRegistry) -> list[Plan]:
    named: dict[str, Plan] = {}
    for plan in plans:
        if not plan.name:
            raise SetupError("A plan in `tools` needs a name. Write it as a function, or begin its text `def name():`.")
        if plan.name in named or registry.all_tools.get(plan.name):
            raise SetupError(f"Two tools are called {plan.name!r}. Rename one.")
        if plan.name in _OURS:
            raise SetupError(f"{plan.name!r} has a meaning in the plan language. Give the plan another name.")
        named[plan.name] = plan
    calls = {name: [each.tool for each in plan.subtasks if each.tool in named] for name, plan in named.items()}
    try:
        return [named[str(name)] for name in TopologicalSorter(calls).static_order()]
    except CycleError as error:
        raise SetupError(f"These plans call each other without end: {' -> '.join(error.args[1][::-1])}.") from None
