"""`--plan` and `--input`."""

import json
from collections.abc import Mapping, Sequence
from contextlib import suppress
from decimal import Decimal
from pathlib import Path
from typing import Any

from pydantic import ValidationError

from planner_agent.errors import PlanError, SetupError
from planner_agent.plan import Parameter, Plan
from planner_agent.plan.subtask import is_computed, is_one_call
from planner_agent.reading import read_text, unfenced, without_comments


def plan_in(path: Path) -> Plan:
    """From its text, or its JSON."""
    text = unfenced(read_text(path))
    is_json = path.suffix.lower() == ".json" or text.lstrip().startswith("{")
    plan = _from_json(text, path) if is_json else Plan.parse(text, str(path))
    if not (plan.subtasks or plan.answer):
        raise PlanError(f"{path} has no subtasks.")
    return plan


def _from_json(text: str, path: Path) -> Plan:
    try:
        return Plan.model_validate_json(without_comments(text))
    except ValidationError as error:
        first = error.errors()[0]
        where = "".join(f"{part}: " for part in first["loc"])
        raise PlanError(f"{path} is not a plan's JSON: {where}{first['msg']}.") from None
    except PlanError as error:
        raise PlanError(*(f"{path}: {problem}" for problem in error.problems)) from None


def needs_model(plan: Plan) -> bool:
    return not all(is_computed(each) or (is_one_call(each) and not each.assumes) for each in plan.subtasks)


def typed_inputs(options: Sequence[str]) -> dict[str, str]:
    """By name, the text of each `--input NAME=VALUE`."""
    inputs = {}
    for option in options:
        name, equals, value = option.partition("=")
        if not (name and equals):
            raise SetupError(f"--input takes NAME=VALUE, not {option!r}.")
        if name in inputs:
            raise SetupError(f"--input gives {name!r} twice. Write a list as JSON, as in {name}=[1,2].")
        inputs[name] = value
    return inputs


def converted(typed: Mapping[str, str], plan: Plan | None) -> dict[str, Any]:
    parameters = plan.parameters if plan else {}
    return {name: _converted(text, parameters.get(name, Parameter())) for name, text in typed.items()}


def _converted(text: str, parameter: Parameter) -> Any:
    """Where the type cannot be made from the text itself, or is not known, the text is JSON if it can be."""
    if parameter.type is not Any:
        with suppress(ValidationError):
            return parameter.validated(text)
    elif not (parameter.required or parameter.default is None):  # its default shows what is meant
        with suppress(ValidationError, PlanError):
            return Parameter(type(parameter.default)).validated(text)
    try:
        return json.loads(text, parse_float=Decimal if "Decimal" in parameter.annotation else float)
    except (ValueError, RecursionError):
        if parameter.annotation.startswith(("list", "set", "tuple", "dict")):
            raise SetupError(
                f"""--input takes a {parameter.annotation} as JSON, such as '["a", "b"]', not {text!r}."""
            ) from None
        return text
