"""After Ctrl-C, a cancel or a closed stream, no call begins, nothing is left running, and the run resumes."""

import asyncio
import os
import signal
import threading
import time
from contextlib import aclosing, closing, suppress

import pytest
from langchain.agents import create_agent
from langchain_core.tools import StructuredTool
from langgraph.checkpoint.memory import InMemorySaver

from planner_agent import Plan, Subtask, Worker, create_planner_agent, read_only
from planner_agent.testing import ScriptedModel
from tests.support.marks import NO_WARNINGS

GOAL = {"goal": "Walk, then report"}
MODES = ["values", "updates", "messages", "custom", "tasks", "checkpoints", "debug", "tools"]
WORKERS = ["react", "create_agent", "planner"]
STEPS = 4

pytestmark = NO_WARNINGS


def linger():
    """Stay in a tool until the run has been stopped, which shows in that no other tool may begin."""
    probe = StructuredTool.from_function(lambda: None, name="probe", description="Probe")
    with suppress(BaseException):
        for _ in range(500):
            probe.invoke({})
            time.sleep(0.01)


class Walk:
    """A subtask of several steps, and an effect after it. The second step calls `midway`, and lingers."""

    def __init__(self, worker, midway=lambda: None):
        self.calls, self.reached = [], threading.Event()
        self.threads = set(threading.enumerate())

        @read_only
        def step(n: int) -> str:
            """Take a step."""
            self.calls.append(n)
            if n == 1 and not self.reached.is_set():
                self.reached.set()
                midway()
                linger()
            return f"step {n}"

        def report() -> str:
            """Report."""
            self.calls.append("report")
            return "reported"

        def walker(messages):
            self.calls.append("model")
            taken = sum(message.type == "tool" for message in messages)
            return ("step", {"n": taken}) if taken < STEPS else "arrived"

        walk = Subtask(id="walk", task="Walk")
        inner = ScriptedModel(plan=Plan(subtasks=[walk]), subtasks={"walk": walker})
        runner = None
        if worker != "react":
            runner = (create_agent if worker == "create_agent" else create_planner_agent)(inner, [step])
        last = Subtask(id="report", task="Report", tool="report", args={}, depends_on=["walk"])
        plan = Plan(subtasks=[walk.model_copy(update={"worker": "walker"}), last])
        self.agent = create_planner_agent(
            ScriptedModel(plan=plan, subtasks={"walk": walker}),
            [step, report],
            workers={"walker": Worker(runner, read_only=True)},
            checkpointer=InMemorySaver(),
        )

    def assert_stopped(self):
        for thread in set(threading.enumerate()) - self.threads:
            if not thread.name.startswith("asyncio_"):  # the loop's own pool
                thread.join(5)
                assert not thread.is_alive(), thread
        assert self.calls == ["model", 0, "model", 1]

    def assert_resumed(self, result):
        assert result["status"] == "done"
        assert [self.calls.count(call) for call in (0, STEPS - 1, "report")] == [1, 1, 1]


def ctrl_c():
    os.kill(os.getpid(), signal.SIGINT)


@pytest.fixture(autouse=True)
def _ctrl_c_interrupts():
    before = signal.signal(signal.SIGINT, signal.default_int_handler)  # a background job ignores it
    yield
    signal.signal(signal.SIGINT, before)


WAYS = {
    "invoke": lambda agent, config: agent.invoke(GOAL, config),
    "batch": lambda agent, config: agent.batch([GOAL], config),
    "asyncio.run": lambda agent, config: asyncio.run(agent.ainvoke(GOAL, config)),
    "events": lambda agent, config: list(agent.stream_events(GOAL, config, version="v3")),
    **{mode: lambda agent, config, mode=mode: list(agent.stream(GOAL, config, stream_mode=mode)) for mode in MODES},
}


@pytest.mark.parametrize(
    ("way", "worker"),
    [(way, "react") for way in WAYS] + [(w, k) for w in ("invoke", "messages", "asyncio.run") for k in WORKERS[1:]],
)
def test_ctrl_c(way, worker, thread):
    walk = Walk(worker, ctrl_c)

    with pytest.raises(KeyboardInterrupt):
        WAYS[way](walk.agent, thread)

    walk.assert_stopped()
    walk.assert_resumed(walk.agent.invoke(None, thread))


def test_ctrl_c_keeps_the_rest_of_a_batch_from_starting():
    walk = Walk("react", ctrl_c)

    with pytest.raises(KeyboardInterrupt):
        walk.agent.batch([GOAL] * 3, [{"configurable": {"thread_id": n}, "max_concurrency": 1} for n in "abc"])

    walk.assert_stopped()


@pytest.mark.parametrize("worker", WORKERS)
def test_a_closed_stream(worker, thread):
    walk = Walk(worker)

    with closing(walk.agent.stream(GOAL, thread, stream_mode="custom")) as events:
        next(event for event in events if event["type"] == "subtask_started")
        assert walk.reached.wait(10)

    walk.assert_stopped()
    walk.assert_resumed(walk.agent.invoke(None, thread))


async def read(stream):
    async with aclosing(stream):
        async for _ in stream:
            pass


async def read_v3(agent, config):
    async with await agent.astream_events(GOAL, config, version="v3") as stream:
        async for _ in stream:
            pass


ASYNC_WAYS = {
    "ainvoke": lambda agent, config: agent.ainvoke(GOAL, config),
    "abatch": lambda agent, config: agent.abatch([GOAL], config),
    "astream": lambda agent, config: read(agent.astream(GOAL, config, stream_mode=MODES, subgraphs=True)),
    "events v2": lambda agent, config: read(agent.astream_events(GOAL, config)),
    "events v3": read_v3,
}


async def assert_no_task_is_left():
    assert asyncio.all_tasks() == {asyncio.current_task()}
    await asyncio.sleep(0.1)  # for any call that would begin late


@pytest.mark.parametrize(
    ("way", "worker"), [(way, "react") for way in ASYNC_WAYS] + [("ainvoke", w) for w in WORKERS[1:]]
)
async def test_a_cancel(way, worker, thread):
    loop = asyncio.get_running_loop()
    walk = Walk(worker, lambda: loop.call_soon_threadsafe(task.cancel))
    task = asyncio.create_task(ASYNC_WAYS[way](walk.agent, thread))

    with pytest.raises(asyncio.CancelledError):
        await task

    await assert_no_task_is_left()
    walk.assert_stopped()
    walk.assert_resumed(await walk.agent.ainvoke(None, thread))


@pytest.mark.parametrize("worker", WORKERS)
async def test_a_closed_async_stream(worker, thread):
    walk = Walk(worker)

    async with aclosing(walk.agent.astream(GOAL, thread, stream_mode="custom")) as events:
        await anext(event async for event in events if event["type"] == "subtask_started")
        assert await asyncio.to_thread(walk.reached.wait, 10)

    await assert_no_task_is_left()
    walk.assert_stopped()
    walk.assert_resumed(await walk.agent.ainvoke(None, thread))


def test_a_stream_closed_while_the_planner_writes_ends_the_planner_too(thread):
    threads = set(threading.enumerate())
    plan = Plan(subtasks=[Subtask(id=f"s{n}", task="Work") for n in range(10)])
    model = ScriptedModel(plan=plan, latency=0.03)
    agent = create_planner_agent(model, checkpointer=InMemorySaver())

    with closing(agent.stream(GOAL, thread, stream_mode="updates")) as updates:
        assert "plan" in next(updates)

    assert not [each for each in set(threading.enumerate()) - threads if each.join(5) or each.is_alive()]
    assert [call.role for call in model.calls] == ["planner"]
    assert agent.invoke(None, thread)["status"] == "done"


@pytest.mark.parametrize(("lasts", "status", "doubts"), [(0.1, "done", 0), (30, "partial", 1)])
def test_an_effect_under_way_at_ctrl_c_is_recorded_or_in_doubt_but_never_repeated(run, thread, lasts, status, doubts):
    sent, over = [], threading.Event()

    def send() -> str:
        """Send."""
        sent.append(1)
        ctrl_c()
        over.wait(lasts)
        return "sent"

    agent = create_planner_agent(None, [send], checkpointer=InMemorySaver())
    with suppress(KeyboardInterrupt):
        run(agent, {"plan": Plan(subtasks=[Subtask(id="a", task="Send", tool="send", args={})])}, thread)
        pytest.fail("It was not interrupted")
    over.set()

    result = run(agent, None, thread)

    assert (sent, result["status"], len(result["in_doubt"])) == ([1], status, doubts)
