"""From a value to the items of a fan-out, and from its children's results to its own."""

import re
from collections.abc import Sequence
from contextlib import suppress
from typing import Any

from pydantic import BaseModel

from planner_agent.results import SubtaskResult
from planner_agent.scheduling.attempts import Node
from planner_agent.text import is_table, parse_json, preview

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
        return sorted(value, key=repr)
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


def has_gap_at(source: SubtaskResult, position: int) -> bool:
    """Whether the source is a fan-out whose child at this position gave nothing."""
    if position >= len(source.children):
        return False
    return source.children[position].status != "done" and source.output[position] is None


def _is_only_a_report(child: SubtaskResult) -> bool:
    """What a worker said of a contradiction is no row of the output."""
    return child.status == "contradicted" and isinstance(child.output, str) and child.output == child.error


def gather(id: str, children: Sequence[Node]) -> SubtaskResult:
    """A child that gave nothing leaves None in its place, so that outputs stay in line with their items."""
    results = [child.result for child in children]
    usable = [bool(child.attempt and child.attempt.usable) for child in children]
    rows = [
        result if ok and not _is_only_a_report(result) else None for result, ok in zip(results, usable, strict=True)
    ]
    lost = [child.result for child, ok in zip(children, usable, strict=True) if not (ok or child.is_gap)]
    has_artifacts = any(row.artifact is not None for row in rows if row)
    return SubtaskResult(
        id=id,
        status="failed" if lost else "done",
        output=[row.output if row else None for row in rows],
        artifact=[row.value if row else None for row in rows] if has_artifacts else None,
        error=f"{len(lost)} of {len(children)} items failed: {_by_error(lost)}" if lost else None,
        children=results,
        reused=bool(results) and all(result.reused for result in results),
    )


def _by_error(lost: Sequence[SubtaskResult]) -> str:
    items: dict[str, list[str]] = {}
    for child in lost:
        items.setdefault(preview(child.error, 400), []).append(preview(child.item, 80))
    return "; ".join(f"{preview(', '.join(each), 300)} ({error})" for error, each in list(items.items())[:10])
