"""How what foreign code returns or raises is read."""

import json
import re
from collections.abc import Iterator
from contextlib import suppress
from inspect import isasyncgen, isgenerator
from itertools import islice
from typing import Any

from pydantic import BaseModel

from planner_agent.limits import MAX_ITERATOR_ITEMS
from planner_agent.results import Step

_ERROR_TEXT = re.compile(r"\s*(?:Error\b|ERROR\b|error:)")
_LONGEST_ERROR = 100_000  # characters of JSON that are worth parsing to find out

# Classes are known by their names, so that no HTTP library need be installed.
_NEVER_CONNECTED = {
    "ConnectionRefusedError",
    "gaierror",
    "SSLCertVerificationError",
    *("ConnectError", "ConnectTimeout", "PoolTimeout"),  # httpx and requests
    *("NewConnectionError", "ConnectTimeoutError"),  # urllib3
    *("ClientConnectorError", "ConnectionTimeoutError"),  # aiohttp
    "EndpointConnectionError",  # botocore
}
_CUT_OFF = {
    "TimeoutError",
    "ConnectionError",
    *("IncompleteRead", "IncompleteReadError", "SMTPServerDisconnected", "TimeoutExpired"),  # the standard library
    *("TimeoutException", "NetworkError", "RemoteProtocolError"),  # httpx
    *("Timeout", "ChunkedEncodingError", "ProtocolError", "ReadTimeoutError"),  # requests and urllib3
    *("ServerDisconnectedError", "ClientPayloadError", "ClientOSError"),  # aiohttp
    *("APITimeoutError", "APIConnectionError", "ConnectionClosedError"),  # many providers' clients
}
# No socket raises these very classes. Clients raise them, often without `from`, in place of what they have caught.
_WRAP_WITHOUT_SAYING = {"ConnectionError", "APIConnectionError", "ConnectTimeoutError", "MaxRetryError"}
_DEEPEST = 8


def reads_as_error(reply: Any) -> bool:
    """A whole reply that begins with "Error", or that has a non-empty `error` or `errors` at its top level."""
    reply = _as_text_if_blocks(reply)
    if isinstance(reply, str):
        if _ERROR_TEXT.match(reply):
            return True
        if reply.lstrip().startswith("{") and '"error' in reply and len(reply) <= _LONGEST_ERROR:
            with suppress(ValueError, RecursionError):
                reply = json.loads(reply)
    if isinstance(reply, BaseModel):
        reply = vars(reply)
    return type(reply) is dict and any(_says_something(reply.get(key)) for key in ("error", "errors"))


def _says_something(field: Any) -> bool:
    """A number is a count or a measurement, not a message."""
    return field is True or (isinstance(field, str | list | tuple | dict | BaseModel) and bool(field))


def is_empty(reply: Any) -> bool:
    reply = _as_text_if_blocks(reply)
    if isinstance(reply, str):
        return not reply.strip()
    return reply is None or (type(reply) in (list, tuple, dict, bytes) and not reply)


def _as_text_if_blocks(reply: Any) -> Any:
    """Content blocks that are all text, as an MCP server gives them, are read as that text."""
    if type(reply) is list and reply and all(map(_is_text_block, reply)):
        return "\n".join(block["text"] for block in reply)
    return reply


def _is_text_block(value: Any) -> bool:
    return type(value) is dict and isinstance(value.get("text"), str) and value.get("type") == "text"


def leaves_outcome_unknown(error: BaseException) -> bool:
    """A timeout or a broken connection does: the request may have arrived. A failure to connect does not.

    An error that was being handled when another was raised is of an earlier try, and each try is judged alone.
    """
    tries = [error]
    seen: set[int] = set()
    while tries:
        if id(latest := tries.pop()) in seen:
            continue
        if _was_cut_off(latest):
            return True
        parts = list(_with_wrapped(latest))
        seen.update(map(id, parts))
        tries += [part.__context__ for part in parts if part.__context__ is not None]
    return False


def _was_cut_off(error: BaseException, depth: int = 0) -> bool:
    if _is_one_of(error, _NEVER_CONNECTED) or depth > _DEEPEST:
        return False
    if _is_one_of(error, _CUT_OFF) and not any(_is_one_of(part, _NEVER_CONNECTED) for part in _with_wrapped(error)):
        return True
    return any(_was_cut_off(inner, depth + 1) for inner in _wrapped(error))


def _is_one_of(error: BaseException, names: set[str]) -> bool:
    return any(cls.__name__ in names for cls in type(error).__mro__)


def _wrapped(error: BaseException) -> list[BaseException]:
    """Libraries wrap an error in their own, as its cause or as an argument."""
    members = error.exceptions if isinstance(error, BaseExceptionGroup) else ()
    inner = [each for each in (error.__cause__, *error.args, *members) if isinstance(each, BaseException)]
    if not inner and error.__context__ is not None and type(error).__name__ in _WRAP_WITHOUT_SAYING:
        return [error.__context__]
    return list({id(each): each for each in inner}.values())


def _with_wrapped(error: BaseException, depth: int = 0) -> Iterator[BaseException]:
    yield error
    if depth < _DEEPEST:
        for inner in _wrapped(error):
            yield from _with_wrapped(inner, depth + 1)


def with_iterator_read(step: Step) -> Step:
    """An iterator can be read only once, and it may have several readers. So it becomes a list."""
    if not _is_one_shot(step.observation):
        return step
    items = list(islice(step.observation, MAX_ITERATOR_ITEMS + 1))
    return step.model_copy(update={"observation": _within_limit(items)})


async def with_async_iterator_read(step: Step) -> Step:
    if not isasyncgen(step.observation):
        return with_iterator_read(step)
    items = []
    async for item in step.observation:
        items.append(item)
        _within_limit(items)
    return step.model_copy(update={"observation": items})


def _is_one_shot(value: Any) -> bool:
    """A file or a cursor is an iterator too, but its reader needs the object itself."""
    return isinstance(value, Iterator) and (isgenerator(value) or not hasattr(value, "close"))


def _within_limit(items: list[Any]) -> list[Any]:
    if len(items) > MAX_ITERATOR_ITEMS:
        raise ValueError(f"The iterator that it returned has more than {MAX_ITERATOR_ITEMS:,} items.")
    return items
