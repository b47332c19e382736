"""Outputs as the plain data that the sandbox takes, and their shapes in words."""

from dataclasses import fields, is_dataclass
from datetime import date, time, timedelta
from decimal import Decimal
from enum import Enum
from typing import Any

from pydantic import BaseModel

from planner_agent.plan.refs import as_data
from planner_agent.text import is_table, jsonable, preview

_SCALARS = frozenset([str, int, float, bool, type(None), bytes, Decimal])


def plain(value: Any) -> Any:
    kind = type(value)
    if kind in _SCALARS:
        return value
    if isinstance(value, dict):
        if _SCALARS.issuperset(map(type, value.values())) and _SCALARS.issuperset(map(type, value)):
            return value
        return {plain(key): plain(inner) for key, inner in value.items()}
    if kind in (list, tuple, set, frozenset):
        return kind(map(plain, value))
    if isinstance(value, Enum):
        return plain(value.value)
    if isinstance(value, BaseModel):
        return plain(dict(value))
    if is_dataclass(value) and not isinstance(value, type):
        return {field.name: plain(getattr(value, field.name)) for field in fields(value)}
    if is_table(value):
        return plain(value.to_dict("records"))
    if isinstance(value, date | time | timedelta):
        return value
    return plain(value.tolist()) if hasattr(value, "tolist") else jsonable(value)


def with_json_read(value: Any) -> Any:
    """A reply, or each reply of a fan-out, as data if it is JSON in a string."""
    if type(value) is list and any(type(each) is str for each in value):
        return list(map(with_json_read, value))
    return as_data(value)


def shape(name: str, value: Any) -> str:
    if isinstance(value, list | tuple) and len(value) > 2:
        gaps = sum(each is None for each in value)
        of_them = f", {gaps} of them None" if gaps else ""
        return f"{name} is a list of {len(value)}{of_them}, such as {preview(value[0], 400)}"
    return f"{name} is {'the text ' if isinstance(value, str) else ''}{preview(value, 400)}"
