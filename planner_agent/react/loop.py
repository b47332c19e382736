"""The settings of one ReAct loop. `graph.py` wires its three steps: `reason.py`, `act.py` and `observe.py`."""

from collections.abc import Callable, Coroutine
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, Self

from planner_agent.errors import SetupError
from planner_agent.examples import Examples
from planner_agent.models.model import Model
from planner_agent.react.approval import Approvals, InterruptOn, Reach
from planner_agent.react.catalogue import LONG, Catalogue
from planner_agent.react.input import SubtaskInput
from planner_agent.react.protocols import PROTOCOLS, ToolMode
from planner_agent.react.steps import History, ReactStep
from planner_agent.react.tools import Toolbox
from planner_agent.runtime.run import CallContext

Policy = Callable[[CallContext, "ReactLoop", SubtaskInput, History], Coroutine[Any, Any, ReactStep | None]]
"""Another way to choose the next step. Where it gives None, the model is prompted as usual."""


@dataclass(frozen=True)
class ReactLoop:
    model: Model | None
    tools: Toolbox
    instructions: str = ""
    approvals: Approvals = field(default_factory=Approvals)
    tool_mode: ToolMode | None = None
    examples: Examples = ()
    thinks: bool = True
    """False for Act-only: the model is asked for no thoughts."""
    max_steps: int | None = None
    """A limit of its own, at which it gives up without being told to conclude."""
    policy: Policy | None = None

    def __post_init__(self) -> None:
        if self.tool_mode not in (None, *PROTOCOLS):
            raise SetupError(f"tool_mode must be one of {', '.join(PROTOCOLS)}, not {self.tool_mode!r}.")
        if self.tools.built_in and self.tool_mode not in (None, "native"):
            raise SetupError(f"A provider's built-in tools need tool_mode='native', not {self.tool_mode!r}.")

    @classmethod
    def of(
        cls, model: Model, tools: Toolbox, instructions: str, interrupt_on: InterruptOn | None, **settings: Any
    ) -> Self:
        """A loop with approvals of its own."""
        return cls(model, tools, instructions, Approvals(interrupt_on, Reach.of_tools(tools)), **settings)

    @cached_property
    def catalogue(self) -> Catalogue | None:
        return Catalogue(self.tools) if len(self.tools) > LONG else None

    @property
    def callable_tools(self) -> Toolbox:
        """Its tools, and the one that searches them if they are too many to show."""
        return self.catalogue.tools if self.catalogue else self.tools
