import subprocess
import sys

import networkx as nx
import pytest
from pydantic import BaseModel

from planner_agent import Limits, Patch, Plan, PlanError, Ref, Subtask, Text, create_planner_agent, read_only


class Row(BaseModel):
    name: str


def task(id, *needs, **fields):
    return Subtask(id=id, task=f"Do {id}", depends_on=list(needs), **fields)


DIAMOND = Plan(goal="g", subtasks=[task("d", "b", "c"), task("a"), task("b", "a"), task("c", "a"), task("e")])


@pytest.mark.parametrize(
    ("subtasks", "message"),
    [
        ([task("weather"), task("b", "wether")], "unknown subtask 'wether'. Did you mean 'weather'"),
        ([task("a", "b"), task("b", "c"), task("c", "a")], "cycle: a -> c -> b -> a"),
        ([task("a", "a")], "'a' depends on itself"),
        ([task("a"), task("a")], "'a' is used 2 times"),
        ([task("a", for_each="b"), task("b", tool="t", args={"x": [Ref("a")]})], "cycle"),
    ],
)
def test_an_invalid_plan_is_refused_by_name(subtasks, message):
    with pytest.raises(PlanError, match=message):
        Plan(subtasks=subtasks)


def test_analysis():
    assert DIAMOND.levels() == [["a", "e"], ["b", "c"], ["d"]]
    assert DIAMOND.descendants("b") == {"d"}
    assert DIAMOND.descendants("a", "b") == {"b", "c", "d"}
    assert DIAMOND.critical_path({"a": 1, "b": 1, "c": 5, "d": 1, "e": 6}) == ["a", "c", "d"]
    assert DIAMOND.critical_path({"a": 1, "e": 9}) == ["e"]


def test_a_patch_replaces_in_place_and_cannot_leave_a_dangling_need():
    revised = DIAMOND.apply(Patch(add=[task("b"), task("f", "d")], drop=["e"]))

    assert [subtask.id for subtask in revised.subtasks] == ["d", "a", "b", "c", "f"]
    assert revised["b"].depends_on == []
    assert DIAMOND.apply(DIAMOND.diff(revised)) == revised
    with pytest.raises(PlanError, match="'d' still needs 'c'"):
        DIAMOND.apply(Patch(drop=["c"]))
    with pytest.raises(PlanError, match="drops unknown subtask 'z'"):
        DIAMOND.apply(Patch(drop=["z"]))


def test_json_and_networkx_keep_everything():
    args = {"rows": Ref("a", 0, "name"), "query": Text("of ", Ref("a")), "data": {"$ref": "not a reference"}}
    plan = Plan(goal="목표", subtasks=[task("a", output_schema=Row), task("b", tool="t", args=args)])

    assert plan["b"].args == args
    assert plan["b"].needs == ["a"]
    assert Plan.model_validate_json(plan.model_dump_json()) == plan
    assert Plan.from_networkx(plan.to_networkx()) == plan


def test_a_plain_digraph_becomes_a_plan():
    graph = nx.DiGraph([(1, 2)])
    graph.nodes[2]["task"] = "Second"

    assert Plan.from_networkx(graph, goal="g")["2"] == Subtask(id=2, task="Second", depends_on=[1])


@pytest.mark.parametrize(
    ("subtasks", "message"),
    [
        ([task("a", tool="serch", args={})], "unknown tool 'serch'. Did you mean 'search'"),
        ([task("a", worker="nobody")], "unknown worker 'nobody'"),
        ([task("a", tool="search", args={"query": Ref("sales")})], "unknown subtask or input 'sales'"),
        ([task(n) for n in range(4)], "4 subtasks; max_subtasks is 3"),
        ([task("a", for_each=[1, 2, 3, 4])], "more items than max_subtasks=3"),
        ([], "no subtasks"),
    ],
)
def test_a_given_plan_that_the_agent_cannot_run_raises(run, subtasks, message):
    @read_only
    def search(query: str) -> str:
        return query

    with pytest.raises(PlanError, match=message):
        run(create_planner_agent(None, [search], limits=Limits(max_subtasks=3)), {"plan": Plan(subtasks=subtasks)})


def test_deep_arguments_are_refused():
    value = []
    for _ in range(5000):
        value = [value]

    with pytest.raises(PlanError, match="nested more than 32"):
        task("a", tool="t", args={"x": value})


def test_a_plan_needs_no_langgraph():
    code = "import sys; from planner_agent import Plan; print([m for m in sys.modules if m.startswith('lang')])"

    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "[]"
