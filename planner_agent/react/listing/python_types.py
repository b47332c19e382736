"""A Python annotation as a short type."""

import sys
from collections import abc
from dataclasses import fields, is_dataclass
from enum import Enum
from types import NoneType, SimpleNamespace, UnionType
from typing import Annotated, Any, Literal, NewType, NotRequired, Required, Union, get_args, get_origin, get_type_hints

from pydantic import BaseModel

from planner_agent.react.listing.named import NamedTypes, field, generic, record, union
from planner_agent.react.listing.schema_types import literal

# An iterator that a tool returns is read into a list.
_LISTS = (list, abc.Sequence, abc.Iterable, abc.Iterator, abc.Generator)
_ASYNC_LISTS = (abc.AsyncIterable, abc.AsyncIterator, abc.AsyncGenerator)


def resolved(annotation: Any, names: dict[str, Any]) -> Any:
    """With whatever is written as text looked up in `names`, or Any if that fails."""
    holder = SimpleNamespace(__annotations__={"it": annotation})
    try:
        return get_type_hints(holder, names, {}, include_extras=True)["it"]
    except Exception:
        return Any


def python_type(annotation: Any, types: NamedTypes) -> str:
    origin, arguments = get_origin(annotation) or annotation, get_args(annotation)
    if annotation in (None, NoneType):
        return "None"
    if origin in (Annotated, Required, NotRequired):
        return python_type(arguments[0], types)
    if isinstance(origin, NewType):
        return python_type(origin.__supertype__, types)
    if type(origin).__name__ == "TypeAliasType":  # of `typing` or of `typing_extensions`
        return types.name(origin, origin.__name__, lambda: python_type(_within(origin, origin.__value__), types))
    if origin is Literal:
        return union(literal(each.value if isinstance(each, Enum) else each) for each in arguments)
    if origin in (Union, UnionType):
        return union(python_type(each, types) for each in arguments)
    if origin in _LISTS or origin in _ASYNC_LISTS:
        return generic("list", *(python_type(each, types) for each in arguments[:1]))
    if origin in (dict, abc.Mapping, abc.MutableMapping, tuple, set, frozenset):
        name = "dict" if issubclass(origin, abc.Mapping) else origin.__name__
        return generic(name, *("..." if each is ... else python_type(each, types) for each in arguments))
    if not isinstance(origin, type) or origin is object:
        return "Any"
    if issubclass(origin, Enum):
        return types.name(origin, origin.__name__, lambda: union(literal(each.value) for each in origin))
    if issubclass(origin, BaseModel) or is_dataclass(origin) or hasattr(origin, "__required_keys__"):
        return types.name(origin, origin.__name__, lambda: record(_fields(origin, types)))
    if issubclass(origin, tuple) and hasattr(origin, "_fields"):  # its items are picked by position
        hints = _hints(origin)
        return generic("tuple", *(field(name, python_type(hints.get(name, Any), types)) for name in origin._fields))
    return origin.__name__


def _fields(cls: Any, types: NamedTypes) -> list[str]:
    if issubclass(cls, BaseModel):
        shown = {name: info for name, info in cls.model_fields.items() if not info.exclude}
        return [
            field(name, python_type(_within(cls, info.annotation), types), note=info.description)
            for name, info in shown.items()
        ]
    hints = _hints(cls)
    if is_dataclass(cls):
        return [field(each.name, python_type(hints[each.name], types)) for each in fields(cls)]
    return [field(name, python_type(hint, types), _is_required(cls, name, hint)) for name, hint in hints.items()]


def _is_required(typed_dict: Any, name: str, hint: Any) -> bool:
    """A TypedDict does not see the marks in annotations that are text."""
    if get_origin(hint) in (Required, NotRequired):
        return get_origin(hint) is Required
    return name in typed_dict.__required_keys__


def _hints(cls: type) -> dict[str, Any]:
    """One at a time, so that a bad annotation costs only its own field."""
    return {
        name: _within(base, annotation)
        for base in reversed(cls.__mro__)
        for name, annotation in getattr(base, "__annotations__", {}).items()
    }


def _within(owner: Any, annotation: Any) -> Any:
    """As it reads in the definition of `owner`, which may name itself."""
    module = sys.modules.get(owner.__module__)
    return resolved(annotation, {**getattr(module, "__dict__", {}), owner.__name__: owner})
