"""The reads of a fan-out over a written list start while a scripted server is still streaming that list."""

import threading
from collections import Counter

import pytest
from langgraph.checkpoint.memory import InMemorySaver

from planner_agent import Limits, create_planner_agent, exclusive, read_only
from planner_agent.view.reading import read
from tests.language.office import GOAL, ORDERS, PATIENCE, outputs
from tests.support.loopback import Loopback, Say
from tests.support.plans import APPROVE

BEGUN = "rs = [get_order(i) for i in [1, "


def streamed(office, begun, rest, patience=PATIENCE):
    """A reply that waits for order 1 to be fetched, and a list that says whether it was."""
    fetched, was_early = threading.Event(), []
    office.replies["get_order", 1] = fetched.set
    return Say([*begun, lambda: was_early.append(fetched.wait(patience)), *rest]), was_early


@pytest.mark.parametrize("role", ["planner", "responder"])
def test_an_item_starts_before_the_next_is_written_and_runs_once(run, office, role):
    lines, was_early = streamed(office, BEGUN, '2, 1, 3]]\nanswer = f"{[r.id for r in rs]}"')
    with Loopback(**{"planner": "e = echo(1)\nend", role: lines}) as server:
        result = run(create_planner_agent(server.model(), office.tools), GOAL)

    assert (was_early, result["answer"], sorted(office.fetched)) == ([True], "1, 2, 1, 3", [1, 1, 2, 3])
    told = Counter(event["type"] for event in result["events"] if str(event["subtask"]).startswith("rs"))
    assert (told["subtask_started"], told["subtask_ended"]) == (4, 5)
    assert "subtasks_reset" not in [event["type"] for event in result["events"]]


def test_items_may_be_text_with_quotes_and_commas_on_several_lines(run, office):
    seen = []

    @read_only
    def find(text: str):
        """Find."""
        seen.append(text)
        return text

    line = 'rs = [find(f"{c}!") for c in [\n  "a, \\"b\\"]",\n  \'서울\',\n]]\nreport'
    with Loopback(planner=Say(list(line)), responder="Found.") as server:
        result = run(create_planner_agent(server.model(), [find]), GOAL)

    assert outputs(result)["rs"] == sorted(seen) == ['a, "b"]!', "서울!"]


@pytest.mark.parametrize(
    ("rest", "ids"),
    [
        ("2, 3] if i > 1]", [2, 3]),
        ("2, 3][1:]]", [2, 3]),
        ("2]] + [get_order(4)]", [1, 2, 4]),
        ("2]] if echo(0) else []", []),
        ("2] + [5]]", [1, 2, 5]),
    ],
)
def test_the_line_means_what_it_says_if_it_goes_on_otherwise(run, office, rest, ids):
    lines, _ = streamed(office, BEGUN, f"{rest}\nreport")
    with Loopback(planner=lines, responder="Done.") as server:
        result = run(create_planner_agent(server.model(), office.tools), GOAL)

    assert (result["status"], outputs(result)["rs"]) == ("done", [ORDERS[id] for id in ids])
    shown = [item.id for item in read(result, "full")[0].tasks["rs"].items if item.status != "dropped"]
    assert shown == [child.id for child in result["results"]["rs"].children]


def test_a_second_try_may_give_the_name_to_other_items(run, office):
    broken, _ = streamed(office, BEGUN, "2, (]]\nreport")
    with Loopback(planner=[broken, Say(list("rs = [get_order(i) for i in [3]]\nreport"))], responder="Done.") as server:
        result = run(create_planner_agent(server.model(), office.tools), GOAL)

    assert (result["status"], outputs(result)) == ("done", {"rs": [ORDERS[3]]})


@pytest.mark.parametrize(
    "mark", [lambda tool: tool, lambda tool: exclusive(read_only(tool))], ids=["acts", "exclusive"]
)
def test_only_plain_reads_start_so(run, mark):
    called, was_early = threading.Event(), []

    def touch(id: int):
        """Touch."""
        called.set()
        return "ok"

    lines = Say(["rs = [touch(i) for i in [1, 2, ", lambda: was_early.append(called.wait(0.2)), "3]]\nreport"])
    with Loopback(planner=lines, responder="Done.") as server:
        result = run(create_planner_agent(server.model(), [mark(touch)]), GOAL)

    assert (was_early, outputs(result)["rs"]) == ([False], ["ok"] * 3)


def test_a_resumed_run_finds_the_items_that_started_early(run, office, thread):
    lines, _ = streamed(office, BEGUN, "2]]\nrefund(rs[1].id)\nreport")
    with Loopback(planner=lines, responder="Done.") as server:
        options = {"interrupt_on": {"refund": True}, "checkpointer": InMemorySaver()}
        agent = create_planner_agent(server.model(), office.tools, **options)
        run(agent, GOAL, thread)
        result = run(agent, APPROVE, thread)

    assert (result["status"], sorted(office.fetched), office.refunded) == ("done", [1, 2], [2])


def planned(result):
    return [event["subtask"] for event in result["events"] if event["type"] == "subtask_planned"]


def test_nobody_is_asked_about_an_item_that_the_line_then_leaves_out(run, office, thread):
    with Loopback(planner=Say([BEGUN, "2] if i > 1]\nreport"])) as server:
        options = {"interrupt_on": {"get_order": True}, "checkpointer": InMemorySaver()}
        result = run(create_planner_agent(server.model(), office.tools, **options), GOAL, thread)

    assert planned(result) == ["rs__items", "rs"]
    assert [event["subtask"] for event in result["events"] if event.get("questions")] == ["rs[0]"]


def test_a_reply_is_read_again_for_only_so_many_items_and_they_take_no_room(run, office):
    lines = "".join(f"{name}=[echo(i) for i in {list(range(20))}]\n" for name in "abc")
    with Loopback(planner=Say(list(f"{lines}report")), responder="Done.") as server:
        result = run(create_planner_agent(server.model(), office.tools, limits=Limits(max_subtasks=20)), GOAL)

    assert Counter(planned(result)) == {"a": 20 + 1, "b": 12 + 1, "c": 1}
