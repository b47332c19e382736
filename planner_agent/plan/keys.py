"""Noticing a key or a password among the values that a plan's function takes from outside, before it is saved."""

import os
import re
from collections.abc import Iterator
from dataclasses import fields, is_dataclass
from typing import Any

from pydantic import BaseModel

_SECRET_NAME = re.compile(
    r"(?:(?:api|access|secret|private)[_-]?key|token|secret|password|passwd|authorization|비밀번호)\Z", re.I
)
_PASSWORD_IN_URL = re.compile(r"://[^\s/:@]*:[^\s/@]+@")
_SHORTEST_KEY = 8  # a shorter value in the environment, such as "true", may match by chance


def refuse_keys(name: str, value: Any) -> None:
    """Raises ValueError, which never shows the value."""
    known = [key for each, key in os.environ.items() if _SECRET_NAME.search(each) and len(key) >= _SHORTEST_KEY]
    for label, text in _texts_in(name.rstrip("\"'])"), value):
        if text and (_SECRET_NAME.search(label) or _PASSWORD_IN_URL.search(text) or any(key in text for key in known)):
            raise ValueError(
                f"{name} seems to hold a key or a password, which would be saved with the plan; let the tool read it. "
                "If it is no secret, write its value in the plan"
            )


def _texts_in(name: str, value: Any) -> Iterator[tuple[str, str]]:
    """Each with the name that it goes by."""
    if isinstance(value, BaseModel):
        value = dict(value)
    elif is_dataclass(value):
        value = {field.name: getattr(value, field.name) for field in fields(value)}
    match value:
        case str():
            yield name, value
        case bytes():
            yield name, value.decode(errors="replace")
        case dict():
            for key, inner in value.items():
                yield from _texts_in(str(key), inner)
        case list() | tuple() | set() | frozenset():
            for inner in value:
                yield from _texts_in(name, inner)
