"""Opening a saved plan where a line calls it: its subtasks become that line's helpers, and its value the line's own.

`r = restock(level=25)` gives `r__stock`, `r__orders` and `r`. The scheduler sees only ordinary subtasks, so
approval, repair and resume need no rule of their own. A call in a branch or a loop puts them all under it.
"""

import ast
from collections.abc import Callable, Collection, Iterable
from dataclasses import dataclass
from functools import partial, reduce
from typing import Any

import networkx as nx

from planner_agent.plan.arguments import arguments_for, condition_of, conversion_of, is_written_out, tree_of_value
from planner_agent.plan.code import names_in, ref, referent, tree_of
from planner_agent.plan.dag import Plan, ends_of
from planner_agent.plan.expressions import Expressions
from planner_agent.plan.pending import COLUMN, Pending, counter
from planner_agent.plan.refs import ITEM, Each, Expr, Ref, Text, as_ref
from planner_agent.plan.scope import Scope
from planner_agent.plan.subtask import ERROR, LAST, Subtask, is_computed, is_one_call
from planner_agent.plan.syntax import call, index, rewrite

ForEach = Callable[[list[ast.expr], Scope, Callable[[Scope], tuple[ast.expr, ast.expr | None]]], ast.expr]

_WAITS = "\0waits"  # among a scope's values: what the call as a whole waits for, or with a name, one argument
_CODE = {"compute": (), "check": (), "until": (LAST,), "fallback": (ERROR,)}
"""By field, the names that have a meaning of their own in it."""
_NOT_COPIED = {"id", "depends_on", "args", "given", "for_each", "when", "where", "final", *_CODE}


@dataclass(frozen=True)
class Opener:
    """In its scopes, each subtask and parameter of the plan has the value that stands for it in the caller's."""

    expressions: Expressions
    for_each: ForEach

    def open(self, plan: Plan, line: Pending, outer: Scope) -> ast.expr:
        """`line` is the call, read as a tool's. It becomes the subtask that gives the plan's value."""
        if unfit := [*line.code, *(line.fields.keys() - {"tool", "task"})]:
            raise ValueError(f"{line.callee} is a plan, which cannot have `{unfit[0]}`; only .after(ids) fits it")
        del line.fields["tool"]
        scope = Scope(conditions=outer.conditions, loop=outer.loop)
        # Among the other calls it takes its place as one. Its own subtasks keep the order that they have.
        self.expressions.place(line, outer)
        scope.values[_WAITS] = ast.List(line.after)
        with self.expressions.inside(line):
            for name, value in arguments_for(plan, line.values.pop("args")).items():
                scope.assign(name, self._argument(plan, name, value, scope))
                if not is_written_out(value):
                    scope.values[f"{_WAITS} {name}"] = self._arrival(plan, name, scope)
            for subtask in _in_order(plan):
                scope.assign(subtask.id, self._subtask(plan, subtask, scope))

        line.after = [_value(id, scope) for id in ends_of(plan)]
        if plan.answer is None:
            line.code["compute"] = _value(plan.subtasks[-1].id, scope)
        else:
            line.code["compute"], line.fields["template"] = _bound(tree_of(plan.answer), scope), True
            line.code["fallback"] = _by_name(names_in(plan.answer), scope)  # for a model to put into words
        return self.expressions.keep(line).result

    def _argument(self, plan: Plan, name: str, value: ast.expr, scope: Scope) -> ast.expr:
        """A reference passes the object itself. Code is run once, however often the plan uses its value."""
        if is_written_out(value):
            return value
        if conversion := conversion_of(plan.parameters[name]):
            value = _bound(tree_of(conversion), Scope({"x": value}))
        if as_ref(value) or referent(value, COLUMN):
            return value
        return self.expressions.compute(name, value, f"The argument {name}", scope).result

    def _arrival(self, plan: Plan, name: str, scope: Scope) -> ast.expr:
        """What must have succeeded before the plan begins, for an argument that is known only when it runs."""
        value, parameter = _value(name, scope), plan.parameters[name]
        if test := condition_of(parameter):
            code = {"check": _bound(tree_of(test), Scope({"x": value}))}
            guard = Pending(f"{name}_fits", {"task": f"The argument {name} is {parameter.annotation}"}, code)
            return self.expressions.add(guard, scope).result
        return ast.List([]) if self.expressions.is_input(value) else value

    def _subtask(self, plan: Plan, subtask: Subtask, scope: Scope) -> ast.expr:
        if subtask.for_each is None:
            return self._one(plan, subtask, scope)[0]
        source = subtask.for_each
        sources = source.sources if isinstance(source, Each) else [Ref(source) if isinstance(source, str) else source]
        trees = [counter(each) if isinstance(each, int) else _tree(each, scope) for each in sources]
        return self.for_each(trees, scope, partial(self._one, plan, subtask))

    def _one(self, plan: Plan, subtask: Subtask, scope: Scope) -> tuple[ast.expr, ast.expr | None]:
        """The result of the subtask, or of one item, and the condition on which an item is kept."""
        code = subtask.where if subtask.when is None else subtask.when
        condition = None if code is None else _bound(tree_of(code), scope)
        if condition:
            scope = scope.under(condition)
        pending = self._pending(plan, subtask, scope)
        tool = self.expressions.vocabulary.tool(subtask.tool, subtask.worker) if subtask.tool else None
        pending.is_exclusive = bool(tool and tool.exclusive)
        pending.acts = self.expressions.vocabulary.may_act(subtask)
        return self.expressions.add(pending, scope).result, None if subtask.where is None else condition

    def _pending(self, plan: Plan, subtask: Subtask, scope: Scope) -> Pending:
        fields = {name: value for name, value in subtask if name not in _NOT_COPIED}
        pending = Pending(subtask.id, fields, after=[_value(id, scope) for id in subtask.depends_on])
        if all(name in plan.parameters for name in subtask.needs):
            # As a function does, the plan begins only with all of its arguments. It has edges to those that it uses.
            names = [
                name for name in plan.parameters if name not in subtask.needs or condition_of(plan.parameters[name])
            ]
            waits = [_WAITS, *(f"{_WAITS} {name}" for name in names)]
            pending.after += [_value(key, scope) for key in waits if key in scope.values]
        for name, own in _CODE.items():
            if (code := getattr(subtask, name)) is not None:
                pending.code[name] = _bound(tree_of(code), scope, own)
        if subtask.args is not None:
            own = () if subtask.until is None else (LAST,)
            pending.values["args"] = {name: _tree(value, scope, own) for name, value in subtask.args.items()}
        given = {name: _tree(value, scope) for name, value in (subtask.given or {}).items()}
        if not (is_computed(subtask) or is_one_call(subtask)):
            # A worker knows its values by the names that they have in the saved plan.
            item = [] if subtask.for_each is None or given else [ITEM]
            renamed = subtask.depends_on if subtask.worker or scope.loop else []
            given = {name: _value(name, scope) for name in (*plan.parameters, *renamed, *item)} | given
        if given:
            pending.values["given"] = given
        return pending


def _in_order(plan: Plan) -> list[Subtask]:
    """As they are written, except that each comes after what it needs."""
    graph = plan.to_networkx()
    place = {id: n for n, id in enumerate(graph)}
    return [graph.nodes[id]["subtask"] for id in nx.lexicographical_topological_sort(graph, place.__getitem__)]


def _value(name: str, scope: Scope) -> ast.expr:
    value = scope.values[name]
    assert isinstance(value, ast.expr)
    return value


def _by_name(names: Iterable[str], scope: Scope) -> ast.expr:
    values = {name: _value(name, scope) for name in names}
    return ast.Dict([ast.Constant(name) for name in values], list(values.values()))


def _tree(value: Any, scope: Scope, own: Collection[str] = ()) -> ast.expr:
    """An argument as the syntax that would give it in the caller."""
    match value:
        case Ref(id=id, path=path):
            return reduce(index, path, ref(id) if id in own else _value(id, scope))
        case Expr(code=code):
            tree: ast.expr = _bound(tree_of(code), scope, own)
            return tree
        case Text(parts=parts):
            return call("text", *(_tree(part, scope, own) for part in parts))
    return tree_of_value(value, lambda inner: _tree(inner, scope, own))


def _bound(code: ast.Module, scope: Scope, own: Collection[str] = ()) -> Any:
    """The code over the caller's subtasks: an expression, or a module where it is a block."""

    def in_the_caller(node: ast.AST) -> ast.AST | None:
        name = referent(node)
        return None if name is None or name in own else _value(name, scope)

    bound = rewrite(code, in_the_caller)
    return bound.body[0].value if len(bound.body) == 1 and isinstance(bound.body[0], ast.Expr) else bound
