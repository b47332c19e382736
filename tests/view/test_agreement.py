"""For seeded random runs, what is drawn agrees with the result. `VIEW_CASES=1000` runs more than the usual set.

The models are scripted. The stories of `tests/effects` add approvals, reruns and simulated kills.
"""

import json
import os
import random
import re
from collections import Counter
from xml.etree import ElementTree

import pytest
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.types import Command

from planner_agent import Limits, Patch, create_planner_agent, read_only, show, steer
from planner_agent.testing import ScriptedModel
from tests.effects.test_random import Story
from tests.effects.test_random_lines import StoryInLines
from tests.support.pictures import marked
from tests.view.stories import GOAL, THREAD

CASES = int(os.environ.get("VIEW_CASES", 40))


def shown(result):
    return result.status if result.taken else "not taken"


def assert_agrees(drawn, result):
    """`drawn` is the result, or only its events."""
    html = show(drawn).to_html()
    last_stage = re.findall(r'<div class="stage" [^>]*>(<svg.*?</svg>)', html, re.S)[-1]
    cards = {card.get("data-id"): card for card in marked(ElementTree.fromstring(last_stage), "card")}
    cards.pop("[answer]", None)
    results = {each.id: result["results"][each.id] for each in result["plan"].subtasks}
    statuses = {id: card.get("data-status") for id, card in cards.items() if card.get("data-status") != "dropped"}
    assert statuses == {id: shown(each) for id, each in results.items()}
    assert cards.keys() >= result["results"].keys()

    replay = json.loads(re.search(r'type="application/json">(.*?)</script>', html, re.S)[1])
    replayed = {id: history[-1][1:] for id, history in replay["boards"]["top"]["statuses"] if history}
    for id, each in results.items():
        note = marked(cards[id], "note")[0].text or ""
        assert replayed.get(id, ["pending", ""]) == [shown(each), note]
        items = Counter(map(shown, each.children))
        spec = next(spec for spec in result["plan"].subtasks if spec.id == id)
        if spec.where is None and spec.when is None:
            del items["not taken"]  # an earlier filter took them out
        elif items and len(spec.sources) == 1 and (source := results[spec.sources[0]]).children:
            had = [child for child in source.children if child.taken] if source.output is None else source.output
            items -= Counter({"not taken": len(source.children) - len(had)})
        if items["not taken"] and items["done"] + items["not taken"] == items.total():
            assert note.startswith(f"{items['done']} of {items.total()} taken")
        elif items:
            assert note.partition(",")[0] == f"{items['done']}/{items.total() - items['not taken']}"
        else:
            assert "/" not in note
        for child in each.children:
            assert replayed.get(child.id, [shown(child) if not child.taken else "pending"])[0] == shown(child), child.id

    counts = Counter(statuses.values())
    facts = re.search(r'<div class="heading">.*?</span>(.*?)</div>', html, re.S)[1]
    assert f"{counts['done']} of {counts.total() - counts['not taken']} subtask" in facts
    for name in counts.keys() - {"done", "pending"}:
        assert f" {counts[name]} {name}" in facts
    assert f"{result['usage'].calls} model call" in facts or not result["usage"].calls


def random_line(rng, n):
    earlier = f"v{rng.randrange(n)}" if n else None
    numbers = rng.sample(range(1, 9), rng.randint(0, 5))
    forms = [f"numbers({numbers})", f"[get(x) for x in {numbers or [1]}]"]
    if earlier:
        forms += 2 * [
            f"[get(x) for x in {earlier}]",
            f"[pay(x) for x in {earlier}]",
            f"[get(x) for x in {earlier} if x % 2]",
            f"[get(x).otherwise(0) for x in {earlier}]",
            f"[get(x + y) for x, y in zip({earlier}, v0)]",
            f"sorted({earlier})[{rng.randint(0, 2)}:]",
            f"numbers({earlier}) if len({earlier}) > 2 else None",
        ]
    return f"v{n} = {rng.choice(forms)}"


def random_agent(rng):
    """Its repairs rewrite any line, so that items move, vanish and come back, and finished work runs again."""
    failures = Counter(rng.choices(range(1, 9), k=rng.randint(0, 4)))

    @read_only
    def numbers(values: list[int]) -> list[int]:
        """Gives the list back."""
        return values

    @read_only
    def get(x: int) -> int | dict:
        """May be busy."""
        failures[x] -= 1
        return {"error": "Busy"} if failures[x] >= 0 else x

    def pay(x: int) -> int:
        """Has effects."""
        return x

    lines = [random_line(rng, n) for n in range(rng.randint(2, 6))]
    check = f'ok = check(len(v{len(lines) - 1} or []) > 99, "there are many")'

    def patch(_):
        places = sorted(rng.sample(range(len(lines)), rng.randint(1, 2)))
        written = [rng.choice([lines[n], random_line(rng, n)]) for n in places]
        return "\n".join([*written, *rng.choice([[], [], [check], ["drop(ok)"]]), "end"])

    return create_planner_agent(
        ScriptedModel(plan="\n".join([*lines, check, "end"]), patches=[patch] * 6),
        [numbers, get, pay],
        interrupt_on={"pay": rng.random() < 0.6},
        limits=Limits(max_parallel=rng.choice([1, 8]), max_model_calls=rng.choice([2, 50, 50])),
        checkpointer=InMemorySaver(),
    )


@pytest.mark.parametrize("seed", range(CASES))
def test_the_events_alone_give_every_status_and_count(seed):
    rng = random.Random(seed)
    agent = random_agent(rng)
    result = agent.invoke(GOAL, THREAD)
    while True:
        assert_agrees({"events": result["events"]}, result)
        if not (questions := result.get("__interrupt__")):
            break
        if rng.random() < 0.2:
            steer(agent, THREAD, rng.choice(["Do it another way", Patch(drop=[result["plan"].subtasks[-1].id])]))
        answered = rng.sample(questions, rng.randint(1, len(questions)))
        answers = {each.id: {"decisions": [{"type": rng.choice(["approve"] * 5 + ["reject"])}]} for each in answered}
        result = agent.invoke(Command(resume=answers), THREAD)


@pytest.mark.parametrize("kind", [Story, StoryInLines])
@pytest.mark.parametrize("seed", range(CASES // 5))
def test_the_page_agrees_after_kills_and_reruns(kind, seed):
    class Drawn(kind):
        def check_result(self, result):
            assert_agrees(result, result)

    Drawn(seed).tell()
