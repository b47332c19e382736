"""What a model needs to read the replies of tools that it is not offered, such as that a total is in cents."""

from collections import Counter, deque
from collections.abc import Callable, Iterable, Sequence
from functools import lru_cache

from planner_agent import prompts
from planner_agent.plan import Subtask
from planner_agent.plan.subtask import is_computed, is_one_call
from planner_agent.prompts.evidence import cut
from planner_agent.react.listing.named import NamedTypes
from planner_agent.react.listing.returns import return_type
from planner_agent.react.tools import Tool
from planner_agent.runtime.past import Past
from planner_agent.text import preview
from planner_agent.workers.registry import WorkerRegistry

_MOST_CHARS = 8000
_MOST_OF_A_CALL = 250


class Legends:
    def __init__(self, registry: WorkerRegistry) -> None:
        self._registry = registry
        self._text = lru_cache(_text)  # each item of a fan-out asks for the same one

    def of(self, subtasks: Sequence[Subtask], past: Past) -> str:
        """For a reader of all their results, which is shown this turn's calls with them."""
        recalled = [subtask for subtask in subtasks if subtask.recall]
        return prompts.join(self._text(self._tools(subtasks, past)), _origins(recalled, past))

    def for_worker(self, subtask: Subtask, find: Callable[[str], Subtask | None], past: Past) -> str:
        """For the model that runs this subtask, or vets its reply."""
        if is_computed(subtask):
            return ""
        if is_one_call(subtask):
            return self.of([subtask], past) if subtask.assumes else ""
        subgraph = self._registry.subgraph_for(subtask)
        offered = list(subgraph.loop.tools) if subgraph else []
        behind = _behind(subtask, find)
        tools = tuple(tool for tool in self._tools(behind, past) if tool not in offered)
        return prompts.join(self._text(tools), _origins(_in_need_of_origins(behind), past))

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


def _in_need_of_origins(subtasks: list[Subtask]) -> list[Subtask]:
    """Two replies of one tool may not say which is which. A fan-out's are shown beside their items."""
    calls = Counter(each.tool for each in subtasks if is_one_call(each))
    return [
        each for each in subtasks if each.recall or (is_one_call(each) and calls[each.tool] > 1 and not each.for_each)
    ]


def _origins(subtasks: list[Subtask], past: Past) -> str:
    sources = {each.id: past.source_of(each.recall) if each.recall else each.task for each in subtasks}
    lines = [f"{id} = {preview(source, _MOST_OF_A_CALL)}" for id, source in sources.items() if source]
    return prompts.section(prompts.ORIGINS, cut("\n".join(lines), _MOST_CHARS))


def _text(tools: tuple[Tool, ...]) -> str:
    types, lines = NamedTypes(), []
    for tool in tools:
        returns, description = return_type(tool.tool, types), " ".join(tool.description.split())
        lines.append(f"{tool.alias}{f' -> {returns}' if returns else ''}: {description}")
    lines += [f"{name} = {text}" for name, text in types.definitions.items()]
    return prompts.section(prompts.LEGEND, cut("\n".join(lines), _MOST_CHARS))
