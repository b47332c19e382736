"""Translating statements that make calls: assignments, `if` and `for`.

Nothing is run. Each variable is followed as the code that would give its value, and each call becomes a subtask
under the conditions around it. A call in a loop becomes a fan-out over the loop's items.
"""

import ast
from collections.abc import Callable, Iterator
from dataclasses import replace

from planner_agent.plan.calls import Vocabulary
from planner_agent.plan.code import assigned_by, ref, referent, variables_of
from planner_agent.plan.dag import Plan
from planner_agent.plan.deferring import with_calls_taken_out, with_changes_deferred
from planner_agent.plan.expressions import Expressions
from planner_agent.plan.idioms import with_assigned
from planner_agent.plan.names import Names
from planner_agent.plan.nesting import Opener
from planner_agent.plan.pending import COLUMN, ROW, Loop, Pending, all_of, column, is_literal, with_row
from planner_agent.plan.pure import appended_by, as_module, changed_by, counters_of, mentions
from planner_agent.plan.refs import ITEM, as_ref
from planner_agent.plan.scope import Order, Scope, Unusable, negation
from planner_agent.plan.syntax import call, index, rewrite, unparse

_RESULTS = "\0results"  # the list that a comprehension appends to
_ITEMS = "_items"  # what a loop goes through, where that holds its only calls
_MOST_PATHS = 16  # through one pass of a loop, since the lines after a nested `continue` are copied into each
_MOST_UNPACKED = 100  # since the code of each name repeats all the others
_MUTATION = "this change in place cannot be made among calls; use `append`, and compute the rest on a line after it"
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
        self._names, self._translate = names, self.expressions.translate
        self.fan_outs = {id for id, subtask in names.planned.items() if subtask.for_each is not None}
        self.empty_lists = {id for id, subtask in names.planned.items() if subtask.compute == "[]"}
        """The ids of the subtasks that are written as `[]`."""

    def run(self, statements: list[ast.stmt], scope: Scope) -> None:
        for statement in statements:
            self._run(statement, scope)

    def compute(self, statement: ast.stmt, scope: Scope) -> None:
        """Make one subtask of a block whose only calls, if it has any, give the items of its `for`."""
        source, values = unparse(statement), {}
        if isinstance(statement, ast.For) and self.expressions.makes_calls(statement.iter):
            values = {_ITEMS: self._translate(statement.iter, scope)}
            statement = ast.For(statement.target, ast.Name(_ITEMS), statement.body, statement.orelse)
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
            values = {name: self._translate(value, scope) for name, value in parts[1].items()}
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
            scope.values[name] = _set_in_loop(name)
        for name in names:
            if name not in values:
                scope.assign(name, block.result if len(names) == 1 else index(block.result, name))

    def _run(self, statement: ast.stmt, scope: Scope) -> None:
        if appended := appended_by(statement):
            name, values = appended
            if changed_by(values):
                raise ValueError(_MUTATION)
            self._extend(name, self._translate(values, scope), scope)
            return
        match statement:
            case ast.Assign() | ast.AnnAssign() | ast.AugAssign() | ast.Expr() | ast.Assert() if changed_by(statement):
                raise ValueError(_MUTATION)
            case ast.If(test=head) | ast.For(iter=head) if changed_by(head):
                raise ValueError(_MUTATION)
            case ast.Assign(targets=targets, value=value):
                translated = self._translate(value, scope)
                for target in targets:
                    self._unpack(target, translated, scope)
            case ast.AnnAssign(target=target, value=ast.expr() as value):
                self._assign(target, self._translate(value, scope), scope)
            case ast.AugAssign(target=ast.Name(id=name) as target, op=op, value=value):
                self._assign(target, self._translate(ast.BinOp(ast.Name(name), op, value), scope), scope)
            case ast.Expr(value=value):
                self._translate(value, replace(scope, is_bare=True))
            case ast.Assert(test=test, msg=message):
                self._run(ast.Expr(call("check", test, *filter(None, [message]))), scope)
            case ast.If():
                self._branch(statement, scope)
            case ast.For() | ast.While() if self._only_computes(statement, scope):
                self.compute(statement, replace(scope, block=scope.block or Order()))
            case ast.For(orelse=[]):
                self._loop_and_change(statement, replace(scope, block=scope.block or Order()))
                for name in counters_of(statement):
                    scope.values[name] = _set_in_loop(name)
            case ast.Pass():
                pass
            case _:
                raise ValueError(_REFUSALS.get(type(statement), _MUTATION))

    def _only_computes(self, loop: ast.For | ast.While, scope: Scope) -> bool:
        """Whether the loop can run as it is written. One that adds to an outer loop's list cannot."""
        head = [loop.test] if isinstance(loop, ast.While) else []
        if self.expressions.makes_calls(*head, *loop.body, *loop.orelse):
            return False
        if isinstance(loop, ast.For) and not loop.orelse and self._gathered(*self._peel(loop)):
            return False  # it reads better as a comprehension
        return not any(f"+{name}" in scope.values for name in changed_by(loop))

    def _unpack(self, target: ast.expr, value: ast.expr, scope: Scope) -> None:
        """As in Python, the value may be any iterable, and must have the right length.

        A call's own reply is taken apart by position, since that passes on the objects themselves.
        """
        names = list(assigned_by(target))
        if len(names) > _MOST_UNPACKED:
            raise ValueError(f"it unpacks into more than {_MOST_UNPACKED} names; keep the list, and index it")
        size = len(target.elts) if isinstance(target, ast.Tuple | ast.List) else None
        is_written_out = isinstance(value, ast.Tuple) and len(value.elts) == size
        if not size or is_written_out or (size > 1 and self.expressions.pending_in(value)):
            self._assign(target, value, scope)
            return
        for name in names:
            scope.assign(name, with_assigned(target, value, ast.Name(name, ast.Load())))

    def _assign(self, target: ast.expr, value: ast.expr, scope: Scope) -> None:
        match target:
            case ast.Name(id=name):
                scope.assign(name, value)
                if (pending := self.expressions.pending_in(value)) and pending.loop and pending.loop is scope.loop:
                    pending.variable = pending.variable or name
            case ast.Tuple(elts=targets) | ast.List(elts=targets):
                from_end = 0  # after a starred name
                for n, each in enumerate(targets):
                    if isinstance(each, ast.Starred):
                        from_end = len(targets)
                        rest = ast.Slice(ast.Constant(n), ast.Constant(n + 1 - from_end or None))
                        self._assign(each.value, ast.Subscript(call("list", value), rest), scope)
                    else:
                        self._assign(each, index(value, n - from_end), scope)
            case _:
                raise ValueError(_MUTATION)

    def _extend(self, name: str, values: ast.expr, scope: Scope) -> None:
        """In a loop, a list from outside it gathers what each pass adds under the name `+name`."""
        key = f"+{name}" if f"+{name}" in scope.values else name
        before = self.expressions.look_up(key, scope)
        if any(_holds(value, before) for other, value in scope.values.items() if other != key):
            raise ValueError(f"{name} is changed after it was put elsewhere; finish it first")
        is_empty = _is_empty_list(before) or referent(before) in self.empty_lists
        scope.assign(key, values if is_empty else ast.BinOp(before, ast.Add(), values))

    def _branch(self, statement: ast.If, scope: Scope) -> None:
        condition = self._translate(statement.test, scope)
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

    def _open_plan(self, plan: Plan, line: Pending, scope: Scope) -> ast.expr:
        return Opener(self.expressions, self._for_each).open(plan, line, scope)

    # Loops.

    def _for_each(
        self, sources: list[ast.expr], scope: Scope, one: Callable[[Scope], tuple[ast.expr, ast.expr | None]]
    ) -> ast.expr:
        """A fan-out whose sources are translated already. `one` gives an item's result, and any filter."""
        items = sources[0] if len(sources) == 1 else call("zip", *sources)
        generator = ast.comprehension(ast.Name(ITEM, ast.Store()), ast.Name(_ITEMS), [], 0)
        inner, _, parent = self._enter([generator], [], scope.with_values(**{_ITEMS: items}))
        result, condition = one(inner)
        added: ast.expr = ast.List([result])
        return self._collect(inner, ast.IfExp(condition, added, ast.List([])) if condition else added, parent, scope)

    def _comprehension(self, node: ast.ListComp, scope: Scope) -> ast.expr:
        body: ast.stmt = ast.Expr(ast.Call(ast.Attribute(ast.Name(_RESULTS), "append"), [node.elt], []))
        for generator in reversed(node.generators):
            if generator.ifs:
                body = ast.If(all_of(tuple(generator.ifs)), [body], [])
            body = ast.For(generator.target, generator.iter, [body], [])
        assert isinstance(body, ast.For)
        outside = {name: value for name, value in scope.values.items() if not name.endswith(_RESULTS)}
        inner = replace(scope, values=outside | {_RESULTS: ast.List([])})
        self._loop(body, inner)
        return self.expressions.look_up(_RESULTS, inner)

    def _loop_and_change(self, statement: ast.For, scope: Scope) -> None:
        expressions = self.expressions
        notes = expressions.new_key()
        loops = with_changes_deferred(
            statement, notes, lambda name: expressions.has_value(name, scope), expressions.makes_calls
        )
        if loops is None:
            self._loop(statement, scope)
            return
        noting, changing = loops
        scope.values[notes] = ast.List([])
        self._loop(noting, scope)
        self._compute(changing, unparse(statement), {}, scope)
        del scope.values[notes]

    def _loop(self, statement: ast.For, scope: Scope) -> None:
        generators, body = self._peel(statement)
        if gathered := self._gathered(generators, body):
            name, values = gathered
            self._extend(name, self._translate(values, scope), scope)
            return

        assigned = dict.fromkeys(_assigned_in(body))
        appends = (appended_by(part) for each in body for part in ast.walk(each))
        lists = list(dict.fromkeys(each[0] for each in appends if each and each[0] not in assigned))
        counters = {name for generator in generators for name in variables_of(generator.target)}
        if not counters.isdisjoint(lists):
            raise ValueError("a loop that calls tools cannot change its items; append new ones to another list")
        if mentions(generators[0].iter, lists):
            raise ValueError("a loop cannot add to the list that it goes through; append to another list")
        inner, body, parent = self._enter(generators, body, scope)
        for name in (*assigned, *lists):
            if name not in counters:
                inner.values[name] = Unusable(
                    f"the items of a loop run side by side, so one cannot read another's {name}"
                )
        inner.values.update({f"+{name}": ast.List([]) for name in lists})
        self.run(body, inner)
        if sum(each.is_exclusive for each in self.expressions.pending.values() if each.loop is inner.loop) > 1:
            raise ValueError("a loop cannot hold two calls of tools that must take turns; write the calls out in order")

        for name in lists:
            self._extend(name, self._collect(inner, self.expressions.look_up(f"+{name}", inner), parent, scope), scope)
        for name in assigned:
            scope.values[name] = _set_in_loop(name)

    def _gathered(self, generators: list[ast.comprehension], body: list[ast.stmt]) -> tuple[str, ast.ListComp] | None:
        """For a loop that only adds to a list: that list, and a comprehension of what it adds."""
        if len(body) != 1 or self.expressions.makes_calls(*body) or not (appended := appended_by(body[0])):
            return None
        name, values = appended
        gathering = _gathering(values, generators)
        return None if mentions(gathering, [name]) or changed_by(gathering) else (name, gathering)

    def _needs_position(self, node: ast.AST) -> bool:
        """Whether it may become a loop of its own, whose items must say which pass of the outer one they are from."""
        if isinstance(node, ast.For):
            return not self._gathered(*self._peel(node))
        if isinstance(node, ast.Attribute) and node.attr == "each":
            return True
        if plan := self.expressions.plan_called_by(node):
            return any(subtask.for_each is not None for subtask in plan.subtasks)
        return self.expressions.fans_out(node)

    def _peel(self, statement: ast.For) -> tuple[list[ast.comprehension], list[ast.stmt]]:
        """The loop and any filters and loops right inside it that can be worked out first, and what is inside those."""
        generators = [ast.comprehension(statement.target, statement.iter, [], 0)]
        body = _without_continue(statement.body)
        while True:
            match body:
                case [ast.If(test=test, body=inside, orelse=[])] if self._is_known_early(test, inside):
                    generators[-1].ifs.append(test)
                    body = inside
                case [ast.For(target=target, iter=items, body=inside, orelse=[])] if self._is_known_early(
                    items, inside
                ):
                    generators.append(ast.comprehension(target, items, [], 0))
                    body = _without_continue(inside)
                case _:
                    return generators, body

    def _is_known_early(self, head: ast.expr, body: list[ast.stmt]) -> bool:
        """Whether it can be computed for all passes before any of them runs."""
        changing = [name for each in body for name in (*assigned_by(each), *changed_by(each))]
        return not (self.expressions.makes_calls(head) or changed_by(head) or mentions(head, changing))

    def _enter(
        self, generators: list[ast.comprehension], body: list[ast.stmt], scope: Scope
    ) -> tuple[Scope, list[ast.stmt], ast.expr | None]:
        """The scope of one pass, what it runs, and in a nested loop, the position of the outer pass."""
        first = generators[0]
        has_inner_loop = any(self._needs_position(part) for each in body for part in ast.walk(each))
        items = self._translate(first.iter, replace(scope, is_bare=False))
        is_simple = len(generators) == 1 and not (scope.loop or scope.conditions or has_inner_loop)
        sources = self._direct_sources(items, is_filtered=bool(first.ifs)) if is_simple else None
        if sources:
            loop = Loop({self.expressions.new_key(): source for source in sources})
            inner = replace(scope, values=dict(scope.values), loop=loop)
            columns = list(map(column, loop.sources))
            is_zipped = isinstance(items, ast.Call) and referent(items) is None
            self._assign(first.target, ast.Tuple(columns) if is_zipped else columns[0], inner)
            return inner, [ast.If(all_of(tuple(first.ifs)), body, [])] if first.ifs else body, None

        # Otherwise a subtask of its own computes the items.
        target = first.target if len(generators) == 1 else ast.Tuple([each.target for each in generators])
        if len(generators) > 1 or first.ifs:
            rest = [ast.comprehension(first.target, ast.Name(_RESULTS), first.ifs, 0), *generators[1:]]
            items = self._translate(ast.ListComp(_as_value(target), rest), scope.with_values(**{_RESULTS: items}))
        if scope.loop:
            assert scope.loop.position
            pair = ast.Tuple([scope.loop.position, ast.Name("_item")])
            each_item = ast.comprehension(ast.Name("_item", ast.Store()), items, [], 0)
            items = self._over(scope.loop, pair, scope.conditions, each_item)
        elif scope.conditions:
            items = ast.IfExp(all_of(scope.conditions), items, ast.List([]))
        if has_inner_loop:
            items = call("enumerate", items)
        if not isinstance(items, ast.ListComp):
            items = call("list", items)
        label = " ".join(unparse(each).strip() for each in generators)
        listing = self.expressions.compute("items", items, label)

        loop = Loop({self.expressions.new_key(): listing.result})
        row, parent = column(next(iter(loop.sources))), None
        if has_inner_loop:
            loop.position, row = index(row, 0), index(row, 1)
        values = dict(scope.values)
        if scope.loop:
            parent, row = index(row, 0), index(row, 1)
            values = {name: _at(value, scope.loop, parent) for name, value in values.items()}
        inner = replace(scope, values=values, conditions=(), loop=loop)
        self._assign(target, row, inner)
        return inner, body, parent

    def _direct_sources(self, items: ast.expr, is_filtered: bool) -> list[ast.expr] | None:
        """The sources, if the fan-out can take its items from them as they are.

        A long list is filtered first. A fan-out's items are filtered one by one, so that they need not wait.
        """
        sources = [items]
        if isinstance(items, ast.Call) and isinstance(items.func, ast.Name) and items.func.id == "zip":
            if len(items.args) < 2 or items.keywords:
                return None
            sources = items.args
        if not all(as_ref(each) or (isinstance(each, ast.List | ast.Tuple) and is_literal(each)) for each in sources):
            return None
        return sources if not is_filtered or any(map(self._is_fan_out, sources)) else None

    def _is_fan_out(self, source: ast.expr) -> bool:
        pending = self.expressions.pending_in(source)
        return bool(pending.loop) if pending else referent(source) in self.fan_outs

    def _collect(self, inner: Scope, added: ast.expr, parent: ast.expr | None, outer: Scope) -> ast.expr:
        """The list of all that the passes have added."""
        assert inner.loop
        conditions: tuple[ast.expr, ...] = ()
        while isinstance(added, ast.IfExp) and _is_empty_list(added.orelse):
            conditions, added = (*conditions, added.test), added.body
        if not (isinstance(added, ast.List) and len(added.elts) == 1 and not isinstance(added.elts[0], ast.Starred)):
            element, more = ast.Name("_item"), [ast.comprehension(ast.Name("_item", ast.Store()), added, [], 0)]
            return self._over(inner.loop, element, _of_pass(outer, parent, conditions), *more)
        only = self.expressions.pending_in(added.elts[0])
        if only and only.loop is inner.loop and not parent:
            if not conditions:
                return ref(only.key)
            is_read_later = any(only.key in _keys(*each.trees) for each in self.expressions.pending.values())
            has_other_list = sum(name.startswith("+") for name in inner.values) > 1
            if only.conditions == conditions and not (is_read_later or has_other_list):
                only.is_filter = True
                return ref(only.key)
        return self._over(inner.loop, added.elts[0], _of_pass(outer, parent, conditions))

    def _over(
        self, loop: Loop, element: ast.expr, conditions: tuple[ast.expr, ...], *more: ast.comprehension
    ) -> ast.expr:
        """A comprehension over the passes of a loop that has ended."""
        own = {key for key, each in self.expressions.pending.items() if each.loop is loop} | loop.sources.keys()
        columns = {key: source for key, source in loop.columns_in(element, *conditions, *more).items() if key in own}
        sources, row = list(columns.values()), ROW + self.expressions.new_key()[1:]
        passes = sources[0] if len(sources) == 1 else call("zip", *sources)
        generator = ast.comprehension(ast.Name(row, ast.Store()), passes, list(conditions), 0)
        return with_row(ast.ListComp(element, [generator, *more]), list(columns), ast.Name(row))


def _of_pass(outer: Scope, parent: ast.expr | None, conditions: tuple[ast.expr, ...]) -> tuple[ast.expr, ...]:
    """The conditions, and in a nested loop, that the item belongs to the present outer pass."""
    if not (parent and outer.loop and outer.loop.position):
        return conditions
    return ast.Compare(parent, [ast.Eq()], [outer.loop.position]), *conditions


def _at(value: ast.expr | Unusable, loop: Loop, position: ast.expr) -> ast.expr | Unusable:
    """A value of an outer loop's pass, as an inner loop sees it."""

    def picked(node: ast.AST) -> ast.AST | None:
        key = referent(node, COLUMN)
        return None if key is None else ast.Subscript(loop.sources.get(key) or ref(key), position)

    return value if isinstance(value, Unusable) else rewrite(value, picked)


def _holds(value: ast.expr | Unusable, part: ast.expr) -> bool:
    """Whether the value is that very list, or has it as an item."""
    if isinstance(value, Unusable):
        return False
    containers = (node for node in ast.walk(value) if isinstance(node, ast.List | ast.Tuple | ast.Dict))
    return value is part or any(item is part for node in containers for item in ast.iter_child_nodes(node))


def _keys(*trees: ast.expr) -> set[str | None]:
    return {referent(node, COLUMN) for tree in trees for node in ast.walk(tree)}


def _assigned_in(statements: list[ast.stmt]) -> Iterator[str]:
    """`names += [...]` only adds to a list, so it does not count."""
    for statement in statements:
        if isinstance(statement, ast.If | ast.For):
            yield from assigned_by(statement.test if isinstance(statement, ast.If) else statement.target)
            yield from _assigned_in([*statement.body, *statement.orelse])
        elif not appended_by(statement):
            yield from assigned_by(statement)


def _gathering(values: ast.expr, generators: list[ast.comprehension]) -> ast.ListComp:
    if isinstance(values, ast.List) and len(values.elts) == 1:
        return ast.ListComp(values.elts[0], generators)
    return ast.ListComp(
        ast.Name("_item"), [*generators, ast.comprehension(ast.Name("_item", ast.Store()), values, [], 0)]
    )


def _without_continue(statements: list[ast.stmt], paths: int = 1) -> list[ast.stmt]:
    """The body of a loop, with what follows each `if` that may `continue` moved into its branches."""
    for n, statement in enumerate(statements):
        if isinstance(statement, ast.Continue):
            return statements[:n]
        if isinstance(statement, ast.If) and _may_continue(statement):
            sides, rest = (statement.body, statement.orelse), statements[n + 1 :]
            if not any(isinstance(each, ast.Continue) for side in sides for each in side):
                paths *= 2
            if paths > _MOST_PATHS:
                raise ValueError("it has too many nested `continue`s; join their conditions with `and`")
            yes, no = (_without_continue([*side, *rest], paths) for side in sides)
            branch = ast.If(statement.test, yes, no) if yes else ast.If(negation(statement.test), no, [])
            return [*statements[:n], branch]
    return statements


def _may_continue(statement: ast.stmt) -> bool:
    if isinstance(statement, ast.If):
        return any(map(_may_continue, [*statement.body, *statement.orelse]))
    return isinstance(statement, ast.Continue)


def _set_in_loop(name: str) -> Unusable:
    return Unusable(f"{name} is set in a loop, once for each item; append it to a list there")


def _as_value(target: ast.expr) -> ast.expr:
    return rewrite(target, lambda node: ast.Name(node.id) if isinstance(node, ast.Name) else None)


def _is_empty_list(node: ast.expr) -> bool:
    return isinstance(node, ast.List) and not node.elts
