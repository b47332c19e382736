"""Whether a patch's call corrects one that is waiting, or is another call of the same tool."""

import ast
from collections.abc import Collection
from contextlib import suppress

from planner_agent.plan.pure import mentions
from planner_agent.plan.syntax import parse, unparse


def is_correction(new: str, old: str, affected: Collection[str]) -> bool:
    """Whether the two calls differ only in what they make of the `affected` names, which rest on a problem."""
    before, after = _arguments(old), _arguments(new)
    if not before or before.keys() != after.keys():
        return False
    changed = [(before[key], after[key]) for key in before if unparse(before[key]) != unparse(after[key])]
    return bool(changed) and all(
        mentions(was, affected) and (mentions(now, affected) or _fills_in(now, was)) for was, now in changed
    )


def _arguments(source: str) -> dict[object, ast.expr]:
    """Empty if a label stands in place of the call's text."""
    with suppress(SyntaxError, ValueError):
        match parse(source):
            case [ast.Expr(ast.Call(args=args, keywords=keywords))]:
                return {**dict(enumerate(args)), **{each.arg: each.value for each in keywords}}
    return {}


def _fills_in(text: ast.expr, template: ast.expr) -> bool:
    """As "2 paid" does f"{len(paid)} paid"."""
    match text, template:
        case ast.Constant(str(filled)), ast.JoinedStr(parts):
            words = [str(part.value) for part in parts if isinstance(part, ast.Constant)]
            return any(map(str.strip, words)) and all(word in filled for word in words)
    return False
