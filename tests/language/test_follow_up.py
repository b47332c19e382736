"""After `report`, the responder may try a look-up again by itself. The model is scripted."""

import pytest
from langgraph.checkpoint.memory import InMemorySaver

from planner_agent import Limits, Role, create_planner_agent
from planner_agent.testing import ScriptedModel
from tests.language.office import GOAL, ORDERS, outputs
from tests.support.plans import APPROVE

PLAN = "o = get_order(1)\nreport"


@pytest.fixture
def office(office):
    office.acting = [tool for tool in office.tools if getattr(tool, "__name__", "") in ("refund", "mail")]
    office.tools = [tool for tool in office.tools if tool not in office.acting]
    return office


def lists_every_tool(office):
    return ["page(" in call.prompt for call in office.model.calls]


@pytest.mark.parametrize(
    "gap",
    [
        "GAP: get_order(2)\nget_order(id=3)",
        "GAP:\n- `get_order(2)`\n\n- `get_order(3)`",
        "GAP: [get_order(n) for n in [2, 3]]",
        "**GAP:** get_order(2)\nget_order(3)",
        "```\nGAP: get_order(2)\nget_order(3)\n```",
        "I need two more.\nGAP: get_order(2)\nget_order(3)",
        "get_order(2)\nget_order(3)",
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
    run(office.agent("o = get_order(1)\ne = echo(1) if o.id > 5 else None\nreport"), GOAL)

    assert "new calls of get_order, " in office.model.calls[-1].prompt


@pytest.mark.parametrize(
    "gap",
    [
        "get_order(2)\necho(2)",
        "get_order(2); echo(2)",
        "get_order(echo(2))",
        "get_order(o.id + 1)",
        "get_order(9).otherwise(echo(2))",
        "get_order(2).then('Refund it')",
        'get_order("""2\n3""")',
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
    result = run(office.agent(PLAN, answer=[f"GAP: {gap}", "answer: Ten."]), GOAL)

    assert (result["answer"], office.fetched, list(result["results"])) == ("Ten.", [1], ["o"])
    assert lists_every_tool(office) == [True, False, True]


def test_an_agent_that_can_act_leaves_it_to_the_planner(run, office):
    result = run(office.agent(PLAN, answer=["GAP: get_order(2)", "answer: Ten."], tools=office.acting), GOAL)

    assert (result["answer"], office.fetched) == ("Ten.", [1])
    assert "new calls" not in office.model.calls[1].prompt


@pytest.mark.parametrize(
    "answer", ["Ten.\nget_order(2) would tell more.", "NKE: 80\nGAP: 22.5", "* **GAP:** no backups"]
)
def test_an_answer_that_only_looks_like_one_stands(run, office, answer):
    assert (run(office.agent(PLAN, answer=[answer, "Other."]), GOAL)["answer"], office.fetched) == (answer, [1])


@pytest.mark.parametrize("plan", ["answer: GAP: 22.5", "p = echo(22.5)\nanswer = f'GAP: {p}'"])
def test_only_the_responder_can_report_a_gap(run, office, plan):
    result = run(create_planner_agent(ScriptedModel(plan=plan), office.tools), GOAL)

    assert (result["status"], result["answer"]) == ("done", "GAP: 22.5")


@pytest.mark.parametrize("gap", ["GAP: the owner", "**GAP:** the owner", "```\nGAP: get_order(2)\n```"])
def test_a_gap_is_not_streamed_as_the_answer(office, gap):
    chunks = office.agent(PLAN, answer=[gap, "**Ten**, in all."]).stream(GOAL, stream_mode="messages")

    assert "".join(chunk.text for chunk, _ in chunks) == "**Ten**, in all."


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


def test_the_last_round_is_left_to_the_planner(run, office):
    agent = office.agent(PLAN, answer=["GAP: get_order(2)", "answer: Ten."], limits=Limits(max_rounds=1))

    assert (run(agent, GOAL)["answer"], office.fetched) == ("Ten.", [1])


def test_its_call_is_approved_like_any_other_and_the_run_resumes(run, office, thread):
    replies = ["GAP: get_order(2)", "Thirty."]
    agent = office.agent(PLAN, answer=replies, interrupt_on={"get_order": True}, checkpointer=InMemorySaver())
    run(agent, GOAL, thread)

    assert "__interrupt__" in run(agent, APPROVE, thread)
    assert office.fetched == [1]
    assert (run(agent, APPROVE, thread)["answer"], office.fetched) == ("Thirty.", [1, 2])
    assert lists_every_tool(office) == [True, False, False]


def test_a_planner_that_only_reads_is_told_how_to_answer_when_it_first_sees_results(run, office):
    run(office.agent("o = get_order(1)", answer=["p = get_order(2)\nend", "answer: Thirty."]), GOAL)

    assert [call.prompt.count("mask card numbers") for call in office.model.calls] == [0, 1, 1]
