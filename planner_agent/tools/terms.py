"""Split text into search terms.

Korean attaches particles to words and joins nouns freely, and Chinese and Japanese have no spaces,
so these scripts are indexed as overlapping pairs of characters.
"""

import re
import unicodedata
from collections.abc import Iterator

_CJK = "가-힣\u3041-\u3096\u30a1-\u30fa\u30fc\u4e00-\u9fff"
_WORD = re.compile(rf"([{_CJK}]+)|[^\W_{_CJK}]+")
_PARTICLE = re.compile(
    r"(?<=.)(?:(?:에서|에게|으로|부터|까지|에|로|와|과)[는도의]?|이랑|처럼|보다|[은는이가을를의도만])$"
)
_FILLER = re.compile(
    "a|an|and|are|as|at|be|by|did|do|does|for|from|has|have|how|in|is|it|of|on|or|s|that|the|this|to"
    "|was|were|what|when|where|which|who|with|은|는|이|가|을|를|의|에|에서"
)


def terms(text: str) -> Iterator[str]:
    for word in _WORD.finditer(unicodedata.normalize("NFKC", text).casefold()):
        if not word[1]:
            yield word[0]
        elif len(stem := _PARTICLE.sub("", word[0])) > 1:
            yield from (stem[i : i + 2] for i in range(len(stem) - 1))
        else:
            # What looks like a particle may be part of the word: 비가 is 비 + 가, but 사과 is whole.
            yield from dict.fromkeys([stem, word[0][:2]])


def query_terms(query: str) -> list[str]:
    """Each term once, without the filler words that nearly every passage has, unless there is no other."""
    distinct = list(dict.fromkeys(terms(query)))
    return [term for term in distinct if not _FILLER.fullmatch(term)] or distinct
