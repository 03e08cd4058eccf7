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
AS_VERSION_2 = "(SELECT *, NULL AS pick, number AS step FROM decisions)"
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
    """A rater's marks on one category for one row, whichever method predicted it."""

    rater: str
    row_key: str
    category: str
    correct: bool
    coherent: bool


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
        """List every decision, the earliest first. A row's latest one counts."""
        return list(map(Decision._make, self._read("row_key, action, category, pick")))

    def row_keys(self) -> set[str]:
        return {*(made.row_key for made in self.decisions()), *(r.row_key for r in self.ratings())}

    def steps(self) -> dict[int, str]:
        """Give the number of each step, the earliest first, with the key of one of its rows."""
        return dict(self._read("step, row_key"))

    def stamp(self) -> list[Any]:
        """Give a value that changes with the decisions, also if another process makes them."""
        count = "(SELECT count(*) FROM decisions)"
        return self._read(f"{count}, row_key, action, category", "DESC LIMIT 1")

    def decide(self, *decisions: Decision) -> int:
        """Store the decisions as one step, which is undone as one, and give its number."""
        with self._change() as db:
            [[step]] = db.execute("SELECT ifnull(max(number), 0) + 1 FROM decisions")
            db.executemany(
                "INSERT INTO decisions (row_key, action, category, pick, step) "
                "VALUES (?, ?, ?, ?, ?)",
                ((*decision, step) for decision in decisions),
            )
        return int(step)

    def undo(self, step: int, row_key: str) -> list[str]:
        """Take back a step, if it still holds that row. Gives the keys of all its rows."""
        with self._change() as db:
            query = "SELECT row_key FROM decisions WHERE step = ? ORDER BY number"
            if row_key not in (keys := [key for [key] in db.execute(query, [step])]):
                return []
            db.execute("DELETE FROM decisions WHERE step = ?", [step])
        return keys

    def ratings(self) -> list[Rating]:
        with self._open() as db:
            return [Rating(*row) for row in db.execute("SELECT * FROM ratings")]

    def rate(self, ratings: list[Rating]) -> None:
        with self._open() as db:
            db.executemany("INSERT OR REPLACE INTO ratings VALUES (?, ?, ?, ?, ?)", ratings)

    def _read(self, columns: str, order: str = "") -> list[Any]:
        with self._open() as db:  # Reading leaves an old file as it is, which may be read-only.
            table = AS_VERSION_2 if _version(db) == 1 else "decisions"
            return db.execute(f"SELECT {columns} FROM {table} ORDER BY number {order}").fetchall()

    @contextmanager
    def _change(self) -> Iterator[sqlite3.Connection]:
        with self._open() as db:
            db.execute("BEGIN IMMEDIATE")
            for statement in FROM_VERSION_1 if _version(db) == 1 else ():
                db.execute(statement)
            yield db

    @contextmanager
    def _open(self) -> Iterator[sqlite3.Connection]:
        """Start a transaction on a new connection, so that any thread may call."""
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
