"""How plans that compute, branch, loop and go on for further rounds are shown."""

import re
from xml.etree import ElementTree

import pytest
from langgraph.checkpoint.memory import InMemorySaver

from planner_agent import Patch, Plan, Subtask, compare, create_planner_agent, load_run, rerun, save_run, show
from planner_agent.plan.mermaid import mermaid
from planner_agent.testing import ScriptedModel
from planner_agent.view.run_view import RunView
from tests.support.pictures import AWKWARD, assert_tidy, marked
from tests.view import stories
from tests.view.pages import printed, words
from tests.view.runs import CHAINED, TOOLS, shop


@pytest.fixture(scope="module")
def result():
    return shop().invoke({"goal": "Refund late orders"})


def cards(run):
    """By id, each card's status and words."""
    root = ElementTree.fromstring(show(run).to_svg())
    assert_tidy(root)
    return {
        card.get("data-id"): (card.get("data-status"), " ".join(e.text or "" for e in card if e.tag.endswith("text")))
        for card in marked(root, "card")
    }


def event(type, subtask=None, at=0, **fields):
    return {"type": type, "at": at, "subtask": subtask, **fields}


def ended(subtask, at=0, **fields):
    return event("subtask_ended", subtask, at, status="done", output=None, error=None, reused=False, **fields)


@pytest.mark.parametrize(
    ("id", "status", "parts"),
    [
        ("late", "done", ["computed"]),
        ("ok", "done", ["passed", "check len(late) < 20"]),
        ("boss", "not taken", ["if len(late) > 5"]),
        ("pages", "done", ["3 calls", 'until not last["next"]', "every 0.01 s", "at most 5 calls"]),
        ("rate", "done", ["fell back", "otherwise 0.1"]),
        ("notes", "done", ["2/2", "asks a model", "added in round 2"]),
        ("paid", "done", ["for each of zip(late, notes)"]),
        ("told", "done", ["1 of 6 taken", 'where item["days_late"] > 4']),
        ("[answer]", "template", ["I refunded"]),
    ],
)
def test_each_form_has_its_card(result, id, status, parts):
    shown, text = cards(result)[id]
    assert shown == status
    assert [each for each in parts if each not in text] == []


def test_every_view_tells_the_same_and_calls_no_round_a_replan(result):
    view = show(result)
    page = re.sub(r"<(style|script).*?</\1>", "", view.to_html(), flags=re.S)
    notebook = view._repr_mimebundle_()["text/html"]
    for text in (str(view), page, notebook, printed(result["events"]), printed(result["events"], terminal=True)):
        for part in ("9 of 9 subtasks done", "1 not taken", "2 rounds", "1 of 6 taken", "3 calls", "fell back"):
            assert part in text
        assert "template" in text
        assert "not used" not in text
        assert "re-plan" not in text.lower()


def test_items_that_were_filtered_out_are_only_counted(result):
    view = show(result)
    for text in (view.to_html(), view._repr_mimebundle_()["text/html"], printed(result["events"])):
        assert set(re.findall(r"told\[\d\]", text)) == {"told[5]"}
    assert "started boss" not in printed(result["events"])
    assert printed(result["events"]).count("started told[5]") == 1


def test_a_fan_out_counts_only_the_items_that_a_filter_has_left_it():
    plan = """\
orders = [get_order(i) for i in range(6)]
late = [o for o in orders if o["days_late"] > 2]
again = [get_order(o["id"]) for o in late]
worst = [get_order(o["id"]) for o in again if o["days_late"] > 4]
lost = [o for o in orders if o["days_late"] > 9]
found = [get_order(o["id"]) for o in lost]
shares = [get_share(o["id"] - 3) for o in late]
end"""
    drawn = cards(shop(plan, ["Done."], ["end"]).invoke({"goal": "Go"}))
    notes = {"late": "3 of 6 taken", "again": "3/3", "worst": "1 of 3 taken", "found": "no items", "shares": "2/3"}
    assert {id: note for id, note in notes.items() if note in drawn[id][1]} == notes
    assert "1 of 3 items failed" in drawn["shares"][1]


def test_a_fan_out_behind_a_filter_is_shown_as_reused():
    plan = "orders = [get_order(i) for i in range(4)]\nlate = [o for o in orders if o.id > 1]\n"
    agent = shop(plan + "told = [alert(o.id) for o in late]\nend", ["Done."])
    first = agent.invoke({"goal": "Go"})
    again = rerun(agent, first)
    assert again["results"]["told"].reused
    assert "2/2, reused" in cards(again)["told"][1]
    assert re.search("^told .* reused", str(compare(first, again)), re.M)


def test_code_is_shown_once_and_as_it_was_written(result):
    drawn = cards(result)
    assert drawn["late"][1].count("> 3") == 1
    assert "sum(p[" in drawn["[answer]"][1]
    assert result["plan"].to_mermaid().count("<br>where") == 1  # of `told`, whose label has no condition


@pytest.mark.parametrize("is_nested", [False, True])
def test_questions_stand_in_the_order_in_which_decisions_answer_them(is_nested, tmp_path):
    plan, saver = 'many = [send(to) for to in ["a", "b", "c"]]\none = send("d")\nend', {"checkpointer": InMemorySaver()}
    inner = stories.agent(plan, interrupt_on={"send": True}, **({} if is_nested else saver))
    run = (stories.around(inner, **saver) if is_nested else inner).invoke(stories.GOAL, stories.THREAD)
    for interrupts in (run["__interrupt__"], run["__interrupt__"][::-1]):  # they may come in any order
        asked = [each.value["action_requests"][0]["args"]["to"] for each in interrupts]
        paused = run | {"__interrupt__": interrupts}
        for view in (show(paused), show(save_run(paused, tmp_path / "run.json"))):
            assert re.findall(r'asks to call: send\(to="(.)"', str(view)) == asked


@pytest.mark.parametrize("decision", ["approve", "reject", "respond"])
def test_a_trace_counts_only_the_calls_that_were_made(decision):
    run = stories.decided({"type": decision} | ({} if decision == "approve" else {"message": "No"}))
    assert ("1 tool call" in words(show(run).to_html())) == (decision == "approve")


def test_a_saved_run_keeps_every_form(result, tmp_path):
    loaded = load_run(save_run(result, tmp_path / "run.json"))
    for key in ("events", "plan", "revisions"):
        assert loaded[key] == result[key]
    assert show(loaded).to_html() == show(result).to_html()


def test_a_false_check_discards_the_template():
    run = shop('ok = check(1 > 2, "one is large")\nanswer = f"{ok}"', ["No."], ["end"]).invoke({"goal": "Go"})
    assert cards(run)["ok"][0] == "contradicted"
    assert "false" in cards(run)["ok"][1].split()
    assert "[answer]" not in cards(run)


def test_a_result_of_an_earlier_turn():
    model = ScriptedModel(plan="ids = list_orders()\nend")
    agent = create_planner_agent(model, TOOLS, checkpointer=InMemorySaver())
    config = {"configurable": {"thread_id": "1"}}
    agent.invoke({"goal": "List"}, config)
    model.plan = "n = len(ids)\nend"
    assert "recalled" in cards(agent.invoke({"goal": "Count"}, config))["ids"][1]


def test_a_fan_out_that_ran_in_part_says_why():
    run = shop(CHAINED, ["In part."], ["end"]).invoke({"goal": "Go"})
    status, text = cards(run)["orders"]
    assert status == "skipped"
    assert "2/3" in text
    assert "1 of 3 items were skipped" in text


def test_a_mended_fan_out_counts_the_items_that_it_kept():
    mended = "shares = [get_share(i or 3) for i in [1, 0, 2]]\nend"
    run = shop(CHAINED, ["Done."], [mended]).invoke({"goal": "Go"})
    for status, text in cards(run).values():
        assert (status, "3/3" in text) == ("done", True)


def test_items_that_arrive_one_by_one():
    plan = Plan(subtasks=[Subtask(id="a", task="A"), Subtask(id="b", task="B", for_each="a", where="item")])
    events = [event("plan_ready", plan=plan.model_dump()), ended("b[0]", taken=False)]
    events += [event("subtask_started", "b[10]"), event("subtask_started", "b[2]"), ended("b[2]")]
    task = RunView(events).tasks["b"]
    assert ([item.id for item in task.items], task.note) == (["b[2]", "b[10]"], "1 done")
    assert RunView([*events, ended("b[10]"), ended("b")]).tasks["b"].note == "2 of 3 taken"


def test_the_critical_path_counts_overlapping_time_once():
    plan = Plan(subtasks=[Subtask(id=id, task="", depends_on=list(needs)) for id, *needs in ("a", "ba", "c", "dc")])
    events = [event("plan_ready", plan=plan.model_dump())]
    for id, start, end in [("a", 0, 5), ("b", 1, 6), ("c", 0, 4), ("d", 4, 8)]:
        events += [event("subtask_started", id, start), ended(id, end)]
    events.append(event("run_ended", at=8, status="done", reason="", answer=""))
    assert RunView(events).critical_path() == ["c", "d"]


def drafting():
    """A first plan, and two subtasks of a further round, of which one has run."""
    first = event("plan_ready", plan=Plan(subtasks=[Subtask(id="a", task="A")]).model_dump())
    drafts = [event("subtask_planned", id, spec={"id": id, "task": id}) for id in "bc"]
    return [first, ended("a"), *drafts, event("subtask_started", "b"), ended("b")]


def test_work_that_ends_before_its_round_is_whole_stays_done():
    patch = Patch(add=[Subtask(id=id, task=id) for id in "bc"])
    run = {"events": [*drafting(), event("plan_revised", patch=patch.model_dump(), problems=[])]}
    assert {id: status for id, (status, _) in cards(run).items()} == {"a": "done", "b": "done", "c": "pending"}
    assert "round 2: added b, c" in printed(run["events"])


@pytest.mark.parametrize("patch", [Patch(), Patch(answer='f"{a}"')])
def test_a_round_that_comes_to_nothing_is_not_counted(patch):
    run = {"events": [*drafting(), event("plan_revised", patch=patch.model_dump(), problems=[])]}
    assert cards(run)["b"][0] == "dropped"
    assert "c" not in cards(run)
    assert "round" not in str(show(run)) + printed(run["events"])
    assert show(run).to_html().count('class="stage"') == 1


def test_mermaid_has_shapes_conditions_and_the_template(result):
    text = mermaid(result["plan"].to_networkx(), result["plan"].answer)
    for part in ('n2[["late', 'n3{{"ok', "<br>if len#40;late#41; #62; 5", "<br>at most 5", "n8 -.-> answer"):
        assert part in text


@pytest.mark.parametrize("text", AWKWARD)
def test_code_stays_text(text):
    code = ascii(text)
    plan = Plan(subtasks=[Subtask(id="a", task="A", compute=code, when=code, fallback=code)], answer=code)
    assert set(cards(plan)) == {"a", "[answer]"}
    assert show(plan).to_html().count("<script") == 2
    for label in re.findall(r'"(.*)"', mermaid(plan.to_networkx(), plan.answer)):
        assert re.fullmatch(r"([\w ,.?!':-]|#\d+;|<br>)*", label)


def test_the_call_of_a_saved_plan():
    job = Plan.parse('def job(n: int):\n    """Gets an order."""\n    order = get_order(id=n)\n    return f"{order}"\n')
    run = create_planner_agent(ScriptedModel(plan="r = job(n=1)\nend"), [*TOOLS, job]).invoke({"goal": "Go"})
    assert list(cards(run)) == ["r__order", "r"]
    assert "result of a saved plan" in cards(run)["r"][1]
    assert "r = job(n=1)" in words(show(run).to_html())
