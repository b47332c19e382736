"""The answer from the plan's template, with no model call. It was written beforehand, so it must never lie."""

import ast
from collections.abc import Iterable
from contextlib import suppress
from functools import cached_property
from typing import Any

from planner_agent.plan import Subtask
from planner_agent.plan.code import names_in, referent, tree_of
from planner_agent.plan.expressions import FAILED, is_stand_in
from planner_agent.plan.names import helpers_of
from planner_agent.plan.refs import as_data
from planner_agent.plan.subtask import is_computed, is_one_call, read_by
from planner_agent.plan.syntax import call, rewrite, unparse
from planner_agent.refusals import doubts_in, has_word, texts_in
from planner_agent.results import SubtaskResult, has_acted, leaves, was_made
from planner_agent.roles.conditions import Tested, leaves_out_none
from planner_agent.roles.situation import Situation
from planner_agent.roles.what_if import WhatIf, behind
from planner_agent.runtime.computing import value_of
from planner_agent.runtime.review import were_foreseen
from planner_agent.runtime.run import CallContext
from planner_agent.sandbox import CodeError
from planner_agent.text import jsonable


async def filled_template(ctx: CallContext, situation: Situation) -> str | None:
    """None where a model must answer."""
    code, results = situation.plan.answer, situation.results
    unseen = [results[id] for id in situation.unseen]
    if code is None or situation.status != "done" or not all(map(_went_as_planned, leaves(unseen))):
        return None
    if ctx.run.hooks and ctx.run.hooks.reads_replies:
        return None
    is_superseded = any(each.superseded and was_made(each) for each in situation.effects)
    if is_superseded or not were_foreseen(ctx.run.journal):
        return None
    values = situation.inputs | {id: results[id].value for id in situation.finished}
    try:
        for name in set(names_in(code)) - values.keys():
            values[name] = await ctx.run.past.value(ctx.scope, ctx.run.past.names.get(name, name))
        shown = _with_whole_numbers(code) if situation.is_planned_by_model else code
        text = await value_of(ctx, shown, values, for_people=True)
    except (CodeError, LookupError):
        return None
    if not (isinstance(text, str) and text.strip()):
        return None
    template = _Template(situation, code, text)
    if any(map(template.counts_failed_items, results.values())):
        return None
    if template.uses_a_saved_one and any(revision.problems for revision in situation.revisions):
        return None  # that was written for the plan as it was before its repair
    if not (all(map(template.does_justice_to, unseen)) and template.tells_of_stand_ins(unseen)):
        return None
    subtasks = template.subtasks
    for result in unseen:
        subtask = subtasks[result.id]
        is_judged = subtask.assumes or (not is_one_call(subtask) and _has_report(result))
        if is_judged or not any(doubts_in(result)):
            continue
        if not await WhatIf(ctx, subtasks, values, shown, result).deals_with_every_doubt(text):
            return None
    return text


async def named_value(ctx: CallContext, situation: Situation) -> Any:
    """The value of a template that is one placeholder and nothing else, such as f"{rows}". Otherwise None."""
    match tree_of(situation.plan.answer or "None").body:
        case [ast.Expr(ast.JoinedStr([ast.FormattedValue(inner, conversion=-1, format_spec=None)]))]:
            values = situation.inputs | {id: situation.results[id].value for id in situation.finished}
            with suppress(CodeError):
                return await value_of(ctx, ast.unparse(inner), values)
    return None


def _with_whole_numbers(code: str) -> str:
    """A model asks for decimals before it knows whether a value has any. An integer is shown with none."""

    def unpadded(node: ast.AST) -> ast.AST | None:
        match node:
            case ast.FormattedValue(value, -1, ast.JoinedStr([ast.Constant(",.2f" | ".2f" as spec)])):
                is_integer = ast.Compare(call("type", value), [ast.Is()], [ast.Name("int")])
                places = ast.FormattedValue(ast.IfExp(is_integer, ast.Constant(0), ast.Constant(2)), -1)
                return ast.FormattedValue(
                    value, -1, ast.JoinedStr([ast.Constant(spec[:-2]), places, ast.Constant("f")])
                )
        return None

    return unparse(rewrite(tree_of(code), unpadded))


def _went_as_planned(result: SubtaskResult) -> bool:
    is_plain = not result.fell_back and all(step.outcome == "ok" for step in result.steps)
    return result.status == "done" and (is_plain or _gave_way(result))


def _gave_way(result: SubtaskResult) -> bool:
    """Whether it failed, and the plan had another call to stand in for it."""
    return result.fell_back and isinstance(result.output, dict) and FAILED in result.output


def _has_report(result: SubtaskResult) -> bool:
    """Whether a worker has ended in words of its own, and not with a call."""
    return not any(leaf.steps and leaf.steps[-1].call for leaf in leaves([result]))


def _texts_of_calls(results: Iterable[SubtaskResult]) -> set[str]:
    calls = [[step.call.args, as_data(step.observation)] for result in results for step in result.steps if step.call]
    return set(texts_in(jsonable(calls)))


def _counted_in(codes: Iterable[str | None]) -> set[str | None]:
    """The subtasks whose `len` they take."""
    calls = (node for code in codes if code for node in ast.walk(tree_of(code)) if isinstance(node, ast.Call))
    return {referent(each.args[0]) for each in calls if each.args and ast.unparse(each.func) == "len"}


class _Template:
    def __init__(self, situation: Situation, code: str, text: str) -> None:
        plan = situation.plan
        self.subtasks, self._text = {subtask.id: subtask for subtask in plan.subtasks}, text
        self._used = behind(names_in(code), self.subtasks)
        # Those of the saved plans that it calls, where it passes them on whole.
        inner = [each for each in plan.subtasks if each.template and each.id in self._used]
        self.uses_a_saved_one = bool(inner)
        inner = [each for each in inner if str(situation.results[each.id].output).strip() in text]
        self._plan, self._code = plan, code
        self._counted = _counted_in([code, *(each.compute for each in plan.subtasks if each.id in self._used)])
        self._sources = {name for each in plan.subtasks for name in each.sources}
        self._tested = Tested(code, self._used, self.subtasks)
        self._by_a_person = {id for each in inner for id in helpers_of(each.id, self.subtasks)}
        if not situation.is_planned_by_model:
            self._by_a_person = set(self.subtasks)

    def does_justice_to(self, result: SubtaskResult) -> bool:
        """Whether it allows for each branch that was not taken, and shows a worker's report."""
        subtask, is_used = self.subtasks[result.id], result.id in self._used
        if is_computed(subtask) or subtask.ask:
            return True
        if is_used:
            return result.id in self._by_a_person or not self._counts_items_not_taken(result)
        is_filtered = bool(self._tested.filters_of(subtask))
        if subtask.for_each is not None and not (result.children or is_filtered):
            return self._tells_of_no_items(subtask)
        taken = [leaf.taken for leaf in leaves([result])]
        has_left_out_all = not any(taken) or (is_filtered and not result.children)
        if has_left_out_all or (has_acted(result) and (is_filtered or not all(taken))):
            is_foreseen = result.id in self._by_a_person or is_stand_in(subtask) or self._tested.covers(subtask)
            if not is_foreseen:
                return False
        return is_one_call(subtask) or not any(taken)  # or only the worker's own words say how it went

    def counts_failed_items(self, result: SubtaskResult) -> bool:
        """Each leaves None in its fan-out's output, which `len` takes for an item that was done."""
        if all(child.status == "done" for child in result.children) or result.id not in self._rests_on:
            return False
        lines = (each for each in self._plan.subtasks if each.id in self._rests_on)
        is_used_through_a_line = any(result.id in read_by(each) for each in lines)
        return is_used_through_a_line or not leaves_out_none(self._code, result.id)

    @cached_property
    def _rests_on(self) -> set[str]:
        used = (each for each in self._plan.subtasks if each.id in self._used)
        return self._used | self._plan.ancestors(*(each.id for each in used if each.ask or is_computed(each)))

    def _counts_items_not_taken(self, result: SubtaskResult) -> bool:
        """In `[pay(b) if b.due else None for b in bills]`, each of them keeps its place."""
        is_counted = result.id in self._counted and self.subtasks[result.id].when is not None
        return is_counted and not all(child.taken for child in result.children)

    def _tells_of_no_items(self, subtask: Subtask) -> bool:
        """Where a later fan-out goes through its items, the question is asked of that one."""
        is_shown = not self._used.isdisjoint(subtask.sources)
        return is_shown or subtask.id in self._by_a_person or subtask.id in self._sources

    def tells_of_stand_ins(self, results: list[SubtaskResult]) -> bool:
        """A person's template may speak of a fallback's call, if it shows what sets that apart from the failed one."""
        failed = [result for result in results if any(map(_gave_way, leaves([result])))]
        if not failed:
            return True
        stand_ins = [result for result in results if is_stand_in(self.subtasks[result.id])]
        calls = [leaf for leaf in leaves(stand_ins) if leaf.taken and not _gave_way(leaf)]
        in_common = _texts_of_calls(filter(_gave_way, leaves(failed)))
        return (
            bool(calls)
            and all(result.id in self._by_a_person and result.id in self._used for result in failed)
            and all(any(has_word(self._text, text) for text in _texts_of_calls([c]) - in_common if text) for c in calls)
        )
