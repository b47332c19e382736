"""A steer that comes at an awkward moment is applied exactly once, or is refused. The models are scripted."""

import subprocess
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import pytest
from langchain.agents.middleware import after_agent
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.checkpoint.sqlite import SqliteSaver
from langgraph.types import Command
from pydantic import BaseModel

from planner_agent import NoRunError, Patch, snapshot
from tests.steering.trip import ASK, DROP, GOAL, PLAN, SKIP, THREAD, approve, asked, rain, steers
from tests.support.paths import ROOT

CAR = 'car = book(what="car")\nend'


def test_the_planners_draft(run, trip):
    result = run(trip.build(trip.steering(PLAN)), GOAL, THREAD)

    assert (result["status"], trip.booked, steers(result)) == ("done", ["hotel"], [SKIP])


def test_the_planners_direct_answer(run, trip):
    result = run(trip.build(trip.steering("answer: Nothing to do.", "add a car"), [CAR]), GOAL, THREAD)

    assert (result["answer"], trip.booked, steers(result)) == ("The model's answer.", ["car"], ["add a car"])


def test_a_direct_answer_that_is_to_be_typed(run, trip):
    class Report(BaseModel):
        text: str

    plan = trip.steering("answer: Nothing to do.", "add a car")
    result = run(trip.build(plan, [CAR], answer={"text": "A car."}, response_format=Report), GOAL, THREAD)

    assert (result["structured_response"], trip.booked, steers(result)) == (
        Report(text="A car."),
        ["car"],
        ["add a car"],
    )


def test_a_replan(run, trip):
    trip.during["find"] = rain
    repair = 'flight = book(what="other flight")\nhotel = book(what="other hotel")\nend'

    result = run(trip.build(patches=[trip.steering(repair), DROP]), GOAL, THREAD)

    assert (result["status"], trip.booked) == ("done", ["other hotel"])
    assert [revision.problems[0].kind for revision in result["revisions"]] == ["contradiction", "steer"]


def test_a_patch_that_a_replan_overtakes_goes_to_the_replanner(run, trip):
    trip.during["find"] = rain
    repair = 'drop(flight)\njet = book(what="flight")\nkeep(hotel)\nend'
    agent = trip.build(patches=[trip.steering(repair, Patch(drop=["flight"])), "drop(jet)\nend"])

    result = run(agent, GOAL, THREAD)

    assert (trip.booked, steers(result)) == (["hotel"], ["Change the plan: drop(flight)"])
    assert "Change the plan: drop(flight)" in trip.prompts("replanner")[1]


def test_a_further_round(run, trip):
    looks = [trip.steering('flight = book(what="flight")\nhotel = book(what="hotel")\nend'), "answer: Done."]

    result = run(trip.build("city = find()\nend", answer=looks), GOAL, THREAD)

    assert (result["answer"], trip.booked, steers(result)) == ("Done.", ["hotel"], [SKIP])


@pytest.mark.parametrize("ending", ["end", "report"])
def test_the_responder(stream, trip, ending):
    agent = trip.build(f"city = find()\n{ending}", [CAR], answer=[trip.steering("No car.", "add a car"), "A car."])

    tokens = [each for each in stream(agent, GOAL, THREAD, stream_mode="custom") if each["type"] == "answer_token"]

    result = agent.get_state(THREAD).values
    assert (result["answer"], trip.booked, steers(result)) == ("A car.", ["car"], ["add a car"])
    restart = max(n for n, token in enumerate(tokens) if token.get("restart"))
    assert "".join(token["text"] for token in tokens[restart:]) == "A car."


def test_the_runs_end(run, trip):
    refusals = []

    @after_agent
    def steer_too_late(state, runtime):
        with pytest.raises(NoRunError) as refusal:
            trip.steer()
        refusals.append(refusal)

    result = run(trip.build(middleware=[steer_too_late]), GOAL, THREAD)

    assert (result["status"], steers(result), len(refusals)) == ("done", [], 1)


def test_the_saving_of_an_intent(run, trip):
    class Saver(InMemorySaver):
        def put_writes(self, config, writes, *args):
            if "'intent'" in repr(writes) and trip.during.pop("intent", None):
                trip.steer()
            super().put_writes(config, writes, *args)

    trip.during["intent"] = True

    result = run(trip.build('flight = book(what="flight")\nend', checkpointer=Saver()), GOAL, THREAD)

    assert (trip.booked, result["effects"], steers(result)) == ([], [], [SKIP])
    assert "Calls with effects so far" not in trip.prompts("replanner")[0]


def test_many_steers_and_the_end_at_once(trip):
    """Whichever of them `steer` accepts, the run has dealt with."""
    accepted, found = [], threading.Event()
    trip.during["find"] = found.set
    agent = trip.build("city = find()\nend", patches=[])

    def try_to_steer(n):
        found.wait(20)
        time.sleep(n % 8 / 100)
        try:
            trip.steer(f"steer {n}")
            accepted.append(f"steer {n}")
        except NoRunError:
            pass

    with ThreadPoolExecutor(8) as pool:
        tries = pool.map(try_to_steer, range(24))
        result = agent.invoke(GOAL, THREAD)
        list(tries)

    assert (result["status"], sorted(steers(result))) == ("done", sorted(accepted))


# Pauses.


@pytest.mark.parametrize("message", [SKIP, Patch(drop=["flight"])], ids=["words", "patch"])
def test_an_approval_of_what_the_steer_removes_is_void(run, trip, message):
    agent = trip.build(**ASK)
    questions = run(agent, GOAL, THREAD)["__interrupt__"]
    trip.steer(message)

    result = run(agent, approve(*questions), THREAD)

    assert (result["status"], trip.booked, len(steers(result))) == ("done", ["hotel"], 1)


def test_a_resume_with_no_answer_deals_with_the_steer_and_asks_what_is_left(run, trip):
    agent = trip.build(**ASK)
    first = asked(run(agent, GOAL, THREAD))
    trip.steer()
    assert [each.observation for each in snapshot(agent, THREAD)["contradictions"]] == [SKIP]

    assert asked(run(agent, None, THREAD)) == {"hotel": first["hotel"]}
    assert asked(run(agent, approve(first["flight"]), THREAD)) == {"hotel": first["hotel"]}
    result = run(agent, approve(first["hotel"]), THREAD)

    assert (result["status"], trip.booked, steers(result)) == ("done", ["hotel"], [SKIP])
    assert (run(agent, approve(first["flight"]), THREAD)["status"], trip.booked) == ("done", ["hotel"])


def test_an_approval_does_not_pass_to_the_call_that_replaces_it(run, trip):
    agent = trip.build('flight = book(what="flight")\nend', ['flight = book(what="train")\nend'], **ASK)
    run(agent, GOAL, THREAD)
    trip.steer("go by train")

    (question,) = run(agent, Command(resume={"decisions": [{"type": "approve"}]}), THREAD)["__interrupt__"]

    assert (question.value["action_requests"][0]["args"], trip.booked) == ({"what": "train"}, [])


def test_nobody_is_asked_about_what_a_steer_has_removed(run, trip):
    trip.during["find"] = trip.steer

    assert list(asked(run(trip.build(**ASK), GOAL, THREAD))) == ["hotel"]


def test_the_approval_of_a_round_does_not_pass_to_the_steers_revision(run, trip):
    agent = trip.build(
        "city = find()\nend", [CAR], answer=['flight = book(what="flight")\nend', "Done."], review_plan=True
    )
    round = run(agent, approve(*run(agent, GOAL, THREAD)["__interrupt__"]), THREAD)["__interrupt__"]
    trip.steer("a car, not a flight")

    (review,) = run(agent, approve(*round), THREAD)["__interrupt__"]
    assert ("car" in review.value["action_requests"][0]["description"], trip.booked) == (True, [])

    assert (run(agent, approve(review), THREAD)["status"], trip.booked) == ("done", ["car"])


def test_the_next_turn_hears_the_steers_of_a_run_that_was_left(run, trip):
    agent = trip.build(**ASK)
    run(agent, GOAL, THREAD)
    trip.steer()
    trip.model.plan = "answer: Fine."

    run(agent, {"goal": "Go on"}, THREAD)
    run(agent, {"goal": "Something else"}, THREAD)

    assert [SKIP in prompt for prompt in trip.prompts("planner")] == [False, True, False]


# A real kill.

DOOMED = """
import sys, time
from langgraph.checkpoint.sqlite import SqliteSaver
from tests.steering.trip import *

def hang(*messages):
    print("hanging", flush=True)
    time.sleep(60)

def wait_for_the_steer():
    print("finding", flush=True)
    sys.stdin.readline()

database, moment = sys.argv[1:]
trip = Trip()
trip.during["find"] = hang if moment.endswith("the kill") else wait_for_the_steer
with SqliteSaver.from_conn_string(database) as saver:
    trip.build(patches=[DROP if moment == "followed" else hang], answer=hang, checkpointer=saver)
    trip.agent.invoke(GOAL, THREAD)
"""


@pytest.mark.parametrize("moment", ["just before the kill", "after the kill", "being followed", "followed"])
def test_a_kill(trip, tmp_path, moment):
    database = str(tmp_path / "runs.db")
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    with SqliteSaver.from_conn_string(database) as saver:
        agent = trip.build(checkpointer=saver)
        with subprocess.Popen([sys.executable, "-c", DOOMED, database, moment], cwd=ROOT, **pipes) as process:
            try:
                assert process.stdout.readline()
                if moment != "after the kill":
                    trip.steer()
                if moment.endswith("followed"):
                    print(file=process.stdin, flush=True)
                    assert process.stdout.readline() == "hanging\n"
            finally:
                process.kill()
        if moment == "after the kill":
            trip.steer()

        result = agent.invoke(None, THREAD)

    assert (result["status"], result["in_doubt"], steers(result)) == ("done", [], [SKIP])
    assert [(effect.call.args, effect.outcome) for effect in result["effects"]] == [({"what": "hotel"}, "ok")]
    assert (trip.booked, len(trip.prompts("replanner"))) == (([], 0) if moment == "followed" else (["hotel"], 1))
