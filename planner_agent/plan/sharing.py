"""Which names hold the same list or dict, or the same items.

A change in place makes a new version of one name. In Python, the others that hold the value would see it too, so
they may not be read afterwards.
"""

import ast
from collections.abc import Iterator

from planner_agent.plan.code import assigned_by, variables_of
from planner_agent.plan.pure import changed_by, mentions, whole_of, with_items_changed_by
from planner_agent.plan.syntax import index

_COLLECTIONS = (ast.List, ast.Dict, ast.Set, ast.ListComp, ast.DictComp, ast.SetComp)
_PICK_AN_ITEM = ("max", "min", "next")
_KEEP_THE_ITEMS = ("sorted", "list", "dict", "reversed", "filter", *_PICK_AN_ITEM)


class Sharing:
    def __init__(self) -> None:
        self._aliases = _Groups()  # of the names of one value
        self._relatives = _Groups()  # of the names that have items in common
        self._holders: dict[str, set[str]] = {}  # by name, the lists and dicts that its value is a part of
        self._held: set[str] = set()  # every name that has been among the holders
        self._items: set[str] = set()  # the names of a single item of their relatives
        self._collections: set[str] = set()  # the names that are known to be a list, a dict or a set

    def aliases_changed_by(self, statement: ast.stmt) -> dict[str, str]:
        """The other names of the values that the statement changes, each with the name that it uses."""
        return {alias: name for name in self._changed_by(statement) for alias in self._aliases.others(name)}

    def outdated_by(self, statement: ast.stmt) -> dict[str, str]:
        """The names that the statement changes without saying so, each with the name that it does change."""
        outdated, changed = self.aliases_changed_by(statement), self._changed_by(statement)
        for node in ast.walk(statement):
            match node:
                case ast.Assign(targets=[ast.Name(id=name)], value=value) if name in changed and _holder_of(value):
                    outdated[str(_holder_of(value))] = name
        with_changed_items = with_items_changed_by(statement)
        for name in changed:
            outdated |= dict.fromkeys(self._with_holders(name) - {name}, name)
            if name in self._items or name in with_changed_items:
                outdated |= dict.fromkeys(self._relatives.others(name), name)
        return outdated

    def note(self, statement: ast.stmt) -> None:
        """Take in what the statement assigns."""
        assignments = list(_assignments_in(statement))
        # Looked up first, since in `xs = xs[:3]` the name is about to mean something else.
        relatives = {name: self._relatives.of(_source_of_items(value)) for name, value in assignments}
        collections = {name for name, value in assignments if self._is_collection(value)}
        collections |= self._collections.intersection(_augmented_by(statement))
        for name in assigned_by(statement):
            self._forget(name)
        self._collections |= collections
        for name, value in assignments:
            self._relatives.add(name, relatives[name])
            if _is_one_item(value):
                self._items.add(name)
            if isinstance(value, ast.Name):
                self._aliases.add(name, self._aliases.of(value.id))
            elif whole := _holder_of(value):
                self._note_part(name, whole)
            for part in _names_put_in(value):
                self._note_part(part, name)

    def _changed_by(self, statement: ast.stmt) -> list[str]:
        """`x += y` changes a list in place, but not a number or a text."""
        return [*changed_by(statement), *(name for name in _augmented_by(statement) if name in self._collections)]

    def _is_collection(self, value: ast.expr) -> bool:
        return isinstance(value, _COLLECTIONS) or (isinstance(value, ast.Name) and value.id in self._collections)

    def _with_holders(self, name: str) -> set[str]:
        """Every name that would show a change to this one."""
        found, waiting = set(), [name]
        while waiting:
            if (each := waiting.pop()) not in found:
                aliases = {each, *self._aliases.others(each)}
                found |= aliases
                waiting += [holder for alias in aliases for holder in self._holders.get(alias, ())]
        return found

    def _note_part(self, part: str, whole: str) -> None:
        if part != whole:
            self._holders.setdefault(part, set()).add(whole)
            self._held.add(whole)

    def _forget(self, name: str) -> None:
        outer = self._holders.pop(name, set())
        aliases = self._aliases.others(name)
        for alias in aliases:
            self._holders.setdefault(alias, set()).update(outer)
        if name in self._held:
            for holders in self._holders.values():
                if name in holders:  # what it held is still a part of the value that it named
                    holders.remove(name)
                    holders |= outer | aliases
            self._held |= aliases
        self._aliases.remove(name)
        self._relatives.remove(name)
        self._items.discard(name)
        self._collections.discard(name)


class _Groups:
    """Sets of names. The members of a group all have the same set."""

    def __init__(self) -> None:
        self._by_name: dict[str, set[str]] = {}

    def of(self, name: str | None) -> set[str]:
        return set() if name is None else self._by_name.setdefault(name, {name})

    def others(self, name: str) -> set[str]:
        return self._by_name.get(name, set()) - {name}

    def add(self, name: str, group: set[str]) -> None:
        group.add(name)
        self._by_name[name] = group

    def remove(self, name: str) -> None:
        self._by_name.pop(name, set()).discard(name)


def _assignments_in(statement: ast.stmt) -> Iterator[tuple[str, ast.expr]]:
    match statement:
        case ast.Assign(targets=[ast.Tuple(elts=targets)], value=ast.Tuple(elts=values)):
            # In a swap such as `a, b = b, a`, the names on the right mean what they did before.
            if not mentions(statement.value, set(assigned_by(statement))):
                pairs = zip(targets, values, strict=False)
                yield from ((target.id, value) for target, value in pairs if isinstance(target, ast.Name))
        case ast.Assign(targets=[ast.Tuple(elts=targets) | ast.List(elts=targets)], value=value):
            yield from ((target.id, index(value, 0)) for target in targets if isinstance(target, ast.Name))
        case ast.Assign(targets=[ast.Name(id=first), *others], value=value):
            yield first, value
            yield from ((other.id, ast.Name(first)) for other in others if isinstance(other, ast.Name))
        case ast.AnnAssign(target=ast.Name(id=name), value=ast.expr() as value):
            yield name, value


def _augmented_by(statement: ast.stmt) -> list[str]:
    targets = (node.target for node in ast.walk(statement) if isinstance(node, ast.AugAssign))
    return [target.id for target in targets if isinstance(target, ast.Name)]


def _names_put_in(value: ast.expr) -> Iterator[str]:
    """The variables that are written as items of a list, a tuple or a dict. `*xs` and `**d` make copies."""
    items: list[ast.expr] = []
    if isinstance(value, ast.List | ast.Tuple):
        items = value.elts
    elif isinstance(value, ast.Dict):
        items = [item for key, item in zip(value.keys, value.values, strict=True) if key]
    for item in items:
        yield from [item.id] if isinstance(item, ast.Name) else _names_put_in(item)


def _holder_of(value: ast.expr) -> str | None:
    match value:
        case ast.Call(func=ast.Attribute(value=whole, attr="get" | "setdefault")):
            return _holder_of(whole)
    return whole_of(value)


def _source_of_items(value: ast.expr) -> str | None:
    """The variable from whose items the value is picked."""
    match value:
        case ast.Name(id=name):
            return name
        case ast.Subscript(value=whole, slice=ast.Slice() | ast.Constant(value=int()) | ast.UnaryOp()):
            return _source_of_items(whole)
        case ast.BinOp(left=left, op=ast.Add(), right=right):
            return _source_of_items(left) or _source_of_items(right)
        case ast.Call(func=ast.Attribute(value=whole, attr="copy" | "values")) | ast.Dict([None, *_], [whole, *_]):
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
