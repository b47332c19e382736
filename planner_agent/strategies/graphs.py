"""Standard, CoT, CoT-SC, Act-only, ReAct, and the two back-offs between ReAct and CoT-SC."""

from collections.abc import Sequence
from typing import Any, Unpack

from langgraph.graph import END

from planner_agent.errors import SetupError
from planner_agent.examples import Examples
from planner_agent.marks import ToolLike
from planner_agent.models.faults import Refused
from planner_agent.models.model import Model, ModelLike
from planner_agent.react.approval import InterruptOn
from planner_agent.react.forms import ToolMode
from planner_agent.react.graph import (
    GraphOptions,
    ReactGraph,
    ReactOutput,
    ReactState,
    Stage,
    StageGraph,
    ended,
    loop_graph,
    stage_graph,
)
from planner_agent.react.job import Job, Move
from planner_agent.react.loop import React
from planner_agent.react.observing import steps_of
from planner_agent.react.tools import Toolbox
from planner_agent.runtime.budget import Unfinishable
from planner_agent.runtime.run import Site
from planner_agent.strategies.reasoning import Reasoner, Tally

SAMPLES, TEMPERATURE, MAX_STEPS = 21, 0.7, 7


class Options(GraphOptions, total=False):
    system_prompt: str
    examples: Examples


class ToolOptions(Options, total=False):
    tool_mode: ToolMode | None
    interrupt_on: InterruptOn | None


class BackoffOptions(ToolOptions, total=False):
    max_steps: int
    samples: int
    temperature: float | None


class VoteOutput(ReactOutput, total=False):
    votes: dict[str, int]


class BackoffOutput(VoteOutput, total=False):
    path: list[str]
    """The methods that ran, in order."""
    reason: str
    """Why the second method ran, or did not."""


class _BackoffState(BackoffOutput, ReactState, total=False):
    pass


def standard(model: ModelLike, **options: Unpack[Options]) -> StageGraph:
    """Answers directly, in one call."""
    return _voting("standard", _reasoner(model, options, thinks=False), options, ReactOutput)


def cot(model: ModelLike, **options: Unpack[Options]) -> StageGraph:
    """Chain of thought: reasons, then answers, in one call."""
    return _voting("cot", _reasoner(model, options), options, ReactOutput)


def cot_sc(
    model: ModelLike, *, samples: int = SAMPLES, temperature: float | None = TEMPERATURE, **options: Unpack[Options]
) -> StageGraph:
    """Self-consistency: samples chains of thought side by side, and gives the commonest answer and the `votes`."""
    reasoner = _reasoner(model, options, samples=samples, temperature=temperature)
    return _voting("cot_sc", reasoner, options, VoteOutput)


def act(
    model: ModelLike, tools: Sequence[ToolLike], *, max_steps: int = MAX_STEPS, **options: Unpack[ToolOptions]
) -> ReactGraph:
    """Act-only: `react` without thoughts."""
    return loop_graph(_loop(model, tools, max_steps, options, thinks=False), graph_options("act", options))


def react(
    model: ModelLike, tools: Sequence[ToolLike], *, max_steps: int = MAX_STEPS, **options: Unpack[ToolOptions]
) -> ReactGraph:
    """ReAct as in the paper. Unlike `react_graph`, it is never told to conclude: after `max_steps` it fails."""
    return loop_graph(_loop(model, tools, max_steps, options), graph_options("react", options))


def react_then_cot_sc(
    model: ModelLike,
    tools: Sequence[ToolLike],
    **given: Unpack[BackoffOptions],
) -> StageGraph:
    """ReAct, and CoT-SC if that has no answer within `max_steps`. `path` and `reason` say which, and why."""
    loop, reasoner, options = _both(model, tools, **given)

    async def first(site: Site, job: Job, state: _BackoffState) -> dict[str, Any]:
        update = await _acted(site, job, loop) | {"path": ["react"], "votes": {}}
        if update["status"] != "failed":
            return update | {"reason": f"ReAct ended within its {loop.max_steps} steps."}
        return _handed_on(update, "cot_sc", f"ReAct had no answer. {update['answer']}")

    async def second(site: Site, job: Job, state: _BackoffState) -> dict[str, Any]:
        update = _voted(site, await reasoner.tally(site, job))
        return update | {"steps": state["steps"] + update["steps"]}

    stages = {"react": (first, ["react", "cot_sc", END]), "cot_sc": (second, [END])}
    return stage_graph(StageGraph, stages, graph_options("react_then_cot_sc", options), BackoffOutput, _BackoffState)


def cot_sc_then_react(
    model: ModelLike,
    tools: Sequence[ToolLike],
    **given: Unpack[BackoffOptions],
) -> StageGraph:
    """CoT-SC, and ReAct if the leading answer has fewer than half of the votes."""
    loop, reasoner, options = _both(model, tools, **given)

    async def first(site: Site, job: Job, state: _BackoffState) -> dict[str, Any]:
        update = _voted(site, await reasoner.tally(site, job))
        update["path"] = ["cot_sc"]
        lead = max(update["votes"].values(), default=0)
        reason = f"The leading answer had {lead} of {reasoner.samples} votes"
        if lead >= reasoner.samples / 2:
            return update | {"reason": f"{reason}."}
        return _handed_on(update, "react", f"{reason}, fewer than half.")

    async def second(site: Site, job: Job, state: _BackoffState) -> dict[str, Any]:
        update = await _acted(site, job, loop)
        if update["status"] == "failed" and state["votes"]:
            reason = f"{state['reason']} It stands, because ReAct had no answer. {update['answer']}"
            return update | ended(site, "done", next(iter(state["votes"]))) | {"reason": reason}
        return update

    stages = {"cot_sc": (first, ["react", END]), "react": (second, ["react", END])}
    return stage_graph(StageGraph, stages, graph_options("cot_sc_then_react", options), BackoffOutput, _BackoffState)


def _both(
    model: ModelLike,
    tools: Sequence[ToolLike],
    max_steps: int = MAX_STEPS,
    samples: int = SAMPLES,
    temperature: float | None = TEMPERATURE,
    **options: Unpack[ToolOptions],
) -> tuple[React, Reasoner, ToolOptions]:
    chat = Model.of(model).chat
    reasoner = _reasoner(chat, options, samples=samples, temperature=temperature)
    return _loop(chat, tools, max_steps, options), reasoner, options


def _reasoner(model: ModelLike, options: Options, **manner: Any) -> Reasoner:
    return Reasoner(Model.of(model), options.get("system_prompt", ""), options.get("examples", ()), **manner)


def _loop(
    model: ModelLike, tools: Sequence[ToolLike], max_steps: int, options: ToolOptions, thinks: bool = True
) -> React:
    return React(
        Model.of(model),
        Toolbox(tools),
        options.get("system_prompt", ""),
        options.get("interrupt_on"),
        options.get("tool_mode"),
        examples=options.get("examples", ()),
        thinks=thinks,
        max_steps=step_limit(max_steps),
    )


def step_limit(max_steps: int) -> int:
    if max_steps < 1:
        raise SetupError("`max_steps` must be at least 1.")
    return max_steps


def graph_options(name: str, options: Options) -> Any:
    """The options that are the graph's own."""
    used = ToolOptions.__optional_keys__ - GraphOptions.__optional_keys__
    return {"name": name} | {key: value for key, value in options.items() if key not in used}


def _voting(name: str, reasoner: Reasoner, options: Options, output: type[Any]) -> StageGraph:
    async def answer(site: Site, job: Job, state: ReactState) -> dict[str, Any]:
        return _voted(site, await reasoner.tally(site, job))

    stages: dict[str, tuple[Stage, list[str]]] = {name: (answer, [END])}
    return stage_graph(StageGraph, stages, graph_options(name, options), output)


def _voted(site: Site, tally: Tally) -> dict[str, Any]:
    votes = tally.votes
    end = ended(site, "done", next(iter(votes))) if votes else ended(site, "failed", tally.samples[0].fault)
    return end | {"votes": votes, "steps": tally.steps}


async def _acted(site: Site, job: Job, loop: React) -> dict[str, Any]:
    moves: list[Move] = []
    try:
        result = await loop.run(site, job, moves)
    except (Unfinishable, Refused) as error:
        return ended(site, "failed", str(error)) | {"steps": steps_of(moves)}
    return ended(site, result.status, result.output if result.error is None else result.error, moves[-1].message) | {
        "steps": result.steps
    }


def _handed_on(update: dict[str, Any], method: str, reason: str) -> dict[str, Any]:
    kept = {key: update[key] for key in ("steps", "votes")}
    return kept | {"path": [*update["path"], method], "reason": reason, "next": method}
