"""Servers that lack tool calls or schemas, and the strict schemas that we send."""

import json
from typing import Any, Literal

import pytest
from jsonschema import Draft202012Validator
from langchain_core.tools import StructuredTool
from pydantic import BaseModel, Field

from planner_agent import Limits, create_planner_agent, read_only
from tests.support.loopback import UNPOOLED, Error, Loopback, Say
from tests.support.paths import DATA

pytestmark = pytest.mark.filterwarnings("ignore:This model does not support")  # from langchain-openai

GOAL = {"goal": "Find it"}
LOOK = 'a = task("Look")\nend'
NO_TOOLS = Error(400, "mock does not support tools")
NO_SCHEMA = Error(400, "'response_format' of type 'json_schema' is not supported with this model.")


@read_only
def search(query: str) -> str:
    """Search."""
    return f"about {query}"


def schema_of(request):
    body = request.body
    return (body.get("response_format", {}).get("json_schema") or body.get("text", {}).get("format", {})).get("schema")


def mode(request):
    return "native" if "tools" in request.body else "schema" if schema_of(request) else "json"


def action(**fields):
    return json.dumps({"thought": "", "action": fields})


def searcher(**faults):
    """Searches once and gives the result, in the mode that it is asked in, unless that mode has a fault."""

    def reply(request):
        if mode(request) in faults:
            return faults[mode(request)]
        if mode(request) == "native":
            return "Found." if "about x" in request.text else ("search", {"query": "x"})
        return action(result="Found.") if "about x" in request.text else action(tool="search", args={"query": "x"})

    return reply


@pytest.mark.parametrize(
    ("faults", "modes"),
    [
        ({"native": NO_TOOLS}, ["native", "schema", "schema"]),
        ({"native": Error(500, "tools param requires --jinja flag")}, ["native", "schema", "schema"]),
        ({"native": Error(404, "No endpoints found that support tool use.")}, ["native", "schema", "schema"]),
        ({"native": "<tool_call>search</tool_call>"}, ["native", "native", "schema", "schema"]),
        ({"native": NO_TOOLS, "schema": NO_SCHEMA}, ["native", "schema", "json", "json"]),
    ],
)
def test_a_missing_feature_is_stepped_down_from_once_and_remembered(run, faults, modes):
    with Loopback(LOOK, searcher(**faults)) as server:
        agent = create_planner_agent(server.model(default_headers=UNPOOLED), [search])
        outputs = [run(agent, GOAL)["results"]["a"].output for _ in range(2)]

    assert outputs == ["Found."] * 2
    assert [mode(request) for request in server.asked("worker")] == modes + modes[-2:]


def test_a_refused_tool_choice_is_dropped_and_native_calls_stay(run):
    def before(request):
        return "tool_choice" in request.body and Error(400, "tool_choice is not supported in thinking mode")

    with Loopback('a = task("Look").using(search)\nend', searcher(), before=before) as server:
        result = run(create_planner_agent(server.model(), [search]), GOAL)

    assert result["results"]["a"].output == "Found."
    assert [mode(request) for request in server.asked("worker")] == ["native"] * 3


def test_a_server_that_ignores_a_forced_call_is_stepped_down_from(run):
    with Loopback('a = task("Look").using(search)\nend', searcher(native="I guess it is y.")) as server:
        result = run(create_planner_agent(server.model(), [search]), GOAL)

    assert result["results"]["a"].output == "Found."


@pytest.mark.parametrize(
    "words",
    [
        "Your prompt was flagged.",
        "Unsupported value: 'temperature' does not support 0 with this model.",
        "An assistant message with 'tool_calls' must be followed by tool messages.",
    ],
)
def test_an_unrelated_refusal_changes_no_mode(run, words):
    with Loopback(LOOK, [Error(400, words), searcher()]) as server:
        agent = create_planner_agent(server.model(default_headers=UNPOOLED), [search])
        refused, fine = run(agent, GOAL), run(agent, GOAL)

    assert words[:20] in refused["results"]["a"].error
    assert fine["status"] == "done"
    assert {mode(request) for request in server.asked("worker")} == {"native"}


@pytest.mark.parametrize("as_hint", [False, True])
@pytest.mark.parametrize("pinned", ["native", "schema"])
def test_a_pinned_mode_is_kept_even_when_refused(run, pinned, as_hint):
    pin = {"tool_mode": pinned}
    with Loopback(LOOK, searcher(native=NO_TOOLS, schema=NO_SCHEMA)) as server:
        model = server.model(metadata={"planner_agent": pin if as_hint else {}})
        agent = create_planner_agent(model, [search], limits=Limits(run_timeout=60), **{} if as_hint else pin)
        result = run(agent, GOAL)

    assert "support" in result["results"]["a"].error
    assert [mode(request) for request in server.asked("worker")] == [pinned]


@pytest.mark.parametrize("streaming", [False, True])
@pytest.mark.parametrize("responses", [False, True])
def test_a_schema_bound_reply_that_is_cut_is_asked_for_again(run, responses, streaming):
    with Loopback(LOOK, [Say('{"thought": "', finish="length"), searcher()]) as server:
        model = server.model(use_responses_api=responses, streaming=streaming)
        result = run(create_planner_agent(model, [search], tool_mode="schema"), GOAL)

    assert result["results"]["a"].output == "Found."
    assert [mode(request) for request in server.asked("worker")] == ["schema"] * 3


def assert_strict(schema, depth=1):
    """The rules of OpenAI's Structured Outputs."""
    assert depth <= 10
    if "anyOf" in schema:
        assert schema.keys() == {"anyOf"}
        assert depth > 1
        for option in schema["anyOf"]:
            assert_strict(option, depth)
    elif schema["type"] == "object":
        assert schema.keys() == {"type", "properties", "required", "additionalProperties"}
        assert (schema["required"], schema["additionalProperties"]) == (list(schema["properties"]), False)
        for inner in schema["properties"].values():
            assert_strict(inner, depth + 1)
    elif schema["type"] == "array":
        assert schema.keys() == {"type", "items"}
        assert_strict(schema["items"], depth + 1)
    else:
        assert schema["type"] in ("string", "integer", "number", "boolean", "null")
        assert schema.keys() <= {"type", "enum", "description"}


def echo(name, parameters):
    return StructuredTool(name=name, description=name, args_schema=parameters, func=lambda **args: args)


def ask_with_schema(tool, args):
    """The schema that was sent, and what the tool observed when it was called with `args`."""
    reply = action(tool=tool.name, args=args)
    with Loopback(LOOK, [reply, action(result="Done.")]) as server:
        result = create_planner_agent(server.model(), [tool], tool_mode="schema").invoke(GOAL)
    schema = schema_of(server.asked("worker")[0])
    assert_strict(schema)
    Draft202012Validator(schema).validate(json.loads(reply))
    return result["results"]["a"].steps[0].observation


class Tree(BaseModel):
    name: str
    children: list["Tree"] = []


def test_python_types_become_strict_and_come_back():
    def file(
        tree: Tree,
        tags: dict[str, int],
        pair: tuple[int, str],
        kind: Literal["only"],
        mixed: Literal[1, "a"],
        anything: Any,
        either: int | list[str] | None = None,
        code: str = Field("7", description="Stays text"),
        size: int = 5,
    ) -> list:
        """File it."""
        return [tree.children[0].name, tags, pair, kind, mixed, anything, either, code, size]

    tree = {"name": "a", "children": '[{"name": "b"}]'}
    args = {"tree": tree, "tags": '{"x": 1}', "pair": '[1, "2"]', "kind": "only", "mixed": 1, "anything": "[3]"}

    seen = ask_with_schema(StructuredTool.from_function(file), args | {"either": ["4"], "code": "12", "size": None})

    assert seen == ["b", {"x": 1}, (1, "2"), "only", 1, [3], ["4"], "12", 5]


def test_json_schemas_become_strict_and_come_back():
    deep = {"type": "string"}
    for _ in range(12):
        deep = {"type": "object", "properties": {"in": deep}, "required": ["in"]}
    fields = {
        "map": {"type": ["object", "null"]},
        "list": {"type": ["array", "null"], "items": {"type": "integer"}},
        "one": {"oneOf": [{"const": "a"}, {"type": "number", "minimum": 0}]},
        "wrapped": {"allOf": [{"enum": ["x", "y"]}]},
        "any": True,
        "deep": deep,
    }
    args = {"map": '{"k": 1}', "list": [1], "one": "a", "wrapped": "x", "any": "2", "deep": None}

    seen = ask_with_schema(echo("file", {"type": "object", "properties": fields}), args)

    assert seen == {"map": {"k": 1}, "list": [1], "one": "a", "wrapped": "x", "any": 2}


@pytest.mark.skipif(not (DATA / "taskbench_tools.jsonl").exists(), reason="needs the TaskBench tools")
def test_the_schema_for_every_taskbench_tool_is_strict():
    rows = map(json.loads, (DATA / "taskbench_tools.jsonl").read_text(encoding="utf-8").splitlines())
    tools = {}
    for row in rows:
        listed = row.get("parameters") or [{"name": f"in{n}", "type": t} for n, t in enumerate(row["input_types"])]
        fields = {each["name"]: {"type": each["type"]} for each in listed}
        tools[row["name"]] = echo(row["name"], {"type": "object", "properties": fields, "required": list(fields)[:1]})

    tools = list(tools.values())
    with Loopback(LOOK, action(result="Done.")) as server:
        for start in range(0, len(tools), 10):
            create_planner_agent(server.model(), tools[start : start + 10], tool_mode="schema").invoke(GOAL)

    schemas = [schema_of(request) for request in server.asked("worker")]
    for schema in schemas:
        assert_strict(schema)
    assert sum(len(schema["properties"]["action"]["anyOf"]) - 3 for schema in schemas) == len(tools)
