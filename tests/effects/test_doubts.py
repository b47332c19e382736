"""Calls in doubt, how a person settles them, and what later turns know."""

import threading

import httpx
import pytest
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.checkpoint.sqlite import SqliteSaver
from langgraph.graph import START, MessagesState, StateGraph

import planner_agent
from planner_agent import (
    Limits,
    PlannerError,
    SetupError,
    as_node,
    create_planner_agent,
    react_graph,
    strategies,
)
from planner_agent.testing import ScriptedModel
from tests.effects.shop import (
    GOAL,
    OUR_ROUTES,
    PATIENCE,
    ROUTES,
    ledger,
)
from tests.support.plans import APPROVE, call, plan

RECEIPT = "p = pay(amount=5)\nm = mail(text=p)"


def wrapped(cause):
    error = RuntimeError("the payment failed")
    error.__cause__ = cause
    return error


def in_doubt(shop, run, thread, text=RECEIPT, **options):
    """An agent, and its run in which the payment timed out. Its scripted worker then gives up."""
    shop.after_paying = [TimeoutError()]
    agent = shop.agent(text, subtasks={"p": "FAILED: timed out"}, checkpointer=InMemorySaver(), **options)
    return agent, run(agent, GOAL, thread)


@pytest.mark.parametrize(
    "error", [TimeoutError(), ConnectionResetError(), httpx.ReadTimeout(""), wrapped(BrokenPipeError())], ids=repr
)
def test_a_call_that_was_cut_off_is_not_retried_in_any_spelling(run, shop, error):
    shop.after_paying = [error]
    script = {"p": [("pay", {"amount": 5}), ("pay", {"amount": "5", "currency": "EUR"}), "Paid."]}
    result = run(shop.agent("p = pay(amount=5)", subtasks=script), GOAL)
    assert (result["status"], shop.paid, ledger(result)) == ("partial", [5], [("pay", "in_doubt")])
    assert [doubt.call.args for doubt in result["in_doubt"]] == [{"amount": 5}]


@pytest.mark.parametrize(
    "error", [ConnectionRefusedError(), httpx.ConnectTimeout(""), wrapped(httpx.ConnectError(""))], ids=repr
)
def test_a_call_that_never_connected_may_be_retried(run, shop, error):
    shop.before_paying = [error]
    result = run(shop.agent("p = pay(amount=5)", subtasks={"p": [("pay", {"amount": 5}), "Paid."]}), GOAL)
    assert (result["status"], shop.paid, result["in_doubt"]) == ("done", [5], [])


def test_a_read_that_times_out_is_not_in_doubt(run, shop):
    shop.objections = [TimeoutError()]
    result = run(shop.agent("c = audit()", subtasks={"c": [("audit", {}), "Fine."]}), GOAL)
    assert (result["status"], result["in_doubt"]) == ("done", [])


def test_tool_timeout_leaves_a_call_in_doubt(run, rerun):
    began, may_end = [], threading.Event()

    def hang() -> bool:
        began.append(1)
        return may_end.wait(PATIENCE)

    agent = create_planner_agent(None, [hang], limits=Limits(tool_timeout=0.05))
    result = rerun(agent, run(agent, plan(call("h", "hang"))))
    may_end.set()
    assert (ledger(result), began) == ([("hang", "in_doubt")], [1])


@pytest.mark.parametrize("way", ROUTES)
def test_neither_a_patch_nor_a_rerun_nor_a_new_turn_repeats_a_call_in_doubt(run, rerun, shop, thread, way):
    shop.after_paying = [TimeoutError()]
    agent = shop.paying(way, "p = PAY", "redo(p)", checkpointer=InMemorySaver())
    first = run(agent, GOAL, thread)
    results = [first, rerun(agent, first, config=thread), run(agent, GOAL, thread)]
    assert shop.paid == [5]
    assert [len(result["in_doubt"]) for result in results] == [1, 1, 1]
    assert "done" not in [result["status"] for result in results[:2]]


def test_a_doubt_about_one_item_does_not_stop_the_others(run, shop):
    def clerk(context):
        shop.pay(context.item)
        if context.item == 1:
            raise TimeoutError
        return "paid"

    text = 'p = task("Pay").by("clerk").each([1, 2, 3])'
    result = run(shop.agent(text, workers={"clerk": clerk}, limits=Limits(max_parallel=1)), GOAL)
    assert (sorted(shop.paid), [doubt.subtask for doubt in result["in_doubt"]]) == ([1, 2, 3], ["p[0]"])


def test_without_a_checkpointer_rerun_is_told_how_to_go_on(run, rerun, shop):
    shop.after_paying = [TimeoutError()]
    agent = shop.agent(RECEIPT, subtasks={"p": "FAILED: timed out"})
    first = run(agent, GOAL)
    made = rerun(agent, first, outputs={"p": "found it"})
    assert (made["status"], shop.paid, shop.mailed) == ("done", [5], ["found it"])
    assert (rerun(agent, first, repeat=["p"])["status"], shop.paid) == ("done", [5, 5])


def test_a_call_settled_as_made_goes_on_with_the_given_reply(run, rerun, settle, unsettled, shop, thread):
    agent, first = in_doubt(shop, run, thread)
    assert unsettled(agent, thread) == first["in_doubt"]
    settle(agent, thread, first["in_doubt"][0], made=True, result="receipt 9")
    result = rerun(agent, first, config=thread)
    assert (result["status"], shop.paid, shop.mailed) == ("done", [5], ["receipt 9"])
    assert (unsettled(agent, thread), ledger(result)) == ([], [("pay", "ok"), ("mail", "ok")])


@pytest.mark.parametrize("way", ["seeded", "function", "nested", "create_agent"])
@pytest.mark.parametrize("made", [True, False])
def test_rerun_after_settling_leaves_one_payment(run, rerun, settle, unsettled, shop, thread, way, made):
    (shop.after_paying if made else shop.before_paying).append(TimeoutError())
    agent = shop.paying(way, checkpointer=InMemorySaver())
    shop.model.subtasks["p"] = "FAILED: timed out"
    first = run(agent, GOAL, thread)
    (doubt,) = unsettled(agent, thread)
    settle(agent, thread, doubt.id, made=made)
    result = rerun(agent, first, config=thread)
    assert (result["status"], shop.paid, result["in_doubt"]) == ("done", [5], [])


@pytest.mark.parametrize("way", ["seeded", "function", "nested"])
@pytest.mark.parametrize("made", [True, False])
def test_a_run_that_stopped_inside_a_call_resumes_as_it_was_settled(run, settle, unsettled, shop, thread, way, made):
    (shop.after_paying if made else shop.before_paying).append(SetupError("stopped"))
    agent = shop.paying(way, checkpointer=InMemorySaver())
    with pytest.raises(SetupError):
        run(agent, GOAL, thread)
    settle(agent, thread, *unsettled(agent, thread), made=made)
    assert (run(agent, None, thread)["status"], shop.paid) == ("done", [5])


def test_settling_twice_must_agree(run, settle, shop, thread):
    agent, first = in_doubt(shop, run, thread)
    for _ in range(2):
        settle(agent, thread, first["in_doubt"][0], made=True)
    with pytest.raises(PlannerError, match="already been settled as made"):
        settle(agent, thread, first["in_doubt"][0], made=False)


def test_a_doubt_belongs_to_its_thread(run, settle, shop, thread):
    agent, first = in_doubt(shop, run, thread)
    other = {"configurable": {"thread_id": "two"}}
    with pytest.raises(PlannerError, match="no call in doubt"):
        settle(agent, other, first["in_doubt"][0], made=True)
    assert (run(agent, GOAL, other)["status"], shop.paid) == ("done", [5, 5])


def test_settling_needs_a_checkpointer(unsettled, shop, thread):
    with pytest.raises(SetupError, match="checkpointer"):
        unsettled(shop.agent(RECEIPT), thread)


def test_a_doubt_and_its_settlement_outlast_the_connection(shop, thread, tmp_path):
    def with_agent(action):
        with SqliteSaver.from_conn_string(str(tmp_path / "runs.db")) as saver:
            return action(shop.agent("p = pay(amount=5)", checkpointer=saver))

    shop.before_paying = [TimeoutError()]
    (doubt,) = with_agent(lambda agent: agent.invoke(GOAL, thread))["in_doubt"]
    assert (with_agent(lambda agent: agent.invoke(GOAL, thread))["in_doubt"], shop.paid) == ([doubt], [])
    with_agent(lambda agent: planner_agent.settle(agent, thread, doubt, made=False))
    assert (with_agent(lambda agent: agent.invoke(GOAL, thread))["status"], shop.paid) == ("done", [5])


def test_later_turns_are_told_of_a_doubt_but_are_not_partial(run, shop, thread):
    agent, first = in_doubt(shop, run, thread)
    shop.model.plan = "q = pay(amount=6)\nend"
    for _ in range(2):
        result = run(agent, GOAL, thread)
        assert (result["status"], result["in_doubt"]) == ("done", first["in_doubt"])
        assert "pay(amount=5): in doubt" in shop.prompts("planner")[-1]


def test_a_person_may_approve_a_call_that_an_earlier_turn_left_in_doubt(run, shop, thread):
    agent, _ = in_doubt(shop, run, thread, interrupt_on={"pay": True})
    run(agent, APPROVE, thread)
    (question,) = run(agent, GOAL, thread)["__interrupt__"]
    assert "may already have taken effect" in question.value["action_requests"][0]["description"]
    assert (run(agent, APPROVE, thread)["status"], shop.paid) == ("done", [5, 5])


@pytest.mark.parametrize("way", OUR_ROUTES)
def test_the_turn_after_a_stop_is_told_what_was_done(run, shop, thread, way):
    shop.objections = [SetupError("stopped")]
    agent = shop.paying(way, "p = PAY\nc = audit().after(p)", checkpointer=InMemorySaver())
    with pytest.raises(SetupError):
        run(agent, GOAL, thread)
    shop.model.plan = "c = audit()\nend"
    run(agent, {"messages": [("user", "Carry on")]}, thread)
    assert "pay(amount=5): made, and gave receipt 1" in shop.prompts("planner")[-1]


def test_a_graph_wired_by_hand_remembers_a_doubt(run, unsettled, shop, thread):
    shop.after_paying = [TimeoutError()]
    graph = shop.wired_by_hand("p = pay(amount=5)", checkpointer=InMemorySaver())
    for goal in ("Pay", "Pay again"):
        run(graph, {"goal": goal}, thread)
    assert (shop.paid, len(unsettled(graph, thread))) == ([5], 1)


def test_an_agent_in_a_parent_graph_remembers_a_doubt(run, unsettled, shop, thread):
    shop.after_paying = [TimeoutError()]
    builder = StateGraph(MessagesState).add_node("shop", as_node(shop.agent("p = pay(amount=5)")))
    parent = builder.add_edge(START, "shop").compile(InMemorySaver())
    for _ in range(2):
        run(parent, {"messages": [("user", "Pay")]}, thread)
    assert (shop.paid, len(unsettled(parent, thread))) == ([5], 1)


@pytest.mark.parametrize("build", [react_graph, strategies.react_then_cot_sc])
def test_a_strategy_on_its_own_remembers_a_doubt(run, shop, thread, build):
    shop.after_paying = [TimeoutError()]
    model = ScriptedModel(subtasks={"react": [("pay", {"amount": 5}), "Paid."]})
    graph = build(model, [shop.pay], checkpointer=InMemorySaver())
    for _ in range(2):
        run(graph, {"messages": [("user", "Pay")]}, thread)
    assert shop.paid == [5]


def test_a_worker_does_not_hide_a_doubt_from_its_dependants(run, shop):
    shop.after_paying = [TimeoutError()]
    run(shop.agent("p = pay(amount=5)\nm = mail(text=p)", subtasks={"p": "It timed out."}), GOAL)
    assert shop.mailed == []


def test_a_function_worker_in_doubt_is_not_repeated_by_rewording_its_task(run, shop):
    shop.after_paying = [TimeoutError()]
    run(shop.paying("function", "p = PAY", 'p = task("Try paying again").by("clerk")'), GOAL)
    assert shop.paid == [5]


@pytest.mark.parametrize("way", ["seeded", "react", "back-off", "as_tool"])
def test_rerun_makes_a_call_settled_as_not_made_though_its_worker_went_on(run, rerun, settle, shop, thread, way):
    shop.before_paying = [TimeoutError()]
    agent = shop.paying(way, checkpointer=InMemorySaver())
    first = run(agent, GOAL, thread)
    settle(agent, thread, first["in_doubt"][0], made=False)
    assert (rerun(agent, first, config=thread)["status"], shop.paid) == ("done", [5])


def test_a_doubt_that_was_made_is_not_made_again_under_another_name(run, rerun, settle, shop, thread):
    shop.after_paying = [TimeoutError()]
    agent = shop.agent(
        "p = pay(amount=5)",
        "drop(p)\np2 = pay(amount=5)",
        subtasks={"p": "FAILED: unknown", "p2": "FAILED: unknown"},
        checkpointer=InMemorySaver(),
    )
    first = run(agent, GOAL, thread)
    settle(agent, thread, first["in_doubt"][0], made=True)
    assert (rerun(agent, first, config=thread)["status"], shop.paid) == ("done", [5])
