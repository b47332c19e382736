"""Going back to a question and giving it another answer."""

import pytest
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.types import Command, interrupt

from planner_agent import PlannerError
from tests.effects.shop import GOAL, REJECT, asked, edit, guarded, ledger
from tests.support.plans import APPROVE


def pause(run, agent, thread):
    """The config of the checkpoint at which the run asks its first question."""
    assert run(agent, GOAL, thread)["__interrupt__"]
    return agent.get_state(thread).config


@pytest.mark.parametrize("way", ["seeded", "react", "react_graph"])
@pytest.mark.parametrize(("second", "paid"), [(APPROVE, [5]), (edit("pay", amount=4), [4])], ids=["approve", "edit"])
def test_a_rejection_can_be_taken_back(run, shop, thread, way, second, paid):
    agent = shop.paying(way, 'm = mail(text="before")\np = PAY.after(m)', **guarded())
    question = pause(run, agent, thread)
    run(agent, REJECT, thread)
    result = run(agent, second, question)
    assert (result["status"], shop.paid, shop.mailed) == ("done", paid, ["before"])
    assert ledger(result) == [("mail", "ok"), ("pay", "ok")]


def test_a_graph_wired_by_hand_can_be_forked(run, shop, thread):
    graph = shop.wired_by_hand("p = pay(amount=5)", **guarded())
    question = pause(run, graph, thread)
    run(graph, REJECT, thread)
    assert (run(graph, APPROVE, question)["status"], shop.paid) == ("done", [5])


def test_the_same_answer_again_pays_once(run, shop, thread):
    agent = shop.agent("p = pay(amount=5)", **guarded())
    question = pause(run, agent, thread)
    run(agent, APPROVE, thread)
    assert (run(agent, APPROVE, question)["status"], shop.paid) == ("done", [5])


def test_the_same_fork_twice_pays_once(run, shop, thread):
    agent = shop.agent("p = pay(amount=5)", **guarded())
    question = pause(run, agent, thread)
    run(agent, REJECT, thread)
    assert [run(agent, APPROVE, question)["status"] for _ in range(2)] == ["done", "done"]
    assert shop.paid == [5]


def test_a_rejection_does_not_hide_the_payment_that_an_approval_made(run, shop, thread):
    agent = shop.agent("p = pay(amount=5)", **guarded())
    question = pause(run, agent, thread)
    run(agent, APPROVE, thread)
    result = run(agent, REJECT, question)
    assert (result["status"], ledger(result)) == ("partial", [("pay", "ok")])
    assert "pay(amount=5)" in result["reason"]


def test_an_edit_after_an_approval_is_made_and_both_are_reported(run, shop, thread):
    agent = shop.agent("p = pay(amount=5)", **guarded())
    question = pause(run, agent, thread)
    run(agent, APPROVE, thread)
    result = run(agent, edit("pay", amount=4), question)
    assert shop.paid == [5, 4]
    assert [(each.call.args["amount"], each.superseded) for each in result["effects"]] == [(5, True), (4, False)]


def test_a_fork_asks_its_later_questions_afresh(run, shop, thread):
    agent = shop.agent('p = pay(amount=5)\nm = mail(text="paid").after(p)', **guarded("pay", "mail"))
    question = pause(run, agent, thread)
    run(agent, APPROVE, thread)
    run(agent, REJECT, thread)
    assert asked(run(agent, edit("pay", amount=4), question)) == [("mail", {"text": "paid"})]
    assert (run(agent, APPROVE, thread)["status"], shop.paid, shop.mailed) == ("done", [5, 4], ["paid"])


def test_a_plan_that_was_rejected_can_be_approved(run, shop, thread):
    agent = shop.agent("p = pay(amount=5)", review_plan=True, checkpointer=InMemorySaver())
    question = pause(run, agent, thread)
    run(agent, Command(resume={"decisions": [{"type": "reject"}]}), thread)
    assert (run(agent, APPROVE, question)["status"], shop.paid) == ("done", [5])


@pytest.mark.parametrize("way", ["back-off", "nested", "as_tool"])
def test_a_question_from_a_nested_graph_cannot_be_forked(run, shop, thread, way):
    agent = shop.paying(way, **guarded())
    question = pause(run, agent, thread)
    run(agent, REJECT, thread)
    with pytest.raises(PlannerError, match="rerun"):
        run(agent, APPROVE, question)
    assert shop.paid == []


def test_a_question_from_inside_a_tool_cannot_be_forked(run, shop, thread):
    def tip() -> str:
        return shop.pay(interrupt("How much?"))

    agent = shop.agent("t = tip()", tools=[tip], checkpointer=InMemorySaver())
    question = pause(run, agent, thread)
    run(agent, Command(resume=1), thread)
    with pytest.raises(PlannerError, match="rerun"):
        run(agent, Command(resume=2), question)
    assert shop.paid == [1]


def test_a_third_answer_knows_what_the_second_has_done(run, shop, thread):
    agent = shop.agent("p = pay(amount=5)", **guarded())
    run(agent, GOAL, thread)
    question = agent.get_state(thread).config
    run(agent, REJECT, thread)
    run(agent, APPROVE, question)
    result = run(agent, edit("pay", amount=5), question)
    assert (shop.paid, ledger(result)) == ([5], [("pay", "ok")])
