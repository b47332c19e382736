"""Text from users, models and tools, made safe to show and cut to fit."""

import re
from functools import cache

from rich.cells import cell_len

# Controls drive terminals, overrides reorder their neighbours, and XML allows neither them nor surrogates.
_UNPRINTABLE = re.compile("[\0-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff\ufffe\uffff]")


# What programs print to colour their output, redraw a line or make a link. It holds none of their words.
_STYLING = r"ESC(?:\[[\d;:]*[mKGA]|\[\?25[hl]|\(B|\]8;[^\s\x07\x1b\\]*(?:\x07|\x1b\\))"
_RAW_STYLING = re.compile(_STYLING.replace("ESC", r"\x1b"))
_QUOTED_STYLING = re.compile(_STYLING.replace("ESC", r"(?<!\\)\\u001b"))


def printable(text: str) -> str:
    return _UNPRINTABLE.sub("\ufffd", _RAW_STYLING.sub("", text).replace("\r\n", "\n"))


def readable(text: str) -> str:
    """Printable, and without the colour codes in a value that is shown as JSON. Not for what a person approves."""
    return printable(_QUOTED_STYLING.sub("", text).replace("\r\n", "\n").replace("\r", "\n"))


def one_line(text: str, limit: int = 300) -> str:
    line = readable(" ".join(text.split()))
    return line if len(line) <= limit else line[: limit - 1] + "…"


def duration(seconds: float) -> str:
    if seconds < 0.9995:
        return f"{seconds * 1000:.0f} ms"
    if seconds < 59.95:
        return f"{seconds:.1f} s"
    return "{}m {:02}s".format(*divmod(round(seconds), 60))


def count(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


@cache
def _ems(char: str) -> float:
    """An upper estimate for common sans-serif fonts, so that a picture is the same on every machine."""
    cells = cell_len(char)
    if cells != 1:
        return cells * (0.65 if ord(char) > 0xFFFF or "☀" <= char <= "➿" else 0.5)
    if char in " iljI.,:;!|'·":
        return 0.3
    if char in "ftr()[]/":
        return 0.4
    if char in "mwMW@%" or ord(char) > 0x2000:
        return 1.0
    if "a" <= char <= "z":
        return 0.6
    return 0.76 if char.isupper() else 0.66


def width(text: str, size: float) -> float:
    return size * sum(map(_ems, text))


def _fitting(text: str, room: float, size: float) -> int:
    """How many characters of `text` fit."""
    for index, char in enumerate(text):
        room -= _ems(char) * size
        if room < 0:
            return index
    return len(text)


def clip(text: str, room: float, size: float) -> str:
    text = one_line(text)
    if _fitting(text, room, size) == len(text):
        return text
    return text[: _fitting(text, room - size, size)].rstrip() + "…"


def wrap(text: str, room: float, size: float, most: int) -> list[str]:
    """At most `most` lines, broken at spaces where there are any."""
    rest = one_line(text, 1000)
    lines: list[str] = []
    while len(lines) < most - 1 and (end := _fitting(rest, room, size)) < len(rest):
        space = rest.rfind(" ", end // 3, end + 1)
        end = space if space > 0 else end
        lines.append(rest[:end])
        rest = rest[end:].lstrip()
    return [*lines, clip(rest, room, size)] if rest else lines
