"""What an `ask` is shown. The models are scripted."""

import pytest

from planner_agent import Limits, Plan, create_planner_agent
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


@pytest.mark.parametrize("shape", ["list", "dict", "series"])
def test_a_table_inside_its_data_does_not_fit_either(run, office, shape):
    table = pytest.importorskip("pandas").DataFrame(rows(200))
    data = {"list": [table], "dict": {"may": table}, "series": table["text"]}[shape]
    result = run(office.agent(COUNT, limits=Limits(max_replans=0)), GOAL | {"inputs": {"rows": data}})

    assert ("only ten rows of a table: rows" in result["reason"], "worker" in office.roles) == (True, False)


def test_a_large_input_does_not_crowd_out_its_own_data_and_a_smaller_one_is_shown(run, office):
    inputs = {"a": "a" * 35_000, "b": "b" * 35_000, "archive": rows(5000), "tone": "x" * 20_000 + "SOLEMN"}
    result = run(office.agent('t = ask("Compare", a, b)'), GOAL | {"inputs": inputs})

    assert (result["status"], "SOLEMN" in office.model.calls[1].prompt) == ("done", True)


@pytest.mark.parametrize("line", ['ask("Count", echo(1), archive)', 'ask(f"Count {archive}", echo(1))'])
@pytest.mark.parametrize("is_saved", [False, True])
def test_an_input_that_it_is_given_is_its_data(run, office, line, is_saved):
    start = {"plan": Plan.parse(Plan.parse(f"t = {line}").to_text())} if is_saved else GOAL
    result = run(office.agent(f"t = {line}", limits=Limits(max_replans=0)), start | {"inputs": {"archive": rows(5000)}})

    assert "does not fit in one ask: archive" in result["reason"]


@pytest.mark.parametrize("data", ["tone", "tone.upper()"])
def test_each_shows_it_the_item_beside_its_other_data(run, office, data):
    run(office.agent(f'xs = ["ZEBRA"]\nt = ask("Describe", {data}).each(xs)'), GOAL | {"inputs": {"tone": "SOLEMN"}})

    assert all(word in office.model.calls[1].prompt for word in ("ZEBRA", "SOLEMN"))


@pytest.mark.parametrize(("above", "status"), [("len(old_rows)", "done"), ("echo(1)", "partial")])
def test_a_large_input_that_it_names_is_its_data_unless_a_line_above_has_used_that(run, office, above, status):
    agent = office.agent(f'n = {above}\nt = ask("Describe the Old Rows", n)', limits=Limits(max_replans=0))

    assert run(agent, GOAL | {"inputs": {"old_rows": rows(5000)}})["status"] == status


@pytest.mark.parametrize(("data", "hears"), [("", True), (", echo(1)", False), (', "Hello"', False)])
def test_only_with_no_data_is_it_shown_the_end_of_the_conversation(run, office, data, hears):
    messages = [("user", "The code?"), ("assistant", "It is ZEBRA."), ("user", "In French")]

    run(office.agent(f't = ask("Translate"{data})'), {"messages": messages})

    assert ("ZEBRA" in office.model.calls[1].prompt) == hears


def test_the_last_answer_is_then_shown_whole_whatever_inputs_there_are(run, office):
    draft = "Dear Bob. " * 1000 + "The deadline is 9 May."
    messages = [("user", "Draft it"), ("assistant", draft), ("user", "In French")]

    run(office.agent('t = ask("Translate the draft")'), {"messages": messages, "inputs": {"user": "ann"}})

    assert draft in office.model.calls[1].prompt


def test_a_short_series_is_shown_whole(run, office):
    remarks = ["Well...", "The parcel came late, and the box had been opened by somebody on the way"]
    run(office.agent('t = ask("Sum up", s)'), GOAL | {"inputs": {"s": pytest.importorskip("pandas").Series(remarks)}})

    assert all(remark in office.model.calls[1].prompt for remark in remarks)


def test_it_is_told_which_of_two_replies_of_one_tool_is_which(run, office):
    run(office.agent('a = get_order(1)\nb = get_order(2)\nt = ask("Which is larger?", a, b)'), GOAL)

    assert "a = get_order(id=1)\nb = get_order(id=2)" in office.model.calls[1].prompt
