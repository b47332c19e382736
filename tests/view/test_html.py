"""The HTML file, in headless Chromium."""

import pytest

from planner_agent import Plan, Subtask
from tests.support.runs import THOUGHT, awkward_run, outing
from tests.view.pages import card, traced
from tests.view.runs import shop


@pytest.fixture(scope="module")
def runs():
    goal = {"goal": "Plan an outing"}
    return {"outing": outing().invoke(goal), "awkward": awkward_run(), "shop": shop().invoke({"goal": "Refund"})}


def test_a_click_anywhere_shows_that_trace(visit, runs):
    page = visit(runs["outing"])
    assert traced(page) == []
    card(page, "museums").click()
    assert traced(page) == ["museums"]
    text = page.inner_text("aside")
    assert text.index(THOUGHT) < text.index('find(kind="museum")') < text.index("museum one")
    assert "tokens in" in text
    assert page.get_attribute(".row.selected", "data-id") == "museums"

    page.click('.row[data-id="reviews[1]"]')
    assert traced(page) == ["reviews[1]"]
    assert "selected" in card(page, "reviews").get_attribute("class")
    page.click(".cause .link")
    assert traced(page) == ["날씨"]


def test_the_keyboard_follows_the_plan(visit, runs):
    page = visit(runs["outing"])
    card(page, "museums").focus()
    keys = [("Enter", "museums"), ("ArrowRight", "reviews"), ("ArrowDown", "reviews[0]"), ("ArrowLeft", "museums")]
    for key, id in keys:
        page.keyboard.press(key)
        assert traced(page) == [id]
    page.keyboard.press("Escape")
    assert traced(page) == []


def test_the_slider_replays_statuses_and_revisions(visit, runs):
    page = visit(runs["outing"])
    seen = []
    for position in range(0, 1001, 25):
        page.fill("#time", str(position))
        seen.append(page.eval_on_selector('.current .card[data-id="날씨"]', "card => card.dataset.status"))
    assert (seen[0], seen[-1]) == ("pending", "contradicted")
    assert card(page, "parks").get_attribute("data-status") == "dropped"
    page.click("text=First plan")
    assert card(page, "museums").count() == 0
    assert card(page, "parks").get_attribute("data-status") == "done"
    assert not page.locator(".revision").last.is_visible()
    page.click("#play")
    page.wait_for_selector('.stage.current[data-name="Re-plan 2"]')


def test_a_further_round_has_its_stage_and_the_template_its_trace(visit, runs):
    page = visit(runs["shop"])
    assert page.locator("#stages button").all_inner_texts() == ["First plan", "Round 2"]
    assert card(page, "boss").get_attribute("data-status") == "not taken"
    card(page, "[answer]").click()
    assert "I refunded" in page.inner_text("aside")
    page.keyboard.press("ArrowLeft")
    assert traced(page) == ["paid"]
    page.click("text=First plan")
    assert card(page, "notes").count() == 0


def test_light_and_dark(visit, runs):
    page = visit(runs["outing"])

    def paper():
        return page.eval_on_selector("header", "header => getComputedStyle(header).backgroundColor")

    light = paper()
    page.emulate_media(color_scheme="dark")
    assert paper() != light
    page.click("#theme")
    assert paper() == light


def test_labels_stay_text(visit, runs):
    page = visit(runs["awkward"])
    page.click(".current .card")
    assert traced(page) == ["<b>\"'&</b>"]
    assert "</script><img src=x onerror=alert(1)>" in page.inner_text("aside")
    assert (page.locator("img").count(), page.locator("script").count()) == (0, 2)


def test_text_fits_its_card(visit):
    texts = ["W" * 90, "m" * 90, "가" * 90, "0" * 90, "Ordinary words about a weekend outing " * 5, "OQD " * 30]
    page = visit(Plan(subtasks=[Subtask(id=text, task=text, tool=text) for text in texts]))
    spilled = page.eval_on_selector_all(
        ".card text",
        """texts => texts.filter(text => {
            const [own, card] = [text, text.parentNode.querySelector(".tint")].map(e => e.getBBox());
            return own.x + own.width > card.width || own.y + own.height > card.height;
        }).map(text => text.textContent)""",
    )
    assert spilled == []
