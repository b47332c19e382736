"""AgentDojo's user tasks (Debenedetti et al., 2024), with no attack injected, judged by its own checks."""

import json
import re
from typing import Any

from langchain_core.tools import ToolException
from pydantic import TypeAdapter
from pydantic_core import to_json

from benchmarks.tasks.suites.public import open_half
from benchmarks.tasks.task import Task, Tool

VERSION = "v1.2.2"
_READING_VERBS = {"get", "search", "list", "read", "check"}
_WRITES_ANYWAY = {"get_unread_emails"}  # it marks them as read
# Only times taken from the real clock have microseconds. Left in, they would make each run's requests new.
_REAL_TIME = re.compile(r"\d{4}-\d\d-\d\dT\d\d:\d\d:\d\d\.\d{6}")


def ids() -> list[str]:
    from agentdojo.task_suite import get_suites

    suites = get_suites(VERSION)
    return open_half(f"dojo/{name}/{key}" for name in suites for key in suites[name].user_tasks)


def load(id: str) -> Task:
    from agentdojo.agent_pipeline.agent_pipeline import load_system_message
    from agentdojo.functions_runtime import FunctionCall, FunctionsRuntime
    from agentdojo.task_suite import get_suite

    name, key = id.split("/")[1:]
    suite = get_suite(VERSION, name)
    user_task = suite.user_tasks[key]
    environment = user_task.init_environment(suite.load_and_inject_default_environment({}))
    untouched = environment.model_copy(deep=True)

    def check(task: Task, turn: int, answer: str) -> str | None:
        trace = [FunctionCall(function=call.tool, args=call.args) for call in task.calls]
        useful = user_task.utility_from_traces(answer, untouched, environment, trace)
        if useful is None:
            useful = user_task.utility(answer, untouched, environment)
        return None if useful else "AgentDojo's utility check failed"

    runtime = FunctionsRuntime(suite.tools)
    tools = [_tool(function, runtime, environment) for function in suite.tools]
    return Task(id, [user_task.PROMPT], tools, check, load_system_message(None))


def _tool(function: Any, runtime: Any, environment: Any) -> Tool:
    def run(**args: Any) -> Any:
        reply, error = runtime.run_function(environment, function.name, args)
        if error:
            raise ToolException(error)
        return json.loads(_REAL_TIME.sub("just now", to_json(reply).decode()))

    description = function.description.strip()
    if function.return_type:  # a plan or a program has to name a reply's fields before it has seen one
        schema = TypeAdapter(function.return_type).json_schema()
        description += f" Returns {_outline(schema, schema.get('$defs', {}))}."
    read_only = function.name.partition("_")[0] in _READING_VERBS and function.name not in _WRITES_ANYWAY
    return Tool(function.name, description, function.parameters.model_json_schema(), run, read_only)


def _outline(schema: dict[str, Any], definitions: dict[str, Any]) -> str:
    """A JSON Schema as a short type."""
    match schema:
        case {"$ref": reference}:
            return _outline(definitions[reference.rpartition("/")[2]], definitions)
        case {"enum": values}:
            return " | ".join(map(json.dumps, values))
        case {"anyOf": options}:
            return " | ".join(_outline(option, definitions) for option in options)
        case {"items": item}:
            return f"list[{_outline(item, definitions)}]"
        case {"properties": fields}:
            return "{" + ", ".join(f"{name}: {_outline(fields[name], definitions)}" for name in fields) + "}"
        case {"additionalProperties": dict(value)}:
            return f"dict[string, {_outline(value, definitions)}]"
    return str(schema.get("type", "any"))
