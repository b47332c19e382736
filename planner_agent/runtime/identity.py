"""What makes two calls the same call: the tool and its arguments, however they were spelt."""

from collections.abc import Mapping
from decimal import Decimal
from hashlib import blake2b
from typing import Any

from planner_agent.storage import tables
from planner_agent.storage.codec import Packer, digest

_MANY = 64
_DEEPEST = 8


def is_large(value: Any) -> bool:
    """Such a value is passed by reference, not written out, so it has only one spelling."""
    return tables.is_array(value) or (type(value) in (list, tuple, dict, set) and len(value) >= _MANY)


class Identities:
    """Names calls for one run. A large value is read once, however many calls it is passed to."""

    def __init__(self) -> None:
        self._large: dict[int, tuple[Any, str]] = {}  # the value is held so that its id stays its own

    def of(self, name: str, args: Mapping[str, Any]) -> str:
        return digest(name, {key: self._argument(value) for key, value in args.items()})

    def _argument(self, value: Any) -> Any:
        if not is_large(value):
            return _in_one_spelling(value)
        if id(value) not in self._large:
            parts = value
            if tables.is_array(value):
                parts = _with_bytes_hashed(Packer(share=False, canonical=True).pack(value))
            self._large[id(value)] = value, digest(parts)
        return self._large[id(value)][1]


def _in_one_spelling(value: Any, depth: int = 0) -> Any:
    if type(value) is float and value.is_integer():
        return int(value)
    if type(value) is Decimal and value.is_finite():
        return value.normalize()
    if depth < _DEEPEST and type(value) is dict:
        return {key: _in_one_spelling(inner, depth + 1) for key, inner in value.items()}
    if depth < _DEEPEST and type(value) in (list, tuple):
        return [_in_one_spelling(inner, depth + 1) for inner in value]
    return value


def _with_bytes_hashed(packed: Any) -> Any:
    """`digest` would write an array's bytes out as text first, which is far slower."""
    if isinstance(packed, bytes):
        return blake2b(packed, digest_size=16).hexdigest()
    if isinstance(packed, dict):
        return [[key, _with_bytes_hashed(inner)] for key, inner in packed.items()]
    if isinstance(packed, list):
        return [_with_bytes_hashed(inner) for inner in packed]
    return packed
