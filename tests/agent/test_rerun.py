"""Fixing a finished run, and the cache."""

import asyncio

import pandas as pd
import pytest
from langgraph.cache.memory import InMemoryCache
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.graph import StateGraph

from planner_agent import (
    Patch,
    Plan,
    PlanError,
    PlannerState,
    Ref,
    Subtask,
    arerun,
    create_planner_agent,
    read_only,
    rerun,
    schedule_node,
)
from planner_agent.testing import ScriptedModel


@pytest.fixture(params=["sync", "async"])
def again(request):
    return rerun if request.param == "sync" else lambda *args, **options: asyncio.run(arerun(*args, **options))


@pytest.fixture
def calls():
    return []


@pytest.fixture
def tools(calls):
    @read_only
    def add(x: int, y: int) -> int:
        calls.append((x, y))
        return x + y

    def send(value: int) -> str:
        calls.append(f"send {value}")
        return "sent"

    return [add, send]


def adding(id, x, y, **fields):
    return Subtask(id=id, task="Add", tool="add", args={"x": x, "y": y}, **fields)


SUMS = Plan(goal="g", subtasks=[adding("a", 1, 1), adding("b", Ref("a"), 10), adding("other", 5, 5)])
SENDING = SUMS.apply(Patch(add=[Subtask(id="mail", task="Send", tool="send", args={"value": Ref("b")})]))


@pytest.mark.parametrize("saver", [None, InMemorySaver])
def test_a_pandas_pipeline_runs_again_only_below_the_fixed_step(again, calls, thread, saver):
    @read_only
    def keep(table: pd.DataFrame, above: int) -> pd.DataFrame:
        calls.append(f"keep {above}")
        return table[table.amount > above]

    @read_only
    def total(table: pd.DataFrame) -> int:
        calls.append("total")
        return int(table.amount.sum())

    def step(id, tool, **args):
        return Subtask(id=id, task=id, tool=tool, args=args)

    model = ScriptedModel()
    agent = create_planner_agent(model, [keep, total], checkpointer=saver and saver())
    steps = [
        step("valid", "keep", table=Ref("sales"), above=-1),
        step("large", "keep", table=Ref("valid"), above=5),
        step("sum", "total", table=Ref("large")),
    ]
    sales = pd.DataFrame({"amount": range(-5, 1000)})
    first = agent.invoke({"plan": Plan(subtasks=steps), "inputs": {"sales": sales}}, thread)
    calls.clear()

    fixed = again(agent, first, Patch(add=[step("large", "keep", table=Ref("valid"), above=997)]), config=thread)

    assert (calls, fixed["results"]["sum"].output) == (["keep 997", "total"], 998 + 999)
    assert [result.reused for result in fixed["results"].values()] == [True, False, False]
    assert "Table of 1000 rows" in model.calls[-1].prompt
    assert len(model.calls[-1].prompt) < 2000


def test_a_corrected_output_flows_on(again, tools, calls):
    agent = create_planner_agent(None, tools)

    result = again(agent, agent.invoke({"plan": SUMS}), outputs={"a": 100})

    assert (result["results"]["b"].output, calls[3:]) == (110, [(100, 10)])


def test_one_child_of_a_fan_out_is_corrected(again, tools, calls):
    agent = create_planner_agent(None, tools)
    first = agent.invoke({"plan": Plan(subtasks=[adding("all", Ref("item"), 1, for_each=[1, 2, 3])])})

    assert again(agent, first, outputs={"all[1]": 0})["results"]["all"].output == [2, 0, 4]
    assert len(calls) == 3


def test_an_effect_is_repeated_only_when_asked(again, tools, calls):
    agent = create_planner_agent(None, tools)
    first = agent.invoke({"plan": SENDING})

    held = again(agent, first, outputs={"a": 100})
    assert (held["status"], held["results"]["mail"].status) == ("partial", "skipped")
    assert "repeat=['mail']" in held["reason"]
    assert again(agent, held)["results"]["mail"].status == "skipped"
    asked = again(agent, held, repeat=["mail"])

    assert asked["status"] == "done"
    assert [call for call in calls if isinstance(call, str)] == ["send 12", "send 110"]


def test_a_subtask_goes_on_from_an_edited_thought(again, tools, calls):
    def next_move(messages):
        said = " ".join(message.text for message in messages)
        if "Use nine" not in said:
            return [("add", {"x": 1, "y": 1}), ("Two", "add", {"x": 2, "y": 2}), ("send", {"value": 7}), "Old."][
                sum(message.type == "tool" for message in messages)
            ]
        assert ("x=1, y=1" in said, "Two" in said) == (True, False)
        return [("add", {"x": 9, "y": 9}), ("send", {"value": 7}), "New."][sum(m.type == "tool" for m in messages)]

    agent = create_planner_agent(ScriptedModel(subtasks={"a": [next_move]}), tools)
    first = agent.invoke({"plan": Plan(subtasks=[Subtask(id="a", task="t"), adding("other", 5, 5)])})
    calls.clear()

    result = again(agent, first, thought=("a", 1, "Use nine"))

    assert (result["results"]["a"].output, calls) == ("New.", [(9, 9)])
    assert [step.thought for step in result["results"]["a"].steps[:2]] == ["", "Use nine"]


@pytest.mark.parametrize("change", [{"outputs": {"z": 1}}, {"thought": ("a", 5, "x")}, {"repeat": ["z"]}])
def test_a_change_to_nothing_is_refused(tools, change):
    agent = create_planner_agent(None, tools)

    with pytest.raises(PlanError, match=r"unknown subtask 'z'|no step 5"):
        rerun(agent, agent.invoke({"plan": SUMS}), **change)


def test_the_second_run_costs_nothing(run, tools, calls):
    plan = SUMS.apply(Patch(add=[Subtask(id="c", task="Think", depends_on=["b"])]))
    model = ScriptedModel(plan=plan, subtasks={"c": [("add", {"x": 0, "y": 0}), "Zero."]})
    agent = create_planner_agent(model, tools, cache=InMemoryCache())

    first, second = (run(agent, {"goal": "g"}) for _ in range(2))

    assert (first["usage"].calls, second["usage"].calls, len(model.calls), len(calls)) == (4, 0, 4, 4)
    assert (second["answer"], second["results"]) == (first["answer"], first["results"])


def test_effects_and_reads_after_them_are_never_cached(run, tools, calls):
    plan = SENDING.apply(Patch(add=[adding("after", 7, 7, depends_on=["mail"])]))
    agent = create_planner_agent(None, tools, cache=InMemoryCache())

    for _ in range(2):
        run(agent, {"plan": plan})

    assert (calls.count("send 12"), calls.count((7, 7)), calls.count((1, 1))) == (2, 2, 2)


@pytest.mark.parametrize(
    "as_user",
    [
        lambda name: {"context": {"user": name}},
        lambda name: {"context": type("Opaque", (), {"user": name})()},
        lambda name: {"config": {"configurable": {"user": name}}},
    ],
)
def test_users_do_not_share_the_cache(run, tools, calls, as_user):
    agent = create_planner_agent(ScriptedModel(plan=SUMS), tools, cache=InMemoryCache())

    assert [run(agent, {"goal": "g"}, **as_user(name))["usage"].calls for name in ("ann", "bob")] == [2, 2]
    assert len(calls) == 6


def test_a_tool_defined_again_is_called_again(run):
    cache, plan = InMemoryCache(), Plan(subtasks=[Subtask(id="a", task="t", tool="version", args={})])

    def answer(n):
        def version():
            return n

        return run(create_planner_agent(None, [read_only(version)], cache=cache), {"plan": plan})["answer"]

    assert [answer(1), answer(2)] == ["1", "2"]


def test_a_worker_that_polls_is_not_answered_from_the_cache(run):
    @read_only
    def status():
        return next(counter)

    counter = iter(range(9))
    model = ScriptedModel(subtasks={"a": [("status", {})] * 3 + ["Ready."]})

    result = run(
        create_planner_agent(model, [status], cache=InMemoryCache()),
        {"plan": Plan(subtasks=[Subtask(id="a", task="t")])},
    )

    assert [step.observation for step in result["results"]["a"].evidence] == [0, 1, 2]


def test_a_rerun_keeps_the_conversation_and_the_image(again):
    image = {"type": "image", "base64": "AAAA", "mime_type": "image/png"}
    model = ScriptedModel(plan='a = task("Look")\nend')
    agent = create_planner_agent(model)
    first = agent.invoke({"messages": [("system", "Be brief."), ("user", [{"type": "text", "text": "What?"}, image])]})

    result = again(agent, first, outputs={"a": "A cat"})

    assert ("Be brief." in model.calls[-1].prompt, model.calls[-1].messages[-1].content[1:]) == (True, [image])
    assert len(result["messages"]) == 3


def test_an_item_that_moves_in_its_list_does_not_repeat_its_effect(again, tools, calls):
    def mailing(*values):
        return Subtask(id="mail", task="Send", tool="send", args={"value": Ref("item")}, for_each=list(values))

    agent = create_planner_agent(None, tools)

    again(agent, agent.invoke({"plan": Plan(subtasks=[mailing(1, 2, 2)])}), Patch(add=[mailing(0, 1, 2, 2)]))

    assert sorted(calls) == ["send 0", "send 1", "send 2", "send 2"]


def test_a_graph_wired_by_hand_is_refused_before_it_repeats_an_effect():
    paid = []

    def pay(amount: int):
        paid.append(amount)

    builder = StateGraph(PlannerState).add_node("schedule", schedule_node(None, [pay]))
    graph = builder.set_entry_point("schedule").compile()
    result = graph.invoke({"plan": Plan.parse("a = pay(1)")})

    with pytest.raises(PlanError, match="would repeat effects"):
        rerun(graph, result)
    assert paid == [1]
