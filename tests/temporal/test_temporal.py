"""Subtasks on a real Temporal server and two worker processes, with a scripted model."""

import asyncio
import os
import signal
import socket
import ssl
import sys
import threading
import time
import zlib
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing, suppress
from datetime import date

import pytest
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.types import Command
from typer.testing import CliRunner

from planner_agent import Limits, Patch, Plan, Ref, SetupError, Subtask, Worker
from planner_agent.cli import app
from tests.support.temporal_cluster import Workers, available, fork, wait_for

if not available():
    pytest.skip("Temporal's server or client is not installed", allow_module_level=True)

from temporalio.client import Client, TLSConfig

from tests.support.temporal_agent import (
    STORAGE,
    Account,
    build,
    call,
    coordinate,
    counts,
    errand,
    note,
    notes,
    plan,
    scripted,
)

pytestmark = [pytest.mark.timeout(240), pytest.mark.usefixtures("workers")]
APPROVE = Command(resume={"decisions": [{"type": "approve"}]})
QUICK = {"heartbeat_timeout": 4}


def on_temporal(work):
    async def main():
        return await work(await Client.connect(os.environ["TEST_TEMPORAL"]))

    return asyncio.run(main())


async def workflows(client, subtask):
    query = f"WorkflowId STARTS_WITH '{subtask}-'"
    return [client.get_workflow_handle(found.id) async for found in client.list_workflows(query)]


def test_a_goal_runs_on_the_workers_and_its_events_and_usage_come_back(run):
    steps = [errand("find", "look a"), call("tell", "send", name=Ref("find"))]
    agent = build(scripted(plan=Plan(subtasks=steps), answer="Told."))

    result = run(agent, {"goal": "Find and tell"})

    assert (result["status"], result["answer"]) == ("done", "Told.")
    assert result["results"]["tell"].output == "sent saw a"
    assert counts("a", "saw a") == [1, 1]
    assert os.getpid() not in notes("a") + notes("saw a")
    assert result["usage"].by_subtask["find"].calls == 2
    seen = " ".join(event["type"] for event in result["events"] if event["subtask"] == "find")
    assert seen.endswith("subtask_started model_called tool_started tool_ended model_called subtask_ended")


def test_objects_and_a_workers_own_stream_cross():
    inputs = {"due": {"day": date(2026, 5, 5), "who": ("민수", Account("ada"))}}
    given = plan(Subtask(id="r", task="Report", worker="report")) | {"inputs": inputs}

    chunks = list(build().stream(given, stream_mode=["custom", "values"]))

    assert ("custom", {"progress": 50}) in chunks
    assert chunks[-1][1]["results"]["r"].output["inputs"] == inputs


def test_a_killed_worker_is_replaced_and_nothing_is_done_twice(saver, thread):
    agent = build(temporal=QUICK, checkpointer=saver)

    result = agent.invoke(plan(errand("job", "look a; send b; crash c; send d")), thread)

    assert result["status"] == "done"
    assert result["results"]["job"].output == "saw a, sent b, survived, sent d"
    assert counts("a", "b", "c", "d") == [1, 1, 2, 1]
    assert notes("d") != notes("b")
    assert result["usage"].by_subtask["job"].calls == 5


def test_a_worker_killed_during_an_effect_leaves_it_in_doubt():
    with ThreadPoolExecutor() as pool:
        running = pool.submit(build(temporal=QUICK).invoke, plan(errand("job", "send a until never")))
        os.kill(wait_for(lambda: notes("a"))[0], signal.SIGKILL)
    result = running.result()

    assert counts("a") == [1]
    assert [(doubt.subtask, doubt.call.name) for doubt in result["in_doubt"]] == [("job", "send")]
    assert result["status"] == "partial"


def test_a_worker_that_was_taken_for_dead_has_no_effect_when_it_wakes():
    with ThreadPoolExecutor() as pool:
        given = plan(errand("job", "look a until go; send b"))
        running = pool.submit(build(temporal=QUICK).invoke, given)
        os.kill(frozen := wait_for(lambda: notes("a"))[0], signal.SIGSTOP)
        try:
            wait_for(lambda: len(notes("a")) == 2)
        finally:
            note("go")
            os.kill(frozen, signal.SIGCONT)

    assert running.result()["status"] == "done"
    assert notes("b") == notes("a")[1:]


def test_retries_are_bounded():
    result = build(temporal=QUICK | {"retries": 0}).invoke(plan(call("job", "crash", name="c")))

    assert result["status"] == "failed"
    assert "worker died" in result["results"]["job"].error
    assert counts("c") == [1]


def test_a_worker_that_is_shut_down_hands_its_subtask_back(workers):
    with ThreadPoolExecutor() as pool:
        given = plan(errand("job", "send a; look b until go; send c"))
        running = pool.submit(build(temporal={"retries": 0}).invoke, given)
        pid = wait_for(lambda: notes("b"))[0]
        leaving = next(process for process in workers.processes if process.pid == pid)
        leaving.terminate()
        try:
            leaving.join(60)
            assert leaving.exitcode == 0
        finally:
            note("go")

    assert running.result()["status"] == "done"
    assert counts("a", "c") == [1, 1]


def test_a_restarted_coordinator_attaches_and_a_dead_one_grants_nothing(tmp_path, thread):
    given = plan(errand("reading", "send a; look b; send c after go"), errand("sending", "send d until go"))
    file = str(tmp_path / "runs.db")
    coordinator = fork(coordinate, given, file, thread)
    try:
        wait_for(lambda: notes("c.thinking") and notes("d"))
    finally:
        coordinator.kill()
        coordinator.join()
    note("go")
    time.sleep(1.5)
    assert counts("c") == [0]

    result = coordinate(None, file, thread)

    assert (result["status"], result["in_doubt"]) == ("done", [])
    assert result["results"]["reading"].output == "sent a, saw b, sent c"
    assert counts("a", "b", "c.thinking", "c", "d") == [1, 1, 1, 1, 1]
    assert {id: spend.calls for id, spend in result["usage"].by_subtask.items()} == {"reading": 4, "sending": 2}


def test_a_contradiction_cancels_a_remote_subtask(run):
    agent = build(scripted(patches=[Patch(drop=["road", "slow"], add=[call("train", "look", name="t")])]))

    result = run(agent, plan(call("road", "object_to", after="s"), call("slow", "linger", name="s")))

    assert (result["status"], result["results"]["slow"].status) == ("done", "cancelled")
    assert result["revisions"][0].observation == "The road is closed"
    assert wait_for(lambda: notes("s.cancelled"), 20)


@pytest.mark.parametrize("worker", [None, "nested"])
def test_effects_wait_while_a_contradiction_is_open(worker):
    def mend(messages):
        note("go")
        time.sleep(1.5)
        seen.extend(notes("b"))
        return Patch(drop=["road"])

    seen = []
    given = plan(call("road", "object_to", after="a"), errand("job", "look a until go; send b", worker=worker))

    result = build(scripted(patches=[mend])).invoke(given)

    assert (seen, counts("a", "b"), result["status"]) == ([], [1, 1], "done")


def test_a_subtask_is_parked_while_a_person_reviews_a_revision(thread):
    agent = build(scripted(patches=[Patch(drop=["road"])]), review_plan=True, checkpointer=InMemorySaver())
    given = plan(call("road", "object_to", after="a"), errand("job", "look a until go; send b"))
    chunks = agent.stream(given, thread, stream_mode="custom")
    if not any(event["type"] == "subtask_ended" for event in chunks):  # the plan itself is reviewed first
        chunks = agent.stream(APPROVE, thread, stream_mode="custom")
        next(event for event in chunks if event["type"] == "subtask_ended")
    note("go")
    list(chunks)
    assert counts("b") == [0]

    result = agent.invoke(APPROVE, thread)

    assert (result["status"], counts("a", "b")) == ("done", [1, 1])


def test_a_replacement_does_not_repeat_the_effect_of_a_cancelled_subtask():
    again = errand("job", "send a until go; look b")
    agent = build(scripted(patches=[Patch(drop=["road"], add=[again])]))
    given = plan(call("road", "object_to", after="a"), errand("job", "send a until go"))

    for mode, chunk in agent.stream(given, stream_mode=["custom", "values"]):
        if mode == "custom" and chunk["type"] == "plan_revised":
            note("go")

    assert (chunk["status"], chunk["results"]["job"].output) == ("done", "sent a, saw b")
    assert counts("a") == [1]


@pytest.mark.parametrize("worker", [None, "nested", "graph"])
def test_an_approval_reaches_a_remote_subtask(saver, thread, worker):
    agent = build(checkpointer=saver)

    paused = agent.invoke(plan(errand("job", "send a; pay b", worker=worker)), thread)

    assert paused["__interrupt__"][0].value["action_requests"][0]["name"] == "pay"
    assert counts("a", "b") == [1, 0]

    result = agent.invoke(APPROVE, thread)

    assert (result["status"], result["results"]["job"].output) == ("done", "sent a, sent b")
    assert counts("a", "b") == [1, 1]


def test_closing_the_stream_stops_remote_work():
    with closing(build().stream(plan(call("slow", "linger", name="s")), stream_mode="custom")) as events:
        next(event for event in events if event["type"] == "tool_started")
        wait_for(lambda: notes("s"))

    assert wait_for(lambda: notes("s.cancelled"), 20)


@pytest.mark.parametrize("limit", [{"max_model_calls": 6}, {"max_tokens": 6000}])
def test_one_budget_holds_for_all_workers(limit):
    given = plan(*(errand(f"job{n}", "; ".join([f"look a{n}"] * 6)) for n in range(4)))

    result = build(limits=Limits(**limit)).invoke(given)

    [(name, cap)] = limit.items()
    assert f"{name}={cap}" in result["reason"]
    assert cap / 2 < (result["usage"].calls if name == "max_model_calls" else result["usage"].tokens) <= cap


def test_a_fault_of_set_up_on_a_worker_is_raised_and_the_run_can_resume(thread):
    agent = build(checkpointer=InMemorySaver())
    with pytest.raises(SetupError, match=r"could not run 'job'\. Set SERVICE_KEY"):
        agent.invoke(plan(Subtask(id="job", task="key", worker="unconfigured")), thread)
    note("key")

    assert agent.invoke(None, thread)["results"]["job"].output == "configured"


def test_a_worker_of_another_agent_is_named():
    with pytest.raises(SetupError, match=r"another agent.*'newer'"):
        build(workers={"newer": Worker(print)}).invoke(plan(Subtask(id="job", task="Do", worker="newer")))


def test_a_routed_subtask_needs_a_worker_on_its_own_queue(thread):
    saver, given = InMemorySaver(), plan(Subtask(id="job", task="Report", worker="heavy"))
    converter = {"data_converter": STORAGE}
    with pytest.raises(SetupError, match="No worker has served the queue 'heavy' for 1 s"):
        build(temporal=converter | {"worker_timeout": 1}, checkpointer=saver).invoke(given, thread)

    # The same process shows the way round the limit on size.
    with Workers("tests.support.temporal_agent:agent_with_storage") as heavy:
        pid = heavy.start("--queue", "heavy").pid
        agent = build(temporal=converter, checkpointer=saver)
        assert agent.invoke(None, thread)["results"]["job"].output["pid"] == pid

        large = {"blob": os.urandom(7_000_000)}
        assert agent.invoke(given | {"inputs": large}, thread)["results"]["job"].output["inputs"] == large


def test_data_that_cannot_cross_fails_its_subtask_with_the_cause():
    fits, large = call("fits", "noise", size=2_500_000), call("large", "noise", size=6_500_000)
    reader = Subtask(id="reader", task="Measure", worker="measure", depends_on=["fits"])

    results = build().invoke(plan(fits, large, reader, Subtask(id="lock", task="Lock", worker="lock")))["results"]

    assert len(results["fits"].output) == 2_500_000
    assert results["reader"].output == {"fits": 2_500_000}
    assert "6.5 MB compressed, and at most 6 MB" in results["large"].error
    assert "cannot be sent to another process (lock)" in results["lock"].error
    with pytest.raises(SetupError, match="'guard' is or holds an object that cannot be sent"):
        build().invoke(plan(call("job", "look", name=Ref("guard"))) | {"inputs": {"guard": threading.Lock()}})


def test_only_the_chosen_part_of_the_context_reaches_temporal():
    given, account = plan(Subtask(id="private", task="Report", worker="report")), Account("ada", "sk-context")
    with pytest.raises(SetupError, match=r"TemporalExecutor\(context="):
        build(context_schema=Account).invoke(given, context=account)
    agent = build(temporal={"context": lambda account: Account(account.user)}, context_schema=Account)

    result = agent.invoke(given, {"configurable": {"token": "sk-config"}}, context=account)

    async def stored(client):
        data = b""
        for handle in await workflows(client, "private"):
            async for event in handle.fetch_history_events():
                started = event.workflow_execution_started_event_attributes.input.payloads[:1]
                for payload in [*started, *event.workflow_execution_signaled_event_attributes.input.payloads]:
                    data += zlib.decompress(payload.data)
        return data

    assert result["results"]["private"].output["context"] == Account("ada")
    history = wait_for(lambda: on_temporal(stored))
    assert b"ada" in history
    assert b"sk-" not in history


def test_a_workflow_that_is_terminated_fails_its_subtask():
    async def terminate(client):
        return [await handle.terminate() for handle in await workflows(client, "doomed")]

    with ThreadPoolExecutor() as pool:
        running = pool.submit(build().invoke, plan(call("doomed", "linger", name="s")))
        wait_for(lambda: notes("s") and on_temporal(terminate))

    assert "ended from outside" in running.result()["results"]["doomed"].error
    assert wait_for(lambda: notes("s.cancelled"), 20)


def test_a_signal_that_arrives_twice_counts_once():
    """As after an outage that swallowed the server's acknowledgement."""

    async def repeat(client):
        handles = await workflows(client, "echoed")
        for handle in handles:
            for event in (await handle.fetch_history()).events:
                said = event.workflow_execution_signaled_event_attributes
                if said.signal_name == "said-by-1":
                    await handle.signal(said.signal_name, args=[payload.data for payload in said.input.payloads])
        return handles

    job = errand("echoed", "send a until go", tool="chatter", args={"chunks": 3}, follow_up=True)
    with ThreadPoolExecutor() as pool:
        running = pool.submit(list, build().stream(plan(job), stream_mode="custom"))
        try:
            wait_for(lambda: notes("a") and on_temporal(repeat))
        finally:
            note("go")

    assert [chunk for chunk in running.result() if isinstance(chunk, int)] == [0, 1, 2]
    assert counts("a") == [1]


async def test_tls_settings_reach_the_client(tmp_path):
    """Through a proxy in front of the test server that insists on a client certificate."""
    import trustme

    authority, context = trustme.CA(), ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    authority.issue_cert("localhost").configure_cert(context)
    authority.configure_trust(context)
    context.verify_mode = ssl.CERT_REQUIRED
    context.set_alpn_protocols(["h2"])
    writers = ExitStack()

    async def pipe(reader, writer):
        writers.callback(writer.transport.abort)
        with suppress(OSError):
            while data := await reader.read(65536):
                writer.write(data)

    async def relay(reader, writer):
        back, forth = await asyncio.open_connection(*os.environ["TEST_TEMPORAL"].split(":"))
        await asyncio.gather(pipe(reader, forth), pipe(back, writer))

    mine, given = authority.issue_cert("coordinator"), plan(call("job", "look", name="a"))
    trust = {"server_root_ca_cert": authority.cert_pem.bytes(), "domain": "localhost"}
    keys = {"client_cert": mine.cert_chain_pems[0].bytes(), "client_private_key": mine.private_key_pem.bytes()}
    async with await asyncio.start_server(relay, "127.0.0.1", 0, ssl=context) as proxy:
        address = {"target_host": f"127.0.0.1:{proxy.sockets[0].getsockname()[1]}"}
        with writers:
            result = await build(temporal=address | {"tls": TLSConfig(**trust, **keys)}).ainvoke(given)
            with pytest.raises(SetupError, match=r"Temporal at 127\.0\.0\.1"):
                await build(temporal=address | {"tls": TLSConfig(**trust)}).ainvoke(given)

    assert result["status"] == "done"


def test_a_wrong_address_or_namespace_is_named():
    given = plan(call("job", "look", name="a"))
    with socket.socket() as deaf, pytest.raises(SetupError, match="Cannot connect to Temporal at 127"):
        deaf.bind(("127.0.0.1", 0))
        build(temporal={"target_host": f"127.0.0.1:{deaf.getsockname()[1]}"}).invoke(given)
    with pytest.raises(SetupError, match="elsewhere is not found"):
        build(temporal={"namespace": "elsewhere"}).invoke(given)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["app"], "MODULE:AGENT"),
        (["tests.support.temporal_agent:agnt"], "Cannot load"),
        (["tests.support.temporal_agent:TOOLS"], "executor=TemporalExecutor"),
        (["tests.support.temporal_agent:agent_with_storage", "--queue", "havy"], "'heavy'"),
    ],
)
def test_the_command_names_a_mistake(arguments, message, monkeypatch):
    monkeypatch.setattr(sys, "path", list(sys.path))

    result = CliRunner().invoke(app, ["worker", *arguments])

    assert result.exit_code == 2
    assert message in result.output


def test_a_missing_extra_is_named(monkeypatch):
    monkeypatch.setitem(sys.modules, "temporalio", None)
    monkeypatch.delitem(sys.modules, "planner_agent.temporal")

    assert "the `temporal` extra" in CliRunner().invoke(app, ["worker", "app:agent"]).output
