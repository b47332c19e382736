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


def reads_as_error(reply: Any) -> bool:
    """A whole reply that begins with "Error", or that has a non-empty `error` or `errors` at its top level."""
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
    if isinstance(reply, str):
        return not reply.strip()
    return reply is None or (type(reply) in (list, tuple, dict, bytes) and not reply)


def leaves_outcome_unknown(error: BaseException) -> bool:
    """A timeout or a broken connection does: the request may have arrived. A failure to connect does not."""
    kinds = {cls.__name__ for cause in _causes(error) for cls in type(cause).__mro__}
    return bool(kinds & _CUT_OFF) and not kinds & _NEVER_CONNECTED


def _causes(error: BaseException, depth: int = 0) -> Iterator[BaseException]:
    """Libraries wrap an error in their own, as its cause or as an argument."""
    yield error
    if depth < 8:
        inner = [error.__cause__ or error.__context__, *error.args, *getattr(error, "exceptions", ())]
        for cause in dict.fromkeys(each for each in inner if isinstance(each, BaseException)):
            yield from _causes(cause, depth + 1)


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
