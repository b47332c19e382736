"""The size of a SQLite checkpoint file as a run's outputs, items, pauses and turns grow.

python -m benchmarks.storage
"""

import tempfile
from functools import reduce
from pathlib import Path
from secrets import token_hex
from typing import Annotated, TypedDict

from langgraph.channels import DeltaChannel
from langgraph.checkpoint.sqlite import SqliteSaver
from langgraph.graph import add_messages
from langgraph.types import Command

from benchmarks.peers.report import markdown
from planner_agent import Plan, Ref, Subtask, create_planner_agent, read_only

THREAD = {"configurable": {"thread_id": "one"}}
APPROVE = Command(resume={"decisions": [{"type": "approve"}]})


class DeltaState(TypedDict):
    messages: Annotated[list, DeltaChannel(lambda old, writes: reduce(add_messages, writes, old))]


def outputs(saver, subtasks, size, pauses=0):
    """Seeded calls that give `size` random characters each, and then calls that are approved one by one."""

    @read_only
    def fetch(n: int) -> str:
        """Fetch a page."""
        return token_hex(size // 2)

    def sign(n: int) -> str:
        """Sign."""
        return token_hex(50)

    steps = [Subtask(id=f"f{n}", task="Fetch", tool="fetch", args={"n": n}) for n in range(subtasks)]
    for n in range(pauses):
        after = [step.id for step in steps[-1:]]
        steps.append(Subtask(id=f"s{n}", task="Sign", tool="sign", args={"n": n}, depends_on=after))
    agent = create_planner_agent(None, [fetch, sign], interrupt_on={"sign": True}, checkpointer=saver)
    result = agent.invoke({"plan": Plan(subtasks=steps)}, THREAD)
    for _ in range(pauses):
        result = agent.invoke(APPROVE, THREAD)
    assert result["status"] == "done"


def fan_out(saver, items, size):
    """One output of `size` characters, which is an argument of a call with effects for each item."""

    @read_only
    def fetch() -> str:
        """Fetch the report."""
        return token_hex(size // 2)

    def send(to: int, text: str) -> str:
        """Send a text."""
        return "sent"

    report = Subtask(id="report", task="Fetch", tool="fetch", args={})
    args = {"to": Ref("item"), "text": Ref("report")}
    plan = Plan(subtasks=[report, Subtask(id="sent", task="Send", tool="send", args=args, for_each="people")])
    agent = create_planner_agent(None, [fetch, send], checkpointer=saver)
    assert agent.invoke({"plan": plan, "inputs": {"people": list(range(items))}}, THREAD)["status"] == "done"


def conversation(saver, turns, size, output=100, state_schema=None):
    """Each turn makes one call that gives `output` characters, and has an answer of `size`."""

    @read_only
    def fetch() -> str:
        """Fetch a page."""
        return token_hex(output // 2)

    plan = Plan(subtasks=[Subtask(id="page", task="Fetch", tool="fetch", args={})])
    roles = {"planner": lambda state: plan, "responder": lambda state: token_hex(size // 2)}
    agent = create_planner_agent(None, [fetch], checkpointer=saver, state_schema=state_schema, **roles)
    for turn in range(turns):
        assert agent.invoke({"messages": [("user", f"Question {turn}")]}, THREAD)["status"] == "done"


def measure(case, *args):
    """Bytes on disk, and how many of them are LangGraph's copies of the messages."""
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "runs.db")
        with SqliteSaver.from_conn_string(str(path)) as saver:
            case(saver, *args)
            histories = (saved.checkpoint["channel_values"].get("messages") for saved in saver.list(THREAD))
            messages = sum(len(saver.serde.dumps_typed(history)[1]) for history in histories)
        return path.stat().st_size, messages


def stored(subtasks, size, pauses=0):
    return measure(outputs, subtasks, size, pauses)[0]


CASES = {
    "50 outputs of 100 KB": (outputs, 50, 100_000),
    "500 outputs of 100 KB": (outputs, 500, 100_000),
    "50 outputs of 100 KB, then 5 pauses": (outputs, 50, 100_000, 5),
    "50 outputs of 100 KB, then 50 pauses": (outputs, 50, 100_000, 50),
    "100 outputs of 100 B": (outputs, 100, 100),
    "1,000 outputs of 100 B": (outputs, 1000, 100),
    "100 calls, each approved in turn": (outputs, 0, 0, 100),
    "300 calls, each approved in turn": (outputs, 0, 0, 300),
    "1 MB passed to 100 items": (fan_out, 100, 1_000_000),
    "1 MB passed to 1,000 items": (fan_out, 1000, 1_000_000),
    "20 turns with answers of 1 KB": (conversation, 20, 1000),
    "200 turns with answers of 1 KB": (conversation, 200, 1000),
    "20 turns, with a DeltaChannel": (conversation, 20, 1000, 100, DeltaState),
    "200 turns, with a DeltaChannel": (conversation, 200, 1000, 100, DeltaState),
}

if __name__ == "__main__":
    rows = [[name, *(f"{size / 1e6:.1f}" for size in measure(*case))] for name, case in CASES.items()]
    print(markdown(["", "File, MB", "Of which messages, MB"], rows))
