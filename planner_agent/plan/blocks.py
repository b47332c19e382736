"""Translating statements that make calls: assignments, `if` and `for`.

Nothing is run. Each variable is followed as the code that would give its value, and each call becomes a subtask
under the conditions around it.
"""

import ast
from dataclasses import replace

from planner_agent.plan.assigning import MUTATION, Assignments, set_in_loop
from planner_agent.plan.calls import Vocabulary
from planner_agent.plan.code import assigned_by
from planner_agent.plan.dag import Plan
from planner_agent.plan.deferring import lookup_before, with_calls_taken_out, with_changes_deferred
from planner_agent.plan.expressions import Expressions
from planner_agent.plan.loops import ITEMS, Loops
from planner_agent.plan.names import Names
from planner_agent.plan.nesting import Opener
from planner_agent.plan.pending import Pending
from planner_agent.plan.pure import appended_by, as_module, changed_by, counters_of
from planner_agent.plan.scope import Order, Scope, Unusable, negation
from planner_agent.plan.syntax import call, index, unparse

_CLOCK = ("now", "today", "utcnow")
_REFUSALS: dict[type[ast.AST], str] = {
    ast.While: "a `while` cannot call tools; write tool(...).until(condition), where `last` is the latest reply",
    ast.Try: "a `try` cannot hold a call; write tool(...).otherwise(a value or a call)",
    ast.Break: "the items of a loop run side by side, so it has no `break`; filter them, or use .until(condition)",
    ast.For: "a `for` that calls tools has no `else`; write those lines after it",
    ast.FunctionDef: "a plan has no `def`; write the lines out, or use a lambda",
}


class Blocks:
    def __init__(self, vocabulary: Vocabulary, names: Names) -> None:
        self.expressions = Expressions(vocabulary, names, self._comprehension, self._open_plan)
        self.assignments = Assignments(self.expressions, names)
        self.loops = Loops(self.expressions, names, self.assignments, self.run)
        self._translate = self.expressions.translate

    def run(self, statements: list[ast.stmt], scope: Scope) -> None:
        for statement in statements:
            self._run(statement, scope)

    def compute(self, statement: ast.stmt, scope: Scope) -> None:
        """Make one subtask of a block whose only calls, if it has any, give the items of its `for`."""
        source, values = unparse(statement), {}
        if isinstance(statement, ast.For) and self.expressions.makes_calls(statement.iter):
            values = {ITEMS: self._translate(statement.iter, scope)}
            statement = ast.For(statement.target, ast.Name(ITEMS), statement.body, statement.orelse)
        self._compute(statement, source, values, scope)

    def change(self, statement: ast.Assign | ast.AugAssign | ast.Expr, scope: Scope) -> None:
        """Run a line that makes calls, and then changes a variable in place, such as `row["price"] = price(1)`."""
        # The change of `d.update(...)` itself comes after its calls. One inside its arguments may come before them.
        first = ast.iter_child_nodes(statement.value) if isinstance(statement, ast.Expr) else [statement.value]
        changed_first = [name for part in first for name in changed_by(part)]
        parts = with_calls_taken_out(statement, changed_first, self.expressions.makes_calls)
        if appended_by(statement) or not parts:
            self._run(statement, scope)
        else:
            lookup = lookup_before(statement, self.expressions.makes_calls)
            found = replace(scope, conditions=(self._translate(lookup, scope),)) if lookup else scope
            values = {name: self._translate(value, found) for name, value in parts[1].items()}
            self._compute(parts[0], unparse(statement), values, scope)

    def _compute(self, statement: ast.stmt, source: str, values: dict[str, ast.expr], scope: Scope) -> None:
        """`values` are those of the names that stand in place of its calls."""
        inner = scope.with_values(**values)
        module, names = as_module(
            statement,
            lambda name: self.expressions.has_value(name, inner),
            lambda name: self.expressions.look_up(name, inner),
        )
        block = self.expressions.compute("block", module, source, scope)
        for name in assigned_by(statement):
            scope.values[name] = set_in_loop(name)
        for name in names:
            if name not in values:
                scope.assign(name, block.result if len(names) == 1 else index(block.result, name))

    def _run(self, statement: ast.stmt, scope: Scope) -> None:
        if appended := appended_by(statement):
            name, values = appended
            if changed_by(values):
                raise ValueError(MUTATION)
            self.assignments.extend(name, self._translate(values, scope), scope)
            return
        match statement:
            case ast.Assign() | ast.AnnAssign() | ast.AugAssign() | ast.Expr() | ast.Assert() if changed_by(statement):
                raise ValueError(MUTATION)
            case ast.If(test=head) | ast.For(iter=head) if changed_by(head):
                raise ValueError(MUTATION)
            case ast.Assign(value=ast.Lambda()) if not scope.loop:
                raise ValueError("define a function under one name, on a line of its own outside any block")
            case ast.Assign(targets=targets, value=value):
                translated = self._once(value, scope)
                for target in targets:
                    self.assignments.assign(target, translated, scope)
            case ast.AnnAssign(target=target, value=ast.expr() as value):
                self.assignments.assign(target, self._once(value, scope), scope)
            case ast.AugAssign(target=ast.Name(id=name) as target, op=op, value=value):
                self.assignments.assign(target, self._translate(ast.BinOp(ast.Name(name), op, value), scope), scope)
            case ast.Expr(value=value):
                self._translate(value, replace(scope, is_bare=True))
            case ast.Assert() if self.expressions.is_taken("check"):
                raise ValueError("`assert` stands for `check`, which means something else here; write an `if`")
            case ast.Assert(test=test, msg=message):
                self._run(ast.Expr(call("check", test, *filter(None, [message]))), scope)
            case ast.If():
                self._branch(statement, scope)
            case ast.For() | ast.While() if self._only_computes(statement, scope):
                self.compute(statement, replace(scope, block=scope.block or Order()))
            case ast.For(orelse=[]):
                self._loop_and_change(statement, replace(scope, block=scope.block or Order()))
                for name in counters_of(statement):
                    scope.values[name] = set_in_loop(name)
            case ast.Pass():
                pass
            case _:
                raise ValueError(_REFUSALS.get(type(statement), MUTATION))

    def _once(self, node: ast.expr, scope: Scope) -> ast.expr:
        """A value is written out wherever it is used. One that reads the clock would differ, so it is a subtask."""
        value = self._translate(node, scope)
        called = (part.func for part in ast.walk(value) if isinstance(part, ast.Call))
        reads_clock = any(isinstance(each, ast.Attribute) and each.attr in _CLOCK for each in called)
        if reads_clock and not isinstance(value, ast.Lambda):
            return self.expressions.compute("time", value, unparse(node), scope).result
        return value

    def _only_computes(self, loop: ast.For | ast.While, scope: Scope) -> bool:
        """Whether the loop can run as it is written. One that adds to an outer loop's list cannot."""
        head = [loop.test] if isinstance(loop, ast.While) else []
        if self.expressions.makes_calls(*head, *loop.body, *loop.orelse):
            return False
        if isinstance(loop, ast.For) and not loop.orelse and self.loops.only_gathers(loop):
            return False  # it reads better as a comprehension
        return not any(f"+{name}" in scope.values for name in changed_by(loop))

    def _branch(self, statement: ast.If, scope: Scope) -> None:
        condition = self._once(statement.test, scope)
        block = replace(scope, block=scope.block or Order())
        yes, no = block.under(condition), block.under(negation(condition))
        self.run(statement.body, yes)
        self.run(statement.orelse, no)
        for name in yes.values | no.values:
            if yes.values.get(name) is no.values.get(name) is scope.values.get(name):
                continue
            one, other = self.expressions.value_of(name, yes), self.expressions.value_of(name, no)
            if isinstance(one, Unusable):
                scope.values[name] = one
            elif isinstance(other, Unusable):
                scope.values[name] = other
            else:
                scope.assign(name, self.expressions.either(yes, one or ast.Constant(None), other or ast.Constant(None)))

    def _comprehension(self, node: ast.ListComp, scope: Scope) -> ast.expr:
        return self.loops.comprehension(node, scope)

    def _open_plan(self, plan: Plan, line: Pending, scope: Scope) -> ast.expr:
        return Opener(self.expressions, self.loops.for_each).open(plan, line, scope)

    def _loop_and_change(self, statement: ast.For, scope: Scope) -> None:
        expressions = self.expressions
        notes = expressions.new_key()
        loops = with_changes_deferred(
            statement, notes, lambda name: expressions.has_value(name, scope), expressions.makes_calls
        )
        if loops is None:
            self.loops.loop(statement, scope)
            return
        noting, changing = loops
        scope.values[notes] = ast.List([])
        self.loops.loop(noting, scope)
        self._compute(changing, unparse(statement), {}, scope)
        del scope.values[notes]
