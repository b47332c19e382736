"""What a plan is given when it is run."""

import ast
import reprlib
from contextlib import suppress
from functools import lru_cache
from typing import Any

from pydantic import (
    BaseModel,
    ConfigDict,
    Field,
    PydanticUserError,
    SerializationInfo,
    TypeAdapter,
    ValidationError,
    field_serializer,
    field_validator,
    model_validator,
)

from planner_agent.errors import PlanError
from planner_agent.plan.annotations import type_in, type_source
from planner_agent.plan.refs import decode, encode
from planner_agent.plan.subtask import is_for_json
from planner_agent.plan.syntax import parse, unparse


class Parameter(BaseModel):
    """One of a plan's named inputs: `Parameter(annotation=int, default=5)`."""

    model_config = ConfigDict(frozen=True, extra="forbid")

    annotation: str = "Any"
    """Its type, as text."""
    default: Any = Field(default=None, exclude_if=lambda value: value is None)  # or it would read back as given
    required: bool = True
    """False where it has a default."""

    def __init__(self, /, annotation: Any = "Any", **fields: Any) -> None:
        if "default" in fields:  # validation reads the JSON form, as in `Subtask`
            fields["default"] = encode(fields["default"])
        super().__init__(annotation=annotation, **fields)

    __init__.__pydantic_base_init__ = True  # type: ignore[attr-defined]

    @property
    def type(self) -> Any:
        return type_in(_tree(self.annotation))

    def validated(self, value: Any) -> Any:
        """The value as this type. One that fits as it is stays the same object. Raises `ValidationError`."""
        if value is None and self.default is None and not self.required:
            return None
        adapter = _adapter(self.type)
        with suppress(ValidationError):
            fitting = adapter.validate_python(value, strict=True)
            return value if type(fitting) is type(value) else fitting
        return adapter.validate_python(value)

    @model_validator(mode="before")
    @classmethod
    def _note_default(cls, fields: Any) -> Any:
        return {"required": "default" not in fields, **fields} if isinstance(fields, dict) else fields

    @field_validator("annotation", mode="before")
    @classmethod
    def _read_annotation(cls, annotation: Any) -> str:
        try:
            tree = _tree(annotation if isinstance(annotation, str) else type_source(annotation))
            _adapter(type_in(tree))
        except (SyntaxError, ValueError, TypeError, PydanticUserError) as error:
            why = str(error).partition("\n")[0].rstrip(".")
            raise PlanError(f"The type of a parameter cannot be used: {why}.") from None
        return unparse(tree)

    @field_validator("default")
    @classmethod
    def _read_default(cls, default: Any) -> Any:
        return decode(default)

    @field_serializer("default")
    def _write_default(self, default: Any, info: SerializationInfo) -> Any:
        return encode(default, is_for_json(info))


def why_invalid(error: ValidationError) -> str:
    first = error.errors()[0]
    where = f" at {'.'.join(map(str, first['loc']))}" if first["loc"] and error.error_count() == 1 else ""
    return f"{first['msg']}{where}, not {reprlib.repr(first['input'])}."


@lru_cache(256)
def _tree(annotation: str) -> ast.expr:
    match parse(annotation):
        case [ast.Expr(value=tree)]:
            return tree
    raise ValueError(f"{annotation!r} is no type")


@lru_cache(256)
def _adapter(kind: Any) -> TypeAdapter[Any]:
    try:
        return TypeAdapter(kind, config=ConfigDict(arbitrary_types_allowed=True))
    except PydanticUserError:  # a model, a dataclass or a TypedDict has a config of its own
        return TypeAdapter(kind)
