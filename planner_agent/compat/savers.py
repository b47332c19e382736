"""What LangGraph's checkpointers keep private."""

from typing import Any


def postgres_cursor(saver: Any) -> Any:
    """A context manager, async if the checkpointer is, for a cursor that takes its turn on the connection."""
    return saver._cursor()
