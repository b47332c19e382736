"""What is sent to the sandbox, and how often."""

from collections import defaultdict

import pytest

from planner_agent import Each, Expr, Subtask, create_planner_agent, read_only
from planner_agent.sandbox import jobs
from planner_agent.sandbox.interpreter import Interpreter
from planner_agent.testing import ScriptedModel


@read_only
def echo(value: object) -> object:
    """The value itself."""
    return value


@pytest.fixture
def sent(monkeypatch):
    """The inputs of each trip to the sandbox, as text."""
    sent, run = [], Interpreter.run

    def spy(self, source, inputs):
        sent.append(str(inputs))
        return run(self, source, inputs)

    monkeypatch.setattr(Interpreter, "run", spy)
    return sent


def over(count, code):
    return Subtask(id="each", task="Echo", for_each=Each(list(range(count))), tool="echo", args={"value": Expr(code)})


@pytest.mark.parametrize(
    "code",
    [
        "next(row['id'] for row in table if row['id'] == item)",
        "found = []\nfor row in table:\n    if row.id == item:\n        found.append(row.id)\nfound[0]",
    ],
)
def test_a_fan_out_sends_a_shared_table_once_to_each_of_a_few_processes(carry_out, sent, limits, code):
    table = [{"id": n, "name": "a row"} for n in range(1000)]

    results = carry_out(over(40, code), tools=[echo], table=table)

    assert results["each"].output == list(range(40))
    assert 1 <= sum("a row" in each for each in sent) <= jobs.PER_FAN_OUT


@pytest.mark.parametrize(
    "change",
    [
        "table[0].append(1)",
        "table[0][0] = table[0][0] + 1",
        "row = table[0]\nrow += [1]",
        "rows = list(table)\nrows[0] += [1]",
        "row = []\nfor row in table:\n    row.append(1)",
        "row = []\n(lambda row: row.append(1))(table[0])",
        "list(map(table[0].append, [1]))",
    ],
)
def test_no_item_changes_what_another_sees(carry_out, change):
    table = [[0]]

    results = carry_out(over(10, f"{change}\nsum(table[0])"), tools=[echo], table=table)

    assert results["each"].output == [1] * 10
    assert table == [[0]]


def test_no_item_sees_the_keys_that_another_has_looked_up_in_a_defaultdict(carry_out):
    results = carry_out(over(10, "counts[item] + len(counts)"), tools=[echo], counts=defaultdict(int))

    assert results["each"].output == [1] * 10


def test_no_item_sees_the_variables_of_another(carry_out):
    results = carry_out(over(10, "if item == 0:\n    seen = 1\nseen"), tools=[echo])

    assert [child.status for child in results["each"].children] == ["done"] + ["failed"] * 9


def test_references_and_literals_pass_the_objects_themselves_with_no_trip(carry_out, sent):
    thing = object()

    results = carry_out(
        Subtask(id="picked", task="Pick", compute="[box.things[0], {'n': -1}]", when="box['things']"),
        Subtask(id="passed", task="Echo", tool="echo", args={"value": Expr("picked[0]")}),
        tools=[echo],
        box={"things": [thing]},
    )

    assert results["picked"].output == [thing, {"n": -1}] and results["passed"].output is thing
    assert sent == []


def test_many_rows_are_filtered_and_added_up_and_stay_out_of_the_prompts(run):
    @read_only
    def orders() -> list[dict]:
        """All orders."""
        return [{"id": f"order-{n}", "total": n} for n in range(100_000)]

    plan = "rows = orders()\nodd = [r for r in rows if r.total % 2]\ntotal = sum(r['total'] for r in odd)\nend"
    model = ScriptedModel(plan=plan)

    result = run(create_planner_agent(model, [orders]), {"goal": "Add up"})

    assert result["results"]["total"].output == 50_000**2
    assert "2500000000" in model.calls[-1].prompt
    assert all(call.prompt.count("order-") < 1000 for call in model.calls)
