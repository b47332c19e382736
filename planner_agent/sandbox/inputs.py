"""A value in the form in which it is sent to the sandbox."""

from dataclasses import dataclass
from functools import cached_property
from itertools import chain
from typing import Any, Literal

from pydantic_core import to_json

from planner_agent.plan.refs import as_data
from planner_agent.sandbox.noes import noes_in
from planner_agent.sandbox.tallies import Tallies, tallies_in
from planner_agent.sandbox.values import Converter

_JSON_KINDS = frozenset([str, int, float, bool, type(None), list, dict])
_JSON_DEPTH = 12
_JSON_ITEMS = 30_000_000


@dataclass(frozen=True, eq=False)
class Input:
    payload: Any
    is_json: bool
    """Whether `payload` is the value's JSON, which crosses several times faster than its objects would."""
    zones: frozenset[str]
    """The time zones of its datetimes."""
    tallies: Tallies
    json_texts: Literal["none", "some", "all", "whole"]
    """Whether it is JSON in a string as a whole, or how many of the strings in its list are."""
    plain: Any
    """What `payload` stands for."""
    columns: tuple[str, ...] = ()
    """Their names, if `payload` is the columns of a table that JSON cannot hold. Those cross faster than rows."""

    @cached_property
    def noes(self) -> set[str]:
        """Its texts that say no."""
        return noes_in(self.plain)


def input_of(value: Any) -> Input:
    """Raises TypeError or ValueError for what code cannot use."""
    converter, tallies = Converter(), tallies_in(value)
    is_json = _is_json(value)
    if not is_json and (columns := converter.plain_columns(value)):
        cells, zones = list(columns.values()), frozenset(converter.zones)
        return Input(cells, False, zones, tallies, "none", cells, tuple(columns))
    if not is_json:
        value = converter.plain(value)
        is_json = _is_json(value)
    is_json = is_json and type(value) in (list, dict)
    payload, zones = to_json(value).decode() if is_json else value, frozenset(converter.zones)
    return Input(payload, is_json, zones, tallies, _json_texts(value), value)


def _is_json(value: Any) -> bool:
    """Whether JSON would give it back exactly. It goes level by level, which keeps most of the work out of Python."""
    level = [value]
    for _ in range(_JSON_DEPTH):
        kinds = set(map(type, level))
        if not kinds <= _JSON_KINDS:
            return False
        dicts = [each for each in level if type(each) is dict] if dict in kinds else []
        lists = [each for each in level if type(each) is list] if list in kinds else []
        if not (dicts or lists):
            return True
        if sum(map(len, chain(dicts, lists))) > _JSON_ITEMS or set(map(type, chain.from_iterable(dicts))) - {str}:
            return False
        level = [*chain.from_iterable(map(dict.values, dicts)), *chain.from_iterable(lists)]
    return False


def _json_texts(value: Any) -> Literal["none", "some", "all", "whole"]:
    if type(value) not in (list, tuple):
        return "none" if as_data(value) is value else "whole"
    are_json = [as_data(each) is not each for each in value if type(each) is str]
    if not any(are_json):
        return "none"
    return "all" if all(are_json) else "some"
