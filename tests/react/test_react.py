"""The ReAct loop, alone and as a subtask's worker."""

import json
import threading
from dataclasses import dataclass

import pytest
from langchain.tools import ToolRuntime, tool
from langchain_core.tools import StructuredTool
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.types import Command

from planner_agent import Contradiction, Limits, Plan, Ref, Subtask, Text, create_planner_agent, react_graph, read_only
from planner_agent.testing import ScriptedModel
from tests.support.paths import DATA

QUESTION = {"messages": [("user", "Why?")]}


@read_only
def echo(text: str) -> str:
    """Say it back."""
    return f"echo {text}"


def alone(replies, tools=(echo,), **options):
    return react_graph(ScriptedModel(subtasks={"react": replies}), tools, **options)


def plan(*subtasks):
    return {"plan": Plan(goal="g", subtasks=list(subtasks))}


@pytest.mark.parametrize("tool_mode", ["native", "schema", "json"])
def test_it_reasons_acts_and_observes(run, tool_mode):
    result = run(alone([("Let me try", "echo", {"text": "a"}), "Because."], tool_mode=tool_mode), QUESTION)

    assert (result["answer"], result["status"], result["usage"].calls) == ("Because.", "done", 2)
    step = result["steps"][0]
    assert (step.thought, step.call.args, step.observation) == ("Let me try", {"text": "a"}, "echo a")
    assert result["messages"][-1].text == "Because."


def test_its_nodes_show_in_the_stream_and_a_second_turn_starts_afresh(thread):
    graph = alone([("echo", {"text": "a"}), "Because."], checkpointer=InMemorySaver())

    nodes = [node for update in graph.stream(QUESTION, thread) for node in update]
    result = graph.invoke(QUESTION, thread)

    assert nodes == ["reason", "act", "observe", "reason", "observe"]
    assert [message.type for message in result["messages"]] == ["human", "ai", "tool", "ai"] * 2
    assert len(result["steps"]) == 2


def test_alone_it_hears_a_rejection_and_goes_on(run, thread):
    graph = alone([("echo", {"text": "a"}), "Fine."], interrupt_on={"echo": True}, checkpointer=InMemorySaver())
    run(graph, QUESTION, thread)

    result = run(graph, Command(resume={"decisions": [{"type": "reject"}]}), thread)

    assert (result["steps"][0].outcome, result["answer"]) == ("rejected", "Fine.")


def test_the_calls_of_one_turn_run_together(run):
    barrier = threading.Barrier(8, timeout=20)

    def meet(n: int) -> int:
        barrier.wait()
        return n

    result = run(alone([[("meet", {"n": n}) for n in range(8)], "Met."], [meet]), QUESTION)

    assert [step.observation for step in result["steps"][:8]] == [*range(8)]


def test_the_step_limit_ends_it(run):
    replies = [("echo", {"text": str(n)}) for n in range(50)]

    result = run(alone(replies, limits=Limits(max_steps=4)), QUESTION)

    assert (result["usage"].calls, result["answer"]) == (4, "The limit max_steps=4 was reached.")


def test_a_seeded_call_needs_no_model_until_it_fails(run):
    model = ScriptedModel(subtasks={"bad": [("echo", {"text": "mended"}), "Mended."]})
    good = Subtask(id="good", task="t", tool="echo", args={"text": "{x} $ref"})
    after = Subtask(id="after", task="t", tool="echo", args={"text": Text("got ", Ref("good"))})
    bad = Subtask(id="bad", task="t", tool="echo", args={"txt": "typo"})

    results = run(create_planner_agent(model, [echo]), plan(good, after, bad))["results"]

    assert (results["after"].output, results["bad"].output) == ("echo got echo {x} $ref", "Mended.")
    assert "unknown argument 'txt'" in model.calls[0].prompt
    assert {call.subtask for call in model.calls} == {"bad", None}


def test_an_assumption_is_judged_in_one_call_and_the_observation_stays_the_output(run):
    model = ScriptedModel(subtasks={"a": ["OK"]})
    check = Subtask(id="a", task="t", tool="echo", args={"text": "dry"}, assumes="It is sunny")

    result = run(create_planner_agent(model, [echo]), plan(check, Subtask(id="b", task="t", depends_on=["a"])))

    assert result["results"]["a"].output == "echo dry"
    assert [("It is sunny" in call.prompt, call.subtask) for call in model.calls] == [
        (True, "a"),
        (False, "b"),
        (False, None),
    ]


def test_a_contradiction_keeps_a_call_beside_it_from_waiting_for_ever(run):
    seen = threading.Event()

    @read_only
    def look():
        seen.set()
        raise Contradiction("gone")

    def send():
        return "sent"

    model = ScriptedModel(subtasks={"a": [[("look", {}), ("send", {})]]})

    assert (
        run(create_planner_agent(model, [look, send]), plan(Subtask(id="a", task="t")))["results"]["a"].error == "gone"
    )


@dataclass
class Context:
    token: str


def test_a_tool_gets_the_runtime_and_no_error_shows_the_context(run):
    @tool(response_format="content_and_artifact")
    def whoami(times: int, runtime: ToolRuntime[Context]):
        """Who is calling."""
        return "you", {"length": len(runtime.context.token) * times, "goal": runtime.state["goal"]}

    model = ScriptedModel(subtasks={"a": [("whoami", {"times": "many"}), ("whoami", {"times": 2}), "You."]})
    agent = create_planner_agent(model, [whoami], context_schema=Context)

    result = run(agent, plan(Subtask(id="a", task="t")), context=Context("s3cret"))

    assert result["results"]["a"].steps[1].artifact == {"length": 12, "goal": "g"}
    assert "times: Input should be a valid integer" in result["results"]["a"].steps[0].observation
    assert "s3cret" not in repr(result)


def test_workers_see_what_was_said_and_the_planner_also_the_results(run, thread):
    model = ScriptedModel(plan='a = task("Read the file")\nend', subtasks={"a": ["private detail"]}, answer="Sunny.")
    agent = create_planner_agent(model, checkpointer=InMemorySaver())
    run(agent, {"goal": "Weather in Seoul, from data/seoul.csv", "inputs": {"secret_input": 1}}, thread)
    assert "data/seoul.csv" in model.calls[1].prompt
    model.calls.clear()

    result = run(agent, {"messages": [("user", "and for Busan?")]}, thread)

    planner, worker, _ = (call.prompt for call in model.calls)
    assert all(words in planner for words in ("Weather in Seoul", "Sunny.", "private detail", "and for Busan?"))
    assert "User: Weather in Seoul, from data/seoul.csv\nAssistant: Sunny." in worker
    assert not any(words in worker for words in ("private detail", "secret_input"))
    assert (result["goal"], result["usage"].calls, len(result["messages"])) == ("and for Busan?", 3, 4)


def test_the_conversation_is_trimmed_to_its_budget(run):
    model = ScriptedModel()
    past = [(role, f"{role} {n} " + "word " * 50) for n in range(100) for role in ("user", "assistant")]

    run(create_planner_agent(model, limits=Limits(max_history_tokens=500)), {"messages": [*past, ("user", "Now?")]})

    assert [message.text.split()[:2] for message in model.calls[0].messages[1:3]] == [
        ["user", "98"],
        ["answer:", "assistant"],
    ]


def test_an_image_in_the_goal_reaches_planner_worker_and_responder(run):
    image = {"type": "image", "base64": "AAAA", "mime_type": "image/png"}
    model = ScriptedModel(plan='a = task("Look")\nend')

    run(create_planner_agent(model), {"messages": [("user", [{"type": "text", "text": "What is it?"}, image])]})

    assert [call.messages[1].content[1:] for call in model.calls] == [[image]] * 3


@pytest.mark.skipif(not DATA.exists(), reason="needs the public data")
def test_a_long_catalogue_is_not_sent_whole(run):
    rows = {row["name"]: row for row in map(json.loads, (DATA / "taskbench_tools.jsonl").read_text().splitlines())}
    tools = [
        StructuredTool.from_function(lambda: "made", name=name, description=row["description"])
        for name, row in rows.items()
    ]
    model = ScriptedModel(subtasks={"a": [("find_tools", {"query": "taxi"}), ("order_taxi", {}), "Done."]})
    agent = create_planner_agent(model, tools, tool_mode="json")

    result = run(agent, plan(Subtask(id="a", task="Book a hotel in Paris")))

    first, second, _ = (call.messages[0].text for call in model.calls[:3])
    assert "book_hotel(" in first
    assert ("order_taxi(" in first, "order_taxi(" in second) == (False, True)
    assert first.count("(): ") <= 8 < 90 < len(tools)
    assert result["results"]["a"].steps[1].observation == "made"
