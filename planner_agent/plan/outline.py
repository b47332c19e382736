"""The parts of a text that a person wrote: a `def` line, a docstring and statements. Nothing is skipped in silence."""

import ast
import inspect
import re
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import lru_cache

from pydantic import ValidationError

from planner_agent.errors import PlanError
from planner_agent.plan.annotations import TYPES
from planner_agent.plan.calls import callee
from planner_agent.plan.code import PROVIDED
from planner_agent.plan.dag import Source
from planner_agent.plan.parameters import Parameter
from planner_agent.plan.scanner import Scanner
from planner_agent.plan.syntax import TOO_DEEP, parse_scanned, unparse
from planner_agent.plan.values import CONSTRUCTORS, value_of
from planner_agent.plan.wire import MAX_STATEMENT_CHARS, read_id

MAX_TEXT_CHARS = 5_000_000
NO_NAME = "_"
_NAMED = re.compile(r"""("(?:[^"\\]|\\.)++"|\w[\w-]*+(?<!-))\s*+=(?!=)""")
_DEF = re.compile(r"(?:async\s+)?def\s")
_GOES_ON = re.compile(r"\.|(?:else|elif|except|finally)\b")
_IMPORTABLE = {*PROVIDED, *TYPES, *CONSTRUCTORS, "Field"}


@dataclass
class Statement:
    line: int
    node: ast.stmt

    def line_of(self, part: ast.AST) -> int:
        return self.line + max(getattr(part, "lineno", 0) - self.node.lineno, 0)

    def line_of_tool_in(self, fault: str) -> int:
        """In a block, the line of the call that a fault is about."""
        for node in ast.walk(self.node):
            if (name := callee(node)) and (f"tool {name!r}" in fault or fault.startswith(f"{name} takes")):
                return self.line_of(node)
        return self.line


@dataclass
class Outline:
    statements: list[Statement] = field(default_factory=list)
    name: str = ""
    goal: str = ""
    parameters: dict[str, Parameter] | None = None
    """None without a `def` line."""
    line: int = 1
    """Of the `def`."""


@contextmanager
def reported_at(source: Source, line: int, statement: Statement | None = None) -> Iterator[None]:
    """Whatever is wrong with the text becomes a `PlanError` that names the line."""
    try:
        yield
    except SyntaxError as error:
        why, line = error.msg.partition(" (detected")[0], line + (error.lineno or 1) - 1
        if why == "invalid syntax":
            why += ". A comment begins with #"
    except ValidationError as error:
        first = error.errors()[0]
        why = f"{first['loc'][0]}: {first['msg']}"
    except RecursionError:
        why = TOO_DEEP
    except (ValueError, TypeError, PlanError) as error:
        why = str(error)
        line = statement.line_of_tool_in(why) if statement else line
    else:
        return
    shown = "".join(_split(source.text)[line - 1 : line]).strip()
    raise PlanError(f"{source.place(line)}Cannot read `{shown[:200]}`: {why[:500]}{'' if why[-1] in '.?' else '.'}")


@lru_cache(1)  # every line of a long text may have a fault
def _split(text: str) -> list[str]:
    return text.split("\n")


def outline_of(source: Source) -> Outline:
    if len(source.text) > MAX_TEXT_CHARS:
        raise PlanError(f"A plan's text has at most {MAX_TEXT_CHARS:,} characters. Pass large data in `inputs`.")
    outline, lines = Outline(), _Lines(source.text)
    indent: int | None = None  # of the statements
    while lines.skip_blanks():
        number, line = lines.number, lines.peek()
        with reported_at(source, number):
            if _DEF.match(line.lstrip()) and not outline.statements and outline.parameters is None:
                _read_def(lines.take(is_header=True), outline)
                outline.line, outer = number, _indent(line)
                indent = max(_indent(lines.peek()) if lines.skip_blanks() else 0, outer + 1)
                continue
            if line.lstrip().startswith("@"):
                raise ValueError("a plan's text has no decorator; save what `plan.to_text()` gives")
            if _DEF.match(line) and outline.parameters is None:
                raise ValueError("a plan has no `def` but its own, with only imports and comments above; use a lambda")
            if indent and outline.parameters is not None and not _indent(line):
                raise ValueError("it stands outside the plan's `def`")
            indent = _indent(line) if indent is None else indent
            if _indent(line) != indent:
                raise ValueError("it is not indented like the plan's other lines")
            nodes = [node for node in lines.take() if not _is_known_import(node)]
        outline.statements += [Statement(number + node.lineno - 1, node) for node in nodes]
    match outline.statements:
        case [Statement(line=number, node=ast.Expr(value=ast.Constant(value=str()) | ast.JoinedStr() as text)), *rest]:
            with reported_at(source, number):
                outline.goal, outline.statements = _goal_in(text), rest
    if outline.statements and unparse(outline.statements[-1].node) in ("end", "report", "pass"):
        outline.statements.pop()
    return outline


class _Lines:
    def __init__(self, text: str) -> None:
        self._lines, self.number = [f"{line}\n" for line in text.split("\n")], 1

    def peek(self) -> str:
        return self._lines[self.number - 1]

    def skip_blanks(self) -> bool:
        """Whether any line is left."""
        while self.number <= len(self._lines) and self.peek().lstrip()[:1] in ("", "#"):
            self.number += 1
        return self.number <= len(self._lines)

    def take(self, is_header: bool = False) -> list[ast.stmt]:
        """The next statement, with the lines of its block. Of a header, only its own lines."""
        first, scanner = self.number, Scanner(is_strict=True)
        indent, named = _indent(self.peek()), _NAMED.match(self.peek().lstrip())
        scanner.add(f"_ = {self.peek().lstrip()[named.end() :]}" if named else self.peek().lstrip())
        size, self.number = len(self.peek()), first + 1
        while self.number <= len(self._lines):
            if not scanner.unclosed:
                after = self.number
                if is_header or not (self.skip_blanks() and self._goes_on(indent)):
                    break
                for _ in range(after, self.number if not self.peek().lstrip().startswith(".") else after):
                    scanner.add("\n")  # so that the lines keep their numbers
            line = self.peek()
            scanner.add(line if scanner.unclosed else line[min(indent, _indent(line)) :])
            size, self.number = size + len(line), self.number + 1
        if scanner.fault or scanner.unclosed:
            raise ValueError(scanner.fault or f"a {scanner.unclosed} is never closed")
        if size > MAX_STATEMENT_CHARS:
            raise ValueError(f"it is longer than {MAX_STATEMENT_CHARS:,} characters; pass large data in `inputs`")
        if is_header:
            if not scanner.source.rstrip().endswith(":"):
                raise ValueError("a `def` line ends with `:`, and the plan begins on the next line")
            scanner.add(" pass\n")
        nodes = parse_scanned(scanner)
        if named and isinstance(nodes[0], ast.Assign):
            nodes[0].targets[0] = ast.Name(read_id(named[1]), ast.Store())
        return nodes

    def _goes_on(self, indent: int) -> bool:
        line = self.peek()
        return _indent(line) > indent or (_indent(line) == indent and bool(_GOES_ON.match(line.lstrip())))


def _indent(line: str) -> int:
    return len(line) - len(line.lstrip())


def _is_known_import(node: ast.stmt) -> bool:
    """So that a plan's file can be valid Python."""
    is_import = isinstance(node, ast.Import | ast.ImportFrom)
    return is_import and all(alias.name in _IMPORTABLE and not alias.asname for alias in getattr(node, "names", ()))


def _read_def(nodes: list[ast.stmt], outline: Outline) -> None:
    (function,) = nodes
    assert isinstance(function, ast.FunctionDef | ast.AsyncFunctionDef)
    args = function.args
    if args.vararg or args.kwarg:
        raise ValueError("a plan has no *args or **kwargs; name each parameter")
    positional = [*args.posonlyargs, *args.args]
    defaults = [*[None] * (len(positional) - len(args.defaults)), *args.defaults, *args.kw_defaults]
    outline.name, outline.parameters = "" if function.name == NO_NAME else function.name, {}
    for arg, default in zip([*positional, *args.kwonlyargs], defaults, strict=True):
        if arg.arg in outline.parameters:
            raise ValueError(f"it has the parameter {arg.arg} twice")
        given = {} if default is None else {"default": value_of(default)}
        outline.parameters[arg.arg] = Parameter(unparse(arg.annotation) if arg.annotation else "Any", **given)


def _goal_in(text: ast.expr) -> str:
    """A string of several lines is a docstring, and loses its indentation. Any other is taken as it is."""
    if isinstance(text, ast.JoinedStr):
        raise ValueError("a goal is a plain string, in which {name} stands for a parameter; leave out the `f`")
    goal: str = value_of(text)
    return goal if text.lineno == text.end_lineno else inspect.cleandoc(goal).strip()
