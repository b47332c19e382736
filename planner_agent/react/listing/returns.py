"""The type of what a `Ref` to a tool's call passes."""

from inspect import signature, unwrap
from types import NoneType, UnionType
from typing import Any, Union, get_args, get_origin

from langchain_core.messages import ToolMessage
from langchain_core.tools import BaseTool
from langgraph.types import Command

from planner_agent.compat.tools import code_of, mcp_output_schema
from planner_agent.react.listing.named import NamedTypes, union
from planner_agent.react.listing.python_types import python_type, resolved
from planner_agent.react.listing.schema_types import result_type


def return_type(tool: BaseTool, types: NamedTypes) -> str:
    """Empty if nothing of use is known."""
    try:
        schema = mcp_output_schema(tool)
        written = _of_schema(schema, types) if schema else _of_annotation(tool, types)
    except Exception:  # whatever an annotation or a server says, the tool can still be called
        return ""
    return "" if written in ("Any", "dict") else written


def _of_schema(schema: dict[str, Any], types: NamedTypes) -> str:
    body = {key: value for key, value in schema.items() if key != "$defs"}
    for name, definition in schema.get("$defs", {}).items():
        if definition == body:  # a recursive type, which the server has also written out at the top
            return result_type({"$ref": f"#/$defs/{name}"}, schema, types)
    fields = schema.get("properties", {})
    # A server wraps a result that is no object, and we unwrap it.
    return result_type(fields["result"] if fields.keys() == {"result"} else schema, schema, types)


def _of_annotation(tool: BaseTool, types: NamedTypes) -> str:
    code = code_of(tool)
    found = signature(code)
    if found.return_annotation is found.empty:
        return "Any"
    function = unwrap(getattr(code, "func", code))  # of a partial
    annotation = resolved(found.return_annotation, getattr(function, "__globals__", {}))
    if tool.response_format == "content":
        options = _options(annotation)
    else:
        content, artifact = get_args(annotation)
        options = [content if each in (None, NoneType) else each for each in _options(artifact)]
    if any(map(_is_envelope, options)):
        return "Any"
    return union(python_type(each, types) for each in options)


def _options(annotation: Any) -> list[Any]:
    return list(get_args(annotation)) if get_origin(annotation) in (Union, UnionType) else [annotation]


def _is_envelope(annotation: Any) -> bool:
    """A message or a command is opened, and what is in it is not known. So it is with an MCP server's artifact."""
    cls = get_origin(annotation) or annotation
    return isinstance(cls, type) and (issubclass(cls, ToolMessage | Command) or cls.__name__ == "MCPToolArtifact")
