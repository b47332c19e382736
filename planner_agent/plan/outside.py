"""The names that a plan's function takes from its module, or from the functions around it.

A plan's text must stand alone, so each gives way to what it stands for: a constant to its value, a tool to its name.
"""

import ast
import builtins
import inspect
import os
import sys
from collections.abc import Mapping
from contextlib import suppress
from enum import Enum
from functools import partial
from pathlib import PurePath
from types import FunctionType, ModuleType
from typing import Any

from pydantic import BaseModel, Field, SecretStr

from planner_agent.plan.annotations import type_source
from planner_agent.plan.code import COMPREHENSIONS, MODULES, PROVIDED, assigned_by, variables_of
from planner_agent.plan.idioms import as_lambda
from planner_agent.plan.keys import refuse_keys
from planner_agent.plan.refs import ITEM
from planner_agent.plan.schemas import stored
from planner_agent.plan.subtask import ERROR, LAST
from planner_agent.plan.syntax import identifier, is_name, parse, rewrite, unparse, with_children
from planner_agent.plan.values import CONSTRUCTORS, source_of
from planner_agent.plan.wire import RESERVED

_STANDARD = {*MODULES, "builtins", "datetime", "uuid", "pathlib", "zoneinfo"}
_GIVEN_BY_SUFFIX = {"each": ITEM, "until": LAST, "otherwise": ERROR}
_MISSING: Any = object()
Names = frozenset[str]


class Outside:
    """Its methods raise ValueError."""

    def __init__(self, function: FunctionType, node: ast.FunctionDef | ast.AsyncFunctionDef) -> None:
        self._values = dict(function.__globals__)
        for name, cell in zip(function.__code__.co_freevars, function.__closure__ or (), strict=True):
            with suppress(ValueError):  # it is assigned further down
                self._values[name] = cell.cell_contents
        # A class that only an annotation names is in no closure, but in the frame that defines the function.
        frame = inspect.currentframe()
        while frame and function.__code__ not in frame.f_code.co_consts:
            frame = frame.f_back
        self._types = {**vars(builtins), **self._values, **(frame.f_locals if frame else {})}
        self._own = frozenset([*variables_of(node.args), *(name for each in node.body for name in assigned_by(each))])
        self._tools: dict[str, tuple[Any, str]] = {}  # by name, the first that was called, and how that was written
        self.line = node.lineno
        """Of the part that was looked at last."""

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
                    return ast.Name(self.annotation(_expression(text)))
                case ast.Name() | ast.Attribute():
                    kind = _look_up(part, self._types)
                    return ast.Name("Any" if kind is _MISSING else type_source(kind))  # imported only for type checkers
            return None

        return unparse(rewrite(node, written))

    def resolved(self, statement: ast.stmt) -> ast.stmt:
        resolved: ast.stmt = self._resolved(statement, self._own)
        return resolved

    def _resolved(self, node: Any, own: Names) -> Any:
        self.line = getattr(node, "lineno", self.line)
        match node:
            case ast.AnnAssign(target=target, value=ast.expr() as value):
                return ast.Assign([target], self._resolved(value, own))
            case ast.FunctionDef(name=name):
                return ast.Assign([ast.Name(name, ast.Store())], self._resolved(as_lambda(node), own))
            case ast.Call():
                return self._call(node, own)
            case ast.FormattedValue():
                return self._field(node, own)
            case ast.JoinedStr(values=parts):
                return _joined([self._resolved(part, own) for part in parts])
            case ast.Compare(left=left, ops=[ast.Is() | ast.IsNot() as op], comparators=[right]) if any(
                isinstance(self._value_of(side, own), Enum) for side in (left, right)
            ):  # code has only an enum's value, of which there may be several copies
                return self._resolved(
                    ast.Compare(left, [ast.Eq() if isinstance(op, ast.Is) else ast.NotEq()], [right]), own
                )
            case ast.Name() | ast.Attribute() | ast.Subscript() if not isinstance(
                getattr(node, "ctx", None), ast.Store
            ):
                value = self._value_of(node, own)
                if value is not _MISSING and not (isinstance(node, ast.Attribute) and _is_method(value)):
                    return _written(value, node)
        if not isinstance(node, (*COMPREHENSIONS, ast.Lambda)):
            return with_children(node, lambda child: self._resolved(child, own))
        # A lambda's defaults, and what a comprehension goes through first, are outside its scope.
        inner = own | variables_of(node)
        if isinstance(node, ast.Lambda):
            return ast.Lambda(self._resolved(node.args, own), self._resolved(node.body, inner))
        copy = with_children(node, lambda child: self._resolved(child, inner))
        copy.generators[0].iter = self._resolved(node.generators[0].iter, own)
        return copy

    def _value_of(self, node: ast.expr, own: Names) -> Any:
        root = node
        while isinstance(root, ast.Attribute | ast.Subscript):
            root = root.value
        return _MISSING if isinstance(root, ast.Name) and root.id in own else _look_up(node, self._values)

    def _call(self, node: ast.Call, own: Names) -> ast.expr:
        if (entry := self._value_of(_as_subscript(node), own)) is not _MISSING:
            return _written(entry, node)
        method = node.func.attr if isinstance(node.func, ast.Attribute) else ""
        if method in _GIVEN_BY_SUFFIX:  # a notebook may well have a variable of that name
            own |= {_GIVEN_BY_SUFFIX[method]}
        function = self._callee(node.func, own)
        if method in ("using", "by", "returns") and len(node.args) == 1:
            return ast.Call(function, [self._named(node.args[0], own)], node.keywords)
        args = [self._resolved(each, own) for each in node.args]
        return ast.Call(function, args, [self._resolved(each, own) for each in node.keywords])

    def _callee(self, node: ast.expr, own: Names) -> ast.expr:
        value = self._value_of(node, own)
        if name := _tool_name(value):
            self._check_tool(name, value, unparse(node))
            return ast.Name(name)
        if isinstance(node, ast.Name) and not callable(value):  # such as `task`, whatever else is called so
            return node
        resolved: ast.expr = self._resolved(node, own)
        return resolved

    def _check_tool(self, name: str, tool: Any, written: str) -> None:
        """Only the name is kept, so nothing else may tell this tool from another."""
        if isinstance(tool, partial) and (tool.args or tool.keywords) and written != name:
            raise ValueError(
                f"{written} is a partial, and a plan would keep only the name {name}; call {name}, with the arguments "
                "that the agent's tool takes"
            )
        first, first_written = self._tools.setdefault(name, (tool, written))
        if _function_of(first) != _function_of(tool):
            raise ValueError(
                f"{first_written} and {written} would both be the tool {name}; give each a name of its own"
            )

    def _named(self, node: ast.expr, own: Names) -> ast.expr:
        """A tool, a worker or a type."""
        value = self._value_of(node, own)
        if isinstance(value, type) and issubclass(value, BaseModel):
            return _written(stored(value), node)
        resolved: ast.expr = self._resolved(node, own) if isinstance(value, str | dict) else self._callee(node, own)
        return resolved

    def _field(self, node: ast.FormattedValue, own: Names) -> ast.expr:
        value = self._resolved(node.value, own)
        spec = node.format_spec and with_children(node.format_spec, lambda part: self._resolved(part, own))
        if isinstance(value, ast.Constant) and isinstance(value.value, str | int | float):
            if node.conversion < 0 and not spec:  # so that it is part of a task's text
                return ast.Constant(str(value.value))
            if isinstance(value.value, int):  # `{1}` would be the subtask 1
                value = ast.UnaryOp(ast.UAdd(), value)
        return ast.FormattedValue(value, node.conversion, spec)


def _look_up(node: ast.expr, values: dict[str, Any]) -> Any:
    match node:
        case ast.Name(id=name):
            return values.get(name, _MISSING)
        case ast.Attribute(value=owner, attr=name) if (whole := _look_up(owner, values)) is not _MISSING:
            return getattr(whole, name, _MISSING)
        case ast.Subscript(value=owner, slice=ast.Constant(value=key)):  # the other entries stay out of the plan
            whole = _look_up(owner, values)
            return whole.get(key, _MISSING) if isinstance(whole, dict) else _MISSING
    return _MISSING


def _as_subscript(call: ast.Call) -> ast.expr:
    match call:
        case ast.Call(func=ast.Attribute(value=owner, attr="get"), args=[key, *_]):
            return ast.Subscript(owner, key)
    return call


def _joined(parts: list[ast.expr]) -> ast.expr:
    """An f-string of constants is a plain string."""
    texts = [str(part.value) for part in parts if isinstance(part, ast.Constant)]
    return ast.Constant("".join(texts)) if len(texts) == len(parts) else ast.JoinedStr(parts)


def _function_of(tool: Any) -> Any:
    """What a marked tool, or a LangChain tool, was made from."""
    while inner := getattr(tool, "func", None) or getattr(tool, "coroutine", None):
        tool = inner
    return tool if inspect.ismethod(tool) else inspect.unwrap(tool)


def _written(value: Any, node: ast.expr) -> ast.expr:
    if name := _standard_name(value):
        return ast.Name(name)
    if isinstance(value, type):
        raise ValueError(f"a plan cannot use the class {unparse(node)}; write its value, or its fields as a dict")
    if isinstance(value, ModuleType) or callable(value):
        raise ValueError(f"a plan cannot use {unparse(node)} here; call a tool, or write a lambda in the plan")
    refuse_keys(unparse(node), value)
    try:
        if type(value) is tuple:
            return ast.Tuple([_expression(source_of(each)) for each in value])
        return _expression(source_of(value))
    except ValueError:
        if value is os.environ or isinstance(value, SecretStr):
            raise ValueError(f"a plan cannot read {unparse(node)}; let the tool read it") from None
        kind = type(value).__name__
        raise ValueError(f"{unparse(node)} is a {kind}, which a plan cannot hold; make it a parameter") from None


def _expression(source: str) -> ast.expr:
    with suppress(SyntaxError):
        match parse(source):
            case [ast.Expr(value=value)]:
                return value
    raise ValueError(f"{source!r} is no expression")


def _tool_name(value: Any) -> str | None:
    """Any function that is not of the standard library is taken for a tool. A run shows whether it is one."""
    while isinstance(value, partial) and not hasattr(value, "__name__"):
        value = value.func
    if hasattr(value, "invoke") and isinstance(getattr(value, "name", None), str):
        name: str = value.name
    elif (inspect.isroutine(value) or isinstance(value, partial)) and not inspect.isbuiltin(value):
        name = getattr(value, "__name__", "")
        if name == "<lambda>" or _standard_name(value) or _is_method(value):
            return None
    else:
        return None
    return f"{name}_tool" if name in RESERVED else name if is_name(name) else identifier(name)


def _is_method(value: Any) -> bool:
    """Such as `NAMES.get` or `date.today`, of which only the owner needs to be written."""
    is_of_a_value = isinstance(getattr(value, "__self__", None), Mapping | PurePath | SecretStr)
    return (
        (inspect.isbuiltin(value) and not _standard_name(value)) or inspect.ismethoddescriptor(value) or is_of_a_value
    )


def _standard_name(value: Any) -> str | None:
    """The name by which a plan knows a module of the standard library, or something in one."""
    if isinstance(value, ModuleType):
        return value.__name__ if value.__name__ in MODULES else None
    if not callable(value):
        return None
    name, module = getattr(value, "__name__", None), str(getattr(value, "__module__", "")).lstrip("_").partition(".")[0]
    if value is Field or (module in _STANDARD and (name in PROVIDED or name in CONSTRUCTORS)):
        return name
    is_in_module = name and module in MODULES and getattr(sys.modules.get(module), name, None) is value
    return f"{module}.{name}" if is_in_module else None
