"""The `replan` node is a step of the graph, and other subtasks go on during it. Order is forced with events."""

import asyncio
import threading
import time
from contextlib import closing

import pytest
from langchain_core.tracers.run_collector import RunCollectorCallbackHandler
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.graph import START, StateGraph
from langgraph.types import Command, interrupt

from planner_agent import (
    Contradiction,
    Limits,
    Patch,
    PlannerState,
    create_planner_agent,
    next_node,
    read_only,
    respond_node,
    schedule_node,
    with_planner_types,
)
from tests.support.plans import call, plan, statuses

WAIT = 20
OUTING = plan(call("sky", "forecast"), call("go", "book", "sky", place="park"))
MUSEUM = Patch(add=[call("go", "book", "sky", place="museum")])


@read_only
def forecast() -> str:
    """The weather."""
    raise Contradiction("Rain")


@pytest.fixture
def booked():
    return []


@pytest.fixture
def tools(booked):
    def book(place: str) -> str:
        """Book."""
        booked.append(place)
        return "booked"

    return [forecast, book]


def test_it_appears_in_the_stream_between_two_visits_of_schedule(stream, tools, booked):
    agent = create_planner_agent(None, tools, replanner=lambda state: MUSEUM)

    updates = stream(agent, OUTING, stream_mode="updates")

    assert [node for update in updates for node in update] == ["plan", "schedule", "replan", "schedule", "respond"]
    assert updates[1]["schedule"]["contradictions"][0].observation == "Rain"
    assert updates[2]["replan"]["plan"]["go"].args == {"place": "museum"}
    assert booked == ["museum"]


def test_other_subtasks_finish_and_start_while_it_runs(run, tools):
    replanning, second_ran, calls = threading.Event(), threading.Event(), []

    @read_only
    def first() -> bool:
        """Ends during the re-plan."""
        calls.append("first")
        return replanning.wait(WAIT)

    @read_only
    def second() -> None:
        """Starts during the re-plan."""
        second_ran.set()

    def replanner(state):
        replanning.set()
        assert second_ran.wait(WAIT)
        return MUSEUM

    agent = create_planner_agent(None, [*tools, first, second], replanner=replanner)
    collector = RunCollectorCallbackHandler()

    given = plan(*OUTING["plan"].subtasks, call("a", "first"), call("b", "second", "a"))
    result = run(agent, given, {"callbacks": [collector]})

    assert (result["status"], result["results"]["a"].output, calls) == ("done", True, ["first"])
    (root,) = collector.traced_runs
    (replan,) = [node for node in root.child_runs if node.name == "replan"]
    assert "b" in [span.name for span in replan.child_runs]


@pytest.mark.parametrize("stop", [{"interrupt_before": ["replan"]}, {"interrupt_after": ["schedule"]}])
def test_a_breakpoint_stops_the_run_before_the_re_plan_and_it_resumes(run, tools, booked, thread, stop):
    asked = []
    agent = create_planner_agent(
        None, tools, replanner=lambda state: asked.append(1) or MUSEUM, checkpointer=InMemorySaver()
    )

    run(agent, plan(*OUTING["plan"].subtasks, call("other", "book", "sky", place="cafe")), thread, **stop)

    state = agent.get_state(thread, subgraphs=True)
    assert (state.next, state.values["contradictions"][0].subtask, asked, booked) == (("replan",), "sky", [], [])
    assert run(agent, None, thread)["results"]["go"].output == "booked"
    assert (asked, booked.count("museum")) == ([1], 1)


def test_a_breakpoint_after_it_stops_before_the_revised_plan_acts(run, tools, booked, thread):
    agent = create_planner_agent(None, tools, replanner=lambda state: MUSEUM, checkpointer=InMemorySaver())

    stopped = run(agent, OUTING, thread, interrupt_after=["replan"])

    assert (stopped["plan"]["go"].args, booked) == ({"place": "museum"}, [])
    assert (run(agent, None, thread)["status"], booked) == ("done", ["museum"])


def test_a_plan_edited_at_the_breakpoint_takes_the_place_of_the_re_plan(run, tools, booked, thread):
    agent = create_planner_agent(None, tools, replanner=lambda state: MUSEUM, checkpointer=InMemorySaver())
    stopped = run(agent, OUTING, thread, interrupt_before=["replan"])

    agent.update_state(thread, {"plan": stopped["plan"].apply(Patch(add=[call("go", "book", "sky", place="pool")]))})

    assert (run(agent, None, thread)["status"], booked) == ("done", ["pool"])


@pytest.mark.parametrize("by_hand", [False, True])
def test_a_re_planner_may_ask_a_person(run, tools, booked, thread, by_hand):
    def replanner(state):
        return Patch(add=[call("go", "book", "sky", place=interrupt("Where instead?"))])

    agent = create_planner_agent(None, tools, replanner=replanner, checkpointer=InMemorySaver())
    if by_hand:
        builder = StateGraph(PlannerState).add_node("respond", respond_node())
        builder.add_node("schedule", schedule_node(None, tools, replanner=replanner)).add_edge(START, "schedule")
        builder.add_conditional_edges("schedule", next_node, ["schedule", "respond"])
        agent = builder.compile(with_planner_types(InMemorySaver()))

    assert run(agent, OUTING, thread)["__interrupt__"][0].value == "Where instead?"
    assert (run(agent, Command(resume="zoo"), thread)["status"], booked) == ("done", ["zoo"])


def test_problems_past_the_limit_cost_no_steps_of_the_graph(run, tools):
    @read_only
    def late(seconds: float) -> str:
        """Contradicts in its own time."""
        time.sleep(seconds)
        raise Contradiction("No")

    agent = create_planner_agent(None, [late], replanner=lambda state: None, limits=Limits(max_replans=1))

    result = run(agent, plan(*(call(f"s{n}", "late", seconds=n / 50) for n in range(10))), {"recursion_limit": 7})

    assert set(statuses(result).values()) == {"contradicted"}


def test_closing_the_stream_between_schedule_and_replan_stops_the_running_work(tools):
    began, ended = threading.Event(), threading.Event()

    @read_only
    async def linger() -> None:
        """Waits to be cancelled."""
        began.set()
        try:
            await asyncio.sleep(WAIT)
        finally:
            ended.set()

    @read_only
    def objection() -> None:
        """Contradicts."""
        began.wait(WAIT)
        raise Contradiction("No")

    agent = create_planner_agent(None, [linger, objection], replanner=lambda state: None)

    with closing(agent.stream(plan(call("a", "linger"), call("b", "objection")), stream_mode="updates")) as updates:
        assert "schedule" in [*next(updates), *next(updates)]
        assert not ended.is_set()

    assert ended.wait(5)
