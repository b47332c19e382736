"""Values that are not JSON, as people write them: `date(2026, 1, 1)`, `Decimal("1.10")`. Reading one runs no code."""

import ast
from collections.abc import Callable, Mapping
from dataclasses import fields, is_dataclass
from datetime import UTC, date, datetime, time, timedelta, timezone
from decimal import Decimal
from enum import Enum
from math import isfinite
from pathlib import Path
from typing import Any
from uuid import UUID
from zoneinfo import ZoneInfo

from pydantic import BaseModel

from planner_agent.plan.refs import Each, Expr, Ref, Text
from planner_agent.plan.syntax import CONSTANTS, string_source

Constructors = Mapping[str, Callable[..., Any]]
CONSTRUCTORS: Constructors = {
    kind.__name__: kind
    for kind in (date, datetime, time, timedelta, timezone, ZoneInfo, Decimal, UUID, Path, float, tuple, set, frozenset)
}


def source_of(value: Any, other: Callable[[Any], str] | None = None) -> str:
    """`other` writes what this cannot. Raises ValueError."""

    def listed(values: Any) -> str:
        return ", ".join(source_of(each, other) for each in values)

    match value:
        case Enum():
            return source_of(value.value, other)
        case None | bool() | bytes():
            return repr(value)
        case int():
            return repr(int(value))
        case float():
            return repr(float(value)) if isfinite(value) else f'float("{float(value)}")'
        case str():
            return string_source(value)
        case list():
            return f"[{listed(value)}]"
        case tuple():  # in a plan, `(1, 2)` is a list
            return f"tuple([{listed(value)}])"
        case set() | frozenset():
            items = f"{{{listed(sorted(value, key=repr))}}}" if value else ""
            return f"frozenset({items})" if isinstance(value, frozenset) else items or "set()"
        case dict():
            return "{" + ", ".join(f"{listed([key])}: {listed([inner])}" for key, inner in value.items()) + "}"
        case Decimal() | UUID():
            return f'{"UUID" if isinstance(value, UUID) else "Decimal"}("{value}")'
        case Path():
            return f"Path({string_source(value.as_posix())})"
        case datetime() | time():
            return _clock_source(value)
        case date():
            return f"date({value.year}, {value.month}, {value.day})"
        case ZoneInfo():
            return f'ZoneInfo("{value.key}")'
        case timezone():
            return f"timezone({_span_source(offset)})" if (offset := value.utcoffset(None)) else "timezone.utc"
        case timedelta():
            return _span_source(value)
        case BaseModel():
            return source_of(value.model_dump(by_alias=True), other)
        case _ if is_dataclass(value) and not isinstance(value, type | Ref | Text | Expr | Each):
            return source_of({field.name: getattr(value, field.name) for field in fields(value)}, other)
    if other is None:
        raise ValueError(f"a {type(value).__name__} cannot be written as text; pass it in `inputs`")
    return other(value)


def _clock_source(value: datetime | time) -> str:
    numbers = [value.hour, value.minute, value.second, value.microsecond]
    while len(numbers) > 2 and not numbers[-1]:
        numbers.pop()
    day = [value.year, value.month, value.day] if isinstance(value, datetime) else []
    parts = list(map(str, [*day, *numbers]))
    if isinstance(value.tzinfo, ZoneInfo):
        parts.append(f"tzinfo={source_of(value.tzinfo)}")
    elif (offset := value.utcoffset()) is not None:
        parts.append(f"tzinfo={source_of(timezone(offset))}")
    if value.fold:
        parts.append("fold=1")
    return f"{'datetime' if day else 'time'}({', '.join(parts)})"


def _span_source(span: timedelta) -> str:
    size, sign = abs(span), "-" if span < timedelta(0) else ""
    minutes, seconds = divmod(size.seconds, 60)
    units = {"days": size.days, "hours": minutes // 60, "minutes": minutes % 60, "seconds": seconds}
    units["microseconds"] = size.microseconds
    return f"timedelta({', '.join(f'{unit}={sign}{count}' for unit, count in units.items() if count) or 0})"


def value_of(node: ast.expr | None, constructors: Constructors = CONSTRUCTORS) -> Any:
    """The reverse of `source_of`. Raises ValueError for anything else."""
    try:
        return _value_of(node, constructors)
    except (TypeError, LookupError, ArithmeticError, OSError) as error:
        raise ValueError(f"that is no valid value ({type(error).__name__}: {error})") from None


def _value_of(node: ast.expr | None, constructors: Constructors) -> Any:
    def read(inner: ast.expr | None) -> Any:
        return _value_of(inner, constructors)

    match node:
        case ast.Constant(value=str() | bytes() | int() | float() | None as value):
            return value
        case ast.Name(id=name) if name in CONSTANTS:
            return CONSTANTS[name]
        case ast.UnaryOp(op=ast.USub(), operand=ast.Constant(value=int() | float() as number)):
            return -number
        case ast.JoinedStr(values=parts):
            return "".join(map(read, parts))
        case ast.List(elts=items):
            return list(map(read, items))
        case ast.Tuple(elts=items):
            return tuple(map(read, items))
        case ast.Set(elts=items):
            return set(map(read, items))
        case ast.Dict(keys=keys, values=values):
            return dict(zip(map(read, keys), map(read, values), strict=True))
        case ast.Attribute(value=ast.Name(id="timezone"), attr="utc"):
            return UTC
        case ast.Call(func=ast.Name(id=name), args=args, keywords=words) if name in constructors:
            if args or words or name not in ("time", "Path"):  # `time()` is meant as a tool's call
                return constructors[name](*map(read, args), **{word.arg or "": read(word.value) for word in words})
    raise ValueError('a plain value is expected, such as 5, "text" or date(2026, 1, 1)')
