"""Pictures of plans: geometry is read back from the SVG itself."""

import random
import re
import subprocess
import sys
from base64 import b64decode
from typing import TypedDict
from xml.etree import ElementTree

import pytest
from langgraph.graph import END, START, StateGraph

from planner_agent import Plan, Ref, Subtask, show
from planner_agent.view import graph_bundle
from tests.support.pictures import AWKWARD, assert_tidy, boxes, marked


def random_plan(size, reach, seed):
    rng = random.Random(seed)
    subtasks = []
    for index in range(size):
        earlier = range(max(0, index - reach), index)
        needs = rng.sample(earlier, min(len(earlier), rng.choice([0, 1, 1, 1, 2, 3])))
        subtasks.append(Subtask(id=index, task="some words " * rng.randrange(9), depends_on=needs))
    return Plan(subtasks=subtasks)


@pytest.mark.parametrize(("size", "reach"), [(1, 1), (5, 3), (12, 1), (30, 2), (30, 30), (70, 20)])
@pytest.mark.parametrize("seed", range(3))
def test_nothing_overlaps_and_no_edge_runs_under_a_card(size, reach, seed):
    plan = random_plan(size, reach, seed)
    root = ElementTree.fromstring(plan.to_svg())
    assert_tidy(root)
    drawn = {(edge.get("data-from"), edge.get("data-to")) for edge in marked(root, "edge")} - {(None, None)}
    assert drawn == set(plan.to_networkx().edges)


def test_roots_share_the_first_rank_and_the_critical_path_is_marked():
    plan = Plan(
        subtasks=[
            Subtask(id="a", task="A"),
            Subtask(id="b", task="B", for_each="a"),
            Subtask(id="late", task="Needed only at the end", tool="t", args={"input": Ref("sales")}),
            Subtask(id="c", task="C", depends_on=["late", "b"]),
        ]
    )
    root = ElementTree.fromstring(plan.to_svg())
    assert boxes(root)["a"][0] == boxes(root)["late"][0] == 0
    assert {card.get("data-id") for card in marked(root, "critical")} - {None} == {"a", "b", "c"}
    assert [card.get("data-id") for card in marked(root, "card") if marked(card, "behind")] == ["b"]


def test_a_broad_plan_begins_in_the_corner_that_a_notebook_shows():
    tree = [Subtask(id=n, task="Next", depends_on=[n // 3] if n else []) for n in range(100)]
    root = ElementTree.fromstring(Plan(subtasks=tree).to_svg())
    assert_tidy(root)
    assert boxes(root)["0"][:2] == (0, 0)


def test_a_long_chain_flows_down():
    chain = [Subtask(id=n, task="Next", depends_on=[n - 1] if n else []) for n in range(9)]
    assert {box[0] for box in boxes(ElementTree.fromstring(Plan(subtasks=chain).to_svg())).values()} == {0}


def test_wide_characters_wrap_sooner():
    def lines(task):
        root = ElementTree.fromstring(Plan(subtasks=[Subtask(id="a", task=task)]).to_svg())
        return [line.text for line in marked(root, "words")]

    assert lines("a" * 24) == ["a" * 24]
    assert lines("가" * 24) == ["가" * 15, "가" * 9]
    assert lines("가" * 9999)[-1].endswith("…")


@pytest.mark.parametrize("label", AWKWARD)
def test_labels_stay_text(label):
    id = "<i>\"'&"
    plan = Plan.model_construct(goal=label, subtasks=[Subtask(id=id, task="").model_copy(update={"task": label})])
    root = ElementTree.fromstring(plan.to_svg().encode())
    assert list(boxes(root)) == [id]
    assert {element.tag.partition("}")[2] for element in root.iter()} <= {
        *("svg", "style", "g", "rect", "circle", "path", "text", "title")
    }
    shown = "".join(line.text for line in marked(root, "words")).replace(" ", "")
    assert shown == re.sub("[\x1b\x00\u202e\ud800]", "\ufffd", "".join(label.split()))
    assert "<script" not in plan._repr_mimebundle_()["text/html"]
    _, node = plan.to_mermaid().splitlines()
    assert re.fullmatch(r'    n0\["([\w ,.?!\'-]|#\d+;)*"\]', node)


def picture_in(bundle):
    (source,) = re.findall(r'<img src="data:image/svg\+xml;base64,([^"]+)"', bundle["text/html"])
    return b64decode(source).decode()


def test_a_plan_draws_itself_as_an_image_that_untrusted_notebooks_keep():
    plan = random_plan(5, 3, 0)
    bundle = plan._repr_mimebundle_(include=None, exclude=None)
    assert picture_in(bundle) == plan.to_svg()
    assert "<svg" not in bundle["text/html"]
    assert "var(" not in plan.to_svg()
    assert bundle["text/plain"] == str(show(plan))


def test_an_empty_plan_draws():
    assert not boxes(ElementTree.fromstring(Plan().to_svg()))
    assert "0 subtasks" in show(Plan()).to_html()


def test_a_graph_with_cycles_draws():
    graph = StateGraph(TypedDict("State", {"n": int}))
    for name in ("plan", "work", "check", "<b>"):
        graph.add_node(name, lambda state: state)
    graph.add_edge(START, "plan").add_edge("plan", "work").add_edge("<b>", "plan")
    graph.add_conditional_edges("work", lambda state: "", ["work", "plan", "check"])
    graph.add_conditional_edges("check", lambda state: "", ["<b>", END])
    drawable = graph.compile().get_graph()
    root = ElementTree.fromstring(picture_in(graph_bundle(drawable)))
    assert_tidy(root)
    assert {(e.get("data-from"), e.get("data-to"), "dashed" in e.get("class")) for e in marked(root, "edge")} == {
        (edge.source, edge.target, edge.conditional) for edge in drawable.edges
    }


def test_drawing_needs_no_langgraph_and_no_socket():
    script = """
import sys
from planner_agent import Plan, Subtask
def refuse(event, _):
    assert not event.startswith("socket."), event
sys.addaudithook(refuse)
Plan(subtasks=[Subtask(id="a", task="A")])._repr_mimebundle_()
assert not [name for name in sys.modules if name.startswith(("langgraph", "langchain"))]
"""
    subprocess.run([sys.executable, "-c", script], check=True)
