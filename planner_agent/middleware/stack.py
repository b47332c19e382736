"""An agent's middleware, sorted by where each one acts. One whose meaning cannot be kept is refused here."""

from collections.abc import Callable, Sequence
from typing import Any

from langchain.agents.middleware import (
    AgentMiddleware,
    HumanInTheLoopMiddleware,
    ModelCallLimitMiddleware,
    ModelFallbackMiddleware,
    ModelRetryMiddleware,
    PIIMiddleware,
    ToolCallLimitMiddleware,
)
from langchain_core.messages import SystemMessage, ToolCall
from langchain_core.runnables import Runnable

from planner_agent.compat.agents import middleware_of
from planner_agent.compat.middleware import jumps_of
from planner_agent.errors import SetupError
from planner_agent.react.approval import InterruptOn
from planner_agent.workers.registry import WorkerRegistry

Middleware = AgentMiddleware[Any, Any, Any]

_STATE_HOOKS = ("before_agent", "before_model", "after_model", "after_agent")
_HOOKS = (*_STATE_HOOKS, "wrap_model_call", "wrap_tool_call")
# Classes are known by their names, so that no provider's package need be installed.
_LEAVE_REPLIES_ALONE = {
    "AnthropicPromptCachingMiddleware",
    "ContextEditingMiddleware",
    "ModelFallbackMiddleware",
    "ModelRetryMiddleware",
    "ModelRouterMiddleware",
    "OpenAIPromptCachingMiddleware",
}
_SUPPORTED = _LEAVE_REPLIES_ALONE | {
    "FilesystemFileSearchMiddleware",
    "HumanInTheLoopMiddleware",
    "LLMToolEmulator",
    "ModelCallLimitMiddleware",
    "ModelRefusalMiddleware",
    "PIIMiddleware",
    "ToolCallLimitMiddleware",
    "ToolErrorMiddleware",
    "ToolRetryMiddleware",
}
_AS_A_WORKER = "Give it to a `create_agent` graph, and pass that in `workers=`."
_FEWER_TOOLS = "Leave it out: where there are many tools, a worker is shown those that fit its subtask."
_ALTERNATIVES = {
    "SummarizationMiddleware": "Bound the history with `Limits(max_history_tokens=...)`.",
    "TodoListMiddleware": "Leave it out: `result['plan']` and `result['results']` are the list and its progress.",
    "LLMToolSelectorMiddleware": _FEWER_TOOLS,
    "ProviderToolSearchMiddleware": _FEWER_TOOLS,
    "ToolSearchMiddleware": _FEWER_TOOLS,
}
_PLACED_BY_US = (HumanInTheLoopMiddleware, ModelCallLimitMiddleware, PIIMiddleware, ToolCallLimitMiddleware)
"""Their hooks assume one model call at a time, on one conversation, so we apply their settings where those belong."""


def forms(middleware: Middleware, hook: str) -> tuple[Callable[..., Any] | None, Callable[..., Any] | None]:
    """The hook's sync form and its async form, where the middleware has them."""

    def own(name: str) -> Callable[..., Any] | None:
        is_inherited = getattr(type(middleware), name) is getattr(AgentMiddleware, name)
        return None if is_inherited else getattr(middleware, name)

    return own(hook), own(f"a{hook}")


class Stack:
    def __init__(self, middleware: Sequence[Middleware], system_prompt: str | SystemMessage | None) -> None:
        for each in middleware:
            _check(each)
        if len({each.name for each in middleware}) < len(middleware):
            raise SetupError("Two of the middleware have the same name. Remove or rename one.")
        self.all = list(middleware)
        self.system = SystemMessage(system_prompt) if isinstance(system_prompt, str) else system_prompt
        self.tools = [tool for each in middleware for tool in getattr(each, "tools", ())]
        self.pii = [each for each in middleware if isinstance(each, PIIMiddleware)]
        self.model_limits = [each for each in middleware if isinstance(each, ModelCallLimitMiddleware)]
        self.retries_models = any(isinstance(m, ModelFallbackMiddleware | ModelRetryMiddleware) for m in middleware)

        def having(hook: str, *also: type[Middleware]) -> list[Middleware]:
            found = (each for each in middleware if any(forms(each, hook)))
            return [each for each in found if isinstance(each, also) or not isinstance(each, _PLACED_BY_US)]

        self.before_agent, self.before_model = having("before_agent"), having("before_model")
        self.after_model, self.after_agent = having("after_model")[::-1], having("after_agent")[::-1]
        self.before_calls = having("after_model", ToolCallLimitMiddleware)[::-1]
        self.around_model = having("wrap_model_call")
        around_tool = having("wrap_tool_call", PIIMiddleware)
        self.around_tool = [each for each in around_tool if getattr(each, "apply_to_tool_results", True)]
        self.reads_replies = bool(self.after_model) or not all(map(_leaves_replies_alone, self.around_model))
        self.hides_output = self.reads_replies or any(each.apply_to_output for each in self.pii)

    def approvals(self, given: InterruptOn | None) -> InterruptOn:
        """The agent's `interrupt_on`, with the rules of the human-in-the-loop middleware."""
        rules = dict(given or {})
        for each in self.all:
            if not isinstance(each, HumanInTheLoopMiddleware):
                continue
            for name, rule in each.interrupt_on.items():
                if name in rules:
                    raise SetupError(f"{each.name} and `interrupt_on` both have a rule for {name!r}. Keep one.")
                rules[name] = {"description": _description(each.description_prefix), **rule}
        return rules

    def check_reach(self, registry: WorkerRegistry) -> None:
        """Raises `SetupError` if there is a call that the middleware could not cover."""
        per_call = [*self.before_model, *self.before_calls, *self.around_model, *self.around_tool, *self.model_limits]
        for name, worker in registry.workers.items():
            if name in registry.loops or not isinstance(worker.runner, Runnable):
                continue
            unshared = [each for each in self.pii if each not in middleware_of(worker.runner)]
            if outside := [*(each for each in per_call if each not in self.pii), *unshared]:
                also = ", or give that graph the same object too" if outside[0] in self.pii else ""
                raise SetupError(
                    f"{outside[0].name} cannot reach the calls inside the graph of the worker {name!r}. Use "
                    f"Worker(tools=[...]) or `react_graph` in its place, or wrap the graph in a tool{also}."
                )


def _description(prefix: str) -> Callable[[ToolCall, Any, Any], str]:
    return lambda call, state, runtime: f"{prefix}\n\nTool: {call['name']}\nArgs: {call['args']}"


def _leaves_replies_alone(middleware: Middleware) -> bool:
    written_in = {hook.__qualname__.partition(".")[0] for hook in forms(middleware, "wrap_model_call") if hook}
    return written_in <= {"dynamic_prompt", *_LEAVE_REPLIES_ALONE}


def _is_a_librarys(cls: type) -> bool:
    """The decorators make their classes in the module of the base class."""
    package = cls.__module__.partition(".")[0]
    is_known = package in ("langchain", "langchain_anthropic", "langchain_openai", "deepagents")
    return is_known and issubclass(cls, AgentMiddleware) and cls.__module__ != AgentMiddleware.__module__


def _check(middleware: object) -> None:
    if not isinstance(middleware, AgentMiddleware):
        raise SetupError(f"`middleware` takes instances of LangChain's AgentMiddleware, not {middleware!r}.")
    name, kind = middleware.name, type(middleware)
    library = next(filter(_is_a_librarys, kind.__mro__), None)
    if library and library.__name__ not in _SUPPORTED:
        alternative = _ALTERNATIVES.get(library.__name__, _AS_A_WORKER)
        raise SetupError(f"{name} would not mean the same in an agent that plans. {alternative}")
    if isinstance(middleware, _PLACED_BY_US):
        for hook in (*_HOOKS, *(f"a{each}" for each in _HOOKS)):
            if getattr(kind, hook) is not getattr(library, hook):
                raise SetupError(f"{name} overrides `{hook}`, which would not run. Move that to its own middleware.")
    if isinstance(middleware, HumanInTheLoopMiddleware) and middleware.interrupt_mode != "batched":
        raise SetupError(f"{name} can ask only in its default form here. Leave out `interrupt_mode`.")
    for hook in _STATE_HOOKS:
        if jumps := set(jumps_of(middleware, hook)) - {"end"}:
            raise SetupError(
                f"{name}.{hook} may jump to {min(jumps)!r}, but a plan has no such place; only 'end' is followed. "
                "To ask a model again, call the handler again in `wrap_model_call`."
            )
