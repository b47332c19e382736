"""The other side of `sandbox.tallies`."""

import collections
from typing import Any

_MAX_VARIABLES = 50
_FACTORIES = {"int": int, "float": float, "str": str, "list": list, "set": set, "dict": dict}


def tallies_in(value: Any) -> dict[tuple[str, ...], str]:
    if not isinstance(value, dict):
        return {}
    if kind := _kind_of(value):
        return {(): kind}
    if len(value) > _MAX_VARIABLES:
        return {}
    kinds = {(key,): _kind_of(part) for key, part in value.items() if isinstance(key, str) and isinstance(part, dict)}
    return {path: kind for path, kind in kinds.items() if kind}


def _kind_of(value: Any) -> str:
    """Monty's `type` and `isinstance` take them all for dicts."""
    if hasattr(value, "default_factory"):
        return "".join([name for name, factory in _FACTORIES.items() if value.default_factory is factory])
    try:
        value.most_common(0)
    except AttributeError:
        return ""
    return "Counter"


def with_tallies(value: Any, tallies: dict[tuple[str, ...], str]) -> Any:
    for path, kind in tallies.items():
        part = value[path[0]] if path else value
        tally = collections.Counter(part) if kind == "Counter" else collections.defaultdict(_FACTORIES[kind], part)
        if not path:
            return tally
        value[path[0]] = tally
    return value


def most_common(counts: Any, n: int | None = None) -> Any:
    """Also of a Counter that has come back from a checkpoint as a plain dict."""
    if not isinstance(counts, dict):
        raise AttributeError(f"'{type(counts).__name__}' object has no attribute 'most_common'")
    return collections.Counter(counts).most_common(n)
