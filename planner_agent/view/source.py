"""A plan's text, line by line, with the subtasks that each line makes."""

from collections.abc import Sequence
from contextlib import suppress

from planner_agent.errors import PlanError
from planner_agent.plan import Subtask
from planner_agent.plan.printing import Line, lines_of
from planner_agent.plan.writing import id_source, write_line, write_subtask

_MOST_PHRASED = 60
"""Subtasks. The natural form of a line takes milliseconds to find, so a larger plan is written in the plain one."""
_LONGEST = 2000


def source_lines(subtasks: Sequence[Subtask]) -> list[Line]:
    lines = None
    if len(subtasks) <= _MOST_PHRASED:
        with suppress(PlanError):  # an argument is an object, which has no text
            lines = lines_of(list(subtasks))
    lines = lines or [Line([subtask], write_subtask(subtask, {})) for subtask in subtasks]
    return [Line(line.subtasks, _shown(line)) for line in lines]


def _shown(line: Line) -> str:
    own = line.subtasks[-1]
    # The result of a saved plan has no line of its own in the language: it is the call that was written.
    text = f"{id_source(own.id)} = {own.task}" if own.template else line.text
    return text if len(text) <= _LONGEST else text[:_LONGEST] + "…"


def source_of(subtask: Subtask) -> str:
    """What stands after its name. Away from its plan, a line may have no natural form."""
    (line,) = source_lines([subtask])
    text = line.text.removeprefix(f"{id_source(subtask.id)} = ")
    return write_line(subtask, {})[:_LONGEST] if text.startswith("Subtask(") else text
