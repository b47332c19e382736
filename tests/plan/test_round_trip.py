"""Any plan survives text and JSON. `ROUND_TRIPS=3000 pytest tests/plan/test_round_trip.py` tries many more."""

import os
import random
from contextlib import suppress
from datetime import date
from decimal import Decimal

import pytest
from hypothesis import HealthCheck, example, given, reject, settings
from hypothesis import strategies as st

from planner_agent import Each, Expr, Parameter, Patch, Plan, PlanError, Ref, Subtask, Text
from planner_agent.plan.binding import source_now
from planner_agent.plan.dag import Source
from planner_agent.plan.names import Before
from planner_agent.plan.parsing import reading_of
from planner_agent.plan.printing import patch_text
from planner_agent.plan.wire import Reader
from tests.plan.programs import Program
from tests.plan.test_fuzz import VOCABULARY, WHOLE_LANGUAGE, damaged
from tests.plan.test_json import VALUES
from tests.plan.test_wire import Row, texts

CASES = int(os.environ.get("ROUND_TRIPS", 60))
ODD_IDS = ["a", "b", "a__2", "a__t", "t_1", "check_1", "item", "last", "answer", "result", "sum", "_", "날씨", "a b"]
INPUTS = ["sales", "매출", "date"]
TYPES = [int, str, "list[date] | None", 'Literal["a", 1]', dict[str, Decimal], Row, "Annotated[int, Field(gt=0)]"]


@st.composite
def subtasks(draw, id, names):
    """`names` are those that it may use."""

    def maybe(strategy):
        return draw(strategy) if draw(st.integers(0, 3)) == 3 else None

    name = st.sampled_from(names)
    forms = ["ref({!r})", "len(ref({!r})) > 1", "ref({!r})['x']+1", "x = ref({!r})\nx", "date(2026, 1, 1)", "[1, 2]"]
    forms.append('f"so {{ref({!r}) = }}"')
    code = st.builds(str.format, st.sampled_from(forms), name) | st.sampled_from(["sales", "sales + 1"])
    ref = st.builds(lambda id, path: Ref(id, *path), name, st.lists(texts | st.integers(-2, 2), max_size=2))
    text = st.lists(texts | ref, max_size=3).map(lambda parts: Text(*parts))
    value = st.one_of(texts, VALUES, ref, text, code.map(Expr), st.tuples(ref, VALUES), st.lists(ref, max_size=2))
    values = st.dictionaries(st.just("x") | texts, value, max_size=2)
    items = (
        name
        | st.lists(VALUES, max_size=2)
        | st.lists(ref | st.just([1]), min_size=1, max_size=2).map(lambda s: Each(*s))
    )
    fields = {"for_each": maybe(items), "fallback": maybe(code), "given": maybe(values)}
    fields["where" if fields["for_each"] is not None and draw(st.booleans()) else "when"] = maybe(code)
    fields["depends_on"] = draw(st.lists(name, max_size=2).map(lambda ids: [x for x in ids if x not in INPUTS]))
    fields |= {"allow_partial": bool(maybe(st.booleans())), "final": bool(maybe(st.booleans()))}
    tool = st.sampled_from(["t", "sum", "task", "check", "my-tool", "검색"])
    match kind := draw(st.sampled_from(["call", "loop", "worker", "ask", "compute", "check", "recall"])):
        case "compute" | "check":
            fields[kind] = draw(code)
        case "recall":
            fields[kind] = draw(texts)
        case "loop":
            fields |= {"tool": draw(tool), "args": draw(values), "until": draw(code)}
            fields |= {"every": maybe(st.floats(0, 9)), "at_most": maybe(st.integers(1, 9))}
        case "call":
            fields |= {"tool": draw(tool), "args": draw(values), "follow_up": draw(st.booleans())}
        case _:
            fields |= {"ask": True} if kind == "ask" else {"tool": maybe(tool)}
    if kind in ("call", "worker", "ask"):
        fields |= {"assumes": maybe(texts), "worker": maybe(texts)}
        fields["output_schema"] = maybe(st.sampled_from([Row, {"type": "array"}]))
    return Subtask(id=id, task=draw(texts | st.sampled_from(["t()", "t(x=a)", "For <sales>", "for x in a:"])), **fields)


@st.composite
def plans(draw):
    id = (st.sampled_from(ODD_IDS) | texts).filter(lambda id: id.strip() and "[" not in id and id not in INPUTS)
    ids = draw(st.lists(id, max_size=4, unique=True))
    parameter = st.builds(Parameter, st.sampled_from(TYPES)) | st.builds(Parameter, default=VALUES)
    try:
        return Plan(
            goal=draw(texts | st.just("Two\n\n  lines of {sales}")),
            name=draw(st.sampled_from(["", "refund", "환불"])),
            parameters=draw(st.dictionaries(st.sampled_from(INPUTS), parameter, max_size=2)),
            subtasks=draw(st.permutations([draw(subtasks(id, [*ids[:n], *INPUTS])) for n, id in enumerate(ids)])),
            answer=draw(st.sampled_from([None, 'f"{sales} won"', "f'{매출}'", "sales", "x = 1\nstr(x)"])),
        )
    except PlanError:
        reject()


def with_tools(plan):
    return reading_of(source_now(plan), VOCABULARY, plan.all_parameters).checked().subtasks


def exactly(plan):
    """JSON tells 1 from True, and Decimal("1.1") from Decimal("1.10")."""
    return plan.model_copy(update={"source": None, "parameters": plan.all_parameters}).model_dump_json()


@settings(
    max_examples=2 * CASES, derandomize=True, deadline=None, database=None, suppress_health_check=list(HealthCheck)
)
@given(plans())
@example(Plan(name="refund", subtasks=[Subtask(id="answer", task="Add", tool="sum", args={})], answer='f"{sales} won"'))
def test_any_plan_survives_text_and_json(plan):
    parsed = Plan.parse(plan.to_text())

    for back in (parsed, *(Plan.model_validate_json(each.model_dump_json()) for each in (plan, parsed))):
        assert back == plan
        assert exactly(back) == exactly(plan)


def from_a_model(text):
    reader = Reader(VOCABULARY, ["sales"])
    reader.feed(f"{text}\nend\n" if "answer =" not in text else text)
    reader.close()
    return reader.plan("")


def test_a_text_means_what_it_means_from_a_model_and_so_does_that_plans_text():
    programs = [WHOLE_LANGUAGE, *(Program(random.Random(seed)).source for seed in range(CASES // 4))]
    compared = 0
    for text in programs:
        try:
            plan = from_a_model(text)
        except PlanError:
            continue
        compared += 1
        saved = Plan.parse(plan.to_text())
        assert saved == plan, text
        for each in (Plan.parse(text), saved):
            assert with_tools(each) == plan.subtasks, text
        shown = patch_text(Patch(add=plan.subtasks, answer=plan.answer), VOCABULARY, ["sales"], Before())
        assert reading_of(Source(text=shown), VOCABULARY, ["sales"]).checked().subtasks == plan.subtasks, text
    assert compared > len(programs) * 0.7


@pytest.mark.filterwarnings("ignore::SyntaxWarning", "ignore::DeprecationWarning")
def test_a_damaged_text_is_refused_with_a_plan_error_or_survives():
    survivors = []
    for seed in range(CASES):
        with suppress(PlanError):
            survivors.append(Plan.parse(damaged(random.Random(seed))))

    assert survivors
    for plan in survivors:
        assert Plan.parse(plan.model_copy(update={"source": None}).to_text()) == plan


NATURAL = """\
def refund_late(days: int = 5, *, since: date):
    \"\"\"Refund orders that are over {days} days late.\"\"\"
    orders = [get_order(i) for i in list_orders(since, until=date(2026, 1, 1))]
    late = [o for o in orders if o["days_late"] > days]
    check(len(late) < 20, "few orders are late")
    notes = [ask(f"Apologise for {o}") for o in late]
    paid = [refund(o["id"], fee=Decimal("1.10"), note=n) for o, n in zip(late, notes)]
    log("paid")
    boss = alert(len(late)) if len(late) > 5 else None
    pages = accounts(last["next"] if last else "").until(not last["next"], at_most=5)
    rate = get_rate("EUR").otherwise(1)
    why = task(f"Find out why orders since {since} were late", late).assumes("there is one cause")
    return f"I refunded {sum(p["amount"] for p in paid)}. {why}"
"""


def test_a_natural_plan_is_written_as_it_was_even_without_its_source():
    assert Plan.parse(NATURAL).model_copy(update={"source": None}).to_text() == NATURAL


@pytest.mark.parametrize(
    "lines",
    [
        "for i in nums(n=0):\n    r = row(n=i)\n    if r.id > 1:\n        total += num(n=r.id)\n        count += 1",
        "for i in nums(n=0):\n    if i:\n        p = num(n=i)\n        d[i] += p",
        'd["a"] += num(n=1)',
        "d.update(row(n=1))",
        "a, b = nums(n=1)",
        "a, (b, *c) = nums(n=1)",
    ],
)
def test_a_statement_that_makes_several_subtasks_is_written_as_it_was(lines):
    text = f"total = 0\ncount = 0\nd = {{}}\n{lines}\nz = num(n=total)\n"

    assert from_a_model(text).to_text().endswith(text)


def test_a_block_that_would_be_read_otherwise_without_the_tools_stands_as_a_comment():
    plan = from_a_model("total = 0\nfor i in [1, 2]:\n    total += num(n=i) * num(n=3)")

    assert "\n# for i in [1, 2]:\n#     total += num(n=i) * num(n=3)\n" in plan.to_text()
    assert Plan.parse(plan.to_text()).subtasks == plan.subtasks


def test_a_wait_that_was_asked_for_is_not_left_to_the_order_of_lines():
    plan = from_a_model('ok = check(sales, "allowed")\nsecret = num(1).after(ok)\nother = num(2)')

    again = with_tools(Plan.parse(plan.to_text()))

    assert [each.depends_on for each in again] == [[], ["ok"], []]


def test_an_object_is_refused_and_not_written_as_its_description():
    plan = Plan(subtasks=[Subtask(id="a", task="a", tool="t", args={"x": object(), "day": date(2026, 1, 1)})])

    with pytest.raises(PlanError, match=r"Subtask 'a' cannot be kept.*object.*`inputs`"):
        plan.to_text()
