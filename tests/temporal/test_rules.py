"""The rules for effects, on a real Temporal server and two worker processes, with a scripted model."""

import os
import signal
from concurrent.futures import ThreadPoolExecutor

import pytest
from langgraph.cache.memory import InMemoryCache
from langgraph.cache.sqlite import SqliteCache
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.types import Command

from planner_agent import Patch, Ref, SetupError, Subtask, rerun, settle
from planner_agent.errors import ThreadBusyError
from tests.support.plans import APPROVE, statuses
from tests.support.temporal_cluster import Workers, available, wait_for

if not available():
    pytest.skip("Temporal's server or client is not installed", allow_module_level=True)

from tests.support.temporal_agent import (
    TOOLS,
    build,
    call,
    counts,
    errand,
    note,
    notes,
    path,
    pay,
    plan,
    scripted,
)

pytestmark = [pytest.mark.timeout(240), pytest.mark.usefixtures("workers")]


def made(result):
    return [(effect.subtask, effect.call.name, effect.outcome) for effect in result["effects"]]


def question(result):
    [request] = result["__interrupt__"][0].value["action_requests"]
    return request


def test_a_call_is_the_same_however_its_arguments_are_spelt():
    agent = build()
    first = agent.invoke(plan(call("job", "ship", name="a")))

    again = rerun(agent, first, Patch(add=[call("job", "ship", boxes="1", name="a")]))

    assert (again["status"], again["results"]["job"].reused, counts("a")) == ("done", True, [1])


@pytest.mark.parametrize("worker", [None, "nested"])
def test_a_call_that_a_model_asks_for_twice_is_made_twice(worker):
    result = build().invoke(plan(errand("job", "send on; send off; send on", worker=worker)))

    assert (result["status"], counts("on", "off")) == ("done", [2, 1])
    assert made(result) == [("job", "send", "ok")] * 3


@pytest.mark.parametrize("worker", [None, "nested"])
def test_work_that_runs_again_reuses_its_calls_or_is_held(worker):
    agent = build()
    first = agent.invoke(plan(errand("job", "send a; send b", worker=worker)))

    def again(calls, **options):
        return rerun(agent, first, Patch(add=[errand("job", calls, worker=worker)]), **options)

    assert (again("send a; send b; look c")["status"], counts("a", "b", "c")) == ("done", [1, 1, 1])
    shorter = again("send a")
    assert (statuses(shorter), counts("a")) == ({"job": "skipped"}, [1])
    assert "redo(job)" in shorter["results"]["job"].error
    assert (again("send a", repeat=["job"])["status"], counts("a")) == ("done", [2])


def test_a_patch_that_changes_what_a_call_rests_on_must_say_whether_to_repeat_it():
    build_it, deploy = call("build", "send", name="v1"), call("deploy", "send", ["build"], name="live")
    patch = Patch(drop=["road"], add=[call("build", "send", name="v2")])
    model = scripted(patches=[patch, patch.model_copy(update={"redo": ["deploy"]})])

    result = build(model).invoke(plan(build_it, deploy, call("road", "object_to", ["deploy"], after="live")))

    assert (result["status"], counts("v1", "v2", "live")) == ("done", [1, 1, 2])
    assert "redo(deploy)" in [each for each in model.calls if each.role == "replanner"][-1].prompt
    assert [effect.superseded for effect in result["effects"]] == [True, True, False, False]


def test_a_function_worker_is_not_run_again_unasked():
    agent = build()
    first = agent.invoke(
        plan(call("see", "look", name="x"), Subtask(id="job", task="a", worker="deliver", depends_on=["see"]))
    )

    again = rerun(agent, first, outputs={"see": "something else"})

    assert (again["status"], statuses(again)["job"], counts("a")) == ("partial", "skipped", [1])


def test_a_doubt_binds_later_turns_until_it_is_settled(thread):
    agent, given = build(checkpointer=InMemorySaver()), plan(errand("job", "wire a"))
    [doubt] = agent.invoke(given, thread)["in_doubt"]

    later = agent.invoke(given, thread)

    assert "A person must settle it" in later["results"]["job"].error
    assert (later["in_doubt"], counts("a")) == ([doubt], [1])

    settle(agent, thread, doubt, made=False)
    last = agent.invoke(given, thread)

    assert (last["status"], last["in_doubt"], counts("a")) == ("done", [], [2])


@pytest.mark.parametrize("worker", [None, "nested"])
def test_a_doubt_that_is_settled_in_mid_subtask_reaches_the_worker(saver, thread, worker):
    agent = build(checkpointer=saver)
    [doubt] = agent.invoke(plan(errand("job", "wire a; pay b; wire a", worker=worker)), thread)["in_doubt"]

    settle(agent, thread, doubt, made=True, result="it arrived")
    result = agent.invoke(APPROVE, thread)

    assert (result["status"], result["results"]["job"].output) == ("done", "it arrived, sent b, wired a")


def test_calls_that_are_asked_for_with_no_identity_are_told_apart():
    """Release 0.1.0 sent none."""
    with Workers("tests.support.temporal_agent:agent_without_identities") as workers:
        workers.start()
        result = build(temporal={"queue": "old"}).invoke(plan(errand("job", "wire a; send b; wire a")))

    assert (made(result), counts("a", "b")) == ([("job", "wire", "in_doubt"), ("job", "send", "ok")], [1, 1])


def test_a_worker_that_takes_over_a_nested_agent_repeats_no_effect():
    with ThreadPoolExecutor() as pool:
        given = plan(errand("job", "send a; send b until never; send c", worker="nested"))
        running = pool.submit(build(temporal={"heartbeat_timeout": 4}).invoke, given)
        os.kill(wait_for(lambda: notes("b"))[0], signal.SIGKILL)
    result = running.result()

    assert (result["status"], counts("a", "b", "c")) == ("partial", [1, 1, 1])
    assert [outcome for _, _, outcome in made(result)] == ["ok", "in_doubt", "ok"]


def test_an_agent_inside_a_call_with_effects_is_not_parked_half_way(thread):
    agent = build(scripted(patches=[Patch(drop=["road"])]), checkpointer=InMemorySaver())
    job = Subtask(id="job", task="look a until go; send b", worker="delegate")

    given = plan(call("road", "object_to", after="a"), job)
    for event in agent.stream(given, thread, stream_mode="custom", interrupt_before=["replan"]):
        if event["type"] == "subtask_ended":
            note("go")
    result = agent.invoke(None, thread)

    assert (result["status"], result["in_doubt"], counts("a", "b")) == ("done", [], [1, 1])


def test_a_false_premise_stops_what_rests_on_it_unless_the_patch_keeps_it():
    sky = errand("sky", "object_to x", assumes="It is dry").model_copy(
        update={"tool": "object_to", "args": {"after": "now"}}
    )
    note("now")
    given = plan(sky, call("park", "send", ["sky"], name="a"), call("cafe", "send", ["sky"], name="b"))

    result = build(scripted(patches=[Patch(keep=["cafe"])] * 3)).invoke(given)

    assert counts("a", "b") == [0, 1]
    assert made(result) == [("cafe", "send", "ok")]


@pytest.mark.parametrize("reply", ["Error: no such user", ""])
def test_an_error_or_an_empty_reply_does_not_flow_into_an_effect(reply):
    result = build().invoke(plan(call("find", "echo", name=reply), call("tell", "send", name=Ref("find"))))

    assert result["status"] != "done"
    assert result["effects"] == []


@pytest.mark.parametrize("worker", [None, "nested", "delegate"])
def test_the_coordinators_rules_for_approval_govern(thread, worker):
    """The workers' copy has no rule for `ship`."""
    rule = {
        "allowed_decisions": ["approve", "edit"],
        "when": lambda request: request.tool_call["args"]["name"] != "a",
        "description": lambda call, state, runtime: f"{os.getpid()} after {len(state['calls'])}",
    }
    agent = build(interrupt_on={"ship": rule}, checkpointer=InMemorySaver())
    job = errand("job", "ship a; ship b", worker=worker)
    if worker == "delegate":
        job = Subtask(id="job", task="ship a; ship b", worker=worker)

    paused = agent.invoke(plan(job), thread)

    assert (question(paused)["description"], counts("a", "b")) == (f"{os.getpid()} after 1", [1, 0])

    edit = {"type": "edit", "edited_action": {"name": "ship", "args": {"name": "c"}}}
    result = agent.invoke(Command(resume={"decisions": [edit]}), thread)

    assert (result["status"], counts("a", "b", "c")) == ("done", [1, 0, 1])


def test_a_rule_that_only_the_worker_has_does_not_count():
    assert build(interrupt_on={}).invoke(plan(call("job", "pay", name="a")))["status"] == "done"


def test_a_worker_that_takes_an_effect_for_a_read_is_refused():
    tools = [tool.func if getattr(tool, "name", "") == "look" else tool for tool in [*TOOLS, pay]]

    with pytest.raises(SetupError, match="marks 'default/look' read-only"):
        build(tools=tools).invoke(plan(call("job", "look", name="a")))
    with pytest.raises(SetupError, match="marks 'report' read-only"):
        build(workers={"report": print}).invoke(plan(Subtask(id="job", task="Report", worker="report")))
    assert counts("a") == [0]


def test_a_second_run_on_a_busy_thread_is_refused(thread):
    agent = build(checkpointer=InMemorySaver())
    agent.invoke(plan(errand("job", "pay a; send b until go")), thread)

    with ThreadPoolExecutor() as pool:
        running = pool.submit(agent.invoke, APPROVE, thread)
        try:
            wait_for(lambda: notes("b"))
            with pytest.raises(ThreadBusyError):
                agent.invoke(APPROVE, thread)
        finally:
            note("go")

    assert (running.result()["status"], counts("a", "b")) == ("done", [1, 1])


@pytest.mark.parametrize("kind", ["shared", "own"])
def test_an_effect_on_one_worker_outdates_the_cached_reads_of_another(kind):
    cache = SqliteCache(path=str(path("cache.db"))) if kind == "shared" else InMemoryCache()
    reader = build(temporal={"queue": kind}, cache=cache)

    def read():
        return reader.invoke(plan(call("job", "tally", name="a")))["results"]["job"].output

    with Workers(f"tests.support.temporal_agent:agent_with_{kind}_cache") as workers:
        workers.start()
        assert (read(), read(), counts("tally")) == (0, 0, [1])
        build(cache=cache).invoke(plan(call("job", "send", name="a")))
        assert (read(), read()) == (1, 1)

    assert counts("tally") == [2 if kind == "shared" else 3]
