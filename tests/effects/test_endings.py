"""`done` means done, and `failed` means failed."""

import pytest
from langchain.agents import create_agent
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.types import Command

from planner_agent import Limits, as_tool, create_planner_agent, react_graph
from planner_agent.testing import ScriptedModel
from tests.effects.shop import GOAL, OUR_ROUTES, REJECT, guarded, ledger, scripted
from tests.support.plans import APPROVE, statuses

THANKS = 'q = echo(value=1)\np = PAY\nm = mail(text="paid").after(p)'
PAGES = [("echo", {"value": 1}), ("echo", {"value": 2}), "Two pages so far."]


@pytest.mark.parametrize("way", [way for way in OUR_ROUTES if way != "back-off"])
@pytest.mark.parametrize("patches", [[], ["drop(p)\ndrop(m)"]], ids=["left", "dropped"])
def test_a_rejection_is_named_and_told_to_the_responder(run, shop, thread, way, patches):
    agent = shop.paying(way, THANKS, *patches, **guarded())
    run(agent, GOAL, thread)
    result = run(agent, REJECT, thread)
    assert (result["status"], shop.paid, shop.mailed) == ("partial", [], [])
    assert "too dear" in result["reason"]
    assert "too dear" in shop.prompts("responder")[-1]


def test_a_rejection_is_named_though_another_way_was_approved(run, shop, thread):
    agent = shop.agent("p = pay(amount=5)", "p = pay(amount=4)", **guarded())
    run(agent, GOAL, thread)
    run(agent, REJECT, thread)
    result = run(agent, APPROVE, thread)
    assert (result["status"], shop.paid) == ("done", [4])
    assert "too dear" in result["reason"]


def test_a_rejected_plan_is_not_done(run, shop, thread):
    agent = shop.agent("p = pay(amount=5)", review_plan=True, checkpointer=InMemorySaver())
    run(agent, GOAL, thread)
    result = run(agent, Command(resume={"decisions": [{"type": "reject"}]}), thread)
    assert (result["status"], shop.paid) == ("failed", [])
    assert "rejected" in result["reason"]


@pytest.mark.parametrize("line", ['task("List all")', 'task("List all").each([1, 2])'], ids=["one", "fan-out"])
def test_a_worker_that_max_steps_cut_off_is_named(run, shop, line):
    result = run(shop.agent(f"a = {line}", subtasks={"a": PAGES}, limits=Limits(max_steps=3)), GOAL)
    assert result["status"] == "partial"
    assert "max_steps=3" in result["reason"]
    assert "max_steps=3" in shop.prompts("responder")[-1]


@pytest.mark.parametrize("kind", ["react_graph", "nested", "as_tool"])
def test_a_worker_that_was_cut_off_further_down_is_not_done(run, shop, kind):
    model, limits = scripted('a = task("List all")', subtasks={"a": PAGES}), Limits(max_steps=3)
    inner = create_planner_agent(model, [shop.echo], limits=limits, name="clerk")
    if kind == "as_tool":
        agent = shop.agent('a = clerk(goal="List all")', tools=[as_tool(inner)], subtasks={"a": "FAILED: cut off"})
    else:
        worker = inner if kind == "nested" else react_graph(model, [shop.echo])
        agent = shop.agent('a = task("List all").by("clerk")', workers={"clerk": worker}, limits=limits)
    assert run(agent, GOAL)["status"] != "done"


def test_a_worker_that_ends_before_the_limit_is_done(run, shop):
    result = run(shop.agent('a = task("List all")', subtasks={"a": PAGES}, limits=Limits(max_steps=4)), GOAL)
    assert (result["status"], result["reason"]) == ("done", "The plan was carried out.")


def test_rerun_takes_up_a_worker_that_was_cut_off(run, rerun, shop):
    script = {"a": [("pay", {"amount": 1}), ("pay", {"amount": 2}), "Two so far."]}
    first = run(shop.agent('a = task("Pay all")', subtasks=script, limits=Limits(max_steps=3)), GOAL)
    script = {"a": [*(("pay", {"amount": n}) for n in (1, 2, 3)), "All three."]}
    assert (rerun(shop.agent("", subtasks=script), first)["status"], shop.paid) == ("done", [1, 2, 3])


def test_evidence_that_did_not_fit_is_named(run, shop):
    agent = shop.agent('book = task("Write").each([1, 2, 3, 4, 5, 6])', subtasks={"book": "word " * 8000})
    result = run(agent, GOAL)
    assert "did not fit: book" in result["reason"].replace("'", "")
    assert shop.prompts("responder")[-1].count("word") < 6 * 8000


@pytest.mark.parametrize(
    "report",
    ["PASSED: a\nFAILED: b", "Results:\nFAILED: b\nPASSED: a", "Two jobs ran.\nFAILED: b\nPASSED: a"],
    ids=repr,
)
@pytest.mark.parametrize("kind", ["react", "create_agent"])
def test_a_report_of_other_failures_is_a_good_result(run, shop, kind, report):
    workers = {"default": create_agent(ScriptedModel(subtasks={"a": report}), [])} if kind == "create_agent" else {}
    result = run(shop.agent('a = task("List the jobs")', subtasks={"a": report}, workers=workers), GOAL)
    assert (result["status"], result["results"]["a"].output) == ("done", report)


@pytest.mark.parametrize("reply", ["FAILED: no access", "I tried twice.\nFAILED: no access"], ids=repr)
def test_a_workers_own_failure_still_fails_it(run, shop, reply):
    result = run(shop.agent('a = task("List")\nm = mail(text=a)', subtasks={"a": reply}), GOAL)
    assert (statuses(result), shop.mailed) == ({"a": "failed", "m": "skipped"}, [])


def test_a_streamed_run_ends_with_its_effects_and_its_true_status(stream, shop):
    shop.after_paying = [TimeoutError()]
    last = stream(shop.agent('m = mail(text="hi")\np = pay(amount=5).after(m)'), GOAL, stream_mode="values")[-1]
    assert (last["status"], ledger(last)) == ("partial", [("mail", "ok"), ("pay", "in_doubt")])


def test_a_rejection_of_one_item_outlasts_a_rewritten_fan_out(run, shop, thread):
    lines = "p = pay(amount=item).each([5])", "p = mail(text=item).each([5])"
    agent = shop.agent(*lines, interrupt_on={"pay": True}, checkpointer=InMemorySaver())
    run(agent, GOAL, thread)
    assert "too dear" in run(agent, REJECT, thread)["reason"]


def test_the_end_of_a_plan_too_long_to_show_is_shown(run, shop):
    lines = ["e0 = echo(value=0)", *(f"e{n} = echo(value=e{n - 1})" for n in range(1, 1200))]
    agent = shop.agent(
        "\n".join([*lines, 'last = echo(value="the sum").after(e1199)']), limits=Limits(max_subtasks=2000)
    )
    assert run(agent, GOAL)["status"] == "done"
    assert "the sum" in shop.prompts("responder")[0]


@pytest.mark.parametrize("item_fails", [False, True])
def test_the_replanner_is_told_of_every_effect_of_a_fan_out_that_it_sees_in_preview(run, item_fails):
    def mail(to: int) -> str:
        return "Error: no such box" if item_fails and to == 7 else "sent"

    model = ScriptedModel(plan=f"a = [mail(n) for n in {list(range(120))}]\ncheck(len(a) < 9)\nend")
    run(create_planner_agent(model, [mail]), {"goal": "Mail them all"})

    prompt = next(call.prompt for call in model.calls if call.role == "replanner")
    assert all(f"mail(to={n})" in prompt for n in range(120))
