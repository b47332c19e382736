"""Which of a fan-out's earlier calls a new one is for, when only their arguments are left to tell."""

from collections.abc import Sequence
from functools import cache
from typing import Any

from planner_agent.storage.codec import digest
from planner_agent.storage.records import Intent

Arguments = frozenset[tuple[str, str]]


def same_as(new: Arguments, earlier: Sequence[Arguments]) -> list[int]:
    """The places of the calls that it agrees with in every argument that differs among them."""
    constant = frozenset.intersection(*earlier)
    return [n for n, call in enumerate(earlier) if call != constant and call - constant <= new]


def alike(new: Arguments, earlier: Sequence[Arguments], one_list: Sequence[Arguments]) -> list[int]:
    """The places of the calls that it agrees with in arguments which tell the items of `one_list` apart.

    After `refund(1, 10)` and `refund(2, 10)`, `refund(1, 15)` is like the first, and `refund(3, 10)` like neither.
    """

    @cache
    def tell_items_apart(shared: Arguments) -> bool:
        names = {name for name, _ in shared}
        keys = {frozenset(each for each in call if each[0] in names) for call in one_list}
        return len(keys) == len(one_list) > 1

    return [n for n, call in enumerate(earlier) if (shared := call & new) and tell_items_apart(shared)]


def comparable(intent: Intent) -> Arguments:
    """Each argument counts twice, so that a text in another letter case is alike, but not the same."""
    fields = dict(intent.call.args)
    if intent.is_a_whole_worker:
        del fields["subtask"]  # which is only its place in the list
    for name, value in intent.call.args.items():
        if isinstance(value, dict):  # a record may hold the id
            fields |= {f"{name}.{key}": inner for key, inner in value.items()}
    texts = {name: _as_text(value) for name, value in fields.items()}
    return frozenset([*texts.items(), *((f"{name}, in any case", text.casefold()) for name, text in texts.items())])


def _as_text(value: Any) -> str:
    """An id may be written as a number or as text."""
    if isinstance(value, float) and value.is_integer():
        return str(int(value))
    return str(value) if isinstance(value, str | int | float | None) else digest(value)
