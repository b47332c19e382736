"""Outputs as the plain data that the sandbox takes, and back."""

from collections import deque
from collections.abc import ItemsView, Iterator, KeysView, Mapping, ValuesView
from dataclasses import fields, is_dataclass
from datetime import date, datetime, time, timedelta, timezone
from decimal import Decimal
from enum import Enum
from typing import Any
from zoneinfo import ZoneInfo

from pydantic import BaseModel, RootModel

from planner_agent.storage.codec import Unsaved
from planner_agent.storage.columns import columns_of, rows_of
from planner_agent.text import in_order, is_only_described, is_table, jsonable

MAX_DEPTH = 100
_SCALARS = frozenset([str, int, float, bool, type(None), bytes, Decimal, date, time, timedelta])


class _Ordered:
    """The sandbox keeps the order in which it is given a set. That must be a fan-out's, or `zip(s, replies)` lies."""

    order: list[Any]

    def __iter__(self) -> Iterator[Any]:
        return iter(self.order)


class _Set(_Ordered, set[Any]):
    pass


class _FrozenSet(_Ordered, frozenset[Any]):
    pass


class Converter:
    def __init__(self) -> None:
        self.zones: set[str] = set()
        self._open: set[int] = set()
        self._done: dict[int, tuple[Any, Any]] = {}  # with the original, so that no other object takes its id

    def plain(self, value: Any) -> Any:
        """Raises TypeError or ValueError, since a description in the value's place would be computed with."""
        if type(value) in _SCALARS:
            return value
        if type(value) is datetime:
            return self._with_fixed_offset(value)
        if id(value) in self._open:
            raise ValueError(f"a {type(value).__name__} contains itself")
        if len(self._open) >= MAX_DEPTH:
            raise ValueError(f"a value is nested more than {MAX_DEPTH} deep")
        if id(value) not in self._done:
            self._open.add(id(value))
            self._done[id(value)] = value, self._converted(value)
            self._open.remove(id(value))
        return self._done[id(value)][1]

    def plain_columns(self, value: Any) -> dict[str, list[Any]] | None:
        """None unless it is a long table, or a long list of like records."""
        rows = _from_pandas(value) if is_table(value) else value
        columns = columns_of(rows) if type(rows) is list else None
        if not columns or isinstance(rows[0], RootModel | Unsaved | Enum):
            return None
        computed = type(rows[0]).__pydantic_computed_fields__ if isinstance(rows[0], BaseModel) else ()
        columns |= {name: [getattr(row, name) for row in rows] for name in computed}
        return {name: self._plain_items(column) for name, column in columns.items()}

    def _plain_items(self, items: list[Any]) -> list[Any]:
        return items if _SCALARS.issuperset(map(type, items)) else list(map(self.plain, items))

    def _converted(self, value: Any) -> Any:
        if type(value) is dict:
            if _SCALARS.issuperset(map(type, value.values())) and _SCALARS.issuperset(map(type, value)):
                return value
            return {self.plain(key): self.plain(inner) for key, inner in value.items()}
        if type(value) is list:
            columns = self.plain_columns(value)
            return list(rows_of(columns)) if columns else self._plain_items(value)
        if type(value) is tuple:
            return tuple(map(self.plain, value))
        if type(value) in (set, frozenset):
            items = list(map(self.plain, in_order(value)))
            ordered = _Set(items) if type(value) is set else _FrozenSet(items)
            ordered.order = items
            return ordered
        if isinstance(value, tuple) and hasattr(value, "_fields"):
            from pydantic_monty import MontyNamedTuple  # unlike the value's own class, a `Relay` can always pickle it

            return MontyNamedTuple(type(value).__name__, value._fields, list(map(self.plain, value)))
        return self.plain(_simpler(value))

    def _with_fixed_offset(self, moment: datetime) -> datetime:
        """The offset is named after its zone, by which `inside.zones` puts it right after arithmetic."""
        offset = moment.utcoffset()
        if offset is None or type(moment.tzinfo) is timezone:
            return moment
        key = getattr(moment.tzinfo, "key", None)
        if key is None or key == "UTC":
            return moment.replace(tzinfo=timezone(offset))
        self.zones.add(key)
        return moment.replace(tzinfo=timezone(offset, key))


def _simpler(value: Any) -> Any:
    """One step towards plain data."""
    if isinstance(value, Unsaved):
        raise ValueError(f"a value could not be saved: {value.description}")
    if isinstance(value, Enum):
        return value.value
    if isinstance(value, RootModel):
        return value.root
    if isinstance(value, BaseModel):
        computed = type(value).__pydantic_computed_fields__
        return dict(iter(value)) | {name: getattr(value, name) for name in computed}
    if is_dataclass(value) and not isinstance(value, type):
        return {field.name: getattr(value, field.name) for field in fields(value)}
    if isinstance(value, Mapping):
        return dict(value)
    if isinstance(value, list | tuple | set | frozenset | deque | range | KeysView | ValuesView | ItemsView):
        return list(value)
    library = type(value).__module__.partition(".")[0]
    if library == "pandas":
        return _from_pandas(value)
    if library == "numpy" and hasattr(value, "dtype"):
        return _from_numpy(value)
    if isinstance(value, datetime):
        return datetime.combine(value.date(), value.timetz())
    if isinstance(value, bytes | bytearray):
        return bytes(memoryview(value))
    if isinstance(value, str):
        return "".join(value)
    if not is_only_described(value):  # such as a UUID or a path
        return jsonable(value)
    attributes = {name: inner for name, inner in getattr(value, "__dict__", {}).items() if not name.startswith("_")}
    if not attributes or callable(value):
        raise TypeError(f"a {type(value).__name__} is not data; it can only be passed whole to a tool")
    return attributes


def _from_pandas(value: Any) -> Any:
    """Whatever pandas counts as missing is None."""
    if type(value).__name__ in ("NaTType", "NAType"):
        return None
    if isinstance(value, datetime):
        return datetime.combine(value.date(), value.timetz())
    if isinstance(value, timedelta):
        return timedelta(value.days, value.seconds, value.microseconds)
    if is_table(value):
        has_labels = any(name is not None and name not in value.columns for name in value.index.names)
        table = value.reset_index() if has_labels or value.index.dtype.kind not in "iu" else value
        columns = [_from_pandas(column) for _, column in table.items()]
        names = list(table.columns)
        return [dict(zip(names, row, strict=True)) for row in zip(*columns, strict=True)]
    if hasattr(value, "isna"):
        return [None if is_missing else each for each, is_missing in zip(value.tolist(), value.isna(), strict=True)]
    return str(value)  # a period or an interval


def _from_numpy(value: Any) -> Any:
    if value.dtype.kind in "mM" and value.dtype.name.endswith("[ns]"):  # these would become integers
        value = value.astype(value.dtype.name.replace("[ns]", "[us]"))
    return value.tolist()


def with_zones(value: Any, zones: frozenset[str]) -> Any:
    """A result whose datetimes are in their zones again."""
    if type(value) is datetime and (key := value.tzname()) in zones:
        return value.astimezone(ZoneInfo(key))
    if isinstance(value, dict):
        pairs = [(with_zones(key, zones), with_zones(inner, zones)) for key, inner in value.items()]
        value.clear()  # and filled again, since it may be a Counter or a defaultdict
        dict.update(value, pairs)
    if type(value) in (list, tuple, set, frozenset):
        return type(value)(with_zones(each, zones) for each in value)
    return value
