"""A run whose state shows work that its journal lacks refuses to go on."""

import pytest
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.checkpoint.sqlite import SqliteSaver
from langgraph.graph import START, MessagesState, StateGraph

from planner_agent import SetupError, as_node, react_graph, strategies
from planner_agent.testing import ScriptedModel
from tests.effects.shop import GOAL, lose_journals
from tests.support.plans import APPROVE, call, plan

TEXT = "p = pay(amount=5)\nm = mail(text=p)"
MESSAGE = {"messages": [("user", "Pay")]}
ASK = {"interrupt_on": {"mail": True}}


@pytest.mark.parametrize("build", ["agent", "wired_by_hand"])
@pytest.mark.parametrize("answer", [APPROVE, None], ids=["approve", "no answer"])
def test_a_paused_run(run, shop, thread, build, answer):
    saver = InMemorySaver()
    agent = getattr(shop, build)(TEXT, checkpointer=saver, **ASK)
    run(agent, GOAL, thread)
    lose_journals(saver, thread)
    for _ in range(2):
        with pytest.raises(SetupError, match="journal"):
            run(agent, answer, thread)
    assert (shop.paid, shop.mailed) == ([5], [])


def test_a_run_at_a_breakpoint(run, shop, thread):
    shop.object_once()
    saver = InMemorySaver()
    agent = shop.agent("p = pay(amount=5)\nc = audit().after(p)", "redo(c)", checkpointer=saver)
    run(agent, GOAL, thread, interrupt_before=["replan"])
    lose_journals(saver, thread)
    with pytest.raises(SetupError, match="journal"):
        run(agent, None, thread)
    assert shop.paid == [5]


def test_a_run_that_stopped_while_its_subtasks_ran(run, shop, thread):
    shop.objections = [SetupError("the key has expired")]
    saver = InMemorySaver()
    agent = shop.agent("p = pay(amount=5)\nc = audit().after(p)", checkpointer=saver)
    with pytest.raises(SetupError, match="expired"):
        run(agent, GOAL, thread)
    lose_journals(saver, thread)
    with pytest.raises(SetupError, match="journal"):
        run(agent, None, thread)
    assert shop.paid == [5]


def test_an_agent_in_a_parent_graph(run, shop, thread):
    saver = InMemorySaver()
    builder = StateGraph(MessagesState).add_node("shop", as_node(shop.agent(TEXT, **ASK)))
    parent = builder.add_edge(START, "shop").compile(saver)
    run(parent, MESSAGE, thread)
    lose_journals(saver, thread)
    with pytest.raises(SetupError, match="journal"):
        run(parent, APPROVE, thread)
    assert (shop.paid, shop.mailed) == ([5], [])


@pytest.mark.parametrize("build", [react_graph, strategies.react_then_cot_sc])
def test_a_strategy_on_its_own(run, shop, thread, build):
    saver = InMemorySaver()
    model = ScriptedModel(subtasks={"react": [("pay", {"amount": 5}), ("mail", {"text": "paid"}), "Done."]})
    graph = build(model, shop.tools, checkpointer=saver, **ASK)
    run(graph, MESSAGE, thread)
    lose_journals(saver, thread)
    with pytest.raises(SetupError, match="journal"):
        run(graph, APPROVE, thread)
    assert (shop.paid, shop.mailed) == ([5], [])


@pytest.mark.parametrize(
    "rows", ["1", "rowid = (SELECT max(rowid) FROM writes WHERE checkpoint_ns LIKE 'journal:%')"], ids=["all", "last"]
)
def test_rows_deleted_from_sqlite(shop, thread, rows):
    with SqliteSaver.from_conn_string(":memory:") as saver:
        agent = shop.agent(TEXT, checkpointer=saver, **ASK)
        agent.invoke(GOAL, thread)
        saver.conn.execute(f"DELETE FROM writes WHERE checkpoint_ns LIKE 'journal:%' AND {rows}")
        with pytest.raises(SetupError, match="journal"):
            agent.invoke(APPROVE, thread)
    assert (shop.paid, shop.mailed) == ([5], [])


def test_the_thread_can_still_begin_a_new_run(run, shop, thread):
    saver = InMemorySaver()
    agent = shop.agent(TEXT, checkpointer=saver, **ASK)
    run(agent, GOAL, thread)
    lose_journals(saver, thread)
    shop.model.plan = "c = audit()\nend"
    assert (run(agent, {"goal": "Audit"}, thread)["status"], shop.paid) == ("done", [5])


def test_a_given_plan_that_stopped(run, shop, thread):
    shop.objections = [SetupError("the key has expired")]
    saver = InMemorySaver()
    agent = shop.agent("", checkpointer=saver)
    with pytest.raises(SetupError, match="expired"):
        run(agent, plan(call("p", "pay", amount=5), call("c", "audit", "p")), thread)
    lose_journals(saver, thread)
    with pytest.raises(SetupError, match="journal"):
        run(agent, None, thread)
    assert shop.paid == [5]


def test_a_new_turn_does_not_repeat_a_doubt_whose_journal_is_lost(run, shop, thread):
    shop.after_paying = [TimeoutError()]
    saver = InMemorySaver()
    agent = shop.agent("p = pay(amount=5)", checkpointer=saver)
    run(agent, GOAL, thread)
    lose_journals(saver, thread)
    assert len(run(agent, GOAL, thread)["in_doubt"]) == 1
    assert shop.paid == [5]
