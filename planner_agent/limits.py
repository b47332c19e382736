"""The bounds that make every run end."""

from typing import Annotated

from pydantic import BaseModel, ConfigDict, Field, NonNegativeFloat, NonNegativeInt, PositiveFloat, PositiveInt

Price = Annotated[tuple[NonNegativeFloat, ...], Field(min_length=2, max_length=4)]

MAX_AGENT_NESTING = 8
MAX_GOAL_CHARS = 1_000_000
MAX_STEER_CHARS = 10_000
MAX_STEERS = 100  # of one run
MAX_REPLY_CHARS = 1_000_000
MAX_CALLS_A_TURN = 128
MAX_ITERATOR_ITEMS = 5_000_000
MAX_MEDIA = 20  # images and files in one prompt
MAX_MEDIA_CHARS = 16_000_000  # of their base64


class Limits(BaseModel):
    """Limits of one run. Budgets of calls, tokens, cost and time include the agents nested in it."""

    model_config = ConfigDict(frozen=True, extra="forbid")

    max_parallel: PositiveInt = 32
    max_steps: PositiveInt = 12
    """Turns of one subtask's ReAct loop."""
    max_subtasks: PositiveInt = 1000
    """Subtasks in the plan, and items in one fan-out."""
    max_replans: NonNegativeInt = 3
    max_rounds: NonNegativeInt = 25
    """How often the planner may write more lines after it has seen the results."""
    max_depth: Annotated[int, Field(ge=0, lt=MAX_AGENT_NESTING)] = 0
    """Levels of sub-plans below the plan. From 1 on, the agent has the worker "planner"."""
    max_model_calls: PositiveInt = 1000
    max_history_tokens: NonNegativeInt = 8000
    """How much of the earlier conversation reaches the planner."""
    max_tokens: PositiveInt | None = None
    max_cost: PositiveFloat | None = None
    prices: Price | dict[str, Price] | None = None
    """The price of a million (input, output) tokens, for all models or by name.

    A third figure is for input that is read from the provider's cache, and a fourth for input that is written to it.
    """
    model_timeout: PositiveFloat = 180
    """The longest that a model may stay silent."""
    tool_timeout: PositiveFloat = 120
    run_timeout: PositiveFloat = 3600
    """Running time. Waiting for a person does not count."""

    def price(self, model: str) -> Price | None:
        return self.prices.get(model) if isinstance(self.prices, dict) else self.prices
