"""Searches overlap, so the same passage often comes in several results. A model need read it only once."""

from itertools import pairwise

from planner_agent.media import MARK

_SAME = "… [as above]"
_SHORTEST_START = 30  # characters
_LEAST_SAVING = 30
_AFTER_ITEM = " -> "  # in a fan-out, the output's first line follows its item


def without_repeats(text: str) -> str:
    """Each long line that has come before is cut to a start which no other line has."""
    lines = [_split(line) for line in text.split("\n")]
    starts = _starts({passage for _, passage in lines})
    seen, kept = set(), []
    for item, passage in lines:
        start = passage[: starts[passage]]
        pays = len(passage) - len(start) - len(_SAME) >= _LEAST_SAVING
        is_repeat = passage in seen and pays and not MARK.search(passage)
        kept.append(item + (start + _SAME if is_repeat else passage))
        seen.add(passage)
    return "\n".join(kept)


def _split(line: str) -> tuple[str, str]:
    item, arrow, passage = line.partition(_AFTER_ITEM)
    return (item + arrow, passage) if arrow else ("", line)


def _starts(passages: set[str]) -> dict[str, int]:
    """How many characters tell each from all others. The most alike are neighbours once sorted."""
    starts = dict.fromkeys(passages, _SHORTEST_START)
    for pair in pairwise(sorted(passages)):
        in_common = next((n for n, (a, b) in enumerate(zip(*pair, strict=False)) if a != b), len(pair[0]))
        for passage in pair:
            starts[passage] = max(starts[passage], in_common + 1)
    return starts
