"""A GBNF grammar of part of the wire form, for servers that can hold a model to one (llama.cpp).

A grammar cannot remember the names that a model makes up, so new subtasks are numbered: each line
can then refer only to subtasks that exist.
"""

import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import count, islice
from typing import Any

from planner_agent.plan.wire import ANSWER, identifier

MOST_LINES = 6
_COMMON = r"""
text ::= "\"" char{1,160} "\""
char ::= [^"\\{}\x00-\x1f]
integer ::= "-"? ("0" | [1-9] [0-9]{0,15})
number ::= integer ("." [0-9]{1,15})?
boolean ::= "True" | "False"
any ::= text | number | boolean | "None" | array | object
array ::= "[" (any (", " any)*)? "]"
object ::= "{" (text ": " any (", " text ": " any)*)? "}"
suffix ::= ((".then(" | ".assumes(") text ")")?"""


@dataclass(frozen=True)
class Vocabulary:
    """What a line may name."""

    tools: Mapping[str, Mapping[str, Any]]
    """The JSON Schema of each tool's parameters, by the name that the model sees."""
    workers: Sequence[str]
    ids: Sequence[str]

    def __bool__(self) -> bool:
        return bool(self.tools or self.workers)


def held_to(grammar: str) -> dict[str, Any]:
    """The options of a model call whose reply must fit the grammar."""
    return {"extra_body": {"grammar": grammar}}


def plan_grammar(vocabulary: Vocabulary) -> str:
    """A plan of up to `MOST_LINES` subtasks, or a direct answer."""
    answer = f'"{ANSWER} " [^\\x00]+'
    if not vocabulary:
        return f"root ::= {answer}"
    fresh = list(islice((id for n in count(1) if (id := f"step{n}") not in vocabulary.ids), MOST_LINES))
    rules = [f"root ::= line0 | {answer}"]
    for n, id in enumerate(fresh):
        rest = f'("end" | line{n + 1})' if n + 1 < MOST_LINES else '"end"'
        rules.append(f'line{n} ::= "{id} = " call{n} "\\n" {rest}')
        rules += _call(n, replace(vocabulary, ids=[*vocabulary.ids, *fresh[:n]]))
    return "\n".join(rules) + _COMMON


def patch_grammar(choices: Mapping[str, Vocabulary]) -> str:
    """A line of thought, then a replacement for at most one of these subtasks."""
    lines = " | ".join(f'{_quoted(f"{id} = ")} call{n} "\\n"' for n, id in enumerate(choices))
    rules = [f'root ::= "# " [^\\n]{{1,200}} "\\n" ({lines})? "end"']
    for n, vocabulary in enumerate(choices.values()):
        rules += _call(n, vocabulary)
    return "\n".join(rules) + _COMMON


def _call(n: int, vocabulary: Vocabulary) -> list[str]:
    """The rule `call{n}`, and those that it needs."""
    ids = [id for id in vocabulary.ids if id.isidentifier()]
    calls = [
        f'"{name}(" {_arguments(schema, n if ids else None)} ")" suffix' for name, schema in vocabulary.tools.items()
    ]
    calls += [f'"task(" text {_quoted(f").by({_quoted(name)})")}' for name in vocabulary.workers]
    call = f"call{n} ::= ({' | '.join(calls)})"
    if not ids:
        return [call]
    return [
        f'{call} (".after(" id{n} (", " id{n}){{0,{MOST_LINES}}} ")")?',
        f"id{n} ::= {' | '.join(map(_quoted, ids))}",
        f'template{n} ::= "f\\"" char{{0,80}} ("{{" id{n} "}}" char{{0,80}}){{1,3}} "\\""',
    ]


def _arguments(schema: Mapping[str, Any], n: int | None) -> str:
    required = schema.get("required", ())
    parts = {
        name: f"{_quoted(identifier(name) + '=')} ({_value(inner, n)})" for name, inner in schema["properties"].items()
    }
    needed = [part for name, part in parts.items() if name in required]
    optional = [part for name, part in parts.items() if name not in required]

    def tail(rest: list[str]) -> str:
        return "".join(f' (", " {part})?' for part in rest)

    if needed:
        return ' ", " '.join(needed) + tail(optional)
    firsts = [part + tail(optional[i + 1 :]) for i, part in enumerate(optional)]
    return f"({' | '.join(firsts)})?" if firsts else ""


def _value(schema: Mapping[str, Any], n: int | None) -> str:
    if "enum" in schema:
        return " | ".join(_quoted(json.dumps(choice, ensure_ascii=False)) for choice in schema["enum"])
    kind = schema.get("type")
    if kind == "string":
        return "text" if n is None else f"text | id{n} | template{n}"
    rule = kind if kind in ("integer", "number", "boolean", "array", "object") else "any"
    return rule if n is None else f"{rule} | id{n}"


def _quoted(text: str) -> str:
    return json.dumps(text, ensure_ascii=False)
