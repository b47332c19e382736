"""The four nodes wired by hand, between an intake step and an audit step of a larger workflow."""

from langgraph.graph import END, START, StateGraph

from graphs.model import example_model
from graphs.outing_tools import TOOLS
from graphs.serving import on_demand
from planner_agent import PlannerState, next_node, plan_node, replan_node, respond_node, schedule_node


class State(PlannerState, total=False):
    ticket: str
    audit: list[str]


def intake(state: State):
    return {"goal": f"Answer this customer's request: {state['ticket']}"}


def audit(state: State):
    return {"audit": [f"{id}: {result.status}" for id, result in state["results"].items()]}


def workflow(model):
    builder = StateGraph(State)
    builder.add_sequence([intake, ("plan", plan_node(model, TOOLS)), ("schedule", schedule_node(model, TOOLS))])
    builder.add_node("replan", replan_node(model, TOOLS))
    builder.add_sequence([("respond", respond_node(model)), audit])
    builder.add_conditional_edges("schedule", next_node, ["schedule", "replan", "respond"])
    builder.add_edge(START, "intake").add_edge("replan", "schedule").add_edge("audit", END)
    return builder.compile()


@on_demand
def graph():
    return workflow(example_model())
