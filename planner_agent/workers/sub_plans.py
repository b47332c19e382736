"""A subtask that is planned in its turn, by the same agent one level down."""

import re
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from langchain_core.messages import BaseMessage, SystemMessage
from langchain_core.runnables import Runnable, RunnableConfig
from langgraph.types import Interrupt

from planner_agent import prompts
from planner_agent.compat.config import with_entries
from planner_agent.facts import Finished
from planner_agent.models.model import Model
from planner_agent.notice import without_notice
from planner_agent.plan.refs import ITEM
from planner_agent.plan.schemas import json_schema
from planner_agent.plan.subtask import ERROR, LAST
from planner_agent.plan.syntax import identifier
from planner_agent.prompts import extras, sub_plans
from planner_agent.prompts.attaching import with_media
from planner_agent.prompts.briefing import show_results
from planner_agent.prompts.evidence import RESULTS_CHARS, cut
from planner_agent.react.input import SubtaskInput, as_asked
from planner_agent.react.protocols.base import read_ending
from planner_agent.results import Call, Status, Step, SubPlan, SubtaskResult, leaves, unshown_bars
from planner_agent.runtime.calls import Invocation, perform
from planner_agent.runtime.config import ATTACH
from planner_agent.runtime.run import CallContext, Paused, Run
from planner_agent.text import as_text, describe_error, preview, shown_text
from planner_agent.workers.foreign import judge_assumption
from planner_agent.workers.worker import Worker

PLANNER = "planner"
_TAKEN_NAMES = (ITEM, LAST, ERROR, "answer", "end", "report")


@dataclass(frozen=True, kw_only=True)
class SubPlanner(Worker):
    """It is `read_only` because it adds no tool: its calls with effects are the agent's own, one by one."""

    agent: Callable[[], Runnable[Any, Any]]
    """Gives the agent one level down, which is built when it is first needed."""
    judge: Model | None
    description: str = sub_plans.WORKER
    read_only: bool = True


async def run_sub_plan(ctx: CallContext, input: SubtaskInput, planner: SubPlanner) -> Finished:
    call = Call(name=PLANNER, args={"subtask": input.id, "task": input.subtask.task})
    try:
        step = await perform(ctx, ("worker",), call, _invocation(ctx, input, planner.agent()))
    except Paused as paused:
        questions = [_from_within(question, input.id) for question in paused.questions]
        return Finished(ctx.attempt, SubtaskResult(id=input.id, status="waiting"), questions)
    sub_plan: SubPlan = step.observation
    steps = [each for leaf in leaves(sub_plan.results.values()) for each in leaf.steps if each.call]
    steps += step.artifact.get("bars", ())

    def ended(status: Status, output: Any = None, error: str | None = None) -> Finished:
        if status == "contradicted":
            ctx.run.effects.raise_alarm(ctx.attempt)
        result = SubtaskResult(id=input.id, status=status, output=output, error=error, steps=steps, sub_plan=sub_plan)
        return Finished(ctx.attempt, result, mendable=status != "failed" or not step.artifact["over_budget"])

    if sub_plan.status != "done":
        if not sub_plan.results and sub_plan.reason.startswith("A person rejected"):
            steps.append(Step(call=call, observation=sub_plan.reason, outcome="rejected"))
        return ended(*_shortfall(sub_plan, steps))
    ending, text = read_ending(sub_plan.answer)
    if ending == "failed":
        return ended("failed", error=text)
    if ending == "contradiction":
        return ended("contradicted", text, text)

    output = as_asked(text, input.subtask.task) if step.artifact["value"] is None else step.artifact["value"]
    if input.subtask.assumes and planner.judge:
        found = show_results(sub_plan.plan, sub_plan.results, sub_plan.results, has_plan=False).text
        if seen := await judge_assumption(ctx, planner.judge, input, prompts.join(shown_text(output), found)):
            return ended("contradicted", output, seen)
    try:
        return ended("done", input.typed(output, steps))
    except ValueError as error:
        return ended("failed", error=f"The output does not fit its schema: {describe_error(error)}")


def _shortfall(sub_plan: SubPlan, steps: list[Step]) -> tuple[Status, str | None, str]:
    """The status, output and error of a subtask whose sub-plan is not done."""
    if held := next((step for step in steps if step.outcome == "held"), None):
        return "skipped", None, held.observation
    said = without_notice(sub_plan.answer)
    why = prompts.join(sub_plan.reason, None if said in sub_plan.reason else preview(said))
    # A person's no and a call in doubt bar the ways round a failure, so they must stay failures.
    is_barred = any(step.outcome in ("rejected", "in_doubt") for step in steps)
    if not is_barred and any(leaf.status == "contradicted" for leaf in leaves(sub_plan.results.values())):
        return "contradicted", why, why
    return "failed", None, why


def _invocation(ctx: CallContext, input: SubtaskInput, agent: Runnable[Any, Any]) -> Invocation:
    start, runs = _start(input), []

    def attach(run: Run, state: Any) -> None:
        run.join(ctx.run, input.evidence)
        runs.append(run)

    def read(state: dict[str, Any]) -> Step:
        fields = {key: state[key] for key in SubPlan.model_fields if key != "superseded"}
        sub_plan = SubPlan(**fields, superseded=[effect.id for effect in state["effects"] if effect.superseded])
        over_budget = any(run.budget.has_refused for run in runs)
        about = {"value": state["structured_response"], "over_budget": over_budget, "bars": unshown_bars(state)}
        return Step(observation=sub_plan, artifact=about)

    def sync(config: RunnableConfig) -> Step:
        return read(agent.invoke(start, with_entries(config, {ATTACH: attach})))

    async def async_(config: RunnableConfig) -> Step:
        return read(await agent.ainvoke(start, with_entries(config, {ATTACH: attach})))

    return Invocation(sync, async_, trusted=True)


def _start(input: SubtaskInput) -> dict[str, Any]:
    """The input of the agent one level down. Values go in as `inputs`, so the goal has only words."""
    subtask, inputs, task = input.subtask, {}, input.subtask.task
    for written, value in _values(input).items():
        name = identifier(re.sub(r"[\W_]+", "_", written).strip("_") or "value")
        while name in inputs or name in _TAKEN_NAMES:
            name = f"the_{name}"
        inputs[name], task = value, task.replace(f"<{written}>", f"<{name}>")
    missing = (f"{id}: {need.error or need.status}" for id, need in input.needs.items() if need.error)
    schema = as_text(json_schema(subtask.output_schema)) if subtask.output_schema else ""
    goal = prompts.join(
        task,
        prompts.section(sub_plans.SCHEMA, schema),
        prompts.FINAL if subtask.final else None,
        prompts.section(sub_plans.ASSUMES, subtask.assumes or ""),
        prompts.section(sub_plans.MISSING, preview("\n".join(missing))),
        prompts.section(prompts.ALREADY_MADE, "\n".join(input.already_made)),
        prompts.section(sub_plans.LARGER_GOAL, cut(input.goal, RESULTS_CHARS)),
        extras.preferences_text(input.preferences),
        prompts.section("Said earlier", input.earlier),
    )
    messages: list[BaseMessage] = [SystemMessage(input.orders)] if input.orders else []
    messages += with_media([extras.with_attachments(goal, input.attachments)], input.earlier_media)
    return {"messages": messages, "inputs": inputs}


def _values(input: SubtaskInput) -> dict[str, Any]:
    """What a ReAct worker would be shown, by the words with which the plan names it."""
    subtask = input.subtask
    hidden = {name for name in subtask.sources if not subtask.mentions(name)}
    if subtask.given:
        hidden |= set(subtask.reads) - set(subtask.depends_on) | {ITEM}
    values = {name: value for name, value in input.values.items() if name not in hidden} | input.given
    if subtask.for_each is not None and not subtask.given:
        # The text may call the item by the name of its loop's variable.
        unbound = {name for name in re.findall(r"<(\w+)>", subtask.task) if name not in values}
        values[unbound.pop() if len(unbound) == 1 else ITEM] = values.pop(ITEM)
    return values


def _from_within(question: Interrupt[Any], subtask: str) -> Interrupt[Any]:
    """A question of ours names the subtasks around its own, as an event does."""
    if not (isinstance(question.value, dict) and "subtask" in question.value):
        return question
    value = {**question.value, "within": [subtask, *question.value.get("within", ())]}
    return Interrupt(value, question.id, response_schema=question.response_schema)
