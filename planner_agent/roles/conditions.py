"""Whether a template tests the same thing as a branch of its plan, however each of them spells it."""

import ast
from collections.abc import Iterable, Iterator, Mapping

from planner_agent.plan import Subtask
from planner_agent.plan.code import COMPREHENSIONS, PROVIDED, referent, tree_of
from planner_agent.plan.names import helpers_of
from planner_agent.plan.refs import ITEM
from planner_agent.plan.syntax import rewrite


class Tested:
    """All that a template's text depends on being true or false."""

    def __init__(self, template: str, used: Iterable[str], subtasks: Mapping[str, Subtask]) -> None:
        """`used` are the names that it is computed from."""
        self._subtasks = subtasks
        lines = [subtasks[id] for id in used if id in subtasks]
        codes = [template, *(each.compute for each in lines if each.compute)]
        tests = [test for code in codes for test in _tests_in(tree_of(code))]
        tests += [test for each in lines for test in self._conditions(each)]
        self._known = {question for test in tests for question in self._questions(test)}

    def covers(self, subtask: Subtask) -> bool:
        """Whether it tests every part of the subtask's condition."""
        return self._known >= {question for test in self._conditions(subtask) for question in self._questions(test)}

    def filters_of(self, subtask: Subtask) -> list[ast.expr]:
        """The `if` of a loop over a plain list is applied before the fan-out, so no item shows as not taken."""
        own = (self._subtasks[id] for id in subtask.sources if id in helpers_of(subtask.id, self._subtasks))
        nodes = (node for each in own if each.compute for node in ast.walk(tree_of(each.compute)))
        return [test for node in nodes if isinstance(node, ast.comprehension) for test in node.ifs]

    def _conditions(self, subtask: Subtask) -> Iterator[ast.expr]:
        """Its own, and those of the fan-outs that its items have come through."""
        for code in filter(None, [subtask.when, subtask.where]):
            last = tree_of(code).body[-1]
            assert isinstance(last, ast.Expr)
            yield last.value
        yield from self.filters_of(subtask)
        if len(subtask.sources) == 1 and (source := self._subtasks.get(subtask.sources[0])) and source.for_each:
            yield from self._conditions(source)

    def _questions(self, test: ast.expr) -> Iterator[frozenset[str]]:
        """What a test compares, whichever way round. `xs`, `not xs` and `len(xs) > 0` ask the same."""
        stack, opened = [test], set()
        while stack:
            match node := stack.pop():
                case ast.BoolOp(values=parts):
                    stack += parts
                case (
                    ast.UnaryOp(ast.Not(), inner)
                    | ast.Compare(inner, [_], [ast.Constant(0 | None) | ast.List([])])
                    | ast.Compare(ast.Call(ast.Name("len"), [inner]), [ast.GtE() | ast.Lt()], [ast.Constant(1)])
                    | ast.Call(ast.Name("len" | "bool"), [inner])
                ):
                    stack.append(inner)
                case ast.Compare(left, _, others):
                    yield frozenset(map(_spelling, [left, *others]))
                case _ if named := self._test_named(referent(node)):
                    if named not in opened:
                        opened.add(named)
                        stack.append(named)
                case _:
                    yield frozenset([_spelling(node)])

    def _test_named(self, name: str | None) -> ast.expr | None:
        """The code of a line such as `big = total > 100`."""
        subtask = self._subtasks.get(name or "")
        if subtask and subtask.compute and subtask.for_each is None:
            match tree_of(subtask.compute).body:
                case [ast.Expr(value)]:
                    return value
        return None


def leaves_out_none(template: str, name: str) -> bool:
    """Whether it uses the list only to go through it, under a test of the item: `for b, p in zip(bills, paid) if p`."""
    tree = tree_of(template)
    clauses = (node for node in ast.walk(tree) if isinstance(node, ast.comprehension))
    tested = {node for clause in clauses for items in _tested_lists(clause) for node in _added_in(items)}
    uses = [node for node in ast.walk(tree) if referent(node) == name]
    return bool(uses) and tested.issuperset(uses)


def _tested_lists(clause: ast.comprehension) -> list[ast.expr]:
    """Those whose item must be there for a pass to count."""
    match clause.target, clause.iter:
        case ast.Tuple(variables), ast.Call(ast.Name("zip"), lists):
            pairs = list(zip(variables, lists, strict=False))
        case variable, items:
            pairs = [(variable, items)]
    tests = {ast.unparse(test).removesuffix(" is not None") for test in clause.ifs}
    return [items for variable, items in pairs if isinstance(variable, ast.Name) and variable.id in tests]


def _added_in(items: ast.expr) -> list[ast.expr]:
    match items:
        case ast.BinOp(left, ast.Add(), right):
            return [*_added_in(left), *_added_in(right)]
    return [items]


def _tests_in(code: ast.AST) -> Iterator[ast.expr]:
    for node in ast.walk(code):
        match node:
            case ast.IfExp(test) | ast.If(test):
                yield test
            case ast.comprehension(ifs=tests):
                yield from tests
            case ast.BoolOp(ast.And()) | ast.Compare():  # `or` mostly gives a default
                yield node
            case ast.Call(ast.Name("sum"), [items]) if isinstance(items, COMPREHENSIONS):
                yield getattr(items, "elt", items)  # it counts those that are true


def _spelling(code: ast.expr) -> str:
    """The same for `x.a` and `x["a"]`, and for every name of a loop's item."""

    def plain(node: ast.AST) -> ast.AST | None:
        match node:
            case ast.Subscript(owner, ast.Constant(int())) if referent(owner) == ITEM:  # of a `zip`
                return ast.Name(ITEM)
            case ast.Subscript(owner, ast.Constant(str(key))):
                return ast.Attribute(rewrite(owner, plain), key)
            case ast.Name(name) if name not in PROVIDED:
                return ast.Name(ITEM)
        id = referent(node)
        return None if id is None else ast.Name(id)

    return ast.unparse(rewrite(code, plain))
