"""What a steer does to a run. The models are scripted."""

import threading
import time
from concurrent.futures import ThreadPoolExecutor

import pytest
from langchain.agents.middleware import PIIMiddleware
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.graph import START, StateGraph
from langgraph.types import Command

from planner_agent import (
    Contradiction,
    Limits,
    NoRunError,
    Patch,
    Plan,
    PlanError,
    PlannerError,
    PlannerState,
    SetupError,
    Subtask,
    create_planner_agent,
    exclusive,
    load_run,
    rerun,
    save_run,
    show,
    steer,
)
from planner_agent.testing import ScriptedModel
from tests.steering.trip import ASK, DROP, GOAL, PLAN, SKIP, THREAD, Trip, approve, asked, rain, steers


def booking(id, *after, what=None):
    return Subtask(id=id, task="Book", tool="book", args={"what": what or id}, depends_on=list(after))


CITY = Subtask(id="city", task="Find", tool="find", args={})
GIVEN = {"plan": Plan(subtasks=[CITY, booking("flight", "city"), booking("seat", "flight"), booking("hotel", "city")])}


def test_a_steer_holds_effects_until_the_replanner_has_followed_it(run, trip):
    trip.during["find"] = trip.steer

    result = run(trip.build(limits=Limits(max_replans=0)), GOAL, THREAD)

    assert (result["status"], trip.booked, steers(result)) == ("done", ["hotel"], [SKIP])
    assert [effect.call.args for effect in result["effects"]] == [{"what": "hotel"}]
    assert result["results"]["flight"].status == "cancelled"
    (started,) = [event for event in result["events"] if event["type"] == "replan_started"]
    assert started["problems"] == [{"kind": "steer", "subtask": None, "observation": SKIP}]
    (prompt,) = trip.prompts("replanner")
    assert SKIP in prompt and "Calls with effects so far" not in prompt


def test_reads_go_on_and_a_steer_is_noticed_while_nothing_finishes(run, trip):
    replanned = threading.Event()
    trip.during["find"] = lambda: trip.steer() or (None if replanned.wait(20) else "Error: nobody noticed")

    result = run(trip.build(patches=[lambda messages: replanned.set() or DROP]), GOAL, THREAD)

    assert (result["status"], result["results"]["city"].output, trip.booked) == ("done", "Busan", ["hotel"])
    assert sum(event["type"] == "tool_started" and event["tool"] == "find" for event in result["events"]) == 1


def test_a_steer_that_needs_no_change_discards_the_template_and_reaches_everyone_after_it(run, trip):
    plan = 'city = find()\nnote = task("Describe it", city)\nanswer = f"{note}"'
    trip.during["find"] = lambda: trip.steer("in Korean") or time.sleep(0.7)
    agent = trip.build(
        plan, ["end", 'note = task("Try again", city)\nend'], subtasks={"note": [Contradiction("no"), "부산"]}
    )

    result = run(agent, GOAL, THREAD)
    run(agent, {"goal": "And then?"}, THREAD)

    assert (result["answer"], steers(result)) == ("The model's answer.", ["in Korean"])
    assert [message.text for message in result["messages"]] == [GOAL["goal"], "in Korean", result["answer"]]
    later = [
        trip.prompts("worker")[1],
        trip.prompts("replanner")[1],
        trip.prompts("responder")[0],
        trip.prompts("planner")[1],
    ]
    assert all("in Korean" in prompt for prompt in later)


def test_the_template_is_discarded_though_the_plan_stays(run, trip):
    trip.during["find"] = trip.steer

    result = run(trip.build(patches=["end"]), GOAL, THREAD)

    assert (result["status"], result["answer"], result["plan"].answer) == ("done", "The model's answer.", None)


def test_a_responder_with_a_prompt_of_its_own_is_told(run, trip):
    trip.during["find"] = trip.steer
    responder = ScriptedModel()

    run(trip.build(responder=responder), GOAL, THREAD)

    assert SKIP in responder.calls[0].prompt


def test_a_steer_leaves_the_replans_for_what_goes_wrong(run, trip):
    trip.during |= {"find": trip.steer, "hotel": rain}
    patches = [DROP, 'hotel = book(what="inn")\nend']

    result = run(trip.build(patches=patches, limits=Limits(max_replans=1)), GOAL, THREAD)

    assert (result["status"], trip.booked) == ("done", ["inn"])


def test_steers_are_dealt_with_in_their_order(run, trip):
    trip.during["find"] = lambda: trip.steer() or trip.steer("add a car")

    result = run(trip.build(patches=[DROP, 'car = book(what="car")\nend']), GOAL, THREAD)

    assert (sorted(trip.booked), steers(result)) == (["car", "hotel"], [SKIP, "add a car"])


def test_an_answer_in_place_of_lines_does_not_let_the_rest_run(run, trip):
    trip.during["find"] = lambda: trip.steer("stop")

    result = run(trip.build(patches=["answer: Stopped.", "drop(flight, hotel)\nend"]), GOAL, THREAD)

    assert (result["status"], trip.booked) == ("done", [])


def test_a_call_that_has_begun_finishes_and_is_owned_up_to(run, trip):
    replanned = threading.Event()
    trip.during["flight"] = lambda: trip.steer() or (replanned.wait(20) and time.sleep(0.2))

    result = run(trip.build(patches=[lambda messages: replanned.set() or DROP]), GOAL, THREAD)

    assert (sorted(trip.booked), result["in_doubt"]) == (["flight", "hotel"], [])
    assert "flight" in result["reason"]


def test_a_call_that_a_steer_holds_leaves_its_exclusive_tool_to_other_runs(run, trip):
    trip.during["find"] = trip.steer
    trip.build()
    tools = [trip.tools[0], exclusive(trip.tools[1])]

    def replanner(state):
        other = create_planner_agent(None, tools, limits=Limits(run_timeout=5))
        with ThreadPoolExecutor() as pool:  # on a thread of its own it is no part of the steered run
            pool.submit(other.invoke, {"plan": Plan(subtasks=[booking("car")])}).result()
        return Patch(drop=["flight", "seat"])

    trip.agent = create_planner_agent(None, tools, replanner=replanner, checkpointer=InMemorySaver())
    run(trip.agent, GIVEN, THREAD)

    assert trip.booked == ["car", "hotel"]


def test_a_steered_run_can_be_saved_drawn_and_run_again(trip, tmp_path):
    trip.during["find"] = lambda: trip.steer() or trip.steer("<b>in Korean</b>")
    result = trip.build().invoke(GOAL, THREAD)

    save_run(result, tmp_path / "run.json")
    loaded = load_run(tmp_path / "run.json")

    assert steers(loaded) == [SKIP, "<b>in Korean</b>"]
    assert SKIP in repr(show(loaded))
    assert (rerun(trip.agent, loaded, config=THREAD)["status"], trip.booked) == ("done", ["hotel"])


def test_a_fork_keeps_the_steers(run, trip):
    agent = trip.build(patches=[DROP] * 2, **ASK)
    questions = asked(run(agent, GOAL, THREAD))
    pause = agent.get_state(THREAD).config
    trip.steer()
    run(agent, Command(resume={questions["hotel"].id: {"decisions": [{"type": "reject"}]}}), THREAD)

    result = run(agent, approve(*questions.values()), pause)

    assert (result["status"], trip.booked, steers(result)) == ("done", ["hotel"], [SKIP])


def test_a_nested_agents_effects_hold(run, trip):
    inner = Trip()
    inner.during["find"] = trip.steer
    agent = trip.build('flight = task("Fly").by("clerk")\nend', workers={"clerk": inner.build(checkpointer=None)})

    result = run(agent, GOAL, THREAD)

    assert (inner.booked, result["effects"], steers(result)) == ([], [], [SKIP])


def test_a_sub_plans_effects_hold(run, trip):
    trip.during["find"] = trip.steer
    agent = trip.build('flight = task("Fly").by("planner")\nend', limits=Limits(max_depth=1))
    trip.model.sub_plans = {"flight": PLAN}

    result = run(agent, GOAL, THREAD)

    assert (trip.during, trip.booked, steers(result)) == ({}, [], [SKIP])


def test_a_breakpoint_before_the_replan_shows_the_steer(run, trip):
    trip.during["find"] = trip.steer
    agent = trip.build()

    stopped = run(agent, GOAL, THREAD, interrupt_before=["replan"])
    assert ([each.kind for each in stopped["contradictions"]], trip.booked) == (["steer"], [])

    assert (steers(run(agent, None, THREAD)), trip.booked) == ([SKIP], ["hotel"])


def test_personal_data_in_a_steer_is_redacted_before_it_is_stored(run, trip):
    trip.during["find"] = lambda: trip.steer("ask ann@example.com")
    agent = trip.build(middleware=[PIIMiddleware("email")])

    assert steers(run(agent, GOAL, THREAD)) == ["ask [REDACTED_EMAIL]"]
    assert "ann@" not in repr(list(agent.checkpointer.list(THREAD)))


# Patches.


def test_a_patch_needs_no_model_and_takes_along_what_waits(run, trip):
    trip.during["find"] = lambda: trip.patch(Patch(drop=["flight"]))

    result = run(trip.build(model=False), GIVEN, THREAD)

    assert (result["status"], trip.booked, steers(result)) == ("done", ["hotel"], ["Change the plan: drop(flight)"])
    assert result["revisions"][0].patch.drop == ["flight", "seat"]


def test_a_patch_may_save_what_waits_by_rewriting_it(run, trip):
    trip.during["find"] = lambda: trip.patch(Patch(drop=["flight"], add=[booking("seat", what="train seat")]))

    run(trip.build(model=False), GIVEN, THREAD)

    assert sorted(trip.booked) == ["hotel", "train seat"]


def test_a_dropped_line_takes_its_inner_calls_along(run, trip):
    trip.during["hotel"] = lambda: trip.steer(Patch(drop=["flight"]))
    plan = 'hotel = book(what="hotel")\nflight = book(what=book(what=hotel))\nend'

    result = run(trip.build(plan), GOAL, THREAD)

    assert (result["status"], trip.booked) == ("done", ["hotel"])


def test_dropping_everything_is_no_failure(run, trip):
    trip.during["find"] = lambda: trip.patch(Patch(drop=["city"]))

    result = run(trip.build(), GOAL, THREAD)

    assert (result["status"], result["answer"], trip.booked) == ("done", "The model's answer.", [])


@pytest.mark.parametrize(
    ("message", "error", "text"),
    [
        (Patch(drop=["flihgt"]), PlanError, "Did you mean 'flight'"),
        (Patch(add=[Subtask(id="car", task="Hire", tool="hire", args={})]), PlanError, "hire"),
        (Patch(add=[booking("car", what=threading.Lock())]), PlanError, "cannot store"),
        (Patch(), PlannerError, "empty"),
        (" \n", PlannerError, "empty"),
        ("x" * 10_001, PlannerError, "10,000"),
        ({"drop": ["flight"]}, PlannerError, "text or a Patch"),
    ],
    ids=range(7),
)
def test_a_bad_steer_is_refused_and_changes_nothing(trip, message, error, text):
    agent = trip.build(**ASK)
    paused = agent.invoke(GOAL, THREAD)

    with pytest.raises(error, match=text):
        trip.steer(message)

    result = agent.invoke(approve(*paused["__interrupt__"]), THREAD)
    assert (result["answer"], steers(result)) == ("Both: booked flight, booked hotel", [])


def test_a_patch_is_checked_against_those_ahead_of_it(trip):
    trip.build(**ASK).invoke(GOAL, THREAD)
    trip.steer(Patch(drop=["flight"]))

    with pytest.raises(PlanError, match="unknown subtask 'flight'"):
        trip.steer(Patch(drop=["flight"]))


def test_a_plan_under_review_takes_words_but_no_patch(run, trip):
    agent = trip.build(review_plan=True)
    paused = run(agent, GOAL, THREAD)
    with pytest.raises(PlanError, match="no plan to patch yet"):
        trip.steer(Patch(drop=["flight"]))
    trip.steer()

    (review,) = run(agent, approve(*paused["__interrupt__"]), THREAD)["__interrupt__"]
    assert (review.value["action_requests"][0]["name"], trip.booked) == ("revision", [])
    assert run(agent, None, THREAD)["__interrupt__"] == [review]

    assert (steers(run(agent, approve(review), THREAD)), trip.booked) == ([SKIP], ["hotel"])


def test_a_run_takes_only_so_many_steers(trip, monkeypatch):
    monkeypatch.setattr("planner_agent.steering.MAX_STEERS", 1)
    trip.build(**ASK).invoke(GOAL, THREAD)
    trip.steer()

    with pytest.raises(PlannerError, match="at most 1 steers"):
        trip.steer()


# Where nobody can follow it.


@pytest.mark.parametrize(
    "options",
    [
        {"model": False},
        {"patches": ["flight = fly(1)\nend"] * 9},
        {"patches": [""] * 9},
        {"replanner": lambda state: None},
        {"limits": Limits(max_model_calls=1)},
    ],
    ids=["no model", "invalid lines", "no reply", "a function that gives up", "no budget"],
)
def test_a_steer_that_cannot_be_followed_stops_the_effects_and_says_so(run, trip, options):
    trip.during["find"] = trip.steer

    result = run(trip.build(**options), GOAL if "limits" in options else GIVEN, THREAD)

    assert (trip.booked, steers(result), result["status"] == "done") == ([], [SKIP], False)
    assert all(f'"{SKIP}" could not be followed' in result[key] for key in ("reason", "answer"))


def test_a_call_under_way_then_finishes(run, trip, monkeypatch):
    for module in ("runtime.calls", "scheduling.driver"):
        monkeypatch.setattr(f"planner_agent.{module}.GRACE", 0.01)
    trip.during["flight"] = lambda: trip.steer("no seat") or time.sleep(1)

    result = run(trip.build(model=False), GIVEN, THREAD)

    assert ("flight" in trip.booked, "seat" in trip.booked, result["in_doubt"]) == (True, False, [])


def test_a_steer_of_a_run_that_fails_to_plan_is_reported(run, trip):
    agent = trip.build(review_plan=True)
    (review,) = run(agent, GOAL, THREAD)["__interrupt__"]
    trip.steer()
    result = run(agent, Command(resume={review.id: {"decisions": [{"type": "reject"}]}}), THREAD)

    assert (result["status"], steers(result)) == ("failed", [SKIP])
    assert "could not be followed" in result["reason"]


# What cannot be steered.


def test_a_run_that_has_not_begun_or_has_ended(run, trip):
    agent = trip.build()
    with pytest.raises(NoRunError, match="'trip'"):
        trip.steer()
    run(agent, GOAL, THREAD)
    with pytest.raises(NoRunError):
        trip.steer()

    assert steers(run(agent, GOAL, THREAD)) == []


def test_an_agent_without_a_thread_or_inside_a_graph(trip):
    with pytest.raises(SetupError, match="checkpointer and a thread_id"):
        steer(create_planner_agent(None), THREAD, SKIP)
    with pytest.raises(SetupError, match="checkpointer and a thread_id"):
        steer(trip.build(), {}, SKIP)
    outer = StateGraph(PlannerState).add_node("agent", trip.build(checkpointer=None)).add_edge(START, "agent")
    with pytest.raises(SetupError, match="not a graph around it"):
        steer(outer.compile(InMemorySaver()), THREAD, SKIP)
