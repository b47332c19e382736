"""A typed answer. Whatever the subtasks already hold in the right type is put in by code, not by a model."""

from collections.abc import Callable, Mapping
from contextlib import suppress
from typing import Any

from langchain_core.messages import BaseMessage
from langchain_core.utils.json_schema import dereference_refs
from pydantic import BaseModel, TypeAdapter

from planner_agent.citations import check_citations
from planner_agent.errors import SetupError
from planner_agent.models.faults import Refused
from planner_agent.models.model import Model, ModelCall
from planner_agent.models.reply import Reply
from planner_agent.plan import Plan, Subtask
from planner_agent.plan.schemas import conform
from planner_agent.prompts import extras
from planner_agent.react.schemas import loosen, strict
from planner_agent.results import SubtaskResult, leaves
from planner_agent.roles.repair import Unusable, ask_until_usable
from planner_agent.runtime.run import CallContext
from planner_agent.storage.records import Key
from planner_agent.text import as_text, describe_error, parse_json

_WHOLE = ""  # in place of a field's name, for a format that is itself a row or a list of rows


class ResponseFormat:
    def __init__(self, given: Any) -> None:
        if type(given).__module__.startswith("langchain.agents"):  # a ToolStrategy or a ProviderStrategy
            given = given.schema
        try:
            self._adapter = None if isinstance(given, dict) else TypeAdapter(given)
            self.schema: dict[str, Any] = self._adapter.json_schema() if self._adapter else given
        except Exception as error:
            raise SetupError(f"response_format must be a type or a JSON Schema: {error}") from error
        if str(ref := self.schema.get("$ref")).startswith("#/$defs/"):  # a class that refers to itself
            self.schema = {"$defs": self.schema["$defs"], **self.schema["$defs"][str(ref).rpartition("/")[2]]}
        fields = {_WHOLE: self.schema, **self.schema.get("properties", {})}
        self._slots = {
            name: slot for name, field in fields.items() if isinstance(field, dict) and (slot := _slot(field))
        }
        self.types: dict[str, type[BaseModel]] = {}
        """The types that a planner may give to subtasks, by name."""
        wanted = {name for name, _ in self._slots.values()} - {"Citation"}
        _collect(self._adapter.core_schema if self._adapter else {}, wanted, self.types)

    def validate(self, value: Any) -> Any:
        return self._adapter.validate_python(value) if self._adapter else conform(value, self.schema)

    def assemble(self, plan: Plan, results: Mapping[str, SubtaskResult]) -> dict[str, Any]:
        """The fields that the plan's typed subtasks fill. Two fields of one type are left to the model."""
        filled: dict[str, Any] = {}
        slots = list(self._slots.values())
        for field, (name, many) in self._slots.items():
            typed = [s for s in plan.subtasks if _type_name(s) == name]
            # A fan-out that refines the rows of another speaks for both.
            refined = {subtask.for_each for subtask in typed if isinstance(subtask.for_each, str)}
            found = [results[subtask.id] for subtask in typed if subtask.id not in refined]
            rows = [row.output for row in leaves(found) if row.status == "done"]
            rows = [row for row in rows if not isinstance(row, list)]  # a fan-out over nothing
            if typed and [slot[0] for slot in slots].count(name) == 1 and (many or len(rows) == 1):
                filled[field] = rows if many else rows[0]
        return filled

    def left(self, filled: Mapping[str, Any]) -> dict[str, Any] | None:
        """The schema of what a model must still write, if anything."""
        if not filled:
            return self.schema
        fields = {name: field for name, field in self.schema.get("properties", {}).items() if name not in filled}
        required = [name for name in self.schema.get("required", ()) if name in fields]
        return {**self.schema, "properties": fields, "required": required} if fields else None

    def complete(self, filled: Mapping[str, Any], written: Any = None) -> Any:
        if _WHOLE in filled:
            return self.validate(filled[_WHOLE])
        return self.validate({**(written if isinstance(written, dict) else {}), **filled} if filled else written)

    async def write(
        self,
        ctx: CallContext,
        model: Model,
        place: Key,
        prompt: Callable[[float], list[BaseMessage]],
        filled: Mapping[str, Any],
        results: Mapping[str, SubtaskResult],
    ) -> Any:
        """Have the model write the rest. Raises ValueError if it cannot."""
        held_to = _for_provider(self.left(filled) or {}) if model.has_structured_output else None

        def read(reply: Reply) -> Any:
            if reply.refusal or reply.cut:
                raise ValueError(f"The model refused: {reply.refusal}" if reply.refusal else "The reply was cut off.")
            written = parse_json(reply.text)
            if held_to:
                written = loosen(written, held_to)
            response = self.complete(filled, written)
            # Assembled rows were checked by their own subtasks.
            own = response
            if isinstance(response, BaseModel | dict):
                own = [value for name, value in dict(response).items() if name not in filled]
            check_citations(own, results.values())
            return response

        def messages(scale: float) -> list[BaseMessage]:
            system, *rest = prompt(scale)
            form = extras.STRUCTURED.format(schema=as_text(self.left(filled)))
            return [system.model_copy(update={"content": f"{system.text}\n\n{form}"}), *rest]

        def complaint(fault: Exception) -> str:
            return extras.STRUCTURED_REPAIR.format(problem=describe_error(fault))

        async def ask(schema: dict[str, Any] | None) -> Any:
            call = ModelCall("responder", messages, schema=schema)
            try:
                return await ask_until_usable(ctx, model, (*place, "typed"), call, read, complaint)
            except Unusable as last:
                raise ValueError(describe_error(last.fault)) from None

        if held_to:
            with suppress(Refused):  # each provider has its own bounds on a schema, and the prompt has it too
                return await ask(strict(held_to))
        return await ask(None)


def _for_provider(schema: dict[str, Any]) -> dict[str, Any] | None:
    """The schema without references. None if structured output cannot describe it: a list, an open dict or a tree."""
    try:
        plain = _nulls_required(dereference_refs(schema))
    except (KeyError, ValueError):  # a reference to something outside it
        return None
    is_closed = plain.get("type") == "object" and plain.get("properties") and not plain.get("additionalProperties")
    has_open_part = is_closed and "'description': 'JSON'" in str(strict(plain))  # what `strict` puts in its place
    return plain if is_closed and not has_open_part else None


def _nulls_required(schema: Any) -> Any:
    """In a strict schema null stands for a field that is left out. Where it is a value, it must stay one."""
    if isinstance(schema, list):
        return [_nulls_required(each) for each in schema]
    if not isinstance(schema, dict):
        return schema
    schema = {key: _nulls_required(value) for key, value in schema.items()}
    if schema.get("type") == "object":
        nullable = [name for name, field in schema.get("properties", {}).items() if _allows_null(field)]
        schema["required"] = [*schema.get("required", ()), *nullable]
    return schema


def _allows_null(field: Any) -> bool:
    return {"type": "null"} in (shape := strict(field, 1)).get("anyOf", [shape])


def _type_name(subtask: Subtask) -> str | None:
    schema = subtask.output_schema
    return schema.__name__ if isinstance(schema, type) else (schema or {}).get("title")


def _slot(field: Mapping[str, Any]) -> tuple[str, bool] | None:
    """The named type that a field holds, and whether it holds a list of them."""
    for option in field.get("anyOf", [field]):
        many = option.get("type") == "array" and isinstance(option.get("items"), dict)
        if ref := (option["items"] if many else option).get("$ref"):
            return ref.rpartition("/")[2], many
    return None


def _collect(core: Any, wanted: set[str], types: dict[str, type[BaseModel]]) -> None:
    if isinstance(core, dict) and core.get("type") == "model" and core["cls"].__name__ in wanted:
        types[core["cls"].__name__] = core["cls"]
    if isinstance(core, dict | list):
        for inner in core.values() if isinstance(core, dict) else core:
            _collect(inner, wanted, types)
