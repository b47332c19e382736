"""What runs when. Order is forced with events, never with speed."""

import threading
import time

import pytest
from langchain_core.language_models.fake_chat_models import GenericFakeChatModel
from langchain_core.messages import AIMessageChunk
from langchain_core.outputs import ChatGenerationChunk

from planner_agent import (
    Contradiction,
    Limits,
    Patch,
    Ref,
    Subtask,
    Worker,
    create_planner_agent,
    exclusive,
    read_only,
    rerun,
)
from planner_agent.testing import ScriptedModel
from tests.support.plans import call, plan, statuses, task

WAIT = 20


def agent_of(function, model=None, tools=(), **options):
    return create_planner_agent(model, tools, workers={"default": Worker(function, read_only=True)}, **options)


def test_a_chain_does_not_wait_for_a_slow_stranger(run):
    chain_done = threading.Event()

    def work(context):
        if context.subtask.id == "c":
            chain_done.set()
        return context.subtask.id != "slow" or chain_done.wait(WAIT)

    result = run(agent_of(work), plan(task("slow"), task("a"), task("b", "a"), task("c", "b")))

    assert result["results"]["slow"].output is True


def test_reads_begin_while_the_planner_writes_and_effects_wait_for_its_end(run):
    looked, log = threading.Event(), []

    class Slow(GenericFakeChatModel):
        def _stream(self, *args, **kwargs):
            yield ChatGenerationChunk(message=AIMessageChunk(content="s = send()\na = look()\ne"))
            assert looked.wait(WAIT)
            time.sleep(0.1)
            log.append("plan whole")
            yield ChatGenerationChunk(message=AIMessageChunk(content="nd"))

    @read_only
    def look():
        log.append("look")
        looked.set()

    def send():
        log.append("send")

    agent = create_planner_agent(ScriptedModel(), [look, send], planner=Slow(messages=iter([])))

    assert run(agent, {"goal": "g"})["status"] == "done"
    assert log == ["look", "plan whole", "send"]


def test_no_effect_comes_from_a_plan_that_is_never_whole(run):
    sent = []

    def send():
        sent.append(1)

    result = run(create_planner_agent(ScriptedModel(plan="s = send()\nb = nothing("), [send]), {"goal": "g"})

    assert (result["status"], sent) == ("partial", [])
    assert statuses(result) == {"goal": "done"}


def test_32_sync_subtasks_run_at_once(run):
    barrier = threading.Barrier(32, timeout=WAIT)

    assert run(agent_of(lambda _: barrier.wait()), plan(*map(task, range(32))))["status"] == "done"


def test_the_longest_remaining_path_goes_first(run):
    order = []
    agent = agent_of(lambda context: order.append(context.subtask.id), limits=Limits(max_parallel=1))

    run(agent, plan(task("leaf"), task("a"), task("b", "a"), task("c", "b")))

    assert order[:2] == ["a", "b"]


def test_during_a_replan_reads_go_on_and_effects_wait(run):
    replanning, read, log = threading.Event(), threading.Event(), []

    @read_only
    def check():
        raise Contradiction("closed")

    @read_only
    def pause():
        assert replanning.wait(WAIT)

    @read_only
    def look():
        read.set()

    def send(what: str):
        log.append(what)

    def replanner(state):
        replanning.set()
        assert read.wait(WAIT)
        time.sleep(0.1)
        log.append(state["contradictions"][0].observation)
        return Patch(drop=["stale"])

    subtasks = [call("a", "check"), call("p", "pause"), call("look", "look", "p")]
    sends = [call("stale", "send", "p", what="stale"), call("valid", "send", "p", what="valid")]
    agent = create_planner_agent(None, [check, pause, look, send], replanner=replanner)

    result = run(agent, plan(*subtasks, *sends))

    assert log == ["closed", "valid"]
    assert statuses(result)["stale"] == "cancelled"


def test_a_late_result_never_lands_on_its_replacement(run):
    started, replaced = threading.Event(), threading.Event()

    def work(context):
        if context.subtask.id == "bad":
            started.wait(WAIT)
            raise Contradiction("no")
        if context.subtask.task == "new":
            replaced.set()
            time.sleep(0.1)
            return "new"
        started.set()
        replaced.wait(WAIT)
        return "old"

    model = ScriptedModel(patches=[Patch(add=[Subtask(id="slow", task="new")], drop=["bad"])])

    assert run(agent_of(work, model), plan(task("slow"), task("bad")))["results"]["slow"].output == "new"


def test_a_failure_stays_local_and_names_its_root_cause(run):
    def work(context):
        return 1 / (context.subtask.id != "b")

    result = run(agent_of(work, ScriptedModel()), plan(*map(task, "abc"), task("d", "b"), task("e", "d", "a")))

    assert statuses(result) == {"a": "done", "b": "failed", "c": "done", "d": "skipped", "e": "skipped"}
    assert "'b', which failed: ZeroDivisionError" in result["results"]["e"].error
    assert result["status"] == "partial"
    assert "Subtask 'b' failed" in result["answer"]


def test_a_needed_failure_is_replanned_with_the_state_of_every_subtask(run):
    def work(context):
        return 1 / (context.subtask.task != "Do b")

    model = ScriptedModel(patches=[Patch(add=[Subtask(id="b", task="Another way", depends_on=["a"])])])

    result = run(agent_of(work, model), plan(task("a"), task("b", "a"), task("c", "b")))

    assert (result["status"], set(statuses(result).values())) == ("done", {"done"})
    prompt = model.calls[0].prompt
    assert all(words in prompt for words in ("Goal: g", "<result a>", "failure in b", "these:\nc", "ZeroDivisionError"))


def test_dependants_of_a_contradiction_stop_unless_the_patch_looks_at_them(run):
    def work(context):
        if context.subtask.id == "a":
            raise Contradiction("rain")

    model = ScriptedModel(patches=[Patch(add=[task("other")])])

    result = run(agent_of(work, model), plan(task("a"), task("picnic", "a", allow_partial=True)))

    assert (result["status"], statuses(result)["picnic"]) == ("partial", "skipped")


def test_replans_are_bounded(run):
    def work(context):
        raise Contradiction("still no")

    model = ScriptedModel(patches=[Patch(add=[task("a")])] * 10)

    result = run(agent_of(work, model, limits=Limits(max_replans=2)), plan(task("a")))

    assert len(result["revisions"]) == 2
    assert "max_replans=2" in result["reason"]


@pytest.mark.parametrize("gap", ["GAP: the price", "**GAP:** the price", "```\nGAP: the price\n```"])
def test_a_gap_in_the_answer_leads_to_a_replan(run, gap):
    model = ScriptedModel(patches=[Patch(add=[task("price")])], answer=[gap, "It costs 3."])

    result = run(create_planner_agent(model), plan(task("name")))

    assert (result["status"], result["answer"]) == ("done", "It costs 3.")
    assert result["revisions"][0].observation == "the price"
    assert [call.subtask for call in model.calls if call.role == "worker"] == ["name", "price"]


def test_a_gap_that_no_patch_fills_is_named(run):
    result = run(create_planner_agent(ScriptedModel(answer=["GAP: the price", "Only the name."])), plan(task("a")))

    assert result["status"] == "partial"
    assert result["answer"] == "Only the name.\n\nNot finished. Missing: the price"


@pytest.mark.parametrize("names", [["x", "y"], '["x", "y"]', "- x\n- y", {"names": ["x", "y"]}])
def test_a_fan_out_gives_its_outputs_in_order(run, names):
    def work(context):
        return names if context.subtask.id == "names" else context.item * 2

    result = run(agent_of(work), plan(task("names"), task("each", for_each="names")))

    assert result["results"]["each"].output == ["xx", "yy"]


@pytest.mark.parametrize(("names", "error"), [("no list here", "not a list"), ([0] * 6, "max_subtasks=5")])
def test_a_fan_out_over_something_unfit_fails_by_name(run, names, error):
    agent = agent_of(lambda _: names, limits=Limits(max_subtasks=5))

    assert error in run(agent, plan(task("names"), task("each", for_each="names")))["results"]["each"].error


def test_allow_partial_runs_on_what_there_is_without_a_replan(run):
    def work(context):
        return 6 // context.item if context.subtask.id == "each" else (context.inputs, context.missing)

    model = ScriptedModel()

    result = run(agent_of(work, model), plan(task("each", for_each=[1, 0, 3]), task("sum", "each", allow_partial=True)))

    inputs, missing = result["results"]["sum"].output
    assert inputs == {"each": [6, None, 2]}
    assert "1 of 3 items failed: 0 (ZeroDivisionError" in missing["each"]
    assert ([call.role for call in model.calls], result["status"]) == (["responder"], "partial")


def test_retrying_a_fan_out_runs_only_the_items_that_failed(run):
    seen = []

    def work(context):
        seen.append(context.item)
        return 1 / (seen.count(2) != 1 or context.item != 2)

    each = task("each", for_each=[1, 2, 3])

    assert run(agent_of(work, ScriptedModel(patches=[Patch(add=[each])])), plan(each))["status"] == "done"
    assert sorted(seen) == [1, 2, 2, 3]


def test_a_replaced_subtask_does_not_repeat_its_effect(run):
    sent = []

    def send(to: str):
        sent.append(to)
        return "sent"

    first = task("a", tool="send", args={"to": "ann"}, follow_up=True)
    again = first.model_copy(update={"task": "Try again"})
    model = ScriptedModel(subtasks={"a": ["FAILED: lost", "fine"]}, patches=[Patch(add=[again])])

    assert run(create_planner_agent(model, [send]), plan(first))["results"]["a"].output == "fine"
    assert sent == ["ann"]


def test_an_exclusive_tool_has_one_call_at_a_time(run):
    inside, most = [], []

    @exclusive
    def step(n: int):
        inside.append(n)
        time.sleep(0.01)
        most.append(len(inside))
        inside.remove(n)

    run(
        create_planner_agent(None, [step]),
        plan(task("all", tool="step", args={"n": Ref("item")}, for_each=[*range(8)])),
    )

    assert most == [1] * 8


def test_a_long_chain_finishes_and_a_failure_runs_down_it(run):
    chain = [task(0), *(task(n, n - 1) for n in range(1, 2000))]
    agent = agent_of(lambda context: 1 / (context.subtask.id != "200"), limits=Limits(max_subtasks=2000))

    assert list(statuses(run(agent, plan(*chain))).values()) == ["done"] * 200 + ["failed"] + ["skipped"] * 1799


def test_a_run_out_of_time_keeps_what_it_has(run):
    release = threading.Event()
    agent = agent_of(
        lambda c: c.subtask.id == "a" or release.wait(WAIT), ScriptedModel(), limits=Limits(run_timeout=1.5)
    )

    result = run(agent, plan(task("a"), task("hang"), task("after", "hang")))
    release.set()

    assert statuses(result) == {"a": "done", "hang": "cancelled", "after": "cancelled"}
    assert result["status"] == "partial"
    assert "run_timeout=1.5" in result["answer"]


def test_a_final_subtask_is_the_answer(run):
    model = ScriptedModel(plan='a = task("Write it").answer()\nend', subtasks={"a": ["The memo."]})

    result = run(create_planner_agent(model), {"goal": "g"})

    assert (result["answer"], result["usage"].calls) == ("The memo.", 2)


def test_only_what_a_patch_wrote_may_use_a_contradiction_that_it_did_not_clear(run):
    ran = []

    def work(context):
        ran.append(context.subtask.id)
        if context.subtask.id == "sky":
            raise Contradiction("rain")

    patch = Patch(add=[task("museum", "sky"), task("memo", "museum")])
    agent = agent_of(work, ScriptedModel(patches=[patch]))

    result = run(agent, plan(task("sky"), task("park", "sky"), task("memo", "park")))
    rerun(agent, result, outputs={"museum": "another"})

    assert [statuses(result)[id] for id in ("park", "museum", "memo")] == ["skipped", "done", "done"]
    assert "park" not in ran


def test_items_that_look_alike_are_not_taken_for_each_other(run):
    class Thing:
        def __init__(self, n):
            self.n = n

        def __repr__(self):
            return "thing"

    def work(context):
        if context.subtask.id == "check" and context.inputs["each"] == [1]:
            raise Contradiction("old")
        return context.item.n if context.item else [Thing(2 if context.subtask.task == "new" else 1)]

    agent = agent_of(work, ScriptedModel(patches=[Patch(add=[Subtask(id="list", task="new")])]))

    result = run(agent, plan(task("list"), task("each", for_each="list"), task("check", "each")))

    assert result["results"]["each"].output == [2]
