"""Parts of the standard library that models use, and that Monty lacks."""

import collections
from datetime import datetime, timedelta, timezone
from typing import Any

_IsoDate = collections.namedtuple("_IsoDate", "year week weekday")


def duration(
    days: float = 0,
    seconds: float = 0,
    microseconds: float = 0,
    milliseconds: float = 0,
    minutes: float = 0,
    hours: float = 0,
    weeks: float = 0,
) -> timedelta:
    """Monty's `timedelta` takes only integers."""
    all_seconds = (((weeks * 7 + days) * 24 + hours) * 60 + minutes) * 60 + seconds
    whole = int(all_seconds)
    rest = (all_seconds - whole) * 1_000_000 + milliseconds * 1000 + microseconds
    return timedelta(seconds=whole, microseconds=round(rest))


def isocalendar(day: Any) -> Any:
    return _IsoDate(int(day.strftime("%G")), int(day.strftime("%V")), day.isoweekday())


def utcnow() -> datetime:
    return datetime.now(timezone.utc).replace(tzinfo=None)  # noqa: UP017


def utcfromtimestamp(seconds: float) -> datetime:
    return datetime.fromtimestamp(seconds, timezone.utc).replace(tzinfo=None)  # noqa: UP017


def union(first: Any, *others: Any) -> Any:
    """Monty's takes one other set, as do the next two."""
    return first.union([each for other in others for each in other])


def difference(first: Any, *others: Any) -> Any:
    return first.difference([each for other in others for each in other])


def intersection(first: Any, *others: Any) -> Any:
    for other in others:
        first = first.intersection(other)
    return first.copy()


def ascii_repr(value: Any) -> str:
    return repr(value).encode("ascii", "backslashreplace").decode()
