"""A question for the user in mid-plan. Every model here is scripted."""

import pytest
from langchain.agents.middleware import ToolRetryMiddleware
from langgraph.cache.memory import InMemoryCache
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.types import Command

from planner_agent import Contradiction, Limits, PlannerError, SetupError, create_planner_agent, read_only, rerun
from planner_agent.testing import ScriptedModel
from planner_agent.tools import ask_user

GOAL = {"goal": "Book a seat"}
CHOICE = 'seat = ask_user("Which seat?", ["aisle", "창가"])\nb = book(what=seat)\n'
TEMPLATE = 'answer = f"I have {b}."'


@pytest.fixture
def booked():
    return []


@pytest.fixture
def agent_for(booked):
    def book(what: str) -> str:
        """Book something."""
        booked.append(what)
        return f"booked {what}"

    @read_only
    def look(at: str) -> str:
        """Look at something."""
        if at == "gone":
            raise Contradiction("It has gone.")
        return at

    def build(model, **options):
        return create_planner_agent(model, [book, look, ask_user], **{"checkpointer": InMemorySaver(), **options})

    return build


@pytest.mark.parametrize("options", [{}, {"middleware": [ToolRetryMiddleware(initial_delay=0)]}])
@pytest.mark.parametrize(("reply", "seat"), [(" Aisle ", "aisle"), ("창가", "창가")])
def test_the_plan_goes_on_with_the_chosen_option(run, agent_for, booked, thread, reply, seat, options):
    model = ScriptedModel(plan=f'{CHOICE}taxi = book(what="taxi")\n{TEMPLATE}')
    agent = agent_for(model, **options)
    (question,) = run(agent, GOAL, thread)["__interrupt__"]
    asked = {"type": "ask_user", "question": "Which seat?", "options": ["aisle", "창가"], "subtask": "seat"}
    assert (question.value, booked) == (asked, ["taxi"])
    assert "ask_user(question" in model.calls[0].prompt and "runtime" not in model.calls[0].prompt

    result = run(agent, Command(resume=reply), thread)
    assert (result["answer"], booked, len(model.calls)) == (f"I have booked {seat}.", ["taxi", seat], 1)


def test_a_reply_that_is_no_option_goes_to_the_replanner(run, agent_for, booked, thread):
    model = ScriptedModel(plan=CHOICE + TEMPLATE, patches=['b = book(what="bed")\nend'])
    agent = agent_for(model)
    run(agent, GOAL, thread)
    result = run(agent, Command(resume="Neither, I want a bed"), thread)

    assert (result["status"], booked, "__interrupt__" in result) == ("done", ["bed"], False)
    assert "Neither, I want a bed" in model.calls[1].prompt


@pytest.mark.parametrize("reply", ["Oslo. And is it far?", "Error: that was my typo"])
def test_after_a_free_reply_a_model_answers(run, agent_for, thread, reply):
    model = ScriptedModel(plan='to = ask_user("Where to?")\nanswer = f"You go to {to}."', answer="Not far.")
    agent = agent_for(model)
    run(agent, GOAL, thread)
    result = run(agent, Command(resume=reply), thread)

    assert (result["status"], result["answer"], result["results"]["to"].output) == ("done", "Not far.", reply)
    assert reply in model.calls[-1].prompt


def test_the_next_round_uses_the_reply(run, agent_for, booked, thread):
    agent = agent_for(ScriptedModel(plan='to = ask_user("Where to?")\nend', answer=["b = book(what=to)\nend", "Done."]))
    run(agent, GOAL, thread)
    assert (run(agent, Command(resume="Oslo"), thread)["answer"], booked) == ("Done.", ["Oslo"])


@pytest.mark.parametrize("reply", ["  ", 3, {"decisions": [{"type": "approve"}]}])
def test_a_reply_that_is_not_text_leaves_the_question_open(run, agent_for, booked, thread, reply):
    agent = agent_for(ScriptedModel(plan=CHOICE + TEMPLATE))
    (question,) = run(agent, GOAL, thread)["__interrupt__"]
    for resume in ({question.id: reply}, reply):
        with pytest.raises(PlannerError, match="as text"):
            run(agent, Command(resume=resume), thread)
    assert (run(agent, Command(resume="aisle"), thread)["status"], booked) == ("done", ["aisle"])


def test_a_plan_that_is_thrown_away_asks_nothing(run, agent_for, thread):
    broken = 'q = ask_user("Really?")\na = look("a")\nb = look("b")\nc = nonsense(\n'
    result = run(agent_for(ScriptedModel(plan=[broken, 'a = look("a")\nend'], latency=0.05)), GOAL, thread)

    assert ("subtask_started", "q") in [(event["type"], event["subtask"]) for event in result["events"]]
    assert (result["status"], "__interrupt__" in result) == ("done", False)


def test_it_is_asked_once_through_replans_and_a_rerun(run, agent_for, booked, thread):
    model = ScriptedModel(
        plan=f'{CHOICE}early = look("gone")\nlate = look("gone").after(seat)\nend',
        patches=['early = look("a")\nend', 'late = look("b").after(seat)\nend'],
    )
    agent = agent_for(model)
    (question,) = run(agent, GOAL, thread)["__interrupt__"]
    assert run(agent, None, thread)["__interrupt__"][0].id == question.id
    result = run(agent, Command(resume="aisle"), thread)

    assert (result["status"], len(result["revisions"]), booked) == ("done", 2, ["aisle"])
    assert rerun(agent, result, repeat=["late"], config=thread)["status"] == "done"


def test_it_is_never_served_from_the_cache(run, agent_for):
    agent = agent_for(ScriptedModel(plan='to = ask_user("Where to?")\nend'), cache=InMemoryCache())
    for reply in ("Oslo", "Bergen"):
        thread = {"configurable": {"thread_id": reply}}
        assert "__interrupt__" in run(agent, GOAL, thread)
        assert run(agent, Command(resume=reply), thread)["results"]["to"].output == reply


def test_a_worker_and_a_sub_plan_ask_side_by_side(run, agent_for, booked, thread):
    model = ScriptedModel(
        plan='w = task("Ask")\nx = task("Book").by("planner")\nend',
        subtasks={"w": [("ask_user", {"question": "When?"}), lambda messages: messages[-1].text]},
        sub_plans={"x": CHOICE + TEMPLATE},
    )
    agent = agent_for(model, limits=Limits(max_depth=1))
    asked = {each.value["question"]: each for each in run(agent, GOAL, thread)["__interrupt__"]}
    assert asked["Which seat?"].value["within"] == ["x"]
    result = run(agent, Command(resume={asked["When?"].id: "Friday", asked["Which seat?"].id: "aisle"}), thread)

    assert "Friday" in result["results"]["w"].output
    assert (result["results"]["x"].output, booked) == ("I have booked aisle.", ["aisle"])


def test_without_a_checkpointer_the_error_says_so(run, agent_for):
    with pytest.raises(SetupError, match=r"ask_user.*needs a checkpointer"):
        run(agent_for(ScriptedModel(plan=CHOICE + TEMPLATE), checkpointer=None), GOAL)
