"""Whether an `ask` is shown all of its data. Code takes its one reply for the truth about the whole."""

from planner_agent.plan import Subtask
from planner_agent.prompts.evidence import RESULTS_CHARS, block
from planner_agent.react.input import SubtaskInput
from planner_agent.refusals import has_word
from planner_agent.results import leaves
from planner_agent.text import is_long_table, preview


def has_own_data(subtask: Subtask) -> bool:
    """Besides the run's inputs, which every subtask is shown."""
    return bool(subtask.needs or subtask.given) or subtask.for_each is not None


def why_it_does_not_fit(input: SubtaskInput) -> str | None:
    """For the re-planner. None if it fits, and for any subtask but an `ask`."""
    if not input.subtask.ask:
        return None
    needs = leaves(need for need in input.needs.values() if need.id in input.subtask.depends_on)
    values = input.inputs | {need.id: need.output for need in needs} | input.given
    if tables := [name for name in _data_of(input) if is_long_table(values.get(name))]:
        return (
            f"An ask is shown only ten rows of a table: {preview(', '.join(tables), 200)}. "
            "Compute in code, or give it a list of the rows that it needs."
        )
    return why_it_is_cut(input, 1)


def why_it_is_cut(input: SubtaskInput, scale: float) -> str | None:
    """The same for its texts alone, in a prompt that may have been shrunk."""
    brief = input.brief(scale)
    cut = [name for name in _data_of(input) if block(name, input.sources[name][0:RESULTS_CHARS]) not in brief]
    if not cut:
        return None
    return (
        f"Its data does not fit in one ask: {preview(', '.join(cut), 200)}. Compute in code, "
        f"or ask about each part of at most {int(RESULTS_CHARS * scale) // 2:,} characters."
    )


def _data_of(input: SubtaskInput) -> list[str]:
    """With data of its own, it can do without an input that its text does not name."""
    subtask = input.subtask
    if not has_own_data(subtask):
        return list(input.sources)
    spare = {name for name in input.inputs if name not in input.given and not has_word(subtask.task, name)}
    return [name for name in input.sources if name not in spare]
