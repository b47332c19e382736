"""Views of a checkpointer: one that can store plans and results, and one whose writes no cancel cuts off."""

import copy
from functools import partial, wraps
from typing import Any, TypeVar

from langgraph.checkpoint.base import BaseCheckpointSaver
from langgraph.types import Interrupt

from planner_agent.concurrency.scope import Scope
from planner_agent.storage.codec import Packer, has_plain_keys, unpack
from planner_agent.storage.shelving import Shelving

Saver = TypeVar("Saver", bound=BaseCheckpointSaver[Any])
_UNSHIELDED = "_planner_unshielded"
_STRUCTURE = 4  # levels, from a checkpoint down to the items of a channel's value


class GivenInputs(dict[str, Any]):
    """Inputs that were written in this call of the graph. Those that come out of a checkpoint are a plain dict."""


class _Serde:
    def __init__(self, saver: BaseCheckpointSaver[Any]) -> None:
        self.saver = saver

    def dumps_typed(self, obj: Any) -> tuple[str, bytes]:
        try:
            return self.saver.serde.dumps_typed(self._pack(obj, careful=False))
        except Exception:  # trying each message first would double the cost of every long conversation
            return self.saver.serde.dumps_typed(self._pack(obj, careful=True))

    def _pack(self, obj: Any, careful: bool) -> Any:
        packer, alone = Packer(), Packer(share=False)
        if not careful:
            packer.trial = None

        def walk(value: Any, depth: int) -> Any:
            # LangGraph's own structure is left as it is, for whatever else reads checkpoints.
            if depth > _STRUCTURE:
                return packer.pack(value)
            if type(value) in (dict, GivenInputs) and has_plain_keys(value):
                return {key: walk(inner, depth + 1) for key, inner in value.items()}
            if type(value) is list or (type(value) is tuple and value and type(value[0]) is Interrupt):
                return [walk(inner, depth + 1) for inner in value]
            if type(value) is Interrupt and packer.can_leave(value):
                return value
            return (alone if issubclass(type(value), str | bytes) else packer).pack(value)

        return walk(obj, 0)

    def loads_typed(self, data: tuple[str, bytes]) -> Any:
        return unpack(self.saver.serde.loads_typed(data))


def with_planner_types(checkpointer: Saver) -> Saver:
    """The same checkpointer, able to store `PlannerState` exactly and compactly. Only hand-wired graphs need this."""
    if isinstance(checkpointer.serde, _Serde):
        return checkpointer
    checkpointer = underlying(checkpointer)
    typed = copy.copy(checkpointer)
    typed.serde = _Serde(checkpointer)
    # A copy of its own, because a checkpointer's methods call each other, and a value must be shelved only once.
    view = copy.copy(typed)
    vars(view).update(Shelving(checkpointer, typed).methods())
    # Under strict msgpack LangGraph widens the allowlist, which belongs to the serialiser underneath.
    vars(view)["with_allowlist"] = lambda extra: with_planner_types(checkpointer.with_allowlist(extra))
    return view


def with_shielded_writes(checkpointer: Saver, scope: Scope) -> Saver:
    """For a graph in an async run. Each write goes on to its end, and closing the scope waits for it.

    When LangGraph is cancelled it may cut off one write before its commit, and begins another that it does not
    wait for. Either can leave SQLite locked.
    """
    if scope.loop is None:
        return checkpointer
    view = copy.copy(checkpointer)
    for name in ("aput", "aput_writes"):
        write = getattr(checkpointer, name)
        vars(view)[name] = wraps(write)(partial(scope.shield, write))
    vars(view)["with_allowlist"] = lambda extra: with_shielded_writes(checkpointer.with_allowlist(extra), scope)
    vars(view)[_UNSHIELDED] = checkpointer
    return view


def underlying(checkpointer: Any) -> Any:
    """The user's own checkpointer, without either view."""
    checkpointer = getattr(checkpointer, _UNSHIELDED, checkpointer)
    serde = getattr(checkpointer, "serde", None)
    return serde.saver if isinstance(serde, _Serde) else checkpointer
