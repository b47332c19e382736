"""From a value to the items of a fan-out, and from its children's results to its own."""

import re
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from itertools import count
from typing import Any

from pydantic import BaseModel

from planner_agent.plan import Each, Ref, Subtask
from planner_agent.plan.refs import as_data
from planner_agent.results import Status, SubtaskResult
from planner_agent.sandbox.shapes import shape
from planner_agent.scheduling.attempts import Node
from planner_agent.text import call_text, describe_error, in_order, is_table, parse_json, preview

_BULLET = re.compile(r"\s*(?:[-*•]|\d+[.)])\s+(.+)")


def items_of(value: Any) -> list[Any]:
    """Raises ValueError for anything that is not plainly a list."""
    if is_table(value):
        return list(value.to_dict("records"))
    if isinstance(value, str):
        bullets = [_BULLET.fullmatch(line) for line in value.splitlines() if line.strip()]
        if bullets and all(bullets):
            return [bullet[1].strip() for bullet in bullets if bullet]
        try:
            value = parse_json(value)
        except ValueError:
            raise ValueError(f"it is not a list: {preview(value, 200)}") from None
    if isinstance(value, dict | BaseModel) and len(fields := dict(value)) == 1:  # such as {"names": [...]}
        value = next(iter(fields.values()))
    if isinstance(value, set | frozenset):
        return in_order(value)
    if hasattr(value, "tolist"):
        value = value.tolist()
    if not isinstance(value, list | tuple | range):
        raise ValueError(f"it is not a list: {preview(value, 200)}")
    return list(value)


def items_in(result: SubtaskResult) -> list[Any]:
    """A list that a worker wrote comes before the table that it read."""
    if isinstance(result.output, str):
        with suppress(ValueError):
            return items_of(result.output)
    return items_of(result.value)


def flowing_sources(subtask: Subtask, subtasks: Mapping[str, Subtask]) -> list[str]:
    """The fan-outs whose items it can take one by one. An assumption is about all of them, so it is judged first."""
    sources = [
        id
        for id in itemwise_sources(subtask)
        if id in subtasks and subtasks[id].for_each is not None and not subtasks[id].assumes
    ]
    if is_zipped(subtask) and any(_is_filtered(subtasks[id], subtasks) for id in sources):
        return []  # which items pair up is known only at the end
    return sources


def itemwise_sources(subtask: Subtask) -> list[str]:
    """The sources of which each child uses nothing but its own item."""
    refs = [each for each in _sources(subtask) if isinstance(each, Ref)]
    parts = {ref.id for ref in refs if ref.path}
    return list(dict.fromkeys(ref.id for ref in refs if ref.id not in parts and not subtask.mentions(ref.id)))


def is_zipped(subtask: Subtask) -> bool:
    return len(_sources(subtask)) > 1


def numbers_filtered_items(subtask: Subtask, subtasks: Mapping[str, Subtask]) -> bool:
    """An item's number then depends on whether each one before it is left out, which a failed one does not tell."""
    is_numbered = any(isinstance(source, int) for source in _sources(subtask))
    return is_numbered and any(_is_filtered(subtasks[id], subtasks) for id in subtask.sources if id in subtasks)


def _sources(subtask: Subtask) -> Sequence[Ref | list[Any] | int]:
    source = subtask.for_each
    if isinstance(source, Each):
        return source.sources
    return [] if source is None else [Ref(source) if isinstance(source, str) else source]


def _is_filtered(subtask: Subtask, subtasks: Mapping[str, Subtask]) -> bool:
    for _ in subtasks:  # a draft may hold a cycle
        if subtask.where is not None:
            return True
        if is_zipped(subtask) or not subtask.sources or subtask.sources[0] not in subtasks:
            break
        subtask = subtasks[subtask.sources[0]]
    return False


def rows_of(subtask: Subtask, nodes: Mapping[str, Node], inputs: Mapping[str, Any]) -> list[tuple[Any, ...]]:
    """The cells of each child. Raises ValueError if a source is no list."""
    columns: list[Iterable[Any]] = []
    for source in _sources(subtask):
        if not isinstance(source, Ref):
            columns.append(source if isinstance(source, list) else count(source))
            continue
        node = None if source.id in inputs else nodes[source.id]
        if node and node.children and not source.path:
            columns.append([child for child in node.children if not (child.is_left_out and is_zipped(subtask))])
        elif isinstance(subtask.for_each, Each):
            columns.append(_as_python_would(source, node.result.value if node else inputs[source.id]))
        else:
            columns.append(items_in(node.result) if node else items_of(inputs[source.id]))
    return list(zip(*columns, strict=False))


def _as_python_would(source: Ref, whole: Any) -> list[Any]:
    try:
        value = as_data(source.pick({source.id: whole}))
    except (LookupError, TypeError) as error:
        raise ValueError(f"{describe_error(error)}\n{shape(source.id, whole)}") from None
    return list(value) if isinstance(value, dict) else items_of(value)


def value_in(cell: Any) -> Any:
    """A child that gave nothing leaves None in its place, so that outputs stay in line with their items."""
    if not isinstance(cell, Node):
        return cell
    return cell.result.value if gave_something(cell) else None


def gave_something(child: Node) -> bool:
    return bool(child.attempt and child.attempt.usable) and not _is_only_a_report(child.result)


def _is_only_a_report(child: SubtaskResult) -> bool:
    """What a worker said of a contradiction is no row of the output."""
    return child.status == "contradicted" and isinstance(child.output, str) and child.output == child.error


def gather(id: str, children: Sequence[Node]) -> SubtaskResult:
    results = [child.result for child in children]
    rows = [child.result if gave_something(child) else None for child in children if not child.is_left_out]
    lost = [child for child in children if not (child.is_gap or (child.attempt and child.attempt.usable))]
    failed = [child.result for child in lost if not child.is_blocked]
    items = [child.result for child in children if not child.is_filtered_before]
    status: Status = "done"
    error = None
    if failed:
        status, error = "failed", f"{len(failed)} of {len(items)} items failed: {_by_error(failed)}"
    elif lost:
        status, error = "skipped", f"{len(lost)} of {len(items)} items were skipped. {lost[0].result.error}"
    has_artifacts = any(row.artifact is not None for row in rows if row)
    return SubtaskResult(
        id=id,
        status=status,
        output=[row.output if row else None for row in rows],
        artifact=[row.value if row else None for row in rows] if has_artifacts else None,
        error=error,
        children=results,
        reused=bool(items) and all(item.reused for item in items),
    )


def _name_of(child: SubtaskResult) -> str:
    """A person who has rejected a call knows it by that call."""
    rejected = [step.call for step in child.steps if step.call and step.outcome == "rejected"]
    return preview(call_text(rejected[0]), 200) if rejected else preview(child.item, 80)


def _by_error(lost: Sequence[SubtaskResult]) -> str:
    items: dict[str, list[str]] = {}
    for child in lost:
        items.setdefault(preview(child.error, 400), []).append(_name_of(child))
    return "; ".join(f"{preview(', '.join(each), 300)} ({error})" for error, each in list(items.items())[:10])
