"""Read a user's list of categories."""

import os
import re
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any, Self

import polars as pl

from placekind.errors import PlacekindError
from placekind.tables.columns import find_columns
from placekind.tables.files import READ, read_table, reading
from placekind.tables.formats.base import format_suffix
from placekind.tables.formats.text import TextFile
from placekind.tables.frames import Table, as_table, column_at, column_names
from placekind.tables.labels import PATH_MARK, levels, read_labels
from placekind.tables.limits import MAX_CELL_BYTES
from placekind.tables.values import clean_numbers, clean_text, label_key

MAX_CATEGORIES = 5_000
# The other columns that a list may have, and their headers.
HEADERS = {
    "tags": "tags|osm_?tags?|osm_?values?",
    "description": "description|definition",
    "examples": "examples?|example_?names",
    "parent": "parent|parent_?category|group",
}
SEPARATORS = {"tags": " | ", "description": "; ", "examples": " | "}


@dataclass(frozen=True)
class Taxonomy:
    """A row for each `category`, with its `tags`, `description` and `examples`, or else "".

    `path` has its levels, as "a > b > c", where its name alone does not.
    """

    table: pl.DataFrame
    merged: Mapping[str, str]  # Categories that a `level` took away, and where each went.

    @classmethod
    def of(cls, categories: list[str], paths: Mapping[str, str] | None = None) -> Self:
        table = pl.DataFrame({"category": categories}, {"category": pl.String})
        path = pl.col("category").replace_strict(paths or {}, default="", return_dtype=pl.String)
        return cls(table.with_columns(path=path, **dict.fromkeys(SEPARATORS, pl.lit(""))), {})

    @classmethod
    def read(cls, source: Any, level: int | None = None) -> Self:
        """From a list, from "a,b,c", from a file with one a line, or from a table."""
        names, others = _columns(source)
        paths = _paths(names, others)
        if level and (paths != "").any():
            whole, steps = read_labels(names), paths.str.split(PATH_MARK).list.head(level)
            paths = steps.list.join(PATH_MARK)
            names = steps.list.last().zip_with((paths != "") & whole.is_not_null(), whole)
            merged = dict(zip(label_key(whole), names, strict=True))
        else:
            names, merged = read_labels(names, level), {}
        told = {
            role: others.get(role, pl.repeat("", len(names), eager=True)) for role in SEPARATORS
        }
        rows = pl.DataFrame({"category": names, "path": paths, **told}).drop_nulls("category")
        table = rows.group_by("category", maintain_order=True).agg(
            pl.first("path"),
            *(
                pl.col(role).filter(pl.col(role) != "").unique(maintain_order=True).str.join(mark)
                for role, mark in SEPARATORS.items()
            ),
        )
        if not 2 <= len(table) <= MAX_CATEGORIES:
            raise PlacekindError(
                f"There must be from 2 to {MAX_CATEGORIES:,} categories, not {len(table):,}. "
                "Give them as home,office,cafe or as a file with one a line."
            )
        return cls(table, merged)

    @cached_property
    def categories(self) -> list[str]:
        return self.table["category"].to_list()

    @cached_property
    def paths(self) -> list[list[str]]:
        rows = self.table["category", "path"].rows()
        return [path.split(PATH_MARK) if path else levels(name) for name, path in rows]

    @property
    def examples(self) -> pl.DataFrame:
        """Each `category`'s number, with the `text` of each of its example names."""
        split = pl.col("examples").str.extract_all("[^|,;，；、]+")
        pairs = self.table.select(category=pl.int_range(pl.len()), text=split).explode("text")
        return pairs.with_columns(pl.col("text").str.strip_chars()).filter(pl.col("text") != "")

    def saved(self) -> list[Any]:
        """As JSON that `read` takes."""
        is_plain = all((own == "").all() for own in self.table.drop("category"))
        return self.categories if is_plain else self.table.to_dicts()


def read_categories(source: Any, level: int | None = None) -> list[str]:
    return Taxonomy.read(source, level).categories


def _columns(source: Any) -> tuple[pl.Series, dict[str, pl.Series]]:
    """The categories' names, and the other columns by their role or header."""
    if isinstance(source, str | Path):
        file = Path(source)
        if not os.path.isfile(source) and file.suffix.lower() not in READ:
            return _from_line(str(source)), {}
        if format_suffix(file) not in READ.keys() - {".txt"}:
            return _from_lines(file), {}
        return _from_table(read_table(file), file)
    if not hasattr(source, "columns"):
        source = list(source)
        if not (source and isinstance(source[0], Mapping)):
            return pl.Series(source, dtype=pl.String, strict=False), {}
    return _from_table(as_table(source), None)


def _from_line(line: str) -> pl.Series:
    return pl.Series(re.split("[,，、\n]", line))


def _from_lines(file: Path) -> pl.Series:
    with reading(file):
        lines = TextFile(file, None, MAX_CELL_BYTES).whole().strip().splitlines() or [""]
    if len(lines) == 1:
        return _from_line(lines[0])
    return pl.Series(lines[lines[0].strip().casefold() in ("category", "categories") :])


def _from_table(table: Table, file: Path | None) -> tuple[pl.Series, dict[str, pl.Series]]:
    found = find_columns(table, ["category"], {}) or find_columns(table, ["name"], {})
    if not found:
        return _without_header(table, file), {}
    [names], others = found.values(), {}
    for at, header in enumerate(column_names(table)):
        plain, column = header.strip().lower().replace(" ", "_"), column_at(table, at)
        role = next((r for r, pattern in HEADERS.items() if re.fullmatch(pattern, plain)), header)
        if header != names.name and column.dtype == pl.List(pl.String):
            others[role] = clean_text(column.list.join(SEPARATORS.get(role, PATH_MARK)))
        elif header != names.name and column.dtype == pl.String:
            others[role] = clean_text(column.str.replace_all("\n", SEPARATORS.get(role, " ")))
    # A table of places can serve as a list. Its descriptions and tags are not the categories'.
    is_places = "category" in found and find_columns(table, ["lon", "position"], {})
    return names, {} if is_places else others


def _paths(names: pl.Series, others: dict[str, pl.Series]) -> pl.Series:
    """From a column whose cells end in the category, as Overture's does, or one of parents."""
    if names.dtype == pl.String:
        own = clean_text(names)
        for column in others.values():
            steps = column.str.strip_chars("[]").str.replace_all(r"\s*[>;,]\s*", PATH_MARK)
            for paths in (column, steps):
                fits = paths.str.split(PATH_MARK).list.last() == own
                if fits.sum() > 0.9 * len(own) and (fits & (paths != own)).any():
                    return paths.set(~fits, "")
        if "parent" in others:
            parents = dict(zip(own, others["parent"], strict=True))
            return pl.Series(PATH_MARK.join(_lineage(name, parents)) for name in own)
    return pl.repeat("", len(names), eager=True)


def _lineage(name: str, parents: dict[str, str]) -> list[str]:
    line = [name]
    while (parent := parents.get(line[0])) and parent not in line:
        line.insert(0, parent)
    return line


def _without_header(table: Table, file: Path | None) -> pl.Series:
    if file and READ[format_suffix(file)] in ("delimited", "spreadsheet"):
        # No header says which column it is, so the first row is a category like the others.
        if not len(table):
            return pl.Series(column_names(table))
        table = read_table(file, headers=["column_1"])
    columns = (column_at(table, at) for at in range(len(column_names(table))))
    words = [
        c
        for c in columns
        if (clean_numbers(c).is_null() & (clean_text(c) != "")).sum() > len(c) / 2
    ]
    if len(words) != 1:
        raise PlacekindError(
            f"Cannot tell which column of {file or 'the list'} holds the categories. "
            "Give it the header 'category', or save them as a .txt file with one a line."
        )
    return words[0]
