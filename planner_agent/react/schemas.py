"""A tool's parameters as JSON Schema, and in the strict form that providers demand."""

import json
from contextlib import suppress
from typing import Any

from langchain_core.tools import BaseTool
from langchain_core.utils.function_calling import convert_to_openai_function
from langchain_core.utils.json_schema import dereference_refs
from pydantic import BaseModel
from pydantic.json_schema import GenerateJsonSchema

Json = dict[str, Any]
_TYPES = ("string", "integer", "number", "boolean", "null")
_DEEPEST = 7  # OpenAI allows ten levels, and the reply's own form takes the rest


class _AnyObject(GenerateJsonSchema):
    """A parameter such as a DataFrame has no JSON form. It is filled by reference."""

    def handle_invalid_for_json_schema(self, schema: Any, error_info: str) -> Json:
        return {"type": "object", "title": getattr(schema.get("cls"), "__name__", "object")}

    def field_title_should_be_set(self, schema: Any) -> bool:
        return False

    def emit_warning(self, kind: Any, detail: str) -> None:
        pass


def parameters_of(tool: BaseTool) -> Json:
    schema = tool.tool_call_schema
    if tool.args_schema is not None and isinstance(schema, type) and issubclass(schema, BaseModel):
        found = dereference_refs(schema.model_json_schema(schema_generator=_AnyObject))
    else:
        found = convert_to_openai_function(tool).get("parameters", {})
    kept = {key: value for key, value in found.items() if key not in ("title", "description", "$defs")}
    return {"type": "object", "properties": {}, **kept}


def closed(**properties: Json) -> Json:
    return {"type": "object", "properties": properties, "required": list(properties), "additionalProperties": False}


def _choices(schema: Json) -> list[Any] | None:
    return [schema["const"]] if "const" in schema else schema.get("enum")


def _options(schema: Any) -> list[Json]:
    """The alternatives that a schema allows, each with at most one type."""
    if not isinstance(schema, dict):
        return [{}]
    if listed := schema.get("anyOf") or schema.get("oneOf"):
        shared = {key: value for key, value in schema.items() if key not in ("anyOf", "oneOf")}
        return [option for each in listed for option in _options(shared | each if isinstance(each, dict) else {})]
    if len(schema.get("allOf", ())) == 1:
        return _options(schema["allOf"][0])
    if choices := _choices(schema):
        kinds = {str: "string", bool: "boolean", int: "integer", float: "number", type(None): "null"}
        by_kind: dict[str | None, list[Any]] = {}
        for choice in choices:
            by_kind.setdefault(kinds.get(type(choice)), []).append(choice)
        return [{"type": kind, "enum": values} for kind, values in by_kind.items()]
    kind = schema.get("type", "object" if "properties" in schema else None)
    return [{**schema, "type": each} for each in (kind if isinstance(kind, list) else [kind])]


def _is_open(option: Json, depth: int) -> bool:
    """Whether a strict schema cannot describe it."""
    if option.get("type") == "object":
        return depth >= _DEEPEST or not option.get("properties") or bool(option.get("additionalProperties"))
    if option.get("type") == "array":
        return depth >= _DEEPEST or not option.get("items") or "prefixItems" in option
    return option.get("type") is None


def strict(schema: Any, depth: int = 0) -> Json:
    """Strict schemas require every field and allow no open object: those become null, and JSON in a string."""
    shapes: list[Json] = []
    for option in _options(schema):
        if depth and _is_open(option, depth):  # the arguments themselves are always an object
            shape: Json = {"type": "string", "description": "JSON"}
        elif option["type"] == "array":
            shape = {"type": "array", "items": strict(option["items"], depth + 1)}
        elif option["type"] == "object":
            required = option.get("required", ())
            fields = {
                name: strict(inner if name in required else {"anyOf": [inner, {"type": "null"}]}, depth + 1)
                for name, inner in option.get("properties", {}).items()
            }
            shape = closed(**fields)
        else:  # a type that JSON Schema does not have, such as "date", is written as text
            shape = {"type": option["type"] if option["type"] in _TYPES else "string"}
            shape |= {"enum": option["enum"]} if "enum" in option else {}
        shapes += [] if shape in shapes else [shape]
    return shapes[0] if len(shapes) == 1 else {"anyOf": shapes}


def loosen(value: Any, schema: Any, depth: int = 0) -> Any:
    """Undo `strict` on a value."""
    options = _options(schema)
    if isinstance(value, str) and any(_is_open(option, depth) for option in options):
        with suppress(ValueError, RecursionError):
            decoded = json.loads(value)
            if isinstance(decoded, dict | list) or all(option.get("type") != "string" for option in options):
                return decoded
    if isinstance(value, list) and (lists := [option for option in options if option.get("items")]):
        return [loosen(item, lists[0]["items"], depth + 1) for item in value]
    if isinstance(value, dict):
        for option in options:
            if value.keys() <= (fields := option.get("properties", {})).keys():
                kept = {k: v for k, v in value.items() if v is not None or k in option.get("required", ())}
                return {key: loosen(inner, fields[key], depth + 1) for key, inner in kept.items()}
    return value
