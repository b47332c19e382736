"""A limit is spent only on what it is there to bound."""

import asyncio
import threading
from concurrent.futures import ThreadPoolExecutor

from langgraph.checkpoint.memory import InMemorySaver

from planner_agent import Contradiction, Limits, Patch, Ref, create_planner_agent, exclusive, read_only
from planner_agent.testing import ScriptedModel
from tests.effects.shop import GOAL, PATIENCE
from tests.support.plans import APPROVE, call, plan, statuses, task


def test_the_items_of_one_fan_out_count_as_one_replan(run, shop):
    turns = [threading.Event() for _ in range(4)]
    turns[0].set()
    asked = []

    @read_only
    def look(n: int) -> str:
        assert turns[n].wait(PATIENCE)
        raise Contradiction(f"{n} is gone")

    def replanner(state):
        asked.append([problem.subtask for problem in state["contradictions"]])
        if asked[-1] == ["z"]:
            return Patch(add=[call("z", "echo", value="mended")])
        turns[len(asked)].set()
        return None

    agent = create_planner_agent(None, [look, shop.echo], replanner=replanner, limits=Limits(max_replans=2))
    items = task("f", tool="look", args={"n": Ref("item")}, for_each=[0, 1, 2])
    result = run(agent, plan(items, call("z", "look", n=3)))
    assert asked == [["f[0]"], ["f[1]"], ["f[2]"], ["z"]]
    assert result["results"]["z"].output == "mended"


def test_one_item_that_keeps_failing_still_meets_the_limit(run, shop):
    shop.objections = [Contradiction("no")] * 20
    line = "c = audit().each([1])"
    result = run(shop.agent(line, *[line] * 20, limits=Limits(max_replans=2)), GOAL)
    assert len(shop.prompts("replanner")) == 2
    assert "max_replans=2" in result["reason"]


def test_a_persons_edit_does_not_use_up_a_replan(run, shop, thread):
    shop.object_once()
    options = {"interrupt_on": {"pay": True}, "checkpointer": InMemorySaver(), "limits": Limits(max_replans=1)}
    agent = shop.agent("p = pay(amount=5)", replanner=lambda state: Patch(redo=["c"]), **options)
    paused = run(agent, GOAL, thread)
    agent.update_state(thread, {"plan": paused["plan"].apply(Patch(add=[call("c", "audit", "p")]))})
    run(agent, None, thread)
    result = run(agent, APPROVE, thread)
    assert (statuses(result), shop.paid) == ({"p": "done", "c": "done"}, [5])


def test_a_patch_that_is_sent_back_does_not_use_up_a_replan(run, shop):
    shop.object_once()
    text, fix = 'w = write(text="bad")\nd = deploy().after(w)\nc = audit().after(d)', 'w = write(text="good")'
    result = run(shop.agent(text, fix, f"{fix}\nredo(d)", limits=Limits(max_replans=1)), GOAL)
    assert (result["status"], shop.deployed) == ("done", ["bad", "good"])


def test_max_steps_ends_a_loop_of_identical_effects(run, shop):
    agent = shop.agent('p = task("Pay")', subtasks={"p": [("pay", {"amount": 5})]}, limits=Limits(max_steps=4))
    result = run(agent, GOAL)
    assert 3 <= len(shop.paid) == len(result["effects"]) <= 4
    assert "max_steps=4" in result["reason"]


def test_a_run_that_is_still_planning_does_not_hold_an_exclusive_tool(run, shop):
    has_begun, may_end = threading.Event(), threading.Event()

    class SlowScriptedModel(ScriptedModel):
        def _stream(self, *args, **options):
            for chunk in super()._stream(*args, **options):
                yield chunk
                if "last" in chunk.text:
                    assert may_end.wait(PATIENCE)

        async def _astream(self, *args, **options):
            async for chunk in super()._astream(*args, **options):
                yield chunk
                if "last" in chunk.text:
                    assert await asyncio.to_thread(may_end.wait, PATIENCE)

    @read_only
    def look() -> str:
        has_begun.set()
        return "seen"

    pay = exclusive(shop.pay)
    model = SlowScriptedModel(plan="p = pay(amount=1)\na = look()\nb = task('Come last')\nend")
    with ThreadPoolExecutor() as pool:
        planning = pool.submit(run, create_planner_agent(model, [pay, look]), GOAL)
        assert has_begun.wait(PATIENCE)
        run(create_planner_agent(None, [pay]), plan(call("p", "pay", amount=2)))
        may_end.set()
    assert (planning.result()["status"], shop.paid) == ("done", [2, 1])


def test_a_run_that_waits_for_a_person_does_not_hold_an_exclusive_tool(run, shop, thread):
    shop.pay = exclusive(shop.pay)
    waiting = shop.agent("p = pay(amount=1)", interrupt_on={"pay": True}, checkpointer=InMemorySaver())
    run(waiting, GOAL, thread)
    run(shop.agent("p = pay(amount=2)"), GOAL)
    run(waiting, APPROVE, thread)
    assert shop.paid == [2, 1]


def test_a_reused_call_gives_its_exclusive_tool_back(run, shop):
    shop.object_once()
    shop.pay = exclusive(shop.pay)
    text = "q = echo(value=5)\np = pay(amount=q)\nc = audit().after(p)\nz = pay(amount=6).after(c)"
    result = run(shop.agent(text, 'q = echo(value=5, source="other")\nkeep(z)'), GOAL)
    assert (result["status"], shop.paid) == ("done", [5, 6])
