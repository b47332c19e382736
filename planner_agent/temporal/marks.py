"""Whether two copies of an agent agree on what has effects. A call that a worker takes for a read passes no gate."""

from planner_agent.plan import Subtask
from planner_agent.workers.registry import DEFAULT, WorkerRegistry


def with_effects(registry: WorkerRegistry, subtask: Subtask) -> list[str]:
    """What the subtask's worker can call that is not marked read-only."""
    return [path for path, has_effects in _marks(registry, subtask.worker or DEFAULT).items() if has_effects]


def wrongly_read_only(registry: WorkerRegistry, subtask: Subtask, paths_with_effects: list[str]) -> list[str]:
    marks = _marks(registry, subtask.worker or DEFAULT)
    return [path for path in paths_with_effects if marks.get(path) is False]


def _marks(registry: WorkerRegistry, name: str) -> dict[str, bool]:
    """Whether each call has effects, by a path such as `worker/tool` or `worker/inner worker/tool`."""
    if name in registry.loops:
        return {f"{name}/{tool.name}": tool.effects for tool in registry.loops[name].tools}
    worker = registry.workers[name]
    inner = getattr(worker.runner, "registry", None)
    if not isinstance(inner, WorkerRegistry):
        return {name: not worker.read_only}
    return {f"{name}/{path}": mark for each in inner.workers for path, mark in _marks(inner, each).items()}
