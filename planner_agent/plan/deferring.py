"""Changes to variables that wait until the calls have been made, as in `for id in ids: total += price(id)`.

The passes of a loop run side by side, so none can see another's `total`. Each pass only notes the values that its
changes need. A second loop, which makes no calls, then applies the changes in their written order.
"""

import ast
import re
from collections import Counter
from collections.abc import Callable, Collection
from dataclasses import dataclass, field

from planner_agent.plan.code import COMPREHENSIONS, assigned_by
from planner_agent.plan.pure import appended_by, changed_by, counters_of, mentions
from planner_agent.plan.syntax import rewrite

MakesCalls = Callable[[ast.AST], bool]

_MOST_CHANGES = 100  # in one loop
_OWN_NAME = re.compile(r"_change|_values|_reply\d+")  # of the variables that are added here
_CONDITIONAL = (ast.IfExp, ast.BoolOp, ast.Compare, *COMPREHENSIONS)  # a part of these may never be evaluated


def with_calls_taken_out(
    statement: ast.stmt, changing: Collection[str], makes_calls: MakesCalls
) -> tuple[ast.stmt, dict[str, ast.expr]] | None:
    """The statement with names in place of its calls, and those calls. None if they depend on what it is changing."""
    calls: dict[str, ast.expr] = {}

    def taken_out(node: ast.AST) -> ast.AST | None:
        if not isinstance(node, (ast.Call, ast.Lambda, *_CONDITIONAL)):
            return None
        if makes_calls(node) and not (isinstance(node, ast.Lambda) or mentions(node, changing) or changed_by(node)):
            name = f"_reply{len(calls) + 1}"
            calls[name] = node
            return ast.Name(name, ast.Load())
        return None if isinstance(node, ast.Call) else node  # only in a call is each part sure to be evaluated

    if isinstance(statement, ast.Assign):  # Python evaluates the value before the targets
        value = rewrite(statement.value, taken_out)
        statement = ast.Assign([rewrite(target, taken_out) for target in statement.targets], value)
    elif isinstance(statement, ast.AugAssign | ast.Expr):
        statement = rewrite(statement, taken_out)
    return None if makes_calls(statement) else (statement, calls)


def with_changes_deferred(
    loop: ast.For, notes: str, has_value: Callable[[str], bool], makes_calls: MakesCalls
) -> tuple[ast.For, ast.For] | None:
    """The loop that appends to `notes`, and the one that applies them. None if that is needless or would not work."""
    written = {name for statement in loop.body for name in _written_by(statement)}
    counters = set(counters_of(loop))
    carried = set(filter(has_value, written - counters)) - _only_appended_to(loop) - _assigned_afresh(loop)
    if not carried or mentions(loop.iter, carried) or any(map(_OWN_NAME.fullmatch, _names_in(loop))):
        return None
    splitter = _Splitter(notes, carried, (counters | written) - carried, makes_calls)
    try:
        noting = ast.For(loop.target, loop.iter, list(map(splitter.noted, loop.body)), [])
    except _NeedsEarlierPass:
        return None
    changing = ast.For(_unpacking(["_change", "_values"]), ast.Name(notes), splitter.changes, [])
    # An inner loop that has been moved no longer sets its variable for the lines after it.
    moved = {name for change in splitter.changes for name in counters_of(change)}
    return None if mentions(noting, moved) else (noting, changing)


class _NeedsEarlierPass(Exception):
    pass


@dataclass
class _Splitter:
    notes: str
    carried: set[str]
    """The variables that one pass leaves to the next."""
    own: set[str]
    """The variables that last for one pass."""
    makes_calls: MakesCalls
    changes: list[ast.stmt] = field(default_factory=list)

    def noted(self, statement: ast.stmt) -> ast.stmt:
        """The statement, with a note in place of each change to a carried variable."""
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
        return self._deferred(*parts)

    def _deferred(self, change: ast.stmt, calls: dict[str, ast.expr]) -> ast.stmt:
        """Gives `notes.append((n, values))`, and adds `if _change == n: names = _values; change` to the changes."""
        if len(self.changes) >= _MOST_CHANGES:
            raise ValueError(f"it holds more than {_MOST_CHANGES} changes; append to a list, and compute after it")
        own = sorted(self.own.intersection(_names_in(change)) - set(counters_of(change)))
        values = {name: ast.Name(name, ast.Load()) for name in own} | calls
        number = ast.Constant(len(self.changes))
        unpacked = [ast.Assign([_unpacking(values)], ast.Name("_values"))] if values else []
        self.changes.append(ast.If(ast.Compare(ast.Name("_change"), [ast.Eq()], [number]), [*unpacked, change], []))
        note = ast.Tuple([number, ast.Tuple(list(values.values()))])
        return ast.Expr(ast.Call(ast.Attribute(ast.Name(self.notes), "append"), [note], []))


def _only_appended_to(loop: ast.For) -> set[str]:
    uses = Counter(_names_in(*loop.body))
    appends = Counter(appended[0] for node in ast.walk(loop) if (appended := appended_by(node)))
    return {name for name in appends if appends[name] == uses[name]}


def _assigned_afresh(loop: ast.For) -> set[str]:
    """The variables that each pass assigns before it reads them."""
    afresh: set[str] = set()
    seen: set[str] = set()
    for statement in loop.body:
        if isinstance(statement, ast.Assign):
            afresh |= set(assigned_by(statement)) - seen - set(_names_in(statement.value))
        seen.update(_names_in(statement))
    return afresh


def _names_in(*trees: ast.AST) -> list[str]:
    return [node.id for tree in trees for node in ast.walk(tree) if isinstance(node, ast.Name)]


def _written_by(statement: ast.stmt) -> list[str]:
    return [*assigned_by(statement), *changed_by(statement)]


def _unpacking(names: Collection[str]) -> ast.expr:
    return ast.Tuple([ast.Name(name, ast.Store()) for name in names], ast.Store())
