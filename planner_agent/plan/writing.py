"""Plans and patches written as text, for people, for prompts and for scripted models."""

import ast
from collections.abc import Mapping, Sequence
from itertools import pairwise
from typing import Any

from planner_agent.plan.calls import position_of
from planner_agent.plan.code import PROVIDED, tree_of
from planner_agent.plan.dag import Patch, Plan
from planner_agent.plan.refs import ITEM, Each, Expr, Ref, Text
from planner_agent.plan.schemas import NAMED_TYPE
from planner_agent.plan.subtask import Subtask
from planner_agent.plan.syntax import is_name, plain_source, with_braces_doubled
from planner_agent.plan.values import source_of


def write(plan: Plan | Patch, aliases: Mapping[str, str] | None = None) -> str:
    """`aliases` maps a tool's name to the one that models see."""
    patch = Patch.model_construct(add=plan.subtasks) if isinstance(plan, Plan) else plan
    named = {"drop": patch.drop, "redo": patch.redo, "keep": patch.keep}
    lines = [f"{word}({', '.join(map(id_source, ids))})" for word, ids in named.items() if ids]
    lines += [write_subtask(subtask, aliases or {}) for subtask in patch.add]
    return "\n".join([*lines, "end" if plan.answer is None else f"answer = {_template(plan.answer)}"])


def write_subtask(subtask: Subtask, aliases: Mapping[str, str]) -> str:
    return f"{id_source(subtask.id)} = {write_line(subtask, aliases)}"


def write_line(subtask: Subtask, aliases: Mapping[str, str]) -> str:
    """What stands after `id = `."""
    line = _head(subtask, aliases) + "".join(suffixes_of(subtask))
    if subtask.when is not None:
        line += f" if {operand(subtask.when)} else None"
    if isinstance(source := subtask.for_each, Each):
        items = [each if isinstance(each, int) else value_source(each) for each in source.sources]
        line = _comprehension(line, side_by_side(items), subtask.where)
    elif source is not None and not _has_each_suffix(subtask):
        line = _comprehension(line, value_source(Ref(source) if isinstance(source, str) else source), subtask.where)
    return line


def side_by_side(sources: Sequence[str | int]) -> str:
    """What a `for` goes through, from the code of each source, or the number from which it counts."""
    match sources:
        case [str(only)]:
            return only
        case [int(start), str(items)]:
            return f"enumerate({items}, {start})" if start else f"enumerate({items})"
    return f"zip({', '.join(f'itertools.count({each})' if isinstance(each, int) else each for each in sources)})"


def _comprehension(element: str, items: str, condition: str | None) -> str:
    return f"[{element} for {ITEM} in {items}{'' if condition is None else f' if {operand(condition)}'}]"


def _has_each_suffix(subtask: Subtask) -> bool:
    return isinstance(subtask.for_each, str | list) and subtask.when is None and subtask.where is None


def _head(subtask: Subtask, aliases: Mapping[str, str]) -> str:
    """What it does, with its `task` and its `depends_on`."""
    tool = subtask.tool and aliases.get(subtask.tool, subtask.tool)
    after = [id_source(name) for name in subtask.depends_on]
    if subtask.args is not None:
        head = f"{tool}({', '.join(_argument(name, value) for name, value in subtask.args.items())})"
    elif subtask.compute is not None:
        head = subtask.compute if _expression(subtask.compute) else f"code({plain_source(subtask.compute)})"
    elif subtask.recall is not None:
        head = f"recall({plain_source(subtask.recall)})"
    elif subtask.check is not None:
        head = f"check({subtask.check}, {plain_source(subtask.task)})"
    else:
        given = [f"given={value_source(subtask.given)}"] if subtask.given else []
        if subtask.ask:
            head = f"ask({', '.join([plain_source(subtask.task), *given])})"
        else:
            head, after = f"task({', '.join([plain_source(subtask.task), *after, *given])})", []
        head += f".using({id_source(tool)})" if tool else ""

    has_own_text = subtask.args is None and subtask.compute is None and subtask.recall is None
    suffixes = ""
    if subtask.follow_up or not (has_own_text or subtask.task == head):
        suffixes += f".{'then' if subtask.follow_up else 'label'}({plain_source(subtask.task)})"
    if after:
        suffixes += f".after({', '.join(after)})"
    is_followed = suffixes or suffixes_of(subtask) or subtask.when is not None
    return f"({head}){suffixes}" if subtask.compute is not None and is_followed else head + suffixes


def suffixes_of(subtask: Subtask) -> list[str]:
    suffixes = []
    if _has_each_suffix(subtask):
        source = subtask.for_each
        suffixes.append(f".each({id_source(source) if isinstance(source, str) else value_source(source)})")
    if subtask.until is not None:
        bounds = {"every": subtask.every, "at_most": subtask.at_most}
        given = [f"{name}={value}" for name, value in bounds.items() if value is not None]
        suffixes.append(f".until({', '.join([subtask.until, *given])})")
    if subtask.assumes is not None:
        suffixes.append(f".assumes({plain_source(subtask.assumes)})")
    if subtask.worker is not None:
        suffixes.append(f".by({id_source(subtask.worker)})")
    if isinstance(subtask.output_schema, dict) and NAMED_TYPE in subtask.output_schema:
        suffixes.append(f".returns({id_source(subtask.output_schema[NAMED_TYPE])})")
    elif subtask.output_schema is not None:
        suffixes.append(f".returns({value_source(subtask.model_dump(include={'output_schema'})['output_schema'])})")
    if subtask.allow_partial:
        suffixes.append(".partial()")
    if subtask.final:
        suffixes.append(".answer()")
    if subtask.fallback is not None:
        suffixes.append(f".otherwise({subtask.fallback})")
    return suffixes


def _expression(code: str) -> ast.expr | None:
    """None for a block."""
    *others, last = tree_of(code).body
    return last.value if isinstance(last, ast.Expr) and not others else None


def operand(code: str) -> str:
    return f"({code})" if isinstance(_expression(code), ast.IfExp | ast.Lambda | ast.Tuple) else code


def _template(code: str) -> str:
    """A template is known by the string that it begins with."""
    return code if code.removeprefix("f").startswith(('"', "'")) else f'f"{{({code})}}"'


def _argument(name: str, value: Any) -> str:
    if position_of(name) is not None:
        return value_source(value)
    return f"{name}={value_source(value)}" if is_name(name) else f"**{value_source({name: value})}"


def _fits_f_string(parts: tuple[str | Ref | Expr, ...]) -> bool:
    runs_together = any(isinstance(a, str) and isinstance(b, str) for a, b in pairwise(parts))
    return set(map(type, parts)) - {str} == {Ref} and not runs_together and all(parts)


def id_source(name: str) -> str:
    return name if is_name(name) else plain_source(name)


def value_source(value: Any) -> str:
    return source_of(value, _reference_or_description)


def _reference_or_description(value: Any) -> str:
    match value:
        case Ref(id=id, path=path):
            head = id if is_name(id) and id not in PROVIDED else f"ref({plain_source(id)})"
            return head + "".join(f"[{plain_source(part)}]" for part in path)
        case Expr(code=code):
            return operand(code) if isinstance(_expression(code), ast.Tuple) else code
        case Text(parts=parts) if _fits_f_string(parts):
            pieces = (
                plain_source(with_braces_doubled(p))[1:-1] if isinstance(p, str) else f"{{{value_source(p)}}}"
                for p in parts
            )
            return f'f"{"".join(pieces)}"'
        case Text(parts=parts):
            return f"text({', '.join(plain_source(p) if isinstance(p, str) else value_source(p) for p in parts)})"
    return plain_source(value)
