"""A plan's code as a program for the sandbox, which runs a subset of Python."""

import ast
from collections import Counter
from dataclasses import dataclass
from functools import lru_cache

from planner_agent.plan.code import IMPORTED, MODULES, carried, referent, referents, tree_of, variables_of
from planner_agent.plan.syntax import call, with_children

_HELPERS = {
    "_field": """
def _field(value, name):
    return value[name] if isinstance(value, dict) else getattr(value, name)
""",
    "_loads": """
def _loads(value):
    import json
    return json.loads(value) if isinstance(value, (str, bytes)) else value
""",
    "_for_people": """
def _for_people(value):
    if value is None:
        raise ValueError("one of its values is None")
    if isinstance(value, bool):
        return "yes" if value else "no"
    if isinstance(value, float):
        return f"{value:.12g}"
    if isinstance(value, dict):
        return ", ".join([f"{key}: {_for_people(value[key])}" for key in value if value[key] is not None]) or "none"
    if isinstance(value, (list, tuple, set)):
        is_nested = any([isinstance(each, (dict, list, tuple)) for each in value])
        return ("; " if is_nested else ", ").join([_for_people(each) for each in value]) or "none"
    return str(value)
""",
}
_LAZY_FUNCTIONS = ("range", "map", "filter", "reversed", "enumerate")
_LAZY_METHODS = ("keys", "values", "items")


@dataclass(frozen=True)
class Program:
    source: str
    variables: dict[str, str]
    """By the name of each subtask or input, the variable that holds it."""
    looked_into: frozenset[str]
    """The names whose values it does more with than pass them on or treat them as text."""


@lru_cache(1024)
def program_of(code: str, for_people: bool) -> Program:
    """With `for_people`, an f-string shows a list or a number as a person would write it."""
    tree = tree_of(code)
    uses = Counter(referents(tree))
    passed_on = Counter(id for part in carried(tree) if (id := referent(part)) is not None)
    variables = {name: f"_value{n}" for n, name in enumerate(uses)}
    body = _Adapter(variables, for_people).adapt(tree)

    names = {node.id for node in ast.walk(body) if isinstance(node, ast.Name)} - variables_of(body)
    lines = [f"import {module}" for module in MODULES if module in names]
    lines += [f"from {module} import {name}" for module, each in IMPORTED.items() for name in each if name in names]
    lines += [source for name, source in _HELPERS.items() if name in names]
    source = "\n".join([*lines, ast.unparse(ast.fix_missing_locations(body))])
    return Program(source, variables, frozenset(uses - passed_on))


@dataclass(frozen=True)
class _Adapter:
    variables: dict[str, str]
    for_people: bool

    def adapt(self, node: ast.AST) -> ast.AST:
        if (id := referent(node)) is not None:
            return ast.Name(self.variables[id])
        match node:
            case ast.Attribute(value=ast.Name(id="datetime"), attr=name) if name in IMPORTED["datetime"]:
                return ast.Name(name)
            case ast.Attribute(value=ast.Name(id=module)) if module in MODULES:
                return ast.Name("_loads") if (module, node.attr) == ("json", "loads") else node
            case ast.Attribute(value=value, attr=name) if not isinstance(getattr(node, "ctx", None), ast.Store):
                return call("_field", self._expression(value), ast.Constant(name))
            case ast.Call():
                adapted = self._call(node)
                return call("list", adapted) if _is_lazy(node) else adapted
            case ast.comprehension(iter=ast.Call() as items) | ast.For(iter=ast.Call() as items) if _is_lazy(items):
                return with_children(node, lambda part: self._call(items) if part is items else self.adapt(part))
            case ast.JoinedStr(values=parts):
                return ast.Call(ast.Attribute(ast.Constant(""), "join"), [ast.List(list(map(self._piece, parts)))], [])
        return with_children(node, self.adapt)

    def _expression(self, node: ast.expr) -> ast.expr:
        adapted = self.adapt(node)
        assert isinstance(adapted, ast.expr)
        return adapted

    def _call(self, node: ast.Call) -> ast.Call:
        adapted = with_children(node, self.adapt)
        match node.func, adapted.func:
            case ast.Attribute(attr=method), ast.Call(func=ast.Name(id="_field"), args=[value, _]):
                adapted.func = ast.Attribute(value, method)
            case ast.Name(id="next"), _ if adapted.args:  # a generator is a list there
                adapted.args[0] = call("iter", adapted.args[0])
        return adapted

    def _piece(self, part: ast.expr) -> ast.expr:
        """Of an f-string, which Python 3.11 could not write out again with any string inside it."""
        if not isinstance(part, ast.FormattedValue):
            return part
        value = self._expression(part.value)
        if part.conversion > 0:
            value = call("str" if chr(part.conversion) == "s" else "repr", value)
        if part.format_spec:
            return call("format", value, self._expression(part.format_spec))
        return call("_for_people" if self.for_people else "str", value)


def _is_lazy(node: ast.Call) -> bool:
    """Whether it gives an object that would leave the sandbox as its description."""
    if isinstance(node.func, ast.Attribute):
        return node.func.attr in _LAZY_METHODS
    return isinstance(node.func, ast.Name) and node.func.id in _LAZY_FUNCTIONS
