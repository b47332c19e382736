"""Objects as data that any checkpointer stores under its strictest settings, and back.

Unpacking imports no user module and calls no user constructor: a class is used only if already loaded.
"""

import dataclasses
from collections import deque
from dataclasses import dataclass
from datetime import date, datetime, time, timedelta
from decimal import Decimal
from enum import Enum
from hashlib import blake2b
from pathlib import PurePath
from typing import Any
from uuid import UUID

from pydantic import BaseModel

from planner_agent.plan.classes import class_name, loaded_class
from planner_agent.plan.schemas import restored, stored
from planner_agent.runtime import tables
from planner_agent.text import preview

TAG = "$planner"
_PLAIN = (type(None), bool, float)
_NATIVE = (date, datetime, time, timedelta, Decimal, UUID)  # LangGraph stores these safely itself
_COLLECTIONS: dict[str, Any] = {"tuple": tuple, "set": set, "frozenset": frozenset, "deque": deque}
_LARGE = 256


@dataclass(frozen=True)
class Unsaved:
    """Stands, after a resume, for an object that could not be stored."""

    description: str


def _is_langchains(value: Any) -> bool:
    """Whether LangGraph's serialiser has its own way with this object."""
    return type(value).__module__.startswith(("langchain", "langgraph")) or isinstance(value, BaseException)


class Packer:
    def __init__(self, share: bool = True, canonical: bool = False) -> None:
        self._canonical = canonical
        # An observation is often the output too; `share` stores such a value once.
        self._shared: dict[int, tuple[int, Any]] | None = {} if share else None
        self.lossy = False

    def pack(self, value: Any) -> Any:
        kind = type(value)
        if kind in _PLAIN or (kind is str and len(value) < _LARGE and value.isascii()):
            return value
        large = len(value) >= _LARGE if kind in (str, bytes) else tables.is_array(value)
        if self._shared is None or not (large or (kind in (list, dict) and len(value) >= 8)):
            return self._pack(value)
        if id(value) in self._shared:
            return {TAG: "same", "v": self._shared[id(value)][0]}
        packed = self._pack(value)
        number = len(self._shared)
        self._shared[id(value)] = number, value
        return {TAG: "shared", "v": packed, "number": number}

    def _pack(self, value: Any) -> Any:
        kind, pack = type(value), self.pack
        if kind is str:
            try:
                value.encode()
            except UnicodeEncodeError:
                return {TAG: "surrogates", "v": value.encode(errors="surrogatepass")}
            return value
        if kind is int:
            return value if abs(value) < 2**63 else {TAG: "int", "v": hex(value)}
        if kind is list:
            return [pack(item) for item in value]
        if isinstance(value, dict):
            if TAG not in value and all(type(key) is str for key in value):
                keys = sorted(value) if self._canonical else value
                return {key: pack(value[key]) for key in keys}
            return {TAG: "dict", "v": [[pack(key), pack(item)] for key, item in value.items()]}
        if kind in _NATIVE or isinstance(value, bytes | bytearray | PurePath) or _is_langchains(value):
            return value
        if isinstance(value, BaseModel):
            fields = kind.__pydantic_fields__
            given = {n: v for n, v in value if n not in fields or v is not fields[n].default}
            return {TAG: "object", "class": class_name(kind), "v": {n: pack(v) for n, v in given.items()}}
        if dataclasses.is_dataclass(value) and not isinstance(value, type):
            given = {field.name: pack(getattr(value, field.name)) for field in dataclasses.fields(value)}
            return {TAG: "object", "class": class_name(kind), "v": given}
        if isinstance(value, Enum):
            return {TAG: "member", "class": class_name(kind), "v": pack(value.value)}
        if isinstance(value, tuple) and hasattr(value, "_fields"):
            return {TAG: "member", "class": class_name(kind), "v": pack(list(value))}
        if kind in _COLLECTIONS.values():
            items = sorted(value, key=repr) if isinstance(value, set | frozenset) else value
            return {TAG: kind.__name__, "v": [pack(item) for item in items]}
        if isinstance(value, type) and issubclass(value, BaseModel):
            return {TAG: "schema", "v": stored(value)}
        if (parts := tables.take_apart(value)) is not None:
            return {TAG: "table", "v": pack(parts)}
        self.lossy = True
        return pack(Unsaved(f"{kind.__name__}: {preview(value, 500)}"))


class Unpacker:
    def __init__(self) -> None:
        self._shared: dict[int, Any] = {}

    def unpack(self, data: Any) -> Any:
        if type(data) is list:
            return [self.unpack(item) for item in data]
        if type(data) is not dict:
            return data
        if TAG not in data:
            return {key: self.unpack(item) for key, item in data.items()}
        tag, value = data[TAG], self.unpack(data["v"])
        match tag:
            case "shared":
                return self._shared.setdefault(data["number"], value)
            case "same":
                return self._shared[value]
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
            case "object" | "member":
                return _rebuild(loaded_class(data["class"]), value)
        return _COLLECTIONS[tag](value)


def _rebuild(cls: Any, value: Any) -> Any:
    if cls is None:
        return value
    if issubclass(cls, BaseModel):
        return cls.model_construct(**value)
    if issubclass(cls, Enum):
        return cls(value)
    if issubclass(cls, tuple):
        return tuple.__new__(cls, value)
    if not dataclasses.is_dataclass(cls):
        return value
    rebuilt = object.__new__(cls)  # type: ignore[arg-type]
    for name, field in value.items():
        object.__setattr__(rebuilt, name, field)
    return rebuilt


def pack(value: Any) -> Any:
    return Packer().pack(value)


def unpack(data: Any) -> Any:
    return Unpacker().unpack(data)


def digest(*values: Any, packer: Packer | None = None) -> str:
    """A name for these values that is the same in every process, in the form of an interrupt id."""
    packed = (packer or Packer(share=False, canonical=True)).pack(list(values))
    return blake2b(repr(packed).encode(), digest_size=16).hexdigest()
