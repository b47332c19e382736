"""Assigning, unpacking and appending, where a variable is the code that would give its value."""

import ast

from planner_agent.plan.code import assigned_by, referent
from planner_agent.plan.expressions import Expressions
from planner_agent.plan.idioms import with_assigned
from planner_agent.plan.names import Names
from planner_agent.plan.pure import changed_by
from planner_agent.plan.scope import Scope, Unusable
from planner_agent.plan.syntax import index

_MOST_UNPACKED = 100  # since the code of each name repeats all the others
MUTATION = "this change in place cannot be made among calls; use `append`, and compute the rest on a line after it"


class Assignments:
    def __init__(self, expressions: Expressions, names: Names) -> None:
        self._expressions = expressions
        self.empty_lists = {id for id, subtask in names.planned.items() if subtask.compute == "[]"}
        """The ids of the subtasks that are written as `[]`."""

    def assign(self, target: ast.expr, value: ast.expr, scope: Scope) -> None:
        """As in Python, a value that is unpacked may be any iterable, and must have the right length."""
        names = list(assigned_by(target))
        if len(names) > _MOST_UNPACKED:
            raise ValueError(f"it unpacks into more than {_MOST_UNPACKED} names; keep the list, and index it")
        if changed_by(target):
            raise ValueError(MUTATION)
        if isinstance(target, ast.Name):
            scope.assign(target.id, value)
            if (pending := self._expressions.pending_in(value)) and pending.loop and pending.loop is scope.loop:
                pending.variable = pending.variable or target.id
        elif (targets := _parts(target)) and len(values := _parts(value)) == len(targets):
            for each, part in zip(targets, values, strict=True):
                self.assign(each, part, scope)
        else:
            for name in names:
                scope.assign(name, with_assigned(target, value, ast.Name(name, ast.Load())))

    def assign_item(self, target: ast.expr, item: ast.expr, items: ast.expr, scope: Scope) -> None:
        """Where every one of the items is sure to have the right length, its parts are plain references."""
        size = len(_parts(target))
        if size and size == _size_of_each(items):
            item = ast.Tuple([index(item, n) for n in range(size)])
        self.assign(target, item, scope)

    def extend(self, name: str, values: ast.expr, scope: Scope) -> None:
        """In a loop, a list from outside it gathers what each pass adds under the name `+name`."""
        key = f"+{name}" if f"+{name}" in scope.values else name
        before = self._expressions.look_up(key, scope)
        if any(_holds(value, before) for other, value in scope.values.items() if other != key):
            raise ValueError(f"{name} is changed after it was put elsewhere; finish it first")
        is_empty = is_empty_list(before) or referent(before) in self.empty_lists
        scope.assign(key, values if is_empty else ast.BinOp(before, ast.Add(), values))


def set_in_loop(name: str) -> Unusable:
    return Unusable(f"{name} is set in a loop, once for each item; append it to a list there")


def is_empty_list(node: ast.expr) -> bool:
    return isinstance(node, ast.List) and not node.elts


def _parts(node: ast.expr) -> list[ast.expr]:
    """Of a tuple or a list that is written out in full."""
    parts = node.elts if isinstance(node, ast.Tuple | ast.List) else []
    return [] if any(isinstance(part, ast.Starred) for part in parts) else parts


def _size_of_each(items: ast.expr) -> int | None:
    match items:
        case ast.Call(func=ast.Name(id="enumerate") | ast.Attribute(attr="items")):
            return 2
        case ast.Call(func=ast.Name(id="zip"), args=sources):
            return len(_parts(ast.Tuple(sources)))
        case ast.Call(func=ast.Name(id="list" | "sorted" | "reversed"), args=[source]):
            return _size_of_each(source)
        case ast.ListComp(elt=each):
            return len(_parts(each))
    sizes = {len(_parts(each)) for each in _parts(items)}
    return sizes.pop() if len(sizes) == 1 else None


def _holds(value: ast.expr | Unusable, part: ast.expr) -> bool:
    """Whether the value is that very list, or has it as an item."""
    if isinstance(value, Unusable):
        return False
    containers = (node for node in ast.walk(value) if isinstance(node, ast.List | ast.Tuple | ast.Dict))
    return value is part or any(item is part for node in containers for item in ast.iter_child_nodes(node))
