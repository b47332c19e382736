"""In headless Chromium: the page shows each subtask as it was at the moment on show."""

import pytest

from planner_agent import Patch, Subtask, load_run, rerun, save_run, show
from tests.support.runs import THOUGHT, outing
from tests.view import stories
from tests.view.pages import card, notebook, printed, status, traced, visible, words
from tests.view.runs import shop

ASKED = {
    "call": ("mail", 'asks to call: send(to="all")'),
    "question": ("day", "asks: Is Friday all right?"),
    "plan": (None, 'asks for a review: Review this plan: mail = send(to="all")'),
    "patch": (None, 'asks for a review: Review this revision: ok = send(to="boss")'),
}


@pytest.fixture(scope="module")
def runs():
    runs = {name: getattr(stories, name)() for name in ("nested", "retried", "quick", "chain", "steered", "audited")}
    runs |= {(kind, is_nested): stories.paused(kind, is_nested) for kind in ASKED for is_nested in (False, True)}
    runs["unmended"] = stories.retried(is_mended=False)
    runs["shop"] = shop().invoke({"goal": "Refund"})
    runs["edited"] = stories.decided({"type": "edit", "edited_action": {"name": "send", "args": {"to": "board"}}})
    runs["answered"] = stories.decided({"type": "respond", "message": "I sent it myself."})
    agent = outing()
    first = agent.invoke(stories.GOAL)
    runs["thought"] = rerun(agent, first, thought=("museums", 1, "Only Leeum is open."))
    runs["output"] = rerun(agent, first, outputs={"museums": '["MMCA"]'})
    again = Subtask(id="tickets", task="Ask once more", tool="book", args={"place": "Leeum"})
    runs["reused"] = rerun(agent, first, Patch(add=[again]))
    return runs


@pytest.mark.parametrize("is_nested", [False, True])
@pytest.mark.parametrize("kind", ASKED)
def test_a_paused_run_says_who_asks_what(visit, runs, tmp_path, kind, is_nested):
    run, (asker, what) = runs[kind, is_nested], ASKED[kind]
    who = " › ".join(filter(None, ["job" if is_nested else None, asker])) or "The run"
    saved = load_run(save_run(run, tmp_path / "run.json"))
    for text in (str(show(run)), str(show(saved)), words(notebook(run))):
        assert " ".join(text.split()).count(f"{who} {what}") == 1
        assert "paused" in text
    page = visit(run)
    assert visible(page, ".questions").startswith(f"{who} {what}")
    if asker:
        page.click(".question .link")
        assert traced(page) == [asker]
        assert what in visible(page)


def test_a_sub_plan_opens_in_place(visit, runs):
    page = visit(runs["nested"])
    card(page, "job").locator(".title").click()
    for part in ("날씨 contradicted", "parks dropped", '["Leeum", "MMCA"]', "Re-plan 2", "Sold out online"):
        assert part in visible(page)

    card(page, "job").locator(".opener").click()
    assert "Sub-plan of job" in visible(page, ".path")
    assert [status(page, id) for id in ("날씨", "parks", "museums")] == ["contradicted", "dropped", "done"]
    card(page, "museums").click()
    assert THOUGHT in visible(page)
    page.click("text=First plan")
    assert (card(page, "museums").count(), status(page, "parks")) == (0, "done")
    page.click("text=Back")
    assert (traced(page), status(page, "job")) == (["job"], "running")


def test_the_items_of_a_fan_out_have_sub_plans_to_any_depth(visit, runs):
    page = visit(runs["audited"])
    page.click('.row[data-id="audits[1]"]')
    page.locator("button:visible", has_text="Open").press("Enter")
    card(page, "till").locator(".opener").click()
    assert "Sub-plan of audits[1] › till" in visible(page, ".path")
    card(page, "coins").click()
    assert "observation 12 coins" in visible(page)
    assert str(show(runs["audited"])).count("[done] coins") == 2


def test_a_steer_is_no_replan(visit, runs):
    run = runs["steered"]
    page = visit(run)
    assert "a person said Do not mail it dropped mail" in visible(page, ".revision")
    assert not page.locator(".question").count()
    assert page.locator("#stages button").all_inner_texts() == ["First plan", "Steer 1"]
    for text in (visible(page, "body"), str(show(run)), words(notebook(run)), printed(run["events"])):
        assert "1 steer" in text
        assert "Do not mail it" in text
        assert "re-plan" not in text.lower()


def test_a_notebook_and_plain_text_have_the_sub_plan_too(runs):
    assert "\n    [contradicted] 날씨" in str(show(runs["nested"]))
    html = notebook(runs["nested"])
    assert 'data-id="museums" data-status="done"' in html
    assert "Re-plan 2" in html


@pytest.mark.parametrize(("name", "last"), [("retried", "40/40"), ("unmended", "37/40")])
def test_a_fan_out_counts_all_its_items_at_every_moment(visit, runs, name, last):
    run = runs[name]
    page = visit(run)
    card(page, "pages").click()
    spent = [e for e in run["events"] if e["type"] == "model_called" and e["subtask"]]
    tokens = sum(e["input_tokens"] + e["output_tokens"] for e in spent)
    assert f"{last} Read it" in visible(page)
    assert f"83 model calls · {tokens:,} tokens · 40 tool calls" in visible(page)

    notes = page.evaluate(
        """() => Array.from({ length: 201 }, (_, step) => {
            const slider = document.getElementById("time");
            slider.value = 5 * step;
            slider.dispatchEvent(new Event("input"));
            return document.querySelector(".current .card .note").textContent;
        })"""
    )
    counts = [tuple(map(int, note.split("/"))) for note in notes if note]
    assert {total for _, total in counts} == {40}
    assert counts == sorted(counts)
    assert len(set(counts)) > 5
    page.click("text=First plan")
    assert (status(page, "pages"), card(page, "pages").locator(".note").text_content()) == ("failed", "37/40")


def test_the_first_plan_ends_with_its_contradiction_however_quick_the_replan(visit, runs):
    at_once = runs["quick"] | {"events": [event | {"at": 0.001} for event in runs["quick"]["events"]]}
    for run in (runs["quick"], at_once):
        page = visit(run)
        page.click("text=First plan")
        assert (status(page, "weather"), status(page, "picnic")) == ("contradicted", "pending")
        assert card(page, "weather").locator(".trouble", has_text="Heavy rain").is_visible()


def test_a_replaced_subtask_is_shown_as_it_was_then(visit, runs):
    page = visit(runs["chain"])
    card(page, "a").click()
    assert all(part in visible(page) for part in ('echo(text="new")', "replaced in re-plan 1", "Attempt 2"))
    page.click("text=First plan")
    assert 'echo(text="old")' in visible(page)
    assert not any(part in visible(page) + visible(page, "#text .source") for part in ("new", "replaced", "Attempt 2"))
    page.fill("#time", "0")
    assert "a pending" in visible(page)
    assert "observation" not in visible(page)


def test_what_rests_on_a_replaced_subtask_is_shown_as_run_again(visit, runs):
    run = runs["chain"]
    page = visit(run)
    assert visible(page, ".revision dl") == 'replaced a echo(text="old") echo(text="new") run again b c ok kept d'
    assert visible(page, ".revision del") == 'echo(text="old")'
    assert [card(page, id).locator(".badge").all_text_contents() for id in "cd"] == [["run again in re-plan 1"], []]
    for text in (str(show(run)), printed(run["events"])):
        assert "run again b, c, ok" in text


@pytest.mark.parametrize(
    ("name", "id", "said"),
    [
        ("thought", "museums", "thought edited by a person Only Leeum is open."),
        ("thought", "museums", "reused The call was not made again."),
        ("output", "museums", 'output edited by a person ["MMCA"]'),
        ("edited", "mail", 'send(to="board") edited by a person send(to="all")'),
        ("answered", "mail", "I sent it myself. answered by a person"),
        ("reused", "tickets", "booked Leeum reused The call was not made again."),
        ("shop", "boss", "not taken Its condition was false."),
    ],
)
def test_what_a_person_changed_and_what_did_not_run_is_marked(visit, runs, name, id, said):
    page = visit(runs[name])
    card(page, id).click()
    assert said in visible(page)


def test_an_edited_thought_is_marked_though_it_is_hidden(runs):
    html = show(runs["thought"], "hidden").to_html()
    assert "edited by a person" in html
    assert "Only Leeum" not in html


def test_each_line_of_the_text_is_linked_to_its_card(visit, runs):
    page = visit(runs["shop"])
    lines = page.locator(".source:visible")
    assert [line.get_attribute("data-id") for line in lines.all()] == [
        *(subtask.id for subtask in runs["shop"]["plan"].subtasks),
        "[answer]",
    ]
    lines.filter(has_text="rate = get_rate().otherwise(0.1)").click()
    assert "selected" in card(page, "rate").get_attribute("class")
    card(page, "late").click()
    assert visible(page, ".source.selected").startswith("late = [o for o in orders")
    assert card(page, "late").locator(".value").first.text_content().startswith('= [{"id": 4')
    page.click("text=First plan")
    assert "notes =" not in visible(page, "#lines")
