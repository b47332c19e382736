"""Values in a plan that JSON would change, such as dates and decimals. Each is written under the name of its type."""

from base64 import b64decode, b64encode
from collections.abc import Callable
from datetime import date, datetime, time, timedelta
from decimal import Decimal
from math import isfinite
from pathlib import Path
from typing import Any
from uuid import UUID
from zoneinfo import ZoneInfo

from planner_agent.errors import PlanError


def _with_zone(value: datetime | time) -> str:
    # The offset alone would lose daylight saving. The brackets are RFC 9557's.
    return value.isoformat() + (f"[{value.tzinfo.key}]" if isinstance(value.tzinfo, ZoneInfo) else "")


def _read_datetime(text: str) -> datetime:
    stamp, _, zone = text.removesuffix("]").partition("[")
    value = datetime.fromisoformat(stamp)
    return value.astimezone(ZoneInfo(zone)) if zone else value


def _read_time(text: str) -> time:
    stamp, _, zone = text.removesuffix("]").partition("[")
    value = time.fromisoformat(stamp)
    return value.replace(tzinfo=ZoneInfo(zone)) if zone else value


_TYPES: dict[str, tuple[type, Callable[[Any], Any], Callable[[Any], Any]]] = {
    "datetime": (datetime, _with_zone, _read_datetime),  # before `date`, of which it is a subclass
    "date": (date, date.isoformat, date.fromisoformat),
    "time": (time, _with_zone, _read_time),
    "timedelta": (
        timedelta,
        lambda span: [span.days, span.seconds, span.microseconds],
        lambda parts: timedelta(*parts),
    ),
    "decimal": (Decimal, str, Decimal),
    "float": (float, str, float),
    "uuid": (UUID, str, UUID),
    "path": (Path, Path.as_posix, Path),
    "bytes": (bytes, lambda data: b64encode(data).decode(), lambda text: b64decode(text, validate=True)),
    "tuple": (tuple, list, tuple),
    "set": (set, lambda items: sorted(items, key=repr), set),
    "frozenset": (frozenset, lambda items: sorted(items, key=repr), frozenset),
    "dict": (dict, lambda pairs: [list(pair) for pair in pairs.items()], dict),
}


def written(value: Any) -> dict[str, Any] | None:
    """`{name of its type: plainer form}`, or None if JSON keeps the value or this cannot."""
    if isinstance(value, float) and isfinite(value):
        return None
    if type(value) is dict and all(isinstance(key, str) for key in value):
        return None
    return next(({name: write(value)} for name, (kind, write, _) in _TYPES.items() if isinstance(value, kind)), None)


def read(form: dict[str, Any]) -> Any:
    try:
        [(name, plain)] = form.items()
        return _TYPES[name][2](plain)
    except (ValueError, TypeError, LookupError, ArithmeticError, AttributeError):
        if form.keys() & {"date", "datetime"}:
            raise PlanError(f"{str(form)[:80]} must be written as in 2026-01-31, or 2026-01-31T09:30.") from None
        raise PlanError(f"{str(form)[:80]} is not a value of one of these types: {', '.join(_TYPES)}.") from None
