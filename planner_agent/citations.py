"""Citations, which count only if a recorded call bears them out."""

import dataclasses
import unicodedata
from collections.abc import Collection, Iterable, Iterator
from typing import Any

from pydantic import BaseModel, Field

from planner_agent.plan.schemas import Schema, json_schema
from planner_agent.results import Step, SubtaskResult, leaves
from planner_agent.text import as_text, jsonable


class Citation(BaseModel):
    """Words from a tool's output that support a claim."""

    source: str = Field(description="The file, URL or title shown with the quote, or else the tool's name.")
    quote: str = Field(description="Copied exactly from the tool's output.")


def asks_for_citations(schema: Schema | None) -> bool:
    """Whether a value of this schema may hold one. A JSON Schema gives plain data, which holds none."""
    whole = json_schema(schema) if isinstance(schema, type) else {}
    parts = [whole, *whole.get("$defs", {}).values()]
    return any(part.get("properties", {}).keys() >= Citation.model_fields.keys() for part in parts)


def _citations(value: Any) -> Iterator[Citation]:
    if isinstance(value, Citation):
        yield value
    elif isinstance(value, BaseModel) or dataclasses.is_dataclass(value):
        yield from _citations(vars(value))
    elif isinstance(value, dict | list | tuple):
        for inner in value.values() if isinstance(value, dict) else value:
            yield from _citations(inner)


def _strings(data: Any) -> Iterator[str]:
    if isinstance(data, dict | list):
        for inner in data.values() if isinstance(data, dict) else data:
            yield from _strings(inner)
    else:
        yield str(data)


def _plain(*values: Any) -> str:
    # Both as the model saw it and as it is, since JSON escapes quotes and line breaks.
    texts = [text for value in values for text in {as_text(value), *_strings(jsonable(value))}]
    return "\0".join(" ".join(unicodedata.normalize("NFKC", text).casefold().split()) for text in texts)


def _checked(results: Iterable[SubtaskResult]) -> Iterator[Citation]:
    for result in leaves(results):
        if result.status == "done" and not result.fell_back:
            yield from _citations(result.output)


def check_citations(value: Any, results: Collection[SubtaskResult], own: Iterable[Step] = ()) -> None:
    """Raise ValueError unless each citation in `value` quotes a call or a citation of these, and names its source."""
    if not (citations := list(_citations(value))):
        return
    evidence = [*own, *(step for result in results for step in result.evidence)]
    calls = [(_plain(s.observation), _plain(s.call.name, s.call.args)) for s in evidence if s.call]
    calls += [(_plain(citation.quote), _plain(citation.source)) for citation in _checked(results)]
    for citation in citations:
        quote, source = _plain(citation.quote), _plain(citation.source)
        quoted = [(seen, call) for seen, call in calls if quote and quote in seen]
        if not quoted:
            raise ValueError(f"no tool's output contains the quote {citation.quote!r}")
        if not any(source and (source in seen or source in call) for seen, call in quoted):
            raise ValueError(f"the output that holds {citation.quote!r} does not come from {citation.source!r}")
