"""SayCan: the ReAct loop, with each move chosen by what the model says and what the world allows."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any, Unpack

from langchain_core.messages import AIMessage, BaseMessage, HumanMessage, SystemMessage

from planner_agent import prompts
from planner_agent.errors import SetupError
from planner_agent.examples import Example, Examples, examples_section, sort_examples
from planner_agent.marks import ToolLike, exclusive
from planner_agent.models.model import Model, ModelLike
from planner_agent.react.acting import tool_state
from planner_agent.react.approval import InterruptOn
from planner_agent.react.graph import GraphOptions, ReactGraph, ReactOutput, loop_graph
from planner_agent.react.job import Job, Move, Request
from planner_agent.react.loop import React
from planner_agent.react.observing import steps_of
from planner_agent.react.tools import Tool, Toolbox
from planner_agent.react.transcript import observation_text
from planner_agent.results import Call, Step
from planner_agent.runtime.calls import Code, perform
from planner_agent.runtime.run import Site
from planner_agent.strategies.affordances import Can, affordance, check_hook
from planner_agent.strategies.graphs import step_limit
from planner_agent.strategies.say import Poll
from planner_agent.strategies.scores import DONE, Score, Scores, Table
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
    tool = Tool(exclusive(do))  # the world changes, so a skill may rightly come twice
    if len(tool.parameters["properties"]) != 1:
        raise SetupError(f"`do` must take one argument, the skill, but it is {tool.line}")
    texts, typed = sort_examples(examples)
    instructions = prompts.join(system_prompt, examples_section([*texts, *map(_shown, typed)]))
    loop = _SayCan(Model.of(model), Toolbox([tool]), instructions, interrupt_on, max_steps=step_limit(max_steps))
    loop.skills, loop.can = list(dict.fromkeys([*skills, DONE])), can
    return loop_graph(loop, {"name": "saycan", **options}, SayCanOutput, _scores)


class _SayCan(React):
    skills: list[str]
    can: Can

    async def reason(self, site: Site, job: Job, moves: Sequence[Move]) -> Move:
        table = await self._table(site, job, moves)
        taken, wanted = table.taken, table.wanted
        message = AIMessage(taken.skill, response_metadata={"saycan": table.model_dump()})
        move = Move(table.verdict, message=message)
        site.emit_once(str(len(moves)), "thought", text=move.thought)
        if not wanted.say:
            return replace(move, ending="failed", text="The model's reply named none of the options.")
        if taken.skill != DONE:
            (tool,) = self.tools
            args = dict.fromkeys(tool.parameters["properties"], taken.skill)
            return replace(move, requests=[Request(f"call_{len(moves)}", tool.name, args)])
        made = ", ".join(_skill(step) for step in steps_of(moves) if step.call and step.outcome == "ok")
        if wanted.skill == DONE:
            return replace(move, ending="result", text=f"Done: {made or 'nothing was needed'}.")
        text = f"It is not possible now to {wanted.skill}. Steps taken: {made or 'none'}."
        return replace(move, ending="contradiction", text=text)

    async def _table(self, site: Site, job: Job, moves: Sequence[Move]) -> Table:
        assert self.model
        task = job.goal if job.conversation else job.brief()
        steps = [step for step in steps_of(moves) if step.call]
        past = [f"{n}. {_skill(step)}: {preview(observation_text(step), 500)}" for n, step in enumerate(steps, 1)]

        def prompt(options: str) -> list[BaseMessage]:
            so_far = prompts.section("Steps so far", "\n".join(past) or "none")
            asked = prompts.join(f"Instruction: {task}", so_far, prompts.section("Options", options))
            return [SystemMessage(prompts.join(_INSTRUCTIONS, self.instructions)), HumanMessage(asked)]

        def weigh(state: dict[str, Any]) -> dict[str, float]:
            return {skill: affordance(self.can, skill, state) for skill in self.skills if skill != DONE}

        say = await Poll(site, self.model, len(moves), prompt).say(self.skills)
        # Recorded like any call, so that a resumed run makes the same choice though the world has moved on.
        code = Code.of(weigh, lambda config: tool_state(job, moves), trusted=True)
        can = (await perform(site, ("can", len(moves)), Call(name="can"), code)).observation
        stopping = 1 if say.odds[DONE] == max(say.odds.values()) else _RELUCTANCE
        rows = [Score(skill=skill, say=odds, can=can.get(skill, stopping)) for skill, odds in say.odds.items()]
        return Table(rows=rows, source="ranking" if say.ranked else "logprobs")


def _skill(step: Step) -> str:
    assert step.call
    return " ".join(map(as_text, step.call.args.values())) or step.call.name


def _shown(example: Example) -> str:
    skills = [_skill(step) for step in example.steps if step.call]
    return f"Instruction: {example.question}\nSteps: {', '.join([*skills, DONE])}"


def _scores(moves: list[Move]) -> dict[str, Any]:
    return {"scores": Scores(tables=[m.message.response_metadata["saycan"] for m in moves if m.message])}
