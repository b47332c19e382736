"""Arithmetic on datetimes in a time zone. Here they have a fixed offset, whose name is the zone's key."""

from datetime import datetime
from typing import Any

from planner_agent.sandbox.interpreter import in_zone


def _zone_of(value: Any, keys: tuple[str, ...]) -> str | None:
    return value.tzname() if isinstance(value, datetime) and value.tzname() in keys else None


def by_wall_time(value: Any, keys: tuple[str, ...]) -> Any:
    key = _zone_of(value, keys)
    return in_zone(value.replace(tzinfo=None), key) if key else value


def by_instant(value: Any, keys: tuple[str, ...]) -> Any:
    key = _zone_of(value, keys)
    return in_zone(value, key) if key else value


def minus(left: Any, right: Any, keys: tuple[str, ...]) -> Any:
    """As in Python, two times in one zone differ by what its clocks show."""
    key = _zone_of(left, keys)
    if key and key == _zone_of(right, keys):
        return left.replace(tzinfo=None) - right.replace(tzinfo=None)
    return by_wall_time(left - right, keys)
