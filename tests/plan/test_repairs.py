"""Which subtasks a repair's lines take the place of, and what they still wait for."""

import pytest

from planner_agent import PlanError
from planner_agent.plan.calls import Signature, Vocabulary
from planner_agent.plan.names import Before
from planner_agent.plan.wire import Reader

VOCABULARY = Vocabulary(
    {
        "get": Signature("get", ["n"], effects=False),
        "put": Signature("put", ["n"]),
        "log": Signature("log", ["n"]),
        "send": Signature("send", ["to", "text"]),
    }
)


def read(text, before=None):
    reader = Reader(VOCABULARY, before=before)
    reader.feed(f"{text}\nend")
    reader.close()
    return reader


def repair(text, lines, **statuses):
    """The plan, and the plan after the repair. Subtasks are done unless `statuses` say otherwise."""
    plan = read(text).plan("Go")
    before = Before(plan, {subtask.id: "done" for subtask in plan.subtasks} | statuses, is_repair=True)
    return plan, plan.apply(read(lines, before).patch)


def test_a_block_that_is_written_again_is_not_added_a_second_time():
    block = "for x in xs:\n put(x)\n log(x)"
    for statuses in ({"put_1": "failed", "log_1": "running"}, {"log_1": "failed"}):
        plan, repaired = repair(f"xs = get(1)\n{block}", block, **statuses)

        assert repaired == plan


def test_a_finished_effect_that_is_copied_out_goes_back_unless_it_is_named():
    with pytest.raises(PlanError, match="put_1 has made this call already"):
        repair("put(1)\nput(2)", "put(1)\nput(3)", put_2="failed")

    _, repaired = repair("put(1)\nput(2)", "again = put(1)\nput(3)", put_2="failed")

    assert {each.id: each.args["n"] for each in repaired.subtasks} == {"put_1": 1, "put_2": 3, "again": 1}


def test_a_loop_that_fills_a_list_replaces_itself_with_or_without_the_empty_list():
    loop = "for x in xs:\n out.append(put(x))"
    for lines in (loop, f"out = []\n{loop}"):
        plan, repaired = repair(f"xs = get(1)\nout = []\n{loop}\nn = len(out)", lines, out__2="failed", n="pending")

        assert repaired == plan


def test_the_version_of_a_name_that_failed_is_the_one_replaced():
    text = "x = get(1)\nx = put(x)\ny = log(x)"

    _, repaired = repair(text, "x = get(2)", x="failed", x__2="pending", y="pending")
    assert (repaired["x"].args, repaired["x__2"].tool) == ({"n": 2}, "put")

    for lines in ("x = put(x)", "x__2 = put(x)"):
        plan, repaired = repair(text, lines, x__2="failed", y="pending")
        assert repaired == plan


def test_a_branch_that_is_written_again_leaves_the_earlier_value():
    _, repaired = repair(
        "c = get(0)\nx = 5\nif c:\n x = put(1)", "if c:\n x = put(2)", x__2="pending", x__2__put="failed"
    )

    assert "x" in repaired["x__2"].needs


def test_an_effect_waits_for_a_check_that_will_be_judged_again():
    _, repaired = repair('n = get(1)\nok = check(n > 0, "some")\np = put(1)', "n = get(2)\np = put(3)", p="failed")

    assert repaired["p"].depends_on == ["ok"]


def test_a_bare_call_that_is_written_again_keeps_its_place():
    _, repaired = repair(
        "n = get(1)\nput(n)\nlog(2)", "n = get(2)\nlog(2)", n="failed", put_1="pending", log_1="pending"
    )

    assert "put_1" in repaired["log_1"].depends_on


@pytest.mark.parametrize(
    ("waiting", "written"),
    [
        ('send("Ann", len(a))', 'send("Bob", len(a) - 1)'),
        ("send(b, len(a))", 'send("Bob", len(a) - 1)'),
        ("put(a)", 'put("It failed")'),
        ("put(a)", "put(b)"),
        ('put("Finished")', "put(a)"),
        ("check(len(a) < 9)", "check(any(a))"),
    ],
)
def test_another_call_of_its_tool_does_not_replace_one_that_waits(waiting, written):
    statuses = dict.fromkeys(["send_1", "put_1", "check_1"], "pending")

    plan, repaired = repair(f"a = get(1)\nb = get(2)\n{waiting}", written, a="failed", **statuses)

    assert (repaired.subtasks[:3], len(repaired.subtasks)) == (plan.subtasks, 4)


def test_a_call_that_is_both_kept_and_corrected_goes_back():
    with pytest.raises(PlanError, match="keeps put_1 and also writes it again"):
        repair("a = get(1)\nput(f'got {a}')", "put(f'got {len(a)}')\nkeep(put_1)", a="failed", put_1="pending")


def test_a_helper_that_an_earlier_repair_dropped_can_come_back():
    _, repaired = repair("p = put(1)", "p = put(get(1))", p="failed", p__get="done")

    assert repaired["p"].needs == ["p__get"]


def test_what_waits_for_a_dropped_line_goes_with_it_wherever_it_stands():
    _, repaired = repair(
        "c = log(b)\nb = put(a)\na = get(1)\nd = get(2)", "drop(a)", a="failed", b="skipped", c="skipped"
    )

    assert [each.id for each in repaired.subtasks] == ["d"]


@pytest.mark.parametrize(("status", "left"), [("pending", []), ("running", ["b__put"]), ("done", ["b__put"])])
def test_a_line_that_goes_with_a_dropped_one_takes_the_calls_in_it_that_have_not_begun(status, left):
    _, repaired = repair("a = get(1)\nb = log([a, put(2)])", "drop(a)", a="failed", b="pending", b__put=status)

    assert [each.id for each in repaired.subtasks] == left


def test_to_drop_one_call_of_a_line_leaves_its_other_calls():
    _, repaired = repair("b = [get(1), put(2)]", "drop(b__get)", b__get="failed", b="pending", b__put="pending")

    assert [each.id for each in repaired.subtasks] == ["b__put"]
