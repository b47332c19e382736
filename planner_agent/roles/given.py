"""Fitting a plan or a patch that a person wrote to the agent that is to run it."""

import ast
import re
from collections.abc import Collection, Iterator, Mapping
from copy import deepcopy
from typing import Any

from planner_agent.errors import PlanError
from planner_agent.plan import Patch, Plan, Subtask
from planner_agent.plan.arguments import conversion_of
from planner_agent.plan.binding import (
    parameters_as_written,
    source_now,
    with_defaults_computed,
    with_named_arguments,
    with_names,
    without_given_recalls,
)
from planner_agent.plan.code import tree_of
from planner_agent.plan.dag import Source
from planner_agent.plan.exact import with_objects_of
from planner_agent.plan.inputs import checked_inputs
from planner_agent.plan.names import Before
from planner_agent.plan.parsing import NO_TOOLS, RESULT, Reading, reading_of
from planner_agent.plan.pending import is_literal
from planner_agent.plan.printing import patch_text
from planner_agent.plan.refs import exprs_in, refs_in
from planner_agent.plan.values import CONSTRUCTORS, value_of
from planner_agent.runtime.past import Past
from planner_agent.text import jsonable
from planner_agent.workers.registry import WorkerRegistry

_MOST_READINGS = 32
_ONLY_TOOLS = (
    "A plan can call only the agent's tools, its own lambdas, and what the plan language has built in. "
    "A Path, a UUID or a time can only be a whole argument."
)


def bound(plan: Plan, registry: WorkerRegistry, inputs: Mapping[str, Any], first: str = "") -> Plan:
    """The plan for one run, with these inputs, and with the lines `first` above its own. Raises `PlanError`."""
    return with_defaults_computed(with_tools(without_given_recalls(plan, inputs), registry, inputs, first), inputs)


def with_tools(plan: Plan, registry: WorkerRegistry, inputs: Collection[str] = (), first: str = "") -> Plan:
    """The plan as it would be if this agent's model had written its text. Raises `PlanError`, with the lines."""
    if not (plan.source or first) and not any(subtask.tool in registry.plans for subtask in plan.subtasks):
        return with_named_arguments(plan, registry.vocabulary)
    subtasks, template = _read(source_now(plan), frozenset([*plan.all_parameters, *inputs]), first, registry)
    if template and not subtasks:  # it may still compute, and so needs a run
        subtasks, template = [Subtask(id=RESULT, task=template, compute=template)], RESULT
    return Plan(
        name=plan.name, goal=plan.goal, parameters=parameters_as_written(plan), subtasks=subtasks, answer=template
    )


def _read(
    source: Source, inputs: frozenset[str], first: str, registry: WorkerRegistry
) -> tuple[list[Subtask], str | None]:
    """A text's subtasks and template. An agent that runs one plan again and again reads it once."""
    key = (source, inputs, first)
    if not (known := registry.readings.get(key)):
        reading = reading_of(source, registry.vocabulary, inputs, first=first)
        reading.subtasks = [with_names(subtask, registry.vocabulary) for subtask in reading.subtasks]  # those spelt out
        check_calls(reading, registry)
        if len(registry.readings) >= _MOST_READINGS:
            registry.readings.clear()
        known = registry.readings[key] = reading.subtasks, reading.template
    return deepcopy(known)  # a run's result gives them to code that may change them


def with_plans_opened(patch: Patch, plan: Plan, registry: WorkerRegistry, inputs: Collection[str]) -> Patch:
    """The patch as it would be from text, if it calls a saved plan. Raises `PlanError`."""
    if not any(subtask.tool in registry.plans for subtask in patch.add):
        return patch
    written = {subtask.id: subtask for subtask in patch.add}
    before = Before(Plan.model_construct(subtasks=[each for each in plan.subtasks if each.id not in written]))
    source = Source(text=patch_text(Patch(add=patch.add), NO_TOOLS, inputs, before), lines=())
    reading = reading_of(source, registry.vocabulary, inputs, before)
    reading.subtasks = [with_names(subtask, registry.vocabulary) for subtask in reading.subtasks]
    check_calls(reading, registry)
    return patch.model_copy(update={"add": [with_objects_of(written.get(s.id, s), s) for s in reading.subtasks]})


def conversions(plan: Plan, inputs: Mapping[str, Any]) -> str:
    """Lines that convert the inputs, for a plan that comes once the turn has them, as from a planner function."""
    given, lines = {name: inputs[name] for name in plan.parameters if name in inputs}, []
    for name, value in checked_inputs(plan, given).items():
        if name not in given or value is given[name]:
            continue
        parameter = plan.parameters[name]
        if code := conversion_of(parameter):
            lines.append(f"{name} = " + re.sub(r"\bx\b", name, code))
        elif jsonable(value) != jsonable(given[name]):
            raise PlanError(
                f"The input {name!r} must be given as {parameter.annotation}, since a planner function chose the plan."
            )
    return "\n".join(lines)


def check_recalls(plan: Plan, past: Past) -> None:
    """On another thread, a saved plan would otherwise fail halfway."""
    for subtask in plan.subtasks:
        if subtask.recall is not None and subtask.recall.rpartition("@")[2] not in past.turns:
            raise PlanError(f"The plan needs the input {subtask.id!r}: this thread lacks the turn that it recalls.")


def check_calls(reading: Reading, registry: WorkerRegistry) -> None:
    """A model's wrong call is mended by its worker. A person's is better refused before anything runs."""
    problems = [
        f"{reading.place_of(subtask)}{fault}"
        for subtask in reading.subtasks
        for fault in registry.faults_in(subtask) or _wrong_arguments(subtask, registry)
    ]
    if problems := [*reading.problems, *problems]:
        hint = [_ONLY_TOOLS] if any("unknown tool" in problem for problem in problems) else []
        raise PlanError(*problems[:10], *hint)


def _wrong_arguments(subtask: Subtask, registry: WorkerRegistry) -> Iterator[str]:
    tool = registry.planned_tool(subtask)
    if tool is None or subtask.args is None:
        return
    if fault := tool.fault_in(args := tool.with_real_names(subtask.args)):
        yield fault
    for expr in exprs_in(args):
        match tree_of(expr.code).body:
            case [ast.Expr(value=ast.Call(func=ast.Name(id=name), args=parts, keywords=[]) as made)] if (
                name in CONSTRUCTORS and all(map(is_literal, parts))
            ):
                try:
                    value_of(made)
                except ValueError as error:
                    yield f"{expr.code} is wrong: {error}."
    literals = {name: value for name, value in args.items() if not (any(refs_in(value)) or any(exprs_in(value)))}
    yield from (f"{tool.alias} cannot take that `{name}`: {why}." for name, why in tool.misfits(literals).items())
