"""The ReAct loop as a graph of its own, and the frame that it shares with the other strategies."""

from collections.abc import Callable, Coroutine, Mapping, Sequence
from dataclasses import replace
from typing import Annotated, Any, Literal, TypeVar, Unpack

from langchain_core.messages import AIMessage, AnyMessage
from langchain_core.runnables import RunnableConfig
from langgraph.cache.base import BaseCache
from langgraph.graph import END, START, StateGraph, add_messages
from langgraph.store.base import BaseStore
from langgraph.types import Checkpointer
from typing_extensions import TypedDict

from planner_agent.errors import PlannerError
from planner_agent.examples import Examples
from planner_agent.limits import Limits
from planner_agent.marks import ToolLike
from planner_agent.models.faults import Refused
from planner_agent.models.model import Model, ModelLike
from planner_agent.plan import Subtask
from planner_agent.react.approval import InterruptOn
from planner_agent.react.forms import FORMS, ToolMode
from planner_agent.react.job import Job, Move
from planner_agent.react.loop import React
from planner_agent.react.observing import steps_of
from planner_agent.react.tools import Toolbox
from planner_agent.react.transcript import observation_text
from planner_agent.results import Step
from planner_agent.runtime import pregel
from planner_agent.runtime.budget import Unfinishable
from planner_agent.runtime.graph import Graph, Node
from planner_agent.runtime.io import IO
from planner_agent.runtime.run import Paused, Site
from planner_agent.runtime.turn import Turn
from planner_agent.usage import Usage, usage_of


class ReactInput(TypedDict):
    messages: Annotated[list[AnyMessage], add_messages]


class ReactOutput(ReactInput, total=False):
    answer: str
    status: Literal["done", "failed", "contradicted"]
    steps: list[Step]
    usage: Usage


class ReactState(ReactOutput, total=False):
    turn: Turn | None
    moves: list[Move]


class GraphOptions(TypedDict, total=False):
    """As in `create_planner_agent`."""

    limits: Limits | None
    context_schema: type[Any] | None
    checkpointer: Checkpointer
    store: BaseStore | None
    cache: BaseCache[Any] | None
    name: str


class StageGraph(Graph):
    private = ("turn", "moves")


class ReactGraph(StageGraph):
    loop: React


G = TypeVar("G", bound=StageGraph)
Stage = Callable[[Site, Job, Any], Coroutine[Any, Any, dict[str, Any]]]
"""Given the state, gives an update to it, with the name of the `next` stage."""


def react_graph(
    model: ModelLike,
    tools: Sequence[ToolLike] = (),
    *,
    system_prompt: str = "",
    examples: Examples = (),
    tool_mode: ToolMode | None = None,
    interrupt_on: InterruptOn | None = None,
    **options: Unpack[GraphOptions],
) -> ReactGraph:
    """The reason, act, observe loop over `messages`. It also gives `answer`, `status`, `steps` and `usage`."""
    loop = React(Model.of(model), Toolbox(tools), system_prompt, interrupt_on, tool_mode, examples=examples)
    return loop_graph(loop, {"name": "react", **options})


def loop_graph(
    loop: React,
    options: GraphOptions,
    output: type[Any] = ReactOutput,
    extras: Callable[[list[Move]], dict[str, Any]] = lambda moves: {},
) -> ReactGraph:
    """`extras` fills the keys that `output` adds."""

    async def reason(site: Site, job: Job, state: ReactState) -> dict[str, Any]:
        try:
            move = await loop.reason(site, job, state["moves"])
        except (Unfinishable, Refused) as error:
            move = Move(ending="failed", text=str(error))
        return {"moves": [*state["moves"], move], "next": "act" if move.requests else "observe"}

    async def act(site: Site, job: Job, state: ReactState) -> dict[str, Any]:
        moves = state["moves"]
        return {"moves": [*moves[:-1], await loop.act(site, job, moves)], "next": "observe"}

    async def observe(site: Site, job: Job, state: ReactState) -> dict[str, Any]:
        moves = state["moves"]
        last, said = moves[-1], []
        if last.steps and last.form == "native":
            said = FORMS[last.form].replay(last, list(map(observation_text, last.steps)))
        if not (result := loop.observe(site, job, moves)):
            return {"messages": said, "steps": steps_of(moves), **extras(moves), "next": "reason"}
        answer = result.output if result.error is None else result.error
        update = ended(site, result.status, answer, last.message)
        return {**update, "messages": said + update["messages"], "steps": result.steps, **extras(moves)}

    stages = {
        "reason": (reason, ["act", "observe"]),
        "act": (act, ["act", "observe"]),
        "observe": (observe, ["reason", END]),
    }
    graph = stage_graph(ReactGraph, stages, options, output)
    graph.loop = loop
    return graph


def ended(site: Site, status: str, answer: str, message: AIMessage | None = None) -> dict[str, Any]:
    """The last update of a turn. The model's own `message` is kept if it is the answer, and so streams once."""
    said = message if message and message.text == answer else AIMessage(answer)
    usage = usage_of(site.run.journal.events)
    return {"messages": [said], "answer": answer, "status": status, "usage": usage, "next": END}


def stage_graph(
    kind: type[G],
    stages: Mapping[str, tuple[Stage, list[str]]],
    options: GraphOptions,
    output: type[Any],
    state: type[Any] = ReactState,
) -> G:
    """A graph over `messages` that begins at the first stage. Each is listed with those that may follow it."""
    if unknown := sorted(options.keys() - GraphOptions.__annotations__.keys()):
        raise TypeError(f"Unexpected keyword argument {unknown[0]!r}.")
    limits = options.get("limits") or Limits()
    builder = StateGraph(state, options.get("context_schema"), input_schema=state, output_schema=output)
    for name, (stage, after) in stages.items():
        builder.add_node(name, _node(name, stage, limits))
        builder.add_conditional_edges(name, lambda state: state["turn"].next, after)
    builder.add_edge(START, next(iter(stages)))
    compiled = builder.compile(
        options.get("checkpointer"), store=options.get("store"), cache=options.get("cache"), name=options["name"]
    )
    return kind.of(compiled, ReactInput)


def _node(name: str, stage: Stage, limits: Limits) -> Node:
    async def logic(io: IO, config: RunnableConfig, state: ReactState) -> dict[str, Any]:
        turn, moves, said = state.get("turn"), state.get("moves", []), state["messages"]
        if not said:
            raise PlannerError('Give {"messages": [...]} with at least one message.')
        if turn is None:
            turn, moves = Turn(id=pregel.new_run_id(config), history=len(said)), []
        site = await turn.enter(io, config, limits)
        said = said[: turn.history]
        goal = said[-1].text
        job = Job(goal=goal, subtask=Subtask(id="react", task=goal), id="react", conversation=list(said))
        try:
            update = await stage(replace(site, key=turn.id), job, {**state, "moves": moves})
        except Paused as paused:
            return {"turn": await turn.pause(site, name, paused.questions), "moves": moves}
        return {"turn": turn.then(update.pop("next")), "moves": moves, **update}

    return Node(name, logic)
