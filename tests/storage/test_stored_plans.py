"""A saved plan keeps opening, and a plan that has no parameters is stored as it was before there were any."""

from planner_agent import Plan, Subtask, create_planner_agent
from planner_agent.storage.codec import digest
from tests.support.stored_runs import STORED


def quote(count: int, day) -> int:
    """A price."""
    return count * day.year


def test_a_plan_with_its_text_and_parameters():
    plan = Plan.model_validate_json((STORED / "saved_plan.json").read_bytes())

    for each in (plan, Plan.parse(plan.to_text())):
        result = create_planner_agent(None, [quote]).invoke({"plan": each, "inputs": {"개수": 2}})
        assert (result["goal"], str(result["results"]["total"].output)) == ("2개의 견적", "4457.20")
    assert "# Comments stay." in plan.to_text()


def test_a_plain_plan_keeps_its_digest():
    """By it, a graph that is wired by hand knows the last turn's plan, and does not run it again."""
    assert digest(Plan(goal="g", subtasks=[Subtask(id="a", task="a")])) == "e3f44f5da89408d239d5a59f5d2dd472"
