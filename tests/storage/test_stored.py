"""What earlier releases wrote must keep opening. Never rewrite a file in `stored/`; add a folder.

The runs use scripted models. They and their writer are in `tests/support/stored_runs.py`.
"""

import pytest
from langgraph.store.sqlite import SqliteStore
from langgraph.types import Command

from planner_agent import Call, Memory, Plan, load_run, show, snapshot
from tests.support import stored_runs as runs
from tests.support.stored_runs import APPROVAL, APPROVE, FOLDERS, PLAN, THREAD, World, connect, outing

pytestmark = pytest.mark.parametrize("folder", FOLDERS, ids=lambda folder: folder.name)


def observed(steps):
    return [step.observation for step in steps if step.call]


def outputs(result):
    return {id: each.output for id, each in result["results"].items()}


def statuses(result):
    return {id: each.status for id, each in result["results"].items()}


def awaited(graph):
    """The node that the graph stands before, and the action that it asks about."""
    state = graph.get_state(THREAD)
    return [*state.next, *(question.value["action_requests"][0]["name"] for question in state.interrupts)]


def test_a_plan(folder):
    assert Plan.model_validate_json((folder / "plan.json").read_bytes()) == PLAN


def test_a_saved_run(folder):
    run = load_run(folder / "run.json")

    assert (run["status"], run["results"]["sum"].output, run["revisions"][0].observation) == ("done", 4000, "비")
    assert "Find a museum" in show(run).to_svg()


def test_a_memory_store(folder):
    assert list(Memory(SqliteStore(connect(folder / "memory.sql"))).list("ann").values()) == ["채식주의자예요"]


def test_a_paused_run_finishes_and_repeats_nothing(folder):
    calls = []

    result = outing(connect(folder / "paused.sql"), calls).invoke(APPROVE, THREAD)

    assert (result["status"], result["results"]["sum"].output, calls) == ("done", 4000, ["pay"])
    assert result["results"]["book"].output == {"booked": True}
    assert result["usage"].by_role["planner"].calls == 1


def test_a_paused_react_graph(folder):
    world = World(folder / "react.sql")
    graph = runs.react(world)
    assert awaited(graph) == ["act", "pay"]

    result = graph.invoke(APPROVE, THREAD)

    assert (world.calls, world.model_calls, result["usage"].calls) == (["pay seat"], ["worker"], 3)
    assert (result["status"], observed(result["steps"])) == ("done", ["held seat", "paid seat"])
    said = [message.text for message in result["messages"]]
    assert said == ["Book a trip", "", "held seat", "", "paid seat", "The seat is booked."]


def test_a_back_off_paused_before_its_vote(folder):
    world = World(folder / "react_then_cot_sc.sql")
    graph = runs.react_first(world)
    assert awaited(graph) == ["react", "pay"]

    result = graph.invoke(APPROVE, THREAD)

    assert (world.calls, world.model_calls, result["usage"].calls) == (["pay seat"], ["reasoner"] * 3, 5)
    assert (result["answer"], result["votes"], result["path"]) == ("Busan", {"Busan": 3}, ["react", "cot_sc"])
    assert observed(result["steps"]) == ["held seat", "paid seat"]


def test_a_back_off_paused_after_its_vote(folder):
    world = World(folder / "cot_sc_then_react.sql")
    graph = runs.votes_first(world)
    assert awaited(graph) == ["react", "pay"]

    result = graph.invoke(APPROVE, THREAD)

    assert (world.calls, world.model_calls, result["usage"].calls) == (["pay seat"], ["worker"], 6)
    assert (result["answer"], result["path"]) == ("The seat is booked.", ["cot_sc", "react"])
    assert result["votes"] == {"Busan": 1, "Daegu": 1, "Jeju": 1}
    assert observed(result["steps"]) == ["held seat", "paid seat"]


def test_every_kind_of_worker_goes_on_where_it_stood(folder):
    world = World(folder / "workers.sql")
    agent = runs.workers(world)
    paused = agent.get_state(THREAD)
    assert statuses(paused.values) == {"visa": "done", "seat": "waiting", "room": "waiting", "car": "waiting"}
    answers = {each.id: "12A" if each.value == "Which seat?" else APPROVAL for each in paused.interrupts}

    result = agent.invoke(Command(resume=answers), THREAD)

    assert sorted(world.calls) == ["pay car", "pay room"]
    assert (world.model_calls, result["usage"].calls) == (["hire", "responder", "room", "seat"], 12)
    assert (result["status"], result["in_doubt"]) == ("done", [])
    assert {id: (observed(each.steps), each.output) for id, each in result["results"].items()} == {
        "visa": ([{"form": 7}], {"form": 7}),
        "seat": (["held seat", "12A"], "The seat is booked."),
        "room": (["held room", "paid room"], "The room is booked."),
        "car": (["held car", "paid car"], "The car is booked."),
    }


def test_a_revision_under_review(folder):
    world = World(folder / "replan.sql")
    agent = runs.reviewed(world)
    assert awaited(agent) == ["replan", "revision"]
    assert "The run asks for a review" in str(show(snapshot(agent, THREAD)))

    result = agent.invoke(APPROVE, THREAD)

    assert (world.calls, world.model_calls, result["usage"].calls) == (["hold room"], ["responder"], 4)
    assert outputs(result) == {"seat": "held seat", "sky": "It rains", "room": "held room", "tent": None}
    [revision] = result["revisions"]
    assert (result["status"], revision.observation, revision.patch.drop) == ("done", "It rains", ["tent"])


@pytest.mark.parametrize("node", ["respond", "schedule"])
def test_a_halted_run_stays_halted(folder, node):
    """It has time enough now. From the checkpoint before `schedule`, only its journal says that it was halted."""
    world = World(folder / "halted.sql")
    agent = runs.halted(world)
    [checkpoint] = [state.config for state in agent.get_state_history(THREAD) if state.next == (node,)]

    result = agent.invoke(None, checkpoint)

    assert (world.calls, world.model_calls, result["usage"].calls) == ([], ["responder"], 2)
    assert statuses(result) == {"seat": "done", "visa": "cancelled", "room": "cancelled"}
    assert (result["status"], outputs(result)["seat"]) == ("partial", "held seat")
    assert "run_timeout=2" in result["reason"]


def test_a_call_that_was_under_way_is_in_doubt_and_not_repeated(folder):
    world = World(folder / "in_doubt.sql")

    result = runs.in_doubt(world).invoke(None, THREAD)

    assert (world.calls, world.model_calls) == ([], ["book", "book", "replanner", "responder"])
    assert result["usage"].calls == 6
    [doubt] = result["in_doubt"]
    assert (doubt.subtask, doubt.call) == ("book", Call(name="wire", args={"what": "fare"}, effects=True))
    steps = result["results"]["book"].steps
    assert [step.outcome for step in steps if step.call] == ["ok", "in_doubt", "in_doubt"]
    assert (result["status"], steps[0].observation) == ("partial", "held seat")


def test_a_saved_doubt_and_an_input_that_could_not_be_saved(folder):
    world = World(folder / "lossy.sql")
    agent = runs.lossy(world)
    doubts = agent.get_state(THREAD).values["in_doubt"]
    assert [(doubt.subtask, doubt.call.name) for doubt in doubts] == [("fare", "wire")]

    result = agent.invoke(APPROVE, THREAD)

    assert (world.calls, result["status"]) == (["pay seat"], "partial")
    assert [doubt.call for doubt in result["in_doubt"]] == [doubt.call for doubt in doubts]
    assert "could not be saved" in result["results"]["lock"].error


def assert_the_rerun_kept_what_it_inherited(folder, world, result):
    """Journal format 1 reuses the seat's call after the payment. Later formats hold it for a decision."""
    status, seat, reused = ("done", "held seat", ["seat"]) if folder.name == "0.1.0" else ("partial", None, [])
    assert (result["status"], world.calls, result["usage"].calls) == (status, ["pay fare"], 2)
    assert outputs(result) == {"room": "held room", "seat": seat, "route": "By train.", "fare": "paid fare"}
    assert [id for id, each in result["results"].items() if each.reused] == ["room", *reused]
    assert result["results"]["route"].steps[0].thought == "Avoid the roads"


def test_a_rerun_stopped_before_its_plan(folder):
    world = World(folder / "rerun_before_plan.sql")
    agent = runs.again(world)
    assert awaited(agent) == ["plan"]

    agent.invoke(None, THREAD)
    result = agent.invoke(APPROVE, THREAD)

    assert_the_rerun_kept_what_it_inherited(folder, world, result)
    assert world.model_calls == ["responder", "route"]


def test_a_paused_rerun(folder):
    world = World(folder / "rerun_paused.sql")
    agent = runs.again(world)
    assert awaited(agent) == ["schedule", "pay"]

    result = agent.invoke(APPROVE, THREAD)

    assert_the_rerun_kept_what_it_inherited(folder, world, result)
    assert world.model_calls == ["responder"]


@pytest.mark.parametrize("file", ["wired_typed.sql", "wired_plain.sql"])
def test_a_paused_graph_wired_by_hand(folder, file):
    world = World(folder / file)
    graph = runs.wired(world, typed=file == "wired_typed.sql")
    assert awaited(graph) == ["schedule", "pay"]
    paused = graph.get_state(THREAD).values
    assert statuses(paused) == {"sky": "contradicted", "seat": "waiting", "table": "pending"}
    assert paused["plan"]["seat"].task == "Book a seat indoors"
    assert (paused["revisions"][0].observation, paused["usage"].calls) == ("It rains", 5)
    assert paused["usage"].by_role["replanner"].calls == 1

    result = graph.invoke(APPROVE, THREAD, durability="sync")

    assert world.calls == ["pay seat", "hold table: The seat is booked."]
    assert (world.model_calls, result["usage"].calls) == (["responder", "seat"], 7)
    assert (result["status"], result["revisions"]) == ("done", paused["revisions"])
    assert observed(result["results"]["seat"].steps) == ["held seat", "paid seat"]
    assert [event["type"] for event in result["events"]].count("plan_revised") == 1


def test_a_steered_run(folder):
    if folder.name == "0.1.0":
        pytest.skip("That release had no steers")
    world = World(folder / "steered.sql")
    agent = runs.steered(world)

    result = agent.invoke(Command(resume={each.id: APPROVAL for each in agent.get_state(THREAD).interrupts}), THREAD)

    assert (result["status"], world.calls, world.model_calls) == ("done", ["pay room"], ["responder"])
    assert [revision.observation for revision in result["revisions"]] == [
        "좌석은 빼 주세요",
        "Change the plan: drop(car)",
    ]
