"""Remembers a batch's answers beside its table, so that the same command pays for none of them twice.

It is SQLite, which survives a kill within a write, and keeps a second run out.
"""

import hashlib
import json
import os
import sqlite3
from collections.abc import Iterable, Iterator
from contextlib import closing, contextmanager, suppress
from pathlib import Path

from ._reports import BatchRow

VERSION = 1
_TABLES = f"""
CREATE TABLE IF NOT EXISTS answers (job, name, sha256, row, PRIMARY KEY (job, name, sha256));
CREATE TABLE IF NOT EXISTS lines (job, sha256, PRIMARY KEY (sha256, job)) WITHOUT ROWID;
PRAGMA user_version = {VERSION};
"""


def journal_path(table: Path) -> Path:
    return table.with_name(f"{table.name}.progress")


def belongs_to_a_batch(file: Path) -> bool:
    """Whether it is a table or a journal, of this batch or another."""
    if file.suffix.lower() in (".csv", ".jsonl"):
        return journal_path(file).exists()
    return file.name.lower().removesuffix("-wal").endswith((".csv.progress", ".jsonl.progress"))


class Journal:
    """The answers and table lines of one job, which is a hash of the request, the model and their options."""

    def __init__(self, database: sqlite3.Connection, job: str) -> None:
        self._database, self._job = database, job

    def answer(self, file: Path) -> BatchRow | None:
        """Returns the file's earlier answer. It is found by name and content, so the folder may move."""
        query = "SELECT sha256, row FROM answers WHERE job = ? AND name = ?"
        key = (self._job, os.fsencode(file.name))
        if not self._database.execute(query, key).fetchone():
            return None
        found = self._database.execute(f"{query} AND sha256 = ?", (*key, _file_hash(file))).fetchone()
        return json.loads(found[1]) if found else None

    def add_answer(self, file: Path, sha256: str, row: BatchRow) -> None:
        values = (self._job, os.fsencode(file.name), sha256, json.dumps(row))
        self._database.execute("INSERT OR REPLACE INTO answers VALUES (?, ?, ?, ?)", values)

    def add_lines(self, texts: Iterable[str]) -> None:
        """Notes text that is about to be written to the table, and commits."""
        values = ((self._job, _line_hash(line)) for text in texts for line in text.encode().splitlines())
        self._database.executemany("INSERT OR IGNORE INTO lines VALUES (?, ?)", values)
        self._database.commit()

    def obstacle(self, table: Path) -> str | None:
        """Returns why the table that exists is not this job's to replace, if it is not."""
        with table.open("rb") as file:
            for number, line in enumerate(file):
                found = self._database.execute("SELECT job FROM lines WHERE sha256 = ?", (_line_hash(line),))
                jobs = [job for (job,) in found]
                # A kill may have cut the last line short.
                if self._job not in jobs and (line.endswith(b"\n") or number == 0):
                    return "has answers to another request or model" if jobs else "has been edited"
        return None


def _file_hash(path: Path) -> str | None:
    """Returns the file's SHA-256, or None if it is unreadable or not a regular file."""
    with suppress(OSError):
        if path.is_file():
            with path.open("rb") as file:
                return hashlib.file_digest(file, "sha256").hexdigest()
    return None


def _line_hash(line: bytes) -> bytes:
    return hashlib.sha256(line.rstrip(b"\r\n")).digest()


@contextmanager
def open_journal(path: Path, job: str) -> Iterator[Journal]:
    # The answers are as private as the table.
    path.touch(0o600)
    try:
        with closing(sqlite3.connect(path, timeout=0)) as database:
            database.execute("PRAGMA locking_mode = EXCLUSIVE")
            if database.execute("PRAGMA user_version").fetchone()[0] > VERSION:
                raise ValueError(f"{path} is from a later version of chatmedia; upgrade")
            database.executescript(f"PRAGMA journal_mode = WAL; PRAGMA synchronous = NORMAL; {_TABLES}")
            yield Journal(database, job)
    except sqlite3.Error as error:
        if error.sqlite_errorcode == sqlite3.SQLITE_BUSY:
            raise OSError(f"another batch is using {path}; wait for it, or name another table") from None
        raise OSError(f"{path} cannot be used: {error}") from None
