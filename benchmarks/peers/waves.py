"""The textbook planner: plan, run whatever is ready as one `Send` wave, and plan again if a premise fails."""

import json
import operator
from collections import defaultdict
from collections.abc import Awaitable, Callable
from typing import Annotated, Any, TypedDict

from langchain_core.language_models import BaseChatModel
from langchain_core.runnables import Runnable
from langgraph.graph import START, StateGraph
from langgraph.types import Send

from benchmarks.peers.model import PLANNER, REPLANNER, RESPONDER, compact
from planner_agent.concurrency.scope import drive

Work = Callable[[str], Awaitable[str]]


class State(TypedDict, total=False):
    goal: str
    plan: list[dict[str, Any]]
    results: Annotated[list[tuple[str, str]], operator.add]
    mended: int
    answer: str


class Task(TypedDict):
    id: str
    brief: str


async def _call(runnable: Runnable[Any, Any], input: Any, sync: bool) -> Any:
    return runnable.invoke(input) if sync else await runnable.ainvoke(input)


def asking(agent: Runnable[Any, Any], sync: bool = False) -> Work:
    async def ask(text: str) -> str:
        return str((await _call(agent, {"messages": [("user", text)]}, sync))["messages"][-1].text)

    return ask


def create_waves(model: BaseChatModel, worker: Work, sync: bool = False) -> Runnable[Any, Any]:
    """With `sync` the graph is for `invoke`, and `worker` must never suspend."""

    async def ask(system: str, state: State, **shown: Any) -> str:
        text = "\n".join([state["goal"], *(f"{name}: {compact(value)}" for name, value in shown.items())])
        return str((await _call(model, [("system", system), ("user", text)], sync)).text)

    async def plan(state: State) -> State:
        return {"plan": state.get("plan") or json.loads(await ask(PLANNER, state)), "mended": 0}

    async def work(state: Task) -> State:
        return {"results": [(state["id"], await worker(state["brief"]))]}

    async def review(state: State) -> State:
        """Finished work is kept, and the model is asked only if a premise has failed."""
        broken = sum(result.startswith("CONTRADICTION") for _, result in state["results"])
        if broken == state["mended"]:
            return {}
        patch = json.loads(await ask(REPLANNER, state, plan=state["plan"], results=_by_id(state)))
        return {"plan": list({step["id"]: step for step in state["plan"] + patch}.values()), "mended": broken}

    async def respond(state: State) -> State:
        return {"answer": await ask(RESPONDER, state, results=_by_id(state))}

    async def next_wave(state: State) -> list[Send] | str:
        results, wave = _by_id(state), []
        for step in state["plan"]:
            needs, each = step.get("needs", []), step.get("each")
            if step["id"] in results or not all(need in results for need in filter(None, [*needs, each])):
                continue
            known = [f"{need}: {' '.join(results[need])}" for need in needs]
            for item in json.loads(results[each][0]) if each else [""]:
                brief = "\n".join([f"Goal: {state['goal']}", *known, f"Task: {step['task']} {item}"])
                wave.append(Send("work", {"id": step["id"], "brief": brief}))
        return wave or "respond"

    def fitted(node: Any) -> Any:
        return (lambda state: drive(node(state))) if sync else node

    builder = StateGraph(State)
    for step in (plan, work, review, respond):
        builder.add_node(step.__name__, fitted(step))
    builder.add_edge(START, "plan").add_edge("work", "review")
    for node in ("plan", "review"):
        builder.add_conditional_edges(node, fitted(next_wave), ["work", "respond"])
    return builder.compile()


def _by_id(state: State) -> dict[str, list[str]]:
    results = defaultdict(list)
    for id, result in state["results"]:
        results[id].append(result)
    return results
