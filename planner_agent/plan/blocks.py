"""Translating statements that make calls: assignments, `if` and `for`.

Nothing is run. Each variable is followed as the code that would give its value, and each call becomes a subtask
under the conditions around it. A call in a loop becomes a fan-out over the loop's items.
"""

import ast
from dataclasses import replace

from planner_agent.plan.calls import Vocabulary
from planner_agent.plan.code import assigned_by, ref, referent, variables_of
from planner_agent.plan.expressions import Expressions
from planner_agent.plan.names import Names
from planner_agent.plan.pending import COLUMN, Loop, all_of, column, is_literal, with_row
from planner_agent.plan.pure import changed_by
from planner_agent.plan.refs import as_ref
from planner_agent.plan.scope import Order, Scope, Unusable, negation
from planner_agent.plan.syntax import call, index, rewrite, unparse

_RESULTS = "\0results"  # the list that a comprehension appends to
_MUTATION = "a block that calls tools can change a variable only with `append`; compute the rest on a line after it"
_REFUSALS: dict[type[ast.AST], str] = {
    ast.While: "a `while` cannot call tools; write tool(...).until(condition), where `last` is the latest reply",
    ast.Try: "a `try` cannot hold a call; write tool(...).otherwise(a value or a call)",
    ast.Break: "the items of a loop run side by side, so it has no `break`; filter them, or use .until(condition)",
    ast.FunctionDef: "a plan has no `def`; write the lines out, or use a lambda",
}


class Blocks:
    def __init__(self, vocabulary: Vocabulary, names: Names) -> None:
        self.expressions = Expressions(vocabulary, names, self._comprehension)
        self._names, self._translate = names, self.expressions.translate
        self.fan_outs = {id for id, subtask in names.planned.items() if subtask.for_each is not None}
        self.empty_lists: set[str] = set()
        """The ids of the subtasks that are written as `[]`."""

    def run(self, statements: list[ast.stmt], scope: Scope) -> None:
        for statement in _without_continue(statements):
            self._run(statement, scope)

    def _run(self, statement: ast.stmt, scope: Scope) -> None:
        if appended := _appended(statement):
            name, values = appended
            self._extend(name, self._translate(values, scope), scope)
            return
        match statement:
            case ast.Assign(targets=targets, value=value):
                translated = self._translate(value, scope)
                for target in targets:
                    self._assign(target, translated, scope)
            case ast.AnnAssign(target=target, value=ast.expr() as value):
                self._assign(target, self._translate(value, scope), scope)
            case ast.AugAssign(target=ast.Name(id=name) as target, op=op, value=value):
                self._assign(target, self._translate(ast.BinOp(ast.Name(name), op, value), scope), scope)
            case ast.Expr(value=value) if not changed_by(statement):
                self._translate(value, replace(scope, is_bare=True))
            case ast.Assert(test=test, msg=message):
                self._run(ast.Expr(call("check", test, *filter(None, [message]))), scope)
            case ast.If():
                self._branch(statement, scope)
            case ast.For(orelse=[]):
                self._loop(statement, replace(scope, block=scope.block or Order()))
            case ast.Pass():
                pass
            case _:
                raise ValueError(_REFUSALS.get(type(statement), _MUTATION))

    def _assign(self, target: ast.expr, value: ast.expr, scope: Scope) -> None:
        match target:
            case ast.Name(id=name):
                scope.assign(name, value)
                if (pending := self.expressions.pending_in(value)) and pending.loop and pending.loop is scope.loop:
                    pending.variable = pending.variable or name
            case ast.Tuple(elts=targets) | ast.List(elts=targets):
                for n, each in enumerate(targets):
                    self._assign(each, index(value, n), scope)
            case _:
                raise ValueError(_MUTATION)

    def _extend(self, name: str, values: ast.expr, scope: Scope) -> None:
        """In a loop, a list from outside it gathers what each pass adds under the name `+name`."""
        key = f"+{name}" if f"+{name}" in scope.values else name
        before = self.expressions.look_up(key, scope)
        is_empty = _is_empty_list(before) or referent(before) in self.empty_lists
        scope.assign(key, values if is_empty else ast.BinOp(before, ast.Add(), values))

    def _branch(self, statement: ast.If, scope: Scope) -> None:
        condition = self._translate(statement.test, scope)
        block = replace(scope, block=scope.block or Order())
        yes, no = block.under(condition), block.under(negation(condition))
        self.run(statement.body, yes)
        self.run(statement.orelse, no)
        for name in yes.values | no.values:
            sides = yes.values.get(name), no.values.get(name)
            if sides[0] is sides[1] is scope.values.get(name):
                continue
            if all(isinstance(side, Unusable | None) for side in sides):
                scope.values[name] = sides[0] or sides[1] or Unusable(_MUTATION)
                continue
            unset = (
                ref(self._names.id_of(name)) if self._names.has_value(name) and not scope.loop else ast.Constant(None)
            )
            scope.assign(name, self.expressions.either(yes, *(s if isinstance(s, ast.expr) else unset for s in sides)))

    # Loops.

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

    def _loop(self, statement: ast.For, scope: Scope) -> None:
        generators, body = self._peel(statement)
        if len(body) == 1 and (appended := _appended(body[0])) and not self.expressions.makes_calls(*body):
            name, values = appended
            self._extend(name, self._translate(_gathering(values, generators), scope), scope)
            return

        assigned = {name for each in body for name in assigned_by(each)}
        appends = (_appended(part) for each in body for part in ast.walk(each))
        lists = list(dict.fromkeys(each[0] for each in appends if each and each[0] not in assigned))
        inner, body, parent = self._enter(generators, body, scope)
        for name in (*assigned, *lists):
            if name not in {variable for generator in generators for variable in variables_of(generator.target)}:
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
            scope.values[name] = Unusable(f"{name} is set in a loop, once for each item; append it to a list there")

    def _peel(self, statement: ast.For) -> tuple[list[ast.comprehension], list[ast.stmt]]:
        """The loop and any filters and loops right inside it that make no calls, and what is inside those."""
        generators = [ast.comprehension(statement.target, statement.iter, [], 0)]
        body = _without_continue(statement.body)
        while True:
            match body:
                case [ast.If(test=test, body=inside, orelse=[])] if not self.expressions.makes_calls(test):
                    generators[-1].ifs.append(test)
                case [ast.For(target=target, iter=items, body=inside, orelse=[])] if not self.expressions.makes_calls(
                    items
                ):
                    generators.append(ast.comprehension(target, items, [], 0))
                case _:
                    return generators, body
            body = _without_continue(inside)

    def _enter(
        self, generators: list[ast.comprehension], body: list[ast.stmt], scope: Scope
    ) -> tuple[Scope, list[ast.stmt], ast.expr | None]:
        """The scope of one pass, what it runs, and in a nested loop, the position of the outer pass."""
        first = generators[0]
        has_inner_loop = any(self.expressions.fans_out(part) for each in body for part in ast.walk(each))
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
        sources, row = list(columns.values()), f"_row{self.expressions.new_key()[1:]}"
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


def _keys(*trees: ast.expr) -> set[str | None]:
    return {referent(node, COLUMN) for tree in trees for node in ast.walk(tree)}


def _appended(statement: ast.AST) -> tuple[str, ast.expr] | None:
    """The list that the statement adds to, and the list of what it adds."""
    match statement:
        case ast.Expr(value=ast.Call(func=ast.Attribute(value=ast.Name(id=name), attr="append"), args=[value])):
            return name, ast.List([value])
        case ast.Expr(value=ast.Call(func=ast.Attribute(value=ast.Name(id=name), attr="extend"), args=[values])):
            return name, call("list", values)
        case ast.AugAssign(target=ast.Name(id=name), op=ast.Add(), value=ast.List() | ast.ListComp() as values):
            return name, values
    return None


def _gathering(values: ast.expr, generators: list[ast.comprehension]) -> ast.ListComp:
    if isinstance(values, ast.List) and len(values.elts) == 1:
        return ast.ListComp(values.elts[0], generators)
    return ast.ListComp(
        ast.Name("_item"), [*generators, ast.comprehension(ast.Name("_item", ast.Store()), values, [], 0)]
    )


def _without_continue(statements: list[ast.stmt]) -> list[ast.stmt]:
    for n, statement in enumerate(statements):
        match statement:
            case ast.If(test=test, body=[ast.Continue()], orelse=[]):
                return [*statements[:n], ast.If(negation(test), statements[n + 1 :], [])]
            case ast.If(test=test, body=[*body, ast.Continue()], orelse=orelse):
                return [*statements[:n], ast.If(test, body, [*orelse, *statements[n + 1 :]])]
    return statements


def _as_value(target: ast.expr) -> ast.expr:
    return rewrite(target, lambda node: ast.Name(node.id) if isinstance(node, ast.Name) else None)


def _is_empty_list(node: ast.expr) -> bool:
    return isinstance(node, ast.List) and not node.elts
