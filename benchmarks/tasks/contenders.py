"""The agents. Each gets the same model, tools and system prompt, and keeps the conversation between turns."""

from collections.abc import Callable, Sequence
from importlib.util import find_spec
from typing import Any

from langchain.agents import create_agent
from langchain_core.language_models import BaseChatModel
from langchain_core.runnables import Runnable
from langgraph.checkpoint.memory import InMemorySaver

from benchmarks.tasks.task import Task
from planner_agent import Limits, create_planner_agent, read_only

Agent = Runnable[Any, Any]


def _planner(model: BaseChatModel, task: Task, pace: float, limits: Limits) -> Agent:
    tools = [read_only(task.timed(tool, pace)) if tool.read_only else task.timed(tool, pace) for tool in task.tools]
    return create_planner_agent(
        model, tools, system_prompt=task.system_prompt, limits=limits, checkpointer=InMemorySaver()
    )


def _react(model: BaseChatModel, task: Task, pace: float, limits: Limits, middleware: Sequence[Any] = ()) -> Agent:
    tools = [task.timed(tool, pace) for tool in task.tools]
    agent = create_agent(
        model, tools, system_prompt=task.system_prompt, middleware=middleware, checkpointer=InMemorySaver()
    )
    # As many model calls as the planner may make, at two steps each.
    return agent.with_config(recursion_limit=2 * limits.max_model_calls)


def _code_mode(model: BaseChatModel, task: Task, pace: float, limits: Limits) -> Agent:
    from langchain_quickjs import CodeInterpreterMiddleware

    # Its default caps on time, calls and output could cut a right program short.
    interpreter = CodeInterpreterMiddleware(
        ptc=[tool.name for tool in task.tools], timeout=600, max_ptc_calls=2_000, max_result_chars=100_000
    )
    return _react(model, task, pace, limits, [interpreter])


CONTENDERS: dict[str, Callable[[BaseChatModel, Task, float, Limits], Agent]] = {
    "planner": _planner,
    "create_agent": _react,
    "code_mode": _code_mode,
}


def lacking(name: str) -> str | None:
    """What a contender needs and does not have."""
    absent = name == "code_mode" and not find_spec("langchain_quickjs")
    return "it needs `pip install langchain-quickjs`" if absent else None
