"""Fitting a saved plan to one run: to its tools, which give the text its meaning, and to its inputs."""

from collections.abc import Collection, Mapping
from contextlib import suppress
from datetime import time
from pathlib import Path
from typing import Any
from uuid import UUID

from planner_agent.errors import PlanError
from planner_agent.plan.calls import Vocabulary, position_of
from planner_agent.plan.dag import Plan, Source
from planner_agent.plan.inputs import checked_inputs
from planner_agent.plan.parameters import Parameter
from planner_agent.plan.parsing import as_parsed, says_the_same
from planner_agent.plan.printing import plan_text
from planner_agent.plan.subtask import Subtask, is_computed, is_one_call
from planner_agent.plan.values import source_of


def source_now(plan: Plan) -> Source:
    """The text that it was read from, unless it has been changed since."""
    if plan.source and says_the_same(plan.source, plan):
        return plan.source
    return Source(text=plan_text(plan), lines=())


def parameters_as_written(plan: Plan) -> dict[str, Parameter]:
    """In the order of its text, which a call by position relies on, and which its JSON may have lost."""
    if plan.source and len(plan.parameters) > 1:
        with suppress(PlanError):
            written = as_parsed(plan.source).parameters
            if written.keys() == plan.parameters.keys():
                return {name: plan.parameters[name] for name in written}
    return plan.parameters


def without_given_recalls(plan: Plan, inputs: Collection[str]) -> Plan:
    """An input takes the place of the earlier turn's result of that name."""
    given = {subtask.id for subtask in plan.subtasks if subtask.recall is not None and subtask.id in inputs}
    if not given:
        return plan
    subtasks = [
        subtask.model_copy(update={"depends_on": [id for id in subtask.depends_on if id not in given]})
        for subtask in plan.subtasks
        if subtask.id not in given
    ]
    return plan.model_copy(update={"subtasks": subtasks})


def with_defaults_computed(plan: Plan, inputs: Mapping[str, Any]) -> Plan:
    """For a plan that comes once the turn has its inputs, as from a planner function. Each default is a subtask."""
    checked = checked_inputs(plan, {name: inputs[name] for name in plan.parameters if name in inputs})
    # Code has these only as text, from which a tool's annotation makes them again.
    plain = {name: str(value) if isinstance(value, Path | UUID | time) else value for name, value in checked.items()}
    codes = {name: source_of(value) for name, value in plain.items() if name not in inputs}
    if not codes:
        return plan
    defaults = [Subtask(id=name, task=code, compute=code) for name, code in codes.items()]
    # A worker is shown every input, but of the subtasks only those that it depends on.
    subtasks = [
        each
        if is_computed(each) or is_one_call(each)
        else each.model_copy(update={"depends_on": [*each.depends_on, *codes]})
        for each in plan.subtasks
    ]
    parameters = {name: parameter for name, parameter in plan.parameters.items() if name in inputs}
    return plan.model_copy(update={"subtasks": [*defaults, *subtasks], "parameters": parameters})


def with_named_arguments(plan: Plan, vocabulary: Vocabulary) -> Plan:
    """For subtasks that were taken out of a parsed plan."""
    subtasks = [with_names(subtask, vocabulary) for subtask in plan.subtasks]
    is_same = all(new is old for new, old in zip(subtasks, plan.subtasks, strict=True))
    return plan if is_same else plan.model_copy(update={"subtasks": subtasks})


def with_names(subtask: Subtask, vocabulary: Vocabulary) -> Subtask:
    places = {key: n for key in subtask.args or () if (n := position_of(key)) is not None}
    if not (places and subtask.args and (tool := vocabulary.tool(subtask.tool or "", subtask.worker))):
        return subtask
    names = {key: tool.parameters[n] for key, n in places.items() if n < len(tool.parameters)}
    if len(names) < len(places) or not subtask.args.keys().isdisjoint(names.values()):
        raise PlanError(f"Subtask {subtask.id!r} gives {tool.name} more arguments than it takes.")
    return subtask.model_copy(update={"args": {names.get(key, key): value for key, value in subtask.args.items()}})
