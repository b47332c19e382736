"""Work that goes on after it has partly acted, inside sub-plans, loops and fallbacks. The models are scripted."""

import pytest
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.types import Command

from planner_agent import Limits, Patch, Plan, as_tool, create_planner_agent, exclusive, steer
from planner_agent.testing import ScriptedModel
from tests.effects.shop import GOAL, REJECT, asked, each_attempt, guarded
from tests.support.plans import APPROVE

SUB_PLAN = 'x = task("Settle up").by("planner")\nend'
DOWN = ConnectionRefusedError("down")


def with_sub_plan(shop, plan, patches=(), max_parallel=4, **options):
    inner = ScriptedModel(plan=plan, patches=list(patches))
    failing = dict.fromkeys(["p", "p__pay", "a", "b"], "FAILED: it did not work")
    model = ScriptedModel(plan=SUB_PLAN, sub_plans={"x": inner}, subtasks=failing)
    return create_planner_agent(model, shop.tools, limits=Limits(max_depth=1, max_parallel=max_parallel), **options)


def test_a_sub_plans_repair_does_not_make_a_call_that_it_was_given_as_reused(run, rerun, shop):
    loop = 'p = pay(2 if last else 1).until(last == "receipt 2")\nend'
    shop.before_paying += [None, DOWN, DOWN]
    first = run(with_sub_plan(shop, loop), GOAL)

    second = rerun(with_sub_plan(shop, loop, [loop]), first)

    assert (first["status"], second["status"], shop.paid) == ("partial", "done", [1, 2])


def test_a_loop_goes_on_after_a_retry_and_a_settled_doubt(run, rerun, settle, thread, shop):
    loop = 'p = pay(2 if last else 1).until(last == "receipt 2")'
    shop.after_paying += [None, TimeoutError()]
    agent = shop.agent(loop, loop, checkpointer=InMemorySaver())
    first = run(agent, GOAL, thread)
    still_in_doubt = rerun(shop.agent(loop, checkpointer=agent.checkpointer), first, config=thread)

    settle(agent, thread, first["in_doubt"][0], made=True, result="receipt 2")

    assert [each.outcome for each in still_in_doubt["results"]["p"].steps] == ["ok", "in_doubt"]
    assert (rerun(agent, still_in_doubt, config=thread)["status"], shop.paid) == ("done", [1, 2])


@pytest.mark.parametrize(
    "lines",
    [
        "p = [pay(n) for n in [1, 2, 3]]",
        "p = pay(1)\na = pay(2)\nb = pay(3)",
        "p = [mail(pay(n)) for n in [1, 2, 3]]",
    ],
)
def test_a_sub_plans_parallel_calls_are_reused_in_any_order(run, rerun, shop, lines):
    shop.before_paying.append(DOWN)
    agent = with_sub_plan(shop, f"{lines}\nend", max_parallel=1)  # so the failed call is made first again

    second = rerun(agent, run(agent, GOAL))

    assert (second["status"], sorted(shop.paid)) == ("done", [1, 2, 3])


@pytest.mark.parametrize("order", ["an edge", "a round", "a resource"])
def test_a_sub_plans_call_is_held_after_a_new_effect_that_it_follows(run, rerun, shop, order):
    def agent(text):
        plan, answer = {
            "an edge": (f'a = write("{text}")\nb = deploy().after(a)\nreport', "FAILED: not yet"),
            "a round": (f'a = write("{text}")\nend', ["b = deploy()\nend", "answer: FAILED: not yet"]),
            "a resource": (f'a = write("{text}")\nb = deploy()\nreport', "FAILED: not yet"),
        }[order]
        model = ScriptedModel(plan=SUB_PLAN, sub_plans={"x": ScriptedModel(plan=plan, answer=answer)})
        tools = [exclusive(tool, resource="site") for tool in shop.tools] if order == "a resource" else shop.tools
        return create_planner_agent(model, tools, limits=Limits(max_depth=1))

    second = rerun(agent("Hello"), run(agent("Helo"), GOAL))

    assert (second["results"]["x"].status, shop.file, shop.deployed) == ("skipped", "Hello", ["Helo"])


@pytest.mark.parametrize(
    "line", ["p = pay(ns[0]).otherwise(mail(ns[0]))", "p = [pay(n).otherwise(mail(n)) for n in ns]"]
)
def test_a_failed_call_is_not_made_again_once_its_fallback_has_acted(run, rerun, shop, line):
    shop.before_paying.append(DOWN)
    agent = shop.agent(f"ns = echo(amounts)\n{line}")
    result = run(agent, {**GOAL, "inputs": {"amounts": [1]}})

    for amounts in ([1, 2], [1, 2, 3]):
        result = rerun(agent, result, inputs={"amounts": amounts})

    assert (result["status"], shop.mailed, shop.paid) == ("done", [1], [2, 3] if "for" in line else [])
    rerun(agent, result, repeat=["p"])
    assert 1 in shop.paid


def test_it_is_made_again_if_its_fallback_failed_too(run, rerun, shop):
    shop.before_paying += [DOWN, DOWN]
    agent = shop.agent("n = echo(1)\np = pay(n).otherwise(pay(2))", subtasks={"p__pay2": "FAILED: down"})

    result = rerun(agent, run(agent, GOAL), repeat=["n"])

    assert (result["status"], shop.paid) == ("done", [1])


@pytest.mark.parametrize("is_sub_plan", [False, True])
def test_an_approval_says_that_the_call_has_been_made_before(run, rerun, thread, shop, is_sub_plan):
    loop = 'p = pay(2 if last else 1).until(last == "receipt 2")'
    agent = with_sub_plan(shop, f"{loop}\nend", **guarded()) if is_sub_plan else shop.agent(loop, **guarded())

    def description(paused):
        return paused["__interrupt__"][0].value["action_requests"][0]["description"]

    assert "already" not in description(run(agent, GOAL, thread))
    assert "already" not in description(run(agent, APPROVE, thread))
    again = rerun(agent, run(agent, REJECT, thread), config=thread)

    assert "This subtask has already called pay(amount=1)." in description(again)
    assert "already" not in description(run(agent, APPROVE, thread))
    assert (run(agent, APPROVE, thread)["status"], shop.paid) == ("done", [1, 2])


def test_keep_does_not_repeat_a_call_by_using_it_up_for_another(run, rerun, shop):
    def agent(amounts, ending):
        inner = ScriptedModel(plan=f"p = [pay(n) for n in {amounts}]\nreport", answer=ending)
        model = ScriptedModel(plan=SUB_PLAN, sub_plans={"x": inner})
        return create_planner_agent(model, shop.tools, limits=Limits(max_depth=1, max_parallel=1))

    first = run(agent("[2]", "FAILED: not yet"), GOAL)

    second = rerun(agent("[1, 2]", "Paid."), first, Patch(keep=["x"]))

    assert (second["results"]["x"].status, shop.paid) == ("skipped", [2])


@pytest.mark.parametrize(
    "way_round", ["x = INNER.otherwise(0)\nm = mail(x)", 'x = INNER\nm = mail("a").after(x).partial()']
)
@pytest.mark.parametrize("route", ["sub-plan", "worker", "tool"])
@pytest.mark.parametrize("bar", ["rejected", "in doubt"])
def test_a_nested_plan_that_replaces_a_barred_call_opens_no_way_round_it(run, thread, shop, way_round, route, bar):
    failing = {"p": "FAILED: no", "x": "FAILED: no"}
    script = ScriptedModel(plan="p = pay(5)\ne = echo(1)\nend", patches=["p = 1 / e / 0\nend"], subtasks=failing)
    inner = create_planner_agent(script, shop.tools, name="clerk")
    line, tools, options = {
        "sub-plan": ('task("Pay").by("planner")', [], {"limits": Limits(max_depth=1)}),
        "worker": ('task("Pay").by("clerk")', [], {"workers": {"clerk": inner}}),
        "tool": ('clerk("Pay")', [as_tool(inner)], {}),
    }[route]
    model = ScriptedModel(plan=f"{way_round.replace('INNER', line)}\nend", sub_plans={"x": script}, subtasks=failing)
    agent = create_planner_agent(model, [*shop.tools, *tools], **options, **guarded())
    shop.after_paying.append(TimeoutError())
    run(agent, GOAL, thread)

    result = run(agent, REJECT if bar == "rejected" else APPROVE, thread)

    assert (result["results"]["x"].status, shop.mailed) == ("failed", [])
    assert bar in result["reason"].lower()


@pytest.mark.parametrize("suffix", ["", '.by("planner")'])
def test_a_plain_rerun_does_not_release_a_held_worker(run, rerun, shop, suffix):
    def agent(amount):
        subtasks = {"x": each_attempt(("pay", {"amount": amount}), "Paid.")}
        model = ScriptedModel(subtasks=subtasks, sub_plans={"x": f"p = pay({amount})\nreport"})
        return create_planner_agent(model, shop.tools, limits=Limits(max_depth=1))

    first = run(agent(5), {"plan": Plan.parse(f'n = echo(5)\nx = task("Pay the bill", n){suffix}')})
    held = rerun(agent(6), first, outputs={"n": 6})

    again = rerun(agent(6), held)

    assert (again["results"]["x"].status, shop.paid) == ("skipped", [5])
    assert (rerun(agent(6), again, repeat=["x"])["status"], shop.paid) == ("done", [5, 6])


def test_nor_one_that_was_halted_before_it_could_be_held(run, rerun, thread, shop):
    def agent(*replies):
        return shop.agent('n = echo(5)\nx = task("Pay", n)', subtasks={"x": each_attempt(*replies)}, **options)

    def steer_and_pay(messages):
        steer(halting, thread, "Wait")
        return "pay", {"amount": 6}

    options = {"checkpointer": InMemorySaver(), "replanner": lambda state: None}
    first = run(agent(("pay", {"amount": 5}), "Paid."), GOAL, thread)
    halted = rerun(halting := agent(steer_and_pay), first, outputs={"n": 6}, config=thread)

    again = rerun(agent(("pay", {"amount": 6}), "Paid."), halted, Patch(), config=thread)

    assert ([each["results"]["x"].status for each in (halted, again)], shop.paid) == (["cancelled", "skipped"], [5])


@pytest.mark.parametrize("line", ["p = pay(1).otherwise(mail(1))", "p = [pay(n).otherwise(mail(n)) for n in [1]]"])
def test_a_sub_plans_failed_call_is_not_made_again_once_its_fallback_has_acted(run, rerun, shop, line):
    shop.before_paying += [DOWN] * 3  # for pay(1), and then twice for pay(2)
    agent = with_sub_plan(shop, f"{line}\nb = pay(2).after(p)\nend")
    result = run(agent, GOAL)

    for status in ("partial", "done"):
        result = rerun(agent, result)
        assert result["status"] == status

    assert (shop.mailed, shop.paid) == ([1], [2])


def test_a_rejection_stands_in_a_rerun_though_its_line_was_dropped(run, rerun, thread, shop):
    agent = shop.agent("m = mail(1)\np = pay(5)", "drop(p)", **guarded())
    run(agent, GOAL, thread)
    result = run(agent, REJECT, thread)

    for _ in range(2):
        result = rerun(agent, result, config=thread)
        assert (result["status"], result["reason"].count("too dear")) == ("partial", 1)

    assert rerun(agent, result, Patch(), config=thread)["status"] == "done"
    assert (shop.mailed, shop.paid) == ([1], [])


TOTAL = "t = 0\nfor n in [1, 2, 3]:\n    t += len(pay(n))\nm = mail(t)"


def test_a_total_in_a_loop_is_of_the_calls_that_were_approved(run, thread, shop):
    agent = shop.agent(TOTAL, **guarded())
    assert len(asked(run(agent, GOAL, thread))) == 3

    result = run(agent, Command(resume={"decisions": [{"type": "approve"}] * 3}), thread)

    assert (result["status"], sorted(shop.paid), shop.mailed) == ("done", [1, 2, 3], [3 * len("receipt 1")])


@pytest.mark.parametrize("patch", ["for n in [1, 2, 3]:\n    t += len(pay(n))", TOTAL])
def test_a_total_in_a_loop_counts_each_item_once_after_a_repair(run, shop, patch):
    shop.before_paying.append(DOWN)
    failing = {f"t__2__pay[{n}]": "FAILED: down" for n in range(3)}

    result = run(shop.agent(TOTAL, patch, subtasks=failing), GOAL)

    assert (result["status"], len(result["revisions"])) == ("done", 1)
    assert (sorted(shop.paid), shop.mailed) == ([1, 2, 3], [3 * len("receipt 1")])
