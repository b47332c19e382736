"""What a model is told of a tool whose reply it reads, but which it cannot call. The models are scripted."""

import pytest
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.graph import START, StateGraph
from pydantic import BaseModel, Field

from planner_agent import PlannerState, Worker, create_planner_agent, plan_node, read_only, respond_node, schedule_node
from planner_agent.testing import ScriptedModel

GOAL = {"goal": "What does Ann owe?"}


class Bill(BaseModel):
    total: int = Field(description="In cents")


@read_only
def bills(name: str) -> list[Bill]:
    """A customer's bills, without tax."""
    return [Bill(total=12000), Bill(total=50)]


@read_only
def rate() -> float:
    """Won for a dollar."""
    return 1300.0


def told(model, role):
    prompts = [call.prompt for call in model.calls if call.role == role]
    assert prompts
    return {fact for fact in ("In cents", "without tax", "Won") if all(fact in prompt for prompt in prompts)}


def test_the_responder_is_told_of_the_tools_that_were_called_and_no_others(run):
    model = ScriptedModel(plan='b = [bills(n) for n in ["Ann", "Bo"]]\nreport')

    run(create_planner_agent(model, [bills, rate]), GOAL)

    assert told(model, "responder") == {"In cents", "without tax"}
    assert model.calls[-1].prompt.count("without tax") == 1


def test_so_it_is_in_a_graph_that_is_wired_by_hand(run):
    model = ScriptedModel(plan='b = bills("Ann")\nend')
    builder = StateGraph(PlannerState).add_sequence(
        [("plan", plan_node(model, [bills])), ("schedule", schedule_node(model, [bills])), ("say", respond_node(model))]
    )

    run(builder.add_edge(START, "plan").compile(), GOAL)

    assert told(model, "responder") == {"In cents", "without tax"}


@pytest.mark.parametrize(
    "lines",
    [
        'b = bills("Ann")\nt = ask("Write a reminder", b)',
        'b = bills("Ann")\nbig = [x for x in b if x.total > 9]\nt = [ask("Write a reminder", x) for x in big]',
        'b = bills("Ann").assumes("she owes over $100")',
        'b = bills("Ann")\nt = task("Write a reminder", b).by("writer")',
    ],
    ids=["ask", "ask through code", "assumes", "worker with other tools"],
)
def test_a_subtasks_model_is_told_of_the_tools_behind_what_it_reads(run, lines):
    model = ScriptedModel(plan=f"r = rate()\n{lines}\nreport")

    run(create_planner_agent(model, [bills, rate], workers={"writer": Worker(tools=[])}), GOAL)

    assert told(model, "worker") == {"In cents", "without tax"}


def test_results_of_earlier_turns_keep_their_tools(run, thread):
    model = ScriptedModel(plan='b = bills("Ann")\nreport')
    agent = create_planner_agent(model, [bills, rate], checkpointer=InMemorySaver())
    run(agent, GOAL, thread)
    model.plan = "big = [x for x in b if x.total > 99]\nreport"
    run(agent, GOAL, thread)
    model.plan = 't = ask("Write a reminder", big)\nreport'
    model.calls.clear()

    run(agent, GOAL, thread)

    assert told(model, "worker") == told(model, "responder") == {"In cents", "without tax"}


def test_a_worker_that_has_the_tool_is_not_told_twice(run):
    model = ScriptedModel(plan='b = bills("Ann")\nt = task("Write a reminder", b)\nreport')

    run(create_planner_agent(model, [bills]), GOAL)

    assert "Tools behind" not in next(call.prompt for call in model.calls if call.role == "worker")
