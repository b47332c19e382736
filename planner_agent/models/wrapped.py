"""The chat models inside what `bind`, `with_config` and `with_fallbacks` give.

Each is called by itself, since the form of a request, its price and its faults depend on the provider.
"""

from dataclasses import dataclass, field, replace
from typing import Any

from langchain_core.language_models import BaseChatModel
from langchain_core.runnables import Runnable, RunnableBinding, RunnableWithFallbacks

from planner_agent.errors import SetupError


@dataclass(frozen=True)
class Unwrapped:
    chat: BaseChatModel
    options: dict[str, Any] = field(default_factory=dict)
    bindings: tuple[RunnableBinding[Any, Any], ...] = ()
    """Those that carry a config, from the inside out."""
    gives_way_on: tuple[type[BaseException], ...] = ()
    """The errors after which the next model is asked."""

    def configured(self, runnable: Runnable[Any, Any]) -> Runnable[Any, Any]:
        for each in self.bindings:
            runnable = RunnableBinding(bound=runnable, config=each.config, config_factories=each.config_factories)
        return runnable

    @property
    def metadata(self) -> dict[str, Any]:
        merged = dict(self.chat.metadata or {})
        for each in self.bindings:
            merged |= each.config.get("metadata", {})
        return merged


def unwrap(model: object) -> list[Unwrapped]:
    """In the order in which they are tried."""
    if isinstance(model, BaseChatModel):
        return [Unwrapped(model)]
    if isinstance(model, RunnableWithFallbacks):
        *earlier, last = [inner for each in model.runnables for inner in unwrap(each)]
        errors = tuple(model.exceptions_to_handle)
        return [*(replace(each, gives_way_on=each.gives_way_on + errors) for each in earlier), last]
    if isinstance(model, RunnableBinding):
        if model.kwargs.get("tools"):
            raise SetupError("The model has tools bound to it. Give it without them, and pass them as `tools`.")
        own = (model,) if model.config or model.config_factories else ()
        return [
            replace(each, options={**each.options, **model.kwargs}, bindings=each.bindings + own)
            for each in unwrap(model.bound)
        ]
    raise SetupError(
        f"`model` must be a chat model or a model's name, not {type(model).__name__}. "
        "A chat model may be wrapped by `bind`, `with_config` and `with_fallbacks`."
    )
