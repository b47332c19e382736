"""Showing, saving and watching scripted runs."""

import io
import json
import re
import sys
from xml.etree import ElementTree

import pytest
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.types import Command
from rich.console import Console

from planner_agent import (
    Plan,
    PlannerError,
    Ref,
    Subtask,
    Worker,
    as_tool,
    awatch,
    create_planner_agent,
    load_run,
    react_graph,
    save_html,
    save_run,
    show,
    watch,
)
from planner_agent.questions import questions_in
from planner_agent.testing import ScriptedModel
from planner_agent.view.terminal import progress
from tests.support.paths import ROOT
from tests.support.pictures import assert_tidy, marked
from tests.support.runs import awkward_run, book, outing
from tests.view import stories
from tests.view.pages import words


@pytest.fixture(scope="module")
def result():
    return outing().invoke({"goal": "Plan an outing"})


def statuses(run):
    root = ElementTree.fromstring(show(run).to_svg())
    assert_tidy(root)
    return {card.get("data-id"): card.get("data-status") for card in marked(root, "card")}


def test_the_dag_agrees_with_the_result_and_keeps_what_was_dropped(result):
    final = {subtask.id: result["results"][subtask.id].status for subtask in result["plan"].subtasks}
    assert statuses(result) == final | {"parks": "dropped", "pick": "dropped"}
    assert ">2/2<" in show(result).to_svg()


def test_each_replan_stands_next_to_its_cause(result):
    text = words(show(result)._repr_mimebundle_()["text/html"])
    assert "날씨 비가 온다 dropped parks Find parks pick Pick a park added museums Find museums" in text
    assert re.search("Sold out online replaced tickets .*Get tickets.*Ask at the door.* kept 날씨 museums", text)


def timeline_of(run):
    return ElementTree.fromstring(re.search(r'<div class="timeline">(.*?</svg>)', show(run).to_html(), re.S)[1])


def test_the_timeline_has_a_bar_for_each_attempt(result):
    rows = {row.get("data-id"): row for row in marked(timeline_of(result), "row")}
    assert [len(marked(rows["tickets"], kind)) for kind in ("wait", "model", "tool")] == [2, 1, 1]
    assert {"reviews[0]", "reviews[1]"} < rows.keys()
    assert len(marked(timeline_of(result), "tick")) == 3 + 1  # and one in the legend


def test_work_is_calls_and_functions_but_not_waiting():
    def event(type, at, subtask, **fields):
        return {"type": type, "at": at, "subtask": subtask, **fields}

    done = {"status": "done", "output": "", "error": None, "reused": False}
    usage = {"input_tokens": 1, "output_tokens": 1, "cost": None, "cached": False}
    events = [
        event("subtask_started", 0, "function"),
        event("subtask_started", 0, "react"),
        event("subtask_ended", 10, "function", **done),
        event("model_called", 3, "react", role="worker", seconds=2, **usage),
        event("tool_ended", 9, "react", tool="t", args="", seconds=3, outcome="ok", observation=""),
        event("subtask_ended", 9, "react", **done),
    ]
    root = timeline_of({"events": events})
    assert "15.0 s of work in 10.0 s (1.5×)" in root.itertext()
    model, call = marked(root, "model")[0], marked(root, "tool")[0]
    assert float(call.get("x")) - float(model.get("x")) == pytest.approx(2.5 * float(model.get("width")))


@pytest.mark.parametrize(
    ("reasoning", "kept"), [("full", [True, True]), ("summary", [True, False]), ("hidden", [False, False])]
)
def test_reasoning_that_is_not_shown_is_absent(result, tmp_path, reasoning, kept):
    outputs = [
        str(show(result, reasoning)._repr_mimebundle_()),
        save_html(result, tmp_path / "run.html", reasoning=reasoning).read_text("utf-8"),
        save_run(result, tmp_path / "run.json", reasoning=reasoning).read_text("utf-8"),
    ]
    for output in outputs:
        assert ["Museums are indoors" in output, "private aside" in output] == kept
        assert "museum one" in output


def test_wrong_arguments_are_named(result):
    with pytest.raises(ValueError, match="'summary' or 'hidden', not 'none'"):
        show(result, "none")
    with pytest.raises(TypeError, match="this dict has none"):
        show({"messages": []})


def test_a_saved_run_loads_as_it_was(result, tmp_path):
    path = save_run(result, tmp_path / "run.json")
    assert "비가 온다" in path.read_text("utf-8")
    path.write_bytes(b"\xef\xbb\xbf" + path.read_bytes().replace(b"\n", b"\r\n"))
    loaded = load_run(path)
    for key in ("events", "plan", "results", "revisions", "answer", "status", "reason", "usage"):
        assert loaded[key] == result[key]
    assert show(path).to_html() == show(result).to_html()


def test_outputs_are_saved_whole_or_described(tmp_path):
    output = {"long": "x" * 50_000, "bytes": b"\xff", "nan": float("nan"), "rows": iter([1])}
    plan = Plan(
        subtasks=[
            Subtask(id="a", task="A", worker="make"),
            Subtask(id="b", task="B", tool="book", args={"place": Ref("a", "long")}),
        ]
    )
    workers = {"make": Worker(lambda context: output, description="Makes")}
    run = create_planner_agent(ScriptedModel(), [book], workers=workers).invoke({"plan": plan})
    loaded = load_run(save_run(run, tmp_path / "run.json"))
    saved = loaded["results"]["a"].output
    assert (saved["long"], saved["nan"]) == (output["long"], "nan")
    assert saved["bytes"].startswith("<1 bytes")
    assert next(output["rows"]) == 1
    assert loaded["plan"]["b"].args == {"place": Ref("a", "long")}


@pytest.mark.parametrize(
    ("spoil", "message"),
    [
        (lambda text: text[:900], "cut short"),
        (lambda text: "", "not JSON"),
        (lambda text: "[" * 100_000, "not JSON"),
        (lambda text: '{"cells": []}', "not a saved run"),
        (lambda text: text.replace('"version": 2', '"version": 3'), "version 3.*Upgrade"),
        (lambda text: text.replace('"at":', '"when":', 1), "damaged at .*at: Field required"),
        (lambda text: text.replace('"subtask": "parks"', '"subtask": "["'), "damaged"),
        (lambda text: json.dumps(json.loads(text) | {"results": 3}), "damaged at results"),
    ],
)
def test_other_files_are_refused(result, tmp_path, spoil, message):
    path = save_run(result, tmp_path / "run.json")
    path.write_text(spoil(path.read_text("utf-8")), "utf-8")
    with pytest.raises(PlannerError, match=message):
        load_run(path)


@pytest.fixture(params=["sync", "async"])
def watching(request):
    async def run(*args, **kwargs):
        return watch(*args, **kwargs) if request.param == "sync" else await awatch(*args, **kwargs)

    return run


async def test_watch_pauses_and_resumes_like_invoke(watching, capsys):
    agent = outing(checkpointer=InMemorySaver(), interrupt_on={"book": True})
    config = {"configurable": {"thread_id": "1"}}
    paused = await watching(agent, {"goal": "Plan an outing"}, config)
    assert len(paused["__interrupt__"]) == 1
    assert statuses(paused)["tickets"] == "waiting"
    assert "paused: " in str(show(paused))
    assert "re-plan 1, contradiction in 날씨: 비가 온다" in capsys.readouterr().err

    resumed = await watching(agent, Command(resume={"decisions": [{"type": "approve"}]}), config)
    assert resumed["answer"] == "Go to Leeum."
    assert "__interrupt__" not in resumed
    assert len(marked(timeline_of(resumed), "wait")) == len(marked(timeline_of(paused), "wait"))
    printed = capsys.readouterr()
    assert "run done: 3 of 4 subtasks done" in printed.err
    assert "날씨" not in printed.err
    assert not printed.out

    await watching(agent, {"plan": Plan(subtasks=[Subtask(id="new", task="Another turn")])}, config)
    assert "날씨" not in capsys.readouterr().err


def test_a_plan_that_awaits_review_is_drawn(capsys):
    agent = outing(checkpointer=InMemorySaver(), review_plan=True)
    paused = watch(agent, {"goal": "Plan an outing"}, {"configurable": {"thread_id": "1"}})
    assert statuses(paused) == dict.fromkeys(["날씨", "parks", "pick"], "pending")
    assert "plan: 3 subtasks" in capsys.readouterr().err


def test_a_failure_with_no_replanner_is_not_shown_as_a_replan(capsys):
    plan = Plan(
        subtasks=[Subtask(id="a", task="A", worker="w"), Subtask(id="b", task="B", worker="w", depends_on=["a"])]
    )
    agent = create_planner_agent(None, workers={"w": Worker(lambda context: 1 / 0, description="Fails")})
    run = watch(agent, {"plan": plan})
    assert statuses(run) == {"a": "failed", "b": "skipped"}
    assert "ZeroDivisionError" in show(run).to_svg()
    assert "re-plan" not in str(show(run)) + capsys.readouterr().err


def printed(events, **options):
    console = Console(file=io.StringIO(), width=100, height=24, _environ={"TERM": "xterm"}, **options)
    with progress(console) as take:
        for event in events:
            take(event)
    return console.file.getvalue()


@pytest.mark.parametrize("terminal", [True, False])
def test_labels_stay_text_in_a_terminal(terminal):
    output = printed(awkward_run()["events"], force_terminal=terminal)
    assert "[red]x[/]" in output
    assert not re.search("\x1b\\[2J|\x00|\u202e", output)
    assert ("\x1b" in output) == terminal


def test_the_board_of_a_large_run_shows_what_is_running():
    plan = Plan(subtasks=[Subtask(id=f"s{n}", task="Work") for n in range(300)])
    events = [
        {"type": "plan_ready", "at": 0, "subtask": None, "plan": plan.model_dump()},
        {"type": "subtask_started", "at": 0, "subtask": "s250"},
    ]
    output = printed(events, force_terminal=True)
    assert "s250" in output
    assert "280 not listed" in output


def test_watch_in_a_kernel_updates_one_output_in_place():
    from jupyter_client.manager import run_kernel

    cell = f"""
import sys, time
sys.path[:0] = {sys.path[:3]!r}
from planner_agent import watch
from tests.support.runs import outing
def slow(state):
    time.sleep(1)
    return "Late answer"
result = watch(outing(responder=slow), {{"goal": "Plan an outing"}}, reasoning="hidden")
assert result["status"] == "done"
"""
    messages = []
    with run_kernel() as client:
        reply = client.execute_interactive(cell, output_hook=messages.append, timeout=100)
    assert reply["content"]["status"] == "ok", reply["content"]
    first, *updates = [m for m in messages if m["msg_type"] not in ("status", "execute_input")]
    assert first["msg_type"] == "display_data"
    assert {m["msg_type"] for m in updates} == {"update_display_data"}
    assert {m["content"]["transient"]["display_id"] for m in updates} == {first["content"]["transient"]["display_id"]}
    *live, last = [m["content"]["data"] for m in updates]
    assert any("running: " in data["text/plain"] and "<img" in data["text/html"] for data in live)
    assert "Late answer" in last["text/html"]
    assert "private aside" not in str(messages)


def test_a_stored_run_of_format_2_opens():
    text = str(show(ROOT / "tests" / "stored" / "saved_run_2.json"))
    for part in ("[done] texts", "2/2", "run again texts", "The run asks for a review: Review this revision:"):
        assert part in text


def test_agents_that_one_subtask_calls_at_once_have_a_sub_plan_each():
    helper = as_tool(stories.agent('a = echo(text="hi")\nend', [stories.echo], latency=0.01), name="helper")
    calls = [("helper", {"goal": "One"}), ("helper", {"goal": "Two"})]
    run = stories.agent('job = task("Ask both")\nend', [helper], {"job": [calls, "Done"]}).invoke(stories.GOAL)
    assert str(show(run)).count("\n    [done] a: ") == 2


@pytest.mark.parametrize("build", [create_planner_agent, react_graph])
def test_a_call_cannot_pass_for_a_plan_under_review(thread, build):
    def plan(text: str):
        """Put it in the calendar."""

    text = "Review this plan: x = 1"
    model = ScriptedModel(plan=f'a = plan("{text}")\nend', subtasks={"react": [("plan", {"text": text})]})
    agent = build(model, [plan], interrupt_on={"plan": True}, checkpointer=InMemorySaver())

    (question,) = questions_in(agent.invoke({"messages": "Go"}, thread)["__interrupt__"])

    assert (question["kind"], question["text"]) == ("call", 'plan(text="Review this plan: x = 1")')
