"""A Temporal server's outages and limits. The model is scripted."""

import os
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from math import inf

import pytest
from langgraph.checkpoint.memory import InMemorySaver

from planner_agent import Limits, SetupError, Subtask
from tests.support.temporal_cluster import Proxy, Workers, available, temporal_server, wait_for

if not available():
    pytest.skip("Temporal's server or client is not installed", allow_module_level=True)

from tests.support.temporal_agent import (
    FEW_SIGNALS,
    build,
    call,
    counts,
    errand,
    note,
    plan,
)

pytestmark = [pytest.mark.timeout(240), pytest.mark.usefixtures("workers")]


def test_an_outage_is_ridden_out_and_outcomes_arrive_after_it(thread, monkeypatch):
    """Four runs share one outage, which is longer than Temporal's client would wait."""

    def agent(**settings):
        temporal = {"queue": "proxied", "target_host": proxy.address} | settings
        return build(temporal=temporal, checkpointer=saver)

    def start(name, until, **settings):
        config = {"configurable": {"thread_id": name}}
        return pool.submit(agent(**settings).invoke, plan(errand("job", f"send {name} until {until}; look x")), config)

    saver = InMemorySaver()
    with (
        closing(Proxy(os.environ["TEST_TEMPORAL"])) as proxy,
        Workers("tests.support.temporal_agent:agent_behind_proxy") as workers,
        ThreadPoolExecutor(4) as pool,
    ):
        monkeypatch.setenv("TEST_PROXY", proxy.address)
        workers.start()
        assert agent().invoke(plan(call("job", "look", name="x")), thread)["status"] == "done"
        runs = [
            start("plain", "cut", worker_timeout=6),
            start("taken_for_dead", "cut", heartbeat_timeout=4),
            start("still_acting", "late", heartbeat_timeout=4),
        ]
        impatient = start("impatient", "cut", outage_timeout=0.1)
        try:
            wait_for(lambda: counts("plain", "taken_for_dead", "still_acting", "impatient") == [1] * 4)
            proxy.cut()
            note("cut")
            monkeypatch.setenv("TEST_PROXY", os.environ["TEST_TEMPORAL"])
            workers.start()  # this one reaches the server, and takes over
            with pytest.raises(SetupError, match=r"has not answered for over 0\.1 s \(outage_timeout\)"):
                impatient.result(120)
            proxy.mend()
            runs[1].result(120)
            time.sleep(11)  # longer than the coordinator waits for a silent worker
        finally:
            proxy.mend()
            note("cut")
            note("late")
        resumed = agent().invoke(None, {"configurable": {"thread_id": "impatient"}})
        results = [*(run.result() for run in runs), resumed]

    names = ["plain", "taken_for_dead", "still_acting", "impatient"]
    assert [(result["status"], result["in_doubt"]) for result in results] == [("done", [])] * 4
    assert [result["results"]["job"].output for result in results] == [f"sent {name}, saw x" for name in names]
    assert counts(*names) == [1] * 4


def test_a_run_may_have_no_time_limit():
    agent = build(temporal={"heartbeat_timeout": inf, "worker_timeout": inf}, limits=Limits(run_timeout=inf))

    assert agent.invoke(plan(errand("job", "send a")))["status"] == "done"


@pytest.fixture(scope="module")
def small_server(cluster):
    """Settings for an executor whose server has low limits."""
    limits = [f"history.maximumSignalsPerExecution={FEW_SIGNALS}", "limit.historySize.error=4000000"]
    with temporal_server(*limits) as address, Workers("tests.support.temporal_agent:agent_with_few_signals") as workers:
        with pytest.MonkeyPatch.context() as patch:
            patch.setenv("TEST_TEMPORAL", address)
            workers.start()
        yield {"target_host": address, "max_signals": FEW_SIGNALS}


@pytest.mark.parametrize("worker", [None, "nested"])
def test_a_subtask_goes_on_past_the_limit_on_signals(small_server, worker):
    names = [f"n{n}" for n in range(10)]
    job = errand("job", "; ".join(f"send {name}" for name in names), worker=worker)

    result = build(temporal=small_server).invoke(plan(job))

    assert (result["status"], counts(*names)) == ("done", [1] * 10)
    assert sum(event["type"] == "tool_ended" for event in result["events"]) == 10


def test_a_long_stream_does_not_use_up_the_signals(small_server):
    chunks = list(build(temporal=small_server).stream(plan(call("job", "chatter", chunks=80)), stream_mode="custom"))

    assert [chunk for chunk in chunks if isinstance(chunk, int)] == list(range(80))


def test_a_limit_of_the_server_that_is_reached_is_named(small_server):
    one_call = Subtask(id="signals", task="; ".join(["send a"] * 11), worker="delegate")

    results = build(temporal=small_server).invoke(plan(one_call, call("size", "noise", size=5_000_000)))["results"]

    assert f"limit of {FEW_SIGNALS} signals" in results["signals"].error
    assert "history size exceeds limit" in results["size"].error
