"""The CPU time of a run whose calls are approved one by one. There is no model, and the tool answers at once."""

from time import process_time

from langgraph.checkpoint.memory import InMemorySaver

from benchmarks.peers.report import markdown
from benchmarks.storage import outputs


def row(pauses: int) -> list[str]:
    began = process_time()
    outputs(InMemorySaver(), subtasks=0, size=0, pauses=pauses)
    seconds = process_time() - began
    return [str(pauses), f"{seconds:.1f}", f"{1000 * seconds / pauses:.0f}"]


if __name__ == "__main__":
    print(markdown(["Approvals", "CPU, s", "CPU an approval, ms"], [row(30), row(300)]))
