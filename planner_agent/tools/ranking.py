"""Texts ranked against a query by SQLite's BM25."""

import sqlite3
import threading
from collections.abc import Iterable

from planner_agent.tools.terms import query_terms, terms


class Ranking:
    def __init__(self, entries: Iterable[tuple[str, str]]) -> None:
        """Each entry is a title, which counts three times, and a body."""
        self._lock = threading.Lock()
        self._db = sqlite3.connect(":memory:", check_same_thread=False)
        self._db.execute("CREATE VIRTUAL TABLE texts USING fts5(title, body, content='', tokenize=porter)")
        rows = ((n, " ".join(terms(title)), " ".join(terms(body))) for n, (title, body) in enumerate(entries))
        with self._db:
            self._db.executemany("INSERT INTO texts(rowid, title, body) VALUES (?, ?, ?)", rows)

    def best(self, query: str, limit: int) -> list[int]:
        """The positions of the best entries."""
        # Terms hold only letters and digits, so in quotes none can act as FTS5 syntax.
        match = " OR ".join(f'"{term}"' for term in query_terms(query))
        if not match:
            return []
        with self._lock:
            sql = "SELECT rowid FROM texts(?) ORDER BY bm25(texts, 3, 1), rowid LIMIT ?"
            return [row for (row,) in self._db.execute(sql, (match, limit))]
