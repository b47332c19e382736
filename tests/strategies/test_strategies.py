import pytest
from langchain_core.messages import AIMessage
from langgraph.cache.memory import InMemoryCache
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.types import Command

from planner_agent import (
    Contradiction,
    Limits,
    Plan,
    SetupError,
    Subtask,
    create_planner_agent,
    react_graph,
    read_only,
    strategies,
)
from planner_agent.testing import ScriptedModel
from tests.support.loopback import Error, Loopback

ASK = {"messages": [("user", "Who wrote it?")]}


@read_only
def search(query: str) -> str:
    """Search."""
    return f"About {query}."


def searches(count):
    return [("search", {"query": f"q{n}"}) for n in range(count)]


def scripted(react=("Ann",), samples=("Bo",)):
    return ScriptedModel(subtasks={"react": list(react)}, answer=[f"Hmm.\nAnswer: {a}" for a in samples])


def test_standard_answers_in_one_call(run):
    result = run(strategies.standard(ScriptedModel(answer="Ann")), ASK)
    assert (result["answer"], result["status"], result["usage"].calls) == ("Ann", "done", 1)
    assert [message.text for message in result["messages"]] == ["Who wrote it?", "Ann"]


@pytest.mark.parametrize(
    "reply",
    [
        "It is hers.\nAnswer: Ann",
        "It is hers. Answer: Ann",
        "It is hers.\n**Final answer:** Ann",
        "It is hers.\n**Answer: Ann**",
        "It is hers.\nAnn",
        "<think>It is hers.</think>Answer: Ann",
    ],
)
def test_cot_keeps_the_thought_apart_from_the_answer(reply):
    result = strategies.cot(ScriptedModel(answer=reply)).invoke(ASK)
    assert (result["answer"], result["steps"][0].thought) == ("Ann", "It is hers.")


def test_a_cut_chain_is_no_answer():
    cut = AIMessage("So the Answer: An", response_metadata={"finish_reason": "length"})
    assert strategies.cot(ScriptedModel(answer=cut)).invoke(ASK)["status"] == "failed"


@pytest.mark.parametrize(
    ("samples", "votes"),
    [
        (["Bo", "The U.S.", "us", "ＵＳ!"], {"The U.S.": 3, "Bo": 1}),
        (["35", "3.5", "-35", "3.5."], {"3.5": 2, "35": 1, "-35": 1}),
        (["A", "B", "(a)", "C++", "C"], {"A": 2, "B": 1, "C++": 1, "C": 1}),
        (["부산", "서울.", "서울", "1,000", "1000"], {"서울.": 2, "1,000": 2, "부산": 1}),
    ],
)
def test_votes_are_on_normalised_answers(run, samples, votes):
    result = run(strategies.cot_sc(scripted(samples=samples), samples=len(samples)), ASK)
    assert list(result["votes"].items()) == list(votes.items())
    assert result["answer"] == next(iter(votes))


def test_each_sample_has_its_own_place_in_the_cache():
    graph = strategies.cot_sc(scripted(samples="ABB"), samples=3, cache=InMemoryCache())
    first, second = graph.invoke(ASK), graph.invoke(ASK)
    assert first["votes"] == second["votes"] == {"B": 2, "A": 1}
    assert (first["usage"].calls, second["usage"].calls) == (3, 0)


def test_a_sample_that_fails_costs_only_its_vote(run):
    model = ScriptedModel(answer=[ValueError("broken"), "Answer: Ann", "Answer: Ann"])
    assert run(strategies.cot_sc(model, samples=3), ASK)["votes"] == {"Ann": 2}


def test_the_default_is_21_samples_at_the_papers_temperature(run):
    with Loopback(worker="Answer: Ann") as server:
        assert run(strategies.cot_sc(server.model()), ASK)["votes"] == {"Ann": 21}
    assert {request.body["temperature"] for request in server.requests} == {0.7}


def test_a_model_that_refuses_a_temperature_still_votes(run):
    def refuse(request):
        return "temperature" in request.body and Error(400, "Unsupported parameter: 'temperature'.")

    with Loopback(worker="Answer: Ann", before=refuse) as server:
        assert run(strategies.cot_sc(server.model()), ASK)["votes"] == {"Ann": 21}


@pytest.mark.parametrize("mode", ["native", "schema", "json", "text"])
def test_act_only_is_asked_for_no_thoughts(mode):
    prompts = {}
    for make in (strategies.act, strategies.react):
        model = scripted([*searches(1), "Ann"])
        assert make(model, [search], tool_mode=mode).invoke(ASK)["answer"] == "Ann"
        prompts[make] = model.calls[0].prompt.lower()
    assert "thought" not in prompts[strategies.act]
    assert "no reasoning" in prompts[strategies.act] if mode == "native" else "thought" in prompts[strategies.react]


@pytest.mark.parametrize("max_steps", [5, 7])
def test_react_stands_if_it_answers_on_its_last_step(run, max_steps):
    model = scripted([*searches(max_steps - 1), "Ann"])
    result = run(strategies.react_then_cot_sc(model, [search], max_steps=max_steps), ASK)
    assert (result["answer"], result["path"], result["usage"].calls) == ("Ann", ["react"], max_steps)
    assert "No more tool calls" not in model.calls[-1].prompt


@pytest.mark.parametrize("max_steps", [5, 7])
def test_react_backs_off_if_it_needs_one_step_more(run, max_steps):
    model = scripted([*searches(max_steps), "Ann"])
    result = run(strategies.react_then_cot_sc(model, [search], max_steps=max_steps, samples=3), ASK)
    assert (result["answer"], result["status"], result["path"]) == ("Bo", "done", ["react", "cot_sc"])
    assert f"max_steps={max_steps}" in result["reason"]
    assert result["usage"].calls == max_steps + 3
    assert [message.text for message in result["messages"]] == ["Who wrote it?", "Bo"]


@pytest.mark.parametrize(
    ("samples", "lead", "backs_off"), [(21, 11, False), (21, 10, True), (4, 2, False), (5, 2, True), (1, 1, False)]
)
def test_cot_sc_backs_off_below_half_of_the_votes(run, samples, lead, backs_off):
    model = scripted([*searches(1), "Ann"], ["Bo"] * lead + [f"other {n}" for n in range(samples - lead)])
    result = run(strategies.cot_sc_then_react(model, [search], samples=samples), ASK)
    assert (result["answer"], result["path"]) == (("Ann", ["cot_sc", "react"]) if backs_off else ("Bo", ["cot_sc"]))
    assert f"{lead} of {samples} votes" in result["reason"]


def test_a_weak_vote_stands_if_react_has_no_answer_either():
    graph = strategies.cot_sc_then_react(scripted(searches(9), "ABC"), [search], samples=3, max_steps=2)
    result = graph.invoke(ASK)
    assert (result["answer"], result["status"], result["path"]) == ("A", "done", ["cot_sc", "react"])
    assert "ReAct had no answer" in result["reason"]


def test_a_contradiction_is_reported_not_voted_away():
    def check(query: str):
        raise Contradiction("There is no such book.")

    result = strategies.react_then_cot_sc(scripted([("check", {"query": "x"})]), [check]).invoke(ASK)
    assert (result["status"], result["path"]) == ("contradicted", ["react"])


def test_both_methods_share_one_budget():
    graph = strategies.react_then_cot_sc(scripted(searches(9)), [search], limits=Limits(max_model_calls=10))
    assert 7 < graph.invoke(ASK)["usage"].calls <= 10


@pytest.mark.parametrize("make", [strategies.react_then_cot_sc, strategies.cot_sc_then_react, strategies.react])
def test_a_pause_for_approval_repeats_nothing(run, thread, make):
    sent = []

    def send(text: str):
        sent.append(text)

    model = scripted([("send", {"text": "hi"}), "Ann"], "ABC")
    votes = {} if make is strategies.react else {"samples": 3}
    graph = make(model, [send], interrupt_on={"send": True}, checkpointer=InMemorySaver(), **votes)
    assert run(graph, ASK, thread)["__interrupt__"] and not sent
    result = run(graph, Command(resume={"decisions": [{"type": "approve"}]}), thread)
    assert (result["answer"], sent) == ("Ann", ["hi"])
    assert len(model.calls) == result["usage"].calls == (5 if make is strategies.cot_sc_then_react else 2)


def test_a_second_turn_keeps_nothing_of_the_first_path(run, thread):
    model = scripted(searches(9))
    graph = strategies.react_then_cot_sc(model, [search], samples=3, checkpointer=InMemorySaver())
    assert run(graph, ASK, thread)["votes"] == {"Bo": 3}
    model.subtasks["react"] = ["Ann"]
    result = run(graph, ASK, thread)
    assert (result["path"], result["votes"], result["usage"].calls) == (["react"], {}, 1)


@pytest.mark.parametrize(
    "name", ["standard", "cot", "cot_sc", "act", "react", "react_then_cot_sc", "cot_sc_then_react"]
)
def test_each_strategy_works_as_a_worker(run, name):
    model = ScriptedModel(subtasks={"who": [*searches(1), "Ann"]}, answer="Answer: Ann")
    worker = getattr(strategies, name)(model, *[[search]] * ("act" in name))
    plan = Plan(goal="Who?", subtasks=[Subtask(id="who", task="Find the author", worker="w", final=True)])
    result = run(create_planner_agent(None, workers={"w": worker}), {"plan": plan})
    assert (result["status"], result["results"]["who"].output) == ("done", "Ann")
    assert result["usage"].by_subtask["who"].calls == len(model.calls)
    assert "Find the author" in model.calls[0].prompt


def test_bad_settings_are_named():
    with pytest.raises(SetupError, match="samples"):
        strategies.cot_sc(scripted(), samples=0)
    with pytest.raises(SetupError, match="max_steps"):
        strategies.react(scripted(), [search], max_steps=0)
    with pytest.raises(TypeError, match="chekpointer"):
        react_graph(scripted(), chekpointer=None)
