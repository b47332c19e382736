"""The short form in which models write plans and patches, read as it streams.

weather = forecast(city="Seoul").assumes("It stays dry")
parks = find_places(kind="park").after(weather)
hours = search(query=f"{item} opening hours").each(parks).then("Give the hours")
pick = task("Pick the best park", parks, hours).partial().answer()
end

This module finds the statements among fences, bullets and prose; `statements` says what each means.
"""

import json
import re
import unicodedata
from collections.abc import Collection, Mapping
from dataclasses import dataclass, field

from pydantic import ValidationError

from planner_agent.errors import PlanError
from planner_agent.plan.dag import Patch
from planner_agent.plan.literals import is_ambiguous, with_backslashes_kept
from planner_agent.plan.refs import ITEM
from planner_agent.plan.schemas import Schema
from planner_agent.plan.statements import Signature, identifier, names_in_braces, read_names, read_subtask
from planner_agent.plan.subtask import Subtask

__all__ = ["ANSWER", "RESERVED", "Reader", "Signature", "identifier"]

ANSWER = "answer:"
RESERVED = frozenset({"task", "drop", "remember", "ref", "text", "end"})
MAX_STATEMENT_CHARS = 200_000
_MOST_PROBLEMS = 10

_LINES = re.compile(r"[^\n]*\n|[^\n]+")
_ANSWER = re.compile(r"\s*(?:answer:|\*\*answer(?::\*\*|\*\*:))", re.I)
_THINK = re.compile(r"\s*<(think|thinking)>")
_BULLET = re.compile(r"(?:[-*+•>]\s++)?(?:\**+(?:step\s*+)?\d++[.):]\**+\s++)?[*`]*+", re.I)
_HEAD = re.compile(r"""("(?:[^"\\]|\\.)++"|[\w-]++)[*`]*+\s*+=(?!=)[\s`]*+|(?=(drop|redo|keep|remember)\()""")
_CALL = re.compile(r"(?:^|[=:>])[\s`*]*+[\w.]++\(")
_BRANCH = re.compile(r"(?:for|while|elif|[Ii]f|[Ee]lse|Otherwise)\b.*:")
_HEADING = re.compile(r".*:\**|\*\*.*\*\*|\W*|</?\w+>")
_TOKEN = re.compile(r"""\"{3}|'{3}|["'()\[\]{}#`]|//|\\[\\'"]?""")


@dataclass
class _Statement:
    """Gathers the lines of one statement, less their comments, and knows when brackets and quotes balance."""

    id: str | None
    shown: str
    lines: list[str] = field(default_factory=list)
    depth: int = 0
    quote: str = ""
    raw: bool = False
    fault: str = ""

    @property
    def open(self) -> bool:
        return self.depth > 0 or bool(self.quote)

    def add(self, line: str) -> None:
        kept, start, end = [], 0, len(line)
        for token in _TOKEN.finditer(line):
            mark, at = token[0], token.start()
            if self.quote:
                if mark.startswith(self.quote):
                    kept.append(self._inside_string(line[start:at]))
                    self.quote, start = "", at
            elif mark[0] in "\"'":
                self.quote, self.raw = mark, line[max(at - 2, 0) : at].lower().endswith(("r", "rf"))
                kept.append(line[start : token.end()])
                start = token.end()
            elif mark in "([{)]}":
                self.depth += 1 if mark in "([{" else -1
            elif mark == "#" or (not self.depth and mark in ("`", "//") and not _suffix_in(line, at)):
                end = at
                break
        code = "".join([*kept, self._inside_string(line[start:]) if self.quote else line[start:end]])
        if len(self.quote) == 1:  # never closed, which the parser will say
            self.quote, self.depth = "", 0
        if not self.quote:
            trailing = " \t\r\n" if self.depth else " \t\r\n\\,;*"
            code = code.rstrip(trailing) + "\n"
        self.lines.append(code)

    def _inside_string(self, source: str) -> str:
        if self.raw or "\\" not in source:
            return source
        if is_ambiguous(source):
            self.fault = r"a string's backslashes can be read in two ways; write each one that is text twice, as \\"
        return with_backslashes_kept(source)


def _suffix_in(line: str, start: int) -> bool:
    return bool(re.search(r"\.\w++\(", line[start : start + 200]))


@dataclass
class Reader:
    """Takes a reply piece by piece. It gives a subtask once the next line has begun, and not with a suffix."""

    tools: Mapping[str, Signature] = field(default_factory=dict)
    inputs: Collection[str] = ()
    types: Mapping[str, Schema] = field(default_factory=dict)
    """What `.returns(Name)` may name."""
    planned: Collection[str] = ()
    """The ids of the plan that a patch revises."""
    subtasks: list[Subtask] = field(default_factory=list)
    drop: list[str] = field(default_factory=list)
    redo: list[str] = field(default_factory=list)
    keep: list[str] = field(default_factory=list)
    remember: list[str] = field(default_factory=list)
    answer: str | None = None
    problems: list[str] = field(default_factory=list)
    ended: bool = False
    _pieces: list[str] = field(default_factory=list)
    _head: str = ""
    """The first few characters of the line so far, from the first that is not a space."""
    _statement: _Statement | None = None
    _ids: set[str] = field(default_factory=set)
    _braced: list[tuple[str, Subtask, str]] = field(default_factory=list)
    """Each name in braces in a plain string, with its line and its subtask."""
    _end_of_thought: str = ""
    _fences: int = 0
    _after_fence: bool = False

    def feed(self, text: str) -> list[Subtask]:
        before, used = len(self.subtasks), 0
        for piece in _LINES.finditer(text):
            if self.answer is not None or len(self.problems) >= _MOST_PROBLEMS:
                break
            self._take(piece[0])
            used = piece.end()
        if self.answer is not None:
            self.answer = (self.answer + text[used:]).lstrip()
        return self.subtasks[before:]

    def close(self) -> None:
        """Raise `PlanError` unless the reply was whole and every line could be read."""
        if self.answer is None:
            self.feed("\n")
        if self.answer is not None:
            if not self.answer.strip():
                raise PlanError(f"Nothing follows `{ANSWER}`.")
            return
        if self._statement and self._statement.open:
            self._refuse(self._statement.shown, f"a {'quote' if self._statement.quote else 'bracket'} is never closed")
        elif not self._begun and not self.ended:
            self.problems.append("The reply holds no line of the form `id = tool(...)` or `id = task(...)`.")
        else:
            self._finish()
            self._refuse_forgotten_f()
            if not (self.ended or self._after_fence):  # a fence that closes the reply also shows it to be whole
                self.problems.append("The plan stops without its last line, `end`.")
        if self.problems:
            raise PlanError(*self.problems[:_MOST_PROBLEMS])

    @property
    def patch(self) -> Patch:
        return Patch(add=self.subtasks, drop=self.drop, redo=self.redo, keep=self.keep)

    @property
    def _begun(self) -> bool:
        return bool(self.subtasks or self.drop or self.redo or self.keep or self.problems or self._statement)

    def _take(self, piece: str) -> None:
        self._pieces.append(piece)
        if len(self._head) < 20:
            self._head = (self._head + piece).lstrip().lstrip("\ufeff")[:20]
            if self._statement and not self._statement.open and self._head[:1] not in ("", ".", "#"):
                self._finish()
        if piece[-1] == "\n" or (self._may_answer and _ANSWER.match(self._head)):
            line, self._pieces, self._head = "".join(self._pieces).lstrip("\ufeff"), [], ""
            self._read(line)

    @property
    def _may_answer(self) -> bool:
        return not (self._begun or self.ended or self._end_of_thought)

    def _read(self, line: str) -> None:
        if self._statement and (self._statement.open or line.lstrip().startswith(".")):
            return self._statement.add(line)
        if not self._end_of_thought and (thought := _THINK.match(line)):
            self._end_of_thought = f"</{thought[1]}>"
        if self._end_of_thought:
            _, closed, line = line.partition(self._end_of_thought)
            self._end_of_thought = "" if closed else self._end_of_thought
        if self._may_answer and (answer := _ANSWER.match(line)):
            self.answer = line[answer.end() :]
        elif (text := line.strip()).startswith(("```", "~~~")) and "(" not in text:
            self._fences += 1
            self._after_fence = self._fences % 2 == 0
        elif text and not text.startswith(("#", "//")):
            self._after_fence = False
            self._read_text(text, _BULLET.sub("", line.lstrip(), count=1))
        return None

    def _read_text(self, line: str, bare: str) -> None:
        if head := _HEAD.match(bare):
            id = head[1] and _read_id(head[1])
            if not self.ended:
                self._statement = _Statement(id, line)
                self._statement.add(bare[head.end() :])
            elif id and id not in self._ids and _CALL.search(bare):  # else it only explains the plan
                self._refuse(line, "it comes after `end`")
        elif self.ended:
            return
        elif bare.partition("#")[0].strip(" \t\r\n*`_.;()<>[]/").lower() in ("end", "end of plan"):
            self.ended = True
        elif _BRANCH.fullmatch(bare.rstrip(" \t\r\n*")):
            self._refuse(line, "a plan has no conditions or loops; use .assumes(text) or .each(id)")
        elif _CALL.search(bare) or (self._begun and not self._is_aside(line)):
            self._refuse(line, "write each subtask on one line that begins with `id = `")

    def _is_aside(self, line: str) -> bool:
        """Other prose among the statements may be a step, which must not be lost."""
        return (self._fences > 0 and self._fences % 2 == 0) or bool(_HEADING.fullmatch(line))

    def _finish(self) -> None:
        statement, self._statement = self._statement, None
        if not statement:
            return
        code = "".join(statement.lines)
        try:
            if len(code) > MAX_STATEMENT_CHARS:
                raise ValueError(f"it is longer than {MAX_STATEMENT_CHARS:,} characters")
            if statement.fault:
                raise ValueError(statement.fault)
            if statement.depth:
                raise ValueError("it closes a bracket that is not open")
            if statement.id is not None:
                self._ids.add(statement.id)
                subtask = read_subtask(statement.id, code, self.tools, self.inputs, self.types)
                self.subtasks.append(subtask)
                self._braced += [(statement.shown, subtask, name) for name in names_in_braces(code)]
            else:
                lists = {"drop": self.drop, "redo": self.redo, "keep": self.keep}
                lists.get(code[:4], self.remember).extend(read_names(code))
        except SyntaxError as error:
            self._refuse(statement.shown, f"{error.msg.partition(' (detected')[0]}. Put text in double quotes")
        except ValidationError as error:
            first = error.errors()[0]
            self._refuse(statement.shown, f"{first['loc'][0]}: {first['msg']}")
        except (RecursionError, MemoryError):  # the parser's own stack runs out with the latter
            self._refuse(statement.shown, "it is nested too deeply")
        except (ValueError, TypeError, PlanError) as error:
            self._refuse(statement.shown, str(error))

    def _refuse_forgotten_f(self) -> None:
        """Only now are all ids known. No effect has begun, since that waits for the whole plan."""
        known = {*self._ids, *self.inputs, *self.planned}
        for line, subtask, name in self._braced:
            if (name in known and name != subtask.id) or (name == ITEM and subtask.for_each is not None):
                self._refuse(line, f'write f"{{{name}}}" to fill in {name}, or f"{{{{{name}}}}}" to keep the braces')

    def _refuse(self, line: str, why: str) -> None:
        stop = "" if why[-1] in ".?" else "."
        self.problems.append(f"Cannot read `{line[:200]}`: {why[:500]}{stop}")


def _read_id(written: str) -> str:
    if written[0] != '"':
        return unicodedata.normalize("NFKC", written)  # as Python's parser does to the names that refer to it
    try:
        return str(json.loads(written))
    except ValueError:
        return written[1:-1]
