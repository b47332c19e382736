"""Whether a call's reply could be a refusal, though it does not read as an error.

It errs towards doubt, which costs one model call. Words count as success only if they say so.
"""

import re
from collections.abc import Iterator
from typing import Any

from planner_agent.plan.refs import as_data
from planner_agent.results import Step
from planner_agent.text import jsonable

_FEW_FIELDS = 3
_SHORT = 200  # characters; a longer text under a key of no special meaning is content
_UNSHOWABLE = "\0"
_TELLS_HOW_IT_WENT = re.compile(
    r"status|state|result|outcome|message|msg|reason|note|warning|detail|code$|decision", re.I
)
_SUCCESS = re.compile(
    r"\b(?:ok(?:ay)?|done|true|yes|succe\w+|complete\w*|confirmed|accepted|approved|sent|paid|made|set|booked|created"
    r"|added|saved|updated|deleted|removed|posted|placed|written|scheduled|20[0-4])\b|완료|성공|했습니다|되었습니다",
    re.I,
)
_TROUBLE = re.compile(
    r"\b(?:no|not|none|never|but|only|\w+n't|cannot|un(?:able|available|known|paid|success\w+|authori[sz]ed)|invalid|fail\w*"
    r"|error\w*|declin\w+|reject\w*|refus\w+|denied|insufficient|exceed\w*|already|pending|partial\w*|sold|closed|blocked"
    r"|waitlist\w*|expired|sorry|instead|requir\w+)\b|실패|거절|거부|불가|없|않|못|부족|대기|오류",
    re.I,
)


def doubtful_parts(step: Step) -> Iterator[str]:
    """The texts in its reply that an answer would have to show. For a flag, that is one that none does."""
    assert step.call
    own = {value for value in _texts(jsonable(step.call.args)) if value}
    verbs = [word.rstrip("ey") for word in re.findall("[a-z]{3,}", step.call.name.lower())[:1]]
    in_the_past = re.compile(rf"\b(?:{'|'.join(verbs) or '$^'})\w{{0,2}}ed\b", re.I)

    def is_doubtful(text: str, must_say_success: bool) -> bool:
        for argument in sorted(own, key=len, reverse=True):  # it may quote them
            text = re.sub(rf"(?<!\w){re.escape(argument)}(?!\w)", " ", text) if argument in text else text
        text = text.replace("_", " ")
        says_success = _SUCCESS.search(text) or in_the_past.search(text) or not any(map(str.isalpha, text))
        return bool(_TROUBLE.search(text)) or (must_say_success and not says_success)

    def parts(value: Any, key: str | None, is_in_record: bool) -> Iterator[str]:
        """A record, such as the event that was created, has many fields that say nothing of how the call went."""
        tells = key is None or bool(_TELLS_HOW_IT_WENT.search(key))
        words = (key or "").replace("_", " ")
        if isinstance(value, dict):
            is_record = is_in_record or len(value) > _FEW_FIELDS
            yield from (part for name, inner in value.items() for part in parts(inner, name, is_record))
        elif isinstance(value, list):
            yield from (part for inner in value for part in parts(inner, key, is_in_record))
        elif isinstance(value, str):
            is_content = not tells and (len(value) > _SHORT if not is_in_record else len(value.split()) > 3)
            if value and not is_content and (is_doubtful(value, tells) or _TROUBLE.search(words)):
                yield value
        elif _TROUBLE.search(words):
            yield from [_UNSHOWABLE] if value else ()
        elif not value:
            is_outcome = key is not None and (
                _SUCCESS.search(words) or in_the_past.search(words) or (words.endswith("id") and value is None)
            )
            is_no_reply = key is None and value is None
            if not is_no_reply and (is_outcome or not is_in_record or (tells and value is False)):
                yield _UNSHOWABLE
        elif tells and key and isinstance(value, int) and value >= 300:
            yield str(value)

    return parts(jsonable(as_data(step.observation)), None, False)


def _texts(value: Any) -> Iterator[str]:
    if isinstance(value, str):
        yield value
    elif isinstance(value, dict | list):
        for inner in value.values() if isinstance(value, dict) else value:
            yield from _texts(inner)
