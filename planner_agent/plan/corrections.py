"""Whether a patch's call corrects one that is waiting, or is another call of the same tool."""

import ast
import re
from collections.abc import Collection
from contextlib import suppress

from planner_agent.plan.pure import mentions
from planner_agent.plan.syntax import parse, unparse


def may_be_correction(new: str, old: str, affected: Collection[str]) -> bool:
    """Whether the two calls differ only in what they make of the `affected` names, which rest on a problem."""
    changed = _changed_arguments(new, old)
    return bool(changed) and all(
        mentions(was, affected) and (mentions(now, affected) or _has_its_words(now, was)) for was, now in changed
    )


def is_worded_alike(new: str, old: str) -> bool:
    """If so, one that may be a correction surely is."""
    return all(_fills_in(now, was) for was, now in _changed_arguments(new, old))


def _changed_arguments(new: str, old: str) -> list[tuple[ast.expr, ast.expr]]:
    before, after = _arguments(old), _arguments(new)
    if before.keys() != after.keys():
        return []
    return [(before[key], after[key]) for key in before if unparse(before[key]) != unparse(after[key])]


def _arguments(source: str) -> dict[object, ast.expr]:
    """Empty if a label stands in place of the call's text."""
    with suppress(SyntaxError, ValueError):
        match parse(source):
            case [ast.Expr(ast.Call(args=args, keywords=keywords))]:
                return {**dict(enumerate(args)), **{each.arg: each.value for each in keywords}}
    return {}


def _has_its_words(text: ast.expr, template: ast.expr) -> bool:
    """As "2 paid" and f"{len(good)} paid" have those of f"{len(all)} paid"."""
    words = _words_of(template) if isinstance(template, ast.JoinedStr) else []
    if not any(map(str.strip, words)):
        return False
    if isinstance(text, ast.JoinedStr):
        return _words_of(text) == words
    return isinstance(text, ast.Constant) and all(word in str(text.value) for word in words)


def _fills_in(text: ast.expr, template: ast.expr) -> bool:
    """Whether it has those words and no others: one word in place of each value."""
    if not (isinstance(text, ast.Constant) and isinstance(template, ast.JoinedStr)):
        return _has_its_words(text, template)
    parts = (re.escape(str(each.value)) if isinstance(each, ast.Constant) else r"\S+" for each in template.values)
    return _has_its_words(text, template) and bool(re.fullmatch("".join(parts), str(text.value)))


def _words_of(text: ast.JoinedStr) -> list[str]:
    return [str(part.value) for part in text.values if isinstance(part, ast.Constant)]
