"""The images and files that a prompt's text marks, put beside that text as content blocks.

They go in the user's messages, because many servers take no image in a tool's message.
"""

from base64 import b64decode
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from langchain_core.messages import BaseMessage, HumanMessage

from planner_agent.limits import MAX_MEDIA, MAX_MEDIA_CHARS
from planner_agent.media import MARK, Found, Media
from planner_agent.prompts.evidence import OBSERVATION_CHARS, block, cut
from planner_agent.text import media_in, preview

Block = dict[str, Any]

_NOT_SHOWN = "These cannot be shown to you. Say so if it matters: "
_IS = " is:"
_VIEWABLE = ("image/png", "image/jpeg", "image/gif", "image/webp", "application/pdf", "audio/", "video/")
_TEXT = ("text/", "application/json", "application/xml", "image/svg")


def with_media(messages: Sequence[BaseMessage], values: Iterable[Any], scale: float = 1) -> list[BaseMessage]:
    """Each thing goes with the first message that marks it. `values` are looked through only if any does."""
    marks = [MARK.findall(each.text) if each.type in ("human", "tool") else [] for each in messages]
    newest_first = list(dict.fromkeys(mark for marked in reversed(marks) for mark in marked))
    unplaced = media_in(values, newest_first)
    if not unplaced:
        return list(messages)
    sent = _within_bounds(newest_first, unplaced, scale)
    result: list[BaseMessage] = []
    waiting: list[str] = []
    for n, message in enumerate(messages):
        waiting += [mark for mark in marks[n] if unplaced.pop(mark, None)]
        is_followed = n + 1 < len(messages) and messages[n + 1].type in ("tool", "human")
        if not waiting or (message.type == "tool" and is_followed):  # nothing may come between tools' messages
            result.append(message)
            continue
        blocks, waiting = _blocks(waiting, sent), []
        if message.type == "tool":
            result += [message, HumanMessage([*blocks])]
        else:
            own = [_text(message.content)] if isinstance(message.content, str) else message.content
            result.append(message.model_copy(update={"content": [*own, *blocks]}))
    return result


def without_media(messages: Sequence[BaseMessage]) -> list[BaseMessage]:
    """For a model that cannot take what `with_media` has added. It is told what it is missing."""
    return [_without(each) if each.type == "human" and isinstance(each.content, list) else each for each in messages]


def _without(message: BaseMessage) -> BaseMessage:
    kept: list[Any] = []
    missing = []
    blocks = iter(message.content)
    for each in blocks:
        text = str(each.get("text")) if isinstance(each, dict) else ""
        if text.endswith(_IS) and MARK.fullmatch(mark := text.removesuffix(_IS)):
            missing.append(mark)
            next(blocks, None)
        else:
            kept.append(each)
    if not missing:
        return message
    kept.append(_text(_NOT_SHOWN + ", ".join(missing)))
    is_text = all(isinstance(each, dict) and each.get("type") == "text" for each in kept)
    return message.model_copy(update={"content": "\n\n".join(each["text"] for each in kept) if is_text else kept})


def crowded_out(texts: Mapping[str, str]) -> set[str]:
    """The names of the texts that mark more than one message can show."""
    marks: set[str] = set()
    names = set()
    for name, text in texts.items():
        new = set(MARK.findall(text)) - marks
        marks |= new
        if new and len(marks) > MAX_MEDIA:
            names.add(name)
    return names


def _within_bounds(marks: Sequence[str], found: Found, scale: float) -> Found:
    sent: Found = {}
    room = MAX_MEDIA_CHARS
    for mark in marks:
        media = found.get(mark)
        if media and _can_be_shown(media) and len(media.source) <= room and len(sent) < max(MAX_MEDIA * scale, 1):
            sent[mark] = media
            room -= len(media.source)
    return sent


def _can_be_shown(media: Media) -> bool:
    if mime_type := media.block.get("mime_type"):
        return str(mime_type).startswith(_VIEWABLE) or _is_text(media)
    return "file_id" in media.block or (media.block["type"] == "image" and "url" in media.block)


def _is_text(media: Media) -> bool:
    return "base64" in media.block and str(media.block.get("mime_type")).startswith(_TEXT)


def _blocks(marks: Sequence[str], sent: Found) -> list[Block]:
    blocks = []
    for mark in (mark for mark in marks if mark in sent):
        media = sent[mark]
        if _is_text(media):  # few providers take a file that is not a PDF
            blocks.append(_text(block(mark, cut(_decoded(media.source), OBSERVATION_CHARS))))
        else:
            blocks += [_text(mark + _IS), _for_providers(media.block)]
    if missing := [mark for mark in marks if mark not in sent]:
        blocks.append(_text(_NOT_SHOWN + preview(", ".join(missing), 500)))
    return blocks


def _decoded(data: str) -> str:
    try:
        return b64decode(data).decode(errors="replace")
    except ValueError:
        return "[It is not valid base64.]"


def _for_providers(given: Block) -> Block:
    """Without the random id that an adapter gives, which would defeat the cache. OpenAI wants a file's name."""
    kept = {key: value for key, value in given.items() if key != "id"}
    if kept["type"] == "file" and "base64" in kept and "filename" not in {*kept, *(kept.get("extras") or ())}:
        kept["filename"] = "file.pdf"
    return kept


def _text(text: str) -> Block:
    return {"type": "text", "text": text}
