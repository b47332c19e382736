"""Exact match and F1 of an answer, and the interval around their means."""

import re
import string
from collections import Counter
from collections.abc import Sequence
from math import sqrt
from statistics import NormalDist, fmean
from typing import NamedTuple

from planner_agent.evaluation.questions import Kind
from planner_agent.strategies.reasoning import normalise

_NO_PUNCTUATION = str.maketrans("", "", string.punctuation)
_ALL_OR_NOTHING = {"yes", "no", "noanswer"}
_Z = NormalDist().inv_cdf(0.975)


def _as_hotpotqa_does(answer: str) -> str:
    return " ".join(re.sub(r"\b(a|an|the)\b", " ", answer.lower().translate(_NO_PUNCTUATION)).split())


def _as_votes_are(answer: str) -> str:
    """Also without the zeros that end a lone decimal, so that $12.50 is 12.5 and 12.0 is 12."""
    text = normalise(answer)
    return text.rstrip("0").rstrip(".") if re.fullmatch(r"-?\d+\.\d+", text) else text


def score(answer: str, golds: Sequence[str], kind: Kind) -> tuple[bool, float]:
    """Exact match and F1 over words, each against the gold answer that suits it best."""
    given, *wanted = map(_as_hotpotqa_does if kind == "hotpotqa" else _as_votes_are, [answer, *golds])
    return given in wanted, max(_f1(given, gold) for gold in wanted)


def _f1(given: str, gold: str) -> float:
    if given == gold or {given, gold} & _ALL_OR_NOTHING:
        return float(given == gold)
    ours, theirs = Counter(given.split()), Counter(gold.split())
    return 2 * (ours & theirs).total() / (ours.total() + theirs.total())


class Estimate(NamedTuple):
    """A mean with its 95% Wilson interval, which errs on the wide side for scores between 0 and 1."""

    mean: float
    low: float
    high: float

    @classmethod
    def of(cls, scores: Sequence[float]) -> "Estimate":
        mean, pull = fmean(scores), _Z**2 / len(scores)
        centre, half = mean + pull / 2, sqrt(pull * mean * (1 - mean) + pull**2 / 4)
        return cls(mean, max(0, (centre - half) / (1 + pull)), min(1, (centre + half) / (1 + pull)))

    def __str__(self) -> str:
        return f"{100 * self.mean:.1f} ({100 * self.low:.0f}–{100 * self.high:.0f})"
