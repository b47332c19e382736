"""Images and files inside values. In text each is a short mark, by which the thing itself is found again."""

import re
from collections.abc import Mapping
from dataclasses import dataclass
from hashlib import sha256
from typing import Any

MARK = re.compile(r"<(?:image|file|audio|video) [0-9a-f]{8}>")

_KINDS = ("image", "file", "audio", "video")
_BLOCK_TYPES = (*_KINDS, "image_url", "document", "input_audio")
_BLOCK_KEYS = {"type", "id", "url", "file_id", "mime_type", "filename", "source_type", "extras", "metadata", "index"}
_STARTS = {  # of a file of each type, in base64
    "iVBORw0KGgo": "image/png",
    "/9j/": "image/jpeg",
    "R0lGOD": "image/gif",
    "JVBERi0": "application/pdf",
}
_SHORTEST = 64
_ENCODED = re.compile(
    rf"data:([\w.+-]+/[\w.+-]+);base64,([A-Za-z0-9+/]{{{_SHORTEST},}}+=*)"
    + "".join(rf"|{start}(?<![A-Za-z0-9+/]{start})[A-Za-z0-9+/]{{{_SHORTEST},}}+=*" for start in _STARTS)
)


@dataclass(frozen=True)
class Media:
    block: dict[str, Any]
    """As one of LangChain's standard content blocks."""

    @property
    def source(self) -> str:
        return str(self.block.get("base64") or self.block.get("url") or self.block.get("file_id"))

    @property
    def mark(self) -> str:
        return f"<{self.block['type']} {sha256(self.source.encode(errors='replace')).hexdigest()[:8]}>"


Found = dict[str, Media]
"""By mark."""


def marked_text(text: str, found: Found) -> str:
    """The text with a mark in place of the base64 of each data URL, image and PDF."""

    def mark(match: re.Match[str]) -> str:
        data = match[2] or match[0]
        mime_type = match[1] or next(kind for start, kind in _STARTS.items() if data.startswith(start))
        kind = mime_type.partition("/")[0]
        media = Media({"type": kind if kind in _KINDS else "file", "base64": data, "mime_type": mime_type})
        found.setdefault(mark := media.mark, media)
        return match[0].removesuffix(data) + mark

    return text if len(text) < _SHORTEST else _ENCODED.sub(mark, text)


def is_encoded(text: str) -> bool:
    """Whether it is nothing but a data URL, or the base64 of an image or a PDF."""
    return bool(_ENCODED.fullmatch(text))


def marked_block(value: dict[Any, Any], found: Found) -> dict[Any, Any]:
    """A content block with a mark in place of its data. It keeps its shape, since a plan may pick from it."""
    media = media_of(value)
    if media is None:
        return value
    found[mark := media.mark] = media
    if "base64" in media.block:
        return _replaced(value, media.source, mark)
    return {**value, "shown_as": mark}


def unmarked(value: Any, found: Found) -> Any:
    """Arguments in which a model has written marks, with the data back in their place."""
    if type(value) is str:
        return MARK.sub(lambda match: found[match[0]].source if match[0] in found else match[0], value)
    if type(value) is dict:
        return {key: unmarked(inner, found) for key, inner in value.items()}
    return [unmarked(inner, found) for inner in value] if type(value) is list else value


def _replaced(block: Mapping[Any, Any], data: str, mark: str) -> dict[Any, Any]:
    result = dict(block)
    for key, inner in block.items():
        if isinstance(inner, str):
            result[key] = inner.replace(data, mark)
        elif isinstance(inner, dict):
            result[key] = _replaced(inner, data, mark)
    return result


def media_of(value: dict[Any, Any]) -> Media | None:
    """From a standard block, or one in the form of OpenAI, Anthropic or MCP."""
    if not (isinstance(kind := value.get("type"), str) and kind in _BLOCK_TYPES):
        return None
    from langchain_core.messages import HumanMessage  # here, so that drawing a plan does not load LangChain

    if isinstance(mime_type := value.get("mimeType") or value.get("mime_type"), str) and "data" in value:
        value = {"type": kind, "base64": value["data"], "mime_type": mime_type}
    elif kind == "image_url" and isinstance(url := value.get("image_url"), str):
        value = {"type": "image", "url": url}
    try:
        block: dict[str, Any] = dict(HumanMessage([value]).content_blocks[0])
    except Exception:  # it only looked like one
        return None
    if block["type"] not in _KINDS:
        return None
    if isinstance(block.get("base64"), str) and block["base64"]:
        return Media(block)
    # A record such as {"type": "file", "url": ..., "size": ...} is data. No provider can open a local address.
    is_remote = str(block.get("url")).startswith(("https://", "http://", "gs://")) or "file_id" in block
    return Media(block) if is_remote and block.keys() <= _BLOCK_KEYS else None
