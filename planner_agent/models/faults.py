"""What a provider's error means for us."""

import re
from collections.abc import Iterator
from enum import Enum, auto

from langchain_core.exceptions import ContextOverflowError

from planner_agent.text import preview


class Fault(Enum):
    PASSING = auto()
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
_OVERFLOW = re.compile(
    r"context[ _-]?(length|window|size)|maximum context|(prompt|input) is too long|too many (input )?tokens"
    r"|max_model_len|exceeds the maximum number of tokens"
)
_TRANSPORT = {"TransportError", "APIConnectionError", "ConnectionError", "TimeoutError"}


class Refused(Exception):
    """The provider would not take this request. Another form of it may do."""


def _causes(error: BaseException | None) -> Iterator[BaseException]:
    for _ in range(10):
        if error is None:
            return
        yield error
        error = error.__cause__ or error.__context__


def classify(error: Exception) -> Fault:
    status = getattr(error, "status_code", None)
    text = f"{error} {getattr(error, 'code', '')} {getattr(error, 'body', '')}".lower()
    kinds = {cls.__name__ for cause in _causes(error) for cls in type(cause).__mro__}
    if any("event loop" in str(cause).lower() for cause in _causes(error)):
        return Fault.STALE_CONNECTION
    if "insufficient_quota" in text or "credit balance" in text or status == 402:
        return Fault.QUOTA
    if status == 429 or "ModelRateLimitError" in kinds:
        return Fault.BUSY
    if isinstance(error, ContextOverflowError) or status == 413 or _OVERFLOW.search(text):
        return Fault.OVERFLOW
    if status in (401, 403) or kinds & {"ModelAuthenticationError", "ModelPermissionDeniedError"}:
        return Fault.KEY
    if status == 404 or "model_not_found" in text or "ModelNotFoundError" in kinds:
        return Fault.NO_MODEL
    if "ConnectError" in kinds:
        return Fault.UNREACHABLE
    if status in (400, 422) or kinds & {"ModelInvalidRequestError", "NotImplementedError"}:
        return Fault.REFUSED
    if "requires --jinja" in text:  # llama.cpp's refusal of tools is a 500
        return Fault.REFUSED
    broken_off = kinds & _TRANSPORT or "no generation chunks" in text or type(error).__name__ == "APIError"
    if broken_off or getattr(error, "is_retryable", False) or status in (408, 409) or (status or 0) >= 500:
        return Fault.PASSING
    return Fault.OTHER


def retry_after(error: Exception) -> float | None:
    headers = getattr(getattr(error, "response", None), "headers", {})
    try:
        return min(float(headers.get("retry-after", "")), 60)
    except ValueError:  # absent, or a date
        return None


def summary(error: Exception, secret: str | None) -> str:
    """The provider's words, without the key, which some servers echo."""
    text = f"{type(error).__name__}: {error}"
    return preview(text.replace(secret, "***") if secret and len(secret) > 7 else text, 500)
