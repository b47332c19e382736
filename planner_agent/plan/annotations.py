"""The type of a parameter as text, and back. Reading one runs no code and imports nothing."""

import ast
from collections.abc import Collection, Iterable, Mapping, Sequence
from datetime import date, datetime, time, timedelta
from decimal import Decimal
from pathlib import Path
from types import NoneType, UnionType
from typing import Annotated, Any, Literal, Optional, Union, get_args, get_origin
from uuid import UUID

from pydantic import Field

from planner_agent.plan.classes import class_name, loaded_class
from planner_agent.plan.syntax import is_name, plain_source, unparse
from planner_agent.plan.values import source_of, value_of

_CLASSES = (
    *(str, int, float, bool, bytes, object, list, dict, tuple, set, frozenset),
    *(date, datetime, time, timedelta, Decimal, UUID, Path, Collection, Iterable, Mapping, Sequence),
)
TYPES: dict[str, Any] = {
    **{kind.__name__: kind for kind in _CLASSES},
    "Any": Any,
    "Annotated": Annotated,
    "Literal": Literal,
    "Optional": Optional,
    "Union": Union,
}


def type_in(node: ast.expr) -> Any:
    """A class of the user's own is `module.Name`. If this program has not loaded it, it is Any. Raises ValueError."""
    try:
        return _type_in(node)
    except TypeError as error:
        raise ValueError(f"{unparse(node)} is no type: {error}") from None


def _type_in(node: ast.expr) -> Any:
    match node:
        case ast.Constant(value=None):
            return NoneType
        case ast.Constant(value=value) if value is ...:
            return ...
        case ast.Constant(value=str(name)) if ":" in name:
            return loaded_class(name) or Any
        case ast.Name(id=name) if name in TYPES:
            return TYPES[name]
        case ast.Attribute():
            parts = unparse(node).split(".")
            names = (f"{'.'.join(parts[:n])}:{'.'.join(parts[n:])}" for n in range(1, len(parts)))
            return next(filter(None, map(loaded_class, names)), Any)
        case ast.BinOp(left=left, op=ast.BitOr(), right=right):
            return _type_in(left) | _type_in(right)
        case ast.Subscript(value=generic, slice=inside):
            origin, inner = _type_in(generic), inside.elts if isinstance(inside, ast.Tuple) else [inside]
            if origin is Literal:
                return origin[tuple(map(value_of, inner))]
            if origin is Annotated:
                return origin[(_type_in(inner[0]), *map(_constraint, inner[1:]))]
            args = tuple(map(_type_in, inner))
            return Any if origin is Any else origin[args[0] if len(args) == 1 else args]
    raise ValueError(f"{unparse(node)} is an unknown type; write a class of your own as module.Name")


def _constraint(node: ast.expr) -> Any:
    match node:
        case ast.Call(func=ast.Name(id="Field"), args=[], keywords=words):
            return Field(**{word.arg or "": value_of(word.value) for word in words})
    return value_of(node)


def type_source(kind: Any) -> str:
    """The reverse of `type_in`. Raises ValueError."""
    origin, args = get_origin(kind), get_args(kind)
    if kind in (None, NoneType, ...):
        return "..." if kind is ... else "None"
    if name := next((name for name, known in TYPES.items() if known is kind), None):
        return name
    if origin in (Union, UnionType):
        return " | ".join(map(type_source, args))
    if origin is Literal:
        return f"Literal[{', '.join(map(source_of, args))}]"
    if origin and origin is not Annotated:
        return f"{type_source(origin)}[{', '.join(map(type_source, args))}]" if args else type_source(origin)
    if hasattr(kind, "__value__"):  # from a `type` statement
        return type_source(kind.__value__)
    if hasattr(kind, "__supertype__"):  # a NewType
        return type_source(kind.__supertype__)
    if not isinstance(kind, type):
        raise ValueError(f"the type {kind!r} cannot be written as text; write it out in the signature")
    name, package = class_name(kind), kind.__module__.partition(".")[0]
    short = kind.__qualname__
    if loaded_class(f"{package}:{short}") is kind:
        return f"{package}.{short}"
    dotted = name.replace(":", ".")
    return dotted if all(map(is_name, dotted.split("."))) else plain_source(name)
