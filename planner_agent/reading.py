"""The one place where a file that a person saved becomes text."""

import re
from io import BytesIO, TextIOWrapper
from os import PathLike
from pathlib import Path

from planner_agent.errors import SetupError

# With every encoding to choose from, a short Western text is often taken for Baltic, Cyrillic or Mac Roman.
# The last two are here so that Japanese and Chinese are not taken for Korean.
_ENCODINGS = ("utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "cp949", "cp1252", "cp932", "gb18030")
# Runs of ASCII are the same in all of them, and would outweigh a few Korean names in a table.
_ENGLISH = re.compile(rb"([\s -~]{2})[\s -~]+([\s -~]{2})")
# A comment or a trailing comma. Strings are matched too, so that nothing inside them is taken for either.
_TYPED_BY_HAND = re.compile(r'("(?:[^"\\\n]++|\\.)*+"?)|//.*|,(?=(?:\s|//.*+)*+[\]}])')


def read_text(path: str | PathLike[str]) -> str:
    """The file's text, with no byte-order mark and with "\\n" for every line break."""
    try:
        return decode(Path(path).read_bytes(), str(path))
    except OSError as error:
        raise SetupError(f"Cannot read {path}: {error.strerror}.") from error


def decode(data: bytes, source: str) -> str:
    """As `read_text`, for bytes in hand. An error names them as `source`."""
    import chardet  # it is slow to load, and most programs read no file

    refusal = SetupError(f"{source} is not text in a known encoding. Save it as UTF-8.")
    sample = _ENGLISH.sub(rb"\1 \2", data)
    encoding = chardet.detect(sample, include_encodings=_ENCODINGS, max_bytes=len(sample) + 1)["encoding"]
    if encoding is None:
        raise refusal
    try:
        return TextIOWrapper(BytesIO(data), encoding).read()
    except UnicodeError as error:
        raise refusal from error


def without_comments(text: str) -> str:
    """JSON without the `//` comments and trailing commas that people type into it."""
    return _TYPED_BY_HAND.sub(r"\1", text)


def unfenced(text: str) -> str:
    """Without the Markdown fence around data that was copied from a chat or a README. Lines keep their numbers."""
    fenced = re.fullmatch(r"(\s*)```\w*(\n.*\n)```\s*", text, re.S)
    return fenced[1] + fenced[2] if fenced else text
