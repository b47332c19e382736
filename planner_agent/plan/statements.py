"""From one statement of a plan to its subtasks. It is parsed as Python, and never run here."""

import ast
from importlib import import_module

from planner_agent.plan.blocks import Blocks
from planner_agent.plan.calls import Vocabulary
from planner_agent.plan.code import IMPORTED, MODULES, PROVIDED, assigned_by, referents, variables_of
from planner_agent.plan.idioms import as_lambda, with_functions_applied
from planner_agent.plan.names import Names
from planner_agent.plan.pending import Pending, as_code
from planner_agent.plan.pure import always_assigned_by, changed_by, counters_of, read_first_by
from planner_agent.plan.refs import ITEM
from planner_agent.plan.scope import Scope, Unusable
from planner_agent.plan.sharing import Sharing
from planner_agent.plan.subtask import Subtask
from planner_agent.plan.syntax import unparse


class Translator:
    """Takes the statements of one reply, in their order. Its methods raise ValueError or `PlanError`."""

    def __init__(self, vocabulary: Vocabulary, names: Names) -> None:
        self._names, self._blocks = names, Blocks(vocabulary, names)
        self._expressions = self._blocks.expressions
        self.acting: set[str] = set()
        """The subtasks that may have effects."""
        self._sharing = Sharing()
        self._uses: dict[str, set[str]] = {}  # by function, the definitions that have been written out in it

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
        statement = self._as_plain_forms(statement)
        if not self._expressions.is_taken("next"):
            _refuse_lasting_iterator(statement)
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
        unclear = self._begin_after_earlier_turns(statement)
        if isinstance(statement, ast.For | ast.While | ast.If):
            self._begin_block(statement, scope)
        match statement:
            case ast.Import() | ast.ImportFrom():
                expressions.lasting |= _imported_by(statement)
            case ast.Assign(targets=[ast.Name(id=name)], value=value) if self._is_no_data(value):
                self._define(name, value, scope)
            case ast.Expr(value=value) if not (changed_by(statement) or expressions.makes_calls(value)):
                expressions.compute("value", expressions.translate(value, scope), unparse(value))
            case ast.Assign(targets=[ast.Name(id=name)], value=ast.ListComp() as value) if self._filters_items(value):
                # As a fan-out, so that an item that passes goes on while the others are still being fetched.
                label = ast.Call(ast.Attribute(value.elt, "label"), [ast.Constant(unparse(value))], [])
                scope.assign(name, expressions.translate(ast.ListComp(label, value.generators), scope))
            case ast.Assign() | ast.AugAssign() | ast.Expr() if changed_by(statement) and expressions.makes_calls(
                statement
            ):
                self._blocks.change(statement, scope)
            case _ if _is_assignment(statement) or expressions.makes_calls(statement):
                self._blocks.run([statement], scope)
            case ast.AnnAssign():
                raise ValueError("write each subtask on one line that begins with `id = `")
            case _:
                self._blocks.compute(statement, scope)
        for holder, name in self._sharing.outdated_by(statement).items():
            scope.values.setdefault(holder, _outdated(holder, name))
        scope.values.update(unclear)
        self._sharing.note(statement)
        self._give_ids(scope, statement)
        ids = {key: pending.id for key, pending in expressions.pending.items()}
        subtasks = [pending.subtask(ids) for pending in expressions.pending.values()]
        self.acting |= {pending.id for pending in expressions.pending.values() if pending.acts}
        self._blocks.loops.fan_outs |= {each.id for each in subtasks if each.for_each is not None}
        self._blocks.assignments.empty_lists -= {each.id for each in subtasks}
        self._blocks.assignments.empty_lists |= {each.id for each in subtasks if each.compute == "[]"}
        return subtasks

    def _begin_after_earlier_turns(self, statement: ast.stmt) -> dict[str, Unusable]:
        """Gives the names that a branch may leave as an earlier turn had them, which may be meant or by chance."""
        names = self._names
        earlier = names.before.earlier_turns.keys()
        names.carried_over = earlier & read_first_by(statement) if earlier else set()
        sometimes = (earlier & assigned_by(statement)) - always_assigned_by([statement])
        return {
            name: Unusable(f"an earlier turn has a {name} too; use another name, or assign it in an `else`")
            for name in sorted(sometimes)
            if not self._expressions.has_value(name, Scope())
        }

    def _begin_block(self, block: ast.stmt, scope: Scope) -> None:
        """A function or a second name would show the block a variable as it was before the block changed it."""
        for name in dict.fromkeys([*assigned_by(block), *changed_by(block)]):
            self._forget_lambdas_over(name)
        for alias, name in self._sharing.aliases_changed_by(block).items():
            scope.values[alias] = _outdated(alias, name)

    def _define(self, name: str, value: ast.expr, scope: Scope) -> None:
        expressions = self._expressions
        names = {node.id for node in ast.walk(value) if isinstance(node, ast.Name)} - variables_of(value)
        uses = {each for each in names if each in expressions.lasting}
        if isinstance(value, ast.Lambda) and name in uses:
            raise ValueError(f"{name} cannot call itself; use a loop")
        translated = expressions.translate(value, scope)
        expressions.allowance.spend([translated])
        uses = uses.union(*(self._uses.get(each, ()) for each in uses))
        self._forget_lambdas_over(name)
        expressions.lasting[name], self._uses[name] = translated, uses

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

    def _as_plain_forms(self, statement: ast.stmt) -> ast.stmt:
        expressions = self._expressions
        if isinstance(statement, ast.FunctionDef):
            return ast.Assign([ast.Name(statement.name, ast.Store())], as_lambda(statement))

        def makes_calls(node: ast.expr) -> bool:
            if isinstance(node, ast.Name):
                return node.id in expressions.vocabulary.tools and not expressions.has_value(node.id, Scope())
            return expressions.makes_calls(node)

        own = variables_of(statement.value if isinstance(statement, ast.Assign) else statement)

        def is_builtin(name: str) -> bool:
            is_variable = name in own or name in self._names.written or name in self._names.inputs
            return not (is_variable or expressions.is_taken(name))

        return with_functions_applied(statement, makes_calls, is_builtin)

    def _is_no_data(self, value: ast.expr) -> bool:
        """A function or a pattern cannot be a subtask's output, so it is written out wherever it is used."""
        match value:
            case ast.Call(func=ast.Attribute(value=ast.Name(id="re"), attr="compile")):
                return not self._expressions.makes_calls(value)
        return isinstance(value, ast.Lambda)

    def _forget_lambdas_over(self, name: str) -> None:
        """Python would look the name up when the lambda is called."""
        lasting, id = self._expressions.lasting, self._names.id_of(name)
        is_data = id in self._names.written
        if not (is_data or name in lasting):
            return
        for other, function in lasting.items():
            if not isinstance(function, ast.Lambda):
                continue
            if name in self._uses[other] or (is_data and id in referents(function)):
                lasting[other] = Unusable(f"{other} uses {name}, which has changed since; define it again")

    def _filters_items(self, node: ast.ListComp) -> bool:
        """Whether it only filters a fan-out's items, each by itself."""
        match node.generators:
            case [ast.comprehension(iter=ast.Name(id=name), ifs=[_, *_])] if not self._expressions.makes_calls(node):
                uses = sum(isinstance(each, ast.Name) and each.id == name for each in ast.walk(node))
                has_walrus = any(isinstance(each, ast.NamedExpr) for each in ast.walk(node))
                return uses == 1 and not has_walrus and self._names.id_of(name) in self._blocks.loops.fan_outs
        return False

    def _give_ids(self, scope: Scope, statement: ast.stmt) -> None:
        expressions, names = self._expressions, self._names
        assigned: dict[str, Pending] = {}
        source = ""  # written out once, since a block may assign many names
        for name, value in scope.values.items():
            if isinstance(value, Unusable):
                expressions.lasting[name] = value
                continue
            expressions.lasting.pop(name, None)
            pending = expressions.pending_in(value)
            if pending is None or pending in assigned.values():
                source = source or unparse(statement.value if isinstance(statement, ast.Assign) else statement)
                pending = expressions.compute(name, value, source)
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


def _outdated(holder: str, name: str) -> Unusable:
    return Unusable(f"{holder} holds {name}, which was changed in place; build the new {holder} on a line of its own")


def _is_assignment(statement: ast.stmt) -> bool:
    """Of names alone."""
    if isinstance(statement, ast.AnnAssign):
        return statement.value is not None
    return isinstance(statement, ast.Assign) and not changed_by(statement)


def _imported_by(statement: ast.Import | ast.ImportFrom) -> dict[str, ast.expr]:
    """What may be imported is there already, so an import only gives it another name."""
    module = statement.module if isinstance(statement, ast.ImportFrom) else None
    imported: dict[str, ast.expr] = {}
    for alias in statement.names:
        if alias.name in (IMPORTED.get(module, ()) if module else PROVIDED):
            imported |= {alias.asname: ast.Name(alias.name)} if alias.asname else {}
        elif module in MODULES and hasattr(import_module(module), alias.name):
            imported[alias.asname or alias.name] = ast.Attribute(ast.Name(module), alias.name)
        else:
            names = [*MODULES, *(name for each in IMPORTED.values() for name in each)]
            raise ValueError(f"a plan imports nothing, and has these already: {', '.join(names)}")
    return imported


def _refuse_lasting_iterator(statement: ast.stmt) -> None:
    """A subtask's output is a list, from which `next` would take the first item again and again."""
    for node in ast.walk(statement):
        match node:
            case ast.Call(func=ast.Name(id="next"), args=[ast.Name(id=name), *_]):
                if name not in variables_of(statement):
                    raise ValueError(f"{name} is a list once its line has run; index it in place of `next`")
