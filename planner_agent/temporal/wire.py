"""Messages as bytes. One that is too large for a signal travels in parts."""

import zlib
from collections import defaultdict
from typing import Any

from langgraph.checkpoint.serde.jsonplus import JsonPlusSerializer

from planner_agent.runtime.budget import Unfinishable
from planner_agent.storage.codec import Packer, pack, unpack
from planner_agent.temporal.messages import Part, new_id

PAYLOAD_BYTES = 2_000_000  # a little under the server's own limit
_PART_BYTES = 1_900_000
_serde = JsonPlusSerializer(allowed_msgpack_modules=None)  # strict: it imports nothing, and has no pickle


class Unsendable(Unfinishable):
    pass


def encode(value: Any) -> bytes:
    return zlib.compress(_serde.dumps_typed(pack(value))[1], level=1)


def decode(data: bytes) -> Any:
    return unpack(_serde.loads_typed(("msgpack", zlib.decompress(data))))


def why_unsendable(value: Any) -> str | None:
    packer = Packer()
    packer.pack(value)
    if not packer.lossy:
        return None
    return f"is or holds an object that cannot be sent to another process ({type(value).__name__})."


def in_parts(data: bytes, limit: int) -> list[bytes]:
    """Entries that each fit in a signal."""
    if len(data) <= PAYLOAD_BYTES:
        return [data]
    if len(data) > limit:
        raise Unsendable(
            f"The subtask's data is {len(data) / 1e6:.1f} MB compressed, and at most {limit / 1e6:g} MB can be sent "
            "through Temporal's history. Pass a path or a URL in its place, or give the executor a data_converter "
            "with external_storage."
        )
    id, starts = new_id(), range(0, len(data), _PART_BYTES)
    return [encode(Part(id, data[start : start + _PART_BYTES], start == starts[-1])) for start in starts]


class Assembler:
    """Puts messages together again from the entries of a log."""

    def __init__(self) -> None:
        self._parts: dict[str, list[bytes]] = defaultdict(list)

    def read(self, entry: bytes) -> Any:
        """None until the last part of a message has come."""
        message = decode(entry)
        if not isinstance(message, Part):
            return message
        self._parts[message.id].append(message.data)
        return decode(b"".join(self._parts.pop(message.id))) if message.is_last else None
