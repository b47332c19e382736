"""A plan's parameters and the inputs of one run."""

import re
from collections.abc import Mapping
from difflib import get_close_matches
from typing import Any

from pydantic import ValidationError

from planner_agent.errors import PlanError
from planner_agent.plan.dag import Plan, unknown
from planner_agent.plan.parameters import why_invalid
from planner_agent.plan.parsing import place_of
from planner_agent.plan.refs import copy_of
from planner_agent.plan.subtask import is_computed, is_one_call

_IN_BRACES = re.compile(r"(?<!\{)\{(\w+)\}")
_MOST_CHARS_IN_GOAL = 200


def checked_inputs(plan: Plan, given: Mapping[str, Any]) -> dict[str, Any]:
    """The inputs as their parameters' types, with the defaults. Raises `PlanError`."""
    inputs, problems = dict(given), _strays(plan, given)
    for name, parameter in plan.parameters.items():
        if name not in given and parameter.required:
            problems.append(_missing(plan, name))
            continue
        value = given[name] if name in given else copy_of(parameter.default)
        try:
            inputs[name] = parameter.validated(value)
        except ValidationError as error:
            what = "input" if name in given else "default of"
            problems.append(f"The {what} {name!r} must be {parameter.annotation}. {why_invalid(error)}")
    if problems:
        raise PlanError(*problems[:10])
    return inputs


def _missing(plan: Plan, name: str) -> str:
    """A slip in a subtask's name makes a parameter, too."""
    close = get_close_matches(name, [subtask.id for subtask in plan.subtasks[:1000]], n=1, cutoff=0.8)
    hint = f" Or did you mean the subtask {close[0]!r}?" if close else ""
    return f"{place_of(plan, name)}The plan needs the input {name!r}.{hint}"


def _strays(plan: Plan, given: Mapping[str, Any]) -> list[str]:
    """A worker is shown every input, so a plan that has one may be given more than its parameters."""
    if not (plan.parameters or plan.source):
        return []
    known = {*plan.all_parameters, *(subtask.id for subtask in plan.subtasks if subtask.recall is not None)}
    has_worker = not all(is_computed(subtask) or is_one_call(subtask) for subtask in plan.subtasks)
    left = [name for name in plan.parameters if name not in given]
    return [
        f"The plan was given an {unknown(str(name), plan.parameters, 'input')}"
        for name in given
        if name not in known and (not has_worker or get_close_matches(str(name), left))
    ]


def filled_goal(plan: Plan, inputs: Mapping[str, Any]) -> str:
    """The goal with each `{parameter}` filled in. A long value stays a name, since workers are shown it anyway."""

    def filled(braces: re.Match[str]) -> str:
        if braces[1] not in plan.parameters or braces[1] not in inputs:
            return braces[0]
        value = inputs[braces[1]]
        text = ", ".join(map(str, value[:_MOST_CHARS_IN_GOAL])) if isinstance(value, list | tuple) else str(value)
        return text if text.strip() and len(text) <= _MOST_CHARS_IN_GOAL and "\n" not in text else f"<{braces[1]}>"

    return _IN_BRACES.sub(filled, plan.goal)
