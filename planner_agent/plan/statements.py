"""From one statement of a plan to its subtasks. It is parsed as Python, and never run here."""

import ast

from planner_agent.plan.blocks import Blocks
from planner_agent.plan.calls import Vocabulary
from planner_agent.plan.code import IMPORTED, MODULES, PROVIDED, assigned_by, referents, variables_of
from planner_agent.plan.names import Names
from planner_agent.plan.pending import Pending, as_code
from planner_agent.plan.pure import changed_by, counters_of, whole_of
from planner_agent.plan.refs import ITEM
from planner_agent.plan.scope import Scope, Unusable
from planner_agent.plan.subtask import Subtask
from planner_agent.plan.syntax import unparse


class Translator:
    """Takes the statements of one reply, in their order. Its methods raise ValueError or `PlanError`."""

    def __init__(self, vocabulary: Vocabulary, names: Names) -> None:
        self._names, self._blocks = names, Blocks(vocabulary, names)
        self._expressions = self._blocks.expressions
        self.acting: set[str] = set()
        """The subtasks that may have effects."""
        self._holders: dict[str, set[str]] = {}  # by name, the others that hold the same list or dict
        self._sharing: set[str] = set()  # every name that has been among those

    @property
    def braced(self) -> list[str]:
        """The names in braces in the last statement's plain strings."""
        return self._expressions.braced

    def template(self, node: ast.expr) -> str:
        self._expressions.braced = []
        if self._expressions.makes_calls(node):
            raise ValueError("the answer cannot make a call; give the call a line of its own above it")
        translated = self._expressions.translate(node, Scope())
        self._expressions.allowance.earn(node)
        self._expressions.allowance.spend([translated])
        return as_code(translated)

    def subtasks(self, statement: ast.stmt) -> list[Subtask]:
        # In a subtask that fans out, `item` is the item. So an input of that name first gets another id.
        renaming = ast.Assign([ast.Name(ITEM, ast.Store())], ast.Name(ITEM, ast.Load()))
        renamed = self._subtasks(renaming) if self._would_hide_input(statement) else []
        return [*renamed, *self._subtasks(statement)]

    def _would_hide_input(self, statement: ast.stmt) -> bool:
        expressions, names = self._expressions, self._names
        # Until a text's parameters are known, any free name may be one.
        if names.id_of(ITEM) != ITEM or (ITEM not in names.inputs and expressions.vocabulary.is_known):
            return False
        nodes = list(ast.walk(statement))
        if not any(isinstance(node, ast.Name) and node.id == ITEM for node in nodes):
            return False
        is_its_own = ITEM in variables_of(statement) or any(
            isinstance(node, ast.Attribute) and node.attr == "each" for node in nodes
        )
        return not is_its_own and any(
            isinstance(node, ast.Lambda)
            or expressions.fans_out(node)
            or expressions.plan_called_by(node)
            or (isinstance(node, ast.ListComp) and self._filters_items(node))
            for node in nodes
        )

    def _subtasks(self, statement: ast.stmt) -> list[Subtask]:
        expressions, scope = self._expressions, Scope()
        expressions.pending, expressions.braced = {}, []
        expressions.allowance.earn(statement)
        if self._names.before.is_repair:
            self._begin_repair(statement)
        match statement:
            case ast.Import() | ast.ImportFrom():
                _check_import(statement)
            case ast.Assign(targets=[ast.Name(id=name)], value=ast.Lambda() as function):
                expressions.lasting[name] = translated = expressions.translate(function, scope)
                expressions.allowance.spend([translated])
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
                self._blocks.compute(statement, scope)
        self._note_sharing(statement, scope)
        self._give_ids(scope, statement)
        ids = {key: pending.id for key, pending in expressions.pending.items()}
        subtasks = [pending.subtask(ids) for pending in expressions.pending.values()]
        self.acting |= {pending.id for pending in expressions.pending.values() if pending.acts}
        self._blocks.fan_outs |= {each.id for each in subtasks if each.for_each is not None}
        self._blocks.empty_lists -= {each.id for each in subtasks}
        self._blocks.empty_lists |= {each.id for each in subtasks if each.compute == "[]"}
        return subtasks

    def _begin_repair(self, statement: ast.stmt) -> None:
        counters = counters_of(statement)
        names = [name for name in (*assigned_by(statement), *changed_by(statement)) if name not in counters]
        parts: list[ast.AST] = [statement, *filter(self._expressions.is_call, ast.walk(statement))]
        builds_on = set()
        if isinstance(statement, ast.Assign | ast.AnnAssign) and statement.value:
            parts.append(statement.value)
            builds_on = {node.id for node in ast.walk(statement.value) if isinstance(node, ast.Name)}
        elif isinstance(statement, ast.AugAssign | ast.Expr):
            builds_on = set(names)
        self._names.begin_repair(dict.fromkeys(names), set(map(unparse, parts)), builds_on)

    def _note_sharing(self, statement: ast.stmt, scope: Scope) -> None:
        """A change in place makes a new version of one name. In Python, others that hold the value would see it."""
        for name in changed_by(statement):
            for holder in self._holders.get(name, ()):
                why = f"{holder} holds {name}, which was changed in place; build the new {holder} on a line of its own"
                scope.values.setdefault(holder, Unusable(why))
        for name in assigned_by(statement):
            self._holders.pop(name, None)
            for holders in self._holders.values() if name in self._sharing else ():
                holders.discard(name)
        match statement:
            case ast.Assign(targets=[ast.Name(id=name)], value=value) if (whole := whole_of(value)) and whole != name:
                self._holders[name] = {whole, *self._holders.get(whole, ())}
                self._sharing |= {name, whole}
                if isinstance(value, ast.Name):
                    self._holders.setdefault(whole, set()).add(name)

    def _forget_lambdas_over(self, name: str) -> None:
        """Python would look the name up when the lambda is called."""
        lasting, id = self._expressions.lasting, self._names.id_of(name)
        if id not in self._names.written:
            return
        for other, function in lasting.items():
            if isinstance(function, ast.Lambda) and id in referents(function):
                lasting[other] = Unusable(f"{other} uses {name}, which has changed since; define it again")

    def _filters_items(self, node: ast.ListComp) -> bool:
        """Whether it only filters a fan-out's items, each by itself."""
        match node.generators:
            case [ast.comprehension(iter=ast.Name(id=name), ifs=[_, *_])] if not self._expressions.makes_calls(node):
                uses = sum(isinstance(each, ast.Name) and each.id == name for each in ast.walk(node))
                has_walrus = any(isinstance(each, ast.NamedExpr) for each in ast.walk(node))
                return uses == 1 and not has_walrus and self._names.id_of(name) in self._blocks.fan_outs
        return False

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
            self._forget_lambdas_over(name)
            pending.id = names.assign(name, used)
        for pending in everything:
            if pending.variable and not pending.id:
                pending.id = names.assign(pending.variable, used)
        read = {key for pending in everything for key in pending.reads}
        bare = [pending for pending in everything if not (pending.id or pending.key in read or pending.part_of)]
        ids = names.for_bare_calls([(pending.callee, pending.fields["task"]) for pending in bare])
        if names.copied and any(pending.acts for pending in bare):
            raise ValueError(
                f"{names.copied[0]} has made this call already. Leave it out, or to make it again, name it"
            )
        for pending, id in zip(bare, ids, strict=True):
            pending.id = id
        for pending in reversed(everything):
            if not pending.id:
                readers = (each for each in (*assigned.values(), *everything) if pending.key in each.reads)
                reader = pending.part_of or next(readers)
                pending.owner = reader.owner or reader.id
                pending.id = names.for_helper(pending.owner, pending.callee)


def _is_assignment(statement: ast.stmt) -> bool:
    """Of names alone."""
    if isinstance(statement, ast.AnnAssign):
        return statement.value is not None
    return isinstance(statement, ast.Assign) and not changed_by(statement)


def _check_import(statement: ast.Import | ast.ImportFrom) -> None:
    """What may be imported is there already."""
    for alias in statement.names:
        if alias.asname or alias.name not in PROVIDED:
            names = [*MODULES, *(name for each in IMPORTED.values() for name in each)]
            raise ValueError(f"a plan imports nothing, and has these already: {', '.join(names)}")
