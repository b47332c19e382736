"""The answer from the plan's template, with no model call. It was written beforehand, so it must never lie."""

import ast
import re
from collections.abc import Iterable
from contextlib import suppress
from typing import Any

from planner_agent.plan import Plan, Subtask
from planner_agent.plan.code import names_in, tree_of
from planner_agent.plan.expressions import FAILED
from planner_agent.plan.subtask import is_computed, is_one_call
from planner_agent.refusals import Doubt, doubts_in
from planner_agent.results import SubtaskResult, leaves, was_made
from planner_agent.roles.situation import Situation
from planner_agent.runtime.computing import value_of
from planner_agent.runtime.review import were_foreseen
from planner_agent.runtime.run import CallContext
from planner_agent.sandbox import CodeError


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
        text = await value_of(ctx, code, values, for_people=True)
    except (CodeError, LookupError):
        return None
    if not (isinstance(text, str) and text.strip()):
        return None
    return text if all(map(_Template(situation.plan, code, text).does_justice_to, unseen)) else None


async def named_value(ctx: CallContext, situation: Situation) -> Any:
    """The value of a template that is one placeholder and nothing else, such as f"{rows}". Otherwise None."""
    match tree_of(situation.plan.answer or "None").body:
        case [ast.Expr(ast.JoinedStr([ast.FormattedValue(inner, conversion=-1, format_spec=None)]))]:
            values = situation.inputs | {id: situation.results[id].value for id in situation.finished}
            with suppress(CodeError):
                return await value_of(ctx, ast.unparse(inner), values)
    return None


def _went_as_planned(result: SubtaskResult) -> bool:
    return result.status == "done" and not result.fell_back and all(step.outcome == "ok" for step in result.steps)


class _Template:
    def __init__(self, plan: Plan, code: str, text: str) -> None:
        self._subtasks, self._text = {subtask.id: subtask for subtask in plan.subtasks}, text
        self._used = self._behind(names_in(code))
        self._has_branch = any(isinstance(node, ast.IfExp) for node in ast.walk(tree_of(code)))
        checks = [(each.check, self._behind(each.needs)) for each in plan.subtasks if each.check is not None]
        self._checks = [(self._with_its_code(check, used), used) for check, used in checks]

    def does_justice_to(self, result: SubtaskResult) -> bool:
        """Whether nothing has come of the subtask that the template's writer could not foresee, or fails to show."""
        subtask, is_used = self._subtasks[result.id], result.id in self._used
        if is_computed(subtask) or subtask.ask:
            return True
        if not any(leaf.taken for leaf in leaves([result])):
            return is_used or self._has_branch or FAILED in (subtask.when or "")
        if not is_one_call(subtask):
            has_reported = not any(leaf.steps and leaf.steps[-1].call for leaf in leaves([result]))
            if has_reported or not is_used:
                return is_used  # only the worker's own words say how it went
        return bool(subtask.assumes) or all(self._deals_with(doubt, subtask) for doubt in doubts_in(result))

    def _deals_with(self, doubt: Doubt, subtask: Subtask) -> bool:
        if subtask.id in self._used and doubt.text and _has_word(self._text, doubt.text):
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
                stack += subtask.needs
            found.add(name)
        return found

    def _with_its_code(self, check: str, used: set[str]) -> str:
        subtasks = (self._subtasks[id] for id in used if id in self._subtasks)
        return " ".join([check, *(f"{each.compute} {each.where}" for each in subtasks if each.compute)])


def _has_word(text: str, word: str) -> bool:
    return bool(re.search(rf"(?<![A-Za-z0-9]){re.escape(word)}(?![A-Za-z0-9])", text))
