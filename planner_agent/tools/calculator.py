"""Arithmetic for a model. The expression is parsed and walked, never executed, and every step is bounded."""

import ast
import math
import operator
import re
import statistics
from collections.abc import Callable
from typing import Any

from langchain_core.tools import StructuredTool, ToolException

MAX_LENGTH = 2000
MAX_DEPTH = 200
MAX_DIGITS = 1000
_TOO_LARGE = 10**MAX_DIGITS


def _power(base: float, exponent: float) -> float:
    if abs(base) > 1 and exponent * math.log10(abs(base)) > MAX_DIGITS:
        raise OverflowError
    return base**exponent if isinstance(exponent, int) else math.pow(base, exponent)


def _counting(function: Callable[..., int]) -> Callable[..., int]:
    """Refuse the arguments that would keep `function` busy before its result could be checked."""

    def bounded(*numbers: int) -> int:
        if any(number > 10_000 for number in numbers):
            raise ValueError(f"{function.__name__} takes numbers up to 10000")
        return function(*numbers)

    return bounded


def _round(number: float, digits: int | None = None) -> float:
    if digits and abs(digits) > MAX_DIGITS:
        raise OverflowError
    return round(number, digits)


_SPELLINGS = str.maketrans({"^": "**", "×": "*", "÷": "/", "−": "-", "π": "pi", "\n": " ", "\r": " "})
_CONSTANTS = {"pi": math.pi, "e": math.e}
_OPERATORS: dict[type[ast.AST], Callable[..., Any]] = {
    ast.Add: operator.add,
    ast.Sub: operator.sub,
    ast.Mult: operator.mul,
    ast.Div: operator.truediv,
    ast.FloorDiv: operator.floordiv,
    ast.Mod: operator.mod,
    ast.Pow: _power,
    ast.UAdd: operator.pos,
    ast.USub: operator.neg,
    ast.Lt: operator.lt,
    ast.LtE: operator.le,
    ast.Gt: operator.gt,
    ast.GtE: operator.ge,
    ast.Eq: operator.eq,
    ast.NotEq: operator.ne,
}
_AGGREGATES: dict[str, Callable[[list[float]], float]] = {
    "min": min,
    "max": max,
    "sum": sum,
    "mean": statistics.mean,
    "median": statistics.median,
}
_FROM_MATH = "sqrt exp log log2 log10 sin cos tan asin acos atan degrees radians floor ceil gcd lcm"
_FUNCTIONS: dict[str, Callable[..., Any]] = {
    "abs": abs,
    "round": _round,
    "pow": _power,
    "ln": math.log,
    "factorial": _counting(math.factorial),
    "comb": _counting(math.comb),
    **{name: getattr(math, name) for name in _FROM_MATH.split()},
}


def _evaluate(node: ast.expr, depth: int = 0) -> float:
    if depth > MAX_DEPTH:
        raise ValueError(f"it nests or chains more than {MAX_DEPTH} operations")

    def apply(function: Callable[..., Any], *operands: ast.expr) -> Any:
        return function(*(_evaluate(operand, depth + 1) for operand in operands))

    value: float
    match node:
        case ast.Constant(int() | float() as number):
            value = number
        case ast.Name(name) if name in _CONSTANTS:
            value = _CONSTANTS[name]
        case ast.UnaryOp(op, operand) if type(op) in _OPERATORS:
            value = apply(_OPERATORS[type(op)], operand)
        case ast.BinOp(left, op, right) if type(op) in _OPERATORS:
            value = apply(_OPERATORS[type(op)], left, right)
        case ast.Compare(left, [comparison], [right]) if type(comparison) in _OPERATORS:
            value = apply(lambda a, b: _OPERATORS[type(comparison)](_tidy(a), _tidy(b)), left, right)
        case ast.Call(ast.Name(name), args, []) if name in _FUNCTIONS:
            value = apply(_FUNCTIONS[name], *args)
        case ast.Call(ast.Name(name), [ast.List(args) | ast.Tuple(args)] | args, []) if name in _AGGREGATES:
            value = apply(lambda *numbers: _AGGREGATES[name](list(numbers)), *args)
        case ast.Name(name) | ast.Call(ast.Name(name), _, []):
            known = ", ".join([*_CONSTANTS, *_AGGREGATES, *_FUNCTIONS])
            raise ValueError(f"{name!r} is not known here; use numbers and {known}")
        case _:
            raise ValueError("only numbers, + - * / // % **, one comparison and math functions are allowed")
    if not abs(value) < _TOO_LARGE:  # also true of infinity
        raise OverflowError
    return value


def _tidy(value: float) -> float:
    """Drop binary noise, so that 0.1 + 0.2 is 0.3 and 6 / 2 is 3."""
    if not isinstance(value, float):
        return value
    value = float(f"{value:.15g}")
    return int(value) if value.is_integer() and abs(value) < 1e15 else value


def _parse(expression: str) -> ast.expr:
    if len(expression) > MAX_LENGTH:
        raise ValueError(f"it is longer than {MAX_LENGTH} characters")
    text = re.sub(r"\bmath\.", "", expression.translate(_SPELLINGS)).strip()
    # Python would read each of these without complaint, but not as it was meant.
    if "#" in text:
        raise ValueError("'#' is not a number")
    if re.search(r"%\s*([-+*/),]|$)", text):
        raise ValueError("% is the remainder; write 15% as 0.15")
    if re.search(r"(?<![\d.,])\d{1,3},\d{3}(?!\d)", text):
        raise ValueError("write numbers without thousands separators, and put a space after other commas")
    return ast.parse(text, mode="eval").body


def _calculate(expression: str) -> float:
    try:
        return _tidy(_evaluate(_parse(expression)))
    except SyntaxError as error:
        reason = f"it is not an arithmetic expression ({error.msg})"
    except ZeroDivisionError:
        reason = "it divides by zero"
    except OverflowError:
        reason = "a number in it is too large"
    except (RecursionError, MemoryError):  # how Python's parser refuses deep nesting
        reason = "it nests too deeply"
    except (ValueError, TypeError) as error:
        reason = str(error)
    raise ToolException(f"Cannot calculate {expression[:80]!r}: {reason}.")


calculator = StructuredTool.from_function(
    _calculate,
    name="calculator",
    description="Calculate an arithmetic expression, such as (2 + 3) * sqrt(16).",
    metadata={"read_only": True},
)
