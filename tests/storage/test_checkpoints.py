"""What is saved, what is not, how large it is, and what a resumed run makes of it."""

import asyncio
import logging
import sqlite3
import threading
from contextlib import closing
from dataclasses import dataclass
from secrets import token_hex

import pytest
from langgraph._internal import _serde
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.checkpoint.serde.jsonplus import JsonPlusSerializer
from langgraph.checkpoint.sqlite import SqliteSaver
from langgraph.graph import END, START, StateGraph
from langgraph.prebuilt import ToolRuntime
from pydantic import BaseModel, SecretStr

from benchmarks.storage import stored
from planner_agent import (
    Contradiction,
    Limits,
    Patch,
    Plan,
    PlannerState,
    Ref,
    SetupError,
    Subtask,
    create_planner_agent,
    next_node,
    plan_node,
    read_only,
    respond_node,
    schedule_node,
    with_planner_types,
)
from planner_agent.storage import journal
from planner_agent.testing import ScriptedModel
from planner_agent.workers.executor import LocalExecutor
from planner_agent.workers.registry import WorkerRegistry
from tests.support.marks import NO_WARNINGS
from tests.support.plans import APPROVE

GOAL = {"goal": "Order something"}


class Item(BaseModel):
    name: str


def call(id, tool, depends_on=(), **args):
    return Subtask(id=id, task=f"Do {id}", tool=tool, args=args, depends_on=list(depends_on))


@pytest.fixture
def shop():
    """A run that has a contradiction, a patch, a typed output, a fan-out and a call to approve."""
    ordered = []

    @read_only
    def stock(name: str) -> list[str]:
        """What is in stock."""
        if name == "tea":
            raise Contradiction("No tea")
        return [name]

    def order(name: str) -> str:
        """Order."""
        ordered.append(name)
        return f"ordered {name}"

    buy = Subtask(id="buy", task="Buy", tool="order", args={"name": Ref("item")}, for_each="find")
    plan = Plan(subtasks=[call("find", "stock", name="tea"), buy, Subtask(id="tag", task="Tag", output_schema=Item)])
    patch = Patch(add=[call("find", "stock", name="커피")])
    model = ScriptedModel(plan=plan, patches=[patch], subtasks={"tag": '{"name": "cup"}'})
    return model, [stock, order], ordered


@pytest.fixture(params=["default", "strict"])
def saver(request, monkeypatch, caplog):
    """A checkpointer in either of LangGraph's modes. Nothing may be logged while it is in use."""
    strict = request.param == "strict"
    monkeypatch.setattr(_serde, "STRICT_MSGPACK_ENABLED", strict)
    yield InMemorySaver(serde=JsonPlusSerializer(allowed_msgpack_modules=None) if strict else None)
    assert [record.getMessage() for record in caplog.get_records("call") if record.levelno >= logging.WARNING] == []


def wired(model, tools, checkpointer):
    builder = StateGraph(PlannerState).add_edge(START, "plan").add_edge("respond", END)
    builder.add_node("plan", plan_node(model, tools)).add_edge("plan", "schedule")
    builder.add_node("schedule", schedule_node(model, tools, replanner=model, interrupt_on={"order": True}))
    builder.add_conditional_edges("schedule", next_node, ["schedule", "respond"])
    return builder.add_node("respond", respond_node(model)).compile(checkpointer)


@NO_WARNINGS
@pytest.mark.parametrize("by_hand", [False, True])
def test_checkpoints_load_as_they_were_with_no_warning(run, shop, saver, thread, by_hand):
    model, tools, ordered = shop
    agent = create_planner_agent(model, tools, interrupt_on={"order": True}, checkpointer=saver)
    graph = wired(model, tools, with_planner_types(saver)) if by_hand else agent

    run(graph, GOAL, thread)
    result = run(graph, APPROVE, thread)

    assert (result["status"], ordered) == ("done", ["커피"])
    saved, *_ = (state.values for state in graph.get_state_history(thread))
    for key in ("plan", "results", "revisions", "usage", "events", "messages"):
        assert saved[key] == result[key]
    assert list(saver.list(thread))  # as any other reader of the database would


@pytest.mark.parametrize("strict", [False, True])
def test_a_hand_wired_graph_resumes_on_a_plain_checkpointer(run, shop, thread, strict, monkeypatch):
    model, tools, ordered = shop
    monkeypatch.setattr(_serde, "STRICT_MSGPACK_ENABLED", strict)
    serde = JsonPlusSerializer(allowed_msgpack_modules=None) if strict else None
    graph = wired(model, tools, InMemorySaver(serde=serde))

    run(graph, GOAL, thread)
    result = run(graph, APPROVE, thread)

    assert (result["status"], ordered, len(result["revisions"])) == ("done", ["커피"], 1)


def test_a_run_paused_on_postgres_is_resumed_by_another_connection(postgres, shop):
    from langgraph.checkpoint.postgres import PostgresSaver
    from langgraph.checkpoint.postgres.aio import AsyncPostgresSaver

    model, tools, ordered = shop
    model.answer, thread = "A NUL \0 and half a pair \ud83d", {"configurable": {"thread_id": token_hex()}}

    async def resume():
        async with AsyncPostgresSaver.from_conn_string(postgres) as saver:
            agent = create_planner_agent(model, tools, interrupt_on={"order": True}, checkpointer=saver)
            return await agent.ainvoke(APPROVE, thread)

    with PostgresSaver.from_conn_string(postgres) as saver:
        saver.setup()
        agent = create_planner_agent(model, tools, interrupt_on={"order": True}, checkpointer=saver)
        agent.invoke(GOAL, thread)
        assert (asyncio.run(resume())["status"], ordered) == ("done", ["커피"])
        assert len(list(agent.get_state_history(thread))) == 8

        saver.delete_thread(thread["configurable"]["thread_id"])
        assert not list(saver.list(thread))


def test_storage_is_a_small_multiple_of_the_outputs_however_many_there_are():
    few, many = (stored(subtasks, 100_000) / (subtasks * 100_000) for subtasks in (5, 50))

    assert many < min(6, few * 1.1)


def test_keys_and_context_reach_no_checkpoint_or_event(tmp_path, thread):
    @dataclass
    class Context:
        token: str

    class Keyed(ScriptedModel):
        api_key: SecretStr

    def whoami(count: int, runtime: ToolRuntime[Context]) -> int:
        """Use the token."""
        return len(runtime.context.token)

    plan = Plan(subtasks=[call("good", "whoami", count=1), call("bad", "whoami", count="many")])
    model = Keyed(plan=plan, api_key="secret-key")
    input = {**GOAL, "inputs": {"model": model, "password": SecretStr("secret-input")}}
    with closing(sqlite3.connect(tmp_path / "runs.db", check_same_thread=False)) as database:
        agent = create_planner_agent(model, [whoami], context_schema=Context, checkpointer=SqliteSaver(database))
        events = list(agent.stream(input, thread, context=Context("secret-token"), stream_mode="custom"))
        results = agent.get_state(thread).values["results"]

    assert (results["good"].output, results["bad"].steps[0].outcome) == (len("secret-token"), "error")
    saved = b"".join(file.read_bytes() for file in tmp_path.iterdir())
    assert b"whoami" in saved
    assert b"secret-" not in saved + repr(events).encode()


def test_a_run_saved_in_a_newer_format_is_refused(shop, thread, monkeypatch):
    agent = create_planner_agent(*shop[:2], interrupt_on={"order": True}, checkpointer=InMemorySaver())
    with monkeypatch.context() as patched:
        patched.setattr(journal, "FORMAT", journal.FORMAT + 1)
        agent.invoke(GOAL, thread)

    with pytest.raises(SetupError, match="Upgrade"):
        agent.invoke(APPROVE, thread)


class Watched(InMemorySaver):
    """Calls `before` with the key and the value of each journal record that is about to be saved."""

    def __init__(self, before):
        super().__init__()
        self.before = before

    def put_writes(self, config, writes, *args, **kwargs):
        if writes[0][0] == "record":
            self.before(writes[0][1]["key"], repr(writes[0][1]["value"]))
        super().put_writes(config, writes, *args, **kwargs)


def test_a_contradiction_seen_while_an_intent_is_saved_still_stops_the_effect(thread):
    saving, replanning, sent = threading.Event(), threading.Event(), []

    @read_only
    def look() -> str:
        """Look."""
        saving.wait(10)
        raise Contradiction("It rains")

    def send() -> str:
        """Send."""
        sent.append(1)
        return "sent"

    def replanner(state):
        replanning.set()
        return Patch(drop=["b"])

    saver = Watched(lambda key, _: key[0] == "intent" and (saving.set(), replanning.wait(10)))
    agent = create_planner_agent(None, [look, send], replanner=replanner, checkpointer=saver)

    result = agent.invoke({"plan": Plan(subtasks=[call("a", "look"), call("b", "send")])}, thread)

    assert (sent, result["in_doubt"], result["results"]["b"].status) == ([], [], "cancelled")


def test_a_contradiction_saved_only_with_its_call_keeps_the_gate_shut_after_a_crash(run, thread):
    sent, faults = [], [OSError("The disk is full")]

    def probe() -> str:
        """Probe."""
        raise Contradiction("It rains")

    async def send() -> str:
        """Send."""
        sent.append(1)
        return "sent"

    class Slow:
        """Takes its time over the subtask that is contradicted, and before the crash, over the other."""

        def for_agent(self, registry):
            return self

        async def run(self, ctx, input):
            if input.id == ("b" if faults else "a"):
                await ctx.scope.sleep(10 if faults else 0.3)
            return await LocalExecutor(WorkerRegistry(None, [probe, send])).run(ctx, input)

    def fail(key, value):
        if key[0] == "facts" and "contradicted" in value and faults:
            raise faults.pop()

    options = {"replanner": lambda state: Patch(drop=["b"]), "executor": Slow(), "checkpointer": Watched(fail)}
    agent = create_planner_agent(None, [probe, send], **options)
    with pytest.raises(OSError, match="disk"):
        run(agent, {"plan": Plan(subtasks=[call("a", "probe"), call("b", "send")])}, thread)

    assert run(agent, None, thread)["results"]["b"].status == "cancelled"
    assert sent == []


def test_a_replaced_nested_agent_does_not_repeat_a_call_in_doubt(run):
    sent, over = [], threading.Event()

    def send() -> str:
        """Send."""
        sent.append(1)
        over.wait(10)
        return "sent"

    plan = Plan(subtasks=[call("mail", "send")])
    inner = create_planner_agent(None, [send], planner=lambda state: plan, limits=Limits(tool_timeout=0.5))
    job = Subtask(id="job", task="Delegate", worker="inner")
    agent = create_planner_agent(None, workers={"inner": inner}, replanner=lambda state: Patch(add=[job]))

    result = run(agent, {"plan": Plan(subtasks=[job])})

    over.set()
    assert (sent, [doubt.subtask for doubt in result["in_doubt"]]) == ([1], ["job"])
    assert result["revisions"]


@pytest.mark.parametrize("worker", ["planner", "helper"])
def test_no_stream_shows_the_context_or_our_config_entries(stream, thread, worker):
    model = ScriptedModel(
        plan=f'a = task("Look").by("{worker}")\nend', sub_plans={"a": "answer: seen"}, answer="It was seen."
    )
    helper = create_planner_agent(ScriptedModel(plan="answer: seen"))
    agent = create_planner_agent(
        model, workers={"helper": helper}, limits=Limits(max_depth=1), checkpointer=InMemorySaver()
    )
    modes = ["values", "updates", "messages", "custom", "tasks", "checkpoints", "debug"]

    chunks = stream(agent, GOAL, thread, context={"token": "secret-token"}, stream_mode=modes, subgraphs=True)

    configs = [chunk["config"]["configurable"] for inside, mode, chunk in chunks if inside and mode == "checkpoints"]
    assert set().union(*configs) == {"thread_id", "checkpoint_id", "checkpoint_ns", "checkpoint_map"}
    assert "secret-token" not in repr(chunks)
