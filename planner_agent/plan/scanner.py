"""Follows the brackets and quotes of source text, line by line, and makes it fit for Python 3.11's parser.

That parser refuses a backslash or the string's own quotes inside an f-string's braces, which later versions allow
and models write. So the code in each pair of braces is taken out, and a name stands in its place.
"""

import re
from dataclasses import dataclass, field

from planner_agent.plan.literals import is_ambiguous, names_in_braces, with_backslashes_kept

FIELD = re.compile(r"_field_(\d+)_")
"""The name that stands for `Scanner.fields[n]`."""

_IN_CODE = re.compile(r"""\"{3}|'{3}|["'()\[\]{}#`:]|!(?!=)""")
_IN_STRING = re.compile(r"""\\[\\'"]|\"{3}|'{3}|["']|\{\{|\{""")
_PREFIX = re.compile(r"(?<!\w)[rRfFbB]{1,2}$")
_SUFFIX = re.compile(r"\.\w++\(")
_SPACES = str.maketrans("\xa0\u3000", "  ")  # as a web page, and a Korean or Japanese keyboard, give them
_TWO_READINGS = r"a string's backslashes can be read in two ways; write each one that is text twice, as \\"
_HALF_FORMATTED = (
    "one of its strings lacks the `f` that its neighbour has; give it one, and double any braces that are text"
)


@dataclass
class _Code:
    pieces: list[str] = field(default_factory=list)
    depth: int = 0
    start: int = 0
    """Of a field: where its code begins in the text."""


@dataclass
class _String:
    quote: str
    is_raw: bool
    is_formatted: bool
    kinds: set[str]
    """Whether it has fields or only seems to. It shares this with its neighbours, which Python joins to it."""
    texts: list[str] = field(default_factory=list)
    """What stands between its fields, on this line."""


class Scanner:
    def __init__(self, is_strict: bool = False) -> None:
        """Unless it `is_strict`, it drops the Markdown and the punctuation that a model puts after a statement."""
        self._is_strict = is_strict
        self.fields: list[str] = []
        self.spans: list[slice] = []
        """Where the code of each field is in `text`."""
        self.fault = ""
        self._lines: list[str] = []
        self._offset = 0  # of the present line in the text
        self._code = [_Code()]  # the statement's own, then that of each open field
        self._strings: list[_String] = []
        self._continues = False
        self._kinds: set[str] = set()  # those of the last string, if nothing but space has come since

    @property
    def text(self) -> str:
        """The text so far, as it was written."""
        return "".join(self._lines)

    @property
    def source(self) -> str:
        """The text so far, less its comments."""
        return "".join(self._code[0].pieces)

    @property
    def unclosed(self) -> str:
        """What is still open, if anything is."""
        if self._strings:
            return "quote"
        return "bracket" if self._code[0].depth > 0 or self._continues else ""

    def add(self, line: str) -> None:
        own = self._code[0].pieces
        if not self.unclosed and line.lstrip().startswith(".") and own:  # a suffix on a line of its own
            own.pop()
        first, at = len(own), 0
        while at < len(line):
            in_string = len(self._strings) == len(self._code)
            at = self._read_string(line, at) if in_string else self._read_code(line, at)
        for string in self._strings:
            self._check_backslashes(string)
        self._lines.append(line)
        self._offset += len(line)
        if any(len(string.quote) == 1 for string in self._strings):
            self.fault = self.fault or "a quote is never closed. Put text in double quotes, on one line"
            self._code, self._strings = [_Code(own)], []
        if not self._strings:
            self._end_line(first)

    def _end_line(self, first: int) -> None:
        code = self._code[0]
        text = "".join(code.pieces[first:]).rstrip()
        self._continues = text.endswith("\\")
        text = text.rstrip(" \t\\" if code.depth or self._continues or self._is_strict else " \t,;*")
        code.pieces[first:] = [text, " " if self._continues else "\n"]
        if code.depth < 0:
            self.fault = self.fault or "it closes a bracket that is not open"

    def _read_code(self, line: str, start: int) -> int:
        code, token = self._code[-1], _IN_CODE.search(line, start)
        between = line[start : token.start() if token else None]
        if _PREFIX.sub("", between).strip(" \t\r\n\\") or (token and token[0][0] not in "\"'#"):
            self._kinds = set()
        if token is None:
            code.pieces.append(between.translate(_SPACES))
            return len(line)
        mark, at = token[0], token.start()
        code.pieces.append(between.translate(_SPACES))
        is_field = len(self._code) > 1
        if is_field and not code.depth and mark in "}:!":
            self._code.pop()
            self._code[-1].pieces.append(f"_field_{len(self.fields)}_{mark}")
            self.fields.append("".join(code.pieces))
            self.spans.append(slice(code.start, self._offset + at))
            return token.end()
        ends_inline_code = mark == "`" and not code.depth and not _SUFFIX.search(line, at, at + 200)
        if not is_field and (mark == "#" or (ends_inline_code and not self._is_strict)):
            return len(line)
        code.pieces.append(mark)
        if mark[0] in "\"'":
            prefix = _PREFIX.search(line[max(at - 3, 0) : at])
            letters = prefix[0].lower() if prefix else ""
            self._strings.append(_String(mark, "r" in letters or "b" in letters, "f" in letters, self._kinds))
            self._kinds = set()
        elif mark in "([{":
            code.depth += 1
        elif mark in ")]}":
            code.depth -= 1
        return token.end()

    def _read_string(self, line: str, start: int) -> int:
        string, pieces = self._strings[-1], self._code[-1].pieces
        for token in _IN_STRING.finditer(line, start):
            if token[0].startswith(string.quote):
                pieces += [self._inside(string, line[start : token.start()]), string.quote]
                self._end_string()
                return token.start() + len(string.quote)
            if token[0] == "{" and string.is_formatted:
                pieces += [self._inside(string, line[start : token.start()]), "{"]
                self._code.append(_Code(start=self._offset + token.end()))
                return token.end()
        pieces.append(self._inside(string, line[start:]))
        return len(line)

    def _end_string(self) -> None:
        string = self._strings.pop()
        self._check_backslashes(string)
        self._kinds = string.kinds | {"has fields"} if string.is_formatted else string.kinds
        if self._kinds == {"has fields", "seems to"}:
            self.fault = _HALF_FORMATTED

    def _inside(self, string: _String, text: str) -> str:
        string.texts.append(text)
        if not (string.is_raw or string.is_formatted) and any(map(str.isidentifier, names_in_braces(text))):
            string.kinds.add("seems to")
        if string.is_raw or "\\" not in text:
            return text
        return with_backslashes_kept(text)

    def _check_backslashes(self, string: _String) -> None:
        if not string.is_raw and is_ambiguous("{}".join(string.texts)):
            self.fault = _TWO_READINGS
        string.texts.clear()
