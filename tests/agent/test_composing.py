"""Agents inside graphs, graphs inside agents, and the nodes wired by hand."""

import threading
import time
from typing import Annotated

import pytest
from langchain.agents import create_agent
from langchain.agents.middleware import before_model
from langchain.tools import ToolRuntime
from langchain_core.messages import SystemMessage
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.graph import END, START, StateGraph, add_messages
from typing_extensions import TypedDict

from planner_agent import (
    Contradiction,
    Limits,
    Patch,
    Plan,
    PlannerState,
    Role,
    SetupError,
    Subtask,
    Worker,
    as_node,
    as_tool,
    create_planner_agent,
    next_node,
    plan_node,
    read_only,
    replan_node,
    rerun,
    respond_node,
    schedule_node,
    with_planner_types,
)
from planner_agent.testing import ScriptedModel
from tests.support.plans import APPROVE


def task(id, *needs, **fields):
    return Subtask(id=id, task=f"Do {id}", depends_on=list(needs), **fields)


class Parent(TypedDict):
    messages: Annotated[list, add_messages]
    plan: str
    status: int
    results: list


def test_a_parents_own_keys_stay_untouched_and_its_context_reaches_a_tool(run, thread):
    seen = []

    def whoami(runtime: ToolRuntime[dict]) -> str:
        seen.append(runtime.context["user"])
        return "ok"

    agent = create_planner_agent(
        ScriptedModel(plan="a = whoami()\nend", answer="Hi"), [whoami], interrupt_on={"whoami": True}
    )
    builder = StateGraph(Parent).add_node("agent", as_node(agent)).add_edge(START, "agent")
    parent = builder.compile(checkpointer=InMemorySaver())
    own = {"plan": "premium", "status": 200, "results": [1]}

    run(parent, {"messages": [("user", "Who am I?")], **own}, thread, context={"user": "ann"})
    assert parent.get_state(thread, subgraphs=True).tasks[0].state.values["results"]["a"].status == "waiting"
    result = run(parent, APPROVE, thread, context={"user": "ann"})

    assert ([message.text for message in result.pop("messages")], result, seen) == (["Who am I?", "Hi"], own, ["ann"])


def test_input_and_output_can_be_mapped(run):
    node = as_node(
        create_planner_agent(ScriptedModel(answer="Hi")),
        input=lambda state: {"goal": state["plan"]},
        output=lambda result: {"results": [result["goal"], result["answer"]]},
    )
    parent = StateGraph(Parent).add_node("agent", node).add_edge(START, "agent").compile()

    assert run(parent, {"plan": "Greet"})["results"] == ["Greet", "Hi"]


def test_an_agent_is_another_agents_tool(run):
    inner = create_planner_agent(ScriptedModel(plan='a = task("t")\nend', answer="42"), name="researcher")
    outer = create_agent(
        ScriptedModel(subtasks={"react": [("researcher", {"goal": "Find it"}), "Found."]}), [as_tool(inner)]
    )

    assert [message.text for message in run(outer, {"messages": [("user", "Go")]})["messages"][2:]] == ["42", "Found."]


def test_a_nested_agents_events_pass_through_and_its_effects_are_known():
    sent = []

    def send():
        sent.append(1)

    inner = create_planner_agent(ScriptedModel(plan="s = send()\nend", answer="inner"), [send])
    outer = create_planner_agent(ScriptedModel(answer="outer"), workers={"team": inner})
    plan = Plan(subtasks=[task("first"), task("job", "first", worker="team")])

    chunks = list(outer.stream({"plan": plan}, stream_mode=["custom", "values"]))

    events, result = [event for mode, event in chunks if mode == "custom"], chunks[-1][1]
    assert [(e["within"], e["subtask"]) for e in events if e["type"] == "tool_ended"] == [(["job"], "s")]
    assert [event["text"] for event in events if event["type"] == "answer_token"] == ["outer"]
    rerun(outer, result, outputs={"first": "changed"})
    assert sent == [1]


def test_the_planner_assigns_workers_that_have_their_own_model_tools_and_middleware(run):
    @read_only
    def archive(year: int) -> str:
        """Old reports."""
        return f"report of {year}"

    seen = []
    log = before_model(lambda state, runtime: seen.append(state["messages"][0].text), name="log")
    own = ScriptedModel(subtasks={"a": ["From the archive"]})
    workers = {
        "historian": Worker(description="Knows the past", model=own, tools=[archive], examples=["Be exact."]),
        "writer": Worker(
            create_agent(ScriptedModel(subtasks={"b": ["A memo"]}), middleware=[log]), description="Writes"
        ),
    }
    model = ScriptedModel(
        plan='a = archive(year=1999).then("Sum up").by("historian")\nb = task("Write", a).by("writer")\nend'
    )

    result = run(create_planner_agent(model, workers=workers), {"goal": "g"})

    assert all(words in model.calls[0].prompt for words in ("historian: Knows the past", "archive(year: int)"))
    assert all(words in own.calls[0].prompt for words in ("Be exact.", "report of 1999"))
    assert ("From the archive" in seen[0], result["results"]["b"].output) == (True, "A memo")


def test_every_role_can_be_a_function(run):
    def work(context):
        if context.subtask.id == "a":
            raise Contradiction("no")
        return context.goal

    async def replanner(state):
        return Patch(add=[task("b")], drop=[state["contradictions"][0].subtask])

    agent = create_planner_agent(
        None,
        workers={"default": work},
        planner=lambda state: Plan(subtasks=[task("a")]),
        replanner=replanner,
        responder=lambda state: state["results"]["b"].output.upper(),
    )

    assert run(agent, {"goal": "go"})["answer"] == "GO"


def test_a_role_has_its_own_model_and_instructions(run):
    shared, own = ScriptedModel(), ScriptedModel(plan=Plan(subtasks=[task("a")]))

    run(
        create_planner_agent(shared, planner=Role(own, instructions="Plan boldly."), system_prompt="Be kind."),
        {"goal": "g"},
    )

    assert ["Plan boldly." in call.prompt for call in own.calls + shared.calls] == [True, False, False]
    assert all("Be kind." in call.prompt for call in own.calls + shared.calls)


def wired(model, tools=(), replan=None, **options):
    builder = StateGraph(PlannerState)
    builder.add_node("plan", plan_node(model, tools))
    builder.add_node("schedule", schedule_node(model, tools, **options))
    builder.add_node("replan", replan or replan_node(model, tools))
    builder.add_node("respond", respond_node(model))
    builder.add_edge(START, "plan").add_edge("plan", "schedule").add_edge("replan", "schedule").add_edge("respond", END)
    return builder.add_conditional_edges("schedule", next_node)


@pytest.mark.parametrize("own_replanner", [False, True])
@pytest.mark.parametrize("saver", [None, lambda: with_planner_types(InMemorySaver())])
def test_the_nodes_wired_by_hand_repair_a_plan(run, thread, own_replanner, saver):
    patch = Patch(add=[task("c", "a")], drop=["b"])
    model = ScriptedModel(
        plan=Plan(subtasks=[task("a"), task("b", "a"), task("other")]),
        subtasks={"a": [Contradiction("no")]},
        patches=[patch],
    )
    replan = (lambda state: {"plan": state["plan"].apply(patch)}) if own_replanner else None

    result = run(wired(model, replan=replan).compile(saver and saver()), {"goal": "g"}, thread)

    assert (result["status"], result["revisions"][0].patch, result["revisions"][0].observation) == ("done", patch, "no")
    assert sorted(call.subtask for call in model.calls if call.subtask) == ["a", "c", "other"]


def test_wired_by_hand_a_second_turn_plans_afresh(run, thread):
    model = ScriptedModel(plan=Plan(subtasks=[task("a")]))
    graph = wired(model).compile(with_planner_types(InMemorySaver()))

    inputs = [
        {"goal": "one"},
        {"messages": [("user", "two")]},
        {"goal": "two"},
        {"plan": Plan(goal="3", subtasks=[task("z")])},
    ]
    results = [run(graph, input, thread) for input in inputs]

    assert [(result["goal"], result["usage"].calls) for result in results] == [
        ("one", 3),
        ("two", 3),
        ("two", 3),
        ("3", 2),
    ]


def test_the_schedule_node_alone_runs_a_given_plan(run):
    node = schedule_node(workers={"default": lambda context: context.subtask.id})
    graph = StateGraph(PlannerState).add_node("schedule", node).add_edge(START, "schedule").compile()

    assert run(graph, {"plan": Plan(subtasks=[task("a")])})["results"]["a"].output == "a"


def test_a_static_edge_past_a_pause_is_named(run, thread):
    def send():
        pass

    builder = StateGraph(PlannerState).add_edge(START, "schedule")
    builder.add_sequence(
        [("schedule", schedule_node(None, [send], interrupt_on={"send": True})), ("respond", respond_node())]
    )

    with pytest.raises(SetupError, match="next_node"):
        run(builder.compile(InMemorySaver()), {"plan": Plan(subtasks=[task("a", tool="send", args={})])}, thread)


def test_a_nested_agent_that_is_retried_does_not_repeat_its_effect(run):
    sent = []

    def send():
        sent.append(1)

    model = ScriptedModel(plan='s = send()\nb = task("Then", s)\nend', subtasks={"b": ["FAILED: no"]})
    job = task("job", worker="team")
    outer = ScriptedModel(patches=[Patch(add=[job])])

    run(
        create_planner_agent(outer, workers={"team": create_planner_agent(model, [send])}),
        {"plan": Plan(subtasks=[job])},
    )

    assert (sent, [call.role for call in model.calls].count("planner")) == ([1], 2)
    assert "job: send(): made" in outer.calls[0].prompt


def test_an_unfinished_agent_as_a_tool_is_an_error(run):
    inner = ScriptedModel(plan='a = task("t")\nb = task("u")\nend', subtasks={"b": ["FAILED: no"]})
    outer = create_planner_agent(None, [as_tool(create_planner_agent(inner), name="helper")])

    assert run(outer, {"plan": Plan(subtasks=[task("a", tool="helper", args={"goal": "g"})])})["status"] == "failed"


def test_system_messages_reach_whoever_writes_the_answer(run):
    model = ScriptedModel(plan='a = task("Write").answer()\nend', answer="Bonjour")
    agent = create_planner_agent(model, system_prompt=SystemMessage("Be kind."))

    assert run(agent, {"messages": [("system", "French only."), ("user", "Greet")]})["answer"] == "Bonjour"
    assert "Be kind.\n\nFrench only." in model.calls[-1].prompt


def test_a_result_passed_back_with_a_new_message_is_a_new_turn(run):
    agent = create_planner_agent(ScriptedModel(plan=Plan(subtasks=[task("a")])), name="helper")
    first = run(agent, {"goal": "one"})

    second = run(agent, {**first, "messages": [*first["messages"], ("user", "two")]})

    assert (second["goal"], second["usage"].by_role["planner"].calls, second["messages"][-1].name) == (
        "two",
        1,
        "helper",
    )


def test_a_worker_that_keeps_its_own_checkpoints_is_not_shared_by_a_fan_out(run, thread):
    echo = ScriptedModel(subtasks={"each": [lambda messages: messages[-1].text.rpartition("Item: ")[2]]})
    workers = {"default": create_agent(echo, checkpointer=True)}
    agent = create_planner_agent(None, workers=workers, checkpointer=InMemorySaver(), limits=Limits(max_parallel=1))

    assert run(agent, {"plan": Plan(subtasks=[task("each", for_each=["x", "y"])])}, thread)["results"][
        "each"
    ].output == ["x", "y"]


def test_an_agent_in_a_tool_has_no_effect_once_its_subtask_is_dropped(run):
    sent, begun, replanning = [], threading.Event(), threading.Event()

    @read_only
    def wait():
        begun.set()
        replanning.wait(20)

    @read_only
    def check():
        begun.wait(20)
        raise Contradiction("rain")

    def send():
        sent.append(1)

    def replanner(state):
        replanning.set()
        time.sleep(0.2)
        return Patch(drop=["job"])

    inner = create_planner_agent(ScriptedModel(plan="a = wait()\nb = send().after(a)\nend"), [wait, send])
    outer = create_planner_agent(None, [check, as_tool(inner, name="helper")], replanner=replanner)
    subtasks = [task("job", tool="helper", args={"goal": "g"}), task("c", tool="check", args={})]

    result = run(outer, {"plan": Plan(subtasks=subtasks)})

    assert (sent, result["results"]["job"].status, result["in_doubt"]) == ([], "cancelled", [])
