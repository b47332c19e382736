"""Changes to variables that wait until the calls have been made, as in `for id in ids: total += price(id)`.

The passes of a loop run side by side, so none can see another's `total`. Each pass only notes the values that its
changes need. A second loop, which makes no calls, then applies the changes in their written order.

Python looks up `d[k]` in `d[k] += pay(k)` before it pays. So where no pass can add that key, the calls wait for a
condition that looks it up, and is true unless that fails.
"""

import ast
import re
from collections import Counter
from collections.abc import Callable, Collection
from dataclasses import dataclass, field

from planner_agent.plan.code import COMPREHENSIONS, assigned_by
from planner_agent.plan.pure import appended_by, changed_by, counters_of, mentions, whole_of
from planner_agent.plan.syntax import rewrite, unparse, with_children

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
    lookups = _early_lookups(loop, carried, makes_calls)
    splitter = _Splitter(notes, carried, (counters | written) - carried, makes_calls, lookups)
    try:
        noting = ast.For(loop.target, loop.iter, splitter.block(loop.body), [])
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
    lookups: dict[ast.AST, ast.expr]
    """By statement, the condition for it and for the rest of its block."""
    changes: list[ast.stmt] = field(default_factory=list)

    def block(self, statements: list[ast.stmt]) -> list[ast.stmt]:
        noted: list[ast.stmt] = []
        for n, statement in enumerate(statements):
            if statement in self.lookups and any(map(self.makes_calls, statements[n:])):
                rest = [self._noted(statement), *self.block(statements[n + 1 :])]
                # An `if` that is a loop's whole body would filter its items in the sandbox, which copies them.
                return [*noted, ast.Pass(), ast.If(self.lookups[statement], rest, [])]
            noted.append(self._noted(statement))
        return noted

    def _noted(self, statement: ast.stmt) -> ast.stmt:
        """The statement, with a note in place of each change to a carried variable."""
        if not mentions(statement, self.carried):
            return statement
        match statement:
            case ast.If(test=test, body=yes, orelse=no) if not mentions(test, self.carried):
                return ast.If(test, self.block(yes), self.block(no))
            case ast.For(target=target, iter=items, body=body, orelse=[]) if self.makes_calls(statement):
                if not mentions(items, self.carried):
                    return ast.For(target, items, self.block(body), [])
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


def lookup_before(statement: ast.AST, makes_calls: MakesCalls) -> ast.expr | None:
    """For a change that first looks up what it changes, such as `d[k] += 1`, the condition `[d[k]]`."""
    match statement:
        case ast.AugAssign(target=part) | ast.Expr(value=ast.Call(func=ast.Attribute(value=part))):
            pass
        case ast.Assign(targets=[target], value=ast.BinOp(left=part)) if unparse(target) == unparse(part):
            pass
        case _:
            return None
    if isinstance(part, ast.Name) or not whole_of(part) or makes_calls(part):
        return None
    condition = ast.List([with_children(part, lambda child: ast.Load() if isinstance(child, ast.Store) else child)])
    return None if changed_by(condition) else condition


def _early_lookups(loop: ast.For, carried: set[str], makes_calls: MakesCalls) -> dict[ast.AST, ast.expr]:
    """Those that succeed before the loop if they do in it: all uses of their variable are lookups of one depth."""
    found = {node: lookup for node in ast.walk(loop) if (lookup := lookup_before(node, makes_calls))}
    uses = Counter(_names_in(loop))
    early: dict[ast.AST, ast.expr] = {}
    for name in carried:
        own = {node: lookup for node, lookup in found.items() if carried.intersection(_names_in(lookup)) == {name}}
        paths = [_path(lookup) for lookup in own.values()]
        is_only_looked_up = uses[name] == sum(2 if isinstance(node, ast.Assign) else 1 for node in own)
        if is_only_looked_up and len(set(paths)) == 1 and paths[0][0] == name:
            early |= own
    return early


def _path(lookup: ast.expr) -> tuple[str | None, int]:
    """The variable that it looks into, and how deep."""
    assert isinstance(lookup, ast.List)
    part, depth = lookup.elts[0], 0
    while isinstance(part, ast.Subscript | ast.Attribute):
        part, depth = part.value, depth + 1
    return whole_of(part), depth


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
