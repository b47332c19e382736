"""Rules for effects that do not hold yet. Each test belongs in the file of its kind once it passes."""

from contextlib import suppress

import pytest
from langchain.agents import create_agent
from langchain.agents.middleware import HumanInTheLoopMiddleware, ToolRetryMiddleware
from langgraph.checkpoint.memory import InMemorySaver

from planner_agent import Contradiction, Patch, SetupError, Worker, exclusive, read_only
from planner_agent.testing import ScriptedModel
from tests.effects.shop import GOAL, REJECT, each_attempt, edit, guarded, ledger, lose_journals, mentions
from tests.support.plans import APPROVE, call

PAYS = {"p": [("pay", {"amount": 5}), "Paid."]}
BY_CLERK = 'p = task("Pay").by("clerk")'


def test_a_middleware_does_not_retry_a_call_in_doubt(run, shop):
    shop.after_paying = [TimeoutError()]
    retry = ToolRetryMiddleware(initial_delay=0, jitter=False)
    clerk = create_agent(ScriptedModel(subtasks=PAYS), [shop.pay], middleware=[retry])
    result = run(shop.agent(BY_CLERK, workers={"clerk": clerk}), GOAL)
    assert (shop.paid, len(result["in_doubt"])) == ([5], 1)


def test_a_timeout_after_a_refused_connection_is_in_doubt(run, shop):
    def transfer() -> str:
        try:
            raise ConnectionRefusedError("the first server is down")
        except ConnectionRefusedError:
            return shop.pay(5)

    shop.after_paying = [TimeoutError()]
    result = run(shop.agent("t = transfer()", tools=[transfer], subtasks={"t": [("transfer", {}), "Done."]}), GOAL)
    assert (shop.paid, len(result["in_doubt"])) == ([5], 1)


def test_a_rejection_in_a_foreign_worker_is_not_done(run, shop, thread):
    clerk = create_agent(ScriptedModel(subtasks=PAYS), [shop.pay], middleware=[HumanInTheLoopMiddleware({"pay": True})])
    text = f'{BY_CLERK}\nm = mail(text="paid").after(p)'
    agent = shop.agent(text, workers={"clerk": clerk}, interrupt_on={"pay": True}, checkpointer=InMemorySaver())
    run(agent, GOAL, thread)
    result = run(agent, REJECT, thread)
    assert (result["status"] == "done", shop.mailed) == (False, [])


def test_a_rewritten_fan_out_makes_the_new_calls_of_its_failed_item(run, shop):
    def write(messages):
        return "write", {"text": "good" if mentions(messages, "properly") else "bad"}

    def end(messages):
        return "Written." if mentions(messages, "properly") else "FAILED: it does not parse"

    lines = 'a = task("Write").each([1, 2])', 'a = task("Write properly").each([1, 2])'
    result = run(shop.agent(*lines, subtasks={"a[0]": "Nothing to do.", "a[1]": each_attempt(write, end)}), GOAL)
    assert (result["status"], shop.file) == ("done", "good")


def test_a_foreign_worker_that_paid_and_then_raised_does_not_pay_again(run, rerun, shop):
    model = ScriptedModel(subtasks={"p": [("pay", {"amount": 5}), ValueError("the provider refused")]})
    agent = shop.agent(BY_CLERK, workers={"clerk": create_agent(model, [shop.pay])})
    rerun(agent, run(agent, GOAL))
    assert shop.paid == [5]


def test_a_foreign_worker_that_paid_and_then_failed_is_reported_as_having_acted(run, shop):
    model = ScriptedModel(subtasks={"p": [("pay", {"amount": 5}), "FAILED: no receipt"]})
    result = run(shop.agent(BY_CLERK, workers={"clerk": create_agent(model, [shop.pay])}), GOAL)
    assert (result["status"], shop.paid) == ("partial", [5])


def test_an_empty_reply_does_not_reach_a_function_worker_with_effects(run, shop):
    workers = {"clerk": lambda context: shop.mail(context.inputs["f"])}
    run(shop.agent('f = echo(value="")\nm = task("Mail", f).by("clerk")', workers=workers), GOAL)
    assert shop.mailed == []


def test_a_function_workers_empty_reply_does_not_reach_an_effect(run, shop):
    workers = {"find": Worker(lambda context: None, read_only=True)}
    run(shop.agent('f = task("Find").by("find")\nm = mail(text=f)', workers=workers), GOAL)
    assert shop.mailed == []


def test_an_error_in_content_blocks_does_not_reach_an_effect(run, shop):
    @read_only
    def find() -> list:
        return [{"type": "text", "text": "Error: 503"}]

    run(shop.agent("f = find()\nm = mail(text=f)", tools=[find]), GOAL)
    assert shop.mailed == []


def test_a_premise_on_a_function_workers_own_effect_goes_back(run, shop):
    workers = {"clerk": lambda context: shop.pay(5)}
    run(shop.agent(f'{BY_CLERK}.assumes("it is owed")', workers=workers, subtasks={"p": Contradiction("no")}), GOAL)
    assert shop.paid == []


def test_a_worker_does_not_hide_a_doubt_from_its_dependants(run, shop):
    shop.after_paying = [TimeoutError()]
    run(shop.agent("p = pay(amount=5)\nm = mail(text=p)", subtasks={"p": "It timed out."}), GOAL)
    assert shop.mailed == []


def test_a_later_call_on_one_exclusive_resource_is_outdated_by_an_earlier_one(run, shop):
    shop.write, shop.deploy = exclusive(shop.write, resource="disk"), exclusive(shop.deploy, resource="disk")
    shop.object_once()
    text, fix = 'w = write(text="bad")\nd = deploy()\nc = audit().after(w, d)', 'w = write(text="good")'
    result = run(shop.agent(text, fix), GOAL)
    assert result["status"] != "done" or shop.deployed[-1] == "good"


def test_a_new_turn_does_not_repeat_a_doubt_whose_journal_is_lost(run, shop, thread):
    shop.after_paying = [TimeoutError()]
    saver = InMemorySaver()
    agent = shop.agent("p = pay(amount=5)", checkpointer=saver)
    run(agent, GOAL, thread)
    lose_journals(saver, thread)
    with suppress(SetupError):
        run(agent, GOAL, thread)
    assert shop.paid == [5]


def test_a_second_rerun_of_one_result_on_its_thread_does_not_pay_again(run, rerun, shop, thread):
    shop.before_paying = [ValueError("declined")]
    agent = shop.agent("p = pay(amount=5)", subtasks={"p": "FAILED: declined"}, checkpointer=InMemorySaver())
    first = run(agent, GOAL, thread)
    for _ in range(2):
        rerun(agent, first, config=thread)
    assert shop.paid == [5]


def test_a_function_worker_in_doubt_is_not_repeated_by_rewording_its_task(run, shop):
    shop.after_paying = [TimeoutError()]
    run(shop.paying("function", "p = PAY", 'p = task("Try paying again").by("clerk")'), GOAL)
    assert shop.paid == [5]


def test_a_third_answer_knows_what_the_second_has_done(run, shop, thread):
    agent = shop.agent("p = pay(amount=5)", **guarded())
    run(agent, GOAL, thread)
    question = agent.get_state(thread).config
    run(agent, REJECT, thread)
    run(agent, APPROVE, question)
    result = run(agent, edit("pay", amount=5), question)
    assert (shop.paid, ledger(result)) == ([5], [("pay", "ok")])


@pytest.mark.parametrize("way", ["seeded", "react", "back-off", "as_tool"])
def test_rerun_makes_a_call_settled_as_not_made_though_its_worker_went_on(run, rerun, settle, shop, thread, way):
    shop.before_paying = [TimeoutError()]
    agent = shop.paying(way, checkpointer=InMemorySaver())
    first = run(agent, GOAL, thread)
    settle(agent, thread, first["in_doubt"][0], made=False)
    assert (rerun(agent, first, config=thread)["status"], shop.paid) == ("done", [5])


def test_a_rejection_in_a_back_off_worker_is_not_done(run, shop, thread):
    agent = shop.paying("back-off", 'p = PAY\nm = mail(text="paid").after(p)', **guarded())
    run(agent, GOAL, thread)
    result = run(agent, REJECT, thread)
    assert (result["status"] == "done", shop.mailed) == (False, [])


def test_a_call_held_inside_as_tool_is_not_done(run, rerun, shop):
    agent = shop.paying("as_tool", 'w = write(text="bad")\np = PAY.after(w)')
    result = rerun(agent, run(agent, GOAL), Patch(add=[call("w", "write", text="good")]))
    assert (result["status"], shop.paid) == ("partial", [5])


def test_a_call_reused_inside_as_tool_is_marked(run, rerun, shop):
    agent = shop.paying("as_tool", "q = echo(value=1)\np = PAY.after(q)")
    result = rerun(agent, run(agent, GOAL), Patch(add=[call("q", "echo", value=2)]))
    assert (shop.paid, result["results"]["p"].reused) == ([5], True)


def test_a_line_that_is_changed_back_is_not_taken_as_done(run, shop):
    shop.object_once(), shop.object_once()
    lines = 'w = write(text="a")\nc = audit().after(w)', 'w = write(text="b")', 'w = write(text="a")', "redo(w)"
    result = run(shop.agent(*lines), GOAL)
    assert (result["status"], shop.file) == ("done", "a")


def test_a_fan_out_over_the_same_items_is_outdated_by_an_effect_under_its_list(run, shop):
    shop.object_once()
    text = 'w = write(text="bad")\nl = echo(value=["x"]).after(w)\nm = mail(text=item).each(l)\nc = audit().after(m)'
    agent = shop.agent(
        text, replanner=lambda state: None if state["revisions"] else Patch(add=[call("w", "write", text="good")])
    )
    result = run(agent, GOAL)
    assert (result["status"], result["results"]["m"].status == "done", shop.mailed) == ("partial", False, ["x"])


def test_a_doubt_that_was_made_is_not_made_again_under_another_name(run, rerun, settle, shop, thread):
    shop.after_paying = [TimeoutError()]
    agent = shop.agent(
        "p = pay(amount=5)",
        "drop(p)\np2 = pay(amount=5)",
        subtasks={"p": "FAILED: unknown", "p2": "FAILED: unknown"},
        checkpointer=InMemorySaver(),
    )
    first = run(agent, GOAL, thread)
    settle(agent, thread, first["in_doubt"][0], made=True)
    assert (rerun(agent, first, config=thread)["status"], shop.paid) == ("done", [5])


def test_a_dropped_workers_call_is_not_made_again_under_another_name(run, shop):
    script = {"t": [("pay", {"amount": 5}), "FAILED: no receipt"]}
    result = run(shop.agent('t = task("Pay")', "drop(t)\np = pay(amount=5)", subtasks=script), GOAL)
    assert (result["status"], shop.paid, result["results"]["p"].reused) == ("done", [5], True)


def test_a_dropped_workers_call_does_not_stand_in_once_it_was_undone(run, shop):
    script = {"t": [("write", {"text": "a"}), ("write", {"text": "b"}), "FAILED: lost"]}
    result = run(shop.agent('t = task("Write")', 'drop(t)\nw = write(text="a")', "redo(w)", subtasks=script), GOAL)
    assert (result["status"], shop.file) == ("done", "a")
