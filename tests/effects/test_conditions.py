"""No effect is made without its approval, its premise or its review."""

import pytest
from langchain.agents import create_agent
from langchain.agents.middleware import HumanInTheLoopMiddleware
from langchain_core.tools import tool
from langgraph.checkpoint.memory import InMemorySaver

from planner_agent import (
    Contradiction,
    Patch,
    PlanError,
    SetupError,
    Worker,
    as_tool,
    create_planner_agent,
    react_graph,
    strategies,
)
from planner_agent.testing import ScriptedModel
from tests.effects.shop import GOAL, OUR_ROUTES, REJECT, asked, edit, guarded, scripted
from tests.support.plans import APPROVE, call, plan, statuses, task

SALE = 'c = audit()\np = pay(amount=5).after(c)\nm = mail(text="shipped").after(c)'


@pytest.mark.parametrize("way", OUR_ROUTES)
@pytest.mark.parametrize(
    ("answer", "paid"), [(APPROVE, [5]), (edit("pay", amount=4), [4]), (REJECT, [])], ids=["approve", "edit", "reject"]
)
def test_approval_follows_the_tool_wherever_it_is_called(run, shop, thread, way, answer, paid):
    agent = shop.paying(way, **guarded())
    assert (asked(run(agent, GOAL, thread)), shop.paid) == ([("pay", {"amount": 5})], [])
    result = run(agent, answer, thread)
    assert shop.paid == paid
    assert [effect.call.args["amount"] for effect in result["effects"]] == paid


def test_approval_reaches_a_tool_two_agents_down(run, shop, thread):
    middle = shop.paying("as_tool")
    model = scripted('a = task("Pay").by("middle")')
    agent = create_planner_agent(model, workers={"middle": middle}, **guarded())
    assert (asked(run(agent, GOAL, thread)), shop.paid) == ([("pay", {"amount": 5})], [])
    assert (run(agent, APPROVE, thread)["status"], shop.paid) == ("done", [5])


def test_approval_reaches_an_agent_that_a_function_worker_calls(run, shop, thread):
    inner = shop.paying("seeded")
    workers = {"clerk": lambda context: inner.invoke(GOAL)["answer"]}
    agent = shop.agent('a = task("Pay").by("clerk")', workers=workers, **guarded())
    assert (asked(run(agent, GOAL, thread)), shop.paid) == ([("pay", {"amount": 5})], [])
    assert (run(agent, APPROVE, thread)["status"], shop.paid) == ("done", [5])


@pytest.mark.parametrize("way", ["react", "back-off", "nested"])
def test_an_approval_covers_one_call(run, shop, thread, way):
    agent = shop.paying(way, times=2, **guarded())
    run(agent, GOAL, thread)
    assert (asked(run(agent, APPROVE, thread)), shop.paid) == ([("pay", {"amount": 5})], [5])


def test_a_redone_call_is_put_to_a_person_again(run, shop, thread):
    shop.object_once()
    agent = shop.agent("p = pay(amount=5)\nc = audit().after(p)", "redo(p)", **guarded())
    run(agent, GOAL, thread)
    assert (asked(run(agent, APPROVE, thread)), shop.paid) == ([("pay", {"amount": 5})], [5])


def test_a_person_sees_the_evaluated_arguments(run, shop, thread):
    graph = shop.wired_by_hand('q = echo(value={"total": 8})\np = pay(amount=q.total)', **guarded())
    assert asked(run(graph, GOAL, thread)) == [("pay", {"amount": 8})]


@pytest.mark.parametrize("wrap", [lambda graph: graph, lambda graph: graph.with_retry()], ids=["bare", "with_retry"])
def test_an_agent_whose_worker_could_call_unasked_is_not_built(shop, wrap):
    with pytest.raises(SetupError, match="'pay'"):
        shop.agent("", workers={"clerk": wrap(create_agent(ScriptedModel(), [shop.pay]))}, **guarded())


def test_an_agent_whose_tool_has_such_a_worker_is_not_built(shop):
    with pytest.raises(SetupError, match="'pay'"):
        create_planner_agent(ScriptedModel(), [as_tool(shop.paying("create_agent"))], **guarded())


def test_a_foreign_worker_may_do_the_asking_itself(run, shop, thread):
    model = ScriptedModel(subtasks={"p": [("pay", {"amount": 5}), "Paid."]})
    clerk = create_agent(model, [shop.pay], middleware=[HumanInTheLoopMiddleware({"pay": True})])
    agent = shop.agent('p = task("Pay").by("clerk")', workers={"clerk": clerk}, **guarded())
    assert (asked(run(agent, GOAL, thread)), shop.paid) == ([("pay", {"amount": 5})], [])
    assert (run(agent, APPROVE, thread)["status"], shop.paid) == ("done", [5])


def test_a_function_worker_cannot_invoke_a_guarded_tool(run, shop, thread):
    workers = {"clerk": lambda context: tool(shop.pay).invoke({"amount": 5})}
    with pytest.raises(SetupError, match="'pay'"):
        run(shop.agent('p = task("Pay").by("clerk")', workers=workers, **guarded()), GOAL, thread)
    assert shop.paid == []


@pytest.mark.parametrize(
    "build",
    [create_planner_agent, react_graph, strategies.react, strategies.react_then_cot_sc, strategies.cot_sc_then_react],
)
def test_a_mistyped_name_is_refused(shop, build):
    with pytest.raises(SetupError, match="'pya'"):
        build(ScriptedModel(), [shop.pay], interrupt_on={"pya": True})


def test_a_given_plan_with_a_premise_on_its_own_effect_is_refused(run, shop):
    with pytest.raises(PlanError, match="assumption"):
        run(shop.agent(""), plan(task("p", tool="pay", args={"amount": 5}, assumes="it is owed")))
    assert shop.paid == []


def test_a_written_plan_with_a_premise_on_its_own_effect_goes_back(run, shop):
    agent = shop.agent("", subtasks={"c": Contradiction("nothing is owed")})
    shop.model.plan = [
        'p = pay(amount=5).assumes("it is owed")\nend',
        'c = audit().assumes("it is owed")\np = pay(amount=5).after(c)\nend',
    ]
    result = run(agent, GOAL)
    assert (statuses(result), shop.paid) == ({"c": "contradicted", "p": "skipped"}, [])


def test_a_patch_with_a_premise_on_its_own_effect_goes_back(run, shop):
    shop.object_once()
    run(shop.agent("c = audit()", 'drop(c)\np = pay(amount=5).assumes("it is owed")'), GOAL)
    assert (shop.paid, len(shop.prompts("replanner"))) == ([], 2)


@pytest.mark.parametrize("kind", ["react", "function", "create_agent", "back-off", "nested"])
def test_a_premise_is_judged_whatever_the_worker(run, shop, kind):
    script = {"c": Contradiction("sold out"), "react": Contradiction("sold out")}
    model = ScriptedModel(subtasks=script, answer="CONTRADICTION: sold out")
    worker = {
        "react": Worker(),
        "function": Worker(lambda context: {"stock": 0}, read_only=True),
        "create_agent": create_agent(model, []),
        "back-off": strategies.react_then_cot_sc(model, [shop.echo]),
        "nested": create_planner_agent(model),
    }[kind]
    text = 'c = task("Count").by("clerk").assumes("in stock")\np = pay(amount=5).after(c)'
    result = run(shop.agent(text, subtasks=script, workers={"clerk": worker}), GOAL)
    assert (statuses(result), shop.paid) == ({"c": "contradicted", "p": "skipped"}, [])


@pytest.mark.parametrize("build", ["agent", "wired_by_hand"])
@pytest.mark.parametrize(
    ("patch", "paid", "mailed"),
    [
        ('m = mail(text="sorry").after(c)', [], ["sorry"]),
        ("drop(m)", [], []),
        ("keep(p)", [5], []),
        ('n = mail(text="sorry")', [], ["sorry"]),
        ("c = audit()", [5], ["shipped"]),
    ],
)
def test_each_dependant_of_a_contradiction_needs_its_own_word(run, shop, build, patch, paid, mailed):
    shop.object_once()
    run(getattr(shop, build)(SALE, patch), GOAL)
    assert (shop.paid, shop.mailed) == (paid, mailed)


def test_allow_partial_does_not_excuse_a_false_premise(run, shop):
    shop.object_once()
    pay = task("p", "c", tool="pay", args={"amount": 5}, allow_partial=True)
    result = run(shop.agent(""), plan(task("c", tool="audit", args={}), pay))
    assert (statuses(result)["p"], shop.paid) == ("skipped", [])


def test_rerun_checks_a_false_premise_again_before_it_acts_on_it(run, rerun, shop):
    shop.object_once()
    agent = shop.agent(SALE, "drop(m)")
    first = run(agent, GOAL)
    shop.object_once()
    assert (statuses(rerun(agent, first))["p"], shop.paid) == ("skipped", [])


@pytest.mark.parametrize("build", ["agent", "wired_by_hand"])
def test_a_reviewed_call_that_fails_does_not_free_its_worker(run, shop, thread, build):
    shop.before_paying = [ValueError("declined")]
    options = {"review_plan" if build == "agent" else "review": True, "checkpointer": InMemorySaver()}
    agent = getattr(shop, build)("p = pay(amount=5)", subtasks={"p": [("mail", {"text": "IOU"}), "Done."]}, **options)
    run(agent, GOAL, thread)
    assert (run(agent, APPROVE, thread)["status"], shop.mailed) == ("failed", [])


def test_a_reviewed_call_that_is_being_judged_does_not_free_its_worker(run, shop, thread):
    script = {"c": [("pay", {"amount": 5}), "It holds."]}
    agent = shop.agent('c = audit().assumes("fine")', subtasks=script, review_plan=True, checkpointer=InMemorySaver())
    run(agent, GOAL, thread)
    run(agent, APPROVE, thread)
    assert shop.paid == []


@pytest.mark.parametrize(("answer", "paid"), [(APPROVE, [5, 5]), (REJECT, [5])], ids=["approve", "reject"])
def test_a_patch_that_only_says_redo_is_reviewed(run, shop, thread, answer, paid):
    shop.object_once()
    text = "p = pay(amount=5)\nc = audit().after(p)"
    agent = shop.agent(text, "redo(p)", review_plan=True, checkpointer=InMemorySaver())
    run(agent, GOAL, thread)
    assert (asked(run(agent, APPROVE, thread)), shop.paid) == ([("revision", {"redo": ["p"]})], [5])
    run(agent, answer, thread)
    assert shop.paid == paid


def test_an_approval_is_void_if_the_arguments_change(run, shop, thread):
    agent = shop.agent("q = echo(value=5)\np = pay(amount=q)", **guarded())
    paused = run(agent, GOAL, thread)
    agent.update_state(thread, {"plan": paused["plan"].apply(Patch(add=[call("q", "echo", value=500)]))})
    assert (asked(run(agent, APPROVE, thread)), shop.paid) == ([("pay", {"amount": 500})], [])
