"""A result on its way out. Monty would put its repr in the place of whatever is not data, and say nothing."""

import json
from typing import Any

from planner_agent.sandbox.inside.basics import SCALARS, listed

MAX_CHARACTERS = 100_000_000
MAX_ITEMS = 5_000_000
MAX_DEPTH = 100
_TOO_LARGE = "the result is too large; give only the part that is needed"


def leave(value: Any) -> tuple[bool, Any]:
    """Whether it goes as JSON, which is much faster to check and to send, and the result."""
    try:
        encoded = json.dumps(value, ensure_ascii=False)
    except (TypeError, ValueError, RecursionError):
        return False, _as_data(value, 0, [0])
    if len(encoded) > MAX_CHARACTERS:
        raise ValueError(_TOO_LARGE)
    try:
        is_exact = "[" * MAX_DEPTH not in encoded and json.loads(encoded) == value
    except (ValueError, RecursionError):
        is_exact = False
    return (True, encoded) if is_exact else (False, _as_data(value, 0, [0]))


def _as_data(value: Any, depth: int, count: list[int]) -> Any:
    if type(value) in SCALARS:
        return value
    if depth > MAX_DEPTH:
        raise ValueError("the result contains itself, or is nested too deeply")
    items = value if isinstance(value, (list, tuple, dict, set, frozenset)) else listed(value)
    count[0] += len(items)
    if count[0] > MAX_ITEMS:
        raise ValueError(_TOO_LARGE)
    parts = [each if type(each) in SCALARS else _as_data(each, depth + 1, count) for each in items]
    if isinstance(value, dict):
        inner = [each if type(each) in SCALARS else _as_data(each, depth + 1, count) for each in value.values()]
        return dict(zip(parts, inner, strict=True))
    for kind in (tuple, set, frozenset):
        if isinstance(value, kind):
            return kind(parts)
    return parts
