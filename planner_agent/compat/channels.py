"""A state key's reducer, applied outside a step of the graph."""

from collections.abc import Mapping
from typing import Any

from langgraph._internal._typing import MISSING
from langgraph.channels import BaseChannel, BinaryOperatorAggregate, DeltaChannel, UntrackedValue
from langgraph.types import Overwrite

Channel = BaseChannel[Any, Any, Any]


def has_reducer(channel: Channel) -> bool:
    return isinstance(channel, BinaryOperatorAggregate | DeltaChannel)


def is_untracked(channel: Channel) -> bool:
    return isinstance(channel, UntrackedValue)


def reduced(channel: Channel, values: Mapping[str, Any], key: str, update: Any) -> Any:
    """The key's value after the update."""
    if not has_reducer(channel):
        return update
    live = channel.from_checkpoint(values.get(key, MISSING))
    live.update([update])
    return live.get()


def replacing(channel: Channel, value: Any) -> Any:
    """The update that gives the key this value."""
    return Overwrite(value) if has_reducer(channel) else value
