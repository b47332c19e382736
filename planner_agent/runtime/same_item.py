"""Which of a fan-out's earlier calls a new one is for, when only their arguments are left to tell."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from typing import Any

from planner_agent.storage.codec import digest

Arguments = frozenset[tuple[str, str]]


def same_as(new: Arguments, earlier: Sequence[Arguments]) -> list[int]:
    """The places of the calls that it agrees with in every argument that differs among them."""
    constant = earlier[0].intersection(*earlier) if earlier else frozenset()
    return [n for n, call in enumerate(earlier) if call != constant and call - constant <= new]


def most_like(new: Arguments, earlier: Sequence[Arguments]) -> list[int]:
    """The places of the calls that it agrees with in enough arguments to tell them from all others.

    After `refund(1, 10)` and `refund(2, 20)`, `refund(1, 15)` is like the first. `refund(1, 20)` is like both.
    """
    telling = new - new.intersection(*earlier)
    places: dict[Arguments, list[int]] = defaultdict(list)
    for n, call in enumerate(earlier):
        places[call & telling].append(n)
    closest = (each for shared, each in places.items() if shared and not any(shared < other for other in places))
    return sorted(n for each in closest if len({earlier[n] for n in each}) == 1 for n in each)


def comparable(args: Mapping[str, Any]) -> Arguments:
    """Each argument counts twice, so that a text in another letter case is alike, but not the same."""
    fields = dict(args)
    for name, value in args.items():
        if isinstance(value, dict):  # a record may hold the id
            fields |= {f"{name}.{key}": inner for key, inner in value.items()}
    texts = {name: _as_text(value) for name, value in fields.items()}
    return frozenset([*texts.items(), *((f"{name}, in any case", text.casefold()) for name, text in texts.items())])


def _as_text(value: Any) -> str:
    """An id may be written as a number or as text."""
    if isinstance(value, float) and value.is_integer():
        return str(int(value))
    return str(value) if isinstance(value, str | int | float | None) else digest(value)
