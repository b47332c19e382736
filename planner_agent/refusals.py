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
_TELLS_HOW_IT_WENT = re.compile(
    r"status|state|result|outcome|message|msg|reason|note|warning|detail|code$|decision|response$|reply$"
)
_EXIT_CODE = re.compile(r"(?:exit|return|ret) ?(?:code|status)|exit|rc|errno")
_FLAGS = {"true": True, "false": False}
# In "would have paid" and "to be sent", nothing has happened.
_NOT_YET = re.compile(r"\b(?:would|will|could|should|might|must|to be)(?: (?:have|be|been))* \w+", re.I)
_SUCCESS = re.compile(
    r"""\b(?: ok(?:ay)? | done | true | yes | succe\w+ | complete\w* | confirmed | accepted | approved | sent | paid
    | made | set | booked | created | added | saved | updated | deleted | removed | posted | placed | written
    | scheduled | copied | renamed | stored | uploaded | published | delivered | 20[0-4] )\b | 완료 | 성공""",
    re.I | re.X,
)
_REFUSED = re.compile(  # unlike the other words of trouble, these are rare in a text about anything else
    r"""\b(?: unauthori[sz]ed | unsuccess\w+ | failed | declin\w+ | reject\w* | refus\w+ | denied | insufficient
    | dry.?run )\b | 실패 | 거절 | 거부 | 반려 | [미불](?:완료|성공)""",
    re.I | re.X,
)
_TROUBLE = re.compile(
    _REFUSED.pattern
    + r""" | \b(?: no | not | none | never | but | only | \w+n't | cannot | un(?:able|available|known|paid)
    | invalid | fail\w* | error\w* | exceed\w* | already | pending | partial\w* | sold | closed | full | fully
    | blocked | waitlist\w* | expired | sorry | instead | requir\w+ )\b
    | 불가 | 없 | 않 | 못 | 부족 | 초과 | 대기 | 오류 | \b안\s?[되됨돼됐]""",
    re.I | re.X,
)


@dataclass(frozen=True)
class Doubt:
    """A part of a reply that could be a refusal."""

    key: str | None
    """None for the whole reply."""
    value: str | float | None

    def is_quoted_in(self, text: str) -> bool:
        """Never for a flag or an empty value, which no answer can be seen to show."""
        return bool(self.value) and self.value is not True and has_word(text.lower(), str(self.value).lower())


def doubts_in(result: SubtaskResult) -> Iterator[Doubt]:
    """In the replies to its calls with effects."""
    for step in (step for leaf in leaves([result]) for step in leaf.steps):
        if step.call and step.call.effects and step.outcome == "ok" and step.observation is not None:
            yield from _Reply(step.call).doubts(jsonable(as_data(step.observation)), None)


class _Reply:
    def __init__(self, call: Call) -> None:
        self._arguments = sorted(filter(None, texts_in(jsonable(call.args))), key=len, reverse=True)
        verb = re.search("[A-Za-z][a-z]{2,}|[A-Z]{3,}", call.name)  # of `route_ticket` or `routeTicket`
        past_tense = rf"\b{verb[0].lower().rstrip('ey')}\w{{0,2}}ed\b" if verb else "$^"
        self._did_it = re.compile(past_tense, re.I)

    def doubts(
        self, value: Any, key: str | None, is_in_record: bool = False, has_outcome: bool = False
    ) -> Iterator[Doubt]:
        """`has_outcome` is whether a field around it says how the call went."""
        if isinstance(value, dict):
            is_in_record = is_in_record or len(value) > _FEW_FIELDS
            has_outcome = has_outcome or any(self._is_outcome(name, inner) for name, inner in value.items())
            for name, inner in value.items():
                yield from self.doubts(inner, name, is_in_record, has_outcome)
        elif isinstance(value, list):
            for inner in value:
                yield from self.doubts(inner, key, is_in_record, has_outcome)
        elif self._is_doubtful(value, key, is_in_record, has_outcome):
            yield Doubt(key, value)

    def _is_outcome(self, key: str, value: Any) -> bool:
        words = _words(key)
        if isinstance(value, str):
            return bool(_TELLS_HOW_IT_WENT.search(words)) and self._says_success(value)
        return bool(_EXIT_CODE.fullmatch(words)) or (value is True and self._says_success(words))

    def _is_doubtful(self, value: Any, key: str | None, is_in_record: bool, has_outcome: bool) -> bool:
        words = _words(key or "")
        tells = key is None or bool(_TELLS_HOW_IT_WENT.search(words))
        if _EXIT_CODE.fullmatch(words):
            return value not in (0, "0")
        if isinstance(value, str):  # it may spell a flag or an HTTP status
            value = int(value) if re.fullmatch(r"[45]\d\d", value) else _FLAGS.get(value.lower(), value)
        if _TROUBLE.search(words) and not words.startswith("full "):
            return bool(value)
        if isinstance(value, str):
            is_content = not tells and (len(value.split()) > 3 if is_in_record else len(value) > 200)
            if is_content:
                return not has_outcome and bool(_REFUSED.search(self._own_words(value)))
            return self._sounds_wrong(value, must_say_success=tells)
        if value and key is None:
            return type(value) is int and 400 <= value < 600  # any other is more likely an id or an amount
        if value:
            return tells and type(value) is int and value >= 300  # as in HTTP
        is_the_outcome = self._says_success(words) or (words.endswith("id") and value is None)
        return is_the_outcome or not is_in_record or (tells and value is False)

    def _own_words(self, text: str) -> str:
        for argument in self._arguments:  # it may quote them
            if argument in text:
                text = re.sub(rf"(?<!\w){re.escape(argument)}(?!\w)", " ", text)
        text = text.replace("_", " ")
        if _SUCCESS.search(text) or self._did_it.fullmatch(text.strip(" .")):
            text = self._did_it.sub("done", text)  # "closed" is no trouble for `close_ticket`
        return text

    def _sounds_wrong(self, text: str, must_say_success: bool) -> bool:
        text = self._own_words(text)
        has_words = any(map(str.isalpha, text))
        return bool(_TROUBLE.search(text)) or (must_say_success and has_words and not self._says_success(text))

    def _says_success(self, text: str) -> bool:
        text = _NOT_YET.sub(" ", text)
        return bool(_SUCCESS.search(text) or self._did_it.search(text))


def _words(key: str) -> str:
    return key.replace("_", " ").lower()


def has_word(text: str, word: str) -> bool:
    return bool(re.search(rf"(?<![A-Za-z0-9]){re.escape(word)}(?![A-Za-z0-9])", text))


def texts_in(value: Any) -> Iterator[str]:
    if isinstance(value, str):
        yield value
    elif isinstance(value, dict | list):
        for inner in value.values() if isinstance(value, dict) else value:
            yield from texts_in(inner)
