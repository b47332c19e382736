import json
import math
import re
from xml.etree import ElementTree

import pytest
from langchain_core.messages import AIMessage
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.types import Command

from planner_agent import Patch, Plan, SetupError, Subtask, create_planner_agent
from planner_agent.strategies import guard, saycan
from planner_agent.strategies.drawing import picture
from planner_agent.testing import ScriptedModel
from tests.support.loopback import Error, Loopback
from tests.support.paths import DATA

ASK = {"messages": [("user", "Bring me a drink")]}
SKILLS = ["pick up the coke", "pick up the water", "pick up the sponge"]


def likely(**odds):
    """A reply with the log-probabilities of its first token, as Chat Completions gives them."""
    top = [{"token": token, "logprob": math.log(p)} for token, p in odds.items()]
    return AIMessage(top[0]["token"], response_metadata={"logprobs": {"content": [{**top[0], "top_logprobs": top}]}})


def favouring(*wanted):
    """Ranks these skills in this order, wherever they are among the options."""

    def reply(messages):
        letters = {skill: letter for letter, skill in re.findall(r"^([A-T])\. (.*)", messages[-1].text, re.M)}
        return " ".join(letters[skill] for skill in wanted if skill in letters) or "A"

    return reply


class Robot:
    def __init__(self, **odds):
        self.odds, self.did = odds, []

    def do(self, skill: str) -> str:
        self.did.append(skill)
        return "ok"

    def can(self, skill, state):
        return self.odds.get(skill.split()[-1], 1)

    def graph(self, *replies, skills=SKILLS, **options):
        return saycan(ScriptedModel(answer=list(replies)), skills, self.do, self.can, **options)


@pytest.mark.parametrize(("coke", "taken"), [(1, "coke"), (0.51, "coke"), (0.49, "water"), (0, "water")])
def test_the_choice_turns_on_the_affordance(run, coke, taken):
    robot = Robot(coke=coke)
    result = run(robot.graph(likely(A=0.48, B=0.24, The=0.2, C=0.08), likely(D=0.9, A=0.1)), ASK)
    assert (result["status"], robot.did) == ("done", [f"pick up the {taken}"])
    first, last = result["scores"].tables
    assert [row.say for row in first.rows] == pytest.approx([0.6, 0.3, 0.1, 0])
    assert (first.rows[0].can, first.source, last.taken.skill) == (coke, "logprobs", "done")
    assert ("in place of" in result["steps"][0].thought) == (taken == "water")


@pytest.mark.parametrize("reply", ["B A C", "B, A, C", "**B > A > C**", "B. pick up the water\nA. coke\nC. sponge"])
def test_without_log_probabilities_say_comes_from_a_ranking(reply):
    table = Robot().graph(reply, "D").invoke(ASK)["scores"].tables[0]
    assert table.source == "ranking"
    assert [row.say for row in table.rows] == pytest.approx([2 / 7, 4 / 7, 1 / 7, 0])


def test_a_server_that_refuses_log_probabilities_is_asked_without(run):
    def refuse(request):
        return "logprobs" in request.body and Error(400, "logprobs are not supported with reasoning models.")

    robot = Robot()
    with Loopback(worker=["B A", "D"], before=refuse) as server:
        run(saycan(server.model(), SKILLS, robot.do, robot.can), ASK)
    assert robot.did == ["pick up the water"]
    assert [request.body.get("top_logprobs") for request in server.requests] == [20, None, None]


def test_an_infeasible_step_with_no_way_round_is_reported(run):
    robot = Robot(coke=0, water=0)
    result = run(robot.graph("A B"), ASK)
    assert (result["status"], robot.did) == ("contradicted", [])
    assert "not possible now to pick up the coke" in result["answer"]


def test_a_reply_that_names_no_option_moves_nothing():
    robot = Robot()
    assert (robot.graph("A drink would be nice, I think").invoke(ASK)["status"], robot.did) == ("failed", [])


def test_it_stops_at_max_steps():
    robot = Robot()
    result = robot.graph(*"ABABAB", max_steps=3).invoke(ASK)
    assert (result["status"], len(robot.did), len(result["scores"].tables)) == ("failed", 3, 3)


def test_more_skills_than_one_question_holds(run):
    robot = Robot()
    skills = [f"open door {n}" for n in range(551)]
    result = run(robot.graph(favouring("open door 333"), favouring("done"), skills=skills), ASK)
    assert robot.did == ["open door 333"]
    assert sum(row.say for row in result["scores"].tables[0].rows) == pytest.approx(1)


def test_a_resumed_worker_keeps_the_choices_that_it_made(run, thread):
    robot = Robot()
    plan = Plan(goal="Drink", subtasks=[Subtask(id="fetch", task="Fetch", worker="robot", final=True)])
    workers = {"robot": robot.graph("A B", "C", "D", interrupt_on={"do": True})}
    agent = create_planner_agent(None, workers=workers, checkpointer=InMemorySaver())
    approve = Command(resume={"decisions": [{"type": "approve"}]})
    run(agent, {"plan": plan}, thread)
    run(agent, approve, thread)
    robot.odds["coke"] = 0  # it is in the hand by now
    assert run(agent, approve, thread)["answer"] == "Done: pick up the coke, pick up the sponge."


def test_scores_survive_a_checkpoint_and_draw_labels_as_text(thread):
    graph = Robot().graph("A", "B", skills=["<b>사과</b> 집기"], checkpointer=InMemorySaver())
    graph.invoke(ASK, thread)
    scores = graph.get_state(thread).values["scores"]
    assert "<img" in scores._repr_mimebundle_()["text/html"]
    assert "1. <b>사과</b> 집기" in ElementTree.fromstring(picture(scores.tables).svg()).itertext()


def test_the_same_hook_guards_a_planner_agent(run):
    robot = Robot(coke=0)

    def pick(item: str) -> str:
        return robot.do(item)

    def fetch(item):
        return Subtask(id="drink", task="Get a drink", tool="pick", args={"item": item})

    model = ScriptedModel(plan=Plan(goal="", subtasks=[fetch("coke")]), patches=[Patch(add=[fetch("water")])])
    result = run(create_planner_agent(model, [guard(pick, robot.can, "pick up the {item}")]), ASK)
    assert (result["status"], robot.did) == ("done", ["water"])
    assert result["revisions"][0].observation == "It is not possible now to pick up the coke."


def test_the_hook_sees_the_calls_so_far():
    seen = []
    robot = Robot()
    robot.can = lambda skill, state: seen.append((state["goal"], [call.args for call in state["calls"]])) or True
    robot.graph("A", "B", skills=["wave"]).invoke(ASK)
    assert seen == [("Bring me a drink", []), ("Bring me a drink", [{"skill": "wave"}])]


@pytest.mark.parametrize("given", [None, 2, -0.1, float("nan"), "yes"])
def test_a_hook_must_give_a_probability(given):
    with pytest.raises(SetupError, match="from 0 to 1"):
        Robot(coke=given).graph("A").invoke(ASK)


def test_a_misspelt_skill_template_is_refused():
    with pytest.raises(SetupError, match="takes: skill"):
        guard(Robot().do, Robot().can, "{skil}")


@pytest.mark.skipif(not DATA.is_dir(), reason="needs the public data")
def test_the_published_plans_can_be_followed_among_all_their_skills():
    plans = [json.loads(line)["plan"] for line in (DATA / "saycan_plans.jsonl").open(encoding="utf-8")]
    skills = sorted({skill for plan in plans for skill in plan})
    for plan in plans[::6]:
        robot = Robot()
        robot.graph(*map(favouring, plan), skills=skills).invoke(ASK)
        assert robot.did == plan[:-1]
