"""Keeping a finished turn's results for the turns after it."""

from collections.abc import Collection

from planner_agent.plan import Subtask
from planner_agent.plan.names import latest_versions
from planner_agent.plan.subtask import is_one_call
from planner_agent.results import SubtaskResult, leaves, was_made
from planner_agent.roles.situation import Situation
from planner_agent.runtime.run import CallContext
from planner_agent.storage.records import PastTurn
from planner_agent.text import as_text, call_text, fair_share, preview

_ROOM = 4000  # characters for one turn
_LONGEST = 1000
_MOST = 30
_ITEMS = 150  # characters


async def keep_results(ctx: CallContext, situation: Situation, answer_id: str) -> None:
    run, plan = ctx.run, situation.plan
    results = {name: situation.results[id] for name, id in latest_versions(plan).items() if id in situation.results}
    subtasks = {subtask.id: subtask for subtask in plan.subtasks}
    kept = [(name, each) for name, each in results.items() if _is_worth_keeping(subtasks[each.id], each)][-_MOST:]
    if not (run.past.saver and kept):
        return
    room = min(_ROOM, 2 * run.limits.max_history_tokens)
    size = min(fair_share([len(preview(each.output, _LONGEST)) for _, each in kept], room), _LONGEST)
    answered = {each["subtask"] for each in run.journal.events if each["type"] == "tool_ended" and each.get("answered")}
    lines = {
        name: f"{_source(subtasks[each.id], each)} -> {_gist(each, size)}{_caveats(each, answered)}"
        for name, each in kept
    }
    one_calls = {each.id for _, each in kept if _own_call(subtasks[each.id], each)}
    shown = [
        each.id for each in situation.effects if each.subtask in one_calls and was_made(each) and not each.superseded
    ]
    values = {name: each.value for name, each in kept}
    turn = PastTurn(run.journal.name, lines, shown, run.past.tools_behind(plan.subtasks))
    await run.past.save(ctx.scope, answer_id, run.journal, values, turn)


def _is_worth_keeping(subtask: Subtask, result: SubtaskResult) -> bool:
    gave_something = result.status == "done" or any(child.status == "done" for child in result.children)
    return gave_something and result.taken and subtask.check is None and subtask.recall is None


def _own_call(subtask: Subtask, result: SubtaskResult) -> str | None:
    """With the arguments that it had."""
    calls = [step.call for step in result.steps if step.call]
    return call_text(calls[0]) if is_one_call(subtask) and len(calls) == 1 and not result.fell_back else None


def _source(subtask: Subtask, result: SubtaskResult) -> str:
    source = _own_call(subtask, result) or preview(" ".join(subtask.task.split()), 150)
    if subtask.for_each is None:
        return source
    # Their replies may not say whose they are. Only those that the plan wrote are sure to have passed any screen.
    items = as_text(subtask.for_each) if isinstance(subtask.for_each, list) and subtask.where is None else ""
    return f"[{source} for each {f'of {items}' if 0 < len(items) <= _ITEMS else 'item'}]"


def _caveats(result: SubtaskResult, answered: Collection[str | None]) -> str:
    """What a preview may not show."""
    caveats = []
    if failed := sum(child.status != "done" for child in result.children):
        caveats.append(f"{failed} of {len(result.children)} items failed, and are None")
    if calls := sum(leaf.id in answered for leaf in leaves([result])):
        caveats.append(f"a person answered in place of {calls} of its calls, which never ran")
    return f"  # {'; '.join(caveats)}" if caveats else ""


def _gist(result: SubtaskResult, size: int) -> str:
    text = preview(result.output, size)
    is_cut_list = isinstance(result.output, list) and len(text) > size
    return f"{text[:size]}… ({len(result.output):,} items)" if is_cut_list else text
