"""What a tool returns reaches the plan as the object that it is."""

from dataclasses import dataclass
from typing import Annotated

import pytest
from langchain_core.messages import ToolMessage
from langchain_core.runnables import RunnableConfig
from langchain_core.tools import BaseTool, InjectedToolCallId, StructuredTool, ToolException, tool

from planner_agent import Ref, create_planner_agent
from tests.support.plans import call, plan


@dataclass
class Order:
    total: int


def echo(value: object) -> object:
    """Give it back."""
    return value


def outputs(run, source, *path, **args):
    steps = plan(call("a", source.name, **args), call("b", "echo", value=Ref("a", *path)))
    return run(create_planner_agent(None, [source, echo]), steps)["results"]


@pytest.mark.parametrize("handler", ["handle_tool_error", "handle_validation_error"])
@pytest.mark.parametrize("value", [{"total": 3}, Order(3), 3, None, (1, 2), ["x"], '{"total": 3}'])
@pytest.mark.parametrize("form", ["func", "coroutine"])
def test_a_tool_that_handles_errors_gives_its_object(run, handler, value, form):
    async def later():
        return value

    code = {"func": lambda: value} if form == "func" else {"coroutine": later}
    source = StructuredTool.from_function(name="source", description="d", **code, **{handler: True})

    got = run(create_planner_agent(None, [source]), plan(call("a", "source")))["results"]["a"]

    assert (got.status, got.output, type(got.output)) == ("done", value, type(value))


@pytest.mark.parametrize(("n", "said"), [(1, "Sold out"), ("x", "Give a number")])
def test_a_handled_error_is_no_result(run, n, said):
    def order(n: int) -> dict:
        """Order."""
        raise ToolException("Sold out")

    source = StructuredTool.from_function(order, handle_tool_error=True, handle_validation_error="Give a number")

    step = outputs(run, source, n=n)["a"].steps[0]

    assert (step.outcome, step.observation) == ("error", said)


def test_a_tool_with_an_injected_id_gives_its_object(run):
    @tool
    def order(call_id: Annotated[str, InjectedToolCallId], config: RunnableConfig) -> dict:
        """Order."""
        return {"seen": [bool(call_id), config["metadata"]["subtask"]]}

    assert outputs(run, order, "seen")["b"].output == [True, "a"]


@pytest.mark.parametrize(("status", "outcome"), [("success", "ok"), ("error", "error")])
def test_a_message_that_the_tool_writes_is_read_as_one(run, status, outcome):
    @tool
    def order(call_id: Annotated[str, InjectedToolCallId]) -> ToolMessage:
        """Order."""
        return ToolMessage("Said", tool_call_id=call_id, status=status)

    step = outputs(run, order)["a"].steps[0]

    assert (step.outcome, step.observation) == (outcome, "Said")


def test_content_without_an_artifact_is_its_object(run):
    @tool(response_format="content_and_artifact")
    def order() -> tuple[dict, None]:
        """Order."""
        return {"total": 3}, None

    assert outputs(run, order, "total")["b"].output == 3


def test_a_tool_class_keeps_its_own_state(run):
    class Counter(BaseTool):
        count: int = 0

        def _run(self) -> dict:
            self.count += 1
            return {"count": self.count}

    counter = Counter(name="counter", description="d", handle_tool_error=True)

    assert [outputs(run, counter, "count")["b"].output for _ in range(2)] == [1, 2]
    assert counter.count == 2
