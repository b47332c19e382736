"""`snapshot`, which looks at a thread while a run holds it."""

import asyncio
import subprocess
import sys
import threading
from datetime import date

import pytest
from langchain_core.language_models import BaseChatModel
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.checkpoint.sqlite.aio import AsyncSqliteSaver
from langgraph.graph import START, StateGraph
from langgraph.types import Command

from planner_agent import (
    Contradiction,
    Limits,
    Patch,
    Plan,
    PlannerError,
    PlannerState,
    SetupError,
    Subtask,
    asnapshot,
    create_planner_agent,
    next_node,
    plan_node,
    read_only,
    save_html,
    schedule_node,
    settle,
    show,
    snapshot,
    with_planner_types,
)
from planner_agent.testing import ScriptedModel
from tests.locks.test_one_run import APPROVE, every_kind, stored
from tests.support.paths import ROOT

TRIP = Plan(
    goal="A trip",
    subtasks=[
        Subtask(id="hotel", task="Book", tool="book", args={"day": date(2027, 5, 1)}),
        Subtask(id="paid", task="Pay", tool="pay", args={"amount": 100}, depends_on=["hotel"]),
        Subtask(id="car", task="Book", tool="book", args={"day": date(2027, 5, 2)}, depends_on=["paid"]),
    ],
)
PAYING = {"hotel": "done", "paid": "running", "car": "pending"}


def book(day: date) -> date:
    """Book."""
    return day


def statuses(run):
    return {id: result.status for id, result in run["results"].items()}


@pytest.fixture
def kind():
    return "memory"


@pytest.fixture
def look(mode, thread):
    """Takes snapshots until one satisfies the condition."""

    async def look(agent, condition=lambda run: True):
        async with asyncio.timeout(30):
            while True:
                run = await (
                    asnapshot(agent, thread) if mode == "async" else asyncio.to_thread(snapshot, agent, thread)
                )
                if condition(run):
                    return run
                await asyncio.sleep(0.02)

    return look


@every_kind
async def test_a_running_run_shows_its_work_and_nothing_is_written(connect, start, look, bank, thread, tmp_path):
    agent, other = [create_planner_agent(None, [book, bank.pay], checkpointer=await connect()) for _ in range(2)]
    running = start(agent, {"plan": TRIP}, thread)
    await bank.paying()

    run = await look(other)

    assert (run["status"], run["paused"], run["plan"], statuses(run)) == (None, False, TRIP, PAYING)
    assert run["results"]["hotel"].output == date(2027, 5, 1)
    assert [(each.call.name, each.outcome, each.superseded) for each in run["effects"]] == [
        ("book", "ok", False),
        ("pay", "running", False),
    ]
    assert [doubt.call.name for doubt in run["in_doubt"]] == ["pay"]
    assert "1 of 3 subtasks done" in repr(show(run)) and "paused" not in repr(show(run))
    assert "hotel" in save_html(run, tmp_path / "run.html").read_text()

    await look(other, lambda run: run["events"][-1]["type"] == "tool_started")  # the run has nothing more to save
    before = await stored(agent.checkpointer, thread)
    await look(other)
    assert statuses((await asyncio.to_thread(other.get_state, thread)).values) == PAYING
    assert await stored(agent.checkpointer, thread) == before
    bank.go.set()
    result = await running
    assert await look(other) == result | {"paused": False}


@pytest.mark.parametrize("kind", ["SQLite", "Postgres"])
async def test_a_run_in_another_process_that_is_killed(connect, start, look, bank, kind, address, thread):
    program = f"""
import sys, time
from langgraph.checkpoint.{kind.lower()} import {kind.capitalize()}Saver as Saver
from tests.locks.test_snapshot import TRIP, book, create_planner_agent

def pay(amount: int) -> str:
    "Pay."
    print("paying", flush=True)
    time.sleep(100)

with Saver.from_conn_string({address!r}) as saver:
    create_planner_agent(None, [book, pay], checkpointer=saver).invoke({{"plan": TRIP}}, {thread!r})
"""
    agent = create_planner_agent(None, [book, bank.pay], checkpointer=await connect())
    with subprocess.Popen([sys.executable, "-c", program], cwd=ROOT, stdout=subprocess.PIPE) as process:
        try:
            assert await asyncio.to_thread(process.stdout.readline) == b"paying\n"
            alive = await look(agent)
        finally:
            process.kill()

    dead = await look(agent)

    assert statuses(alive) == statuses(dead) == PAYING and alive["effects"] == dead["effects"]
    await asyncio.to_thread(settle, agent, thread, dead["in_doubt"][0], made=True, result="paid")
    assert (await look(agent))["in_doubt"] == []
    assert (await start(agent, None, thread))["status"] == "done" and bank.payments == []


async def test_a_slow_read_and_the_items_of_a_fan_out_show_as_running(start, look, thread):
    go = threading.Event()

    @read_only
    def fetch(page: int) -> int:
        """Fetch."""
        assert page == 0 or go.wait(60)
        return page

    model = ScriptedModel(plan="pages = [fetch(page=n) for n in numbers]\nend")
    agent = create_planner_agent(model, [fetch], limits=Limits(max_parallel=1), checkpointer=InMemorySaver())
    running = start(agent, {"goal": "Fetch", "inputs": {"numbers": [0, 1, 2]}}, thread)
    try:
        while not model.calls:
            await asyncio.sleep(0.01)
        items = ["done", "running", "pending"]
        run = await look(
            agent, lambda run: [each.status for top in run["results"].values() for each in top.children] == items
        )
    finally:
        go.set()

    assert statuses(run) == {"pages": "running"} and run["usage"].by_role["planner"].calls == 1
    await running


class Hesitant(ScriptedModel):
    """Stops before the last subtask of its plan until it is let go."""

    thinking: threading.Event
    go: threading.Event

    def _stream(self, *args, **kwargs):
        self.thinking.set()
        said = ""
        for chunk in super()._stream(*args, **kwargs):
            said += chunk.text
            assert "page=2" not in said or self.go.wait(60)
            yield chunk

    _astream = BaseChatModel._astream  # on a thread, by way of `_stream`


async def test_a_draft_shows_and_the_turn_before_it_does_not(start, look, thread):
    @read_only
    def fetch(page: int) -> int:
        """Fetch."""
        return page

    saver = InMemorySaver()
    await start(
        create_planner_agent(None, [book], checkpointer=saver), {"plan": Plan(subtasks=TRIP.subtasks[:1])}, thread
    )
    plan = "first = fetch(page=1)\nday = book(day='2027-05-01')\n\nsecond = fetch(page=2)\nend"
    model = Hesitant(plan=plan, thinking=threading.Event(), go=threading.Event())
    agent = create_planner_agent(model, [fetch, book], checkpointer=saver)
    running = start(agent, {"goal": "Fetch"}, thread)
    try:
        await asyncio.to_thread(model.thinking.wait, 60)
        early = await look(agent)
        run = await look(agent, lambda run: statuses(run).get("first") == "done")
    finally:
        model.go.set()

    for each in (early, run):
        assert (each["goal"], each["status"], each["answer"], each["effects"]) == ("Fetch", None, "", [])
        assert "hotel" not in each["results"] and "hotel" not in repr(show(each))
    assert run["plan"]["first"].args == {"page": 1} and "second" not in run["results"]
    await running


async def test_a_question_shows_before_the_pause_and_goes_once_it_is_answered(start, look, bank, thread):
    slow = type(bank)()
    plan = Plan(
        subtasks=[
            Subtask(id="slow", task="Wait", tool="wait", args={}),
            Subtask(id="paid", task="Pay", tool="pay", args={"amount": 1}),
        ]
    )

    def wait() -> str:
        """Wait."""
        return slow.pay(0)

    agent = create_planner_agent(None, [wait, bank.pay], interrupt_on={"pay": True}, checkpointer=InMemorySaver())
    running = start(agent, {"plan": plan}, thread)
    await slow.paying()
    asking = await look(agent, lambda run: "__interrupt__" in run)
    slow.go.set()
    (question,) = (await running)["__interrupt__"]
    paused = await look(agent)
    running = start(agent, Command(resume={question.id: APPROVE.resume}), thread)
    await bank.paying()
    resumed = await look(agent)
    bank.go.set()
    await running

    assert [each.id for run in (asking, paused) for each in run["__interrupt__"]] == [question.id] * 2
    assert (asking["paused"], statuses(asking)) == (False, {"slow": "running", "paid": "waiting"})
    assert (paused["paused"], statuses(paused)) == (True, {"slow": "done", "paid": "waiting"})
    assert (resumed["paused"], statuses(resumed)) == (False, {"slow": "done", "paid": "running"})
    assert "__interrupt__" not in resumed and "paused" in repr(show(paused))


async def test_a_revision_and_an_earlier_turns_doubt_show(start, look, bank, thread):
    def ring() -> str:
        """Ring."""
        raise TimeoutError

    patch = Patch(add=[Subtask(id="paid", task="Pay", tool="pay", args={"amount": 1})], drop=["sky"])
    model = ScriptedModel(subtasks={"sky": Contradiction("Rain")}, patches=[patch])
    saver = InMemorySaver()
    rung = Plan(subtasks=[Subtask(id="rung", task="Ring", tool="ring", args={})])
    await start(create_planner_agent(None, [ring], checkpointer=saver), {"plan": rung}, thread)
    agent = create_planner_agent(model, [bank.pay], checkpointer=saver)
    running = start(agent, {"plan": Plan(subtasks=[Subtask(id="sky", task="Look", assumes="Dry")])}, thread)
    await bank.paying()
    run = await look(agent)
    bank.go.set()
    await running

    assert statuses(run) == {"paid": "running", "sky": "contradicted"}
    assert [revision.observation for revision in run["revisions"]] == ["Rain"]
    assert [doubt.call.name for doubt in run["in_doubt"]] == ["ring", "pay"]


@pytest.mark.parametrize("kind", ["memory", "SQLite"])
async def test_snapshots_taken_all_through_a_run_never_go_back(connect, start, look, thread):
    days = [date(2027, 5, day) for day in range(1, 13)]
    plan = Plan.parse("first = [book(day) for day in days]\nsecond = [book(day) for day in first]")
    agent = create_planner_agent(ScriptedModel(latency=0.05), [book], checkpointer=await connect())
    await start(agent, {"plan": Plan(subtasks=TRIP.subtasks[:1])}, thread)
    running, counts = start(agent, {"plan": plan, "goal": "Book", "inputs": {"days": days}}, thread), []

    def has_ended(run):
        if "hotel" in run["results"]:  # the turn before
            assert not counts and run["status"] == "done"
            return False
        counts.append(sum(effect.outcome == "ok" for effect in run["effects"]))
        assert counts[-1] >= sum(item.status == "done" for top in run["results"].values() for item in top.children)
        assert not any(effect.superseded for effect in run["effects"])
        assert "unfinished" in repr(show(run)) or run["status"] == "done"
        return run["status"] is not None

    await look(agent, has_ended)

    assert counts == sorted(counts) and counts[-1] == len((await running)["effects"]) == 24


async def test_a_graph_that_is_wired_by_hand(start, look, bank, thread):
    tools = [book, bank.pay]
    builder = StateGraph(PlannerState).add_edge(START, "think").add_edge("think", "work")
    builder.add_node("think", plan_node(ScriptedModel(), tools)).add_node("work", schedule_node(None, tools))
    builder.add_conditional_edges("work", next_node, {"schedule": "work", "respond": "__end__"})
    graph = builder.compile(with_planner_types(InMemorySaver()))
    running = start(graph, {"plan": TRIP}, thread)
    await bank.paying()
    run = await look(graph)
    bank.go.set()
    await running

    assert statuses(run) == PAYING and "turn" not in run
    assert (await look(graph))["status"] == "done"


async def test_an_agent_inside_another_graph_shows_in_its_task(start, bank, thread):
    agent = create_planner_agent(None, [book, bank.pay])
    graph = StateGraph(PlannerState).add_node("agent", agent).add_edge(START, "agent")
    graph = graph.compile(with_planner_types(InMemorySaver()))
    running = start(graph, {"plan": TRIP}, thread)
    await bank.paying()
    (task,) = (await graph.aget_state(thread, subgraphs=True)).tasks
    bank.go.set()
    await running

    assert statuses(task.state.values) == PAYING
    with pytest.raises(SetupError, match="subgraphs=True"):
        snapshot(graph, thread)


def test_an_edit_at_a_breakpoint_and_the_history_stay_as_they_are(bank, thread):
    agent = create_planner_agent(None, [book, bank.pay], checkpointer=InMemorySaver())
    agent.invoke({"plan": TRIP}, thread, interrupt_before=["schedule"])
    before = agent.get_state(thread).config
    edited = TRIP.apply(Patch(drop=["paid", "car"]))
    agent.update_state(thread, {"plan": edited})

    assert agent.get_state(thread).values["plan"] == snapshot(agent, thread)["plan"] == edited
    agent.invoke(None, thread, interrupt_before=["respond"])
    assert (agent.get_state(thread).values["status"], snapshot(agent, thread)["status"]) == ("done", None)
    assert agent.get_state(before).values["results"] == snapshot(agent, before)["results"] == {}


async def test_a_turn_that_has_not_opened_is_empty_and_is_not_opened_by_looking(start, look, thread):
    agent = create_planner_agent(ScriptedModel(), [book], checkpointer=InMemorySaver())
    await start(agent, {"plan": Plan(subtasks=TRIP.subtasks[:1])}, thread)
    await start(agent, {"messages": [("user", "Another")]}, thread, interrupt_before=["plan"])
    before = await stored(agent.checkpointer, thread)

    run = await look(agent)

    assert (run["goal"], run["status"], run["plan"], run["results"], run["events"]) == ("Another", None, None, {}, [])
    assert await stored(agent.checkpointer, thread) == before  # a run that opens saves a summary of the last one


async def test_mistakes_are_named(thread):
    with pytest.raises(SetupError, match="needs a checkpointer"):
        snapshot(create_planner_agent(None), thread)
    agent = create_planner_agent(None, checkpointer=InMemorySaver())
    with pytest.raises(SetupError, match="thread_id"):
        snapshot(agent, {})
    with pytest.raises(PlannerError, match="has no run"):
        snapshot(agent, thread)
    async with AsyncSqliteSaver.from_conn_string(":memory:") as saver:
        with pytest.raises(SetupError, match="asnapshot"):
            snapshot(create_planner_agent(None, checkpointer=saver), thread)
