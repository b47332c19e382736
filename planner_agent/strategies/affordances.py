"""The `can` hook: how likely a skill is to succeed now. SayCan weighs it, and `guard` enforces it."""

from collections.abc import Callable, Mapping
from inspect import iscoroutinefunction
from string import Formatter
from typing import Any

from langchain_core.tools import BaseTool

from planner_agent.errors import Contradiction, SetupError
from planner_agent.marks import ToolLike, _marked, to_tool
from planner_agent.text import as_text, preview

Can = Callable[[str, Mapping[str, Any]], float]
"""Given a skill and the subtask's state (`goal`, `inputs`, the `calls` so far), a number from 0 to 1."""


def check_hook(can: Can) -> None:
    if not callable(can) or iscoroutinefunction(can):
        raise SetupError("`can` must be a plain function of a skill and a state.")


def affordance(can: Can, skill: str, state: Mapping[str, Any]) -> float:
    given = can(skill, state)
    if not (hasattr(given, "__float__") and 0 <= float(given) <= 1):
        raise SetupError(f"`can` must give a number from 0 to 1, but gave {preview(given, 80)} for {skill!r}.")
    return float(given)


def guard(tool: ToolLike, can: Can, skill: str | None = None) -> BaseTool:
    """A copy of the tool that is not called while `can` gives 0. That is a contradiction, so the agent re-plans.

    `skill` words the call for `can`, as in "pick up the {item}". By default it is the name, then the arguments.
    """
    check_hook(can)
    original = to_tool(tool)
    defaults = {name: spec.get("default") for name, spec in original.args.items()}
    for _, name, _, _ in Formatter().parse(skill or ""):
        if name is not None and name not in defaults:
            raise SetupError(f"`skill` names {{{name}}}, but {original.name} takes: {', '.join(defaults)}.")

    def precondition(args: dict[str, Any], state: Mapping[str, Any]) -> None:
        given = (as_text(args[name]) for name in defaults if name in args)
        words = skill.format_map(defaults | args) if skill else " ".join([original.name, *given])
        if not affordance(can, words, state):
            raise Contradiction(f"It is not possible now to {words}.")

    return _marked(original, precondition=precondition)
