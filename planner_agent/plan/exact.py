"""A subtask with its fields spelt out, as in Python: `a = Subtask(task="Add up", compute="b+c")`.

A plan's text has such a line where no shorter one would be read back as the very same subtask.
"""

import ast
from typing import Any

from planner_agent.plan.refs import Each, Expr, Ref, Text
from planner_agent.plan.schemas import stored
from planner_agent.plan.subtask import Subtask
from planner_agent.plan.values import CONSTRUCTORS, source_of, value_of

_CONSTRUCTORS = {**CONSTRUCTORS, "Ref": Ref, "Text": Text, "Expr": Expr, "Each": Each}


def exact_source(subtask: Subtask, describes: bool = False) -> str:
    """With `describes`, an object that text cannot hold is written as its description. Otherwise it is a ValueError."""

    def other(value: Any) -> str:
        parts: list[Any]
        match value:
            case Ref():
                parts = [value.id, *value.path]
            case Text():
                parts = list(value.parts)
            case Each():
                parts = list(value.sources)
            case Expr():
                parts = [value.code]
            case _:
                return source_of(f"<{type(value).__name__}>" if describes else value)
        return f"{type(value).__name__}({', '.join(source_of(part, other) for part in parts)})"

    given = {name: value for name, value in subtask if name != "id" and not _is_default(name, value)}
    if subtask.output_schema is not None:
        given["output_schema"] = stored(subtask.output_schema)
    return f"Subtask({', '.join(f'{name}={source_of(value, other)}' for name, value in given.items())})"


def _is_default(name: str, value: Any) -> bool:
    return value is None or value is False or (name == "depends_on" and not value)


def exact_subtask(id: str, node: ast.Call) -> Subtask:
    given = {word.arg or "": value_of(word.value, _CONSTRUCTORS) for word in node.keywords}
    if node.args or "id" in given:
        raise ValueError('write id = Subtask(task="what to do", other_field=value)')
    return Subtask(id=id, **given)


def with_objects_of(original: Subtask, edited: Subtask) -> Subtask:
    """Text shows an object as its description or its plain form. Where that was left alone, it is still the object."""
    if are_same([original], [edited]):
        return original
    if not (original.args and edited.args):
        return edited

    def only(subtask: Subtask, name: str) -> list[Subtask]:
        return [Subtask.model_construct(id="", task="", args={name: (subtask.args or {})[name]})]

    kept = (name for name in edited.args.keys() & original.args if are_same(only(original, name), only(edited, name)))
    return edited.model_copy(update={"args": edited.args | {name: original.args[name] for name in kept}})


def with_keys_sorted(subtask: Subtask) -> Subtask:
    """Databases and formatters change the order of JSON's keys."""

    def in_order(value: Any) -> Any:
        if type(value) is dict:
            return {key: in_order(value[key]) for key in sorted(value, key=repr)}
        if isinstance(value, Each):
            return Each(*map(in_order, value.sources))
        return type(value)(map(in_order, value)) if type(value) in (list, tuple) else value

    return subtask.model_copy(update={name: in_order(value) for name, value in subtask})


def are_same(ones: list[Subtask], others: list[Subtask]) -> bool:
    """Unlike `==`, it tells 1 from True and Decimal("1.1") from Decimal("1.10"), and takes NaN for NaN."""
    return len(ones) == len(others) and all(
        one.id == other.id and exact_source(one, describes=True) == exact_source(other, describes=True)
        for one, other in zip(ones, others, strict=True)
    )
