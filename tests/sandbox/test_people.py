"""Values in the answer template."""

import math
from datetime import date
from decimal import Decimal

import pytest

from planner_agent import create_planner_agent
from planner_agent.testing import ScriptedModel

WRITTEN = [
    (0.1 + 0.2, "0.3"),
    (sum([19.99] * 100), "1999"),
    (4.35 * 100, "435"),
    (-0.0, "0"),
    (120.0, "120"),
    (12345678901234.56, "12345678901234.56"),
    (1000000000000.01, "1000000000000.01"),
    (1e16, "10000000000000000"),
    (0.00000012, "0.00000012"),
    (10**25 + 1, "10000000000000000000000001"),
    (Decimal("1E+3"), "1000"),
    (Decimal("2.50"), "2.50"),
    (True, "yes"),
    ([], "none"),
    (["NVDA", "OMEG"], "NVDA, OMEG"),
    ('["NVDA", "OMEG"]', "NVDA, OMEG"),
    ('{"a":  1}', '{"a":  1}'),
    ({"b", "a"}, "a, b"),
    ([{"on": date(2026, 1, 2), "ids": [1, 2], "gone": None}, {"n": 1}], "on: 2026-01-02, ids: (1, 2); n: 1"),
]


@pytest.fixture
def answer(run):
    def answer(template, **inputs):
        model = ScriptedModel(plan=f"one = 0 + 1\nanswer = {template}", answer="By a model.")
        return run(create_planner_agent(model, []), {"goal": "Tell", "inputs": inputs})["answer"]

    return answer


def test_values_are_written_as_a_person_would(answer):
    template = "|".join(f"{{x{n}}}" for n in range(len(WRITTEN)))

    text = answer(f'f"{template}"', **{f"x{n}": value for n, (value, _) in enumerate(WRITTEN)})

    assert text.split("|") == [written for _, written in WRITTEN]


def test_no_way_of_making_text_shows_a_repr_or_an_exponent(answer):
    template = """f"{xs!r}|{str(xs)}|{xs:>4}|{'{}'.format(xs)}|{d.keys()}|{big:,}|{big:,.2f}|{0.1 + 0.2:>4}" """

    text = answer(template, xs=["a", "b"], d={"a": 1, "b": 2}, big=1e16)

    assert text.split("|") == ["a, b"] * 5 + ["10,000,000,000,000,000", "10,000,000,000,000,000.00", " 0.3"]


@pytest.mark.parametrize("value", [None, [1, None], math.nan, b"bytes"])
def test_a_model_answers_where_a_value_cannot_be_written(answer, value):
    assert answer('f"It is {x}"', x=value) == "By a model."
