"""The arguments of a line that calls a saved plan, checked against that plan's parameters."""

import ast
from collections.abc import Callable
from datetime import date, datetime
from decimal import Decimal
from types import NoneType, UnionType
from typing import Annotated, Any, Literal, Union, get_args, get_origin

from pydantic import ValidationError

from planner_agent.plan.code import referents
from planner_agent.plan.dag import Plan, unknown
from planner_agent.plan.parameters import Parameter, why_invalid
from planner_agent.plan.pending import COLUMN, as_value, held
from planner_agent.plan.refs import exprs_in, refs_in
from planner_agent.plan.values import source_of

# What a reply gives is known only when the plan runs, and then only code can turn it into the parameter's type.
_CONVERSIONS: dict[type, str] = {
    int: 'int(str(x).removesuffix(".0"))',
    float: "float(x)",
    Decimal: "Decimal(str(x))",
    date: "date.fromisoformat(str(x))",
    datetime: "datetime.fromisoformat(str(x))",
}
_BOUNDS = {"gt": "x >", "ge": "x >=", "lt": "x <", "le": "x <=", "min_length": "len(x) >=", "max_length": "len(x) <="}


def arguments_for(plan: Plan, given: dict[str, ast.expr]) -> dict[str, ast.expr]:
    """With the defaults, and each value that is written out as its parameter's type. Raises ValueError."""
    if strays := [name for name in given if name not in plan.parameters]:
        raise ValueError(f"{plan.name} was given an {unknown(strays[0], plan.parameters, 'argument')}")
    arguments = {}
    for name, parameter in plan.parameters.items():
        if name not in given and parameter.required:
            raise ValueError(f"{plan.name} needs the argument {name!r}")
        if name in given and not is_written_out(given[name]):
            arguments[name] = given[name]
            continue
        try:
            value = parameter.validated(as_value(given[name]) if name in given else parameter.default)
        except ValidationError as error:
            raise ValueError(f"the argument {name!r} must be {parameter.annotation}. {why_invalid(error)}") from None
        arguments[name] = _literal(value)
    return arguments


def conversion_of(parameter: Parameter) -> str | None:
    """Code that gives `x` as the parameter's type, or fails."""
    kind, _, may_be_none = _parts_of(parameter)
    code = _CONVERSIONS.get(kind) if isinstance(kind, type) else None
    return f"None if x is None else {code}" if code and may_be_none else code


def condition_of(parameter: Parameter) -> str | None:
    """Code that is true if `x` is among the parameter's choices, and within its bounds."""
    kind, constraints, may_be_none = _parts_of(parameter)
    tests = ["x in [True, False]"] if kind is bool else []
    if get_origin(kind) is Literal:
        tests.append(f"x in {source_of(list(get_args(kind)))}")
    for each in constraints:
        bounds = ((test, getattr(each, name, None)) for name, test in _BOUNDS.items())
        tests += [f"{test} {source_of(bound)}" for test, bound in bounds if bound is not None]
    if not tests:
        return None
    return f"{'x is None or ' if may_be_none else ''}{' and '.join(tests)}"


def _parts_of(parameter: Parameter) -> tuple[Any, list[Any], bool]:
    """Its bare type, the constraints that `Annotated` adds, and whether it takes None."""
    kind, constraints = parameter.type, []
    may_be_none = parameter.default is None and not parameter.required
    while True:
        origin, args = get_origin(kind), get_args(kind)
        if origin is Annotated:
            kind = args[0]
            constraints += [each for note in args[1:] for each in getattr(note, "metadata", [note])]
        elif origin in (Union, UnionType) and len(args) == 2 and NoneType in args:
            kind, may_be_none = next(each for each in args if each is not NoneType), True
        else:
            return kind, constraints, may_be_none


def is_written_out(tree: ast.expr) -> bool:
    if any(True for _ in (*referents(tree), *referents(tree, COLUMN))):
        return False
    value = as_value(tree)
    return not (any(refs_in(value)) or any(exprs_in(value)))


def tree_of_value(value: Any, part: Callable[[Any], ast.expr]) -> ast.expr:
    """Syntax from which `as_value` gives this value. `part` gives that of each value inside it."""
    if value is None or type(value) in (str, int, float, bool):
        return ast.Constant(value)
    if type(value) is dict and all(type(key) is str for key in value):
        return ast.Dict([ast.Constant(key) for key in value], list(map(part, value.values())))
    if type(value) is list or (type(value) is tuple and (any(refs_in(value)) or any(exprs_in(value)))):
        return ast.List(list(map(part, value)))
    return held(source_of(value))


def _literal(value: Any) -> ast.expr:
    return tree_of_value(value, _literal)
