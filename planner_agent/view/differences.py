"""How two values differ, in a few lines of text. Tables and arrays are compared cell by cell."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import fields, is_dataclass
from importlib import import_module
from itertools import islice
from math import isnan
from typing import Any

from pydantic import BaseModel

from planner_agent.text import preview
from planner_agent.view.text import count, one_line

_MOST_LINES, _MOST_CELLS, _MOST_NAMES, _WIDTH = 8, 3, 6, 80


def differences(a: Any, b: Any, name: str) -> list[str]:
    """Empty if they are equal. A missing number equals another, so that a table equals its copy."""
    try:
        lines = list(islice(_between(a, b, name), _MOST_LINES + 1))
    except Exception as error:  # comparing objects runs their own code, and a value may contain itself
        return [f"{name}: cannot be compared ({type(error).__name__})"]
    return lines if len(lines) <= _MOST_LINES else [*lines[:_MOST_LINES], "and more"]


def _between(a: Any, b: Any, path: str) -> Iterator[str]:
    if a is b:
        return
    kind_a, kind_b = _kind(a), _kind(b)
    if kind_a != kind_b:
        yield _change(path, a, b)
    elif kind_a == "DataFrame":
        yield from _between_tables(a, b, path)
    elif kind_a == "Series":
        yield from _between_tables(a.to_frame(), b.to_frame(), path)
    elif kind_a == "array":
        yield from _between_arrays(a, b, path)
    elif kind_a == "mapping":
        yield from _between_mappings(a, b, path)
    elif kind_a == "sequence":
        if len(a) != len(b):
            yield f"{path}: {count(len(a), 'item')} → {len(b):,}"
        for n, pair in enumerate(zip(a, b, strict=False)):
            yield from _between(*pair, f"{path}[{n}]")
    elif kind_a == "record" and type(a).__name__ == type(b).__name__:  # a notebook may have defined its class again
        yield from _between_mappings(_fields_of(a), _fields_of(b), path)
    elif not _are_equal(a, b):
        yield _change(path, a, b)


def _kind(value: Any) -> str:
    libraries = {(kind.__module__.partition(".")[0], kind.__name__) for kind in type(value).__mro__}
    if ("pandas", "DataFrame") in libraries:
        return "DataFrame"
    if ("pandas", "Series") in libraries:
        return "Series"
    if ("numpy", "ndarray") in libraries:
        return "array"
    if isinstance(value, Mapping):
        return "mapping"
    if isinstance(value, list | tuple):
        return "sequence"
    if isinstance(value, BaseModel) or (is_dataclass(value) and not isinstance(value, type)):
        return "record"
    return "bool" if isinstance(value, bool) else "other"  # True == 1


def _fields_of(record: Any) -> dict[str, Any]:
    return dict(record) if isinstance(record, BaseModel) else {f.name: getattr(record, f.name) for f in fields(record)}


def _are_equal(a: Any, b: Any) -> bool:
    if isinstance(a, float) and isinstance(b, float) and isnan(a) and isnan(b):
        return True
    if type(a) is type(b) and callable(getattr(a, "equals", None)):  # an index, or another library's table
        return bool(a.equals(b))
    return bool(a == b)


def _between_mappings(a: Mapping[Any, Any], b: Mapping[Any, Any], path: str) -> Iterator[str]:
    yield from _membership(path, "key", [key for key in a if key not in b], [key for key in b if key not in a])
    for key in a:
        if key in b:
            yield from _between(a[key], b[key], f"{path}[{_short(key)}]")


def _membership(path: str, noun: str, gone: Sequence[Any], new: Sequence[Any]) -> Iterator[str]:
    for verb, names in (("dropped", gone), ("added", new)):
        if len(names):
            more = ", …" if len(names) > _MOST_NAMES else ""
            yield f"{path}: {count(len(names), noun)} {verb} ({', '.join(map(_short, names[:_MOST_NAMES]))}{more})"


def _between_tables(a: Any, b: Any, path: str) -> Iterator[str]:
    """Rows and columns are matched by their labels, or by their places where a label repeats."""
    for axis, noun in enumerate(("row", "column")):
        ours, theirs = a.axes[axis], b.axes[axis]
        if ours.equals(theirs):
            continue
        if ours.is_unique and theirs.is_unique and ours.nlevels == theirs.nlevels:
            stays, is_old = ours.isin(theirs), theirs.isin(ours)
            yield from _membership(path, noun, ours[~stays], theirs[~is_old])
            if not ours[stays].equals(theirs[is_old]):
                yield f"{path}: the {noun}s are in another order"
            a, b = a.take(stays.nonzero()[0], axis=axis), b.take(theirs.get_indexer(ours[stays]), axis=axis)
        else:
            sizes = f"{count(len(ours), noun)} → {len(theirs):,}"
            yield f"{path}: {sizes if len(ours) != len(theirs) else f'the {noun}s have other labels'}"
            shared = range(min(len(ours), len(theirs)))
            a, b = a.take(shared, axis=axis), b.take(shared, axis=axis)

    changed, examples = 0, list[str]()
    for (name, ours), (_, theirs) in zip(a.items(), b.items(), strict=True):
        if str(ours.dtype) != str(theirs.dtype):
            yield f"{path}: column {_short(name)} was {ours.dtype} and is {theirs.dtype}"
        rows = _unequal_rows(ours, theirs)
        changed += len(rows)
        for row in rows[: _MOST_CELLS - len(examples)]:
            cell = f"{path}[{_short(a.index[row])}, {_short(name)}]"
            examples.append(_change(cell, ours.iloc[row], theirs.iloc[row]))
    if changed > len(examples):
        yield f"{path}: {changed:,} of {count(a.size, 'cell')} changed"
    yield from examples


def _unequal_rows(a: Any, b: Any) -> list[int]:
    """The places at which two columns of the same length differ."""
    numpy = import_module("numpy")
    a, b = a.reset_index(drop=True), b.reset_index(drop=True)
    lacks_a, lacks_b = a.isna().to_numpy(), b.isna().to_numpy()
    unequal, both = lacks_a != lacks_b, ~(lacks_a | lacks_b)
    if a.dtype == b.dtype and a.dtype != object:
        unequal[both] = (a[both] != b[both]).to_numpy(dtype=bool)
    else:  # a cell may hold anything, even another table
        pairs = zip(a[both].tolist(), b[both].tolist(), strict=True)
        unequal[both] = [not (type(x) is type(y) is str and x == y) and any(_between(x, y, "")) for x, y in pairs]
    return list(numpy.flatnonzero(unequal))


def _between_arrays(a: Any, b: Any, path: str) -> Iterator[str]:
    if a.shape != b.shape:
        yield f"{path}: shape {a.shape} → {b.shape}"
        return
    if a.dtype != b.dtype:
        yield f"{path}: was {a.dtype} and is {b.dtype}"
    if a.dtype.kind not in "biufcmM" or a.dtype.kind != b.dtype.kind or hasattr(a, "mask") or hasattr(b, "mask"):
        yield from _between(a.tolist(), b.tolist(), path)
        return
    places = import_module("numpy").argwhere((a != b) & ((a == a) | (b == b)))  # NaN is unequal to itself
    if len(places) > _MOST_CELLS:
        yield f"{path}: {len(places):,} of {count(a.size, 'cell')} changed"
    for place in places[:_MOST_CELLS]:
        yield _change(f"{path}{place.tolist()}", a[tuple(place)], b[tuple(place)])


def _change(path: str, a: Any, b: Any) -> str:
    if isinstance(a, str) and isinstance(b, str) and max(len(a), len(b)) > _WIDTH:
        parting = next((n for n, (x, y) in enumerate(zip(a, b, strict=False)) if x != y), min(len(a), len(b)))
        start = max(0, parting - _WIDTH // 4)  # long texts are shown from where they part
        a, b = (("…" if start else "") + text[start : start + _WIDTH + 1] for text in (a, b))
    before, after = _short(a), _short(b)
    if before == after:
        return f"{path}: {before} ({type(a).__name__}) → {after} ({type(b).__name__})"
    return f"{path}: {before} → {after}"


def _short(value: Any) -> str:
    if _kind(value) in ("DataFrame", "Series", "array"):
        return f"{type(value).__name__} of {' × '.join(f'{size:,}' for size in value.shape) or 1}"
    if isinstance(value, str):
        return repr(str(value) if len(value) <= _WIDTH else value[:_WIDTH] + "…")
    if isinstance(value, Mapping | list):
        return one_line(preview(value, 2 * _WIDTH), _WIDTH)
    return one_line(str(value), _WIDTH)
