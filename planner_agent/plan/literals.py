"""Two slips in a plan's strings that would reach a tool unseen: a path's backslashes, and a forgotten `f`."""

import ast
import re

PLACEHOLDER = re.compile(
    r"""(?<![{$])\{(?:
        (\w+) (?: [.\[][^{}\n]* )?  # a name, or a part of one
        | (?<![A-Za-z_^}]\{) (  # or, unless it looks like LaTeX:
            \w+ (?: :[,.]\w*\.?\w*%? | \ [-+*/]\ [^{}\n]* )  # a name with a format, or in a sum
            | (?: len|sum|min|max|round|abs|int|float|str|sorted | (?:'[^'{}]*'|"[^"{}]*")\.join ) \( [^{}\n]*
        )
    )\}""",
    re.VERBOSE,
)
"""Such as `{name}`, `{name[0]}` or `{len(name)}`, but neither `{{name}}` nor `${name}`."""
_IN_PATH = re.compile(
    r"""(
        (?: (?<![\w\\])[A-Za-z]: | ^"?\.\.?(?=\\+\w+[.\\]\w) )  # a drive, or a dot before a file or a folder
        (?: \\\\[\w.-]+ )*+
    )
    \\(t|r(?!\\n)|n(?=[a-z]))
    | (?<!\\)\\(r)(?=[a-z])  # or anywhere, a carriage return that begins a word""",
    re.VERBOSE,
)
"""A backslash that would be read as an escape, in a path such as `C:\\temp`."""
_PATH_PARAMETER = re.compile(r"(?:path|dir|directory|folder|(?:file|dir|folder)_?name|cwd)$", re.I)
_LOST_BACKSLASH = re.compile(r"[\t\n\r]\w")
_NAME = re.compile(r"""(?<![\w.:'"])[^\W\d]\w*+(?!\()""")
_CODES = {"t": r"\u0009", "n": r"\u000a", "r": r"\u000d"}

# Python's other escapes, such as `\b` and `\1`, are meant as a pattern, a path or a formula far more often.
_ESCAPE = re.compile(r"""\\(?:([\\nrt])|['"\r\n]|x[\da-fA-F]{2}|u[\da-fA-F]{4}|U[\da-fA-F]{8})?""")


def names_in_braces(text: str) -> list[str]:
    """Those that an f-string would fill in."""
    fields = PLACEHOLDER.findall(text)
    return [each for name, code in fields for each in ([name] if name else _NAME.findall(code))]


def is_ambiguous(source: str) -> bool:
    """Whether the inside of a string that is not raw seems to use backslashes both as text and as escapes."""
    escapes = list(_ESCAPE.finditer(source))
    is_mixed = any(each[0] == "\\" for each in escapes) and any(each[1] for each in escapes)
    return is_mixed or bool(_IN_PATH.search(source))


def is_damaged_path(parameter: str, argument: ast.expr) -> bool:
    """By itself `docs\\team\\notes` cannot be told from text with a tab and a line break, but its parameter tells."""
    parts = argument.values if isinstance(argument, ast.JoinedStr) else [argument]
    texts = [part.value for part in parts if isinstance(part, ast.Constant) and isinstance(part.value, str)]
    return bool(_PATH_PARAMETER.search(parameter)) and any(map(_LOST_BACKSLASH.search, texts))


def with_no_path(source: str) -> str:
    """Each escape that looks like part of a path is written as a character code."""
    return _IN_PATH.sub(lambda path: (path[1] or "") + _CODES[path[2] or path[3]], source)


def with_backslashes_kept(source: str) -> str:
    """Each backslash that begins no escape is doubled."""
    return _ESCAPE.sub(lambda escape: r"\\" if escape[0] == "\\" else escape[0], source)
