"""Named inputs that are too large to go with every subtask. The model is scripted."""

import os
import threading

import pytest
from langgraph.checkpoint.memory import InMemorySaver

from planner_agent import Ref, Subtask
from tests.support.temporal_cluster import available

if not available():
    pytest.skip("Temporal's server or client is not installed", allow_module_level=True)

from tests.support.temporal_agent import (
    build,
    call,
    counts,
    errand,
    plan,
)

pytestmark = [pytest.mark.timeout(240), pytest.mark.usefixtures("workers")]


def outputs(result):
    return {id: each.output or each.error for id, each in result["results"].items()}


def test_inputs_that_are_not_used_fail_nothing(run):
    inputs = {"huge": os.urandom(31_000_000), "guard": threading.Lock(), "small": "abc"}
    given = plan(
        call("seeded", "look", name=Ref("small")),
        errand("react", "weigh small"),
        Subtask(id="function", task="Measure small", worker="measure"),
    )

    result = run(build(), given | {"inputs": inputs})

    assert outputs(result) == {"seeded": "saw abc", "react": "3", "function": {"small": 3}}


def test_a_large_input_is_fetched_by_whatever_uses_it():
    given = plan(
        call("seeded", "upload", data=Ref("blob")),
        errand("by_reference", "upload blob"),
        errand("tool", "weigh blob"),
        Subtask(id="function", task="Measure blob", worker="measure"),
        errand("agent", "weigh blob", worker="nested"),
    )

    result = build().invoke(given | {"inputs": {"blob": os.urandom(3_000_000)}})

    size = 3_000_000
    assert outputs(result) == {
        "seeded": size,
        "by_reference": str(size),
        "tool": str(size),
        "function": {"blob": size},
        "agent": str(size),
    }


def test_a_worker_reads_on_in_a_text_that_it_was_never_sent():
    text = os.urandom(2_000_000).hex() + "the end"

    result = build().invoke(plan(errand("job", "read_more book 4000000")) | {"inputs": {"book": text}})

    assert outputs(result) == {"job": "the end"}
    assert result["usage"].by_subtask["job"].input_tokens > 10_000  # it was shown the beginning


def test_an_input_that_cannot_be_fetched_fails_its_user_with_the_cause():
    given = plan(errand("tool", "weigh guard"), Subtask(id="function", task="Measure huge", worker="measure"))

    errors = outputs(build().invoke(given | {"inputs": {"huge": os.urandom(31_000_000), "guard": threading.Lock()}}))

    assert "The input 'guard' cannot be used here. It is or holds an object that cannot be sent" in errors["tool"]
    assert "The input 'huge' cannot be used here" in errors["function"]
    assert "31.0 MB compressed" in errors["function"]


def test_a_rule_for_approval_sees_the_inputs_that_stayed_at_home(thread):
    rule = {"allowed_decisions": ["approve"], "when": lambda request: request.state["inputs"]["guard"].locked()}
    agent = build(interrupt_on={"ship": rule}, checkpointer=InMemorySaver())

    result = agent.invoke(plan(call("job", "ship", name="a")) | {"inputs": {"guard": threading.Lock()}}, thread)

    assert (result["status"], counts("a")) == ("done", [1])
