"""SayCan: the ReAct loop, with each step chosen by what the model says and what the world allows."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, Unpack

from langchain_core.messages import AIMessage, BaseMessage, HumanMessage, SystemMessage

from planner_agent import prompts
from planner_agent.errors import SetupError
from planner_agent.examples import Example, Examples, examples_section, sort_examples
from planner_agent.marks import ToolLike, exclusive, to_tool
from planner_agent.models.model import Model, ModelLike
from planner_agent.react.act import tool_state
from planner_agent.react.approval import InterruptOn
from planner_agent.react.input import SubtaskInput
from planner_agent.react.loop import ReactLoop
from planner_agent.react.stages import GraphOptions, ReactOutput
from planner_agent.react.standalone import ReactGraph, loop_graph
from planner_agent.react.steps import History, ReactStep, ToolRequest, steps_of
from planner_agent.react.tools import Tool, Toolbox
from planner_agent.react.transcript import observation_text
from planner_agent.results import Call, Step
from planner_agent.runtime.calls import Invocation, perform
from planner_agent.runtime.run import CallContext
from planner_agent.strategies.affordances import Can, affordance, check_hook
from planner_agent.strategies.graphs import step_limit
from planner_agent.strategies.say import Poll
from planner_agent.strategies.scores import Scores
from planner_agent.strategies.table import DONE, Score, Table
from planner_agent.text import as_text, preview

_INSTRUCTIONS = f"""\
You choose the next step towards an instruction. Choose "{DONE}" once it has been carried out. \
Reply only with the letters of the three best options, best first, such as: C A F"""
# Stopping is always possible. Unless it is the model's first choice it counts for less, so a detour can win.
_RELUCTANCE = 0.1


class SayCanOutput(ReactOutput, total=False):
    scores: Scores


def saycan(
    model: ModelLike,
    skills: Sequence[str],
    do: ToolLike,
    can: Can,
    *,
    max_steps: int = 20,
    system_prompt: str = "",
    examples: Examples = (),
    interrupt_on: InterruptOn | None = None,
    **options: Unpack[GraphOptions],
) -> ReactGraph:
    """Calls `do(skill)` with the skill of the highest say × can, until "done" wins. `scores` holds every table.

    If "done" wins only because the skill that the model wants is not possible, the status is `contradicted`.
    """
    check_hook(can)
    if isinstance(skills, str) or not skills or not all(isinstance(skill, str) for skill in skills):
        raise SetupError('`skills` must be a list of strings, such as ["find an apple", "pick up the apple"].')
    tool = Tool(exclusive(to_tool(do)))  # the world changes, so a skill may rightly come twice
    if len(tool.parameters["properties"]) != 1:
        raise SetupError(f"`do` must take one argument, the skill, but it is {tool.line}")
    texts, typed = sort_examples(examples)
    instructions = prompts.join(system_prompt, examples_section([*texts, *map(_shown, typed)]))
    policy = _SayCan(list(dict.fromkeys([*skills, DONE])), can)
    loop = ReactLoop.of(
        Model.of(model),
        Toolbox([tool]),
        instructions,
        interrupt_on,
        max_steps=step_limit(max_steps),
        policy=policy,
    )
    return loop_graph(loop, {"name": "saycan", **options}, SayCanOutput, _scores)


@dataclass(frozen=True)
class _SayCan:
    """The policy that chooses each step."""

    skills: list[str]
    can: Can

    async def __call__(self, ctx: CallContext, loop: ReactLoop, input: SubtaskInput, history: History) -> ReactStep:
        table = await self._table(ctx, loop, input, history)
        taken, wanted = table.taken, table.wanted
        message = AIMessage(taken.skill, response_metadata={"saycan": table.model_dump()})
        chosen = ReactStep(table.verdict, message=message)
        ctx.emit_once(str(len(history)), "thought", text=chosen.thought)
        if not wanted.say:
            return replace(chosen, ending="failed", text="The model's reply named none of the options.")
        if taken.skill != DONE:
            (tool,) = loop.tools
            args = dict.fromkeys(tool.parameters["properties"], taken.skill)
            return replace(chosen, requests=[ToolRequest(f"call_{len(history)}", tool.name, args)])
        made = ", ".join(_skill(step) for step in steps_of(history) if step.call and step.outcome == "ok")
        if wanted.skill == DONE:
            return replace(chosen, ending="result", text=f"Done: {made or 'nothing was needed'}.")
        text = f"It is not possible now to {wanted.skill}. Steps taken: {made or 'none'}."
        return replace(chosen, ending="contradiction", text=text)

    async def _table(self, ctx: CallContext, loop: ReactLoop, input: SubtaskInput, history: History) -> Table:
        assert loop.model
        task = input.goal if input.conversation else input.brief()
        steps = [step for step in steps_of(history) if step.call]
        past = [f"{n}. {_skill(step)}: {preview(observation_text(step), 500)}" for n, step in enumerate(steps, 1)]

        def prompt(options: str) -> list[BaseMessage]:
            so_far = prompts.section("Steps so far", "\n".join(past) or "none")
            asked = prompts.join(f"Instruction: {task}", so_far, prompts.section("Options", options))
            return [SystemMessage(prompts.join(_INSTRUCTIONS, loop.instructions)), HumanMessage(asked)]

        def weigh(state: dict[str, Any]) -> dict[str, float]:
            return {skill: affordance(self.can, skill, state) for skill in self.skills if skill != DONE}

        say = await Poll(ctx, loop.model, len(history), prompt).say(self.skills)
        # Recorded like any call, so that a resumed run makes the same choice though the world has moved on.
        invocation = Invocation.of(weigh, lambda config: tool_state(input, history), trusted=True)
        can = (await perform(ctx, ("can", len(history)), Call(name="can"), invocation)).observation
        stopping = 1 if say.odds[DONE] == max(say.odds.values()) else _RELUCTANCE
        rows = [Score(skill=skill, say=odds, can=can.get(skill, stopping)) for skill, odds in say.odds.items()]
        return Table(rows=rows, source="ranking" if say.ranked else "logprobs")


def _skill(step: Step) -> str:
    assert step.call
    return " ".join(map(as_text, step.call.args.values())) or step.call.name


def _shown(example: Example) -> str:
    skills = [_skill(step) for step in example.steps if step.call]
    return f"Instruction: {example.question}\nSteps: {', '.join([*skills, DONE])}"


def _scores(history: History) -> dict[str, Any]:
    return {"scores": Scores(tables=[m.message.response_metadata["saycan"] for m in history if m.message])}
