"""What an `ask` is shown. The models are scripted."""

import pytest

from planner_agent import Limits, create_planner_agent
from tests.language.office import GOAL
from tests.support.loopback import Error, Loopback

COUNT = 'n = ask("How many are urgent?", rows)\nanswer = f"{n} are urgent."'
COMPUTE = 'n = sum(r.text == "urgent" for r in rows)\nanswer = f"{n} are urgent."'


def rows(count):
    return [{"id": n, "text": "urgent" if n >= count - 2 else "fine"} for n in range(count)]


@pytest.mark.parametrize("is_table", [False, True])
def test_data_that_does_not_fit_goes_back_to_the_planner(run, office, is_table):
    data = pytest.importorskip("pandas").DataFrame(rows(20)) if is_table else rows(5000)
    result = run(office.agent(COUNT, patches=[COMPUTE], subtasks={"n": "0"}), GOAL | {"inputs": {"rows": data}})

    assert (result["status"], result["answer"], office.roles) == ("done", "2 are urgent.", ["planner", "replanner"])
    assert "Compute in code" in office.model.calls[-1].messages[-1].text


def test_if_nothing_mends_that_the_reason_names_it(run, office):
    office.replies["get_order", 1] = rows(5000)
    agent = office.agent(f"rows = get_order(1)\n{COUNT}", subtasks={"n": "0"}, limits=Limits(max_replans=0))
    result = run(agent, GOAL)

    assert (result["status"], "does not fit" in result["reason"]) == ("partial", True)


def test_so_does_data_that_the_models_context_cannot_hold(run, office):
    too_long = Error(400, "This model's maximum context length is 8192 tokens.")
    with Loopback(planner=COUNT, worker=[too_long, "0"], replanner=COMPUTE) as server:
        result = run(create_planner_agent(server.model(), office.tools), GOAL | {"inputs": {"rows": rows(1200)}})

    assert result["answer"] == "2 are urgent."


def test_a_large_input_that_it_is_not_given_does_no_harm(run, office):
    agent = office.agent(f"rows = archive[-3:]\n{COUNT}", subtasks={"n": "2"})

    assert run(agent, GOAL | {"inputs": {"archive": rows(5000)}})["answer"] == "2 are urgent."


@pytest.mark.parametrize(("data", "hears"), [("", True), (", echo(1)", False), (', "Hello"', False)])
def test_only_with_no_data_is_it_shown_the_end_of_the_conversation(run, office, data, hears):
    messages = [("user", "The code?"), ("assistant", "It is ZEBRA."), ("user", "In French")]

    run(office.agent(f't = ask("Translate"{data})'), {"messages": messages})

    assert ("ZEBRA" in office.model.calls[1].prompt) == hears
