"""In headless Chromium: finding one's way in a large run, by keyboard, and on a small screen."""

import unicodedata

import pytest

from planner_agent import Plan, Subtask
from tests.view import stories
from tests.view.pages import card, is_in_view, traced, visible
from tests.view.stories import PREFIX


@pytest.fixture(scope="module")
def runs():
    return {name: getattr(stories, name)() for name in ("large", "wordy", "chain")}


def matches(page):
    return page.eval_on_selector_all(".current .card:not(.unmatched)", "cards => cards.map(card => card.dataset.id)")


def focused(page):
    return page.evaluate("document.activeElement.dataset.id ?? document.activeElement.closest('.trace')?.dataset.trace")


def test_search_and_the_status_filter_find_one_of_200(visit, runs):
    page = visit(runs["large"])
    page.keyboard.press("/")
    page.keyboard.insert_text(unicodedata.normalize("NFD", "검토_147"))  # as macOS spells a file's name
    assert matches(page) == [f"{PREFIX}147"]
    assert is_in_view(card(page, f"{PREFIX}147"))
    assert (page.inner_text("#found"), page.locator(".source:visible").count()) == ("1 of 200", 1)
    page.keyboard.press("Enter")
    assert traced(page) == [f"{PREFIX}147"]

    page.fill("#search", "찾을 수 없습니다")
    failed = [f"{PREFIX}187", f"{PREFIX}193"]
    assert matches(page) == failed
    page.fill("#search", "")
    page.select_option("#filter", "failed")
    assert matches(page) == failed
    card(page, failed[0]).click()
    page.keyboard.press("ArrowDown")
    page.keyboard.press("ArrowDown")
    assert traced(page)[0] in failed


@pytest.mark.parametrize("width", [1280, 390])
def test_labels_can_be_read_and_told_apart(visit, runs, width):
    page = visit(runs["large"], width)
    for selector in (".current .card .title", ".row .name"):
        assert len(set(page.locator(selector).all_text_contents())) == 200
    smallest = page.eval_on_selector_all(
        ":is(.current .card, .row) text",
        "texts => Math.min(...texts.map(text => parseFloat(getComputedStyle(text).fontSize) * text.getScreenCTM().a))",
    )
    assert smallest > 9


def test_ids_that_differ_in_several_places_are_told_apart(visit):
    ids = [f"{PREFIX}{city}_{PREFIX}{n}_최종_검토_결과_요약" for city in ("부산", "대구") for n in (1, 2, 12)]
    page = visit(Plan(subtasks=[Subtask(id=id, task="") for id in ids]))
    assert len(set(page.locator(".card .title").all_text_contents())) == len(ids)


def test_the_keyboard_reaches_the_trace_and_every_neighbour(visit, runs):
    page = visit(runs["large"])
    for _ in range(12):
        page.keyboard.press("Tab")
        if focused(page):
            break
    page.keyboard.press("Tab")
    assert page.evaluate("!document.activeElement.matches('.card')"), "the DAG is one stop"

    def open(id):
        card(page, id).focus()
        page.keyboard.press("Enter")
        assert page.evaluate("document.activeElement.matches('.trace h3')")

    graph, id = runs["large"]["plan"].to_networkx(), f"{PREFIX}041"
    for start in (id, f"{PREFIX}040"):
        neighbours, reached = {*graph.predecessors(start), *graph.successors(start)}, set()
        assert len(neighbours) == 3
        for tabs in range(1, 4):
            open(start)
            for _ in range(tabs):
                page.keyboard.press("Tab")
            page.keyboard.press("Enter")
            assert traced(page) == [focused(page)]
            reached.add(focused(page))
        assert reached == neighbours
    open(id)
    page.keyboard.press("Escape")
    assert (traced(page), focused(page)) == ([], id)


@pytest.mark.parametrize(("name", "id"), [("chain", "d"), ("large", f"{PREFIX}119")])
def test_on_a_phone_the_card_stays_in_view_and_the_trace_closes(visit, runs, name, id):
    page = visit(runs[name], 390, 700)
    card(page, id).evaluate("card => card.scrollIntoView({ block: 'end' })")
    card(page, id).click()
    assert traced(page) == [id]
    assert is_in_view(card(page, id))
    assert page.evaluate("document.documentElement.scrollWidth") == 390
    page.click("text=Close")
    assert not page.locator("aside").is_visible()


def test_a_long_goal_and_many_errors_leave_the_plan_in_view(visit, runs):
    run = runs["wordy"]
    page = visit(run, 1280, 650)
    assert page.locator("main").bounding_box()["height"] > 480
    assert is_in_view(card(page, "s0"))
    page.click("text=Read all")
    assert visible(page, ".goal") == run["goal"].strip()
    assert page.locator(".goal").evaluate("goal => goal.scrollHeight <= goal.clientHeight")
    assert not visit(runs["chain"]).locator("#more").is_visible()
