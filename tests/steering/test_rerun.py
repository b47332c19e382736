"""A `rerun` of a run that was steered. The models are scripted."""

import asyncio

import pytest
from langgraph.checkpoint.memory import InMemorySaver

from planner_agent import Patch, PlanError, Subtask, arerun, load_run, rerun, save_run, snapshot
from tests.steering.trip import ASK, GOAL, SKIP, THREAD, approve, asked, steers

NO_FLIGHT = Patch(drop=["flight"])
GIVES_UP = {"replanner": lambda state: None}


@pytest.fixture(params=["sync", "async"])
def again(request, trip):
    def again(result, patch=None, **options):
        if request.param == "sync":
            return rerun(trip.agent, result, patch, config=THREAD, **options)
        return asyncio.run(arerun(trip.agent, result, patch, config=THREAD, **options))

    return again


@pytest.mark.parametrize(("patch", "booked"), [(NO_FLIGHT, ["hotel"]), (Patch(), ["flight", "hotel"])])
def test_after_a_steer_that_was_not_followed_a_patch_must_say_what_runs(again, trip, tmp_path, patch, booked):
    trip.during["find"] = trip.steer
    halted = trip.build(**GIVES_UP).invoke(GOAL, THREAD)

    for result in (halted, load_run(save_run(halted, tmp_path / "run.json"))):
        with pytest.raises(PlanError, match=f"was told '{SKIP}'"):
            again(result)
    assert trip.booked == []

    result = again(again(halted, patch))
    assert (result["status"], sorted(trip.booked), steers(result)) == ("done", booked, [SKIP])


def test_so_must_it_for_a_snapshot_with_a_steer_that_waits(again, trip):
    trip.build(**ASK).invoke(GOAL, THREAD)
    trip.steer()
    seen = snapshot(trip.agent, THREAD)
    trip.build(checkpointer=trip.agent.checkpointer)

    with pytest.raises(PlanError, match=f"was told '{SKIP}'"):
        again(seen)
    assert (again(seen, NO_FLIGHT)["status"], trip.booked) == ("done", ["hotel"])


def test_steers_that_came_after_the_result_halt_its_rerun(again, trip):
    paused = trip.build(**ASK).invoke(GOAL, THREAD)
    trip.steer()
    trip.steer("in Korean")
    trip.build(checkpointer=trip.agent.checkpointer)

    halted = again(paused)

    assert (halted["status"], trip.booked, steers(halted)) == ("partial", [], [SKIP, "in Korean"])
    assert f'"{SKIP}" could not be followed' in halted["answer"]
    assert (again(halted, NO_FLIGHT)["status"], trip.booked) == ("done", ["hotel"])


@pytest.mark.parametrize("is_resumed", [False, True])
def test_they_halt_every_rerun_of_it_whatever_became_of_its_run(again, trip, is_resumed):
    paused = trip.build(**ASK).invoke(GOAL, THREAD)
    trip.steer()
    if is_resumed:
        trip.agent.invoke(approve(asked(trip.agent.invoke(None, THREAD))["hotel"]), THREAD)
    trip.build(checkpointer=trip.agent.checkpointer)

    for _ in range(2):
        halted = again(paused)
        assert (halted["status"], steers(halted), "flight" in trip.booked) == ("partial", [SKIP], False)
    assert (again(halted, NO_FLIGHT)["status"], trip.booked) == ("done", ["hotel"])


def test_a_steer_of_a_rerun_halts_reruns_of_the_same_goal_and_no_others(again, trip):
    other, first = (trip.build(checkpointer=saver).invoke(GOAL, THREAD) for saver in [InMemorySaver()] * 2)
    trip.during["find"] = trip.steer
    again(first, repeat=["city"])

    assert (steers(again(first)), steers(again(other))) == ([SKIP], [])


def test_a_steer_that_was_followed_still_holds_and_another_can_come(again, trip):
    trip.during["find"] = trip.steer
    first = trip.build(patches=["drop(flight)\nend", "drop(note)\nend"]).invoke(GOAL, THREAD)
    trip.model.calls.clear()

    second = again(first, Patch(add=[Subtask(id="note", task="Write a note")]))

    assert [(call.role, f"overrides:\n{SKIP}" in call.prompt) for call in trip.model.calls] == [
        ("worker", True),
        ("responder", True),
    ]
    assert [each.text for each in second["messages"] if each.type == "human"] == [GOAL["goal"], SKIP, GOAL["goal"]]

    trip.during["find"] = lambda: trip.patch(Patch(drop=["car"]))
    car = Subtask(id="car", task="Book", tool="book", args={"what": "car"}, depends_on=["city"])
    third = again(second, Patch(add=[car], redo=["city"]))
    assert (third["status"], trip.booked, len(steers(third))) == ("done", ["hotel"], 2)


def test_a_template_that_is_given_to_the_rerun_holds(again, trip):
    trip.during["find"] = trip.steer
    halted = trip.build(**GIVES_UP).invoke(GOAL, THREAD)
    assert [revision.followed for revision in halted["revisions"]] == [False]

    result = again(halted, Patch(drop=["flight"], answer='f"Only: {hotel}"'))

    assert (result["answer"], result["revisions"][0].followed) == ("Only: booked hotel", True)
