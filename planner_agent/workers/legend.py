"""What a model needs to read the replies of tools that it is not offered, such as that a total is in cents."""

from collections import deque
from collections.abc import Callable, Iterable
from functools import lru_cache

from planner_agent import prompts
from planner_agent.plan import Subtask
from planner_agent.plan.subtask import is_computed, is_one_call
from planner_agent.prompts.evidence import cut
from planner_agent.react.listing.named import NamedTypes
from planner_agent.react.listing.returns import return_type
from planner_agent.react.tools import Tool
from planner_agent.runtime.past import Past
from planner_agent.workers.registry import WorkerRegistry

_MOST_CHARS = 8000


class Legends:
    def __init__(self, registry: WorkerRegistry) -> None:
        self._registry = registry
        self._text = lru_cache(_text)  # each item of a fan-out asks for the same one

    def of(self, subtasks: Iterable[Subtask], past: Past) -> str:
        """For a reader of all their results."""
        return self._text(self._tools(subtasks, past))

    def for_worker(self, subtask: Subtask, find: Callable[[str], Subtask | None], past: Past) -> str:
        """For the model that runs this subtask, or vets its reply."""
        if is_computed(subtask):
            return ""
        if is_one_call(subtask):
            return self.of([subtask], past) if subtask.assumes else ""
        subgraph = self._registry.subgraph_for(subtask)
        offered = list(subgraph.loop.tools) if subgraph else []
        behind = self._tools(_behind(subtask, find), past)
        return self._text(tuple(tool for tool in behind if tool not in offered))

    def _tools(self, subtasks: Iterable[Subtask], past: Past) -> tuple[Tool, ...]:
        """A worker has read its own tools' replies, and says in its own words what they meant."""
        tools: list[Tool | None] = []
        for subtask in subtasks:
            if is_one_call(subtask):
                tools.append(self._registry.planned_tool(subtask))  # which may be its worker's own
            elif subtask.recall:
                tools += map(self._registry.all_tools.get, past.tools_behind([subtask]))
        return tuple(dict.fromkeys(filter(None, tools)))


def _behind(subtask: Subtask, find: Callable[[str], Subtask | None]) -> list[Subtask]:
    """Those whose outputs reach it, as they are or through code."""
    found: dict[str, Subtask] = {}
    waiting = deque(subtask.needs)
    while waiting:
        name = waiting.popleft()
        if name not in found and (need := find(name)):
            found[name] = need
            waiting.extend(need.needs if is_computed(need) else ())
    return list(found.values())


def _text(tools: tuple[Tool, ...]) -> str:
    types, lines = NamedTypes(), []
    for tool in tools:
        returns, description = return_type(tool.tool, types), " ".join(tool.description.split())
        lines.append(f"{tool.alias}{f' -> {returns}' if returns else ''}: {description}")
    lines += [f"{name} = {text}" for name, text in types.definitions.items()]
    return prompts.section(prompts.LEGEND, cut("\n".join(lines), _MOST_CHARS))
