"""What a value is like, in words, for a model that has guessed wrong."""

from itertools import islice
from typing import Any

from pydantic import BaseModel

from planner_agent.plan.refs import as_data
from planner_agent.text import is_table, key_text, preview

_SIZE = 400
_KEYS = 40


def shape(name: str, value: Any) -> str:
    if is_table(value):
        return f"{name} is a table, which code sees as a list of dicts: {preview(value, _SIZE)}"
    if isinstance(value, list | tuple) and len(value) > 2:
        gaps = sum(each is None for each in value)
        of_them = f", {gaps} of them None" if gaps else ""
        return f"{name} is a list of {len(value)}{of_them}, such as {_shown(_example(value))}"
    return f"{name} is {'the text ' if isinstance(value, str) else ''}{_shown(value)}"


def _example(items: list[Any] | tuple[Any, ...]) -> Any:
    return next((each for each in items if each is not None), None)


def _shown(value: Any) -> str:
    """A preview that is cut may hide the very field that was meant, so an outline follows it."""
    text = preview(value, _SIZE)
    if len(text) > _SIZE and isinstance(data := as_data(value), dict | list | tuple | BaseModel):
        return f"{text}, in outline {preview(_outline(data, 3), 2 * _SIZE)}"
    return text


def _outline(value: Any, depth: int) -> str:
    if depth and isinstance(value, dict | BaseModel):
        pairs = islice(value.items() if isinstance(value, dict) else value, _KEYS)
        return "{" + ", ".join(f"{key_text(key)}: {_outline(inner, depth - 1)}" for key, inner in pairs) + "}"
    if depth and isinstance(value, list | tuple) and value:
        return f"[{len(value)} of {_outline(_example(value), depth - 1)}]"
    return "None" if value is None else type(value).__name__
