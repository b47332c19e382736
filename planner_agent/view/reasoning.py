"""What is shown of a model's reasoning. Every output that can hold a thought passes through here."""

import re
from collections.abc import Iterable
from typing import Any, get_args

from planner_agent.events import Event
from planner_agent.results import Reasoning
from planner_agent.view.text import one_line


def check_reasoning(reasoning: Reasoning) -> None:
    if reasoning not in get_args(Reasoning):
        raise ValueError(f"reasoning must be 'full', 'summary' or 'hidden', not {reasoning!r}.")


def shown_events(events: Iterable[Event], reasoning: Reasoning) -> list[Event]:
    """Each thought is whole, cut to its first sentence, or left out. That a person has edited one is always shown."""
    shown: list[Event] = []
    for event in events:
        if event["type"] != "thought":
            shown.append(event)
        elif reasoning != "hidden" or event.get("edited"):
            shown.append(event | {"text": _thought(event["text"], reasoning)})
    return shown


def shown_steps(data: Any, reasoning: Reasoning) -> Any:
    """The same for every `Step` in JSON data, however deep it lies."""
    if reasoning == "full":
        return data
    if isinstance(data, list):
        return [shown_steps(inner, reasoning) for inner in data]
    if not isinstance(data, dict):
        return data
    shown = {key: shown_steps(inner, reasoning) for key, inner in data.items()}
    if {"call", "outcome"} <= data.keys() and isinstance(data.get("thought"), str):
        shown["thought"] = _thought(data["thought"], reasoning)
    return shown


def _thought(text: str, reasoning: Reasoning) -> str:
    if reasoning == "summary":
        return one_line(re.split(r"(?<=[^\d\s][.!?])\s|(?<=[。！？])|\n", text.strip(), maxsplit=1)[0], 160)
    return text if reasoning == "full" else ""
