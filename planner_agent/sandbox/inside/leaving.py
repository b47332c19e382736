"""A result on its way out. Monty would put its repr in the place of whatever is not data, and say nothing."""

import json
import re
from typing import Any

from planner_agent.sandbox.inside.basics import MAX_ITEMS, SCALARS, TOO_LARGE, listed
from planner_agent.sandbox.inside.patterns import groups_by_key
from planner_agent.sandbox.inside.tallies import tallies_in

MAX_CHARACTERS = 100_000_000
MAX_DEPTH = 100
MANY_ROWS = 100


def leave(value: Any) -> tuple[bool, Any, Any]:
    """Whether it goes as JSON, which is much faster to check and to send, the result, and its tallies."""
    try:
        encoded = json.dumps(value, ensure_ascii=False)
        is_exact = len(encoded) <= MAX_CHARACTERS and json.loads(encoded) == value
    except (TypeError, ValueError, RecursionError):
        is_exact = False
    return is_exact, encoded if is_exact else _as_data(value, 0, {"items": 0, "characters": 0}), tallies_in(value)


def _as_data(value: Any, depth: int, size: dict[str, int]) -> Any:
    if isinstance(value, (str, bytes)):
        size["characters"] += len(value)
        if size["characters"] > MAX_CHARACTERS:
            raise ValueError(TOO_LARGE)
    if type(value) in SCALARS:
        return value
    if isinstance(value, re.Match):
        return _as_data(groups_by_key(value), depth, size)
    if depth > MAX_DEPTH:
        raise ValueError("the result contains itself, or is nested too deeply")
    items = value if isinstance(value, (list, tuple, dict, set, frozenset)) else listed(value)
    size["items"] += len(items)
    if size["items"] > MAX_ITEMS:
        raise ValueError(TOO_LARGE)
    if isinstance(value, list) and len(value) >= MANY_ROWS and _are_flat_rows(value, size):
        return value
    if isinstance(value, dict):
        return {_as_data(key, depth + 1, size): _as_data(inner, depth + 1, size) for key, inner in value.items()}
    parts = [_as_data(each, depth + 1, size) for each in items]
    for kind in (tuple, set, frozenset):
        if isinstance(value, kind):
            return kind(parts)
    return parts


def _are_flat_rows(rows: list[Any], size: dict[str, int]) -> bool:
    """Whether all are dicts of scalars, within the limits. Taking all cells at once is several times faster."""
    if set(map(type, rows)) != {dict} or size["items"] + sum(map(len, rows)) > MAX_ITEMS:
        return False
    cells = [cell for row in rows for cell in row.values()]
    keys = [key for row in rows for key in row]
    if not (set(map(type, cells)) <= SCALARS and set(map(type, keys)) <= {str}):
        return False
    characters = sum(map(len, keys)) + sum([len(cell) for cell in cells if isinstance(cell, (str, bytes))])
    if size["characters"] + characters > MAX_CHARACTERS:
        return False
    size["items"] += len(cells)
    size["characters"] += characters
    return True
