"""What `compat/` assumes of LangGraph beyond its documentation. Run these first after an upgrade."""

import dataclasses
import operator
from typing import Annotated

import pytest
from langchain_core.callbacks import BaseCallbackHandler
from langchain_core.messages import AIMessage
from langchain_core.tools import BaseTool, tool
from langgraph.checkpoint.base import empty_checkpoint
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.checkpoint.sqlite import SqliteSaver
from langgraph.errors import GraphInterrupt
from langgraph.graph import START, MessagesState, StateGraph
from langgraph.graph.state import CompiledStateGraph
from langgraph.prebuilt import InjectedState, ToolRuntime
from langgraph.types import Command, Interrupt, Send, interrupt
from typing_extensions import TypedDict

from planner_agent.compat import streams
from planner_agent.compat.config import as_current, given_answers, isolated_config, runtime_of, subgraph_config
from planner_agent.compat.graph import reserve_position
from planner_agent.compat.loops import checkpoint_saves, position_of
from planner_agent.compat.savers import postgres_cursor
from planner_agent.compat.subgraph import LeanRunner
from planner_agent.compat.tools import has_async_form, has_sync_form, injected_args
from planner_agent.runtime.config import PARENT, saver_of
from planner_agent.runtime.graph import Graph
from planner_agent.runtime.run import new_run_id
from planner_agent.storage.codec import digest


class State(TypedDict):
    seen: Annotated[list, operator.add]


def graph_of(node, checkpointer=None, state=State, **options):
    builder = StateGraph(state).add_node("node", node).add_edge(START, "node")
    return builder.compile(checkpointer, **options)


def foreign(config, name, answers=()):
    return isolated_config(config, name, answers, saver_of(config))


def test_a_node_finds_the_checkpointer_and_the_runtime_in_its_config(thread):
    saver = InMemorySaver()

    def node(state, config):
        return {"seen": [saver_of(config) is saver, runtime_of(config).context]}

    assert graph_of(node, saver).invoke({"seen": []}, thread, context="me")["seen"] == [True, "me"]


def test_a_node_that_runs_again_has_the_same_id_and_the_next_turn_another(thread):
    ids = []

    def node(state, config):
        ids.append(new_run_id(config))
        assert len(ids) > 1

    graph = graph_of(node, InMemorySaver())
    with pytest.raises(AssertionError):
        graph.invoke({"seen": []}, thread)
    graph.invoke(None, thread)
    graph.invoke({"seen": []}, thread)

    assert ids[0] == ids[1] != ids[2]


@pytest.mark.parametrize("by_id", [False, True])
def test_a_node_may_name_its_interrupts_and_read_their_answers(thread, by_id):
    question = Interrupt("Why?", id=digest("question"))

    def node(state, config):
        if not (answers := given_answers(config, [question])):
            raise GraphInterrupt((question,))
        return {"seen": [answers]}

    graph = graph_of(node, InMemorySaver())

    assert graph.invoke({"seen": []}, thread)["__interrupt__"] == [question]
    resume = Command(resume={question.id: "So"} if by_id else "So")
    assert graph.invoke(resume, thread)["seen"] == [{question.id: "So"}]


@pytest.mark.parametrize("in_a_graph", [False, True])
def test_foreign_code_gets_the_answers_to_its_own_interrupts(thread, in_a_graph):
    def ask(state=None):
        return {"seen": [interrupt("first"), interrupt("second")]}

    def call(config, name, answers):
        with as_current(foreign(config, name, answers)):
            return graph_of(ask).invoke({"seen": []}) if in_a_graph else ask()

    def node(state, config):
        answers, ids = [], set()
        for name in ("other", "call", "call"):
            with pytest.raises(GraphInterrupt) as pause:
                call(config, name, answers)
            (question,) = pause.value.args[0]
            ids.add(question.id)
            answers += [{question.id: question.value.upper()}] * (name == "call")
        assert len(ids) == 3
        return call(config, "call", answers)

    assert graph_of(node, InMemorySaver()).invoke({"seen": []}, thread)["seen"] == ["FIRST", "SECOND"]


def test_a_foreign_graph_finds_its_checkpoints_by_name_and_not_by_order(thread):
    ran = []
    inner = graph_of(lambda state: ran.append(state["seen"][0]))

    def node(state, config):
        return {"seen": [inner.invoke({"seen": [name]}, foreign(config, name))["seen"] for name in "abba"]}

    assert graph_of(node, InMemorySaver()).invoke({"seen": []}, thread)["seen"] == [[name] for name in "abba"]
    assert ran == ["a", "b"]


def test_a_foreign_graph_without_checkpoints_runs_under_sync_durability(thread):
    inner = graph_of(lambda state: {"seen": [1]}, False)
    outer = graph_of(lambda state, config: inner.invoke(state, foreign(config, "a")), InMemorySaver())

    assert outer.invoke({"seen": []}, thread, durability="sync")["seen"] == [1]


def test_settings_that_begin_with_two_underscores_are_not_saved():
    saver = InMemorySaver()
    config = {"configurable": {"thread_id": "one", PARENT: "hidden", "plain": "shown"}}

    graph_of(lambda state: None, saver).invoke({"seen": []}, config)

    assert "shown" in (saved := repr(list(saver.list(None))))
    assert "hidden" not in saved


def test_a_message_can_be_kept_out_of_the_stream():
    def node(state, config):
        streams.keep_out_of_stream(config, hidden := AIMessage("hidden"))
        return {"messages": [hidden, AIMessage(f"{streams.wants_tokens(config)} {streams.takes_chunks(config)}")]}

    chunks = graph_of(node, state=MessagesState).stream({"messages": []}, stream_mode="messages")

    assert [message.text for message, _ in chunks] == ["True True"]


@pytest.mark.parametrize("callbacks", [[], [BaseCallbackHandler()]])
def test_a_subgraph_streams_under_its_given_name_and_saves_nothing(thread, callbacks):
    saver, inner = InMemorySaver(), graph_of(lambda state: {"seen": ["inner"]})

    def node(state, config):
        LeanRunner(inner, "node").run(state, subgraph_config(config, "a|b", "key", {}))

    options = {"stream_mode": "updates", "subgraphs": True, "durability": "sync"}
    (namespace, update), _ = graph_of(node, saver).stream({"seen": []}, {**thread, "callbacks": callbacks}, **options)

    assert (namespace[1:], update) == (("a_b:key",), {"node": {"seen": ["inner"]}})
    assert {saved.config["configurable"]["checkpoint_ns"] for saved in saver.list(None)} == {""}


def test_a_subgraph_can_be_shown_under_any_node():
    graph, inner = Graph.adapt(graph_of(lambda state: None), State, private=()), graph_of(lambda state: None)

    graph.show_subgraph("node", inner)

    assert list(graph.get_subgraphs()) == [("node", inner)]


def test_a_tool_says_which_forms_it_has():
    class Plain(BaseTool):
        name: str = "plain"
        description: str = "Plain."

        def _run(self):
            pass

    async def wait():
        """Wait."""

    assert [(has_sync_form(each), has_async_form(each)) for each in (Plain(), tool(wait))] == [
        (True, False),
        (False, True),
    ]


def test_injected_arguments_are_listed():
    @tool
    def find(query: str, goal: Annotated[str, InjectedState("goal")], runtime: ToolRuntime) -> str:
        """Find."""

    found = injected_args(find)

    assert (found.state, found.runtime, found.store) == ({"goal": "goal"}, "runtime", None)
    assert found.all_injected_keys == {"goal", "runtime"}


def test_the_methods_that_are_overridden_are_still_called(thread):
    graph = Graph.adapt(graph_of(lambda state: None, InMemorySaver()), State, private=())
    config = {**thread, "recursion_limit": 9}
    unset = dict.fromkeys(["output_keys", "interrupt_before", "interrupt_after", "durability"])

    *_, saver, _, _, durability = graph._defaults(config, stream_mode="values", print_mode=(), **unset)

    assert (type(saver.serde).__module__, durability) == ("planner_agent.storage.savers", "sync")
    assert all(hasattr(CompiledStateGraph, name) for name in ("_repr_mimebundle_", "copy", "batch"))


def test_a_node_finds_the_saving_of_the_checkpoint_of_each_graph_around_it(run, thread):
    def node(state, config):
        return {"seen": [[save.done() for save in checkpoint_saves(config)]]}

    graph = graph_of(graph_of(node), InMemorySaver())

    assert run(graph, {"seen": []}, thread, durability="sync")["seen"] == [[True, True]]
    assert run(graph_of(node), {"seen": []})["seen"] == [[]]


def test_a_position_tells_siblings_apart_and_is_the_same_on_every_checkpoint(run, thread):
    inner = graph_of(lambda state, config: {"seen": [position_of(config)]})
    builder = StateGraph(State).add_node("node", inner)
    graph = builder.add_conditional_edges(START, lambda state: [Send("node", {"seen": []})] * 2).compile(
        InMemorySaver()
    )

    first = run(graph, {"seen": []}, thread)["seen"]

    assert len(set(first)) == 2
    assert run(graph, {"seen": []}, thread)["seen"] == first * 2


def test_a_graph_keeps_the_number_that_was_reserved_for_it(thread):
    inner = graph_of(lambda state, config: {"seen": [config["configurable"]["checkpoint_ns"].split("|")[1:-1]]})

    def node(state, config):
        (first, early), (second, late) = reserve_position(config), reserve_position(config)
        assert first != second
        return {"seen": [inner.invoke(state, {"configurable": entries})["seen"][0] for entries in (late, early)]}

    assert graph_of(node, InMemorySaver()).invoke({"seen": []}, thread)["seen"] == [["1"], []]


def test_a_call_takes_its_thread_and_checkpointer_from_the_node_around_it(thread):
    saver, inner = InMemorySaver(), Graph.adapt(graph_of(lambda state: None), State, private=())

    def node(state):
        inherited, own = inner.full_config(None), inner.full_config({"configurable": {"thread_id": "two"}})
        assert inner.checkpointer_for(inherited).storage is saver.storage
        assert inner.checkpointer_for(own) is None
        return {"seen": [inherited["configurable"]["thread_id"]]}

    assert graph_of(node, saver).invoke({"seen": []}, thread)["seen"] == ["one"]


def test_the_postgres_checkpointer_lends_a_cursor_with_named_columns(postgres):
    kind = pytest.importorskip("langgraph.checkpoint.postgres").PostgresSaver
    with kind.from_conn_string(postgres) as saver, postgres_cursor(saver) as cursor:
        assert cursor.execute("SELECT 1 AS value").fetchone() == {"value": 1}
        assert saver.lock.locked()


def test_an_interrupt_is_made_of_its_fields():
    assert {"value", "id"} <= {field.name for field in dataclasses.fields(Interrupt)}


@pytest.fixture(params=["memory", "SQLite", "Postgres"])
def saver(request):
    if request.param == "memory":
        yield InMemorySaver()
        return
    kind, address = SqliteSaver, ":memory:"
    if request.param == "Postgres":
        address = request.getfixturevalue("postgres")
        kind = pytest.importorskip("langgraph.checkpoint.postgres").PostgresSaver
    with kind.from_conn_string(address) as saver:
        saver.setup()
        yield saver


def test_pending_writes_are_written_once_and_come_back_with_their_checkpoint(saver):
    place = {"configurable": {"thread_id": "contract", "checkpoint_ns": "journal:a"}}
    address = saver.put(place, empty_checkpoint(), {}, {})

    for name, value in [("a", 1), ("b", 2), ("a", 3)]:
        saver.put_writes(address, [("record", value)], name)

    assert sorted(write[2] for write in saver.get_tuple(place).pending_writes) == [1, 2]
    assert saver.get_tuple({"configurable": {"thread_id": "contract"}}) is None
