"""One node of a plan."""

from typing import Any, Self

from pydantic import BaseModel, ConfigDict, field_serializer, field_validator, model_validator

from planner_agent.errors import PlanError
from planner_agent.plan.refs import ITEM, decode, encode, refs_in
from planner_agent.plan.schemas import Schema, restored, stored


class Subtask(BaseModel):
    """A piece of work, and what it waits for."""

    model_config = ConfigDict(frozen=True, extra="forbid", coerce_numbers_to_str=True)

    id: str
    task: str
    depends_on: list[str] = []
    tool: str | None = None
    """The first action. With `args` it is called without asking a model, and its observation is the output."""
    args: dict[str, Any] | None = None
    follow_up: bool = False
    """After the seeded call, the worker reads the observation and goes on until `task` is done."""
    assumes: str | None = None
    """What the rest of the plan takes for granted about the result."""
    for_each: str | list[Any] | None = None
    allow_partial: bool = False
    worker: str | None = None
    output_schema: Schema | None = None
    final: bool = False
    """The output is the answer to the goal, so no further model call writes one."""

    def __init__(self, /, **fields: Any) -> None:
        # Validation reads the JSON form, in which a user's own {"$ref": ...} has to be escaped.
        if fields.get("args"):
            list(refs_in(fields["args"]))
            fields["args"] = encode(fields["args"])
        super().__init__(**fields)

    # Without this, pydantic would also send JSON through __init__ and escape it a second time.
    __init__.__pydantic_base_init__ = True  # type: ignore[attr-defined]

    @property
    def needs(self) -> list[str]:
        """The subtasks and named inputs that this one uses: `depends_on`, its `Ref`s and `for_each`."""
        refs = refs_in(self.args) if self.args else ()
        names = [ref.id for ref in refs if ref.id != ITEM or self.for_each is None]
        source = [self.for_each] if isinstance(self.for_each, str) else []
        return list(dict.fromkeys([*self.depends_on, *names, *source]))

    def mentions(self, name: str) -> bool:
        """Whether it uses `name` other than as the source of its items."""
        return name in self.depends_on or any(ref.id == name for ref in refs_in(self.args))

    @model_validator(mode="after")
    def _check(self) -> Self:
        if not self.id.strip() or len(self.id) > 200 or "[" in self.id:
            raise PlanError(f"The id {self.id[:40]!r} must have 1 to 200 characters and no '['.")
        if self.args is not None and self.tool is None:
            raise PlanError(f"Subtask {self.id!r} has `args` but no `tool` to pass them to.")
        return self

    @field_validator("args")
    @classmethod
    def _read_args(cls, args: Any) -> Any:
        return decode(args)

    @field_serializer("args")
    def _write_args(self, args: Any) -> Any:
        return encode(args)

    @field_validator("output_schema")
    @classmethod
    def _read_schema(cls, schema: Schema | None) -> Schema | None:
        return None if schema is None else restored(schema)

    @field_serializer("output_schema")
    def _write_schema(self, schema: Schema | None) -> dict[str, Any] | None:
        return None if schema is None else stored(schema)


def is_one_call(subtask: Subtask) -> bool:
    """Whether the plan gives the subtask's call, and no worker goes on from its reply."""
    return subtask.args is not None and not subtask.follow_up
