"""Graphs for `langgraph dev`, whose checkpointer is made slow. Their tool says whether it had finished saving."""

import asyncio
import time
from datetime import date
from pathlib import Path

from langgraph.graph import START, StateGraph
from langgraph_runtime_inmem.checkpoint import InMemorySaver

from planner_agent import PlannerState, create_planner_agent, plan_node, schedule_node
from planner_agent.testing import ScriptedModel

saving, saved = [], []
aput = InMemorySaver.aput


async def slow_aput(self, config, *args):
    if not config["configurable"]["checkpoint_ns"]:
        saving.append(None)
        try:
            await asyncio.sleep(0.2)
        finally:
            saved.append(saving.pop())
    return await aput(self, config, *args)


InMemorySaver.aput = slow_aput


def pay() -> str:
    """Pay."""
    return "saved" if saved and not saving else "unsaved"


model = ScriptedModel(plan="paid = pay()\nend", answer="Paid.")
alone = create_planner_agent(model, [pay])
nested = StateGraph(PlannerState).add_node("agent", alone).add_edge(START, "agent").compile()
nodes = [("plan", plan_node(model, [pay])), ("schedule", schedule_node(model, [pay]))]
wired = StateGraph(PlannerState).add_sequence(nodes).add_edge(START, "plan").compile()


def book(day: date) -> date:
    """Book."""
    return day


def wait(file: str) -> str:
    """Wait until the file exists."""
    while not Path(file).exists():
        time.sleep(0.05)
    return "over"


trip = create_planner_agent(None, [book, wait])
