"""Approvals, plan review, and a tool's or a worker's own interrupt."""

import time

import pytest
from langchain.agents import create_agent
from langchain.agents.middleware import HumanInTheLoopMiddleware
from langchain_core.tools import tool
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.types import Command, interrupt

from planner_agent import (
    Contradiction,
    Limits,
    Patch,
    Plan,
    PlannerError,
    SetupError,
    Subtask,
    Worker,
    as_tool,
    create_planner_agent,
    react_graph,
    read_only,
)
from planner_agent.testing import ScriptedModel

APPROVE = {"decisions": [{"type": "approve"}]}


def decide(type, **fields):
    return {"decisions": [{"type": type, **fields}]}


def sending(id, *needs, to=None):
    return Subtask(id=id, task=f"Send {id}", tool="send", args={"to": to or id}, depends_on=list(needs))


def plan(*subtasks):
    return {"plan": Plan(goal="g", subtasks=list(subtasks))}


def questions(result):
    return {each.value["subtask"]: each for each in result["__interrupt__"]}


@pytest.fixture
def sent():
    return []


@pytest.fixture
def build(sent):
    def send(to: str) -> str:
        """Send a message."""
        sent.append(to)
        return f"sent to {to}"

    def build(model=None, tools=(), **options):
        return create_planner_agent(model or ScriptedModel(), [send, *tools], checkpointer=InMemorySaver(), **options)

    build.send = send
    return build


def test_each_answer_reaches_only_its_own_subtask(run, build, sent, thread):
    agent = build(interrupt_on={"send": True})
    asked = questions(run(agent, plan(sending("a"), sending("b"), sending("publish", "b")), thread))
    assert asked["a"].value["action_requests"][0]["args"] == {"to": "a"}
    assert asked["a"].value["review_configs"][0]["allowed_decisions"] == ["approve", "edit", "reject", "respond"]

    paused = run(agent, Command(resume={asked["a"].id: APPROVE}), thread)
    assert [each.id for each in paused["__interrupt__"]] == [asked["b"].id]
    result = run(agent, Command(resume={asked["b"].id: decide("reject", message="Not to them")}), thread)

    assert sent == ["a"]
    assert "Not to them" in result["results"]["b"].error
    assert (result["results"]["publish"].status, result["status"]) == ("skipped", "partial")


def test_a_rejected_step_publishes_nothing_even_if_the_worker_would_carry_on(run, build, sent, thread):
    def publish():
        sent.append("published")

    model = ScriptedModel(
        subtasks={"draft": [("send", {"to": "x"}), "All done"]}, patches=[Patch(add=[Subtask(id="z", task="z")])]
    )
    agent = build(model, [publish], interrupt_on={"send": True})
    out = Subtask(id="out", task="Publish", tool="publish", args={}, depends_on=["draft"], allow_partial=True)
    run(agent, plan(Subtask(id="draft", task="Draft"), out), thread)

    assert run(agent, Command(resume=decide("reject")), thread)["status"] == "partial"
    assert sent == []


@pytest.mark.parametrize(
    ("answer", "output", "calls"),
    [
        (decide("edit", edited_action={"name": "send", "args": {"to": "z"}}), "sent to z", ["z"]),
        (decide("respond", message="I told them"), "I told them", []),
    ],
)
def test_edit_and_respond(run, build, sent, thread, answer, output, calls):
    agent = build(interrupt_on={"send": True})
    run(agent, plan(sending("a")), thread)

    assert run(agent, Command(resume=answer), thread)["results"]["a"].output == output
    assert sent == calls


@pytest.mark.parametrize("bad", ["yes", {"decisions": []}, decide("edit"), decide("respond", message="x")])
def test_a_bad_answer_is_refused_and_can_be_given_again(run, build, sent, thread, bad):
    agent = build(interrupt_on={"send": {"allowed_decisions": ["approve", "edit"]}})
    run(agent, plan(sending("a")), thread)

    with pytest.raises(PlannerError):
        run(agent, Command(resume=bad), thread)
    assert "__interrupt__" not in run(agent, Command(resume=APPROVE), thread)
    assert sent == ["a"]


def test_one_approval_does_not_answer_the_next_question(run, build, sent, thread):
    agent = build(interrupt_on={"send": True})
    run(agent, plan(sending("a"), sending("b", "a")), thread)

    assert questions(run(agent, Command(resume=APPROVE), thread)).keys() == {"b"}
    assert questions(run(agent, None, thread)).keys() == {"b"}
    assert sent == ["a"]


def test_an_approval_is_void_once_its_subtask_is_replaced(run, build, sent, thread):
    model = ScriptedModel(patches=[Patch(add=[sending("b", to="other")], drop=["a"])])
    agent = build(model, interrupt_on={"send": True})
    old = questions(run(agent, plan(sending("a"), sending("b")), thread))
    run(agent, Command(resume={old["a"].id: decide("reject")}), thread)

    still = questions(run(agent, Command(resume={old["b"].id: APPROVE}), thread))

    assert (sent, still["b"].value["action_requests"][0]["args"]) == ([], {"to": "other"})


def test_waiting_does_not_count_against_the_deadline(run, build, thread):
    agent = build(interrupt_on={"send": True}, limits=Limits(run_timeout=2, tool_timeout=2))
    run(agent, plan(sending("a")), thread)
    time.sleep(2.1)

    assert run(agent, Command(resume=APPROVE), thread)["status"] == "done"


def test_a_send_beside_a_pausing_tool_is_sent_once(run, build, sent, thread):
    @read_only
    def ask() -> str:
        return f"{interrupt('first?')} {interrupt('second?')}"

    agent = build(ScriptedModel(subtasks={"a": [[("send", {"to": "x"}), ("ask", {})], "done"]}), [ask])

    assert run(agent, plan(Subtask(id="a", task="Both")), thread)["__interrupt__"][0].value == "first?"
    assert run(agent, Command(resume="one"), thread)["__interrupt__"][0].value == "second?"
    result = run(agent, Command(resume="two"), thread)

    assert [step.observation for step in result["results"]["a"].steps] == ["sent to x", "one two", None]
    assert (sent, result["in_doubt"]) == (["x"], [])
    assert sum(event["type"] == "tool_ended" for event in result["events"]) == 2


def test_function_workers_get_their_own_answers(run, build, thread):
    agent = build(workers={"default": lambda context: interrupt(context.item)})
    paused = run(agent, plan(Subtask(id="a", task="Ask", for_each=["x", "y"])), thread)

    result = run(agent, Command(resume={each.id: each.value * 2 for each in paused["__interrupt__"]}), thread)

    assert result["results"]["a"].output == ["xx", "yy"]


@pytest.mark.parametrize("kind", ["create_agent", "planner", "react_graph"])
def test_a_worker_graph_pauses_the_whole_and_goes_on_where_it_stood(run, build, sent, thread, kind):
    script = [("send", {"to": "x"}), ("send", {"to": "y"}), "Both sent"]
    model = ScriptedModel(plan='a = task("Send").answer()\nend', subtasks={"a": script})
    asking = {"send": True}
    worker = {
        "create_agent": lambda: create_agent(model, [build.send], middleware=[HumanInTheLoopMiddleware(asking)]),
        "planner": lambda: create_planner_agent(model, [build.send], interrupt_on=asking),
        "react_graph": lambda: react_graph(model, [build.send], interrupt_on=asking),
    }[kind]()
    agent = build(workers={"mail": Worker(worker)})

    run(agent, plan(Subtask(id="a", task="Send", worker="mail")), thread)
    second = run(agent, Command(resume=APPROVE), thread)
    assert (sent, second["__interrupt__"][0].value["action_requests"][0]["args"]) == (["x"], {"to": "y"})
    result = run(agent, Command(resume=APPROVE), thread)

    assert (sent, result["results"]["a"].output, result["status"]) == (["x", "y"], "Both sent", "done")
    assert result["usage"].by_subtask["a"].calls == len(model.calls) == 3 + (kind == "planner")


def test_a_plan_is_rejected_with_feedback_then_edited(run, build, sent, thread):
    model = ScriptedModel(plan=[Plan(subtasks=[sending("a")]), Plan(subtasks=[sending("b")])])
    agent = build(model, review_plan=True)

    assert run(agent, {"goal": "g"}, thread)["plan"]["a"] == sending("a")
    paused = run(agent, Command(resume=decide("reject", message="Ask b instead")), thread)
    assert "Ask b instead" in model.calls[-1].prompt
    args = paused["__interrupt__"][0].value["action_requests"][0]["args"]
    args["subtasks"][0]["tool"] = "sned"
    paused = run(agent, Command(resume=decide("edit", edited_action={"name": "plan", "args": args})), thread)
    assert "Did you mean 'send'" in paused["__interrupt__"][0].value["action_requests"][0]["description"]
    args["subtasks"][0] |= {"tool": "send", "args": {"to": "c"}}
    result = run(agent, Command(resume=decide("edit", edited_action={"name": "plan", "args": args})), thread)

    assert (sent, result["status"], result["usage"].by_role["planner"].calls) == (["c"], "done", 2)
    assert len(result["messages"]) == 2


def test_a_plan_rejected_outright_runs_nothing(run, build, sent, thread):
    agent = build(ScriptedModel(plan=Plan(subtasks=[sending("a")])), review_plan=True)
    run(agent, {"goal": "g"}, thread)

    assert (run(agent, Command(resume=decide("reject")), thread)["status"], sent) == ("failed", [])


@pytest.mark.parametrize(("decision", "calls"), [("approve", ["held", "new"]), ("reject", ["held"])])
def test_effects_wait_while_a_revision_is_reviewed(run, build, sent, thread, decision, calls):
    @read_only
    def slow():
        time.sleep(0.3)

    model = ScriptedModel(
        subtasks={"check": [Contradiction("rain")], "held": [("slow", {}), ("send", {"to": "held"}), "ok"]},
        patches=[Patch(add=[sending("old", to="new")])],
    )
    agent = build(model, [slow], review_plan=True)
    run(agent, plan(Subtask(id="check", task="c"), sending("old", "check"), Subtask(id="held", task="h")), thread)

    paused = run(agent, Command(resume=APPROVE), thread)
    assert (sent, paused["__interrupt__"][0].value["action_requests"][0]["name"]) == ([], "revision")
    run(agent, Command(resume=decide(decision)), thread)

    assert sorted(sent) == calls
    assert [call.role for call in model.calls].count("replanner") == 1
    assert [call.subtask for call in model.calls].count("held") == 3


def test_a_new_goal_on_a_paused_thread_leaves_the_old_run_behind(run, build, sent, thread):
    agent = build(interrupt_on={"send": True})
    run(agent, plan(sending("a")), thread)

    result = run(agent, {"goal": "Hello"}, thread)

    assert (result["status"], result["results"], sent) == ("done", {}, [])


def test_set_up_faults_are_named(run, build):
    with pytest.raises(SetupError, match="Did you mean 'send'"):
        build(interrupt_on={"sned": True})
    with pytest.raises(SetupError, match="needs a checkpointer"):
        run(create_planner_agent(None, [build.send], interrupt_on={"send": True}), plan(sending("a")))


def test_a_rejected_item_of_a_fan_out_stops_what_follows(run, build, sent, thread):
    agent = build(interrupt_on={"send": True})
    each = Subtask(id="each", task="Send", tool="send", args={"to": "x"}, for_each=[1])
    run(agent, plan(each, Subtask(id="after", task="Go on", depends_on=["each"], allow_partial=True)), thread)

    assert run(agent, Command(resume=decide("reject")), thread)["results"]["after"].status == "skipped"


def test_an_agent_inside_a_tool_finishes_while_a_revision_waits(run, build, sent, thread):
    @read_only
    def slow():
        time.sleep(0.5)

    @read_only
    def check():
        time.sleep(0.1)
        raise Contradiction("rain")

    inner = create_planner_agent(ScriptedModel(plan='a = slow()\nb = send(to="x").after(a)\nend'), [slow, build.send])
    model = ScriptedModel(plan='job = helper(goal="g")\nc = check()\nend', patches=["drop(c)\nend"])
    agent = build(model, [check, as_tool(inner, name="helper")], review_plan=True)
    run(agent, {"goal": "g"}, thread)
    run(agent, Command(resume=APPROVE), thread)

    result = run(agent, Command(resume=APPROVE), thread)

    assert (sent, result["status"], result["in_doubt"]) == (["x"], "done", [])


def test_one_list_of_decisions_answers_a_fan_out_only_if_it_covers_every_call(run, thread):
    paid = []

    def pay(amount: int) -> str:
        """Pay."""
        paid.append(amount)
        return "paid"

    model = ScriptedModel(plan="ps = [pay(n) for n in [1, 2, 3]]\nend")
    agent = create_planner_agent(model, [pay], interrupt_on={"pay": True}, checkpointer=InMemorySaver())
    asked = run(agent, {"goal": "Pay"}, thread)["__interrupt__"]
    assert [each.value["action_requests"][0]["args"]["amount"] for each in asked] == [1, 2, 3]
    yes, no = {"type": "approve"}, {"type": "reject"}

    for unclear in ([yes], [yes, yes], [yes] * 4):
        with pytest.raises(RuntimeError, match="interrupt id"):
            run(agent, Command(resume={"decisions": unclear}), thread)
    with pytest.raises(PlannerError, match="must be one of"):
        run(agent, Command(resume={"decisions": [yes, yes, {"type": "maybe"}]}), thread)
    assert paid == []
    run(agent, Command(resume={"decisions": [no, yes, yes]}), thread)
    assert sorted(paid) == [2, 3]


@pytest.mark.parametrize("name", ["plan", "revision", "send"])
@pytest.mark.parametrize("mode", ["ours", "batched", "per_call"])
def test_the_responder_is_told_of_an_edited_call_whatever_its_name(run, thread, name, mode):
    @tool(name)
    def act(day: str) -> str:
        """Act on a day."""
        return "ok"

    model = ScriptedModel(plan=f'a = {name}(day="Monday")\nend', subtasks={"a": [(name, {"day": "Monday"}), "Done."]})
    options = {"tools": [act], "interrupt_on": {name: True}}
    if mode != "ours":
        model.plan = 'a = task("Act").by("clerk")\nb = task("Sum up")\nend'
        clerk = create_agent(model, [act], middleware=[HumanInTheLoopMiddleware({name: True}, interrupt_mode=mode)])
        options = {"workers": {"clerk": clerk}}
    agent = create_planner_agent(model, **options, checkpointer=InMemorySaver())
    run(agent, {"goal": "Act"}, thread)
    edit = {"type": "edit", "edited_action": {"name": name, "args": {"day": "Friday"}}}

    run(agent, Command(resume=edit if mode == "per_call" else {"decisions": [edit]}), thread)

    assert f'A person changed a call to {name}(day="Friday").' in model.calls[-1].prompt


def test_an_edited_plan_is_not_told_as_an_edited_call(run, thread):
    model = ScriptedModel(plan='a = task("One")\nend')
    agent = create_planner_agent(model, review_plan=True, checkpointer=InMemorySaver())
    run(agent, {"goal": "Act"}, thread)

    edit = decide("edit", edited_action={"args": {"text": 'a = task("Two")\nb = task("Three")'}})
    run(agent, Command(resume=edit), thread)

    assert (model.calls[-1].role, "changed a call" in model.calls[-1].prompt) == ("responder", False)
