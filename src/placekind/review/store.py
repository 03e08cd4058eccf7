"""Decisions and ratings, in an SQLite file. Each is on disk before its call returns."""

import sqlite3
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path
from typing import Any, Literal, NamedTuple

from placekind.errors import PlacekindError

FORMAT_VERSION = 1
APPLICATION_ID = int.from_bytes(b"plkd")
SCHEMA = f"""
BEGIN;
CREATE TABLE IF NOT EXISTS decisions (
    number INTEGER PRIMARY KEY, row_key TEXT NOT NULL, action TEXT NOT NULL, category TEXT,
    made_at TEXT NOT NULL DEFAULT CURRENT_TIMESTAMP
);
CREATE TABLE IF NOT EXISTS ratings (
    rater TEXT NOT NULL, row_key TEXT NOT NULL, category TEXT NOT NULL,
    correct INTEGER NOT NULL, coherent INTEGER NOT NULL,
    PRIMARY KEY (rater, row_key, category)
);
PRAGMA application_id = {APPLICATION_ID};
PRAGMA user_version = {FORMAT_VERSION};
COMMIT;
"""

Action = Literal["accepted", "corrected", "kept", "skipped"]


class Decision(NamedTuple):
    row_key: str
    action: Action
    category: str | None  # None for a skip.


class Rating(NamedTuple):
    """Of one category for one row, whichever method predicted it."""

    rater: str
    row_key: str
    category: str
    correct: bool
    coherent: bool


def beside(table: Path) -> Path:
    return table.with_name(table.name + ".decisions")


class Store:
    def __init__(self, path: Path) -> None:
        self.path = path
        with self._open() as db:
            [[application, version, tables]] = db.execute(
                "SELECT *, (SELECT count(*) FROM sqlite_schema) "
                "FROM pragma_application_id, pragma_user_version"
            )
            if not tables:
                db.executescript(SCHEMA)
            elif application != APPLICATION_ID:
                raise PlacekindError(f"{path} is not a file of decisions. Name another.")
            elif version > FORMAT_VERSION:
                raise PlacekindError(
                    f"{path} has format version {version}, and this placekind reads up to "
                    f"{FORMAT_VERSION}. Upgrade placekind."
                )

    def decisions(self) -> list[Decision]:
        """The earliest first. A later one for the same row takes its place."""
        rows = self._run("SELECT row_key, action, category FROM decisions ORDER BY number")
        return [Decision(*row) for row in rows]

    def decide(self, decision: Decision) -> None:
        self._run("INSERT INTO decisions (row_key, action, category) VALUES (?, ?, ?)", *decision)

    def undo(self, row_key: str) -> None:
        """Take back the latest decision on a row."""
        latest = "SELECT max(number) FROM decisions WHERE row_key = ?"
        self._run(f"DELETE FROM decisions WHERE number = ({latest})", row_key)

    def ratings(self) -> list[Rating]:
        rows = self._run("SELECT rater, row_key, category, correct, coherent FROM ratings")
        return [Rating(*row) for row in rows]

    def rate(self, ratings: list[Rating]) -> None:
        with self._open() as db:
            db.executemany("INSERT OR REPLACE INTO ratings VALUES (?, ?, ?, ?, ?)", ratings)

    def _run(self, statement: str, *values: object) -> list[Any]:
        with self._open() as db:
            return db.execute(statement, values).fetchall()

    @contextmanager
    def _open(self) -> Iterator[sqlite3.Connection]:
        """One transaction, on a connection of its own, so that any thread may call."""
        try:
            with closing(sqlite3.connect(self.path)) as db, db:
                yield db
        except sqlite3.Error as error:
            raise PlacekindError(
                f"Cannot keep decisions in {self.path}: {error}. Name another file with "
                "--decisions."
            ) from error
