"""Two slips in a plan's strings that would reach a tool unseen: a path's backslashes, and a forgotten `f`."""

import re

PLACEHOLDER = re.compile(r"(?<![{$])\{(\w+)(?:[.\[][^{}\n]*)?\}")
"""`{name}`, `{name.field}` or `{name[0]}`, but neither `{{name}}` nor `${name}`."""
DRIVE = re.compile(r"(?<![\w\\])[A-Za-z]:\\(?:t|r(?!\\n)|n[a-z])")
"""A path such as `C:\\temp`, whose first backslash would be read as an escape."""

# Python's other escapes, such as `\b` and `\1`, are meant as a pattern, a path or a formula far more often.
_ESCAPE = re.compile(r"""\\(?:([\\nrt])|['"\r\n]|x[\da-fA-F]{2}|u[\da-fA-F]{4}|U[\da-fA-F]{8})?""")


def is_ambiguous(source: str) -> bool:
    """Whether the inside of a string that is not raw seems to use backslashes both as text and as escapes."""
    escapes = list(_ESCAPE.finditer(source))
    is_mixed = any(each[0] == "\\" for each in escapes) and any(each[1] for each in escapes)
    return is_mixed or bool(DRIVE.search(source))


def with_backslashes_kept(source: str) -> str:
    """Each backslash that begins no escape is doubled."""
    return _ESCAPE.sub(lambda escape: r"\\" if escape[0] == "\\" else escape[0], source)
