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
_OPENING = r"[\s*]*(?:{})\**(?:[\s.!*]*$|[,.!;:]\**\s+\D|\s*[\n\u2013\u2014]|\s-)"
_NO, _YES = (re.compile(_OPENING.format("|".join(words)), re.I) for words in (NO_WORDS, _YES_WORDS))
_MAY_BE_CODES = {"NO", "no"}  # of Norway, and of its language
_WHOLES = (dict, list, tuple)
_SHORT_FIELD = 40
_DEPTH = 4
_MOST_ITEMS = 30_000_000


def says_no(value: Any) -> bool:
    return isinstance(value, str) and bool(_NO.match(value))


def sentences_of_no(value: Any) -> list[str]:
    """Of a reply, the parts of an item, or a list of verdicts. A long field that begins so is more often a remark."""
    if type(value) is tuple:
        return [text for part in value if type(part) in (str, dict) for text in sentences_of_no(part)]
    if type(value) is dict:
        return [each for each in value.values() if says_no(each) and len(each) <= _SHORT_FIELD]
    if type(value) is not list:
        return [value] if says_no(value) else []
    texts = {each for each in value if type(each) is str}
    noes = list(filter(says_no, texts))
    return noes if noes and (len(noes) == len(texts) or any(map(_YES.match, texts))) else []


def has_bare_no(value: Any) -> bool:
    """Whether it, or an item or a field of it, is only a word such as "No"."""
    wholes: list[Any] = [(value,)]
    for depth in range(_DEPTH):
        if sum(map(len, wholes)) > _MOST_ITEMS:
            break
        level = list(chain.from_iterable(each.values() if type(each) is dict else each for each in wholes))
        kinds = set(map(type, level))
        noes = set(filter(is_bare_no, {each for each in level if type(each) is str})) if str in kinds else set()
        if noes - _MAY_BE_CODES or (noes and any(map(_is_no_among, _texts_by_field(wholes)))):
            return True
        if depth < 2 and str in kinds:  # a reply, or a fan-out's replies, may be JSON
            level = list(map(as_data, level))
        elif kinds.isdisjoint(_WHOLES):
            break
        wholes = [each for each in level if type(each) in _WHOLES]
    return False


def _texts_by_field(wholes: list[Any]) -> Iterable[set[str]]:
    """Those under one key of the dicts, at one place of the tuples, or in one list."""
    fields = defaultdict(set)
    for whole in wholes:
        keys = whole if type(whole) is dict else range(len(whole)) if type(whole) is tuple else repeat(id(whole))
        for key, part in zip(keys, whole.values() if type(whole) is dict else whole, strict=False):
            if type(part) is str:
                fields[key].add(part)
    return fields.values()


def _is_no_among(texts: set[str]) -> bool:
    has_other_codes = any(len(each) == 2 and each.isalpha() for each in texts - _MAY_BE_CODES)
    return not (texts.isdisjoint(_MAY_BE_CODES) or has_other_codes)
