"""One node of a plan."""

from collections.abc import Iterator
from typing import Any, Self

from pydantic import (
    BaseModel,
    ConfigDict,
    InstanceOf,
    NonNegativeFloat,
    PositiveInt,
    SerializationInfo,
    field_serializer,
    field_validator,
    model_validator,
)

from planner_agent.errors import PlanError
from planner_agent.plan.code import names_in
from planner_agent.plan.refs import ITEM, Each, Ref, decode, encode, refs_in
from planner_agent.plan.schemas import Schema, restored, stored

LAST = "last"
"""In the arguments and the condition of a loop, the reply before."""
ERROR = "error"
"""In a fallback, why the subtask failed."""
FOR_JSON = "for JSON"
"""The `context` of a `model_dump` that its caller will turn into JSON."""


class Subtask(BaseModel):
    """A piece of work, and what it waits for. Fields that hold code are Python over the names of other subtasks."""

    model_config = ConfigDict(frozen=True, extra="forbid", coerce_numbers_to_str=True)

    id: str
    task: str
    depends_on: list[str] = []
    tool: str | None = None
    """The first action. With `args` it is called without asking a model, and its observation is the output."""
    args: dict[str, Any] | None = None
    follow_up: bool = False
    """After the planned call, the worker reads the observation and goes on until `task` is done."""
    assumes: str | None = None
    """What the rest of the plan takes for granted about the result."""
    for_each: str | list[Any] | InstanceOf[Each] | None = None
    allow_partial: bool = False
    worker: str | None = None
    output_schema: Schema | None = None
    final: bool = False
    """The output is the answer to the goal, so no further model call writes one."""

    compute: str | None = None
    """Code whose value is the output. No model or tool is called."""
    check: str | None = None
    """Code that must be true. Otherwise the subtask is contradicted."""
    ask: bool = False
    """The worker's model does the task with no tools."""
    given: dict[str, Any] | None = None
    """What the worker is shown, by name, besides `depends_on`. It takes the place of the item."""
    recall: str | None = None
    """The address of a result from an earlier turn of the thread, which is the output."""
    when: str | None = None
    """Code. If it is false, the subtask is not taken, and its output is None."""
    where: str | None = None
    """Code. An item for which it is false is not taken, and has no place in the fan-out's output."""
    fallback: str | None = None
    """Code whose value is the output if the subtask fails."""
    until: str | None = None
    """Code. The planned call is made again until this is true, and the output is the list of its replies."""
    every: NonNegativeFloat | None = None
    """Seconds between the rounds of a loop."""
    at_most: PositiveInt | None = None
    """The most calls of a loop: 100 by default, and never more than `Limits.max_subtasks`."""
    template: bool = False
    """Its `compute` is the template of a saved plan that was called, so values in it are written for people."""

    def __init__(self, /, **fields: Any) -> None:
        # Validation reads the JSON form, in which a user's own {"$ref": ...} has to be escaped.
        for name in ("args", "given"):
            if fields.get(name):
                list(refs_in(fields[name]))
                fields[name] = encode(fields[name])
        super().__init__(**fields)

    # Without this, pydantic would also send JSON through __init__ and escape it a second time.
    __init__.__pydantic_base_init__ = True  # type: ignore[attr-defined]

    @property
    def needs(self) -> list[str]:
        """The subtasks and named inputs that this one uses: `depends_on`, its `Ref`s, its code and `for_each`."""
        return list(dict.fromkeys([*self.depends_on, *self.reads, *self.sources]))

    @property
    def sources(self) -> list[str]:
        """The subtasks and inputs that its items come from."""
        if isinstance(self.for_each, Each):
            return [source.id for source in self.for_each.sources if isinstance(source, Ref)]
        return [self.for_each] if isinstance(self.for_each, str) else []

    @property
    def reads(self) -> Iterator[str]:
        """The subtasks and inputs whose values its arguments and its code use."""
        own = () if self.for_each is None else (ITEM,)
        in_loop = own if self.until is None else (*own, LAST)
        for values, hidden in ((self.args, in_loop), (self.given, own)):
            if values:
                yield from (ref.id for ref in refs_in(values) if ref.id not in hidden)
        for code in (self.compute, self.check, self.when, self.where):
            if code is not None:
                yield from (name for name in names_in(code) if name not in own)
        for code, hidden in ((self.until, in_loop), (self.fallback, (*own, ERROR))):
            if code is not None:
                yield from (name for name in names_in(code) if name not in hidden)

    def mentions(self, name: str) -> bool:
        """Whether it uses `name` other than as the source of its items."""
        return name in self.depends_on or name in self.reads

    @model_validator(mode="after")
    def _check(self) -> Self:
        if not self.id.strip() or len(self.id) > 200 or "[" in self.id:
            raise PlanError(f"The id {self.id[:40]!r} must have 1 to 200 characters and no '['.")
        if fault := self._fault():
            raise PlanError(f"Subtask {self.id!r} {fault}.")
        list(self.reads)  # raises if its code cannot be read
        return self

    def _fault(self) -> str | None:
        kinds = [name for name in ("tool", "compute", "check", "recall") if getattr(self, name) is not None]
        kinds += ["ask"] if self.ask else []
        if len(kinds) > 1:
            return f"has both `{kinds[0]}` and `{kinds[1]}`; give each its own subtask"
        if self.template and self.compute is None:
            return "has `template` but no `compute`"
        if self.args is not None and self.tool is None:
            return "has `args` but no `tool` to pass them to"
        if is_computed(self) and (self.assumes or self.worker or self.output_schema or self.follow_up):
            return "is code, so no worker sees it; test its value with a `check`"
        if self.where is not None and (self.for_each is None or self.when is not None):
            return "has `where`, so it needs `for_each` and cannot have `when`"
        if self.until is None:
            return "has `every` or `at_most` but no `until`" if self.every or self.at_most else None
        if not is_one_call(self) or self.assumes or self.output_schema:
            return "loops, so it must be a tool's call alone; let a later subtask read its replies"
        return None

    @field_validator("args", "given")
    @classmethod
    def _read_values(cls, values: Any) -> Any:
        return decode(values)

    @field_serializer("args", "given")
    def _write_values(self, values: Any, info: SerializationInfo) -> Any:
        return encode(values, is_for_json(info))

    @field_validator("for_each", mode="before")
    @classmethod
    def _read_source(cls, source: Any) -> Any:
        match source:
            case {"$each": sources}:
                return Each(*decode(sources))
            case {"$items": items}:
                return decode(items)
        return source

    @field_serializer("for_each")
    def _write_source(self, source: Any, info: SerializationInfo) -> Any:
        if isinstance(source, Each):
            return {"$each": encode(list(source.sources), is_for_json(info))}
        if isinstance(source, list) and is_for_json(info) and (items := encode(source, True)) != source:
            return {"$items": items}  # a bare list has never been read for tags
        return source

    @field_validator("output_schema")
    @classmethod
    def _read_schema(cls, schema: Schema | None) -> Schema | None:
        return None if schema is None else restored(schema)

    @field_serializer("output_schema")
    def _write_schema(self, schema: Schema | None) -> dict[str, Any] | None:
        return None if schema is None else stored(schema)


def is_for_json(info: SerializationInfo) -> bool:
    return info.mode_is_json() or info.context == FOR_JSON


def is_one_call(subtask: Subtask) -> bool:
    """Whether the plan gives the subtask's call, and no worker goes on from its reply."""
    return subtask.args is not None and not subtask.follow_up


def is_own_filter(subtask: Subtask) -> bool:
    """Whether its label is the comprehension that it runs, and so already has its code and its condition."""
    is_filter = subtask.compute is not None and subtask.where is not None
    return is_filter and subtask.task.startswith("[") and " if " in subtask.task


def is_computed(subtask: Subtask) -> bool:
    """Whether it needs no worker at all."""
    return subtask.compute is not None or subtask.check is not None or subtask.recall is not None


def read_by(subtask: Subtask) -> list[str]:
    """The needs whose values it gets. A worker reads its dependencies. For a call or code they are only an order."""
    return [*subtask.reads, *subtask.sources] if is_one_call(subtask) or is_computed(subtask) else subtask.needs
