"""Regular expressions as Python has them. Monty's follow Rust, where `$` and replacements mean something else."""

import re
from typing import Any

_ESCAPES = {"n": "\n", "t": "\t", "r": "\r", "f": "\f", "v": "\v", "a": "\a", "b": "\b", "\\": "\\"}


def pattern(source: Any, flags: int = 0) -> Any:
    """With a `$` that also matches before a final newline."""
    if not isinstance(source, str) or "$" not in source or flags & re.M or re.search(r"\(\?[a-z]*m", source):
        return source
    tokens = re.findall(r"(?s)\\.|\[\^?\]?(?:\\.|[^\]\\])*\]|.", source)
    return "".join([r"(?=\n?\Z)" if token == "$" else token for token in tokens])


def subn(regex: Any, repl: Any, string: str, count: int = 0, flags: int = 0) -> tuple[str, int]:
    compiled = re.compile(pattern(regex, flags), flags) if isinstance(regex, str) else regex
    if isinstance(repl, str) and "\\" not in repl:
        found = len(compiled.findall(string))
        return compiled.sub(repl, string, count), min(found, count or found)
    matches = list(compiled.finditer(string))[: count or None]
    tokens = re.findall(r"(?s)\\g<\w+>|\\\d\d?|\\.|[^\\]+", repl) if isinstance(repl, str) else None
    parts, end = [], 0
    for match in matches:
        parts.append(string[end : match.start()])
        parts.append(repl(match) if tokens is None else "".join([_expanded(token, match) for token in tokens]))
        end = match.end()
    return "".join([*parts, string[end:]]), len(matches)


def sub(regex: Any, repl: Any, string: str, count: int = 0, flags: int = 0) -> str:
    return subn(regex, repl, string, count, flags)[0]


def _expanded(token: str, match: Any) -> str:
    if not token.startswith("\\"):
        return token
    group = token[3:-1] if token.startswith("\\g<") else token[1:]
    if group.isdigit():
        return match.group(int(group)) or ""
    if token.startswith("\\g<"):
        return match.group(group) or ""
    return _ESCAPES.get(group, token)
