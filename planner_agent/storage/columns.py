"""A long list of like records as columns, which are checked and converted far faster than one row at a time."""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import fields, is_dataclass
from itertools import repeat
from operator import attrgetter, itemgetter
from typing import Any

from pydantic import BaseModel

MANY_ROWS = 100


def columns_of(rows: list[Any]) -> dict[str, list[Any]] | None:
    """None unless they are many, and all are dicts, Pydantic models or dataclasses of one class and the same fields."""
    if len(rows) < MANY_ROWS or len(set(map(type, rows))) > 1:
        return None
    kind = type(rows[0])
    try:
        if kind is dict:
            return _columns_of_dicts(rows)
        if issubclass(kind, BaseModel):
            columns = _columns_of_dicts(list(map(vars, rows)))
            has_extras = any(map(attrgetter("__pydantic_extra__"), rows))
            return columns if columns and columns.keys() == kind.__pydantic_fields__.keys() and not has_extras else None
        if is_dataclass(kind) and not issubclass(kind, dict):
            return {field.name: list(map(attrgetter(field.name), rows)) for field in fields(kind)} or None
    except Exception:  # reading an object runs its own code
        return None
    return None


def _columns_of_dicts(rows: list[dict[Any, Any]]) -> dict[str, list[Any]] | None:
    names = tuple(rows[0])
    if set(map(type, names)) != {str} or not all(map(names.__eq__, map(tuple, rows))):
        return None
    return {name: list(map(itemgetter(name), rows)) for name in names}


def rows_of(columns: Mapping[str, Iterable[Any]]) -> Iterator[dict[str, Any]]:
    return map(dict, map(zip, repeat(list(columns)), zip(*columns.values(), strict=True)))
