"""Runs kept on disk: one SQLite file each, holding its options and its checkpoints."""

import json
import secrets
import shlex
import sqlite3
from collections.abc import Iterator
from contextlib import closing, contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from platformdirs import user_data_path
from pydantic import BaseModel

from planner_agent.errors import SetupError
from planner_agent.limits import Limits

DEFAULT_FOLDER = user_data_path("planner-agent", appauthor=False) / "runs"
Reasoning = Literal["full", "summary", "hidden"]  # as in `results`, which is too slow to load for --help
UNFINISHED = "unfinished"
SETTLED = "settled"  # a person has settled a call in doubt, and the run has yet to go on from there


class Settings(BaseModel):
    """What a run was started with. Keys stay in the environment."""

    goal: str
    directory: Path
    model: str | None
    base_url: str | None
    docs: Path | None
    tools: list[Path]
    mcp: list[str]
    review: bool
    approve: list[str]
    limits: Limits
    plan: str | None = None
    """As JSON, so that a resumed run does not depend on the file."""
    inputs: dict[str, str] = {}
    """As they were typed."""
    as_json: bool = False
    html: Path | None = None
    save: Path | None = None
    reasoning: Reasoning = "full"


class _InUse(SetupError):
    pass


@dataclass
class KeptRun:
    path: Path
    db: sqlite3.Connection
    settings: Settings
    state: str
    worth_keeping: bool = True

    @property
    def id(self) -> str:
        return self.path.stem

    def command(self, name: str, *arguments: str) -> str:
        """The command line that does this to the run."""
        folder = [] if self.path.parent == DEFAULT_FOLDER else ["--runs-dir", str(self.path.parent)]
        return shlex.join(["planner-agent", name, self.id, *arguments, *folder])

    def set_state(self, state: str) -> None:
        with self.db:
            self.db.execute("UPDATE run SET state = ?", (state,))
        self.state = state


@contextmanager
def _locked(path: Path) -> Iterator[sqlite3.Connection]:
    """SQLite's own lock keeps other processes out, and ends with this process however it dies."""
    with closing(sqlite3.connect(path, timeout=0.2, check_same_thread=False)) as db:
        try:
            db.executescript("PRAGMA locking_mode = EXCLUSIVE; BEGIN EXCLUSIVE; COMMIT;")
            yield db
        except sqlite3.DatabaseError as error:
            if getattr(error, "sqlite_errorcode", None) == sqlite3.SQLITE_BUSY:
                raise _InUse(f"Run {path.stem} is in use by another process.") from None
            raise SetupError(f"Cannot use {path}: {error}.") from error


@contextmanager
def create(folder: Path, settings: Settings) -> Iterator[KeptRun]:
    """A run that fails at set-up, before any work, leaves nothing behind."""
    folder.mkdir(mode=0o700, parents=True, exist_ok=True)
    path = folder.absolute() / f"{secrets.token_hex(4)}.sqlite"
    path.touch(mode=0o600, exist_ok=False)
    with _locked(path) as db:
        with db:
            db.execute("CREATE TABLE run (settings TEXT, state TEXT)")
            # The standard library's JSON keeps a path that is not valid Unicode.
            db.execute("INSERT INTO run VALUES (?, ?)", (json.dumps(settings.model_dump(), default=str), UNFINISHED))
        kept = KeptRun(path, db, settings, UNFINISHED, worth_keeping=False)
        try:
            yield kept
        finally:
            if not kept.worth_keeping:
                db.close()
                path.unlink()


@contextmanager
def _open(path: Path) -> Iterator[KeptRun]:
    with _locked(path) as db:
        if not (row := db.execute("SELECT settings, state FROM run").fetchone()):
            raise SetupError(f"{path} holds no run.")
        yield KeptRun(path, db, Settings.model_validate(json.loads(row[0])), row[1])


def _files(folder: Path) -> list[Path]:
    return sorted(folder.absolute().glob("*.sqlite"), key=lambda path: path.stat().st_mtime, reverse=True)


def listing(folder: Path) -> Iterator[tuple[str, str, str]]:
    """The id, state and goal of each run, latest first."""
    for path in _files(folder):
        try:
            with _open(path) as kept:
                row = kept.id, kept.state, kept.settings.goal
        except SetupError as error:
            row = path.stem, "running" if isinstance(error, _InUse) else "damaged", ""
        yield row


@contextmanager
def reopen(folder: Path, id: str | None) -> Iterator[KeptRun]:
    """The named run, or the latest unfinished one. One that is running is refused, never passed over."""
    id = id or next((id for id, state, _ in listing(folder) if state in (UNFINISHED, SETTLED, "running")), None)
    if not (path := next((path for path in _files(folder) if path.stem == id), None)):
        missing = f"run {id!r}" if id else "unfinished run"
        raise SetupError(f"There is no {missing} in {folder}. `planner-agent runs` lists what is kept.")
    with _open(path) as kept:
        yield kept
