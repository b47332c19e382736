"""A long list of tools, of which a worker is shown only those that fit its subtask."""

import asyncio
import re
from functools import cached_property, partial

from langchain_core.tools import StructuredTool

from planner_agent.concurrency.scope import Scope
from planner_agent.react.input import SubtaskInput
from planner_agent.react.steps import History
from planner_agent.react.tools import Toolbox
from planner_agent.tools.ranking import Ranking

LONG = 24
_SHOWN = 8
_FIND = "find_tools"


class Catalogue:
    def __init__(self, tools: Toolbox) -> None:
        self._listed = list(tools)

        def find_tools(query: str) -> str:
            """Get more tools, by keywords or by name, when none of these fits."""
            if best := self._ranking.best(query[:2000], _SHOWN):
                return "\n".join(self._listed[n].line for n in best)
            return f"None matches. Search for one of: {', '.join(tools.signatures)}"

        finder = [] if tools.get(_FIND) else [StructuredTool.from_function(find_tools, metadata={"read_only": True})]
        self.tools = Toolbox([*tools, *finder])

    @cached_property
    def _ranking(self) -> Ranking:
        return Ranking((re.sub(r"(?<=[a-z])(?=[A-Z])", " ", tool.name), tool.line) for tool in self._listed)

    async def offer(self, scope: Scope, input: SubtaskInput, history: History) -> Toolbox:
        # LangGraph's server forbids SQLite on its event loop.
        choose = partial(self._offer, input, history)
        return await scope.call(choose, partial(asyncio.to_thread, choose))

    def _offer(self, input: SubtaskInput, history: History) -> Toolbox:
        """The best matches for the task, what `find_tools` has found, and whatever has been called."""
        requests = [request for step in history for request in step.requests]
        queries = [input.subtask.task, *(str(r.args.get("query")) for r in requests if r.name == _FIND)]
        matches = [self._listed[n].name for query in queries for n in self._ranking.best(query[:2000], _SHOWN)]
        names = [_FIND, input.subtask.tool or "", *matches, *(request.name for request in requests)]
        return Toolbox(dict.fromkeys(filter(None, map(self.tools.get, names))))
