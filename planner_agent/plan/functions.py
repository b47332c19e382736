"""From a Python function to the text of a plan. The function is read, and never called.

The text must stand alone, so each name from outside the function gives way to what it stands for: a constant to its
value, a tool to its own name.
"""

import ast
import builtins
import inspect
import linecache
from collections.abc import Callable
from contextlib import suppress
from types import FunctionType, ModuleType
from typing import Any

from pydantic import BaseModel, Field

from planner_agent.errors import PlanError
from planner_agent.plan.annotations import type_source
from planner_agent.plan.calls import SUFFIXES
from planner_agent.plan.code import MODULES, PROVIDED, assigned_by, variables_of
from planner_agent.plan.dag import Source
from planner_agent.plan.parameters import Parameter
from planner_agent.plan.printing import def_line, docstring
from planner_agent.plan.schemas import stored
from planner_agent.plan.syntax import identifier, is_name, parse, rewrite, unparse, with_children
from planner_agent.plan.values import CONSTRUCTORS, source_of
from planner_agent.plan.wire import RESERVED

_INDENT = "    "
_STANDARD = {*MODULES, "datetime", "uuid", "pathlib", "zoneinfo"}
_SCOPES = (ast.ListComp, ast.SetComp, ast.DictComp, ast.GeneratorExp, ast.Lambda)
_MISSING: Any = object()


def source_of_function(function: Callable[..., Any]) -> Source:
    function = inspect.unwrap(function)
    if not isinstance(function, FunctionType) or function.__name__ == "<lambda>":
        raise PlanError(f"Plan.from_function takes a function that was written with `def`, not {function!r}.")
    file = function.__code__.co_filename
    node, lines = _definition(function)
    outside = _Outside(function, node, inspect.currentframe())
    goal = inspect.cleandoc(ast.get_docstring(node) or "").strip()
    try:
        written = [(def_line(function.__name__, _parameters(function, node, outside)), node.lineno)]
    except (ValueError, PlanError) as error:
        raise PlanError(f"{file}, line {node.lineno}: {str(error).rstrip('.')}.") from None
    written += [(_INDENT + line, node.lineno) for each in docstring(goal) for line in each.split("\n")]

    has_docstring = ast.get_docstring(node) is not None
    end = (node.body[0].end_lineno or 0) if has_docstring else node.lineno
    for statement in node.body[has_docstring:]:
        between = [(lines[n - 1].strip(), n) for n in range(end + 1, statement.lineno)]
        written += [(_INDENT + line, n) for line, n in between if line[:1] in ("", "#")]
        end = statement.end_lineno or statement.lineno
        try:
            text = _text_of(outside.resolved(statement), statement, lines[statement.lineno - 1 : end])
        except ValueError as error:
            raise PlanError(f"{file}, line {outside.line}: {error}.") from None
        written += [(line, min(statement.lineno + n, end)) for n, line in enumerate(text.split("\n"))]
    text = "".join(f"{line if line.strip() else ''}\n" for line, _ in written)
    return Source(text=text, file=file, lines=tuple(number for _, number in written))


def _definition(function: FunctionType) -> tuple[ast.FunctionDef | ast.AsyncFunctionDef, list[str]]:
    """IPython keeps the source of its cells in `linecache`, too."""
    code = function.__code__
    linecache.checkcache(code.co_filename)
    lines = linecache.getlines(code.co_filename, function.__globals__)
    with suppress(SyntaxError):
        for node in ast.walk(ast.parse("".join(lines))):
            if not (isinstance(node, ast.FunctionDef | ast.AsyncFunctionDef) and node.name == code.co_name):
                continue
            if code.co_firstlineno in (node.lineno, *(each.lineno for each in node.decorator_list)):
                return node, lines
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
    function: FunctionType, node: ast.FunctionDef | ast.AsyncFunctionDef, outside: "_Outside"
) -> dict[str, Parameter]:
    args, parameters = node.args, {}
    if args.vararg or args.kwarg:
        raise ValueError("A plan has no *args or **kwargs; name each parameter")
    defaults = {name: each.default for name, each in inspect.signature(function).parameters.items()}
    for arg in (*args.posonlyargs, *args.args, *args.kwonlyargs):
        given = {} if defaults[arg.arg] is inspect.Parameter.empty else {"default": defaults[arg.arg]}
        parameters[arg.arg] = Parameter(outside.annotation(arg.annotation) if arg.annotation else "Any", **given)
    return parameters


class _Outside:
    """The names that the function takes from its module, or from the functions around it."""

    def __init__(self, function: FunctionType, node: ast.FunctionDef | ast.AsyncFunctionDef, frame: Any) -> None:
        self._values = dict(function.__globals__)
        for name, cell in zip(function.__code__.co_freevars, function.__closure__ or (), strict=True):
            with suppress(ValueError):  # it is assigned further down
                self._values[name] = cell.cell_contents
        # A class that only an annotation names is in no closure.
        while frame and function.__code__ not in frame.f_code.co_consts:
            frame = frame.f_back
        self._around = dict(frame.f_locals) if frame else {}
        self._own = frozenset([*variables_of(node.args), *(name for each in node.body for name in assigned_by(each))])
        self.line = node.lineno
        """Of the name that was looked up last."""

    def annotation(self, node: ast.expr) -> str:
        def written(part: ast.AST) -> ast.AST | None:
            match part:
                case ast.Subscript(value=generic, slice=inside) if self.annotation(generic) == "Literal":
                    return ast.Subscript(ast.Name("Literal"), self._resolved(inside, frozenset()))
                case ast.Subscript(value=generic, slice=ast.Tuple(elts=[kind, *notes])) if (
                    self.annotation(generic) == "Annotated"
                ):
                    inner = [ast.Name(self.annotation(kind)), *(self._resolved(each, frozenset()) for each in notes)]
                    return ast.Subscript(ast.Name("Annotated"), ast.Tuple(inner))
                case ast.Constant(value=str(text)):
                    return ast.Name(self.annotation(ast.parse(text, mode="eval").body))
                case ast.Name() | ast.Attribute():
                    kind = self._look_up(part, {**vars(builtins), **self._values, **self._around})
                    return ast.Name("Any" if kind is _MISSING else type_source(kind))  # imported for type checkers
            return None

        return unparse(rewrite(node, written))

    def resolved(self, statement: ast.stmt) -> ast.stmt:
        resolved: ast.stmt = self._resolved(statement, self._own)
        return resolved

    def _resolved(self, node: Any, own: frozenset[str]) -> Any:
        self.line = getattr(node, "lineno", self.line)
        match node:
            case ast.AnnAssign(target=target, value=ast.expr() as value):
                return ast.Assign([target], self._resolved(value, own))
            case ast.FunctionDef(name=name, args=args, body=body):
                return ast.Assign([ast.Name(name, ast.Store())], self._resolved(_as_lambda(args, body), own))
            case ast.Call(func=ast.Attribute(value=value, attr="using" | "by" as suffix), args=[named]):
                named = self._callee(named, own) if suffix == "using" or not isinstance(named, ast.Name) else named
                if suffix == "by" and isinstance(self._look_up(named, self._values), str):
                    named = self._resolved(named, own)
                return ast.Call(ast.Attribute(self._resolved(value, own), suffix), [named], [])
            case ast.Call(func=function, args=args, keywords=words):
                return ast.Call(
                    self._callee(function, own),
                    [self._resolved(each, own) for each in args],
                    [self._resolved(each, own) for each in words],
                )
            case ast.FormattedValue(value=value, conversion=conversion, format_spec=spec):
                value, spec = self._resolved(value, own), spec and self._resolved(spec, own)
                if (
                    isinstance(value, ast.Constant)
                    and isinstance(value.value, str | int | float)
                    and value is not node.value
                ):
                    if conversion < 0 and not spec:  # so that it is part of a task's text
                        return ast.Constant(str(value.value))
                    value = ast.Subscript(ast.List([value]), ast.Constant(0))  # `{1}` would be the subtask 1
                return ast.FormattedValue(value, conversion, spec)
            case ast.Name() | ast.Attribute() if _root(node) not in own:
                value = self._look_up(node, self._values)
                if value is not _MISSING and not (isinstance(node, ast.Attribute) and _is_method(value)):
                    return self._written(value, node)
        inner = own | variables_of(node) if isinstance(node, _SCOPES) else own
        return with_children(node, lambda child: self._resolved(child, inner))

    def _callee(self, node: ast.expr, own: frozenset[str]) -> ast.expr:
        """Whatever is called, and is not of the standard library, is taken for a tool."""
        is_suffix = isinstance(node, ast.Attribute) and node.attr in SUFFIXES
        value = _MISSING if _root(node) in own or is_suffix else self._look_up(node, self._values)
        is_tool = isinstance(getattr(value, "name", None), str) and hasattr(value, "invoke")
        if is_tool or ((inspect.isfunction(value) or inspect.ismethod(value)) and not _standard_name(value)):
            name: str = value.name if is_tool else value.__name__
            if name != "<lambda>":
                name = f"{name}_tool" if name in RESERVED - {"task"} else name if is_name(name) else identifier(name)
                return ast.Name(name)
        resolved: ast.expr = self._resolved(node, own)
        return resolved

    def _written(self, value: Any, node: ast.expr) -> ast.expr:
        if name := _standard_name(value):
            return ast.Name(name)
        if isinstance(value, type) and issubclass(value, BaseModel):  # for `.returns`
            value = stored(value)
        elif isinstance(value, ModuleType) or callable(value):
            raise ValueError(f"a plan cannot use {unparse(node)}; make it a tool, or write it as a lambda in the plan")
        try:
            (written,) = parse(source_of(list(value) if type(value) is tuple else value))
        except ValueError:
            kind = type(value).__name__
            raise ValueError(f"{unparse(node)} is a {kind}, which a plan cannot hold; make it a parameter") from None
        assert isinstance(written, ast.Expr)
        return written.value

    def _look_up(self, node: ast.expr, values: dict[str, Any]) -> Any:
        match node:
            case ast.Name(id=name):
                return values.get(name, _MISSING)
            case ast.Attribute(value=owner, attr=name):
                whole = self._look_up(owner, values)
                return _MISSING if whole is _MISSING else getattr(whole, name, _MISSING)
        return _MISSING


def _root(node: ast.expr) -> str | None:
    while isinstance(node, ast.Attribute):
        node = node.value
    return node.id if isinstance(node, ast.Name) else None


def _is_method(value: Any) -> bool:
    """Such as `NAMES.get` or `date.today`, of which only the owner needs to be written."""
    return (inspect.isbuiltin(value) and not _standard_name(value)) or inspect.ismethoddescriptor(value)


def _standard_name(value: Any) -> str | None:
    """The name by which a plan knows a module of the standard library, or something in one."""
    if isinstance(value, ModuleType):
        return value.__name__ if value.__name__ in MODULES else None
    name, module = getattr(value, "__name__", None), str(getattr(value, "__module__", "")).lstrip("_").partition(".")[0]
    if value is Field or (module in _STANDARD | {"builtins"} and (name in PROVIDED or name in CONSTRUCTORS)):
        return name
    return f"{module}.{name}" if name and module in MODULES else None


def _as_lambda(args: ast.arguments, body: list[ast.stmt]) -> ast.Lambda:
    match body:
        case [ast.Return(value=ast.expr() as value)] | [
            ast.Expr(value=ast.Constant()),
            ast.Return(value=ast.expr() as value),
        ]:
            return ast.Lambda(rewrite(args, lambda arg: ast.arg(arg.arg) if isinstance(arg, ast.arg) else None), value)
    raise ValueError("a function inside a plan can only be one `return`; write the lines out, or make it a tool")
