"""Retakes the screenshots in this folder from a scripted run. Needs Chromium, Inter and a Korean font."""

import shutil
import time
from pathlib import Path

from langchain_core.tools import tool
from playwright.sync_api import sync_playwright

from planner_agent import Contradiction, Patch, Plan, Subtask, create_planner_agent, read_only, show
from planner_agent.testing import ScriptedModel

PLACES = {"park": ["Seoul Forest", "Olympic Park"], "museum": ["National Museum", "Leeum", "MMCA Seoul"]}


@read_only
@tool
def weather(city: str, day: str) -> str:
    """The forecast."""
    time.sleep(0.9)
    return "Heavy rain from 9:00 to 21:00, 40 mm, 14 °C"


@read_only
@tool
def find_places(kind: str) -> list[str]:
    """Places of one kind."""
    time.sleep(0.6)
    return PLACES[kind]


@read_only
@tool
def reviews(place: str) -> str:
    """What recent visitors say."""
    time.sleep(len(place) / 15)
    return f"{place}: 4.6 of 5, quiet before noon"


PLAN = Plan(
    subtasks=[
        Subtask(id="weather", task="Check Saturday's forecast", assumes="Saturday is dry"),
        Subtask(id="parks", task="Find parks for a picnic", tool="find_places", args={"kind": "park"}),
        Subtask(id="picnic", task="Plan a picnic in a park", depends_on=["weather", "parks"]),
    ]
)
INDOORS = Patch(
    drop=["parks", "picnic"],
    add=[
        Subtask(id="museums", task="Find museums instead", tool="find_places", args={"kind": "museum"}),
        Subtask(id="reviews", task="Read recent reviews", for_each="museums"),
        Subtask(id="visit", task="Plan a museum visit", depends_on=["weather", "reviews"]),
    ],
)
MODEL = ScriptedModel(
    plan=PLAN,
    subtasks={
        "weather": [
            ("The picnic needs a dry day, so I check the forecast.", "weather", {"city": "Seoul", "day": "Sat"}),
            Contradiction("Heavy rain all Saturday"),
        ],
        **{
            f"reviews[{index}]": [("reviews", {"place": place}), "Well liked, and quiet before noon."]
            for index, place in enumerate(PLACES["museum"])
        },
        "visit": "The National Museum at 10:00, then lunch there.",
    },
    patches=[INDOORS],
    answer="It will rain all Saturday, so skip the park and go to the National Museum at 10:00.",
    latency=0.3,
)
AGENT = create_planner_agent(MODEL, [weather, find_places, reviews])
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

if __name__ == "__main__":
    here, view = Path(__file__).parent, show(AGENT.invoke(GOAL))
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"))
        page = browser.new_page(viewport={"width": 1340, "height": 900}, device_scale_factor=1.5)
        page.set_content(view.to_html())
        page.click('.row[data-id="weather"]')
        page.screenshot(path=here / "plan.png")
        page = browser.new_page(viewport={"width": 820, "height": 600}, device_scale_factor=1.5)
        page.set_content(KOREAN._repr_mimebundle_()["text/html"])
        page.locator(".planner-view").screenshot(path=here / "notebook.png")
