"""Tools as people have them: every kind of callable, every name of an argument, and a provider's own."""

import asyncio
import functools
from typing import Annotated

import pytest
from langchain_core.messages import AIMessage
from langchain_core.runnables import RunnableConfig
from langchain_core.tools import BaseTool, InjectedToolCallId, StructuredTool, create_schema_from_function, tool
from langgraph.prebuilt import ToolRuntime
from pydantic import BaseModel, ConfigDict, Field

from planner_agent import SetupError, Worker, create_planner_agent, exclusive, read_only
from planner_agent.testing import ScriptedModel

GOAL = {"goal": "Do it"}


def called(run, like, call):
    model = ScriptedModel(plan=f"a = {call}\nend")
    step = run(create_planner_agent(model, [like]), GOAL)["results"]["a"].steps[0]
    assert step.outcome == "ok", step.observation
    return step.observation


def as_function(function):
    return function


def as_async_tool(function):
    @functools.wraps(function)
    async def wrapper(*args, **kwargs):
        return function(*args, **kwargs)

    return tool(wrapper, description="A tool.")


@pytest.mark.parametrize("make", [as_function, as_async_tool])
def test_names_that_langchain_keeps_for_itself_reach_a_function(run, make):
    def f(config: str, args: list[str], kwargs: int, callbacks: list[str], run_manager: str, runtime: str):
        return [config, args, kwargs, callbacks, run_manager, runtime]

    call = 'f(config="c", args=["a"], kwargs="1", callbacks=["b"], run_manager="m", runtime="r")'
    assert called(run, make(f), call) == ["c", ["a"], 1, ["b"], "m", "r"]


@pytest.mark.parametrize("name", ["config", "run_manager", "callbacks", "self", "runtime", "args", "kwargs", "a-b"])
def test_any_name_in_a_json_schema_reaches_the_tool(run, name):
    async def echo(**given):
        return given

    schema = {"type": "object", "properties": {name: {"type": "string"}}}
    f = StructuredTool(name="f", description="Echo.", args_schema=schema, coroutine=echo, handle_tool_error=True)
    assert called(run, f, f'f(**{{"{name}": "x"}})') == {name: "x"}


def test_every_form_of_parameter_is_filled(run):
    def f(a: int, /, b: int = 2, *rest: int, c: int = 3, **options: str):
        return [a, b, rest, c, options]

    def g(*args: int, **kwargs):
        return [args, kwargs]

    assert called(run, f, 'f(a=1, rest=[5, 6], config="x", copy="y")') == [
        1,
        2,
        (5, 6),
        3,
        {"config": "x", "copy": "y"},
    ]
    assert called(run, g, "g(args=[1], n=2)") == [(1,), {"n": 2}]


def test_what_is_injected_still_comes_beside_such_arguments(run):
    def f(
        config: str, own: RunnableConfig, rt: ToolRuntime, id: Annotated[str, InjectedToolCallId], callbacks=None, **k
    ):
        return [config, "configurable" in own, rt.state["goal"], id, callbacks is not None, k]

    assert called(run, f, 'f(config="c", n=1)') == ["c", True, "Do it", "seeded", True, {"n": 1}]


def test_aliased_excluded_and_extra_fields_reach_the_tool(run):
    class Trip(BaseModel):
        model_config = ConfigDict(extra="allow")
        origin: str = Field("Seoul", alias="from")
        seats: int = Field(1, exclude=True)

    f = StructuredTool(name="f", description="A trip.", args_schema=Trip, func=lambda **given: given)
    assert called(run, f, 'f(origin="Busan", seats="2", pet=True)') == {"origin": "Busan", "seats": 2, "pet": True}


def test_a_tool_class_takes_them_too_and_keeps_its_state(run):
    class Runner(BaseTool):
        name: str = "f"
        description: str = "Run."
        calls: int = 0

        def _run(self, args: list[str], config: str = "", run_manager=None):
            self.calls += 1
            return [args, config, run_manager is not None]

    runner = Runner()
    assert called(run, runner, 'f(args=["-l"], config="c")') == [["-l"], "c", True]
    assert runner.calls == 1


def test_a_tool_that_could_not_get_an_argument_is_refused():
    def hidden(_id: str): ...

    def twice(config: RunnableConfig): ...

    schema = {"type": "object", "properties": {"config": {"type": "string"}}}
    for like in (hidden, StructuredTool(name="twice", description="No.", args_schema=schema, func=twice)):
        with pytest.raises(SetupError, match=r"hidden|twice"):
            create_planner_agent(ScriptedModel(), [like])


@pytest.mark.parametrize("mode", ["native", "json", "text"])
def test_a_worker_may_write_a_keyword_as_the_listing_shows_it(run, mode):
    schema = {"type": "object", "properties": {"from": {"type": "string"}, "to": {"type": "string"}}}
    rate = StructuredTool(name="rate", description="A rate.", args_schema=schema, func=lambda **given: given)
    model = ScriptedModel(plan='a = task("Get")\nend', subtasks={"a": [("rate", {"from_": "A", "to": "B"}), "Done."]})
    result = run(create_planner_agent(model, [rate], tool_mode=mode), GOAL)
    assert result["results"]["a"].steps[0].observation == {"from": "A", "to": "B"}


def test_a_partial_hides_what_it_has_bound(run):
    async def weather(host: str, city: str, key: str = "", days: int = 1) -> list[str]:
        """The forecast."""
        return [host, city, key]

    model = ScriptedModel(plan='a = weather("Seoul")\nend')
    result = run(create_planner_agent(model, [functools.partial(weather, "h", key="secret")]), GOAL)
    assert result["results"]["a"].output == ["h", "Seoul", "secret"]
    assert "weather(city: str, days=1) -> list[str]: The forecast." in model.calls[0].prompt


def test_a_callable_object_is_named_after_its_class(run):
    class WebSearch:
        def __call__(self, query: str) -> str:
            return query

    class Slow:
        async def __call__(self, n: int):
            return n

    assert called(run, WebSearch(), 'web_search(query="q")') == "q"
    assert called(run, Slow(), 'slow(n="1")') == 1
    assert called(run, functools.cache(double), "double(n=2)") == 4


def double(n: int):
    return 2 * n


def rows(n: int):
    yield from range(n)


async def async_rows(n: int):
    for i in range(n):
        yield i


def wrapped_rows(n: int):
    return async_rows(n)


def wrapped_coroutine(n: int):
    return asyncio.sleep(0, list(range(n)))


@pytest.mark.parametrize("function", [rows, async_rows, wrapped_rows, wrapped_coroutine])
def test_code_that_waits_to_be_read_is_run(run, function):
    assert called(run, function, f"{function.__name__}(n=2)") == [0, 1]
    assert called(run, functools.partial(function, n=1), f"{function.__name__}()") == [0]


def test_a_marked_function_or_method_stays_callable(run):
    class Shop:
        price = 3

        @read_only
        def cost(self, n: int):
            return n * self.price

    marked = exclusive(read_only(double))
    assert (marked(2), marked.invoke({"n": 2}), Shop().cost(2)) == (4, 4, 6)
    assert asyncio.run(read_only(asyncio.sleep)(0, "awake")) == "awake"
    result = run(create_planner_agent(ScriptedModel(plan="a = cost(2)\nend"), [Shop().cost]), GOAL)
    assert (result["results"]["a"].output, result["effects"]) == (6, [])


def test_built_in_tools_go_to_workers_and_the_planner_is_told(run):
    offered = []

    class Recording(ScriptedModel):
        def bind_tools(self, tools, **options):
            offered.append([each for each in tools if "function" not in each])
            return self

    search, maps = {"type": "web_search"}, {"google_maps": {}}
    found = AIMessage([{"type": "server_tool_call", "name": "web_search", "id": "1", "args": {}}, "Found."])
    plan = 'a = task("Search")\nb = ask("Sum up", a)\nc = double(1).assumes("even")\nd = task("Go", b).by("guide")\nend'
    model = Recording(plan=plan, subtasks={"a": found})
    agent = create_planner_agent(model, [read_only(double), search], workers={"guide": Worker(tools=[rows, maps])})
    assert run(agent, GOAL)["results"]["a"].output == "Found."
    assert offered == [[search], [maps]]
    assert "built in: web_search" in model.calls[0].prompt
    assert "built in: google_maps" in model.calls[0].prompt


@pytest.mark.parametrize(
    ("like", "options"),
    [
        ({"type": "web_search"}, {"tool_mode": "json"}),
        ({"type": "web_search"}, {"interrupt_on": {"web_search": True}}),
        ({"type": "mcp", "server_label": "shop"}, {}),
        ({"type": "function", "function": {"name": "f"}}, {}),
    ],
)
def test_a_dict_that_cannot_keep_its_meaning_is_refused(like, options):
    with pytest.raises(SetupError):
        create_planner_agent(ScriptedModel(), [like], **options)


def test_a_wrapper_that_takes_any_keyword_keeps_the_schema_that_it_was_given(run):
    def rent(item: str, days: int): ...

    schema = create_schema_from_function("rent", rent)
    wrapped = StructuredTool(name="rent", description="Rent.", args_schema=schema, func=lambda **args: args)
    model = ScriptedModel(plan='r = rent("van", 2)\nend')

    result = run(create_planner_agent(model, [wrapped]), {"goal": "Rent"})

    assert "rent(item: str, days: int)" in model.calls[0].prompt
    assert result["results"]["r"].output == {"item": "van", "days": 2}
