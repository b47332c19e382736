"""Code that only arranges references and literals. It needs no sandbox, and passes on the objects themselves."""

import ast
from collections.abc import Mapping
from typing import Any

from planner_agent.plan.code import tree_of, unpacking_in
from planner_agent.plan.pending import is_literal
from planner_agent.plan.refs import Ref, as_data, as_ref, picking_in
from planner_agent.sandbox.noes import says_no
from planner_agent.storage.codec import Unsaved


class NeedsSandbox(Exception):
    pass


def direct_value(code: str, values: Mapping[str, Any]) -> Any:
    """Raises `NeedsSandbox`, also where a reference does not fit: it may mean a property, such as a date's."""
    match tree_of(code).body:
        case [ast.Expr(value=node)]:
            return _value(node, values)
    raise NeedsSandbox


def truth(value: Any) -> bool:
    if says_no(value):
        raise NeedsSandbox
    value = as_data(value)
    return len(value) > 0 if getattr(value, "shape", None) else bool(value)


def _value(node: ast.expr, values: Mapping[str, Any]) -> Any:
    if reference := as_ref(node):
        return _picked(reference, values)
    if unpacking := unpacking_in(node):
        target, whole, name = unpacking
        return _unpacked(target, _value(whole, values))[name]
    if picking := picking_in(node):
        return _picked(Ref("whole", picking[1]), {"whole": _value(picking[0], values)})
    if is_literal(node):
        return ast.literal_eval(node)
    match node:
        case ast.List(elts=items):
            return [_value(item, values) for item in items]
        case ast.Tuple(elts=items):
            return tuple(_value(item, values) for item in items)
        case ast.Dict(keys=keys, values=items):
            names = [key.value for key in keys if isinstance(key, ast.Constant)]
            if len(names) == len(items):
                return {name: _value(item, values) for name, item in zip(names, items, strict=True)}
    raise NeedsSandbox


def _picked(reference: Ref, values: Mapping[str, Any]) -> Any:
    try:
        value = reference.pick(values)
    except Exception:
        raise NeedsSandbox from None
    if isinstance(values[reference.id], Unsaved):
        raise NeedsSandbox
    return value


def _unpacked(target: ast.expr, value: Any) -> dict[str, Any]:
    """The values of the target's names. The sandbox words the error for a wrong length."""
    if isinstance(target, ast.Name):
        return {target.id: value}
    value = as_data(value)
    if not (isinstance(target, ast.Tuple | ast.List) and isinstance(value, list | tuple)):
        raise NeedsSandbox
    targets, parts = list(target.elts), list(value)
    for n, each in enumerate(targets):
        if isinstance(each, ast.Starred) and len(parts) >= len(targets) - 1:
            end = len(parts) - len(targets[n + 1 :])
            targets[n], parts[n:end] = each.value, [parts[n:end]]
    if len(parts) != len(targets):
        raise NeedsSandbox
    return {name: inner for pair in zip(targets, parts, strict=True) for name, inner in _unpacked(*pair).items()}
