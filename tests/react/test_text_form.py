import json
import re

import pytest
from langchain_core.messages import AIMessage

from planner_agent import Plan, Subtask, create_planner_agent, react_graph, read_only
from planner_agent.react.protocols.text import split_step
from planner_agent.testing import ScriptedModel
from tests.support.loopback import Error, Loopback
from tests.support.paths import DATA

ASK = {"messages": [("user", "Who wrote it?")]}


@read_only
def search(query: str) -> str:
    """Search."""
    return f"About {query}."


def double(number: int) -> int:
    return 2 * number


def move(source: str, target: str) -> str:
    return f"{source} to {target}"


def clock() -> str:
    return "noon"


def play(*replies, invoke=lambda graph, input: graph.invoke(input)):
    model = ScriptedModel(subtasks={"react": [r if isinstance(r, AIMessage) else AIMessage(r) for r in replies]})
    return invoke(react_graph(model, [search, double, move, clock], tool_mode="text"), ASK), model


def test_an_invented_observation_is_discarded(run):
    invented = "Thought 1: Look.\nAction 1: Search[Emma]\nObservation 1: By Bo.\nThought 2: So.\nAction 2: Finish[Bo]"
    result, model = play(invented, "Thought: Hers.\nAction: finish[Ann]", invoke=run)
    assert result["answer"] == "Ann"
    assert [(step.thought, step.observation) for step in result["steps"]] == [("Look.", "About Emma."), ("Hers.", None)]
    assert model.calls[1].prompt.endswith("Thought: Look.\nAction: Search[Emma]\nObservation: About Emma.")
    assert "Bo" not in model.calls[1].prompt


@pytest.mark.parametrize(
    ("reply", "told"),
    [
        ("Thought: I wonder.", "not a valid action"),
        ("Action: search Emma", "not a valid action"),
        ("Action: search[Emma", "not a valid action"),
        ("Thought: Hm.\nObservation: By Bo.\nAction: finish[Bo]", "not a valid action"),
        ("Action: serch[Emma]", "unknown tool"),
        ("Action: search[]", "missing argument 'query'"),
        ("Action: move[here, there]", "missing argument 'source'"),
        ("Action: finish[]", "empty"),
        (AIMessage("Action: search[Em", response_metadata={"finish_reason": "length"}), "cut off"),
    ],
)
def test_a_malformed_action_is_fed_back(reply, told):
    result, model = play(reply, "Action: finish[Ann]")
    assert result["answer"] == "Ann"
    assert told in model.calls[1].messages[-1].text
    assert "Bo" not in model.calls[1].prompt


@pytest.mark.parametrize(
    ("action", "seen"),
    [
        ("Action: search[a [b] c]", "About a [b] c."),
        ("Action: search[a] and then search[b]", "About a."),
        ("Action: search[smile :]]", "About smile :]."),
        ("**Action 3:** `search[서울]`", "About 서울."),
        ("I will look. Action: search[Emma]", "About Emma."),
        ("Thought: Hm.\r\nAction:\r\n\r\nsearch[Emma]\r\n", "About Emma."),
        ('Action: search["Emma"]', "About Emma."),
        ("Action: search[1815]", "About 1815."),
        ('Action: search[{"query": "Emma"}]', "About Emma."),
        ("Action: double[21]", 42),
        ('Action: move[{"source": "a]", "target": "b"}]', "a] to b"),
        ('Action: move[{"source": "a",\n "target": "b"}]', "a to b"),
        ("Action: clock[]", "noon"),
    ],
)
def test_actions_as_models_write_them(action, seen):
    assert play(action, "Action: finish[Ann]")[0]["steps"][0].observation == seen


def test_an_answer_may_span_lines():
    assert play("Action: finish[Ann [1]\nand Bo]")[0]["answer"] == "Ann [1]\nand Bo"


def test_a_server_that_refuses_stop_still_works(run):
    def refuse(request):
        return "stop" in request.body and Error(400, "Unsupported parameter: 'stop'.")

    with Loopback(worker=["Action: search[Emma]\nObservation: By Bo.", "Action: finish[Ann]"], before=refuse) as server:
        assert run(react_graph(server.model(), [search], tool_mode="text"), ASK)["answer"] == "Ann"
    assert ["stop" in request.body for request in server.requests] == [True, False, False]


@pytest.mark.parametrize(
    ("reply", "status"),
    [("OK", "done"), ("Action: finish[CONTRADICTION: none]", "contradicted"), ("CONTRADICTION: none", "contradicted")],
)
def test_a_worker_judges_an_assumption_in_text(reply, status):
    model = ScriptedModel(subtasks={"a": AIMessage(reply)})
    plan = Plan(goal="g", subtasks=[Subtask(id="a", task="t", tool="search", args={"query": "x"}, assumes="Found")])
    result = create_planner_agent(model, [search], tool_mode="text").invoke({"plan": plan})
    assert result["results"]["a"].status == status


@pytest.mark.skipif(not DATA.is_dir(), reason="needs the public data")
def test_the_recorded_actions_of_894_episodes_are_recovered():
    episodes = [json.loads(line) for path in DATA.glob("traces_*.jsonl") for line in path.open(encoding="utf-8")]
    assert len(episodes) == 894
    for episode in episodes:
        # Each turn is read with all of the episode after it, as if the model had invented the rest.
        text, found, position = episode["text"], [], 0
        while True:
            found.append(split_step(text[position:])[1])
            following = re.compile(r"^Observation.*?^(?=Thought|Action)", re.M | re.S).search(text, position)
            if not following:
                break
            position = following.end()
        assert found == episode["actions"], episode["id"]
