"""A stored run with one finished sub-plan, and one that waits for the user. The model is scripted."""

from langgraph.checkpoint.sqlite import SqliteSaver
from langgraph.types import Command

from planner_agent import Limits, create_planner_agent
from planner_agent.testing import ScriptedModel
from planner_agent.tools import ask_user
from tests.support.stored_runs import STORED, THREAD, connect


def build(database, paid):
    def pay(amount: str) -> str:
        """Pay."""
        paid.append(amount)
        return f"paid {amount}"

    model = ScriptedModel(
        plan='x = task("Pay").by("planner")\ny = task("Tip").by("planner").after(x)\nanswer = f"{x}; {y}"',
        sub_plans={
            "x": 'p = pay("5")\nanswer = f"{p}"',
            "y": 'p = pay("1")\nn = ask_user("Tip?", ["2", "3"]).after(p)\nt = pay(n)\nanswer = f"{p}, {t}"',
        },
    )
    return create_planner_agent(model, [pay, ask_user], limits=Limits(max_depth=1), checkpointer=SqliteSaver(database))


def test_a_run_that_paused_in_a_sub_plan_finishes_and_repeats_nothing():
    paid = []
    result = build(connect(STORED / "sub_plans.sql"), paid).invoke(Command(resume="3"), THREAD)

    assert (result["status"], result["results"]["y"].output, paid) == ("done", "paid 1, paid 3", ["3"])
    assert result["results"]["x"].sub_plan.results["p"].output == "paid 5"
    assert result["usage"].by_role["planner"].calls == 3
