"""Two runs side by side. Models and their token counts are scripted."""

from dataclasses import dataclass
from datetime import date

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from rich.cells import cell_len

from planner_agent import Limits, Plan, Subtask, compare, create_planner_agent, read_only, rerun, save_run
from planner_agent.testing import ScriptedModel

TABLE = pd.DataFrame({"who": ["Ann", None, "민준"], "n": [1.0, np.nan, 3.0]}, index=["a", "b", "c"])


@read_only
def double(x: int) -> int:
    """Double."""
    return 2 * x


def giving(value):
    @read_only
    def give() -> object:
        """Give."""
        return value

    return create_planner_agent(None, [give]).invoke({"plan": Plan.parse("it = give()")})


def notes(a, b):
    """What is said of the outputs of two runs that give these values."""
    lines = repr(compare(giving(a), giving(b))).splitlines()
    return [line.strip() for line in lines if line.startswith("    output")]


def row(comparison, name):
    (line,) = [line for line in repr(comparison).splitlines() if line.startswith(f"{name} ")]
    return [cell.strip() for cell in line.split("  ") if cell]


@dataclass
class Box:
    held: object


def test_plans_outputs_time_and_tokens():
    answers = iter(["Short.", "Long. " * 100])  # equal counts would be shown once
    model = ScriptedModel(subtasks={"memo": "Fine."}, answer=lambda messages: next(answers))
    agent = create_planner_agent(model, [double], limits=Limits(prices=(1, 2)))
    first = agent.invoke({"plan": Plan.parse("a = double(1)\nb = double(2)\nc = double(b)\nold = double(0)")})
    second = rerun(agent, first, Plan.parse('a = double(1)\nb = double(5)\nc = double(b)\nmemo = ask("Sum up", c)'))

    comparison = compare(first, second)

    assert comparison.changed == ["b", "c", "memo", "old"]
    assert row(comparison, "a")[1:4] == ["same", "done", "same"] and row(comparison, "a")[4].endswith("s → reused")
    assert row(comparison, "c")[1:4] == ["same", "done", "differs"]
    assert row(comparison, "old")[1:3] == ["dropped", "done → –"]
    assert row(comparison, "memo")[-1] == f"– → {second['usage'].by_subtask['memo'].tokens:,}"
    for name, spend in [("(responder)", lambda usage: usage.by_role["responder"]), ("Whole run", lambda usage: usage)]:
        assert row(comparison, name)[-1] == " → ".join(f"{spend(run['usage']).tokens:,}" for run in (first, second))
    for note in ("args['x']: 2 → 5", "output: 8 → 20", "task: Sum up", "model calls: 1 → 2", "cost: "):
        assert note in repr(comparison)
    assert compare(first, first).changed == []


@pytest.mark.parametrize(
    "make",
    [
        TABLE.copy,
        lambda: [{"table": TABLE.copy()}, Box(TABLE["n"].copy()), float("nan")],
        lambda: TABLE.convert_dtypes().assign(kind=pd.Categorical(["x", None, "y"]), at=pd.NaT),
        lambda: pd.DataFrame({"cells": [[1], {"a": np.array([1, 2])}, TABLE.copy()]}),
        lambda: pd.concat([TABLE, TABLE], axis=1),
        lambda: TABLE.set_index("who", append=True),
        pd.DataFrame,
        lambda: np.array([[1, np.nan]]),
        lambda: TABLE.index.copy(),
    ],
)
def test_equal_values_are_the_same(make):
    assert compare(giving(make()), giving(make())).changed == []


@pytest.mark.parametrize(
    ("a", "b", "said"),
    [
        (TABLE, TABLE.assign(n=[1.0, 2.0, 3.0]), ["output['b', 'n']: nan → 2.0"]),
        (TABLE, TABLE.drop("b").assign(m=0), ["output: 1 row dropped ('b')", "output: 1 column added ('m')"]),
        (TABLE, TABLE.iloc[::-1], ["output: the rows are in another order"]),
        (TABLE, TABLE.astype({"n": "Int64"}), ["output: column 'n' was float64 and is Int64"]),
        (TABLE, pd.concat([TABLE, TABLE]), ["output: 3 rows → 6"]),
        ([TABLE], [3], ["output[0]: DataFrame of 3 × 2 → 3"]),
        (pd.Series(pd.Categorical(["x"])), pd.Series(pd.Categorical(["y"])), ["output[0, 0]: 'x' → 'y'"]),
        (np.array([1, 2]), np.array([1, 3]), ["output[1]: 2 → 3"]),
        (np.zeros(2), np.zeros((2, 1)), ["output: shape (2,) → (2, 1)"]),
        ({"a": [1], "b": 0}, {"a": [True]}, ["output: 1 key dropped ('b')", "output['a'][0]: 1 → True"]),
        (date(2027, 1, 1), "2027-01-01", ["output: 2027-01-01 → '2027-01-01'"]),
        ("x" * 5000 + "a", "x" * 5000 + "b", [f"output: '…{'x' * 20}a' → '…{'x' * 20}b'"]),
    ],
    ids=range(12),
)
def test_it_says_how_they_differ(a, b, said):
    assert notes(a, b) == said


@settings(max_examples=25, derandomize=True, deadline=None)
@given(st.sets(st.tuples(st.integers(0, 199), st.integers(0, 2)), min_size=4), st.randoms())
def test_every_changed_cell_is_counted_in_whatever_order(cells, random):
    before = pd.DataFrame(np.arange(600.0).reshape(200, 3))
    after = before.copy()
    for place in cells:
        after.iloc[place] = random.choice([-1, np.nan])

    assert f"output: {len(cells)} of 600 cells changed" in notes(before, after.sample(frac=1, random_state=0))


def test_what_cannot_be_compared_is_not_called_the_same(tmp_path):
    class Odd:
        def __eq__(self, other):
            raise RuntimeError

    assert notes(Odd(), Odd()) == ["output: cannot be compared (RuntimeError)"]
    assert len(notes(list(range(1000)), list(range(1, 1001)))) == 8
    table = giving(TABLE)
    assert row(compare(save_run(table, tmp_path / "table.json"), table), "it")[3] == "unknown"
    days = giving({"day": date(2027, 1, 1)})
    assert compare(save_run(days, tmp_path / "days.json"), days).changed == []
    with pytest.raises(TypeError, match="result of a planner agent"):
        compare(table, table["plan"])


def test_text_stays_text():
    text = "</td><script>alert(1)</script>\x1b[2J\u202e"

    def run(value):
        plan = Plan(goal=text, subtasks=[Subtask(id=id, task=text + value) for id in ("<b>\x1b", "날씨")])
        return create_planner_agent(ScriptedModel(subtasks={"날씨": text + value})).invoke({"plan": plan})

    shown = compare(run("a"), run("b"))._repr_mimebundle_()

    assert "<script" not in shown["text/html"] and "&lt;script&gt;" in shown["text/html"]
    assert not any(char in form for char in "\x1b\u202e" for form in shown.values())
    rows = [line for line in shown["text/plain"].splitlines() if "  changed  " in line]
    assert len(rows) == 2 and len({cell_len(line.partition("changed")[0]) for line in rows}) == 1
