"""The text in which models write plans and patches, read as it streams.

ids = list_orders()
orders = [get_order(id=i) for i in ids]
late = [o for o in orders if o["days_late"] > 3]
answer = f"{len(late)} orders are late."

This module finds the statements among fences, bullets and prose; `statements` says what each means.
"""

import ast
import json
import re
import unicodedata
from collections.abc import Collection
from dataclasses import dataclass, field

from pydantic import ValidationError

from planner_agent.errors import PlanError
from planner_agent.plan.calls import Signature, Vocabulary, callee, names_in_call, with_arguments_named
from planner_agent.plan.dag import Patch, Plan
from planner_agent.plan.expressions import forgotten_f
from planner_agent.plan.names import Before, Names
from planner_agent.plan.patching import completed, recalled
from planner_agent.plan.scanner import Scanner
from planner_agent.plan.statements import Translator
from planner_agent.plan.subtask import Subtask
from planner_agent.plan.syntax import LINES, TOO_DEEP, identifier, parse_scanned

__all__ = ["ANSWER", "RESERVED", "Reader", "Signature", "identifier"]

ANSWER = "answer:"
RESERVED = frozenset({"task", "drop", "remember", "ref", "text", "end"})
MAX_STATEMENT_CHARS = 200_000
_MOST_PROBLEMS = 10
_LAST_LINES = ("end", "end of plan", "report")
_HEAD_CHARS = 20

_ANSWER = re.compile(r"\s*(?:answer:|\*\*answer(?::\*\*|\*\*:))", re.I)
_STRING = r"""[\s(]*+[fr]{0,2}["']"""
_TEMPLATE = re.compile(rf"answer\s*+={_STRING}")
_THINK = re.compile(r"\s*<(think|thinking)>")
_MARKS = r"(?:`|\*(?!\w++,[^*=]*+=(?!.*\*\s*+$))\**+)*+"  # of code or bold, unlike the star in `*rest, last = rows`
_BULLET = re.compile(rf"(?:[-*+•>]\s++)?(?:\**+(?:step\s*+)?\d++[.):]\**+\s++)?{_MARKS}", re.I)
_NAMED = re.compile(r"""("(?:[^"\\]|\\.)++"|[\w-]++)[*`]*+\s*+=(?!=)[\s`]*+""")
_BLOCK = re.compile(r"(?:(?:if|for|while|with|def)\b.*[:(\[\\]|try\s*+:)")
_BLOCK_GOES_ON = re.compile(r"(?:else|elif|except|finally)\b")
_OTHER_CODE = re.compile(
    r"""[\w.]++\( | \[.*\( | \[\s*+$ | (?:assert|import|await)\s | del\s++\w++\[ | from\s++[\w.]++\s++import\s
    | \w++(?:\.\w++)*+\[.*\](?:\.\w++)++\(
    | (?=[(\[]|\*?\w++,)[\w\s,*()\[\]]++=(?!=)
    | \w++(?:\.\w++)*+(?:\[.*\](?:\.\w++)*+)?\s*+(?:[-+*/|&%]|//|:[\w\s\[\],|]++)?=(?!=)""",
    re.X,
)
_CALL = re.compile(r"(?:^|[=:>])[\s`*]*+[\w.]++\(")
_BRANCH_IN_WORDS = re.compile(r"(?:If|Else|else|elif|Otherwise|case)\b.*:")
_HEADING = re.compile(r".*:\**|\*\*.*\*\*|\W*|</?\w+>")
_PROSE = re.compile(r"(?!(?:if|for|while|from|import|assert|answer)\b)\w++[,.!]?\s++[^\W_]\w*+[\s.!]")
_TARGET = "_target_"  # for the parser, in place of an id, which need not be an identifier


@dataclass
class _Statement:
    shown: str
    id: str | None = None
    indent: int | None = None
    """Of a block's first line."""
    scanner: Scanner = field(default_factory=Scanner)
    size: int = 0

    def add(self, line: str) -> None:
        self.size += len(line)
        if self.indent and not self.scanner.unclosed:
            line = line[min(self.indent, _indent(line)) :]
        self.scanner.add(line)

    def takes(self, line: str) -> bool:
        """Whether a line that is not blank goes on with it."""
        text = line.lstrip()
        if self.scanner.unclosed or text.startswith("."):
            return True
        return self.indent is not None and (_indent(line) > self.indent or bool(_BLOCK_GOES_ON.match(text)))


def _indent(line: str) -> int:
    return len(line) - len(line.lstrip())


class Reader:
    """Takes a reply piece by piece. It gives a statement's subtasks once the next has begun, and not a suffix."""

    def __init__(self, vocabulary: Vocabulary, inputs: Collection[str] = (), before: Before | None = None) -> None:
        self.subtasks: list[Subtask] = []
        self.drop: list[str] = []
        self.redo: list[str] = []
        self.keep: list[str] = []
        self.remember: list[str] = []
        self.answer: str | None = None
        """What follows `answer:`."""
        self.template: str | None = None
        self.problems: list[str] = []
        self.ended = False
        self.wants_report = False
        """Whether it ended with `report`: its writer need not see the results."""
        self.has_calls = False
        """Whether any statement so far calls a known tool or a worker."""
        self.at_template = False
        """Whether the template has begun, so that no subtask can follow."""
        self._vocabulary, self._names = vocabulary, Names(inputs, before or Before())
        self._translator = Translator(vocabulary, self._names)
        self._pieces: list[str] = []
        self._head = ""  # the first few characters of the line so far, from the first that is not a space
        self._statement: _Statement | None = None
        self._braced: list[tuple[str, set[str], str]] = []  # each name in braces, with its line and that line's ids
        self._end_of_thought = ""
        self._fences = 0
        self._after_fence = False
        self._has_statements = False
        self._begins_with_code: bool | None = None

    def feed(self, text: str) -> list[Subtask]:
        before, used = len(self.subtasks), 0
        for piece in LINES.finditer(text):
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
        if self._statement and (unclosed := self._statement.scanner.unclosed):
            self._refuse(self._statement.shown, f"a {unclosed} is never closed")
        elif not self._begun and not self.ended:
            self.problems.append("The reply holds no line of the form `id = tool(...)` or `id = task(...)`.")
        else:
            self._finish()
            self._refuse_forgotten_f()
            if self.subtasks and self.subtasks[-1].id == "answer" and not self.ended:  # as in `answer = ask(...)`
                self.ended = self.wants_report = True
            if not (self.ended or self.at_template or self._after_fence):  # a closing fence also shows it whole
                self.problems.append("The plan stops without its last line, `end`.")
        if self.problems:
            raise PlanError(*self.problems[:_MOST_PROBLEMS])

    @property
    def is_prose(self) -> bool:
        """Whether the reply has begun with words that no plan begins with."""
        if self._begins_with_code is None:
            return not self._end_of_thought and self.answer is None and bool(_PROSE.match(self._head))
        return not self._begins_with_code

    @property
    def changes_the_plan(self) -> bool:
        """Whether it does more than add subtasks."""
        return bool(self.drop or self.redo or self.keep)

    @property
    def unclear_names(self) -> list[str]:
        """Those of earlier turns that are used above their own line. In Python they would mean the earlier value."""
        names, unclear = self._names, list[str]()
        below = {subtask.id for subtask in self.subtasks} & names.before.earlier_turns.keys() - names.planned.keys()
        for subtask in self.subtasks if below else ():
            below.discard(subtask.id)
            unclear += below.intersection(subtask.needs)
        return sorted(set(unclear))

    def plan(self, goal: str) -> Plan:
        subtasks = [*recalled(self.subtasks, self.template, self._names), *self.subtasks]
        return Plan(goal=goal, subtasks=subtasks, answer=self.template)

    @property
    def patch(self) -> Patch:
        add = [*recalled(self.subtasks, self.template, self._names), *self.subtasks]
        patch = Patch(add=add, drop=self.drop, redo=self.redo, keep=self.keep, answer=self.template)
        return completed(patch, self._names, self._translator.acting)

    @property
    def _begun(self) -> bool:
        return bool(self._has_statements or self.drop or self.redo or self.keep or self.problems or self._statement)

    @property
    def _may_answer(self) -> bool:
        return not (self._has_statements or self.problems or self._statement or self.ended or self._end_of_thought)

    def _take(self, piece: str) -> None:
        self._pieces.append(piece)
        if len(self._head) < _HEAD_CHARS:
            self._head = (self._head + piece).lstrip().lstrip("\ufeff")[:_HEAD_CHARS]
            if self._head and self._head[0] != "#":
                self._begin_line("".join(self._pieces))
        if piece[-1] == "\n" or (self._may_answer and _ANSWER.match(self._head)):
            line, self._pieces, self._head = "".join(self._pieces).lstrip("\ufeff"), [], ""
            self._read(line)

    def _begin_line(self, start: str) -> None:
        """The start of a line may be enough to show that the statement before it is whole."""
        if statement := self._statement:
            may_be_else = statement.indent is not None and self._head.isalpha() and self._head[0] in "ef"
            if may_be_else or statement.takes(start):
                return
            self._finish()
        if _TEMPLATE.match(self._head) and not (self.at_template or self.ended or self._end_of_thought):
            self.at_template = True
            self._refuse_forgotten_f()

    def _read(self, line: str) -> None:
        statement = self._statement
        is_blank = line.lstrip()[:1] in ("", "#")
        if statement and (statement.scanner.unclosed or (not is_blank and statement.takes(line))):
            self._note_calls(line)
            return statement.add(line)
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
            self._read_text(line, _BULLET.sub("", line.lstrip(), count=1))
        return None

    def _read_text(self, line: str, bare: str) -> None:
        shown, named = line.strip(), _NAMED.match(bare)
        id = named and read_id(named[1])
        is_code = bool(named or _BLOCK.match(bare) or _OTHER_CODE.match(bare))
        if self._begins_with_code is None:
            self._begins_with_code = is_code
        if is_code:
            self._note_calls(line)
        if self.ended:  # what follows only explains the plan, unless it is a new step
            is_new = id not in self._names.written if id else shown.partition("(")[0] in self._vocabulary.tools
            if is_new and _CALL.search(bare):
                self._refuse(shown, "it comes after `end`")
        elif bare.partition("#")[0].strip(" \t\r\n*`_.;()<>[]/").lower() in _LAST_LINES:
            self.ended, self.wants_report = True, "report" in bare.partition("#")[0].lower()
        elif self.template is not None and not self._is_aside(shown):
            self._refuse(shown, "it comes after `answer =`, which must be the last line")
        elif named:
            self._statement = _Statement(shown, id)
            self._statement.add(f"{_TARGET} = {bare[named.end() :]}")
        elif (is_block := _BLOCK.match(bare)) or _OTHER_CODE.match(bare):
            self._statement = _Statement(shown, indent=len(line) - len(bare) if is_block else None)
            self._statement.add(bare)
        elif _BRANCH_IN_WORDS.fullmatch(bare.rstrip(" \t\r\n*")):
            self._refuse(shown, "write a condition as Python's `if`")
        elif _CALL.search(bare) or (self._begun and not self._is_aside(shown)):
            self._refuse(shown, "write each subtask on one line that begins with `id = `")

    def _note_calls(self, line: str) -> None:
        if not self.has_calls:
            called = re.findall(r"(?<!\w)(\w++)\(", line)
            self.has_calls = any(name in ("task", "ask", "check") or name in self._vocabulary.tools for name in called)

    def _is_aside(self, line: str) -> bool:
        """Other prose among the statements may be a step, which must not be lost."""
        is_code = _BLOCK.match(line) or _CALL.search(line)
        return not is_code and ((self._fences > 0 and self._fences % 2 == 0) or bool(_HEADING.fullmatch(line)))

    def _finish(self) -> None:
        statement, self._statement = self._statement, None
        if not statement:
            return
        try:
            if statement.size > MAX_STATEMENT_CHARS:
                raise ValueError(f"it is longer than {MAX_STATEMENT_CHARS:,} characters")
            if statement.scanner.fault:
                raise ValueError(statement.scanner.fault)
            first, *others = parse_scanned(statement.scanner)
            if statement.id is not None and isinstance(first, ast.Assign):
                first.targets[0] = ast.Name(statement.id, ast.Store())
            for each in (first, *others):
                self._translate(each, statement)
        except SyntaxError as error:
            self._refuse(statement.shown, f"{error.msg.partition(' (detected')[0]}. Put text in double quotes")
        except ValidationError as error:
            detail = error.errors()[0]
            self._refuse(statement.shown, f"{detail['loc'][0]}: {detail['msg']}")
        except RecursionError:
            self._refuse(statement.shown, TOO_DEEP)
        except (ValueError, TypeError, PlanError) as error:
            self._refuse(statement.shown, str(error))

    def _translate(self, node: ast.stmt, statement: _Statement) -> None:
        lists = {"drop": self.drop, "redo": self.redo, "keep": self.keep, "remember": self.remember}
        if self.template is not None:
            raise ValueError("it comes after `answer =`, which must be the last line")
        if isinstance(node, ast.Expr) and (word := callee(node.value)) in lists and word not in self._vocabulary.tools:
            assert word and isinstance(node.value, ast.Call)
            names = names_in_call(node.value)
            lists[word] += names if word == "remember" else map(self._names.planned_id, names)
            return
        self._has_statements = True
        if statement.id == "answer" and re.match(f"{_TARGET} ={_STRING}", statement.scanner.source):
            assert isinstance(node, ast.Assign)
            self.template, self.at_template, subtasks = self._translator.template(node.value), True, []
        else:
            subtasks = self._translator.subtasks(with_arguments_named(node, self._vocabulary))
        self.subtasks += subtasks
        ids = {subtask.id for subtask in subtasks}
        self._braced += [(statement.shown, ids, name) for name in self._translator.braced]

    def _refuse_forgotten_f(self) -> None:
        """Only now are all ids known. No effect has begun, since that waits for the whole plan."""
        braced, self._braced = self._braced, []
        for line, own, name in braced:
            if name in self._names and name not in own:
                self._refuse(line, forgotten_f(name))

    def _refuse(self, line: str, why: str) -> None:
        stop = "" if why[-1] in ".?" else "."
        self.problems.append(f"Cannot read `{line[:200]}`: {why[:500]}{stop}")


def read_id(written: str) -> str:
    if written[0] != '"':
        return unicodedata.normalize("NFKC", written)  # as Python's parser does to the names that refer to it
    try:
        return str(json.loads(written))
    except ValueError:
        return written[1:-1]
