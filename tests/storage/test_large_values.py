"""Large values are stored apart from the checkpoints and records that hold them, and come back whole."""

import asyncio
from contextlib import asynccontextmanager
from dataclasses import dataclass
from datetime import UTC, date, datetime, timedelta
from decimal import Decimal
from http import HTTPStatus
from itertools import count
from secrets import token_hex
from typing import Annotated
from uuid import UUID, uuid4
from zoneinfo import ZoneInfo

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from langgraph.channels import DeltaChannel
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.checkpoint.serde.jsonplus import JsonPlusSerializer
from langgraph.checkpoint.sqlite import SqliteSaver
from langgraph.checkpoint.sqlite.aio import AsyncSqliteSaver
from langgraph.graph import START, StateGraph
from pydantic import BaseModel, Field
from typing_extensions import TypedDict

from benchmarks.storage import DeltaState
from planner_agent import Plan, Ref, SetupError, Subtask, create_planner_agent, read_only, with_planner_types
from planner_agent.storage.codec import digest, pack, unpack
from planner_agent.storage.pieces import Cutter, Pieces
from planner_agent.testing import ScriptedModel
from tests.storage.test_objects import VALUES
from tests.storage.test_odd_values import strict_saver
from tests.support.plans import APPROVE

PAGE, NOTE = token_hex(50_000), token_hex(3000)
ROWS = [{"id": n, "name": f"row {n}"} for n in range(500)]


def call(id, tool, after=(), **args):
    return Subtask(id=id, task=f"Do {id}", tool=tool, args=args, depends_on=list(after))


INPUT = {
    "plan": Plan(subtasks=[call("got", "fetch"), call("sent", "send", data=Ref("got"), note=Ref("note"))]),
    "inputs": {"note": NOTE},
}


def build(saver, sent):
    @read_only
    def fetch() -> dict:
        """Fetch."""
        return {"page": PAGE, "rows": ROWS}

    def send(data: dict, note: str) -> str:
        """Send."""
        sent.append((data, note))
        return "sent"

    return create_planner_agent(None, [fetch, send], interrupt_on={"send": True}, checkpointer=saver)


SENT = ({"page": PAGE, "rows": ROWS}, NOTE)


@pytest.fixture(params=["memory", "SQLite", "Postgres"])
def database(request, tmp_path):
    """A sync checkpointer under strict msgpack, and a way to open an async one on the same data."""
    strict = JsonPlusSerializer(allowed_msgpack_modules=None)
    if request.param == "memory":
        saver = InMemorySaver(serde=strict)

        @asynccontextmanager
        async def same():
            yield saver

        yield saver, same
        return
    kind, async_kind, address = SqliteSaver, AsyncSqliteSaver, str(tmp_path / "runs.db")
    if request.param == "Postgres":
        address = request.getfixturevalue("postgres")
        kind = pytest.importorskip("langgraph.checkpoint.postgres").PostgresSaver
        async_kind = pytest.importorskip("langgraph.checkpoint.postgres.aio").AsyncPostgresSaver
    with kind.from_conn_string(address) as saver:
        saver.setup()
        saver.serde = strict
        yield saver, lambda: async_kind.from_conn_string(address)
        saver.delete_thread("one")


def test_state_history_updates_and_forks_have_whole_values(database, thread):
    saver, sent = database[0], []
    agent = build(saver, sent)
    paused = agent.invoke(INPUT, thread)

    state = agent.get_state(thread)
    assert state.interrupts[0].value["action_requests"][0]["args"]["note"] == NOTE
    assert all(state.values[key] == paused[key] for key in ("plan", "inputs", "results", "events"))
    assert (agent.invoke(APPROVE, thread)["status"], sent) == ("done", [SENT])

    history = list(agent.get_state_history(thread))
    assert [each.values["inputs"] for each in history[:-1]] == [{"note": NOTE}] * (len(history) - 1)
    assert "Shelved" not in repr(history)
    fork = agent.update_state(history[1].config, {"inputs": {"note": PAGE}})
    forked = agent.invoke(None, fork)
    assert (forked["inputs"], forked["results"]["got"].output, sent) == ({"note": PAGE}, SENT[0], [SENT])


def test_an_async_agent_takes_over_from_a_sync_one_and_back(database, thread):
    (saver, open_async), sent = database, []

    async def go_on():
        async with open_async() as other:
            agent = build(other, sent)
            await agent.ainvoke(APPROVE, thread)
            await agent.ainvoke(INPUT, thread)
            return [state async for state in agent.aget_state_history(thread)]

    build(saver, sent).invoke(INPUT, thread)
    history = asyncio.run(go_on())
    build(saver, sent).invoke(APPROVE, thread)

    assert (history[0].values["results"]["got"].output, sent) == (SENT[0], [SENT, SENT])
    assert "Shelved" not in repr(history)


def test_deleting_a_thread_removes_its_values_and_it_can_be_used_again(database, thread):
    saver, sent = database[0], []
    agent = build(with_planner_types(saver), sent)  # a view that outlives the thread
    agent.invoke(INPUT, thread)

    saver.delete_thread("one")
    assert not list(saver.list(thread))

    agent.invoke(INPUT, thread)
    assert (agent.invoke(APPROVE, thread)["status"], sent) == ("done", [SENT])


def test_any_reader_finds_the_messages_and_the_answer(database, thread):
    saver = database[0]
    agent = build(saver, [])
    agent.invoke({**INPUT, "messages": [("user", NOTE)]}, thread)
    result = agent.invoke(APPROVE, thread)

    values = saver.get(thread)["channel_values"]

    assert (values["messages"], values["answer"]) == (result["messages"], result["answer"])
    assert list(with_planner_types(saver).list(thread))


def test_a_run_resumes_after_its_thread_is_pruned(postgres):
    from langgraph.checkpoint.postgres import PostgresSaver

    sent, name = [], token_hex()
    with PostgresSaver.from_conn_string(postgres) as saver:
        saver.setup()
        build(saver, sent).invoke(INPUT, {"configurable": {"thread_id": name}})
        saver.prune([name])
        build(saver, sent).invoke(APPROVE, {"configurable": {"thread_id": name}})

    assert sent == [SENT]


def test_a_missing_value_is_a_clear_error(run, thread):
    saver, sent = InMemorySaver(), []
    agent = build(saver, sent)
    run(agent, INPUT, thread)

    for address in [address for address in saver.writes if address[1].startswith("values:")]:
        lost = saver.writes.pop(address)
        with pytest.raises(SetupError, match="no longer has"):
            run(agent, APPROVE, thread)
        saver.writes[address] = lost

    assert (run(agent, APPROVE, thread)["status"], sent) == ("done", [SENT])


class Dying(InMemorySaver):
    """Takes so many writes and then no more, as if the process had been killed."""

    def __init__(self, writes):
        super().__init__()
        self.left = [writes]

    def spend(self):
        self.left[0] -= 1
        if self.left[0] < 0:
            raise OSError("killed")

    def put(self, *args, **kwargs):
        self.spend()
        return super().put(*args, **kwargs)

    def put_writes(self, *args, **kwargs):
        self.spend()
        super().put_writes(*args, **kwargs)


def test_a_crash_at_any_write_leaves_no_dangling_reference(run, thread):
    for writes in count():
        saver, sent = Dying(writes), []
        agent = build(saver, sent)
        try:
            run(agent, INPUT, thread)
            run(agent, APPROVE, thread)
            break
        except OSError:
            saver.left[0] = 1000

        if list(agent.get_state_history(thread)):
            result = run(agent, None, thread)
            if "__interrupt__" in result:
                result = run(agent, APPROVE, thread)
            assert sent == [SENT] or (sent == [] and result["in_doubt"])

    assert writes > 20


def test_an_object_that_changes_between_saves_is_saved_as_it_then_is(run, thread):
    rows = list(ROWS)

    def grow() -> list:
        """Add a row."""
        rows.append({"id": len(rows)})
        return rows

    def sign() -> str:
        """Sign."""
        return "signed"

    plan = Plan(subtasks=[call("a", "grow"), call("b", "grow", ["a"]), call("c", "sign", ["b"])])
    agent = create_planner_agent(None, [grow, sign], interrupt_on={"sign": True}, checkpointer=InMemorySaver())

    run(agent, {"plan": plan}, thread)
    assert len(agent.get_state(thread).values["results"]["b"].output) == 502
    results = run(agent, APPROVE, thread)["results"]

    assert (len(results["a"].output), len(results["b"].output)) == (501, 502)


def test_sqlite_saves_an_input_that_a_tool_has_changed(thread):
    rows = list(ROWS)

    def grow() -> None:
        """Add a row."""
        rows.append("new")

    with SqliteSaver.from_conn_string(":memory:") as saver:
        agent = create_planner_agent(None, [grow], checkpointer=saver)
        agent.invoke({"plan": Plan(subtasks=[call("a", "grow")]), "inputs": {"rows": rows}}, thread)

        assert agent.get_state(thread).values["inputs"]["rows"][-1] == "new"


def test_one_object_stays_one_and_equal_objects_stay_apart(thread):
    agent = build(InMemorySaver(), [])
    agent.invoke({**INPUT, "inputs": {"note": NOTE, "a": ROWS, "same": ROWS, "equal": list(ROWS)}}, thread)

    inputs = agent.get_state(thread).values["inputs"]

    assert inputs["a"] is inputs["same"]
    assert inputs["a"] == inputs["equal"]
    assert inputs["a"] is not inputs["equal"]


def test_odd_cells_in_a_long_table_come_back_exactly(run, thread):
    cells = [(1, 2), {1: "a"}, 2**64, "half \ud83d", {"\ud83d": 1}, {"$planner": "int", "v": "0x1"}, bytearray(b"a")]
    cells += [HTTPStatus.OK, PAGE, datetime(2027, 1, 2, fold=1), datetime(2027, 1, 2, tzinfo=ZoneInfo("Asia/Seoul"))]
    usual = [None, date(2027, 1, 2), datetime(2027, 1, 2, 3), datetime.now(UTC), timedelta(1), Decimal("1.50"), uuid4()]
    rows = [{"id": n, "about": {"tags": ["plain", usual[n % 7]]}} for n in range(2000)]
    for n, cell in enumerate(cells):
        rows[150 * n + 7]["about"]["tags"].append(cell)
    tables = {"rows": rows, "by_id": {str(row["id"]): row for row in rows}}

    def fetch() -> dict:
        """Fetch."""
        return tables

    agent = create_planner_agent(None, [fetch], checkpointer=strict_saver())
    run(agent, {"plan": Plan(subtasks=[call("got", "fetch")])}, thread)

    assert repr(agent.get_state(thread).values["results"]["got"].output) == repr(tables)


class Order(BaseModel):
    id: int
    note: object = None


@dataclass
class Line:
    id: int
    note: object = None


@pytest.mark.parametrize("kind", [Order, Line])
def test_a_long_table_of_objects_comes_back_exactly(run, thread, kind):
    rows = [kind(id=n, note=date(2027, 1, 2) if n % 2 else None) for n in range(500)]
    rows[150].note, rows[250].note, rows[350] = (1, 2), Line(1), {"id": 350}

    def fetch() -> list:
        """Fetch."""
        return rows

    agent = create_planner_agent(None, [fetch], checkpointer=strict_saver())
    run(agent, {"plan": Plan(subtasks=[call("got", "fetch")])}, thread)

    assert agent.get_state(thread).values["results"]["got"].output == rows


class Sale(BaseModel):
    id: int
    cell: object = None
    currency: str = "EUR"


COLUMNS = {
    "dates": lambda n: date(2027, 1, 1) + timedelta(n) if n % 3 else None,
    "times": lambda n: datetime(2027, 1, 2, microsecond=n, tzinfo=UTC if n % 2 else None),
    "zoned times": lambda n: datetime(2027, 1, 2, n % 24, tzinfo=ZoneInfo("Asia/Seoul")),
    "decimals": lambda n: Decimal(n) / 100 if n else Decimal("1.50E+3"),
    "ids": lambda n: UUID(int=n),
    "mixed": lambda n: [date(2027, 1, 2), "2027-01-02", datetime(2027, 1, 2), HTTPStatus.OK][n % 4],
    "records": Line,
}


@pytest.mark.parametrize("cell", COLUMNS.values(), ids=COLUMNS)
@pytest.mark.parametrize("row", [dict, Sale, lambda id, cell: Line(id, cell)], ids=["dict", "model", "dataclass"])
def test_like_rows_come_back_exactly_whatever_their_columns_hold(thread, row, cell):
    rows = [row(id=n, cell=cell(n)) for n in range(150)]
    tables = {"rows": rows, "by_id": {str(n): each for n, each in enumerate(rows)}}
    agent = build(strict_saver(), [])

    agent.invoke({**INPUT, "inputs": {"note": NOTE, "tables": tables}}, thread)

    back = agent.get_state(thread).values["inputs"]["tables"]
    assert repr(back) == repr(tables)
    assert row is not Sale or back["rows"][1].model_fields_set == {"id", "cell"}


def test_rows_keep_their_own_order_of_keys_and_may_point_at_each_other(thread):
    rows = [{"a": n, "b": n} for n in range(150)] + [{"b": 1, "a": 2}]
    ring = [Line(n) for n in range(150)]
    for line in ring:
        line.note = line
    agent = build(InMemorySaver(), [])

    agent.invoke({**INPUT, "inputs": {"note": NOTE, "rows": rows, "ring": ring}}, thread)

    back = agent.get_state(thread).values["inputs"]
    assert (repr(back["rows"]), [line.id for line in back["ring"]]) == (repr(rows), list(range(150)))


class Crossed(BaseModel):
    a: int = Field(0, alias="b")
    b: int = Field(0, alias="a")


def test_a_field_whose_alias_is_anothers_name_keeps_its_value(thread):
    rows = [Crossed(a=1, b=2), Crossed(a=1)]
    agent = build(InMemorySaver(), [])

    agent.invoke({**INPUT, "inputs": {"note": NOTE, "rows": rows}}, thread)

    assert [dict(row) for row in agent.get_state(thread).values["inputs"]["rows"]] == list(map(dict, rows))


def test_rows_that_share_their_parts_are_not_stored_for_each(run, thread):
    ladder = [NOTE]
    for _ in range(40):
        ladder = [ladder, ladder]
    saver = InMemorySaver()
    agent = build(saver, [])

    run(agent, {**INPUT, "inputs": {"note": NOTE, "pages": [{"page": PAGE} for _ in range(200)]}}, thread)
    cutter = Cutter(1024)
    cutter.pack([ladder] * 200)

    assert sum(len(write[2][1]) for writes in saver.writes.values() for write in writes.values()) < 3 * len(PAGE)
    assert sum(map(len, cutter.pieces.values())) < len(PAGE)


def test_another_graph_with_a_key_of_the_same_name_is_left_alone(thread):
    class State(TypedDict):
        results: Annotated[list, DeltaChannel(lambda old, writes: [*old, *(x for write in writes for x in write)])]

    builder = StateGraph(State).add_node("add", lambda state: {"results": [NOTE]}).add_edge(START, "add")
    graph = builder.compile(with_planner_types(InMemorySaver()))

    graph.invoke({"results": []}, thread)

    assert graph.invoke({"results": []}, thread)["results"] == [NOTE, NOTE]


def test_a_thread_can_go_on_with_its_messages_in_a_delta_channel(database, thread):
    saver, open_async = database

    def agent(saver, **options):
        return create_planner_agent(ScriptedModel(answer="Yes."), [], checkpointer=saver, **options)

    async def third_turn():
        async with open_async() as other:
            return await agent(other, state_schema=DeltaState).ainvoke({"goal": "Three?"}, thread)

    agent(saver).invoke({"goal": "One?"}, thread)
    agent(saver, state_schema=DeltaState).invoke({"messages": [("user", "Two?")]}, thread)
    messages = asyncio.run(third_turn())["messages"]

    assert [message.text for message in messages] == ["One?", "Yes.", "Two?", "Yes.", "Three?", "Yes."]
    assert agent(saver, state_schema=DeltaState).get_state(thread).values["messages"] == messages
    assert "messages" not in saver.get(thread)["channel_values"]


def test_a_servers_checkpointer_keeps_the_state_whole(thread):
    saver = type("Saver", (InMemorySaver,), {"__module__": "langgraph_runtime_inmem.checkpoint"})()

    build(saver, []).invoke(INPUT, thread)

    assert saver.get(thread)["channel_values"]["inputs"] == {"note": NOTE}


@settings(max_examples=100, derandomize=True, deadline=None, database=None, suppress_health_check=list(HealthCheck))
@given(st.lists(VALUES, max_size=5), st.integers(1, 200))
def test_any_value_comes_back_from_its_pieces(values, smallest):
    table = [*values, *range(2000), *values]
    cutter = Cutter(smallest, table)

    name = cutter.add(cutter.pack(table))

    assert repr(Pieces(cutter.pieces, JsonPlusSerializer(allowed_msgpack_modules=None)).join(name)) == repr(table)


def test_a_table_that_was_stored_as_columns_opens():
    due = {"$planner": "texts", "kind": "date", "v": ["2027-01-02", None]}
    stored = {"$planner": "columns", "class": "gone:Order", "v": {"id": [1, 2], "due": due}, "keys": ["a", "b"]}

    assert unpack(stored) == {"a": {"id": 1, "due": date(2027, 1, 2)}, "b": {"id": 2, "due": None}}


@pytest.mark.parametrize("count", [5, 150])
def test_rows_that_contain_themselves_keep_their_name_over_a_save(count):
    rows = [Line(n) for n in range(count)]
    for row in rows:
        row.note = {"of": row}

    assert digest(unpack(pack(rows))) == digest(rows)
