"""A worker's read-only call starts when that call has streamed."""

import asyncio
import json
import threading
from typing import Any

import pytest
from langchain_core.language_models import BaseChatModel
from langchain_core.messages import AIMessageChunk
from langchain_core.messages.tool import tool_call_chunk
from langchain_core.outputs import ChatGenerationChunk
from langchain_core.tracers.run_collector import RunCollectorCallbackHandler
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.prebuilt import ToolRuntime
from langgraph.types import Command, interrupt

from planner_agent import Contradiction, create_planner_agent, exclusive, read_only
from tests.support.loopback import Loopback, Say
from tests.support.plans import APPROVE, plan, task

PATIENCE = 10
END = "the reply ended"


class Streamer(BaseChatModel):
    """Streams each reply in turn: `(tool, args)` is a call, a function is run at that point, a text ends it."""

    replies: Any
    log: Any

    @property
    def _llm_type(self):
        return "streamer"

    def bind_tools(self, tools, **options):
        return self

    def _generate(self, *args, **options):
        raise AssertionError("It should have been streamed.")

    def _stream(self, *args, **options):
        finish = "stop"
        for n, item in enumerate(self.replies.pop(0) if self.replies else []):
            if callable(item):
                item()
            elif isinstance(item, str):
                finish = item
            else:
                text = item[1] if isinstance(item[1], str) else json.dumps(item[1])
                for name, id, args in [(item[0], f"c{n}", ""), *((None, None, each) for each in text)]:
                    part = tool_call_chunk(name=name, id=id, args=args, index=n)
                    yield ChatGenerationChunk(message=AIMessageChunk("", tool_call_chunks=[part]))
        self.log.append(END)
        yield ChatGenerationChunk(message=AIMessageChunk("Done.", response_metadata={"finish_reason": finish}))


class World:
    def __init__(self):
        self.log, self.changed = [], threading.Condition()

    def note(self, what):
        with self.changed:
            self.log.append(what)
            self.changed.notify_all()
        return f"saw {what}"

    def until(self, what, patience=PATIENCE):
        def wait():
            with self.changed:
                self.changed.wait_for(lambda: what in self.log, patience)

        return wait

    def tool(self, name):
        def function(q: str = "all") -> str:
            return self.note(q)

        function.__name__ = name
        return function

    def agent(self, *replies, tools=(), **options):
        model = Streamer(replies=list(replies), log=self.log)
        ours = [read_only(self.tool("look")), self.tool("write")]
        idle = {"responder": lambda situation: "Answer.", "replanner": lambda situation: None}
        return create_planner_agent(model, [*ours, *tools], **idle, **options)

    @property
    def early(self):
        return self.log[: self.log.index(END)]


@pytest.fixture
def world():
    return World()


def look(q):
    return "look", {"q": q}


def observed(result):
    return [step.observation for step in result["results"]["a"].steps if step.call]


def broken():
    raise ConnectionResetError("dropped")


def test_each_read_starts_as_soon_as_it_is_written_and_is_made_once(run, world):
    agent = world.agent([look("x}"), world.until("x}"), ("look", ""), look("y"), world.until("y"), world.until("all")])

    result = run(agent, plan(task("a")))

    assert sorted(world.early) == ["all", "x}", "y"]
    assert world.log[3:] == [END, END]
    assert observed(result) == ["saw x}", "saw all", "saw y"]


def test_a_slow_read_does_not_hold_up_the_rest_of_the_step(run, world):
    @read_only
    def slow() -> str:
        world.note("began")
        world.until("w")()
        return world.note("ended")

    run(world.agent([("slow", {}), world.until("began"), ("write", {"q": "w"})], tools=[slow]), plan(task("a")))

    assert world.log == ["began", END, "w", "ended", END]


def test_an_effect_and_the_reads_after_it_wait_for_the_end(run, world):
    reply = [look("before"), ("write", {"q": "w"}), look("after"), world.until("before"), world.until("after", 0.2)]

    result = run(world.agent(reply), plan(task("a")))

    assert world.early == ["before"]
    assert observed(result) == ["saw before", "saw w", "saw after"]


def test_an_exclusive_tool_waits_for_the_end(run, world):
    reply = [("page", {"q": "p"}), look("x"), world.until("x"), world.until("p", 0.2)]

    run(world.agent(reply, tools=[exclusive(read_only(world.tool("page")))]), plan(task("a")))

    assert world.log == ["x", END, "p", END]


def test_a_read_that_needs_approval_waits_for_it(run, world, thread):
    reply = [("peek", {"q": "p"}), look("x"), world.until("x"), world.until("p", 0.2)]
    options = {"interrupt_on": {"peek": True}, "checkpointer": InMemorySaver()}
    agent = world.agent(reply, tools=[read_only(world.tool("peek"))], **options)

    assert "__interrupt__" in run(agent, plan(task("a")), thread)
    assert world.log == ["x", END]
    assert observed(run(agent, APPROVE, thread)) == ["saw p", "saw x"]


@pytest.mark.parametrize("ending", [[broken], [("look", ""), "length"]], ids=["retried", "cut off"])
def test_a_reply_that_is_not_used_leaves_no_trace(run, world, thread, ending):
    saver = InMemorySaver()
    agent = world.agent([look("stale"), world.until("stale"), *ending], [look("fresh")], checkpointer=saver)

    result = run(agent, plan(task("a")), thread)

    assert "stale" in world.log
    assert observed(result) == ["saw fresh"]
    assert "stale" not in repr(result)
    assert "saw stale" not in repr(saver.writes)


def test_a_read_of_a_failed_reply_is_cancelled(run, world):
    @read_only
    async def hang() -> str:
        try:
            world.note("began")
            await asyncio.Event().wait()
        finally:
            world.note("cancelled")

    agent = world.agent([("hang", {}), world.until("began"), broken], [world.until("cancelled")], tools=[hang])

    run(agent, plan(task("a")))

    assert world.log == ["began", "cancelled", END]


def test_a_read_does_not_outlive_a_run_that_pauses(run, world, thread):
    @read_only
    async def hang() -> str:
        try:
            world.note("began")
            await asyncio.Event().wait()
        finally:
            world.note("cancelled")

    options = {"interrupt_on": {"write": True}, "checkpointer": InMemorySaver()}
    agent = world.agent([("hang", {}), world.until("began"), ("write", {})], tools=[hang], **options)

    assert "__interrupt__" in run(agent, plan(task("a")), thread)
    world.until("cancelled")()
    assert world.log == ["began", END, "cancelled"]


def test_a_resumed_run_finds_the_read_in_its_journal(run, world, thread):
    options = {"interrupt_on": {"write": True}, "checkpointer": InMemorySaver()}
    agent = world.agent([look("x"), world.until("x")], [("write", {"q": "w"})], **options)

    run(agent, plan(task("a")), thread)

    assert observed(run(agent, APPROVE, thread)) == ["saw x", "saw w"]
    assert world.log.count("x") == 1


def test_a_read_that_asks_a_person_gets_the_answer(run, world, thread):
    @read_only
    def ask() -> str:
        world.note("asked")
        return interrupt("Which?")

    agent = world.agent([("ask", {}), world.until("asked")], tools=[ask], checkpointer=InMemorySaver())

    assert [each.value for each in run(agent, plan(task("a")), thread)["__interrupt__"]] == ["Which?"]
    assert observed(run(agent, Command(resume="That"), thread)) == ["That"]


def test_a_read_can_contradict_the_plan(run, world):
    @read_only
    def sky() -> str:
        world.note("looked")
        raise Contradiction("Rain")

    result = run(world.agent([("sky", {}), world.until("looked")], tools=[sky]), plan(task("a")))

    assert result["results"]["a"].status == "contradicted"


def test_a_read_sees_the_same_state_and_id(run, world):
    @read_only
    def who(runtime: ToolRuntime) -> list:
        world.note("who")
        return [runtime.tool_call_id, *(call.name for call in runtime.state["calls"])]

    result = run(world.agent([look("x"), ("who", {}), world.until("who")], tools=[who]), plan(task("a")))

    assert "who" in world.early
    assert observed(result)[1] == ["c1", "look"]


def test_events_keep_their_order_and_the_trace_has_the_call(stream, world):
    collector = RunCollectorCallbackHandler()
    agent = world.agent([look("x"), world.until("x")])

    events = stream(agent, plan(task("a")), {"callbacks": [collector]}, stream_mode="custom")

    kinds = ("model_called", "tool_started", "tool_ended")
    replied, started, ended, _ = [event for event in events if event["type"] in kinds]
    assert (replied["type"], started["type"], ended["type"]) == kinds
    assert ended["at"] - ended["seconds"] < replied["at"]

    def paths(node, above=""):
        return {above + node.name}.union(*(paths(child, f"{above}{node.name}/") for child in node.child_runs))

    assert "planner_agent/schedule/a/look" in paths(*collector.traced_runs)


@pytest.mark.parametrize("api", [{}, {"use_responses_api": True}])
def test_a_providers_stream_starts_its_reads(run, world, api):
    # The first reply never ends properly, so only an early start can have made its read.
    replies = [Say(calls=[look("x")], then="silence"), Say(calls=[look("y"), look("z")]), "Done."]
    with Loopback(worker=replies) as server:
        model = server.model(metadata={"planner_agent": {"timeout": 1}}, **api)
        result = run(create_planner_agent(model, [read_only(world.tool("look"))]), plan(task("a")))

    assert sorted(world.log) == ["x", "y", "z"]
    assert observed(result) == ["saw y", "saw z"]


def test_streaming_can_be_turned_off(run, world):
    with Loopback(worker=[look("x"), "Done."]) as server:
        model = server.model(disable_streaming="tool_calling")
        result = run(create_planner_agent(model, [read_only(world.tool("look"))]), plan(task("a")))

    assert observed(result) == ["saw x"]
    assert not any(request.body.get("stream") for request in server.asked("worker"))


@pytest.mark.parametrize(("mark", "streams"), [(read_only, True), (lambda tool: tool, False)])
def test_a_reply_is_streamed_only_if_a_read_could_start(run, world, mark, streams):
    with Loopback() as server:
        run(create_planner_agent(server.model(), [mark(world.tool("look"))]), plan(task("a")))

    assert bool(server.asked("worker")[0].body.get("stream")) is streams
