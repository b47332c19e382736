"""A plan's text, line by line, with the subtasks that each line makes."""

from collections.abc import Sequence
from contextlib import suppress

from planner_agent.errors import PlanError
from planner_agent.plan import Subtask
from planner_agent.plan.calls import Signature, Vocabulary
from planner_agent.plan.printing import Line, lines_of
from planner_agent.plan.writing import id_source, write_line, write_subtask

_MOST_PHRASED = 60
"""Subtasks. The natural form of a line takes milliseconds to find, so a larger plan is written in the plain one."""
_LONGEST = 2000


def source_lines(subtasks: Sequence[Subtask]) -> list[Line]:
    lines = None
    if len(subtasks) <= _MOST_PHRASED:
        with suppress(PlanError):  # an argument is an object, which has no text
            lines = lines_of(list(subtasks), _vocabulary(subtasks))
    lines = lines or [Line([subtask], write_subtask(subtask, {})) for subtask in subtasks]
    return [line if len(line.text) <= _LONGEST else Line(line.subtasks, line.text[:_LONGEST] + "…") for line in lines]


def source_of(subtask: Subtask) -> str:
    """What stands after its name. Away from its plan, a line may have no natural form."""
    (line,) = source_lines([subtask])
    text = line.text.removeprefix(f"{id_source(subtask.id)} = ")
    return write_line(subtask, {})[:_LONGEST] if text.startswith("Subtask(") else text


def _vocabulary(subtasks: Sequence[Subtask]) -> Vocabulary:
    """A view does not know the tools, so they are guessed. A wrong guess only makes a line longer.

    Arguments that were given by position come first, and a call that does not wait for a check above it only reads.
    """
    parameters: dict[str, dict[str, None]] = {}
    checks, reading = set(), set()
    for subtask in subtasks:
        if subtask.check is not None:
            checks.add(subtask.id)
        elif subtask.tool:
            parameters.setdefault(subtask.tool, {}).update(dict.fromkeys(subtask.args or ()))
            if checks and checks.isdisjoint(subtask.needs):
                reading.add(subtask.tool)
    return Vocabulary({name: Signature(name, list(each), name not in reading) for name, each in parameters.items()})
