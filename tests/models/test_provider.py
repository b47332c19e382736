"""A provider's faults, through the real client and a scripted server."""

import asyncio
import json
import re
import threading
import time
import traceback

import pytest
from langgraph.checkpoint.memory import InMemorySaver

from benchmarks.flaky_provider import one_run
from planner_agent import Limits, Plan, SetupError, Subtask, create_planner_agent, react_graph, read_only
from planner_agent.models import retries
from planner_agent.models.loading import load_model
from tests.support.loopback import DROP, KEY, SILENCE, UNPOOLED, Error, Loopback, Say

GOAL = {"goal": "Find it"}
LOOK = 'a = task("Look")\nend'


@pytest.fixture(autouse=True)
def short_pauses_and_no_keys(monkeypatch):
    monkeypatch.setattr(retries, "FIRST_PAUSE", 0.001)
    for name in ("OPENAI_API_KEY", "OPENAI_BASE_URL", "OPENAI_API_BASE"):
        monkeypatch.delenv(name, raising=False)


@read_only
def search(query: str) -> str:
    """Search."""
    return f"about {query}"


def tasks(count):
    return "".join(f't{n} = task("Task {n}")\n' for n in range(count)) + "end"


PASSING = {
    "500": Error(500),
    "502 page": Error(502, raw="<html>Bad gateway</html>"),
    "429 with a date": Error(429, headers={"Retry-After": "Wed, 21 Oct 2026 07:28:00 GMT"}),
    "error in a 200": Error(200, raw='{"error": {"message": "Upstream failed", "code": 502}}'),
    "half a body": Error(200, raw='{"choices": [{"mess'),
    "unparsed call": Error(400, "Failed to call a function.", "tool_use_failed"),
    "dropped": DROP,
    "dropped stream": Say("answer: Wro", then="drop"),
    "closed stream": Say("answer: Wro", then="close"),
    "error event": Say("answer: Wro", then="error"),
}


@pytest.mark.parametrize("responses", [False, True])
@pytest.mark.parametrize("fault", PASSING.values(), ids=PASSING)
def test_a_passing_fault_in_each_role_changes_nothing(run, fault, responses):
    with Loopback([fault, LOOK], [fault, "Found."], responder=[fault, "Right."]) as server:
        result = run(create_planner_agent(server.model(use_responses_api=responses)), GOAL)

    assert (result["status"], result["answer"], result["results"]["a"].output) == ("done", "Right.", "Found.")
    assert len(server.requests) == 6


@pytest.mark.parametrize("silence", [SILENCE, Say("answer: Wro", then="silence")], ids=["at once", "midway"])
@pytest.mark.parametrize("timeout", [None, 3600])
def test_silence_meets_our_deadline_whatever_the_client_has(run, silence, timeout):
    with Loopback([silence, "answer: Right."]) as server:
        agent = create_planner_agent(server.model(timeout=timeout), limits=Limits(model_timeout=0.5))

        assert run(agent, GOAL)["answer"] == "Right."


def test_a_server_that_never_says_why_it_finished_can_be_allowed(run):
    with Loopback(Say("answer: Right.", then="close")) as server:
        refused = run(create_planner_agent(server.model()), GOAL)
        allowed = run(create_planner_agent(server.model(require_finish_signal=False)), GOAL)

    assert "require_finish_signal=False" in refused["reason"]
    assert allowed["answer"] == "Right."


@pytest.mark.parametrize("max_retries", [0, 2])
def test_thirty_subtasks_finish_on_a_server_that_admits_four(run, max_retries):
    seats = threading.Semaphore(4)

    def worker(request):
        if not seats.acquire(blocking=False):
            return Error(429, "Slow down.", headers={"Retry-After": "0.05"})
        time.sleep(0.1)
        seats.release()
        return request.task

    with Loopback(tasks(30), worker) as server:
        result = run(create_planner_agent(server.model(max_retries=max_retries)), GOAL)

    assert [each.output for each in result["results"].values()] == [f"Task {n}" for n in range(30)]
    assert not server.asked("replanner")
    assert 30 < len(server.asked("worker")) < 100 * (1 + max_retries)


@pytest.mark.parametrize("fault", [Error(503), Error(429), DROP], ids=["503", "429", "dropped"])
def test_an_outage_ends_the_run_with_what_it_has_and_no_replan(run, fault):
    with Loopback(f'a = search("x")\n{tasks(5)}', fault, responder=fault) as server:
        result = run(create_planner_agent(server.model(), [search]), GOAL)
    with Loopback(fault) as down:
        nothing = run(create_planner_agent(down.model()), GOAL)

    assert (result["status"], nothing["status"]) == ("partial", "failed")
    assert "about x" in result["answer"]
    assert all("provider kept failing" in each["answer"] for each in (result, nothing))
    assert (len(server.asked("replanner")), len(server.asked("responder")), len(down.requests)) == (0, 1, 8)


@pytest.mark.parametrize(
    ("fault", "named"),
    [
        (Error(401, f"Incorrect API key provided: {KEY}", "invalid_api_key"), "refused the API key"),
        (Error(404, "No such model.", "model_not_found"), "does not know this model"),
        (Error(429, "Check your plan.", "insufficient_quota"), "quota is used up"),
    ],
    ids=["key", "model", "quota"],
)
def test_a_fault_of_setup_stops_the_run_at_once_and_it_resumes(run, thread, fault, named):
    plan = 'a = task("First")\nb = task("Second", a)\nend'
    with Loopback(plan, {"Second": [fault, "Found."]}) as server:
        agent = create_planner_agent(server.model(default_headers=UNPOOLED), checkpointer=InMemorySaver())
        with pytest.raises(SetupError, match=named):
            run(agent, GOAL, thread)

        result = run(agent, None, thread)

    assert (result["status"], result["results"]["b"].output) == ("done", "Found.")
    assert [request.task for request in server.requests] == ["", "First", "Second", "Second", ""]


def test_nothing_listening_is_named_at_once(run):
    with Loopback() as server:
        model = server.model()

    with pytest.raises(SetupError, match="Nothing answers"):
        run(create_planner_agent(model), GOAL)


@pytest.mark.parametrize("status", [400, 401, 418, 500])
def test_an_echoed_key_reaches_no_error_event_or_checkpoint(run, thread, status):
    key, saver = "secret-0123456789", InMemorySaver()
    with Loopback(LOOK, Error(status, f"You sent {key}.")) as server:
        agent = create_planner_agent(server.model(api_key=key), checkpointer=saver)
        try:
            seen = repr(run(agent, GOAL, thread))
        except SetupError as error:
            seen = "".join(traceback.format_exception(error)) + repr(error.__context__)

    assert "You sent ***" in seen
    assert key not in f"{seen}{saver.storage}{saver.writes}{saver.blobs}"


@pytest.mark.parametrize(
    ("url", "named_url", "sent"),
    [
        ("http://localhost:8000/v1", "", True),
        ("https://models.example/v1", "", True),
        ("http://models.example/v1", "", False),
        ("http://models.example/v1", "http://models.example/v1/", True),
    ],
)
def test_the_key_goes_in_clear_text_only_where_it_was_meant_to(monkeypatch, url, named_url, sent):
    monkeypatch.setenv("OPENAI_API_KEY", KEY)
    monkeypatch.setenv("OPENAI_BASE_URL", named_url)

    assert (load_model("qwen3:8b", url).root_client.api_key == KEY) == sent  # built, and never called


def test_your_own_server_needs_no_key_and_says_so_when_it_does(run):
    with Loopback(["answer: Hi.", Error(401)]) as server:
        agent = create_planner_agent(load_model("qwen3:8b", server.url))

        assert run(agent, GOAL)["answer"] == "Hi."
        with pytest.raises(SetupError, match="No key was sent"):
            run(agent, GOAL)

    assert (server.requests[0].path, server.requests[0].body["model"]) == ("/v1/chat/completions", "qwen3:8b")


@pytest.mark.parametrize(
    ("given", "named"),
    [(["openai:gpt-5.4-mini"], "OPENAI_API_KEY"), (["gtp"], "provider"), (["m", "localhost:80"], "http://")],
)
def test_a_model_that_cannot_be_set_up_is_named(given, named):
    with pytest.raises(SetupError, match=named):
        load_model(*given)


def test_openai_itself_gets_the_responses_api_and_no_sampling_options(run, monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", KEY)
    model = load_model("openai:gpt-5.4-mini")
    with Loopback(LOOK, [("search", {"query": "x"}), "Found."]) as server:
        model.root_client.base_url = model.root_async_client.base_url = server.url
        result = run(create_planner_agent(model, [search]), GOAL)

    assert (result["status"], result["results"]["a"].steps[0].observation) == ("done", "about x")
    assert result["usage"].tokens > 0
    for request in server.requests:
        assert request.path == "/v1/responses"
        assert request.body.keys() <= {"model", "input", "stream", "tools"}


def test_chat_completions_get_no_sampling_options(run):
    with Loopback(LOOK) as server:
        run(create_planner_agent(server.model(), [search]), GOAL)

    sent = {name for request in server.requests for name in request.body}
    assert sent == {"model", "messages", "stream", "stream_options", "tools"}


def test_an_option_that_is_refused_by_name_is_dropped(run):
    def before(request):
        return "stop" in request.body and Error(400, "Unsupported parameter: 'stop'.")

    with Loopback(tasks(4), "Action: finish[Found.]", before=before) as server:
        result = run(create_planner_agent(server.model(), [search], tool_mode="text"), GOAL)

    assert result["status"] == "done"
    assert "stop" in server.asked("worker")[0].body


def test_streams_are_asked_for_their_usage(run):
    with Loopback(LOOK) as server:
        assert run(create_planner_agent(server.model(streaming=True)), GOAL)["usage"].tokens > 0


def test_unknown_usage_is_not_zero_and_the_call_limit_holds(run):
    together = threading.Barrier(3)

    def before(request):
        if "stream_options" in request.body:
            together.wait(30)  # all three are refused before any of them has learnt of it
            return Error(400, "Unknown field: stream_options")
        return None

    plan = Plan(subtasks=[Subtask(id=id, task=id) for id in "abc"])
    with Loopback(tasks(9), before=before) as server:
        model = server.model(streaming=True, default_headers=UNPOOLED)
        agent = create_planner_agent(model, limits=Limits(max_model_calls=6))
        first = run(agent, {"plan": plan})
        server.requests.clear()
        second = run(agent, GOAL)

    assert (first["status"], first["usage"].calls, first["usage"].tokens) == ("done", 4, None)
    assert "max_model_calls=6" in second["reason"]
    assert len(server.requests) == 6


def test_one_agent_serves_sync_calls_and_one_event_loop_after_another():
    with Loopback(tasks(4)) as server:
        agent = create_planner_agent(server.model())
        results = [agent.invoke(GOAL), agent.invoke(GOAL)]
        results += [asyncio.run(agent.ainvoke(GOAL)) for _ in range(3)]

    assert [result["status"] for result in results] == ["done"] * 5


BOOK = "".join(f"{n:09} " for n in range(100_000))


@read_only
def book(title: str) -> str:
    """The whole of a book."""
    return BOOK


@pytest.mark.parametrize("plan", ['a = book("x").then("Look")\nend', 'b = book("x")\na = task("Look", b)\nend'])
def test_a_megabyte_is_cut_in_the_prompt_kept_in_the_result_and_can_be_read_on(run, plan):
    def read_on(request):
        source = re.search(r'read_more\(source="(.*?)"', request.text)[1]
        return "read_more", {"source": source, "start": 999_990}

    with Loopback(plan, [read_on, lambda request: request.last]) as server:
        result = run(create_planner_agent(server.model(), [book]), GOAL)

    assert result["results"]["a"].output == "000099999"
    assert BOOK in [step.observation for each in result["results"].values() for step in each.steps]
    assert "read_more" in json.dumps(server.asked("worker")[0].body["tools"])
    assert max(len(request.text) for request in server.requests) < 60_000


@pytest.mark.parametrize(
    "overflow",
    [
        Error(400, "Too long.", "context_length_exceeded"),
        Error(400, "the request exceeds the available context size", "exceed_context_size_error"),
        Error(413, raw="Payload Too Large"),
        Error(429, "Request too large for mock on tokens per min (TPM).", "rate_limit_exceeded"),
    ],
    ids=["code", "words", "413", "429"],
)
def test_fifty_results_shrink_until_they_fit_the_context(run, overflow):
    plan = f'b = book(item).each({[str(n) for n in range(50)]})\na = task("Look", b)\nend'
    with Loopback(plan, before=lambda request: len(request.text) > 20_000 and overflow) as server:
        result = run(create_planner_agent(server.model(), [book]), GOAL)

    assert result["status"] == "done"
    assert server.asked("worker")[-1].text.count("[Cut:") == 50


def test_a_prompt_that_never_fits_ends_the_run(run):
    with Loopback(Error(400, "Too long.", "context_length_exceeded")) as server:
        result = run(create_planner_agent(server.model()), GOAL)

    assert (result["status"], "does not fit" in result["reason"]) == ("failed", True)


def test_hints_bound_the_calls_in_flight_and_the_silence(run):
    alone, crowded = threading.Lock(), []

    def worker(request):
        crowded.append(alone.locked())
        with alone:
            time.sleep(0.02)
        return "Found."

    with Loopback([SILENCE, tasks(5)], worker) as server:
        model = server.model(metadata={"planner_agent": {"max_parallel": 1, "timeout": 1}})
        assert run(create_planner_agent(model), GOAL)["status"] == "done"
        with pytest.raises(SetupError, match="max_parallel"):
            react_graph(server.model(metadata={"planner_agent": {"max_parallel": 0}}))

    assert crowded == [False] * 5


@pytest.mark.parametrize("seed", [0, 1])
def test_a_run_is_right_when_a_fifth_of_its_requests_fail(seed):
    right, met = one_run(seed, rate=0.2, silence=1)

    assert right
    assert met.total() > met["served"]
