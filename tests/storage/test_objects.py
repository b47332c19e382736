"""Whatever a tool returns reaches its dependants as it is, also after a resume in another process."""

import dataclasses
import datetime as dt
import enum
import subprocess
import sys
import threading
from collections import deque
from decimal import Decimal
from pathlib import Path, PurePosixPath
from typing import Any, NamedTuple
from zoneinfo import ZoneInfo

import numpy as np
import pandas as pd
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from langchain_core.documents import Document
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.checkpoint.serde.jsonplus import JsonPlusSerializer
from langgraph.checkpoint.sqlite import SqliteSaver
from pydantic import BaseModel, Field, RootModel

from planner_agent import Limits, Plan, Ref, Subtask, create_planner_agent, read_only, with_planner_types
from planner_agent.storage.codec import digest
from planner_agent.testing import ScriptedModel
from tests.support.paths import ROOT
from tests.support.plans import APPROVE

SEOUL = ZoneInfo("Asia/Seoul")


@dataclasses.dataclass(frozen=True, slots=True)
class Point:
    x: Any
    y: Any = 0


class Order(BaseModel):
    item: Any
    count: int = Field(1000, alias="n")


class Numbers(RootModel[list[int]]):
    pass


class Pair(NamedTuple):
    left: Any
    right: Any


class Colour(enum.StrEnum):
    RED = "red"


def frame():
    days = pd.date_range("2026-03-01", periods=3)
    columns = {
        "int": np.array([1, 2, 3], "int8"),
        "float": [0.1, np.nan, np.inf],
        "bool": [True, False, True],
        "text": ["서울", None, ""],
        "mixed": [1, "a", Decimal("0.10")],
        "nullable": pd.array([1, None, 2**60], "Int64"),
        "maybe": pd.array([True, None, False], "boolean"),
        "string": pd.array(["a", None, "c"], "string"),
        "category": pd.Categorical(["b", None, "a"], ["b", "a"], ordered=True),
        "day": days,
        "zoned": days.tz_localize(SEOUL),
        "offset": days.tz_localize(dt.timezone(dt.timedelta(hours=5, minutes=30))),
        "span": pd.to_timedelta([1, None, 3], "s"),
        "month": days.to_period("M"),
        "bin": pd.cut([1, 5, 9], 2),
        "interval": pd.interval_range(0, 3),
        "complex": [1j, 2, 3],
    }
    return pd.DataFrame(columns).set_axis(pd.MultiIndex.from_tuples([("a", 1), ("a", 2), ("b", 1)]))


def objects():
    return {
        "dict": {"a": (1, 2), 3: {4}, "$planner": None},
        "dataclass": Point(1, [Point(2)]),
        "pydantic": Order(item=Pair(Colour.RED, b"x"), n=2),
        "root": Numbers([1]),
        "document": Document("text", metadata={"at": dt.datetime(2026, 1, 1, tzinfo=SEOUL)}),
        "bytes": bytes(range(256)),
        "none": None,
        "text": "NUL \0 and half a pair \ud83d",
        "path": Path("a/b"),
        "frame": frame(),
        "empty frame": frame().iloc[:0],
        "pivot": frame()[["int", "float"]].unstack(),
        "series": pd.Series([1.5, 2], pd.date_range("2026-01-01", periods=2, tz="UTC"), name=("a", 1)),
        "moment": pd.Timestamp("2026-01-01 09:00", tz=SEOUL),
        "array": np.arange(6, dtype="float32").reshape(2, 3).T,
        "no array": np.zeros((0, 2)),
        "records": np.array([(1, True)], [("n", "i1"), ("ok", "?")]),
        "scalar": np.int64(3),
    }


def assert_same(found, expected):
    assert type(found) is type(expected)
    if isinstance(expected, pd.DataFrame):
        pd.testing.assert_frame_equal(found, expected, check_exact=True)
    elif isinstance(expected, pd.Series):
        pd.testing.assert_series_equal(found, expected, check_exact=True)
    else:
        assert repr(found) == repr(expected)


def courier(things, received, **options):
    """An agent, and a plan in which each thing is made and then, after `gate`, handed on."""

    @read_only
    def make(name: str):
        """Make a thing."""
        return things[name]

    def gate() -> str:
        """A place to pause."""
        return "open"

    @read_only
    def take(name: str, thing: Any) -> str:
        """Take a thing."""
        received[name] = thing
        return "taken"

    subtasks = [Subtask(id="gate", task="Wait", tool="gate", args={}, depends_on=list(things))]
    for name in things:
        args = {"name": name, "thing": Ref(name)}
        subtasks.append(Subtask(id=name, task="Make", tool="make", args={"name": name}))
        subtasks.append(Subtask(id=f"take {name}", task="Take", tool="take", args=args, depends_on=["gate"]))
    return create_planner_agent(None, [make, gate, take], **options), {"plan": Plan(subtasks=subtasks)}


def unsaveable():
    loop = []
    loop.append(loop)
    deep = []
    for _ in range(300):
        deep = [deep]
    return {"lock": threading.Lock(), "loop": loop, "deep": deep}


@pytest.mark.parametrize("checkpointer", [None, InMemorySaver])
def test_a_dependant_gets_the_object_itself(run, thread, checkpointer):
    things, received = objects() | unsaveable(), {}
    agent, input = courier(things, received, checkpointer=checkpointer and checkpointer())

    result = run(agent, input, thread)

    assert result["status"] == "done", result["reason"]
    assert [name for name in things if received[name] is not things[name]] == []


def test_a_model_is_shown_each_object_as_text(run):
    things = objects() | unsaveable()
    made = [Subtask(id=name, task="Make", worker="maker") for name in things]
    model = ScriptedModel()
    agent = create_planner_agent(model, workers={"maker": lambda context: things[context.subtask.id]})

    result = run(agent, {"plan": Plan(subtasks=[*made, Subtask(id="z", task="Read", depends_on=list(things))])})

    assert result["status"] == "done", result["reason"]
    for words in ("Table of 3 rows", "256 bytes", '"x": 1', '"item"'):
        assert words in model.calls[0].prompt


def resume_here(database):
    received = {}
    with SqliteSaver.from_conn_string(database) as saver:
        agent, _ = courier(dict.fromkeys(objects()), received, checkpointer=saver, interrupt_on={"gate": True})
        result = agent.invoke(APPROVE, {"configurable": {"thread_id": "one"}})
    for name, thing in objects().items():
        assert_same(received[name], thing)
        assert_same(result["results"][name].output, thing)


def test_objects_survive_a_resume_in_a_new_process_under_strict_msgpack(tmp_path, thread, monkeypatch):
    database = str(tmp_path / "runs.db")
    with SqliteSaver.from_conn_string(database) as saver:
        agent, input = courier(objects(), {}, checkpointer=saver, interrupt_on={"gate": True})
        assert agent.invoke(input, thread)["__interrupt__"]
    monkeypatch.setenv("LANGGRAPH_STRICT_MSGPACK", "true")

    code = f"from {__name__} import resume_here; resume_here({database!r})"
    ran = subprocess.run([sys.executable, "-c", code], cwd=ROOT, capture_output=True, text=True)

    assert (ran.returncode, ran.stderr) == (0, "")


@pytest.mark.parametrize("name", unsaveable())
def test_after_a_resume_no_tool_is_given_a_stand_in_for_an_object_that_was_lost(run, thread, name):
    received = {}
    options = {"checkpointer": InMemorySaver(), "interrupt_on": {"gate": True}}
    agent, input = courier({name: unsaveable()[name]}, received, **options)
    run(agent, input, thread)

    result = run(agent, APPROVE, thread)

    assert not received
    assert "could not be saved" in result["results"][f"take {name}"].error


@pytest.mark.parametrize("effects", [False, True])
@pytest.mark.parametrize("checkpointer", [None, InMemorySaver])
def test_a_hung_tool_meets_its_deadline(run, thread, checkpointer, effects):
    over = threading.Event()

    def hang() -> str:
        """Never return."""
        over.wait()
        return "late"

    tool, limits = hang if effects else read_only(hang), Limits(tool_timeout=0.05)
    agent = create_planner_agent(None, [tool], limits=limits, checkpointer=checkpointer and checkpointer())

    result = run(agent, {"plan": Plan(subtasks=[Subtask(id="a", task="Hang", tool="hang", args={})])}, thread)

    over.set()
    assert "tool_timeout" in result["results"]["a"].error
    assert [doubt.call.name for doubt in result["in_doubt"]] == ["hang"] * effects


def test_a_fan_out_over_objects_finds_its_finished_children_after_a_resume(run, thread):
    done = []

    def visit(place: Any) -> str:
        """Visit."""
        done.append(place)
        return "visited"

    def leave() -> str:
        """Leave."""
        return "left"

    places = [(1, 2), dt.datetime(2026, 1, 1, tzinfo=SEOUL), bytearray(b"x"), Order(item=1, n=1000), frame()]
    visits = Subtask(id="v", task="Visit", tool="visit", args={"place": Ref("item")}, for_each="places")
    plan = Plan(subtasks=[visits, Subtask(id="l", task="Leave", tool="leave", args={}, depends_on=["v"])])
    agent = create_planner_agent(None, [visit, leave], checkpointer=InMemorySaver(), interrupt_on={"leave": True})
    run(agent, {"plan": plan, "inputs": {"places": places}}, thread)

    assert run(agent, APPROVE, thread)["status"] == "done"
    assert len(done) == len(places)


TEXT = st.text(st.characters(exclude_categories=()), max_size=4) | st.sampled_from(["$planner", "v", "가" * 300])
ZONES = st.sampled_from([None, dt.UTC, SEOUL, dt.timezone(dt.timedelta(minutes=-90))])
ATOMS = st.one_of(
    TEXT,
    st.none(),
    st.booleans(),
    st.integers() | st.sampled_from([2**63, -(2**63), 10**30]),
    st.floats(),
    st.complex_numbers(),
    st.decimals(allow_nan=False),
    st.fractions(),
    st.binary(max_size=4),
    st.uuids(),
    st.dates(),
    st.timedeltas(),
    st.datetimes(timezones=ZONES),
    st.times(timezones=ZONES),
    st.sampled_from([Colour.RED, PurePosixPath("a/b"), range(1, 9, 2)]),
)
VALUES = st.recursive(
    ATOMS | st.sets(ATOMS, max_size=1) | st.frozensets(ATOMS, max_size=1),
    lambda inner: st.one_of(
        st.lists(inner, max_size=9),
        st.lists(inner, max_size=3).map(tuple),
        st.lists(inner, max_size=3).map(deque),
        st.dictionaries(TEXT | ATOMS, inner, max_size=9),
        inner.map(lambda value: [value, Point(value, value)]),
        st.builds(Pair, inner, inner),
        st.builds(Order, item=inner),
    ),
    max_leaves=15,
)


@settings(max_examples=200, derandomize=True, deadline=None, database=None, suppress_health_check=list(HealthCheck))
@given(VALUES)
def test_any_value_comes_back_equal_and_under_the_same_name(value):
    serde = with_planner_types(InMemorySaver(serde=JsonPlusSerializer(allowed_msgpack_modules=None))).serde

    back = serde.loads_typed(serde.dumps_typed(value))

    assert repr(back) == repr(value)
    assert digest(back) == digest(value)
