"""Plan, run, look: further rounds, the one conversation, and results from earlier turns. The model is scripted."""

import threading
from itertools import pairwise

import pytest
from langchain_core.messages import RemoveMessage
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.types import Command

from planner_agent import Limits, Plan, PlanError, Ref, Role, Subtask, create_planner_agent, read_only
from planner_agent.testing import ScriptedModel
from tests.effects.shop import asked, edit
from tests.language.office import FETCH, GOAL, ORDERS, PATIENCE, outputs
from tests.support.loopback import Loopback, Say
from tests.support.plans import APPROVE


def test_the_planner_sees_results_and_goes_on_without_using_a_replan(run, office):
    looks = ["o = get_order(o.id + 1)\nend", "m = mail(o.total)\nend", "answer: Mailed."]

    result = run(office.agent("o = get_order(1)", answer=looks, limits=Limits(max_replans=0)), GOAL)

    assert (result["status"], result["answer"], office.mails) == ("done", "Mailed.", [20])
    assert outputs(result) == {"o": ORDERS[1], "o__2": ORDERS[2], "m": "sent"}
    assert [revision.problems for revision in result["revisions"]] == [[], []]


def test_every_request_begins_with_the_one_before_it(run, office, thread):
    office.replies["refund", 1] = {"error": "frozen"}
    options = {"interrupt_on": {"mail": True}, "checkpointer": InMemorySaver()}
    looks = ["r = refund(1)\nend", "m = mail(r)\nend", "Done."]
    agent = office.agent(
        ["o = nothing(", "o = get_order(1)"], answer=looks, patches=["r = refund(1, 2, 'B')"], **options
    )
    run(agent, GOAL, thread)
    run(agent, APPROVE, thread)

    assert office.roles == ["planner", "planner", "responder", "replanner", "responder", "responder"]
    for before, after in pairwise([each.text for each in call.messages] for call in office.model.calls):
        assert after[: len(before)] == before
    assert office.model.calls[-1].prompt.count('"total": 10') == 1


def test_a_rounds_read_starts_while_it_is_written_and_its_effect_does_not(run, office):
    fetched, seen = threading.Event(), []
    office.replies["get_order", 2] = fetched.set
    lines = Say(
        ["m = mail(1)\no = get_order(2)\ne", lambda: seen.append((fetched.wait(PATIENCE), len(office.mails))), "nd"]
    )
    with Loopback(planner="e = echo(1)\nend", responder=[lines, "Done."]) as server:
        result = run(create_planner_agent(server.model(), office.tools), GOAL)

    assert (result["answer"], seen, office.fetched, office.mails) == ("Done.", [(True, 0)], [2], [1])


def test_a_round_that_never_becomes_valid_makes_no_effect(run, office):
    result = run(office.agent("e = echo(1)", answer="m = mail(1)\nb = mail(\nend", limits=Limits(max_rounds=2)), GOAL)

    assert (result["status"], office.mails, len(office.roles)) == ("partial", [], 7)


def test_rounds_are_bounded(run, office):
    def look(messages):
        return "answer: Enough." if "Answer now" in messages[-1].text else "e = echo(e + 1)\nend"

    result = run(office.agent("e = echo(0)", answer=look, limits=Limits(max_rounds=2)), GOAL)

    assert (result["status"], list(outputs(result).values())) == ("partial", [0, 1, 2])
    assert "max_rounds=2" in result["reason"]


def test_each_round_is_reviewed(run, office, thread):
    agent = office.agent(
        "e = echo(1)", answer=["m = mail(e)\nend", "Done."], review_plan=True, checkpointer=InMemorySaver()
    )
    run(agent, GOAL, thread)

    assert ([name for name, _ in asked(run(agent, APPROVE, thread))], office.mails) == (["revision"], [])
    assert (run(agent, APPROVE, thread)["answer"], office.mails) == ("Done.", [1])


@pytest.mark.parametrize(
    "answer",
    [
        "x = 5",
        "answer: Run this:\n```\nmail('hi')\n```",
        "Total = 30\nThat is all.",
        "Report\nAll is well.",
        "f(2) is 4",
        "[1, 2]",
        "if so: yes",
    ],
)
def test_an_answer_that_looks_like_code_is_not_run(run, office, answer):
    assert (run(office.agent("e = echo(1)", answer=answer), GOAL)["answer"], office.mails) == (
        answer.removeprefix("answer: "),
        [],
    )


@pytest.mark.parametrize(
    "lines", ["I will mail it.\n```\nm = mail(e)\n```", "I will mail it.\nm = mail(e)\nend  # go on"]
)
def test_lines_among_prose_are_run_or_sent_back_and_never_the_answer(run, office, lines):
    def look(messages):
        return "Mailed." if office.mails else "m = mail(e)\nend" if "cannot be used" in messages[-1].text else lines

    assert (run(office.agent("e = echo(1)", answer=look), GOAL)["answer"], office.mails) == ("Mailed.", [1])


def test_an_answer_after_lines_that_could_not_be_run_is_not_done(run, office):
    result = run(office.agent("e = echo(1)", answer=["m = mail(\nend", "answer: I mailed it."]), GOAL)

    assert (result["status"], "were to call mail, could not be run" in result["answer"]) == ("partial", True)


def test_time_may_run_out_while_a_round_is_written(run, office):
    lines = Say(["o = get_order(2)\nm = mail(1)\ne"], then="silence")
    with Loopback(planner="e = echo(1)\nend", responder=[lines, "Too late."]) as server:
        result = run(create_planner_agent(server.model(), office.tools, limits=Limits(run_timeout=3)), GOAL)

    assert (result["status"], "run_timeout" in result["reason"], office.mails) == ("partial", True, [])


@pytest.mark.parametrize("patch", ["drop(e)", "drop(e)\nanswer: I could not."])
def test_a_replan_that_gives_everything_up_ends_and_is_not_done(run, office, patch):
    assert run(office.agent("e = echo('Error')", patches=[patch]), GOAL)["status"] == "failed"


def test_a_fork_of_a_rounds_review_does_not_act_twice(run, office, thread):
    looks = ["m = mail(5)\nend", "Done."]
    agent = office.agent("e = echo(1)", answer=looks, review_plan=True, checkpointer=InMemorySaver())
    run(agent, GOAL, thread)
    ((_, patch),) = asked(run(agent, APPROVE, thread))
    pause = agent.get_state(thread).config
    patch["add"][0]["args"]["text"] = 9
    run(agent, edit("revision", **patch), thread)

    run(agent, APPROVE, pause)

    assert office.mails == [9]


def test_after_report_the_answer_has_a_short_prompt_and_a_gap_leads_to_a_look(run, office):
    result = run(
        office.agent("e = echo(1)\nreport", answer=["GAP: the order", "o = get_order(1)\nreport", "Ten."]), GOAL
    )

    assert (result["answer"], ["refund(" in call.prompt for call in office.model.calls]) == (
        "Ten.",
        [True, False, True, True],
    )
    assert "the order" in office.model.calls[2].messages[-1].text


def test_the_replanner_may_answer_and_the_run_still_says_what_failed(run, office):
    result = run(office.agent(f"{FETCH}\nr = echo('Error: closed')", patches=["answer: It is closed."]), GOAL)

    assert (result["status"], "Error: closed" in result["answer"]) == ("partial", True)


def test_many_rows_reach_a_prompt_only_as_a_preview(run, office):
    @read_only
    def load():
        """Rows."""
        return [{"n": n, "name": f"row {n}"} for n in range(20_000)]

    for ending in ("\nreport", ""):
        result = run(office.agent(f"rows = load()\nt = sum(r.n for r in rows if r.n % 2){ending}", tools=[load]), GOAL)

        assert (result["status"], outputs(result)["t"]) == ("done", 10_000**2)
        assert "20,000 in all" in office.model.calls[-1].prompt and "row 100" not in office.model.calls[-1].prompt


def test_a_worker_may_end_with_its_calls(run, office):
    result = run(office.agent("t = task('Mail')", subtasks={"t": [("LAST CALLS", "mail", {"text": "x"})]}), GOAL)

    assert (outputs(result), office.roles) == ({"t": "sent"}, ["planner", "worker", "responder"])


# With no valid plan.


def test_the_goal_runs_as_one_task(run, office):
    result = run(office.agent("m = mail(", subtasks={"goal": [("mail", {"text": "x"}), "Mailed."]}), GOAL)

    assert (result["status"], result["answer"], office.mails) == ("done", "Mailed.", ["x"])
    assert "ran as one task" in result["reason"]


def test_its_worker_has_the_planners_orders(run, office):
    agent = office.agent("m = mail(", planner=Role(instructions="Never mail Bob."))

    run(agent, {"messages": [("system", "Mail only once."), ("user", "Mail Ann")]})

    assert all(words in office.model.calls[3].prompt for words in ("Never mail Bob.", "Mail only once."))


@pytest.mark.parametrize("claim", ["answer: I mailed it.", 'answer = "I mailed it."'])
def test_no_answer_claims_work_that_never_ran(run, office, claim):
    result = run(office.agent(["m = mail(", claim], subtasks={"goal": ["I mailed it."]}), GOAL)

    assert result["status"] == "partial"
    assert "These tools were never called: mail." in result["answer"]


INVALID = ["I will refund the order.", "r = refnd(1)", 'r = task("Refund the order", nope)']


@pytest.mark.parametrize("plan", INVALID)
def test_nor_where_the_invalid_plans_only_hint_at_the_tool(run, office, plan):
    result = run(office.agent(plan, subtasks={"goal": "I refunded it."}), GOAL)

    assert (result["status"], "never called: refund." in result["answer"]) == ("partial", True)


def test_any_effect_will_do_for_a_hint(run, office):
    agent = office.agent("I will refund it, or mail them.", subtasks={"goal": [("mail", {"text": "x"}), "Mailed."]})

    assert run(agent, GOAL)["status"] == "done"


@pytest.mark.parametrize("plan", INVALID[1:])
def test_nor_does_an_answer_that_follows_such_lines(run, office, plan):
    first = run(office.agent([plan, "answer: I refunded it."], subtasks={"goal": "I refunded it."}), GOAL)
    later = run(office.agent("e = echo(1)", answer=[f"{plan}\nend", "answer: I refunded it."]), GOAL)

    assert (first["status"], later["status"]) == ("partial", "partial")


@pytest.mark.parametrize("is_first", [True, False])
def test_a_correction_that_loses_the_effect_and_keeps_the_template_goes_back(run, office, is_first):
    tries = ["r = refund(1\nend", 'e = echo(2)\nanswer = "Refunded."', 'r = refund(1)\nanswer = "Refunded."']
    agent = office.agent(tries) if is_first else office.agent("x = echo(1)", answer=tries)

    assert (run(agent, GOAL)["answer"], office.refunded) == ("Refunded.", [1])


def test_it_goes_back_also_if_it_keeps_another_call_with_effects(run, office):
    tries = [f'm = mail(1)\n{line}answer = "Refunded."' for line in ("r = refund_order(1)\n", "", "r = refund(1)\n")]

    assert (run(office.agent(tries), GOAL)["answer"], office.refunded, office.mails) == ("Refunded.", [1], [1])


@pytest.mark.parametrize(("first", "fault"), [("r = refund(1)", "m = mial(2)"), ("r = mail(1)", "m = mail(nope)")])
def test_or_if_it_has_only_the_line_that_was_wrong(run, office, first, fault):
    tries = [f'{lines}\nanswer = "Both."' for lines in (f"{first}\n{fault}", "m = mail(2)", f"{first}\nm = mail(2)")]

    assert (run(office.agent(tries), GOAL)["answer"], len([*office.refunded, *office.mails])) == ("Both.", 2)


@pytest.mark.parametrize(
    "first", ["r = refund(1)\nwhile not r:\n  r = refund(1)", "try:\n  refund(1)\nexcept:\n  refund(1)  # or refund(2)"]
)
def test_a_correction_may_write_a_call_only_once_that_stood_there_twice(run, office, first):
    result = run(office.agent([f'{lines}\nanswer = "Paid."' for lines in (first, "r = refund(1)")]), GOAL)

    assert (result["answer"], office.refunded, office.roles) == ("Paid.", [1], ["planner", "planner"])


def test_so_does_a_corrected_patch(run, office):
    office.replies["refund", 1] = "Error: try bank B"
    patches = [f'{line}\nanswer = "Refunded."' for line in ("r = refund(1", "drop(r)", "r = refund(1, bank='B')")]

    assert (run(office.agent("r = refund(1)", patches=patches), GOAL)["answer"], office.refunded) == ("Refunded.", [1])


def test_a_correction_is_not_asked_to_repeat_an_effect_that_was_made(run, office):
    agent = office.agent("r = refund(1)", answer=["r = refund(1\nend", 'e = echo(2)\nanswer = "Refunded."'])

    assert (run(agent, GOAL)["answer"], office.refunded) == ("Refunded.", [1])


@pytest.mark.parametrize("end", ['answer = f"Paid: {refund(1)}"', 'answer = "Paid."\nrefund(1)  # the answer'])
def test_an_answer_cannot_claim_a_call_that_stood_in_or_below_the_template(run, office, end):
    result = run(office.agent(f"e = echo(1)\n{end}", answer="answer: I paid it."), GOAL)

    assert (result["status"], "were to call refund" in result["answer"], office.refunded) == ("partial", True, [])


def test_a_tools_verb_in_a_string_is_no_call_of_it(run, office):
    tries = [f'e = {tool}(1)\nanswer = f"Ask for a refund of {{e}}."' for tool in ("ecoh", "echo")]

    assert (run(office.agent(tries), GOAL)["answer"], len(office.roles)) == ("Ask for a refund of 1.", 2)


def test_an_answer_that_quotes_code_is_taken_once_it_is_marked(run, office):
    text = 'You can refund like this:\n```python\nx = {"a": [1.50]}\nprint(x)\n```\nThat is my answer.'
    result = run(office.agent([text, f"answer: {text}"]), GOAL)

    assert (result["status"], result["answer"], office.roles) == ("done", text, ["planner", "planner"])


@pytest.mark.parametrize("invalid", ["Paris, I think.", 'c = search("France")', 'c = task("Name it", nope)', "ecoh(1)"])
@pytest.mark.parametrize("then", [[], ["answer: Paris."], ['c = echo("Paris")\nanswer = f"{c}."']])
def test_a_harmless_question_is_done_after_an_invalid_plan(run, office, invalid, then):
    result = run(office.agent([invalid, *then], subtasks={"goal": "Paris."}), GOAL)

    assert (result["status"], result["answer"]) == ("done", "Paris.")


@pytest.mark.parametrize("plan", ['answer = "It is done."', "It is done."])
def test_the_reason_says_so_if_nothing_was_called(run, office, plan):
    assert run(office.agent(plan), GOAL)["reason"].startswith("No tool was called.")


def test_a_call_that_failed_is_not_said_never_to_have_been_made(run, office):
    office.replies["refund", 1] = "Error: frozen"
    result = run(office.agent("r = refund(", subtasks={"goal": [("refund", {"id": 1}), "Refunded."]}), GOAL)

    assert result["status"] == "partial"
    assert result["reason"].startswith("These tools were called, but with no known success: refund.")


# Later turns.


@pytest.fixture
def turns(run, office, thread):
    """Runs a turn for each plan, on one thread."""
    saver = InMemorySaver()

    def turn(plan, **input):
        return run(office.agent(plan, checkpointer=saver), {**GOAL, **input}, thread)

    turn.saver = saver
    return turn


def test_a_result_is_used_by_name_turns_later_and_not_fetched_again(turns, office):
    turns(FETCH)
    turns("answer: Hello.")

    result = turns("m = mail(orders)\nanswer = f'Mailed {len(orders)}.'")

    assert (result["answer"], office.mails, len(office.fetched)) == ("Mailed 5.", [list(ORDERS.values())], 5)
    assert 'orders = [get_order(id=i) for each item] -> [{"id": 1' in office.model.calls[0].prompt


def test_an_earlier_name_that_is_used_and_then_assigned_is_asked_about(turns, office):
    turns("n = echo(1)")
    turns(["m = mail(n)\nn = echo(2)", "m = mail(n)\nk = echo(2)"])

    assert ("n is used above its line" in office.model.calls[1].prompt, office.mails) == (True, [1])


def test_a_later_turn_is_told_the_items_that_the_plan_wrote(turns, office):
    turns("os = [get_order(i) for i in [4, 2]]")
    turns("answer: Hello.")

    assert "os = [get_order(id=i) for each of [4, 2]] -> " in office.model.calls[0].prompt


def test_a_later_turn_is_told_of_failed_items(turns, office):
    office.replies["get_order", 5] = "Error: gone"
    turns(FETCH)
    turns("answer: Hello.")

    assert "# 1 of 5 items failed, and are None" in office.model.calls[0].prompt


def test_and_of_a_call_that_a_person_answered(run, office, thread):
    options = {"interrupt_on": {"mail": True}, "checkpointer": InMemorySaver()}
    run(office.agent("m = mail(1)", **options), GOAL, thread)
    run(
        office.agent("m = mail(1)", **options),
        Command(resume={"decisions": [{"type": "respond", "message": "ok"}]}),
        thread,
    )
    run(office.agent("answer: No.", **options), GOAL, thread)

    assert "m = mail(text=1) -> ok  # a person answered in place" in office.model.calls[0].prompt


@pytest.mark.parametrize("last", ['t = ask("Which is larger?", n, n_1)', "t = [n, n_1]\nreport"])
def test_a_model_that_reads_earlier_results_is_told_their_calls(turns, office, last):
    turns("n = get_order(1).label('The first order')\nreport")
    turns("n = get_order(2)\nreport")
    turns(last)

    assert all(call in office.model.calls[1].prompt for call in ("n_1 = get_order(id=1)", "n = get_order(id=2)"))


@pytest.mark.parametrize(("plan", "mailed"), [("m = mail(n)\nn = echo(2)", 2), ("n = echo(n + 10)\nm = mail(n)", 11)])
def test_this_plans_own_name_comes_first(turns, office, plan, mailed):
    turns("n = echo(1)")
    turns(plan)

    assert office.mails == [mailed]


@pytest.mark.parametrize(
    ("change", "mailed"),
    [
        ("if n > 5:\n  n = echo(2)", 1),
        ("if echo(0):\n  n = 2\nelse:\n  n = n", 1),
        ("t = 0\nfor i in [1, 2]:\n  if i > 1:\n    n = echo(i)\n    t += n\nn = t", 2),
        ("n += 5", 6),
        ("if 1 > 9:\n  n = 0\nelse:\n  n = n + 1", 2),
        ("for i in [1, 2]:\n  if i > 9:\n    n = 0\n  else:\n    n += 1", 3),
        ("for i in [3]:\n  n += echo(i)", 4),
    ],
)
def test_a_block_starts_from_the_value_of_an_earlier_turn(turns, office, change, mailed):
    turns("n = echo(1)")
    turns(f"{change}\nm = mail(n)")

    assert office.mails == [mailed]


@pytest.mark.parametrize(
    "block", ["if echo(0):\n  n = echo(2)", "if echo(0):\n  n = 2", "for i in echo([0]):\n  if i:\n    n = 2"]
)
def test_a_name_that_a_branch_may_leave_from_an_earlier_turn_goes_back(turns, office, block):
    turns("n = echo(1)")
    turns([f"{block}\nm = mail(n)", "e = echo(1)"])

    assert ("an earlier turn has a n too" in office.model.calls[1].prompt, office.mails) == (True, [])


def test_a_name_that_two_turns_have_used_stays_apart(turns, office):
    turns("n = echo(1)")
    turns("n = echo(2)")
    turns("m = mail([n_1, n])")

    assert ("n_1 = echo(value=1)" in office.model.calls[0].prompt, office.mails) == (True, [[1, 2]])


def test_a_plan_that_recalls_finds_nothing_on_another_thread(turns, run, office):
    other = {"configurable": {"thread_id": "other"}}
    turns("n = echo(1)")
    plan = turns("m = mail(n)")["plan"]
    agent = office.agent("n = echo(2)", checkpointer=turns.saver)
    run(agent, GOAL, other)

    assert (run(agent, {"plan": plan}, other)["status"], office.mails) == ("failed", [1])


def test_results_expire_with_their_messages_and_inputs_with_their_turn(turns, office):
    first = turns("n = echo(secret)", inputs={"secret": 1})
    turns(["m = mail(secret)", "e = echo(1)"])
    assert "unknown subtask or input 'secret'" in office.model.calls[1].prompt

    turns(["m = mail(n)", "e = echo(1)"], messages=[RemoveMessage(each.id) for each in first["messages"]])
    assert ("unknown subtask or input 'n'" in office.model.calls[1].prompt, office.mails) == (True, [])


def test_a_given_plan_never_binds_to_an_earlier_result(turns, run, office, thread):
    turns("n = echo(1)")
    plan = Plan(subtasks=[Subtask(id="m", task="Mail", tool="mail", args={"text": Ref("n")})])

    with pytest.raises(PlanError, match="'n'"):
        run(create_planner_agent(None, office.tools, checkpointer=turns.saver), {"plan": plan}, thread)


@pytest.mark.parametrize("ending", ["end", "report"])
def test_a_passage_that_several_results_hold_is_read_once(run, office, ending):
    north, south = (f"The lighthouse of the island stands on its {side} shore. " * 4 for side in ("north", "south"))
    both = f"{north}\n{south}"
    plan = f"a = echo({both!r})\nb = [echo(x) for x in {[south, 'Short.', 'Short.']!r}]\n{ending}"
    agent = create_planner_agent(model := ScriptedModel(plan=plan, answer="South."), office.tools)

    assert run(agent, GOAL)["results"]["b"].output[0] == south
    shown = model.calls[-1].prompt.rpartition("<result a")[2].partition(">")[2]
    assert (shown.count(north), shown.count(south), shown.count("-> Short.")) == (1, 1, 2)
    assert "-> The lighthouse of the island stands on its s… [as above]" in shown


def test_a_last_line_named_answer_needs_no_end(run, office):
    model = ScriptedModel(plan='a = echo(1)\nanswer = ask("Say it", a)', subtasks={"answer": ["One."]}, answer="One.")

    assert run(create_planner_agent(model, office.tools), GOAL)["answer"] == "One."
    assert [call.role for call in model.calls].count("planner") == 1


def test_an_agent_that_only_reads_is_taught_nothing_about_effects(run, office):
    def prompt(tools):
        run(create_planner_agent(model := ScriptedModel(plan="answer: Hello."), tools), GOAL)
        return model.calls[0].prompt

    assert ("effect" in prompt(office.tools), "effect" in prompt(office.tools[:4])) == (True, False)


@pytest.mark.parametrize(
    ("reply", "said"),
    [({"error": "Not found"}, "Not found"), ({"error": "Shut", "until": 9}, '{"error": "Shut", "until": 9}')],
)
def test_an_unfinished_answer_names_tools_where_the_reason_names_subtasks(run, office, reply, said):
    office.replies["get_order", 1] = reply

    result = run(office.agent("e = echo(1)\no = get_order(1)\nm = mail(o)", answer="Sorry."), GOAL)

    assert result["answer"] == f"Sorry.\n\nNot finished. get_order failed: {said}\nNot done: mail."
    assert result["reason"].startswith("Subtask 'o' failed") and "Not done: m." in result["reason"]


def test_but_not_where_several_lines_call_the_tool(run, office):
    office.replies["get_order", 2] = "Error: gone"

    result = run(office.agent("ann = get_order(1)\nbob = get_order(2)", answer="Sorry."), GOAL)

    assert result["answer"] == "Sorry.\n\nNot finished. Subtask 'bob' failed: Error: gone"
