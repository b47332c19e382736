"""A value cut into pieces that are named by their content, so that what two saves have in common is stored once.

A part of the packed value that is large enough becomes a piece, and its name takes its place. A long list or dict
of our own records is first split into groups, so that changing one record makes only a few new pieces.
"""

from collections.abc import Iterator, Mapping
from hashlib import sha256
from typing import Any
from zlib import crc32

from langgraph.checkpoint.serde.base import SerializerProtocol
from langgraph.checkpoint.serde.encrypted import EncryptedSerializer
from langgraph.checkpoint.serde.jsonplus import JsonPlusSerializer
from langgraph.types import Interrupt

from planner_agent.errors import SetupError
from planner_agent.storage.codec import TAG, Packer, Unpacker
from planner_agent.storage.moved import is_ours

_TAG_BYTES = TAG.encode()
_GROUP = 1024  # bytes, on average
# Equal values must give equal bytes, which a checkpointer's own serialiser does not promise. It gets them later.
_MSGPACK = JsonPlusSerializer()


def _bytes(packed: Any) -> bytes:
    return _MSGPACK.dumps_typed([packed])[1]  # alone, bytes and None would get encodings of their own


class Cutter(Packer):
    """Serves for one save. Knowing an object by its identity any longer would miss a change to it."""

    def __init__(self, smallest: int, table: object = None) -> None:
        """Parts under `smallest` bytes stay in place. `table` is split into groups, whatever it holds."""
        super().__init__(share=False)
        self.pieces: dict[str, bytes] = {}
        self._smallest, self._table = smallest, table
        # An object that comes again is not read again, and is one object when it is loaded. Equal ones stay apart.
        self._latest: dict[str, object] = {}

    def _repeat(self, value: Any) -> dict[str, Any] | None:
        name, _ = self._seen[id(value)]
        return {TAG: "again", "v": name} if self._latest[name] is value else None

    def _pack_columns(self, rows: list[Any], holder: object) -> dict[str, Any] | None:
        return None if holder is self._table else super()._pack_columns(rows, holder)  # which grows row by row

    def add(self, packed: Any) -> str:
        """Make it a piece, whatever its size."""
        if type(packed) is dict and packed.get(TAG) == "piece":
            return str(packed["v"])
        return self._add(_bytes(packed))

    def _add(self, data: bytes) -> str:
        name = sha256(data).hexdigest()[:32]
        self.pieces[name] = data
        return name

    def _keep(self, value: Any, packed: Any) -> Any:
        if type(packed) is list and not packed:
            return packed
        data = _bytes(packed)
        if len(data) < self._smallest:
            return packed
        if type(value) is type(packed) and (value is self._table or _holds_records(value)):
            data = _bytes(self._grouped(packed))
        name = self._add(data)
        self._seen[id(value)] = name, value
        self._latest[name] = value
        return {TAG: "piece", "v": name}

    def _grouped(self, packed: Any) -> Any:
        """A list or a dict as a tree of pieces."""
        if type(packed) is list:
            names = [self._add(_bytes(group)) for group in _groups(packed)]
        elif type(packed) is dict and TAG not in packed:
            names = [self._add(_bytes(dict(group))) for group in _groups(list(packed.items()))]
        else:
            return packed
        while len(groups := list(_groups(names))) > 1:
            names = [self._add(_bytes({TAG: "groups", "v": group})) for group in groups]
        return {TAG: "groups", "v": names}


def _holds_records(value: Any) -> bool:
    """A tool's own data is left in one piece, which is quicker, since it seldom changes in part."""
    if type(value) not in (list, dict) or not value:
        return False
    kind = type(next(iter(value.values() if type(value) is dict else value)))
    return kind is Interrupt or is_ours(str(kind.__module__))


def _groups(items: list[Any]) -> Iterator[list[Any]]:
    """An item's content decides whether a group ends with it, so adding or dropping one moves no other end."""
    group: list[Any] = []
    size = 0
    for item in items:
        data = _bytes(item)
        group.append(item)
        size += len(data)
        is_an_end = crc32(data) % _GROUP < len(data)
        if (is_an_end and size >= _GROUP // 4) or size >= 4 * _GROUP:
            yield group
            group, size = [], 0
    if group:
        yield group


class Pieces:
    """Pieces that have been loaded, from which values are put together."""

    def __init__(self, data: Mapping[str, bytes], serde: SerializerProtocol) -> None:
        self._data, self._serde = data, _msgpack_reader(serde)
        self._texts: dict[str, str | bytes] = {}  # they cannot change, so all values may share them
        self._used: set[str] = set()

    def join(self, name: str) -> Any:
        return _Joiner(self).value_of(name)

    def read(self, name: str) -> Any:
        if name in self._texts:
            return self._texts[name]
        if name not in self._data:
            raise SetupError(
                f"The thread's checkpoints refer to a stored value ({name}) that the checkpointer no longer has. "
                'Restore its rows in the namespaces that begin with "values:", or delete the thread.'
            )
        self._used.add(name)
        [packed] = self._serde.loads_typed(("msgpack", self._data[name]))
        if type(packed) in (str, bytes):
            self._texts[name] = packed
        return packed

    def is_plain(self, name: str) -> bool:
        """Whether the piece, once read, has nothing in it to unpack."""
        return _TAG_BYTES not in self._data[name]

    def bytes_used(self) -> int:
        return sum(len(self._data[name]) for name in self._used)

    def bytes_held(self) -> int:
        return sum(map(len, self._data.values()))


def _msgpack_reader(serde: SerializerProtocol) -> SerializerProtocol:
    """The checkpointer's own if it has one, since that knows which classes of message may be loaded."""
    if isinstance(serde, EncryptedSerializer):
        serde = serde.serde
    return serde if isinstance(serde, JsonPlusSerializer) else _MSGPACK


class _Joiner(Unpacker):
    def __init__(self, pieces: Pieces) -> None:
        super().__init__()
        self._pieces = pieces
        self._latest: dict[str, Any] = {}

    def value_of(self, name: str) -> Any:
        packed = self._pieces.read(name)
        return packed if self._pieces.is_plain(name) else self.unpack(packed)

    def _tagged(self, data: dict[str, Any]) -> Any:
        tag, name = data[TAG], data["v"]
        if tag == "again" and name in self._latest:
            return self._latest[name]
        if tag in ("piece", "again"):
            value = self._latest[name] = self.value_of(name)
            return value
        if tag == "groups":
            return self._joined(data["v"])
        return super()._tagged(data)

    def _joined(self, names: list[str]) -> Any:
        whole, *rest = map(self.value_of, names)
        for group in rest:
            if type(whole) is dict:
                whole.update(group)
            else:
                whole.extend(group)
        return whole
