"""Translating an expression: each call in it becomes a subtask, and what is left is code over their outputs."""

import ast
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from itertools import count
from typing import cast

from planner_agent.plan.calls import CallReader, Suffixes, Vocabulary, callee, chain, refuse_unknown_suffix, unchain
from planner_agent.plan.code import COMPREHENSIONS, PROVIDED, ref, referent, referents, variables_of
from planner_agent.plan.dag import Plan
from planner_agent.plan.literals import names_in_braces
from planner_agent.plan.names import Names
from planner_agent.plan.pending import COLUMN, Pending, is_literal
from planner_agent.plan.refs import ITEM
from planner_agent.plan.scope import Allowance, Order, Scope, Unusable, negation
from planner_agent.plan.subtask import ERROR, LAST, Subtask, is_computed
from planner_agent.plan.syntax import CONSTANTS, call, index, unparse, with_children

FAILED = "$failed"  # the one key of the output of a call that failed, where another call is its fallback
_MOST_CALLS = 1000  # in one statement
_MOST_CHECKS = 32  # that an effect waits for directly, or the edges would grow with the square of a plan's length
_PLAIN_FUNCTIONS = PROVIDED | {"ref", "text", "print"}
_WHOLE_LINE = ("after", "partial", "assumes", "by", "returns", "otherwise")  # may follow a comprehension of calls
_CALL_IN_FUNCTION = "a lambda or a `def` cannot call a tool; use a comprehension"

Comprehension = ast.ListComp | ast.SetComp | ast.DictComp | ast.GeneratorExp


def is_stand_in(subtask: Subtask) -> bool:
    """Whether it makes a call of a fallback."""
    return FAILED in (subtask.when or subtask.where or "") and not is_computed(subtask)


def forgotten_f(name: str) -> str:
    return f'write f"{{{name}}}" to fill in {name}, or f"{{{{{name}}}}}" to keep the braces'


class Expressions:
    def __init__(
        self,
        vocabulary: Vocabulary,
        names: Names,
        fan_out: Callable[[ast.ListComp, Scope], ast.expr],
        open_plan: Callable[[Plan, Pending, Scope], ast.expr],
    ) -> None:
        """`fan_out` translates a comprehension that makes calls, and `open_plan` the call of a saved plan."""
        self.vocabulary, self._names, self._fan_out, self._open_plan = vocabulary, names, fan_out, open_plan
        self.pending: dict[str, Pending] = {}
        """The subtasks of the present statement, by key."""
        self.lasting: dict[str, ast.expr | Unusable] = {}
        """Names from earlier statements that are no subtask: a function, a pattern, an import or a loop's variable."""
        self.braced: list[str] = []
        """The names in braces in the present statement's plain strings."""
        self.allowance = Allowance()
        self._order = Order()
        self._checks: list[Pending] = []
        self._numbers = count()
        self._whole: Pending | None = None  # the call of the saved plan that is being opened

    def new_key(self) -> str:
        return f"\0{next(self._numbers)}"

    def pending_in(self, value: ast.expr) -> Pending | None:
        """The subtask whose result the value is."""
        return self.pending.get(referent(value) or referent(value, COLUMN) or "")

    def is_input(self, value: ast.expr) -> bool:
        """Whether it is an input of the run, or a part of one."""
        return any(name in self._names.inputs for name in referents(value))

    def is_call(self, node: ast.AST) -> bool:
        """Whether it calls a tool, a worker or `check`. An unknown function is taken for a misspelt tool."""
        name = callee(node)
        if name is None or isinstance(self.lasting.get(name), ast.Lambda):
            return False
        return name in self.vocabulary.tools or not (name in _PLAIN_FUNCTIONS or name in self.lasting)

    def is_taken(self, name: str) -> bool:
        """Whether a tool or an earlier line has taken it from a builtin, or from a function of ours."""
        return name in self.vocabulary.tools or name in self.lasting

    def plan_called_by(self, node: ast.AST) -> Plan | None:
        name = callee(node)
        tool = self.vocabulary.tool(name) if name and self.is_call(node) else None
        return tool.plan if tool else None

    def makes_calls(self, *nodes: ast.AST) -> bool:
        """Whether any part must be a subtask of its own."""
        parts = (part for node in nodes for part in ast.walk(node))
        return any(
            self.is_call(part) or isinstance(part, ast.Assert) or (isinstance(part, ast.Call) and unchain(part)[1])
            for part in parts
        )

    def value_of(self, name: str, scope: Scope) -> ast.expr | Unusable | None:
        """What has been assigned to the name so far, if anything has."""
        value = scope.values.get(name, self.lasting.get(name))
        if value is None and self._names.has_value(name):
            return ref(self._names.id_of(name))
        return value

    def has_value(self, name: str, scope: Scope) -> bool:
        return isinstance(self.value_of(name, scope), ast.expr)

    def look_up(self, name: str, scope: Scope) -> ast.expr:
        if name in scope.own:
            return ast.Name(name, ast.Load())
        value = scope.values.get(name, self.lasting.get(name))
        if isinstance(value, Unusable):
            raise ValueError(value.why)
        if value:
            return value
        if name in self._names or not (name in PROVIDED or name in CONSTANTS):
            return ref(self._names.id_of(name))
        return ast.Constant(CONSTANTS[name]) if name in CONSTANTS else ast.Name(name)

    def translate(self, node: ast.expr, scope: Scope) -> ast.expr:
        head, suffixes = unchain(node)
        if suffixes or self.is_call(head):
            return self._chain(head, suffixes, scope)
        match node:
            case ast.Name(id=name):
                if name in CONSTANTS and name not in scope.own:
                    return ast.Constant(CONSTANTS[name])
                return node if name in scope.own else self.look_up(name, scope)
            case ast.Constant(value=str(text)):
                self._note_braces(text, scope)
                return _with_pairs_joined(node)
            case ast.JoinedStr(values=parts):
                pieces = self._pieces(parts, scope)
                if all(isinstance(piece, ast.Constant) for piece in pieces):
                    return ast.Constant(
                        "".join(str(piece.value) for piece in pieces if isinstance(piece, ast.Constant))
                    )
                return ast.JoinedStr(pieces)
            case ast.FormattedValue(value=value, conversion=conversion, format_spec=spec):
                is_id = isinstance(value, ast.Constant) and type(value.value) is int
                value = ref(unparse(value)) if is_id else self.translate(value, scope)
                spec = ast.JoinedStr(self._pieces(spec.values, scope)) if isinstance(spec, ast.JoinedStr) else None
                return ast.FormattedValue(value, conversion, spec)
            case ast.Subscript(value=value, slice=ast.Constant(value=str() | int() as key)):
                return index(self.translate(value, scope), key)
            case ast.Dict(keys=keys, values=values):
                return ast.Dict([key and self._pieces([key], scope)[0] for key in keys], self._all(values, scope))
            case ast.Call():
                return self._plain_call(node, scope)
            case ast.IfExp(test=test, body=body, orelse=orelse):
                condition = self.translate(test, scope)
                taken = scope.under(condition)
                yes, no = self.translate(body, taken), self.translate(orelse, scope.under(negation(condition)))
                return self.either(taken, yes, no)
            case ast.BoolOp(op=op, values=values):
                return self._short_circuit(op, values, scope)
            case ast.Compare(left=left, ops=ops, comparators=others) if self.makes_calls(*others[1:]):
                return self._comparison(left, ops, others, scope)
            case ast.NamedExpr(target=ast.Name(id=name)) if (scope.conditions or scope.own) and self.has_value(
                name, scope
            ):
                raise ValueError(f"{name} has a value already; assign it again on a line of its own, not with :=")
            case ast.NamedExpr(target=ast.Name(id=name), value=value) if name not in scope.own:
                value = self.translate(value, scope)
                scope.assign(name, value)
                return value
            case ast.ListComp() | ast.SetComp() | ast.DictComp() | ast.GeneratorExp():
                return self._comprehension(node, scope)
            case ast.Lambda(body=body):
                if self.makes_calls(body):
                    raise ValueError(_CALL_IN_FUNCTION)
                return with_children(node, lambda part: self._part(part, _inside(node, scope)))
            case ast.Await(value=value):
                return self.translate(value, scope)
        return with_children(node, lambda part: self._part(part, scope))

    def either(self, taken: Scope, yes: ast.expr, no: ast.expr) -> ast.expr:
        """The value of a branch. A subtask that is not taken gives None by itself."""
        only = self.pending_in(yes)
        if only and only.conditions == taken.conditions and isinstance(no, ast.Constant) and no.value is None:
            return yes
        return yes if yes is no else ast.IfExp(taken.conditions[-1], yes, no)

    def compute(self, callee: str, value: ast.AST, source: str, scope: Scope | None = None) -> Pending:
        """A subtask that only computes. Without `scope`, it is outside any branch or loop."""
        return self.add(Pending(callee, {"task": source}, {"compute": cast(ast.expr, value)}), scope or Scope())

    def _part(self, node: ast.AST, scope: Scope) -> ast.AST:
        if isinstance(node, ast.expr):
            return self.translate(node, scope)
        return with_children(node, lambda part: self._part(part, scope))

    def _all(self, nodes: Iterable[ast.expr], scope: Scope) -> list[ast.expr]:
        return [self.translate(node, scope) for node in nodes]

    def _pieces(self, nodes: Iterable[ast.expr], scope: Scope) -> list[ast.expr]:
        """As `_all`, where braces in a string are surely text."""
        return [
            _with_pairs_joined(node) if isinstance(node, ast.Constant) else self.translate(node, scope)
            for node in nodes
        ]

    def _note_braces(self, text: str, scope: Scope) -> None:
        for name in names_in_braces(text):
            if name in scope.own or name in scope.values:
                raise ValueError(forgotten_f(name))
            self.braced.append(name)

    def _plain_call(self, node: ast.Call, scope: Scope) -> ast.expr:
        function = node.func
        match function:
            case ast.Name(id=name) if name in self.lasting or name in scope.values or name in scope.own:
                function = self.translate(function, scope)  # the plan's own, though a builtin may have its name
            case ast.Name(id="ref"):
                if referent(node) is None:
                    raise ValueError('write ref("id")')
                return ref(str(referent(node)))
            case ast.Name(id="text"):
                return call("text", *self._pieces(node.args, scope))
            case ast.Name(id="print"):
                values = self._all(node.args, scope)
                return values[0] if len(values) == 1 else ast.List(values)
            case ast.Name(id="any" | "all" | "next" as name) if node.args and self.fans_out(node.args[0]):
                return self._search(name, node, scope)
            case ast.Name(id=name) if name in PROVIDED:
                pass  # also where a subtask has its name
            case ast.Attribute(value=ast.Constant(), attr="format"):
                pass
            case _:
                if isinstance(function, ast.Attribute) and self.is_call(unchain(function.value)[0]):
                    refuse_unknown_suffix(function.attr)
                function = self.translate(function, scope)
        keywords = [ast.keyword(word.arg, self.translate(word.value, scope)) for word in node.keywords]
        return ast.Call(function, self._all(node.args, scope), keywords)

    def _search(self, function: str, node: ast.Call, scope: Scope) -> ast.expr:
        """Python stops a generator at the first item that settles it, but a fan-out makes every call."""
        before = len(self.pending)
        args = self._all(node.args, scope)
        added = list(self.pending.values())[before:]
        acts = self.vocabulary.is_known and any(each.acts and each.loop is not scope.loop for each in added)
        if isinstance(node.args[0], ast.GeneratorExp) and acts:
            raise ValueError(
                f"`{function}` cannot stop calls that run side by side; to make them all, put them in a list first"
            )
        return call(function, *args)

    def _comparison(self, left: ast.expr, ops: list[ast.cmpop], others: list[ast.expr], scope: Scope) -> ast.expr:
        """In `a < b < c()`, the call is made only if `a < b`."""
        first, values = self.translate(left, scope), [self.translate(others[0], scope)]
        for other in others[1:]:
            so_far = ast.Compare(first, ops[: len(values)], list(values))
            values.append(self.translate(other, replace(scope, conditions=(*scope.conditions, so_far))))
        return ast.Compare(first, ops, values)

    def _short_circuit(self, op: ast.boolop, nodes: list[ast.expr], scope: Scope) -> ast.expr:
        values = []
        for node in nodes:
            values.append(self.translate(node, scope))
            goes_on = values[-1] if isinstance(op, ast.And) else negation(values[-1])
            scope = replace(scope, conditions=(*scope.conditions, goes_on))
        return ast.BoolOp(op, values)

    def _comprehension(self, node: Comprehension, scope: Scope) -> ast.expr:
        if self.fans_out(node):
            element = ast.Tuple([node.key, node.value]) if isinstance(node, ast.DictComp) else node.elt
            results = self._fan_out(ast.ListComp(element, node.generators), scope)
            collection = {ast.DictComp: "dict", ast.SetComp: "set"}.get(type(node))
            return call(collection, results) if collection else results
        # What it goes through first is outside its scope, and may hold calls.
        first, *rest = node.generators
        source, inner = self.translate(first.iter, scope), _inside(node, scope)
        without_source = with_children(node, lambda part: part)
        without_source.generators = [ast.comprehension(first.target, ast.Constant(None), first.ifs, 0), *rest]
        translated = with_children(without_source, lambda part: self._part(part, inner))
        translated.generators[0].iter = source
        return translated

    def fans_out(self, node: ast.AST) -> bool:
        """Whether it is a loop or a comprehension that makes calls for its items."""
        if isinstance(node, ast.For):
            return self.makes_calls(*node.body)
        if not isinstance(node, COMPREHENSIONS):
            return False
        first = node.generators[0]
        return self.makes_calls(*first.ifs, *(part for part in ast.iter_child_nodes(node) if part is not first))

    def _chain(self, head: ast.expr, suffixes: Suffixes, scope: Scope) -> ast.expr:
        if scope.own:
            raise ValueError(_CALL_IN_FUNCTION)
        methods = [method for method, _ in suffixes]
        if isinstance(head, ast.ListComp) and self.is_call(unchain(head.elt)[0]) and set(methods) <= set(_WHOLE_LINE):
            return self.translate(ast.ListComp(chain(head.elt, suffixes), head.generators), scope)
        if "each" in methods and (comprehension := self._each_as_comprehension(head, suffixes, scope)):
            return self.translate(comprehension, scope)

        # Only the first fallback is this call's. Any suffix after it is the fallback's own.
        split = methods.index("otherwise") if "otherwise" in methods else len(methods)
        own = [each for n, each in enumerate(suffixes) if n < split or each[0] != "otherwise"]
        fallbacks = [each for each in suffixes[split:] if each[0] == "otherwise"]
        inner = scope.with_values(**{ITEM: ref(ITEM)}) if "each" in methods else scope
        looping = inner.with_values(**{LAST: ref(LAST)}) if "until" in methods else inner
        reader = CallReader(self.vocabulary, self._names.inputs, lambda node: self.translate(node, looping))
        pending = reader.read(head, own, self.is_call(head))
        if plan := self.plan_called_by(head):
            if fallbacks:
                raise ValueError(f"{pending.callee} is a plan, which cannot have a fallback; only .after(ids) fits it")
            return self._open_plan(plan, pending, scope)
        if not fallbacks:
            return self.add(pending, scope).result
        (_, first), *others = fallbacks
        if len(first.args) != 1 or first.keywords:
            raise ValueError("write .otherwise(a value or a call)")
        return self._with_fallback(pending, chain(first.args[0], others), inner)

    def _with_fallback(self, pending: Pending, fallback: ast.expr, scope: Scope) -> ast.expr:
        if not self.makes_calls(fallback):
            pending.code["fallback"] = self.translate(fallback, scope.with_values(**{ERROR: ref(ERROR)}))
            return self.add(pending, scope).result
        pending.code["fallback"] = ast.Dict([ast.Constant(FAILED)], [ref(ERROR)])
        tried = self.add(pending, scope).result
        is_marked = ast.Compare(ast.Constant(FAILED), [ast.In()], [tried])
        failed = ast.BoolOp(ast.And(), [call("isinstance", tried, ast.Name("dict")), is_marked])
        instead = self.translate(fallback, scope.under(failed).with_values(**{ERROR: index(tried, FAILED)}))
        return ast.IfExp(failed, instead, tried)

    def _each_as_comprehension(self, head: ast.expr, suffixes: Suffixes, scope: Scope) -> ast.expr | None:
        """None where `.each` can be the subtask's own `for_each`."""
        eaches = [each.args for method, each in suffixes if method == "each"]
        if len(eaches) != 1 or len(eaches[0]) != 1:
            return None
        source, rest = eaches[0][0], [each for each in suffixes if each[0] != "each"]
        is_plain = isinstance(source, ast.Name | ast.Constant | ast.JoinedStr) or referent(source) is not None
        if isinstance(source, ast.List | ast.Tuple) and not self.makes_calls(source):
            is_plain = is_literal(self.translate(source, scope))
        parts = [*ast.iter_child_nodes(head), *(arg for _, each in rest for arg in each.args)]
        is_alone = not (scope.loop or scope.conditions or scope.values or self.makes_calls(*parts))
        if is_plain and is_alone and not self.plan_called_by(head):
            return None
        return ast.ListComp(chain(head, rest), [ast.comprehension(ast.Name(ITEM, ast.Store()), source, [], 0)])

    @contextmanager
    def inside(self, line: Pending) -> Iterator[None]:
        """The subtasks that are added meanwhile are parts of this line, and have no place among the calls around it."""
        order, self._order, self._whole = self._order, Order(), line
        try:
            yield
        finally:
            self._order, self._whole = order, None

    def add(self, pending: Pending, scope: Scope) -> Pending:
        self.place(pending, scope)
        return self.keep(pending)

    def place(self, pending: Pending, scope: Scope) -> None:
        """Have it wait for the calls and checks above it that it must."""
        pending.key, pending.loop, pending.conditions = self.new_key(), scope.loop, scope.conditions
        before: list[Pending] = []
        if pending.acts or "tool" in pending.fields or pending.callee == "task":
            before += self._order.add(pending, keeps_its_place=pending.acts and scope.is_bare)
            if scope.block:
                before += scope.block.add(pending, keeps_its_place=pending.acts)
        # It waits for its own item of what it loops over, and need not wait for the others.
        sources = set(map(referent, scope.loop.sources.values())) if scope.loop else set()
        if "tool" in pending.fields:  # nor need it name what the items come from, as a worker must to be shown that
            listings = [each for key in sources if (each := self.pending.get(key or "")) and each.callee == "items"]
            sources |= {key for each in listings for tree in each.code.values() for key in referents(tree)}
        before = [each for each in before if (each.id or each.key) not in sources]
        if pending.acts:
            before = [*self._checks, *before]
        # Until the tools are known, only `.after` says what waits for a named check. A run adds the effects.
        if "check" in pending.code and (self.vocabulary.is_known or scope.is_bare):
            if len(self._checks) >= _MOST_CHECKS and not (scope.loop or pending.fields.get("allow_partial")):
                before, self._checks = self._checks, []  # it waits for them, and so stands for them
            self._checks.append(pending)
        pending.after += map(scope.edge_to, before)

    def keep(self, pending: Pending) -> Pending:
        pending.part_of = self._whole
        if not self._whole:  # a saved plan's code is no part of the reply, and was measured when that plan was read
            self.allowance.spend(pending.trees)
        if len(self.pending) >= _MOST_CALLS:
            raise ValueError(f"it holds more than {_MOST_CALLS:,} calls; use a comprehension")
        self.pending[pending.key] = pending
        return pending


def _inside(node: ast.AST, scope: Scope) -> Scope:
    return replace(scope, own=scope.own | variables_of(node))


def _with_pairs_joined(node: ast.Constant) -> ast.Constant:
    """JSON writes a character past U+FFFF as two escapes."""
    if not isinstance(node.value, str):
        return node
    return ast.Constant(node.value.encode("utf-16", "surrogatepass").decode("utf-16"))
