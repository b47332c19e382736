"""A team of two that sends a memo once a person has approved it. The tools are samples: nothing is sent."""

from langchain.agents import create_agent

from graphs.model import example_model
from graphs.serving import on_demand
from planner_agent import Worker, create_planner_agent, read_only
from planner_agent.tools import calculator


@read_only
def sales(region: str) -> dict[str, int]:
    """Sample sales by quarter, for "north" or "south"."""
    return {"north": {"Q1": 120, "Q2": 150}, "south": {"Q1": 90, "Q2": 80}}[region]


def send_memo(to: str, text: str) -> str:
    """Send a memo."""
    return f"Pretended to send {len(text)} characters to {to}."


def team_agent(model, checkpointer=None):
    writer = create_agent(model, system_prompt="You write memos of three sentences.")
    return create_planner_agent(
        model,
        [send_memo],
        workers={
            "analyst": Worker(description="Finds and compares figures", tools=[sales, calculator]),
            "writer": Worker(writer, description="Writes memos", read_only=True),
        },
        interrupt_on={"send_memo": True},
        checkpointer=checkpointer,
    )


@on_demand
def graph():
    return team_agent(example_model())  # LangGraph's server brings the checkpointer
