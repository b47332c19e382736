"""Typed results and citations."""

from dataclasses import dataclass

import pytest
from langchain.agents.structured_output import ToolStrategy
from langchain.tools import tool
from pydantic import BaseModel

from planner_agent import Citation, Limits, Plan, Ref, Subtask, create_planner_agent, read_only
from planner_agent.testing import ScriptedModel


class Row(BaseModel):
    company: str
    sources: list[Citation]


class Table(BaseModel):
    rows: list[Row]


class Report(Table):
    verdict: str


COMPANIES = [f"Firm {n}" for n in range(25)]
PLAN = f'vet = registry(name=item).each({COMPANIES}).then("Vet it").returns(Row)\nend'


@read_only
def registry(name: str) -> dict:
    """Look a company up."""
    if name == "Firm 7":
        raise ConnectionError("no record")
    return {"url": "example.org/register", "text": f'{name} is "in good\nstanding".'}


def row(name, quote=None, source="example.org/register"):
    return Row(company=name, sources=[Citation(source=source, quote=quote or f'{name} is "in good standing"')])


def vetting(answer):
    replies = {f"vet[{n}]": [row(name)] for n, name in enumerate(COMPANIES)} | {"vet[7]": ["FAILED: no record"]}
    return ScriptedModel(plan=PLAN, subtasks=replies, answer=answer)


def test_25_companies_under_a_cost_cap_leave_24_rows_and_a_named_gap(run):
    model = vetting("Most are sound.")
    agent = create_planner_agent(model, [registry], response_format=Table, limits=Limits(max_cost=0.05, prices=(1, 4)))

    result = run(agent, {"goal": "Vet these"})

    assert result["structured_response"].rows == [row(name) for name in COMPANIES if name != "Firm 7"]
    assert (result["status"], "Firm 7 (no record)" in result["answer"]) == ("partial", True)
    assert 0 < result["usage"].cost <= 0.05
    assert len(result["results"]["vet"].evidence) == 24
    assert "Row(company, sources)" in model.calls[0].prompt


def test_the_model_writes_only_the_fields_that_code_cannot(run):
    model = vetting(["not JSON", {"verdict": "Sound", "rows": []}])

    report = run(create_planner_agent(model, [registry], response_format=Report), {"goal": "g"})["structured_response"]

    assert (report.verdict, len(report.rows)) == ("Sound", 24)


@pytest.mark.parametrize("bad", [row("Firm 1", quote="Firm 1 is the best"), row("Firm 1", source="made-up.org"), {}])
def test_a_citation_must_match_a_recorded_call(run, bad):
    subtask = Subtask(id="a", task="t", tool="registry", args={"name": "Firm 1"}, output_schema=Row)

    def outcome(replies):
        agent = create_planner_agent(ScriptedModel(subtasks={"a": replies}), [registry])
        return run(agent, {"plan": Plan(subtasks=[subtask])})["results"]["a"]

    assert outcome([bad, row("Firm 1")]).output == row("Firm 1")
    assert outcome([bad]).status == "failed"


def test_the_responders_citations_are_checked_too(run):
    def typed(*answers):
        model = ScriptedModel(plan='a = registry(name="Firm 1")\nend', answer=list(answers))
        return run(create_planner_agent(model, [registry], response_format=Row), {"goal": "g"})

    invented = row("Firm 1", quote="Firm 1 is the best")

    assert typed(invented, row("Firm 1"))["structured_response"] == row("Firm 1")
    refused = typed(invented)
    assert (refused["status"], refused["structured_response"]) == ("partial", None)
    assert "Firm 1 is the best" in refused["reason"]


@dataclass
class Mood:
    mood: str


@pytest.mark.parametrize(
    ("format", "expected"),
    [
        (Mood, Mood("fine")),
        (ToolStrategy(Mood), Mood("fine")),
        ({"type": "object", "required": ["mood"]}, {"mood": "fine"}),
    ],
)
def test_a_direct_answer_is_typed_too(run, format, expected):
    model = ScriptedModel(plan="answer: I am fine", answer={"mood": "fine"})

    assert run(create_planner_agent(model, response_format=format), {"goal": "g"})["structured_response"] == expected
    assert "I am fine" in model.calls[-1].prompt


def test_an_answer_that_never_fits_is_a_named_gap(run):
    agent = create_planner_agent(ScriptedModel(plan='a = task("t")\nend', answer={}), response_format=Mood)

    result = run(agent, {"goal": "g"})

    assert (result["structured_response"], result["status"]) == (None, "partial")
    assert "mood: Field required" in result["reason"]


def test_a_workers_conclusion_is_passed_on_and_not_the_hits_that_it_read(run):
    @tool(response_format="content_and_artifact")
    def search():
        """Search."""
        return "Acme and Bolt", ["hit 1", "hit 2", "hit 3"]

    names = Subtask(id="names", task="List them", tool="search", args={}, follow_up=True)
    each = Subtask(id="each", task="Vet", tool="registry", args={"name": Ref("item")}, for_each="names")
    agent = create_planner_agent(ScriptedModel(subtasks={"names": ['["Acme", "Bolt"]']}), [search, registry])

    children = run(agent, {"plan": Plan(subtasks=[names, each])})["results"]["each"].children

    assert [child.item for child in children] == ["Acme", "Bolt"]


class Tree(BaseModel):
    branches: list["Tree"]


def test_a_format_may_refer_to_itself(run):
    agent = create_planner_agent(ScriptedModel(answer={"branches": [{"branches": []}]}), response_format=Tree)

    assert run(agent, {"goal": "g"})["structured_response"] == Tree(branches=[Tree(branches=[])])


@pytest.mark.parametrize(
    ("last", "status"),
    [
        (row("Firm 1"), "done"),
        (row("Firm 1", quote="in good standing"), "done"),
        (row("Firm 1", quote="Firm 1 is bankrupt"), "failed"),
        (row("Firm 1", source="example.org/news"), "failed"),
    ],
)
def test_a_checked_citation_stays_valid_through_later_subtasks(run, last, status):
    plan = Plan(
        subtasks=[
            Subtask(id="found", task="Look up", tool="registry", args={"name": "Firm 1"}),
            Subtask(id="notes", task="Take notes", depends_on=["found"], output_schema=Row, for_each=[1]),
            Subtask(id="draft", task="Draft", depends_on=["notes"], output_schema=Row),
            Subtask(id="edit", task="Edit", depends_on=["draft"], output_schema=Row),
        ]
    )
    model = ScriptedModel(subtasks={"notes[0]": [row("Firm 1")], "draft": [row("Firm 1")], "edit": [last] * 9})

    result = run(create_planner_agent(model, [registry], limits=Limits(max_replans=0)), {"plan": plan})

    assert result["results"]["draft"].status == "done"
    assert result["results"]["edit"].status == status
