import pytest

from planner_agent import (
    Call,
    Example,
    Plan,
    Role,
    SetupError,
    Step,
    Subtask,
    Worker,
    create_planner_agent,
    react_graph,
    read_only,
    strategies,
)
from planner_agent.testing import ScriptedModel

ASK = {"messages": [("user", "Who wrote Emma?")]}
PLAN = Plan(goal="", subtasks=[Subtask(id="book", task="Search", tool="search", args={"query": "토지"})])
EXAMPLE = Example(
    question="Who wrote 토지?",
    answer="박경리",
    steps=[
        Step(thought="Look it up.", call=Call(name="search", args={"query": "토지"}), observation="By 박경리."),
        Step(thought="It is hers."),
    ],
    plan=PLAN,
)


@read_only
def search(query: str) -> str:
    """Search."""
    return f"About {query}."


def prompt_of(make, *tools, **options):
    model = ScriptedModel()
    make(model, *tools, **{"examples": [EXAMPLE], **options}).invoke(ASK)
    return model.calls[0]


@pytest.mark.parametrize("mode", ["text", "json", "schema"])
def test_an_example_is_written_as_the_parser_reads_it(mode):
    shown = [m for m in prompt_of(react_graph, [search], tool_mode=mode).messages if m.type == "ai"]
    result = react_graph(ScriptedModel(subtasks={"react": shown}), [search], tool_mode=mode).invoke(ASK)
    assert result["answer"] == "박경리"
    assert [(s.thought, s.call and s.call.args) for s in result["steps"]] == [
        ("Look it up.", {"query": "토지"}),
        ("It is hers.", None),
    ]


def test_with_native_calls_an_example_is_told_in_words():
    system, question = prompt_of(react_graph, [search]).messages
    assert 'search(query="토지")\nObservation: By 박경리.' in system.text
    assert question.text == "Who wrote Emma?"


def test_each_strategy_shows_only_its_own_parts():
    parts = ["Look it up.", "By 박경리.", "Who wrote 토지?"]
    calls = {
        "standard": prompt_of(strategies.standard),
        "cot": prompt_of(strategies.cot),
        "act": prompt_of(strategies.act, [search], tool_mode="text"),
        "react": prompt_of(strategies.react, [search], tool_mode="text"),
    }
    assert {name: [part in call.prompt for part in parts] for name, call in calls.items()} == {
        "standard": [False, False, True],
        "cot": [True, False, True],
        "act": [False, True, True],
        "react": [True, True, True],
    }


def test_roles_and_workers_take_examples_and_strings():
    model = ScriptedModel(plan=Plan(goal="", subtasks=[Subtask(id="a", task="A"), Subtask(id="b", task="B")]))
    given = [EXAMPLE, "As typed {x}."]
    create_planner_agent(
        model,
        [search],
        workers={"default": Worker(examples=given, tool_mode="text")},
        planner=Role(examples=given),
        responder=Role(examples=given),
    ).invoke(ASK)
    prompts = {call.role: call.prompt for call in model.calls}
    assert 'Goal: Who wrote 토지?\nbook = search(query="토지")' in prompts["planner"]
    assert "Action: search[토지]" in prompts["worker"]
    assert "Answer: 박경리" in prompts["responder"]
    assert all("As typed {x}." in prompt for prompt in prompts.values())


def test_a_planner_is_not_shown_steps_as_a_plan():
    with pytest.raises(SetupError, match="needs a `plan`"):
        create_planner_agent(ScriptedModel(), planner=Role(examples=[EXAMPLE.model_copy(update={"plan": None})]))


def test_a_past_run_becomes_an_example_without_its_mistakes():
    replies = [("serch", {"query": "Emma"}), ("Try again.", "search", {"query": "Emma"}), "Austen"]
    example = Example.from_run(react_graph(ScriptedModel(subtasks={"react": replies}), [search]).invoke(ASK))
    assert Example.model_validate_json(example.model_dump_json()) == example
    assert prompt_of(react_graph, [search], tool_mode="text", examples=[example]).prompt.endswith(
        "Who wrote Emma?\nThought: Try again.\nAction: search[Emma]\nObservation: About Emma.\n"
        "Action: finish[Austen]\nWho wrote Emma?"
    )


def test_a_planner_run_and_its_subtasks_become_examples():
    result = create_planner_agent(ScriptedModel(plan=PLAN, answer="박경리"), [search]).invoke({"goal": "토지?"})
    example = Example.from_run(result)
    assert (example.question, example.answer, example.plan) == ("토지?", "박경리", result["plan"])
    assert Example.from_run(result["results"]["book"], "Find 토지").steps == example.steps != []


def test_bad_examples_are_refused():
    with pytest.raises(SetupError, match="failed"):
        Example.from_run({"status": "failed"})
    with pytest.raises(SetupError, match="must be a list"):
        strategies.cot(ScriptedModel(), examples="one string")
