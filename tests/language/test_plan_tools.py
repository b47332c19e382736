"""A saved plan among the tools, which a line calls. The model is scripted."""

from datetime import date

import pytest
from langchain_core.tools import tool
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.types import Command

from planner_agent import Limits, Patch, Plan, SetupError, Subtask, Worker, create_planner_agent, read_only, rerun
from planner_agent.testing import ScriptedModel
from tests.language.office import GOAL, outputs
from tests.support.plans import APPROVE

REFUND_LATE = Plan.parse('''
def refund_late(share: float = 0.1, least: int = 0):
    """Refund a share of each late order."""
    orders = [get_order(i) for i in list_orders()]
    late = [o for o in orders if o["late"] and o["total"] > least]
    check(len(late) < 4, "few are late")
    paid = [refund(o["id"], o["total"] * share) for o in late]
    return f"Refunded {sum(p['refunded'] for p in paid)} on {[o['id'] for o in late]}."
''')
TOTAL_OF = Plan.parse("""
def total_of(ids):
    orders = [get_order(i) for i in ids if i != 3]
    return sum(o["total"] for o in orders)
""")
TELL = Plan.parse("""
def tell(text):
    mail(f"1 {text}")
    mail(f"2 {text}")
""")
CALL = 'r = refund_late(0.5)\nanswer = f"{r}"'
THREAD = {"configurable": {"thread_id": "1"}}


def test_it_opens_into_the_same_run_and_its_template_answers(run, office):
    result = run(office.agent(CALL, tools=[REFUND_LATE]), GOAL)

    assert (result["answer"], office.roles) == ("Refunded 45 on 1, 3, 5.", ["planner"])
    assert sorted(office.refunds) == [(1, 5, "A"), (3, 15, "A"), (5, 25, "A")]
    assert {"r__orders", "r__late", "r__paid", "r"} <= result["results"].keys()
    assert "refund_late(share: float = 0.1, least: int = 0) -> " in office.model.calls[0].prompt
    assert "Refund a share of each late order." in office.model.calls[0].prompt


@pytest.mark.parametrize(
    ("lines", "value"),
    [
        ("r = total_of([1, 2, 3])", 30),
        ("r = total_of(list_orders())", 120),
        ("r = total_of([1]) + total_of([2])", 30),
        ("r = echo(total_of([i + 1 for i in list_orders()[:1]]))", 20),
        ("r = [total_of(ids) for ids in [[1, 2], [], [3, 4]]]", [30, 0, 40]),
        ("r = [total_of([i, 5]) for i in list_orders() if i < 3]", [60, 70]),
        ("r = [[total_of([i, j]) for j in [1, 2]] for i in [4, 5]]", [[50, 60], [60, 70]]),
        ("ids = echo([[1], [2]])\nr = total_of(item).each(ids)", [10, 20]),
        ("n = echo(1)\nr = total_of([9]) if n > 1 else total_of([2])", 20),
        ("n = echo(1)\nr = total_of([9]) if n > 1 else None", None),
        ("orders = echo(7)\nsum = echo(2)\nt = total_of([1])\nr = [orders, t]", [7, 10]),
    ],
)
def test_a_call_may_stand_wherever_a_tools_may(run, office, lines, value):
    result = run(office.agent(lines, tools=[TOTAL_OF]), GOAL)

    assert (result["status"], outputs(result)["r"]) == ("done", value)
    assert 3 not in office.fetched
    assert Plan.parse(result["plan"].to_text()) == result["plan"]


def test_with_no_name_it_keeps_its_place_as_a_whole(run, office):
    run(office.agent('mail("first")\ntell("a")\ntell("b")\nmail("last")', tools=[TELL]), GOAL)

    assert office.mails == ["first", "1 a", "2 a", "1 b", "2 b", "last"]


def test_its_effects_wait_for_the_checks_above_the_call(run, office):
    result = run(office.agent('check(len(list_orders()) > 9)\nr = tell("a")', tools=[TELL]), GOAL)

    assert (result["status"], office.mails) == ("partial", [])


@pytest.mark.parametrize("as_text", [True, False])
def test_a_plan_by_hand_may_call_one_that_calls_another(run, office, as_text):
    twice = Plan.parse("def twice(ids):\n    return 2 * total_of(ids)")
    by_fields = Plan(subtasks=[Subtask(id="r", task="Add up", tool="twice", args={"ids": [1, 2]})])
    agent = create_planner_agent(None, [twice, *office.tools, TOTAL_OF])

    assert outputs(run(agent, {"plan": Plan.parse("r = twice([1, 2])") if as_text else by_fields}))["r"] == 60


@pytest.mark.parametrize("argument", ['"2026-03-01"', 'echo("2026-03-01")', "date(2026, 3, 1)"])
def test_an_argument_becomes_its_parameters_type(run, office, argument):
    plan = Plan.parse("def day(on: date):\n    return echo(on)")

    assert outputs(run(office.agent(f"r = day({argument})", tools=[plan]), GOAL))["r"] == date(2026, 3, 1)


@pytest.mark.parametrize(
    ("line", "said"),
    [
        ("r = refund_late(shar=1)", "unknown argument 'shar'. Did you mean 'share'?"),
        ('r = refund_late(least="many")', "'least' must be int"),
        ("r = total_of()", "needs the argument 'ids'"),
        ("r = refund_late().otherwise(1)", "is a plan"),
        ('r = refund_late().assumes("fine")', "is a plan"),
    ],
)
def test_a_wrong_call_goes_back_before_any_effect(run, office, line, said):
    run(office.agent([line, "r = echo(1)"], tools=[REFUND_LATE, TOTAL_OF]), GOAL)

    assert (said in office.model.calls[1].prompt, office.refunds) == (True, [])


def test_its_calls_are_approved_one_by_one_and_resume_repeats_none(run, office):
    agent = office.agent(CALL, tools=[REFUND_LATE], interrupt_on={"refund": True}, checkpointer=InMemorySaver())
    first, *others = run(agent, GOAL, THREAD)["__interrupt__"]
    assert (len(others), office.refunds) == (2, [])

    run(agent, Command(resume={first.id: APPROVE.resume}), THREAD)
    assert len(office.refunds) == 1
    result = run(agent, Command(resume={each.id: APPROVE.resume for each in others}), THREAD)

    assert (result["answer"], office.refunded, len(office.fetched)) == ("Refunded 45 on 1, 3, 5.", [1, 3, 5], 5)


def test_one_of_its_lines_is_repaired_and_then_a_model_answers(run, office):
    office.replies["refund", 3] = "Error: bank A is down"
    patch = 'r__paid = [refund(o["id"], o["total"] * 0.5, "B") for o in r__late]\nanswer = f"{r}"'

    result = run(office.agent(CALL, patches=[patch], tools=[REFUND_LATE]), GOAL)

    assert sorted(office.refunds) == [(1, 5, "A"), (3, 15, "B"), (5, 25, "A")]
    assert (result["status"], result["answer"], len(office.fetched)) == ("done", "From the model.", 5)
    assert "\nr__paid = [refund(id=" in office.model.calls[1].prompt


def test_a_repair_may_call_it_anew(run, office):
    office.replies["get_order", 2] = {"id": 2, "total": 20, "late": True}

    result = run(office.agent(CALL, patches=["r = refund_late(0.5, least=25)"], tools=[REFUND_LATE]), GOAL)

    assert (result["status"], office.refunded, len(office.fetched)) == ("done", [3, 5], 5)


def test_rerun_changes_one_of_its_lines(office):
    agent = office.agent("r = total_of([1, 2])", tools=[TOTAL_OF])
    result = agent.invoke(GOAL)

    again = rerun(agent, result, Patch(add=[Subtask(id="r__result", task="Count", compute="len(r__orders)")]))

    assert (outputs(again)["r"], sorted(office.fetched)) == (2, [1, 2])


def test_a_worker_in_it_knows_its_values_by_their_own_names(run, office):
    plan = Plan.parse('def sized(n):\n    ids = list_orders()\n    return task("Count", ids).by("count")')
    workers = {"count": Worker(lambda given: len(given.inputs["ids"]) * given.inputs["n"], read_only=True)}

    result = run(office.agent("r = [sized(n) for n in [1, 2]]", tools=[plan], workers=workers), GOAL)

    assert outputs(result)["r"] == [5, 10]


def test_a_template_that_cannot_be_filled_leaves_its_values_to_a_model(run, office):
    plan = Plan.parse('def peek():\n    seen = echo(None)\n    return f"It is {seen}."')

    result = run(office.agent('r = peek()\nanswer = f"{r}"', tools=[plan]), GOAL)

    assert (outputs(result)["r"], result["answer"]) == ({"seen": None}, "From the model.")


@pytest.mark.parametrize("is_called", [True, False])
@pytest.mark.parametrize("shows_it", [True, False])
def test_a_persons_template_stands_after_a_fallbacks_call_that_it_shows(run, office, is_called, shows_it):
    office.replies["refund", 2] = "Error: bank A is down"
    words = "by A, or else by B" if shows_it else "by A"
    plan = Plan.parse(f"""
def pay_all():
    paid = [refund(i, i).otherwise(refund(i, i, "B")) for i in [1, 2]]
    return f"Paid {{len(paid)}}, {words}."
""")

    result = run(office.agent('r = pay_all()\nanswer = f"{r}"', tools=[plan]), GOAL if is_called else {"plan": plan})

    assert sorted(office.refunds) == [(1, 1, "A"), (2, 2, "B")]
    assert result["answer"] == (f"Paid 2, {words}." if shows_it else "From the model.")


@pytest.mark.parametrize("is_called", [True, False])
def test_a_persons_template_stands_after_a_branch_that_is_not_taken(run, office, is_called):
    plan = Plan.parse('def count():\n    n = echo(1)\n    if n > 5:\n        mail("many")\n    return f"It is {n}."')

    result = run(office.agent('r = count()\nanswer = f"{r}"', tools=[plan]), GOAL if is_called else {"plan": plan})

    assert result["answer"] == "It is 1."


def test_a_models_template_does_not_stand_after_a_fallback(run, office):
    office.replies["refund", 1] = "Error: bank A is down"

    result = run(office.agent('r = refund(1).otherwise(refund(1, 1, "B"))\nanswer = f"{r} by A or B"'), GOAL)

    assert result["answer"] == "From the model."


def test_a_good_runs_plan_can_become_one(run, office):
    good = run(office.agent('o = get_order(2)\nr = refund(o.id, o.total)\nanswer = f"Paid {r.refunded}."'), GOAL)
    saved = Plan.parse(good["plan"].model_copy(update={"name": "pay_two"}).to_text())

    result = run(office.agent('r = pay_two()\nanswer = f"{r}"', tools=[saved]), GOAL)

    assert (result["answer"], office.refunded) == ("Paid 20.", [2, 2])


def test_one_with_a_sub_plan_is_not_offered_at_the_last_depth(run, office):
    plan = Plan.parse('def deep():\n    return task("Go on").by("planner")')

    model = ScriptedModel(plan="r = deep()\nend", sub_plans={"r__result": "x = echo(1)\nend"})

    result = run(create_planner_agent(model, [*office.tools, plan], limits=Limits(max_depth=1)), GOAL)

    first, second = (call.prompt for call in model.calls if call.role == "planner")
    assert (result["status"], "deep()" in first, "deep()" in second) == ("done", True, False)


@pytest.mark.parametrize(
    ("texts", "options", "said"),
    [
        (["a = echo(1)"], {}, "needs a name"),
        (["def mail():\n    echo(1)"], {}, "Two tools are called 'mail'"),
        (["def sum():\n    echo(1)"], {}, "has a meaning in the plan language"),
        (["def a():\n    echo(1)\n    ecko(1)"], {}, "'a' cannot be a tool of this agent. Line 3: .*'ecko'"),
        (["def a():\n    b()", "def b():\n    a()"], {}, "call each other without end"),
        (["def a():\n    mail(1)"], {"interrupt_on": {"a": True}}, "Name the tools that it calls"),
        ([], {"workers": {"w": Worker(tools=[TELL])}}, "Only a planner can call a plan"),
    ],
)
def test_one_that_cannot_be_used_is_refused_when_the_agent_is_built(office, texts, options, said):
    with pytest.raises(SetupError, match=said):
        create_planner_agent(None, [*office.tools, *map(Plan.parse, texts)], **options)


@pytest.mark.parametrize(
    ("lines", "is_call"),
    [
        ("r = echo(total_of([1]))", True),
        ("r = [total_of([i]) for i in list_orders()]", True),
        ("r = echo(1)\nr = total_of([r]) if r else 0", True),
        ("total_of = echo(1)\nr = total_of", False),
    ],
)
def test_a_review_shows_opened_lines_only_where_it_is_called(run, office, lines, is_call):
    agent = office.agent(lines, tools=[TOTAL_OF], review_plan=True, checkpointer=InMemorySaver())

    (request,) = run(agent, GOAL, THREAD)["__interrupt__"][0].value["action_requests"]

    assert ("With its saved plans opened" in request["description"]) == is_call


@pytest.mark.parametrize("line", ['r = echo(1).by("clerk")', "r = handed_over()"])
def test_a_read_that_is_handed_to_a_worker_with_effects_waits_for_the_checks_above_it(run, office, line):
    plan = Plan.parse('def handed_over():\n    return echo(1).by("clerk")')
    workers = {"clerk": lambda given: office.mails.append("filed")}

    result = run(office.agent(f"check(len(list_orders()) > 9)\n{line}", tools=[plan], workers=workers), GOAL)

    assert (result["results"]["check_1"].status, office.mails) == ("contradicted", [])


def test_its_call_has_effects_if_a_workers_own_tool_has_though_another_of_that_name_only_reads(run, office):
    looks = read_only(tool("the-file", description="Look.")(lambda: "seen"))
    files = tool("the-file", description="File.")(lambda: office.mails.append("filed"))
    plan = Plan(name="filed", subtasks=[Subtask(id="a", task="File", tool="the-file", args={}, worker="clerk")])
    lines = "check(len(list_orders()) > 9)\nr = filed()"

    result = run(office.agent(lines, tools=[looks, plan], workers={"clerk": Worker(tools=[files])}), GOAL)

    assert (result["results"]["check_1"].status, office.mails) == ("contradicted", [])
