"""Whether a call's reply could be a refusal, though it does not read as an error.

It errs towards doubt, which costs one model call. Words count as success only if they say so.
"""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from planner_agent.plan.refs import as_data
from planner_agent.results import Call, SubtaskResult, leaves
from planner_agent.text import jsonable

_FEW_FIELDS = 3  # a dict with more is a record, most of whose fields say nothing of how the call went
_TELLS_HOW_IT_WENT = re.compile(r"status|state|result|outcome|message|msg|reason|note|warning|detail|code$|decision")
_SUCCESS = re.compile(
    r"""\b(?: ok(?:ay)? | done | true | yes | succe\w+ | complete\w* | confirmed | accepted | approved | sent | paid
    | made | set | booked | created | added | saved | updated | deleted | removed | posted | placed | written
    | scheduled | copied | renamed | stored | uploaded | published | delivered | 20[0-4] )\b | 완료 | 성공""",
    re.I | re.X,
)
_TROUBLE = re.compile(
    r"""\b(?: no | not | none | never | but | only | \w+n't | cannot | un(?:able|available|known|paid|success\w+)
    | unauthori[sz]ed | invalid | fail\w* | error\w* | declin\w+ | reject\w* | refus\w+ | denied | insufficient
    | exceed\w* | already | pending | partial\w* | sold | closed | full | fully | blocked | waitlist\w* | expired
    | sorry | instead | requir\w+ )\b | 실패 | 거절 | 거부 | 반려 | 불가 | 없 | 않 | 못 | 부족 | 초과 | 대기 | 오류""",
    re.I | re.X,
)


@dataclass(frozen=True)
class Doubt:
    """A part of a reply that could be a refusal."""

    key: str | None
    """None for the whole reply."""
    text: str | None
    """None for a flag or an empty value, which no answer can be seen to show."""


def doubts_in(result: SubtaskResult) -> Iterator[Doubt]:
    """In the replies to its calls with effects."""
    for step in (step for leaf in leaves([result]) for step in leaf.steps):
        if step.call and step.call.effects and step.outcome == "ok" and step.observation is not None:
            yield from _Reply(step.call).doubts(jsonable(as_data(step.observation)), None, is_in_record=False)


class _Reply:
    def __init__(self, call: Call) -> None:
        self._arguments = sorted(filter(None, texts_in(jsonable(call.args))), key=len, reverse=True)
        verb = re.search("[A-Za-z][a-z]{2,}|[A-Z]{3,}", call.name)  # of `route_ticket` or `routeTicket`
        past_tense = rf"\b{verb[0].lower().rstrip('ey')}\w{{0,2}}ed\b" if verb else "$^"
        self._did_it = re.compile(past_tense, re.I)

    def doubts(self, value: Any, key: str | None, is_in_record: bool) -> Iterator[Doubt]:
        if isinstance(value, dict):
            for name, inner in value.items():
                yield from self.doubts(inner, name, is_in_record or len(value) > _FEW_FIELDS)
        elif isinstance(value, list):
            for inner in value:
                yield from self.doubts(inner, key, is_in_record)
        elif self._is_doubtful(value, key, is_in_record):
            yield Doubt(key, str(value) if value and value is not True else None)

    def _is_doubtful(self, value: Any, key: str | None, is_in_record: bool) -> bool:
        words = (key or "").replace("_", " ").lower()
        tells = key is None or bool(_TELLS_HOW_IT_WENT.search(words))
        if _TROUBLE.search(words) and not words.startswith("full "):
            return bool(value)
        if isinstance(value, str):
            is_content = not tells and (len(value.split()) > 3 if is_in_record else len(value) > 200)
            return not is_content and self._sounds_wrong(value, must_say_success=tells)
        if value:
            return tells and key is not None and type(value) is int and value >= 300  # as in HTTP
        is_the_outcome = self._says_success(words) or (words.endswith("id") and value is None)
        return is_the_outcome or not is_in_record or (tells and value is False)

    def _sounds_wrong(self, text: str, must_say_success: bool) -> bool:
        for argument in self._arguments:  # it may quote them
            if argument in text:
                text = re.sub(rf"(?<!\w){re.escape(argument)}(?!\w)", " ", text)
        text = text.replace("_", " ")
        if _SUCCESS.search(text) or self._did_it.fullmatch(text.strip(" .")):
            text = self._did_it.sub("done", text)  # "closed" is no trouble for `close_ticket`
        has_words = any(map(str.isalpha, text))
        return bool(_TROUBLE.search(text)) or (must_say_success and has_words and not self._says_success(text))

    def _says_success(self, text: str) -> bool:
        return bool(_SUCCESS.search(text) or self._did_it.search(text))


def texts_in(value: Any) -> Iterator[str]:
    if isinstance(value, str):
        yield value
    elif isinstance(value, dict | list):
        for inner in value.values() if isinstance(value, dict) else value:
            yield from texts_in(inner)
