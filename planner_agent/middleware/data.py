"""Changing the texts inside a piece of data, which keeps its shape."""

from collections.abc import Callable, Iterable
from copy import copy
from dataclasses import fields, is_dataclass
from itertools import chain, count
from operator import is_
from typing import Any

from pydantic import BaseModel

from planner_agent.media import is_encoded, media_of
from planner_agent.results import Step
from planner_agent.text import as_text, is_only_described, is_table


def with_texts_changed(value: Any, change: Callable[[str], str]) -> Any:
    """The value itself if nothing changes, or else a copy. An object that is not data, such as a client, stays."""
    return _Walk(change).visit(value)


def keeping_all(pairs: Iterable[tuple[Any, Any]]) -> dict[Any, Any]:
    """Keys that redaction has made alike are numbered, so that no entry is lost."""
    kept: dict[Any, Any] = {}
    numbers = count(2)
    for key, value in pairs:
        names = chain([key], (f"{key} ({n})" for n in numbers))
        kept[next(name for name in names if name not in kept)] = value
    return kept


class _Walk:
    def __init__(self, change: Callable[[str], str]) -> None:
        self._change = change
        self._above: set[int] = set()
        self._sources: list[str] = []  # the data or the address of each image or file that the walk is inside

    def visit(self, value: Any) -> Any:
        if value is None or isinstance(value, bool | float | type) or id(value) in self._above:
            return value
        self._above.add(id(value))
        try:
            return self._changed(value)
        finally:
            self._above.remove(id(value))

    def _changed(self, value: Any) -> Any:
        if isinstance(value, dict):
            return self._dict(value)
        if isinstance(value, list | tuple | set | frozenset):
            items = self._each(list(value))
            return value if items is None else getattr(value, "_make", type(value))(items)
        if isinstance(value, Step):  # its call is known again by its arguments
            return self._record(value, ["observation", "artifact"])
        if isinstance(value, BaseModel):
            return self._record(value, [name for name, _ in value])
        if is_dataclass(value):
            return self._record(value, [field.name for field in fields(value)])
        if is_table(value):
            return self._table(value)
        if is_only_described(value):
            return value
        text = value if isinstance(value, str) else as_text(value)
        if text in self._sources or is_encoded(text):
            return value
        changed = self._change(text)
        return value if changed == text else changed

    def _each(self, values: list[Any]) -> list[Any] | None:
        """None if none of them has changed."""
        changed = list(map(self.visit, values))
        return None if all(map(is_, changed, values)) else changed

    def _dict(self, value: dict[Any, Any]) -> dict[Any, Any]:
        outer = self._sources
        if media := media_of(value):
            self._sources = [*outer, media.source]
        keys, values = self._each(list(value)), list(map(self.visit, value.values()))
        self._sources = outer
        if keys is None and all(map(is_, values, value.values())):
            return value
        return keeping_all(zip(keys or value, values, strict=True))

    def _record(self, value: Any, names: list[str]) -> Any:
        values = self._each([getattr(value, name, None) for name in names])
        if values is None:
            return value
        if isinstance(value, BaseModel):
            return value.model_copy(update=dict(zip(names, values, strict=True)))
        changed = copy(value)
        for name, inner in zip(names, values, strict=True):
            object.__setattr__(changed, name, inner)  # it may be frozen
        return changed

    def _table(self, table: Any) -> Any:
        columns = {n: cells for n in range(table.shape[1]) if (cells := self._each(table.iloc[:, n].tolist()))}
        labels = {axis: new for axis in ("index", "columns") if (new := self._each(getattr(table, axis).tolist()))}
        if not (columns or labels):
            return table
        changed = table.copy()
        for n, cells in columns.items():
            changed.isetitem(n, cells)
        for axis, new in labels.items():
            setattr(changed, axis, new)
        return changed
