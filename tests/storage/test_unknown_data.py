"""Stored data of ours that this version does not know is refused, not loaded as something else."""

import pytest
from langgraph.checkpoint.memory import InMemorySaver

from planner_agent import SetupError, create_planner_agent
from planner_agent.storage.moved import MOVED_CLASSES, our_class
from tests.support.plans import APPROVE, call, plan


def rewrite(saver, old, new):
    """Change the stored bytes. The two have one length, so that MessagePack still reads them."""
    assert len(old) == len(new)
    for writes in saver.writes.values():
        for key, (task, channel, (kind, data), *rest) in writes.items():
            if channel == "record":
                writes[key] = (task, channel, (kind, data.replace(old, new)), *rest)


@pytest.mark.parametrize(
    ("old", "new", "named"),
    [
        (b"facts:Finished", b"facts:Vanished", "the class 'planner_agent.facts:Vanished'"),
        (b"facts:Finished", b"pacts:Finished", "the class 'planner_agent.pacts:Finished'"),
        (b"mendable", b"bendable", "the field 'bendable'"),
        (b"\xa6intent", b"\xa6intend", "a record of the kind 'intend'"),
        (b"\xa6object", b"\xa6abject", "a value of the kind 'abject'"),
        (b"planner_agent.facts:Finished", b"another_module.fact:Finished", "the fact"),
    ],
)
def test_a_journal_with_something_unknown_is_not_resumed(run, thread, old, new, named):
    made, saver = [], InMemorySaver()

    def hold() -> None:
        made.append("hold")

    def pay() -> None:
        made.append("pay")

    agent = create_planner_agent(None, [hold, pay], interrupt_on={"pay": True}, checkpointer=saver)
    run(agent, plan(call("a", "hold"), call("b", "pay", "a")), thread)
    rewrite(saver, old, new)

    with pytest.raises(SetupError, match=named):
        run(agent, APPROVE, thread)
    assert made == ["hold"]

    rewrite(saver, new, old)
    assert (run(agent, APPROVE, thread)["status"], made) == ("done", ["hold", "pay"])


@pytest.mark.parametrize("name", MOVED_CLASSES)
def test_each_moved_name_leads_to_a_class(name):
    cls = our_class(name)

    assert f"{cls.__module__}:{cls.__name__}" == MOVED_CLASSES[name]
