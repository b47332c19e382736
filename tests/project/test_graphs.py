"""The ready-made graphs, on a scripted model."""

from langgraph.checkpoint.memory import InMemorySaver
from langgraph.types import Command

from graphs.research import research_agent
from graphs.team import team_agent
from graphs.workflow import workflow
from planner_agent import Contradiction
from planner_agent.testing import ScriptedModel


def test_research_cites_the_folder(run, tmp_path):
    (tmp_path / "leave.md").write_text("Staff get 25 days of leave a year.")
    finding = {"claim": "25 days", "citations": [{"source": "leave.md", "quote": "25 days of leave"}]}
    plan = 'a = search(query="leave").then("How many days?").returns(Finding)\nend'
    model = ScriptedModel(plan=plan, subtasks={"a": [finding]}, answer={"answer": "25."})

    report = run(research_agent(model, tmp_path), {"goal": "How much leave?"})["structured_response"]

    assert report.model_dump() == {"answer": "25.", "findings": [finding]}


def test_the_team_sends_only_after_approval(run, thread):
    plan = """figures = sales(region=item).each(["north", "south"]).by("analyst")
memo = task("Write the memo", figures).by("writer")
sent = send_memo(to="board", text=memo)
end"""
    agent = team_agent(ScriptedModel(plan=plan, subtasks={"memo": ["North is up."]}), InMemorySaver())

    (question,) = run(agent, {"goal": "Tell the board"}, thread)["__interrupt__"]
    result = run(agent, Command(resume={"decisions": [{"type": "approve"}]}), thread)

    assert question.value["action_requests"][0]["args"] == {"to": "board", "text": "North is up."}
    assert result["results"]["sent"].output == "Pretended to send 12 characters to board."


def test_the_workflow_replans_between_its_own_steps(run):
    model = ScriptedModel(
        plan='a = task("Check")\nb = task("Park", a)\nend',
        subtasks={"a": [Contradiction("rain")]},
        patches=['b = task("Museum", a)\nend'],
    )

    result = run(workflow(model), {"ticket": "An outing, please"})

    assert (result["status"], result["audit"]) == ("done", ["a: contradicted", "b: done"])
