"""Running a plan as far as one subtask, and going on from there."""

import asyncio
from collections import Counter
from random import Random

import networkx as nx
import pandas as pd
import pytest
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.graph import START, StateGraph
from langgraph.types import Command

from planner_agent import (
    Contradiction,
    Patch,
    Plan,
    PlanError,
    PlannerError,
    PlannerState,
    Ref,
    Subtask,
    arerun,
    create_planner_agent,
    exclusive,
    load_run,
    read_only,
    rerun,
    save_run,
    schedule_node,
)
from planner_agent.testing import ScriptedModel

TEXT = """
cost = price(city)
hotel = book("hotel", cost)
flight = book("flight", cost)
mails = [mail(to, hotel) for to in ["Ann", "Bo"]]
answer = f"{hotel}; {flight}; {mails}"
"""
PLAN = Plan.parse(TEXT)
GIVEN = {"plan": PLAN, "inputs": {"city": "Seoul"}}
APPROVE = Command(resume={"decisions": [{"type": "approve"}]})


class Office:
    def __init__(self, **options):
        self.calls, self.model = [], ScriptedModel(**options.pop("script", {}))

        @read_only
        def price(city: str) -> int:
            """A price."""
            self.calls.append("price")
            return len(city)

        def book(what: str, cost: int) -> str:
            """Book."""
            if what == "moon":
                raise ValueError("No such trip")
            self.calls.append(f"{what} {cost}")
            return f"{what} booked"

        def mail(to: str, text: str) -> str:
            """Mail."""
            self.calls.append(f"mail {to}")
            return "sent"

        self.tools = [price, exclusive(book) if options.pop("in_order", False) else book, mail]
        self.agent = create_planner_agent(self.model, self.tools, **options)

    def made(self):
        calls, self.calls[:] = sorted(self.calls), []
        return calls


@pytest.fixture(params=["sync", "async"])
def again(request):
    return rerun if request.param == "sync" else lambda *args, **options: asyncio.run(arerun(*args, **options))


def statuses(result):
    return {id: each.status for id, each in result["results"].items()}


def test_it_stops_on_request_and_goes_on_with_no_model_call(run, again):
    office = Office()

    part = run(office.agent, GIVEN | {"up_to": "hotel"})

    assert office.made() == ["hotel 5", "price"]
    assert statuses(part) == {"cost": "done", "hotel": "done", "flight": "pending", "mails": "pending"}
    assert (part["status"], part["reason"]) == ("partial", "Stopped on request at hotel. Not run yet: flight, mails.")
    assert part["answer"] == f"hotel: hotel booked\n\nNot finished. {part['reason']}"

    more = again(office.agent, part, up_to="flight")  # the hotel is on another branch, and stays
    assert office.made() == ["flight 5"] and more["results"]["hotel"].reused

    whole = again(office.agent, more)
    assert office.made() == ["mail Ann", "mail Bo"] and office.model.calls == []
    assert (whole["status"], whole["answer"]) == ("done", "hotel booked; flight booked; sent, sent")
    assert [each.superseded for each in whole["effects"]] == [False] * 4


def test_it_goes_on_with_an_edited_plan_from_a_saved_run(again, tmp_path):
    office = Office()
    part = load_run(save_run(office.agent.invoke(GIVEN | {"up_to": ["hotel"]}), tmp_path / "part.json"))
    office.made()
    edited = TEXT.replace('"flight"', '"train"').replace(', "Bo"', "").replace("{mails}", "mail {mails}")

    whole = again(office.agent, part, Plan.parse(edited), inputs={"city": "Seoul"})

    assert office.made() == ["mail Ann", "price", "train 5"]  # a saved run has no inputs, so they count as new
    assert whole["answer"] == "hotel booked; train booked; mail sent"


def test_the_same_plan_changes_nothing_and_a_dropped_line_is_gone():
    office = Office()
    whole = office.agent.invoke(GIVEN)
    office.made()

    assert all(each.reused for each in rerun(office.agent, whole, Plan.parse(TEXT))["results"].values() if each.steps)
    assert statuses(rerun(office.agent, whole, Plan.parse('cost = price(city)\nhotel = book("hotel", cost)'))) == {
        "cost": "done",
        "hotel": "done",
    }
    assert office.made() == []


def test_a_call_with_no_name_is_not_repeated_when_a_line_comes_before_it():
    office = Office()
    first = office.agent.invoke({"plan": Plan.parse('mail("Ann", "Hi")')})
    office.made()

    rerun(office.agent, first, Plan.parse('mail("Bo", "Hi")\nmail("Ann", "Hi")'))

    assert office.made() == ["mail Bo"]


def test_a_check_above_an_effect_does_not_ask_for_it_with_other_arguments():
    office = Office()
    part = office.agent.invoke(GIVEN | {"up_to": "hotel"})
    office.made()
    edited = TEXT.replace("price(city)", 'price(city + "!")\nok = check(cost < 9, "cheap")')

    result = rerun(office.agent, part, Plan.parse(edited), up_to="hotel")

    assert office.made() == ["price"] and "repeat=['hotel']" in result["results"]["hotel"].error


def test_a_worker_that_has_acted_is_held_though_a_partial_run_came_between():
    def replies(messages):
        return ("book", {"what": "hotel", "cost": 777 if "777" in messages[-1].text else 5})

    office = Office(script={"subtasks": {"trip": [replies, "Booked."]}})
    plan = Plan.parse('cost = price(city)\ntrip = task("Book", cost)')
    first = office.agent.invoke(GIVEN | {"plan": plan})
    assert office.made() == ["hotel 5", "price"]

    part = rerun(office.agent, first, outputs={"cost": 777}, up_to="cost")
    result = rerun(office.agent, part)

    assert office.made() == [] and result["results"]["trip"].status == "skipped"
    rerun(office.agent, result, repeat=["trip"])
    assert office.made() == ["hotel 777"]


def test_a_failure_is_shown_and_not_repaired_until_the_run_goes_on(run):
    patch = Patch(add=[Subtask(id="hotel", task="Book", tool="book", args={"what": "inn", "cost": 1})])
    office = Office(script={"patches": [patch], "subtasks": {"hotel": Contradiction("No such trip")}})

    part = run(office.agent, GIVEN | {"plan": Plan.parse(TEXT.replace('"hotel"', '"moon"')), "up_to": "hotel"})

    assert "No such trip" in part["reason"] and office.made() == ["price"]
    assert {call.role for call in office.model.calls} <= {"worker"}
    assert rerun(office.agent, part)["status"] == "done" and "inn 1" in office.made()


def test_stopping_at_the_last_subtask_still_asks_no_responder(run):
    office = Office(response_format={"type": "object", "properties": {"cost": {"type": "integer"}}})

    part = run(office.agent, {"plan": Plan.parse('cost = price("Seoul")'), "up_to": "cost"})

    assert part["reason"] == "Stopped on request at cost. The answer has not been written."
    assert office.model.calls == [] and part["structured_response"] is None


@pytest.mark.parametrize("options", [{"interrupt_on": {"book": True}}, {"review_plan": True}])
def test_the_stop_holds_through_a_pause_and_not_for_the_next_turn(run, thread, options):
    office = Office(checkpointer=InMemorySaver(), **options)
    run(office.agent, GIVEN | {"up_to": "hotel"}, thread)

    part = run(office.agent, APPROVE, thread)

    assert part["status"] == "partial" and office.made() == ["hotel 5", "price"] and "up_to" not in part
    result = run(office.agent, {"plan": Plan.parse('a = price("A")\nb = price("B")')}, thread)
    assert (run(office.agent, APPROVE, thread) if "__interrupt__" in result else result)["status"] == "done"


def test_a_template_does_not_speak_for_a_call_that_a_person_has_edited(thread):
    office = Office(checkpointer=InMemorySaver(), interrupt_on={"book": True})
    office.agent.invoke({"plan": Plan.parse('h = book("hotel", 1)\nanswer = "A hotel."'), "up_to": "h"}, thread)
    edit = {"type": "edit", "edited_action": {"name": "book", "args": {"what": "tent", "cost": 1}}}
    part = office.agent.invoke(Command(resume={"decisions": [edit]}), thread)

    assert rerun(office.agent, part, config=thread)["answer"] == "Scripted answer."


def test_a_graph_that_is_wired_by_hand_refuses_rather_than_run_everything():
    office = Office()
    builder = StateGraph(PlannerState).add_node("schedule", schedule_node(None, office.tools))

    with pytest.raises(PlannerError, match="needs `create_planner_agent`"):
        builder.add_edge(START, "schedule").compile().invoke(GIVEN | {"up_to": "cost"})
    assert office.made() == []


def test_an_exclusive_tool_keeps_its_order():
    office = Office(in_order=True)

    with pytest.raises(PlanError, match="'flight' cannot run before 'hotel'"):
        office.agent.invoke(GIVEN | {"up_to": "flight"})
    assert office.made() == []
    part = office.agent.invoke(GIVEN | {"up_to": "hotel"})
    assert rerun(office.agent, part, up_to="flight")["results"]["flight"].status == "done"


def test_a_plan_with_a_table_in_it_can_be_edited():
    @read_only
    def total(table: object) -> int:
        """Add up."""
        return int(table["n"].sum())

    def plan(*numbers):
        return Plan(
            subtasks=[Subtask(id="sum", task="Add", tool="total", args={"table": pd.DataFrame({"n": numbers})})]
        )

    agent = create_planner_agent(None, [total])
    first = agent.invoke({"plan": plan(1, 2)})

    assert rerun(agent, first, plan(1, 2))["results"]["sum"].reused
    assert rerun(agent, first, plan(1, 5))["results"]["sum"].output == 6


@pytest.mark.parametrize(
    ("input", "words"),
    [
        (GIVEN | {"up_to": "hotl"}, "Did you mean 'hotel'"),
        (GIVEN | {"up_to": []}, "at least one"),
        (GIVEN | {"up_to": ""}, "unknown subtask ''"),
        (GIVEN | {"up_to": 2}, "a subtask's id"),
        ({"goal": "Go", "up_to": "hotel"}, "needs a `plan`"),
    ],
)
def test_a_wrong_stop_is_refused_before_anything_runs(input, words):
    office = Office()
    with pytest.raises(PlannerError, match=words):
        office.agent.invoke(input)
    assert office.made() == office.model.calls == []


def test_a_change_that_would_be_lost_is_refused():
    office = Office()
    whole = office.agent.invoke(GIVEN)

    with pytest.raises(PlanError, match="stops before 'flight'"):
        rerun(office.agent, whole, repeat=["flight"], up_to="hotel")
    with pytest.raises(PlanError, match="Patch or a Plan, not a str"):
        rerun(office.agent, whole, TEXT)


@pytest.mark.parametrize("seed", range(12))
def test_any_sequence_of_stops_makes_each_effect_once_and_none_early(seed):
    random, made = Random(seed), Counter()

    def act(id: str, item: int = 0) -> list[int]:
        """Act."""
        made[id] += 1
        return [1, 2]

    subtasks, single, calls = [], [], {}
    for id in "abcdefgh":
        needs = random.sample(list(calls), min(len(calls), random.randint(0, 2)))
        source = random.choice(single) if single and random.random() < 0.3 else None
        args = {"id": id, "item": Ref("item")} if source else {"id": id}
        subtasks.append(Subtask(id=id, task="Act", tool="act", args=args, depends_on=needs, for_each=source))
        single += [] if source else [id]
        calls[id] = 2 if source else 1
    plan, agent = Plan(subtasks=subtasks), create_planner_agent(None, [act])

    result, reached = None, set()
    for id in random.choices(list(calls), k=3):
        result = rerun(agent, result, up_to=id) if result else agent.invoke({"plan": plan, "up_to": id})
        reached |= {id, *nx.ancestors(plan.to_networkx(), id)}
        assert made == {id: calls[id] for id in reached}
        assert {id for id, status in statuses(result).items() if status == "done"} == reached
    assert rerun(agent, result)["status"] == "done" and made == calls
