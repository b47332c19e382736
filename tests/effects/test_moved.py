"""Calls that a patch or a `rerun` moves to another id, or to another place in a list. Models are scripted."""

import pytest
from langchain_core.tools import tool
from langgraph.checkpoint.memory import InMemorySaver

from planner_agent import Patch, PlanError, Ref, Subtask, load_run, save_run
from tests.effects.shop import GOAL
from tests.support.plans import call

FAN_OUT = "p = pay(amount=item).each([5, 6])"
GIVES_UP = {"p": "FAILED: declined"}


def pay_each(items, **args):
    return Subtask(id="p", task="Pay", tool="pay", args={"amount": Ref("item"), **args}, for_each=items)


@pytest.mark.parametrize(
    ("plan", "patch"),
    [
        ("p = pay(amount=5)\nq = pay(amount=6)", "p = echo(value=1)\nq = pay(amount=6)\nr = pay(amount=5).after(p)"),
        (FAN_OUT, "p = pay(amount=5)\nq = pay(amount=6)"),
        (FAN_OUT, "p = pay(amount=item).each([5])\nq = pay(amount=item).each([6])"),
        ("p = pay(amount=5)", FAN_OUT),
    ],
)
def test_a_call_that_has_moved_is_not_made_again(run, shop, plan, patch):
    shop.object_once()
    needs = "p, q" if "q =" in plan else "p"
    result = run(shop.agent(f"{plan}\nc = audit().after({needs})", f"{patch}\nc = audit()", "keep(r)"), GOAL)
    assert (result["status"], sorted(shop.paid)) == ("done", [5, 6])


def test_a_kept_call_that_a_later_patch_moves_is_not_made_again(run, rerun, shop):
    shop.before_paying = [ValueError("declined")]
    first = run(shop.agent("p = [pay(n + 0) for n in [5, 6]]"), GOAL)
    shop.before_paying = [ValueError("declined")]
    result = rerun(shop.agent("end", "p = list([pay(n) for n in [5, 6]])"), first)
    assert (result["status"], sorted(shop.paid)) == ("done", [5, 6])


def test_a_call_that_another_subtask_has_undone_is_held(run, shop):
    shop.object_once()
    plan = 'on = write(text="on")\noff = write(text="off").after(on)\nc = audit().after(off)'
    result = run(shop.agent(plan, 'drop(on, off, c)\nback = write(text="on")', "redo(back)"), GOAL)
    assert (result["status"], shop.file) == ("done", "on")


def test_a_result_is_not_kept_once_another_rerun_has_overtaken_it(run, rerun, shop, thread):
    agent = shop.agent('w = write(text="A")', checkpointer=InMemorySaver())
    first = run(agent, GOAL, thread)
    rerun(agent, first, Patch(add=[call("w", "write", text="B")]), config=thread)
    deploy = Subtask(id="d", task="Deploy", tool="deploy", args={}, depends_on=["w"])
    assert (rerun(agent, first, Patch(add=[deploy]), config=thread)["status"], shop.deployed) == ("partial", [])


def test_kept_results_follow_their_items(run, rerun, shop):
    agent = shop.agent("n = echo(value=[5, 6])\np = pay(amount=item).each(n)")
    first = run(agent, GOAL)
    result = rerun(agent, first, Patch(keep=["p"]), outputs={"n": [7, 5, 6]})
    assert (sorted(shop.paid), result["results"]["p"].output) == (
        [5, 6, 7],
        ["receipt 3", *first["results"]["p"].output],
    )


def test_a_corrected_item_is_held_until_its_fan_out_is_written_again(run, rerun, shop):
    agent = shop.agent("n = echo(value=[5, 6])\np = pay(amount=item).each(n)")
    held = rerun(agent, run(agent, GOAL), outputs={"n": [50, 6]})
    assert (held["status"], sorted(shop.paid)) == ("partial", [5, 6])
    result = rerun(agent, held, Patch(add=[held["plan"]["p"]]))
    assert (result["status"], sorted(shop.paid)) == ("done", [5, 6, 50])


def test_a_replanner_releases_a_new_item_by_writing_its_fan_out_again(run, shop):
    shop.object_once()
    line = "p = pay(amount=item).each(n)"
    agent = shop.agent(f"n = echo(value=[5, 6])\n{line}\nc = audit().after(p)", "n = echo(value=[6, 7])\nredo(c)", line)
    assert (run(agent, GOAL)["status"], sorted(shop.paid), len(shop.prompts("replanner"))) == ("done", [5, 6, 7], 2)


def test_a_rewritten_fan_out_with_a_new_need_runs_only_its_failed_item(run, shop):
    shop.before_paying = [ValueError("declined")]
    patch = 'b = echo(value="USD")\np = pay(amount=item, currency=b).each([5, 6])'
    result = run(shop.agent(FAN_OUT, patch, subtasks=GIVES_UP), GOAL)
    assert (result["status"], sorted(shop.paid)) == ("done", [5, 6])


def test_rerun_of_a_rewritten_fan_out_runs_only_its_failed_item(run, rerun, shop):
    shop.before_paying = [ValueError("declined")]
    agent = shop.agent(FAN_OUT, subtasks=GIVES_UP)
    result = rerun(agent, run(agent, GOAL), Patch(add=[pay_each([7, 6, 5], currency="USD")]))
    assert (result["status"], sorted(shop.paid)) == ("done", [5, 6, 7])


def test_an_item_of_chained_fan_outs_depends_only_on_its_own_source(run, rerun, shop):
    shop.before_paying = [ValueError("declined")]
    agent = shop.agent(f"{FAN_OUT}\nm = mail(text=item).each(p).partial()", subtasks=GIVES_UP)
    assert (rerun(agent, run(agent, GOAL))["status"], shop.mailed) == ("done", ["receipt 1", "receipt 2"])


def test_a_doubt_whose_output_was_given_is_not_made_by_a_later_rerun(run, rerun, shop):
    shop.after_paying = [TimeoutError()]
    agent = shop.agent("e = echo(value=5)\np = pay(amount=e)", subtasks=GIVES_UP)
    rerun(agent, rerun(agent, run(agent, GOAL), outputs={"p": "receipt"}), repeat=["e"])
    assert shop.paid == [5]


def test_a_saved_run_still_knows_that_a_failed_worker_had_acted(run, rerun, shop, tmp_path):
    def clerk(context):
        tool(shop.pay).invoke({"amount": 5})
        raise ValueError("the printer is jammed")

    agent = shop.agent('p = task("Pay").by("clerk")', workers={"clerk": clerk})
    rerun(agent, load_run(save_run(run(agent, GOAL), tmp_path / "run.json")))
    assert shop.paid == [5]


def test_rerun_does_not_get_past_a_review(run, rerun, shop, thread):
    agent = shop.agent("p = pay(amount=5)", review_plan=True, checkpointer=InMemorySaver())
    with pytest.raises(PlanError, match="not been approved"):
        rerun(agent, run(agent, GOAL, thread), config=thread)
    assert shop.paid == []


def test_allow_partial_does_not_get_past_a_doubt(run, shop):
    shop.after_paying = [TimeoutError()]
    run(shop.agent('p = pay(amount=5)\nm = mail(text=f"Receipt: {p}").partial()', subtasks=GIVES_UP), GOAL)
    assert shop.mailed == []


def test_an_empty_reply_that_is_picked_from_a_fan_out_reaches_no_effect(run, shop):
    run(shop.agent('a = echo(value=item).each(["x", ""])\nm = mail(text=a[1])'), GOAL)
    assert shop.mailed == []
