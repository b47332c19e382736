"""BFCL's multi-turn base tasks (Patil et al., 2025), judged after each turn by its state and response checks.

BFCL's own driver passes calls to `eval`. Here the gold calls are parsed, and only its two checkers are used.
"""

import ast
import copy
import inspect
import json
from contextlib import suppress
from functools import cache, wraps
from importlib import import_module
from pathlib import Path
from typing import Any

from langchain_core.tools import ToolException
from pydantic_core import to_jsonable_python

from benchmarks.tasks.suites.public import json_lines, open_half
from benchmarks.tasks.task import Function, Task, Tool

_FILE = "BFCL_v4_multi_turn_base.json"
_JSON_TYPES = {"dict": "object", "float": "number"}


def ids() -> list[str]:
    return open_half(_entries(_FILE))


def load(id: str) -> Task:
    from bfcl_eval.eval_checker.multi_turn_eval.multi_turn_checker import response_checker, state_checker

    entry = _entries(_FILE)[id]
    backends, gold_backends = _backends(entry), _backends(entry)
    gold = Task(id, [], _tools(gold_backends), lambda *_: None)
    judged = 0

    def check(task: Task, turn: int, answer: str) -> str | None:
        nonlocal judged
        idle, judged = len(task.calls) == judged, len(task.calls)
        gold.calls.clear()
        for name, args in gold_calls(task, turn):
            with suppress(ToolException):  # a failure is a reply like any other
                gold.call(name, **args)
        if not gold.calls:
            return None
        if not (verdict := state_checker(backends, gold_backends))["valid"]:
            return f"state differs: {', '.join(verdict['details']['differences'])}"
        if not (verdict := response_checker(_replies(task), _replies(gold), turn))["valid"]:
            return f"no call gave: {', '.join(verdict['details']['missing_items'])}"
        return "no call in this turn" if idle else None

    offered = [tool for tool in _tools(backends) if tool.name not in entry.get("excluded_function", [])]
    return Task(id, [messages[0]["content"] for messages in entry["question"]], offered, check)


def gold_calls(task: Task, turn: int) -> list[tuple[str, dict[str, Any]]]:
    """The reference solution of a turn, with every argument named."""
    tools = _tools(_backends(_entries(_FILE)[task.id]))
    functions = {tool.name: tool.function for tool in tools}
    return [parse_call(text, functions) for text in _entries(f"possible_answer/{_FILE}")[task.id]["ground_truth"][turn]]


def parse_call(text: str, functions: dict[str, Function]) -> tuple[str, dict[str, Any]]:
    """Raises `ValueError` unless the text calls one of the functions with literals."""
    match ast.parse(text.strip(), mode="eval").body:
        case ast.Call(func=ast.Name(id=name), args=args, keywords=keywords) if name in functions:
            named = {str(keyword.arg): ast.literal_eval(keyword.value) for keyword in keywords}
            positional = zip(inspect.signature(functions[name]).parameters, map(ast.literal_eval, args), strict=False)
            return name, dict(positional) | named
    raise ValueError(f"Not a call of a known function: {text}")


def _data() -> Path:
    return Path(import_module("bfcl_eval").__path__[0], "data")


@cache
def _entries(file: str) -> dict[str, dict[str, Any]]:
    return {f"bfcl/{entry['id']}": entry for entry in json_lines(_data() / file)}


def _backends(entry: dict[str, Any]) -> dict[str, Any]:
    from bfcl_eval.constants.executable_backend_config import CLASS_FILE_PATH_MAPPING, STATELESS_CLASSES

    backends = {}
    for name in entry["involved_classes"]:
        backends[name] = backend = getattr(import_module(CLASS_FILE_PATH_MAPPING[name]), name)()
        if name not in STATELESS_CLASSES:
            scenario = copy.deepcopy(entry["initial_config"].get(name, {}))
            backend._load_scenario(scenario)  # noqa: SLF001 (BFCL has no public way)
    return backends


def _tools(backends: dict[str, Any]) -> list[Tool]:
    from bfcl_eval.constants.executable_backend_config import MULTI_TURN_FUNC_DOC_FILE_MAPPING as DOC_FILES

    return [
        _tool(doc, getattr(backend, doc["name"]))
        for name, backend in backends.items()
        for doc in json_lines(_data() / "multi_turn_func_doc" / DOC_FILES[name])
    ]


def _tool(doc: dict[str, Any], method: Function) -> Tool:
    """None is marked read-only: even `ls` depends on an earlier `cd`, and some reads draw random numbers."""

    @wraps(method)
    def run(**args: Any) -> Any:
        try:
            return to_jsonable_python(method(**args), fallback=str)
        except Exception as error:
            raise ToolException(f"Error during execution: {error}") from error

    # What precedes the marker describes the backend, and is the same in all of its tools.
    description = doc["description"].rpartition("Tool description: ")[2]
    if fields := doc.get("response", {}).get("properties"):
        description += f" Returns {{{', '.join(fields)}}}."
    return Tool(doc["name"], description, _json_schema(doc["parameters"]), run)


def _json_schema(schema: Any) -> Any:
    """BFCL names some types as Python does."""
    if not isinstance(schema, dict):
        return schema
    return {
        key: _JSON_TYPES.get(value, value) if key == "type" and isinstance(value, str) else _json_schema(value)
        for key, value in schema.items()
    }


def _replies(task: Task) -> list[str]:
    return [json.dumps(call.reply) for call in task.calls]
