"""A table that `annotate` or `audit` wrote, read back for a person to look at."""

import json
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property, partial
from pathlib import PurePath
from typing import Any, Self

import numpy as np
import polars as pl

from placekind.arrays import Bools, Ints
from placekind.encoders.ngrams import fingerprints
from placekind.errors import PlacekindError
from placekind.estimator.predictions import earlier_header
from placekind.tables.columns import Columns, find_columns
from placekind.tables.frames import column_at, column_names, take_rows
from placekind.tables.labels import label_paths, levels, other_labels, read_labels
from placekind.tables.places import place_labels, read_places
from placekind.tables.positions import find_positions
from placekind.tables.posts import read_posts
from placekind.tables.reviewed import OLD_LABEL, PICK, text_column
from placekind.tables.rows import OpenTable
from placekind.tables.tags import tags_of
from placekind.tables.values import clean_numbers, clean_text

SHARES = ("text_share", "photo_share", "place_share", "geotag_share", "time_share")
NUMBERS = ("confidence", "suspicion", *SHARES)
FLAGS = ("needs_review", "text_photo_disagree", "cannot_tell")


@dataclass(frozen=True)
class Annotated:
    opened: OpenTable
    columns: Columns
    rows: pl.DataFrame  # Clean places or posts, always with a `category`.
    answers: pl.DataFrame  # The added columns. Those that the table lacks are null.
    keys: pl.Series
    level: int | None = None  # The labels were cut to this level, to be like the predictions.

    @classmethod
    def read(cls, opened: OpenTable, columns: Columns, level: int | None = None) -> Self:
        # The page's export is taken to end up beside the table.
        opened = replace(opened, destination=opened.destination or opened.folder)
        read = read_places if holds_places(opened, columns) else read_posts
        rows = read(opened, columns, check_labels=False)
        if "category" not in rows.columns:
            rows = rows.with_columns(category=pl.lit(None, pl.String))

        added = partial(added_column, opened)
        if earlier_header(column_names(opened.table), "sign_text"):
            rows = rows.with_columns(sign_text=added("sign_text"))
        answers = {
            "predicted_category": added("predicted_category").replace("", None),
            "alternatives": added("alternatives"),
            **{name: clean_numbers(added(name)) for name in NUMBERS},
            **{name: added(name).str.to_lowercase().is_in(["true", "1"]) for name in FLAGS},
        }
        keys = _keys(rows, _label_cells(opened, columns))
        if level := level or _level_of(answers["predicted_category"], opened, columns):
            cut = read(opened, columns, level, check_labels=False)
            rows = rows.with_columns(cut.get_column("category", default=rows["category"]))
        return cls(opened, columns, rows, pl.DataFrame(answers), keys, level)

    @property
    def holds_places(self) -> bool:
        return "name" in self.rows.columns

    @property
    def texts(self) -> pl.Series:
        texts = self.rows["name" if self.holds_places else "text"]
        return texts.zip_with(texts != "", self.rows.get_column("sign_text", default=texts))

    def matching(self, stored: set[str]) -> Self:
        """Leave positions out of the keys, if an earlier release `stored` them unread."""
        if not self.holds_places or stored <= set(self.keys):
            return self
        unplaced = self.rows.with_columns(lon=None, lat=None).cast({pl.Null: pl.Float64})
        keys = self.keys, _keys(unplaced, _label_cells(self.opened, self.columns))
        return replace(self, keys=max(keys, key=lambda found: len(stored.intersection(found))))

    def other_labels(self, rows: pl.Series) -> pl.Series:
        """List all the labels of those `rows` that have several, in their cell or their tags."""
        return other_labels(take_rows(self.opened.table, rows), self.columns, self.level)

    @cached_property
    def was_blank(self) -> Bools:
        """Mark the rows that were predicted for want of a label, even if they now have one."""
        table, has_prediction = self.opened.table, self.answers["predicted_category"].is_not_null()
        is_filled = text_column(table, PICK).is_not_null() & text_column(table, OLD_LABEL).is_null()
        return (has_prediction & (self.rows["category"].is_null() | is_filled)).to_numpy()

    @cached_property
    def draw(self) -> Ints:
        """Shuffle the rows to label. Their contents decide the order, so that it lasts."""
        rows = np.flatnonzero(self.was_blank & self.rows["category"].is_null().to_numpy())
        return rows[np.argsort(fingerprints(self.keys[rows]), kind="stable")]

    def predicted_rows(self) -> pl.Series:
        rows = self.answers["predicted_category"].is_not_null().arg_true()
        if rows.is_empty():
            raise PlacekindError(
                "No row of the table has a predicted_category, so there is nothing to review. "
                "Give what `annotate` or `audit` wrote."
            )
        return rows


def alternatives(cell: str) -> dict[str, float]:
    """Read a cell of alternatives. One that someone has typed over has none."""
    with suppress(ValueError, AttributeError, RecursionError):
        shares: dict[str, Any] = json.loads(cell)
        return {name: p for name, p in shares.items() if isinstance(p, float) and 0 <= p <= 1}
    return {}


def added_column(opened: OpenTable, name: str) -> pl.Series:
    headers, header = column_names(opened.table), added_header(opened, name)
    if header not in headers:
        return pl.repeat("", len(opened.table), eager=True)
    cells = column_at(opened.table, headers.index(header))
    return cells.struct.json_encode() if cells.dtype == pl.Struct else clean_text(cells)


def added_header(opened: OpenTable, name: str) -> str:
    """Find an added column's header. It has a prefix if the table had that name already."""
    return earlier_header(column_names(opened.table), name) or name


def holds_places(opened: OpenTable, columns: Columns) -> bool:
    """Tell whether the rows are places. Posts may have a position and a name too."""
    if earlier_header(column_names(opened.table), "sign_text"):
        return True
    if {"text", "image", "tags"} & set(columns) or "text_share" in column_names(opened.table):
        return False
    is_named = find_columns(opened.table, ["name"], columns) or tags_of(opened.table)
    if is_named and find_positions(opened.table, columns, opened.options):
        return True
    return not find_columns(opened.table, ["text", "image"], {})


def _level_of(predicted: pl.Series, opened: OpenTable, columns: Columns) -> int | None:
    """Find the level at which the most predictions are labels. Whole labels win a tie."""
    with suppress(PlacekindError, KeyError):
        cells, names = label_column(opened, columns)["category"], predicted.drop_nulls().unique()
        whole, paths = read_labels(cells), label_paths(cells, None)
        steps = (whole if paths is None else paths).drop_nulls().unique()
        tried = [None, *range(1, max((len(levels(label)) for label in steps), default=0))]
        return max(tried, key=lambda n: names.is_in(read_labels(cells, n).implode()).sum())
    return None


def label_column(opened: OpenTable, columns: Columns) -> dict[str, pl.Series]:
    if holds_places(opened, columns):
        return place_labels(opened.table, columns, tags_of(opened.table))
    return find_columns(opened.table, ["category"], columns)


def _label_cells(opened: OpenTable, columns: Columns) -> pl.Series:
    """Read the column of labels, even where it holds no label, such as "NA" or "node"."""
    with suppress(PlacekindError, KeyError):
        return read_labels(find_columns(opened.table, ["category"], columns)["category"])
    return pl.repeat("", len(opened.table), eager=True)


def _keys(rows: pl.DataFrame, labels: pl.Series) -> pl.Series:
    """Hash what each row says, and number its copies. Sorting or moving a file changes neither.

    Stored decisions hold these keys, so a change here is a change of their format.
    """
    if "name" in rows.columns:
        parts = [rows["name"], *((rows[axis] * 1e7).round().cast(int) for axis in ("lon", "lat"))]
        if {"sign_text", "image"} <= set(rows.columns):  # Only its photo may tell it from others.
            parts.append(rows["image"].str.extract(r"([^/\\]*)$"))
    else:
        files = ["/".join(PurePath(path).name for path in paths) for paths in rows["image"]]
        parts = [rows["text"], pl.Series("image", files, pl.String)]
    cells = (part.cast(pl.String).fill_null("") for part in [*parts, labels.alias("category")])
    said = pl.select(pl.concat_str(cells, separator="\0")).to_series()
    hashes = pl.DataFrame({"hash": fingerprints(said)})
    return hashes.select(pl.format("{}-{}", "hash", pl.int_range(pl.len()).over("hash")))[:, 0]
