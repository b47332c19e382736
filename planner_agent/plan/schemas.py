"""Typed outputs: a Pydantic class or a JSON Schema, and checking a value against one."""

from functools import lru_cache
from typing import Any

from pydantic import BaseModel

from planner_agent.plan.classes import class_name, loaded_class

Schema = type[BaseModel] | dict[str, Any]
_CLASS = "x-python-class"
NAMED_TYPE = "x-type-name"
"""Stands for the type in `.returns(Name)` until the agent's types are known."""


@lru_cache(maxsize=256)
def _schema_of(cls: type[BaseModel]) -> dict[str, Any]:
    return cls.model_json_schema()


def json_schema(schema: Schema) -> dict[str, Any]:
    if isinstance(schema, type):
        return _schema_of(schema)
    return {key: value for key, value in schema.items() if key != _CLASS}


def stored(schema: Schema) -> dict[str, Any]:
    return {**json_schema(schema), _CLASS: class_name(schema)} if isinstance(schema, type) else schema


def restored(schema: Schema) -> Schema:
    """The class that a stored schema came from, if this program defines it."""
    found = loaded_class(schema.get(_CLASS, "")) if isinstance(schema, dict) else None
    return found if found and issubclass(found, BaseModel) else schema


def conform(value: Any, schema: Schema) -> Any:
    """`value` as the schema's type. Raises ValueError."""
    if isinstance(schema, type):
        return schema.model_validate(value, from_attributes=True)
    from jsonschema import Draft202012Validator
    from referencing import Registry

    try:
        # With an empty registry, a `$ref` to a URL is an error, not a download.
        error = next(iter(Draft202012Validator(schema, registry=Registry()).iter_errors(value)), None)
    except Exception as fault:
        raise ValueError(f"the schema itself is invalid: {fault}") from fault
    if error:
        raise ValueError(f"{error.json_path}: {error.message}")
    return value
