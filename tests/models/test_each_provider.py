"""The real OpenAI, Anthropic and Gemini clients, against scripted servers that enforce their providers' rules."""

import json
import threading
import time

import httpx
import pytest
from langchain_core.messages import HumanMessage
from langchain_core.tools import StructuredTool
from langchain_ollama import ChatOllama
from langgraph.checkpoint.memory import InMemorySaver
from pydantic import BaseModel

from planner_agent import Limits, SetupError, Worker, create_planner_agent, react_graph, read_only
from planner_agent.models import retries
from planner_agent.strategies import cot_sc
from tests.support.loopback import Error, Loopback, Say
from tests.support.providers import Anthropic, Gemini, OpenAI

GOAL = {"goal": "Find it"}
LOOK = 'a = task("Look")\nend'
SEOUL = "forecast", {"city": "Seoul"}
PICTURE = "iVBORw0KGgoAAAANSUhEUgAAAAEAAAAB"
IMAGE = {"type": "image", "base64": PICTURE, "mime_type": "image/png"}
each_provider = pytest.mark.parametrize("provider", [OpenAI, Anthropic, Gemini])


@pytest.fixture(autouse=True)
def short_pauses(monkeypatch):
    monkeypatch.setattr(retries, "FIRST_PAUSE", 0.001)


@read_only
def forecast(city: str) -> str:
    """The weather."""
    return f"Rain in {city}"


@read_only
def page(size: int) -> str:
    """A page."""
    return "x" * size


@read_only
def photo() -> list[dict]:
    """A photo."""
    return [IMAGE]


class Outing(BaseModel):
    place: str
    cost: int
    note: str | None = "none given"
    people: int = 2


@each_provider
def test_planned_calls_a_parallel_worker_a_replan_an_image_and_a_typed_answer(run, provider):
    booked, together = [], threading.Barrier(2)

    @read_only
    def price(place: str) -> int:
        """The price of a ticket."""
        together.wait(30)
        return len(place)

    def book(place: str) -> str:
        """Book a place."""
        booked.append(place)
        return f"booked {place}"

    def worker(request):
        if "Assumption to check" in request.text:
            return Say("CONTRADICTION: it rains", commentary="I will check the weather.")
        return [Say(calls=[("price", {"place": "Leeum"}), ("price", {"place": "National"})]), "Leeum"]

    scripts = {
        "planner": 'sky = forecast("Seoul").assumes("it is dry")\ngo = book("park").after(sky)\nend',
        "replanner": 'pick = task("Find the cheaper museum")\ngo = book(pick)\nend',
        "responder": '{"place": "Leeum", "cost": 5, "note": null, "people": null}',
    }
    message = HumanMessage([{"type": "text", "text": "Book an outing like this one"}, IMAGE])
    with provider(worker=worker, **scripts) as server:
        agent = create_planner_agent(server.model(), [forecast, price, book], response_format=Outing)
        result = run(agent, {"messages": [message]})

    assert server.broken == []
    assert (result["status"], booked, len(result["revisions"])) == ("done", ["Leeum"], 1)
    assert result["structured_response"] == Outing(place="Leeum", cost=5, note=None)
    assert [step.observation for step in result["results"]["pick"].evidence] == [5, 8]
    assert result["usage"].calls == len(server.requests) == 6
    assert all(PICTURE in json.dumps(each.body) and PICTURE not in each.text for each in server.requests)
    settings = {name: value for name, value in server.requests[-1].body.items() if isinstance(value, dict)}
    assert '"cost": {"type": "integer"}' in json.dumps(settings)


def test_a_schema_that_the_provider_refuses_or_cannot_describe_is_left_to_the_prompt(run):
    class Counts(BaseModel):
        by_name: dict[str, int]

    def before(request):
        return "output_config" in request.body and server.error(400, "Schema is too complex for compilation.")

    replies = ['{"by_name": {"a": 1}}', '{"place": "Leeum", "cost": 5}']
    with Anthropic(LOOK, responder=replies, before=before) as server:
        counts = run(create_planner_agent(server.model(), response_format=Counts), GOAL)
        outing = run(create_planner_agent(server.model(), response_format=Outing), GOAL)

    assert (counts["structured_response"].by_name, outing["structured_response"].cost) == ({"a": 1}, 5)
    assert ["output_config" in each.body for each in server.asked("responder")] == [False, True, False]


def thoughts(request):
    return json.dumps(request.body).count('"signature"')


@pytest.mark.parametrize(
    ("plan", "first"),
    [('a = task("Look").using(forecast)\nend', SEOUL), (LOOK, ("page", {"size": 20_000})), (LOOK, ("photo", {}))],
    ids=["using", "a cut observation", "an image"],
)
def test_a_workers_conversation_only_grows_so_claude_keeps_its_thinking(run, plan, first):
    with Anthropic(plan, [first, SEOUL, "Found."]) as server:
        result = run(create_planner_agent(server.model(), [forecast, page, photo]), GOAL)

    assert (result["status"], server.broken) == ("done", [])
    assert [thoughts(each) for each in server.asked("worker")] == [0, 1, 2]


@pytest.mark.parametrize("output_version", [None, "v1"])
def test_only_the_thinking_before_a_change_of_tools_is_left_out(run, output_version):
    many = [StructuredTool.from_function(lambda: "ok", name=f"tool{n}", description="Other.") for n in range(30)]
    with Anthropic(LOOK, [("find_tools", {"query": "weather"}), SEOUL, "Found."]) as server:
        result = run(create_planner_agent(server.model(output_version=output_version), [*many, forecast]), GOAL)

    assert (result["status"], server.broken) == ("done", [])
    assert [thoughts(each) for each in server.asked("worker")] == [0, 0, 1]


def test_claude_goes_on_after_a_prompt_has_shrunk(run):
    def before(request):
        return len(json.dumps(request.body)) > 15_000 and server.error(400, "prompt is too long")

    read = "page", {"size": 10_000}
    with Anthropic(LOOK, [read, read, "Found."], before=before) as server:
        result = run(create_planner_agent(server.model(), [page]), GOAL)

    assert (result["status"], server.broken) == ("done", [])


@each_provider
def test_a_tools_image_is_accepted(run, provider):
    with provider(LOOK, [Say(calls=[("photo", {}), SEOUL]), "Found."]) as server:
        result = run(create_planner_agent(server.model(), [forecast, photo]), GOAL)

    assert (result["status"], server.broken) == ("done", [])
    assert PICTURE in json.dumps(server.asked("worker")[1].body)


@each_provider
def test_a_later_turn_is_accepted(run, thread, provider):
    with provider(worker=[SEOUL, "Rain.", SEOUL, "Still rain."]) as server:
        graph = react_graph(server.model(), [forecast], checkpointer=InMemorySaver())
        run(graph, {"messages": ["Weather?"]}, thread)
        result = run(graph, {"messages": ["And now?"]}, thread)

    assert (result["answer"], server.broken) == ("Still rain.", [])


def test_the_planners_conversation_is_marked_for_claudes_cache_and_priced_by_it(run):
    plan = Say('a = forecast("Seoul")\nb = ask("Wet?", a)\nend', cached=(0, 1000))
    with Anthropic(plan, responder=Say("Rain.", cached=(1000, 0))) as server:
        agent = create_planner_agent(server.model(), [forecast], limits=Limits(prices=(1e6, 0, 1e5)))
        usage = run(agent, GOAL)["usage"]

    planner, ask, look = (each.body for each in server.requests)
    assert ["cache_control" in body for body in (planner, ask, look)] == [True, False, True]
    assert planner["system"][0]["cache_control"]
    assert (look["system"], look["messages"][:1]) == (planner["system"], planner["messages"])
    assert (usage.by_role["planner"].cost, usage.by_role["responder"].cost) == (100 + 1250, 100 + 100)


@pytest.mark.parametrize(
    ("options", "marks"),
    [
        ({"metadata": {"planner_agent": {"prompt_cache": False}}}, 0),
        ({"model_kwargs": {"cache_control": {"type": "ephemeral", "ttl": "1h"}}}, 1),
    ],
)
def test_caching_can_be_turned_off_or_set_by_hand(run, options, marks):
    with Anthropic() as server:
        run(create_planner_agent(server.model(**options)), GOAL)

    assert json.dumps(server.requests[0].body).count("cache_control") == marks


@pytest.mark.parametrize("client", [{}, {"output_version": "v1"}, {"disable_streaming": True}], ids=str)
def test_commentary_is_no_part_of_a_plan_a_result_or_an_answer(run, client):
    def say(text):
        return Say(text, commentary="Let me see.")

    with OpenAI(say(LOOK), say("Found."), responder=say("Right.")) as server:
        result = run(create_planner_agent(server.model(**client)), GOAL)

    assert (result["results"]["a"].output, result["answer"], len(server.requests)) == ("Found.", "Right.", 3)


@pytest.mark.parametrize("client", [{}, {"output_version": "v1"}, {"disable_streaming": True}], ids=str)
def test_a_repaired_call_keeps_its_reasoning(run, client):
    with OpenAI(LOOK, [Say(calls=[("forecast", '{"city": "Seo')], finish="length"), "Found."]) as server:
        result = run(create_planner_agent(server.model(**client), [forecast]), GOAL)

    assert (result["status"], server.broken, result["results"]["a"].evidence) == ("done", [], [])


@pytest.mark.parametrize(
    ("provider", "half"),
    [
        (Anthropic, Say("It is 12", finish="model_context_window_exceeded")),
        (Anthropic, Say(calls=[SEOUL], finish="max_tokens")),
        (Anthropic, Say("It is 12", then="close")),
        (Anthropic, Say("It is 12", then="error")),
        (Gemini, Say("It is 12", finish="RECITATION")),
        (Gemini, Say("It is 12", finish="OTHER")),
        (Gemini, Say("It is 12", then="close")),
        (Loopback, Say("It is 12", finish="insufficient_system_resource")),
        (Loopback, Say("It is 12", finish="something_new")),
    ],
    ids=lambda each: getattr(each, "__name__", None) or each.finish or each.then,
)
def test_an_unfinished_reply_is_no_result(run, provider, half):
    with provider(LOOK, [half, "It is 1200"]) as server:
        result = run(create_planner_agent(server.model(), [forecast]), GOAL)["results"]["a"]

    assert (result.output, result.evidence) == ("It is 1200", [])


def test_a_turn_that_claude_pauses_goes_on(run):
    with Anthropic(LOOK, [Say("Searching.", finish="pause_turn"), "Found."]) as server:
        result = run(create_planner_agent(server.model(), [forecast]), GOAL)

    assert (result["results"]["a"].output, server.broken) == ("Found.", [])
    assert server.asked("worker")[1].messages[-1]["role"] == "assistant"


def test_an_unfinished_verdict_does_not_confirm_an_assumption(run):
    with Loopback('a = task("Look").by("mine").assumes("it is dry")\nend', Say("CONTRA", finish="length")) as server:
        workers = {"mine": Worker(lambda context: "Rain", description="Looks.", read_only=True)}
        result = run(create_planner_agent(server.model(), workers=workers), GOAL)

    assert "assumption was not checked" in result["results"]["a"].error


@pytest.mark.parametrize("provider", [OpenAI, Anthropic])
def test_long_thinking_is_not_silence_but_a_dead_connection_is(run, provider):
    with provider(worker=["Hello.", Say(reasoning="Hmm.", then="silence"), Say("Found.", thinks=1.4)]) as server:
        run(react_graph(server.model()), {"messages": ["Load the client, which takes a while."]})
        result = run(react_graph(server.model(), limits=Limits(model_timeout=1)), {"messages": ["Think."]})

    assert (result["answer"], len(server.requests)) == ("Found.", 3)


def test_gemini_is_waited_for_as_long_as_it_asks(run):
    with Gemini() as server:
        times, busy = [], server.error(429, "Slow down.", "RESOURCE_EXHAUSTED", retryDelay="0.3s")
        server.before = lambda request: times.append(time.monotonic()) or (len(times) == 1 and busy)
        assert run(create_planner_agent(server.model()), GOAL)["status"] == "done"

    assert times[1] - times[0] >= 0.3


def test_a_bad_or_missing_key_is_a_fault_of_setup(run, monkeypatch, tmp_path):
    for name in ("ANTHROPIC_API_KEY", "ANTHROPIC_AUTH_TOKEN"):
        monkeypatch.delenv(name, raising=False)
    monkeypatch.setenv("HOME", str(tmp_path))  # where the client would look for a profile
    with Gemini() as gemini, Anthropic() as anthropic:
        gemini.before = lambda request: gemini.error(400, "API key not valid.", reason="API_KEY_INVALID")
        for model in (gemini.model(), anthropic.model(api_key="")):
            with pytest.raises(SetupError, match="API key"):
                run(create_planner_agent(model), GOAL)


def test_an_option_that_the_client_itself_refuses_is_dropped(run):
    with Anthropic(worker="Answer: 42") as server:
        assert run(cot_sc(server.model(), samples=2), {"messages": ["What is it?"]})["answer"] == "42"


def test_a_server_that_wants_its_reasoning_back_gets_calls_as_json(run):
    def worker(request):
        if "tools" not in request.body:
            return '{"action": {"result": "Found."}}'
        if any("tool_calls" in message for message in request.messages):
            return Error(400, "The `reasoning_content` in the thinking mode must be passed back to the API.")
        return SEOUL

    with Loopback(LOOK, worker) as server:
        result = run(create_planner_agent(server.model(), [forecast]), GOAL)["results"]["a"]

    assert (result.output, len(result.evidence)) == ("Found.", 1)


def test_ollama_is_sent_the_temperature_of_samples_beside_its_own_options(run):
    sent = []

    def reply(request):
        sent.append(json.loads(request.content)["options"])
        message = {"role": "assistant", "content": "Answer: 4"}
        return httpx.Response(200, json={"model": "m", "message": message, "done": True, "done_reason": "stop"})

    model = ChatOllama(model="m", temperature=0, num_ctx=9000, client_kwargs={"transport": httpx.MockTransport(reply)})

    assert run(cot_sc(model, samples=2), {"messages": "2 + 2?"})["votes"] == {"4": 2}
    assert sent == [{"num_ctx": 9000, "temperature": 0.7}] * 2
