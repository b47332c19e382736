"""Standard, CoT, CoT-SC, Act-only, ReAct, and the two back-offs between ReAct and CoT-SC."""

from collections.abc import Mapping, Sequence
from typing import Any, Unpack

from langgraph.graph import END

from planner_agent.errors import SetupError
from planner_agent.examples import Examples
from planner_agent.marks import ToolLike
from planner_agent.models.faults import Refused
from planner_agent.models.model import Model, ModelLike
from planner_agent.react.approval import InterruptOn, Reach
from planner_agent.react.input import SubtaskInput
from planner_agent.react.loop import ReactLoop
from planner_agent.react.protocols import ToolMode
from planner_agent.react.stages import GraphOptions, GraphWithTools, ReactOutput, ReactState, Stage, ended, stage_graph
from planner_agent.react.standalone import ReactGraph, loop_graph
from planner_agent.react.steps import steps_of
from planner_agent.react.subgraph import ReactSubgraph
from planner_agent.react.tools import Toolbox
from planner_agent.runtime.budget import Unfinishable
from planner_agent.runtime.graph import Graph
from planner_agent.runtime.run import CallContext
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


def standard(model: ModelLike, **options: Unpack[Options]) -> Graph:
    """Answers directly, in one call."""
    return _voting("standard", _reasoner(model, options, thinks=False), options, ReactOutput)


def cot(model: ModelLike, **options: Unpack[Options]) -> Graph:
    """Chain of thought: reasons, then answers, in one call."""
    return _voting("cot", _reasoner(model, options), options, ReactOutput)


def cot_sc(
    model: ModelLike, *, samples: int = SAMPLES, temperature: float | None = TEMPERATURE, **options: Unpack[Options]
) -> Graph:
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
) -> Graph:
    """ReAct, and CoT-SC if that has no answer within `max_steps`. `path` and `reason` say which, and why."""
    subgraph, reasoner, options = _both(model, tools, **given)

    async def first(ctx: CallContext, input: SubtaskInput, state: _BackoffState) -> dict[str, Any]:
        update = await _acted(ctx, input, subgraph) | {"path": ["react"], "votes": {}}
        if update["status"] != "failed":
            return update | {"reason": f"ReAct ended within its {subgraph.loop.max_steps} steps."}
        return _handed_on(update, "cot_sc", f"ReAct had no answer. {update['answer']}")

    async def second(ctx: CallContext, input: SubtaskInput, state: _BackoffState) -> dict[str, Any]:
        update = _voted(ctx, await reasoner.tally(ctx, input))
        return update | {"steps": state["steps"] + update["steps"]}

    stages = {"react": (first, ["react", "cot_sc", END]), "cot_sc": (second, [END])}
    return _backoff("react_then_cot_sc", stages, subgraph, options)


def cot_sc_then_react(
    model: ModelLike,
    tools: Sequence[ToolLike],
    **given: Unpack[BackoffOptions],
) -> Graph:
    """CoT-SC, and ReAct if the leading answer has fewer than half of the votes."""
    subgraph, reasoner, options = _both(model, tools, **given)

    async def first(ctx: CallContext, input: SubtaskInput, state: _BackoffState) -> dict[str, Any]:
        update = _voted(ctx, await reasoner.tally(ctx, input))
        update["path"] = ["cot_sc"]
        lead = max(update["votes"].values(), default=0)
        reason = f"The leading answer had {lead} of {reasoner.samples} votes"
        if lead >= reasoner.samples / 2:
            return update | {"reason": f"{reason}."}
        return _handed_on(update, "react", f"{reason}, fewer than half.")

    async def second(ctx: CallContext, input: SubtaskInput, state: _BackoffState) -> dict[str, Any]:
        update = await _acted(ctx, input, subgraph)
        if update["status"] == "failed" and state["votes"]:
            reason = f"{state['reason']} It stands, because ReAct had no answer. {update['answer']}"
            return update | ended(ctx, "done", next(iter(state["votes"]))) | {"reason": reason}
        return update

    stages = {"cot_sc": (first, ["react", END]), "react": (second, ["react", END])}
    return _backoff("cot_sc_then_react", stages, subgraph, options)


def _backoff(
    name: str, stages: Mapping[str, tuple[Stage, list[str]]], subgraph: ReactSubgraph, options: Options
) -> Graph:
    graph = stage_graph(GraphWithTools, stages, graph_options(name, options), BackoffOutput, _BackoffState)
    graph.reach = Reach.of_tools(subgraph.loop.tools)
    return graph


def _both(
    model: ModelLike,
    tools: Sequence[ToolLike],
    max_steps: int = MAX_STEPS,
    samples: int = SAMPLES,
    temperature: float | None = TEMPERATURE,
    **options: Unpack[ToolOptions],
) -> tuple[ReactSubgraph, Reasoner, ToolOptions]:
    chat = Model.of(model).given
    reasoner = _reasoner(chat, options, samples=samples, temperature=temperature)
    return ReactSubgraph(_loop(chat, tools, max_steps, options)), reasoner, options


def _reasoner(model: ModelLike, options: Options, **manner: Any) -> Reasoner:
    return Reasoner(Model.of(model), options.get("system_prompt", ""), options.get("examples", ()), **manner)


def _loop(
    model: ModelLike, tools: Sequence[ToolLike], max_steps: int, options: ToolOptions, thinks: bool = True
) -> ReactLoop:
    return ReactLoop.of(
        Model.of(model),
        Toolbox(tools),
        options.get("system_prompt", ""),
        options.get("interrupt_on"),
        tool_mode=options.get("tool_mode"),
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


def _voting(name: str, reasoner: Reasoner, options: Options, output: type[Any]) -> Graph:
    async def answer(ctx: CallContext, input: SubtaskInput, state: ReactState) -> dict[str, Any]:
        return _voted(ctx, await reasoner.tally(ctx, input))

    stages: dict[str, tuple[Stage, list[str]]] = {name: (answer, [END])}
    return stage_graph(Graph, stages, graph_options(name, options), output)


def _voted(ctx: CallContext, tally: Tally) -> dict[str, Any]:
    votes = tally.votes
    end = ended(ctx, "done", next(iter(votes))) if votes else ended(ctx, "failed", tally.samples[0].fault)
    return end | {"votes": votes, "steps": tally.steps}


async def _acted(ctx: CallContext, input: SubtaskInput, subgraph: ReactSubgraph) -> dict[str, Any]:
    ran = await subgraph.run(ctx, input)
    if result := ran.result:
        answer = result.output if result.status == "done" else str(result.error)
        return ended(ctx, result.status, answer, ran.history[-1].message) | {"steps": result.steps}
    assert ran.stopped_by
    if not isinstance(ran.stopped_by, Unfinishable | Refused):
        raise ran.stopped_by
    return ended(ctx, "failed", str(ran.stopped_by)) | {"steps": steps_of(ran.history)}


def _handed_on(update: dict[str, Any], method: str, reason: str) -> dict[str, Any]:
    kept = {key: update[key] for key in ("steps", "votes")}
    return kept | {"path": [*update["path"], method], "reason": reason, "next": method}
