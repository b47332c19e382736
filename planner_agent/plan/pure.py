"""A block that makes no calls, as the code of one subtask."""

import ast
from collections.abc import Callable, Collection, Iterator

from planner_agent.plan.calls import callee
from planner_agent.plan.code import assigned_by, variables_of, with_free_names

_METHODS = """add append clear discard extend insert pop popitem remove reverse setdefault sort update
difference_update intersection_update symmetric_difference_update subtract appendleft extendleft popleft move_to_end"""
_MUTATORS = frozenset(_METHODS.split())


def changed_by(statement: ast.AST) -> list[str]:
    """The variables whose values it changes in place. To change a loop's item is to change what the loop is over."""
    changed = [name for value in _changed_values(statement) for name in _root(value)]
    return list(dict.fromkeys([*changed, *_sources_of(changed, statement)]))


def with_items_changed_by(statement: ast.AST) -> list[str]:
    """Those among `changed_by` of which it changes an item in place."""
    parts = (value for value in _changed_values(statement) if not isinstance(value, ast.Name))
    return [*(name for part in parts for name in _root(part)), *_sources_of(changed_by(statement), statement)]


def _changed_values(statement: ast.AST) -> Iterator[ast.expr]:
    for node in ast.walk(statement):
        match node:
            case ast.Call(func=ast.Attribute(value=value, attr=method)) if method in _MUTATORS and not callee(node):
                yield value
            case ast.Subscript(value=value, ctx=ast.Store() | ast.Del()) | ast.Attribute(value=value, ctx=ast.Store()):
                yield value
            case ast.AugAssign(target=ast.Name() as target, op=ast.Add(), value=ast.List() | ast.ListComp()):
                yield target


def _sources_of(aliases: list[str], statement: ast.AST) -> list[str]:
    """The variables from which the statement takes the values of these, as `rows` for `row` in `for row in rows`."""
    found: list[str] = []
    wanted = set(aliases)
    for node in reversed(list(ast.walk(statement))):
        match node:
            case ast.For(target=ast.Name() as alias, iter=ast.Tuple(elts=values) | ast.List(elts=values)):
                pass
            case ast.For(target=alias, iter=ast.ListComp(elt=ast.Name(), generators=[first])):
                values = [first.iter]
            case ast.For(target=alias, iter=value) | ast.Assign(targets=[ast.Name() as alias], value=value):
                values = [value]
            case _:
                continue
        if not variables_of(alias).isdisjoint(wanted):
            sources = [name for value in values for name in _root(value)]
            found += sources
            wanted.update(sources)
    return found


def _root(node: ast.expr) -> list[str]:
    match node:
        case ast.Name(id=name):
            return [name]
        case ast.Call(func=ast.Name(id="enumerate" | "zip" | "sorted" | "reversed" | "list"), args=args):
            return [name for arg in args for name in _root(arg)]
        case ast.Subscript(value=value) | ast.Attribute(value=value) | ast.Call(func=ast.Attribute(value=value)):
            return _root(value)
        case ast.IfExp(body=one, orelse=other):
            return [*_root(one), *_root(other)]
    return []


def appended_by(statement: ast.AST) -> tuple[str, ast.expr] | None:
    """The list that the statement adds to, and the list of what it adds."""
    match statement:
        case ast.Expr(value=ast.Call(func=ast.Attribute(value=ast.Name(id=name), attr="append"), args=[value])):
            return name, ast.List([value])
        case ast.Expr(value=ast.Call(func=ast.Attribute(value=ast.Name(id=name), attr="extend"), args=[values])):
            return name, ast.List([ast.Starred(values)])
        case ast.AugAssign(target=ast.Name(id=name), op=ast.Add(), value=ast.List() | ast.ListComp() as values):
            return name, values
    return None


def mentions(node: ast.AST, names: Collection[str]) -> bool:
    return any(isinstance(each, ast.Name) and each.id in names for each in ast.walk(node))


def read_first_by(node: ast.AST) -> set[str]:
    """The names that it may read before it has assigned them."""
    match node:
        case ast.If(test, body, orelse) | ast.While(test, body, orelse):
            in_branches = _read_first_in(body) | _read_first_in(orelse)
            return read_first_by(test) | (in_branches - set(assigned_by(test)))
        case ast.For(target, items, body, orelse):
            return read_first_by(items) | (_read_first_in([*body, *orelse]) - variables_of(target))
    is_read: dict[str, bool] = {}
    stack = [node]
    while stack:
        parts = list(ast.iter_child_nodes(node := stack.pop()))
        match node:
            case ast.Name(id=name):
                is_read.setdefault(name, not isinstance(getattr(node, "ctx", None), ast.Store))
            case ast.AugAssign(target=ast.Name(id=name)):
                is_read.setdefault(name, True)
            case ast.Assign(value=first) | ast.NamedExpr(value=first):
                parts.sort(key=lambda part: part is not first)
            case ast.ListComp() | ast.SetComp() | ast.DictComp() | ast.GeneratorExp():
                parts.sort(key=lambda part: not isinstance(part, ast.comprehension))
        stack += reversed(parts)
    return {name for name, read in is_read.items() if read}


def _read_first_in(statements: list[ast.stmt]) -> set[str]:
    read: set[str] = set()
    assigned: set[str] = set()
    for each in statements:
        read |= read_first_by(each) - assigned
        assigned |= always_assigned_by([each])
    return read


def always_assigned_by(statements: list[ast.stmt]) -> set[str]:
    """A loop is taken to make at least one pass."""
    names: set[str] = set()
    for each in statements:
        match each:
            case ast.If(_, body, orelse):
                names |= always_assigned_by(body) & always_assigned_by(orelse)
            case ast.For() | ast.While():
                names |= always_assigned_by(each.body) | set(counters_of(each))
            case _:
                names.update(assigned_by(each))
    return names


def counters_of(statement: ast.stmt) -> list[str]:
    """The variables of its `for` loops."""
    return [name for node in ast.walk(statement) if isinstance(node, ast.For) for name in assigned_by(node.target)]


def whole_of(value: ast.expr) -> str | None:
    """The variable that the value is, or is a part of."""
    while isinstance(value, ast.Attribute | ast.Subscript) and not isinstance(getattr(value, "slice", None), ast.Slice):
        value = value.value
    return value.id if isinstance(value, ast.Name) else None


def as_module(
    statement: ast.stmt, has_value: Callable[[str], bool], look_up: Callable[[str], ast.expr]
) -> tuple[ast.Module, list[str]]:
    """Code that runs the block, and the names that it gives: as its value, or if they are several, as a dict."""
    counters = counters_of(statement)
    assigned = [name for name in dict.fromkeys(assigned_by(statement)) if name not in counters]
    changed = [name for name in changed_by(statement) if name not in counters and name not in assigned]
    before = [*filter(has_value, assigned), *changed]
    # What a loop assigns for the first time is only a step on the way, unless it leaves nothing else.
    given = before if before and isinstance(statement, ast.For | ast.While) else [*assigned, *changed]
    if not given:
        raise ValueError("this block gives nothing; assign what it finds to a name")

    def start(name: str) -> ast.stmt:
        return ast.Assign([ast.Name(name, ast.Store())], look_up(name) if name in before else ast.Constant(None))

    own = frozenset([*counters, *assigned, *changed])
    block = with_free_names(statement, lambda name: look_up(name.id), own)
    variables: list[ast.expr] = [ast.Name(name) for name in given]
    value = variables[0] if len(given) == 1 else ast.Dict([ast.Constant(name) for name in given], variables)
    return ast.Module([*map(start, given), block, ast.Expr(value)], []), given
