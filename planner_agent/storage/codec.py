"""Objects as data that any checkpointer stores under its strictest settings, and back.

Unpacking imports no user module and calls no user constructor: a class is used only if already loaded.
"""

import re
from collections import deque
from collections.abc import Callable, Iterable
from dataclasses import dataclass, fields, is_dataclass
from datetime import UTC, date, datetime, time, timedelta, timezone
from decimal import Decimal
from enum import Enum
from fractions import Fraction
from hashlib import blake2b
from ipaddress import IPv4Address, IPv6Address
from itertools import chain
from operator import attrgetter
from pathlib import Path, PurePosixPath, PureWindowsPath
from typing import Any
from uuid import UUID
from zoneinfo import ZoneInfo

from langchain_core.messages import BaseMessage
from langgraph.checkpoint.serde.jsonplus import JsonPlusSerializer
from langgraph.types import Interrupt, Send
from pydantic import BaseModel

from planner_agent.errors import SetupError
from planner_agent.plan.classes import class_name, loaded_class
from planner_agent.plan.schemas import restored, stored
from planner_agent.storage import tables
from planner_agent.storage.columns import MANY_ROWS, columns_of, rows_of
from planner_agent.storage.moved import is_ours, unknown_data
from planner_agent.storage.rebuilding import our_builder, rebuild
from planner_agent.text import description

TAG = "$planner"
_PLAIN = (type(None), bool, float)
_NESTED = frozenset([list, dict])
_SIMPLE = (str, int, float)
_NATIVE = (date, timedelta, Decimal, UUID)  # LangGraph stores these safely and exactly
_IN_ROWS = frozenset([*_PLAIN, *_NESTED, *_SIMPLE, *_NATIVE, datetime])
_COLLECTIONS = (tuple, set, frozenset, deque)
_CLOCK = ("hour", "minute", "second", "microsecond", "tzinfo", "fold")
# Standard types, and the arguments from which each is made again.
_ARGUMENTS: dict[type, Callable[[Any], Iterable[Any]]] = {
    datetime: attrgetter("year", "month", "day", *_CLOCK),
    time: attrgetter(*_CLOCK),
    timezone: lambda zone: [zone.utcoffset(None)],
    ZoneInfo: lambda zone: [zone.key],
    complex: attrgetter("real", "imag"),
    range: attrgetter("start", "stop", "step"),
    Fraction: Fraction.as_integer_ratio,
    bytearray: lambda data: [bytes(data)],
    **dict.fromkeys([type(Path()), PurePosixPath, PureWindowsPath, IPv4Address, IPv6Address], lambda it: [str(it)]),
}
_STANDARD: dict[str, Any] = {kind.__name__: kind for kind in (*_COLLECTIONS, *_ARGUMENTS)}
# Any other subclass of these is stored as its base.
_BASES: dict[type, Callable[[Any], Any]] = {
    str: str.__str__,
    int: int.__int__,
    float: float.__float__,
    list: list,
    tuple: tuple,
    set: set,
}
# LangGraph stores each of these with the name of its class, which is slow for a whole column.
_FROM_TEXT: dict[type, Callable[[str], Any]] = {
    date: date.fromisoformat,
    datetime: datetime.fromisoformat,
    Decimal: Decimal,
    UUID: UUID,
}
_TEXT_KINDS = {kind.__name__: kind for kind in _FROM_TEXT}
_SURROGATE = re.compile("[\ud800-\udfff]")
MAX_DEPTH = 60
_LARGE = 256
_ROOM_FOR_A_ROW = 1000  # bytes, on average
_ROOM_FOR_A_VALUE = 16  # with its key
_serialise = JsonPlusSerializer().dumps_typed


@dataclass(frozen=True)
class Unsaved:
    """Stands, after a resume, for an object that could not be stored."""

    description: str


def _is_langgraphs(value: Any) -> bool:
    """Whether LangGraph must find this object in a checkpoint as it is."""
    kind = type(value)
    return BaseMessage in kind.__mro__ or isinstance(value, BaseException) or kind.__module__.startswith("langgraph.")


def _is_machinery(value: Any) -> bool:
    """Whether it steers a graph or a checkpointer, so that nothing could stand in for it."""
    return type(value) is Send or type(value).__module__.startswith("langgraph.checkpoint.serde.")


def _is_utf8(text: str) -> bool:
    return text.isascii() or not _SURROGATE.search(text)


def has_plain_keys(value: dict[Any, Any]) -> bool:
    for key in value:
        if type(key) is not str or not (key.isascii() or _is_utf8(key)):
            return False
    return TAG not in value


class Packer:
    """Packs any value without raising. What cannot be read or stored becomes an `Unsaved`.

    A `canonical` packing is for naming. It leaves out the classes, which a resumed run may not have.
    """

    def __init__(self, share: bool = True, canonical: bool = False) -> None:
        self._canonical = canonical
        # An observation is often the output too; `share` stores such a value once.
        self._share = share
        self._seen: dict[int, tuple[Any, Any]] = {}  # by identity: what it is stored under, and the object
        self._within: set[int] = set()
        self.lossy = False
        self.stand_ins: list[Unsaved] = []
        self.trial: Callable[[Any], object] | None = _serialise
        """What the packing is for. An object such as a message is left as it is only if this takes it."""

    def pack(self, value: Any) -> Any:
        kind = type(value)
        if kind is str:
            if len(value) < _LARGE and value.isascii():
                return value
        elif kind in _PLAIN or (kind is int and abs(value) < 2**63) or kind in _NATIVE:
            return value
        identity, within = id(value), self._within
        if identity in self._seen and (repeat := self._repeat(value)):
            return repeat
        if identity in within or len(within) >= MAX_DEPTH:
            return self._lose(f"{kind.__name__}: it contains itself, or is nested too deeply")
        within.add(identity)
        seen_before = len(self._seen)
        try:
            packed = self._pack(value)
        except MemoryError:
            raise
        except Exception:  # reading an object runs its own code
            while len(self._seen) > seen_before:  # these went with the half-packed value
                self._seen.popitem()
            return self._lose(f"{kind.__name__}: {description(value, 500)}")
        finally:
            within.remove(identity)
        return self._keep(value, packed)

    def _keep(self, value: Any, packed: Any) -> Any:
        """What stands in the place of a value that has been packed."""
        if not (self._share and _is_worth_sharing(value)):
            return packed
        number = len(self._seen)
        self._seen[id(value)] = number, value
        return {TAG: "shared", "v": packed, "number": number}

    def _repeat(self, value: Any) -> dict[str, Any] | None:
        """What stands for an object that has been kept before, unless it must be packed again."""
        return {TAG: "same", "v": self._seen[id(value)][0]}

    def _pack(self, value: Any) -> Any:
        kind, pack = type(value), self.pack
        if kind is str:
            return value if _is_utf8(value) else {TAG: "surrogates", "v": value.encode(errors="surrogatepass")}
        if kind is int:
            return {TAG: "int", "v": hex(value)}
        if kind is list and len(value) >= MANY_ROWS and not self._canonical:
            return self._pack_columns(value, value) or _as_texts(value) or self._pack_rows(value)
        if kind is list or (kind is tuple and self._canonical):
            return [pack(item) for item in value]
        if isinstance(value, dict):
            return self._pack_dict(value)
        if kind is Interrupt and not self._canonical:
            return self._instance(value, _declared_fields(value))
        if self._canonical and isinstance(value, BaseException):
            return pack(repr(value))  # which is how it comes back from a checkpoint
        if kind is re.Pattern and isinstance(value.pattern, str) and not _is_utf8(value.pattern):
            return self._lose(f"Pattern: {description(value, 500)}")
        if kind is bytes or ((kind is re.Pattern or _is_langgraphs(value)) and self.can_leave(value)):
            return value
        if isinstance(value, BaseModel):
            return self._instance(value, _given_fields(kind, value))
        if kind is Unsaved:
            self.stand_ins.append(value)
            self.lossy |= self._canonical  # so it is named as the object was before the resume
        if is_dataclass(value) and not isinstance(value, type):
            return self._instance(value, _declared_fields(value))
        if isinstance(value, Enum):
            return self._instance(value, value.value)
        if isinstance(value, tuple) and hasattr(value, "_fields"):
            return self._instance(value, list(value))
        if kind in _COLLECTIONS:
            items = [pack(item) for item in value]
            if kind in (set, frozenset) and not self._share:  # a shared value must come before its repeats
                items.sort(key=repr)
            return {TAG: kind.__name__, "v": items}
        if kind in (datetime, time) and type(value.tzinfo) not in (type(None), timezone, ZoneInfo):
            offset = value.utcoffset()  # another library's zone is kept as its offset
            value = value.replace(tzinfo=None if offset is None else timezone(offset))
        if kind in _ARGUMENTS:
            return {TAG: "made", "kind": kind.__name__, "v": [pack(part) for part in _ARGUMENTS[kind](value)]}
        if isinstance(value, type) and issubclass(value, BaseModel):
            return {TAG: "schema", "v": stored(value)}
        if (parts := tables.take_apart(value)) is not None:
            return {TAG: "table", "v": pack(parts)}
        for base, plain in _BASES.items():
            if isinstance(value, base):
                return pack(plain(value))
        return self._lose(f"{kind.__name__}: {description(value, 500)}")

    def _pack_dict(self, value: dict[Any, Any]) -> Any:
        pack = self.pack
        if not has_plain_keys(value):
            return {TAG: "dict", "v": [[pack(key), pack(item)] for key, item in value.items()]}
        if type(value) is dict and len(value) >= MANY_ROWS and not self._canonical:
            rows = list(value.values())
            if table := self._pack_columns(rows, value):
                return table | {"keys": list(value)}
            return dict(zip(value, self._pack_rows(rows), strict=True))
        return {key: pack(value[key]) for key in (sorted(value) if self._canonical else value)}

    def _pack_columns(self, rows: list[Any], holder: object) -> dict[str, Any] | None:
        """None unless the rows, which `holder` has, are like records of the user's."""
        kind = type(rows[0])
        if is_ours(str(kind.__module__)) or _is_langgraphs(rows[0]):
            return None
        columns = columns_of(rows)
        if not (columns and has_plain_keys(columns) and self._within.isdisjoint(map(id, rows))):
            return None
        # Records inside a column go one by one, since only then is one that comes again, or a cycle, noticed.
        packed = {name: _as_texts(column) or self._pack_rows(column, rows) for name, column in columns.items()}
        return {TAG: "columns", "class": None if kind is dict else class_name(kind), "v": packed}

    def _pack_rows(self, rows: list[Any], owners: list[Any] | None = None) -> list[Any]:
        """They are checked many at a time, which is far quicker than packing each. An odd one slows only its batch.

        For a column, `owners` are the records that its cells are from.
        """
        packed: list[Any] = []
        for start in range(0, len(rows), MANY_ROWS):
            batch = rows[start : start + MANY_ROWS]
            if _need_no_packing(batch, MAX_DEPTH - len(self._within) - bool(owners)):
                packed += batch
            elif owners:
                packed += map(self._pack_cell, batch, owners[start : start + MANY_ROWS])
            else:
                packed += map(self.pack, batch)
        return packed

    def _pack_cell(self, cell: Any, owner: Any) -> Any:
        """A cycle must be cut where it is for a `digest`, or a resumed run would take the value for another."""
        self._within.add(id(owner))
        try:
            return self.pack(cell)
        finally:
            self._within.discard(id(owner))

    def can_leave(self, value: Any) -> bool:
        """Whether an object of LangGraph's can stay as it is. A message may hold a 20-digit integer, for one."""
        if self.trial is None or _is_machinery(value):
            return True
        try:
            self.trial(value)
        except Exception:
            return False
        return True

    def _instance(self, value: Any, state: Any) -> Any:
        packed = self._pack(state) if type(state) in (dict, list) else self.pack(state)
        return packed if self._canonical else {TAG: "object", "class": class_name(type(value)), "v": packed}

    def _lose(self, description: str) -> Any:
        self.lossy = True
        return Packer(False, self._canonical).pack(Unsaved(description))


def _need_no_packing(items: list[Any], levels: int) -> bool:
    """Whether they are small, and LangGraph stores them exactly. Going by levels keeps the work out of Python."""
    room = _ROOM_FOR_A_ROW * len(items)  # larger ones may be worth sharing, and a cycle has no end
    level = items
    for _ in range(levels):
        kinds = set(map(type, level))
        if not kinds <= _IN_ROWS or not all(map(_is_kept_by_isoformat, _of_kind(datetime, level, kinds))):
            return False
        texts, numbers, dicts, lists = (_of_kind(kind, level, kinds) for kind in (str, int, dict, list))
        room -= sum(map(len, texts)) + _ROOM_FOR_A_VALUE * sum(map(len, chain(dicts, lists)))
        if room < 0 or not _is_utf8("".join(texts)) or max(map(abs, numbers), default=0) >= 2**63:
            return False
        if not has_plain_keys(dict.fromkeys(chain.from_iterable(dicts))):
            return False
        level = [*chain.from_iterable(map(dict.values, dicts)), *chain.from_iterable(lists)]
        if not level:
            return True
    return False


def _as_texts(values: list[Any]) -> dict[str, Any] | None:
    """None unless all that are not None are of one of the classes in `_FROM_TEXT`."""
    kinds = set(map(type, values)) - {type(None)}
    if len(kinds) != 1 or not kinds <= _FROM_TEXT.keys():
        return None
    if not all(map(_is_kept_by_isoformat, _of_kind(datetime, values, kinds))):
        return None
    return {TAG: "texts", "kind": kinds.pop().__name__, "v": [None if each is None else str(each) for each in values]}


def _is_kept_by_isoformat(moment: datetime) -> bool:
    return (moment.tzinfo is None or moment.tzinfo is UTC) and not moment.fold


def _of_kind(kind: type, values: list[Any], kinds: set[type]) -> list[Any]:
    return [value for value in values if type(value) is kind] if kind in kinds else []


def _is_worth_sharing(value: Any) -> bool:
    if type(value) in (str, bytes):
        return len(value) >= _LARGE
    if type(value) in (list, dict):
        return len(value) >= 8
    return tables.is_array(value)


def _declared_fields(value: Any) -> dict[str, Any]:
    return {field.name: getattr(value, field.name, None) for field in fields(value)}


def _given_fields(model: type[BaseModel], values: Iterable[tuple[str, Any]]) -> dict[str, Any]:
    """Those that do not have their default."""
    known, given = model.__pydantic_fields__, {}
    for name, value in values:
        if name in known:
            default = known[name].default
            if value is default or (type(value) is type(default) and type(value) in _SIMPLE and value == default):
                continue
            if known[name].exclude_if and type(value) is dict and value == default == {}:
                continue  # so that adding such a field changes no digest
        given[name] = value
    return given


class Unpacker:
    def __init__(self) -> None:
        self._shared: dict[int, Any] = {}

    def unpack(self, data: Any) -> Any:
        kind = type(data)
        if kind is dict:
            if TAG in data:
                return self._tagged(data)
            places = data.items()
        elif kind is list:
            places = enumerate(data)
        else:
            return data
        whole = data.copy()  # most items need no unpacking, and a copy takes them at once
        for place, item in places:
            if type(item) in _NESTED:
                whole[place] = self.unpack(item)
        return whole

    def _tagged(self, data: dict[str, Any]) -> Any:
        tag, value = data[TAG], self.unpack(data["v"])
        if tag == "shared":
            return self._shared.setdefault(data["number"], value)
        if tag == "same":
            return self._shared[value]
        if tag == "object" and is_ours(data["class"]):
            return our_builder(data["class"])(value)
        try:
            return _make(data, value)
        except (SetupError, ImportError, MemoryError):  # these can be mended, and the run then resumed
            raise
        except Exception as error:  # such as a key whose class is gone, and whose fields cannot be hashed
            return Unsaved(f"{data.get('class', tag)}: it could not be made again ({type(error).__name__})")


def _make(data: dict[str, Any], value: Any) -> Any:
    """The object that tagged data stands for, from its unpacked parts."""
    match data[TAG]:
        case "surrogates":
            return value.decode(errors="surrogatepass")
        case "int":
            return int(value, 16)
        case "dict":
            return dict(value)
        case "schema":
            return restored(value)
        case "table":
            return tables.put_together(value)
        case "object":
            return rebuild(loaded_class(data["class"]), value)
        case "texts":
            from_text = _FROM_TEXT[_TEXT_KINDS[data["kind"]]]
            return [None if text is None else from_text(text) for text in value]
        case "columns":
            rows = _records(data["class"] and loaded_class(data["class"]), rows_of(value))
            return dict(zip(data["keys"], rows, strict=True)) if "keys" in data else rows
        case "made":
            folded = {"fold": value.pop()} if data["kind"] in ("datetime", "time") else {}
            return _standard(data["kind"])(*value, **folded)
    return _standard(data[TAG])(value)


def _records(cls: type | None, rows: Iterable[dict[str, Any]]) -> list[Any]:
    if cls and issubclass(cls, BaseModel):  # as if each had been stored alone, so that `exclude_unset` agrees
        rows = (_given_fields(cls, row.items()) for row in rows)
    return [rebuild(cls, row) for row in rows]


def _standard(kind: str) -> Any:
    if kind not in _STANDARD:
        raise unknown_data(f"a value of the kind {kind!r}")
    return _STANDARD[kind]


def pack(value: Any) -> Any:
    return Packer().pack(value)


def unpack(data: Any) -> Any:
    return Unpacker().unpack(data)


def lost_in(value: Any) -> list[Unsaved]:
    packer = Packer()
    packer.pack(value)
    return packer.stand_ins


def digest(*values: Any, packer: Packer | None = None) -> str:
    """A name for these values that is the same in every process, in the form of an interrupt id."""
    packer = packer or Packer(share=False, canonical=True)
    packer.trial = repr
    text = repr(packer.pack(list(values)))
    return blake2b(text.encode(errors="surrogatepass"), digest_size=16).hexdigest()
