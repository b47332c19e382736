"""A plan's code as a program for the sandbox, which runs a subset of Python. Its helpers are in `inside`."""

import ast
from dataclasses import dataclass
from functools import lru_cache
from typing import Any, Literal

from planner_agent.plan.code import IMPORTED, MODULES, names_in, referent, tree_of, variables_of
from planner_agent.plan.syntax import call, rewrite, with_children
from planner_agent.sandbox.purity import changes_nothing
from planner_agent.sandbox.rewrites import for_noes, for_people, for_replies, for_zones, method_call

Purpose = Literal["value", "truth", "people"]
"""With "people", an f-string shows a list or a number as a person would write it."""

_TYPES = ("str", "dict", "list", "set", "int", "float", "date", "datetime", "timedelta", "timezone", "Decimal")
_REPLACED = {
    "getattr": "_attribute",
    "hasattr": "_has_attribute",
    "json.loads": "_loads",
    "re.sub": "_sub",
    "re.subn": "_subn",
    "datetime.utcnow": "_utcnow",
    "datetime.utcfromtimestamp": "_utcfromtimestamp",
    "collections.OrderedDict": "dict",
}
_REPLACED_METHODS = (
    *("sub", "subn", "group", "groups", "groupdict"),
    *("union", "difference", "intersection"),
    *("isocalendar", "most_common"),
)
_PLACE_OF_FLAGS = {"compile": 1, "search": 2, "match": 2, "fullmatch": 2, "findall": 2, "finditer": 2, "split": 3}
_CONVERSIONS = {"s": "_string", "r": "_quoted", "a": "_ascii_repr"}
_TAKE_A_FUNCTION = ("map", "filter", "reduce")
_STOP_EARLY = ("next", "any", "all")
_ITERATORS = ("zip", "enumerate", "reversed")


@dataclass(frozen=True)
class Program:
    source: str
    """It defines `_main`, which takes the values of the code's names, in their order."""
    is_pure: bool


@lru_cache(1024)
def has_conditions(code: str) -> bool:
    tree = tree_of(code)
    return ast.dump(for_noes(tree)) != ast.dump(tree)


@lru_cache(1024)
def program_of(code: str, purpose: Purpose, has_replies: bool, has_noes: bool, zones: frozenset[str]) -> Program:
    tree = tree_of(code)
    variables = {name: f"_value{n}" for n, name in enumerate(names_in(code))}
    own = frozenset(variables_of(tree))

    module = rewrite(tree, lambda node: None if (id := referent(node)) is None else ast.Name(variables[id]))
    module = _Adapter(own).adapt(module)
    if has_replies:
        module = for_replies(module, own)
    if has_noes:
        module = for_noes(module)
    if purpose == "people":
        module = for_people(module, own)
    if zones:
        module = for_zones(module, zones)

    *statements, last = module.body
    assert isinstance(last, ast.Expr)
    value = last.value
    if purpose == "truth":
        value = call("_is_true", call("_condition", value) if has_noes else value)
    elif has_replies:
        value = call("_passed_on", value)
    body = [*statements, ast.Return(value)]
    parameters = ast.arguments([], [ast.arg(name) for name in variables.values()], None, [], [], None, [])
    fields: dict[str, Any] = {"name": "_main", "args": parameters, "body": body, "decorator_list": []}
    main = ast.FunctionDef(**fields)

    names = {node.id for node in ast.walk(main) if isinstance(node, ast.Name)}
    lines = [f"import {module}" for module in MODULES if module in names]
    lines += [f"from {module} import {name}" for module, each in IMPORTED.items() for name in each if name in names]
    return Program("\n".join([*lines, ast.unparse(ast.fix_missing_locations(main))]), changes_nothing(tree))


@dataclass(frozen=True)
class _Adapter:
    """Rewrites what the sandbox would refuse, or compute otherwise than Python."""

    own: frozenset[str]
    """The code's variables, which may hide a builtin or a module."""

    def adapt(self, node: Any) -> Any:
        match node:
            case ast.Name(id=name) if name in _REPLACED and name not in self.own:
                return ast.Name(_REPLACED[name])
            case ast.Attribute():
                return self._attribute(node)
            case ast.Call():
                return self._call(node)
            case ast.Assign(targets=[ast.Name()], value=value) if self._gives_iterator(value):
                return ast.Assign(node.targets, call("_iterator", self.adapt(value)))
            case ast.Delete(targets=targets) if all(map(_is_one_item, targets)):  # the sandbox has no `del`
                items = [self.adapt(target) for target in targets]
                return ast.Expr(ast.Tuple([method_call(item.value, "pop", item.slice) for item in items]))
            case ast.JoinedStr(values=parts):
                return method_call(ast.Constant(""), "join", ast.List(list(map(self._piece, parts))))
        return with_children(node, self.adapt)

    def _provided(self, node: ast.expr) -> str | None:
        return node.id if isinstance(node, ast.Name) and node.id not in self.own else None

    def _gives_iterator(self, node: ast.expr) -> bool:
        """In Python. The sandbox makes a list, from which `next` would take the first item again and again."""
        if isinstance(node, ast.Call):
            return self._provided(node.func) in _ITERATORS
        return isinstance(node, ast.GeneratorExp)

    def _attribute(self, node: ast.Attribute) -> ast.expr:
        owner, name = self.adapt(node.value), node.attr
        provided = self._provided(owner)
        if provided == "datetime" and name in IMPORTED["datetime"]:  # it stands for the module and for the class
            return ast.Name(name)
        if (provided, name) == ("datetime", "UTC"):
            return ast.Attribute(ast.Name("timezone"), "utc")
        if (dotted := f"{provided}.{name}") in _REPLACED:
            return ast.Name(_REPLACED[dotted])
        if provided in (*MODULES, *_TYPES) or (name == "from_iterable" and isinstance(owner, ast.Attribute)):
            return ast.Attribute(owner, name)
        if isinstance(getattr(node, "ctx", None), ast.Store | ast.Del):
            return ast.Subscript(owner, ast.Constant(name), node.ctx)
        return call("_field", owner, ast.Constant(name))

    def _call(self, node: ast.Call) -> ast.expr:
        adapted = with_children(node, self.adapt)
        adapted.func = _as_method(adapted.func)
        name = adapted.func.attr if isinstance(adapted.func, ast.Attribute) else self._provided(adapted.func)
        for keyword in adapted.keywords:
            if keyword.arg == "key":
                keyword.value = self._function(keyword.value)
        match adapted.func, adapted.args:
            case ast.Attribute(value=owner), args if name in _REPLACED_METHODS:
                receiver = [] if self._provided(owner) in _TYPES else [owner]
                return ast.Call(ast.Name(f"_{name}"), [*receiver, *args], adapted.keywords)
            case ast.Attribute(value=owner), [first, *rest] if self._provided(owner) == "str" and name != "maketrans":
                return ast.Call(ast.Attribute(first, str(name)), rest, adapted.keywords)
            case ast.Attribute(value=owner), [first, *_] if self._provided(owner) == "re" and name in _PLACE_OF_FLAGS:
                flags = adapted.args[_PLACE_OF_FLAGS[name] :] + [k.value for k in adapted.keywords if k.arg == "flags"]
                adapted.args[0] = call("_pattern", first, *flags)
            case ast.Name(), _ if name == "timedelta":
                adapted.func = ast.Name("_duration")
            case _, [first, *_] if name in _TAKE_A_FUNCTION:
                adapted.args[0] = self._function(first)
            case ast.Name(), [ast.GeneratorExp() as items, *_] if name in _STOP_EARLY and _may_be_lazy(items):
                adapted.args[0] = _lazy(items)
            case ast.Name(), [first, *_] if name == "next":
                adapted.args[0] = call("_iterator", first)
            case ast.Name(), [value] if name == "str" and not adapted.keywords:
                return call("_string", value)
        return adapted

    def _function(self, node: ast.expr) -> ast.expr:
        """The sandbox has no methods as values, such as `str.lower` or `prices.get`."""
        method = _as_method(node)
        if not isinstance(method, ast.Attribute) or self._provided(method.value) in MODULES:
            return node
        rest: list[ast.expr] = [ast.Starred(ast.Name("_rest"))]
        if self._provided(method.value) in _TYPES and not method.attr.startswith(("from", "strptime")):
            body = method_call(ast.Name("_first"), method.attr, *rest)
        else:
            body = method_call(method.value, method.attr, ast.Name("_first"), *rest)
        return ast.Lambda(ast.arguments([], [ast.arg("_first")], ast.arg("_rest"), [], [], None, []), body)

    def _piece(self, part: ast.expr) -> ast.expr:
        """Of an f-string, which Python 3.11 could not write out again with any string inside it."""
        if not isinstance(part, ast.FormattedValue):
            return part
        value = self.adapt(part.value)
        if part.conversion > 0:
            value = call(_CONVERSIONS[chr(part.conversion)], value)
        if part.format_spec:
            return call("_formatted", value, self.adapt(part.format_spec))
        return call("_piece", value)


def _is_one_item(node: ast.expr) -> bool:
    return isinstance(node, ast.Subscript) and not isinstance(node.slice, ast.Slice)


def _as_method(node: ast.expr) -> ast.expr:
    """What is called is no field of a dict."""
    match node:
        case ast.Call(func=ast.Name(id="_field"), args=[owner, ast.Constant(value=str(name))]):
            return ast.Attribute(owner, name)
    return node


def _may_be_lazy(items: ast.GeneratorExp) -> bool:
    return not any(isinstance(node, ast.NamedExpr) for node in ast.walk(items))  # a lambda would keep its variable


def _lazy(items: ast.GeneratorExp) -> ast.expr:
    """The sandbox computes a generator whole, including the items after the first hit, on which it may fail."""
    first, *others = items.generators
    some = ast.comprehension(first.target, ast.Name("_some"), first.ifs, 0)
    parameters = ast.arguments([], [ast.arg("_some")], None, [], [], None, [])
    return call("_lazily", ast.Lambda(parameters, ast.ListComp(items.elt, [some, *others])), first.iter)
