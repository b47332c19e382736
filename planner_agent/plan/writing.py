"""Plans and patches written in the wire form, for prompts and for scripted models."""

import json
import keyword
import re
import reprlib
import unicodedata
from collections.abc import Mapping
from itertools import pairwise
from typing import Any

from planner_agent.plan.dag import Patch, Plan
from planner_agent.plan.literals import DRIVE, PLACEHOLDER
from planner_agent.plan.refs import Ref, Text
from planner_agent.plan.statements import CONSTANTS
from planner_agent.plan.subtask import Subtask

_SPELT_OUT = {r"\b": r"\u0008", r"\f": r"\u000c"}


def write(plan: Plan | Patch, aliases: Mapping[str, str] | None = None) -> str:
    """`aliases` maps a tool's name to the one that models see."""
    patch = Patch.model_construct(add=plan.subtasks) if isinstance(plan, Plan) else plan
    named = {"drop": patch.drop, "redo": patch.redo, "keep": patch.keep}
    lines = [f"{word}({', '.join(map(_id, ids))})" for word, ids in named.items() if ids]
    return "\n".join([*lines, *(write_subtask(subtask, aliases or {}) for subtask in patch.add), "end"])


def write_subtask(subtask: Subtask, aliases: Mapping[str, str]) -> str:
    tool = subtask.tool and aliases.get(subtask.tool, subtask.tool)
    after = [_id(name) for name in subtask.depends_on]
    if subtask.args is None:
        line = f"task({', '.join([_plain(subtask.task), *after])})" + (f".using({_id(tool)})" if tool else "")
    else:
        args = [
            f"{name}={_literal(value)}" if _is_name(name) else f"**{_literal({name: value})}"
            for name, value in subtask.args.items()
        ]
        line = f"{tool}({', '.join(args)})"
        if subtask.follow_up or subtask.task != line:
            line += f".{'then' if subtask.follow_up else 'label'}({_plain(subtask.task)})"
        if after:
            line += f".after({', '.join(after)})"
    if (source := subtask.for_each) is not None:
        line += f".each({_id(source) if isinstance(source, str) else _literal(source)})"
    if subtask.assumes is not None:
        line += f".assumes({_plain(subtask.assumes)})"
    if subtask.worker is not None:
        line += f".by({_id(subtask.worker)})"
    if subtask.output_schema is not None:
        line += f".returns({_literal(subtask.model_dump(include={'output_schema'})['output_schema'])})"
    if subtask.allow_partial:
        line += ".partial()"
    if subtask.final:
        line += ".answer()"
    return f"{_id(subtask.id)} = {line}"


def _is_name(name: str) -> bool:
    """Whether it reads back as itself without quotes."""
    plain = name.isidentifier() and re.fullmatch(r"\w+", name) and unicodedata.is_normalized("NFKC", name)
    return bool(plain) and not keyword.iskeyword(name) and name not in CONSTANTS


def _fits_f_string(parts: tuple[str | Ref, ...]) -> bool:
    runs_together = any(isinstance(a, str) and isinstance(b, str) for a, b in pairwise(parts))
    has_ref = any(isinstance(p, Ref) for p in parts)
    return (
        has_ref and not runs_together and all(p if isinstance(p, str) else _is_name(p.id) and not p.path for p in parts)
    )


def _id(name: str) -> str:
    return name if _is_name(name) else _plain(name)


def _literal(value: Any) -> str:
    match value:
        case Ref(id=id, path=path):
            head = id if _is_name(id) else f"ref({_plain(id)})"
            return head + "".join(f"[{_plain(part)}]" for part in path)
        case Text(parts=parts) if _fits_f_string(parts):
            pieces = (_with_braces_doubled(p) if isinstance(p, str) else f"{{{p.id}}}" for p in parts)
            return f"f{_plain(''.join(pieces))}"
        case Text(parts=parts):
            return f"text({', '.join(_plain(p) if isinstance(p, str) else _literal(p) for p in parts)})"
        case str() if PLACEHOLDER.search(value):
            return f"f{_plain(_with_braces_doubled(value))}"
        case dict():
            return "{" + ", ".join(f"{_plain(key)}: {_literal(inner)}" for key, inner in value.items()) + "}"
        case list() | tuple():
            return f"[{', '.join(map(_literal, value))}]"
    return _plain(value)


def _with_braces_doubled(text: str) -> str:
    return text.replace("{", "{{").replace("}", "}}")


def _plain(value: Any) -> str:
    """JSON, but with none of the escapes that the reader takes for text, or for a path."""
    source = json.dumps(value, ensure_ascii=False, default=reprlib.repr)
    source = re.sub(r"\\.", lambda escape: _SPELT_OUT.get(escape[0], escape[0]), source)
    return DRIVE.sub(lambda path: path[0].replace(":", r"\u003a"), source)
