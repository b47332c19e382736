"""A plan's values survive JSON."""

import json
from datetime import UTC, date, datetime
from decimal import Decimal
from pathlib import Path
from zoneinfo import ZoneInfo

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from planner_agent import Each, Plan, PlanError, Ref, Subtask, create_planner_agent, load_run, save_run
from planner_agent.testing import ScriptedModel

KEYS = st.one_of(
    st.sampled_from(["$ref", "$text", "$literal", "$each", "$items", "date", "expr", Path("a/b.csv"), None]),
    *(st.booleans(), st.integers(), st.floats(allow_nan=False), st.decimals(allow_nan=False), st.text(max_size=3)),
    *(st.dates(), st.times(), st.datetimes(timezones=st.none() | st.just(UTC)), st.timedeltas()),
    *(st.uuids(), st.binary(max_size=3)),
)
VALUES = st.recursive(
    KEYS | st.sets(KEYS, max_size=1) | st.frozensets(KEYS, max_size=1),
    lambda inner: st.lists(inner, max_size=3) | st.tuples(inner, inner) | st.dictionaries(KEYS, inner, max_size=2),
    max_leaves=6,
)


def through_json(**fields):
    plan = Plan(subtasks=[Subtask(id="a", task="a", **fields)])
    return Plan.model_validate_json(plan.model_dump_json())["a"]


@settings(max_examples=200, derandomize=True, deadline=None, database=None)
@given(VALUES)
def test_any_value_comes_back_as_it_was(value):
    back = through_json(tool="t", args={"x": value}, given={"x": value}, for_each=[value])
    zipped = through_json(for_each=Each([value]))

    for each in (back.args["x"], back.given["x"], back.for_each[0], zipped.for_each.sources[0][0]):
        assert each == value
        assert type(each) is type(value)


def test_a_time_zone_a_nan_and_a_ref_in_a_tuple_come_back():
    second_time = datetime(2026, 10, 25, 2, 30, fold=1, tzinfo=ZoneInfo("Europe/Oslo"))
    args = {"at": second_time, "n": float("nan"), "pair": (Ref("rows"), Decimal("1.10"))}

    assert repr(through_json(tool="t", args=args).args) == repr(args)


def test_a_plain_list_of_items_stays_a_list():
    assert json.loads(Subtask(id="a", task="a", for_each=[1, "x"]).model_dump_json())["for_each"] == [1, "x"]


@pytest.mark.parametrize("form", [{"date": "soon"}, {"decimal": "x"}, {"colour": "red"}, {}, {"set": [[1]]}])
def test_a_damaged_value_is_refused(form):
    text = json.dumps({"subtasks": [{"id": "a", "task": "a", "tool": "t", "args": {"x": {"$ref": form}}}]})

    with pytest.raises(PlanError, match=r"is not a value of one of these types|as in 2026-01-31"):
        Plan.model_validate_json(text)


def test_the_plan_of_a_saved_run_calls_with_the_same_values(run, tmp_path):
    seen = []

    def pay(day, price):
        """Pay."""
        seen.append((day, price))
        return "paid"

    agent = create_planner_agent(ScriptedModel(), [pay])
    args = {"day": date(2026, 1, 1), "price": Decimal("1.10")}
    first = run(agent, {"plan": Plan(subtasks=[Subtask(id="a", task="a", tool="pay", args=args)])})

    run(agent, {"plan": load_run(save_run(first, tmp_path / "run.json"))["plan"]})

    assert seen == [tuple(args.values())] * 2
