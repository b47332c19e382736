"""The results of a plan as the planner, the re-planner and the responder are shown them."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from planner_agent.plan import Plan, Subtask
from planner_agent.plan.names import helpers_of
from planner_agent.plan.subtask import is_one_call, read_by
from planner_agent.prompts.attaching import crowded_out
from planner_agent.prompts.evidence import RESULTS_CHARS, block, cut, result_text
from planner_agent.prompts.repeats import without_repeats
from planner_agent.refusals import doubts_in
from planner_agent.results import SubtaskResult, has_acted, leaves
from planner_agent.text import call_text, fair_share, is_long_table, preview

_PREVIEW = 1500  # characters of rows, which code can go through better than a model
_USED_TEXT = 6000  # of a text that a later line has used
_MOST = 300  # results
_LEAST = 90


@dataclass(frozen=True)
class Shown:
    text: str
    cut: list[str]
    """The subtasks that it shows only in part."""


def show_results(
    plan: Plan, results: Mapping[str, SubtaskResult], ids: Collection[str], scale: float = 1, has_plan: bool = True
) -> Shown:
    """Without `has_plan`, the reader has not seen the plan, and needs each result's source."""
    subtasks = {subtask.id: subtask for subtask in plan.subtasks}
    used = {name for subtask in plan.subtasks if results[subtask.id].taken for name in read_by(subtask)}
    behind = {helper for id in ids if results[id].status == "done" for helper in helpers_of(id, subtasks)}
    if not has_plan:
        behind |= _read_by_asks(subtasks, results)
    telling = [id for id in subtasks if id in ids and _tells_something(subtasks[id], results[id], id in behind)]
    room = int(RESULTS_CHARS * scale)
    # The plan's ends have the first claim to room.
    shown = set(sorted(telling, key=used.__contains__)[: max(min(_MOST, room // _LEAST), 1)])
    texts = {id: _text(results[id], room // 2, id in used) for id in telling if id in shown}
    size = fair_share([len(text) for text, _ in texts.values()], room)
    parts = [
        block(title_of(subtasks[id]) if has_plan else _source(subtasks[id], results[id]), cut(text, size))
        for id, (text, _) in texts.items()
    ]
    if len(texts) < len(telling):
        parts.append(f"[{len(telling) - len(texts)} more results do not fit. Say so.]")
    whole = {id for id, (text, is_whole) in texts.items() if is_whole and len(text) <= size}
    whole -= crowded_out({id: text for id, (text, _) in texts.items()})
    return Shown(without_repeats("\n".join(parts)), [id for id in telling if id not in whole])


def _read_by_asks(subtasks: Mapping[str, Subtask], results: Mapping[str, SubtaskResult]) -> set[str]:
    """What an `ask` has found stands for the tool's text that it read."""
    asks = (each for each in subtasks.values() if each.ask and results[each.id].status == "done")
    needs = (name for each in asks for name in each.needs if name in subtasks)
    return {name for name in needs if is_one_call(subtasks[name]) and _is_text(results[name])}


def _is_text(result: SubtaskResult) -> bool:
    return all(isinstance(each.output, str) for each in leaves([result]) if each.taken)


def _tells_something(subtask: Subtask, result: SubtaskResult, is_behind: bool) -> bool:
    if result.status != "done":
        return result.status in ("failed", "contradicted") or bool(result.children) or bool(result.steps)
    return subtask.check is None and (has_acted(result) or not is_behind)


def title_of(subtask: Subtask) -> str:
    """A line that the model did not name is known by its source."""
    stem, _, number = subtask.id.rpartition("_")
    is_named = "__" not in subtask.id.rstrip("_0123456789") and not (stem and number.isdigit())
    return subtask.id if is_named else f"{subtask.id}: {preview(subtask.task, 60)}"


def _source(subtask: Subtask, result: SubtaskResult) -> str:
    """A call as it was made, since its arguments may have been computed or edited."""
    calls = [step.call for step in result.steps if step.call]
    if not (is_one_call(subtask) and len(calls) == 1):
        return f"{subtask.id}: {preview(subtask.task, 200)}"
    has_words = not subtask.task.endswith(")")
    return f"{subtask.id}: {f'{preview(subtask.task, 200)}: ' if has_words else ''}{call_text(calls[0])}"


def _text(result: SubtaskResult, most: int, is_used: bool) -> tuple[str, bool]:
    """The text, and whether it is whole."""
    if not result.taken:
        return "[not taken]", True
    has_children = any(child.steps or child.status != "done" for child in result.children)  # or it only computed
    rows = [child for child in result.children if child.taken] if has_children else _rows(result.output)
    is_data = rows is not None and not any(
        isinstance(_output(row), str) and len(_output(row)) > 200 for row in rows[:20]
    )
    limit = min(most, (_PREVIEW if is_data else _USED_TEXT) if is_used else most)
    if rows is None:
        text = preview(result.output, limit) if result.status == "done" and not result.error else result_text(result)
        return text, len(text) <= limit and not is_long_table(result.output)
    status = f"[{result.status}] {result.error}\n" if result.error else ""
    lines = _first(rows, limit)
    if len(lines) < len(rows) and is_data:
        lines = _first(rows, min(limit, _PREVIEW))
    unshown = rows[len(lines) :] if has_children else []
    if doubtful := [row for row in unshown if isinstance(row, SubtaskResult) and any(doubts_in(row))]:
        limit = most
        lines += _first(doubtful, limit)  # what may be a refusal is never left to a preview
    is_whole = len(lines) == len(rows) and sum(map(len, lines)) <= limit
    if len(lines) < len(rows):
        lines.append(f"… {len(rows) - len(lines):,} more items, {len(rows):,} in all")
    return status + ("\n".join(lines) or "[]" if has_children else f"[{', '.join(lines)}]"), is_whole


def _rows(output: object) -> Sequence[object] | None:
    return output if isinstance(output, list) else None


def _output(row: object) -> Any:
    return row.output if isinstance(row, SubtaskResult) else row


def _first(rows: Sequence[object], room: int) -> list[str]:
    """At least one. A fan-out's output stands beside its item."""
    lines: list[str] = []
    left = room
    for row in rows:
        if not isinstance(row, SubtaskResult):
            line = preview([row], room)[1:].removesuffix("]")
        else:
            output = preview(row.output, room) if row.status == "done" else f"[{row.status}]"
            line = f"{_label(row)} -> {output}"
        left -= len(line)
        if lines and left < 0:
            break
        lines.append(line)
    return lines


def _label(child: SubtaskResult) -> str:
    """An effect is known by its call, since a retry may have had other arguments than the line now shows."""
    calls = [step.call for step in child.steps if step.call]
    if len(calls) == 1 and calls[0].effects and len(child.steps) == 1:
        return call_text(calls[0])
    item = preview(child.item, 1000)
    return item if len(item) <= 60 else f"{item[:60]}…"
