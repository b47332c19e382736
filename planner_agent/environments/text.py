"""A `reset` and `step` text environment, such as ALFWorld or WebShop, as one exclusive tool."""

from collections.abc import Mapping
from typing import Any

from langchain_core.tools import StructuredTool, ToolException

from planner_agent.errors import SetupError
from planner_agent.marks import exclusive
from planner_agent.react.protocols.text import ENVIRONMENT


class TextEnvironment:
    """Call `reset` for the opening text, give `tool` to an agent, then read `reward` and `done`.

    `env.step(action)` gives an observation, a reward and `done`, as in TextWorld and Gym, or Gymnasium's five.
    """

    def __init__(
        self, env: Any, *, name: str = "act", description: str = "Take one action, and see what happens."
    ) -> None:
        if not all(callable(getattr(env, method, None)) for method in ("reset", "step")):
            raise SetupError(f"A text environment needs `reset` and `step`, which {type(env).__name__} lacks.")
        self._env, self._begun = env, False
        self.reward = 0.0
        """The reward of the last step."""
        self.done = False

        def step(action: str) -> str:
            return self._step(action)

        self.tool = exclusive(
            StructuredTool.from_function(
                step, name=name, description=description, handle_tool_error=True, metadata={ENVIRONMENT: True}
            )
        )

    def reset(self, *args: Any, **kwargs: Any) -> str:
        """Begin an episode. The arguments go to the environment's own `reset`."""
        seen = self._env.reset(*args, **kwargs)
        self._begun, self.reward, self.done = True, 0.0, False
        return _text(seen[0] if isinstance(seen, tuple) else seen)

    def _step(self, action: str) -> str:
        if not self._begun:
            raise SetupError("The environment has not begun. Call its `reset()` before you run the agent.")
        if self.done:
            raise ToolException("The episode is over. Give your result.")
        seen, reward, done, *rest = self._env.step(action)
        truncated = len(rest) == 2 and _sole(rest[0])
        self.reward, self.done = float(_sole(reward) or 0), bool(_sole(done) or truncated)
        return _text(seen) + (f"\n\nThe episode is over, with reward {self.reward:g}." if self.done else "")


def _sole(value: Any) -> Any:
    """ALFWorld's own wrapper gives batches, even of one game."""
    if not isinstance(value, list | tuple):
        return value
    if len(value) != 1:
        raise SetupError(f"The environment runs {len(value)} games at once. Use a batch size of 1.")
    return value[0]


def _text(seen: Any) -> str:
    seen = _sole(seen)
    return str(seen["feedback"] if isinstance(seen, Mapping) and "feedback" in seen else seen).strip()
