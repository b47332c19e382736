"""Real ALFWorld games, played by a scripted policy. It runs only where the `alfworld` extra is installed."""

import re

import pytest

from planner_agent.environments import TextEnvironment
from planner_agent.strategies import react
from planner_agent.testing import ScriptedModel
from tests.support.paths import DATA

alfred = pytest.importorskip("alfworld.agents.environment.alfred_tw_env")
textworld = pytest.importorskip("textworld")
GAMES = sorted((DATA / "alfworld").glob("pick_[ach]*.tw-pddl"))
TREATMENTS = {"clean": "sinkbasin 1", "cool": "fridge 1", "heat": "microwave 1"}


def policy(room, item, treatment, target):
    """Searches the room for the item, treats it and puts it away. It is sent each observation."""
    for place in re.findall(r"an? (\w+ \d+)", room):
        seen = yield f"go to {place}"
        if "is closed" in seen:
            seen = yield f"open {place}"
        if found := re.search(rf"\b{item} \d+", seen):
            break
    yield f"take {found[0]} from {place}"
    if treatment in TREATMENTS:
        yield f"go to {TREATMENTS[treatment]}"
        yield f"{treatment} {found[0]} with {TREATMENTS[treatment]}"
    if "is closed" in (yield f"go to {target} 1"):
        yield f"open {target} 1"
    yield f"put {found[0]} in/on {target} 1"


@pytest.mark.parametrize("game", GAMES, ids=lambda game: game.stem)
def test_a_scripted_policy_wins(game):
    world = TextEnvironment(textworld.start(str(game), wrappers=[alfred.AlfredDemangler()]))
    room = world.reset()
    kind, item, _, target, _ = game.stem.lower().split("-")
    actions = policy(room, item, kind.split("_")[1], target)

    def reply(messages):
        return "Won." if world.done else f"Action: {actions.send(messages[-1].text if len(messages) > 2 else None)}"

    graph = react(ScriptedModel(subtasks={"react": reply}), [world.tool], tool_mode="text", max_steps=80)
    result = graph.invoke({"messages": [room]})
    assert (result["answer"], world.reward) == ("Won.", 1)
