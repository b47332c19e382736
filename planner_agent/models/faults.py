"""What a provider's error means for us."""

import re
from collections.abc import Iterable, Iterator
from enum import Enum, auto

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
_QUOTA = re.compile(r"insufficient_quota|credit balance")
_OVERFLOW = re.compile(
    r"context[ _-]?(length|window|size)|maximum context|(prompt|input) is too long|too many (input )?tokens"
    r"|max_model_len|exceeds the maximum number of tokens|request too large"
)
# Refusals of tools that are not a 400: llama.cpp sends a 500, and OpenRouter a 404.
_NO_TOOLS = re.compile(r"requires --jinja|no endpoints found that support")
# Failures that come with no status, or as a 400: a stream with nothing in it, a call that could not be parsed.
_BAD_LUCK = re.compile(r"no generation chunks|server_error|overloaded|tool_use_failed|tool_calls\.\d+\.args")
_TRANSPORT = {"TransportError", "APIConnectionError", "ConnectionError", "TimeoutError", "JSONDecodeError"}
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


def _status(error: Exception) -> int:
    """Gateways also report a failure in the body of a 200, with its status as the code."""
    body = error.args[0] if error.args else None
    code = body.get("code") if isinstance(body, dict) else getattr(body, "code", None)
    codes = getattr(error, "status_code", None), getattr(error, "code", None), code
    return next((int(str(code)) for code in codes if re.fullmatch(r"[45]\d\d", str(code))), 0)


def classify(error: Exception) -> Fault:
    status = _status(error)
    text = f"{error} {getattr(error, 'code', '')} {getattr(error, 'body', '')}".lower()
    kinds = {cls.__name__ for cause in _causes(error) for cls in type(cause).__mro__}
    stale = any(isinstance(c, RuntimeError) and "event loop" in str(c).lower() for c in _causes(error))
    busy = status == 429 or "ModelRateLimitError" in kinds or "rate_limit_exceeded" in text
    signs = {  # the first that fits counts
        Fault.SILENT: isinstance(error, Silent),
        Fault.STALE_CONNECTION: stale,
        Fault.QUOTA: status == 402 or _QUOTA.search(text),
        Fault.BUSY: busy and "request too large" not in text,  # which no wait would let through
        Fault.OVERFLOW: status == 413 or "ContextOverflowError" in kinds or _OVERFLOW.search(text),
        Fault.KEY: status in (401, 403) or kinds & {"ModelAuthenticationError", "ModelPermissionDeniedError"},
        Fault.NO_MODEL: (status == 404 or "ModelNotFoundError" in kinds or "model_not_found" in text)
        and not _NO_TOOLS.search(text),
        Fault.UNREACHABLE: "ConnectError" in kinds,
        Fault.REFUSED: _NO_TOOLS.search(text)
        or "unexpected keyword argument" in text
        or "NotImplementedError" in kinds
        or ((status in (400, 422) or "ModelInvalidRequestError" in kinds) and not _BAD_LUCK.search(text)),
        Fault.PASSING: status in (408, 409)
        or status >= 500
        or kinds & _TRANSPORT
        or getattr(error, "is_retryable", False)
        or type(error).__name__ == "APIError"
        or _BAD_LUCK.search(text),
    }
    return next((fault for fault, fits in signs.items() if fits), Fault.OTHER)


def retry_after(error: Exception) -> float | None:
    headers = getattr(getattr(error, "response", None), "headers", {})
    try:
        seconds = float(headers.get("retry-after-ms", 0)) / 1000 or float(headers.get("retry-after", 0))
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
