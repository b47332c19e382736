"""Text that several tools repeat word for word, taken out so that it can be written once."""

import re
from collections import Counter
from collections.abc import Iterator
from itertools import count, groupby

_SENTENCE_END = re.compile(r"(?<=[.!?。])(?<!\.\w\.) (?![a-z])")
_MARK_CHARS = 12
# In characters. Below these, what is saved is not worth having to look it up.
_SHORTEST = 30
_LEAST_SAVING = 40


def share_shapes(texts: list[str], taken: str) -> tuple[list[str], dict[str, str]]:
    """The texts with a name for each repeated `{...}`, and what the names stand for. None occurs in `taken`."""
    names = (name for n in count(1) if (name := f"Shape{n}") not in taken)
    shapes: dict[str, str] = {}
    while True:
        counts = Counter(shape for text in (*texts, *shapes.values()) for shape in _shapes(text))
        repeated = [shape for shape, times in counts.items() if _pays(shape, times)]
        if not repeated:
            return texts, shapes
        longest, name = max(repeated, key=len), next(names)
        texts = [text.replace(longest, name) for text in texts]
        shapes = {each: shape.replace(longest, name) for each, shape in shapes.items()} | {name: longest}


def share_sentences(texts: list[str], taken: str) -> tuple[list[str], dict[str, str]]:
    """The texts with a mark for each repeated run of sentences, and what the marks stand for."""
    split = [_SENTENCE_END.split(text) for text in texts]
    places: dict[str, set[int]] = {}
    for n, sentences in enumerate(split):
        for sentence in sentences:
            places.setdefault(sentence, set()).add(n)
    # Neighbours that occur in the same texts go together.
    runs = [[" ".join(run) for _, run in groupby(sentences, places.get)] for sentences in split]
    counts = Counter(run for each in runs for run in each)
    unused = (mark for n in count(1) if (mark := f"[note{n}]") not in taken)
    marks = {run: next(unused) for run, times in counts.items() if _pays(run, times)}
    marked = [" ".join(marks.get(run, run) for run in each) for each in runs]
    return marked, {mark: run for run, mark in marks.items()}


def _pays(text: str, times: int) -> bool:
    return len(text) >= _SHORTEST and (times - 1) * len(text) - (times + 1) * _MARK_CHARS >= _LEAST_SAVING


def _shapes(text: str) -> Iterator[str]:
    """Every `{...}`, nested ones too."""
    opened = []
    for brace in re.finditer(r"[{}]", text):
        if brace[0] == "{":
            opened.append(brace.start())
        elif opened:
            yield text[opened.pop() : brace.end()]
