"""After `report`, the responder may try a look-up again by itself. The model is scripted."""

import pytest
from langgraph.checkpoint.memory import InMemorySaver

from planner_agent import Limits, Role
from tests.language.office import GOAL, ORDERS, outputs
from tests.support.plans import APPROVE

PLAN = "o = get_order(1)\nreport"


def lists_every_tool(office):
    return ["refund(" in call.prompt for call in office.model.calls]


@pytest.mark.parametrize(
    "gap",
    [
        "GAP: get_order(2)\nget_order(id=3)",
        "GAP:\n- `get_order(2)`\n\n- `get_order(3)`",
        "GAP: [get_order(n) for n in [2, 3]]",
    ],
)
def test_it_reads_again_and_answers_without_the_planner(run, office, gap):
    result = run(office.agent(PLAN, answer=[gap, "Sixty."], limits=Limits(max_replans=0)), GOAL)

    assert (result["status"], result["answer"], sorted(office.fetched)) == ("done", "Sixty.", [1, 2, 3])
    assert lists_every_tool(office) == [True, False, False]
    assert '"total": 30' in office.model.calls[-1].prompt


def test_its_calls_do_not_wait_for_each_other(run, office):
    result = run(office.agent(PLAN, answer=["GAP: get_order(2)\nget_order(3)", "Sixty."]), GOAL)

    assert outputs(result) == {"o": ORDERS[1], "more1": ORDERS[2], "more2": ORDERS[3]}
    assert [subtask.needs for subtask in result["plan"].subtasks] == [[], [], []]


def test_it_is_offered_only_the_tools_that_the_plan_has_read_from(run, office):
    run(office.agent("o = get_order(1)\nm = mail(o)\ne = echo(1) if o.id > 5 else None\nreport"), GOAL)

    assert "new calls of get_order, " in office.model.calls[-1].prompt


@pytest.mark.parametrize(
    "gap",
    [
        "mail('again')",
        "get_order(2)\nrefund(2)",
        "get_order(2); refund(2)",
        "get_order(refund(2))",
        "get_order(9).otherwise(refund(2))",
        "get_order(2).then('Refund it')",
        "get_order(2); drop(o)",
        "get_order(2); answer = 'Refunded.'",
        "get_order(2)\nand its owner",
        "get_order(unknown)",
        "get_order(2",
        "list_orders()",
        "task('Refund order 2')",
        "o",
        "",
    ],
)
def test_anything_else_goes_to_the_planner_and_does_not_run(run, office, gap):
    result = run(office.agent("o = get_order(1)\nmail('once')\nreport", answer=[f"GAP: {gap}", "answer: Ten."]), GOAL)

    assert (result["answer"], office.fetched, office.mails, office.refunds) == ("Ten.", [1], ["once"], [])
    assert lists_every_tool(office) == [True, False, True]


def test_a_second_gap_goes_to_the_planner_who_is_shown_the_first_try(run, office):
    replies = ["GAP: get_order(2)", "GAP: get_order(3)", "answer: Thirty."]

    result = run(office.agent(PLAN, answer=lambda messages: replies.pop(0)), GOAL)

    assert (result["status"], result["answer"], office.fetched) == ("done", "Thirty.", [1, 2])
    news = office.model.calls[-1].messages[-1].text
    assert "more1 = get_order(id=2)" in news and '"total": 10' in news and '"total": 20' in news


def test_a_call_of_its_own_that_fails_is_repaired_like_any_other(run, office):
    office.replies["get_order", 2] = "Error: moved to 3"
    agent = office.agent(PLAN, answer=["GAP: get_order(2)", "Forty."], patches=["more1 = get_order(3)\nreport"])

    result = run(agent, GOAL)

    assert (result["status"], result["answer"], office.fetched) == ("done", "Forty.", [1, 2, 3])


def test_the_planners_own_instructions_are_not_gone_round(run, office):
    agent = office.agent(PLAN, answer=["GAP: get_order(2)", "answer: Ten."], planner=Role(instructions="One order."))

    assert (run(agent, GOAL)["answer"], office.fetched) == ("Ten.", [1])


def test_nor_is_the_review_of_plans(run, office, thread):
    replies = ["GAP: get_order(2)", "answer: Ten."]
    agent = office.agent(PLAN, answer=replies, review_plan=True, checkpointer=InMemorySaver())
    run(agent, GOAL, thread)

    assert (run(agent, APPROVE, thread)["answer"], office.fetched) == ("Ten.", [1])


def test_nor_is_the_limit_on_rounds(run, office):
    replies = ["p = get_order(2)\nreport", "GAP: get_order(3)", "answer: Thirty."]

    result = run(office.agent("o = get_order(1)", answer=lambda _: replies.pop(0), limits=Limits(max_rounds=1)), GOAL)

    assert (result["status"], office.fetched) == ("partial", [1, 2])


def test_its_call_is_approved_like_any_other_and_the_run_resumes(run, office, thread):
    replies = ["GAP: get_order(2)", "Thirty."]
    agent = office.agent(PLAN, answer=replies, interrupt_on={"get_order": True}, checkpointer=InMemorySaver())
    run(agent, GOAL, thread)

    assert "__interrupt__" in run(agent, APPROVE, thread)
    assert office.fetched == [1]
    assert (run(agent, APPROVE, thread)["answer"], office.fetched) == ("Thirty.", [1, 2])
    assert lists_every_tool(office) == [True, False, False]
