"""Sample tools for the outing demo. Their data is made up, and is the same for every city and day."""

from typing import Literal

from planner_agent import read_only

PLACES = {
    "park": ["Riverside Park (outdoors)", "Maple Hill Garden (outdoors)"],
    "museum": ["City History Museum (indoors)", "Modern Art Gallery (indoors)"],
}


@read_only
def forecast(city: str) -> str:
    """The weekend's weather (sample data)."""
    return f"Heavy rain all weekend in {city}."


@read_only
def find_places(city: str, kind: Literal["park", "museum"]) -> list[str]:
    """Places to visit (sample data)."""
    return PLACES[kind]


@read_only
def find_restaurants(city: str) -> list[str]:
    """Places to eat (sample data)."""
    return ["Noodle House", "Corner Dumplings"]


TOOLS = [forecast, find_places, find_restaurants]
