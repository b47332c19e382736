"""A call that is asked for is made, and an old outcome never stands for a call whose world has changed."""

import pytest
from langgraph.checkpoint.memory import InMemorySaver

from planner_agent import Contradiction, Patch, create_planner_agent, exclusive, read_only
from tests.effects.shop import (
    GOAL,
    ROUTES,
    each_attempt,
    ledger,
    mentions,
    scripted,
)
from tests.support.plans import call, statuses

SHIP = 'w = write(text="bad")\nd = deploy().after(w)\nc = audit().after(d)'
FIX = 'w = write(text="good")'


@pytest.mark.parametrize("way", ROUTES[1:])
def test_a_worker_may_make_one_call_three_times(run, shop, way):
    result = run(shop.paying(way, times=3), GOAL)
    assert (result["status"], shop.paid) == ("done", [5, 5, 5])


@pytest.mark.parametrize("mark", [lambda tool: tool, exclusive, read_only], ids=["plain", "exclusive", "read_only"])
def test_a_worker_that_polls_sees_each_new_reply(run, mark):
    states = ["queued", "running", "running", "finished"]
    left = list(states)

    def poll() -> str:
        return left.pop(0)

    model = scripted('a = task("Wait for the job")', subtasks={"a": [*[("poll", {})] * 4, "Finished."]})
    result = run(create_planner_agent(model, [mark(poll)]), GOAL)
    assert [step.observation for step in result["results"]["a"].evidence] == states


def test_identical_calls_in_one_step_are_all_made(run, shop):
    result = run(shop.agent('p = task("Pay")', subtasks={"p": [[("pay", {"amount": 5})] * 3, "Paid."]}), GOAL)
    assert (shop.paid, ledger(result)) == ([5, 5, 5], [("pay", "ok")] * 3)


def test_identical_lines_and_identical_items_are_all_made(run, shop):
    result = run(shop.agent("a = pay(amount=5)\nb = pay(amount=5)\nc = pay(amount=item).each([5, 5])"), GOAL)
    assert shop.paid == [5] * 4
    assert len({effect.id for effect in result["effects"]}) == 4


@pytest.mark.parametrize("way", ROUTES)
def test_nothing_is_reused_across_turns(run, shop, thread, way):
    agent = shop.paying(way, checkpointer=InMemorySaver())
    results = [run(agent, GOAL, thread) for _ in range(2)]
    assert shop.paid == [5, 5]
    assert [(result["status"], len(result["effects"])) for result in results] == [("done", 1)] * 2


@pytest.mark.parametrize("build", ["agent", "wired_by_hand"])
@pytest.mark.parametrize(("word", "deployed"), [("redo", ["bad", "good"]), ("keep", ["bad"])])
def test_a_patch_that_leaves_an_outdated_effect_undecided_is_sent_back(run, shop, build, word, deployed):
    shop.object_once()
    result = run(getattr(shop, build)(SHIP, FIX, f"{FIX}\n{word}(d)"), GOAL)
    assert (result["status"], shop.deployed, len(result["revisions"])) == ("done", deployed, 1)
    assert "redo(d)" in shop.prompts("replanner")[1]


def test_a_function_replanner_is_asked_about_a_held_call(run, shop):
    shop.object_once()
    patches, problems = [Patch(add=[call("w", "write", text="good")]), Patch(redo=["d"])], []

    def replanner(state):
        problems.extend(problem.subtask for problem in state["contradictions"])
        return patches.pop(0)

    result = run(shop.agent(SHIP, replanner=replanner), GOAL)
    assert (result["status"], shop.deployed, problems) == ("done", ["bad", "good"], ["c", "d"])


@pytest.mark.parametrize("way", [way for way in ROUTES if way != "as_tool"])
def test_an_outdated_effect_that_nobody_decides_on_is_not_reported_as_made(run, rerun, shop, way):
    agent = shop.paying(way, 'w = write(text="bad")\nm = echo(value=1).after(w)\np = PAY.after(m)')
    result = rerun(agent, run(agent, GOAL), Patch(add=[call("w", "write", text="good")]))
    assert (result["status"], shop.file, shop.paid) == ("partial", "good", [5])
    assert statuses(result)["p"] != "done"


@pytest.mark.parametrize("way", ROUTES)
def test_redo_makes_the_call_again(run, shop, way):
    shop.object_once()
    result = run(shop.paying(way, "p = PAY\nc = audit().after(p)", "redo(p)"), GOAL)
    assert (result["status"], shop.paid) == ("done", [5, 5])
    assert [effect.superseded for effect in result["effects"]] == [True, False]


@pytest.mark.parametrize("way", ROUTES)
def test_rerun_repeats_what_it_is_told_to(run, rerun, shop, way):
    agent = shop.paying(way)
    result = rerun(agent, run(agent, GOAL), repeat=["p"])
    assert (result["status"], shop.paid, len(result["effects"])) == ("done", [5, 5], 2)


def test_redo_is_used_up_by_the_attempt_that_follows_it(run, shop):
    shop.object_once()
    shop.object_once()
    text = "q = echo(value=5)\np = pay(amount=q)\nc = audit().after(p)"
    result = run(shop.agent(text, "redo(p)", 'q = echo(value=5, source="other")'), GOAL)
    assert (result["status"], shop.paid) == ("done", [5, 5])


def test_keep_does_not_cover_a_later_change(run, shop):
    shop.object_once()
    shop.object_once()
    best = 'w = write(text="best")'
    result = run(shop.agent(SHIP, f"{FIX}\nkeep(d)\nredo(c)", best, f"{best}\nredo(d)"), GOAL)
    assert (result["status"], shop.deployed) == ("done", ["bad", "best"])


def test_one_earlier_call_stands_for_only_one_item(run, shop):
    shop.object_once()
    text = "q = echo(value=[5, 5])\np = pay(amount=item).each(q)\nc = audit().after(p)"
    result = run(shop.agent(text, "q = echo(value=[5, 7, 5, 5])"), GOAL)
    assert (result["status"], sorted(shop.paid)) == ("done", [5, 5, 5, 7])
    assert sorted(result["results"]["p"].output) == [f"receipt {n}" for n in (1, 2, 3, 4)]


def test_one_earlier_call_stands_for_only_one_of_a_workers_calls(run, shop):
    shop.object_once()
    pay = ("pay", {"amount": 5})

    def second(messages):
        return pay if mentions(messages, "twice") else "Paid."

    text = 'p = task("Pay once")\nc = audit().after(p)'
    result = run(shop.agent(text, 'p = task("Pay twice")', subtasks={"p": each_attempt(pay, second, "Paid.")}), GOAL)
    assert shop.paid == [5, 5]
    assert [step.reused for step in result["results"]["p"].evidence] == [True, False]


def test_a_worker_that_writes_anew_is_not_given_its_old_deploy(run, shop):
    shop.object_once()

    def write(messages):
        return "write", {"text": "good" if mentions(messages, "properly") else "bad"}

    text, script = 'a = task("Ship")\nc = audit().after(a)', {"a": each_attempt(write, ("deploy", {}), "Shipped.")}
    result = run(shop.agent(text, 'a = task("Ship properly")', "redo(a)", subtasks=script), GOAL)
    assert (result["status"], shop.deployed) == ("done", ["bad", "good"])


def test_on_is_not_reused_when_off_came_after_it(run, shop):
    shop.object_once()

    def second(messages):
        return "On." if mentions(messages, "Leave") else ("write", {"text": "off"})

    text, script = (
        'a = task("Blink")\nc = audit().after(a)',
        {"a": each_attempt(("write", {"text": "on"}), second, "Off.")},
    )
    result = run(shop.agent(text, 'a = task("Leave it on")', "redo(a)", subtasks=script), GOAL)
    assert (result["status"], shop.file) == ("done", "on")


@pytest.mark.parametrize("way", ["seeded", "function", "create_agent"])
def test_a_step_that_gave_an_error_is_retried_by_writing_it_again(run, shop, way):
    shop.before_paying = [ValueError("declined")]
    agent = shop.paying(way, "p = PAY", "p = PAY")
    shop.model.subtasks["p"] = "FAILED: declined"
    result = run(agent, GOAL)
    assert (result["status"], shop.paid) == ("done", [5])


def test_a_contradicted_call_that_is_written_again_is_made_again(run, shop):
    shop.after_paying = [Contradiction("not cleared yet")]
    result = run(shop.agent("p = pay(amount=5)", "p = pay(amount=5)"), GOAL)
    assert (result["status"], ledger(result)) == ("done", [("pay", "contradiction"), ("pay", "ok")])


def test_a_held_call_stays_held_in_the_next_rerun(run, rerun, shop):
    agent = shop.agent('w = write(text="bad")\nd = deploy().after(w)')
    first = run(agent, GOAL)
    held = rerun(agent, first, Patch(add=[call("w", "write", text="good")]))
    again = rerun(agent, held)
    assert (again["status"], shop.deployed) == ("partial", ["bad"])


def test_a_rewritten_fan_out_makes_the_new_calls_of_its_failed_item(run, shop):
    def write(messages):
        return "write", {"text": "good" if mentions(messages, "properly") else "bad"}

    def end(messages):
        return "Written." if mentions(messages, "properly") else "FAILED: it does not parse"

    lines = 'a = task("Write").each([1, 2])', 'a = task("Write properly").each([1, 2])'
    result = run(shop.agent(*lines, subtasks={"a[0]": "Nothing to do.", "a[1]": each_attempt(write, end)}), GOAL)
    assert (result["status"], shop.file) == ("done", "good")


def test_a_line_that_is_changed_back_is_not_taken_as_done(run, shop):
    shop.object_once()
    shop.object_once()
    lines = 'w = write(text="a")\nc = audit().after(w)', 'w = write(text="b")', 'w = write(text="a")', "redo(w)"
    result = run(shop.agent(*lines), GOAL)
    assert (result["status"], shop.file) == ("done", "a")


def test_a_fan_out_over_the_same_items_is_outdated_by_an_effect_under_its_list(run, shop):
    shop.object_once()
    text = 'w = write(text="bad")\nl = echo(value=["x"]).after(w)\nm = mail(text=item).each(l)\nc = audit().after(m)'
    agent = shop.agent(
        text, replanner=lambda state: None if state["revisions"] else Patch(add=[call("w", "write", text="good")])
    )
    result = run(agent, GOAL)
    assert (result["status"], result["results"]["m"].status == "done", shop.mailed) == ("partial", False, ["x"])


def test_a_dropped_workers_call_does_not_stand_in_once_it_was_undone(run, shop):
    script = {"t": [("write", {"text": "a"}), ("write", {"text": "b"}), "FAILED: lost"]}
    result = run(shop.agent('t = task("Write")', 'drop(t)\nw = write(text="a")', "redo(w)", subtasks=script), GOAL)
    assert (result["status"], shop.file) == ("done", "a")
