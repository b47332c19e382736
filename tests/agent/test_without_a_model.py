"""What a run says when a person turns part of a plan down, and no model is there to put it into words."""

import pytest
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.types import Command

from planner_agent import Patch, Plan, PlanError, create_planner_agent, read_only, steer

PLAN = Plan.parse("""
members = list_members()
fines = [fine(m.id) for m in members]
answer = f"I fined {len(fines)}."
""")


@read_only
def list_members() -> list[dict]:
    return [{"id": id, "email": f"{id}@example.org"} for id in (1, 2)]


def fine(member: int) -> str:
    return f"fined {member}"


@pytest.fixture
def agent():
    return create_planner_agent(None, [list_members, fine], interrupt_on={"fine": True}, checkpointer=InMemorySaver())


def test_after_a_rejection_it_names_the_call_and_lists_no_data_that_was_only_read(run, agent, thread):
    run(agent, {"plan": PLAN}, thread)

    result = run(agent, Command(resume={"decisions": [{"type": "approve"}, {"type": "reject"}]}), thread)

    assert result["answer"].startswith('fines: ["fined 1", null]\n')
    assert ("fine(member=2)" in result["reason"], "example.org" in result["answer"]) == (True, False)


def test_the_reason_names_what_a_steer_has_dropped(run, agent, thread):
    run(agent, {"plan": PLAN}, thread)
    steer(agent, thread, Patch(drop=["fines"], answer='"No fines."'))

    result = run(agent, None, thread)

    assert (result["status"], result["answer"]) == ("done", "No fines.")
    assert result["reason"].endswith("Left out at the user's request: fines.")


@pytest.mark.parametrize(
    ("patch", "said"),
    [(Patch(drop=["fines[1]"]), "one item of 'fines'"), (Patch(drop=["fines"], answer="No fines."), "needs quotes")],
)
def test_a_patch_that_cannot_be_meant_says_what_would_do(agent, thread, patch, said):
    agent.invoke({"plan": PLAN}, thread)

    with pytest.raises(PlanError, match=said):
        steer(agent, thread, patch)
