"""Each contender, as a function from a goal to its answer."""

from collections.abc import Callable
from functools import partial
from typing import Any

from langchain.agents import create_agent
from langchain_core.language_models import BaseChatModel
from langchain_core.runnables import Runnable

from benchmarks.peers.model import AGENT, DELEGATOR, SUBAGENT, WORKER
from benchmarks.peers.waves import Work, asking, create_waves
from benchmarks.peers.world import WrongRun, search
from planner_agent import create_planner_agent, read_only


def _answering(graph: Runnable[Any, Any]) -> Work:
    async def solve(goal: str) -> str:
        result = await graph.ainvoke({"goal": goal})
        if result.get("status", "done") != "done":
            raise WrongRun(f"The run ended as {result['status']}: {result['reason']}")
        return str(result["answer"])

    return solve


def _ours(model: BaseChatModel, marked: bool) -> Work:
    return _answering(create_planner_agent(model, [read_only(search) if marked else search]))


def _worker(model: BaseChatModel) -> Runnable[Any, Any]:
    return create_agent(model, [search], system_prompt=WORKER)


def _deepagents(model: BaseChatModel) -> Work:
    from deepagents import CompiledSubAgent, create_deep_agent  # slow to import

    # Its stock sub-agent would also carry the file tools in every prompt.
    lean = CompiledSubAgent(name=SUBAGENT, description="Does one step.", runnable=_worker(model))
    return asking(create_deep_agent(model, system_prompt=DELEGATOR, subagents=[lean]))


CONTENDERS: dict[str, Callable[[BaseChatModel], Work]] = {
    "ours": partial(_ours, marked=True),
    "ours_unmarked": partial(_ours, marked=False),
    "create_agent": lambda model: asking(create_agent(model, [search], system_prompt=AGENT)),
    "deepagents": _deepagents,
    "waves": lambda model: _answering(create_waves(model, asking(_worker(model)))),
}
