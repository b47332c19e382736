"""Replies that are JSON in a string: a tool's data, or a file that happens to be JSON.

Code gets the data, and the text wherever it uses a reply as text or only passes it on. Where either could be meant
and the two differ, it gets an error, except that an array which does not look like a file counts as a list.
"""

import json
import re
from typing import Any

from planner_agent.sandbox.inside.basics import SCALARS, listed, printable

_replies: dict[int, tuple[Any, str, str]] = {}
"""By the id of a reply's data: that data, its text, and the name of the input that it came in."""
_looked_into: set[str] = set()
_code = {"is_pure": False}
_UNCLEAR = "a reply is JSON text, and {} could mean either; write `str(x)` for its text or `json.loads(x)` for its data"


def begin(is_pure: bool) -> None:
    _code["is_pure"] = is_pure
    _looked_into.clear()


def read(value: Any, name: str) -> Any:
    if isinstance(value, (list, tuple)):
        items = [read(each, name) if isinstance(each, str) else each for each in value]
        return items if isinstance(value, list) else tuple(items)
    if not value.lstrip().startswith(("{", "[")):
        return value
    try:
        data = json.loads(value)
    except ValueError:
        return value
    _replies[id(data)] = (data, value, name)
    return data


def is_reply(value: Any) -> bool:
    return id(value) in _replies


def is_list_reply(value: Any) -> bool:
    return isinstance(value, list) and not _replies[id(value)][1].endswith("\n")


def opened(value: Any) -> Any:
    if id(value) in _replies:
        _looked_into.add(_replies[id(value)][2])
    return value


def text(value: Any) -> Any:
    """Unless the code has changed its data."""
    if id(value) not in _replies:
        return value
    original = _replies[id(value)][1]
    if _code["is_pure"]:
        return original
    is_same = json.loads(original) == value or json.dumps(json.loads(original)) == json.dumps(value, default=str)
    return original if is_same else value


def text_of(value: Any) -> str:
    return str(printable(text(value)))


def texts(items: Any) -> list[Any]:
    return [text(each) for each in items]


def like(value: Any, other: Any) -> Any:
    return text(value) if isinstance(other, str) else value


def plus(left: Any, right: Any) -> Any:
    if isinstance(left, list) and isinstance(right, list):
        if is_reply(left) and is_reply(right) and not (is_list_reply(left) and is_list_reply(right)):
            raise TypeError(_UNCLEAR.format("`+`"))
        return left + right
    return text(left) + text(right)


def equals(left: Any, right: Any) -> Any:
    return like(left, right) == like(right, left)


def is_instance(value: Any, kind: Any) -> bool:
    return isinstance(value, kind) or isinstance(text(value), kind)


def sequence(value: Any, meaning: str | None) -> Any:
    """What is sliced, or counted in."""
    if not is_reply(value):
        return value
    if meaning == "text" or isinstance(value, dict):
        return text(value)
    if meaning == "data" or is_list_reply(value):
        return value
    raise TypeError(_UNCLEAR.format("a slice or a count"))


def length(value: Any, meaning: str | None = None) -> int:
    if is_reply(value) and meaning is None and not is_list_reply(value):
        raise TypeError(_UNCLEAR.format("`len`"))
    return len(text(value) if meaning == "text" else value)


def contains(part: Any, whole: Any, meaning: str | None) -> bool:
    if isinstance(part, str) and part.startswith(("{", "[")) and isinstance(whole, list) and part in texts(whole):
        return True
    if not (is_reply(whole) and isinstance(part, str)) or meaning == "data":
        return like(part, whole) in whole
    in_text = part in _replies[id(whole)][1]
    if meaning == "text":
        return in_text
    if in_text and part not in whole:
        raise TypeError(_UNCLEAR.format("`in`"))
    return part in whole


def passed_on(value: Any, depth: int = 0) -> Any:
    """With their texts in the place of the replies that the code has not looked into."""
    if type(value) in SCALARS or depth > 100:
        return value
    if is_reply(value):
        return value if _replies[id(value)][2] in _looked_into else text(value)
    if isinstance(value, dict):
        copy = value.copy()  # of the same kind, if it is a Counter or a defaultdict
        for key, inner in value.items():
            copy[key] = passed_on(inner, depth + 1)
        return copy
    if isinstance(value, (set, frozenset, re.Match)):
        return value
    items = [passed_on(each, depth + 1) for each in listed(value)]
    return tuple(items) if isinstance(value, tuple) else items


def is_true(value: Any) -> bool:
    """An empty iterator is false, as is the text of an empty JSON array or object."""
    if isinstance(value, str):
        return bool(value) and "".join(value.split()) not in ("[]", "{}")
    if type(value).__name__ in ("map", "filter"):
        return bool(list(value))
    return bool(value)
