"""Work that runs again does not make its effects again."""

import pytest
from langchain_core.tools import tool
from langgraph.checkpoint.memory import InMemorySaver
from pydantic import BaseModel

from planner_agent import Patch, PlanError, SetupError, create_planner_agent, exclusive
from tests.effects.shop import (
    GOAL,
    ROUTES,
    edit,
    ledger,
    scripted,
)
from tests.support.plans import APPROVE, call, statuses

BILL = "q = echo(value=5)\np = PAY.after(q)\nc = audit().after(p)"
SAME_QUOTE = 'q = echo(value=5, source="other")'


@pytest.mark.parametrize("way", ROUTES)
def test_a_patch_upstream_does_not_repeat_the_effect(run, shop, thread, way):
    shop.object_once()
    result = run(shop.paying(way, BILL, SAME_QUOTE, checkpointer=InMemorySaver()), GOAL, thread)
    assert (result["status"], shop.paid) == ("done", [5])
    assert [(effect.subtask, effect.superseded) for effect in result["effects"]] == [("p", False)]


@pytest.mark.parametrize("way", [way for way in ROUTES if way != "as_tool"])
def test_reruns_of_reruns_do_not_repeat_the_effect(run, rerun, shop, way):
    agent = shop.paying(way, BILL)
    result = run(agent, GOAL)
    for source in ("second", "third"):
        result = rerun(agent, result, Patch(add=[call("q", "echo", value=5, source=source)]))
    assert (result["status"], shop.paid, len(result["effects"])) == ("done", [5], 1)
    assert any(step.reused for step in result["results"]["p"].steps)


def test_an_exclusive_tool_is_not_called_again_after_a_patch(run, shop):
    shop.object_once()
    shop.pay = exclusive(shop.pay)
    result = run(shop.paying("seeded", BILL, SAME_QUOTE), GOAL)
    paid = result["results"]["p"]
    assert (shop.paid, paid.output, paid.reused, paid.steps[0].reused) == ([5], "receipt 1", True, True)


def test_a_graph_wired_by_hand_does_not_repeat_the_effect(run, shop):
    shop.object_once()
    result = run(shop.wired_by_hand(BILL.replace("PAY", "pay(amount=5)"), SAME_QUOTE), GOAL)
    assert (result["status"], shop.paid) == ("done", [5])


@pytest.mark.parametrize("spelling", ["amount=5.0", 'amount="5"', 'currency="EUR", amount=5', "amount=q"])
def test_another_spelling_is_the_same_call(run, shop, spelling):
    shop.object_once()
    result = run(shop.paying("seeded", BILL, f"p = pay({spelling})\nc = audit().after(p)"), GOAL)
    assert (result["status"], shop.paid) == ("done", [5])


class Order(BaseModel):
    sku: str
    count: int = 1


@pytest.mark.parametrize("spelling", ['{"count": 1, "sku": "a"}', '{"sku": "a", "count": "1"}'])
def test_defaults_inside_an_argument_are_filled_in(run, shop, spelling):
    orders = []

    def place(order: Order) -> str:
        orders.append(order)
        return "placed"

    shop.object_once()
    text = 'p = place(order={"sku": "a"})\nc = audit().after(p)'
    result = run(shop.agent(text, f"p = place(order={spelling})\nc = audit().after(p)", tools=[place]), GOAL)
    assert (result["status"], orders) == ("done", [Order(sku="a")])


def test_new_arguments_from_upstream_do_not_pay_a_second_time(run, rerun, shop):
    agent = shop.agent("q = echo(value=5)\np = pay(amount=q)\nm = mail(text=p)")
    held = rerun(agent, run(agent, GOAL), outputs={"q": 7})
    assert (held["status"], statuses(held)["p"], shop.paid) == ("partial", "skipped", [5])
    assert "repeat=['p']" in held["reason"]
    assert (rerun(agent, held, repeat=["p", "m"])["status"], shop.paid) == ("done", [5, 7])


def test_an_effect_outlasts_a_subtask_that_no_longer_shows_it(run, rerun, shop):
    agent = shop.agent("a = audit()\np = pay(amount=5).after(a)", subtasks={"a": "FAILED: down"})
    first = run(agent, GOAL)
    shop.objections = [ValueError("down")]
    broken = rerun(agent, first, repeat=["a"])
    assert (statuses(broken)["p"], [effect.superseded for effect in broken["effects"]]) == ("skipped", [True])
    assert "pay(amount=5)" in broken["reason"]
    assert (rerun(agent, broken)["status"], shop.paid) == ("done", [5])


def test_a_worker_that_paid_and_then_failed_does_not_pay_again(run, rerun, shop):
    agent = shop.agent('p = task("Pay")', subtasks={"p": [("pay", {"amount": 5}), "FAILED: no receipt"]})
    first = run(agent, GOAL)
    shop.model.subtasks["p"][1] = "Paid."
    assert (first["status"], rerun(agent, first)["status"], shop.paid) == ("partial", "done", [5])


@pytest.mark.parametrize(("more", "paid"), [("", [5, 5, 5]), ("\nredo(p)", [5] * 5)], ids=["rewritten", "redone"])
def test_a_partly_failed_fan_out_of_identical_items(run, shop, more, paid):
    shop.pay = exclusive(shop.pay)
    shop.before_paying = [None, ValueError("declined")]
    line = "p = pay(amount=item).each([5, 5, 5])"
    result = run(shop.agent(line, line + more, subtasks={"p": "FAILED: declined"}), GOAL)
    assert (result["status"], shop.paid) == ("done", paid)


def test_a_partly_failed_fan_out_with_other_arguments_runs_only_its_failed_items(run, shop):
    shop.pay = exclusive(shop.pay)
    shop.before_paying = [None, ValueError("declined")]
    lines = "p = pay(amount=item).each([1, 2, 3])", 'p = pay(amount=item, currency="USD").each([1, 2, 3])'
    result = run(shop.agent(*lines, subtasks={"p": "FAILED: declined"}), GOAL)
    assert (result["status"], shop.paid) == ("done", [1, 3, 2])


def test_a_function_worker_knows_its_items_in_another_order(run, shop):
    shop.object_once()
    text = 'q = echo(value=[1, 2])\np = task("Pay").by("clerk").each(q)\nc = audit().after(p)'
    workers = {"clerk": lambda context: shop.pay(context.item)}
    result = run(shop.agent(text, "q = echo(value=[3, 2, 1])", workers=workers), GOAL)
    assert (result["status"], sorted(shop.paid)) == ("done", [1, 2, 3])


def test_a_call_that_a_person_edited_is_not_made_again_as_planned(run, shop, thread):
    shop.object_once()
    agent = shop.paying("seeded", BILL, SAME_QUOTE, interrupt_on={"pay": True}, checkpointer=InMemorySaver())
    run(agent, GOAL, thread)
    result = run(agent, edit("pay", amount=4), thread)
    if "__interrupt__" in result:
        run(agent, APPROVE, thread)
    assert shop.paid == [4]


@pytest.mark.parametrize("way", ROUTES)
def test_a_run_that_is_resumed_after_a_stop_does_not_pay_again(run, shop, thread, way):
    shop.objections = [SetupError("the key has expired")]
    agent = shop.paying(way, BILL, checkpointer=InMemorySaver())
    with pytest.raises(SetupError):
        run(agent, GOAL, thread)
    result = run(agent, None, thread)
    assert (result["status"], shop.paid, len(result["effects"])) == ("done", [5], 1)


def test_the_replanner_and_the_responder_are_told_of_a_dropped_effect(run, shop):
    shop.object_once()
    result = run(shop.agent("p = pay(amount=5)\nc = audit().after(p)", "drop(p)\nc = audit()"), GOAL)
    assert ledger(result) == [("pay", "ok")]
    assert "pay(amount=5): made" in shop.prompts("replanner")[0]
    assert "pay(amount=5)" in shop.prompts("responder")[0]


def test_the_replanner_is_shown_every_item_of_a_wide_fan_out(run, shop):
    shop.object_once()
    run(shop.agent(f"p = pay(amount=item).each({list(range(70))})\nc = audit().after(p)"), GOAL)
    assert [n for n in range(70) if f"pay(amount={n}) -> receipt" not in shop.prompts("replanner")[0]] == []


def test_a_tool_that_opts_out_is_not_called_again_for_a_reply_that_reads_as_an_error(run, rerun):
    logged = []

    @tool
    def log(text: str) -> str:
        """Log a line."""
        logged.append(text)
        return text

    log.metadata = {"error_replies": False}
    agent = create_planner_agent(scripted('a = log(text="Error 7")'), [log])
    assert (rerun(agent, run(agent, GOAL))["status"], logged) == ("done", ["Error 7"])


@pytest.mark.parametrize("words", [{"redo": ["nope"]}, {"keep": ["nope"]}, {"redo": ["p"], "keep": ["p"]}])
def test_a_patch_that_cannot_be_followed_is_refused(run, rerun, shop, words):
    agent = shop.agent("p = pay(amount=5)")
    first = run(agent, GOAL)
    with pytest.raises(PlanError):
        rerun(agent, first, Patch(**words))
    assert shop.paid == [5]


def test_a_second_rerun_of_one_result_on_its_thread_does_not_pay_again(run, rerun, shop, thread):
    shop.before_paying = [ValueError("declined")]
    agent = shop.agent("p = pay(amount=5)", subtasks={"p": "FAILED: declined"}, checkpointer=InMemorySaver())
    first = run(agent, GOAL, thread)
    for _ in range(2):
        rerun(agent, first, config=thread)
    assert shop.paid == [5]


def test_a_dropped_workers_call_is_not_made_again_under_another_name(run, shop):
    script = {"t": [("pay", {"amount": 5}), "FAILED: no receipt"]}
    result = run(shop.agent('t = task("Pay")', "drop(t)\np = pay(amount=5)", subtasks=script), GOAL)
    assert (result["status"], shop.paid, result["results"]["p"].reused) == ("done", [5], True)
