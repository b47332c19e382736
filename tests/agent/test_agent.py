"""The main job, from goal to answer, on a scripted model."""

import json

import pytest
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.types import Command

from planner_agent import Contradiction, Patch, Plan, Ref, Subtask, create_planner_agent, read_only
from planner_agent.testing import ScriptedModel


@pytest.fixture
def outing():
    called = []

    @read_only
    def forecast(city: str) -> str:
        """The weekend's weather."""
        called.append("forecast")
        return "rain"

    @read_only
    def places(kind: str) -> list[str]:
        """Places of one kind."""
        called.append(kind)
        return [f"{kind} A", f"{kind} B"]

    def book(place: str) -> str:
        """Book a place."""
        called.append(f"book {place}")
        return f"booked {place}"

    plan = Plan(
        subtasks=[
            Subtask(id="weather", task="Check", tool="forecast", args={"city": "Seoul"}, assumes="It is dry"),
            Subtask(id="food", task="Find food", tool="places", args={"kind": "cafe"}),
            Subtask(id="spot", task="Find parks", tool="places", args={"kind": "park"}, depends_on=["weather"]),
            Subtask(id="ticket", task="Book", tool="book", args={"place": Ref("spot", 0)}),
        ]
    )
    indoors = Patch(add=[Subtask(id="spot", task="Find museums", tool="places", args={"kind": "museum"})])
    model = ScriptedModel(
        plan=plan, subtasks={"weather": [Contradiction("It rains")]}, patches=[indoors], answer="Go to museum A."
    )
    return model, [forecast, places, book], called


@pytest.mark.parametrize("checkpointer", [None, InMemorySaver])
def test_a_contradiction_swaps_one_branch_and_leaves_the_other(run, outing, thread, checkpointer):
    model, tools, called = outing
    agent = create_planner_agent(model, tools, checkpointer=checkpointer and checkpointer())

    result = run(agent, {"goal": "Plan an outing"}, thread)

    assert (result["status"], result["answer"]) == ("done", "Go to museum A.")
    assert [message.text for message in result["messages"]] == ["Plan an outing", "Go to museum A."]
    assert sorted(called) == ["book museum A", "cafe", "forecast", "museum"]
    assert result["results"]["weather"].status == "contradicted"
    assert result["results"]["weather"].output == "rain"
    assert result["revisions"][0].observation == "It rains"
    assert result["plan"]["spot"].args == {"kind": "museum"}
    calls = {role: spend.calls for role, spend in result["usage"].by_role.items()}
    assert calls == {"planner": 1, "worker": 1, "replanner": 1, "responder": 1}
    assert json.loads(json.dumps(result["events"])) == result["events"]


def test_a_goal_that_needs_no_tool_costs_one_call(run):
    result = run(create_planner_agent(ScriptedModel(answer="Hello!")), {"messages": [("user", "Hi")]})

    assert (result["answer"], result["status"], result["usage"].calls) == ("Hello!", "done", 1)


def test_an_approval_pauses_with_the_results_so_far(run, outing, thread):
    model, tools, called = outing
    agent = create_planner_agent(model, tools, interrupt_on={"book": True}, checkpointer=InMemorySaver())

    paused = run(agent, {"goal": "Plan an outing"}, thread)

    assert paused["__interrupt__"][0].value["subtask"] == "ticket"
    assert agent.get_state(thread).values["results"]["ticket"].status == "waiting"
    assert "book museum A" not in called

    result = run(agent, Command(resume={"decisions": [{"type": "approve"}]}), thread)

    assert result["status"] == "done"
    assert sorted(called) == ["book museum A", "cafe", "forecast", "museum"]
    assert result["usage"].calls == 4


def test_only_the_answer_streams_as_messages(outing):
    agent = create_planner_agent(*outing[:2])

    chunks = [chunk for chunk, _ in agent.stream({"goal": "Plan an outing"}, stream_mode="messages")]

    assert [chunk.text for chunk in chunks] == ["Go to museum", " A."]
