"""From one statement of a plan to its subtasks. It is parsed as Python, and never run here."""

import ast

from planner_agent.plan.blocks import Blocks
from planner_agent.plan.calls import Vocabulary
from planner_agent.plan.code import IMPORTED, MODULES, PROVIDED, referents
from planner_agent.plan.names import Names
from planner_agent.plan.pending import Pending, as_code
from planner_agent.plan.pure import as_module, changed_by
from planner_agent.plan.scope import Scope, Unusable
from planner_agent.plan.subtask import Subtask
from planner_agent.plan.syntax import index, unparse


class Translator:
    """Takes the statements of one reply, in their order. Its methods raise ValueError or `PlanError`."""

    def __init__(self, vocabulary: Vocabulary, names: Names) -> None:
        self._names, self._blocks = names, Blocks(vocabulary, names)
        self._expressions = self._blocks.expressions
        self.acting: set[str] = set()
        """The subtasks that may have effects."""

    @property
    def braced(self) -> list[str]:
        """The names in braces in the last statement's plain strings."""
        return self._expressions.braced

    def template(self, node: ast.expr) -> str:
        self._expressions.braced = []
        if self._expressions.makes_calls(node):
            raise ValueError("the answer cannot make a call; give the call a line of its own above it")
        return as_code(self._expressions.translate(node, Scope()))

    def subtasks(self, statement: ast.stmt) -> list[Subtask]:
        expressions, scope = self._expressions, Scope()
        expressions.pending, expressions.braced = {}, []
        match statement:
            case ast.Import() | ast.ImportFrom():
                _check_import(statement)
            case ast.Assign(targets=[ast.Name(id=name)], value=ast.Lambda() as function):
                expressions.lasting[name] = expressions.translate(function, scope)
            case ast.Expr(value=value) if not (changed_by(statement) or expressions.makes_calls(value)):
                expressions.compute("value", expressions.translate(value, scope), unparse(value))
            case ast.Assign(targets=[ast.Name(id=name)], value=ast.ListComp() as value) if self._filters_items(value):
                # As a fan-out, so that an item that passes goes on while the others are still being fetched.
                label = ast.Call(ast.Attribute(value.elt, "label"), [ast.Constant(unparse(value))], [])
                scope.assign(name, expressions.translate(ast.ListComp(label, value.generators), scope))
            case _ if _is_assignment(statement) or expressions.makes_calls(statement):
                self._blocks.run([statement], scope)
            case ast.FunctionDef() | ast.AnnAssign():
                raise ValueError("write each subtask on one line that begins with `id = `")
            case _:
                self._pure_block(statement, scope)
        self._give_ids(scope, statement)
        ids = {key: pending.id for key, pending in expressions.pending.items()}
        subtasks = [pending.subtask(ids) for pending in expressions.pending.values()]
        self.acting |= {pending.id for pending in expressions.pending.values() if pending.acts}
        self._blocks.fan_outs |= {each.id for each in subtasks if each.for_each is not None}
        self._blocks.empty_lists |= {each.id for each in subtasks if each.compute == "[]"}
        return subtasks

    def _filters_items(self, node: ast.ListComp) -> bool:
        """Whether it only filters a fan-out's items, each by itself."""
        match node.generators:
            case [ast.comprehension(iter=ast.Name(id=name), ifs=[_, *_])] if not self._expressions.makes_calls(node):
                uses = sum(isinstance(each, ast.Name) and each.id == name for each in ast.walk(node))
                has_walrus = any(isinstance(each, ast.NamedExpr) for each in ast.walk(node))
                return uses == 1 and not has_walrus and self._names.id_of(name) in self._blocks.fan_outs
        return False

    def _pure_block(self, statement: ast.stmt, scope: Scope) -> None:
        module, names = as_module(statement, self._names.has_value, lambda name: self._expressions.look_up(name, scope))
        block = self._expressions.compute("block", module, unparse(statement))
        for name in names:
            scope.assign(name, block.result if len(names) == 1 else index(block.result, name))

    def _give_ids(self, scope: Scope, statement: ast.stmt) -> None:
        expressions, names = self._expressions, self._names
        assigned: dict[str, Pending] = {}
        for name, value in scope.values.items():
            if isinstance(value, Unusable):
                expressions.lasting[name] = value
                continue
            expressions.lasting.pop(name, None)
            pending = expressions.pending_in(value)
            if pending is None or pending in assigned.values():
                source = statement.value if isinstance(statement, ast.Assign) else statement
                pending = expressions.compute(name, value, unparse(source))
            assigned[name] = pending

        everything = list(expressions.pending.values())
        used = {id for pending in everything for tree in pending.trees for id in referents(tree)}
        for name, pending in assigned.items():
            pending.id = names.assign(name, used)
        for pending in everything:
            if pending.variable and not pending.id:
                pending.id = names.assign(pending.variable, used)
        read = {key for pending in everything for key in pending.reads}
        for pending in everything:
            if not pending.id and pending.key not in read:
                pending.id = names.for_bare_call(pending.callee, pending.fields["task"])
        for pending in reversed(everything):
            if not pending.id:
                reader = next(each for each in (*assigned.values(), *everything) if pending.key in each.reads)
                pending.owner = reader.owner or reader.id
                pending.id = names.for_helper(pending.owner, pending.callee)


def _is_assignment(statement: ast.stmt) -> bool:
    """Of names alone."""
    if isinstance(statement, ast.AnnAssign):
        return statement.value is not None
    return isinstance(statement, ast.Assign) and not changed_by(statement) and not _has_star(statement)


def _has_star(statement: ast.Assign) -> bool:
    return any(isinstance(node, ast.Starred) for target in statement.targets for node in ast.walk(target))


def _check_import(statement: ast.Import | ast.ImportFrom) -> None:
    """What may be imported is there already."""
    for alias in statement.names:
        if alias.asname or alias.name not in PROVIDED:
            names = [*MODULES, *(name for each in IMPORTED.values() for name in each)]
            raise ValueError(f"a plan imports nothing, and has these already: {', '.join(names)}")
