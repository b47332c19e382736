"""From a Python function to the text of a plan. The function is read, and never called."""

import ast
import inspect
from collections.abc import Callable
from contextlib import suppress
from dataclasses import is_dataclass
from enum import Enum
from tokenize import TokenError
from types import FunctionType
from typing import Any

from pydantic import BaseModel

from planner_agent.errors import PlanError
from planner_agent.plan.dag import Source
from planner_agent.plan.keys import refuse_keys
from planner_agent.plan.outside import Outside
from planner_agent.plan.parameters import Parameter
from planner_agent.plan.printing import def_line, docstring
from planner_agent.plan.syntax import parse, unparse

_INDENT = "    "


def source_of_function(function: Callable[..., Any]) -> Source:
    if isinstance(function, FunctionType) and hasattr(function, "__wrapped__"):
        raise PlanError(f"{function.__name__} has another decorator, whose code a plan would never run. Remove it.")
    if not isinstance(function, FunctionType) or function.__name__ == "<lambda>":
        raise PlanError(f"Plan.from_function takes a function that was written with `def`, not {function!r}.")
    file = function.__code__.co_filename
    node, lines = _definition(function)
    outside = Outside(function, node)
    goal = inspect.cleandoc(ast.get_docstring(node) or "").strip()
    try:
        written = [(def_line(function.__name__, _parameters(function, node, outside)), node.lineno)]
    except (ValueError, PlanError) as error:
        raise PlanError(f"{file}, line {node.lineno}: {str(error).rstrip('.')}.") from None
    written += [(_INDENT + line, node.lineno) for each in docstring(goal) for line in each.split("\n")]

    has_docstring = ast.get_docstring(node) is not None
    end = (node.body[0].end_lineno or 0) if has_docstring else node.lineno
    for statement in node.body[has_docstring:]:
        between = [(lines[n].strip(), n) for n in range(end + 1, statement.lineno)]
        written += [(_INDENT + line, n) for line, n in between if line[:1] in ("", "#")]
        end = statement.end_lineno or statement.lineno
        try:
            text = _text_of(
                outside.resolved(statement), statement, [lines[n] for n in range(statement.lineno, end + 1)]
            )
        except ValueError as error:
            raise PlanError(f"{file}, line {outside.line}: {error}.") from None
        written += [(line, min(statement.lineno + n, end)) for n, line in enumerate(text.split("\n"))]
    text = "".join(f"{line if line.strip() else ''}\n" for line, _ in written)
    return Source(text=text, file=file, lines=tuple(number for _, number in written))


def _definition(function: FunctionType) -> tuple[ast.FunctionDef | ast.AsyncFunctionDef, dict[int, str]]:
    """Its syntax tree, and its lines by their numbers. `inspect` finds those of IPython's cells, too."""
    code = function.__code__
    with suppress(OSError, SyntaxError, TokenError):
        lines, first = inspect.getsourcelines(code)
        opening = ["if 1:\n"] if lines[0][0].isspace() else []
        for node in ast.walk(ast.increment_lineno(ast.parse("".join(opening + lines)), first - 1 - len(opening))):
            if isinstance(node, ast.FunctionDef | ast.AsyncFunctionDef) and node.name == code.co_name:
                return node, dict(enumerate(lines, first))
    raise PlanError(
        f"Cannot find the source of {function.__name__} in {code.co_filename}. Define it in a file or a notebook "
        "cell, or give its text to Plan.parse."
    )


def _text_of(resolved: ast.stmt, original: ast.stmt, lines: list[str]) -> str:
    """As it was written, comments and all, if the plan's reader takes that as Python does."""
    indent, meant = original.col_offset, unparse(resolved)
    own = [line[min(indent, len(line) - len(line.lstrip(" \t"))) :].rstrip("\r\n") for line in lines]
    with suppress(SyntaxError, ValueError):
        again = [_INDENT + line if n else line for n, line in enumerate(own)]
        (block,) = parse(f"if 1:\n{_INDENT}" + "\n".join(again), is_strict=True)
        if isinstance(block, ast.If) and list(map(unparse, block.body)) == [meant]:
            return "\n".join(_INDENT + line for line in own)
    return "\n".join(_INDENT + line for line in meant.split("\n"))


def _parameters(
    function: FunctionType, node: ast.FunctionDef | ast.AsyncFunctionDef, outside: Outside
) -> dict[str, Parameter]:
    args, parameters = node.args, {}
    if args.vararg or args.kwarg:
        raise ValueError("A plan has no *args or **kwargs; name each parameter")
    defaults = {name: each.default for name, each in inspect.signature(function).parameters.items()}
    for arg in (*args.posonlyargs, *args.args, *args.kwonlyargs):
        default = defaults[arg.arg]
        given = {} if default is inspect.Parameter.empty else {"default": default}
        refuse_keys(arg.arg, given.get("default"))
        parameters[arg.arg] = Parameter(
            outside.annotation(arg.annotation) if arg.annotation else _type_of(default), **given
        )
    return parameters


def _type_of(default: Any) -> Any:
    """Text has only the plain form of such a default, from which its class makes it again."""
    is_of_a_class = isinstance(default, Enum | BaseModel) or is_dataclass(type(default))
    return type(default) if is_of_a_class else "Any"
