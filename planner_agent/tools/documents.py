"""Ranked search over a folder of text and Markdown files, with SQLite's BM25."""

import os
import re
import unicodedata
from collections.abc import Iterator
from pathlib import Path

from langchain_core.tools import BaseTool, StructuredTool, ToolException

from planner_agent.errors import SetupError
from planner_agent.tools.ranking import Ranking

SUFFIXES = (".txt", ".md", ".markdown")
MAX_QUERY_LENGTH = 2000
_HEADING = re.compile(r"(#{1,6}) +(\S.{0,120})")


def search_documents(
    folder: str | os.PathLike[str],
    *,
    max_results: int = 3,
    passage_chars: int = 600,
    name: str = "search",
    description: str = "Search the user's documents by keywords.",
) -> BaseTool:
    """Index the text and Markdown files under `folder` now, and return a tool that searches them.

    The tool returns the best `max_results` passages, each of at most `passage_chars`, with its file's name.
    """
    if max_results < 1 or passage_chars < 1:
        raise SetupError("max_results and passage_chars must be at least 1.")
    passages, ranking = _index(Path(folder).expanduser(), passage_chars)

    def search(query: str) -> str:
        if len(query) > MAX_QUERY_LENGTH:
            raise ToolException(f"The query is over {MAX_QUERY_LENGTH} characters long. Use a few keywords.")
        best = [passages[n] for n in ranking.best(query, max_results)]
        return "\n\n".join(best) or f'No passage matches "{query}".'

    return StructuredTool.from_function(search, name=name, description=description, metadata={"read_only": True})


def _index(folder: Path, passage_chars: int) -> tuple[list[str], Ranking]:
    if not folder.is_dir():
        raise SetupError(f"There is no folder at {folder}.")
    passages: list[str] = []

    def entries() -> Iterator[tuple[str, str]]:
        for path in _files(folder):
            # A file's name need not be valid Unicode, but a prompt must be.
            source = _composed(os.fsencode(path.relative_to(folder).as_posix()).decode(errors="replace"))
            for heading, passage in _passages(read_text(path), passage_chars):
                passages.append(f"[{source}{heading and ' > '}{heading}] {passage}")
                yield f"{source.rpartition('.')[0]} {heading}", passage

    ranking = Ranking(entries())
    if not passages:
        raise SetupError(f"Nothing to search in {folder}: no {', '.join(SUFFIXES)} file there has text.")
    return passages, ranking


def _files(folder: Path) -> Iterator[Path]:
    """The visible documents in a fixed order, without any link that leads out of the folder."""
    root = folder.resolve()
    for parent, folders, names in os.walk(folder):
        folders[:] = sorted(name for name in folders if not name.startswith("."))
        for name in sorted(names):
            path = Path(parent, name)
            if name.startswith(".") or not name.lower().endswith(SUFFIXES) or not path.is_file():
                continue
            if not path.is_symlink() or path.resolve().is_relative_to(root):
                yield path


def read_text(path: Path) -> str:
    try:
        return _composed(path.read_text(encoding="utf-8-sig"))
    except UnicodeDecodeError as error:
        raise SetupError(f"{path} is not UTF-8 text. Save it as UTF-8, or move it elsewhere.") from error
    except OSError as error:
        raise SetupError(f"Cannot read {path}: {error.strerror}.") from error


def _composed(text: str) -> str:
    return unicodedata.normalize("NFC", text)


def _sections(text: str) -> Iterator[tuple[str, str]]:
    """The text under each Markdown heading, with the trail of headings that leads to it."""
    trail: dict[int, str] = {}
    lines: list[str] = []
    in_code = False
    for line in text.splitlines(keepends=True):
        in_code ^= line.startswith(("```", "~~~"))
        if not in_code and (heading := _HEADING.fullmatch(line.rstrip())):
            level = len(heading[1])
            if lines or level <= max(trail, default=0):  # else the next trail shows this heading
                yield " > ".join(trail.values()), "".join(lines)
            trail = {above: title for above, title in trail.items() if above < level} | {level: heading[2]}
            lines = []
        elif line.strip():
            lines.append(line)
    if lines or trail:
        yield " > ".join(trail.values()), "".join(lines)


def _passages(text: str, size: int) -> Iterator[tuple[str, str]]:
    """Pack each section's sentences into passages of at most `size` characters."""
    for heading, section in _sections(text):
        passage = ""
        for sentence in re.split(r"(?<=[.!?] )|(?<=[\n。])", section):
            for piece in [sentence] if len(sentence) <= size else _cut(sentence, size):
                if len(passage) + len(piece) > size:
                    yield heading, passage.strip()
                    passage = ""
                passage += piece
        if passage.strip() or not section:  # a heading alone can be found too
            yield heading, passage.strip()


def _cut(sentence: str, size: int) -> list[str]:
    """Cut at a space where there is one."""
    return re.findall(rf"(?s).{{0,{size - 1}}}(?:\s|\Z)|.{{{size}}}", sentence)
