"""No effect begins before the checkpoints that lead to its journal are saved, in whichever graph they are."""

import asyncio
import time

import pytest
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.graph import START, MessagesState, StateGraph

from benchmarks.double_approval import PLACES, PLAN, build
from planner_agent import PlannerState, create_planner_agent, react_graph, with_planner_types
from planner_agent.testing import ScriptedModel


class SlowSaver(InMemorySaver):
    """Slow to save the checkpoints of the outermost graph."""

    def __init__(self, error=None):
        super().__init__()
        self.error, self.saving, self.seen = error, [], []

    def put(self, config, *args):
        if not config["configurable"]["checkpoint_ns"]:
            self.saving.append(config)
            time.sleep(0.1)
            if self.error:
                raise self.error
            self.saving.pop()
        return super().put(config, *args)

    async def aput(self, *args):
        return await asyncio.to_thread(self.put, *args)

    def pay(self, amount: int) -> str:
        """Pay."""
        self.seen.append("unsaved" if self.saving else "saved")
        return "paid"


def around(node, saver=None, state=PlannerState, **options):
    return StateGraph(state).add_node("inner", node, **options).add_edge(START, "inner").compile(saver)


@pytest.mark.parametrize("place", PLACES)
@pytest.mark.parametrize("durability", [None, "async"])
def test_an_effect_waits_for_the_checkpoint(run, thread, place, durability):
    saver = SlowSaver()

    run(build(place, [saver.pay], saver), {"plan": PLAN}, thread, durability=durability)

    assert saver.seen == ["saved"]


def test_it_waits_for_a_graph_two_levels_up(run, thread):
    saver = SlowSaver()
    react = react_graph(ScriptedModel(subtasks={"react": [("pay", {"amount": 1}), "Paid."]}), [saver.pay])

    run(around(around(react, state=MessagesState), saver, MessagesState), {"messages": [("user", "Pay")]}, thread)

    assert saver.seen == ["saved"]


async def test_it_waits_in_a_sync_node_of_an_async_graph(thread):
    saver = SlowSaver()
    agent = create_planner_agent(None, [saver.pay])

    await around(lambda state: agent.invoke(state), with_planner_types(saver)).ainvoke({"plan": PLAN}, thread)

    assert saver.seen == ["saved"]


async def test_it_waits_in_a_node_with_a_timeout(thread):
    saver = SlowSaver()
    graph = around(create_planner_agent(None, [saver.pay]), with_planner_types(saver), timeout=60)

    await graph.ainvoke({"plan": PLAN}, thread)

    assert saver.seen == ["saved"]


async def test_a_sync_call_that_blocks_the_loop_which_saves_still_ends(thread, monkeypatch):
    monkeypatch.setattr("planner_agent.runtime.durability.GRACE", 0.05)
    saver = SlowSaver()
    agent = create_planner_agent(None, [saver.pay])

    async def node(state):
        return agent.invoke(state)

    assert (await around(node, with_planner_types(saver)).ainvoke({"plan": PLAN}, thread))["status"] == "done"


@pytest.mark.parametrize("place", PLACES)
def test_no_effect_begins_if_the_checkpoint_cannot_be_saved(run, thread, place):
    saver = SlowSaver(OSError("The disk is full."))

    with pytest.raises(OSError, match="disk is full"):
        run(build(place, [saver.pay], saver), {"plan": PLAN}, thread, durability="async")

    assert saver.seen == []
