"""The `answer` line: when it is the answer, and when a model, here scripted, answers in its place."""

import threading
import time

import pytest
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.types import Command
from pydantic import BaseModel

from planner_agent import Limits, Plan, Role, create_planner_agent, read_only, rerun, snapshot
from planner_agent.testing import ScriptedModel
from tests.effects.shop import edit
from tests.effects.world import Killed, Process, World
from tests.language.office import FETCH, GOAL, PATIENCE
from tests.support.loopback import Loopback, Say
from tests.support.plans import APPROVE

PAY = 'r = refund(1, 5)\nanswer = "Refunded."'
BY_MODEL = "From the model."


def test_it_is_the_answer_with_no_further_call_and_values_read_well(run, office):
    plan = 'a = echo(["NVDA", "OMEG"])\nb = echo(0.1)\nanswer = f"{a} rose {b + 0.2}%, or {b:.2f}."'

    assert (run(office.agent(plan), GOAL)["answer"], office.roles) == ("NVDA, OMEG rose 0.3%, or 0.10.", ["planner"])


def test_it_may_be_the_only_line(run, office):
    assert run(office.agent('answer = f"It is {17 * 23}."'), GOAL)["answer"] == "It is 391."


@pytest.mark.parametrize("role", ["planner", "responder", "replanner"])
def test_effects_do_not_wait_for_its_text(run, office, role):
    paid = threading.Event()
    office.replies["refund", 1] = paid.set
    lines = Say(
        [
            'r = refund(1)\nanswer = f"',
            lambda: paid.wait(PATIENCE),
            lambda: office.mails.append(paid.is_set()),
            'Paid."',
        ]
    )
    first = {"planner": lines, "responder": "e = echo(1)\nend", "replanner": 'r = echo("Error")\nend'}[role]
    with Loopback(**{"planner": first, role: lines}) as server:
        result = run(create_planner_agent(server.model(), office.tools), GOAL)

    assert (result["answer"], office.mails, office.refunded) == ("Paid.", [True], [1])


@pytest.mark.parametrize(
    "rest",
    [Say("Paid", then="drop"), Say('Paid {nothing}"'), Say('Paid"\nmail("x")\nend'), Say("Paid", finish="length")],
    ids=["dropped", "unknown name", "a line after it", "cut off"],
)
def test_if_it_goes_wrong_the_running_plan_is_not_written_again(run, office, rest):
    reply = Say(['r = refund(1)\nanswer = f"', rest.text], then=rest.then, finish=rest.finish)
    with Loopback(planner=reply, responder=BY_MODEL) as server:
        result = run(create_planner_agent(server.model(), office.tools), GOAL)

    assert result["answer"].startswith(BY_MODEL)
    assert (office.refunded, office.mails, len(server.asked("planner"))) == ([1], [], 1)


REFUSALS = [
    {"status": "declined"},
    {"ok": False},
    {"refunded": 0},
    {"refund_id": None},
    {"code": 402},
    {"id": 7, "amount": 5, "currency": "EUR", "status": "on hold"},
    {"id": 7, "amount": 5, "currency": "EUR", "approved": False},
    {"id": 7, "data": {"result": "bounced"}},
    '{"status": "declined"}',
    "The card was turned down",
    "Refund not sent",
    "Room A is fully booked",
    "잔액이 부족합니다",
    "결제가 반려되었습니다",
    "결제 미완료",
    {"success": "false"},
    {"returncode": 2},
    {"exit_code": 1, "stdout": "", "stderr": "boom", "cmd": "x"},
    {"id": 7, "amount": 5, "currency": "EUR", "response": "Your card was not charged"},
    {"id": 7, "amount": 5, "currency": "EUR", "bank": "The card was declined today"},
    "Dry run: paid 5",
    "It would have paid 5",
    402,
    {"code": "402"},
]
SUCCESSES = [
    "ok",
    "Refunded 5",
    "환불 완료",
    {"result": "'a.txt' copied to 'b.txt'"},
    {"status": "success"},
    {"id": "R-7"},
    {"id": 7, "amount": 5, "note": None, "fee": 0},
    {"returncode": 0},
    {"success": "true", "declined": "false"},
    {"id": 7, "amount": 5, "status": "paid", "for": "The parcel that was refused at the door"},
    {"id": 7, "amount": 5, "currency": "EUR", "for": "The printer that does not work"},
    "Refunded. It will arrive tomorrow.",
    1207,
]


@pytest.mark.parametrize("reply", REFUSALS + SUCCESSES, ids=str)
def test_it_is_discarded_if_an_effects_reply_could_be_a_refusal(office, reply):
    office.replies["refund", 1] = reply

    assert office.agent(PAY).invoke(GOAL)["answer"] == (BY_MODEL if reply in REFUSALS else "Refunded.")


@pytest.mark.parametrize(
    ("lines", "answer"),
    [
        ('answer = f"It is {r.status}."', "It is queued."),
        ('check(r.status == "queued")\nanswer = "Queued."', "Queued."),
    ],
)
def test_a_reply_that_it_shows_or_a_check_has_judged_is_no_reason_to_discard_it(run, office, lines, answer):
    office.replies["refund", 1] = {"status": "queued"}

    assert run(office.agent(f"r = refund(1)\n{lines}"), GOAL)["answer"] == answer


@pytest.mark.parametrize(
    ("test", "reply", "answer"),
    [
        ("r.paid", {"paid": False}, "Not paid."),
        ('r["paid"]', {"paid": 0}, "Not paid."),
        ("r.id", {"id": 7, "paid": False}, BY_MODEL),
        ("e.paid", {"paid": False}, BY_MODEL),
        ("r.status", {"status": "declined"}, BY_MODEL),
    ],
)
def test_it_may_branch_on_a_flag_that_says_no(run, office, test, reply, answer):
    office.replies["refund", 1] = reply
    plan = f'r = refund(1)\ne = echo({{"paid": 1}})\nanswer = "Paid." if {test} else "Not paid."'

    assert run(office.agent(plan), GOAL)["answer"] == answer


REFUND_ALL = "rs = [refund(i) for i in [1, 2, 3]]"
IS_DECLINED = 'r.status == "declined"'


@pytest.mark.parametrize(
    ("lines", "answer"),
    [
        ('answer = f"I paid {len(rs)}, none declined."', BY_MODEL),
        ('word = "declined"\nanswer = f"I paid {len(rs)}, none {word}."', BY_MODEL),
        ('bad = [r for r in rs if r.status == "failed"]\nanswer = f"Declined: {len(bad)}."', BY_MODEL),
        ('answer = f"{rs[0].status}, and none declined."', BY_MODEL),
        ('check(all(r.status != "error" for r in rs))\nanswer = "Paid."', BY_MODEL),
        ('check(rs[0].status == "ok")\nanswer = "Paid."', BY_MODEL),
        ('check(rs[0].status != "declined")\nanswer = "Paid."', BY_MODEL),
        (f'bad = [r for r in rs if {IS_DECLINED}]\nanswer = f"Declined: {{len(bad)}}."', "Declined: 1."),
        (f'answer = "Not all." if any({IS_DECLINED} for r in rs) else "All."', "Not all."),
        ('answer = " ".join(f"{n}:{r.status}" for n, r in enumerate(rs))', "0:ok 1:declined 2:ok"),
        ('bad = [r.status for r in rs if r.status != "ok"]\nanswer = f"Trouble: {bad}."', "Trouble: declined."),
        ('for r in rs:\n    check(r.status in ("ok", "declined"))\nanswer = "Tried."', "Tried."),
    ],
)
def test_a_refusal_is_dealt_with_only_if_it_makes_a_difference(run, office, lines, answer):
    office.replies = {("refund", n): {"status": "declined" if n == 2 else "ok"} for n in (1, 2, 3)}

    assert run(office.agent(f"{REFUND_ALL}\n{lines}"), GOAL)["answer"] == answer


class Held(BaseModel):
    status: str = "Pending"


@pytest.mark.parametrize(
    ("reply", "lines", "answer"),
    [
        (Held(), 'answer = f"It is {r.status}."', "It is Pending."),
        ('{"status": "Pending"}', 'answer = f"It is {r.status}."', "It is Pending."),
        ("Queued as 7", 'answer = f"Bank: {r}"', "Bank: Queued as 7"),
        ("Queued as 7", 'check(r.startswith("Queued"))\nanswer = "Queued."', "Queued."),
        ("Not sent: full", 'answer = "Sent." if "sent" in r else "It failed."', BY_MODEL),
        ("Not sent: full", 'check("sent" in r)\nanswer = "Sent."', BY_MODEL),
        ({"status": "unsuccessful"}, 'answer = "Paid." if "success" in r.status else "It failed."', BY_MODEL),
        ("Turned down 7", 'answer = f"Paid as {r.split()[-1]}."', BY_MODEL),
        ("Turned down 7", 'check("Error" not in r)\nanswer = "Paid."', BY_MODEL),
        (450, 'answer = f"Receipt {r:,}."', "Receipt 450."),
        ({"code": 402}, 'check(r.code < 500)\nanswer = "Paid."', BY_MODEL),
        ({"returncode": 2}, 'answer = "It failed." if r.returncode else "Done."', "It failed."),
    ],
    ids=str,
)
def test_that_holds_for_replies_of_any_shape(run, office, reply, lines, answer):
    office.replies["refund", 1] = reply

    assert run(office.agent(f"r = refund(1)\n{lines}"), GOAL)["answer"] == answer


@pytest.mark.parametrize(
    "lines",
    [
        'answer = " ".join(r.status for r in rs)',
        'check(all(r.status == "Pending" for r in rs))\nanswer = "Pending."',
        'answer = f"{dict(Counter(r.status for r in rs))}"',
    ],
)
def test_and_for_many_of_them(run, office, lines):
    office.replies = {("refund", n): {"status": "Pending"} for n in range(30)}

    assert "Pending" in run(office.agent(f"rs = [refund(i) for i in range(30)]\n{lines}"), GOAL)["answer"]


IF_BIG = "o = get_order(1)\nif o.total > 10:\n    refund(1)"
IF_LATE = f"{FETCH}\nfor o in orders:\n    if o.late:\n        refund(o.id)"
IF_ONE = "ids = [1, 2, 3]\nfor i in ids:\n    if i == 1:\n        refund(i)"
IN_ONE_LOOP = "for i in [1, 2]:\n    o = get_order(i)\n    if o.late:\n        refund(i)"
LATE = f"{FETCH}\nlate = [o for o in orders if o.late]"


@pytest.mark.parametrize(
    ("plan", "template", "answer"),
    [
        (IF_BIG, '"Paid " + ("one." if o.total == 1 else "many.")', BY_MODEL),
        (IF_BIG, '"Paid." if o.late else "Not paid."', BY_MODEL),
        (IF_BIG, '"Not paid." if o["total"] <= 10 else "Paid."', "Not paid."),
        (f"{IF_BIG}\nbig = o.total > 10", '"Paid." if big else "Not paid."', "Not paid."),
        ("xs = echo([])\nif len(xs) > 0:\n    refund(1)", '"Paid." if xs else "None found."', "None found."),
        ("xs = echo([])\nif xs:\n    refund(1)", '"Paid." if len(xs) >= 1 else "None found."', "None found."),
        ("xs = echo([])\nif xs:\n    refund(1)", '"None found." if xs == [] else "Paid."', "None found."),
        ("xs = echo([])\nif xs:\n    refund(1)", "f\"Found {xs or 'none'}, and paid.\"", BY_MODEL),
        ("xs = echo([])\nrs = [refund(x) for x in xs]", '"I paid them."', BY_MODEL),
        ("xs = echo([])\nrs = [refund(x) for x in xs]", 'f"I paid {len(xs)}."', "I paid 0."),
        (f"{FETCH}\nrs = [refund(o.id) if o.late else None for o in orders]", 'f"I paid {len(rs)}."', BY_MODEL),
        (f"{FETCH}\nrs = [refund(o.id) if o.late else None for o in orders]", 'f"{sum(1 for r in rs if r)}"', "3"),
        (IF_LATE, '"I paid all five."', BY_MODEL),
        (f"n = 0\n{IF_LATE}\n    n += 1", 'f"I paid {n}."', BY_MODEL),
        (f"os = []\n{IN_ONE_LOOP}\n    os.append(o)", 'f"I paid {len(os)}."', BY_MODEL),
        ('n = 0\nfor i in [1, 2]:\n    task("Cancel it", i)\n    n += 1', 'f"I cancelled {n}."', BY_MODEL),
        ("n = 0\nfor i in [1, 2]:\n    refund(i)\n    n += 1", 'f"I paid {n}."', "I paid 2."),
        (IF_ONE, '"I paid all three."', BY_MODEL),
        (IF_ONE, 'f"I paid {[n for n in ids if n == 1]}."', "I paid 1."),
        ("rs = [refund(i) for i in list_orders() if i > 9]", '"I paid them."', BY_MODEL),
        ("rs = [refund(i) for i in list_orders() if i > 9]", '"I paid them." if rs else "None."', "None."),
        (IF_LATE, 'f"I paid {len([x for x in orders if x.late])}."', "I paid 3."),
        (IF_LATE, 'f"I paid {sum(x.late for x in orders)}."', "I paid 3."),
        (f"{FETCH}\nrs = [refund(o.id) for o in orders if o.late]", 'f"I paid {len(orders)}."', BY_MODEL),
        (f"{FETCH}\nrs = [refund(o.id) for o in orders if o.late]", 'f"I paid {len(rs)}."', "I paid 3."),
        (f"{LATE}\nrs = [refund(o.id) for o in late]", 'f"I paid {len(late)}."', "I paid 3."),
        (f"{LATE}\nrs = [refund(o.id) for o in late]", 'f"I paid {len(orders)}."', BY_MODEL),
        (f"{LATE}\nrs = [refund(o.id) for o in late]\nms = [mail(r) for r in rs]", 'f"{len(rs)} told."', "3 told."),
    ],
)
def test_it_must_allow_for_the_very_branch_that_was_not_taken(run, office, plan, template, answer):
    assert run(office.agent(f"{plan}\nanswer = {template}"), GOAL)["answer"] == answer


def test_it_is_discarded_if_an_ask_has_counted_failed_items(run, office):
    office.replies["refund", 2] = "Error: refused"
    agent = office.agent(
        f'{REFUND_ALL}\nt = ask("Say how many", len(rs))', patches=['keep(rs)\nanswer = f"{t}"'], subtasks={"t": "3."}
    )

    assert run(agent, GOAL)["answer"] == BY_MODEL


def test_only_a_persons_template_pads_an_integer_with_decimals(run, office):
    plan = """xs = echo([1200, 2.5, 3.0])
d = echo({"a": 7})
answer = " ".join(f"{x:,.2f}" for x in xs) + f" {d['a']:.2f}"
"""

    assert run(office.agent(plan), GOAL)["answer"] == "1,200 2.50 3.00 7"
    assert run(office.agent(plan), {"plan": Plan.parse(plan)})["answer"] == "1,200.00 2.50 3.00 7.00"


@pytest.mark.parametrize("name", ["route_ticket", "routeTicket", "RouteTicket", "ROUTE_TICKET"])
def test_a_reply_may_say_success_with_the_tools_own_verb(run, name):
    def route():
        """Route the ticket."""
        return {"status": "routed"}

    route.__name__ = name
    model = ScriptedModel(plan=f'{name}()\nanswer = "Routed."', answer=BY_MODEL)

    assert run(create_planner_agent(model, [route]), GOAL)["answer"] == "Routed."


@pytest.mark.parametrize(
    ("reply", "answer"),
    [
        ("Closed.", "I closed it."),
        ("Ticket 3 has been closed successfully.", "I closed it."),
        ("The desk is closed today.", BY_MODEL),
        ("OK, but it was already closed.", BY_MODEL),
    ],
)
def test_a_word_of_trouble_may_be_the_tools_own_verb(run, reply, answer):
    def close_ticket():
        """Close the ticket."""
        return {"status": reply}

    model = ScriptedModel(plan='close_ticket()\nanswer = "I closed it."', answer=BY_MODEL)

    assert run(create_planner_agent(model, [close_ticket]), GOAL)["answer"] == answer


@pytest.mark.parametrize(
    ("plan", "patches"),
    [
        (PAY, ["r = refund(1, 5, 'B')"]),
        ('r = refund(1).otherwise(None)\nanswer = "Refunded."', []),
        ('r = echo(None)\nanswer = f"It is {r}."', []),
        ('r = echo({})\nanswer = f"It is {r.price}."', []),
    ],
    ids=["re-plan", "fallback", "None", "wrong shape"],
)
def test_it_is_discarded_when_things_went_otherwise(run, office, plan, patches):
    office.replies["refund", 1] = {"error": "frozen"}

    assert run(office.agent(plan, patches=patches), GOAL)["answer"] == BY_MODEL


RESPOND = Command(resume={"decisions": [{"type": "respond", "message": "ok"}]})


@pytest.mark.parametrize(
    ("decision", "answer"), [(APPROVE, "Refunded."), (edit("refund", id=2), BY_MODEL), (RESPOND, BY_MODEL)]
)
def test_it_outlasts_an_approval_but_no_other_decision(run, office, thread, decision, answer):
    agent = office.agent(PAY, interrupt_on={"refund": True}, checkpointer=InMemorySaver())
    run(agent, GOAL, thread)

    assert run(agent, decision, thread)["answer"] == answer


def test_it_may_show_a_reply_in_another_letter_case(run, office):
    office.replies["refund", 1] = {"status": "Pending"}

    assert run(office.agent('r = refund(1)\nanswer = f"It is {r.status.lower()}."'), GOAL)["answer"] == "It is pending."


class Receipt(BaseModel):
    amount: int


def test_a_responder_or_a_response_format_of_ones_own_comes_first(run, office):
    assert run(office.agent(PAY, responder=Role(instructions="Rhyme.")), GOAL)["answer"] == BY_MODEL
    assert "Rhyme." in office.model.calls[-1].prompt
    typed = run(office.agent(PAY, answer=Receipt(amount=5), response_format=Receipt), GOAL)
    assert (typed["structured_response"], "Refunded" in typed["answer"]) == (Receipt(amount=5), False)


@pytest.mark.parametrize("rest", ['"\nmail(answer)', '{mail(1)}"', '"\ncheck(False)'])
def test_the_next_look_is_told_of_what_followed_it_and_was_not_run(run, office, rest):
    with Loopback(planner=Say(['r = refund(1)\nanswer = f"', f"Paid{rest}"]), responder=BY_MODEL) as server:
        result = run(create_planner_agent(server.model(), office.tools), GOAL)

    assert result["answer"].startswith(BY_MODEL)
    assert "could not be used" in server.asked("responder")[0].last
    assert result["status"] == ("partial" if "mail" in rest else "done")


def test_so_is_it_after_a_repair_that_brings_a_template(run, office):
    office.replies["refund", 1] = "Error: try bank B"
    plan = Say(['r = refund(1)\nanswer = f"', 'Paid"\nmail("Paid")'])
    patch = 'r = refund(1, bank="B")\nanswer = f"Paid {r} and mailed"'
    with Loopback(planner=plan, replanner=patch, responder=BY_MODEL) as server:
        result = run(create_planner_agent(server.model(), office.tools), GOAL)

    assert (result["answer"].startswith(BY_MODEL), office.refunded, office.mails) == (True, [1], [])
    assert "could not be used" in server.asked("responder")[0].last


def test_a_rerun_is_not_done_without_the_line_that_followed_it(run, office):
    office.replies["refund", 1] = "Error: the bank is down"
    plan = Say(['n = 1\nr = refund(n)\nanswer = f"', 'Paid"\nmail("Paid")'])
    with Loopback(planner=plan, worker="FAILED: down", responder=BY_MODEL) as server:
        agent = create_planner_agent(server.model(), office.tools, limits=Limits(max_replans=0))
        result = run(agent, GOAL)
        office.replies.clear()
        result = rerun(agent, result)

    assert (result["status"], office.refunded, office.mails) == ("partial", [1], [])
    assert result["reason"].startswith("The end of the plan could not be run.")


@pytest.mark.parametrize("role", ["planner", "responder", "replanner", "sub-planner"])
def test_it_outlasts_a_crash_in_the_work_that_it_waits_for(run, thread, office, role):
    process, kills = Process(World(None)), [True]

    def is_saved():
        events = snapshot(agent, thread).get("events", ())
        return any(event["type"] == "template_written" and "Stock" in event["code"] for event in events)

    @read_only
    def stock() -> int:
        """Count the stock."""
        deadline = time.monotonic() + PATIENCE
        while kills and not is_saved() and time.monotonic() < deadline:
            time.sleep(0.01)
        process.dead = bool(kills and kills.pop())
        return 7

    lines = 'r = stock()\nanswer = f"Stock: {r}"'
    script = {
        "planner": {"plan": lines},
        "responder": {"plan": "e = echo(1)\nend", "answer": [lines, BY_MODEL]},
        "replanner": {"plan": "r = 1 / echo(0)\nend", "patches": [lines]},
        "sub-planner": {"plan": 'x = task("Count").by("planner")\nanswer = f"{x}"', "sub_plans": {"x": lines}},
    }[role]
    model = ScriptedModel(**{"answer": BY_MODEL, **script})
    tools = [*office.tools, stock]
    agent = create_planner_agent(model, tools, limits=Limits(max_depth=1), checkpointer=process.saver())
    with pytest.raises(Killed):
        run(agent, GOAL, thread)
    process.dead, asked = False, len(model.calls)

    assert (run(agent, None, thread)["answer"], len(model.calls)) == ("Stock: 7", asked)


@pytest.mark.parametrize(
    ("plan", "reply"),
    [
        ('r = refund(1)\nanswer = "Done successfully."', {"status": "full"}),
        ('r = refund(1)\ncheck(len(r) == 1)\nanswer = "Refunded."', {"status": "declined"}),
        ('r = refund(1) if echo(0) else None\nanswer = "Refunded."', None),
        ('t = task("Refund")\nanswer = "Refunded."', None),
    ],
    ids=["inside a word", "an unrelated check", "not taken", "a worker's unread report"],
)
def test_it_is_discarded_unless_it_really_shows_how_things_went(run, office, plan, reply):
    office.replies["refund", 1] = reply

    assert run(office.agent(plan), GOAL)["answer"] == BY_MODEL


@pytest.mark.parametrize(("decision", "told"), [(edit("refund", id=2), "refund(id=2)"), (RESPOND, "was not made")])
@pytest.mark.parametrize("ending", ["", "\nreport"])
def test_the_model_that_answers_knows_what_a_person_changed(run, office, thread, decision, told, ending):
    agent = office.agent(f"r = refund(1){ending}", interrupt_on={"refund": True}, checkpointer=InMemorySaver())
    run(agent, GOAL, thread)
    run(agent, decision, thread)

    assert told in office.model.calls[-1].prompt


def test_a_refusal_deep_in_a_fan_out_is_shown_to_the_model(run, office):
    office.replies["refund", 95] = {"status": "declined"}

    run(office.agent('rs = [refund(i) for i in range(99)]\nn = len(rs)\nanswer = f"All {n}."'), GOAL)

    assert 'refund(id=95) -> {"status": "declined"}' in office.model.calls[-1].prompt


@pytest.mark.parametrize(
    ("count", "answer"),
    [
        ("len([r for r in rs if r])", "2 refunded."),
        ("len([i for i, r in zip([1, 2, 3] + [], rs + []) if r is not None])", "2 refunded."),
        ("len([i for i, r in zip([1, 2, 3], rs) if i])", "From the model."),
        ("len([r for r in rs if r]) + len(rs)", "From the model."),
        ("len([r for r in enumerate(rs) if r])", "From the model."),
        ("len([r for r in rs if r]) + n", "From the model."),
    ],
)
def test_a_patchs_template_may_go_through_a_kept_fan_out_if_it_tests_each_item(run, office, count, answer):
    office.replies["refund", 2] = "Error: closed"
    patch = f'keep(rs)\nn = len(rs)\nanswer = f"{{{count}}} refunded."'

    assert run(office.agent("rs = [refund(i) for i in [1, 2, 3]]", patches=[patch]), GOAL)["answer"] == answer
