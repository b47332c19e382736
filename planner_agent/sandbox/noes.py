"""Where a value says no in words, which Python would take for true. See `inside.basics.condition`."""

import re
from collections import defaultdict
from collections.abc import Iterable
from itertools import chain, repeat
from typing import Any

from planner_agent.plan.refs import as_data
from planner_agent.sandbox.inside.basics import NO_WORDS, is_bare_no

_YES_WORDS = ("yes", "true", "네", "예")
# The word stands alone, as in "No, it is not", but in neither "No milk" nor "No. 5".
_OPENING = r"[\s*]*+(?:{})\**+(?:[\s.!*]*+$|[,.!;:]\**+\s++\D|\s*[\n\u2013\u2014]|\s-)"
_NO, _YES = (re.compile(_OPENING.format("|".join(words)), re.I) for words in (NO_WORDS, _YES_WORDS))
_MAY_BE_CODES = {"NO", "no"}  # of Norway, and of its language
_WHOLES = (dict, list, tuple)
_SHORT_FIELD = 40
_DEPTH = 4
_MOST_ITEMS = 30_000_000


def says_no(value: Any) -> bool:
    return isinstance(value, str) and bool(_NO.match(value))


def noes_in(value: Any) -> set[str]:
    """Among the value itself, its items and its fields."""
    noes: set[str] = set()
    wholes: list[Any] = [(value,)]
    for depth in range(_DEPTH):
        if sum(map(len, wholes)) > _MOST_ITEMS:
            break
        level = list(chain.from_iterable(map(_parts_of, wholes)))
        kinds = set(map(type, level))
        if str in kinds and any(map(_NO.match, {each for each in level if type(each) is str})):
            # A long text that begins with "No," is more often a remark, unless it is a whole reply.
            are_replies = depth == 0 or (depth == 1 and type(wholes[0]) is not dict)
            found = chain.from_iterable(map(_noes_among, _texts_by_field(wholes)))
            noes.update(each for each in found if are_replies or len(each) <= _SHORT_FIELD)
        if depth < 2 and str in kinds:  # a reply, or a fan-out's replies, may be JSON
            level = list(map(as_data, level))
        elif kinds.isdisjoint(_WHOLES):
            break
        wholes = [each for each in level if type(each) in _WHOLES]
    return noes


def _parts_of(whole: Any) -> Iterable[Any]:
    parts: Iterable[Any] = whole.values() if type(whole) is dict else whole
    return parts


def _texts_by_field(wholes: list[Any]) -> Iterable[set[str]]:
    """Those under one key of the dicts, at one place of the tuples, or in one list."""
    fields = defaultdict(set)
    for whole in wholes:
        keys = whole if type(whole) is dict else range(len(whole)) if type(whole) is tuple else repeat(id(whole))
        for key, part in zip(keys, _parts_of(whole), strict=False):
            if type(part) is str:
                fields[key].add(part)
    return fields.values()


def _noes_among(texts: set[str]) -> set[str]:
    noes = set(filter(says_no, texts))
    if noes == texts or any(map(_YES.match, texts)):  # they are verdicts
        return noes
    has_other_codes = any(len(each) == 2 and each.isalpha() for each in texts - noes)
    return set(filter(is_bare_no, noes - _MAY_BE_CODES if has_other_codes else noes))
