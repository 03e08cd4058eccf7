"""Decisions and ratings, in an SQLite file. Each is on disk before its call returns."""

import sqlite3
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path
from typing import Any, Literal, NamedTuple

from placekind.errors import PlacekindError

FORMAT_VERSION = 2
SECONDS_TO_WAIT = 1.0  # For another program's lock.
APPLICATION_ID = int.from_bytes(b"plkd")
SCHEMA = f"""
BEGIN;
CREATE TABLE IF NOT EXISTS decisions (
    number INTEGER PRIMARY KEY, row_key TEXT NOT NULL, action TEXT NOT NULL, category TEXT,
    made_at TEXT NOT NULL DEFAULT CURRENT_TIMESTAMP, pick TEXT, step INTEGER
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

FROM_VERSION_1 = (
    "ALTER TABLE decisions ADD COLUMN pick TEXT",
    "ALTER TABLE decisions ADD COLUMN step INTEGER",
    "UPDATE decisions SET step = number",
    "PRAGMA user_version = 2",
)

Action = Literal["accepted", "corrected", "kept", "skipped"]


class Decision(NamedTuple):
    row_key: str
    action: Action
    category: str | None  # None for a skip.
    pick: str | None = None  # For a row that had no label: see `tables.reviewed`.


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
        with self._open() as db:  # Reading leaves an old file as it is, which may be read-only.
            pick = "pick" if _version(db) > 1 else "NULL"
            rows = db.execute(
                f"SELECT row_key, action, category, {pick} FROM decisions ORDER BY number"
            )
            return [Decision(*row) for row in rows]

    def stamp(self) -> tuple[Any, ...]:
        """It changes with the decisions, also if another process makes them."""
        [stamp] = self._run(
            "SELECT count(*), (SELECT row_key || action || ifnull(category, '') FROM decisions "
            "ORDER BY number DESC LIMIT 1) FROM decisions"
        )
        return tuple(stamp)

    def decide(self, *decisions: Decision) -> None:
        """They are one step, which is undone as one."""
        with self._change() as db:
            [[step]] = db.execute("SELECT ifnull(max(number), 0) + 1 FROM decisions")
            db.executemany(
                "INSERT INTO decisions (row_key, action, category, pick, step) "
                "VALUES (?, ?, ?, ?, ?)",
                ((*decision, step) for decision in decisions),
            )

    def undo(self, row_key: str) -> list[str]:
        """Take back the latest step that decided a row. Gives the keys of all its rows."""
        step = "step = (SELECT max(step) FROM decisions WHERE row_key = ?)"
        with self._change() as db:
            keys = db.execute(
                f"SELECT row_key FROM decisions WHERE {step} ORDER BY number", [row_key]
            ).fetchall()
            db.execute(f"DELETE FROM decisions WHERE {step}", [row_key])
        return [key for [key] in keys]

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
    def _change(self) -> Iterator[sqlite3.Connection]:
        with self._open() as db:
            db.execute("BEGIN IMMEDIATE")
            for statement in FROM_VERSION_1 if _version(db) == 1 else ():
                db.execute(statement)
            yield db

    @contextmanager
    def _open(self) -> Iterator[sqlite3.Connection]:
        """One transaction, on a connection of its own, so that any thread may call."""
        try:
            with closing(sqlite3.connect(self.path, SECONDS_TO_WAIT)) as db, db:
                yield db
        except sqlite3.Error as error:
            raise PlacekindError(
                f"Cannot keep decisions in {self.path}: {error}. Close any program that has it "
                "open, or name another file with --decisions."
            ) from error


def _version(db: sqlite3.Connection) -> int:
    return int(db.execute("PRAGMA user_version").fetchone()[0])
