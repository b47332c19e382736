"""Saved plans, steers, questions, reviews, reruns and snapshots, used together. Every model here is scripted."""

import threading
import warnings

import pytest
from langchain.agents.middleware import PIIMiddleware
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.types import Command

from planner_agent import Patch, Plan, PlanError, Ref, Subtask, create_planner_agent, rerun, snapshot, steer
from planner_agent.testing import ScriptedModel
from planner_agent.tools import ask_user
from tests.language.office import GOAL, PATIENCE, Office, outputs
from tests.support.plans import APPROVE

SETTLE = Plan.parse('''
def settle(id: int, note: str = "Sorry"):
    """Settle order {id}."""
    order = get_order(id)
    paid = refund(order["id"])
    told = mail(f"{note} {id}")
    return f"Settled {id}: {paid['refunded']}, {told}."
''')
ASK = {"interrupt_on": {"refund": True, "mail": True}}
CHOICE = 'to = ask_user("Whom?", ["Ann", "Bob"])\nm = mail(to)'


@pytest.fixture
def office():
    return Office()


@pytest.fixture
def agent_for(office):
    return lambda plan="r = settle(1)", **options: office.agent(
        plan, tools=[SETTLE, ask_user], checkpointer=InMemorySaver(), **options
    )


def calling(name, **args):
    return Patch(add=[Subtask(id=name, task="Settle", tool="settle", args=args)])


def approving_all(run, agent, thread):
    result = run(agent, None, thread)
    while "__interrupt__" in result:
        result = run(agent, Command(resume={each.id: APPROVE.resume for each in result["__interrupt__"]}), thread)
    return result


def request_in(result):
    return result["__interrupt__"][0].value["action_requests"][0]


def edited(text):
    return Command(resume={"decisions": [{"type": "edit", "edited_action": {"name": "plan", "args": {"text": text}}}]})


@pytest.mark.parametrize(
    ("patch", "refunded", "mails"),
    [
        (calling("s", id=2), [1, 2], ["Sorry 1", "Sorry 2"]),
        (calling("r", id=2), [2], ["Sorry 2"]),
        (Patch(add=[Subtask(id="r", task="Mail", tool="mail", args={"text": "No"})]), [], ["No"]),
        (Patch(add=[Subtask(id="r", task="Only pay", compute="r__paid")]), [1], []),
        (Patch(drop=["r"]), [], []),
        (Patch(drop=["r__paid"]), [], ["Sorry 1"]),
    ],
)
def test_a_steers_patch_speaks_of_a_saved_plans_call(run, agent_for, office, thread, patch, refunded, mails):
    agent = agent_for(**ASK)
    run(agent, GOAL, thread)
    steer(agent, thread, patch)

    assert approving_all(run, agent, thread)["status"] == "done"
    assert (office.refunded, sorted(office.mails), "replanner" in office.roles) == (refunded, mails, False)


def test_a_wrong_call_in_a_patch_is_refused(agent_for, thread):
    agent = agent_for(**ASK)
    agent.invoke(GOAL, thread)

    with pytest.raises(PlanError, match="needs the argument 'id'"):
        steer(agent, thread, calling("s", note="Hi"))


def test_a_replanning_function_may_call_a_saved_plan(run, agent_for, office, thread):
    office.replies["refund", 1] = "Error: closed"
    agent = agent_for("n = echo(2)\nr = refund(1)", replanner=lambda state: calling("r", id=Ref("n")))

    assert (outputs(run(agent, GOAL, thread))["r"], office.refunded) == ("Settled 2: 1, sent.", [2])


@pytest.mark.parametrize(
    ("change", "refunded", "mails"),
    [
        ({"patch": calling("s", id=2)}, [1, 2], 2),
        ({"patch": Patch(drop=["r"])}, [], 1),
        ({"repeat": ["r"]}, [1], 2),
        ({"patch": Patch(redo=["r"])}, [1], 2),
    ],
)
def test_a_rerun_speaks_of_a_saved_plans_call(agent_for, office, thread, change, refunded, mails):
    office.replies["refund", 1] = "Error: closed"
    agent = agent_for("n = echo(1)\nr = settle(1)")
    first = agent.invoke(GOAL, thread)
    office.replies.clear()

    assert rerun(agent, first, **change, config=thread)["status"] == "done"
    assert (office.refunded, len(office.mails)) == (refunded, mails)


def test_a_rerun_takes_an_edited_default_and_says_only_the_new_goal(office):
    agent = create_planner_agent(None, office.tools)
    part = agent.invoke({"plan": SETTLE, "inputs": {"id": 1}, "up_to": "order"})

    whole = rerun(agent, part, Plan.parse(SETTLE.to_text().replace("Sorry", "Hello")), inputs={"id": 2})

    assert office.mails == ["Hello 2"]
    assert [each.text for each in whole["messages"] if each.type == "human"] == ["Settle order 2."]


def test_an_input_that_was_given_outlasts_an_edited_default(office):
    agent = create_planner_agent(None, office.tools)
    part = agent.invoke({"plan": SETTLE, "inputs": {"id": 1, "note": "Hi"}, "up_to": "order"})

    rerun(agent, part, Plan.parse(SETTLE.to_text().replace("Sorry", "Hello")))

    assert office.mails == ["Hi 1"]


@pytest.mark.parametrize("is_given", [True, False])
def test_a_reviewer_edits_the_call_and_is_shown_what_it_opens_into(run, agent_for, office, thread, is_given):
    lines = "r = [settle(i) for i in [1, 2]]"
    agent = agent_for(lines, review_plan=True)
    request = request_in(run(agent, {"plan": Plan.parse(lines)} if is_given else GOAL, thread))
    assert (request["text"], "r__paid = [refund(" in request["description"]) == (f"{lines}\n", True)

    assert run(agent, edited(request["text"].replace("2]", "4]")), thread)["status"] == "done"
    assert office.refunded == [1, 4]


def test_an_edit_that_loses_the_subtask_of_up_to_is_put_back(run, agent_for, office, thread):
    agent = agent_for(review_plan=True)
    plan = Plan.parse('a = mail("a")\nb = mail("b")')
    with pytest.raises(PlanError, match="unknown subtask 'c'"):
        run(agent, {"plan": plan, "up_to": "c"}, thread)
    run(agent, {"plan": plan, "up_to": "a"}, thread)

    assert "unknown subtask 'a'" in request_in(run(agent, edited('z = mail("z")'), thread))["description"]
    assert (run(agent, APPROVE, thread)["status"], office.mails) == ("partial", ["a"])


@pytest.mark.parametrize("is_given", [True, False])
@pytest.mark.parametrize(
    "lines",
    [
        'r = [mail(f"{item} {i}") for i in [1, 2]]',
        'for i in [1, 2]:\n    mail(f"{item} {i}")',
        'if item == "pen":\n    r = [mail(f"pen {i}") for i in [1, 2]]',
        'say = lambda i: f"{item} {i}"\nr = [mail(say(i)) for i in [1, 2]]',
        "r = [settle(i, item) for i in [1, 2]]",
    ],
)
def test_an_input_named_item_is_not_hidden_in_a_fan_out(agent_for, office, thread, lines, is_given):
    start = {"plan": Plan.parse(lines)} if is_given else GOAL
    result = agent_for(lines).invoke({**start, "inputs": {"item": "pen"}}, thread)

    assert sorted(office.mails) == ["pen 1", "pen 2"]
    assert Plan.parse(result["plan"].to_text()) == result["plan"]


def test_a_saved_plans_size_does_not_count_against_the_line_that_calls_it(office, monkeypatch):
    monkeypatch.setattr("planner_agent.plan.scope._MOST_NODES", 100)
    table = Plan.parse(f"def table():\n    return echo({list(range(1000))})")

    assert outputs(office.agent("r = table()", tools=[table]).invoke(GOAL))["r"] == list(range(1000))


@pytest.mark.parametrize("call", ["r = pay(x)", "r = [pay(x) for _ in [1]]", "r = [pay(echo(each)) for each in [x]]"])
@pytest.mark.parametrize(
    ("kind", "good", "bad"),
    [
        ("Any", "1", "refund(9)"),
        ("int", '"1"', '"one"'),
        ("bool", "False", '"false"'),
        ('Literal["A", "B"] | None', "None", '"C"'),
        ("Annotated[int, Field(gt=0, le=100)]", '"100"', "101"),
        ("Annotated[list[int], Field(max_length=1)]", "[1]", "[1, 2]"),
    ],
)
def test_a_saved_plan_begins_only_with_all_of_its_arguments(office, call, kind, good, bad):
    office.replies["refund", 9] = "Error: closed"
    pay = Plan.parse(f'def pay(n: {kind}):\n    a = [mail(t) for t in ["first"]]\n    b = echo([n])')

    assert office.agent(f"x = echo({bad})\n{call}", tools=[pay]).invoke(GOAL)["status"] != "done"
    assert office.mails == []
    assert office.agent(f"x = echo({good})\n{call}", tools=[pay]).invoke(GOAL)["status"] == "done"
    assert office.mails == ["first"]


def test_an_input_may_be_an_argument_of_a_saved_plan(office):
    result = office.agent("r = settle(1, words.note)", tools=[SETTLE]).invoke(
        {**GOAL, "inputs": {"words": {"note": "Hi"}}}
    )

    assert (result["status"], office.mails) == ("done", ["Hi 1"])


@pytest.mark.parametrize(
    ("patch", "status", "reason"),
    [
        ("drop(to, m)", "done", "The plan was carried out."),
        (
            "ANSWER: Then I send nothing.",
            "partial",
            "Asked 'Whom?', the user chose none of the options, and said: Forget it\nNot done: m.",
        ),
    ],
)
def test_a_user_may_call_the_work_off(run, agent_for, office, thread, patch, status, reason):
    agent = agent_for(CHOICE, patches=[patch])
    run(agent, GOAL, thread)
    result = run(agent, Command(resume="Forget it"), thread)

    assert (result["status"], result["reason"], office.mails) == (status, reason, [])


def test_a_reply_is_redacted_as_input_and_no_warning_shows_the_context(run, agent_for, office, thread):
    agent = agent_for('to = ask_user("Whom?")', middleware=[PIIMiddleware("email")])
    with warnings.catch_warnings(record=True) as warned:
        warnings.simplefilter("always")
        run(agent, GOAL, thread, context={"key": "hush"})
        result = run(agent, Command(resume="To ann@example.com"), thread, context={"key": "hush"})

    assert outputs(result)["to"] == "To [REDACTED_EMAIL]"
    assert not any("ann@" in call.prompt for call in office.model.calls)
    assert not any("hush" in str(each.message) for each in warned)


def test_a_snapshot_during_a_fork_shows_the_fork(run, agent_for, office, thread):
    agent, seen = agent_for("paid = refund(1)", **ASK), []
    run(agent, GOAL, thread)
    question = agent.get_state(thread).config
    run(agent, Command(resume={"decisions": [{"type": "reject"}]}), thread)

    def look():
        looking = threading.Thread(target=lambda: seen.append(snapshot(agent, thread)))
        looking.start()
        looking.join(PATIENCE)

    office.replies["refund", 1] = look
    assert run(agent, APPROVE, question)["status"] == "done"
    assert (seen[0]["status"], [each.outcome for each in seen[0]["effects"]]) == (None, ["running"])


def test_writing_back_the_state_of_a_draft_loses_none_of_the_plan(office, thread):
    lines = "".join(f"e{n} = echo({n})\n" for n in range(60)) + 'm = mail("last")\nend'
    model = ScriptedModel(plan=lines, latency=0.2)
    agent = create_planner_agent(model, office.tools, checkpointer=InMemorySaver())
    for _ in agent.stream(GOAL, thread, stream_mode="custom"):
        if snapshot(agent, thread).get("plan") and agent.get_state(thread).next == ("schedule",):
            break
    model.latency = 0

    agent.update_state(thread, agent.get_state(thread).values)

    assert (agent.invoke(None, thread)["status"], office.mails) == ("done", ["last"])
