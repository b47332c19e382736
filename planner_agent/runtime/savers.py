"""A view of a checkpointer that can store plans, results and the objects in them."""

import copy
from typing import Any, TypeVar

from langgraph.checkpoint.base import BaseCheckpointSaver

from planner_agent.runtime.codec import TAG, Packer, unpack

Saver = TypeVar("Saver", bound=BaseCheckpointSaver[Any])


class _Serde:
    def __init__(self, saver: BaseCheckpointSaver[Any]) -> None:
        self.saver = saver

    def dumps_typed(self, obj: Any) -> tuple[str, bytes]:
        packer, alone = Packer(), Packer(share=False)

        def walk(value: Any) -> Any:
            # LangGraph's own structure is left as it is, for whatever else reads checkpoints.
            if type(value) is dict and TAG not in value:
                return {key: walk(inner) for key, inner in value.items()}
            if type(value) in (list, tuple):
                return [walk(inner) for inner in value]
            return (alone if isinstance(value, str | bytes) else packer).pack(value)

        return self.saver.serde.dumps_typed(walk(obj))

    def loads_typed(self, data: tuple[str, bytes]) -> Any:
        return unpack(self.saver.serde.loads_typed(data))


def with_planner_types(checkpointer: Saver) -> Saver:
    """The same checkpointer, able to store `PlannerState` exactly. Only graphs wired by hand need this."""
    if isinstance(checkpointer.serde, _Serde):
        return checkpointer
    view = copy.copy(checkpointer)
    view.serde = _Serde(checkpointer)
    return view


def underlying(checkpointer: Any) -> Any:
    serde = getattr(checkpointer, "serde", None)
    return serde.saver if isinstance(serde, _Serde) else checkpointer
