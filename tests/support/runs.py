"""Scripted runs to draw."""

from langchain_core.tools import tool
from langgraph.config import get_stream_writer

from planner_agent import (
    Contradiction,
    Patch,
    Plan,
    Subtask,
    create_planner_agent,
    read_only,
)
from planner_agent.testing import ScriptedModel
from tests.support.pictures import AWKWARD

THOUGHT = "Museums are indoors. A private aside follows."


@read_only
@tool
def find(kind: str) -> list[str]:
    """Find places."""
    for other in ("plain text", {"type": "thought"}, {"type": []}):
        get_stream_writer()(other)
    return [f"{kind} one", f"{kind} two"]


@tool
def book(place: str) -> str:
    """Book a place."""
    return f"booked {place}"


def outing(**options):
    """Two re-plans: the parks give way to museums, and the first ticket office to a second."""
    model = ScriptedModel(
        plan=Plan(
            subtasks=[
                Subtask(id="날씨", task="주말 날씨 확인", assumes="It stays dry"),
                Subtask(id="parks", task="Find parks", tool="find", args={"kind": "park"}),
                Subtask(id="pick", task="Pick a park", depends_on=["날씨", "parks"]),
            ]
        ),
        subtasks={
            "날씨": Contradiction("비가 온다"),
            "museums": [(THOUGHT, "find", {"kind": "museum"}), '["Leeum", "MMCA"]'],
            "tickets": Contradiction("Sold out online"),
        },
        patches=[
            Patch(
                drop=["parks", "pick"],
                add=[
                    Subtask(id="museums", task="Find museums"),
                    Subtask(id="reviews", task="Read reviews", for_each="museums"),
                    Subtask(id="tickets", task="Get tickets", depends_on=["reviews"], assumes="Some are left"),
                ],
            ),
            Patch(add=[Subtask(id="tickets", task="Ask at the door", tool="book", args={"place": "Leeum"})]),
        ],
        answer="Go to Leeum.",
        latency=0.02,
    )
    return create_planner_agent(model, [find, book], **options)


def awkward_run():
    text = " ".join(AWKWARD).replace("\ud800", "") + " [red]x[/] </script><img src=x onerror=alert(1)>"
    id = "<b>\"'&</b>"
    model = ScriptedModel(subtasks={id: [(text, "find", {"kind": text}), Contradiction(text)]}, answer=text)
    plan = Plan(goal=text, subtasks=[Subtask(id=id, task=text, assumes=text)])
    return create_planner_agent(model, [find]).invoke({"plan": plan})
