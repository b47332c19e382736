"""Common Python that has no form of its own in a plan, rewritten as the forms that mean the same."""

import ast
from collections.abc import Callable
from itertools import count, islice

from planner_agent.plan.pure import changed_by
from planner_agent.plan.syntax import call, index, rewrite, with_children

_MOST_STEPS = 200  # the lines after an `if` are copied into both of its branches
_MOST_NODES = 5000
_TOO_LONG = "the `def` is too long; write the lines out"
_NOT_SIMPLE = "a `def` can hold only assignments, `if` and `return`; write the lines out"


def as_lambda(function: ast.FunctionDef) -> ast.Lambda:
    steps = count()

    def returned_by(body: list[ast.stmt]) -> ast.expr:
        if next(steps) > _MOST_STEPS:
            raise ValueError(_TOO_LONG)
        match body:
            case [] | [ast.Return(value=None), *_]:
                return ast.Constant(None)
            case [ast.Return(value=ast.expr() as value), *_]:
                return value
            case [ast.Expr(value=ast.Constant()) | ast.Pass(), *rest]:
                return returned_by(rest)
            case [ast.If(test=test, body=yes, orelse=no), *rest]:
                return ast.IfExp(test, returned_by([*yes, *rest]), returned_by([*no, *rest]))
            case [ast.Assign(targets=[target], value=value), *rest]:
                return with_assigned(target, value, returned_by(rest))
            case [ast.AnnAssign(target=target, value=ast.expr() as value), *rest]:
                return with_assigned(target, value, returned_by(rest))
            case [ast.AugAssign(target=ast.Name(id=name) as target, op=op, value=value), *rest]:
                return with_assigned(target, ast.BinOp(ast.Name(name), op, value), returned_by(rest))
        raise ValueError(_NOT_SIMPLE)

    if function.decorator_list or changed_by(function) or any(map(_is_unfit_for_lambda, ast.walk(function))):
        raise ValueError(_NOT_SIMPLE)
    value = returned_by(function.body)
    if next(islice(ast.walk(value), _MOST_NODES, None), None):
        raise ValueError(_TOO_LONG)
    unannotated = rewrite(function.args, lambda arg: ast.arg(arg.arg) if isinstance(arg, ast.arg) else None)
    return ast.Lambda(unannotated, value)


def _is_unfit_for_lambda(node: ast.AST) -> bool:
    """An assignment becomes a comprehension, whose items cannot hold `:=`."""
    if isinstance(node, ast.Assign | ast.AnnAssign | ast.AugAssign):
        return any(isinstance(part, ast.NamedExpr) for part in ast.walk(node))
    return isinstance(node, ast.Yield | ast.YieldFrom)


def with_assigned(target: ast.expr, value: ast.expr, result: ast.expr) -> ast.expr:
    """The result after `target = value`, as one expression."""
    return index(_each(result, target, ast.List([value])), 0)


def with_functions_applied(
    statement: ast.stmt, makes_calls: Callable[[ast.expr], bool], is_builtin: Callable[[str], bool]
) -> ast.stmt:
    """A function that calls tools, as in `map(get, ids)` or `max(ids, key=get)`, becomes a comprehension."""

    def opened(function: ast.expr, taker: str) -> tuple[str, ast.expr] | None:
        """Its parameter and its value."""
        if not is_builtin(taker) and isinstance(function, ast.Name | ast.Lambda) and makes_calls(function):
            raise ValueError(f"`{taker}` is not the builtin here, so it cannot call a tool; use a comprehension")
        match function:
            case ast.Lambda(args=ast.arguments(args=[only]) as parameters, body=body) if makes_calls(body):
                if list(ast.iter_child_nodes(parameters)) == [only]:  # no default, and no other kind of parameter
                    return only.arg, body
            case ast.Name(id=name) if makes_calls(function):
                return "_item", call(name, ast.Name("_item"))
        return None

    def applied(node: ast.AST) -> ast.AST:
        node = with_children(node, applied)
        match node:
            case ast.Call(func=ast.Name(id="map" | "filter" as name), args=[function, items], keywords=[]):
                if parts := opened(function, name):
                    variable, value = parts
                    element, filters = (value, []) if name == "map" else (ast.Name(variable), [value])
                    return ast.GeneratorExp(element, [ast.comprehension(_target(variable), items, filters, 0)])
            case ast.Call(func=ast.Name(id="sorted" | "min" | "max" as name), args=[items], keywords=keywords):
                words = {word.arg: word.value for word in keywords}
                if "key" in words and (parts := opened(words.pop("key"), name)):
                    return _by_key(name, items, *parts, words)
        return node

    result = applied(statement)
    assert isinstance(result, ast.stmt)
    return result


def _by_key(
    function: str, items: ast.expr, variable: str, key: ast.expr, words: dict[str | None, ast.expr]
) -> ast.expr:
    """Pair each item with its key, compare the pairs by that, and take the items out again."""
    pairs = _each(ast.Tuple([ast.Name(variable), key]), _target(variable), items)
    pair = ast.Name("_pair")
    words["key"] = ast.Lambda(ast.arguments([], [ast.arg(pair.id)], None, [], [], None, []), index(pair, 1))
    if "default" in words:
        words["default"] = ast.List([words["default"]])
    result = ast.Call(ast.Name(function), [pairs], [ast.keyword(*word) for word in words.items()])
    return _each(index(pair, 0), _target(pair.id), result) if function == "sorted" else index(result, 0)


def _each(element: ast.expr, target: ast.expr, items: ast.expr) -> ast.expr:
    return ast.ListComp(element, [ast.comprehension(target, items, [], 0)])


def _target(name: str) -> ast.expr:
    return ast.Name(name, ast.Store())
