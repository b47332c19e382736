"""What each form of the plan language does when it runs. The model is scripted."""

import threading

import pytest
from langchain_core.tools import StructuredTool
from langgraph.checkpoint.memory import InMemorySaver

from planner_agent import Each, Expr, Limits, Plan, PlanError, Ref, Subtask, create_planner_agent, exclusive, rerun
from tests.effects.shop import REJECT, asked
from tests.language.office import FETCH, GOAL, ORDERS, PATIENCE, outputs
from tests.support.plans import APPROVE

VALUES = {
    "computed": (f"{FETCH}\nx = sum(o.total for o in orders if o['late'])", 90),
    "expression in an argument": ("n = echo(4)\nx = echo(n * 2 + 1)", 9),
    "nested call": ("x = echo(get_order(2)['total'])", 20),
    "filtered fan-out": (f"{FETCH}\nx = [echo(o['id']) for o in orders if o['late']]", [1, 3, 5]),
    "zip": (
        "a = list_orders()\nb = [echo(i * 2) for i in a]\nx = [echo(p + q) for p, q in zip(a, b)]",
        [3, 6, 9, 12, 15],
    ),
    "over a dict": ("d = echo({'k': [1, 2]})\nx = [echo(key) for key in d]", ["k"]),
    "dict comprehension": ("x = {k: echo(v + 1) for k, v in {'a': 1, 'b': 2}.items()}", {"a": 2, "b": 3}),
    "nested": ("x = [[echo(i * j) for j in range(i)] for i in range(3)]", [[], [0], [0, 2]]),
    "two generators": ("x = [echo([i, j]) for i in [1, 2] for j in 'ab' if i < 2]", [[1, "a"], [1, "b"]]),
    "branch": ("x = echo('big') if len(list_orders()) > 9 else echo('small')", "small"),
    "loop": (
        "ps = page(last['next'] if last else 0).until(not last['next'])\nx = [len(p.rows) for p in ps]",
        [2, 2, 1],
    ),
    "fallback value": ("x = get_order(9).otherwise(f'No: {error}')", "No: KeyError: 9"),
    "fallback call": ("x = get_order(9).otherwise(get_order(8)).otherwise(get_order(1))", ORDERS[1]),
    "fallback for an item": ("x = [get_order(i).otherwise(None) for i in [1, 9]]", [ORDERS[1], None]),
    "new version": ("n = echo(1)\nm = echo(n)\nn = echo(2)\nx = [m, n]", [1, 2]),
    "for block": (
        "r = []\nfor i in list_orders():\n  o = get_order(i)\n  if o.late:\n    r.append(o.id)\nx = r",
        [1, 3, 5],
    ),
    "if block": ("if echo(0):\n  y = echo('a')\nelif echo(1):\n  y = 'b'\nelse:\n  y = echo('c')\nx = y", "b"),
    "block with no calls": (f"{FETCH}\nt = 0\nfor o in orders:\n  t += o.total\nx = t", 150),
    "quotes in an f-string": ('o = echo({"a": ["p", "q"]})\nx = f"{"\\n".join(o["a"])}"', "p\nq"),
    "unpacked into text": (
        "x = [echo(f'{a}: {b}' + b[0]) for a, b in echo([[true, ['p']]])]",
        ['true: ["p"]p'],
    ),
    "a no among other words": ("x = [echo(c) for c in echo(['SE', 'NO', '']) if c]", ["SE", "NO"]),
    "a set of numbers": ("s = set(echo([10, 9, 8]))\nx = [echo(n) for n in s]", [8, 9, 10]),
    "JSON as text": ("o = echo('{\"a\": [1, 2]}')\nx = [echo(n) for n in o['a']]", [1, 2]),
}


@pytest.mark.parametrize(("plan", "value"), VALUES.values(), ids=VALUES)
def test_a_form_gives_what_python_would_with_no_worker(run, office, plan, value):
    result = run(office.agent(plan), GOAL)

    assert (result["status"], outputs(result)["x"], office.roles) == ("done", value, ["planner", "responder"])
    assert Plan.model_validate_json(result["plan"].model_dump_json()) == result["plan"]


def test_a_plan_in_python_has_the_same_forms(run, office):
    plan = Plan(
        subtasks=[
            Subtask(id="ids", task="List", tool="list_orders", args={}),
            Subtask(id="few", task="There are few", check="len(ids) < 9"),
            Subtask(
                id="paid",
                task="Pay",
                depends_on=["few"],
                tool="refund",
                args={"id": Ref("item"), "amount": Expr("item / 2")},
                for_each=Each(Ref("ids")),
                where="item > 3",
            ),
            Subtask(id="total", task="Add", compute="sum(p['refunded'] for p in paid)"),
        ],
        answer='f"Paid {total}."',
    )

    assert run(create_planner_agent(None, office.tools), {"plan": plan})["answer"] == "Paid 4.5."


def test_an_effect_in_a_given_plan_must_wait_for_the_check_above_it(run, office):
    check = Subtask(id="few", task="There are few", check="1 > 2")
    plan = Plan(subtasks=[check, Subtask(id="m", task="Mail", tool="mail", args={"text": "x"})])

    with pytest.raises(PlanError, match="must depend on the check 'few'"):
        run(create_planner_agent(None, office.tools), {"plan": plan})


@pytest.mark.parametrize("fields", [{"compute": "1 +"}, {"compute": "1", "tool": "a"}, {"where": "1"}, {"until": "1"}])
def test_fields_that_do_not_fit_are_refused(fields):
    with pytest.raises(PlanError):
        Subtask(id="a", task="A", **fields)


def test_a_branch_not_taken_is_no_failure(run, office):
    result = run(office.agent("n = echo(1)\nm = mail('big') if n > 5 else None"), GOAL)

    assert (result["status"], result["results"]["m"].taken, office.mails) == ("done", False, [])


@pytest.mark.parametrize(
    ("text", "reply", "value"),
    [
        ("The price, as a JSON number", "1.10", 1.1),
        ("The name, as JSON", '"Ann"', "Ann"),
        ("The code, as JSON", "007", "007"),
        ("The version", "1.10", "1.10"),
    ],
)
def test_ask_gives_a_number_only_where_it_asks_for_json(run, office, text, reply, value):
    assert outputs(run(office.agent(f"a = ask({text!r})", subtasks={"a": [reply]}), GOAL))["a"] == value


def test_ask_has_the_system_prompt_only_its_data_and_no_tools(run, office):
    plan = f"{FETCH}\nns = [ask('Judge', o['total']) for o in orders if o.id == 2]\nx = [n['ok'] for n in ns]"

    result = run(
        office.agent(plan, subtasks={"ns": ['{"ok": true}']}, system_prompt="Be kind.", tool_mode="json"), GOAL
    )

    (prompt,) = (call.prompt for call in office.model.calls if call.role == "worker")
    assert outputs(result)["x"] == [True]
    assert ("Be kind." in prompt, "\n20\n" in prompt, "late" in prompt, "refund" in prompt) == (
        True,
        True,
        False,
        False,
    )


def test_ask_cannot_call_a_tool(run, office):
    run(office.agent("a = ask('Judge')", subtasks={"a": [("mail", {"text": "x"}), "fine"]}), GOAL)

    assert office.mails == []


def test_a_users_own_ask_or_check_comes_first(run, office):
    def ask(question: str):
        """Ask the boss."""
        return "yes"

    def check(what: str):
        """Check."""
        return "checked"

    result = run(office.agent("a = ask('May I?')\nb = check('oil')", tools=[ask, check]), GOAL)

    assert outputs(result) == {"a": "yes", "b": "checked"}


@pytest.mark.parametrize("check", ["ok = check(n > 5, 'many')", "check(n > 5)", "assert n > 5, 'many'"])
def test_a_false_check_stops_every_effect_below_it_and_shows_the_values(run, office, check):
    result = run(office.agent(f"n = echo(3)\n{check}\nm = mail('a')\nrs = [refund(i) for i in [1, 2]]"), GOAL)

    assert (result["status"], office.mails, office.refunds) == ("partial", [], [])
    assert "n is 3" in result["reason"]


def test_a_loop_that_meets_its_bound_says_so_and_feeds_nothing(run, office):
    result = run(office.agent("ps = page(0).until(False, every=0, at_most=3)\nm = mail(len(ps))"), GOAL)

    assert (len(outputs(result)["ps"]), office.mails) == (3, [])
    assert "stopped at its bound of 3 calls" in result["reason"]


def test_a_loops_wait_ends_with_the_run(run, office):
    result = run(office.agent("p = page(0).until(False, every=3600)", limits=Limits(run_timeout=1)), GOAL)

    assert "run_timeout" in result["reason"]


def test_bare_calls_keep_their_order_and_stop_at_a_failure(run, office):
    office.replies["refund", 2] = {"error": "frozen"}

    result = run(office.agent("refund(3)\nrefund(1)\nrefund(2)\nmail('done')"), GOAL)

    assert ([id for id, _, _ in office.refunds], office.mails, result["status"]) == ([3, 1], [], "partial")


def test_a_failed_bare_call_is_mended_by_writing_it_again(run, office):
    office.replies["refund", 2] = {"error": "frozen"}

    result = run(office.agent("refund(1)\nrefund(2)\nmail('done')", patches=["refund(2, bank='B')"]), GOAL)

    assert (office.refunds, office.mails, result["status"]) == ([(1, 1, "A"), (2, 1, "B")], ["done"], "done")


def test_a_pass_of_a_loop_stops_at_its_own_failure(run, office):
    office.replies["refund", 2] = {"error": "frozen"}

    run(office.agent("for i in [1, 2, 3]:\n  refund(i)\n  mail(i)"), GOAL)

    assert sorted(office.mails) == office.refunded == [1, 3]


@pytest.mark.parametrize(
    "lines",
    [
        "paid = [refund(o.id) for o in orders if o.late]",
        "late = [o for o in orders if o.late]\npaid = [refund(o.id) for o in late]",
    ],
)
def test_an_item_goes_on_before_the_others_have_arrived(run, office, lines):
    first_is_refunded = threading.Event()
    office.replies["get_order", 5] = lambda: None if first_is_refunded.wait(PATIENCE) else {"error": "too late"}
    office.replies["refund", 1] = first_is_refunded.set

    result = run(office.agent(f"{FETCH}\n{lines}"), GOAL)

    assert (result["status"], office.refunded) == ("done", [1, 3, 5])


FLOW = f"{FETCH}\npaid = [refund(o.id) for o in orders]\nn = mail(len(paid))"


def test_a_failed_item_stops_only_itself_and_what_needs_them_all(run, office):
    office.replies["get_order", 2] = {"error": "gone"}

    result = run(office.agent(FLOW), GOAL)

    assert (result["status"], office.refunded, office.mails) == ("partial", [1, 3, 4, 5], [])


def test_a_retried_item_flows_on_and_the_others_are_not_repeated(run, office):
    errors = [{"error": "busy"}]
    office.replies["get_order", 2] = lambda: errors and errors.pop()

    result = run(office.agent(FLOW, patches=[FETCH]), GOAL)

    assert (result["status"], office.refunded, office.mails) == ("done", [1, 2, 3, 4, 5], [5])
    assert sorted(office.fetched) == [1, 2, 2, 3, 4, 5]


@pytest.mark.parametrize(
    "patch",
    ["paid = [refund(i, bank='B') for i in ids]", "more = [refund(i, bank='B') for i, p in zip(ids, paid) if not p]"],
)
def test_only_the_failed_items_go_another_way(run, office, patch):
    office.replies["refund", 2] = {"error": "frozen"}

    result = run(office.agent("ids = list_orders()\npaid = [refund(i) for i in ids]", patches=[patch]), GOAL)

    assert (result["status"], office.refunded) == ("done", [1, 2, 3, 4, 5])
    assert [id for id, _, bank in office.refunds if bank == "B"] == [2]


def test_a_kept_fan_out_goes_on_without_its_failed_items_and_says_so(run, office):
    office.replies["get_order", 2] = {"error": "gone"}

    result = run(office.agent(FLOW, patches=["keep(orders)\nn = mail(len([p for p in paid if p]))"]), GOAL)

    assert (result["status"], office.refunded, office.mails) == ("done", [1, 3, 4, 5], [4])
    assert "1 of 5 items failed" in result["reason"]


def test_a_wrong_guess_at_a_shape_shows_the_real_one(run, office):
    result = run(office.agent("o = get_order(1)\nm = mail(o['sum'] + 1)", patches=["m = mail(o['total'] + 1)"]), GOAL)

    assert (office.roles, office.mails) == (["planner", "replanner", "responder"], [11])
    assert 'o is {"id": 1, "total": 10, "late": true}' in result["revisions"][0].observation


@pytest.mark.parametrize("use", ["mail(e.strip())", "t = f'Dear {e}'\nmail(t)", "[mail(f'{e.upper()}') for i in [1]]"])
def test_an_empty_reply_reaches_no_effect_through_code(run, office, use):
    result = run(office.agent(f"e = echo('')\n{use}"), GOAL)

    assert (office.mails, "'e' gave an empty reply" in result["reason"]) == ([], True)


def test_code_that_deals_with_an_empty_reply_goes_on(run, office):
    run(office.agent("e = echo([])\nmail(len(e))\nmail(e or 'nobody')"), GOAL)

    assert office.mails == [0, "nobody"]


def test_approval_covers_the_computed_arguments_though_they_read_the_clock(run, office, thread):
    plan = "m = mail(datetime.now().isoformat()) if echo(1) else None"
    agent = office.agent(plan, interrupt_on={"mail": True}, checkpointer=InMemorySaver())
    ((_, args),) = asked(run(agent, GOAL, thread))

    assert (run(agent, APPROVE, thread)["status"], office.mails) == ("done", [args["text"]])


def test_a_rejection_has_no_fallback(run, office, thread):
    agent = office.agent(
        "r = refund(1).otherwise(mail('x'))", interrupt_on={"refund": True}, checkpointer=InMemorySaver()
    )
    run(agent, GOAL, thread)

    assert (run(agent, REJECT, thread)["status"], office.mails) == ("failed", [])


def test_a_call_in_doubt_has_no_fallback(run, office):
    def cut_off():
        raise TimeoutError

    office.replies["refund", 1] = cut_off

    assert run(office.agent("r = refund(1).otherwise(refund(1, bank='B'))"), GOAL)["in_doubt"]
    assert office.refunds == []


def test_rerun_computes_again_and_takes_the_other_branch(office):
    agent = office.agent("n = echo(1)\nbig = n > 5\nm = mail(n) if big else None\nanswer = f'It is {n}.'")

    again = rerun(agent, agent.invoke(GOAL), outputs={"n": 7})

    assert (office.mails, again["answer"]) == ([7], "From the model.")


REFUSED = {
    "while": ("n = 0\nwhile n < 3:\n  n = echo(n + 1)", ".until(condition)"),
    "sum in a loop": ("t = 0\nfor i in [1, 2]:\n  t += echo(t)", "one cannot read another's t"),
    "dict in a loop": ("d = {}\nfor i in [1, 2]:\n  d[i] = echo(d)", "change in place cannot be made"),
    "break": ("for i in [1, 2]:\n  mail(i)\n  break", "no `break`"),
    "try": ("try:\n  mail(1)\nexcept Exception:\n  mail(2)", ".otherwise("),
    "loop's variable": ("for i in [1, 2]:\n  o = get_order(i)\nmail(o)", "append it to a list"),
    "import": ("import os\nmail(1)", "imports nothing"),
    "forgotten f": ("ms = [mail('Dear {i}') for i in [1]]", 'write f"{i}"'),
    "check without all": ("check(i > 5 for i in list_orders())\nmail(1)", "always true"),
    "assert of a pair": ("assert (echo(0), 'why')\nmail(1)", "always true"),
    "turns": ("for i in [1, 2]:\n  walk(i)\n  walk(0)", "must take turns"),
}


@pytest.mark.parametrize(("plan", "advice"), REFUSED.values(), ids=REFUSED)
def test_what_would_not_mean_what_it_looks_like_goes_back_before_any_effect(run, office, plan, advice):
    @exclusive
    def walk(steps: int):
        """Walk."""

    run(office.agent([plan, "e = echo(1)"], tools=[walk]), GOAL)

    assert (advice in office.model.calls[1].messages[-1].text, office.mails) == (True, [])


@pytest.mark.parametrize("no", ["No", "False", "**no**.", "아니요", "No, it was paid.", "**No.** It was paid."])
@pytest.mark.parametrize(
    "use",
    ["if due:\n  mail(1)", "check(due)\nmail(1)", "mail(1 if due and 2 else 0)", "mail(not due)", "mail(any([due]))"],
)
def test_a_no_in_words_is_not_taken_for_true(office, use, no):
    result = office.agent(f"due = ask('Is it due?')\n{use}", subtasks={"due": [no]}).invoke(GOAL)

    assert (office.mails, result["status"], "compare it with a word" in result["reason"]) == ([], "partial", True)


@pytest.mark.parametrize(
    ("data", "test"),
    [
        (["Yes", "No", "It seems so"], "all(x)"),
        (["Yes, it is.", "No, it is not."], "all(x)"),
        ({"due": "No"}, "x.due"),
        ({"due": "No, it can wait", "why": "minor"}, "x.due"),
        (("US", "no"), "x[1]"),
        ('{"due": "No, it can wait"}', "x.due"),
        ([{"due": "No, it can wait"}, {"due": "Yes, today"}], "[r for r in x if r.due]"),
        ("아닙니다.", "x"),
        ([{"due": "no", "state": "CA"}, {"due": "no", "state": "NY"}], "[r for r in x if r.due]"),
        ('{"due": "no", "id": 7}', "x.due"),
        ([{"due": "NO", "state": "CA"}, {"due": "YES", "state": "NY"}], "[r for r in x if r.due]"),
    ],
    ids=str,
)
def test_nor_is_one_in_a_list_or_a_field(run, office, data, test):
    result = run(office.agent(f"if {test}:\n  mail(1)"), GOAL | {"inputs": {"x": data}})

    assert (office.mails, "compare it with a word" in result["reason"]) == ([], True)


@pytest.mark.parametrize("texts", [["No milk"], ["No. 5"], ["Call me", "No, thanks"], ["no", "sv"]], ids=str)
def test_other_texts_that_begin_with_no_are_true(run, office, texts):
    run(office.agent("mail([t for t in x if t])"), GOAL | {"inputs": {"x": texts}})

    assert office.mails == [texts]


@pytest.mark.parametrize(
    ("data", "code", "count"),
    [
        (
            [{"member": "yes", "note": "No, nothing"}, {"member": "No", "note": ""}] * 5000,
            "r for r in x if r.note",
            5000,
        ),
        ("No, I cannot come.\n\nBob", "line for line in x.splitlines() if line.strip()", 2),
    ],
    ids=["remarks", "lines"],
)
def test_a_test_for_empty_text_may_meet_a_sentence_that_begins_with_no(run, office, data, code, count):
    run(office.agent(f"mail(len([{code}]))"), GOAL | {"inputs": {"x": data}})

    assert office.mails == [count]


def test_an_ask_that_says_no_in_a_sentence_lets_no_item_through(run, office):
    plan = 'ms = [mail(t) for t in echo(["a", "b"]) if ask("Is it spam?", t)]'
    result = run(office.agent(plan, subtasks={"ms__ask": "No, it is a normal mail."}), GOAL)

    assert (office.mails, "compare it with a word" in result["reason"]) == ([], True)


def test_a_no_in_words_stops_its_own_item_and_can_be_compared(run, office):
    said = "ds = [echo(d) for d in ['Yes', 'No']]\n"
    tested = run(office.agent(f"{said}ms = [mail(i) for i, d in zip([1, 2], ds) if d]"), GOAL)
    compared = run(office.agent(f"{said}ms = [mail(d or '?') for d in ds if d.lower() == 'no']"), GOAL)

    assert (office.mails, tested["status"], compared["status"]) == ([1, "No"], "partial", "done")


def checked_mails(n):
    return "".join(f"m{i} = mail({i})\nc{i} = check(m{i} == 'sent')\n" for i in range(n))


def test_many_checks_give_few_edges_and_each_effect_still_waits_for_all_above_it(office):
    result = office.agent(checked_mails(350)).invoke(GOAL)

    plan = result["plan"]
    assert (result["status"], office.mails) == ("done", list(range(350)))
    assert max(len(subtask.depends_on) for subtask in plan.subtasks) <= 32
    assert plan.ancestors("m349") >= {f"c{i}" for i in range(349)}


def test_a_check_that_stands_for_others_still_does_when_a_patch_rewrites_it(run, office):
    lines = "".join(f"c{i} = check({i} < 32)\n" for i in range(33)) + "m = mail(1)"

    result = run(office.agent(lines, patches=["c32 = check(True)"]), GOAL)

    assert (office.mails, result["plan"].ancestors("m")) == ([1], {f"c{i}" for i in range(33)})


def test_a_loop_with_a_sum_is_repaired_without_repeating_its_effects(run, office):
    office.replies["refund", 2] = "Error: bank A is down"
    loop = "for i in [1, 2, 3]:\n  total += refund(i, 10, bank={!r})['refunded']"

    result = run(office.agent(f"total = 0\n{loop.format('A')}", patches=[loop.format("B")]), GOAL)

    assert (result["status"], office.refunded, outputs(result)["total__2"]) == ("done", [1, 2, 3], 30)


@pytest.mark.parametrize(
    "lines",
    [
        "a, b = echo([1, 2, 3])\nrefund(a)",
        "a, (b, c) = echo([1, [2, 3, 4]])\nrefund(a)",
        "a, b, *c = echo([1])\nrefund(a)",
        "if echo(1):\n  a, b = echo([1, 2, 3])\n  refund(a)",
        "for i in [1]:\n  a, b = echo([1, 2, 3])\n  refund(a)",
        "x = [refund(a) for a, b in echo([[1, 2, 3]])]",
        "x = [refund(a) for a, b in [(1, 2, 3)]]",
        "for a, b in zip([1], [2], [3]):\n  refund(a)",
        "for n, (a, b) in enumerate(echo([[1, 2, 3]])):\n  refund(a)",
    ],
)
def test_no_effect_gets_a_name_from_a_value_of_the_wrong_length(run, office, lines):
    result = run(office.agent(lines, limits=Limits(max_replans=0)), GOAL)

    assert office.refunds == []
    assert "values to unpack" in result["reason"]


@pytest.mark.parametrize(
    "lines",
    [
        "a, b = pair()\nmail(a)",
        "p = pair()\n*a, (b,) = p\nmail(a[0])",
        "if echo(1):\n  a, b = pair()\n  mail(b[0])",
        "ps = [pair() for _ in [1]]\nx = [mail(a) for a, b in ps]",
    ],
)
def test_unpacking_passes_on_the_objects_themselves(run, office, lines):
    thing = object()

    def pair():
        """Two values."""
        return thing, [thing]

    run(office.agent(lines, tools=[pair]), GOAL)

    assert office.mails == [thing]


@pytest.mark.parametrize(
    ("lines", "refunded"),
    [
        ("d[2] += refund(2).refunded", []),
        ("for k in [1, 2]:\n  d[k] += [refund(k)]", [1]),
        ("for k in [1, 2]:\n  d[k] = d[k] + [refund(k)]", [1]),
        ("for k in [1, 2]:\n  d[k].append(refund(k))", [1]),
        ("for k in [1, 2]:\n  if k > 0:\n    d[k].append(k)\n    refund(k)", [1]),
    ],
)
def test_a_missing_key_fails_before_the_effect_as_in_python(run, office, lines, refunded):
    result = run(office.agent(f"d = {{1: []}}\n{lines}", limits=Limits(max_replans=0)), GOAL)

    assert set(office.refunded) <= set(refunded)  # the failure may also hold back the other item
    assert "KeyError: 2" in result["reason"]


def test_a_tool_with_a_builtins_name_is_called_only_where_it_is_written(run, office):
    def named(name):
        return StructuredTool.from_function(lambda x=0, key=0: name, name=name, description="Mine.")

    lines = "ids = []\nids.extend(list_orders())\nx = next(ids)"
    result = run(office.agent(lines, tools=[named("list"), named("next")]), GOAL)

    assert (outputs(result)["ids__2"], outputs(result)["x"]) == ([1, 2, 3, 4, 5], "next")
    agent = create_planner_agent(None, [*office.tools, named("max")])
    with pytest.raises(PlanError, match="cannot call a tool"):
        run(agent, {"plan": Plan.parse("x = max([1], key=lambda i: refund(i))")})


def test_a_line_that_does_without_an_error_reply_gets_none(run, office):
    run(office.agent("p = echo('Error: bad')\nm = mail(p).partial()"), GOAL)

    assert office.mails == [None]


KEPT_AFTER_PAYING = (
    "os = []\nfor i in [1, 2, 3]:\n  o = get_order(i)\n  r = refund(i)\n  os.append(o)\nms = [mail(o) for o in os]"
)


@pytest.mark.parametrize("tool", ["get_order", "refund"])
def test_a_reply_that_a_pass_appends_after_an_effect_goes_on_by_itself_unless_that_failed(run, office, tool):
    office.replies[tool, 2] = "Error: no"
    run(office.agent(KEPT_AFTER_PAYING), GOAL)

    assert sorted(order["id"] for order in office.mails) == [1, 3]


def test_it_is_still_stopped_if_it_is_empty(run, office):
    office.replies["get_order", 2] = " "
    run(office.agent(KEPT_AFTER_PAYING), GOAL)

    assert " " not in office.mails and len(office.mails) == 2


@pytest.mark.parametrize(
    "plan",
    [
        "for i in [1, 2, 3]:\n  o = get_order(i)\n  r = refund(i)",
        "r = [refund(o.id) for o in [get_order(i) for i in [1, 2, 3]]]",
    ],
)
@pytest.mark.parametrize(
    ("patches", "at_b"),
    [
        (["r = [refund(i, bank='B') for i in [1, 2, 3]]", "keep(r)"], [2]),
        (["r = [refund(i, 2, 'B') for i, _ in zip([1, 2, 3], 'abc')]", "keep(r)"], [2]),
        (["r = [refund(i, bank='B') for i in ['1', '2', '3']]", "keep(r)"], [2]),
        (
            ["r = [refund(i, bank='B') for i in [1, 2, 3]]", "r = [refund(i, 5, 'B') for i in [1, 2, 3]]", "keep(r)"],
            [2],
        ),
        (["r = [refund(i, bank='B') for i in [2, 4]]"], [2, 4]),
        (["r = [refund(i, bank='B') for i in [1, 2, 3]]\nredo(r)"], [1, 2, 3]),
    ],
)
def test_a_partly_failed_fan_out_over_other_items_does_not_repeat_what_worked(run, office, plan, patches, at_b):
    office.replies["refund", 2] = "Error: try B"

    result = run(office.agent(plan, patches=patches, limits=Limits(max_replans=3)), GOAL)

    assert sorted((bank, id) for id, _, bank in office.refunds) == [("A", 1), ("A", 3), *(("B", id) for id in at_b)]
    assert result["status"] == "done"


@pytest.mark.parametrize(
    ("patches", "at_b", "not_made"),
    [
        (["r = [refund(i, i + 0.5, 'B') for i in [1, 2, 3]]", "drop(r)\ne = echo(1)"], [(2, 2.5)], ""),
        (["r = [refund(i, i + 0.5, 'B') for i in [1, 2, 3]]", "keep(r)"], [(2, 2.5)], "id=1, amount=1.5"),
        (["r = [refund(i, 10, 'B') for i in [2, 4]]"], [(2, 10), (4, 10)], ""),
        (["r = [refund(i, 30, 'B') for i in [2]]"], [(2, 30)], ""),
        (["r = [refund(i, 5, 'B') for i in [1]]", "keep(r)\nm = refund(1, 5, 'B')"], [(1, 5)], ""),
    ],
)
def test_nor_if_an_argument_that_varied_changes_too(run, office, patches, at_b, not_made):
    office.replies["refund", 2] = "Error: try B"
    plan = "r = [refund(i, n) for i, n in [(1, 10), (2, 10), (3, 30)]]"

    result = run(office.agent(plan, patches=patches), GOAL)

    assert sorted(each[:2] for each in office.refunds if each[2] == "A") == [(1, 10), (3, 30)]
    assert (result["status"], sorted(each[:2] for each in office.refunds if each[2] == "B")) == ("done", at_b)
    assert not_made in result["reason"]


@pytest.mark.parametrize(
    ("lines", "greeted"),
    [
        (["n for n in ['ann', 'bob']", "n, 'B' for n in ['Ann', 'Bob']"], ["Bob", "ann"]),
        (["n for n in ['Bob', 'bob']", "n, 'B' for n, _ in [('bob', 1)]"], ["Bob", "bob"]),
        (
            ["n, v for n, v in [('ann', 'A'), ('bob', 'A')]", "n, v for n, v in [('ann', 'B'), ('bob', 'B')]"],
            ["ann", "bob"],
        ),
        (
            ["{'to': n} for n in ['ann', 'bob']", "{'to': n, 'x': x}, 'B' for n, x in [('ann', 1), ('bob', 2)]"],
            ["ann", "bob"],
        ),
        (
            [
                "n for n in ['ann', 'bob', 'cy']",
                "n, 'B' for n in ['ann', 'bob', 'cy']",
                "n, v for n, v in zip(['bob', 'cy'], 'CC')",
            ],
            ["ann", "bob", "cy"],
        ),
    ],
    ids=["another case", "ids that differ in case", "changed items", "an id in a record", "a second try that worked"],
)
def test_however_its_items_are_rewritten_each_is_acted_on_once(run, office, lines, greeted):
    def greet(whom: str | dict, via: str = "A"):
        """Greet."""
        name = whom["to"] if isinstance(whom, dict) else whom
        if (name, via) in [("bob", "A"), ("cy", "A"), ("cy", "B")]:
            return "Error: unknown"
        office.mails.append(name)
        return "sent"

    plan, *patches = (f"r = [greet({line.replace(' for ', ') for ', 1)}]" for line in lines)

    run(office.agent(plan, patches=[*patches, "keep(r)"], tools=[greet]), GOAL)

    assert sorted(office.mails) == greeted
