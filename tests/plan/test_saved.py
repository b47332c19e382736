"""Plans that people write as text or as functions, and run with inputs. Any model is scripted."""

import datetime as dt
import math
import sys
from datetime import date
from decimal import Decimal
from enum import Enum
from math import floor
from typing import Annotated

import pandas as pd
import pytest
from langchain_core.tools import StructuredTool
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.graph import START, StateGraph
from langgraph.types import Command
from pydantic import BaseModel, Field

from planner_agent import (
    Patch,
    Plan,
    PlanError,
    PlannerState,
    Subtask,
    create_planner_agent,
    read_only,
    rerun,
    schedule_node,
)
from planner_agent.react.tools import alias_of
from planner_agent.testing import ScriptedModel
from tests.support.plans import APPROVE

THREAD = {"configurable": {"thread_id": "1"}}
MADE = []


@read_only
def list_orders() -> list[int]:
    """The orders."""
    MADE.append("list")
    return [1, 2, 3]


@read_only
def get_order(id: int) -> dict:
    """An order."""
    return {"id": id, "total": 100 * id, "days_late": 2 * id}


def refund(id: int, amount: Decimal, on: date | None = None) -> dict:
    """Refund an amount."""
    MADE.append((id, amount, on))
    return {"refunded": amount}


TOOLS = [list_orders, get_order, refund]
REFUNDS = """\
# Run on Mondays.
orders = [get_order(i) for i in list_orders()]
late = [o for o in orders if o["days_late"] > days]

assert len(late) < 3, "few orders are late"
paid = [refund(o["id"], Decimal("1.10"), date(2026, 1, 1)) for o in late]
answer = f"{len(paid)} refunded"
"""


@pytest.fixture(autouse=True)
def nothing_made():
    MADE.clear()


def agent(model=None, **options):
    return create_planner_agent(model, TOOLS, **options)


def value_of(plan, **inputs):
    result = agent().invoke({"plan": plan, "inputs": inputs})
    assert result["status"] == "done", result["reason"]
    return result["results"][result["plan"].subtasks[-1].id].output


# Text.


def test_a_text_runs_with_no_model(run):
    result = run(agent(), {"plan": Plan.parse(REFUNDS), "inputs": {"days": 5}})

    assert result["answer"] == "1 refunded"
    assert ["list", (3, Decimal("1.10"), date(2026, 1, 1))] == MADE


def test_a_failed_check_stops_the_effects_below_it_also_after_a_patch_or_json(run):
    plan = Plan.parse(REFUNDS.replace('assert len(late) < 3, "few orders are late"', "ok = check(len(late) < 3)"))
    patched = plan.apply(Patch(add=[Subtask(id="more", task="More", tool="refund", args={"id": 1, "amount": 1})]))

    for each in (plan, patched, plan.model_dump(mode="json")):
        assert run(agent(), {"plan": each, "inputs": {"days": 0}})["status"] == "partial"
    assert MADE == ["list"] * 3


def test_a_text_comes_back_with_its_comments_however_it_was_saved():
    plan = Plan.parse("\ufeff" + REFUNDS.replace("\n", "\r\n"))

    assert plan == Plan.parse(REFUNDS)
    assert plan.to_text() == REFUNDS
    assert list(plan.parameters) == ["days"]


def test_with_no_model_a_last_branch_that_is_not_taken_leaves_the_results_as_the_answer(run):
    plan = Plan.parse("ids = list_orders()\nif len(ids) > 5:\n    refund(1, 2)")

    assert run(agent(), {"plan": plan})["answer"] == "ids: [1, 2, 3]"


def test_the_subtasks_of_a_parsed_plan_can_go_into_another():
    assert value_of(Plan(subtasks=Plan.parse("a = get_order(2)").subtasks))["total"] == 200


def test_a_template_alone_is_a_plan():
    assert (
        agent().invoke({"plan": Plan.parse('answer = f"{n + 1} in all"'), "inputs": {"n": 1}})["answer"] == "2 in all"
    )


def test_each_may_stand_in_a_loop():
    assert value_of(Plan.parse("a = [len(get_order(item).each(ids)) for ids in lists]"), lists=[[1, 2], [3]]) == [2, 1]


def test_a_tool_of_the_agent_takes_the_place_of_a_builtin():
    mine = StructuredTool.from_function(lambda x: "mine", name="sorted", description="Sort.")

    assert create_planner_agent(None, [mine]).invoke({"plan": Plan.parse("a = sorted([1])")})["answer"] == "mine"


@pytest.mark.parametrize(
    ("line", "named"),
    [
        ("Then refund them all", "A comment begins with #"),
        ("- b = refund(1, 2)", "cannot assign"),
        ("```", "A comment begins with #"),
        ("Done", "does nothing"),
        ("Good, done", "does nothing"),
        ("end", "does nothing"),
        ("b = refund(1,", "never closed"),
        ("b = 1 ` and more", "A comment begins with #"),
        ('answer = "early"', "must be the last line"),
        ("return a", "must be the last line"),
        ("import os", "imports nothing"),
        ('b = refund(1, "{a}")', "lacks its `f`"),
        ("drop(a)", "no place"),
        ("while a: refund(1, 2)", "until"),
    ],
)
def test_no_line_is_skipped(line, named):
    with pytest.raises(PlanError, match=f"^mine.plan, line 3: .*{named}"):
        Plan.parse(f"a = list_orders()\n\n{line}\nc = 1", "mine.plan")


@pytest.mark.parametrize(
    ("line", "named"),
    [
        ("refnd(1, 2)", "Did you mean 'refund'"),
        ("refnd(id=1, amount=2)", "Did you mean 'refund'"),
        ("refund(1, amont=2)", "unknown argument 'amont', missing argument 'amount'"),
        ("refund(1)", "missing argument 'amount'"),
        ("refund('one', a)", "`id`: Input should be a valid integer"),
        ("refund(a, 2, on=[1])", "`on`: Input should be a valid date"),
        ("refund(a, 2, date(2026, 13, 1))", "month must be in 1..12"),
        ("task('Go').by('nobody')", "unknown worker"),
    ],
)
def test_a_wrong_call_is_reported_with_its_line_before_anything_runs(run, line, named):
    plan = Plan.parse(f"a = list_orders()\nif a:\n    # Why.\n\n    {line}", "mine.plan")

    with pytest.raises(PlanError, match=f"^mine.plan, line 5: .*{named}"):
        run(agent(), {"plan": plan})
    assert MADE == []


def test_a_literal_is_checked_against_a_json_schema_too():
    schema = {"type": "object", "properties": {"n": {"type": "integer"}}}
    count = StructuredTool(name="count", description="Count.", args_schema=schema, func=lambda n: n)

    with pytest.raises(PlanError, match="Line 1: count cannot take that `n`: 'x' is not of type 'integer'"):
        create_planner_agent(None, [count]).invoke({"plan": Plan.parse("a = count('x')")})


# Parameters.

TYPED = Plan.parse('''
def late(days: int, since: date = date(2026, 1, 1), kind: Literal["a", "b"] = "a"):
    """Orders over {days} days late, {others} aside."""
    return [days, since, kind]
''')


def test_inputs_are_converted_and_defaults_filled_in(run):
    result = run(agent(), {"plan": TYPED, "inputs": {"days": "3"}})

    assert result["results"]["result"].output == [3, date(2026, 1, 1), "a"]
    assert result["goal"] == "Orders over 3 days late, {others} aside."
    again = rerun(agent(), result, inputs={"days": 4})
    assert (again["goal"][:13], again["results"]["result"].output[0]) == ("Orders over 4", 4)


@pytest.mark.parametrize(
    ("inputs", "named"),
    [
        ({}, "Line 2: The plan needs the input 'days'"),
        ({"days": 1, "sinse": "2026-01-01"}, "unknown input 'sinse'. Did you mean 'since'"),
        ({"days": "many"}, "'days' must be int.*not 'many'"),
        ({"days": 1, "kind": "c"}, "'kind' must be Literal"),
    ],
)
def test_wrong_inputs_are_refused_and_leave_the_thread_alone(run, inputs, named):
    graph = agent(checkpointer=InMemorySaver())

    with pytest.raises(PlanError, match=named):
        run(graph, {"plan": TYPED, "inputs": inputs}, THREAD)
    assert not graph.get_state(THREAD).values


def test_a_slip_in_a_name_is_pointed_out():
    with pytest.raises(PlanError, match=r"Line 2: .*'ordres'. Or did you mean the subtask 'orders'"):
        value_of(Plan.parse("orders = list_orders()\nn = len(ordres)"))
    with pytest.raises(PlanError, match=r"Line 3: .*'ordres'. Did you mean 'orders'"):
        Plan.parse("def count():\n    orders = list_orders()\n    return len(ordres)")


def test_a_parameter_may_be_assigned_again_or_have_a_name_of_the_language():
    assert value_of(Plan.parse("n = n + 1\nm = n * 2"), n=1) == 4
    assert value_of(Plan.parse("def f(max, item):\n    return get_order(max + item)"), max=1, item=2)["id"] == 3


def test_a_worker_is_shown_the_parameter_in_its_text(run):
    model = ScriptedModel(subtasks={"memo": ["Dear Acme"]})
    plan = Plan.parse('memo = ask(f"Write to {customer}")\nanswer = f"{memo}"')

    assert run(agent(model), {"plan": plan, "inputs": {"customer": "Acme Ltd"}})["answer"] == "Dear Acme"
    assert "Write to <customer>" in model.calls[0].prompt and "Acme Ltd" in model.calls[0].prompt


def test_a_parameter_never_binds_to_an_earlier_turn(run):
    graph = agent(ScriptedModel(plan='days = get_order(1)\nanswer = "ok"'), checkpointer=InMemorySaver())
    run(graph, {"goal": "Look"}, THREAD)

    with pytest.raises(PlanError, match="needs the input 'days'"):
        run(graph, {"plan": Plan.parse(REFUNDS)}, THREAD)


def test_a_graph_that_is_wired_by_hand_checks_the_inputs_of_each_turn(run):
    builder = StateGraph(PlannerState).add_node("schedule", schedule_node(None, TOOLS)).add_edge(START, "schedule")
    graph = builder.compile(InMemorySaver())

    assert run(graph, {"plan": TYPED, "inputs": {"days": "3"}}, THREAD)["results"]["result"].output[0] == 3
    with pytest.raises(PlanError, match="needs the input 'days'"):
        run(graph, {"plan": TYPED}, THREAD)


def test_a_planner_function_may_choose_a_saved_plan(run):
    result = run(agent(planner=lambda state: TYPED), {"goal": "Go", "inputs": {"days": 3}})

    assert result["results"]["result"].output == [3, date(2026, 1, 1), "a"]


def test_a_paused_plan_resumes_with_its_defaults(run):
    plan = Plan.parse("def pay(amount: Decimal = Decimal('2.50')):\n    list_orders()\n    refund(1, amount)")
    graph = agent(review_plan=True, checkpointer=InMemorySaver())
    run(graph, {"plan": plan}, THREAD)

    assert run(graph, APPROVE, THREAD)["status"] == "done"
    assert (1, Decimal("2.50"), None) in MADE


# Functions.

LIMIT, RATES, START_DAY = 3, {"a": Decimal("0.5")}, date(2026, 1, 1)
TABLE = pd.DataFrame({"n": [1, 2]})
fetch = get_order
last = task = "left over from other work"


class Size(Enum):
    SMALL = "s"


class Customer(BaseModel):
    name: str


def half(n):
    return n / 2


def test_a_function_is_a_plan(run):
    @Plan.from_function
    def refund_late(days: int = 5) -> str:
        """Refund orders over {days} days late.

        Few should be.
        """
        # The late ones.
        late = [o for o in [get_order(i) for i in list_orders()] if o["days_late"] > days]
        for o in late:
            refund(o["id"], o["total"] / 10)  # a tenth
        return f"{len(late)} refunded"

    assert (refund_late.name, refund_late.goal) == (
        "refund_late",
        "Refund orders over {days} days late.\n\nFew should be.",
    )
    assert (refund_late.parameters["days"].type, refund_late.parameters["days"].default) == (int, 5)
    assert "# The late ones." in refund_late.to_text() and "# a tenth" in refund_late.to_text()
    assert Plan.parse(refund_late.to_text()) == refund_late
    assert run(agent(), {"plan": refund_late})["answer"] == "1 refunded"
    assert MADE == ["list", (3, 30, None)]


def test_what_is_returned_is_the_last_subtask_and_the_answer_with_no_model():
    @Plan.from_function
    def totals():
        refund(1, 1)
        unused = get_order(1)  # noqa: F841
        return {"n": len(list_orders())}

    assert value_of(totals) == {"n": 3}
    assert agent().invoke({"plan": totals})["answer"] == '{"n": 3}'


def test_names_from_outside_give_way_to_what_they_stand_for():
    factor, orders = 10, "hidden by the variable"

    @Plan.from_function
    def outside():
        def twice(n: int) -> int:
            return 2 * n

        orders = [fetch(i) for i in range(1, LIMIT)]
        total = floor(math.pi) * factor + twice(len(orders))
        day = START_DAY + dt.timedelta(days=1)
        return [
            total,
            RATES.get("a"),
            day,
            Size.SMALL,
            f"{LIMIT:02} {LIMIT}",
            r"\d" + "\b\n",
            [LIMIT + 1 for LIMIT in [6]],
        ]

    expected = [34, Decimal("0.5"), date(2026, 1, 2), "s", "03 3", "\\d\b\n", [7]]
    assert value_of(outside) == value_of(Plan.parse(outside.to_text())) == expected
    assert orders not in outside.to_text()


def test_the_names_of_the_language_are_not_taken_from_outside():
    @Plan.from_function
    def paging():
        pages = get_order(last["id"] + 1 if last else 1).until(last["id"] == 2)
        return task("Name the customer", pages).returns(Customer)

    assert paging["pages"].until == 'last["id"] == 2'
    assert (paging["result"].task, paging["result"].output_schema) == ("Name the customer", Customer)


def test_annotations_are_checked():
    class Local(BaseModel):
        n: int

    @Plan.from_function
    def typed(
        rows: pd.DataFrame, who: "Customer", own: Local, size: Size = Size.SMALL, n: Annotated[int, Field(gt=0)] = 1
    ):
        return [len(rows), who.name, own.n, size, n]

    inputs = {"rows": TABLE, "who": {"name": "Ann"}, "own": {"n": 2}}
    for plan in (typed, Plan.model_validate_json(typed.model_dump_json())):
        assert value_of(plan, **inputs) == [2, "Ann", 2, "s", 1]
        for wrong in ({"rows": []}, {"who": {}}, {"own": 1}, {"size": "x"}, {"n": 0}):
            with pytest.raises(PlanError, match=f"The input {next(iter(wrong))!r} must be"):
                value_of(plan, **inputs | wrong)


def test_what_a_plan_cannot_hold_is_reported_with_its_line():
    def table():
        n = 1
        return len(TABLE) + n

    def helper():
        n = LIMIT
        return half(n)

    def misspelt():
        n = LIMIT
        return refund(n, amont=2)

    for function, named in ((table, "DataFrame.*make it a parameter"), (helper, "half"), (misspelt, "amont")):
        with pytest.raises(PlanError, match=f"test_saved.py, line {function.__code__.co_firstlineno + 2}: .*{named}"):
            value_of(Plan.from_function(function))


def test_a_function_with_no_source_is_refused():
    names = {}
    exec("def plan():\n    return 1", names)

    with pytest.raises(PlanError, match=r"Cannot find the source of plan.*Plan.parse"):
        Plan.from_function(names["plan"])


def test_a_function_in_a_notebook_cell(monkeypatch, tmp_path):
    from IPython.core.interactiveshell import InteractiveShell

    monkeypatch.setitem(sys.modules, "__main__", sys.modules["__main__"])
    monkeypatch.setenv("IPYTHONDIR", str(tmp_path))
    shell = InteractiveShell(user_ns={"Plan": Plan})
    shell.run_cell(
        "%colors nocolor\nSTEP = 2\n@Plan.from_function\ndef 더하기(수: int):\n    return 수 + STEP\n"
    ).raise_error()

    assert value_of(shell.user_ns["더하기"], 수=1) == 3


# The plan of a run.


def test_the_plan_of_a_run_with_a_repair_and_a_round_runs_again(run):
    model = ScriptedModel(
        plan='o = get_order(first)\nok = check(o["total"] > 100)\npaid = refund(o["id"], 5)\nend',
        patches=['other = refund(9, 1)\nok = check(other["refunded"] == 1)\npaid = refund(o["id"], 5)\nend'],
        answer=['o = get_order(2)\nrefund(o["id"], 7)\nanswer = f"Also {o["id"]}"'],
    )
    first = run(agent(model), {"goal": "Refund", "inputs": {"first": 1}})
    made = sorted(MADE)
    MADE.clear()

    saved = Plan.parse(first["plan"].to_text())
    again = run(agent(), {"plan": saved, "inputs": {"first": 1}})

    assert saved == first["plan"] and len(first["revisions"]) == 2
    assert (again["answer"], sorted(MADE)) == ("Also 2", made)


def test_what_a_saved_plan_recalls_can_be_given_as_an_input(run):
    model = ScriptedModel(plan='ids = list_orders()\nanswer = "Listed"')
    graph = agent(model, checkpointer=InMemorySaver())
    run(graph, {"goal": "List"}, THREAD)
    model.plan = 'o = get_order(ids[-1])\nanswer = f"{o["total"]}"'
    saved = Plan.parse(run(graph, {"goal": "The last"}, THREAD)["plan"].to_text())

    assert run(graph, {"plan": saved}, THREAD)["answer"] == "300"
    assert run(agent(), {"plan": saved, "inputs": {"ids": [2]}})["answer"] == "200"
    with pytest.raises(PlanError, match="needs the input 'ids'"):
        run(agent(), {"plan": saved})


def test_a_korean_tool_is_written_under_its_own_name():
    search = StructuredTool.from_function(lambda q: q, name="검색", description="Search.")
    model = ScriptedModel(plan=f'날씨 = {alias_of("검색")}("서울")\nend')

    text = create_planner_agent(model, [search]).invoke({"goal": "날씨는?"})["plan"].to_text()

    assert text == '"""날씨는?"""\n날씨 = 검색(q="서울")\n'
    assert create_planner_agent(None, [search]).invoke({"plan": Plan.parse(text)})["answer"] == "서울"


# Reviews.


def asked(result):
    return result["__interrupt__"][0].value["action_requests"][0]


def edit(text):
    return Command(resume={"decisions": [{"type": "edit", "edited_action": {"name": "plan", "args": {"text": text}}}]})


def test_a_review_shows_the_text_and_takes_it_back(run):
    lines = 'o = get_order(id=1)\nok = check(o["total"] > 0, "it is paid")\npaid = refund(id=o["id"], amount=5)\n'
    graph = agent(ScriptedModel(plan=f"{lines}end"), review_plan=True, checkpointer=InMemorySaver())
    request = asked(run(graph, {"goal": "Refund"}, THREAD))
    assert request["text"] == lines and lines.strip() in request["description"]

    wrong = request["text"].replace("amount=5", "amont=6")
    request = asked(run(graph, edit(wrong), THREAD))
    assert "Line 3: Wrong arguments" in request["description"] and request["text"] == wrong

    result = run(graph, edit(wrong.replace("amont", "amount")), THREAD)
    assert MADE == [(1, 6, None)] and result["plan"]["paid"].depends_on == ["ok"]


def test_a_revision_is_edited_as_text(run):
    model = ScriptedModel(
        plan="ok = check(1 > 2)\npaid = refund(1, 5)\nend", patches=["drop(ok)\npaid = refund(2, 5)\nend"]
    )
    graph = agent(model, review_plan=True, checkpointer=InMemorySaver())
    run(graph, {"goal": "Refund"}, THREAD)
    text = asked(run(graph, APPROVE, THREAD))["text"]
    assert text == "drop(ok)\npaid = refund(id=2, amount=5)\n"

    assert run(graph, edit(text.replace("id=2", "id=3")), THREAD)["status"] == "done"
    assert MADE == [(3, 5, None)]


def test_an_argument_too_long_for_text_is_still_reviewed():
    plan = Plan(subtasks=[Subtask(id="a", task="Pay", tool="refund", args={"id": 1, "amount": "1" * 300_000})])

    assert (
        "1" * 300_000
        in asked(agent(review_plan=True, checkpointer=InMemorySaver()).invoke({"plan": plan}, THREAD))["text"]
    )
    with pytest.raises(PlanError, match="pass large data in `inputs`"):
        plan.to_text()


def test_an_object_that_an_edit_leaves_alone_is_still_the_object(run):
    def count(rows, more: int) -> int:
        """Count."""
        return len(rows) + more

    graph = create_planner_agent(None, [count], review_plan=True, checkpointer=InMemorySaver())
    plan = Plan(subtasks=[Subtask(id="n", task="Count", tool="count", args={"rows": TABLE, "more": 10})])
    text = asked(run(graph, {"plan": plan}, THREAD))["text"]

    assert run(graph, edit(text.replace("10", "20")), THREAD)["answer"] == "22"
