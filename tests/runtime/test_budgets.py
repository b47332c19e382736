"""Budgets under parallelism and nesting. Token counts and prices are simulated."""

import pytest
from langchain.agents import create_agent

from planner_agent import Limits, Plan, PlannerError, SetupError, Subtask, Worker, as_tool, create_planner_agent
from planner_agent.testing import ScriptedModel

WIDE = {"plan": Plan(goal="g", subtasks=[Subtask(id="a", task="Write", for_each=[*range(40)])])}
CAPS = [
    (Limits(max_model_calls=12), lambda usage: usage.calls, 12),
    (Limits(max_tokens=5000), lambda usage: usage.tokens, 5000),
    (Limits(max_cost=0.01, prices=(1, 4)), lambda usage: usage.cost, 0.01),
]


@pytest.mark.parametrize(("limits", "spent", "cap"), CAPS)
@pytest.mark.parametrize("worker", ["react", "planner", "create_agent"])
def test_a_cap_holds_and_leaves_enough_for_the_answer(run, limits, spent, cap, worker):
    model = ScriptedModel(plan='a = task("Write")\nend', subtasks={"a": ["word " * 80]}, answer="So far.", latency=0.01)
    runner = {"react": None, "planner": create_planner_agent(model), "create_agent": create_agent(model)}[worker]
    limits = limits.model_copy(update={"max_parallel": 3 if worker == "planner" else 32})

    result = run(create_planner_agent(model, workers={"default": Worker(runner, read_only=True)}, limits=limits), WIDE)

    assert cap / 3 < spent(result["usage"]) <= cap
    assert result["usage"].calls == len(model.calls)
    assert result["status"] == "partial"
    assert result["answer"].startswith("So far.")
    assert "The limit max_" in result["reason"]


def test_a_reply_is_cut_off_when_it_outgrows_the_budget(run):
    agent = create_planner_agent(ScriptedModel(subtasks={"a": ["word " * 50_000]}), limits=Limits(max_tokens=2000))

    result = run(agent, {"plan": Plan(subtasks=[Subtask(id="a", task="t")])})

    assert (result["status"], result["results"]["a"].error) == ("failed", "The limit max_tokens=2000 was reached.")


def test_a_cost_cap_needs_prices_and_usage(run):
    class Mute(ScriptedModel):
        def _whole(self, messages):
            return self._reply(messages)

    with pytest.raises(SetupError, match="needs the price of 'scripted'"):
        create_planner_agent(ScriptedModel(), limits=Limits(max_cost=1, prices={"another": (1, 1)}))
    with pytest.raises(SetupError, match="reports no token usage"):
        run(create_planner_agent(Mute(), limits=Limits(max_cost=1, prices=(1, 1))), {"goal": "g"})
    assert run(create_planner_agent(Mute()), {"goal": "g"})["usage"].tokens is None


def test_an_agent_that_calls_itself_is_stopped(run):
    def again(goal: str):
        return as_tool(agent).invoke({"goal": goal})

    agent = create_planner_agent(ScriptedModel(plan='a = again(goal="g")\nend'), [again])

    with pytest.raises(SetupError, match="nested more than 8"):
        run(agent, {"goal": "g"})


@pytest.mark.parametrize(
    ("input", "message"),
    [
        ({}, "Give a goal"),
        ({"goal": " "}, "Give a goal"),
        ({"goal": 3}, "must be text"),
        ("hi", "must be a dict"),
        ({"goal": "x" * 2_000_000}, "Pass large data in `inputs`"),
        ({"plan": {"steps": []}}, "plan is invalid"),
    ],
)
def test_bad_input_is_named(run, input, message):
    with pytest.raises(PlannerError, match=message):
        run(create_planner_agent(ScriptedModel()), input)
