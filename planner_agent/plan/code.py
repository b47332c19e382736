"""What a piece of a plan's code refers to. It is Python over the names of subtasks and inputs.

`ref("odd id")` names one that is no identifier, or that a builtin or a variable of the code would hide.
"""

import ast
from collections.abc import Callable, Iterator
from functools import lru_cache
from typing import Any

from planner_agent.errors import PlanError
from planner_agent.plan.syntax import CONSTANTS, call, is_name, parse, rewrite, unparse, with_children

MODULES = ("math", "json", "re", "statistics", "itertools", "collections", "functools", "decimal")
IMPORTED = {
    "datetime": ("date", "datetime", "timedelta", "timezone"),
    "collections": ("Counter", "defaultdict"),
    "decimal": ("Decimal",),
}
"""By module, the names that code may use as if it had imported them."""
_BUILTINS = """abs all any bin bool chr dict divmod enumerate filter float format frozenset getattr hasattr hex int
isinstance iter len list map max min next ord pow range repr reversed round set sorted str sum tuple type zip
Exception ValueError KeyError IndexError TypeError ZeroDivisionError"""
PROVIDED = frozenset([*_BUILTINS.split(), *MODULES, *(name for names in IMPORTED.values() for name in names)])

COMPREHENSIONS = (ast.ListComp, ast.SetComp, ast.DictComp, ast.GeneratorExp)
_TEXT_METHODS = frozenset(dir(str)) - frozenset(dir(list))


def ref(id: str) -> ast.expr:
    return call("ref", ast.Constant(id))


def referent(node: ast.AST, function: str = "ref") -> str | None:
    """The id in `ref("id")`."""
    match node:
        case ast.Call(func=ast.Name(id=name), args=[ast.Constant(value=str() | int() as id)]) if name == function:
            return str(id)
    return None


def variables_of(node: ast.AST) -> set[str]:
    """The names that are assigned anywhere in it."""
    names = set()
    for each in ast.walk(node):
        if isinstance(each, ast.Name) and isinstance(getattr(each, "ctx", None), ast.Store):
            names.add(each.id)
        elif isinstance(each, ast.arg):
            names.add(each.arg)
        elif isinstance(each, ast.FunctionDef | ast.ExceptHandler) and each.name:
            names.add(each.name)
    return names


def with_free_names(node: Any, replace: Callable[[ast.Name], ast.expr], own: frozenset[str] = frozenset()) -> Any:
    """A copy in which each name that is not the code's own variable has been replaced."""
    if isinstance(node, ast.Name):
        return node if node.id in own else replace(node)
    if referent(node) is not None:
        return node
    if not isinstance(node, (*COMPREHENSIONS, ast.Lambda, ast.FunctionDef)):
        return with_children(node, lambda child: with_free_names(child, replace, own))
    inner = own | variables_of(node)
    copy = with_children(node, lambda child: with_free_names(child, replace, inner))
    if isinstance(node, COMPREHENSIONS) and isinstance(
        copy, COMPREHENSIONS
    ):  # what it goes through first is outside its scope
        copy.generators[0].iter = with_free_names(node.generators[0].iter, replace, own)
    return copy


@lru_cache(1024)
def tree_of(code: str) -> ast.Module:
    """The code with `ref("id")` for each subtask or input. Its last statement is its value. Do not change it."""
    try:
        body = parse(code.strip())
    except (SyntaxError, ValueError) as error:
        raise PlanError(f"Cannot read the code `{code[:200]}`: {getattr(error, 'msg', error)}.") from None
    if not (body and isinstance(body[-1], ast.Expr)):
        raise PlanError(f"The code `{code[:200]}` must end with an expression, which is its value.")

    def replace(name: ast.Name) -> ast.expr:
        if name.id in CONSTANTS:
            return ast.Constant(CONSTANTS[name.id])
        return name if name.id in PROVIDED else ref(name.id)

    own = frozenset(name for statement in body for name in assigned_by(statement))
    module: ast.Module = with_free_names(ast.Module(body, []), replace, own)
    return module


def assigned_by(node: ast.AST) -> Iterator[str]:
    """The names that a statement binds in its own scope, in their order."""
    if isinstance(node, ast.Name) and isinstance(getattr(node, "ctx", None), ast.Store):
        yield node.id
    elif isinstance(node, ast.FunctionDef | ast.ExceptHandler) and node.name:
        yield node.name
    if not isinstance(node, (*COMPREHENSIONS, ast.Lambda, ast.FunctionDef)):
        for child in ast.iter_child_nodes(node):
            yield from assigned_by(child)


def code_of(tree: ast.AST) -> str:
    """The reverse of `tree_of`."""
    hidden = PROVIDED | variables_of(tree)

    def plain(node: ast.AST) -> ast.AST | None:
        id = referent(node)
        return ast.Name(id) if id is not None and is_name(id) and id not in hidden else None

    return unparse(rewrite(tree, plain))


def referents(node: ast.AST, function: str = "ref") -> Iterator[str]:
    """In their written order."""
    if (id := referent(node, function)) is not None:
        yield id
    else:
        for child in ast.iter_child_nodes(node):
            yield from referents(child, function)


@lru_cache(16_384)  # each pass over a plan asks for all of its code, so a cache that holds less never hits
def names_in(code: str) -> tuple[str, ...]:
    return tuple(dict.fromkeys(referents(tree_of(code))))


def unpacking_in(node: ast.AST) -> tuple[ast.expr, ast.expr, str] | None:
    """The target, the value and the name in `[a for a, b in [value]][0]`, which is the code of `a, b = value`."""
    match node:
        case ast.Subscript(
            value=ast.ListComp(
                elt=ast.Name(id=name),
                generators=[ast.comprehension(target=target, iter=ast.List(elts=[value]), ifs=[])],
            ),
            slice=ast.Constant(value=0),
        ) if name in variables_of(target):
            return target, value, name
    return None


def carried(node: ast.AST) -> Iterator[ast.expr]:
    """The parts that reach the value as they are, or as text: `a` in `f"Dear {a.strip()}"`, but not in `len(a)`."""
    parts: list[Any]
    match node:
        case ast.Module(body=[*_, ast.Expr(value=value)]) | ast.FormattedValue(value=value):
            parts = [value]
        case ast.JoinedStr(values=values) | ast.Dict(values=values) | ast.List(elts=values) | ast.Tuple(elts=values):
            parts = list(values)
        case ast.BinOp(left=left, op=ast.Add() | ast.Mod(), right=right):
            parts = [left, right]
        case ast.BoolOp(values=[*_, last]):
            parts = [last]
        case ast.IfExp(test=test, body=body, orelse=orelse):
            tested = set(referents(test))  # the code has looked at these
            yield from (part for side in (body, orelse) for part in carried(side) if tested.isdisjoint(referents(part)))
            return
        case ast.Call(func=ast.Name(id="str"), args=args):
            parts = list(args)
        case ast.Call(func=ast.Attribute(value=value, attr=method), args=args) if method in _TEXT_METHODS:
            parts = [value, *args] if method == "format" else [value]
        case _ if unpacking := unpacking_in(node):
            target, value, name = unpacking
            places = (n for n, each in enumerate(ast.iter_child_nodes(target)) if name in variables_of(each))
            parts = [ast.Subscript(value, ast.Constant(n)) for n in places]
        case _:
            assert isinstance(node, ast.expr)
            yield node
            return
    for part in parts:
        yield from carried(part)
