"""Values as a person would write them, for the answer template. Where one of these raises, a model answers."""

import math
import re
from decimal import Decimal
from typing import Any

from planner_agent.sandbox.inside.basics import SCALARS, printable
from planner_agent.sandbox.inside.replies import is_list_reply, is_reply, text


def for_people(value: Any) -> str:
    if is_reply(value) and not is_list_reply(value):
        value = text(value)
    return _written(value)


def string_for_people(value: Any) -> str:
    return str(value) if isinstance(value, bool) else for_people(value)


def without_repr(value: Any) -> Any:
    return value if value is not None and type(value) in SCALARS else for_people(value)


def formatted_for_people(value: Any, spec: str) -> str:
    if isinstance(value, (float, Decimal)):
        digits = _written(value)
        if re.fullmatch(r"(.?[<>^=])?[-+ ]?\d*,?", spec):  # it says nothing of precision
            return format(Decimal(digits), spec + "f")
    return format(without_repr(value), spec)


def _written(value: Any) -> str:
    if value is None or isinstance(value, (bytes, type)):
        raise ValueError("one of its values is None, or cannot be read by a person")
    if isinstance(value, bool):
        return "yes" if value else "no"
    if isinstance(value, (float, Decimal)):
        return _number(value)
    value = printable(value)
    if isinstance(value, dict):
        pairs = [f"{_written(key)}: {_part(inner)}" for key, inner in value.items() if inner is not None]
        return ", ".join(pairs) or "none"
    if isinstance(value, (set, frozenset)):
        value = sorted(value)
    if isinstance(value, (list, tuple)):
        parts = [_written(each) for each in value]
        return ("; " if any(", " in part for part in parts) else ", ").join(parts) or "none"
    return str(value)


def _part(value: Any) -> str:
    """Of a dict, where it must be clear which key it belongs to."""
    is_several = isinstance(value, (dict, list, tuple, set, frozenset)) and len(value) > 1
    return f"({_written(value)})" if is_several else _written(value)


def _number(value: float | Decimal) -> str:
    if not math.isfinite(value):
        raise ValueError("one of its values is not a number")
    if isinstance(value, Decimal):
        return format(value, "f")
    if value and not 1e-15 <= abs(value) < 1e21:
        return repr(value)
    digits = format(Decimal(repr(value + 0.0)), "f")
    # A long run of zeros or nines just before the end of a float's precision is the noise of binary arithmetic.
    noise = re.search(r"\.(\d*?)(0{6,}|9{6,})\d{1,4}$", digits)
    if noise and len(digits.replace(".", "").lstrip("-0")) >= 15:
        digits = format(value, f".{len(noise.group(1))}f")
    return digits.removesuffix(".0")
