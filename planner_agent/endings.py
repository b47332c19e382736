"""A subtask's result as an event."""

from collections import Counter
from collections.abc import Sequence
from typing import Any

from planner_agent.questions import questions_in
from planner_agent.results import SubtaskResult
from planner_agent.text import preview


def ending_of(result: SubtaskResult, interrupts: Sequence[Any]) -> dict[str, Any]:
    """The fields of its `subtask_ended` event."""
    about: dict[str, Any] = {}
    if not result.taken:
        about["taken"] = False
    if result.fell_back:
        about["fell_back"] = True
    if result.children:
        about["tally"] = dict(Counter(child.status if child.taken else "not taken" for child in result.children))
    if result.status == "waiting":
        about["questions"] = questions_in(interrupts)
    output = None if result.output is None else preview(result.output)
    return {"status": result.status, "output": output, "error": result.error, "reused": result.reused, **about}
