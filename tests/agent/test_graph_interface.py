"""All that a compiled graph does works on an agent, sync and async, with no warning."""

import asyncio
import json
import threading

import pytest
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.checkpoint.sqlite import SqliteSaver
from langgraph.checkpoint.sqlite.aio import AsyncSqliteSaver
from langgraph.graph import START, MessagesState, StateGraph
from langgraph.prebuilt import ToolRuntime

from planner_agent import Patch, Plan, Ref, SetupError, Subtask, create_planner_agent, read_only
from planner_agent.testing import ScriptedModel
from tests.support.marks import NO_WARNINGS
from tests.support.plans import APPROVE

GOAL = {"goal": "Shout and send"}
MODES = ["values", "updates", "messages", "custom", "tasks", "checkpoints", "debug", "tools"]
PLAN = Plan(
    subtasks=[
        Subtask(id="loud", task="Shout", tool="shout", args={"text": "hi"}),
        Subtask(id="sent", task="Send", tool="send", args={"text": Ref("loud")}),
    ]
)

pytestmark = NO_WARNINGS


@pytest.fixture
def calls():
    return []


@pytest.fixture
def build(calls):
    @read_only
    def shout(text: str) -> str:
        """Shout."""
        calls.append(f"shout {text}")
        return text.upper()

    async def send(text: str) -> str:
        """Send."""
        calls.append(f"send {text}")
        return f"sent {text}"

    def build(**options):
        model = ScriptedModel(plan=PLAN, answer="It was sent.")
        return create_planner_agent(model, [shout, send], **{"checkpointer": InMemorySaver(), **options})

    return build


@pytest.mark.parametrize("version", ["v1", "v2"])
@pytest.mark.parametrize("subgraphs", [False, True])
def test_every_stream_mode(stream, build, thread, version, subgraphs):
    chunks = stream(build(), GOAL, thread, stream_mode=MODES, version=version, subgraphs=subgraphs)

    parts = [(chunk["ns"], chunk["type"], chunk["data"]) if version == "v2" else ((), *chunk)[-3:] for chunk in chunks]
    of = {mode: [data for namespace, kind, data in parts if kind == mode and not namespace] for mode in MODES}
    assert of["values"][-1]["results"]["sent"].output == "sent HI"
    assert [node for update in of["updates"] for node in update] == ["plan", "schedule", "respond"]
    assert "".join(message.text for message, _ in of["messages"]) == "It was sent."
    assert json.loads(json.dumps(of["custom"]))[-1]["type"] == "run_ended"
    assert [task["name"] for task in of["tasks"] if "result" in task] == ["plan", "schedule", "respond"]
    assert of["checkpoints"][-1]["values"]["answer"] == "It was sent."
    assert len(of["debug"]) == len(of["tasks"]) + len(of["checkpoints"])
    assert not any("turn" in state for state in [*of["values"], *(u["respond"] for u in of["updates"][2:])])
    if subgraphs:
        calls = [data for _, kind, data in parts if kind == "tools" and "tool_name" in data]
        assert [call["tool_name"] for call in calls] == ["shout", "send"]


def test_invoke_v2(run, build, thread):
    agent = build(interrupt_on={"send": True})

    assert run(agent, GOAL, thread, version="v2").interrupts[0].value["subtask"] == "sent"
    assert run(agent, APPROVE, thread, version="v2").value["answer"] == "It was sent."


async def test_astream_events(build, thread):
    events = [event async for event in build().astream_events(GOAL, thread)]

    tools = [(e["name"], e["metadata"]["subtask"]) for e in events if e["event"] == "on_tool_end"]
    assert tools == [("shout", "loud"), ("send", "sent")]
    assert events[-1]["data"]["output"]["answer"] == "It was sent."


async def test_stream_events_v3(build, thread):
    with build().stream_events(GOAL, thread, version="v3") as events:
        assert ["".join(message.text) for message in events.messages] == ["It was sent."]
        assert events.output["status"] == "done"

    async with await build().astream_events(GOAL, thread, version="v3") as events:
        assert [await message.text async for message in events.messages] == ["It was sent."]


async def test_a_sync_run_works_under_a_running_loop_with_an_async_tool(build, thread):
    agent = build()

    assert agent.invoke(GOAL, thread)["results"]["sent"].output == "sent HI"
    assert (await agent.ainvoke(GOAL, thread))["results"]["sent"].output == "sent HI"


async def test_an_async_run_on_a_sync_checkpointer_names_the_fix(build, thread, calls):
    with SqliteSaver.from_conn_string(":memory:") as saver:
        with pytest.raises(NotImplementedError, match="AsyncSqliteSaver"):
            await build(checkpointer=saver).ainvoke(GOAL, thread)
        assert not calls


async def test_a_sync_run_on_an_async_checkpointers_own_loop_names_the_fix(build, thread):
    async with AsyncSqliteSaver.from_conn_string(":memory:") as saver:
        agent = build(checkpointer=saver)

        with pytest.raises(SetupError, match="ainvoke"):
            agent.invoke(GOAL, thread)
        assert (await asyncio.to_thread(agent.invoke, GOAL, thread))["status"] == "done"


def test_a_missing_thread_id_names_the_fix(run, build):
    with pytest.raises(SetupError, match="thread_id"):
        run(build(), GOAL)


def test_with_config_gives_a_whole_agent(run, build, thread):
    agent = build()
    bound = agent.with_config(thread)

    assert run(bound, GOAL)["status"] == bound.get_state(thread).values["status"] == "done"
    assert bound.registry is agent.registry


@pytest.mark.parametrize("durability", ["sync", "async", "exit"])
def test_each_durability_pauses_and_resumes(run, build, thread, calls, durability):
    agent = build(interrupt_on={"send": True})

    run(agent, GOAL, thread, durability=durability)

    assert run(agent, APPROVE, thread, durability=durability)["status"] == "done"
    assert calls == ["shout hi", "send HI"]


def test_the_history_holds_the_graphs_own_steps_only(run, build, thread):
    agent = build()
    run(agent, GOAL, thread)

    steps = [state.next for state in agent.get_state_history(thread)]

    assert steps == [(), ("respond",), ("schedule",), ("plan",), ("__start__",)]


def test_replaying_a_checkpoint_after_planning_repeats_no_call(run, build, thread, calls):
    agent = build()
    run(agent, GOAL, thread)

    for state in list(agent.get_state_history(thread))[1:3]:
        assert run(agent, None, state.config)["results"]["sent"].output == "sent HI"
    assert calls == ["shout hi", "send HI"]


@pytest.mark.parametrize("stop", [{"interrupt_before": ["schedule"]}, {"interrupt_after": ["plan"]}])
def test_the_plan_can_be_edited_at_a_breakpoint(run, build, thread, calls, stop):
    agent = build()
    run(agent, GOAL, thread, **stop)
    plan = agent.get_state(thread).values["plan"]
    assert (len(plan.subtasks), calls) == (2, [])

    edit = Patch(add=[Subtask(id="loud", task="Shout", tool="shout", args={"text": "bye"})])
    agent.update_state(thread, {"plan": plan.apply(edit)})
    result = run(agent, None, thread)

    assert calls == ["shout bye", "send BYE"]
    assert result["plan"]["loud"].args == {"text": "bye"}


def test_the_plan_can_be_edited_during_a_pause(run, build, thread, calls):
    agent = build(interrupt_on={"send": True})
    plan = run(agent, GOAL, thread)["plan"]

    agent.update_state(thread, {"plan": plan.apply(Patch(drop=["sent"]))})

    assert run(agent, None, thread).get("status") == "done"
    assert calls == ["shout hi"]


def test_an_agent_called_in_a_node_pauses_and_resumes_with_its_parent(run, build, thread, calls):
    agent = build(checkpointer=None, interrupt_on={"send": True})
    parent = StateGraph(MessagesState).add_edge(START, "ask")
    parent.add_node("ask", lambda state: {"messages": agent.invoke(GOAL)["answer"]})
    graph = parent.compile(InMemorySaver())

    assert run(graph, {"messages": []}, thread)["__interrupt__"]
    assert run(graph, APPROVE, thread)["messages"][-1].text == "It was sent."
    assert calls == ["shout hi", "send HI"]


@pytest.mark.parametrize(("way", "checkpointer"), [("batch", None), ("abatch", InMemorySaver)])
def test_a_hundred_runs_at_once_never_mix(way, checkpointer):
    everyone = threading.Barrier(100, timeout=60)

    def whose(runtime: ToolRuntime) -> str:
        """The same call in every run."""
        everyone.wait()
        return f"{runtime.state['goal']} for {runtime.config['configurable']['thread_id']}"

    def echo(messages):
        return next(line for line in messages[-1].text.splitlines() if " for thread" in line)

    first = Subtask(id="whose", task="Ask", tool="whose", args={})
    plan = Plan(subtasks=[first, Subtask(id="echo", task="Echo", depends_on=["whose"], final=True)])
    model = ScriptedModel(plan=plan, subtasks={"echo": echo})
    agent = create_planner_agent(model, [whose], checkpointer=checkpointer and checkpointer())
    goals = [{"goal": f"goal {n}"} for n in range(100)]
    configs = [{"configurable": {"thread_id": f"thread {n}"}, "max_concurrency": 100} for n in range(100)]

    results = agent.batch(goals, configs) if way == "batch" else asyncio.run(agent.abatch(goals, configs))

    assert [result["answer"] for result in results] == [f"goal {n} for thread {n}" for n in range(100)]
    assert {result["usage"].calls for result in results} == {2}


def test_an_agent_built_in_a_node_keeps_nothing_of_that_run():
    built = []
    parent = StateGraph(MessagesState).add_edge(START, "build")
    parent.add_node("build", lambda state: built.append(create_planner_agent(None)))

    parent.compile().invoke({"messages": []}, {"configurable": {"user": "ann"}}, context={"key": "secret"})

    assert built[0].config == {"metadata": {"lc_agent_name": "planner_agent"}}
