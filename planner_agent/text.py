"""Values as text for a model or a person, and back."""

import json
import re
from collections.abc import Sequence
from typing import Any

from pydantic_core import to_jsonable_python

from planner_agent.events import PREVIEW_CHARS

_FENCED = re.compile(r"```\w*\s*(.*?)```", re.S)


def is_table(value: Any) -> bool:
    return type(value).__name__ == "DataFrame" and type(value).__module__.startswith("pandas")


def _describe(value: Any) -> str:
    if is_table(value):
        columns = ", ".join(f"{name} ({kind})" for name, kind in list(value.dtypes.items())[:50])
        rows = value.iloc[:10, :50].to_csv()
        more = "..." if len(value) > 10 else ""
        return f"Table of {len(value)} rows. Columns: {columns}\n{rows}{more}"
    if isinstance(value, bytes | bytearray):
        return f"<{len(value)} bytes, starting {bytes(value[:40])!r}>"
    return str(value)


def jsonable(value: Any) -> Any:
    """Plain JSON data, with a short description in place of anything that has no JSON form."""
    if isinstance(value, str):
        return value if value.isascii() else value.encode(errors="replace").decode()
    if isinstance(value, dict):
        return {key if isinstance(key, str) else str(key): jsonable(inner) for key, inner in value.items()}
    if isinstance(value, list | tuple):
        return [jsonable(inner) for inner in value]
    if type(value).__module__ == "numpy" and getattr(value, "shape", None) == ():
        return value.item()
    if isinstance(value, bytes | bytearray) or hasattr(value, "__next__"):  # reading an iterator would use it up
        return _describe(value)
    try:
        return to_jsonable_python(value, fallback=_describe, bytes_mode="base64", inf_nan_mode="strings")
    except ValueError:
        return _describe(value)


def as_text(value: Any) -> str:
    try:
        data = jsonable(value)
    except RecursionError:
        return f"<{type(value).__name__} nested too deeply to show>"
    return data if isinstance(data, str) else json.dumps(data, ensure_ascii=False)


def preview(value: Any, size: int = PREVIEW_CHARS) -> str:
    text = as_text(value)
    return text if len(text) <= size else f"{text[:size]}… [{len(text) - size} more characters]"


def fair_share(sizes: Sequence[int], total: int) -> int:
    """The largest cap on each size under which all fit in `total`. Short ones leave room to the long."""
    for taken, size in enumerate(sorted(sizes)):
        if size * (len(sizes) - taken) > total:
            return total // (len(sizes) - taken)
        total -= size
    return max(sizes, default=0)


def parse_json(text: str) -> Any:
    """Strict JSON, bare or in a code fence. Raises ValueError; a cut value is never completed."""
    try:
        return json.loads(text)
    except ValueError:
        if fenced := _FENCED.search(text):
            return json.loads(fenced[1])
        raise


def describe_error(error: BaseException) -> str:
    if callable(details := getattr(error, "errors", None)):
        # Pydantic's own text quotes the input, which for a tool includes the runtime context.
        return "; ".join(f"{'.'.join(map(str, d['loc'])) or 'value'}: {d['msg']}" for d in details()[:10])
    return preview(f"{type(error).__name__}: {error}")


def is_plain(value: Any) -> bool:
    """Whether a model could write this value out again from its text."""
    return value is None or isinstance(value, str | int | float | list | dict | tuple)


def arguments_text(args: dict[str, Any], size: int = 300) -> str:
    """Arguments as in a call, each short enough to show."""
    quoted = {key: json.dumps(v, ensure_ascii=False) if isinstance(v, str) else v for key, v in args.items()}
    return ", ".join(f"{key}={preview(value, size)}" for key, value in quoted.items())


def storable(text: str) -> str:
    """For text at the top of a graph's state, where Postgres takes no NUL."""
    return text.replace("\0", "")
