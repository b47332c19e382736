"""The ReAct loop as a graph of its own."""

from collections.abc import Callable, Coroutine, Sequence
from dataclasses import replace
from typing import Annotated, Any, Literal

from langchain_core.messages import AIMessage, AnyMessage
from langchain_core.runnables import RunnableConfig
from langgraph.cache.base import BaseCache
from langgraph.graph import END, START, StateGraph, add_messages
from langgraph.store.base import BaseStore
from langgraph.types import Checkpointer
from typing_extensions import TypedDict

from planner_agent.errors import PlannerError
from planner_agent.limits import Limits
from planner_agent.marks import ToolLike
from planner_agent.models.faults import Refused
from planner_agent.models.model import Model, ModelLike
from planner_agent.plan import Subtask
from planner_agent.react.approval import InterruptOn
from planner_agent.react.forms import FORMS, ToolMode
from planner_agent.react.job import Job, Move
from planner_agent.react.loop import React, steps_of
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


class _State(ReactOutput, total=False):
    turn: Turn | None
    moves: list[Move]


class ReactGraph(Graph):
    private = ("turn", "moves")
    loop: React


_Step = Callable[[Site, Job, list[Move]], Coroutine[Any, Any, dict[str, Any]]]


def react_graph(
    model: ModelLike,
    tools: Sequence[ToolLike] = (),
    *,
    system_prompt: str = "",
    tool_mode: ToolMode | None = None,
    interrupt_on: InterruptOn | None = None,
    limits: Limits | None = None,
    context_schema: type[Any] | None = None,
    checkpointer: Checkpointer = None,
    store: BaseStore | None = None,
    cache: BaseCache[Any] | None = None,
    name: str = "react",
) -> ReactGraph:
    """The reason, act, observe loop over `messages`. It also gives `answer`, `status`, `steps` and `usage`."""
    loop = React(Model.of(model), Toolbox(tools), system_prompt, interrupt_on, tool_mode)

    async def reason(site: Site, job: Job, moves: list[Move]) -> dict[str, Any]:
        try:
            move = await loop.reason(site, job, moves)
        except (Unfinishable, Refused) as error:
            move = Move(ending="failed", text=str(error))
        return {"moves": [*moves, move], "next": "act" if move.requests else "observe"}

    async def act(site: Site, job: Job, moves: list[Move]) -> dict[str, Any]:
        return {"moves": [*moves[:-1], await loop.act(site, job, moves)], "next": "observe"}

    async def observe(site: Site, job: Job, moves: list[Move]) -> dict[str, Any]:
        last = moves[-1]
        said = FORMS[last.form].replay(last, list(map(observation_text, last.steps))) if last.steps else []
        said = said if last.form == "native" else []
        if not (result := loop.observe(site, job, moves)):
            return {"messages": said, "steps": steps_of(moves), "next": "reason"}
        answer = result.output if result.status == "done" else result.error
        whole = last.message if last.message and last.message.text == answer else AIMessage(answer)
        ended = {"answer": answer, "status": result.status, "usage": usage_of(site.run.journal.events)}
        return {"messages": [*said, whole], "steps": result.steps, **ended, "next": END}

    def node(name: str, step: _Step) -> Node:
        async def logic(io: IO, config: RunnableConfig, state: _State) -> dict[str, Any]:
            turn, moves = state.get("turn"), state.get("moves", [])
            if not state["messages"]:
                raise PlannerError('Give {"messages": [...]} with at least one message.')
            said = state["messages"]
            if turn is None:
                turn, moves = Turn(id=pregel.new_run_id(config), history=len(said)), []
            site = await turn.enter(io, config, limits or Limits())
            said = said[: turn.history]
            job = Job(
                said[-1].text, Subtask(id="react", task=said[-1].text), "react", conversation=list(said)
            )
            try:
                update = await step(replace(site, key=turn.id), job, moves)
            except Paused as paused:
                return {"turn": await turn.pause(site, name, paused.questions)}
            return {"turn": turn.then(update.pop("next")), "moves": moves, **update}

        return Node(name, logic)

    builder = StateGraph(_State, context_schema, input_schema=_State, output_schema=ReactOutput)
    paths = {"reason": (reason, ["act", "observe"]), "act": (act, ["act", "observe"])}
    for step_name, (step, after) in (paths | {"observe": (observe, ["reason", END])}).items():
        builder.add_node(step_name, node(step_name, step))
        builder.add_conditional_edges(step_name, lambda state: state["turn"].next, after)
    builder.add_edge(START, "reason")
    graph = ReactGraph.of(builder.compile(checkpointer, store=store, cache=cache, name=name), ReactInput)
    graph.loop = loop
    return graph
