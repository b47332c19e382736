"""What the sandbox lacks, or would do otherwise than Python."""

import itertools
import json
from datetime import date, datetime, time, timedelta
from decimal import Decimal
from typing import Any

SCALARS = {str, int, float, bool, type(None), bytes, complex, Decimal, date, datetime, time, timedelta}
MAX_ITEMS = 5_000_000
TOO_LARGE = "the result is too large; give only the part that is needed"
NO_WORDS = ("no", "false", "아니요", "아니오", "아닙니다")
_NO_DEFAULT = ["no default"]
_noes: set[str] = set()
"""The texts among the inputs that say no."""


def field(value: Any, name: str) -> Any:
    """Models write `x.a` and `x["a"]` alike, and objects arrive as dicts."""
    return value[name] if isinstance(value, dict) else getattr(value, name)


def has_attribute(value: Any, name: str) -> bool:
    return name in value if isinstance(value, dict) else hasattr(value, name)


def attribute(value: Any, name: str, default: Any = _NO_DEFAULT) -> Any:
    return field(value, name) if default is _NO_DEFAULT or has_attribute(value, name) else default


def loads(value: Any, **options: Any) -> Any:
    """The planner cannot tell a reply with JSON in it from one that is data already."""
    return json.loads(value, **options) if isinstance(value, (str, bytes)) else value


def is_bare_no(value: Any) -> bool:
    return isinstance(value, str) and len(value) < 12 and value.strip(" \n.!*").lower() in NO_WORDS


def set_noes(sentences: list[str]) -> None:
    _noes.clear()
    _noes.update(sentences)


def condition(value: Any) -> Any:
    """Python takes any text for true, which is never what a plan means by a model's or a tool's "No"."""
    if isinstance(value, str) and (value in _noes or is_bare_no(value)):
        raise TypeError(f"the text {value!r} stands as a condition, and would count as true; compare it with a word")
    return value


def conditions(items: Any) -> Any:
    return map(condition, items)


def iterator(items: Any) -> Any:
    return iter(items)


def lazily(compute: Any, items: Any) -> Any:
    """What `compute` gives for the items, as far as it is asked for. Chunks are much faster than single items."""
    if not isinstance(items, (list, tuple)):  # it may be endless, or used again
        return itertools.chain.from_iterable(map(lambda item: compute([item]), items))  # noqa: C417

    def of_chunk(start: int) -> Any:
        chunk = items[start : start + 256]
        try:
            return compute(chunk)
        except Exception:  # Python might have stopped before the item that fails
            return lazily(compute, iter(chunk))

    return itertools.chain.from_iterable(map(of_chunk, range(0, len(items), 256)))


def listed(value: Any) -> list[Any]:
    """The items of a view, a range or an iterator."""
    try:
        items = iter(value)
    except TypeError:
        raise TypeError(f"a {type(value).__name__} is not data; use it in the line that makes it") from None
    taken = list(itertools.islice(items, MAX_ITEMS + 1))
    if len(taken) > MAX_ITEMS:
        raise ValueError(TOO_LARGE)
    return taken


def printable(value: Any) -> Any:
    if type(value) in SCALARS or isinstance(value, (list, tuple, dict, set, frozenset, Exception, type)):
        return value
    return value if type(value).__name__.endswith("timezone") else listed(value)


def string(value: Any) -> str:
    return str(printable(value))


def piece(value: Any) -> str:
    """A field of an f-string."""
    return str(printable(value))


def quoted(value: Any) -> str:
    return repr(printable(value))


def formatted(value: Any, spec: str) -> str:
    return format(value, spec)
