"""The relay's folder, through which a run and its reader talk. It serves one run at a time."""

import json
from hashlib import sha256
from pathlib import Path
from typing import Any, TypedDict

Request = dict[str, Any]


class Reply(TypedDict):
    text: str
    calls: list[dict[str, str]]
    """Each has a tool's `name`, and its `arguments` as JSON text."""


def compact(value: Any) -> str:
    return json.dumps(value, ensure_ascii=False, separators=(",", ":"))


def key_of(value: Any) -> str:
    return sha256(json.dumps(value).encode()).hexdigest()[:16]


def write_json(path: Path, value: Any) -> None:
    """All at once, since another process may be reading."""
    path.parent.mkdir(parents=True, exist_ok=True)
    draft = path.with_suffix(".part")
    draft.write_text(json.dumps(value, ensure_ascii=False, indent=1, default=str), encoding="utf-8")
    draft.replace(path)


def read_json(path: Path) -> Any:
    return json.loads(path.read_text(encoding="utf-8"))


class Folder:
    def __init__(self, path: Path) -> None:
        self.path = path
        self._finished, self._waiting = path / "finished", path / "waiting"

    def begin(self) -> None:
        """Withdraw what an earlier run left unanswered. Its replies stay."""
        self._waiting.mkdir(parents=True, exist_ok=True)
        for stale in [self._finished, *self._waiting.iterdir()]:
            stale.unlink(missing_ok=True)

    def finish(self) -> None:
        self._finished.touch()

    @property
    def finished(self) -> bool:
        return self._finished.exists()

    def ask(self, request: Request) -> None:
        key = key_of(request)
        write_json(self._file("requests", key), request)
        (self._waiting / key).touch()

    def waiting(self) -> list[str]:
        """The keys of unanswered requests, oldest first."""
        marks = sorted(self._waiting.glob("*"), key=lambda mark: mark.stat().st_mtime_ns)
        return [mark.name for mark in marks if not self._file("replies", mark.name).exists()]

    def request(self, key: str) -> Request:
        return read_json(self._file("requests", key))

    def answer(self, key: str, reply: Reply) -> None:
        write_json(self._file("replies", key), reply)

    def reply(self, key: str) -> Reply | None:
        path = self._file("replies", key)
        return read_json(path) if path.exists() else None

    def _file(self, kind: str, key: str) -> Path:
        return self.path / kind / f"{key}.json"
