"""The answer from the plan's template, with no model call. It was written beforehand, so it must never lie."""

from planner_agent.plan import Plan
from planner_agent.plan.code import names_in
from planner_agent.plan.subtask import is_computed, is_one_call
from planner_agent.results import SubtaskResult, leaves
from planner_agent.roles.refusals import doubtful_parts
from planner_agent.roles.situation import Situation
from planner_agent.runtime.computing import value_of
from planner_agent.runtime.review import only_approves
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
    if not all(map(only_approves, ctx.run.journal.answers())):
        return None
    values = situation.inputs | {id: results[id].value for id in situation.finished}
    try:
        for name in set(names_in(code)) - values.keys():
            values[name] = await ctx.run.past.value(ctx.scope, name)
        text = await value_of(ctx, code, values, for_people=True)
    except (CodeError, LookupError):
        return None
    if not (isinstance(text, str) and text.strip()):
        return None
    judged = _judged(situation.plan)
    replies = (step for each in leaves(each for each in unseen if each.id not in judged) for step in each.steps)
    doubts = (part for step in replies if step.call and step.call.effects for part in doubtful_parts(step))
    return text if all(part in text for part in doubts) else None


def _went_as_planned(result: SubtaskResult) -> bool:
    return result.status == "done" and not result.fell_back and all(step.outcome == "ok" for step in result.steps)


def _judged(plan: Plan) -> set[str]:
    """The subtasks whose replies a model has read, or a `check` has tested."""
    judged = set()
    for subtask in reversed(plan.subtasks):
        has_concluded = not (is_one_call(subtask) or is_computed(subtask)) or subtask.assumes
        if has_concluded:
            judged.add(subtask.id)
        if subtask.check is not None or (subtask.compute is not None and subtask.id in judged):
            judged.update(subtask.reads, subtask.sources)
    return judged
