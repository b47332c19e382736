"""Steering a run that holds its thread, through another connection to each kind of checkpointer."""

import asyncio

import pytest

from planner_agent import NoRunError, Patch, Plan, SetupError, Subtask, asteer, create_planner_agent, steer


def payment(id, amount, *after):
    return Subtask(id=id, task="Pay", tool="pay", args={"amount": amount}, depends_on=list(after))


PLAN = Plan(subtasks=[payment("first", 1), *(payment(f"p{n}", n, "first") for n in range(2, 7))])


@pytest.mark.parametrize("kind", ["memory", "SQLite", "Postgres", "Postgres pool"])
async def test_steers_that_come_at_once_are_each_applied(connect, start, bank, thread, mode):
    running, other = [create_planner_agent(None, [bank.pay], checkpointer=await connect()) for _ in range(2)]

    def drop(id):
        arguments = (other, thread, Patch(drop=[id]))
        return asyncio.to_thread(steer, *arguments) if mode == "sync" else asteer(*arguments)

    paying = start(running, {"plan": PLAN}, thread)
    await bank.paying()
    await asyncio.gather(*map(drop, ["p2", "p3", "p4", "p5"]))
    bank.go.set()
    result = await paying

    assert (result["status"], bank.payments, len(result["revisions"])) == ("done", [1, 6], 4)
    with pytest.raises(NoRunError):
        await drop("p6")


@pytest.mark.parametrize(("kind", "mode"), [("SQLite", "async")])
async def test_a_sync_steer_does_not_block_its_checkpointers_loop(connect, thread):
    with pytest.raises(SetupError, match="asteer"):
        steer(create_planner_agent(None, checkpointer=await connect()), thread, "stop")
