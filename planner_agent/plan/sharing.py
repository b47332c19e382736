"""Which names hold the same list or dict, or the same items.

A change in place makes a new version of one name. In Python, the others that hold the value would see it too, so
they may not be read afterwards.
"""

import ast

from planner_agent.plan.code import assigned_by, variables_of
from planner_agent.plan.pure import changed_by, whole_of, with_items_changed_by

_PICK_AN_ITEM = ("max", "min", "next")
_KEEP_THE_ITEMS = ("sorted", "list", "reversed", "filter", *_PICK_AN_ITEM)


class Sharing:
    def __init__(self) -> None:
        self._holders: dict[str, set[str]] = {}  # by name, the others that hold the same list or dict
        self._groups: dict[str, set[str]] = {}  # by name, one set of all that have items in common
        self._items: set[str] = set()  # those of a group that are one item
        self._sharing: set[str] = set()  # every name that has been among the holders

    def outdated_by(self, statement: ast.stmt) -> dict[str, str]:
        """The names that the statement changes without saying so, each with the name that it does change."""
        outdated, changed = {}, changed_by(statement)
        for node in ast.walk(statement):
            match node:
                case ast.Assign(targets=[ast.Name(id=name)], value=value) if name in changed and whole_of(value):
                    outdated[str(whole_of(value))] = name
        for name in changed:
            outdated |= dict.fromkeys(self._holders.get(name, ()), name)
            if name in self._items or name in with_items_changed_by(statement):
                outdated |= dict.fromkeys(self._groups.get(name, set()) - {name}, name)
        return outdated

    def note(self, statement: ast.stmt) -> None:
        value = statement.value if isinstance(statement, ast.Assign) else None
        source = value and _source_of_items(value)
        group = self._groups.setdefault(source, {source}) if source else None
        for name in assigned_by(statement):
            self._groups.pop(name, set()).discard(name)
            self._items.discard(name)
            self._holders.pop(name, None)
            for holders in self._holders.values() if name in self._sharing else ():
                holders.discard(name)
        match statement:
            case ast.Assign(targets=[ast.Name(id=name)], value=value):
                if group is not None:
                    group.add(name)
                    self._groups[name] = group
                    self._items |= {name} if _is_one_item(value) else set()
                if (whole := whole_of(value)) and whole != name:
                    self._holders[name] = {whole, *self._holders.get(whole, ())}
                    self._sharing |= {name, whole}
                    if isinstance(value, ast.Name):
                        self._holders.setdefault(whole, set()).add(name)


def _source_of_items(value: ast.expr) -> str | None:
    """The variable from whose items the value is picked."""
    match value:
        case ast.Name(id=name):
            return name
        case ast.Subscript(value=whole, slice=ast.Slice() | ast.Constant(value=int()) | ast.UnaryOp()):
            return _source_of_items(whole)
        case ast.Call(func=ast.Name(id=function), args=[first, *rest]) if function in _KEEP_THE_ITEMS:
            return _source_of_items(rest[0] if function == "filter" and rest else first)
        case (
            ast.ListComp(elt=ast.Name(id=item), generators=[only])
            | ast.GeneratorExp(elt=ast.Name(id=item), generators=[only])
            | ast.DictComp(value=ast.Name(id=item), generators=[only])
        ) if variables_of(only.target) == {item}:
            return _source_of_items(only.iter)
    return None


def _is_one_item(value: ast.expr) -> bool:
    if isinstance(value, ast.Subscript):
        return not isinstance(value.slice, ast.Slice)
    return isinstance(value, ast.Call) and isinstance(value.func, ast.Name) and value.func.id in _PICK_AN_ITEM
