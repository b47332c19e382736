"""From a value to the items of a fan-out, and from its children's results to its own."""

import re
from collections.abc import Sequence
from contextlib import suppress
from typing import Any

from pydantic import BaseModel

from planner_agent.results import SubtaskResult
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


def _is_only_a_report(child: SubtaskResult) -> bool:
    """What a worker said of a contradiction is no row of the output."""
    return child.status == "contradicted" and isinstance(child.output, str) and child.output == child.error


def gather(id: str, children: Sequence[SubtaskResult], usable: Sequence[bool]) -> SubtaskResult:
    good = [child for child, ok in zip(children, usable, strict=True) if ok and not _is_only_a_report(child)]
    lost = [child for child, ok in zip(children, usable, strict=True) if not ok]
    by_error: dict[str, list[str]] = {}
    for child in lost:
        by_error.setdefault(preview(child.error, 200), []).append(preview(child.item, 80))
    named = "; ".join(f"{preview(', '.join(items), 300)} ({error})" for error, items in list(by_error.items())[:10])
    return SubtaskResult(
        id=id,
        status="failed" if lost else "done",
        output=[child.output for child in good],
        artifact=[child.value for child in good] if any(child.artifact is not None for child in good) else None,
        error=f"{len(lost)} of {len(children)} items failed: {named}" if lost else None,
        children=list(children),
        reused=bool(children) and all(child.reused for child in children),
    )
