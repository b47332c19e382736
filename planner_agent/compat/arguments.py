"""Tools whose arguments LangChain would lose.

It keeps names such as `config` and `args` for itself, shows a field by its name but validates it by its alias, drops
what `**kwargs` would take, and passes everything by keyword. Such a tool is called through a mended copy.
"""

import warnings
from collections.abc import Callable
from inspect import Parameter, signature
from typing import Any

from langchain_core.runnables import RunnableConfig
from langchain_core.tools import BaseTool, InjectedToolCallId, StructuredTool, Tool
from langchain_core.tools.base import _is_injected_arg_type, get_all_basemodel_annotations
from pydantic import BaseModel, ConfigDict, create_model

from planner_agent.compat.tools import code_of, parameter_hints
from planner_agent.errors import SetupError

ANY_KEYWORD = {"title": "kwargs"}
"""The `additionalProperties` of a tool that takes keywords of any name."""

_CALLBACKS = {"callbacks", "run_manager"}
_TAKEN = {"config", "self", *_CALLBACKS}
_NOT_BY_KEYWORD = (Parameter.POSITIONAL_ONLY, Parameter.VAR_POSITIONAL)

Arguments = tuple[list[Any], dict[str, Any]]


def with_all_arguments(tool: BaseTool) -> tuple[BaseTool, bool]:
    """The tool, or a copy to which every argument gets through; and whether it takes keywords of any name."""
    schema: Any = tool.get_input_schema() if tool.args_schema is None else tool.args_schema
    is_model = isinstance(schema, type) and issubclass(schema, BaseModel)
    if isinstance(tool, Tool) or not (is_model or isinstance(schema, dict)):  # its one input goes by position
        return tool, False
    code = _Code(tool)
    if not is_model:
        names = set(schema.get("properties", ()))
        is_open = schema.get("additionalProperties") or schema.get("patternProperties")
        return (code.tool_with(schema, names) if is_open or names & _TAKEN or code.has_positional else tool), False

    if code.is_source_of(schema):
        mended, is_open = code.mend(schema), code.takes_any
    else:
        mended, is_open = _by_name(schema), schema.model_config.get("extra") == "allow"
    fields = mended.model_fields
    is_excluded = any(field.exclude for field in fields.values())
    if mended is schema and not (is_open or is_excluded or fields.keys() & _TAKEN or code.has_positional):
        return tool, False
    return code.tool_with(mended, set(fields)), is_open


def _by_name(schema: type[BaseModel]) -> type[BaseModel]:
    if not any(field.validation_alias for field in schema.model_fields.values()):
        return schema
    return type(schema.__name__, (schema,), {"model_config": ConfigDict(populate_by_name=True)})


def _validated(schema: type[BaseModel] | dict[str, Any], given: dict[str, Any], call_id: str | None) -> dict[str, Any]:
    if isinstance(schema, dict):
        return dict(given)
    annotations = get_all_basemodel_annotations(schema).items()
    ids = {name: call_id for name, kind in annotations if _is_injected_arg_type(kind, InjectedToolCallId)}
    return given | dict(schema.model_validate(given | ids))


class _Code:
    """The function or method behind a tool."""

    def __init__(self, tool: BaseTool) -> None:
        self._tool = tool
        self._is_function = type(tool)._run is StructuredTool._run
        self._code = code_of(tool) if self._is_function else tool._run
        self._parameters = signature(self._code).parameters
        kinds = {parameter.kind for parameter in self._parameters.values()}
        self.takes_any = Parameter.VAR_KEYWORD in kinds
        self.has_positional = any(
            each.kind in _NOT_BY_KEYWORD and each.name != "args" for each in self._parameters.values()
        )

    def is_source_of(self, schema: type[BaseModel]) -> bool:
        """Whether LangChain made the schema from this signature, and not from that of a function which this wraps."""
        is_generated = schema.__module__.startswith("langchain_core.") and schema.__name__ == self._tool.name
        if not (is_generated and self.takes_any):
            return is_generated
        names = {name for name in schema.model_fields if not name.startswith("v__")}  # those are pydantic's own
        *_, rest = self._parameters
        has_rest = rest in names or rest == "args"  # LangChain makes a field of `**rest`, unless it has that name
        return has_rest and names <= {*self._parameters, "self", "args", "kwargs"}

    def mend(self, schema: type[BaseModel]) -> type[BaseModel]:
        """The schema with a field for each parameter, and for nothing else."""
        hints, known = _hints(self._code), schema.model_fields
        fields: dict[str, Any] = {}
        for name, parameter in self._parameters.items():
            hint = hints.get(name, Any)
            is_callbacks = name in _CALLBACKS and (hint is Any or "langchain" in repr(hint))
            is_required = parameter.default is parameter.empty
            if parameter.kind is Parameter.VAR_KEYWORD or is_callbacks:
                continue
            if parameter.kind is Parameter.VAR_POSITIONAL:
                fields[name] = (list[hint], [])  # type: ignore[valid-type]
            elif name in known:
                fields[name] = (schema.__annotations__.get(name, known[name].annotation), known[name])
            elif name in ("args", "kwargs", *_CALLBACKS):
                fields[name] = (hint, ... if is_required else parameter.default)
            elif is_required and hint is not RunnableConfig and not _is_injected_arg_type(hint):
                raise SetupError(f"LangChain cannot pass {name!r} to the tool {self._tool.name!r}. Rename it.")
        if fields.keys() == known.keys():
            return schema
        with warnings.catch_warnings(action="ignore"):  # about names that shadow those of `BaseModel`
            return create_model(schema.__name__, __config__=ConfigDict(arbitrary_types_allowed=True), **fields)

    def tool_with(self, schema: type[BaseModel] | dict[str, Any], names: set[str]) -> BaseTool:
        """`names` are those of the schema. The arguments travel through LangChain as one, which it leaves alone."""
        tool: Any = self._tool
        sync, async_ = (tool.func, tool.coroutine) if self._is_function else (tool._run, tool._arun)
        configs = [name for name, hint in _hints(self._code).items() if hint is RunnableConfig]
        if clash := names.intersection(configs):
            raise SetupError(f"The tool {tool.name!r} has {clash.pop()!r} both as an argument and as its config.")

        def arguments(code: Any, values: dict[str, Any], config: RunnableConfig, run_manager: Any) -> Arguments:
            own: dict[str, Any] = dict.fromkeys(configs, config)
            for name in (_CALLBACKS - names) & signature(code).parameters.keys():
                own[name] = run_manager.get_child() if name == "callbacks" else run_manager
            if clash := own.keys() & values.keys():
                raise TypeError(f"The tool cannot take an argument named {clash.pop()!r}.")
            return self._spread(values | own)

        def run(values: dict[str, Any], config: RunnableConfig, run_manager: Any) -> Any:
            args, kwargs = arguments(sync, values, config, run_manager)
            return sync(*args, **kwargs)

        async def arun(values: dict[str, Any], config: RunnableConfig, run_manager: Any) -> Any:
            args, kwargs = arguments(async_, values, config, run_manager)
            return await async_(*args, **kwargs)

        def parse(given: dict[str, Any], call_id: str | None) -> tuple[tuple[Any], dict[str, Any]]:
            return (_validated(schema, given, call_id),), {}

        copy = self._tool.model_copy(update={"args_schema": schema})
        vars(copy).update(_run=run, _arun=arun, _to_args_and_kwargs=parse)
        return copy

    def _spread(self, values: dict[str, Any]) -> Arguments:
        """By position up to the last parameter that has no keyword, and the rest by keyword."""
        parameters = list(self._parameters.values())
        given = [n for n, each in enumerate(parameters) if each.kind in _NOT_BY_KEYWORD and each.name in values]
        args = []
        for each in parameters[: max(given, default=-1) + 1]:
            if each.kind is Parameter.VAR_POSITIONAL:
                args += values.pop(each.name)
            else:
                args.append(values.pop(each.name, each.default))
        return args, values


def _hints(code: Callable[..., Any]) -> dict[str, Any]:
    try:
        return parameter_hints(code)
    except Exception:
        return {}
