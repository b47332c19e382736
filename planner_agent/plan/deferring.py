"""Changes to variables that wait until the calls have been made, as in `for id in ids: total += price(id)`.

The passes of a loop run side by side, so none can see another's `total`. Each pass only notes the values that its
changes need. A second loop, which makes no calls, then applies the changes in their written order.
"""

import ast
from collections.abc import Callable, Collection
from dataclasses import dataclass, field

from planner_agent.plan.code import COMPREHENSIONS, assigned_by
from planner_agent.plan.pure import appended_by, changed_by, counters_of, mentions
from planner_agent.plan.syntax import rewrite

MakesCalls = Callable[[ast.AST], bool]

_SIMPLE = (ast.Assign, ast.AugAssign, ast.Expr)
_CONDITIONAL = (ast.IfExp, ast.BoolOp, ast.Compare, *COMPREHENSIONS)  # a part of these may never be evaluated


def with_calls_taken_out(
    statement: ast.stmt, changing: Collection[str], makes_calls: MakesCalls
) -> tuple[ast.stmt, dict[str, ast.expr]] | None:
    """The statement with names in place of its calls, and those calls. None if they depend on what it is changing."""
    calls: dict[str, ast.expr] = {}

    def taken_out(node: ast.AST) -> ast.AST | None:
        if (
            isinstance(node, (ast.Call, *_CONDITIONAL))
            and makes_calls(node)
            and not (mentions(node, changing) or changed_by(node))
        ):
            name = f"_reply{len(calls) + 1}"
            calls[name] = node
            return ast.Name(name, ast.Load())
        return node if isinstance(node, (ast.Lambda, *_CONDITIONAL)) else None

    rest = rewrite(statement, taken_out) if isinstance(statement, _SIMPLE) else statement
    return None if makes_calls(rest) else (rest, calls)


def with_changes_deferred(
    loop: ast.For, notes: str, has_value: Callable[[str], bool], makes_calls: MakesCalls
) -> tuple[ast.For, ast.For] | None:
    """The loop that appends to `notes`, and the one that applies them. None if that is needless or would not work."""
    written = dict.fromkeys(name for statement in loop.body for name in _written_by(statement))
    counters = counters_of(loop)
    carried = {name for name in written if name not in counters and has_value(name) and _is_carried(name, loop)}
    if not carried or mentions(loop.iter, carried):
        return None
    splitter = _Splitter(notes, carried, sorted({*counters, *written} - carried), makes_calls)
    try:
        noting = ast.For(loop.target, loop.iter, list(map(splitter.noted, loop.body)), [])
    except _NeedsEarlierPass:
        return None
    return noting, ast.For(_unpacking(["_change", "_values"]), ast.Name(notes), splitter.changes, [])


class _NeedsEarlierPass(Exception):
    pass


@dataclass
class _Splitter:
    notes: str
    carried: set[str]
    """The variables that one pass leaves to the next."""
    own: list[str]
    """Those of one pass."""
    makes_calls: MakesCalls
    changes: list[ast.stmt] = field(default_factory=list)

    def noted(self, statement: ast.stmt) -> ast.stmt:
        if not mentions(statement, self.carried):
            return statement
        match statement:
            case ast.If(test=test, body=yes, orelse=no) if not mentions(test, self.carried):
                return ast.If(test, list(map(self.noted, yes)), list(map(self.noted, no)))
            case ast.For(target=target, iter=items, body=body, orelse=[]) if self.makes_calls(statement):
                if not mentions(items, self.carried):
                    return ast.For(target, items, list(map(self.noted, body)), [])
        jumps = any(isinstance(node, ast.Break | ast.Continue) for node in ast.walk(statement))
        written = set(_written_by(statement)) - set(counters_of(statement))
        parts = with_calls_taken_out(statement, self.carried, self.makes_calls)
        if jumps or not (parts and written and written <= self.carried):
            raise _NeedsEarlierPass
        change, calls = parts
        own = (name for name in self.own if mentions(change, [name]) and name not in counters_of(statement))
        values = {name: ast.Name(name, ast.Load()) for name in own} | calls
        number = ast.Constant(len(self.changes))
        unpacked = [ast.Assign([_unpacking(values)], ast.Name("_values"))] if values else []
        self.changes.append(ast.If(ast.Compare(ast.Name("_change"), [ast.Eq()], [number]), [*unpacked, change], []))
        note = ast.Tuple([number, ast.Tuple(list(values.values()))])
        return ast.Expr(ast.Call(ast.Attribute(ast.Name(self.notes), "append"), [note], []))


def _is_carried(name: str, loop: ast.For) -> bool:
    """Not if the loop only appends to it, or each pass begins by assigning it afresh."""
    nodes = [node for statement in loop.body for node in ast.walk(statement)]
    appends = sum(bool((appended := appended_by(node)) and appended[0] == name) for node in nodes)
    if appends == sum(isinstance(node, ast.Name) and node.id == name for node in nodes):
        return False
    first = next(statement for statement in loop.body if mentions(statement, [name]))
    return not (isinstance(first, ast.Assign) and name in assigned_by(first) and not mentions(first.value, [name]))


def _written_by(statement: ast.stmt) -> list[str]:
    return [*assigned_by(statement), *changed_by(statement)]


def _unpacking(names: Collection[str]) -> ast.expr:
    return ast.Tuple([ast.Name(name, ast.Store()) for name in names], ast.Store())
