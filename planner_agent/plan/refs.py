"""Values in a subtask's arguments that are filled in when it runs."""

import ast
import json
from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress
from copy import deepcopy
from dataclasses import dataclass, is_dataclass
from enum import Enum
from functools import partial
from typing import Any

from pydantic import BaseModel

from planner_agent.errors import PlanError
from planner_agent.plan import json_types
from planner_agent.plan.code import carried, names_in, referent, tree_of

ITEM = "item"
MAX_NESTING = 32
_PROPERTIES = {"year", "month", "day", "hour", "minute", "second", "days", "seconds"}  # of dates, which have no fields
_TAGS = ("$ref", "$text", "$literal")


@dataclass(frozen=True, init=False)
class Ref:
    """Another subtask's output, or a named input, passed as the object it is.

    `Ref("rows", 0, "name")` picks out `rows[0]["name"]`. In a `for_each` subtask, `Ref("item")` is the item.
    """

    id: str
    path: tuple[str | int, ...]

    def __init__(self, id: str | int, *path: str | int) -> None:
        object.__setattr__(self, "id", str(id))
        object.__setattr__(self, "path", path)

    def __repr__(self) -> str:
        return f"Ref({', '.join(map(repr, (self.id, *self.path)))})"

    def pick(self, values: Mapping[str, Any]) -> Any:
        value = values[self.id]
        for part in self.path:
            value = as_data(value)
            if isinstance(value, Enum) and part in ("name", "value"):
                value = getattr(value, str(part))
                continue
            # Fields only, no properties: a model may have written the path.
            is_record = isinstance(part, str) and not hasattr(value, "__getitem__")
            value = (vars(value) if is_record else value)[part]
        return value


@dataclass(frozen=True, init=False)
class Text:
    """A string with outputs in it: `Text("population of ", Ref("city"))`."""

    parts: tuple["str | Ref | Expr", ...]

    def __init__(self, *parts: "str | Ref | Expr") -> None:
        object.__setattr__(self, "parts", parts)


@dataclass(frozen=True)
class Expr:
    """A Python expression over outputs and inputs, computed in a sandbox: `Expr("order['total'] / 10")`."""

    code: str


@dataclass(frozen=True, init=False)
class Each:
    """The items of a comprehension: what Python's `for` gives of one source, or `zip` of several.

    A source is a `Ref` or a list. Beside those, a whole number counts the items from there, as `enumerate` does.
    """

    sources: tuple[Ref | list[Any] | int, ...]

    def __init__(self, *sources: Ref | list[Any] | int) -> None:
        lists = [source for source in sources if type(source) is not int]
        if not (lists and all(isinstance(source, Ref | list) for source in lists)):
            raise PlanError("`Each` takes one or more sources, each a Ref or a list.")
        object.__setattr__(self, "sources", sources)


def as_data(value: Any) -> Any:
    """Many tools reply with JSON as text. Whoever looks into such a reply means its data."""
    if isinstance(value, str) and value.lstrip().startswith(("{", "[")):
        with suppress(ValueError, RecursionError):
            return json.loads(value)
    return value


def as_ref(node: ast.AST) -> Ref | None:
    """The `Ref` that a piece of code amounts to, if it only picks out a part."""
    if (id := referent(node)) is not None:
        return Ref(id)
    if (picking := picking_in(node)) and (whole := as_ref(picking[0])):
        return Ref(whole.id, *whole.path, picking[1])
    return None


def picking_in(node: ast.AST) -> tuple[ast.expr, str | int] | None:
    """The whole and the part, in code such as `whole["part"]`."""
    match node:
        case ast.Subscript(value=whole, slice=ast.Constant(value=str() | int() as key)):
            return whole, key
        case ast.Subscript(value=whole, slice=ast.UnaryOp(op=ast.USub(), operand=ast.Constant(value=int(from_end)))):
            return whole, -from_end
        case ast.Attribute(value=whole, attr=name) if name not in _PROPERTIES:
            return whole, name
    return None


def carried_refs(value: Any) -> Iterator[Ref]:
    """Those of `refs_in` that reach the filled-in value as they are, or as text."""
    if isinstance(value, Expr):
        yield from filter(None, map(as_ref, carried(tree_of(value.code))))
    elif isinstance(value, Text):
        yield from carried_refs(value.parts)
    elif isinstance(value, dict | list | tuple):
        for inner in value.values() if isinstance(value, dict) else value:
            yield from carried_refs(inner)
    else:
        yield from refs_in(value)


def refs_in(value: Any, depth: int = 0) -> Iterator[Ref]:
    if depth > MAX_NESTING:
        raise PlanError(f"Arguments are nested more than {MAX_NESTING} deep; pass such a value in `inputs`.")
    if isinstance(value, Ref):
        yield value
    elif isinstance(value, Text):
        yield from refs_in(value.parts, depth)
    elif isinstance(value, Expr):
        yield from map(Ref, names_in(value.code))
    elif isinstance(value, dict | list | tuple):
        for inner in value.values() if isinstance(value, dict) else value:
            yield from refs_in(inner, depth + 1)


def _each(value: Any, convert: Callable[[Any], Any]) -> Any:
    if type(value) is dict:
        return {key: convert(inner) for key, inner in value.items()}
    if type(value) in (list, tuple):
        return type(value)(map(convert, value))
    return value


def resolve(value: Any, fill_in: Callable[[Ref | Expr], Any], as_text: Callable[[Any], str]) -> Any:
    """Fill in every `Ref`, `Expr` and `Text`. What is filled in is never looked into, so data stays data."""
    if isinstance(value, Ref | Expr):
        return fill_in(value)
    if isinstance(value, Text):
        return "".join(part if isinstance(part, str) else as_text(fill_in(part)) for part in value.parts)
    if type(value) in (dict, list, tuple):
        return _each(value, lambda inner: resolve(inner, fill_in, as_text))
    return copy_of(value)


def exprs_in(value: Any) -> Iterator[Expr]:
    if isinstance(value, Expr):
        yield value
    elif isinstance(value, Text):
        yield from exprs_in(value.parts)
    elif type(value) in (dict, list, tuple):
        for inner in value.values() if isinstance(value, dict) else value:
            yield from exprs_in(inner)


def _tag(value: Any) -> str | None:
    return next((tag for tag in _TAGS if tag in value), None) if type(value) is dict and len(value) == 1 else None


def encode(value: Any, with_types: bool = False) -> Any:
    """The JSON form. A user's dict that looks like one of our tags is wrapped, so that it stays a dict.

    With `with_types`, a value that JSON would change is tagged too.
    """
    if isinstance(value, Ref):
        return {"$ref": [value.id, *value.path] if value.path else value.id}
    if isinstance(value, Expr):  # under a tag that stored plans have always escaped
        return {"$ref": {"expr": value.code}}
    if isinstance(value, Text):
        return {"$text": [encode(part) for part in value.parts]}
    convert = partial(encode, with_types=with_types)
    if with_types and isinstance(value, Enum):  # as in a plan's text
        return convert(value.value)
    if with_types and (form := json_types.written(value)):
        return {"$ref": _each(form, convert)}
    return {"$literal": _each(value, convert)} if _tag(value) else _each(value, convert)


def decode(value: Any) -> Any:
    match _tag(value):
        case "$ref" if isinstance(form := value["$ref"], dict):
            return Expr(str(form["expr"])) if "expr" in form else json_types.read(_each(form, decode))
        case "$ref":
            return Ref(*value["$ref"]) if isinstance(value["$ref"], list) else Ref(value["$ref"])
        case "$text":
            return Text(*map(decode, value["$text"]))
        case "$literal":
            return _each(value["$literal"], decode)
    return _each(value, decode)


def copy_of(value: Any, within: tuple[int, ...] = ()) -> Any:
    """A value that is written in a plan, for code that might change it. Objects other than plain data are shared."""
    kind = type(value)
    if len(within) > MAX_NESTING or id(value) in within:
        return value
    if kind in (set, bytearray):
        return kind(value)
    if issubclass(kind, BaseModel) or (is_dataclass(kind) and kind not in (Ref, Text, Expr)):
        with suppress(Exception):  # it holds something that cannot be copied, such as a connection
            return deepcopy(value)
    return _each(value, lambda inner: copy_of(inner, (*within, id(value))))
