"""What LangGraph's checkpointers keep private."""

from copy import copy
from typing import Any

from langgraph.checkpoint.serde.jsonplus import _create_msgpack_ext_hook


def postgres_cursor(saver: Any) -> Any:
    """A context manager, async if the checkpointer is, for a cursor that takes its turn on the connection."""
    return saver._cursor()


def with_exact_types(saver: Any) -> Any:
    """The checkpointer as a run has it. The one that LangGraph's server reads state with turns dates into text."""
    if not getattr(saver.serde, "_custom_unpack_ext_hook", False):
        return saver
    exact = copy(saver)
    exact.serde = copy(saver.serde)
    exact.serde._unpack_ext_hook = _create_msgpack_ext_hook(saver.serde._allowed_msgpack_modules)
    return exact
