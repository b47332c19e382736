"""What earlier releases wrote must keep opening. Never rewrite a folder in `stored/`; add one.

`python -m tests.storage.test_stored NAME` writes one with the code as it is. Its runs use a scripted model.
"""

import sqlite3
import sys

import pandas as pd
import pytest
from langgraph.checkpoint.sqlite import SqliteSaver
from langgraph.store.sqlite import SqliteStore
from langgraph.types import Command

from planner_agent import (
    Contradiction,
    Memory,
    Patch,
    Plan,
    Ref,
    Subtask,
    Text,
    create_planner_agent,
    load_run,
    read_only,
    save_run,
    show,
)
from planner_agent.testing import ScriptedModel
from tests.support.paths import ROOT

STORED = ROOT / "tests" / "stored"
THREAD = {"configurable": {"thread_id": "stored"}}
APPROVE = Command(resume={"decisions": [{"type": "approve"}]})
PLAN = Plan(
    goal="주말 나들이",
    subtasks=[
        Subtask(id="sky", task="Check the sky", assumes="It is dry"),
        Subtask(id="park", task="Find a park", depends_on=["sky"]),
        Subtask(id="fares", task="Price it", tool="fares", args={"to": Text("to ", Ref("item"))}, for_each=["a", "b"]),
        Subtask(id="book", task="Book it", depends_on=["park"], output_schema={"type": "object"}),
        Subtask(id="sum", task="Add up", tool="total", args={"table": Ref("fares", 1)}, depends_on=["book"]),
    ],
)


def outing(database, calls):
    @read_only
    def fares(to: str) -> pd.DataFrame:
        calls.append("fares")
        return pd.DataFrame({"won": [1500, 2500]})

    @read_only
    def total(table: pd.DataFrame) -> int:
        return int(table.won.sum())

    def hold():
        calls.append("hold")

    def pay():
        calls.append("pay")

    model = ScriptedModel(
        plan=PLAN,
        subtasks={"sky": [Contradiction("비")], "book": [("hold", {}), ("pay", {}), {"booked": True}]},
        patches=[Patch(add=[Subtask(id="park", task="Find a museum", depends_on=["sky"])])],
    )
    tools = [fares, total, hold, pay]
    return create_planner_agent(model, tools, interrupt_on={"pay": True}, checkpointer=SqliteSaver(database))


def connect(dump=None):
    database = sqlite3.connect(":memory:", check_same_thread=False, isolation_level=None)
    database.executescript(dump.read_text(encoding="utf-8") if dump else "")
    return database


def write(folder):
    folder.mkdir()
    runs, memories = connect(), connect()
    agent, store = outing(runs, []), SqliteStore(memories)
    store.setup()
    Memory(store).add("ann", "채식주의자예요")
    agent.invoke({"goal": PLAN.goal}, THREAD)
    for name, database in {"paused.sql": runs, "memory.sql": memories}.items():
        (folder / name).write_text("\n".join(database.iterdump()), encoding="utf-8")
    save_run(agent.invoke(APPROVE, THREAD), folder / "run.json")
    (folder / "plan.json").write_text(PLAN.model_dump_json(indent=1), encoding="utf-8")


@pytest.fixture(params=sorted(STORED.iterdir()), ids=lambda folder: folder.name)
def folder(request):
    return request.param


def test_a_plan(folder):
    assert Plan.model_validate_json((folder / "plan.json").read_bytes()) == PLAN


def test_a_saved_run(folder):
    run = load_run(folder / "run.json")

    assert (run["status"], run["results"]["sum"].output, run["revisions"][0].observation) == ("done", 4000, "비")
    assert "Find a museum" in show(run).to_svg()


def test_a_memory_store(folder):
    assert list(Memory(SqliteStore(connect(folder / "memory.sql"))).list("ann").values()) == ["채식주의자예요"]


def test_a_paused_run_finishes_and_repeats_nothing(folder):
    calls = []

    result = outing(connect(folder / "paused.sql"), calls).invoke(APPROVE, THREAD)

    assert (result["status"], result["results"]["sum"].output, calls) == ("done", 4000, ["pay"])
    assert result["results"]["book"].output == {"booked": True}
    assert result["usage"].by_role["planner"].calls == 1


if __name__ == "__main__":
    write(STORED / sys.argv[1])
