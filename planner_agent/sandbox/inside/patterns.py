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
    key = token[3:-1] if token.startswith("\\g<") else token[1:]
    if key.isdigit():
        return match.group(int(key)) or ""
    if token.startswith("\\g<"):
        return match.group(key) or ""
    return _ESCAPES.get(key, token)


def groups_by_key(match: Any) -> dict[int | str, Any]:
    """A match as it leaves the sandbox. The next three let a later line use it as the match that it was."""
    return {0: match.group(0), **dict(enumerate(match.groups(), 1)), **match.groupdict()}


def group(match: Any, *keys: int | str) -> Any:
    if match is None:
        raise AttributeError("'NoneType' object has no attribute 'group'")
    found = tuple([match[key] for key in keys or (0,)])
    return found if len(keys) > 1 else found[0]


def groups(match: Any, default: Any = None) -> Any:
    found = [match[key] for key in match if key and isinstance(key, int)] if isinstance(match, dict) else match.groups()
    return tuple(default if each is None else each for each in found)


def groupdict(match: Any, default: Any = None) -> Any:
    found = match if isinstance(match, dict) else match.groupdict()
    return {key: default if each is None else each for key, each in found.items() if isinstance(key, str)}
