"""Translating loops and comprehensions. A call in one becomes a fan-out over its items."""

import ast
from collections.abc import Callable, Iterator
from dataclasses import replace

from planner_agent.plan.assigning import Assignments, is_empty_list, set_in_loop
from planner_agent.plan.calls import callee
from planner_agent.plan.code import assigned_by, ref, referent, referents, variables_of
from planner_agent.plan.expressions import Expressions
from planner_agent.plan.names import Names
from planner_agent.plan.pending import (
    COLUMN,
    ROW,
    Loop,
    Pending,
    all_of,
    column,
    counter,
    is_literal,
    start_of,
    with_row,
)
from planner_agent.plan.pure import appended_by, changed_by, mentions
from planner_agent.plan.refs import ITEM, as_ref
from planner_agent.plan.scope import Scope, Unusable, negation
from planner_agent.plan.syntax import call, index, rewrite, unparse

_RESULTS = "\0results"  # the list that a comprehension appends to
ITEMS = "_items"  # what a loop goes through, where that holds its only calls
_MOST_PATHS = 16  # through one pass of a loop, since the lines after a nested `continue` are copied into each


class Loops:
    def __init__(
        self,
        expressions: Expressions,
        names: Names,
        assignments: Assignments,
        run: Callable[[list[ast.stmt], Scope], None],
    ) -> None:
        """`run` translates the statements of one pass."""
        self._expressions, self._assignments, self._run = expressions, assignments, run
        self._translate = expressions.translate
        self.fan_outs = {id for id, subtask in names.planned.items() if subtask.for_each is not None}

    def for_each(
        self, sources: list[ast.expr], scope: Scope, one: Callable[[Scope], tuple[ast.expr, ast.expr | None]]
    ) -> ast.expr:
        """A fan-out whose sources are translated already. `one` gives an item's result, and any filter."""
        items = sources[0] if len(sources) == 1 else call("zip", *sources)
        generator = ast.comprehension(ast.Name(ITEM, ast.Store()), ast.Name(ITEMS), [], 0)
        inner, _, parent = self._enter([generator], [], scope.with_values(**{ITEMS: items}))
        result, condition = one(inner)
        added: ast.expr = ast.List([result])
        return self._collect(inner, ast.IfExp(condition, added, ast.List([])) if condition else added, parent, scope)

    def comprehension(self, node: ast.ListComp, scope: Scope) -> ast.expr:
        body: ast.stmt = ast.Expr(ast.Call(ast.Attribute(ast.Name(_RESULTS), "append"), [node.elt], []))
        for generator in reversed(node.generators):
            if generator.ifs:
                body = ast.If(all_of(tuple(generator.ifs)), [body], [])
            body = ast.For(generator.target, generator.iter, [body], [])
        assert isinstance(body, ast.For)
        outside = {name: value for name, value in scope.values.items() if not name.endswith(_RESULTS)}
        inner = replace(scope, values=outside | {_RESULTS: ast.List([])})
        self.loop(body, inner)
        return self._expressions.look_up(_RESULTS, inner)

    def loop(self, statement: ast.For, scope: Scope) -> None:
        generators, body = self._peel(statement)
        if gathered := self._gathered(generators, body):
            name, values = gathered
            self._assignments.extend(name, self._translate(values, scope), scope)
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
        before = len(self._expressions.pending)
        self._run(body, inner)
        made = list(self._expressions.pending.values())[before:]
        if sum(each.is_exclusive for each in self._expressions.pending.values() if each.loop is inner.loop) > 1:
            raise ValueError("a loop cannot hold two calls of tools that must take turns; write the calls out in order")

        for name in lists:
            added = self._expressions.look_up(f"+{name}", inner)
            # In a nested loop, the one around it sees to this.
            effects = [] if f"+{name}" in scope.values else _unused_effects(made, _above_appends(body, name), added)
            if effects and not parent and (each := self._after_its_own(effects, added, statement, inner)):
                added, effects = ast.List([each]), []
            collected = self._collect(inner, added, parent, scope)
            if effects:
                collected = self._after(effects, collected, statement, scope)
            self._assignments.extend(name, collected, scope)
        for name in assigned:
            scope.values[name] = set_in_loop(name)

    def _after_its_own(self, effects: list[Pending], added: ast.expr, loop: ast.For, inner: Scope) -> ast.expr | None:
        """Where each pass adds a call's reply, that still goes on item by item, once its own effects have been made."""
        match added:
            case ast.List([value]) if reply := self._expressions.pending_in(value):
                if all(each.loop is inner.loop for each in (reply, *effects)):
                    pending = self._expressions.compute("passes", value, _label(loop), inner)
                    pending.after += map(inner.edge_to, effects)
                    return pending.result
        return None

    def _after(self, effects: list[Pending], values: ast.expr, loop: ast.For, scope: Scope) -> ast.expr:
        """The values as a subtask that rests on the effects, as `n += 1` does on the payment above it."""
        # This condition is always true. As code that uses their lists, it stops effects if an item has failed.
        ended = ast.List([ref(each.key) for each in effects])
        pending = self._expressions.compute("passes", values, _label(loop), scope.under(ended))
        pending.after.append(ended)  # so a call with no name does not become a helper of this line
        return pending.result

    def only_gathers(self, statement: ast.For) -> bool:
        """Whether it does nothing but add to a list, with no call."""
        return self._gathered(*self._peel(statement)) is not None

    def _gathered(self, generators: list[ast.comprehension], body: list[ast.stmt]) -> tuple[str, ast.ListComp] | None:
        """For a loop that only adds to a list: that list, and a comprehension of what it adds."""
        if len(body) != 1 or self._expressions.makes_calls(*body) or not (appended := appended_by(body[0])):
            return None
        name, values = appended
        gathering = _gathering(values, generators)
        return None if mentions(gathering, [name]) or changed_by(gathering) else (name, gathering)

    def _needs_position(self, node: ast.AST) -> bool:
        """Whether it may become a loop of its own, whose items must say which pass of the outer one they are from."""
        if isinstance(node, ast.For):
            return not self.only_gathers(node)
        if isinstance(node, ast.Attribute) and node.attr == "each":
            return True
        if plan := self._expressions.plan_called_by(node):
            return any(subtask.for_each is not None for subtask in plan.subtasks)
        return self._expressions.fans_out(node)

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
        return not (self._expressions.makes_calls(head) or changed_by(head) or mentions(head, changing))

    def _enter(
        self, generators: list[ast.comprehension], body: list[ast.stmt], scope: Scope
    ) -> tuple[Scope, list[ast.stmt], ast.expr | None]:
        """The scope of one pass, what it runs, and in a nested loop, the position of the outer pass."""
        first = generators[0]
        has_inner_loop = any(self._needs_position(part) for each in body for part in ast.walk(each))
        items = self._translate(first.iter, replace(scope, is_bare=False))
        is_simple = len(generators) == 1 and not (scope.loop or scope.conditions or has_inner_loop)
        if is_simple and (direct := self._direct_loop(items, is_filtered=bool(first.ifs))):
            loop, item = direct
            inner = replace(scope, values=dict(scope.values), loop=loop)
            self._assignments.assign_item(first.target, item, items, inner)
            return inner, [ast.If(all_of(tuple(first.ifs)), body, [])] if first.ifs else body, None

        # Otherwise a subtask of its own computes the items.
        target = first.target if len(generators) == 1 else ast.Tuple([each.target for each in generators])
        if len(generators) > 1 or first.ifs:
            rest = [ast.comprehension(first.target, ast.Name(_RESULTS), first.ifs, 0), *generators[1:]]
            items = self._translate(ast.ListComp(_as_value(target), rest), scope.with_values(**{_RESULTS: items}))
        own_items = items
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
        listing = self._expressions.compute("items", items, label)

        loop = Loop({self._expressions.new_key(): listing.result})
        row, parent = column(next(iter(loop.sources))), None
        if has_inner_loop:
            loop.position, row = index(row, 0), index(row, 1)
        values = dict(scope.values)
        if scope.loop:
            parent, row = index(row, 0), index(row, 1)
            values = {name: _at(value, scope.loop, parent) for name, value in values.items()}
        inner = replace(scope, values=values, conditions=(), loop=loop)
        self._assignments.assign_item(target, row, own_items, inner)
        return inner, body, parent

    def _direct_loop(self, items: ast.expr, is_filtered: bool) -> tuple[Loop, ast.expr] | None:
        """The loop and its item, if the fan-out can take its items from their sources as they are.

        A long list is filtered or numbered first. A fan-out's items are taken one by one, so that they need not wait.
        """
        loop = Loop({})

        def item_of(source: ast.expr) -> ast.expr:
            if parts := _zipped(source):
                return ast.Tuple(list(map(item_of, parts)))
            key = self._expressions.new_key()
            loop.sources[key] = source
            return column(key)

        item = item_of(items)
        lists = [each for each in loop.sources.values() if start_of(each) is None]
        if not all(as_ref(each) or (isinstance(each, ast.List | ast.Tuple) and is_literal(each)) for each in lists):
            return None
        is_numbered = len(lists) < len(loop.sources)
        return None if (is_filtered or is_numbered) and not any(map(self._is_fan_out, lists)) else (loop, item)

    def _is_fan_out(self, source: ast.expr) -> bool:
        pending = self._expressions.pending_in(source)
        return bool(pending.loop) if pending else referent(source) in self.fan_outs

    def _collect(self, inner: Scope, added: ast.expr, parent: ast.expr | None, outer: Scope) -> ast.expr:
        """The list of all that the passes have added."""
        assert inner.loop
        conditions: tuple[ast.expr, ...] = ()
        while isinstance(added, ast.IfExp) and is_empty_list(added.orelse):
            conditions, added = (*conditions, added.test), added.body
        if not (isinstance(added, ast.List) and len(added.elts) == 1 and not isinstance(added.elts[0], ast.Starred)):
            element, more = ast.Name("_item"), [ast.comprehension(ast.Name("_item", ast.Store()), added, [], 0)]
            return self._over(inner.loop, element, _of_pass(outer, parent, conditions), *more)
        only = self._expressions.pending_in(added.elts[0])
        if only and only.loop is inner.loop and not parent:
            if not conditions:
                return ref(only.key)
            is_read_later = any(only.key in _keys(*each.trees) for each in self._expressions.pending.values())
            has_other_list = sum(name.startswith("+") for name in inner.values) > 1
            if only.conditions == conditions and not (is_read_later or has_other_list):
                only.is_filter = True
                return ref(only.key)
        return self._over(inner.loop, added.elts[0], _of_pass(outer, parent, conditions))

    def _over(
        self, loop: Loop, element: ast.expr, conditions: tuple[ast.expr, ...], *more: ast.comprehension
    ) -> ast.expr:
        """A comprehension over the passes of a loop that has ended."""
        own = {key for key, each in self._expressions.pending.items() if each.loop is loop} | loop.sources.keys()
        columns = {key: source for key, source in loop.columns_in(element, *conditions, *more).items() if key in own}
        sources, row = list(columns.values()), ROW + self._expressions.new_key()[1:]
        passes = sources[0] if len(sources) == 1 else call("zip", *sources)
        generator = ast.comprehension(ast.Name(row, ast.Store()), passes, list(conditions), 0)
        return with_row(ast.ListComp(element, [generator, *more]), list(columns), ast.Name(row))


def _zipped(items: ast.expr) -> list[ast.expr]:
    """What a `zip` or an `enumerate` goes through side by side. Empty for anything else."""
    match items:
        case ast.Call(ast.Name("zip"), [_, _, *_] as sources, []):
            return sources
        case ast.Call(ast.Name("enumerate"), [source], []):
            return [counter(0), source]
        case ast.Call(ast.Name("enumerate"), [source, ast.Constant(int(start))], []):
            return [counter(start), source]
        case ast.Call(ast.Name("enumerate"), [source], [ast.keyword("start", ast.Constant(int(start)))]):
            return [counter(start), source]
    return []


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


def _keys(*trees: ast.expr) -> set[str | None]:
    return {referent(node, COLUMN) for tree in trees for node in ast.walk(tree)}


def _label(loop: ast.For) -> str:
    source = unparse(loop)
    return source.splitlines()[0].rstrip(":") if "\0" in source else source  # it has names that no plan wrote


def _above_appends(statements: list[ast.stmt], name: str) -> list[ast.stmt]:
    """The statements that a pass may have been through when it adds to this list."""
    for n, statement in reversed(list(enumerate(statements))):
        if any(appended[0] == name for part in ast.walk(statement) if (appended := appended_by(part))):
            blocks = (statement.body, statement.orelse) if isinstance(statement, ast.If | ast.For) else ()
            return [*statements[:n], *(each for block in blocks for each in _above_appends(block, name))]
    return []


def _unused_effects(made: list[Pending], statements: list[ast.stmt], value: ast.expr) -> list[Pending]:
    """Of a loop's subtasks, the effects of these statements on which the value does not rest already."""
    callees = {callee(node) for statement in statements for node in ast.walk(statement)}
    used = {*referents(value), *_keys(value)}
    for each in reversed(made):
        if each.key in used:
            used |= _keys(*each.trees)
    return [each for each in made if each.acts and each.key not in used and (each.part_of or each).callee in callees]


def _assigned_in(statements: list[ast.stmt]) -> Iterator[str]:
    """`names += [...]` only adds to a list, so it does not count."""
    for statement in statements:
        if isinstance(statement, ast.If | ast.For):
            yield from assigned_by(statement.test if isinstance(statement, ast.If) else statement.target)
            yield from _assigned_in([*statement.body, *statement.orelse])
        elif not appended_by(statement):
            yield from assigned_by(statement)


def _gathering(values: ast.expr, generators: list[ast.comprehension]) -> ast.ListComp:
    if isinstance(values, ast.List) and len(values.elts) == 1 and not isinstance(values.elts[0], ast.Starred):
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


def _as_value(target: ast.expr) -> ast.expr:
    return rewrite(target, lambda node: ast.Name(node.id) if isinstance(node, ast.Name) else None)
