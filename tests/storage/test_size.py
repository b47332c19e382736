"""What is stored grows with the work that was done, and not with how often it was passed on or paused."""

from secrets import token_hex

import pytest
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.checkpoint.serde.encrypted import EncryptedSerializer
from langgraph.types import Command

from benchmarks.storage import THREAD, DeltaState, conversation, fan_out, measure, outputs
from planner_agent import Contradiction, Limits, Patch, Plan, Ref, Subtask, create_planner_agent, read_only
from tests.support.plans import APPROVE

MB = 1_000_000


def size_of(saver):
    writes = [write[2] for each in saver.writes.values() for write in each.values()]
    checkpoints = [saved[0] for graph in saver.storage["one"].values() for saved in graph.values()]
    return sum(len(data) for _, data in [*writes, *checkpoints, *saver.blobs.values()])


def in_memory(case, *args):
    saver = InMemorySaver()
    case(saver, *args)
    return size_of(saver)


def on_sqlite(case, *args):
    size, messages = measure(case, *args)
    return size - messages


@pytest.fixture(params=[in_memory, on_sqlite])
def size(request):
    """The bytes that a case stores, on a checkpointer that saves what has changed and on one that saves all."""
    return request.param


def test_an_output_is_stored_once_however_many_items_are_given_it(size):
    assert size(fan_out, 30, MB) < 1.5 * MB


def test_a_pause_does_not_copy_the_outputs(size):
    assert size(outputs, 20, 20_000, 10) - size(outputs, 20, 20_000, 0) < 20 * 20_000


def test_many_small_results_with_many_pauses_grow_about_linearly(size):
    assert size(outputs, 0, 0, 80) < 5.5 * size(outputs, 0, 0, 20)  # 11 times, if each pause copies the state


def test_turns_grow_linearly_apart_from_their_messages():
    assert on_sqlite(conversation, 40, 1000, 5000) < 4.5 * on_sqlite(conversation, 10, 1000, 5000)


def test_with_a_delta_channel_the_messages_grow_linearly_too():
    few, many = (measure(conversation, turns, 5000, 100, DeltaState)[0] for turns in (8, 32))

    assert many < 4.5 * few


def test_items_that_wait_together_and_are_approved_last_first_grow_about_linearly(run):
    def sign(n: int) -> str:
        """Sign."""
        return token_hex(200)

    def approve_each(saver, items):
        agent = create_planner_agent(None, [sign], interrupt_on={"sign": True}, checkpointer=saver)
        plan = Plan(subtasks=[Subtask(id="s", task="Sign", tool="sign", args={"n": Ref("item")}, for_each="all")])
        result = run(agent, {"plan": plan, "inputs": {"all": list(range(items))}}, THREAD)
        for _ in range(items):
            result = run(agent, Command(resume={result["__interrupt__"][-1].id: APPROVE.resume}), THREAD)
        assert result["status"] == "done"

    assert in_memory(approve_each, 60) < 6.5 * in_memory(approve_each, 15)


def test_a_replan_does_not_copy_the_inputs_or_the_outputs(size):
    @read_only
    def look(n: int, stop: int) -> str:
        """Look."""
        if 0 <= n < stop:
            raise Contradiction("Not yet")
        return token_hex(10_000)

    def replanned(saver, times):
        def step(id, n, after=()):
            return Subtask(id=id, task="Look", tool="look", args={"n": n, "stop": times}, depends_on=list(after))

        pages = [step(f"page{n}", -1 - n) for n in range(10)]
        ids, tries = [page.id for page in pages], iter(range(1, 100))
        agent = create_planner_agent(
            None,
            [look],
            replanner=lambda state: Patch(add=[step("last", next(tries), ids)]),
            limits=Limits(max_replans=10),
            checkpointer=saver,
        )
        input = {"plan": Plan(subtasks=[*pages, step("last", 0, ids)]), "inputs": {"text": token_hex(10_000)}}
        assert len(agent.invoke(input, THREAD)["revisions"]) == times

    assert size(replanned, 6) - size(replanned, 1) < 10 * 20_000


def test_nested_agents_share_a_large_value(run):
    page = token_hex(MB // 2)

    def fetch() -> str:
        """Fetch."""
        return page

    inner_plan = Plan(subtasks=[Subtask(id="page", task="Fetch", tool="fetch", args={})])
    inner = create_planner_agent(None, [fetch], planner=lambda state: inner_plan, responder=lambda state: "Read.")
    saver = InMemorySaver()
    agent = create_planner_agent(None, workers={"inner": inner}, checkpointer=saver)
    plan = Plan(subtasks=[Subtask(id=f"job{n}", task="Delegate", worker="inner") for n in range(5)])

    assert run(agent, {"plan": plan}, THREAD)["status"] == "done"
    assert size_of(saver) < 1.5 * MB


class Scrambler:
    """Like a real cipher, it never gives the same bytes twice."""

    def encrypt(self, data):
        return "scrambled", token_hex(4).encode() + data[::-1]

    def decrypt(self, name, data):
        return data[8:][::-1]


def test_an_encrypted_checkpointer_stores_a_value_once_and_never_in_the_clear():
    saver = InMemorySaver(serde=EncryptedSerializer(Scrambler()))

    outputs(saver, 5, 100_000, 5)

    page = create_planner_agent(None, checkpointer=saver).get_state(THREAD).values["results"]["f0"].output
    assert (len(page), size_of(saver) < MB) == (100_000, True)
    assert page[:100] not in repr([saver.writes, saver.blobs, saver.storage])


def test_a_turn_does_not_read_the_outputs_of_all_the_turns_before():
    class Counting(InMemorySaver):
        def get_tuple(self, config):
            saved = super().get_tuple(config)
            read.append(len(repr(saved)))
            return saved

    read, saver = [], Counting()
    conversation(saver, 40, 10, 50_000)
    read.clear()

    conversation(saver, 1, 10)

    assert sum(read) < 10 * 50_000
