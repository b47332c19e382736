"""A saved plan means what its function or its text says, and holds no key. Any model is scripted."""

import json
import os
from collections import OrderedDict
from datetime import date, time
from enum import Enum
from functools import partial, wraps
from pathlib import Path
from typing import Any
from zoneinfo import ZoneInfo

import pytest
from pydantic import SecretStr

from planner_agent import Plan, PlanError, Subtask, Worker, create_planner_agent, read_only, rerun
from planner_agent.plan.parsing import Reading
from planner_agent.testing import ScriptedModel


@read_only
def echo(x: Any = None, y: Any = None) -> list:
    """Give both back."""
    return [x, y]


def agent(*tools, **options):
    return create_planner_agent(None, [echo, *tools], **options)


def last_output(result):
    assert result["status"] == "done", result["reason"]
    return result["results"][result["plan"].subtasks[-1].id].output


def value_of(plan, **inputs):
    return last_output(agent().invoke({"plan": plan, "inputs": inputs}))


class Size(Enum):
    SMALL = "small one"
    OLD = date(2020, 1, 1)


class Shop:
    def refund(self, id):
        return id


EU, US = Shop(), Shop()
API_KEY, HIDDEN, DATABASE = "hunter2", SecretStr("hunter2"), "postgres://ann:hunter2@db/shop"
SETTINGS = {"region": "kr", "mail": {"password": "hunter2"}, "max_token": 5}
HEADER = "Bearer hunter2-hunter2"
echo_five = partial(echo.func, y=5)


def test_a_key_is_not_saved(monkeypatch):
    monkeypatch.setenv("SHOP_TOKEN", "hunter2-hunter2")

    def named():
        echo(API_KEY)

    def inside():
        echo(SETTINGS)

    def picked():
        echo(SETTINGS["mail"].get("password"))

    def in_url():
        echo(f"{DATABASE}?a=1")

    def from_environment():
        echo(HEADER)

    def default(token=API_KEY):
        echo(token)

    def read():
        echo(os.environ.get("SHOP_TOKEN"))

    def revealed():
        echo(HIDDEN.get_secret_value())

    for function in (named, inside, picked, in_url, from_environment, default, read, revealed):
        with pytest.raises(PlanError, match=r"line \d+: .*let the tool read it") as caught:
            Plan.from_function(function)
        assert "hunter2" not in str(caught.value)


def test_of_a_dict_only_the_entry_that_is_used_is_saved():
    @Plan.from_function
    def plan():
        return echo(SETTINGS["region"], SETTINGS.get("max_token", 1))

    assert plan.to_text() == 'def plan():\n    return echo("kr", 5)\n'


def test_what_would_be_lost_with_a_tools_name_is_refused():
    def two_shops():
        EU.refund(1)
        EU.refund(2)
        US.refund(3)

    def bound_argument():
        echo_five(1)

    @wraps(bound_argument)
    def guarded():
        raise PermissionError

    for function, why in ((two_shops, "EU.refund and US.refund"), (bound_argument, "partial"), (guarded, "decorator")):
        with pytest.raises(PlanError, match=why):
            Plan.from_function(function)


def test_a_function_gives_what_python_would():
    n = 2

    def scopes():
        times = lambda x, n=n: x * n  # noqa: E731
        return [times(n) for n in range(n)]

    def enums(size=Size.SMALL):
        both = echo(size.name, size.value)
        return [both, size is Size.SMALL, size is not Size.SMALL]

    def named_answer():
        answer = f"{n} in all"
        return answer  # noqa: RET504

    for function in (scopes, enums, named_answer):
        assert value_of(Plan.parse(Plan.from_function(function).to_text())) == function()


@pytest.mark.parametrize(
    ("text", "why"),
    [
        ("def plan():\n    yield echo(1)", "no `yield`"),
        ("def plan(n):\n    if n: raise ValueError()", "write assert"),
        ("def plan(last):\n    a = echo(last).until(True)", "another name"),
        ("def plan(error):\n    a = echo(1).otherwise(error)", "another name"),
        ("import math\n@Plan.from_function\ndef plan():\n    echo(1)", "no decorator"),
        ("LIMIT = 3\ndef plan():\n    echo(1)", "only imports and comments above"),
        ("def plan():\nplan()", "outside the plan's `def`"),
    ],
)
def test_python_that_a_plan_would_misread_is_explained(text, why):
    with pytest.raises(PlanError, match=f"Line 2: .*{why}"):
        Plan.parse(text)


def test_spaces_from_a_web_page_are_spaces_outside_a_string():
    text = 'if n:\n    a = echo(n, "1\xa0kg")'

    assert value_of(Plan.parse(text.replace(" ", "\xa0")), n=1) == [1, "1\xa0kg"]


def test_text_and_json_give_the_same_values():
    nine = time(9, tzinfo=ZoneInfo("Asia/Seoul"))
    plan = Plan(subtasks=[Subtask(id="a", task="Echo", tool="echo", args={"x": Size.OLD, "y": OrderedDict(at=nine)})])

    for each in (Plan.parse(plan.to_text()), Plan.model_validate_json(plan.model_dump_json())):
        assert each["a"].args == {"x": date(2020, 1, 1), "y": {"at": nine}}
        assert each["a"].args["y"]["at"].tzinfo is nine.tzinfo


def reversed_keys(plan):
    return Plan.model_validate(json.loads(plan.model_dump_json(), object_pairs_hook=lambda pairs: dict(pairs[::-1])))


def test_the_order_of_keys_in_json_changes_nothing():
    inner = Plan.parse('def inner(a, b):\n    return echo(list({"p": a, "q": b}), {"p": a, "q": b})')
    result = agent(reversed_keys(inner)).invoke({"plan": Plan.parse("r = inner(1, 2)")})

    assert json.dumps(last_output(result)) == '[["p", "q"], {"p": 1, "q": 2}]'
    edited = reversed_keys(Plan.parse("a = echo(1, 2)")).model_copy(update={"answer": 'f"{a}"'})
    assert value_of(edited) == [1, 2]


@pytest.mark.parametrize(
    "lines",
    [
        'r = [task(f"Do {i} with {b}").by(helper) for i, b in zip(ids, ids)]',
        'r = [task(f"Do {i}").using(echo) for i in ids]',
        "r = {i: echo(x=i) for i in ids}",
        "r = sum(echo(x=i)[0] for i in ids)",
        "r = [echo(x=i).otherwise(echo(y=i)) for i in ids]",
        "ids = ids + [3]\nr = [echo(x=i) for i in ids]",
        "g = [echo(x=i) for i in ids]\nr = [echo(x=g[0]) for _, g in zip(ids, g)]",
    ],
)
def test_a_models_lines_are_written_back_as_they_were(lines):
    text = f'"""Go"""\nids = echo(x=1, y=2)\n{lines}\n'
    model = ScriptedModel(plan=text.partition("\n")[2] + "report")
    graph = create_planner_agent(model, [echo], workers={"helper": Worker(description="Helps.")})

    assert graph.invoke({"goal": "Go"})["plan"].to_text() == text


def test_a_line_is_not_run_again_for_a_new_line_above_it():
    line, graph = "r = [echo(i)[0] for i in [1, 2]]", agent()
    again = rerun(graph, graph.invoke({"plan": Plan.parse(line)}), Plan.parse(f"new = echo(0)\n{line}"))

    assert again["results"]["r"].reused


@pytest.mark.parametrize(("first", "second", "value"), [({}, {}, 7), ({"n": 6}, {}, 6), ({}, {"n": 8}, 8)])
def test_rerun_takes_a_new_default_unless_a_value_was_given(first, second, value):
    text, graph = "def plan(n: float = 5):\n    return echo(n)", agent()
    result = graph.invoke({"plan": Plan.parse(text), "inputs": first})

    assert last_output(rerun(graph, result, Plan.parse(text.replace("5", "7")), inputs=second)) == [value, None]


def test_a_planner_functions_plan_converts_its_inputs(run):
    text = 'def plan(n: int, day: date, loud: bool = False, to: Path = Path("a")):\n    return [n * 2, day.year, to]'
    graph, inputs = agent(planner=lambda state: Plan.parse(text)), {"n": "3", "day": "2026-01-01"}

    assert last_output(run(graph, {"goal": "Go", "inputs": inputs})) == [6, 2026, str(Path("a"))]
    with pytest.raises(PlanError, match="'loud' must be given as bool"):
        run(graph, {"goal": "Go", "inputs": inputs | {"loud": "false"}})


def test_an_agent_reads_a_plan_once_and_runs_share_nothing(monkeypatch):
    plan, graph = Plan.parse("a = echo([1], n)"), agent()
    graph.invoke({"plan": plan, "inputs": {"n": 1}})["plan"]["a"].args["x"].append("changed")
    monkeypatch.delattr(Reading, "read")

    assert last_output(graph.invoke({"plan": plan, "inputs": {"n": 2}})) == [[1], 2]
