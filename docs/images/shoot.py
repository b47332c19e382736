"""Retakes the screenshots in this folder from scripted runs. Needs Chromium, Inter and a Korean font.

PYTHONPATH=. python docs/images/shoot.py
"""

import re
import shutil
import time
from pathlib import Path

from playwright.sync_api import sync_playwright

from planner_agent import Plan, Subtask, create_planner_agent, read_only, show
from planner_agent.testing import ScriptedModel
from tests.view.stories import large

PLAN = """\
sky = weather("Seoul", "Sat")
dry = check(sky["rain_mm"] < 5, "Saturday is dry")
picnic = book("Seoul Forest")
end"""
INDOORS = """\
drop(dry, picnic)
rated = [reviews(m) for m in ["National Museum", "Leeum", "MMCA Seoul"]]
best = max(rated, key=lambda r: r["stars"])
ticket = book(best["name"]) if best["fee"] else None
answer = f"It will rain, so go to the {best['name']}. {'Here is your ticket.' if ticket else 'It is free.'}"
"""


@read_only
def weather(city: str, day: str) -> dict:
    """The forecast."""
    time.sleep(0.9)
    return {"sky": "heavy rain", "rain_mm": 40, "celsius": 14}


@read_only
def reviews(place: str) -> dict:
    """What recent visitors say."""
    time.sleep(len(place) / 15)
    return {"name": place, "stars": 4 + len(place) / 20, "fee": 0}


def book(place: str) -> str:
    """Reserves a place."""
    return "Booked"


AGENT = create_planner_agent(ScriptedModel(plan=PLAN, patches=[INDOORS], latency=0.3), [weather, reviews, book])
GOAL = {"goal": "Plan a weekend outing in Seoul that suits the weather"}
KOREAN = Plan(
    goal="이번 주말 서울 날씨에 맞는 나들이 장소 추천해줘",
    subtasks=[
        Subtask(id="날씨", task="이번 주말 서울의 날씨와 미세먼지 예보를 확인한다", tool="weather"),
        Subtask(id="장소", task="아이와 함께 가기 좋은 공원과 박물관을 찾는다", tool="find_places"),
        Subtask(id="후기", task="최근 방문 후기를 읽는다", for_each="장소"),
        Subtask(id="교통", task="대중교통으로 가는 길을 알아본다", depends_on=["장소"]),
        Subtask(id="추천", task="날씨에 맞는 한 곳을 골라 추천한다", depends_on=["날씨", "후기", "교통"]),
    ],
)


@read_only
def list_orders() -> list[int]:
    """Last week's orders."""
    time.sleep(0.3)
    return list(range(1, 25))


@read_only
def get_order(id: int) -> dict:
    """One order."""
    time.sleep(0.3 + id / 50)
    return {"id": id, "total": 35 * id, "status": "delivered" if id % 5 else "in transit", "days_late": id % 6}


def refund(id: int, amount: float) -> dict:
    """Refunds an amount."""
    time.sleep(0.4)
    return {"refunded": amount}


def readme_run():
    """The README's own goal and plan, on sample orders."""
    readme = (Path(__file__).parents[2] / "README.md").read_text(encoding="utf-8")
    goal, plan = re.search(r"^> (.*?)\n\n```py\n(.*?)```", readme, re.M | re.S).groups()
    return create_planner_agent(ScriptedModel(plan=plan), [list_orders, get_order, refund]).invoke({"goal": goal})


if __name__ == "__main__":
    here, view = Path(__file__).parent, show(AGENT.invoke(GOAL))
    many = show(large())
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"))
        page = browser.new_page(viewport={"width": 1340, "height": 920}, device_scale_factor=1.5)
        page.set_content(view.to_html())
        page.click('.current .card[data-id="dry"]')
        page.mouse.move(0, 0)
        page.screenshot(path=here / "plan.png")
        page = browser.new_page(viewport={"width": 1280, "height": 720}, color_scheme="dark")
        page.set_content(many.to_html())
        page.select_option("#filter", "failed")
        page.press("#search", "Enter")
        page.screenshot(path=here / "large.png")
        page = browser.new_page(viewport={"width": 820, "height": 600}, device_scale_factor=1.5)
        page.set_content(KOREAN._repr_mimebundle_()["text/html"])
        page.locator(".planner-view").screenshot(path=here / "notebook.png")
        page = browser.new_page(viewport={"width": 820, "height": 900}, device_scale_factor=2)
        page.set_content(show(readme_run()).to_svg())
        page.locator("svg").first.screenshot(path=here / "refunds.png")
