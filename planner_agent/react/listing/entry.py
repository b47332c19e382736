"""One tool in a listing."""

from dataclasses import dataclass, field
from typing import Any

from planner_agent.compat.arguments import ANY_KEYWORD
from planner_agent.plan.wire import identifier
from planner_agent.react.listing.notes import shortened, without_restating
from planner_agent.react.listing.schema_types import argument_type, literal


@dataclass
class Entry:
    name: str
    parameters: list[str]
    description: str
    notes: dict[str, str] = field(default_factory=dict)
    """By parameter. Empty for one that has no note worth reading."""
    returns: str = ""

    @classmethod
    def of(cls, name: str, description: str, schema: dict[str, Any]) -> "Entry":
        entry = cls(name, [], " ".join(description.split()))
        # Only with one parameter is it clear which of them the description speaks of.
        about = description if len(schema["properties"]) == 1 else ""
        for key, given in schema["properties"].items():
            inner = given if isinstance(given, dict) else {}  # `true` is a schema too
            is_required = key in schema.get("required", ())
            entry.parameters.append(_parameter(identifier(key), inner, is_required))
            note = shortened(str(inner.get("description") or ""), is_required, inner.get("default"))
            entry.notes[identifier(key)] = without_restating(note, key, name, about)
        if schema.get("additionalProperties") == ANY_KEYWORD:
            entry.parameters.append("**kwargs")
        return entry

    def __str__(self) -> str:
        line = f"{self.name}({', '.join(self.parameters)})"
        if self.returns:
            line += f" -> {self.returns}"
        if self.description:
            line += f": {self.description}"
        notes = grouped(self.notes)
        return f"{line}\n  {'; '.join(notes)}" if notes else line


def grouped(notes: dict[str, str]) -> list[str]:
    """Each note once, after the names that have it."""
    names: dict[str, list[str]] = {}
    for name, note in notes.items():
        if note:
            names.setdefault(note, []).append(name)
    return [f"{', '.join(each)}: {note}" for note, each in names.items()]


def _parameter(name: str, schema: dict[str, Any], is_required: bool) -> str:
    kind, default = argument_type(schema), schema.get("default")
    if is_required:
        return f"{name}: {kind}"
    if default is None:
        return f"{name}?: {kind.removesuffix(' | None')}"
    if kind == type(default).__name__:  # the default shows the type
        return f"{name}={literal(default)}"
    return f"{name}: {kind} = {literal(default)}"
