"""A document of any supported format as Markdown."""

import json
import os
import re
import warnings
from collections.abc import Callable
from functools import partial
from pathlib import Path
from types import ModuleType

from planner_agent.errors import SetupError, missing_extra
from planner_agent.reading import read_text
from planner_agent.text import describe_error
from planner_agent.tools.tables import csv_table, workbook_tables

MAX_BYTES = 100_000_000
_JSON_ESCAPE = re.compile(r'(?:\\u[0-9a-fA-F]{4})+|\\["\\/nrt]')
_UNESCAPED = {"escape_underscores": False, "escape_asterisks": False}  # the text is read, not rendered


def to_markdown(path: Path) -> str:
    """A `SetupError` gives the reason why the file cannot be read, without the file's name."""
    if not (reader := _READERS.get(path.suffix.lower())):
        raise SetupError("not a supported format")
    try:
        if path.stat().st_size > MAX_BYTES:
            raise SetupError(f"larger than {MAX_BYTES // 1_000_000} MB")
        return reader(path)
    except ImportError as error:
        raise missing_extra("this format", "documents") from error
    except SetupError as error:
        raise SetupError(str(error).replace(str(path), "it")) from error
    except Exception as error:  # each parser has errors of its own
        raise SetupError(f"damaged, locked or misnamed ({describe_error(error)})") from error


def _json(path: Path) -> str:
    """Without indentation or escapes, which would hide "\\uc11c\\uc6b8" from a search, and with a record a line."""
    text = _JSON_ESCAPE.sub(lambda escape: json.loads(f'"{escape[0]}"'), read_text(path))
    return re.sub(r"(\},?) ?(?=\{)", "\\1\n", " ".join(text.split()))


def _html(path: Path) -> str:
    page = _markitdown().converters.HtmlConverter().convert_string(read_text(path), **_UNESCAPED)
    markdown: str = page.markdown
    # The title is often the only heading, and is not part of the body.
    title = " ".join((page.title or "").split())
    return markdown if title in markdown else f"# {title}\n{markdown}"


def _convert(converter: str, path: Path) -> str:
    """By one converter alone: `MarkItDown.convert` would guess at the format, and try converters that go online."""
    markitdown = _markitdown()
    with path.open("rb") as file, warnings.catch_warnings(action="ignore"):
        result = getattr(markitdown.converters, converter)().convert(file, markitdown.StreamInfo(), **_UNESCAPED)
    return str(result.markdown)


def _markitdown() -> ModuleType:
    # MarkItDown imports ONNX Runtime, which otherwise reports to Microsoft.
    os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")
    import markitdown.converters

    return markitdown


_READERS: dict[str, Callable[[Path], str]] = {
    **dict.fromkeys([".txt", ".md", ".markdown", ".mdx", ".rst"], read_text),
    **dict.fromkeys([".json", ".jsonl"], _json),
    **dict.fromkeys([".csv", ".tsv"], csv_table),
    **dict.fromkeys([".xlsx", ".xlsm"], workbook_tables),
    **dict.fromkeys([".html", ".htm"], _html),
    ".pdf": partial(_convert, "PdfConverter"),
    ".docx": partial(_convert, "DocxConverter"),
    ".pptx": partial(_convert, "PptxConverter"),
}
