"""However patches rewrite a partly failed fan-out, no item is paid twice, or left out unsaid. The model is scripted."""

import random

import pytest

from planner_agent import Limits, Patch, Plan, Subtask, create_planner_agent
from planner_agent.testing import ScriptedModel

FORMS = ("({id}, {amount})", "[{id}, {amount}]", "('{id}', {amount})")


def line(rng, ids, bank):
    """Its items have one of several forms, and their amounts often agree by chance."""
    form = rng.choice(FORMS)
    items = ", ".join(form.format(id=id, amount=rng.choice([10, 20, 30, id])) for id in ids)
    return f"r = [pay(int(i), n, '{bank}') for i, n in [{items}]]\nend"


@pytest.mark.parametrize("seed", range(30))
def test_each_item_is_paid_at_most_once(run, seed):
    rng, paid = random.Random(seed), []
    ids = list(range(101, rng.randint(103, 106)))
    refused = {(ids[0], "A")} | {(id, bank) for id in ids for bank in "AB" if rng.random() < 0.3}

    def pay(id: int, amount: int, bank: str):
        """Pay."""
        if (id, bank) in refused:
            return "Error: refused"
        paid.append(id)
        return "paid"

    patches = [line(rng, rng.sample(ids, len(ids)), bank) for bank in "BC"]
    model = ScriptedModel(plan=line(rng, ids, "A"), patches=[*patches, "keep(r)\nend"])

    result = run(create_planner_agent(model, [pay], limits=Limits(max_replans=4)), {"goal": "Pay them all"})

    assert len(paid) == len(set(paid))
    assert all(id in paid or str(id) in result["reason"] for id in ids)


@pytest.mark.parametrize("seed", range(10))
def test_a_retry_of_only_the_failed_items_is_never_held(run, seed):
    rng, paid = random.Random(seed), []
    items = [(id, rng.choice([10, 20, 30, 40])) for id in range(rng.randint(2, 6))]
    failing = rng.sample(items, rng.randint(1, len(items) - 1))

    def pay(id: int, amount: int, bank: str):
        """Pay."""
        if bank == "A" and (id, amount) in failing:
            return "Error: refused"
        paid.append((id, amount))
        return "paid"

    again = failing if seed % 2 else [[str(id), amount] for id, amount in failing]
    plan, patch = (
        f"r = [pay(int(i), n, '{bank}') for i, n in {each}]\nend" for bank, each in [("A", items), ("B", again)]
    )

    result = run(create_planner_agent(ScriptedModel(plan=plan, patches=[patch]), [pay]), {"goal": "Pay them all"})

    assert (result["status"], sorted(paid)) == ("done", items)


def test_nor_is_one_that_takes_an_amount_from_another_item(run):
    paid = []

    def pay(id: int, amount: int):
        """Pay."""
        return "Error: too much" if amount > 10 else paid.append(id) or "paid"

    plan = "r = [pay(i, n) for i, n in [(1, 10), (2, 20)]]\nend"
    patch = "r = [pay(i, 10) for i, n in [(2, 20)]]\nend"

    result = run(create_planner_agent(ScriptedModel(plan=plan, patches=[patch]), [pay]), {"goal": "Pay them all"})

    assert (result["status"], paid) == ("done", [1, 2])


def test_nor_a_workers_item_that_takes_anothers_place(run):
    paid = []

    def clerk(job):
        return "Error: unknown" if job.item == 2 else paid.append(job.item) or "paid"

    first, again = (Subtask(id="r", task="Pay", worker="clerk", for_each=items) for items in ([1, 2], [22]))
    agent = create_planner_agent(ScriptedModel(patches=[Patch(add=[again])]), workers={"clerk": clerk})

    assert (run(agent, {"plan": Plan(subtasks=[first])})["status"], paid) == ("done", [1, 22])
