"""A JSON Schema as a Python-like type."""

import json
from dataclasses import dataclass
from typing import Any

from planner_agent.react.listing.named import NamedTypes, field, generic, record, union

_SIMPLE = {"string": "str", "integer": "int", "number": "float", "boolean": "bool", "null": "None"}


def literal(value: Any) -> str:
    return json.dumps(value, ensure_ascii=False) if isinstance(value, str) else repr(value)


def argument_type(schema: Any) -> str:
    """Written out in full, with keys in quotes, since a model writes its argument after this pattern."""
    return _Writer({}, None).write(schema)


def result_type(schema: Any, root: dict[str, Any], types: NamedTypes) -> str:
    """`root` is the whole schema, in which references are looked up."""
    return _Writer(root, types).write(schema)


@dataclass(frozen=True)
class _Writer:
    root: dict[str, Any]
    types: NamedTypes | None

    def write(self, schema: Any) -> str:
        if not isinstance(schema, dict):
            return "Any"
        kind = schema.get("type")
        if self.types and "$ref" in schema:
            name = schema["$ref"].rpartition("/")[2]
            return self._named(self.types, name, self._target(schema["$ref"]))
        if choices := [schema["const"]] if "const" in schema else schema.get("enum"):
            return union(map(literal, choices))
        if options := schema.get("anyOf") or schema.get("oneOf"):
            return union(map(self.write, options))
        if len(schema.get("allOf", ())) == 1:
            return self.write(schema["allOf"][0])
        if isinstance(kind, list):
            return union(self.write({**schema, "type": each}) for each in kind)
        if "prefixItems" in schema:
            return generic("tuple", *map(self.write, schema["prefixItems"]))
        if kind == "array":
            return generic("list", self.write(schema.get("items")))
        if kind in ("object", None) and schema.get("properties"):
            if self.types and "title" in schema:
                return self._named(self.types, str(schema["title"]), schema)
            return self._record(schema)
        if kind == "object" and "additionalProperties" in schema:
            return generic("dict", "str", self.write(schema["additionalProperties"]))
        if kind == "object":  # an argument such as a DataFrame has only its name
            return "dict" if self.types else str(schema.get("title", "dict"))
        return _SIMPLE.get(kind or "", "Any")

    def _record(self, schema: dict[str, Any]) -> str:
        required = schema.get("required")
        required = required if isinstance(required, list) else []  # in old drafts it is a boolean
        fields = []
        for key, inner in schema["properties"].items():
            kind, is_required = self.write(inner), key in required
            if self.types:
                about = inner if isinstance(inner, dict) else {}
                fields.append(field(key, kind, is_required or "default" in about, about.get("description")))
            elif is_required:
                fields.append(f"{literal(key)}: {kind}")
            else:
                fields.append(f"{literal(key)}?: {kind.removesuffix(' | None')}")
        return record(fields)

    def _named(self, types: NamedTypes, name: str, schema: dict[str, Any]) -> str:
        # Tools share a type only if it is the same, down to everything that it refers to.
        key = json.dumps([schema, self._reachable(schema, {})], sort_keys=True)
        untitled = {each: value for each, value in schema.items() if each != "title"}
        return types.name(key, name if name.isidentifier() else "Result", lambda: self.write(untitled))

    def _reachable(self, part: Any, found: dict[str, Any]) -> dict[str, Any]:
        if isinstance(part, dict):
            if isinstance(ref := part.get("$ref"), str) and ref not in found:
                found[ref] = self._target(ref)
                self._reachable(found[ref], found)
            part = list(part.values())
        for inner in part if isinstance(part, list) else ():
            self._reachable(inner, found)
        return found

    def _target(self, ref: str) -> Any:
        target: Any = self.root
        for key in ref.split("/")[1:]:
            target = target.get(key, {})
        return target
