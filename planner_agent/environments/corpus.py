"""Pages held in memory, found by title or ranked by BM25."""

import html
import unicodedata
from collections.abc import Mapping, Sequence

from planner_agent.errors import SetupError
from planner_agent.tools.ranking import Ranking


def _key(title: str) -> str:
    return " ".join(unicodedata.normalize("NFKC", html.unescape(title)).replace("_", " ").casefold().split())


class Corpus:
    def __init__(self, pages: Mapping[str, str | Sequence[str]]) -> None:
        if not (isinstance(pages, Mapping) and pages):
            raise SetupError("Give the pages as a dict from each title to its text, with at least one page.")
        self._pages = dict(pages)
        self._titles = {_key(title): title for title in pages}
        self._order = list(pages)
        self._ranking = Ranking((title, p if isinstance(p, str) else " ".join(p)) for title, p in pages.items())

    def page(self, title: str) -> str | Sequence[str] | None:
        return self._pages.get(title if title in self._pages else self._titles.get(_key(title), title))

    def similar(self, query: str, count: int) -> list[str]:
        return [self._order[n] for n in self._ranking.best(query, count)]
