"""Whether an `ask` is shown all of its data. Code takes its one reply for the truth about the whole."""

from itertools import islice
from typing import Any

from planner_agent.plan import Subtask
from planner_agent.prompts.evidence import RESULTS_CHARS, block
from planner_agent.react.input import SubtaskInput
from planner_agent.refusals import has_word
from planner_agent.text import is_long_table, preview

_MOST_CHARS = RESULTS_CHARS // 2  # of one value
_MOST_PARTS = 1000


def has_own_data(subtask: Subtask) -> bool:
    """Besides the run's inputs, which every subtask is shown."""
    return bool(subtask.needs or subtask.given) or subtask.for_each is not None


def is_too_large(value: Any) -> bool:
    """Whether no `ask` could be shown it whole."""
    return len(preview(value, _MOST_CHARS)) > _MOST_CHARS or _holds_long_table(value)


def is_named_in(text: str, name: str) -> bool:
    return has_word(_as_words(text), _as_words(name))


def _as_words(text: str) -> str:
    return text.lower().replace("_", " ")


def why_it_does_not_fit(input: SubtaskInput) -> str | None:
    """For the re-planner. None if it fits, and for any subtask but an `ask`."""
    if not input.subtask.ask:
        return None
    needs = (need for need in input.needs.values() if need.id in input.subtask.depends_on)
    values = input.inputs | {need.id: need.output for need in needs} | input.given
    shown = input.sources.keys() | input.subtask.depends_on
    if tables := [name for name, value in values.items() if name in shown and _holds_long_table(value)]:
        return (
            f"An ask is shown only ten rows of a table: {preview(', '.join(tables), 200)}. "
            "Compute in code, or give it a list of the rows that it needs."
        )
    return why_it_is_cut(input, 1)


def why_it_is_cut(input: SubtaskInput, scale: float) -> str | None:
    """The same for its texts alone, in a prompt that may have been shrunk."""
    brief = input.brief(scale)
    cut = [name for name in input.sources if block(name, input.sources[name][0:RESULTS_CHARS]) not in brief]
    if not cut:
        return None
    return (
        f"Its data does not fit in one ask: {preview(', '.join(cut), 200)}. Compute in code, "
        f"or ask about each part of at most {int(RESULTS_CHARS * scale) // 2:,} characters."
    )


def _holds_long_table(value: Any, depth: int = 3) -> bool:
    """Of a long list only the start is looked at, since that list does not fit anyway."""
    if is_long_table(value):
        return True
    parts = value.values() if isinstance(value, dict) else value if isinstance(value, list | tuple) else ()
    return depth > 0 and any(_holds_long_table(part, depth - 1) for part in islice(parts, _MOST_PARTS))
