"""The planner, the re-planner and the responder: each a model with its instructions, or a function."""

from collections.abc import Callable, Mapping, Sequence
from copy import copy
from dataclasses import dataclass
from typing import Any, Self

from langchain_core.messages import HumanMessage
from langchain_core.runnables import Runnable

from planner_agent import prompts
from planner_agent.errors import SetupError
from planner_agent.examples import Examples, role_examples
from planner_agent.models.model import Model, ModelLike
from planner_agent.results import Call
from planner_agent.runtime.calls import Invocation, perform
from planner_agent.runtime.run import CallContext
from planner_agent.storage.records import Key


@dataclass(frozen=True)
class Role:
    """The model, instructions and examples of the planner, the re-planner or the responder."""

    model: ModelLike | None = None
    """By default, the agent's."""
    instructions: str = ""
    examples: Examples = ()


RoleLike = Role | ModelLike | Callable[[Any], Any]


class BoundRole:
    """A role in one agent: with its model and all its instructions, or with its function."""

    def __init__(self, name: str, role: RoleLike | None, model: Model | None = None, system_prompt: str = "") -> None:
        self.name = name
        self.function: Callable[[Any], Any] | None = None
        if isinstance(role, Runnable | str):
            role = Role(role)
        elif callable(role):
            self.function, role, model = role, Role(), None
        elif not isinstance(role, Role | None):
            raise SetupError(f"`{name}` must be a Role, a model or a function, not {type(role).__name__}.")
        role = role or Role()
        self.model = model if role.model is None else Model.of(role.model)
        self.customised = bool(role.model or role.instructions or role.examples)
        self.rules = prompts.join(system_prompt, role.instructions)
        self.examples = role_examples(role.examples, name)
        self.instructions = prompts.join(self.rules, self.examples)
        self.own_instructions = prompts.join(role.instructions, self.examples)
        """Without the agent's system prompt."""

    def also_told(self, text: str) -> Self:
        told = copy(self)
        told.rules, told.instructions = prompts.join(self.rules, text), prompts.join(self.instructions, text)
        return told

    def __bool__(self) -> bool:
        return bool(self.model or self.function)

    async def call(self, ctx: CallContext, place: Key, state: Mapping[str, Any], said: Sequence[str] = ()) -> Any:
        """The function's answer for this state, and for what a reviewer has `said`.

        It is recorded, so a resumed run does not ask again.
        """
        assert self.function
        shown = {key: value for key, value in state.items() if key != "turn"}
        shown["messages"] = [*state.get("messages", []), *map(HumanMessage, said)]
        invocation = Invocation.of(self.function, lambda config: dict(shown), trusted=True)
        step = await perform(ctx, (self.name, *place), Call(name=self.name), invocation)
        return step.observation
