"""No effect follows from a call, a check or an item that has failed. The models are scripted."""

import threading

import pytest

from planner_agent import Plan, create_planner_agent, read_only
from planner_agent.testing import ScriptedModel
from tests.effects.shop import GOAL, PATIENCE

REFUSED = ValueError("card refused")
ORDERS = 'os = [echo(n) for n in [1, "Error: gone", 3]]\n'


@pytest.mark.parametrize("line", ["p = pay(5)", 'p = pay(5).then("Say how it went")'])
@pytest.mark.parametrize("calls", [[], [("echo", {"value": 1})], [("pay", {"amount": "much"})]])
def test_a_workers_words_do_not_stand_in_for_an_effect_that_raised(run, shop, line, calls):
    shop.before_paying.append(REFUSED)

    result = run(shop.agent(f'{line}\nmail("paid")', subtasks={"p": [*calls, "It did not go through."]}), GOAL)

    assert (result["results"]["p"].status, shop.mailed) == ("failed", [])
    assert "card refused" in result["reason"] and "It did not go through." in result["reason"]


def test_another_effect_does(run, shop):
    shop.before_paying.append(REFUSED)

    result = run(shop.agent('p = pay(5)\nmail("paid")', subtasks={"p": [("pay", {"amount": 5}), "Paid."]}), GOAL)

    assert (result["status"], shop.paid, shop.mailed) == ("done", [5], ["paid"])


@pytest.mark.parametrize(
    ("suffix", "calls", "mailed"),
    [("", [], []), ("", [("audit", {})], ["words"]), ('.then("Say whether it is up")', [], ["words"])],
)
def test_nor_for_a_read_unless_the_plan_asks_for_words(run, shop, suffix, calls, mailed):
    shop.objections.append(OSError("down"))

    run(shop.agent(f"a = audit(){suffix}\nmail(a)", subtasks={"a": [*calls, "words"]}), GOAL)

    assert shop.mailed == mailed


def test_the_worker_of_a_failed_read_makes_no_effect_ahead_of_a_check(run, shop):
    has_tried = threading.Event()

    @read_only
    def balance() -> int:
        """The balance."""
        assert has_tried.wait(PATIENCE)
        return 0

    def give_up(messages):
        has_tried.set()
        return "FAILED: no way"

    shop.objections.append(OSError("down"))
    script = {"a": [("pay", {"amount": 1}), give_up]}

    result = run(shop.agent("check(balance() > 5)\na = audit()", subtasks=script, tools=[balance]), GOAL)

    assert (result["results"]["check_1"].status, shop.paid) == ("contradicted", [])


@pytest.mark.parametrize("plan", ["c = check(echo(9) > 5)\na = audit().after(c)", "a = audit()\ncheck(echo(9) > 5)"])
def test_it_may_act_where_no_check_is_passed_by(run, shop, plan):
    shop.objections.append(OSError("down"))

    result = run(shop.agent(plan, subtasks={"a": [("pay", {"amount": 1}), "ok"]}), GOAL)

    assert (result["status"], shop.paid) == ("done", [1])


def test_or_where_the_check_was_seen_to_pass_in_an_earlier_round(run, shop):
    shop.objections.append(OSError("down"))
    script = {"a": [("pay", {"amount": 1}), "ok"]}
    model = ScriptedModel(plan="check(echo(9) > 5)\nend", answer=["a = audit()\nend", "answer: ok"], subtasks=script)

    assert (run(create_planner_agent(model, shop.tools), GOAL)["status"], shop.paid) == ("done", [1])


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
    ],
)
def test_an_effect_that_is_not_misled_by_a_kept_failure_goes_on(run, shop, lines, mailed):
    result = run(shop.agent(f"{ORDERS}{lines}\nn = len(os)", "keep(os)"), GOAL)

    assert (result["status"], shop.mailed) == ("done", [mailed])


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
