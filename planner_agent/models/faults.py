"""What a provider's error means for us."""

import re
from collections.abc import Iterable, Iterator
from enum import Enum, auto
from typing import Any

from langchain_core.exceptions import (
    ContextOverflowError,
    ModelAuthenticationError,
    ModelInvalidRequestError,
    ModelNotFoundError,
    ModelPermissionDeniedError,
    ModelRateLimitError,
)

from planner_agent.text import preview


class Fault(Enum):
    PASSING = auto()
    SILENT = auto()
    BUSY = auto()
    STALE_CONNECTION = auto()
    UNREACHABLE = auto()
    OVERFLOW = auto()
    KEY = auto()
    QUOTA = auto()
    NO_MODEL = auto()
    REFUSED = auto()
    OTHER = auto()


FIXES = {
    Fault.KEY: "The provider refused the API key. Check the key and its permissions",
    Fault.QUOTA: "The account's quota is used up. Add credit or use another key",
    Fault.NO_MODEL: "The provider does not know this model. Check its name and the base URL",
    Fault.UNREACHABLE: "Nothing answers at the model's address. Start the server or check the base URL",
}
# An error inside a stream comes after a 200, and has only its name: Anthropic's, then Bedrock's, then OpenAI's.
_STATUS_BY_NAME = {
    "rate_limit_error": 429,
    "api_error": 500,
    "timeout_error": 504,
    "overloaded_error": 529,
    "validationexception": 400,
    "throttlingexception": 429,
    "internalserverexception": 500,
    "modelstreamerrorexception": 500,
    "serviceunavailableexception": 503,
    "rate_limit_exceeded": 429,
}
# The patterns are for what has neither a type in LangChain nor a status of its own.
_QUOTA = re.compile(r"insufficient_quota|credit balance|specified (workspace )?api usage limits")
_BAD_KEY = re.compile(r"api_key_invalid|no api key or authorization|illegal header value b'bearer")
_NO_MODEL = re.compile(r"model_not_found|model identifier is invalid")
_OVERFLOW = re.compile(
    r"context[ _-]?(length|window|size)|maximum context|(prompt|input) is too long|too many (input )?tokens"
    r"|max_model_len|exceeds the maximum number of tokens|request too large"
)
# Refusals of tools that are not a 400: llama.cpp sends a 500, and OpenRouter a 404.
_NO_TOOLS = re.compile(r"requires --jinja|no endpoints found that support")
# Failures that come with no status, or as a 400: a stream with nothing in it, a call that could not be parsed.
_BAD_LUCK = re.compile(r"no generation chunks|server_error|overloaded|tool_use_failed|tool_calls\.\d+\.args")
# Classes of packages that may not be installed, by name.
_NO_CREDENTIALS = {"NoCredentialsError", "PartialCredentialsError", "TokenRetrievalError", "DefaultCredentialsError"}
_NO_CONNECTION = {"ConnectError", "EndpointConnectionError"}
_TRANSPORT = {
    "TransportError",
    "HTTPClientError",
    "ProtocolError",
    "ConnectionError",
    "TimeoutError",
    "JSONDecodeError",
}
_RETRY_DELAY = re.compile(r"retryDelay\W+([\d.]+)s")  # Gemini has no header for it
_KEY = re.compile(r"\bsk-[\w*-]{8,}|(?<=Bearer )[\w.*-]{8,}")


class Silent(TimeoutError):
    """The deadline that we keep ourselves has passed."""


class Refused(Exception):
    """The provider would not take this request. Another form of it may do."""


def _causes(error: BaseException | None) -> Iterator[BaseException]:
    for _ in range(10):
        if error is None:
            return
        yield error
        error = error.__cause__ or error.__context__


def _dig(value: Any, *path: str) -> Any:
    for name in path:
        value = value.get(name) if isinstance(value, dict) else getattr(value, name, None)
    return value


def _status(error: Exception) -> int:
    """The HTTP status, wherever the client keeps it. Gateways also report one in the body of a 200."""
    name = _dig(error, "body", "error", "type") or _dig(error, "response", "Error", "Code") or _dig(error, "code")
    codes = (
        _dig(error, "status_code"),
        _dig(error, "code"),
        _dig(error.args[0], "code") if error.args else None,
        _dig(error, "response", "status_code"),
        _dig(error, "response", "ResponseMetadata", "HTTPStatusCode"),
        _STATUS_BY_NAME.get(str(name).lower()),
    )
    return next((int(str(code)) for code in codes if re.fullmatch(r"[45]\d\d", str(code))), 0)


def classify(error: Exception) -> Fault:
    status = _status(error)
    text = f"{error} {getattr(error, 'code', '')} {getattr(error, 'body', '')}".lower()
    kinds = {cls.__name__ for cause in _causes(error) for cls in type(cause).__mro__}
    stale = any(isinstance(c, RuntimeError) and "event loop" in str(c).lower() for c in _causes(error))
    busy = isinstance(error, ModelRateLimitError) or status == 429 or "rate_limit_exceeded" in text
    invalid = isinstance(error, ModelInvalidRequestError) or status in (400, 422)
    client_refuses = isinstance(error, NotImplementedError) or (
        isinstance(error, ValueError | TypeError) and re.search("not (currently )?support|unexpected keyword", text)
    )
    signs = {  # the first that fits counts
        Fault.SILENT: isinstance(error, Silent),
        Fault.STALE_CONNECTION: stale,
        Fault.QUOTA: status == 402 or _QUOTA.search(text),
        Fault.BUSY: busy and "request too large" not in text,  # which no wait would let through
        Fault.OVERFLOW: isinstance(error, ContextOverflowError) or status == 413 or _OVERFLOW.search(text),
        Fault.KEY: isinstance(error, ModelAuthenticationError | ModelPermissionDeniedError)
        or status in (401, 403)
        or kinds & _NO_CREDENTIALS
        or _BAD_KEY.search(text),
        Fault.NO_MODEL: (isinstance(error, ModelNotFoundError) or status == 404 or _NO_MODEL.search(text))
        and not _NO_TOOLS.search(text),
        Fault.UNREACHABLE: kinds & _NO_CONNECTION,
        Fault.REFUSED: client_refuses or _NO_TOOLS.search(text) or (invalid and not _BAD_LUCK.search(text)),
        Fault.PASSING: getattr(error, "is_retryable", False)
        or status in (408, 409, 424)
        or status >= 500
        or kinds & _TRANSPORT
        or type(error).__name__ == "APIError"
        or _BAD_LUCK.search(text),
    }
    return next((fault for fault, fits in signs.items() if fits), Fault.OTHER)


def retry_after(error: Exception) -> float | None:
    headers = _dig(error, "response", "headers") or {}
    in_body = _RETRY_DELAY.search(str(error))
    try:
        seconds = float(headers.get("retry-after-ms", 0)) / 1000 or float(headers.get("retry-after", 0))
        seconds = seconds or float(in_body[1] if in_body else 0)
    except ValueError:  # a date
        return None
    return min(seconds, 60) if seconds > 0 else None


def summary(error: Exception, secrets: Iterable[str]) -> str:
    """The provider's words, without the key, which some servers echo."""
    text = f"{type(error).__name__}: {error}"
    for secret in secrets:
        if len(secret) > 7:  # a shorter one is a placeholder, and may be an ordinary word
            text = text.replace(secret, "***")
    return preview(_KEY.sub("***", text), 500)
