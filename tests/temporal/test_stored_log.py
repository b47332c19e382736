"""What earlier releases left on Temporal, and in a coordinator's database, must keep opening.

The run used a scripted model; its writer is `tests/support/stored_log.py`. Classes may move or be renamed, so
these tests name none of the log's.
"""

import json
from base64 import b64decode
from dataclasses import fields, is_dataclass
from operator import attrgetter

import pytest
from langgraph.checkpoint.sqlite import SqliteSaver

from planner_agent import Call, Limits, Step, SubtaskResult
from tests.support.stored_runs import APPROVAL, APPROVE, FOLDERS, THREAD, connect
from tests.support.temporal_cluster import Workers, available, temporal_server

pytest.importorskip("temporalio")

from planner_agent.temporal.wire import decode
from tests.support.temporal_agent import build, note, notes

pytestmark = pytest.mark.parametrize("folder", FOLDERS, ids=lambda folder: folder.name)

SEND = Call(name="send", args={"name": "a"}, effects=True)
SENT = Step(call=SEND, observation="sent a")
ORDER = {
    "thread": "stored",
    "input.goal": "Run errands",
    "input.id": "job",
    "input.subtask.depends_on": ["find"],
    "input.needs": {"find": SubtaskResult(id="find", status="done", output="saw shop")},
    "limits": [Limits(max_tokens=100_000)],
    "context": None,
    "may_cache": False,
}
# The entries, grouped by class, with the values that are the same in every run.
KINDS = [
    {"order": ORDER | {"saved": [], "answers": {}}, "next_order": ORDER},
    {"began": {}},
    {"alarmed": {}},
    {"saved_checkpoint": {"writes": {}}, "saved_writes": {"checkpoints": {}, "blobs": {}}},
    {"event": {"is_event": True}, "own_chunk": {"chunk": {"progress": 50}, "is_event": False}},
    {"ask_effect": {"call": SEND}},
    {"ask_budget": {"hold": 0, "model": "scripted", "output_tokens": 128, "may_wait": True}},
    {"withdrawn": {"id": "ask"}},
    {"outcome": {"record": SENT}, "unknown_outcome": {"key": ("attempt", 0, 0, 0), "record": None}},
    {"spent": {"hold": 0}},
    {
        "waiting": {"finished.result": SubtaskResult(id="job", status="waiting", steps=[SENT]), "fault": None},
        "done": {"finished.result.output": "sent a, sent b", "finished.questions": [], "finished.mendable": True},
        "fault": {"finished.key": "attempt", "finished.mendable": False, "fault": "Set the key."},
    },
    {"attached": {"id": "coordinator"}},
    {
        "budget_granted": {"value": True, "parked": False, "over_budget": None},
        "effect_granted": {"value": None, "parked": False, "over_budget": None},
        "parked": {"id": "ask", "parked": True, "over_budget": None},
        "over_budget": {"id": "ask", "parked": False, "over_budget": "The limit was reached."},
    },
]
EXPECTED = {name: values for kind in KINDS for name, values in kind.items()}


@pytest.fixture
def log(folder):
    entries = json.loads((folder / "temporal_log.json").read_bytes())
    return {name: decode(b64decode(entry)) for name, entry in entries.items()}


def assert_whole(value):
    """A class that cannot be found comes back as a dict, and a new field with no default is left unset."""
    assert is_dataclass(value), value
    assert [field.name for field in fields(value) if not hasattr(value, field.name)] == []


@pytest.mark.parametrize("name", EXPECTED)
def test_an_entry_decodes_with_its_values(log, name):
    assert_whole(log[name])
    assert {field: attrgetter(field)(log[name]) for field in EXPECTED[name]} == EXPECTED[name]


def test_each_kind_of_entry_has_one_class_of_its_own(log):
    assert log.keys() == EXPECTED.keys()
    assert [len({type(log[name]) for name in kind}) for kind in KINDS] == [1] * len(KINDS)
    assert len(set(map(type, log.values()))) == len(KINDS)


def test_the_entries_of_one_subtask_still_fit_together(log):
    order, waiting = log["order"], log["waiting"].finished
    assert_whole(order.input)
    assert_whole(waiting)
    assert order.key == waiting.key == log["done"].finished.key
    assert log["ask_effect"].key == log["outcome"].key == (order.key, 0, 0, 0)
    assert (log["effect_granted"].id, log["budget_granted"].id) == (log["ask_effect"].id, log["ask_budget"].id)
    assert log["ask_budget"].input_tokens > 0
    calls, tokens, cost = log["spent"].amount
    assert (calls, tokens > 0, cost) == (1, True, 0)
    assert (log["event"].chunk["type"], log["event"].chunk["observation"]) == ("tool_ended", "sent a")


def test_the_next_order_has_the_answer_and_all_that_was_saved(log):
    order, [question] = log["next_order"], log["waiting"].finished.questions
    assert question.value["action_requests"][0]["args"] == {"name": "b"}
    assert (order.run, order.key, order.answers) == (log["order"].run, log["order"].key, {question.id: APPROVAL})
    assert order.saved[:2] == [log["saved_checkpoint"], log["saved_writes"]]
    journal = ("stored", f"journal:{order.run}.{order.key}")
    addresses = [*order.saved[0].checkpoints, *order.saved[0].blobs, *order.saved[1].writes]
    assert [address[:2] for address in addresses] == [journal] * 3


@pytest.mark.skipif(not available(), reason="Temporal's server is not installed")
@pytest.mark.timeout(240)
def test_a_run_paused_in_mid_subtask_finishes_on_another_server(folder, tmp_path, monkeypatch):
    monkeypatch.setenv("TEST_FOLDER", str(tmp_path))
    note("go")
    with temporal_server() as address, Workers("tests.support.temporal_agent:agent") as workers:
        monkeypatch.setenv("TEST_TEMPORAL", address)
        workers.start()

        result = build(checkpointer=SqliteSaver(connect(folder / "temporal.sql"))).invoke(APPROVE, THREAD)

    # The tools leave the notes `shop`, `a` and `b`, and the model leaves the others when it asks for a call.
    assert [len(notes(name)) for name in ("shop", "a.thinking", "a", "b.thinking", "b")] == [0, 0, 0, 0, 1]
    assert (result["status"], result["in_doubt"], result["usage"].by_subtask["job"].calls) == ("done", [], 3)
    assert [each.output for each in result["results"].values()] == ["saw shop", "sent a, sent b"]
