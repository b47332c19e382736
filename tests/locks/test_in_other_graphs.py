"""Where the graph is the user's, our agents and nodes lock only their own part of the thread."""

import asyncio
import operator
import threading
from typing import Annotated

import pytest
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.func import entrypoint, task
from langgraph.graph import END, START, StateGraph
from langgraph.types import Command, Send, interrupt
from typing_extensions import TypedDict

from benchmarks.double_approval import PLAN, build
from planner_agent import PlannerState, as_node, create_planner_agent, plan_node, schedule_node, with_planner_types
from planner_agent.errors import ThreadBusyError
from planner_agent.testing import ScriptedModel

YES = {"decisions": [{"type": "approve"}]}


@pytest.mark.parametrize("kind", ["memory", "SQLite", "Postgres pool"])
@pytest.mark.parametrize("place", ["nested", "wired"])
async def test_a_second_resume_is_refused(connect, start, bank, thread, place):
    first, second = [build(place, [bank.pay], await connect(), interrupt_on={"pay": True}) for _ in range(2)]
    await start(first, {"plan": PLAN}, thread)
    paying = start(first, Command(resume=YES), thread)
    await bank.paying()

    with pytest.raises(ThreadBusyError):
        await start(second, Command(resume=YES), thread)

    bank.go.set()
    assert (await paying)["status"] == (await start(second, None, thread))["status"] == "done"
    assert bank.payments == [100]


@pytest.mark.parametrize("place", ["nested", "wired"])
async def test_two_resumes_of_the_users_own_question_do_not_both_get_past_it(start, bank, thread, place):
    both = threading.Barrier(2)

    def ask(state):
        interrupt("Go on?")
        both.wait(20)

    node = schedule_node(None, [bank.pay]) if place == "wired" else create_planner_agent(None, [bank.pay])
    builder = StateGraph(PlannerState).add_sequence([ask, ("pay", node)]).add_edge(START, "ask")
    graph = builder.compile(with_planner_types(InMemorySaver()))
    await start(graph, {"plan": PLAN}, thread)

    resumes = [start(graph, Command(resume=True), thread) for _ in range(2)]
    (refused,), (paying,) = await asyncio.wait(resumes, return_when=asyncio.FIRST_COMPLETED)
    bank.go.set()

    assert isinstance(refused.exception(), ThreadBusyError)
    assert ((await paying)["status"], bank.payments) == ("done", [100])


async def test_a_resume_that_is_overtaken_between_two_nodes_does_not_pay_again(start, bank, thread):
    between = type(bank)()  # holds up the first run that reaches it
    builder = StateGraph(PlannerState).add_node("plan", plan_node(ScriptedModel(plan=PLAN), [bank.pay]))
    builder.add_node("between", lambda state: {"reason": between.pay(0)})
    builder.add_node("schedule", schedule_node(None, [bank.pay]))
    builder.add_edge(START, "plan").add_edge("plan", "between").add_edge("between", "schedule")
    graph = builder.add_edge("schedule", END).compile(with_planner_types(InMemorySaver()))
    bank.go.set()
    slow = start(graph, {"goal": "Pay"}, thread, durability="sync")
    await between.paying()

    await start(graph, None, thread)
    between.go.set()

    assert ((await slow)["status"], bank.payments) == ("done", [100])


class Statuses(TypedDict):
    statuses: Annotated[list, operator.add]


def meeting_agent():
    """Its runs end only if two of them go on at once."""
    both = threading.Barrier(2)

    def pay(amount: int) -> str:
        """Pay."""
        both.wait(20)
        return "paid"

    return create_planner_agent(None, [pay])


@pytest.mark.parametrize("kind", ["memory", "SQLite", "Postgres"])
@pytest.mark.parametrize("siblings", ["two nodes", "one node sent twice", "two calls in a node"])
async def test_siblings_run_side_by_side(connect, start, thread, siblings):
    agent, builder = meeting_agent(), StateGraph(Statuses)
    node = as_node(agent, input=lambda state: {"plan": PLAN}, output=lambda result: {"statuses": [result["status"]]})
    if siblings == "two nodes":
        builder.add_node("a", node).add_node("b", node).add_edge(START, "a").add_edge(START, "b")
    elif siblings == "one node sent twice":
        builder.add_node("a", node).add_conditional_edges(START, lambda state: [Send("a", state)] * 2)
    else:
        builder.add_node("a", lambda state: {"statuses": [r["status"] for r in agent.batch([{"plan": PLAN}] * 2)]})
        builder.add_edge(START, "a")

    result = await start(builder.compile(await connect()), {"statuses": []}, thread)

    assert result["statuses"] == ["done", "done"]


def test_tasks_of_an_entrypoint_run_side_by_side(thread):
    agent = meeting_agent()

    @task
    def inner():
        return agent.invoke({"plan": PLAN})["status"]

    @task
    def outer():
        return inner().result()

    @entrypoint(checkpointer=InMemorySaver())
    def both(input):
        return [future.result() for future in (outer(), outer())]

    assert both.invoke({}, thread) == ["done", "done"]


@pytest.mark.parametrize(("kind", "mode"), [("SQLite", "async")])
async def test_calls_in_one_node_keep_their_order_whichever_is_locked_first(connect, thread):
    agent = create_planner_agent(ScriptedModel(plan="end", answer="Hello."))
    goals = [f"Goal {n}" for n in range(6)]

    async def node(state):
        await asyncio.gather(*(agent.ainvoke({"goal": goal}) for goal in goals))

    saver = await connect()
    await StateGraph(Statuses).add_node(node).add_edge(START, "node").compile(saver).ainvoke({"statuses": []}, thread)

    by_namespace = {
        saved.config["configurable"]["checkpoint_ns"]: goal
        async for saved in saver.alist(thread)
        if (goal := saved.checkpoint["channel_values"].get("goal"))
    }
    assert [by_namespace[namespace] for namespace in sorted(by_namespace)] == goals
