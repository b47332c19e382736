"""Running a plan only as far as some of its subtasks."""

from dataclasses import replace
from typing import Any

from planner_agent.errors import PlanError, PlannerError
from planner_agent.facts import Planned
from planner_agent.results import owner_of
from planner_agent.scheduling.attempts import Node
from planner_agent.scheduling.lanes import needs_first
from planner_agent.workers.registry import WorkerRegistry


def targets_in(up_to: Any) -> list[str]:
    """The ids that an input's `up_to` names. With none, the whole plan runs."""
    if up_to is None:
        return []
    ids = [up_to] if isinstance(up_to, str) else up_to
    if not (isinstance(ids, list | tuple | set) and ids and all(isinstance(id, str) for id in ids)):
        raise PlannerError(f"`up_to` must be a subtask's id or a list of at least one, not {up_to!r:.100}.")
    return sorted(ids) if isinstance(ids, set) else list(dict.fromkeys(ids))


def cut_short(planned: Planned, up_to: Any, registry: WorkerRegistry) -> Planned:
    """The fact, with where its run is to stop. Raises `PlanError` if it cannot stop there."""
    if not (targets := targets_in(up_to)):
        return planned
    wanted = {*targets, *planned.plan.ancestors(*targets)}
    has_run = set(map(owner_of, planned.kept))
    nodes = {each.id: Node(each.id, each, each.needs) for each in planned.plan.subtasks}
    passed_over: dict[object, str] = {}  # by exclusive resource, the first subtask that is left for later
    for node in needs_first(nodes):
        resource = registry.resource_of(node.subtask)
        if resource is None or node.id in has_run:
            continue
        if node.id not in wanted:
            passed_over.setdefault(resource, node.id)
        elif first := passed_over.get(resource):
            raise PlanError(
                f"{node.id!r} cannot run before {first!r}, since calls to an exclusive tool keep their written "
                f"order. Name {first!r} in `up_to` too, or move it down."
            )
    return replace(planned, up_to=targets)
