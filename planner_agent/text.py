"""Values as text for a model or a person, and back."""

import json
import re
from collections.abc import Collection, Iterable, Sequence
from contextlib import suppress
from math import log10
from operator import is_
from typing import Any

from pydantic_core import to_jsonable_python

from planner_agent.events import PREVIEW_CHARS
from planner_agent.media import Found, marked_block, marked_text
from planner_agent.results import Call

_LONG_LIST = 1000
_LONG_SERIES, _LONG_ARRAY = 60, 1000  # past which pandas and NumPy leave out the middle
_FENCED = re.compile(r"```\w*\s*(.*?)```", re.S)


def is_table(value: Any) -> bool:
    return type(value).__name__ == "DataFrame" and type(value).__module__.startswith("pandas")


def is_long_table(value: Any) -> bool:
    """A model is shown only the first ten rows of one, and only the ends of a long series or array."""
    if is_table(value):
        return len(value) > 10
    if _is_series(value):
        return len(value) > _LONG_SERIES
    return type(value).__module__ == "numpy" and getattr(value, "size", 0) > _LONG_ARRAY


def _is_series(value: Any) -> bool:
    return type(value).__name__ == "Series" and type(value).__module__.startswith("pandas")


def _describe(value: Any) -> str:
    try:
        if is_table(value):
            columns = ", ".join(f"{name} ({kind})" for name, kind in list(value.dtypes.items())[:50])
            rows = value.iloc[:10, :50].to_csv()
            more = "..." if len(value) > 10 else ""
            return f"Table of {len(value)} rows. Columns: {columns}\n{rows}{more}"
        if _is_series(value) and len(value) <= _LONG_SERIES:  # its own text would cut each long cell
            return str(value.to_csv())
        if isinstance(value, bytes | bytearray):
            return f"<{len(value)} bytes, starting {bytes(value[:40])!r}>"
        return str(value)
    except Exception:
        return _unprintable(value)


def _unprintable(value: Any) -> str:
    if type(value) is int:  # Python refuses to print more than a few thousand digits
        return f"<an integer of about {int(log10(abs(value))) + 1} digits>"
    return f"<{type(value).__name__} that cannot be shown>"


def _utf8(text: str) -> str:
    return text if str.isascii(text) else str.encode(text, errors="replace").decode()


def key_text(key: Any) -> str:
    """A dict's key as JSON has it."""
    try:
        return key if isinstance(key, str) else str(key)
    except Exception:
        return _unprintable(key)


def jsonable(value: Any, found: Found | None = None) -> Any:
    """Plain JSON data, with a short description in place of anything that has no JSON form. It never raises.

    Given `found`, it moves each image and file there, and leaves its mark.
    """
    try:
        return _jsonable(value, found)
    except RecursionError:
        return _too_deep(value)


def _too_deep(value: Any) -> str:
    return f"<{type(value).__name__} nested too deeply to show>"


def _jsonable(value: Any, found: Found | None) -> Any:
    kind = type(value)
    if value is None or kind is bool or (kind is int and value.bit_length() <= 64):
        return value
    try:
        if isinstance(value, str):
            return _utf8(value if found is None else marked_text(value, found))
        if isinstance(value, dict):
            if found is not None and "type" in value:
                value = marked_block(value, found)
            return {_utf8(key_text(key)): _jsonable(inner, found) for key, inner in value.items()}
        if isinstance(value, list | tuple):
            return [_jsonable(inner, found) for inner in value]
        data = _converted(value)
        if type(data) is int:
            str(data)  # raises if it is too long to print
        return _jsonable(data, found) if isinstance(data, str | dict | list) else data
    except RecursionError:
        raise  # a cycle is given up whole, since it may branch at every level
    except Exception:
        return _unprintable(value)


def _converted(value: Any) -> Any:
    """The JSON form of an object that is neither text nor a dict, list or tuple."""
    if type(value).__module__ == "numpy" and getattr(value, "shape", None) == ():
        value = value.item()
        if isinstance(value, float):
            return value
    try:
        if isinstance(value, bytes | bytearray) or hasattr(value, "__next__"):  # reading an iterator would use it up
            return _describe(value)
        return to_jsonable_python(value, fallback=_describe, bytes_mode="base64", inf_nan_mode="strings")
    except RecursionError:
        raise
    except Exception:
        return _describe(value)


def as_text(value: Any, found: Found | None = None) -> str:
    data = jsonable(value, found)
    try:
        return data if isinstance(data, str) else json.dumps(data, ensure_ascii=False)
    except RecursionError:
        return _too_deep(value)


def shown_text(value: Any) -> str:
    """Its text for a prompt, with a mark in place of each image or file."""
    return as_text(value, {})


def media_in(values: Iterable[Any], marks: Collection[str]) -> Found:
    """What these marks stand for. No more of the values is read than it takes to find them."""
    found: Found = {}
    for value in values if marks else ():
        jsonable(value, found)
        if all(mark in found for mark in marks):
            break
    return {mark: found[mark] for mark in marks if mark in found}


def preview(value: Any, size: int = PREVIEW_CHARS) -> str:
    """The start of its `shown_text`."""
    return _preview(value, size, {})


def _preview(value: Any, size: int, found: Found | None) -> str:
    """Of a long list only the start is looked at, since it may hold millions of rows."""
    start = _start_of(value, size // 2 + 1)
    text = as_text(start, found)
    return _cut(text, size) if start is value else f"{text[:size]}… [and many more items]"


def _start_of(value: Any, most: int, depth: int = 2) -> Any:
    """The value itself, unless it is or holds a list that is too long to be shown."""
    if type(value) is list and len(value) > max(most, _LONG_LIST):
        return value[:most]
    if not (depth and type(value) in (list, dict) and len(value) <= _LONG_LIST):
        return value
    inner = list(value.values()) if type(value) is dict else value
    starts = [_start_of(each, most, depth - 1) for each in inner]
    if all(map(is_, starts, inner)):
        return value
    return dict(zip(value, starts, strict=True)) if type(value) is dict else starts


def description(value: Any, size: int) -> str:
    """As `preview`, but an object's own text keeps any broken characters, since stored keys are made from it."""
    with suppress(Exception):
        if isinstance(text := _converted(value), str):
            return _cut(text, size)
    return _preview(value, size, None)


def _cut(text: str, size: int) -> str:
    return text if len(text) <= size else f"{text[:size]}… [{len(text) - size} more characters]"


def fair_share(sizes: Sequence[int], total: int) -> int:
    """The largest cap on each size under which all fit in `total`. Short ones leave room to the long."""
    for taken, size in enumerate(sorted(sizes)):
        if size * (len(sizes) - taken) > total:
            return total // (len(sizes) - taken)
        total -= size
    return max(sizes, default=0)


def parse_json(text: str) -> Any:
    """Strict JSON, bare or in a code fence. Raises ValueError; a cut value is never completed."""
    try:
        return _loads(text)
    except ValueError:
        if fenced := _FENCED.search(text):
            return _loads(fenced[1])
        raise


def _loads(text: str) -> Any:
    try:
        return json.loads(text)
    except RecursionError:
        raise ValueError("The JSON is nested too deeply") from None


def describe_error(error: BaseException) -> str:
    with suppress(Exception):  # another library's `errors` may be anything
        if callable(details := getattr(error, "errors", None)):
            # Pydantic's own text quotes the input, which for a tool includes the runtime context.
            return "; ".join(f"{'.'.join(map(str, d['loc'])) or 'value'}: {d['msg']}" for d in details()[:10])
    return preview(f"{type(error).__name__}: {error_text(error)}")


def error_text(error: BaseException) -> str:
    """`str(error)`, or its arguments where that raises."""
    try:
        return str(error)
    except Exception:
        return ", ".join(map(as_text, error.args))


def is_only_described(value: Any) -> bool:
    """Whether `jsonable` gives a description in place of this value, or of a part of it."""
    if value is None or type(value) in (str, int, float, bool):
        return False
    try:
        if isinstance(value, dict | list | tuple):
            return any(map(is_only_described, value.values() if isinstance(value, dict) else value))
        if isinstance(value, bytes | bytearray) or hasattr(value, "__next__"):
            return True
        is_number = type(value).__module__ == "numpy" and value.shape == ()
        to_jsonable_python(value.item() if is_number else value)
    except Exception:
        return True
    return False


def is_plain(value: Any) -> bool:
    """Whether a model could write this value out again from its text."""
    return value is None or isinstance(value, str | int | float | list | dict | tuple)


def arguments_text(args: dict[str, Any], size: int = 300) -> str:
    """Arguments as in a call, each short enough to show."""
    quoted = {key: json.dumps(v, ensure_ascii=False) if issubclass(type(v), str) else v for key, v in args.items()}
    return ", ".join(f"{key_text(key)}={preview(value, size)}" for key, value in quoted.items())


def storable(text: str) -> str:
    """For text at the top of a graph's state, where Postgres takes no NUL."""
    return text.replace("\0", "")


def call_text(call: Call) -> str:
    return f"{call.name}({arguments_text(call.args, 100)})"


def in_order(items: set[Any] | frozenset[Any]) -> list[Any]:
    """A set's items, in an order that is the same in every process."""
    return sorted(items, key=None if set(map(type, items)) == {int} else repr)
