"""Assigning, unpacking and appending, where a variable is the code that would give its value."""

import ast

from planner_agent.plan.code import assigned_by, referent
from planner_agent.plan.expressions import Expressions
from planner_agent.plan.idioms import with_assigned
from planner_agent.plan.names import Names
from planner_agent.plan.scope import Scope, Unusable
from planner_agent.plan.syntax import call, index

_MOST_UNPACKED = 100  # since the code of each name repeats all the others
MUTATION = "this change in place cannot be made among calls; use `append`, and compute the rest on a line after it"


class Assignments:
    def __init__(self, expressions: Expressions, names: Names) -> None:
        self._expressions = expressions
        self.empty_lists = {id for id, subtask in names.planned.items() if subtask.compute == "[]"}
        """The ids of the subtasks that are written as `[]`."""

    def unpack(self, target: ast.expr, value: ast.expr, scope: Scope) -> None:
        """As in Python, the value may be any iterable, and must have the right length.

        A call's own reply is taken apart by position, since that passes on the objects themselves.
        """
        names = list(assigned_by(target))
        if len(names) > _MOST_UNPACKED:
            raise ValueError(f"it unpacks into more than {_MOST_UNPACKED} names; keep the list, and index it")
        size = len(target.elts) if isinstance(target, ast.Tuple | ast.List) else None
        is_written_out = isinstance(value, ast.Tuple) and len(value.elts) == size
        if not size or is_written_out or (size > 1 and self._expressions.pending_in(value)):
            self.assign(target, value, scope)
            return
        for name in names:
            scope.assign(name, with_assigned(target, value, ast.Name(name, ast.Load())))

    def assign(self, target: ast.expr, value: ast.expr, scope: Scope) -> None:
        match target:
            case ast.Name(id=name):
                scope.assign(name, value)
                if (pending := self._expressions.pending_in(value)) and pending.loop and pending.loop is scope.loop:
                    pending.variable = pending.variable or name
            case ast.Tuple(elts=targets) | ast.List(elts=targets):
                from_end = 0  # after a starred name
                for n, each in enumerate(targets):
                    if isinstance(each, ast.Starred):
                        from_end = len(targets)
                        rest = ast.Slice(ast.Constant(n), ast.Constant(n + 1 - from_end or None))
                        self.assign(each.value, ast.Subscript(call("list", value), rest), scope)
                    else:
                        self.assign(each, index(value, n - from_end), scope)
            case _:
                raise ValueError(MUTATION)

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


def _holds(value: ast.expr | Unusable, part: ast.expr) -> bool:
    """Whether the value is that very list, or has it as an item."""
    if isinstance(value, Unusable):
        return False
    containers = (node for node in ast.walk(value) if isinstance(node, ast.List | ast.Tuple | ast.Dict))
    return value is part or any(item is part for node in containers for item in ast.iter_child_nodes(node))
