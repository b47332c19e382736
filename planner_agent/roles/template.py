"""The answer from the plan's template, with no model call. It was written beforehand, so it must never lie."""

import ast
import re
from collections.abc import Iterable, Iterator
from contextlib import suppress
from typing import Any

from planner_agent.plan import Subtask
from planner_agent.plan.code import names_in, referent, tree_of
from planner_agent.plan.expressions import FAILED, is_stand_in
from planner_agent.plan.names import helpers_of
from planner_agent.plan.refs import as_data
from planner_agent.plan.subtask import is_computed, is_one_call
from planner_agent.plan.syntax import call, rewrite, unparse
from planner_agent.refusals import Doubt, doubts_in, texts_in
from planner_agent.results import SubtaskResult, leaves, was_made
from planner_agent.roles.situation import Situation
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
    return text if all(map(template.does_justice_to, unseen)) and template.tells_of_stand_ins(unseen) else None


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


def _texts_of_calls(results: Iterable[SubtaskResult]) -> set[str]:
    calls = [[step.call.args, as_data(step.observation)] for result in results for step in result.steps if step.call]
    return set(texts_in(jsonable(calls)))


class _Template:
    def __init__(self, situation: Situation, code: str, text: str) -> None:
        plan = situation.plan
        self._subtasks, self._text = {subtask.id: subtask for subtask in plan.subtasks}, text
        self._used = self._behind(names_in(code))
        # Those of the saved plans that it calls, where it passes them on whole.
        inner = [each for each in plan.subtasks if each.template and each.id in self._used]
        self.uses_a_saved_one = bool(inner)
        inner = [each for each in inner if str(situation.results[each.id].output).strip() in text]
        codes = [code, *(each.compute for each in inner if each.compute)]
        branches = [node for each in codes for node in ast.walk(tree_of(each)) if isinstance(node, ast.IfExp)]
        self._has_branch = bool(branches)
        self._tested = {field for branch in branches for field in _fields_in(branch.test)}
        self._by_a_person = {id for each in inner for id in helpers_of(each.id, self._subtasks)}
        if not situation.is_planned_by_model:
            self._by_a_person = set(self._subtasks)
        checks = [(each.check, self._behind(each.needs)) for each in plan.subtasks if each.check is not None]
        self._checks = [(self._with_its_code(check, used), used) for check, used in checks]

    def does_justice_to(self, result: SubtaskResult) -> bool:
        """Whether nothing has come of the subtask that the template's writer could not foresee, or fails to show."""
        subtask, is_used = self._subtasks[result.id], result.id in self._used
        if is_computed(subtask) or subtask.ask:
            return True
        if not any(leaf.taken for leaf in leaves([result])):
            is_foreseen = self._has_branch or result.id in self._by_a_person
            return is_used or is_foreseen or FAILED in (subtask.when or "")
        if not is_one_call(subtask):
            has_reported = not any(leaf.steps and leaf.steps[-1].call for leaf in leaves([result]))
            if has_reported or not is_used:
                return is_used  # only the worker's own words say how it went
        return bool(subtask.assumes) or all(self._deals_with(doubt, subtask) for doubt in doubts_in(result))

    def counts_failed_items(self, result: SubtaskResult) -> bool:
        """Each leaves None in its fan-out's output, which `len` takes for an item that was done."""
        return result.id in self._used and any(child.status != "done" for child in result.children)

    def tells_of_stand_ins(self, results: list[SubtaskResult]) -> bool:
        """A person's template may speak of a fallback's call, if it shows what sets that apart from the failed one."""
        failed = [result for result in results if any(map(_gave_way, leaves([result])))]
        if not failed:
            return True
        stand_ins = [result for result in results if is_stand_in(self._subtasks[result.id])]
        calls = [leaf for leaf in leaves(stand_ins) if leaf.taken and not _gave_way(leaf)]
        in_common = _texts_of_calls(filter(_gave_way, leaves(failed)))
        return (
            bool(calls)
            and all(result.id in self._by_a_person and result.id in self._used for result in failed)
            and all(
                any(_has_word(self._text, text) for text in _texts_of_calls([c]) - in_common if text) for c in calls
            )
        )

    def _deals_with(self, doubt: Doubt, subtask: Subtask) -> bool:
        if subtask.id in self._used and doubt.text and _has_word(self._text.lower(), doubt.text.lower()):
            return True
        if not doubt.text and (subtask.id, doubt.key) in self._tested:  # any text would pass such a test
            return True
        checks = (code for code, used in self._checks if subtask.id in used)
        return any(_has_word(code, doubt.key) if doubt.key else '"' in code or "'" in code for code in checks)

    def _behind(self, names: Iterable[str]) -> set[str]:
        """These, and all that they are computed from."""
        found, stack = set(), list(names)
        while stack:
            name = stack.pop()
            subtask = self._subtasks.get(name)
            if name not in found and subtask and subtask.compute is not None:
                stack += [*subtask.reads, *subtask.sources]
            found.add(name)
        return found

    def _with_its_code(self, check: str, used: set[str]) -> str:
        subtasks = (self._subtasks[id] for id in used if id in self._subtasks)
        return " ".join([check, *(f"{each.compute} {each.where}" for each in subtasks if each.compute)])


def _fields_in(code: ast.expr) -> Iterator[tuple[str | None, object]]:
    """The subtask and the key of each `r.ok` and `r["ok"]`."""
    for node in ast.walk(code):
        match node:
            case ast.Attribute(value, key) | ast.Subscript(value, ast.Constant(str(key))):
                yield referent(value), key


def _has_word(text: str, word: str) -> bool:
    return bool(re.search(rf"(?<![A-Za-z0-9]){re.escape(word)}(?![A-Za-z0-9])", text))
