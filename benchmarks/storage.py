"""The size of a SQLite checkpoint file after one run, against the size of the outputs in it.

python -m benchmarks.storage
"""

import tempfile
from pathlib import Path
from secrets import token_hex

from langgraph.checkpoint.sqlite import SqliteSaver
from langgraph.types import Command

from planner_agent import Plan, Subtask, create_planner_agent, read_only


def stored(subtasks, size, pauses=0):
    """Bytes on disk after `subtasks` seeded calls of `size` random characters, and then some approvals."""

    @read_only
    def fetch(n: int) -> str:
        """Fetch a page."""
        return token_hex(size // 2)

    def sign(n: int) -> str:
        """Sign."""
        return "signed"

    steps = [Subtask(id=f"f{n}", task="Fetch", tool="fetch", args={"n": n}) for n in range(subtasks)]
    for n in range(pauses):
        steps.append(Subtask(id=f"s{n}", task="Sign", tool="sign", args={"n": n}, depends_on=[steps[-1].id]))
    config = {"configurable": {"thread_id": "one"}}
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "runs.db")
        with SqliteSaver.from_conn_string(str(path)) as saver:
            agent = create_planner_agent(None, [fetch, sign], interrupt_on={"sign": True}, checkpointer=saver)
            result = agent.invoke({"plan": Plan(subtasks=steps)}, config)
            for _ in range(pauses):
                result = agent.invoke(Command(resume={"decisions": [{"type": "approve"}]}), config)
        assert result["status"] == "done"
        return path.stat().st_size


if __name__ == "__main__":
    print("subtasks  output  pauses      MB  KB a subtask")
    for case in [(5, 100_000, 0), (50, 100_000, 0), (500, 100_000, 0), (50, 100_000, 5), (100, 100, 0), (1000, 100, 0)]:
        size = stored(*case)
        print(f"{case[0]:8} {case[1]:7} {case[2]:7} {size / 1e6:7.1f} {size / case[0] / 1e3:13.1f}")
