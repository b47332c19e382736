"""Writes the Temporal files of a folder in `tests/stored/`, from a run with a scripted model on a real server."""

import asyncio
import json
import os
from base64 import b64encode
from tempfile import TemporaryDirectory

from langgraph.checkpoint.sqlite import SqliteSaver
from temporalio.client import Client

from planner_agent import Limits, Plan, Subtask, SubtaskResult
from planner_agent.facts import Finished
from planner_agent.storage.records import Saved
from planner_agent.temporal import messages as m
from planner_agent.temporal.wire import decode, encode
from tests.support.stored_runs import APPROVE, THREAD, connect, dump
from tests.support.temporal_agent import build, errand, note
from tests.support.temporal_cluster import Workers, temporal_server, wait_for

PLAN = Plan(
    goal="Run errands",
    subtasks=[
        Subtask(id="find", task="Find it", tool="look", args={"name": "shop"}),
        errand("job", "send a after go; pay b after go", depends_on=["find"]),
    ],
)
# That run has no cause to send these. `Cancelled` and `Closed` are never sent: a reader makes them.
RARE = {
    "alarmed": m.Alarmed(),
    "withdrawn": m.Withdrawn("ask"),
    "attached": m.Attached("coordinator"),
    "own_chunk": m.Streamed({"progress": 50}, False),
    "unknown_outcome": m.Outcome(("attempt", 0, 0, 0), None),
    "parked": m.Reply("ask", parked=True),
    "over_budget": m.Reply("ask", over_budget="The limit was reached."),
    "fault": m.Ended(Finished("attempt", SubtaskResult(id="job", status="pending"), mendable=False), "Set the key."),
}


async def logs(address):
    """For each of the job's workflows, its order and then its signals, as the server keeps them."""
    client = await Client.connect(address)
    ids = sorted([found.id async for found in client.list_workflows("WorkflowId STARTS_WITH 'job-'")])
    return [await entries(client.get_workflow_handle(id)) for id in ids]


async def entries(handle):
    payloads = []
    async for event in handle.fetch_history_events():
        payloads += event.workflow_execution_started_event_attributes.input.payloads[:1]
        payloads += event.workflow_execution_signaled_event_attributes.input.payloads
    return [payload.data for payload in payloads]


def first(log, kind, fits=lambda message: True):
    return next(entry for entry in log if isinstance(message := decode(entry), kind) and fits(message))


def chosen(before, after):
    """One entry of each kind, from the logs before and after the approval."""
    asked = first(before, m.AskEffect)
    return {
        "order": before[0],
        "began": first(before, m.Began),
        "saved_checkpoint": first(before, Saved, lambda saved: saved.checkpoints),
        "saved_writes": first(before, Saved, lambda saved: saved.writes),
        "ask_budget": first(before, m.AskBudget),
        "budget_granted": first(before, m.Reply),
        "spent": first(before, m.Spent),
        "ask_effect": asked,
        "effect_granted": first(before, m.Reply, lambda reply: reply.id == decode(asked).id),
        "event": first(before, m.Streamed, lambda streamed: streamed.chunk["type"] == "tool_ended"),
        "outcome": first(before, m.Outcome),
        "waiting": first(before, m.Ended),
        "next_order": after[0],
        "done": first(after, m.Ended),
    }


def write_temporal(folder):
    database = connect()
    with temporal_server() as address, TemporaryDirectory() as notes:
        os.environ.update(TEST_TEMPORAL=address, TEST_FOLDER=notes)
        note("go")
        with Workers("tests.support.temporal_agent:agent") as workers:
            workers.start()
            agent = build(checkpointer=SqliteSaver(database), limits=Limits(max_tokens=100_000))
            agent.invoke({"plan": PLAN}, THREAD)
            dump(database, folder / "temporal.sql")
            agent.invoke(APPROVE, THREAD)
        wait_for(lambda: len(asyncio.run(logs(address))) == 2)
        sent = chosen(*asyncio.run(logs(address)))
    sent |= {name: encode(message) for name, message in RARE.items()}
    texts = {name: b64encode(entry).decode() for name, entry in sent.items()}
    (folder / "temporal_log.json").write_text(json.dumps(texts, indent=1), encoding="utf-8")
