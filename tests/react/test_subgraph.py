"""Each subtask runs as the compiled ReAct graph. The model is scripted."""

import pytest
from langchain.agents import create_agent
from langgraph.cache.memory import InMemoryCache
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.prebuilt import ToolRuntime
from langgraph.store.memory import InMemoryStore

from planner_agent import Limits, Worker, create_planner_agent, react_graph, read_only
from planner_agent.testing import ScriptedModel
from tests.support.plans import APPROVE, call, plan, task


@read_only
def page(n: int) -> str:
    """Read a page."""
    return f"page {n}"


def reader(pages):
    return ScriptedModel(subtasks={"a": [*(("page", {"n": n}) for n in range(pages)), "Read."]})


def edges(graph, prefix=""):
    inside = {f"{prefix}{name}": name for name in ("reason", "act", "observe")}
    found = {(inside[e.source], inside[e.target]) for e in graph.edges if {e.source, e.target} <= inside.keys()}
    return found - {("act", "act")}  # alone, the graph pauses by this edge


def test_xray_shows_the_same_graph_as_react_graph_under_schedule():
    agent = create_planner_agent(reader(1), [page])

    assert [name for name, _ in agent.get_subgraphs()] == ["schedule"]
    assert edges(agent.get_graph(xray=True), "schedule:") == edges(react_graph(reader(1), [page]).get_graph())
    assert ("observe", "reason") in edges(agent.get_graph(xray=True), "schedule:")


def test_updates_name_each_node_and_its_subtask(stream):
    agent = create_planner_agent(reader(1), [page])

    chunks = stream(agent, plan(task("a"), call("b|c", "page", "a", n=9)), stream_mode="updates", subgraphs=True)

    inner = [(namespace, *item) for namespace, update in chunks if namespace for item in update.items()]
    assert [(update["subtask"], node) for _, node, update in inner] == [
        *(("a", node) for node in ("reason", "act", "observe", "reason")),
        *(("b|c", node) for node in ("reason", "act", "observe")),
    ]
    assert [part.partition(":")[0] for part in inner[0][0]] == ["schedule", "a"]
    assert inner[-1][2]["steps"][0].observation == "page 9"


def test_the_state_of_a_paused_run_can_be_read_with_its_subgraphs(run, thread):
    agent = create_planner_agent(reader(1), [page], interrupt_on={"page": True}, checkpointer=InMemorySaver())
    run(agent, plan(task("a")), thread)

    assert agent.get_state(thread, subgraphs=True).interrupts[0].value["subtask"] == "a"
    assert run(agent, APPROVE, thread)["status"] == "done"


def test_the_callers_recursion_limit_does_not_bound_a_subtask(run):
    assert run(create_planner_agent(reader(10), [page]), plan(task("a")), {"recursion_limit": 5})["status"] == "done"


def run_as_worker(run, graph, limits=None, **worker):
    agent = create_planner_agent(None, workers={"default": Worker(graph, **worker)}, limits=limits)
    return run(agent, plan(task("a")))


@pytest.mark.parametrize(
    ("own", "agents", "calls"),
    [
        (Limits(max_steps=2), None, 2),
        (Limits(max_steps=15), None, 15),
        (Limits(tool_timeout=60), Limits(max_steps=3), 3),
        (Limits(max_model_calls=4), None, 3),
        (Limits(max_model_calls=50), Limits(max_model_calls=3), 2),
        (Limits(run_timeout=1e-6), None, 0),
    ],
)
def test_a_react_graph_keeps_its_limits_as_a_worker(run, own, agents, calls):
    model = reader(30)

    result = run_as_worker(run, react_graph(model, [page], limits=own), agents)

    assert (len(model.calls), result["results"]["a"].status) == (calls, "failed")


def test_a_workers_own_budget_counts_what_it_spent_before_a_pause(run, thread):
    model = reader(30)
    worker = react_graph(model, [page], limits=Limits(max_model_calls=3), interrupt_on={"page": True})
    agent = create_planner_agent(None, workers={"default": worker}, checkpointer=InMemorySaver())

    results = [run(agent, input, thread) for input in (plan(task("a")), APPROVE, APPROVE)]

    assert (len(model.calls), "max_model_calls=3" in results[-1]["reason"]) == (2, True)


@pytest.mark.parametrize("make", [react_graph, create_agent])
def test_a_graph_hears_its_own_instructions_and_the_workers(run, make):
    model = reader(0)

    run_as_worker(run, make(model, [page], system_prompt="Be brief."), instructions="Answer in French.")

    assert "Be brief." in model.calls[0].prompt
    assert "Answer in French." in model.calls[0].prompt


def test_a_react_graph_keeps_its_store_cache_and_config_as_a_worker(run):
    store, seen = InMemoryStore(), []

    @read_only
    def look(runtime: ToolRuntime) -> str:
        """Look."""
        seen.append((runtime.store is store, runtime.config["configurable"]["team"]))
        return "seen"

    model = ScriptedModel(subtasks={"a": [("look", {}), "Seen."]})
    graph = react_graph(model, [look], store=store, cache=InMemoryCache()).with_config(configurable={"team": "blue"})

    run_as_worker(run, graph)
    run_as_worker(run, graph)

    assert (seen, len(model.calls)) == ([(True, "blue")] * 2, 2)
