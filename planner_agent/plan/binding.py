"""Reading a plan's text again, once the tools are known."""

from collections.abc import Collection

from planner_agent.errors import PlanError
from planner_agent.plan.calls import Vocabulary, position_of
from planner_agent.plan.dag import Plan, Source
from planner_agent.plan.parsing import Reading, reading_of, says_the_same
from planner_agent.plan.printing import plan_text
from planner_agent.plan.subtask import Subtask


def reading_with(plan: Plan, vocabulary: Vocabulary, inputs: Collection[str] = ()) -> Reading:
    """The plan's subtasks and template under this vocabulary. Its faults are in `problems`."""
    source = plan.source
    if not (source and says_the_same(source, plan)):  # it has been changed since it was read
        source = Source(text=plan_text(plan), lines=())
    return reading_of(source, vocabulary, {*plan.all_parameters, *inputs})


def with_named_arguments(plan: Plan, vocabulary: Vocabulary) -> Plan:
    """For subtasks that were taken out of a parsed plan."""
    subtasks = [_with_names(subtask, vocabulary) for subtask in plan.subtasks]
    is_same = all(new is old for new, old in zip(subtasks, plan.subtasks, strict=True))
    return plan if is_same else plan.model_copy(update={"subtasks": subtasks})


def _with_names(subtask: Subtask, vocabulary: Vocabulary) -> Subtask:
    places = {key: n for key in subtask.args or () if (n := position_of(key)) is not None}
    if not (places and subtask.args and (tool := vocabulary.tool(subtask.tool or "", subtask.worker))):
        return subtask
    names = {key: tool.parameters[n] for key, n in places.items() if n < len(tool.parameters)}
    if len(names) < len(places) or not subtask.args.keys().isdisjoint(names.values()):
        raise PlanError(f"Subtask {subtask.id!r} gives {tool.name} more arguments than it takes.")
    return subtask.model_copy(update={"args": {names.get(key, key): value for key, value in subtask.args.items()}})
