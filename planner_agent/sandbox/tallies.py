"""Counters and defaultdicts, which one line of a plan makes and a later one uses. They cross as plain dicts.

So their kinds go beside them, by path: of a value itself, or of its fields, as which a block gives its variables.
"""

from collections import Counter, defaultdict
from typing import Any

Tallies = dict[tuple[str, ...], str]
"""Each kind is "Counter", or the name of a defaultdict's factory."""

_FACTORIES = {kind.__name__: kind for kind in (int, float, str, list, set, dict)}


def tallies_in(value: Any) -> Tallies:
    parts: dict[tuple[str, ...], Any] = {(): value}
    if type(value) is dict:
        parts |= {(key,): inner for key, inner in value.items() if type(key) is str and isinstance(inner, dict)}
    tallies = {}
    for path, part in parts.items():
        if isinstance(part, Counter):
            tallies[path] = "Counter"
        elif isinstance(part, defaultdict) and part.default_factory in _FACTORIES.values():
            tallies[path] = getattr(part.default_factory, "__name__", "")
    return tallies


def with_tallies(value: Any, tallies: Tallies) -> Any:
    for path, kind in tallies.items():
        part = value[path[0]] if path else value
        tally = Counter(part) if kind == "Counter" else defaultdict(_FACTORIES[kind], part)
        if not path:
            return tally
        value[path[0]] = tally
    return value
