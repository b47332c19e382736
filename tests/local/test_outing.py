"""The outing demo, and the path that small models take through it, on a scripted model."""

import pytest

from graphs import outing
from graphs.model import model_name
from planner_agent import Contradiction, Role, create_planner_agent, read_only
from planner_agent.testing import ScriptedModel

SMALL = {"planner_agent": {"small": True}}
PLAN = """\
step1 = forecast(city="Seoul").assumes("Dry weather")
step2 = find_places(city="Seoul", kind="park").after(step1)
step3 = find_restaurants(city="Seoul")
end"""
PATCH = '# Go indoors.\nstep2 = find_places(city="Seoul", kind="museum")\nend'


def small_model(verdict="Is it dry? No", patch=PATCH, plan=PLAN):
    return ScriptedModel(plan=plan, subtasks={"step1": [verdict]}, patches=[patch], metadata=SMALL)


def started(result):
    return sorted(event["subtask"] for event in result["events"] if event["type"] == "subtask_started")


def test_the_demo_prints_the_revision_and_the_answer(monkeypatch, capsys):
    model = ScriptedModel(
        plan=PLAN, subtasks={"step1": [Contradiction("It rains")]}, patches=[PATCH], answer="Go indoors."
    )
    monkeypatch.setattr(outing, "example_model", lambda: model)

    assert outing.main(outing.GOAL) == 0

    printed = capsys.readouterr().out
    assert "Seen: It rains" in printed
    assert 'kind="museum"' in printed
    assert printed.endswith("Answer: Go indoors.\n")


def test_a_small_model_swaps_the_park_and_nothing_runs_twice(run):
    model = small_model()

    result = run(outing.outing_agent(model), {"goal": "이번 주말 서울 나들이"})

    assert result["status"] == "done"
    assert "rain" in result["revisions"][0].observation
    assert all("indoors" in place for place in result["results"]["step2"].output)
    assert started(result) == ["step1", "step2", "step3"]
    assert [call.role for call in model.calls] == ["planner", "worker", "replanner", "responder"]


def test_a_small_model_keeps_the_plan_when_the_assumption_holds(run):
    result = run(outing.outing_agent(small_model("Is it dry? Yes")), {"goal": outing.GOAL})

    assert (result["status"], result["revisions"]) == ("done", [])
    assert all("outdoors" in place for place in result["results"]["step2"].output)


def test_a_call_that_is_copied_back_does_not_run_on_the_false_assumption(run):
    model = small_model(patch=PATCH.replace("museum", "park"))

    result = run(outing.outing_agent(model), {"goal": outing.GOAL})

    assert result["status"] == "partial"
    assert started(result) == ["step1", "step3"]


def test_a_small_model_passes_on_what_it_read(run):
    plan = """\
step1 = find_restaurants(city="Seoul").then("Which comes first?")
step2 = forecast(city=f"{step1}, Seoul")
end"""
    model = small_model("Noodle House", plan=plan)

    result = run(create_planner_agent(model, outing.TOOLS), {"goal": "Will it rain at lunch?"})

    assert "Noodle House, Seoul" in result["results"]["step2"].output
    assert model.calls[1].prompt.endswith('"Corner Dumplings"]\nQuestion: Which comes first?')


def test_a_small_model_reads_examples_before_the_goal_and_instructions_after_it():
    model, role = ScriptedModel(metadata=SMALL), Role(instructions="Be brief.", examples=["Goal: Wave"])

    create_planner_agent(model, planner=role).invoke({"goal": "Say hello"})

    assert model.calls[0].prompt.endswith("Goal: Wave\n\nGoal: Say hello\nBe brief.")


@pytest.mark.parametrize(("effects", "last"), [(False, "B"), (True, "A")])
def test_a_small_model_mends_a_failed_call_once_unless_it_has_effects(run, effects, last):
    def seats(train: str) -> int:
        """Free seats."""
        raise ValueError(f"There is no train {train}.")

    patches = [f'step1 = seats(train="{train}")\nend' for train in "BC"]
    model = ScriptedModel(plan='step1 = seats(train="A")\nend', patches=patches, metadata=SMALL)

    result = run(create_planner_agent(model, [seats if effects else read_only(seats)]), {"goal": "Is a seat free?"})

    assert f"There is no train {last}." in result["results"]["step1"].error


@pytest.mark.parametrize(
    ("chosen", "key", "model"),
    [("", "", "local"), ("", "sk-test", "openai:gpt-5.4-mini"), ("local:360m", "sk-test", "local:360m")],
)
def test_the_model_follows_the_environment(monkeypatch, chosen, key, model):
    monkeypatch.setenv("PLANNER_AGENT_MODEL", chosen)
    monkeypatch.setenv("OPENAI_API_KEY", key)

    assert model_name() == model
