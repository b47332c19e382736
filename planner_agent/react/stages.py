"""The frame of a graph over `messages` that works without a plan: `react_graph` and the other strategies."""

from collections.abc import Callable, Coroutine, Mapping
from typing import Annotated, Any, Literal, TypeVar

from langchain_core.messages import AIMessage, AnyMessage
from langchain_core.runnables import RunnableConfig
from langgraph.cache.base import BaseCache
from langgraph.graph import END, START, StateGraph, add_messages
from langgraph.store.base import BaseStore
from langgraph.types import Checkpointer
from typing_extensions import TypedDict

from planner_agent.concurrency.scope import Scope
from planner_agent.errors import PlannerError
from planner_agent.limits import Limits
from planner_agent.plan import Subtask
from planner_agent.react.approval import Reach
from planner_agent.react.input import SubtaskInput
from planner_agent.react.steps import ReactStep
from planner_agent.results import Step
from planner_agent.runtime.graph import Graph, Logic, Node, Router
from planner_agent.runtime.run import CallContext, Paused, Run, new_run_id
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
    moves: list[ReactStep]
    """The loop's history. Checkpoints know it by this name."""


class GraphOptions(TypedDict, total=False):
    """As in `create_planner_agent`."""

    limits: Limits | None
    context_schema: type[Any] | None
    checkpointer: Checkpointer
    store: BaseStore | None
    cache: BaseCache[Any] | None
    name: str


class GraphWithTools(Graph):
    """One of our graphs that can say which tools it may call."""

    reach = Reach()


G = TypeVar("G", bound=Graph)
Stage = Callable[[CallContext, SubtaskInput, Any], Coroutine[Any, Any, dict[str, Any]]]
"""Given the state, gives an update to it, with the name of the `next` stage."""


def stage_graph(
    kind: type[G],
    stages: Mapping[str, tuple[Stage, list[str]]],
    options: GraphOptions,
    output: type[Any],
    state: type[Any] = ReactState,
) -> G:
    """A graph that begins at the first stage. Each is listed with those that may follow it."""
    if unknown := sorted(options.keys() - GraphOptions.__annotations__.keys()):
        raise TypeError(f"Unexpected keyword argument {unknown[0]!r}.")
    limits = options.get("limits") or Limits()
    builder = StateGraph(state, options.get("context_schema"), input_schema=state, output_schema=output)
    for name, (stage, following) in stages.items():
        builder.add_node(name, Node(name, _as_turn(name, stage, limits)))
        builder.add_conditional_edges(name, Router(), following)
    builder.add_edge(START, next(iter(stages)))
    compiled = builder.compile(
        options.get("checkpointer"), store=options.get("store"), cache=options.get("cache"), name=options["name"]
    )
    return kind.adapt(compiled, ReactInput, private=("turn", "moves"))


def _as_turn(name: str, stage: Stage, limits: Limits) -> Logic:
    """The stage as part of a turn of conversation, which has a run of its own and pauses the graph for a person."""

    async def logic(scope: Scope, config: RunnableConfig, state: ReactState) -> dict[str, Any]:
        turn, history, messages = state.get("turn"), state.get("moves", []), state["messages"]
        if not messages:
            raise PlannerError('Give {"messages": [...]} with at least one message.')
        if turn is None:
            turn, history = Turn(id=new_run_id(config), history=len(messages)), []
        run = await turn.open(scope, config, limits, Run)
        turn.await_answer(run)

        ctx = CallContext(scope, config, run, attempt=turn.id)
        conversation = messages[: turn.history]
        goal = conversation[-1].text
        input = SubtaskInput(goal, Subtask(id="react", task=goal), "react", conversation=list(conversation))
        try:
            update = await stage(ctx, input, {**state, "moves": history})
        except Paused as paused:
            return {"turn": await turn.pause(ctx, name, paused.questions), "moves": history}
        return {"turn": turn.then(update.pop("next")), "moves": history, **update}

    return logic


def ended(ctx: CallContext, status: str, answer: str, message: AIMessage | None = None) -> dict[str, Any]:
    """The last update of a turn. The model's own `message` is kept if it is the answer, and so streams once."""
    said = message if message and message.text == answer else AIMessage(answer)
    usage = usage_of(ctx.run.journal.events)
    return {"messages": [said], "answer": answer, "status": status, "usage": usage, "next": END}
