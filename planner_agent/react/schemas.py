"""A tool's parameters as JSON Schema, as a one-line signature, and in the strict form that providers demand."""

import json
from typing import Any

from langchain_core.tools import BaseTool
from langchain_core.utils.function_calling import convert_to_openai_function
from langchain_core.utils.json_schema import dereference_refs
from pydantic import BaseModel
from pydantic.json_schema import GenerateJsonSchema

from planner_agent.plan.wire import identifier

Json = dict[str, Any]
_TYPES = {"string": "str", "integer": "int", "number": "float", "boolean": "bool", "null": "None"}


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


def signature(name: str, parameters: Json) -> str:
    parts, notes = [], []
    for key, schema in parameters["properties"].items():
        default = "" if key in parameters.get("required", ()) else f" = {_show(schema.get('default'))}"
        parts.append(f"{identifier(key)}: {_type(schema)}{default}")
        if schema.get("description"):
            notes.append(f"\n  {identifier(key)}: {schema['description']}")
    return f"{name}({', '.join(parts)})" + "".join(notes)


def _show(value: Any) -> str:
    return json.dumps(value, ensure_ascii=False)


def _type(schema: Any) -> str:
    if not isinstance(schema, dict):
        return "Any"
    kind = schema.get("type")
    if "enum" in schema:
        return " | ".join(map(_show, schema["enum"]))
    if options := schema.get("anyOf") or schema.get("oneOf"):
        return " | ".join(map(_type, options))
    if isinstance(kind, list):
        return " | ".join(_type({**schema, "type": each}) for each in kind)
    if kind == "array":
        return f"list[{_type(schema.get('items'))}]"
    if fields := schema.get("properties"):
        return "{" + ", ".join(f"{_show(key)}: {_type(inner)}" for key, inner in fields.items()) + "}"
    if kind == "object":
        return "dict" if "additionalProperties" in schema else str(schema.get("title", "dict"))
    return _TYPES.get(kind or "", "Any")


def closed(**properties: Json) -> Json:
    return {
        "type": "object",
        "properties": properties,
        "required": list(properties),
        "additionalProperties": False,
    }


def _is_open(schema: Any) -> bool:
    if not isinstance(schema, dict):
        return True
    if "anyOf" in schema or "enum" in schema:
        return False
    return "type" not in schema or (schema["type"] == "object" and not schema.get("properties"))


def strict(schema: Any) -> Json:
    """Strict schemas require every field and allow no open object: those become null, and JSON in a string."""
    if _is_open(schema):
        return {"type": "string", "description": "JSON"}
    if "anyOf" in schema:
        return {"anyOf": [strict(option) for option in schema["anyOf"]]}
    if schema.get("type") == "array":
        return {"type": "array", "items": strict(schema.get("items"))}
    if fields := schema.get("properties"):
        required = schema.get("required", ())
        return closed(
            **{
                k: strict(v) if k in required else {"anyOf": [strict(v), {"type": "null"}]}
                for k, v in fields.items()
            }
        )
    return {key: schema[key] for key in ("type", "enum") if key in schema}


def loosen(value: Any, schema: Any) -> Any:
    """Undo `strict` on a value."""
    options = schema.get("anyOf", [schema]) if isinstance(schema, dict) else [{}]
    if isinstance(value, str) and any(map(_is_open, options)) and {"type": "string"} not in options:
        try:
            return json.loads(value)
        except ValueError:
            return value
    for option in options:
        if isinstance(value, list) and "items" in option:
            return [loosen(item, option["items"]) for item in value]
        if isinstance(value, dict) and (fields := option.get("properties")):
            required = option.get("required", ())
            return {k: loosen(v, fields.get(k)) for k, v in value.items() if v is not None or k in required}
    return value
