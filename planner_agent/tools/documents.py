"""Ranked search over a folder of documents, with SQLite's BM25."""

import os
import unicodedata
import warnings
from collections.abc import Iterator
from pathlib import Path

from langchain_core.tools import BaseTool, StructuredTool, ToolException

from planner_agent.errors import SetupError
from planner_agent.tools.converting import to_markdown
from planner_agent.tools.passages import passages
from planner_agent.tools.ranking import Ranking
from planner_agent.tools.skipped import Skipped, some

MAX_QUERY_LENGTH = 2000
_NAMED_TO_THE_MODEL = 10
_HIDDEN = (".", "~$", "Thumbs.db", "desktop.ini", "__MACOSX")  # "~$" begins the lock of a file open in Office


def search_documents(
    folder: str | os.PathLike[str],
    *,
    max_results: int = 3,
    passage_chars: int = 600,
    name: str = "search",
    description: str = "Search the user's documents by keywords.",
) -> BaseTool:
    """Index the documents under `folder` now, and return a tool that searches them.

    The tool returns the best `max_results` passages, each of at most `passage_chars`, with its file's name.
    A file that cannot be read is named in a warning, and to the model.
    """
    if max_results < 1 or passage_chars < 1:
        raise SetupError("max_results and passage_chars must be at least 1.")
    index = _Index(Path(folder).expanduser(), passage_chars)
    if index.skipped:
        warnings.warn(f"These files in {folder} are not searched:\n{index.skipped}", stacklevel=2)
        description = f"{description} {_unread(list(index.skipped))}"

    def search(query: str) -> str:
        if len(query) > MAX_QUERY_LENGTH:
            raise ToolException(f"The query is over {MAX_QUERY_LENGTH} characters long. Use a few keywords.")
        found, unread = index.best(query, max_results), index.skipped_like(query)
        if not found:
            found, unread = [f'No passage matches "{query}".'], list(dict.fromkeys([*unread, *index.skipped]))
        return "\n\n".join([*found, _unread(unread)] if unread else found)

    return StructuredTool.from_function(search, name=name, description=description, metadata={"read_only": True})


def _unread(names: list[str]) -> str:
    return f"Not searched, since they could not be read: {some(names, _NAMED_TO_THE_MODEL)}."


class _Index:
    def __init__(self, folder: Path, passage_chars: int) -> None:
        if not folder.is_dir():
            raise SetupError(f"There is no folder at {folder}.")
        self.skipped = Skipped()
        self._folder = folder
        self._passages: list[str] = []
        self._ranking = Ranking(self._entries(passage_chars))
        if not self._passages:
            raise SetupError(f"Nothing to search in {folder}: no file there has text.\n{self.skipped}".strip())
        self._skipped_names = list(self.skipped)
        self._skipped_ranking = Ranking((name, "") for name in self.skipped)

    def best(self, query: str, limit: int) -> list[str]:
        return [self._passages[n] for n in self._ranking.best(query, limit)]

    def skipped_like(self, query: str) -> list[str]:
        """The skipped files whose names suggest that they hold the answer."""
        return [self._skipped_names[n] for n in self._skipped_ranking.best(query, _NAMED_TO_THE_MODEL)]

    def _entries(self, passage_chars: int) -> Iterator[tuple[str, str]]:
        for path in self._files():
            source = self._name(path)
            try:
                text = _clean(to_markdown(path))
            except SetupError as error:
                self.skipped[source] = str(error)
                continue
            if not text.strip():
                self.skipped[source] = "no text (scans and pictures are not read)"
            for heading, passage in passages(text, passage_chars):
                self._passages.append(f"[{source}{heading and ' > '}{heading}] {passage}")
                yield f"{source.rpartition('.')[0]} {heading}", passage

    def _files(self) -> Iterator[Path]:
        """The visible files in a fixed order, without any link that leads out of the folder."""
        root = self._folder.resolve()

        def cannot_open(error: OSError) -> None:
            self.skipped[self._name(Path(error.filename))] = str(error.strerror)

        for parent, folders, names in os.walk(self._folder, onerror=cannot_open):
            folders[:] = sorted(name for name in folders if not name.startswith(_HIDDEN))
            for name in sorted(name for name in [*names, *folders] if not name.startswith(_HIDDEN)):
                path = Path(parent, name)
                if os.path.islink(path) and not Path(os.path.realpath(path)).is_relative_to(root):
                    self.skipped[self._name(path)] = "a link that leads out of the folder"
                elif os.path.isfile(path):
                    yield path
                elif not os.path.isdir(path):
                    self.skipped[self._name(path)] = "a broken link, or not a file"

    def _name(self, path: Path) -> str:
        return _clean(path.relative_to(self._folder).as_posix())


def _clean(text: str) -> str:
    """A file's name, or a JSON string, need not be valid Unicode, but a prompt must be."""
    return unicodedata.normalize("NFC", text.encode(errors="replace").decode())
