"""Whether a plan's code has dealt with a reply that could be a refusal.

Words cannot tell: a template may say "none declined", and a check may name a field and pass whatever it holds.
So the reply is changed, the code is computed again, and what counts is whether that makes a difference.
"""

import ast
import json
import re
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from graphlib import TopologicalSorter
from itertools import count
from typing import Any

from planner_agent.plan import Each, Ref, Subtask
from planner_agent.plan.code import names_in, tree_of
from planner_agent.plan.refs import ITEM, as_data, as_ref
from planner_agent.refusals import Doubt, doubts_in
from planner_agent.results import SubtaskResult, leaves
from planner_agent.runtime.computing import value_of
from planner_agent.runtime.run import CallContext
from planner_agent.sandbox import CodeError
from planner_agent.sandbox.values import Converter
from planner_agent.text import jsonable

_MOST_TRIED = 20  # one by one. Beyond that, a model's answer may come sooner.
_CANNOT_COMPUTE = (CodeError, LookupError, TypeError, ValueError)
_Place = tuple[int, Doubt]
"""A doubt, after the position of its item in a fan-out."""


def behind(names: Iterable[str], subtasks: Mapping[str, Subtask]) -> set[str]:
    """These, and all that they are computed from."""
    found, stack = set(), list(names)
    while stack:
        name = stack.pop()
        subtask = subtasks.get(name)
        if name not in found and subtask and subtask.compute is not None:
            stack += _computed_from(subtask)
        found.add(name)
    return found


def _computed_from(subtask: Subtask) -> list[str]:
    """Without what it only waits for, as a loop's count does for the effects above it."""
    code = subtask.compute or "None"
    reads = [name for name in subtask.reads if name in names_in(code) or name not in subtask.depends_on]
    sources = subtask.for_each.sources if isinstance(subtask.for_each, Each) else ()
    if len(sources) > 1 and subtask.when is None and subtask.where is None:
        match tree_of(code).body:  # it may only pass on one source's item
            case [ast.Expr(value)] if (part := as_ref(value)) and part.id == ITEM:
                picked = [
                    each for n, each in enumerate(sources) if not part.path or part.path[0] in (n, n - len(sources))
                ]
                return [*reads, *(each.id for each in picked if isinstance(each, Ref))]
    return [*reads, *subtask.sources]


class WhatIf:
    """Tries other replies in place of those in one result."""

    def __init__(
        self,
        ctx: CallContext,
        subtasks: Mapping[str, Subtask],
        values: Mapping[str, Any],
        template: str,
        result: SubtaskResult,
    ) -> None:
        self._ctx, self._subtasks, self._values, self._result = ctx, subtasks, values, result
        self._template = Subtask(id="template", task="The answer", compute=template, template=True)
        self._is_used = result.id in behind(names_in(template), subtasks)
        checks = (each for each in subtasks.values() if each.check is not None)
        self._checks = [each for each in checks if result.id in behind(each.needs, subtasks)]
        self._by_item: dict[str, dict[str, list[Any]]] = defaultdict(dict)
        """What each fan-out has given for an item, since most items are the same in every try."""

    async def deals_with_every_doubt(self, text: str) -> bool:
        """`text` is what the template has really given."""
        items = enumerate(leaves([self._result]))
        places = [(n, doubt) for n, item in items for doubt in dict.fromkeys(doubts_in(item))]
        shown = await self._shown(places, text)
        left = _ends_of_each_kind([place for place in places if place not in shown])
        if len(left) > _MOST_TRIED:
            return False
        for place in left:
            if not (await self._is_checked(place) or await self._changes_the_answer(place, text)):
                return False
        return True

    async def _shown(self, places: Sequence[_Place], text: str) -> set[_Place]:
        """Those that the answer quotes from the reply itself. Each is given a mark, which must come out."""
        quoted = {doubt for doubt in {doubt for _, doubt in places} if doubt.is_quoted_in(text)}
        marks = {place: _mark(place[1], n) for n, place in enumerate(places) if place[1] in quoted}
        if marks and self._is_used:
            with suppress(*_CANNOT_COMPUTE):
                marked = str(await self._computed(self._template, marks))
                found = set(re.findall(r"7301946\d{7}", marked.replace(",", "")))
                return {place for place, mark in marks.items() if str(mark).removeprefix("mark") in found}
        return set()

    async def _is_checked(self, place: _Place) -> bool:
        """Whether a check has let this very value pass, and would have stopped another."""
        for check in self._checks:
            for others in _others(place[1]):
                with suppress(*_CANNOT_COMPUTE):
                    if not any([await self._passes(check, {place: other}) for other in others]):
                        return await self._passes(check, {})
        return False

    async def _changes_the_answer(self, place: _Place, text: str) -> bool:
        """Whether the template sets this value apart: the others all give one text, which is not the real one."""
        for others in _others(place[1]) if self._is_used else ():
            with suppress(*_CANNOT_COMPUTE):
                texts = {await self._computed(self._template, {place: other}) for other in others}
                if len(texts) == 1 and text not in texts:
                    return bool(await self._computed(self._template, {}) == text)  # or the clock made the difference
        return False

    async def _passes(self, check: Subtask, changes: Mapping[_Place, Any]) -> bool:
        outcome = await self._computed(check, changes)
        return bool(outcome) if check.for_each is None else all(outcome)

    async def _computed(self, end: Subtask, changes: Mapping[_Place, Any]) -> Any:
        """Its value, had the replies been so changed."""
        values, changed = {**self._values, self._result.id: self._changed_value(changes)}, {self._result.id}
        lines = (self._subtasks[id] for id in behind(end.needs, self._subtasks) if id in self._subtasks)
        needs = {each.id: [*each.reads, *each.sources] for each in lines if each.compute is not None}
        for id in TopologicalSorter(needs).static_order():
            if changed.intersection(needs.get(id, ())):
                values[id] = await self._output(self._subtasks[id], values, changed)
                changed.add(id)
        return await self._output(end, values, changed)

    async def _output(self, subtask: Subtask, values: Mapping[str, Any], changed: set[str]) -> Any:
        """Of a computed subtask or a check, outside the scheduler and the journal."""
        if subtask.for_each is None:
            return await self._one_output(subtask, values)
        known = self._by_item[subtask.id] if changed.isdisjoint(subtask.reads) else {}
        outputs = []
        for item in _items(subtask.for_each, values):
            key, row = repr(item), {**values, ITEM: item}
            if key not in known:
                is_kept = subtask.where is None or await value_of(self._ctx, subtask.where, row)
                known[key] = [await self._one_output(subtask, row)] if is_kept else []
            outputs += known[key]
        return outputs

    async def _one_output(self, subtask: Subtask, values: Mapping[str, Any]) -> Any:
        if subtask.when is not None and not await value_of(self._ctx, subtask.when, values):
            return None if subtask.check is None else True
        return await value_of(self._ctx, subtask.compute or subtask.check or "None", values, subtask.template)

    def _changed_value(self, changes: Mapping[_Place, Any]) -> Any:
        items = leaves([self._result])
        outputs = [item.value for item in items]
        for (n, doubt), other in changes.items():
            outputs[n] = _with_replaced(outputs[n], doubt, other)
        if not self._result.children:
            return outputs[0]
        has_gaps = len(self._result.value) < len(items)  # an item that was filtered out has no place
        return [output for output, item in zip(outputs, items, strict=True) if item.taken or not has_gaps]


def _ends_of_each_kind(places: Sequence[_Place]) -> list[_Place]:
    """Code that deals with the first and the last of many equal replies is taken to go through them all."""
    kinds = defaultdict(list)
    for place in places:
        kinds[place[1]].append(place)
    return list(dict.fromkeys(place for kind in kinds.values() for place in (kind[0], kind[-1])))


def _mark(doubt: Doubt, n: int) -> str | int:
    digits = f"7301946{n:07}"
    return f"mark{digits}" if isinstance(doubt.value, str) else int(digits)


def _others(doubt: Doubt) -> list[tuple[Any, ...]]:
    """What might have been in its place. Where there are two, code that only passes the value on tells them apart."""
    value = doubt.value
    if isinstance(value, bool):
        return [(not value,)]
    if isinstance(value, int | float):
        return [(200 if value >= 100 else 0,), (value + 1,)] if value else [(1, 2)]
    # A test for a part of the text proves nothing: "sent" is in "not sent".
    return [("xq1", "zj 23 vk", f"xq {value} zj")]


def _with_replaced(reply: Any, doubt: Doubt, other: Any) -> Any:
    """The reply as plain data, with another value in place of the doubtful one."""

    def replaced(value: Any, key: str | None) -> Any:
        if isinstance(value, dict):
            return {name: replaced(inner, str(name)) for name, inner in value.items()}
        if isinstance(value, list | tuple):
            return [replaced(inner, key) for inner in value]
        return other if key == doubt.key and jsonable(value) == doubt.value else value

    data = as_data(reply)
    changed = replaced(Converter().plain(data), None)
    return changed if data is reply else json.dumps(changed, ensure_ascii=False)


def _items(source: str | list[Any] | Each, values: Mapping[str, Any]) -> list[Any]:
    sources = source.sources if isinstance(source, Each) else [Ref(source) if isinstance(source, str) else source]

    def column(each: Ref | list[Any] | int) -> Iterable[Any]:
        if isinstance(each, int):  # from `enumerate`
            return count(each)
        return list(Converter().plain(as_data(each.pick(values)) if isinstance(each, Ref) else each))

    columns = list(map(column, sources))
    return list(columns[0]) if len(columns) == 1 else list(zip(*columns, strict=False))
