"""The value of a piece of a plan's code."""

import ast
from collections.abc import Mapping
from typing import Any

from planner_agent.plan.code import tree_of
from planner_agent.plan.pending import is_literal
from planner_agent.plan.refs import as_ref
from planner_agent.sandbox import pool
from planner_agent.sandbox.program import program_of
from planner_agent.sandbox.values import plain, shape, with_json_read
from planner_agent.storage.codec import Unsaved
from planner_agent.text import describe_error, preview


class CodeError(Exception):
    """The code could not be computed. The message shows the shapes of the values that it used."""


def evaluate(code: str, values: Mapping[str, Any], for_people: bool = False) -> Any:
    """This blocks, for no longer than the sandbox's limit on time. Raises `CodeError`."""
    program = program_of(code, for_people)
    if missing := [name for name in program.variables if name not in values]:
        raise CodeError(f"`{preview(code, 300)}` uses {missing[0]!r}, which has no value.")
    used = {name: values[name] for name in program.variables}
    if lost := [value for value in used.values() if isinstance(value, Unsaved)]:
        raise CodeError(f"`{preview(code, 300)}` uses a value that could not be saved: {lost[0].description}")
    try:
        match tree_of(code).body:
            case [ast.Expr(value=value)] if reference := as_ref(value):  # it passes on the object itself
                return reference.pick(used)
            case [ast.Expr(value=value)] if is_literal(value):
                return ast.literal_eval(value)
        read = {name: with_json_read(value) if name in program.looked_into else value for name, value in used.items()}
        return pool.run(program.source, {program.variables[name]: plain(value) for name, value in read.items()})
    except Exception as error:
        why = str(error) if type(error).__name__.startswith("Monty") else describe_error(error)
        shapes = "".join(f"\n{shape(name, value)}" for name, value in list(used.items())[:5])
        raise CodeError(f"`{preview(code, 300)}` raised {preview(why, 300)}{shapes}") from None
