"""Whether code is sure to leave its inputs as they were. Only such code shares them with a fan-out's other items."""

import ast

from planner_agent.plan.code import COMPREHENSIONS

_MUTATORS = frozenset(
    name
    for kind in (list, dict, set)
    for name in dir(kind)
    if not hasattr(frozenset, name) and not hasattr(tuple, name)
) - {"get", "items", "keys", "values", "fromkeys"} | {"setcontext", "getcontext", "localcontext"}
_INDIRECT = frozenset(["getattr", "setattr", "delattr", "eval", "exec", "globals", "locals", "vars"])
_CONSTRUCTORS = frozenset(["list", "dict", "set", "sorted", "Counter", "defaultdict", "Decimal"])


def changes_nothing(tree: ast.Module) -> bool:
    """It may fill containers that it has made itself."""
    own = _own_containers(tree)

    def is_own(node: ast.expr) -> bool:
        return isinstance(node, ast.Name) and node.id in own

    for node in ast.walk(tree):
        match node:
            case ast.Import() | ast.ImportFrom() | ast.Global() | ast.ClassDef() | ast.Match():
                return False
            case ast.Name(id=name) if name in _INDIRECT or (name.startswith("_") and name != "_"):
                return False
            case ast.Attribute(attr=name) if name.startswith("__"):
                return False
            case ast.Attribute(value=value, attr=name) if name in _MUTATORS and not is_own(value):
                return False
            case ast.Attribute(ctx=ast.Store() | ast.Del()):
                return False
            case ast.Subscript(value=value, ctx=ast.Store() | ast.Del()) if not is_own(value):
                return False
            case ast.AugAssign(target=target) if not is_own(target):  # `+=` extends a list in place
                return False
    return True


def _own_containers(tree: ast.Module) -> set[str]:
    """The variables that only ever hold something new."""
    made: set[ast.AST] = set()
    for node in ast.walk(tree):
        match node:
            case ast.Assign(targets=[ast.Name() as target], value=value) if _is_new(value):
                made.add(target)
            case ast.AugAssign(target=target):
                made.add(target)
    stored = [n for n in ast.walk(tree) if isinstance(n, ast.Name) and isinstance(getattr(n, "ctx", None), ast.Store)]
    others = {node.id for node in stored if node not in made}
    others |= {node.arg for node in ast.walk(tree) if isinstance(node, ast.arg)}
    others |= {node.name for node in ast.walk(tree) if isinstance(node, ast.FunctionDef)}
    names = {node.id for node in stored}
    return names - others if _CONSTRUCTORS.isdisjoint(names | others) else set()


def _is_new(node: ast.expr) -> bool:
    if isinstance(node, ast.Call):
        return isinstance(node.func, ast.Name) and node.func.id in _CONSTRUCTORS
    return isinstance(node, (ast.Constant, ast.List, ast.Dict, ast.Set, *COMPREHENSIONS))
