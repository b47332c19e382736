"""A subtask that waits for a person at every step: what each resume goes over, and that it loses nothing."""

import numpy as np
import pytest
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.checkpoint.serde.jsonplus import JsonPlusSerializer
from langgraph.types import Command
from pydantic import BaseModel

from planner_agent import Limits, Plan, Subtask, create_planner_agent, facts, results, settle
from planner_agent.plan import dag
from planner_agent.storage.codec import pack, unpack
from planner_agent.testing import ScriptedModel
from tests.support.plans import APPROVE

PLAN = Plan(subtasks=[Subtask(id="a", task="Sign"), Subtask(id="b", task="Sign")])
ALONE = Plan(subtasks=PLAN.subtasks[:1])


def signing(saver, calls, reply=lambda n: f"signed {n}"):
    def sign(n: int):
        return reply(n)

    script = {"a": [*(("sign", {"n": n}) for n in range(calls)), "Done."], "b": [("sign", {"n": -1}), "Done."]}
    model, limits = ScriptedModel(subtasks=script), Limits(max_steps=100)
    return create_planner_agent(model, [sign], interrupt_on={"sign": True}, checkpointer=saver, limits=limits)


def approving(result, subtask):
    [question] = [each for each in result["__interrupt__"] if each.value["subtask"] == subtask]
    return Command(resume={question.id: APPROVE.resume})


class Counting(JsonPlusSerializer):
    bytes_read = 0

    def loads_typed(self, data):
        self.bytes_read += len(data[1])
        return super().loads_typed(data)


def test_a_resume_reads_each_step_a_fixed_number_of_times(run, thread):
    serde, read = Counting(), []
    agent = signing(InMemorySaver(serde=serde), 25, lambda n: f"{n:500}")
    run(agent, {"plan": ALONE}, thread)
    for _ in range(24):
        serde.bytes_read = 0
        run(agent, APPROVE, thread)
        read.append(serde.bytes_read)

    assert read[23] < 2.3 * read[11]  # 2.6 times, if each wait is saved with all the steps before it


def test_a_resume_does_not_take_the_graph_through_the_steps_that_are_over(run, stream, thread):
    agent = signing(InMemorySaver(), 6)
    run(agent, {"plan": ALONE}, thread)
    for _ in range(4):
        run(agent, APPROVE, thread)

    chunks = stream(agent, APPROVE, thread, stream_mode="updates", subgraphs=True)

    assert [node for place, update in chunks if place for node in update] == [
        "reason",
        "act",
        "observe",
        "reason",
        "act",
    ]


@pytest.mark.parametrize("reply", [lambda n: f"signed {n}", lambda n: np.array([n, n])], ids=["text", "array"])
def test_a_subtask_that_is_left_waiting_keeps_all_its_steps(run, thread, reply):
    saver = InMemorySaver()
    result = run(signing(saver, 4, reply), {"plan": PLAN}, thread)
    for subtask in "aaab":
        result = run(signing(saver, 4, reply), approving(result, subtask), thread)

    waiting = result["results"]["a"]
    assert waiting.status == "waiting"
    assert [str(step.observation) for step in waiting.steps] == [str(reply(n)) for n in range(3)]


def test_a_step_that_is_settled_between_two_waits_is_saved_again(run, thread):
    def reply(n):
        if n == 1:
            raise TimeoutError
        return f"signed {n}"

    agent = signing(InMemorySaver(), 4, reply)
    result = run(agent, {"plan": PLAN}, thread)
    for subtask in "aa":
        result = run(agent, approving(result, subtask), thread)
    settle(agent, thread, result["in_doubt"][0].id, made=True, result="found")
    for subtask in "ab":
        result = run(agent, approving(result, subtask), thread)

    assert [step.observation for step in result["results"]["a"].steps] == ["signed 0", "found", "signed 2"]


OURS = {kind for module in (dag, facts, results) for kind in vars(module).values() if isinstance(kind, type)}
MODELS = [kind for kind in OURS if issubclass(kind, BaseModel) and kind is not BaseModel]


@pytest.mark.parametrize("kind", sorted(MODELS, key=repr))
def test_a_record_is_loaded_as_pydantic_would_construct_it(kind):
    required = {name: "x" for name, field in kind.model_fields.items() if field.is_required()}
    stored = pack(kind.model_construct(**required)) | {"v": required}

    one, other = unpack(stored), unpack(stored)

    assert one.__getstate__() == kind.model_construct(**required).__getstate__()
    assert not any(value is getattr(other, name) for name, value in one if isinstance(value, list | dict))
