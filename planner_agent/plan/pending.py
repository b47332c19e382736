"""A subtask while its statement is being translated, and how it becomes a `Subtask`.

Until the statement ends, a subtask has a key in place of an id. Its values are syntax trees, in which `ref(key)` is
its output. Inside a loop, `column(key)` is what a source, or a subtask of that loop, gives for the present item.
"""

import ast
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from itertools import count
from typing import Any

from planner_agent.plan.code import code_of, ref, referent, referents, unpacking_in
from planner_agent.plan.refs import ITEM, Each, Expr, Ref, Text, as_ref, picking_in
from planner_agent.plan.subtask import Subtask
from planner_agent.plan.syntax import call, index, parse, rewrite
from planner_agent.plan.values import value_of

COLUMN = "\0column"  # no name that a plan could hold
ROW = "\0row"  # with a number, the variable of a comprehension over the passes of a loop


def held(source: str) -> ast.expr:
    """A value such as `date(2026, 1, 1)`: a name that holds its source, which `unparse` writes as it is."""
    return ast.Name(f"({source})")


def column(key: str) -> ast.expr:
    return call(COLUMN, ast.Constant(key))


def counter(start: int) -> ast.expr:
    """The source that numbers a loop's items."""
    return ast.Call(ast.Attribute(ast.Name("itertools"), "count"), [ast.Constant(start)], [])


def start_of(source: ast.expr) -> int | None:
    """None unless it is a `counter`."""
    match source:
        case ast.Call(ast.Attribute(ast.Name("itertools"), "count"), [ast.Constant(start)], []) if type(start) is int:
            return start
    return None


def all_of(conditions: tuple[ast.expr, ...]) -> ast.expr:
    return conditions[0] if len(conditions) == 1 else ast.BoolOp(ast.And(), list(conditions))


@dataclass(eq=False)
class Loop:
    sources: dict[str, ast.expr]
    """By the key of their column: each a reference, a list of literals or a `counter`."""
    position: ast.expr | None = None
    """The number of the present item, where a loop inside this one needs it."""

    def columns_in(self, *trees: ast.AST) -> dict[str, ast.expr]:
        """The sources, and then each subtask of the loop that the trees use."""
        used = (key for tree in trees for key in referents(tree, COLUMN))
        return self.sources | {key: ref(key) for key in used if key not in self.sources}


def with_row(tree: ast.expr, keys: list[str], row: ast.expr) -> ast.expr:
    """The tree with these columns taken from a row, which is one value or the `zip` of several."""

    def from_row(node: ast.AST) -> ast.AST | None:
        if isinstance(node, ast.Tuple) and len(keys) > 1 and [referent(each, COLUMN) for each in node.elts] == keys:
            return row
        if (key := referent(node, COLUMN)) in keys:
            return row if len(keys) == 1 else index(row, keys.index(key))
        return None

    return rewrite(tree, from_row)


@dataclass(eq=False)
class Pending:
    callee: str
    """What it is named after, if the plan gives it no name."""
    fields: dict[str, Any] = field(default_factory=dict)
    """Those of the subtask that are ready."""
    code: dict[str, ast.expr] = field(default_factory=dict)
    """By field: `compute`, `when` and the like."""
    values: dict[str, dict[str, ast.expr]] = field(default_factory=dict)
    """By field: `args` or `given`."""
    after: list[ast.expr] = field(default_factory=list)
    acts: bool = False
    is_exclusive: bool = False
    key: str = ""
    loop: Loop | None = None
    conditions: tuple[ast.expr, ...] = ()
    is_filter: bool = False
    """Whether an item that fails the conditions is left out of the output."""
    variable: str | None = None
    """The name that a pass of its loop gives it."""
    id: str = ""
    part_of: "Pending | None" = None
    """The call of the saved plan that it comes from."""
    owner: str = ""
    """The id of the line whose helper it is."""

    @property
    def result(self) -> ast.expr:
        return column(self.key) if self.loop else ref(self.key)

    @property
    def trees(self) -> Iterator[ast.expr]:
        yield from (*self.code.values(), *self.after, *self.conditions)
        yield from (tree for values in self.values.values() for tree in values.values())
        yield from self.loop.sources.values() if self.loop else ()

    @cached_property
    def reads(self) -> set[str]:
        """The keys of the values that it uses. Only for when its statement has ended."""
        trees = [tree for tree in self.trees if tree not in self.after]
        return {key for tree in trees for key in (*referents(tree), *referents(tree, COLUMN))}

    def subtask(self, ids: Mapping[str, str]) -> Subtask:
        """`ids` are those of the statement's subtasks, by key."""
        columns = self.loop.columns_in(*self.trees) if self.loop else {}

        def with_id(node: ast.AST) -> ast.AST | None:
            key = referent(node)
            return ref(ids[key]) if key and key in ids else None

        def final(tree: ast.expr) -> ast.expr:
            tree = rewrite(with_row(tree, list(columns), ref(ITEM)) if columns else tree, with_id)
            return _with_rows_named(tree)

        fields = dict(self.fields)
        code = dict(self.code)
        if self.conditions:
            code["where" if self.is_filter else "when"] = all_of(self.conditions)
        fields |= {name: as_code(final(tree)) for name, tree in code.items()}
        for name, values in self.values.items():
            fields[name] = {key: as_value(final(tree)) for key, tree in values.items()}
        if columns:
            first, *others = sources = [_as_source(final(tree)) for tree in columns.values()]
            fields["for_each"] = first if isinstance(first, list) and not others else Each(*sources)
        waits = (ids.get(key, key) for tree in self.after for key in referents(tree))
        return Subtask(id=self.id, **fields, depends_on=list(dict.fromkeys(waits)))


def _as_source(tree: ast.expr) -> Any:
    start = start_of(tree)
    return as_value(tree) if start is None else start


def _with_rows_named(tree: ast.expr) -> ast.expr:
    """They are numbered within the code, so that a line gives the same subtask wherever in a plan it stands."""
    names = dict.fromkeys(node.id for node in ast.walk(tree) if isinstance(node, ast.Name))
    free = (name for n in count(1) if (name := f"_row{n}") not in names)
    rows = {name: next(free) for name in names if name.startswith(ROW)}

    def named(node: ast.AST) -> ast.AST | None:
        if isinstance(node, ast.Name) and node.id in rows:
            return ast.Name(rows[node.id], getattr(node, "ctx", ast.Load()))
        return None

    return rewrite(tree, named) if rows else tree


def as_code(tree: ast.AST) -> str:
    def as_f_string(node: ast.AST) -> ast.AST | None:
        if isinstance(node, ast.Call) and isinstance(node.func, ast.Name) and node.func.id == "text":
            return ast.JoinedStr([as_piece(rewrite(part, as_f_string)) for part in node.args])
        return None

    def as_piece(part: ast.expr) -> ast.expr:
        is_text = isinstance(part, ast.Constant) and isinstance(part.value, str)
        return part if is_text else ast.FormattedValue(part, -1)

    return code_of(rewrite(tree, as_f_string))


def as_value(node: ast.expr) -> Any:
    """The plainest form that says the same. Only an `Expr` needs the sandbox."""
    match node:
        case ast.Constant(value=str() | int() | float() | None as value):
            return value
        case ast.UnaryOp(op=ast.USub(), operand=ast.Constant(value=int() | float() as number)):
            return -number
        case ast.Name(id=source) if source.startswith("("):
            (statement,) = parse(source)
            assert isinstance(statement, ast.Expr)
            return value_of(statement.value)
        case ast.Name(id=name):  # a subtask further down has a builtin's name
            return Ref(name)
        case ast.List(elts=items) | ast.Tuple(elts=items) if not any(isinstance(each, ast.Starred) for each in items):
            return list(map(as_value, items))
        case ast.Dict(keys=keys, values=values) if all(isinstance(key, ast.Constant) for key in keys):
            return {as_value(key): as_value(value) for key, value in zip(keys, values, strict=True) if key}
    if (parts := _text_parts(node)) is not None:
        return Text(*parts)
    return as_ref(node) or Expr(as_code(node))


def _text_parts(node: ast.expr) -> list[str | Ref | Expr] | None:
    """None unless it only joins text and references."""
    pieces: list[ast.expr]
    match node:
        case ast.JoinedStr(values=values) | ast.Call(func=ast.Name(id="text"), args=values):
            pieces = values
        case ast.BinOp(left=left, op=ast.Add(), right=right) if not (_named(left) and _named(right)):  # or it is a sum
            pieces = [left, right]
        case _:
            return None
    parts: list[str | Ref | Expr] = []
    for piece in pieces:
        if isinstance(piece, ast.FormattedValue) and piece.conversion < 0 and not piece.format_spec:
            piece = piece.value
        if isinstance(piece, ast.Constant) and isinstance(piece.value, str):
            parts.append(piece.value)
        elif reference := _named(piece):
            parts.append(reference)
        elif (inner := _text_parts(piece)) is not None:
            parts += inner
        else:
            return None
    return parts


def _named(node: ast.expr) -> Ref | Expr | None:
    """A name or a part of one, also where the name comes from unpacking."""
    whole = node
    while picking := picking_in(whole):
        if unpacking_in(whole):
            return Expr(as_code(node))
        whole = picking[0]
    return as_ref(node)


def is_literal(node: ast.AST) -> bool:
    match node:
        case ast.List(elts=items) | ast.Tuple(elts=items):
            return all(map(is_literal, items))
        case ast.Dict(keys=keys, values=values):
            return all(isinstance(key, ast.Constant) for key in keys) and all(map(is_literal, values))
        case ast.UnaryOp(op=ast.USub(), operand=ast.Constant(value=int() | float())):
            return True
    return isinstance(node, ast.Constant) and isinstance(node.value, str | int | float | None)
