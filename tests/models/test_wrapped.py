"""Models from `bind`, `with_config` and `with_fallbacks`."""

from itertools import permutations

import pytest
from langchain_core.callbacks import BaseCallbackHandler
from langgraph.cache.memory import InMemoryCache

from planner_agent import Limits, SetupError, create_planner_agent, read_only
from planner_agent.models import retries
from planner_agent.testing import ScriptedModel
from tests.support.loopback import Error, Loopback, Say
from tests.support.providers import Anthropic, Gemini, OpenAI

GOAL = {"goal": "Find it"}
LOOK = 'a = task("Look")\nend'
SEARCH = "search", {"query": "x"}


@read_only
def search(query: str) -> str:
    """Search."""
    return f"about {query}"


class Tags(BaseCallbackHandler):
    def __init__(self):
        self.seen = []

    def on_chat_model_start(self, *_, tags, **__):
        self.seen.append(tags)


def test_options_and_config_reach_every_call(run):
    own, runs = Tags(), Tags()
    with Loopback(LOOK, [SEARCH, "Found."]) as server:
        model = server.model().bind(temperature=0.25).with_config(tags=["mine"], callbacks=[own])
        result = run(create_planner_agent(model, [search]), GOAL, {"callbacks": [runs]})

    assert result["status"] == "done"
    assert [request.body["temperature"] for request in server.requests] == [0.25] * 4
    assert ["mine" in tags for tags in own.seen] == ["mine" in tags for tags in runs.seen] == [True] * 4


def test_models_that_differ_in_their_options_do_not_share_cached_replies(run):
    cache = InMemoryCache()
    with Loopback() as server:
        for temperature in (0, 1, 0):
            run(create_planner_agent(server.model().bind(temperature=temperature), cache=cache), GOAL)

    assert len(server.requests) == 2


def test_a_role_may_have_a_wrapped_model(run):
    agent = create_planner_agent(ScriptedModel(plan=LOOK), responder=ScriptedModel(answer="Mine.").bind(seed=1))

    assert run(agent, GOAL)["answer"] == "Mine."


@pytest.mark.parametrize("fault", [Error(500), Error(401), Say("answer: Wro", then="drop")], ids=["500", "401", "drop"])
def test_fallbacks_are_tried_in_order_at_once_and_at_their_own_price(run, fault):
    with Loopback(fault) as first, Loopback(fault) as second, Loopback("answer: Right.") as third:
        model = first.model().with_fallbacks([second.model(), third.model(model="dear")])
        result = run(create_planner_agent(model, limits=Limits(prices={"mock": (0, 0), "dear": (1, 1)})), GOAL)

    assert (result["answer"], [len(each.requests) for each in (first, second, third)]) == ("Right.", [1, 1, 1])
    assert result["usage"].cost > 0


@pytest.mark.parametrize(("one", "other"), list(permutations([OpenAI, Anthropic, Gemini], 2)))
def test_another_provider_takes_over_in_the_middle_of_a_subtask(one, other):
    with one(LOOK, [SEARCH, Error(503)]) as first, other(worker="Found.") as second:
        result = create_planner_agent(first.model().with_fallbacks([second.model()]), [search]).invoke(GOAL)

    assert (result["results"]["a"].output, second.broken) == ("Found.", [])
    assert "about x" in str(second.requests[0].body)


def test_the_first_model_is_tried_again_if_no_fallback_applies_or_works(run, monkeypatch):
    monkeypatch.setattr(retries, "FIRST_PAUSE", 0.001)
    with Loopback([Error(500), "answer: Right."] * 2) as first, Loopback(Error(401)) as second:
        for errors in [(KeyError,), (Exception,)]:
            model = first.model().with_fallbacks([second.model()], exceptions_to_handle=errors)
            assert run(create_planner_agent(model), GOAL)["answer"] == "Right."

    assert len(second.requests) == 1


def test_what_cannot_work_is_refused_when_the_agent_is_built():
    with Loopback() as server:
        model = server.model()
    capped = Limits(max_cost=1, prices={"mock": (1, 1)})

    with pytest.raises(SetupError, match="pass them as `tools`"):
        create_planner_agent(model.bind_tools([{"type": "web_search"}]))
    with pytest.raises(SetupError, match="not RunnableSequence"):
        create_planner_agent(model | str)
    with pytest.raises(SetupError, match="price of 'scripted'"):
        create_planner_agent(model.with_fallbacks([ScriptedModel()]), limits=capped)
