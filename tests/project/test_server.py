"""The ready-made graphs under `langgraph dev`, with the real client and a scripted model server."""

import json
import os
import shutil
import signal
import socket
import subprocess
import sys
import time
from contextlib import contextmanager, suppress
from datetime import date

import httpx
import pytest
from langgraph_sdk import get_sync_client

from planner_agent import Plan, Subtask
from tests.support.loopback import KEY, Loopback
from tests.support.paths import ROOT

PLAN = """figures = sales(region="north").by("analyst")
memo = task("Write the memo", figures).by("writer")
sent = send_memo(to="board", text=memo)
end"""

pytest.importorskip("langgraph_api")


@contextmanager
def server_in(folder, settings):
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    quiet = {"LANGGRAPH_CLI_NO_ANALYTICS": "1", "LANGSMITH_TRACING": "false", "LANGGRAPH_NO_VERSION_CHECK": "true"}
    command = [sys.executable, "-m", "langgraph_cli", "dev", "--no-browser", "--no-reload", "--port", str(port)]
    server = subprocess.Popen(command, cwd=folder, env=os.environ | quiet | settings, start_new_session=True)
    try:
        url = f"http://127.0.0.1:{port}"
        while server.poll() is None:
            with suppress(httpx.TransportError):
                if httpx.get(f"{url}/ok").is_success:
                    break
            time.sleep(0.2)
        yield get_sync_client(url=url, api_key=None)
    finally:
        os.killpg(server.pid, signal.SIGKILL)
        server.wait()


@pytest.fixture
def served(tmp_path):
    shutil.copytree(ROOT / "graphs", tmp_path / "graphs")  # the server keeps its state beside its config
    shutil.copy(ROOT / "langgraph.json", tmp_path)
    with Loopback(planner=PLAN, worker="North is up.", responder="Sent.") as model:
        chosen = {"PLANNER_AGENT_MODEL": "openai:mock", "OPENAI_BASE_URL": model.url, "OPENAI_API_KEY": KEY}
        with server_in(tmp_path, chosen | {"PLANNER_AGENT_DOCS": str(ROOT / "docs")}) as client:
            yield client, model


@pytest.fixture(scope="module")
def slow_server(tmp_path_factory):
    folder = tmp_path_factory.mktemp("server")
    shutil.copy(ROOT / "tests" / "support" / "served_graphs.py", folder)
    graphs = {name: f"./served_graphs.py:{name}" for name in ("alone", "nested", "wired", "trip")}
    (folder / "langgraph.json").write_text(json.dumps({"dependencies": ["."], "graphs": graphs}))
    with server_in(folder, {}) as client:
        yield client


@pytest.mark.timeout(240)
def test_the_sdk_streams_a_run_and_resumes_its_interrupt(served):
    client, model = served
    assistants = {each["graph_id"]: each["assistant_id"] for each in client.assistants.search()}
    assert assistants.keys() == {"outing", "research", "team", "workflow"}
    for id in assistants.values():
        assert "goal" in client.assistants.get_schemas(id)["input_schema"]["properties"]
    drawn = client.assistants.get_graph(assistants["team"], xray=True)
    assert {node["id"] for node in drawn["nodes"]} >= {"schedule:reason", "schedule:act", "schedule:observe", "replan"}
    assert list(client.assistants.get_subgraphs(assistants["team"])) == ["schedule"]
    thread = client.threads.create()["thread_id"]

    streamed = {"stream_mode": ["custom", "updates"], "stream_subgraphs": True}
    parts = list(client.runs.stream(thread, "team", input={"goal": "Tell the board"}, **streamed))
    inner = {node for part in parts if part.event.startswith("updates|schedule:") for node in part.data}
    assert inner == {"reason", "act", "observe"}
    assert [part.data for part in parts if part.event == "error"] == []
    assert "plan_ready" in [part.data["type"] for part in parts if part.event.startswith("custom")]
    state = client.threads.get_state(thread, subgraphs=True)
    assert state["values"]["results"]["sent"]["status"] == "waiting"
    assert state["interrupts"][0]["value"]["action_requests"][0]["args"]["text"] == "North is up."

    result = client.runs.wait(thread, "team", command={"resume": {"decisions": [{"type": "approve"}]}})

    assert (result["status"], result["answer"]) == ("done", "Sent.")
    assert [request.role for request in model.requests] == ["planner", "worker", "responder"]
    assert len(client.threads.get_history(thread)) > 2


@pytest.mark.timeout(240)
@pytest.mark.parametrize("graph", ["alone", "nested", "wired"])
def test_an_effect_waits_for_the_servers_checkpoint(slow_server, graph):
    thread = slow_server.threads.create()["thread_id"]

    result = slow_server.runs.wait(thread, graph, input={"goal": "Pay"})

    assert result["results"]["paid"]["output"] == "saved"


@pytest.mark.timeout(240)
def test_the_server_can_interrupt_one_run_with_the_next(slow_server):
    thread = slow_server.threads.create()["thread_id"]
    parts = slow_server.runs.stream(thread, "alone", input={"goal": "Pay"}, stream_mode="updates")
    next(part for part in parts if part.event == "updates")

    result = slow_server.runs.wait(thread, "alone", input={"goal": "Pay again"}, multitask_strategy="interrupt")

    assert result["goal"] == "Pay again"


@pytest.mark.timeout(240)
@pytest.mark.parametrize(
    ("input", "error", "words"),
    [
        ({"goal": " "}, "PlannerError", "Give a goal"),
        ({"plan": {"subtasks": [{"id": "a", "task": "A", "depends_on": ["a"]}]}}, "PlanError", "itself"),
    ],
)
def test_our_errors_reach_the_client(slow_server, input, error, words):
    (told,) = [part.data for part in slow_server.runs.stream(None, "alone", input=input) if part.event == "error"]

    assert told["error"] == error
    assert words in told["message"] and "internal error" not in told["message"]


@pytest.mark.timeout(240)
def test_a_client_that_reloads_gets_the_work_so_far(slow_server, tmp_path):
    # The server reads state with dates as text, and the scheduler knows its work by the date.
    hotel = Subtask(id="hotel", task="Book", tool="book", args={"day": date(2027, 5, 1)})
    slow = Subtask(id="slow", task="Wait", tool="wait", args={"file": str(tmp_path / "go")}, depends_on=["hotel"])
    plan = Plan(subtasks=[hotel, slow, hotel.model_copy(update={"id": "car", "depends_on": ["slow"]})])
    thread = slow_server.threads.create()["thread_id"]
    run = slow_server.runs.create(thread, "trip", input={"plan": plan.model_dump(mode="json")})

    deadline, statuses = time.monotonic() + 60, {}
    while statuses.get("slow") != "running" and time.monotonic() < deadline:
        time.sleep(0.1)
        state = slow_server.threads.get_state(thread)
        statuses = {id: result["status"] for id, result in state["values"].get("results", {}).items()}
    (tmp_path / "go").touch()

    assert statuses == {"hotel": "done", "slow": "running", "car": "pending"}
    assert (state["next"], state["values"]["status"]) == (["schedule"], None)
    assert state["values"]["results"]["hotel"]["output"] == "2027-05-01"
    assert [effect["outcome"] for effect in state["values"]["effects"]] == ["ok", "running"]
    assert slow_server.runs.join(thread, run["run_id"])["status"] == "done"
