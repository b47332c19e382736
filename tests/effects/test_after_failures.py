"""No effect follows from a call, a check or an item that has failed. The models are scripted."""

import threading

import pytest
from langchain_core.tools import StructuredTool

from planner_agent import Patch, Plan, create_planner_agent, read_only, rerun
from planner_agent.testing import ScriptedModel
from tests.effects.shop import GOAL, PATIENCE, REJECT, guarded
from tests.support.plans import APPROVE

REFUSED = ValueError("card refused")
ORDERS = 'os = [echo(n) for n in [1, "Error: gone", 3]]\n'


@pytest.mark.parametrize("line", ["p = pay(5)", 'p = pay(5).then("Say how it went")'])
@pytest.mark.parametrize("calls", [[], [("echo", {"value": 1})], [("pay", {"amount": "much"})]])
def test_a_workers_words_do_not_stand_in_for_an_effect_that_raised(run, shop, line, calls):
    shop.before_paying.append(REFUSED)

    result = run(shop.agent(f'{line}\nmail("paid")', subtasks={"p": [*calls, "It did not go through."]}), GOAL)

    assert (result["results"]["p"].status, shop.mailed) == ("failed", [])
    assert "card refused" in result["reason"] and "It did not go through." in result["reason"]


def test_another_call_of_its_tool_does(run, shop):
    shop.before_paying.append(REFUSED)

    result = run(shop.agent('p = pay(5)\nmail("paid")', subtasks={"p": [("pay", {"amount": 5}), "Paid."]}), GOAL)

    assert (result["status"], shop.paid, shop.mailed) == ("done", [5], ["paid"])


@pytest.mark.parametrize("call", [("LAST CALLS", "echo", {"value": 1}), ("lookup", {})])
def test_nor_does_a_read_that_ends_the_work(run, shop, call):
    lookup = read_only(
        StructuredTool.from_function(lambda: "unpaid", name="lookup", description="", return_direct=True)
    )
    shop.before_paying.append(REFUSED)

    result = run(shop.agent('p = pay(5)\nmail("paid")', subtasks={"p": [call]}, tools=[lookup]), GOAL)

    assert (result["results"]["p"].status, shop.mailed) == ("failed", [])
    assert "card refused" in result["reason"]


@pytest.mark.parametrize(
    ("replies", "output"),
    [([("write", {"text": "IOU"}), "Noted."], "Noted."), ([("LAST CALLS", "write", {"text": "IOU"})], "written")],
)
@pytest.mark.parametrize("patches", [[], ["keep(p)"]])
def test_the_replanner_decides_whether_an_effect_of_another_tool_will_do(run, shop, replies, output, patches):
    shop.before_paying.append(REFUSED)

    result = run(shop.agent("p = pay(5)\nmail(p)", *patches, subtasks={"p": replies}), GOAL)

    assert (result["status"], shop.mailed) == (("done", [output]) if patches else ("partial", []))
    assert 'card refused\nThe worker then called write(text="IOU")' in result["reason"]
    assert 'The worker then called write(text="IOU")' in shop.prompts("responder")[0]


def test_a_rerun_makes_such_a_call_only_if_it_is_told_to(run, rerun, shop):
    shop.before_paying.append(REFUSED)
    replies = iter([("mail", {"text": "a cheque"}), "Sent a cheque."] * 2)
    agent = shop.agent("p = pay(5)", subtasks={"p": lambda messages: next(replies)})

    again = rerun(agent, run(agent, GOAL))

    assert (shop.paid, shop.mailed) == ([], ["a cheque"])
    assert (rerun(agent, again, repeat=["p"])["status"], shop.paid) == ("done", [5])


def test_a_patch_makes_it_by_writing_it_again(run, shop):
    shop.before_paying.append(REFUSED)
    script = {"p": [("mail", {"text": "it failed"}), "I told billing."]}

    result = run(shop.agent("p = pay(5)", "p = pay(5)", subtasks=script), GOAL)

    assert (result["status"], shop.paid) == ("done", [5])


PAID_BEFORE = {"p": [("audit", {}), "It was paid already."]}


def test_what_only_waits_for_a_kept_call_that_raised_goes_on(run, shop):
    shop.before_paying.append(REFUSED)

    result = run(shop.agent('p = pay(5)\nmail("paid")', "keep(p)", subtasks=PAID_BEFORE), GOAL)

    assert (result["status"], shop.mailed) == ("done", ["paid"])
    assert "'p', which failed: ValueError: card refused" in result["reason"]


@pytest.mark.parametrize(
    "line", ["m = mail(p)", 'm = mail(f"got {p}")', "x = [p]\nm = mail(x)", "m = [mail(x) for x in p]"]
)
def test_what_uses_its_missing_output_does_not(run, shop, line):
    shop.before_paying.append(REFUSED)

    result = run(shop.agent(f'p = pay(5)\nw = write("a").after(p)\n{line}', "keep(p)", subtasks=PAID_BEFORE), GOAL)

    assert (result["status"], result["results"]["m"].status) == ("partial", "skipped")
    assert (shop.file, shop.mailed) == ("a", [])


@pytest.mark.parametrize("line", ["p = pay(5)", "p = pay(5).until(last)"])
@pytest.mark.parametrize("bar", ["rejected", "in doubt"])
def test_keep_gets_past_no_rejection_and_no_doubt(run, thread, shop, line, bar):
    shop.after_paying.append(TimeoutError())
    agent = shop.agent(f'{line}\nmail("paid")', "keep(p)", subtasks={"p": "FAILED: no"}, **guarded())
    run(agent, GOAL, thread)

    result = run(agent, REJECT if bar == "rejected" else APPROVE, thread)

    assert (result["revisions"][0].patch, shop.mailed) == (Patch(keep=["p"]), [])
    assert result["status"] != "done"


def test_nor_a_check_that_could_not_be_made(run, shop):
    result = run(shop.agent('n = echo(1)\nc = check(n.total > 5)\nmail("fine")', "keep(c)"), GOAL)

    assert (result["status"], shop.mailed) == ("partial", [])


@pytest.mark.parametrize(
    ("suffix", "calls", "mailed"),
    [("", [], []), ("", [("audit", {})], ["words"]), ('.then("Say whether it is up")', [], ["words"])],
)
def test_nor_for_a_read_unless_the_plan_asks_for_words(run, shop, suffix, calls, mailed):
    shop.objections.append(OSError("down"))

    run(shop.agent(f"a = audit(){suffix}\nmail(a)", subtasks={"a": [*calls, "words"]}), GOAL)

    assert shop.mailed == mailed


@pytest.mark.parametrize(
    ("plan", "paid"), [("a = audit()\np = pay(1).after(a)", [1]), ("check(echo(0) > 5)\na = audit()", [])]
)
def test_the_worker_of_a_failed_read_neither_repeats_another_lines_effect_nor_passes_a_check(run, shop, plan, paid):
    shop.objections.append(OSError("down"))

    run(shop.agent(plan, subtasks={"a": [("pay", {"amount": 1}), ("audit", {}), "ok"]}), GOAL)

    assert shop.paid == paid


def test_an_effect_that_such_a_read_needs_is_for_the_re_planner(run, shop):
    shop.objections.append(OSError("unpaid"))
    script = {"a": [("pay", {"amount": 1}), "FAILED: it needs pay(1)"]}
    model = ScriptedModel(plan="a = audit()\nend", subtasks=script, patches=["p = pay(1)\na = audit().after(p)\nend"])

    result = run(create_planner_agent(model, shop.tools), GOAL)

    assert (result["status"], [(each.subtask, each.call.name) for each in result["effects"]]) == (
        "done",
        [("p", "pay")],
    )


def test_a_read_with_further_work_may_act(run, shop):
    result = run(
        shop.agent('a = audit().then("Pay what is due")', subtasks={"a": [("pay", {"amount": 1}), "ok"]}), GOAL
    )

    assert (result["status"], shop.paid) == ("done", [1])


@pytest.mark.parametrize(
    "check",
    ["check(echo(1).total > 5)", 'check(echo("Error: gone") > 5)', "for n in echo([1]):\n    check(n.total > 5)"],
)
def test_partial_does_not_get_past_a_check_that_could_not_be_made(run, shop, check):
    result = run(shop.agent(f"{check}\np = pay(1).partial()"), GOAL)

    assert (result["results"]["p"].status, shop.paid) == ("skipped", [])


@pytest.mark.parametrize(
    "lines",
    [
        'm = mail(f"got {len(os)}")',
        "ps = [pay(o) for o in os]\nn = len(ps)\nm = mail(n)",
        'm = mail("all of them") if len(os) == 3 else None',
        'm = mail(f"got {os[1]}")',
        "m = [mail(o) for o in reversed(os)]",
        'by_name = dict(zip("abc", os))\nm = [mail(o) for name, o in by_name.items()]',
        'm = [task("Mail it", o) for o in reversed(os)]',
        'check(len(os) == 3)\nm = mail("all of them")',
        'n = len(os)\ncheck(n == 3)\nm = mail("all of them").partial()',
        't = ask("Say how many", len(os))\nm = mail(t)',
        'n = len(os)\nt = ask("Say how many", n)\nm = mail(t)',
        'n = len(os)\nm = task("Mail the count", n)',
        "e = echo(len(os))\nm = mail(e)",
        "es = [echo([n, len(os)]) for n in [1]]\nm = [mail(e) for e in es]",
        'm = mail({"count": len(os), "all": os})',
    ],
)
def test_no_effect_takes_a_kept_failure_for_an_item(run, shop, lines):
    result = run(shop.agent(ORDERS + lines, "keep(os)"), GOAL)

    assert (result["status"], result["results"]["m"].status, shop.mailed) == ("partial", "failed", [])
    assert "None for each failed item" in result["reason"]


MENDED = 'mail(f"paid {len([p for p in ps if p])}")'


@pytest.mark.parametrize("patches", [[f"keep(os)\nm = {MENDED}"], ["keep(os)", f"m = {MENDED}"]])
def test_it_is_made_once_it_is_written_again(run, shop, patches):
    result = run(shop.agent(ORDERS + 'ps = [pay(o) for o in os]\nm = mail(f"paid {len(ps)}")', *patches), GOAL)

    assert (result["status"], sorted(shop.paid), shop.mailed) == ("done", [1, 3], ["paid 2"])
    assert "Error: gone" in result["reason"]


@pytest.mark.parametrize(
    ("lines", "mailed"),
    [
        ("mail(os)", [1, None, 3]),
        ("good = [o for o in os if o]\nmail(len(good))", 2),
        ("m = mail(len(os)).partial()", 3),
        ('mail({"orders": os})', {"orders": [1, None, 3]}),
        ('mail([{"orders": [os]}])', [{"orders": [[1, None, 3]]}]),
        ("e = echo(os)\nmail(e)", [1, None, 3]),
        ('e = echo(len(os))\nmail("bye")', "bye"),
        ("good = [o for o in os if o]\ncheck(len(good) < 3)\nmail(1)", 1),
    ],
)
def test_an_effect_that_is_not_misled_by_a_kept_failure_goes_on(run, shop, lines, mailed):
    result = run(shop.agent(f"{ORDERS}{lines}\nn = len(os)", "keep(os)"), GOAL)

    assert (result["status"], shop.mailed) == ("done", [mailed])


@pytest.mark.parametrize(
    ("lines", "patch", "mailed"),
    [
        ("c = check(len(os) > 1)\nmail(1)", "keep(c)", [1]),
        ("c = check(len(os) == 3)\nmail(1)", "c = check(any(os))", [1]),
        ("e = echo(len(os))\nmail(e)", "e = echo(2)", [2]),
        ("n = len(os)\nm = mail(n)\nmail(m)", "m = mail(n - 1)", [2, "sent"]),
    ],
)
def test_one_line_that_is_written_again_or_kept_frees_all_that_rests_on_it(run, shop, lines, patch, mailed):
    result = run(shop.agent(ORDERS + lines, f"keep(os)\n{patch}"), GOAL)

    assert (result["status"], shop.mailed) == ("done", mailed)


COUNTS = [
    "n = 0\nfor i in [1, 2, 3]:\n    p = pay(i)\n    n += 1\nm = mail(n)",
    "ids = []\nfor i in [1, 2, 3]:\n    p = pay(i)\n    ids.append(i)\nm = mail(len(ids))",
    "es = []\nfor i in [1, 2, 3]:\n    e = echo(i)\n    p = pay(i)\n    es.append(e)\nm = mail(len(es))",
    "n = 0\nfor i in [0, 1, 2, 3]:\n    if i:\n        p = pay(i)\n        n += 1\nm = mail(n)",
    "n = 0\nfor row in [[1, 2], [3]]:\n    for i in row:\n        p = pay(i)\n        n += 1\nm = mail(n)",
    "for row in [[1, 2, 3]]:\n    n = 0\n    for i in row:\n        p = pay(i)\n        n += 1\n    m = mail(n)",
]


@pytest.mark.parametrize("plan", COUNTS)
@pytest.mark.parametrize("patches", [[], ["keep(p)"]])
def test_a_loop_does_not_count_a_pass_whose_effect_failed(run, shop, plan, patches):
    shop.before_paying.append(REFUSED)

    result = run(shop.agent(plan, *patches, subtasks={"p": "FAILED: refused"}), GOAL)

    assert (result["status"], len(shop.paid), shop.mailed) == ("partial", 2, [])


@pytest.mark.parametrize("plan", [COUNTS[0], COUNTS[1], COUNTS[0].replace("p = ", ""), COUNTS[1].replace("p = ", "")])
def test_it_counts_them_all_once_the_loop_has_been_repaired(run, shop, plan):
    shop.before_paying.append(REFUSED)
    loop = "\n".join(plan.splitlines()[1:-1])

    result = run(shop.agent(plan, loop, subtasks=dict.fromkeys(["p", "pay_1"], "FAILED: refused")), GOAL)

    assert (result["status"], sorted(shop.paid), shop.mailed) == ("done", [1, 2, 3], [3])


@pytest.mark.parametrize(
    ("body", "mailed"),
    [("ids.append(i)\n    p = pay(i)", [0, 1]), ("if i:\n        p = pay(i)\n    else:\n        ids.append(i)", [0])],
)
def test_what_a_pass_adds_before_or_in_place_of_an_effect_does_not_rest_on_it(run, shop, body, mailed):
    shop.before_paying.append(REFUSED)
    plan = f"ids = []\nfor i in [0, 1]:\n    {body}\nm = mail(ids)"

    run(shop.agent(plan, "keep(p)", subtasks={"p": "FAILED: refused"}), GOAL)

    assert shop.mailed == [mailed]


@pytest.mark.parametrize(
    "lines",
    [
        'mail(f"got {len([o for o in os if o])}")',
        'good = [o for o in os if o]\nmail(text=f"got {len(good)}")',
        'mail("got 2")',
        'drop(mail_1)\nmail(f"got {len(os) - 1}")',
    ],
)
def test_a_corrected_call_with_no_name_is_made_once(run, shop, lines):
    result = run(shop.agent(ORDERS + 'mail(f"got {len(os)}")', f"keep(os)\n{lines}"), GOAL)

    assert (result["status"], shop.mailed) == ("done", ["got 2"])


@pytest.mark.parametrize(("then", "count"), [("keep(mail_1)\nmail({})", 2), ("mail_1 = mail({})", 1)])
def test_a_call_that_may_or_may_not_be_meant_in_place_of_a_waiting_one_goes_back(run, shop, then, count):
    warning = 'f"{os.count(None)} missing"'
    patches = [f"keep(os)\nmail({warning})", f"keep(os)\n{then.format(warning)}"]
    result = run(shop.agent(ORDERS + "mail(os)", *patches), GOAL)

    assert (result["status"], len(shop.mailed), "1 missing" in shop.mailed) == ("done", count, True)


@pytest.mark.parametrize("use", ['t = ask("Word the receipt", p)\nmail(t)', 't = task("Word it", p)\nmail(t)'])
def test_no_model_goes_on_from_a_kept_failure_that_left_no_output(run, shop, use):
    shop.before_paying.append(REFUSED)
    result = run(shop.agent(f"p = pay(5)\n{use}", "keep(p)", subtasks={"p": "FAILED: refused"}), GOAL)

    assert (result["results"]["t"].status, shop.mailed) == ("skipped", [])


def test_a_template_does_not_count_kept_failures(run, shop):
    patch = 'keep(os)\nanswer = f"I have {len(os)} orders."'
    model = ScriptedModel(plan=f"{ORDERS}end", patches=[patch], answer="I have two of three.")

    assert run(create_planner_agent(model, shop.tools), GOAL)["answer"] == "I have two of three."


def test_the_reason_names_an_error_that_was_kept(run, shop):
    result = run(shop.agent('e = echo("Error: no")', "keep(e)"), GOAL)

    assert result["status"] == "done" and "'e', which failed: Error: no" in result["reason"]


@pytest.mark.parametrize(
    ("loop", "mailed"),
    [
        ("m = [mail([n, o]) for n, o in enumerate(os)]", [[0, 1], [2, 3]]),
        ("m = [mail([n, o]) for n, o in enumerate(os, 1) if n > 1]", [[3, 3]]),
        ("m = [mail([n, k]) for n, (o, k) in enumerate(zip(os, [7, 8, 9]), start=1)]", [[1, 7], [3, 9]]),
        ("for n, o in enumerate(os):\n    p = pay(o)\n    mail([n, len(p)])", [[0, 9], [2, 9]]),
    ],
)
@pytest.mark.parametrize("patches", [[], ["keep(os)"]])
def test_a_failed_item_stops_only_its_own_pass_of_an_enumerate(run, shop, loop, mailed, patches):
    result = run(shop.agent(ORDERS + loop, *patches), GOAL)

    assert (result["status"], sorted(shop.mailed)) == ("done" if patches else "partial", mailed)


def test_an_item_of_an_enumerate_does_not_wait_for_the_others(run, shop):
    first_is_through = threading.Event()

    @read_only
    def fetch(n: int) -> int:
        """Fetch."""
        assert n == 1 or first_is_through.wait(PATIENCE)
        return n

    def tell(n: int) -> int:
        """Tell."""
        first_is_through.set()
        return n

    plan = "os = [fetch(n) for n in [1, 2]]\nts = [tell(10 * n + o) for n, o in enumerate(os)]"
    result = run(shop.agent(plan, tools=[fetch, tell]), GOAL)

    assert (result["status"], result["results"]["ts"].output) == ("done", [1, 12])


def test_filtered_items_are_numbered_only_once_it_is_known_which_are_left(run, shop):
    plan = ORDERS + "big = [o for o in os if o > 0]\nm = [mail([n, o]) for n, o in enumerate(big)]"

    result = run(shop.agent(plan, "keep(os)"), GOAL)

    assert (result["status"], sorted(shop.mailed)) == ("done", [[0, 1], [1, 3]])


def test_a_saved_plan_with_an_enumerate_can_be_stored_shown_and_called(run, shop):
    lines = "os = [echo(n) for n in [5, 6]]\nm = [mail([n, o]) for n, o in enumerate(os, 1)]".splitlines()
    saved = Plan.parse("\n    ".join(["def tell():", '"""Tell."""', *lines]))
    saved = Plan.model_validate_json(saved.model_copy(update={"source": None}).model_dump_json())

    result = run(shop.agent("t = tell()", tools=[saved]), GOAL)

    assert "for n, o in enumerate(os, 1)" in saved.to_text()
    assert "enumerate(t__os, 1)" in result["plan"].to_svg()
    assert sorted(shop.mailed) == [[1, 5], [2, 6]]


@pytest.mark.parametrize(
    ("waiting", "new"), [('f"{os[0]}: {os[2]}"', "Warning: one is missing"), ('f"Order {os[0]}"', "Order 2 is missing")]
)
def test_a_text_that_only_holds_a_waiting_ones_words_does_not_replace_it(run, shop, waiting, new):
    agent = shop.agent(f"{ORDERS}mail({waiting})", f'keep(os)\nmail("{new}")')

    result = run(agent, GOAL)

    assert (result["status"], shop.mailed) == ("partial", [])
    assert "mail_1" in result["reason"]


def test_a_task_with_no_name_goes_on_after_a_kept_failure_with_none(run, shop):
    shop.before_paying.append(REFUSED)

    result = run(shop.agent('pay(5)\ntask("Write it up")', "keep(pay_1)", subtasks={"pay_1": "FAILED: paid"}), GOAL)

    assert (result["status"], result["results"]["task_1"].status) == ("done", "done")


@pytest.mark.parametrize("use", ["ask", "task"])
@pytest.mark.parametrize("patch", ["keep(pay_1)", "keep(pay_1, t)"])
def test_one_that_is_given_its_missing_value_does_not(run, shop, use, patch):
    shop.before_paying.append(REFUSED)
    plan = f'pay_1 = pay(5)\nt = {use}("Word it", pay_1)\nmail(t)'

    result = run(shop.agent(plan, patch, subtasks={"pay_1": "FAILED: refused"}), GOAL)

    assert (result["results"]["t"].status, shop.mailed) == ("skipped", [])


@pytest.mark.parametrize(
    ("plan", "patch", "status"),
    [
        ('a = echo("Error: gone")\nb = echo(a)', "b = echo(2)", "done"),
        ('a = ask("Who?", echo(1))\nb = echo(f"{a}!")', "b = echo(2)", "done"),
        ('a = echo("Error: gone")\nb = echo(a)\nc = echo(a)', "b = echo(2)", "partial"),
        ('a = echo("Error: gone")\nb = echo(a)\nc = echo(3)', "drop(b)", "partial"),
        ('a = echo("Error: gone")\nb = echo(1).after(a)', "b = echo(2)", "partial"),
        ('a = echo("Error: gone")\nb = echo(a)', "b = echo(2)\nc = echo(a)", "partial"),
        ('a = echo("Error: gone")\nb = mail(echo(a))', "b = mail('x')", "done"),
        ('a = echo("Error: gone")\nb = echo(a)\nc = mail(b)', "b = echo(2)\ndrop(c)", "partial"),
        ('a = task("Pay")\nb = echo(a)', "b = echo(2)", "partial"),
        ("a = pay(echo(5) + 1)\nb = echo(a)", "b = echo(2)", "partial"),
    ],
)
def test_only_a_look_up_that_a_patch_does_without_leaves_the_run_done(run, shop, plan, patch, status):
    shop.before_paying.append(REFUSED)
    model = ScriptedModel(plan=f"{plan}\nend", patches=[f"{patch}\nend"], subtasks={"a": ["FAILED: gone"]})

    result = run(create_planner_agent(model, shop.tools), GOAL)

    assert (result["status"], result["results"]["a"].status) == (status, "failed")
    assert "'a'" in result["reason"]


@pytest.mark.parametrize("second", ["b = mail(a)", "b = mail('x').after(a)", "drop(b)"])
def test_to_go_round_a_failed_look_up_is_not_to_accept_it(run, shop, second):
    patches = ['b = echo("Error: gone too")\nend', f"{second}\nend"]
    model = ScriptedModel(plan='a = echo("Error: gone")\nb = mail(a)\nend', patches=patches)

    assert (run(create_planner_agent(model, shop.tools), GOAL)["status"], shop.mailed) == ("failed", [])


def test_a_new_thought_does_not_let_a_reads_worker_act(run, shop):
    shop.objections.append(OSError("down"))
    agent = shop.agent("a = audit()", subtasks={"a": ["FAILED: down"]})
    first = run(agent, GOAL)

    again = shop.agent("a = audit()", subtasks={"a": [("pay", {"amount": 1})] * 3})
    steps = rerun(again, first, thought=("a", -1, "Try again."))["results"]["a"].steps

    assert shop.paid == [] and any("only reads" in str(step.observation) for step in steps)
