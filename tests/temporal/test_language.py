"""A plan that computes, with its calls on a real Temporal server. The model is scripted."""

import os

import pytest
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.types import Command

from planner_agent import SetupError, steer
from tests.support.temporal_cluster import available

if not available():
    pytest.skip("Temporal's server or client is not installed", allow_module_level=True)

from tests.support.temporal_agent import build, counts, notes, scripted

pytestmark = [pytest.mark.timeout(240), pytest.mark.usefixtures("workers")]

PLAN = """\
seen = [look(name) for name in ["a", "bb", "cc"]]
sent = [send(text[4:].upper()) for text in seen if len(text) > 5]
said = ask("Quote it", sent[0])
polls = tally("tally").until(last >= 3, every=0)
reply = echo("Error: none").otherwise(echo(f"instead of {len(polls)}"))
check(len(sent) == 2, "two were sent")
paid = pay(f"bill{sum(polls)}")
answer = f"{sent}; {said}; {reply}; {paid}"
"""


def test_code_filters_loops_fallbacks_and_approval_work_across_processes(saver, thread):
    agent = build(scripted(plan=PLAN, answer="Done."), checkpointer=saver)

    (question,) = agent.invoke({"goal": "Go"}, thread)["__interrupt__"]
    assert [request["args"] for request in question.value["action_requests"]] == [{"name": "bill6"}]
    assert counts("bill6") == [0]
    result = agent.invoke(Command(resume={"decisions": [{"type": "approve"}]}), thread)

    assert (result["status"], result["answer"]) == ("done", "Done.")  # after a fallback, a model answers
    outputs = {id: result["results"][id].output for id in ("sent", "said", "polls", "reply", "paid")}
    assert outputs == {
        "sent": ["sent BB", "sent CC"],
        "said": "It says sent BB",
        "polls": [1, 2, 3],
        "reply": "instead of 3",
        "paid": "sent bill6",
    }
    assert counts("A", "BB", "CC", "tally", "bill6") == [0, 1, 1, 3, 1]
    assert os.getpid() not in notes("BB") + notes("tally") + notes("bill6")


def test_a_steer_holds_the_effects_of_other_processes(saver, thread):
    plan = 'seat = pay("seat")\nroom = pay("room")\nend'
    agent = build(scripted(plan=plan, patches=["drop(seat)\nend"]), checkpointer=saver)
    questions = agent.invoke({"goal": "Go"}, thread)["__interrupt__"]
    steer(agent, thread, "No seat")

    result = agent.invoke(Command(resume={each.id: {"decisions": [{"type": "approve"}]} for each in questions}), thread)

    assert (result["status"], counts("seat", "room")) == ("done", [0, 1])


@pytest.mark.parametrize(
    ("reply", "answer", "sent"), [(" Aisle ", "sent aisle", [1, 0, 1]), ("A bed", "Done.", [0, 1, 1])]
)
def test_a_worker_asks_the_user(run, thread, reply, answer, sent):
    plan = 'seat = ask_user("Which?", ["aisle", "window"])\nb = send(seat)\ntaxi = send("taxi")\nanswer = f"{b}"'
    agent = build(scripted(plan=plan, patches=['b = send("bed")\nend'], answer="Done."), checkpointer=InMemorySaver())

    (question,) = run(agent, {"goal": "Go"}, thread)["__interrupt__"]
    assert question.value == {
        "type": "ask_user",
        "question": "Which?",
        "options": ["aisle", "window"],
        "subtask": "seat",
    }
    result = run(agent, Command(resume=reply), thread)

    assert (result["status"], result["answer"], counts("aisle", "bed", "taxi")) == ("done", answer, sent)


def test_asking_the_user_needs_the_coordinators_checkpointer(run):
    agent = build(scripted(plan='seat = ask_user("Which?")\nb = send(seat)\nend'))
    with pytest.raises(SetupError, match="needs a checkpointer"):
        run(agent, {"goal": "Go"})
